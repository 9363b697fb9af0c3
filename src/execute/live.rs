//! A real cluster and the real clock.

use std::{
    collections::{BTreeMap, HashMap},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::{
    admin::{Admin, ConfigChange, Interrupted, PartitionState, Refused, ReplicaLogs},
    events::DirChange,
};
use crate::{
    formats::{reassignment::TopicPartition, run_folder::Entity},
    kafka::{self, Client, Scope},
    model::cluster::{BrokerId, Cluster, Replicas},
    rollout::steps::without,
};

/// How soon an interruption is noticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(200);

pub struct LiveAdmin<'a> {
    client: &'a Client,
    read_cluster: &'a dyn Fn() -> Result<Cluster>,
    is_interrupted: &'a dyn Fn() -> bool,
    /// The wall clock is read once, so that setting it does not disturb a run.
    began: (Duration, Instant),
}

impl<'a> LiveAdmin<'a> {
    pub fn new(
        client: &'a Client,
        read_cluster: &'a dyn Fn() -> Result<Cluster>,
        is_interrupted: &'a dyn Fn() -> bool,
    ) -> Result<Self> {
        ensure!(
            !client.listing().is_redpanda(),
            "this is Redpanda, which ignores Kafka's throttles and has no preferred elections, so \
             a plan cannot be run safely. Use its own balancer, or `rpk cluster partitions move`"
        );
        let began = (SystemTime::UNIX_EPOCH.elapsed()?, Instant::now());
        Ok(Self { client, read_cluster, is_interrupted, began })
    }

    /// What the brokers of these replicas say of them.
    fn log_dirs(
        &self,
        replicas: &[(BrokerId, TopicPartition)],
    ) -> Vec<(BrokerId, Result<Vec<kafka::LogDir>, kafka::Error>)> {
        let brokers = replicas.iter().map(|(broker, _)| *broker).unique().collect_vec();
        let names = replicas.iter().map(|(_, name)| (&*name.topic, name.number)).unique();
        let topics = names.into_group_map().into_iter().collect_vec();
        let answers = self.client.log_dirs(&brokers, Scope::Only(&topics));
        brokers.into_iter().zip(answers.into_iter().map(|answer| Ok(answer?.0))).collect()
    }
}

impl Admin for LiveAdmin<'_> {
    fn read_cluster(&mut self) -> Result<Cluster> {
        (self.read_cluster)()
    }

    fn list_moves(&mut self) -> Result<BTreeMap<TopicPartition, Replicas>> {
        let moves =
            classified(self.client.reassignments(Scope::All)).context("cannot list the moves")?;
        let targets = moves.into_iter().map(|listed| {
            let target = without(&listed.replicas, &listed.removing).collect();
            (TopicPartition { topic: listed.topic.into(), number: listed.number }, target)
        });
        Ok(targets.collect())
    }

    fn describe(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<(Vec<BrokerId>, Vec<Option<PartitionState>>)> {
        let running =
            classified(self.client.refresh())?.running().map(|broker| broker.id).collect();
        let names = partitions.iter().map(|name| &*name.topic).unique().collect_vec();
        let mut topics = HashMap::new();
        for topic in classified(self.client.metadata(&names))? {
            topics.insert(topic.name, unless_deleted(topic.partitions)?.unwrap_or_default());
        }
        let state = |name: &TopicPartition| {
            let all = topics.get(&*name.topic)?;
            let found = &all[all.binary_search_by_key(&name.number, |state| state.number).ok()?];
            Some(PartitionState {
                leader: found.leader,
                replicas: found.replicas.clone(),
                isr: found.isr.clone(),
            })
        };
        Ok((running, partitions.iter().map(state).collect()))
    }

    fn replica_sizes(&mut self, replicas: &[(BrokerId, TopicPartition)]) -> Vec<Option<u64>> {
        let answers = self.log_dirs(replicas);
        let mut sizes = HashMap::new();
        for &(broker, ref answer) in &answers {
            // Sizes only feed the display and the predictions, so a failure is not the run's.
            for (topic, logs) in answer.iter().flatten().flat_map(|dir| &dir.topics) {
                let current = logs.iter().filter(|log| !log.future);
                sizes.extend(current.map(|log| ((broker, topic.as_str(), log.number), log.bytes)));
            }
        }
        let size = |(broker, name): &(BrokerId, TopicPartition)| {
            sizes.get(&(*broker, &*name.topic, name.number)).copied()
        };
        replicas.iter().map(size).collect()
    }

    fn replica_logs(
        &mut self,
        replicas: &[(BrokerId, TopicPartition)],
    ) -> Result<Vec<ReplicaLogs>> {
        let mut found = HashMap::<_, ReplicaLogs>::new();
        for (broker, answer) in self.log_dirs(replicas) {
            let dirs = classified(answer)
                .with_context(|| format!("cannot read the log directories of broker {broker}"))?;
            for kafka::LogDir { path, topics, .. } in &dirs {
                for (topic, log) in
                    topics.iter().flat_map(|(topic, logs)| logs.iter().map(move |log| (topic, log)))
                {
                    let name = TopicPartition { topic: topic.as_str().into(), number: log.number };
                    let logs = found.entry((broker, name)).or_default();
                    match log.future {
                        true => logs.future = Some((path.clone(), log.bytes)),
                        false => logs.current = Some(path.clone()),
                    }
                }
            }
        }
        Ok(replicas.iter().map(|replica| found.remove(replica).unwrap_or_default()).collect())
    }

    fn read_configs(
        &mut self,
        entities: &[Entity],
        keys: &[&str],
    ) -> Result<Vec<Option<BTreeMap<String, String>>>> {
        let topics = entities.iter().filter_map(Entity::topic).collect_vec();
        let mut of_topics = classified(self.client.topic_configs(&topics, keys))?.into_iter();
        let read = |entity: &Entity| {
            let configs = match entity {
                Entity::Broker(id) => self.client.broker_configs(*id, keys),
                Entity::Topic(_) => of_topics.next().expect("each topic has an answer"),
            };
            let configs = unless_deleted(configs)
                .with_context(|| format!("cannot read the settings of {entity}"))?;
            configs.map(|configs| own_values(configs, keys)).transpose()
        };
        entities.iter().map(read).collect()
    }

    fn alter_configs(&mut self, changes: &[ConfigChange], validate_only: bool) -> Result<()> {
        let mut topics = Vec::new();
        for ConfigChange { entity, settings } in changes {
            match entity {
                Entity::Broker(id) => {
                    classified(self.client.alter_broker_configs(*id, settings, validate_only))?
                }
                Entity::Topic(name) => topics.push((name.as_str(), settings.as_slice())),
            }
        }
        classified(self.client.alter_topic_configs(&topics, validate_only))
    }

    fn reassign(&mut self, targets: &[(TopicPartition, Option<&[BrokerId]>)]) -> Result<()> {
        classified(self.client.reassign(targets))
    }

    fn alter_log_dirs(&mut self, changes: &[DirChange]) -> Result<()> {
        let replicas =
            changes.iter().map(|change| (change.broker, (&change.name, &*change.log_dir)));
        for (broker, replicas) in replicas.into_group_map().into_iter().sorted() {
            classified(self.client.alter_log_dirs(broker, &replicas))?;
        }
        Ok(())
    }

    fn elect_preferred(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        classified(self.client.elect_preferred_leaders(partitions))
    }

    fn now(&self) -> Duration {
        self.began.0 + self.began.1.elapsed()
    }

    fn sleep(&mut self, time: Duration) -> Result<()> {
        let end = self.now() + time;
        loop {
            ensure!(!(self.is_interrupted)(), Interrupted);
            match end.checked_sub(self.now()) {
                Some(left) => thread::sleep(left.min(LONGEST_SLEEP)),
                None => return Ok(()),
            }
        }
    }
}

/// Marks as [`Refused`] the errors that waiting will not mend. A failed login is not one, since a
/// token endpoint or a KDC can be restarting too.
fn classified<T>(result: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
    result.map_err(Into::into).map_err(|error| match error.downcast_ref::<kafka::Error>() {
        Some(cause) if !cause.is_transient() && !matches!(cause, kafka::Error::Login(_)) => {
            Refused(format!("{error:#}")).into()
        }
        _ => error,
    })
}

fn unless_deleted<T>(result: Result<T, kafka::Error>) -> Result<Option<T>> {
    match result {
        Err(kafka::Error::Refused(kafka::ResponseError::UnknownTopicOrPartition)) => Ok(None),
        result => classified(result).map(Some),
    }
}

fn own_values(configs: kafka::Configs, keys: &[&str]) -> Result<BTreeMap<String, String>> {
    let own =
        configs.into_iter().filter(|(key, config)| config.is_own && keys.contains(&key.as_str()));
    own.map(|(key, config)| match config.value {
        Some(value) => Ok((key, value.split_whitespace().collect())),
        None => bail!(Refused(format!(
            "this cluster hides the value of {key}, so it can be neither checked nor put back. Run \
             the batches by hand"
        ))),
    })
    .collect()
}
