//! Applies someone's reassignment to the cluster, or names every entry that Kafka would reject.

use anyhow::{Result, bail, ensure};

use super::format::count;
use crate::{
    formats::{cluster::dir_paths::ANY, plan_file::PlanEntry},
    model::{
        cluster::{Assignment, Broker, BrokerId, BrokerState, Cluster, Replicas},
        request::MAX_REPLICAS,
    },
};

/// Kafka's tool starts the moves before it asks for any directory.
const TOO_LATE: &str = "which Kafka finds out only after it has started the moves";

/// The assignment after `entries`. `name` is the plan's, for the error.
pub fn accept(cluster: &Cluster, name: &str, entries: &[PlanEntry]) -> Result<Assignment> {
    ensure!(!entries.is_empty(), "Kafka would reject {name}: its list of partitions is empty");
    let mut after = cluster.assignment();
    let mut seen = vec![false; after.len()];
    let (mut rejected, mut only_dirs) = (Vec::new(), true);
    for entry in entries {
        let (replicas, mut faults) = replica_list(cluster, entry);
        let number = u32::try_from(entry.partition).ok();
        match number.and_then(|number| cluster.partition_index(&entry.topic, number)) {
            None => faults.push("the cluster has no such partition".into()),
            Some(index) if seen[index] => faults.push("the partition is listed twice".into()),
            Some(index) => (seen[index], after[index]) = (true, replicas),
        }
        only_dirs &= faults.iter().all(|fault| fault.ends_with(TOO_LATE));
        if !faults.is_empty() {
            let topic = entry.topic.escape_debug();
            rejected.push(format!("  {topic}-{}: {}", entry.partition, faults.join("; ")));
        }
    }
    if rejected.is_empty() {
        return Ok(after);
    }
    let caveat = if !cluster.brokers_described {
        "\nNothing listed the brokers, so an empty one is unknown here; --add-broker names it."
    } else if cluster.partial {
        "\nThe input may show only part of the cluster."
    } else {
        ""
    };
    let how_many = count(rejected.len() as u64, "partition");
    let verb = if only_dirs { "start and then fail" } else { "reject" };
    bail!("Kafka would {verb} {name}, for {how_many}:\n{}{caveat}", rejected.join("\n"))
}

/// The entry's brokers, and what is wrong with them.
fn replica_list(cluster: &Cluster, entry: &PlanEntry) -> (Replicas, Vec<String>) {
    let (mut replicas, mut faults) = (Replicas::new(), Vec::new());
    if entry.replicas.is_empty() {
        faults.push("the replica list is empty".into());
    } else if entry.replicas.len() > MAX_REPLICAS {
        return (replicas, vec![format!("rackplan reads at most {MAX_REPLICAS} replicas")]);
    }
    // Kafka's API takes a new order whoever is down.
    let number = u32::try_from(entry.partition).ok();
    let index = number.and_then(|number| cluster.partition_index(&entry.topic, number));
    let only_reorders = index.map(|index| &cluster.partitions[index].replicas).is_some_and(|now| {
        let listed = |id: &BrokerId| entry.replicas.iter().any(|&other| i64::from(id.0) == other);
        now.len() == entry.replicas.len()
            && now.iter().all(listed)
            && !now.iter().map(|id| i64::from(id.0)).eq(entry.replicas.iter().copied())
    });
    for (place, &id) in entry.replicas.iter().enumerate() {
        let broker = u32::try_from(id).ok().and_then(|id| cluster.broker(BrokerId(id)));
        let fault = match broker.map(|broker| broker.state) {
            _ if entry.replicas[..place].contains(&id) => "is listed twice",
            None => "is unknown",
            Some(BrokerState::Down) if !only_reorders => "is down",
            Some(BrokerState::Fenced) if !only_reorders => "is fenced",
            Some(BrokerState::Cordoned) => "is cordoned",
            Some(_) => {
                replicas.extend(broker.map(|broker| broker.id));
                continue;
            }
        };
        faults.push(format!("broker {id} {fault}"));
    }
    if let Some(dirs) = &entry.log_dirs {
        if dirs.len() != entry.replicas.len() {
            faults.push("log_dirs is not as long as replicas".into());
        }
        let named = entry.replicas.iter().zip(dirs).filter(|(_, path)| *path != ANY);
        faults.extend(named.filter_map(|(&id, path)| {
            let fault = dir_fault(
                u32::try_from(id).ok().and_then(|id| cluster.broker(BrokerId(id))),
                path,
            )?;
            Some(format!("log directory {path:?} on broker {id} {fault}, {TOO_LATE}"))
        }));
    }
    faults.dedup();
    (replicas, faults)
}

fn dir_fault(broker: Option<&Broker>, path: &str) -> Option<&'static str> {
    let Some(broker) = broker.filter(|broker| !broker.dirs().is_empty()) else {
        return (!path.starts_with('/')).then_some("is neither \"any\" nor an absolute path");
    };
    match broker.dir_index(path).map(|dir| broker.dir(dir)) {
        None => Some("does not exist"),
        Some(dir) if dir.failed => Some("has failed"),
        Some(dir) => dir.cordoned.then_some("is cordoned"),
    }
}
