//! Matches what Prometheus scrapes to broker ids, which no series of Kafka's carries.
//!
//! A topic's rate is a sum over the targets. The match shows that none is missing, and that none
//! belongs to another cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Prometheus;
use crate::{
    formats::prometheus::{Labels, Series},
    model::{
        cluster::{BrokerId, Cluster, Partition},
        warning::RateWarning,
    },
    text::{count, list},
};

/// The labels that name a broker, the most telling first.
const NAME_LABELS: [&str; 5] =
    ["broker_id", "kafka_broker_id", "kubernetes_pod_name", "pod", "instance"];

/// What Prometheus said about its targets; see the queries of the same names.
pub struct Answers {
    pub targets: Vec<Series>,
    pub targets_with_topics: Vec<Series>,
    pub scrapes: Vec<Series>,
    pub resets: Vec<Series>,
}

#[derive(Default)]
pub struct Matching {
    /// Empty unless every target that shows a topic has an id.
    pub ids: BTreeMap<Labels, BrokerId>,
    /// The leaders whose traffic is in no sum.
    pub unscraped: BTreeSet<BrokerId>,
    pub warnings: Vec<RateWarning>,
}

impl Matching {
    pub fn new(settings: &Prometheus, answers: &Answers, cluster: &Cluster) -> Result<Self> {
        let names = |targets: &[&Series]| list(targets.iter().map(|t| name(settings, t)).sorted());
        let id = |target: &Series| id(settings, target).filter(|&id| cluster.broker(id).is_some());
        let with_topics: BTreeSet<_> =
            answers.targets_with_topics.iter().map(|t| &t.labels).collect();
        let has_topics = |target: &&Series| with_topics.contains(&target.labels);

        let mut matching = Self::default();
        let mut unmatched = Vec::new();
        for (id, mut rivals) in answers.targets.iter().into_group_map_by(|target| id(target)) {
            // A controller may have the number of a broker in its name.
            if rivals.iter().any(has_topics) {
                rivals.retain(has_topics);
            }
            match (id, &rivals[..]) {
                (Some(id), [target]) => drop(matching.ids.insert(target.labels.clone(), id)),
                _ => unmatched.extend(rivals),
            }
        }
        let matched: BTreeSet<_> = matching.ids.values().copied().collect();
        let running = cluster.brokers.iter().filter(|broker| broker.state.is_up());
        let missing = running.map(|b| b.id).filter(|id| !matched.contains(id)).collect_vec();
        let leaders: BTreeSet<_> = cluster.partitions.iter().map(|p| leader(cluster, p)).collect();
        let missing_leaders =
            missing.iter().copied().filter(|id| leaders.contains(id)).collect_vec();

        if unmatched.iter().any(has_topics) || matched.is_empty() {
            let strangers = names(&unmatched);
            let found = unmatched.iter().copied().filter(has_topics).count();
            ensure!(
                found <= missing.len(),
                "it scrapes more brokers than the cluster has, so traffic would count twice: \
                 {strangers} cannot be matched to an id of their own. If it holds several \
                 clusters, pick one, as in --prometheus-filter 'cluster=\"prod\"'"
            );
            ensure!(
                found >= missing_leaders.len(),
                "{strangers} cannot be matched to a broker id, and are too few for broker {}. \
                 Give --prometheus-broker ID=NAME for each, or --prometheus-broker-label",
                list(&missing_leaders)
            );
            matching.ids.clear();
            matching.warnings.push(RateWarning::UnmatchedTargets {
                strangers: strangers.to_string(),
                ids: list(missing),
            });
        } else {
            let mut scrapes: BTreeMap<BrokerId, f64> = BTreeMap::new();
            for (id, series) in answers.scrapes.iter().filter_map(|s| Some((id(s)?, s))) {
                *scrapes.entry(id).or_default() += series.value;
            }
            matching.note_missing(&missing_leaders, &scrapes);
        }
        if !answers.resets.is_empty() {
            let resets = answers.resets.iter().map(|series| series.value).sum::<f64>() as usize;
            matching.warnings.push(RateWarning::CounterResets {
                count: count(resets, "counter reset"),
                targets: names(&answers.resets.iter().collect_vec()),
            });
        }
        Ok(matching)
    }

    /// A broker that is not scraped now still counts if it was for most of the window.
    fn note_missing(&mut self, missing: &[BrokerId], scrapes: &BTreeMap<BrokerId, f64>) {
        let max_scrapes = scrapes.values().copied().fold(0.0, f64::max);
        let has_history = |id: &BrokerId| scrapes.get(id).is_some_and(|n| 2.0 * n >= max_scrapes);
        let (lapsed, unscraped): (Vec<_>, Vec<_>) = missing.iter().copied().partition(has_history);
        if !lapsed.is_empty() {
            self.warnings.push(RateWarning::NoLongerScraped(list(lapsed)));
        }
        if !unscraped.is_empty() {
            self.warnings.push(RateWarning::NotScraped(list(&unscraped)));
        }
        self.unscraped = unscraped.into_iter().collect();
    }
}

fn name<'a>(settings: &Prometheus, target: &'a Series) -> &'a str {
    let labels = settings.broker_label.as_deref().into_iter().chain(NAME_LABELS);
    let mut values = labels.map(|label| target.label(label));
    values.find(|value| !value.is_empty()).unwrap_or("a target with no name")
}

fn id(settings: &Prometheus, target: &Series) -> Option<BrokerId> {
    let name = name(settings, target);
    let given = [name, target.label("instance")].into_iter().find_map(|n| settings.brokers.get(n));
    given.copied().or_else(|| id_in(name))
}

/// The number that ends the first part of a name, as in `7`, `main-kafka-7` or `b-7.example:9404`.
fn id_in(name: &str) -> Option<BrokerId> {
    let first = name.split(['.', ':']).next()?;
    let prefix = first.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_address = name.starts_with('[') || (prefix.is_empty() && first != name);
    first[prefix.len()..].parse().ok().filter(|_| !is_address)
}

/// The broker that leads now or, if the input does not say, the one that Kafka would elect.
pub fn leader(cluster: &Cluster, partition: &Partition) -> BrokerId {
    let is_up = |id: &BrokerId| cluster.is_up(*id);
    let first_up = || partition.replicas.iter().copied().find(is_up);
    partition.leader.flatten().or_else(first_up).unwrap_or(partition.replicas[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_and_hosts_give_an_id_and_addresses_do_not() {
        for name in ["7", "main-kafka-7", "b-7.x9.kafka.example:11001", "kafka07:9404"] {
            assert_eq!(id_in(name), Some(BrokerId(7)), "{name}");
        }
        for name in ["7.0.0.7:9404", "[7::7]:9404", "localhost:7", "kafka.dc7:9404", ""] {
            assert_eq!(id_in(name), None, "{name}");
        }
    }
}
