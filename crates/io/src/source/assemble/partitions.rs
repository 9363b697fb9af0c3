//! Sorts topics and partitions, merges repeats, and notices what is missing.

use std::mem;

use crate::{
    formats::{cluster::facts::Facts, input::Origin},
    model::{
        cluster::{Cluster, Partition, Replicas, Retention, Topic},
        warning::Warning,
    },
    text::{count, list},
};

/// For each topic of the facts, its position in the cluster, if it has partitions.
pub struct TopicPositions(Vec<Option<u32>>);

impl TopicPositions {
    pub fn of(&self, topic: u32) -> Option<u32> {
        self.0[topic as usize]
    }
}

pub fn merge(facts: &mut Facts, cluster: &mut Cluster) -> anyhow::Result<TopicPositions> {
    let (mut partitions, mut origins) =
        (mem::take(&mut facts.partitions), mem::take(&mut facts.origins));
    let mut by_name: Vec<usize> =
        (0..facts.topics.len()).filter(|&topic| facts.topics[topic].has_partitions).collect();
    by_name.sort_unstable_by_key(|&topic| &facts.topics[topic].name);
    let mut positions = TopicPositions(vec![None; facts.topics.len()]);
    for (&topic, position) in by_name.iter().zip(0..) {
        positions.0[topic] = Some(position);
        let topic = &facts.topics[topic];
        cluster.topics.push(Topic {
            name: topic.name.clone(),
            min_isr: topic.min_isr.get().copied(),
            retention: Retention {
                ms: topic.retention_ms.get().copied(),
                bytes: topic.retention_bytes.get().copied(),
                compacted: topic.compacted,
            },
            tiered: topic.tiered,
            constrained: topic.constrained,
            promotes_observers: topic.promotes_observers,
            deleting: topic.deleting,
            clients: topic.clients.get().cloned().unwrap_or_default(),
            ..Topic::default()
        });
    }
    // Each pass over a million partitions reads 160 MB, so this one does three jobs.
    let (mut is_sorted, mut previous) = (true, None);
    for partition in &mut partitions {
        partition.topic = positions.of(partition.topic).expect("it has a partition");
        if partition.observers.is_some() {
            cluster.topics[partition.topic as usize].constrained = true;
        }
        is_sorted &= previous.replace(key(partition)) < Some(key(partition));
    }
    if !is_sorted {
        (partitions, origins) = sort_and_merge(partitions, &origins, facts, cluster)?;
    }
    cluster.partitions = partitions;
    add_moves(facts, &positions, &origins, cluster)?;
    infer_observers(facts, &positions, cluster);
    check_complete(facts, &positions, cluster)?;
    warn_of_hidden_moves(facts, cluster);
    Ok(positions)
}

fn key(partition: &Partition) -> (u32, u32) {
    (partition.topic, partition.number)
}

fn sort_and_merge(
    mut partitions: Vec<Partition>,
    origins: &[Origin],
    facts: &Facts,
    cluster: &Cluster,
) -> anyhow::Result<(Vec<Partition>, Vec<Origin>)> {
    let mut order: Vec<_> = partitions.iter().map(key).zip(0u32..).collect();
    order.sort_unstable();
    let mut merged: Vec<Partition> = Vec::with_capacity(partitions.len());
    let mut first_origins = Vec::with_capacity(partitions.len());
    for repeats in order.chunk_by(|a, b| a.0 == b.0) {
        let first = repeats[0].1 as usize;
        let mut known = mem::take(&mut partitions[first]);
        for &(_, repeat) in &repeats[1..] {
            absorb(&mut known, mem::take(&mut partitions[repeat as usize])).map_err(|what| {
                disagreement(
                    facts,
                    cluster,
                    &known,
                    what,
                    [origins[first], origins[repeat as usize]],
                )
            })?;
        }
        merged.push(known);
        first_origins.push(origins[first]);
    }
    Ok((merged, first_origins))
}

/// Adds what another input knows about a partition, or names what they disagree about.
fn absorb(known: &mut Partition, other: Partition) -> Result<(), &'static str> {
    fn agree<T: PartialEq>(known: &mut Option<T>, other: Option<T>) -> bool {
        if known.is_none() {
            *known = other;
            return true;
        }
        other.is_none() || *known == other
    }
    if known.log_dirs.is_empty() {
        known.log_dirs.clone_from(&other.log_dirs);
    }
    let checks = [
        ("replicas", known.replicas == other.replicas),
        ("log directories", other.log_dirs.is_empty() || known.log_dirs == other.log_dirs),
        ("leader", agree(&mut known.leader, other.leader)),
        ("ISR", agree(&mut known.isr, other.isr)),
        ("observers", agree(&mut known.observers, other.observers)),
        ("size", agree(&mut known.size_bytes, other.size_bytes)),
        ("replica sizes", agree(&mut known.replica_bytes, other.replica_bytes)),
        ("bytes not yet uploaded", agree(&mut known.unuploaded_bytes, other.unuploaded_bytes)),
        ("write rate", agree(&mut known.write_bytes_per_sec, other.write_bytes_per_sec)),
        ("read rate", agree(&mut known.read_bytes_per_sec, other.read_bytes_per_sec)),
        ("message rate", agree(&mut known.messages_per_sec, other.messages_per_sec)),
        ("move", agree(&mut known.moving, other.moving)),
    ];
    checks.into_iter().find(|(_, agreed)| !agreed).map_or(Ok(()), |(what, _)| Err(what))
}

fn disagreement(
    facts: &Facts,
    cluster: &Cluster,
    partition: &Partition,
    what: &str,
    [earlier, later]: [Origin; 2],
) -> anyhow::Error {
    let about = format!("the {what} of {}-{}", cluster.topic_of(partition).name, partition.number);
    facts.error(later, facts.disagreement(&about, earlier))
}

fn add_moves(
    facts: &mut Facts,
    positions: &TopicPositions,
    origins: &[Origin],
    cluster: &mut Cluster,
) -> anyhow::Result<()> {
    for (listed, origin) in mem::take(&mut facts.moves) {
        let index = positions.of(listed.topic).and_then(|topic| {
            cluster.partitions.binary_search_by_key(&(topic, listed.number), key).ok()
        });
        let Some(index) = index else {
            facts.partial = true;
            continue;
        };
        if let Err(what) = absorb(&mut cluster.partitions[index], listed) {
            let places = [origins[index], origin];
            return Err(disagreement(facts, cluster, &cluster.partitions[index], what, places));
        }
    }
    Ok(())
}

/// Only Confluent's own tools name the observers. Otherwise the placement constraints show them.
fn infer_observers(facts: &Facts, positions: &TopicPositions, cluster: &mut Cluster) {
    for (topic, number) in facts.topics.iter().zip(0..) {
        let (Some(first), Some(at)) = (topic.first_observer, positions.of(number)) else {
            continue;
        };
        let start = cluster.partitions.partition_point(|p| p.topic < at);
        for partition in cluster.partitions[start..].iter_mut().take_while(|p| p.topic == at) {
            if partition.observers.is_none() && partition.target().len() > first {
                let mut observers = Replicas::from_slice(&partition.target()[first..]);
                observers.sort_unstable();
                partition.observers = Some(Box::new(observers));
            }
        }
    }
}

/// A header's count must be met exactly. Without one, a gap is only a sign of a filter.
fn check_complete(
    facts: &mut Facts,
    positions: &TopicPositions,
    cluster: &Cluster,
) -> anyhow::Result<()> {
    let by_topic: Vec<_> = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).collect();
    for (topic, number) in facts.topics.iter().zip(0..) {
        let partitions = positions.of(number).map_or(&[][..], |at| by_topic[at as usize]);
        let (found, end) = (partitions.len(), partitions.last().map_or(0, |p| p.number + 1));
        let Some((expected, origin)) = topic.partition_count.0 else {
            facts.partial |= topic.filtered || end as usize != found;
            continue;
        };
        let has = format!("{} has {}", topic.name, count(expected as usize, "partition"));
        if end > expected {
            let cause = format!("{has}, but the input also shows partition {}", end - 1);
            return Err(facts.error(origin, cause));
        }
        if found != expected as usize {
            let cause = format!(
                "{has}, but the input shows {found}. It was cut short or filtered: save the \
                 whole output"
            );
            return Err(facts.error(origin, cause));
        }
    }
    Ok(())
}

/// An unmarked move shows as a list that is longer than its topic's others and not all in sync.
fn warn_of_hidden_moves(facts: &mut Facts, cluster: &Cluster) {
    let marks_moves = || facts.lists_moves || cluster.partitions.iter().any(|p| p.moving.is_some());
    if !facts.from_describe || marks_moves() {
        return;
    }
    let may_be_moving = |topic: &&[Partition]| {
        let shortest = topic.iter().map(|p| p.replicas.len()).min().unwrap_or(0);
        let lags = |p: &Partition| p.replicas.iter().any(|&id| p.is_lagging(id));
        topic.iter().any(|p| p.replicas.len() > shortest && lags(p))
    };
    let topics = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).filter(may_be_moving);
    let names: Vec<_> = topics.map(|topic| &cluster.topic_of(&topic[0]).name).collect();
    if !names.is_empty() {
        facts.warn(Warning::UnmarkedMoves(list(names)));
    }
}
