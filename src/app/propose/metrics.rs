//! Prometheus metrics, in its text format. A figure that is unknown is left out, never zero.

use std::{collections::BTreeSet, fmt};

use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder, text::encode},
    metrics::{MetricType, gauge::ConstGauge},
    registry::Registry,
};

use super::outcome::{Outcome, Verdict};
use crate::{
    model::goal::Goal,
    report::{Finding, Severity, stats::Audit},
    text::one_line,
};

/// The audit and the outcome are `None` if the round did not get that far.
#[derive(Default)]
pub struct Metrics {
    pub audit: Option<Audit>,
    pub findings: Option<Vec<Finding>>,
    /// With those that have not been seen to clear.
    pub critical_kinds: BTreeSet<String>,
    pub has_unread_disks: bool,
    pub idle_brokers: usize,
    pub outcome: Option<Outcome>,
    /// Whether the round held back before it looked at the proposals.
    pub is_blocked: bool,
    pub succeeded: bool,
    /// Seconds since 1970.
    pub last_success: Option<i64>,
}

impl Metrics {
    pub fn page(&self, cluster_name: Option<&str>) -> Page {
        let cluster =
            cluster_name.map(|name| ("kafka_cluster".into(), one_line(name).into_owned().into()));
        let mut page = Page(Registry::with_prefix_and_labels("rackplan", cluster.into_iter()));
        let flag = |on: bool| Some(f64::from(u8::from(on)));
        page.gauge("last_run_success", "Whether the last run had no error", flag(self.succeeded));
        page.gauge(
            "last_success_timestamp_seconds",
            "When a run last ended without an error",
            self.last_success.map(|seconds| seconds as f64),
        );
        if let Some(findings) = &self.findings {
            let of = |severity| findings.iter().filter(move |own| own.severity() == severity);
            let counts = [Severity::Critical, Severity::Warning, Severity::Info]
                .map(|severity| (severity.to_string(), of(severity).count() as f64));
            let help = "How many findings the cluster has";
            page.gauges("findings", help, "severity", counts);
            let kinds = self.critical_kinds.iter().cloned();
            let help = "1 for each kind of critical finding";
            page.gauges("critical_finding", help, "kind", kinds.map(|kind| (kind, 1.0)));
        }
        if let Some(audit) = &self.audit {
            let skew = |goal: Goal| Some((goal.to_string(), audit.balance.spread(goal)?.skew.0));
            page.gauges(
                "skew_ratio",
                "The largest gap to a broker's fair share, over that share. 0 within the tolerance",
                "load",
                Goal::balancing().filter_map(skew),
            );
            let fills = audit.balance.brokers.iter().filter_map(|broker| broker.disk_fill);
            page.gauge(
                "disk_fill_ratio",
                "How full the fullest broker's disk is",
                fills.map(|fill| fill.0).reduce(f64::max).filter(|_| !self.has_unread_disks),
            );
            page.gauge(
                "rack_violations",
                "Partitions that could be spread over the racks better",
                audit.coverage.as_ref().map(|coverage| coverage.violations.count as f64),
            );
            page.gauge(
                "cross_rack_links_ratio",
                "The share of leader-to-follower links that cross racks",
                audit.links.as_ref().and_then(|links| links.share).map(|share| share.0),
            );
            page.gauge(
                "brokers_left_empty",
                "Running brokers that are empty and that the config does not name",
                Some(self.idle_brokers as f64),
            );
        }
        let held = self.outcome.as_ref().map(|outcome| outcome.verdict == Verdict::HeldBack);
        let held = held.or(self.is_blocked.then_some(true)).and_then(flag);
        page.gauge("held_back", "Whether the last run held back from proposing", held);
        if let Some(outcome) = &self.outcome {
            let open = outcome.proposal.as_ref();
            page.gauge(
                "pending_partitions",
                "Partitions that the open proposal has still to change",
                Some(open.map_or(0.0, |open| open.pending_partitions as f64)),
            );
            page.gauge(
                "pending_bytes",
                "Bytes that the open proposal has still to copy",
                open.map_or(Some(0.0), |open| open.pending_bytes.map(|bytes| bytes.0 as f64)),
            );
            page.gauge(
                "proposal_created_timestamp_seconds",
                "When the open proposal was made",
                open.map(|open| open.created as f64),
            );
        }
        page
    }
}

/// Gauges are registered as their values become known.
pub struct Page(Registry);

impl Page {
    pub fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.0).expect("a string takes any text");
        text
    }

    pub fn gauges(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (String, f64)>,
    ) {
        self.0.register(name, help, Labelled(label, values.into_iter().collect()));
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: Option<f64>) {
        match value {
            Some(n) if n.fract() == 0.0 => self.0.register(name, help, ConstGauge::new(n as i64)),
            Some(value) => self.0.register(name, help, ConstGauge::new(value)),
            None => {}
        }
    }
}

/// One gauge for each value of a label, in a fixed order so that an unchanged file is not written again.
#[derive(Debug)]
struct Labelled(&'static str, Vec<(String, f64)>);

impl EncodeMetric for Labelled {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        self.1.iter().try_for_each(|(label, value)| {
            encoder.encode_family(&[(self.0, label.as_str())])?.encode_gauge(value)
        })
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}
