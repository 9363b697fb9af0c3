//! Reads `kcat -L`.

use std::sync::LazyLock;

use regex::Regex;

use super::{WRAPPED, broker_ids, leader, number};
use crate::{
    formats::{
        cluster::facts::{Cause, Facts},
        input::{Origin, quoted},
    },
    model::{
        cluster::{BrokerId, BrokerState, Partition},
        warning::Warning,
    },
};

#[derive(Default)]
pub struct Reader {
    /// Where it began. Its other lines are too plain to be known without one of its headings.
    started: Option<Origin>,
    brokers: EntryCount,
    topics: EntryCount,
    topic: Option<u32>,
}

/// How many entries the output announced, and how many it had.
#[derive(Default)]
struct EntryCount {
    announced: Option<u64>,
    found: u64,
}

impl Reader {
    pub fn read(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
        static COUNT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(\d+) (brokers|topics):$").unwrap());
        static BROKER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^broker (\d+) at ").unwrap());
        static TOPIC: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"^topic "(.*?)" with (\d+) partitions:(.*)"#).unwrap());
        let is_title = line.starts_with("Metadata for ") && line.contains("(from broker ");
        if is_title || (self.started.is_none() && (COUNT.is_match(line) || TOPIC.is_match(line))) {
            self.started = Some(origin);
            (facts.has_assignment, facts.from_kcat) = (true, true);
            facts.partial |= !line.starts_with("Metadata for all topics");
        }
        if self.started.is_none() {
            return match line.starts_with("partition ") && line.contains(", replicas: ") {
                true => Err("this is kcat -L without its start. Save the whole output".into()),
                false => Ok(false),
            };
        }
        if let Some(row) = line.strip_prefix("partition ") {
            facts.add_partition(self.partition(row)?, origin)?;
        } else if let Some(count) = COUNT.captures(line) {
            let of_brokers = &count[2] == "brokers";
            facts.has_listing |= of_brokers;
            let entries = if of_brokers { &mut self.brokers } else { &mut self.topics };
            *entries.announced.get_or_insert(0) += u64::from(number(&count[1], "a count")?);
        } else if let Some(broker) = BROKER.captures(line) {
            let id = BrokerId(number(&broker[1], "a broker id")?);
            facts.set_state(id, BrokerState::Live, origin)?;
            self.brokers.found += 1;
        } else if let Some(header) = TOPIC.captures(line) {
            let topic = *self.topic.insert(facts.topic(&header[1])?);
            self.topics.found += 1;
            match header[3].trim() {
                "" => facts.set_partition_count(topic, number(&header[2], "a count")?, origin)?,
                error => note_topic_error(facts, &header[1], error),
            }
        } else {
            return Ok(is_title);
        }
        Ok(true)
    }

    /// `0, leader 1, replicas: 1,2, isrs: 1,2`, and perhaps a comma, a space and an error.
    fn partition(&self, row: &str) -> Result<Partition, Cause> {
        let fields = || {
            let (number, rest) = row.split_once(", leader ")?;
            let (leader, rest) = rest.split_once(", replicas: ")?;
            let (replicas, rest) = rest.split_once(", isrs:")?;
            let isr = rest.split_once(", ").map_or(rest, |(isr, _error)| isr);
            Some([number, leader, replicas, isr.trim()])
        };
        let [partition, current, replicas, isr] = fields().ok_or_else(|| {
            format!("expected partition 0, leader 1, replicas: 1,2, isrs: 1,2. {WRAPPED}")
        })?;
        Ok(Partition {
            topic: self.topic.ok_or("no topic is named above this line")?,
            number: number(partition, "a partition")?,
            replicas: broker_ids(replicas)?,
            leader: Some(leader(current)?),
            isr: Some(broker_ids(isr)?),
            ..Partition::default()
        })
    }

    pub fn unfinished(&self) -> Option<(Origin, Cause)> {
        let stops_early = self.topics.announced.is_none() && self.topics.found == 0;
        let fault = (self.brokers.mismatch("brokers"))
            .or_else(|| self.topics.mismatch("topics"))
            .or_else(|| stops_early.then(|| "stops before its topics".into()))?;
        Some((self.started?, format!("kcat's output {fault}. It was cut short or filtered")))
    }
}

impl EntryCount {
    fn mismatch(&self, what: &str) -> Option<String> {
        let announced = self.announced.filter(|&announced| announced != self.found)?;
        Some(format!("announces {announced} {what} and shows {}", self.found))
    }
}

pub fn note_topic_error(facts: &mut Facts, topic: &str, error: &str) {
    facts.partial = true;
    facts.warn(Warning::KcatFailed { topic: topic.to_string(), error: quoted(error) });
}
