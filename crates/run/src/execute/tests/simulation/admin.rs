//! The simulated cluster's answers.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail, ensure};

use super::Kafka;
use crate::{
    execute::{
        admin::{Admin, ConfigChange, Interrupted, PartitionState, Refused, ReplicaLogs, TopicIds},
        handover::Handover,
    },
    formats::{
        reassignment::TopicPartition,
        run_records::{DirChange, RunRecord, RunRecords},
        throttle_settings::{Entity, Values},
    },
    model::cluster::{BrokerId, Cluster, LogDir, Replicas},
};

/// What a broker reports if a test gives it no capacity.
const PLENTY_OF_ROOM: u64 = 1 << 50;
/// A longer sleep passes in steps of this.
const LONGEST_STEP: Duration = Duration::from_secs(60);

impl Admin for Kafka {
    fn cluster_id(&self) -> Option<String> {
        self.cluster.id.clone()
    }

    fn read_cluster(&mut self) -> Result<Cluster> {
        self.call()?;
        self.seen.readings += 1;
        let steps = self.reading_time.as_secs().max(1) as u32;
        (0..steps).for_each(|_| self.pass(self.reading_time / steps));
        let mut cluster = self.cluster.clone();
        for (&index, copy) in &self.copies {
            let moving = cluster.partitions[index].moving.as_mut().unwrap();
            moving.copied_bytes = moving.adding.iter().map(|&id| (id, copy.bytes as u64)).collect();
        }
        self.dirs.show(&mut cluster);
        for broker in cluster.brokers.iter_mut().filter(|_| self.dirs.current.is_empty()) {
            broker.log_dirs = Some(vec![LogDir {
                other_bytes: self.undeleted_on(broker.id),
                ..LogDir::default()
            }]);
        }
        for broker in &mut cluster.brokers {
            broker.disks_unread = self.faults.hides_disks.contains(&broker.id);
            broker.capacity_bytes = (broker.capacity_bytes.or(Some(PLENTY_OF_ROOM)))
                .filter(|_| !self.faults.hides_capacity && !broker.disks_unread);
            broker.log_dirs.take_if(|_| broker.disks_unread);
        }
        if self.faults.flakiness > 0 {
            // The controller's list of moves is never behind, so neither is a reading that has any.
            let earlier = self.earlier_reading.replace(cluster.clone());
            if let Some(earlier) = earlier.filter(|_| {
                self.copies.is_empty() && self.dirs.current.is_empty() && self.is_unlucky()
            }) {
                return Ok(earlier);
            }
        }
        Ok(cluster)
    }

    fn list_moves(&mut self) -> Result<BTreeMap<TopicPartition, Replicas>> {
        self.call()?;
        let target = |&index| {
            (
                TopicPartition::of(&self.cluster, index),
                self.cluster.partitions[index].target()[..].into(),
            )
        };
        Ok(self.copies.keys().map(target).collect())
    }

    fn describe(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<(Vec<BrokerId>, Vec<Option<PartitionState>>)> {
        self.call()?;
        let running = self.cluster.brokers.iter().filter(|b| b.state.is_up()).map(|b| b.id);
        let state = |name| {
            let partition = &self.cluster.partitions[self.index(name)?];
            let (replicas, isr) = (partition.replicas.clone(), partition.isr.clone()?);
            Some(PartitionState { leader: partition.leader.flatten(), replicas, isr })
        };
        Ok((running.collect(), partitions.iter().map(state).collect()))
    }

    fn replica_logs(
        &mut self,
        replicas: &[(BrokerId, TopicPartition)],
    ) -> Vec<Option<ReplicaLogs>> {
        let has_answered = !replicas.is_empty() && self.call().is_ok();
        let read = |(id, name): &(BrokerId, TopicPartition)| {
            let index = self.index(name).filter(|_| has_answered && self.is_up(*id))?;
            let mut logs = self.dirs.logs(&self.cluster, (index, *id));
            if let Some(copy) = self.copies.get(&index) {
                logs.current.get_or_insert_default().1 = copy.bytes as u64;
            }
            Some(logs)
        };
        replicas.iter().map(read).collect()
    }

    fn cancels_dir_moves_cleanly(&mut self, _: BrokerId) -> Result<bool> {
        self.call()?;
        Ok(!self.faults.breaks_retention_on_cancel)
    }

    fn read_default_rates(&mut self) -> Result<Values> {
        self.call()?;
        Ok(self.default_rates.clone())
    }

    fn check_records_are_safe(&mut self) -> Result<()> {
        Ok(())
    }

    fn topic_ids(&mut self, topics: &[&str]) -> Result<TopicIds> {
        self.call()?;
        let existing =
            self.cluster.topics.iter().filter(|topic| topics.binary_search(&&*topic.name).is_ok());
        let id = |name| self.deleted_topics.iter().filter(|&deleted| deleted == name).count();
        Ok(existing.map(|topic| (topic.name.clone(), id(&topic.name).to_string())).collect())
    }

    fn read_records(&mut self, only: Option<&RunRecord>) -> Result<RunRecords> {
        self.call()?;
        let Some(only) = only else { return Ok(self.records.clone()) };
        Ok(RunRecords(self.records.0.get(only).map(|&t| (only.clone(), t)).into_iter().collect()))
    }

    fn write_records(&mut self, add: &[RunRecord], remove: &[RunRecord]) -> Result<()> {
        self.call()?;
        remove.iter().for_each(|record| _ = self.records.0.remove(record));
        for record in add {
            assert!(record.client_id().len() <= 32_767);
            if let RunRecord::Lock(holder) = record {
                self.process.holder = Some(holder.clone());
            }
            self.records.0.insert(record.clone(), self.now.as_secs());
        }
        self.call()
    }

    fn set_heartbeat(&mut self, record: Option<RunRecord>) {
        self.process.heartbeat = record;
    }

    fn alter_log_dirs(&mut self, changes: &[DirChange]) -> Result<()> {
        for DirChange { name, broker, log_dir } in changes {
            self.call()?;
            self.note_write();
            let moving = self.dirs.future.len();
            self.dirs.alter(&self.cluster, (self.index(name).unwrap(), *broker), log_dir);
            assert!(self.dirs.future.len() >= moving || !self.faults.breaks_retention_on_cancel);
            self.call()?;
        }
        Ok(())
    }

    fn read_configs(&mut self, entities: &[Entity], keys: &[&str]) -> Result<Vec<Option<Values>>> {
        self.call()?;
        let read = |entity: &Entity| {
            ensure!(entity.broker().is_none_or(|id| self.is_up(id)), "{entity} is not running");
            let mut values = self.configs.get(entity).cloned().unwrap_or_default();
            values.retain(|key, _| keys.contains(&key.as_str()));
            let exists = |name| self.cluster.topics.iter().any(|topic| topic.name == name);
            Ok(entity.topic().is_none_or(exists).then_some(values))
        };
        entities.iter().map(read).collect()
    }

    fn alter_configs(&mut self, changes: &[ConfigChange], validate_only: bool) -> Result<()> {
        ensure!(
            !self.faults.denies_configs,
            Refused("this user lacks the AlterConfigs right".into())
        );
        if validate_only {
            return self.call();
        }
        // Brokers are changed one by one, so a run can die between two of them.
        for some in changes.chunk_by(|a, b| a.entity.broker() == b.entity.broker()) {
            self.call()?;
            self.note_write();
            for ConfigChange { entity, settings } in some {
                let values = self.configs.entry(entity.clone()).or_default();
                for (key, value) in settings {
                    assert!(
                        value
                            .as_ref()
                            .is_none_or(|v| v.len() <= 32_767 && (v == "*" || !v.contains('*')))
                    );
                    match value {
                        Some(value) => values.insert(key.to_string(), value.clone()),
                        None => values.remove(*key),
                    };
                }
                if values.is_empty() {
                    self.configs.remove(entity);
                }
            }
        }
        self.call()
    }

    fn reassign(&mut self, targets: &[(TopicPartition, Option<&[BrokerId]>)]) -> Result<()> {
        self.call()?;
        self.seen.largest_request = self.seen.largest_request.max(targets.len());
        let plan = targets.iter().any(|(_, to)| to.is_some()).then(|| self.stored_plan()).flatten();
        for (name, target) in targets {
            let names_a_dead_broker =
                target.is_some_and(|list| !list.iter().all(|&id| self.is_up(id)));
            if self.faults.refuses_moves || self.faults.refuses_dead_brokers && names_a_dead_broker
            {
                bail!(Refused("the broker answered InvalidReplicaAssignment".into()));
            }
            self.note_write();
            let Some(index) = self.index(name) else { bail!("unknown topic") };
            match target {
                Some(target) => self.start_move(index, target, &plan),
                None => self.cancel(index),
            }
        }
        self.call()
    }

    fn elect_preferred(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        self.call()?;
        self.note_write();
        self.seen.largest_request = self.seen.largest_request.max(partitions.len());
        for name in partitions {
            let index = self.index(name).unwrap();
            let partition = &mut self.cluster.partitions[index];
            ensure!(
                !partition.is_lagging(partition.replicas[0]),
                "the preferred leader is not available"
            );
            partition.leader = Some(Some(partition.replicas[0]));
        }
        self.call()
    }

    fn now(&self) -> Duration {
        self.now
    }

    fn sleep(&mut self, time: Duration) -> Result<()> {
        assert!(self.now < Duration::from_secs(1_000_000), "the run never ends");
        ensure!(self.faults.calls_left != Some(0) && !self.faults.is_interrupted, Interrupted);
        let end = self.now + time + std::mem::take(&mut self.time_owed);
        loop {
            self.pass((end - self.now).min(LONGEST_STEP));
            if let Some(mut meanwhile) = self.meanwhile.take() {
                meanwhile(self);
                self.meanwhile = Some(meanwhile);
            }
            if self.now >= end {
                return Ok(());
            }
        }
    }

    fn pause(&mut self, time: Duration) {
        self.pass(time);
    }
}

impl Kafka {
    /// Unpacking is slow, so a plan of more than one record is not told from another.
    fn stored_plan(&self) -> Option<String> {
        let is_large = |r: &RunRecord| matches!(r, RunRecord::Handover { parts: 2.., .. });
        let small = Some(&self.records).filter(|records| !records.iter().any(is_large))?;
        Some(Handover::read(small).unwrap()?.plan_id)
    }
}
