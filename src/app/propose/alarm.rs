//! Tells of critical findings once when they begin, and again when they clear.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    formats::proposals::Alarm,
    report::{CheckReport, Finding, FindingKind, Severity},
};

/// What has changed since the alarms that were last told of.
pub struct Alarms {
    pub raised: BTreeSet<Alarm>,
    /// As lines for people. Empty if nothing has changed.
    pub news: Vec<String>,
}

impl Alarms {
    pub fn new(report: &CheckReport, told: &BTreeSet<Alarm>) -> Self {
        let (mut raised, mut news) = (BTreeSet::new(), Vec::new());
        for finding in report.findings.iter().filter(|own| own.severity() == Severity::Critical) {
            let own = alarms_of(finding);
            news.extend((!own.is_subset(told)).then(|| format!("Critical: {finding}")));
            raised.extend(own);
        }
        raised.extend(told.iter().filter(|alarm| cannot_be_judged(alarm, report)).cloned());
        let cleared = told.difference(&raised).map(|Alarm { kind, broker }| match broker {
            Some(broker) => format!("{kind} on broker {broker}"),
            None => kind.clone(),
        });
        let cleared = cleared.collect_vec();
        let verdict = match report.cluster.partial {
            true => "No longer seen, but the input shows only part of the cluster",
            false => "No longer critical",
        };
        news.extend((!cleared.is_empty()).then(|| format!("{verdict}: {}.", cleared.join(", "))));
        Self { raised, news }
    }
}

/// One for each broker, so that a second full disk is news too.
fn alarms_of(finding: &Finding) -> BTreeSet<Alarm> {
    let alarm = |broker| Alarm { kind: finding.kind().to_string(), broker };
    match &finding.critical_brokers()[..] {
        [] => [alarm(None)].into(),
        brokers => brokers.iter().map(|&broker| alarm(Some(broker))).collect(),
    }
}

/// A disk that could not be read has not been seen to have room.
fn cannot_be_judged(alarm: &Alarm, report: &CheckReport) -> bool {
    let is = |kind: FindingKind| kind.to_string() == alarm.kind;
    let broker = report.now.balance.brokers.iter().find(|own| Some(own.id) == alarm.broker);
    let is_unread = broker.is_some_and(|broker| broker.disk_fill.is_none());
    (is(FindingKind::OverfullDisk) && is_unread)
        || (is(FindingKind::FillingDisk) && (is_unread || report.cluster.rates.is_none()))
}
