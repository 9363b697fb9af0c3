//! The page: three files that hold no data, and the view that its script fetches.

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{Query, State},
    http::{StatusCode, header},
    routing::get,
};
use serde::{Deserialize, Serialize};

use super::api::{Caller, Problem, blocking, json, snapshot};
use crate::{
    app::serve::{Service, Snapshot},
    report::{
        FindingKind,
        render::{self, Fragments, fragments},
        service::{ServiceStatus, Trends},
    },
};

pub fn files() -> Router {
    let file = |kind: &str, content: String| {
        get(([(header::CONTENT_TYPE, format!("text/{kind}; charset=utf-8"))], content))
    };
    Router::new()
        .route("/", file("html", include_str!("page/index.html").into()))
        .route("/page.css", file("css", [render::STYLE, include_str!("page/page.css")].concat()))
        .route("/page.js", file("javascript", include_str!("page/page.js").into()))
}

#[derive(Deserialize)]
struct Shown {
    revision: Option<u64>,
}

/// No part of the API: it changes with the script.
#[derive(Serialize)]
struct View {
    user: Option<String>,
    status: ServiceStatus,
    verdict: Fragments,
    share_done: Option<f64>,
    /// Left out if the page has this revision.
    reports: Option<Reports>,
}

#[derive(Serialize)]
struct Reports {
    proposal: Option<Fragments>,
    proposal_summary: Vec<String>,
    risks: Vec<FindingKind>,
    cluster: Option<Fragments>,
    history: Fragments,
}

pub fn view() -> Router<Arc<Service>> {
    let handler = |State(service): State<Arc<Service>>,
                   caller: Option<Extension<Caller>>,
                   Query(shown): Query<Shown>| {
        blocking(move || {
            let view = View::new(&service, caller.map(|caller| caller.0.0), shown.revision);
            Ok(json(&view.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?))
        })
    };
    Router::new().route("/view", get(handler))
}

impl View {
    fn new(service: &Service, user: Option<String>, shown: Option<u64>) -> anyhow::Result<Self> {
        let Snapshot { status, cluster, proposal } = snapshot(service);
        let (cluster, proposal) = (cluster.as_deref(), proposal.as_deref());
        let reports = || {
            anyhow::Ok(Reports {
                proposal: proposal.map(fragments).transpose()?,
                proposal_summary: proposal.map(|open| open.summary.clone()).unwrap_or_default(),
                risks: proposal
                    .iter()
                    .flat_map(|open| &open.risks)
                    .map(|risk| risk.kind())
                    .collect(),
                cluster: cluster.map(fragments).transpose()?,
                history: fragments(&Trends { history: &service.history(), cluster })?,
            })
        };
        Ok(Self {
            user,
            verdict: fragments(&status)?,
            share_done: status
                .job
                .as_ref()
                .and_then(|job| Some(job.progress.as_ref()?.share_done())),
            reports: (shown != Some(status.revision)).then(reports).transpose()?,
            status,
        })
    }
}
