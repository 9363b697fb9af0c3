//! Reads the JSON of `kafka-log-dirs --describe`.

use std::{borrow::Cow, marker::PhantomData};

use serde::Deserialize;

use super::{Outcome, origin_of};
use crate::{
    formats::{
        cluster::facts::{Cause, DirFacts, Facts, Log},
        input::{Origin, quoted},
        scan::Scanner,
    },
    model::{cluster::BrokerId, warning::Warning},
};

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    brokers: Option<Vec<BrokerRow<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BrokerRow<'a> {
    broker: BrokerId,
    #[serde(borrow)]
    log_dirs: Vec<DirRow<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DirRow<'a> {
    log_dir: String,
    error: Option<String>,
    #[serde(borrow)]
    partitions: Vec<LogRow<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogRow<'a> {
    #[serde(borrow)]
    partition: Cow<'a, str>,
    size: u64,
    #[serde(default)]
    is_future: bool,
}

pub fn read(scanner: &mut Scanner, facts: &mut Facts, origin: Origin) -> anyhow::Result<Outcome> {
    let text = scanner.rest();
    let Some(brokers) = scanner.json(PhantomData::<Document>)?.brokers else {
        return Ok(Outcome::Foreign);
    };
    for BrokerRow { broker, log_dirs } in brokers {
        // Every broker has a directory. An old one hides them from a user without the right.
        if log_dirs.is_empty() {
            facts.warn(Warning::NoLogDirs(broker.to_string()));
            continue;
        }
        let mut dirs = Vec::new();
        for dir in log_dirs {
            let logs = dir.partitions.iter().map(|row| {
                let origin = origin_of(&row.partition, text, origin);
                log(row, facts).map_err(|cause| facts.error(origin, cause))
            });
            let logs = logs.collect::<anyhow::Result<_>>()?;
            let failed = dir.error.is_some();
            dirs.push(DirFacts { path: dir.log_dir, failed, logs, ..DirFacts::default() });
        }
        facts.set_dirs(broker, dirs, origin).map_err(|cause| facts.error(origin, cause))?;
    }
    Ok(Outcome::Read)
}

fn log(row: &LogRow, facts: &mut Facts) -> Result<Log, Cause> {
    let split = row.partition.rsplit_once('-');
    let Some((topic, Ok(number))) = split.map(|(topic, number)| (topic, number.parse())) else {
        let found = quoted(&row.partition);
        return Err(format!("expected a partition such as orders-0, found {found}"));
    };
    Ok(Log { topic: facts.topic(topic)?, number, bytes: row.size, future: row.is_future })
}
