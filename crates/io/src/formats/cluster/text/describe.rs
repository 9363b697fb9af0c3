//! Reads `kafka-topics --describe`, from Kafka 0.10 on and from Confluent Server.
//!
//! Tabs seldom survive a paste, so fields are found by their names and never by position.

use std::sync::LazyLock;

use regex::Regex;

use super::{WRAPPED, broker_ids, leader, number};
use crate::{
    formats::{
        cluster::facts::{Cause, Facts},
        input::Origin,
        limits::MAX_LINE_BYTES,
    },
    model::cluster::{Move, Partition},
};

#[derive(Default)]
pub struct Reader {
    /// The last header's topic.
    topic: Option<u32>,
    /// That header's place and the length of its own settings, until they are recorded.
    pending: Option<(Origin, usize)>,
    /// Those settings, and then the lines that may be the rest of them.
    configs: String,
    after_partition: bool,
}

impl Reader {
    pub fn read(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
        let after_partition = std::mem::take(&mut self.after_partition);
        let Some(record) = record_in(line) else {
            return self.continuation(line, after_partition);
        };
        let fields = Fields::of(record)?;
        if let Some(count) = fields.partition_count {
            self.header(&fields, count, facts, origin)?;
        } else {
            self.partition(&fields, facts, origin)?;
            self.after_partition = true;
        }
        Ok(true)
    }

    fn header(
        &mut self,
        fields: &Fields,
        count: &str,
        facts: &mut Facts,
        origin: Origin,
    ) -> Result<(), Cause> {
        self.finish_header(facts)?;
        let topic = facts.topic(fields.topic.ok_or_else(|| lacks("Topic"))?)?;
        facts.set_partition_count(topic, number(count, "a partition count")?, origin)?;
        facts.has_assignment = true;
        let configs = fields.configs.unwrap_or_default();
        let (configs, deleting) = match configs.rsplit_once("MarkedForDeletion:") {
            Some((configs, deleting)) => (configs.trim_end(), Some(deleting.trim_start())),
            None => (configs, fields.deleting),
        };
        facts.topics[topic as usize].deleting |= deleting == Some("true");
        self.topic = Some(topic);
        configs.clone_into(&mut self.configs);
        self.pending = Some((origin, configs.len()));
        Ok(())
    }

    fn partition(&mut self, fields: &Fields, facts: &mut Facts, at: Origin) -> Result<(), Cause> {
        let number = number(fields.partition.ok_or_else(|| lacks("Partition"))?, "a partition")?;
        let replicas = broker_ids(fields.replicas.ok_or_else(|| lacks("Replicas"))?)?;
        // Only the field after it proves that a replica list was not cut short.
        if fields.leader.is_some() && fields.isr.is_none() {
            return Err(lacks("Isr"));
        }
        let topic = match (fields.topic, self.topic) {
            (Some(name), _) => facts.topic(name)?,
            (None, Some(topic)) => topic,
            (None, None) => return Err("no topic is named on this line or above it".into()),
        };
        if let (Some(header), Some((origin, _))) = (self.topic, self.pending.take()) {
            facts.set_topic_configs(header, &self.configs, origin)?;
        }
        let moving = match (fields.adding, fields.removing) {
            (None, None) => None,
            (Some(adding), Some(removing)) => Some(Box::new(Move {
                adding: broker_ids(adding)?,
                removing: broker_ids(removing)?,
                ..Move::default()
            })),
            _ => return Err(lacks("both Adding Replicas and Removing Replicas")),
        };
        let about_topic = &mut facts.topics[topic as usize];
        about_topic.filtered |= self.topic != Some(topic);
        about_topic.deleting |= fields.deleting == Some("true");
        let partition = Partition {
            topic,
            number,
            replicas,
            leader: fields.leader.map(leader).transpose()?,
            isr: fields.isr.map(broker_ids).transpose()?,
            observers: fields.observers.map(broker_ids).transpose()?.map(Box::new),
            moving,
            ..Partition::default()
        };
        facts.from_describe = true;
        facts.add_partition(partition, at)
    }

    /// A wrapped header's settings can be joined again. A wrapped partition line is refused.
    fn continuation(&mut self, line: &str, after_partition: bool) -> Result<bool, Cause> {
        static FIELD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:Leader|Replicas|Isr|Observers|(?:Adding|Removing) Replicas):").unwrap()
        });
        static TAIL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^[\d,]+(?:$|\s+[A-Z][\w ]*:)|^[\w\s,]*(?:licas|Isr|ervers):").unwrap()
        });
        if FIELD.is_match(line) || (after_partition && TAIL.is_match(line)) {
            return Err(format!("this is only the end of a partition's line. {WRAPPED}"));
        }
        if self.pending.is_some() && self.configs.len() < MAX_LINE_BYTES {
            match line.split_once("Configs:") {
                Some((_, configs)) => self.configs.push_str(configs.trim_start()),
                None if !line.contains(char::is_whitespace) => self.configs.push_str(line),
                None => {}
            }
        }
        Ok(false)
    }

    /// Without a partition line below them, the lines after a header are not known to be its own.
    pub fn finish_header(&mut self, facts: &mut Facts) -> Result<(), Cause> {
        let (Some(topic), Some((origin, own))) = (self.topic, self.pending.take()) else {
            return Ok(());
        };
        facts.set_topic_configs(topic, &self.configs[..own], origin)
    }
}

fn lacks(field: &str) -> Cause {
    format!("expected {field} on this line of kafka-topics --describe. {WRAPPED}")
}

/// The header or partition in a line, without any prefix that a log collector or a quote added.
fn record_in(line: &str) -> Option<&str> {
    static PREFIXED: LazyLock<Regex> = LazyLock::new(|| {
        let header = r"Topic:\s*\S+\s+(?:TopicId|PartitionCount):";
        let partition = r"(?:Topic:\s*\S+\s+)?Partition:\s*\d+\s+(?:Leader|Replicas):";
        Regex::new(&format!(r"[\s:>]({header}|{partition})")).unwrap()
    });
    if line.starts_with("Topic:") || line.starts_with("Partition:") {
        return Some(line);
    }
    Some(&line[PREFIXED.captures(line)?.get(1)?.start()..])
}

#[derive(Default)]
struct Fields<'a> {
    topic: Option<&'a str>,
    partition_count: Option<&'a str>,
    configs: Option<&'a str>,
    partition: Option<&'a str>,
    leader: Option<&'a str>,
    replicas: Option<&'a str>,
    isr: Option<&'a str>,
    adding: Option<&'a str>,
    removing: Option<&'a str>,
    deleting: Option<&'a str>,
    observers: Option<&'a str>,
}

impl<'a> Fields<'a> {
    /// A name is the word before a colon, and its value runs up to the next name.
    fn of(record: &'a str) -> Result<Self, Cause> {
        let mut fields = Self::default();
        let mut next = split_at_name(record);
        while let Some((_, name, rest)) = next {
            if name == "Configs" {
                fields.configs = Some(rest.trim_ascii());
                break;
            }
            next = split_at_name(rest);
            let value = next.map_or(rest, |(value, ..)| value).trim_ascii();
            let field = match name {
                "Topic" => &mut fields.topic,
                "Partition" => &mut fields.partition,
                "Leader" => &mut fields.leader,
                "Replicas" => &mut fields.replicas,
                "Isr" => &mut fields.isr,
                "PartitionCount" => &mut fields.partition_count,
                "Adding Replicas" => &mut fields.adding,
                "Removing Replicas" => &mut fields.removing,
                "MarkedForDeletion" => &mut fields.deleting,
                "Observers" | "LiveObservers" => &mut fields.observers,
                _ => continue,
            };
            if field.replace(value).is_some() {
                return Err(format!("{name} comes twice on this line. Were its line breaks lost?"));
            }
        }
        Ok(fields)
    }
}

/// The text before the next field's name, that name, and the text after its colon.
fn split_at_name(text: &str) -> Option<(&str, &str, &str)> {
    let colon = text.bytes().position(|byte| byte == b':')?;
    let name_length = text.as_bytes()[..colon].iter().rev().take_while(|b| b.is_ascii_alphabetic());
    let mut before = &text[..colon - name_length.count()];
    if before.ends_with("ing ") && &text[before.len()..colon] == "Replicas" {
        before =
            before.strip_suffix("Adding ").or(before.strip_suffix("Removing ")).unwrap_or(before);
    }
    Some((before, &text[before.len()..colon], &text[colon + 1..]))
}
