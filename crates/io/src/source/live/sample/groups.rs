//! Measures how fast consumer groups move through each partition.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::advance;
use crate::{
    formats::input::quoted,
    kafka::{Client, Position},
    text::count,
    threads::side_by_side,
};

/// librdkafka needs a client, and so a login, for each group.
const MAX_GROUPS: usize = 1000;
/// Groups times partitions: it cannot ask a group for all its offsets, only for those named.
const MAX_LOOKUPS: usize = 20_000_000;
const GROUPS_AT_ONCE: usize = 8;

/// Each group's committed offsets at the start of a sample.
pub struct Commits(Vec<Group>);

struct Group {
    name: String,
    /// With each, the index of its partition among those sampled.
    offsets: Vec<(usize, Position)>,
}

impl Commits {
    /// One group that cannot be read is an error, since any partition's reads could lack it.
    pub fn read(client: &Client, partitions: &[(&str, u32)]) -> Result<Self> {
        let names = client.groups().context("Consumer groups cannot be listed")?;
        ensure!(
            names.len() <= MAX_GROUPS && names.len() * partitions.len() <= MAX_LOOKUPS,
            "{} and {} are over the limit of --sample",
            count(names.len(), "consumer group"),
            count(partitions.len(), "partition")
        );
        let read = |name: &String| {
            let offsets = committed(client, name, partitions)?.into_iter().enumerate();
            let offsets = offsets.filter_map(|(index, offset)| Some((index, offset?))).collect();
            Ok(Group { name: name.clone(), offsets })
        };
        let mut groups = in_parallel(&names, read)?;
        groups.retain(|group| !group.offsets.is_empty());
        Ok(Self(groups))
    }

    /// Each partition's records read a second, by all groups together. It is unknown if one of
    /// them went back.
    pub fn rates_since(
        self,
        client: &Client,
        partitions: &[(&str, u32)],
    ) -> Result<Vec<Option<f64>>> {
        let latest = in_parallel(&self.0, |group| {
            let own = group.offsets.iter().map(|&(index, _)| partitions[index]).collect_vec();
            committed(client, &group.name, &own)
        })?;
        let mut rates = vec![Some(0.0); partitions.len()];
        for (group, latest) in self.0.iter().zip(latest) {
            for (&(index, first), last) in group.offsets.iter().zip(latest) {
                rates[index] = with_group(rates[index], first, last);
            }
        }
        // More likely than that nobody reads is that consumers keep their offsets elsewhere.
        ensure!(
            rates.iter().flatten().any(|&rate| rate > 0.0),
            "No consumer group committed any progress during the sample"
        );
        Ok(rates)
    }
}

/// A group whose offset has expired or was deleted reads nothing.
fn with_group(others: Option<f64>, first: Position, last: Option<Position>) -> Option<f64> {
    Some(others? + last.map_or(Some(0.0), |last| advance(first, last))?)
}

fn committed(
    client: &Client,
    group: &str,
    partitions: &[(&str, u32)],
) -> Result<Vec<Option<Position>>> {
    let offsets = client.committed_offsets(group, partitions);
    offsets.with_context(|| format!("Group {} cannot be read", quoted(group)))
}

/// Stops at the first failure, so that a dead coordinator costs one timeout.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results = Vec::with_capacity(items.len());
    for some in items.chunks(GROUPS_AT_ONCE) {
        results.extend(
            side_by_side(some, GROUPS_AT_ONCE, &work).into_iter().collect::<Result<Vec<_>>>()?,
        );
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn a_group_that_rewinds_makes_reads_unknown_and_not_zero() {
        let first = Position { offset: 100, when: Instant::now() };
        let later = |offset| Some(Position { offset, when: first.when + Duration::from_secs(10) });
        assert_eq!(with_group(Some(1.0), first, later(150)), Some(6.0));
        assert_eq!(with_group(Some(1.0), first, None), Some(1.0));
        assert_eq!(with_group(Some(1.0), first, later(20)), None);
        assert_eq!(with_group(None, first, later(150)), None);
    }
}
