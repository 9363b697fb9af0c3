//! What an operator should know about a cluster before trusting any figure.

use itertools::Itertools;

use crate::{
    model::{
        cluster::{Cluster, Partition},
        warning::Warning,
    },
    text::{count, list},
};

type Figure = fn(&Partition) -> Option<u64>;
const FIGURES: [(&str, Figure); 4] = [
    ("size", |p| p.size_bytes),
    ("write rate", |p| p.write_bytes_per_sec),
    ("read rate", |p| p.read_bytes_per_sec),
    ("message rate", |p| p.messages_per_sec),
];

/// The warnings that follow from the model alone, whichever source it came from.
pub fn warnings_about(cluster: &Cluster) -> Vec<Warning> {
    let partitions = |is_named: &dyn Fn(&Partition) -> bool| {
        let all = cluster.partitions.iter().enumerate();
        let named: Vec<_> = all.filter(|(_, p)| is_named(p)).map(|(index, _)| index).collect();
        let names = named.iter().map(|&index| Name(cluster, index));
        format!("{} ({})", count(named.len(), "partition"), list(names))
    };
    let is_offline = |partition: &Partition| partition.leader == Some(None);
    let mut warnings = Vec::new();
    if cluster.partial {
        warnings.push(Warning::Partial);
    }
    // One pass finds what there is to say. Only then is another made to name the partitions.
    let (mut gapped, mut any_offline, mut known) = (Vec::new(), false, [0; FIGURES.len()]);
    for topic in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
        if topic[topic.len() - 1].number as usize >= topic.len() {
            gapped.push(&cluster.topic_of(&topic[0]).name);
        }
        for partition in topic {
            any_offline |= is_offline(partition);
            for (known, (_, figure)) in known.iter_mut().zip(FIGURES) {
                *known += usize::from(figure(partition).is_some());
            }
        }
    }
    if !gapped.is_empty() {
        warnings.push(Warning::PartitionsLeftOut(list(gapped)));
    }
    if any_offline {
        warnings.push(Warning::Offline(partitions(&is_offline)));
    }
    // A figure that no partition has is not estimated.
    let partly_known =
        FIGURES.iter().zip(known).filter(|&(_, n)| 0 < n && n < cluster.partitions.len());
    let gaps = partly_known.map(|((name, figure), _)| (name, partitions(&|p| figure(p).is_none())));
    for same in gaps.collect_vec().chunk_by(|a, b| a.1 == b.1) {
        warnings.push(Warning::FiguresGuessed {
            figures: same.iter().map(|(name, _)| name).join(" or "),
            partitions: same[0].1.to_string(),
        });
    }
    let dirs = cluster.brokers.iter().flat_map(|b| b.log_dirs.iter().flatten().map(|d| (b.id, d)));
    let strays: Vec<_> = dirs.flat_map(|(id, d)| d.strays.iter().map(move |s| (s, id))).collect();
    if !strays.is_empty() {
        warnings.push(Warning::StrayLogs {
            count: count(strays.len(), "log"),
            logs: list(strays.iter().map(|(name, id)| format!("{name} on broker {id}"))),
        });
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
