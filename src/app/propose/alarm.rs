//! Tells of critical findings once when they begin, and again when they clear.

use std::{cell::LazyCell, collections::BTreeSet};

use itertools::Itertools;

use super::{config::Config, survey::Survey};
use crate::{
    formats::proposals::Alarm,
    report::{Finding, FindingKind, Severity, may_fill_soon},
};

/// What has changed since the alarms that were last told of.
pub struct Alarms {
    pub raised: BTreeSet<Alarm>,
    /// As lines for people. Empty if nothing has changed.
    pub news: Vec<String>,
}

impl Alarms {
    pub fn new(config: &Config, survey: &Survey, told: &BTreeSet<Alarm>) -> Self {
        let report = &survey.check;
        let (mut raised, mut news) = (BTreeSet::new(), Vec::new());
        for finding in report.findings.iter().filter(|own| own.severity() == Severity::Critical) {
            let own = alarms_of(finding);
            news.extend((!own.is_subset(told)).then(|| format!("Critical: {finding}")));
            raised.extend(own);
        }
        raised.extend(unjudged(config, survey, told));
        let cleared = told.difference(&raised).map(|Alarm { kind, broker }| match broker {
            Some(broker) => format!("{kind} on broker {broker}"),
            None => kind.clone(),
        });
        let cleared = cleared.collect_vec();
        let lacks_rates = report.cluster.rates.as_ref().is_some_and(|own| own.coverage.0 < 1.0);
        let was_filling = told.difference(&raised).any(|own| is(own, FindingKind::FillingDisk));
        let verdict = if report.cluster.partial {
            "No longer seen, but the input shows only part of the cluster"
        } else if was_filling && lacks_rates {
            "No longer seen, but some write rates are unknown"
        } else {
            "No longer critical"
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

fn is(alarm: &Alarm, kind: FindingKind) -> bool {
    kind.to_string() == alarm.kind
}

/// A disk whose size, writes or retention could not be read has not been seen to have room.
fn unjudged(config: &Config, survey: &Survey, told: &BTreeSet<Alarm>) -> Vec<Alarm> {
    let Survey { cluster, request, check, audit, .. } = survey;
    let subject = config.planning.options.subject(cluster, request);
    let may_fill = LazyCell::new(|| may_fill_soon(subject, audit));
    let cannot_be_judged = |alarm: &&Alarm| {
        let broker = check.now.balance.brokers.iter().find(|own| Some(own.id) == alarm.broker);
        let Some(broker) = broker else { return false };
        let is_unread = broker.disk_fill.is_none();
        (is(alarm, FindingKind::OverfullDisk) && is_unread)
            || (is(alarm, FindingKind::FillingDisk)
                && (is_unread || check.cluster.rates.is_none() || may_fill.contains(&broker.id)))
    };
    told.iter().filter(cannot_be_judged).cloned().collect()
}
