//! What a run keeps on the cluster, so that any machine can see the run, resume it or undo it.
//!
//! Each record is the name of a client quota for a client that does not exist. Quotas live in the
//! cluster's metadata, so they need no topic and no particular broker, and they take the same rights
//! as throttles. `docs/sharing-a-cluster.md` compares the alternatives.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{reassignment::TopicPartition, throttle_settings::Entity};
use crate::model::cluster::{BrokerId, Replicas};

const PREFIX: &str = "rackplan-record:";
const VERSION: &str = "1:";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunRecord {
    /// A process holds the cluster. It is written once, so a process that lost it cannot revive it.
    Lock(Holder),
    /// Rewritten every few seconds by the holder with this id.
    Heartbeat(String),
    Copy(Reassignment),
    DirMove(DirChange),
    Throttle(Entity, ThrottleChange),
    /// One piece of the packed plan and options, for a resume without the bundle.
    Handover {
        digest: String,
        parts: usize,
        part: usize,
        data: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Holder {
    pub id: String,
    /// The user, machine and process, for people.
    pub process: String,
}

/// A change that a run has made, or is about to make, to one entity's throttle settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThrottleChange {
    /// `ours` is `None` if any value counts as the run's.
    Replaced { key: String, earlier: Option<String>, ours: Option<String> },
    /// The brokers that were added for one partition to the leader list and to the follower list.
    Listed { partition: u32, brokers: [Replicas; 2] },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reassignment {
    #[serde(flatten)]
    pub name: TopicPartition,
    pub from: Replicas,
    pub to: Replicas,
}

/// The directory that a replica is to be in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DirChange {
    #[serde(flatten)]
    pub name: TopicPartition,
    pub broker: BrokerId,
    pub log_dir: String,
}

impl DirChange {
    pub fn replica(&self) -> (BrokerId, TopicPartition) {
        (self.broker, self.name.clone())
    }
}

impl fmt::Display for Reassignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|list| list.iter().join(","));
        write!(f, "{} [{from}] -> [{to}]", self.name)
    }
}

impl fmt::Display for DirChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}:{}", self.name, self.broker, self.log_dir)
    }
}

impl RunRecord {
    pub fn client_id(&self) -> String {
        let json = serde_json::to_string(self).expect("a record is plain data");
        format!("{PREFIX}{VERSION}{json}")
    }

    /// `None` for the quota of a real client.
    pub fn from_client_id(id: &str) -> Option<Result<Self>> {
        let json = id.strip_prefix(PREFIX)?.strip_prefix(VERSION);
        let record = json.and_then(|json| serde_json::from_str::<Self>(json).ok());
        // A record is deleted by its name, so one that would be spelled otherwise could never be.
        Some(record.filter(|record| record.client_id() == id).context(
            "this cluster holds the records of a run by a newer rackplan. Use that version",
        ))
    }
}

/// Each record with when it was last written, in seconds since the Unix epoch by the writer's clock.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunRecords(pub BTreeMap<RunRecord, u64>);

impl RunRecords {
    pub fn iter(&self) -> impl Iterator<Item = &RunRecord> + Clone {
        self.0.keys()
    }

    /// Each holder of the lock, with its latest sign of life. There are two only in a race.
    pub fn holders(&self) -> Vec<(&Holder, u64)> {
        let holders = self.0.iter().filter_map(|(record, &since)| {
            let RunRecord::Lock(holder) = record else { return None };
            let heartbeat = self.0.get(&RunRecord::Heartbeat(holder.id.clone()));
            Some((holder, *heartbeat.unwrap_or(&since)))
        });
        holders.collect()
    }

    pub fn copies(&self) -> impl Iterator<Item = &Reassignment> {
        self.iter().filter_map(|record| match record {
            RunRecord::Copy(copy) => Some(copy),
            _ => None,
        })
    }

    pub fn dir_moves(&self) -> impl Iterator<Item = &DirChange> {
        self.iter().filter_map(|record| match record {
            RunRecord::DirMove(change) => Some(change),
            _ => None,
        })
    }

    /// Each entity's changes, newest first.
    pub fn throttle_changes(&self) -> BTreeMap<Entity, Vec<ThrottleChange>> {
        let mut changes: Vec<_> = (self.0.iter())
            .filter_map(|(record, &time)| match record {
                RunRecord::Throttle(entity, change) => Some((time, entity, change)),
                _ => None,
            })
            .collect();
        changes.sort_by_key(|&(time, ..)| std::cmp::Reverse(time));
        let mut by_entity = BTreeMap::<_, Vec<_>>::new();
        for (_, entity, change) in changes {
            by_entity.entry(entity.clone()).or_default().push(change.clone());
        }
        by_entity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run that is stopped today may be finished by any later release.
    #[test]
    fn version_1_records_keep_their_spelling() {
        for json in [
            r#"{"lock":{"id":"1f","process":"ana@ops, process 7"}}"#,
            r#"{"heartbeat":"1f"}"#,
            r#"{"copy":{"topic":"t","partition":0,"from":[1,2],"to":[3,2]}}"#,
            r#"{"dir_move":{"topic":"t","partition":0,"broker":1,"log_dir":"/d"}}"#,
            r#"{"throttle":[{"broker":1},{"replaced":{"key":"k","earlier":null,"ours":"5"}}]}"#,
            r#"{"throttle":[{"topic":"t"},{"listed":{"partition":0,"brokers":[[1,2],[3]]}}]}"#,
            r#"{"handover":{"digest":"ab","parts":2,"part":0,"data":"AA=="}}"#,
        ] {
            let id = format!("rackplan-record:1:{json}");
            assert_eq!(RunRecord::from_client_id(&id).unwrap().unwrap().client_id(), id);
        }
    }

    #[test]
    fn a_real_client_is_passed_over_and_an_unknown_record_is_not() {
        assert!(RunRecord::from_client_id("rackplan").is_none());
        for id in [r#"rackplan-record:2:{"heartbeat":"1f"}"#, r#"rackplan-record:1:{"pause":1}"#] {
            assert!(RunRecord::from_client_id(id).unwrap().is_err());
        }
    }
}
