//! Tells JSON documents apart by their keys and reads each in one pass.

mod assignment;
mod kcat;
mod log_dirs;

use std::{marker::PhantomData, sync::LazyLock};

use regex::Regex;
use serde::de::IgnoredAny;

use super::facts::Facts;
use crate::formats::{input::Origin, scan::Scanner};

#[derive(Clone, Copy)]
enum Kind {
    Assignment,
    LogDirs,
    Kcat,
    /// Output that lacks something a plan needs, with what to give instead.
    Unusable(&'static str),
}

const MSK_NODES: &str = "`aws kafka list-nodes` shows subnets, not the racks that Kafka uses. \
    Save the output of kafka-broker-api-versions instead";
const ZOOKEEPER_NODE: &str = "a ZooKeeper node does not say which broker or topic it is for. \
    Save the output of kafka-topics --describe and kafka-broker-api-versions instead";
/// Whatever cut it out may have dropped logs too, and the broker would then pass for empty.
const PART_OF_LOG_DIRS: &str = "this is only a part of the output of kafka-log-dirs. Save the \
    whole output, without jq or --topic-list";

pub enum Outcome {
    Read,
    /// The input of `--generate`, which a transcript may show beside its output.
    TopicsToMove,
    /// Such as a structured log line.
    Foreign,
}

/// Reads the documents of one file.
#[derive(Default)]
pub struct JsonReader {
    /// The next key that identifies a format, kept so that documents without one do not each search the file.
    next_key: Option<(usize, Kind)>,
}

impl JsonReader {
    /// Reads the document at `origin`.
    pub fn read<'a>(
        &mut self,
        scanner: &mut Scanner<'a>,
        facts: &mut Facts,
        origin: Origin,
    ) -> anyhow::Result<Outcome> {
        let start = origin.offset as usize;
        let (key, kind) = match self.next_key {
            Some((key, kind)) if key >= start => (key, kind),
            _ => *self.next_key.insert(first_identifying_key(scanner.rest(), start)),
        };
        let file_end = start + scanner.rest().len();
        let cause = match kind {
            Kind::Assignment => return assignment::read(scanner, facts, origin),
            Kind::Kcat => return kcat::read(scanner, facts, origin),
            Kind::LogDirs => match log_dirs::read(scanner, facts, origin)? {
                Outcome::Foreign => PART_OF_LOG_DIRS,
                outcome => return Ok(outcome),
            },
            Kind::Unusable(cause) => scanner.json(PhantomData::<IgnoredAny>).map(|_| cause)?,
        };
        let holds_key = key < file_end - scanner.rest().len();
        if holds_key { Err(facts.error(origin, cause)) } else { Ok(Outcome::Foreign) }
    }
}

/// The key may belong to a later document. Each reader passes over one that has none of its own.
fn first_identifying_key(text: &str, start: usize) -> (usize, Kind) {
    // Keys may come in any order, so only those that no other kind has are any use.
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let keys = "replicas|rack|racks_known|capacity_bytes|min_isr|tiered|constrained|deleting|\
                    retention_ms|retention_bytes|compacted|clients|\
                    logDirs|originating_broker|controllerid|isrs|\
                    NodeInfoList|listener_security_protocol_map|jmx_port";
        Regex::new(&format!(r#""({keys})"\s*:(\s*\[\s*\{{)?|"partitions"\s*:\s*\{{"#)).unwrap()
    });
    let Some(found) = KEY.captures(text) else { return (usize::MAX, Kind::Assignment) };
    let holds_objects = found.get(2).is_some();
    let kind = match found.get(1).map(|key| key.as_str()) {
        Some("logDirs") => Kind::LogDirs,
        Some("originating_broker" | "controllerid" | "isrs") => Kind::Kcat,
        Some("replicas") if holds_objects => Kind::Kcat,
        Some("NodeInfoList") => Kind::Unusable(MSK_NODES),
        Some("listener_security_protocol_map" | "jmx_port") | None => {
            Kind::Unusable(ZOOKEEPER_NODE)
        }
        Some(_) => Kind::Assignment,
    };
    (start + found.get_match().start(), kind)
}

/// The place of a string that was borrowed from `document`, or else of the document.
fn origin_of(borrowed: &str, document: &str, start: Origin) -> Origin {
    let offset = borrowed.as_ptr().addr().wrapping_sub(document.as_ptr().addr());
    if offset < document.len() { start.at(start.offset as usize + offset) } else { start }
}
