//! Reads a large snapshot's partitions on two cores.
//!
//! It takes only the usual file: one document that ends with its partitions, all of them valid.
//! It cuts the list in two between rows, and parses the halves side by side. The cut is a guess,
//! which both halves' parsing to their ends proves right. For any other file it gives up before
//! recording anything, so every message comes from the ordinary reader.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, de::IgnoredAny};

use super::origin_of;
use crate::{
    formats::{
        cluster::{
            dir_paths::DirPaths,
            facts::{Cause, Facts},
            snapshot::PartitionRow,
            validity::{check_partition, check_topic_name},
        },
        input::Origin,
        limits::{MAX_PARTITIONS, MAX_TOPICS},
    },
    model::cluster::Partition,
    parallel,
};

/// Below this a second thread gains nothing.
const MIN_BYTES: usize = 64 << 10;
/// Room for this many bytes a row is reserved. What stays unused is never touched.
const SHORT_ROW_BYTES: usize = 48;
const SHORTEST_TOPIC_ROW: &str = r#"{"topic":"t"}"#;
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

pub struct Parsed<'a> {
    /// The same document with no partitions, for the ordinary reader. Its offsets are the file's.
    pub head: String,
    halves: [Half<'a>; 2],
}

#[derive(Default)]
struct Half<'a> {
    /// Each run of rows that share a topic.
    topics: Vec<Cow<'a, str>>,
    /// Their topic numbers are positions in `topics`.
    partitions: Vec<Partition>,
    origins: Vec<Origin>,
    dir_paths: DirPaths,
}

/// `text` runs from the start of the document, which is at `origin`, to the end of the file.
pub fn parse<'a>(text: &'a str, origin: Origin, facts: &Facts) -> Option<Parsed<'a>> {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"[{,]\s*"partitions"\s*:\s*\["#).unwrap());
    static GAP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\}[ \t\r\n]*,[ \t\r\n]*\{").unwrap());
    // Trying each of a file's documents would take quadratic time.
    if origin.offset > 0 || text.len() < MIN_BYTES {
        return None;
    }
    let end = text.trim_end_matches(SPACE).strip_suffix('}')?;
    let end = end.trim_end_matches(SPACE).strip_suffix(']')?.len();
    let start = START.find(&text[..end])?.end();
    // This parses only if the list belongs to the outermost object.
    let head = [&text[..start], "]}"].concat();
    serde_json::from_str::<IgnoredAny>(&head).ok()?;
    let gap = GAP.find_at(&text[..end], text.ceil_char_boundary(start.midpoint(end)))?;

    let half = |rows: Range<usize>, room: usize| Half::parse(text, rows, room, origin);
    // The first half has room for both, so that joining them moves only the second.
    let (first, second) = parallel::both(
        || half(start..gap.start() + 1, end - start),
        || half(gap.end() - 1..end, end - gap.end()),
    );
    let halves = [first?, second?];
    let partitions: usize = halves.iter().map(|half| half.partitions.len()).sum();
    let topics: usize = halves.iter().map(|half| half.topics.len()).sum();
    let is_within_limits = facts.partitions.len() + partitions <= MAX_PARTITIONS
        && facts.topics.len() + head.len() / SHORTEST_TOPIC_ROW.len() + topics <= MAX_TOPICS;
    is_within_limits.then_some(Parsed { head, halves })
}

impl<'a> Half<'a> {
    fn parse(text: &'a str, rows: Range<usize>, room: usize, origin: Origin) -> Option<Self> {
        let mut half = Self::default();
        half.partitions.try_reserve((room / SHORT_ROW_BYTES).min(MAX_PARTITIONS)).ok()?;
        let mut rest = text[rows].trim_matches(SPACE);
        // serde would also take a list as a row.
        while rest.starts_with('{') && half.partitions.len() < MAX_PARTITIONS {
            let mut parser = serde_json::Deserializer::from_str(rest);
            let Ok(row) = &mut PartitionRow::deserialize(&mut parser) else { return None };
            half.origins.push(origin_of(&row.topic, text, origin));
            half.add(row).ok()?;
            rest = rest[parser.into_iter::<IgnoredAny>().byte_offset()..].trim_start_matches(SPACE);
            if rest.is_empty() {
                return Some(half);
            }
            rest = rest.strip_prefix(',')?.trim_start_matches(SPACE);
        }
        None
    }

    fn add(&mut self, row: &mut PartitionRow<'a>) -> Result<(), Cause> {
        if self.topics.last().is_none_or(|name| *name != row.topic) {
            check_topic_name(&row.topic)?;
            self.topics.push(row.topic.clone());
        }
        let topic = self.topics.len() - 1;
        let partition = row.take_partition(topic as u32, &mut self.dir_paths)?;
        check_partition(self.partitions.push_mut(partition))
    }
}

impl Parsed<'_> {
    pub fn record(self, facts: &mut Facts) -> Result<(), Cause> {
        for Half { topics, mut partitions, origins, dir_paths } in self.halves {
            let dirs = dir_paths.paths.iter().map(|path| facts.dir_paths.number(path));
            let dirs = dirs.collect::<Result<Vec<_>, _>>()?;
            if !dirs.is_empty() {
                for dir in partitions.iter_mut().flat_map(|partition| &mut partition.log_dirs) {
                    *dir = dir.index().map_or(*dir, |number| dirs[usize::from(number)]);
                }
            }
            let numbers = topics.iter().map(|name| facts.topic(name));
            let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
            facts.add_checked_partitions(partitions, origins, &numbers);
        }
        Ok(())
    }
}
