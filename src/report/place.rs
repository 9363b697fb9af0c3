//! The report of `place`.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ClusterFacts, DiskCheck, Finding, Subject, VERSION, disk, facts, log_dirs::DirAudit, risks,
    stats::Audit,
};
use crate::{
    model::{
        cluster::BrokerId,
        units::{Bytes, BytesPerSec},
        warning::Warning,
    },
    planner::place::{NewPartitions, Placing},
};

/// What `rackplan place` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PlaceReport {
    pub version: u32,
    /// With the new partitions.
    pub cluster: ClusterFacts,
    pub topic: String,
    pub is_new_topic: bool,
    pub replication_factor: u64,
    /// The new ones.
    pub partitions: Vec<Placed>,
    /// The value for `--replica-assignment`. It begins with the lists of the topic's old partitions.
    pub assignment: String,
    /// The command that makes the partitions. It takes the cluster's address from `$BOOTSTRAP`.
    pub command: String,
    /// What each new partition is expected to hold. Null if the cluster's sizes are unknown.
    pub size_bytes: Option<Bytes>,
    /// The same for its writes.
    pub write_bytes_per_sec: Option<BytesPerSec>,
    /// What each broker has of the whole topic, if it has any.
    pub brokers: Vec<Share>,
    pub before: Audit,
    pub after: Audit,
    pub disk: DiskCheck,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Placed {
    pub partition: u32,
    pub replicas: Vec<BrokerId>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Share {
    pub id: BrokerId,
    pub leaders: u64,
    pub replicas: u64,
}

impl PlaceReport {
    /// The subject's cluster has the new partitions.
    pub fn new(
        subject: Subject,
        placing: &Placing,
        asked: &NewPartitions,
        [before, after]: [Audit; 2],
    ) -> Self {
        let (cluster, model) = (subject.cluster, &placing.model);
        let whole = &cluster.partitions[placing.old.start..placing.new.end];
        let lists = whole.iter().map(|partition| partition.target()).collect_vec();
        let led = lists.iter().counts_by(|list| list[0]);
        let held = lists.iter().flat_map(|list| list.iter().copied()).counts().into_iter().sorted();
        let share = |(id, replicas): (BrokerId, usize)| Share {
            id,
            leaders: led.get(&id).map_or(0, |&leaders| leaders as u64),
            replicas: replicas as u64,
        };
        let placed = cluster.partitions[placing.new.clone()].iter();
        let ignored = |flag: &str, is_ignored: bool, what: &str| {
            is_ignored
                .then(|| Warning::FlagIgnored { flag: flag.to_string(), what: what.to_string() })
        };
        let overload = risks::worst_overload(&after).map(Finding::OverloadedSurvivor);
        let notes = [
            ignored("--size", asked.size.is_some() && model.size_bytes.is_none(), "sizes"),
            ignored(
                "--write-rate",
                asked.write_rate.is_some() && model.write_bytes_per_sec.is_none(),
                "rates",
            ),
            overload.as_ref().map(|finding| Warning::Other(finding.to_string())),
        ];
        let dirs = DirAudit::today(subject);
        let mut report = Self {
            version: VERSION,
            cluster: ClusterFacts::new(subject),
            topic: asked.topic.clone(),
            is_new_topic: placing.old.is_empty(),
            replication_factor: placing.replication_factor as u64,
            partitions: placed
                .map(|own| Placed { partition: own.number, replicas: own.replicas.to_vec() })
                .collect(),
            assignment: lists.iter().map(|list| list.iter().join(":")).join(","),
            command: String::new(),
            size_bytes: model.size_bytes.map(Bytes),
            write_bytes_per_sec: model.write_bytes_per_sec.map(BytesPerSec),
            brokers: held.map(share).collect(),
            disk: DiskCheck::new(subject, dirs.broker_peaks().or(disk::held(&after).as_deref())),
            warnings: [facts::warnings(subject), placing.warnings.clone()]
                .into_iter()
                .flatten()
                .chain(notes.into_iter().flatten())
                .collect(),
            before,
            after,
        };
        let server = [r#"--bootstrap-server "$BOOTSTRAP""#.to_owned()];
        report.command = report.command_words(server, &report.assignment).join(" ");
        report
    }

    /// The command in parts that each stay on one line. `cluster` and `lists` are quoted for a shell.
    pub fn command_words(
        &self,
        cluster: impl IntoIterator<Item = String>,
        lists: &str,
    ) -> Vec<String> {
        // A legal name needs no quotes, but could pass for a flag.
        let topic = if self.topic.starts_with('-') { "--topic=" } else { "--topic " };
        let action = match self.is_new_topic {
            true => format!("--create {topic}{}", self.topic),
            // Here Kafka takes the name as a pattern, in which a dot would match other topics too.
            false => format!(
                "--alter {topic}'{}' --partitions {}",
                self.topic.replace('.', "[.]"),
                self.partitions.last().map_or(0, |last| last.partition + 1)
            ),
        };
        let end = [action, format!("--replica-assignment {lists}")];
        ["kafka-topics.sh".to_owned()].into_iter().chain(cluster).chain(end).collect()
    }
}
