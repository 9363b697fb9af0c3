//! `rollout.json`: what a plan assumed, for `status` and `apply` to compare with the cluster later.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    formats::reassignment::Entry,
    model::{
        cluster::{Broker, BrokerId},
        risk::{Risk, RiskKind},
        units::{BytesPerSec, Fraction},
    },
};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub cluster_id: Option<String>,
    /// Sorted by id.
    pub brokers: Vec<RecordedBroker>,
    pub ignore_racks: bool,
    pub max_disk_fill: Fraction,
    /// A fingerprint of the partitions that the plan leaves alone.
    pub other_partitions: String,
    pub batches: usize,
    /// How many of the batches, at the start, only change leaders. Those are elected before the rest.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub leader_batches: usize,
    /// How many of the batches, at the end, move replicas between a broker's log directories.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub log_dir_batches: usize,
    pub batch_size: u32,
    pub elections: usize,
    pub throttle_bytes_per_sec: Option<BytesPerSec>,
    /// Whether the user chose that rate, with `--throttle` or `--deadline`.
    #[serde(default)]
    pub throttle_given: bool,
    /// At or below this throttle some copy never ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor_bytes_per_sec: Option<BytesPerSec>,
    /// The highest throttle that counts as safe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ceiling_bytes_per_sec: Option<BytesPerSec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_dir_throttle_bytes_per_sec: Option<BytesPerSec>,
    /// The highest throttle for those moves that counts as safe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_dir_ceiling_bytes_per_sec: Option<BytesPerSec>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub log_dir_throttle_given: bool,
    /// The log directories that the plan sets out to empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub emptied_log_dirs: Vec<RecordedDir>,
    /// To the whole cluster.
    pub write_bytes_per_sec: Option<BytesPerSec>,
    /// Accepted with `--accept-risk`.
    pub risks: Vec<String>,
    /// The kind of each of `risks`. Older bundles have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risk_kinds: Vec<RiskKind>,
    /// What is unsafe about the recorded throttle; a risk unless the run is given another.
    pub throttle_risks: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub throttle_risk_kinds: Vec<RiskKind>,
    /// The starting lists that `rollback.json` lacks: they name a dead broker, so Kafka's tool would
    /// refuse the whole file.
    pub unrestorable: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedBroker {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub zone: Option<String>,
    pub up: bool,
    /// Whether the plan sets out to empty it.
    pub leaving: bool,
    pub capacity_bytes: Option<u64>,
    /// The log directories whose volume size was known. Kafka before 3.3 does not report it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<RecordedVolume>,
    /// What its network leaves for copying, sending and then receiving, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spare_bytes_per_sec: Option<[u64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedVolume {
    pub path: String,
    pub total_bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_volume_as: Option<String>,
}

impl From<&Broker> for RecordedBroker {
    fn from(broker: &Broker) -> Self {
        let volumes = broker.dirs().iter().filter_map(|dir| {
            let (path, same_volume_as) = (dir.path.clone(), dir.same_volume_as.clone());
            Some(RecordedVolume { path, total_bytes: dir.total_bytes?, same_volume_as })
        });
        Self {
            id: broker.id,
            rack: broker.rack.clone(),
            zone: broker.zone.clone(),
            up: broker.state.is_up(),
            leaving: false,
            capacity_bytes: broker.capacity_bytes,
            volumes: volumes.collect(),
            spare_bytes_per_sec: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedDir {
    pub broker: BrokerId,
    pub path: String,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

fn with_kinds(messages: &[String], kinds: &[RiskKind]) -> Vec<Risk> {
    let kinds = kinds.iter().copied().chain(std::iter::repeat(RiskKind::Unspecified));
    kinds.zip(messages).map(|(kind, message)| kind.with_message(message.clone())).collect()
}

impl Record {
    pub fn broker(&self, id: BrokerId) -> Option<&RecordedBroker> {
        self.brokers.binary_search_by_key(&id, |b| b.id).ok().map(|index| &self.brokers[index])
    }

    /// Every risk of running the plan at its recorded throttle.
    pub fn risks(&self) -> Vec<Risk> {
        [self.risks_at_any_rate(), with_kinds(&self.throttle_risks, &self.throttle_risk_kinds)]
            .concat()
    }

    /// The risks that remain when a run is given another replication throttle.
    pub fn risks_at_any_rate(&self) -> Vec<Risk> {
        with_kinds(&self.risks, &self.risk_kinds)
    }

    /// Stores each risk once, however often it is given.
    pub fn with_risks<'a>(mut self, risks: impl IntoIterator<Item = &'a Risk>) -> Self {
        for Risk { kind, message } in risks {
            let (messages, kinds) = match kind {
                RiskKind::ThrottleTooLow | RiskKind::ThrottleTooHigh => {
                    (&mut self.throttle_risks, &mut self.throttle_risk_kinds)
                }
                _ => (&mut self.risks, &mut self.risk_kinds),
            };
            if !messages.contains(message) {
                messages.push(message.clone());
                kinds.push(*kind);
            }
        }
        self
    }

    /// Rejects values that `plan` never writes.
    pub(super) fn validate(&self) -> Result<()> {
        for (key, rate) in [
            ("throttle_bytes_per_sec", self.throttle_bytes_per_sec),
            ("log_dir_throttle_bytes_per_sec", self.log_dir_throttle_bytes_per_sec),
        ] {
            let rate = rate.map_or(1, |rate| rate.0);
            ensure!(
                (1..=i64::MAX as u64).contains(&rate),
                "{key} is {rate}, at which nothing would move"
            );
        }
        ensure!(self.log_dir_batches <= self.batches, "log_dir_batches is more than batches");
        ensure!(self.leader_batches <= self.batches, "leader_batches is more than batches");
        ensure!(self.batch_size > 0, "batch_size is 0");
        ensure!((0.0..=1.0).contains(&self.max_disk_fill.0), "max_disk_fill is not from 0 to 1");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_risk_is_lost_for_want_of_a_known_kind() {
        let risks = [
            RiskKind::RackLoss.with_message("Racks.".into()),
            RiskKind::ThrottleTooLow.with_message("Slow.".into()),
        ];
        let mut stored = json!(Record::default().with_risks(&risks));
        assert_eq!(stored["risk_kinds"], json!(["rack-loss"]));
        let record = Record::deserialize(&stored).unwrap();
        assert_eq!(record.risks(), risks);
        assert_eq!(record.risks_at_any_rate(), risks[..1]);

        stored["risk_kinds"] = json!(["of-a-later-version"]);
        stored.as_object_mut().unwrap().remove("throttle_risk_kinds");
        let unspecified = risks.map(|risk| Risk { kind: RiskKind::Unspecified, ..risk });
        assert_eq!(Record::deserialize(&stored).unwrap().risks(), unspecified);
    }
}
