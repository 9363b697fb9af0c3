//! What an operator should know about a cluster before trusting any figure.

use itertools::Itertools;

use crate::{
    model::cluster::{Cluster, Partition},
    text::{count, list},
};

type Figure = fn(&Partition) -> Option<u64>;

/// The warnings that follow from the model alone, whichever source it came from.
pub fn warnings_about(cluster: &Cluster) -> Vec<String> {
    let partitions = |is_named: &dyn Fn(&Partition) -> bool| {
        let all = cluster.partitions.iter().enumerate();
        let named: Vec<_> = all.filter(|(_, p)| is_named(p)).map(|(index, _)| index).collect();
        let names = named.iter().map(|&index| Name(cluster, index));
        (!named.is_empty())
            .then(|| format!("{} ({})", count(named.len(), "partition"), list(names)))
    };
    let mut warnings = Vec::new();
    if cluster.partial {
        warnings.push(
            "The input may show only part of the cluster, so balance figures may mean little."
                .into(),
        );
    }
    let by_topic = cluster.partitions.chunk_by(|a, b| a.topic == b.topic);
    let gapped = by_topic.filter(|topic| topic[topic.len() - 1].number as usize >= topic.len());
    let gapped: Vec<_> = gapped.map(|topic| &cluster.topic_of(&topic[0]).name).collect();
    if !gapped.is_empty() {
        warnings.push(format!("Some partitions of {} are left out.", list(gapped)));
    }
    if let Some(offline) = partitions(&|p| p.leader == Some(None)) {
        warnings.push(format!("Offline, with no leader: {offline}."));
    }
    let estimate = "Each counts as its topic's mean, or else the cluster's.";
    // A figure that no partition has is not estimated.
    let lacking = |figure: Figure| {
        let is_known = cluster.partitions.iter().any(|p| figure(p).is_some());
        is_known.then(|| partitions(&|p| figure(p).is_none()))?
    };
    if let Some(missing) = lacking(|p| p.size_bytes) {
        warnings.push(format!("No size is known for {missing}. {estimate}"));
    }
    let rates: [(&str, Figure); 3] = [
        ("write", |p| p.write_bytes_per_sec),
        ("read", |p| p.read_bytes_per_sec),
        ("message", |p| p.messages_per_sec),
    ];
    let gaps = rates.iter().filter_map(|&(kind, rate)| Some((kind, lacking(rate)?))).collect_vec();
    for same in gaps.chunk_by(|a, b| a.1 == b.1) {
        let kinds = same.iter().map(|(kind, _)| kind).join(" or ");
        warnings.push(format!("No {kinds} rate is known for {}. {estimate}", same[0].1));
    }
    let dirs = cluster.brokers.iter().flat_map(|b| b.log_dirs.iter().flatten().map(|d| (b.id, d)));
    let strays: Vec<_> = dirs.flat_map(|(id, d)| d.strays.iter().map(move |s| (s, id))).collect();
    if !strays.is_empty() {
        warnings.push(format!(
            "The log directories hold {} that the assignment does not put there ({}).",
            count(strays.len(), "log"),
            list(strays.iter().map(|(name, id)| format!("{name} on broker {id}")))
        ));
    }
    warnings
}

/// Spelled out only if the list shows it.
struct Name<'a>(&'a Cluster, usize);

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.partition_name(self.1))
    }
}
