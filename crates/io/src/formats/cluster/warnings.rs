//! What an operator should know about a cluster before trusting any figure.

use itertools::Itertools;

use crate::{
    model::{
        cluster::{Cluster, Partition},
        warning::Warning,
    },
    text::{count, list},
};

/// The warnings that follow from the model alone, whichever source it came from.
pub fn warnings_about(cluster: &Cluster) -> Vec<Warning> {
    let partitions =
        |test: &dyn Fn(&Partition) -> bool| cluster.partitions.iter().positions(test).collect_vec();
    let named = |found: &[usize]| {
        let names = found.iter().map(|&index| cluster.partition_name(index));
        format!("{} ({})", count(found.len(), "partition"), list(names))
    };
    let mut warnings = Vec::from_iter(cluster.partial.then_some(Warning::Partial));
    let topics = cluster.partitions.chunk_by(|a, b| a.topic == b.topic);
    let gapped = topics.filter(|topic| topic[topic.len() - 1].number as usize >= topic.len());
    let gapped = list(gapped.map(|topic| &cluster.topic_of(&topic[0]).name));
    warnings.extend((!gapped.is_empty()).then_some(Warning::PartitionsLeftOut(gapped)));
    let offline = partitions(&|p| p.leader == Some(None));
    warnings.extend((!offline.is_empty()).then(|| Warning::Offline(named(&offline))));
    let stuck =
        partitions(&|p| p.moving.iter().flat_map(|m| &m.adding).any(|&id| !cluster.is_up(id)));
    warnings.extend((!stuck.is_empty()).then(|| Warning::StuckMoves(named(&stuck))));

    let mut gaps = vec![
        ("size", partitions(&|p| p.size_bytes.is_none())),
        ("write rate", partitions(&|p| p.write_bytes_per_sec.is_none())),
        ("read rate", partitions(&|p| p.read_bytes_per_sec.is_none())),
        ("message rate", partitions(&|p| p.messages_per_sec.is_none())),
    ];
    // A figure that no partition has is not estimated.
    gaps.retain(|(_, lacking)| (1..cluster.partitions.len()).contains(&lacking.len()));
    for same in gaps.chunk_by(|a, b| a.1 == b.1) {
        let figures = same.iter().map(|(name, _)| name).join(" or ");
        warnings.push(Warning::FiguresGuessed { figures, partitions: named(&same[0].1) });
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
