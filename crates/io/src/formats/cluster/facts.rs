//! What the inputs say, gathered by every reader before anything is concluded from it.
//!
//! A method that fails gives the cause alone: its caller knows the place.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    dir_paths::DirPaths,
    placement::Placement,
    validity::{check_dir_count, check_partition, check_rack, check_topic_name},
};
pub use crate::formats::input::Cause;
use crate::{
    formats::{
        input::{Input, Origin, quoted},
        limits::{MAX_BROKERS, MAX_PARTITIONS, MAX_TOPICS},
    },
    model::{
        cluster::{BrokerId, BrokerState, Clients, LogDir, Partition, RateSource},
        warning::Warning,
    },
};

const MIN_ISR: &str = "min.insync.replicas";
const TIERED: &str = "remote.storage.enable";
const PLACEMENT: &str = "confluent.placement.constraints";
const RETENTION_MS: &str = "retention.ms";
const RETENTION_BYTES: &str = "retention.bytes";
const CLEANUP: &str = "cleanup.policy";
/// The topic settings that matter to a plan or a finding.
pub const TOPIC_CONFIGS: [&str; 6] =
    [MIN_ISR, TIERED, PLACEMENT, RETENTION_MS, RETENTION_BYTES, CLEANUP];

#[derive(Default)]
pub struct Facts<'a> {
    inputs: &'a [Input<'a>],
    pub cluster_id: Claim<String>,
    pub rate_source: Claim<RateSource>,
    pub quorum_voters: Claim<Vec<BrokerId>>,
    /// Inputs that were saved at different times may name several.
    pub active_controllers: Vec<BrokerId>,
    pub brokers: BTreeMap<BrokerId, BrokerFacts>,
    /// In order of first mention. Every topic number here is a position in this list.
    pub topics: Vec<TopicFacts>,
    topic_positions: FxHashMap<String, u32>,
    /// In the order read, repeats included, each with its entry in `origins`.
    pub partitions: Vec<Partition>,
    pub origins: Vec<Origin>,
    /// What the numbers in those partitions' `log_dirs` stand for.
    pub dir_paths: DirPaths,
    /// Moves that were listed apart from their partitions.
    pub moves: Vec<(Partition, Origin)>,
    /// Something gave the assignment, even an empty one.
    pub has_assignment: bool,
    /// Something listed every running broker, so one that it left out is not running.
    pub has_listing: bool,
    /// Something could show racks, so a broker without one has none.
    pub has_racks: bool,
    /// kcat never marks a move, and `kafka-topics` only if it is new and has the right.
    pub from_kcat: bool,
    pub from_describe: bool,
    /// Something listed every move under way.
    pub lists_moves: bool,
    pub partial: bool,
    pub warnings: Vec<Warning>,
}

#[derive(Default)]
pub struct BrokerFacts {
    pub rack: Claim<Option<String>>,
    pub state: Claim<BrokerState>,
    pub weight: Claim<f64>,
    pub capacity_bytes: Claim<u64>,
    pub network_bytes_per_sec: Claim<u64>,
    /// As a snapshot summed them up.
    pub saved_dirs: Claim<Vec<LogDir>>,
    /// As the broker reported them.
    pub dirs: Claim<Vec<DirFacts>>,
    pub disks_unread: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DirFacts {
    pub path: String,
    pub failed: bool,
    pub cordoned: bool,
    pub volume: Option<Volume>,
    pub logs: Vec<Log>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Volume {
    pub total_bytes: u64,
    pub usable_bytes: u64,
}

/// One partition's files in one directory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Log {
    pub topic: u32,
    pub number: u32,
    pub bytes: u64,
    /// A second copy on the same broker, on its way to another directory.
    pub future: bool,
}

#[derive(Default)]
pub struct TopicFacts {
    pub name: String,
    pub has_partitions: bool,
    pub partition_count: Claim<u32>,
    pub min_isr: Claim<u32>,
    pub retention_ms: Claim<i64>,
    pub retention_bytes: Claim<i64>,
    pub compacted: bool,
    pub tiered: bool,
    pub constrained: bool,
    pub promotes_observers: bool,
    /// Where the observers start in a replica list, by the placement constraints.
    pub first_observer: Option<usize>,
    pub deleting: bool,
    pub clients: Claim<Clients>,
    /// Some of its partitions came from output that a filter had stripped of headers.
    pub filtered: bool,
}

/// A value that any number of inputs may give, so long as they agree.
pub struct Claim<T>(pub Option<(T, Origin)>);

impl<T> Default for Claim<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: PartialEq> Claim<T> {
    /// Fails with the place of an earlier, different value.
    pub fn set(&mut self, value: T, origin: Origin) -> Result<(), Origin> {
        match &self.0 {
            None => self.0 = Some((value, origin)),
            Some((known, earlier)) if *known != value => return Err(*earlier),
            Some(_) => {}
        }
        Ok(())
    }

    pub fn get(&self) -> Option<&T> {
        self.0.as_ref().map(|(value, _)| value)
    }

    pub fn take(&mut self) -> Option<T> {
        self.0.take().map(|(value, _)| value)
    }
}

impl<'a> Facts<'a> {
    pub fn new(inputs: &'a [Input<'a>]) -> Self {
        Self { inputs, ..Self::default() }
    }

    pub fn input(&self, origin: Origin) -> Option<&'a Input<'a>> {
        self.inputs.get(origin.input as usize)
    }

    pub fn place(&self, origin: Origin) -> String {
        let in_file = self.input(origin).map(|input| input.place(origin.offset as usize));
        in_file.unwrap_or_else(|| "the cluster's answer".into())
    }

    pub fn error(&self, origin: Origin, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow::anyhow!("{}: {cause}", self.place(origin))
    }

    pub fn disagreement(&self, about: &str, earlier: Origin) -> Cause {
        let place = self.place(earlier);
        format!("this disagrees with {place} about {about}. Save both afresh, or give only one")
    }

    pub fn warn(&mut self, warning: impl Into<Warning>) {
        self.warnings.push(warning.into());
    }

    pub fn set_voters(&mut self, voters: Vec<BrokerId>, origin: Origin) -> Result<(), Cause> {
        let set = self.quorum_voters.set(voters.into_iter().sorted().dedup().collect(), origin);
        set.map_err(|earlier| self.disagreement("the voters of the controller quorum", earlier))
    }

    /// The number of a topic, which is added if it is new.
    pub fn topic(&mut self, name: &str) -> Result<u32, Cause> {
        if let Some(&position) = self.topic_positions.get(name) {
            return Ok(position);
        }
        check_topic_name(name)?;
        if self.topics.len() == MAX_TOPICS {
            return Err(format!("there are more topics than the limit of {MAX_TOPICS}"));
        }
        let position = self.topics.len() as u32;
        self.topics.push(TopicFacts { name: name.into(), ..TopicFacts::default() });
        self.topic_positions.insert(name.into(), position);
        Ok(position)
    }

    pub fn partition_name(&self, topic: u32, number: u32) -> String {
        format!("{}-{number}", self.topics[topic as usize].name)
    }

    pub fn set_partition_count(&mut self, topic: u32, n: u32, origin: Origin) -> Result<(), Cause> {
        let set = self.topics[topic as usize].partition_count.set(n, origin);
        set.map_err(|earlier| self.topic_disagreement("partition count", topic, earlier))
    }

    pub fn set_min_isr(&mut self, topic: u32, min_isr: u32, origin: Origin) -> Result<(), Cause> {
        if !(1..=i32::MAX as u32).contains(&min_isr) {
            return Err(format!("expected a min ISR of 1 or more, found {min_isr}"));
        }
        let set = self.topics[topic as usize].min_isr.set(min_isr, origin);
        set.map_err(|earlier| self.topic_disagreement("min ISR", topic, earlier))
    }

    pub fn set_retention(
        &mut self,
        topic: u32,
        ms: Option<i64>,
        bytes: Option<i64>,
        origin: Origin,
    ) -> Result<(), Cause> {
        let facts = &mut self.topics[topic as usize];
        let given = [(&mut facts.retention_ms, ms), (&mut facts.retention_bytes, bytes)];
        let set = given
            .into_iter()
            .try_for_each(|(claim, value)| value.map_or(Ok(()), |value| claim.set(value, origin)));
        set.map_err(|earlier| self.topic_disagreement("retention", topic, earlier))
    }

    pub fn set_clients(
        &mut self,
        topic: u32,
        clients: Clients,
        origin: Origin,
    ) -> Result<(), Cause> {
        let facts = &mut self.topics[topic as usize];
        clients.check().map_err(|fault| format!("{} {fault}", facts.name))?;
        let set = facts.clients.set(clients, origin);
        set.map_err(|earlier| self.topic_disagreement("clients", topic, earlier))
    }

    /// Takes `a=1,b=2`. Of the values that matter, only JSON and the cleanup policy hold commas.
    pub fn set_topic_configs(&mut self, topic: u32, text: &str, at: Origin) -> Result<(), Cause> {
        let starts = text.match_indices(',').map(|(comma, _)| comma + 1);
        for rest in [0].into_iter().chain(starts).map(|start| text[start..].trim_start()) {
            let setting = TOPIC_CONFIGS
                .into_iter()
                .find_map(|key| Some((key, rest.strip_prefix(key)?.strip_prefix('=')?)));
            let Some((key, rest)) = setting else { continue };
            let is_json = key == PLACEMENT && rest.contains('{') && !rest.starts_with(',');
            let value = match rest.strip_prefix("delete,").filter(|_| key == CLEANUP) {
                _ if is_json => rest,
                Some(second) if second.starts_with("compact") => "compact",
                _ => rest.split(',').next().unwrap_or_default(),
            };
            self.set_topic_config(topic, (key, value.trim_end()), at)?;
        }
        Ok(())
    }

    /// Takes one of a topic's settings, by Kafka's name for it.
    pub fn set_topic_config(
        &mut self,
        topic: u32,
        (key, value): (&str, &str),
        origin: Origin,
    ) -> Result<(), Cause> {
        let facts = &mut self.topics[topic as usize];
        match key {
            MIN_ISR => {
                let unreadable =
                    |_| format!("expected a number for {key}, found {}", quoted(value));
                return self.set_min_isr(topic, value.parse().map_err(unreadable)?, origin);
            }
            RETENTION_MS => return self.set_retention(topic, value.parse().ok(), None, origin),
            RETENTION_BYTES => return self.set_retention(topic, None, value.parse().ok(), origin),
            CLEANUP => facts.compacted |= value.contains("compact"),
            TIERED => facts.tiered |= value.eq_ignore_ascii_case("true"),
            PLACEMENT => {
                facts.constrained |= value.contains('"');
                let placement = Placement::parse(value).unwrap_or_default();
                facts.promotes_observers |= placement.promotes_observers();
                facts.first_observer = facts.first_observer.or(placement.first_observer());
            }
            _ => {}
        }
        Ok(())
    }

    fn topic_disagreement(&self, what: &str, topic: u32, earlier: Origin) -> Cause {
        self.disagreement(&format!("the {what} of {}", self.topics[topic as usize].name), earlier)
    }

    pub fn add_partition(&mut self, mut partition: Partition, origin: Origin) -> Result<(), Cause> {
        if self.partitions.len() == MAX_PARTITIONS {
            return Err(format!("there are more partitions than the limit of {MAX_PARTITIONS}"));
        }
        self.check_partition(&mut partition)?;
        self.has_assignment = true;
        self.topics[partition.topic as usize].has_partitions = true;
        self.partitions.push(partition);
        self.origins.push(origin);
        Ok(())
    }

    /// Takes a move that is listed apart from the assignment.
    pub fn add_move(&mut self, mut partition: Partition, origin: Origin) -> Result<(), Cause> {
        self.check_partition(&mut partition)?;
        self.moves.push((partition, origin));
        Ok(())
    }

    fn check_partition(&self, partition: &mut Partition) -> Result<(), Cause> {
        check_partition(partition).map_err(|fault| {
            format!("{} {fault}", self.partition_name(partition.topic, partition.number))
        })
    }

    /// A broker's facts, which are added if it is new.
    pub fn broker(&mut self, id: BrokerId) -> Result<&mut BrokerFacts, Cause> {
        if id.0 > i32::MAX as u32 {
            return Err(format!("expected a broker id from 0 to {}, found {id}", i32::MAX));
        }
        if self.brokers.len() == MAX_BROKERS && !self.brokers.contains_key(&id) {
            return Err(format!("there are more brokers than the limit of {MAX_BROKERS}"));
        }
        Ok(self.brokers.entry(id).or_default())
    }

    /// Takes one fact about a broker; `what` names it in a disagreement.
    pub fn claim<T: PartialEq>(
        &mut self,
        (id, what): (BrokerId, &str),
        claim: impl FnOnce(&mut BrokerFacts) -> &mut Claim<T>,
        value: T,
        origin: Origin,
    ) -> Result<(), Cause> {
        let set = claim(self.broker(id)?).set(value, origin);
        set.map_err(|earlier| self.disagreement(&format!("the {what} of broker {id}"), earlier))
    }

    /// `None` says that the broker has no rack, which is more than not knowing it.
    pub fn set_rack(&mut self, id: BrokerId, rack: Option<&str>, at: Origin) -> Result<(), Cause> {
        let rack = rack.filter(|rack| !rack.is_empty());
        rack.map_or(Ok(()), check_rack)?;
        self.has_racks |= rack.is_some();
        self.claim((id, "rack"), |b| &mut b.rack, rack.map(Into::into), at)
    }

    pub fn set_state(&mut self, id: BrokerId, state: BrokerState, at: Origin) -> Result<(), Cause> {
        use BrokerState::{Cordoned, Down, Fenced, Live};
        // Most listings show a cordoned broker as live and leave a fenced one out.
        let known = &mut self.broker(id)?.state;
        match (known.get(), state) {
            (Some(Cordoned), Live) | (Some(Fenced), Down) => return Ok(()),
            (Some(Live), Cordoned) | (Some(Down), Fenced) => known.0 = None,
            _ => {}
        }
        self.claim((id, "state"), |b| &mut b.state, state, at)
    }

    pub fn set_dirs(
        &mut self,
        id: BrokerId,
        mut dirs: Vec<DirFacts>,
        at: Origin,
    ) -> Result<(), Cause> {
        check_dir_count(id, dirs.len())?;
        dirs.sort_by(|a, b| a.path.cmp(&b.path));
        self.claim((id, "log directories"), |b| &mut b.dirs, dirs, at)
    }
}
