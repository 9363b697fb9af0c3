//! A real cluster and the real clock.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::{
    admin::{Admin, ConfigChange, Interrupted, PartitionState, Refused, ReplicaLogs, TopicIds},
    journal::HEARTBEAT,
};
use crate::{
    formats::{
        reassignment::TopicPartition,
        run_records::{DirChange, RunRecord, RunRecords},
        throttle_settings::{Entity, RATES, Values},
    },
    kafka::{self, Client, Scope},
    model::cluster::{BrokerId, Cluster, Replicas, without},
    source::Source,
};

/// How soon an interruption is noticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(200);

pub struct LiveAdmin<'a> {
    client: Arc<Client>,
    source: &'a Source,
    is_interrupted: &'a dyn Fn() -> bool,
    /// Dropping the sender ends the thread.
    heartbeat: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    /// The wall clock and the monotonic clock at one moment.
    began: Cell<(Duration, Instant)>,
}

impl<'a> LiveAdmin<'a> {
    /// `client` is connected to `source`.
    pub fn new(
        client: Client,
        source: &'a Source,
        is_interrupted: &'a dyn Fn() -> bool,
    ) -> Result<Self> {
        ensure!(
            !client.listing().is_redpanda(),
            "this is Redpanda, which ignores Kafka's throttles and has no preferred elections, so \
             a plan cannot be run safely. Use its own balancer, or `rpk cluster partitions move`"
        );
        let began = Cell::new((wall_clock(), Instant::now()));
        Ok(Self { client: Arc::new(client), source, is_interrupted, heartbeat: None, began })
    }
}

impl Admin for LiveAdmin<'_> {
    fn cluster_id(&self) -> Option<String> {
        self.client.listing().cluster_id.clone()
    }

    fn read_cluster(&mut self) -> Result<Cluster> {
        self.source.load_through(&self.client)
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

    fn replica_logs(
        &mut self,
        replicas: &[(BrokerId, TopicPartition)],
    ) -> Vec<Option<ReplicaLogs>> {
        let brokers = replicas.iter().map(|(broker, _)| *broker).unique().collect_vec();
        let names = replicas.iter().map(|(_, name)| (&*name.topic, name.number)).unique();
        let topics = names.into_group_map().into_iter().collect_vec();
        let answers = self.client.log_dirs(&brokers, Scope::Only(&topics));
        let by_broker = brokers.iter().zip(&answers).filter_map(|(&broker, answer)| {
            Some((broker, logs_by_partition(&answer.as_ref().ok()?.0)))
        });
        let by_broker: HashMap<_, _> = by_broker.collect();
        let logs = |(broker, name): &(BrokerId, TopicPartition)| {
            let found = by_broker.get(broker)?.get(&(&*name.topic, name.number));
            Some(found.cloned().unwrap_or_default())
        };
        replicas.iter().map(logs).collect()
    }

    fn cancels_dir_moves_cleanly(&mut self, broker: BrokerId) -> Result<bool> {
        classified(self.client.cancels_dir_moves_cleanly(broker))
    }

    fn read_default_rates(&mut self) -> Result<Values> {
        let configs = classified(self.client.default_broker_configs(&RATES));
        own_values(configs.context("cannot read the brokers' default settings")?, &RATES)
    }

    fn check_records_are_safe(&mut self) -> Result<()> {
        ensure!(
            self.client.deletes_quotas()?,
            "This cluster runs Kafka older than 3.5 with ZooKeeper, which would keep a node for each \
             of a run's records for ever (KAFKA-14285). Run the batches by hand, as the report shows"
        );
        Ok(())
    }

    fn topic_ids(&mut self, topics: &[&str]) -> Result<TopicIds> {
        let states = classified(self.client.metadata(topics))?.into_iter();
        Ok(states.filter_map(|topic| Some((topic.name, topic.id?))).collect())
    }

    fn read_records(&mut self, only: Option<&RunRecord>) -> Result<RunRecords> {
        let only = only.map(RunRecord::client_id);
        let quotas = classified(self.client.client_quotas(only.as_deref()))?;
        let records = quotas.into_iter().filter_map(|(id, time)| {
            Some(RunRecord::from_client_id(&id)?.map(|record| (record, time as u64)))
        });
        Ok(RunRecords(records.try_collect()?))
    }

    fn write_records(&mut self, add: &[RunRecord], remove: &[RunRecord]) -> Result<()> {
        let removed = remove.iter().map(|record| (record.client_id(), None));
        let quotas = removed.chain(add.iter().map(as_quota)).collect_vec();
        classified(self.client.alter_client_quotas(&quotas))
    }

    fn set_heartbeat(&mut self, record: Option<RunRecord>) {
        if let Some((stop, thread)) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
        self.heartbeat = record.map(|record| {
            let (client, (stop, stopped)) = (Arc::clone(&self.client), mpsc::channel());
            let thread = thread::spawn(move || {
                while stopped.recv_timeout(HEARTBEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
                    // The run itself reports a cluster that does not answer.
                    let written = client.alter_client_quotas(&[as_quota(&record)]);
                    if written
                        .is_err_and(|e| matches!(e.downcast_ref(), Some(kafka::Error::Login(_))))
                    {
                        // Quick retries would lock the account.
                        let _ = stopped.recv_timeout(HEARTBEAT * 20);
                    }
                }
            });
            (stop, thread)
        });
    }

    fn read_configs(&mut self, entities: &[Entity], keys: &[&str]) -> Result<Vec<Option<Values>>> {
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

    /// Follows the wall clock forwards, as after a suspend, since change windows go by it.
    fn now(&self) -> Duration {
        let mut began = self.began.get();
        if wall_clock() > began.0 + began.1.elapsed() {
            began = (wall_clock(), Instant::now());
            self.began.set(began);
        }
        began.0 + began.1.elapsed()
    }

    fn pause(&mut self, time: Duration) {
        thread::sleep(time);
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

fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A quota must be above zero.
fn as_quota(record: &RunRecord) -> (String, Option<f64>) {
    (record.client_id(), Some(wall_clock().as_secs().max(1) as f64))
}

fn logs_by_partition(dirs: &[kafka::LogDir]) -> HashMap<(&str, u32), ReplicaLogs> {
    let mut found = HashMap::<_, ReplicaLogs>::new();
    for kafka::LogDir { path, topics, .. } in dirs {
        for (topic, logs) in topics {
            for log in logs {
                let replica = found.entry((topic.as_str(), log.number)).or_default();
                let place = if log.future { &mut replica.future } else { &mut replica.current };
                *place = Some((path.clone(), log.bytes));
            }
        }
    }
    found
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

fn own_values(configs: kafka::Configs, keys: &[&str]) -> Result<Values> {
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
