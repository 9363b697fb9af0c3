//! The metrics that `serve` adds to those of `propose`.

use itertools::Itertools;

use super::service::Service;
use crate::{app::propose::MetricsPage, formats::service::EventKind};

pub fn add(page: &mut MetricsPage, service: &Service, now: i64) {
    let status = service.snapshot(now).status;
    let waits = status.waits.iter().map(|wait| wait.kind).unique().map(|kind| (kind.into(), 1.0));
    page.gauges("waiting", "1 for each reason for which the service does not act", "reason", waits);
    page.gauge("paused", "Whether the service is paused", Some(f64::from(status.pause.is_some())));
    let running = status.job.iter().map(|job| (job.kind.to_string(), 1.0));
    page.gauges("job", "1 for the kind of the job that is approved and not over", "kind", running);
    let left = status.job.and_then(|job| job.progress?.bytes_left);
    page.gauge(
        "job_bytes_left",
        "Bytes that the running job has still to copy",
        left.map(|n| n as f64),
    );
    let used = Some(status.bytes_used.0 as f64);
    page.gauge("budget_used_bytes", "What counts against max-bytes-per-day", used);

    let shared = service.shared();
    let kinds = [EventKind::Started, EventKind::Finished, EventKind::Cancelled, EventKind::Failed];
    let last = |kind: EventKind| {
        let event = shared.state.events.iter().rfind(|event| event.kind == kind)?;
        Some((kind.to_string(), event.time as f64))
    };
    let help = "When a job last started, finished, was cancelled or failed";
    page.gauges("job_event_timestamp_seconds", help, "event", kinds.into_iter().filter_map(last));
    let brokers = shared.state.brokers.iter();
    let down =
        brokers.filter_map(|(id, own)| Some((id.to_string(), own.absence?.seconds_seen as f64)));
    page.gauges(
        "broker_down_seconds",
        "How long each broker has been seen to be down",
        "broker",
        down,
    );
}
