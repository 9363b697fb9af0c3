//! Reads `kafka-reassign-partitions --list`.

use std::sync::LazyLock;

use regex::Regex;

use super::{WRAPPED, broker_ids, number};
use crate::{
    formats::{
        cluster::facts::{Cause, Facts},
        input::Origin,
    },
    model::cluster::{Move, Partition},
};

pub fn read(line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
    static ROW: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\S+)-(\d+): replicas:(.*)").unwrap());
    static LISTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^ ([\d,]+)\.(?: adding: ([\d,]+)\.)?(?: removing: ([\d,]+)\.)?$").unwrap()
    });
    if matches!(line, "Current partition reassignments:" | "No partition reassignments found.") {
        facts.lists_moves = true;
        return Ok(true);
    }
    let malformed = || format!("expected replicas: 4,2,1. adding: 4. removing: 1. {WRAPPED}");
    let Some(row) = ROW.captures(line) else {
        let is_tail = line.starts_with("adding:") || line.starts_with("removing:");
        return if is_tail { Err(malformed()) } else { Ok(false) };
    };
    let lists = LISTS.captures(&row[3]).ok_or_else(malformed)?;
    let ids = |group| broker_ids(lists.get(group).map_or("", |list| list.as_str()));
    let partition = Partition {
        topic: facts.topic(&row[1])?,
        number: number(&row[2], "a partition")?,
        replicas: ids(1)?,
        moving: Some(Box::new(Move { adding: ids(2)?, removing: ids(3)?, ..Move::default() })),
        ..Partition::default()
    };
    facts.add_move(partition, origin)?;
    Ok(true)
}
