//! Refuses to leave a partition too few replicas for its `min.insync.replicas`.

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::{
    model::{
        cluster::{Cluster, Partition, Topic},
        request::Request,
        warning::Warning,
    },
    text,
};

pub fn check(cluster: &Cluster, request: &Request, warnings: &mut Vec<Warning>) -> Result<()> {
    warnings.extend(coordinators_kept(cluster, request));
    let sets_rf = cluster.topics.iter().any(|topic| topic.replication_factor.is_some());
    if !sets_rf && request.drop_broker.is_empty() {
        return Ok(());
    }
    // Each topic that loses replicas, with the fewest that a partition of it keeps.
    let lowered = |partitions: &[Partition]| {
        let topic = cluster.topic_of(&partitions[0]);
        let kept = partitions.iter().map(Partition::target).filter_map(|list| {
            Some(request.replicas_wanted(topic, &list)).filter(|&rf| rf < list.len())
        });
        kept.min().filter(|_| request.selects(topic)).map(|rf| (topic, rf))
    };
    let lowered =
        cluster.partitions.chunk_by(|a, b| a.topic == b.topic).filter_map(lowered).collect_vec();
    let cause = |topic: &Topic, rf: usize| match request.rule_of(topic) {
        _ if request.rf_asked_of(topic).is_some() => format!("--replication-factor {rf}"),
        Some(rule) if rule.replication_factor.is_some() => {
            format!("replication_factor = {rf} in {rule}")
        }
        _ => format!("the RF of {rf} that --drop-broker leaves"),
    };

    let emptied = lowered.iter().filter(|(_, rf)| *rf == 0).map(|(topic, _)| &topic.name);
    let emptied = text::list(emptied);
    ensure!(
        emptied.is_empty(),
        "--drop-broker would leave partitions of {emptied} with no replica at all. Use \
         --remove-broker, which copies them elsewhere, or leave these out with --exclude-topics"
    );
    let too_low = lowered.iter().filter_map(|&(topic, rf)| {
        let min_isr = topic.min_isr.filter(|&min| min as usize > rf)?;
        Some((cause(topic, rf), format!("{} ({min_isr})", topic.name)))
    });
    if let Some((cause, topics)) = too_low.into_group_map().into_iter().min() {
        anyhow::bail!(
            "{cause} is below min.insync.replicas for {}, so acks=all writes would fail or be less \
             safe than the setting says. Lower that setting first, or leave these out with \
             --exclude-topics",
            text::list(topics)
        );
    }
    Ok(())
}

/// Names the coordinator topics whose RF `--replication-factor` would change if `--topics` selected them.
fn coordinators_kept(cluster: &Cluster, request: &Request) -> Option<Warning> {
    let rf = usize::from(request.replication_factor?);
    let would_change = |partition: &Partition| partition.target().len() != rf;
    let kept = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).filter_map(|partitions| {
        let topic = cluster.topic_of(&partitions[0]);
        let is_kept = request.rf_asked_of(topic).is_none() && request.selects(topic);
        (is_kept && partitions.iter().any(would_change)).then_some(&topic.name)
    });
    let names = text::list(kept);
    (!names.is_empty()).then_some(Warning::CoordinatorsKeepRf(names))
}
