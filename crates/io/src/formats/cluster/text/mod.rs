//! The tools that print lines of text. Each reader picks out its own lines and leaves the rest.

mod brokers;
mod configs;
mod describe;
pub mod kcat;
mod moves;
mod quorum;

use std::sync::LazyLock;

use regex::Regex;

use super::facts::{Cause, Facts};
use crate::{
    formats::input::{Origin, quoted},
    model::cluster::{BrokerId, Replicas},
};

const WRAPPED: &str = "If a terminal wrapped or cut it, redirect the output to a file instead";

/// Reads the lines of one file.
#[derive(Default)]
pub struct TextReader {
    describe: describe::Reader,
    brokers: brokers::Reader,
    configs: configs::Reader,
    kcat: kcat::Reader,
}

impl TextReader {
    /// Says whether the line was one of Kafka's. Prompts and log lines are not.
    pub fn read(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
        let known = self.describe.read(line, facts, origin)?
            || self.kcat.read(line, facts, origin)?
            || self.brokers.read(line, facts, origin)?
            || self.configs.read(line, facts, origin)?
            || moves::read(line, facts, origin)?
            || quorum::read(line, facts, origin)?;
        if known {
            return Ok(true);
        }
        why_unusable(line).map_or(Ok(false), |cause| Err(cause.into()))
    }

    /// Fails if the file stopped in the middle of a tool's output.
    pub fn finish(mut self, facts: &mut Facts, last_line: Origin) -> anyhow::Result<()> {
        self.describe.finish_header(facts).map_err(|cause| facts.error(last_line, cause))?;
        let unfinished = self.brokers.unfinished().or_else(|| self.kcat.unfinished());
        unfinished.map_or(Ok(()), |(origin, cause)| Err(facts.error(origin, cause)))
    }
}

/// Lines that show a file to be of a kind that cannot be trusted to give a right plan.
fn why_unusable(line: &str) -> Option<&'static str> {
    const KINDS: [(&str, &str); 6] = [
        (
            r"^PARTITION\s+LEADER\s",
            "rpk sorts each replica list, which hides the preferred leader. Give \
             --bootstrap-server, or the output of kafka-topics --describe or kcat -L",
        ),
        (
            r"^ID\s+HOST\s+PORT(?:\s+RACK)?$",
            "this is rpk's broker table, which rackplan does not read. Give --bootstrap-server, \
             the output of kafka-broker-api-versions, or --racks",
        ),
        (
            r"^ID\s+HOST\s+PORT\s+RACK\s+ENDPOINT_TYPE$",
            "this lists controllers, which hold no partitions. Run kafka-cluster list-endpoints \
             with --bootstrap-server",
        ),
        (
            r"^Topic\s*\|\s*Partition\s*\|",
            "this is the Confluent CLI's table, which rackplan does not read. Give \
             --bootstrap-server, or the output of kafka-topics --describe",
        ),
        (
            r"^topic: \S+\s+partition: ",
            "this is Kafka 0.8's kafka-list-topic. Give the output of kafka-topics --describe",
        ),
        (
            r#""(?:partition|replicas|logDir)"\s*:"#,
            "this is JSON without its start. Save the whole output, beginning on a line of its own",
        ),
    ];
    static PATTERNS: LazyLock<[Regex; 6]> =
        LazyLock::new(|| KINDS.map(|(pattern, _)| Regex::new(pattern).unwrap()));
    // A topic's placement constraints are JSON too, and may be wrapped onto a line of their own.
    let kind = PATTERNS.iter().position(|pattern| pattern.is_match(line))?;
    (!line.contains("\"constraints\"")).then_some(KINDS[kind].1)
}

fn number(text: &str, what: &str) -> Result<u32, Cause> {
    text.parse().map_err(|_| format!("expected {what}, found {}", quoted(text)))
}

/// `1,2,3`, or nothing.
fn broker_ids(text: &str) -> Result<Replicas, Cause> {
    if text.is_empty() {
        return Ok(Replicas::new());
    }
    let ids = text.split(',').map(|id| id.trim_ascii().parse().map(BrokerId));
    ids.collect::<Result<_, _>>().map_err(|_| {
        format!("expected broker ids such as 1,2,3, found {}. {WRAPPED}", quoted(text))
    })
}

/// `None` for an offline partition.
fn leader(text: &str) -> Result<Option<BrokerId>, Cause> {
    match text {
        "none" | "-1" => Ok(None),
        id => number(id, "a broker id, none or -1 as leader").map(|id| Some(BrokerId(id))),
    }
}
