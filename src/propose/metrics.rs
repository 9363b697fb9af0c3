//! Prometheus metrics, in its text format. A figure that is unknown is left out, never zero.

use std::{
    fmt::Write,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use anyhow::{Result, anyhow};
use itertools::Itertools;
use tiny_http::{Header, Request, Response, Server};

use super::outcome::{Outcome, Verdict};
use crate::{
    model::goal::Goal,
    report::{render::one_line, stats::Audit},
};

/// The audit and the outcome are `None` if the round did not get that far.
#[derive(Default)]
pub struct Metrics {
    pub audit: Option<Audit>,
    pub idle_brokers: usize,
    pub outcome: Option<Outcome>,
    pub succeeded: bool,
    /// Seconds since 1970.
    pub last_success: Option<i64>,
}

impl Metrics {
    pub fn text(&self, cluster_name: Option<&str>) -> String {
        let mut page = Page {
            text: String::new(),
            cluster: cluster_name.map(|name| label("kafka_cluster", name)),
        };
        let flag = |on: bool| Some(f64::from(u8::from(on)));
        page.gauge("last_run_success", "Whether the last run had no error.", flag(self.succeeded));
        page.gauge(
            "last_success_timestamp_seconds",
            "When a run last ended without an error.",
            self.last_success.map(|seconds| seconds as f64),
        );
        if let Some(audit) = &self.audit {
            let skews = [Goal::Leaders, Goal::Replicas, Goal::DISK, Goal::TRAFFIC].map(|goal| {
                Some((Some(label("load", &goal.to_string())), audit.balance.spread(goal)?.skew.0))
            });
            page.family(
                "skew_ratio",
                "The largest gap to a broker's fair share, over that share. 0 within the tolerance.",
                skews.into_iter().flatten().collect(),
            );
            page.gauge(
                "rack_violations",
                "Partitions that could be spread over the racks better.",
                audit.coverage.as_ref().map(|coverage| coverage.violations.count as f64),
            );
            page.gauge(
                "cross_rack_links_ratio",
                "The share of leader-to-follower links that cross racks.",
                audit.links.as_ref().and_then(|links| links.share).map(|share| share.0),
            );
            page.gauge(
                "brokers_left_empty",
                "Running brokers that are empty and that the config does not name.",
                Some(self.idle_brokers as f64),
            );
        }
        if let Some(Outcome { verdict, proposal, .. }) = &self.outcome {
            let open = proposal.as_ref();
            let held = flag(*verdict == Verdict::HeldBack);
            page.gauge("held_back", "Whether the last run held back from proposing.", held);
            page.gauge(
                "pending_partitions",
                "Partitions that the open proposal has still to change.",
                Some(open.map_or(0.0, |open| open.pending_partitions as f64)),
            );
            page.gauge(
                "pending_bytes",
                "Bytes that the open proposal has still to copy.",
                open.map_or(Some(0.0), |open| open.pending_bytes.map(|bytes| bytes.0 as f64)),
            );
            page.gauge(
                "proposal_created_timestamp_seconds",
                "When the open proposal was made.",
                open.map(|open| open.created as f64),
            );
        }
        page.text
    }
}

struct Page {
    text: String,
    cluster: Option<String>,
}

impl Page {
    fn gauge(&mut self, name: &str, help: &str, value: Option<f64>) {
        if let Some(value) = value {
            self.family(name, help, vec![(None, value)]);
        }
    }

    fn family(&mut self, name: &str, help: &str, samples: Vec<(Option<String>, f64)>) {
        let text = &mut self.text;
        let _ = writeln!(text, "# HELP rackplan_{name} {help}\n# TYPE rackplan_{name} gauge");
        for (label, value) in samples {
            let labels = self.cluster.iter().chain(&label).join(",");
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            let _ = writeln!(text, "rackplan_{name}{labels} {value}");
        }
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", one_line(value).replace('\\', r"\\").replace('"', "\\\""))
}

/// Serves the last round's metrics.
pub struct Exporter {
    pub address: SocketAddr,
    page: Arc<Mutex<Option<String>>>,
}

impl Exporter {
    pub fn listen(address: SocketAddr) -> Result<Self> {
        let server =
            Server::http(address).map_err(|e| anyhow!("cannot listen on {address}: {e}"))?;
        let address = server.server_addr().to_ip().unwrap_or(address);
        let page = Arc::new(Mutex::new(None));
        let served = Arc::clone(&page);
        thread::spawn(move || {
            for request in server.incoming_requests() {
                let page = served.lock().unwrap_or_else(PoisonError::into_inner).clone();
                answer(request, page);
            }
        });
        Ok(Self { address, page })
    }

    pub fn publish(&self, text: String) {
        *self.page.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
    }
}

fn answer(request: Request, page: Option<String>) {
    // No scrape has a body. To skip a long one, tiny_http would allocate its stated length and
    // wait for all of it, so such a request is never answered.
    if request.body_length().is_some_and(|length| length > 1024) {
        return std::mem::forget(request);
    }
    let (status, body) = match (request.url().split('?').next(), page) {
        (Some("/metrics"), Some(page)) => (200, page),
        (Some("/metrics"), None) => (503, "The first run has not ended yet.\n".into()),
        _ => (404, "The metrics are at /metrics.\n".into()),
    };
    let kind: Header =
        "Content-Type: text/plain; version=0.0.4; charset=utf-8".parse().expect("it is valid");
    // A scraper that has hung up needs no answer.
    let _ = request.respond(Response::from_string(body).with_status_code(status).with_header(kind));
}
