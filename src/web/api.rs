//! The JSON API, version 1.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{State, rejection::JsonRejection},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    app::serve::{Command, Refusal, Service, Snapshot},
    report::{
        render::printable_json,
        service::{ClusterReport, HistoryReport, ProposalReport, ServiceStatus},
    },
};

/// The routes and the OpenAPI file are both made from these.
pub struct Endpoint {
    pub path: &'static str,
    pub summary: &'static str,
    /// An order has one, and is a POST.
    pub body: Option<fn(&mut SchemaGenerator) -> Schema>,
    pub answer: fn(&mut SchemaGenerator) -> Schema,
    handler: MethodRouter<Arc<Service>>,
}

pub fn endpoints() -> Vec<Endpoint> {
    vec![
        report::<ServiceStatus>(
            "/api/v1/status",
            "What the service is doing, or why it is not",
            |service| Some(Arc::new(snapshot(service).status)),
        ),
        report::<ClusterReport>("/api/v1/cluster", "The cluster at its last reading", |service| {
            snapshot(service).cluster
        }),
        report::<ProposalReport>(
            "/api/v1/proposal",
            "The proposal that can be approved",
            |service| snapshot(service).proposal,
        ),
        report::<HistoryReport>(
            "/api/v1/history",
            "Events, and skew and disk fill by the hour",
            |service| Some(Arc::new(service.history())),
        ),
        order("/api/v1/approve", "Run the open proposal", |Approval { proposal, accept_risks }| {
            let accept_risks =
                accept_risks.iter().map(|kind| kind.parse()).collect::<Result<_, _>>();
            let accept_risks = accept_risks.map_err(|cause| format!("`accept_risks`: {cause}."))?;
            Ok(Command::Approve { proposal, accept_risks })
        }),
        order(
            "/api/v1/dismiss",
            "Close the open proposal, and propose no such job for a day",
            |Rejection { proposal, reason }| Ok(Command::Dismiss { proposal, reason }),
        ),
        order(
            "/api/v1/abort",
            "Cancel the job's moves, and propose no such job for a day",
            |Rejection { proposal, reason }| Ok(Command::Abort { proposal, reason }),
        ),
        order("/api/v1/pause", "Start no move for a time", |PauseRequest { reason, duration }| {
            let length = humantime::parse_duration(&duration);
            Ok(Command::Pause {
                reason,
                length: length.map_err(|_| "`duration` must be such as 30m or 2h.")?,
            })
        }),
        order("/api/v1/resume", "End the pause", |Empty {}| Ok(Command::Resume)),
    ]
}

pub fn routes() -> Router<Arc<Service>> {
    endpoints().into_iter().fold(Router::new(), |router, own| router.route(own.path, own.handler))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// The id of the proposal that was looked at.
    proposal: String,
    /// The kind of each of its risks.
    #[serde(default)]
    accept_risks: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rejection {
    /// The id of the proposal that was looked at.
    proposal: String,
    #[serde(default)]
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PauseRequest {
    reason: String,
    /// Such as `30m` or `2h`. At most `7d`.
    duration: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Empty {}

/// The name of the request's token.
#[derive(Clone)]
pub struct Caller(pub String);

#[derive(Serialize, JsonSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// For people; its wording may change.
    error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string() }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, json(&self)).into_response()
    }
}

pub fn snapshot(service: &Service) -> Snapshot {
    service.snapshot(Timestamp::now().as_second())
}

pub fn json(value: &impl Serialize) -> Response {
    let text = printable_json(serde_json::to_string(value).expect("a report is plain data"));
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}

/// Runs `work` off the server's thread, since it may wait for the disk.
pub async fn blocking(
    work: impl FnOnce() -> Result<Response, Problem> + Send + 'static,
) -> Result<Response, Problem> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| {
        Problem::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "The request failed. See the service's log.",
        )
    })?
}

fn report<T: Serialize + JsonSchema + 'static>(
    path: &'static str,
    summary: &'static str,
    read: fn(&Service) -> Option<Arc<T>>,
) -> Endpoint {
    let handler = get(move |State(service): State<Arc<Service>>| {
        blocking(move || {
            let report = read(&service)
                .ok_or(Problem::new(StatusCode::NOT_FOUND, "There is none just now."))?;
            Ok(json(&report))
        })
    });
    Endpoint { path, summary, body: None, answer: SchemaGenerator::subschema_for::<T>, handler }
}

fn order<B: DeserializeOwned + JsonSchema + Send + 'static>(
    path: &'static str,
    summary: &'static str,
    command: fn(B) -> Result<Command, String>,
) -> Endpoint {
    let handler = post(
        move |State(service): State<Arc<Service>>,
              Extension(Caller(by)),
              body: Result<Json<B>, JsonRejection>| {
            blocking(move || {
                let Json(body) =
                    body.map_err(|mistake| Problem::new(mistake.status(), mistake.body_text()))?;
                let command = command(body).map_err(Refusal::Invalid);
                let done = command.and_then(|command| {
                    service.command(command, &by, Timestamp::now().as_second())
                });
                let status = |refusal: &Refusal| match refusal {
                    Refusal::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
                    Refusal::Conflict(_) => StatusCode::CONFLICT,
                    Refusal::Unsaved(_) => StatusCode::INTERNAL_SERVER_ERROR,
                };
                done.map_err(|refusal| Problem::new(status(&refusal), refusal))?;
                Ok(json(&snapshot(&service).status))
            })
        },
    );
    let (body, answer) =
        (SchemaGenerator::subschema_for::<B>, SchemaGenerator::subschema_for::<ServiceStatus>);
    Endpoint { path, summary, body: Some(body), answer, handler }
}
