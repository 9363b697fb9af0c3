//! One change on one line: `orders-3  [1a 4b 7c] -> [1a 4b 8c]  +8 -7  12.4 GB  replicas`.
//!
//! With log directories, a new replica is `+8:/data/1` and a move inside a broker `4:/data/0->/data/2`.

use std::io::{self, Write};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::{
    model::cluster::BrokerId,
    report::{Change, ClusterFacts},
    text::one_line,
};

pub const HEADER: [&str; 6] = ["Partition", "Replicas", "Change", "Leader", "Size", "For"];

/// The columns to leave out of a narrow terminal, from the first choice to the last.
pub const SPARE: &[&[&str]] = &[
    &[],
    &["Leader"],
    &["Leader", "For"],
    &["Replicas"],
    &["Replicas", "For"],
    &["Replicas", "For", "Leader"],
];

/// Short names for racks. Labels that differ only in a last letter go by that letter.
pub struct RackTags<'a> {
    lettered: bool,
    racks: Vec<&'a str>,
    by_broker: FxHashMap<BrokerId, String>,
}

impl<'a> RackTags<'a> {
    pub fn new(cluster: &'a ClusterFacts) -> Self {
        let racks = cluster.racks.iter().map(|rack| rack.name.as_str()).collect_vec();
        let stems = racks.iter().map(|name| name.strip_suffix(|c: char| c.is_ascii_alphabetic()));
        let lettered = matches!(stems.dedup().collect_vec()[..], [Some(_)]);
        let mut tags = Self { lettered, racks, by_broker: FxHashMap::default() };
        for rack in &cluster.racks {
            let (tag, joint) = (tags.tag(&rack.name), if lettered { "" } else { "/" });
            tags.by_broker.extend(rack.brokers.iter().map(|&id| (id, format!("{id}{joint}{tag}"))));
        }
        tags
    }

    fn tag(&self, rack: &'a str) -> &'a str {
        if self.lettered { &rack[rack.len() - 1..] } else { rack }
    }

    /// `a = rack-a, b = rack-b`, unless the labels are used whole.
    pub fn legend(&self) -> Option<String> {
        let pairs = self.racks.iter().map(|rack| format!("{} = {rack}", self.tag(rack)));
        (self.lettered && self.racks[0].len() > 1).then(|| pairs.format(", ").to_string())
    }

    /// `2a+1b`, or `2×az1 + 1×az2`.
    pub fn shape(&self, racks: &'a [Option<String>]) -> String {
        let tags = racks.iter().map(|rack| rack.as_deref().map_or("?", |rack| self.tag(rack)));
        let (times, plus) = if self.lettered { ("", "+") } else { ("×", " + ") };
        tags.dedup_with_count().map(|(count, tag)| format!("{count}{times}{tag}")).join(plus)
    }

    fn list(&self, brokers: &[BrokerId]) -> String {
        let tagged =
            |id: &BrokerId| self.by_broker.get(id).cloned().unwrap_or_else(|| id.to_string());
        format!("[{}]", brokers.iter().map(tagged).join(" "))
    }

    /// The cells under [`HEADER`].
    pub fn row(&self, change: &Change) -> Vec<String> {
        let added =
            change.added().map(|&id| match change.log_dirs.iter().find(|dir| dir.broker == id) {
                Some(dir) => format!("+{id}:{}", dir.to),
                None => format!("+{id}"),
            });
        let dropped = change.dropped().map(|id| format!("-{id}"));
        let inside = (change.log_dirs.iter())
            .filter_map(|dir| Some(format!("{}:{}->{}", dir.broker, dir.from.as_ref()?, dir.to)));
        let moved = added.chain(dropped).chain(inside).join(" ");
        let lists = [&change.before, &change.after]
            .into_iter()
            .dedup()
            .map(|list| self.list(list))
            .join(" -> ");
        let (was, is) = (change.before[0], change.after[0]);
        let size = match (change.copies(), change.size_bytes) {
            (0, _) | (_, None) => None,
            (1, Some(size)) => Some(size.to_string()),
            (copies, Some(size)) => Some(format!("{copies} × {size}")),
        };
        vec![
            format!("{}-{}", change.topic, change.partition),
            lists,
            if moved.is_empty() { "reorder".into() } else { moved },
            if was == is { String::new() } else { format!("{was} -> {is}") },
            size.into_iter().chain(change.tiered.then(|| "(tiered)".into())).join(" "),
            change.reason.map_or("", |reason| reason.name()).replace('_', " "),
        ]
    }
}

/// Streams every change, with tabs between the cells and no header.
pub fn write_diff(
    out: &mut dyn Write,
    cluster: &ClusterFacts,
    changes: impl Iterator<Item = Change>,
) -> io::Result<()> {
    let tags = RackTags::new(cluster);
    for change in changes {
        writeln!(out, "{}", tags.row(&change).iter().map(|cell| one_line(cell)).format("\t"))?;
    }
    Ok(())
}
