//! The requests that change a cluster. Only `rackplan apply` sends them.
//!
//! Each is sent once. After [`Error::NoAnswer`], or a timeout that a broker reports, the change may
//! have been made or may yet be, so the caller reads the cluster before it sends one again.

use anyhow::{Context, Result};
use itertools::Itertools;
use kafka_protocol::{
    ResponseError,
    messages::{
        self, AlterClientQuotasRequest, AlterPartitionReassignmentsRequest,
        AlterReplicaLogDirsRequest, ElectLeadersRequest, IncrementalAlterConfigsRequest,
        alter_client_quotas_request::{EntityData, EntryData, OpData},
        alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic},
        alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic},
        elect_leaders_request::TopicPartitions,
        incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
    },
    protocol::StrBytes,
};

use super::{
    admin::{
        quotas::{CLIENT_ID, QUOTA},
        topic_name,
    },
    client::{Client, To},
    error::Error,
};
use crate::{formats::reassignment::TopicPartition, model::cluster::BrokerId};

/// KRaft fails a whole request that changes over 10,000 settings, and a topic has two throttle lists.
const ENTITIES_PER_REQUEST: usize = 1000;

/// The numbers that the protocol gives to resource types, operations and election types.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const SET: i8 = 0;
const DELETE: i8 = 1;
const PREFERRED: i8 = 0;

/// Keys with their new values. `None` deletes one.
pub type Settings<'a> = &'a [(&'static str, Option<String>)];

impl Client {
    /// Starts moves, and cancels those without a target. Some may succeed though it fails.
    pub fn reassign(&self, targets: &[(TopicPartition, Option<&[BrokerId]>)]) -> Result<()> {
        let by_topic = targets.iter().into_group_map_by(|(name, _)| &*name.topic);
        let topics =
            by_topic.into_iter().sorted_by_key(|(topic, _)| *topic).map(|(topic, targets)| {
                let partitions = targets.into_iter().map(|(name, target)| {
                    let ids = |list: &[BrokerId]| {
                        list.iter().map(|id| messages::BrokerId(id.0 as i32)).collect()
                    };
                    ReassignablePartition::default()
                        .with_partition_index(name.number as i32)
                        .with_replicas(target.map(ids))
                });
                ReassignableTopic::default()
                    .with_name(topic_name(topic))
                    .with_partitions(partitions.collect())
            });
        let request = AlterPartitionReassignmentsRequest::default()
            .with_timeout_ms(self.timeout_ms())
            .with_topics(topics.collect());
        let answer = self.send(To::Controller, &request)?;
        explained(Error::check(answer.error_code, "Alter"), &answer.error_message)?;
        for topic in &answer.responses {
            // A move that ended just before its cancel needs none.
            let failed = topic
                .partitions
                .iter()
                .filter(|p| p.error_code != ResponseError::NoReassignmentInProgress.code());
            for partition in failed {
                explained(Error::check(partition.error_code, "Alter"), &partition.error_message)
                    .with_context(|| {
                        format!(
                            "cannot reassign {}-{}",
                            topic.name.as_str(),
                            partition.partition_index
                        )
                    })?;
            }
        }
        Ok(())
    }

    /// Asks a broker to have replicas in these directories. One that is elsewhere starts to move, and
    /// one that is there already stops moving. For a replica that it does not have yet, the broker
    /// remembers the directory until it restarts.
    pub fn alter_log_dirs(&self, id: BrokerId, replicas: &[(&TopicPartition, &str)]) -> Result<()> {
        let by_dir = replicas.iter().map(|&(name, path)| (path, name)).into_group_map();
        let dirs = by_dir.into_iter().sorted().map(|(path, names)| {
            let by_topic =
                names.iter().map(|name| (&*name.topic, name.number as i32)).into_group_map();
            let topics = by_topic.into_iter().sorted().map(|(topic, numbers)| {
                AlterReplicaLogDirTopic::default()
                    .with_name(topic_name(topic))
                    .with_partitions(numbers)
            });
            AlterReplicaLogDir::default()
                .with_path(path.to_owned().into())
                .with_topics(topics.collect())
        });
        let request = AlterReplicaLogDirsRequest::default().with_dirs(dirs.collect());
        let answer = self
            .send(To::Broker(id), &request)
            .with_context(|| format!("cannot name log directories on broker {id}"))?;
        for topic in &answer.results {
            let failed = topic
                .partitions
                .iter()
                .filter(|p| p.error_code != ResponseError::ReplicaNotAvailable.code());
            for partition in failed {
                Error::check(partition.error_code, "Alter").with_context(|| {
                    let name =
                        format!("{}-{}", topic.topic_name.as_str(), partition.partition_index);
                    format!("cannot give {name} its log directory on broker {id}")
                })?;
            }
        }
        Ok(())
    }

    pub fn elect_preferred_leaders(&self, partitions: &[TopicPartition]) -> Result<()> {
        let by_topic =
            partitions.iter().map(|name| (&*name.topic, name.number as i32)).into_group_map();
        let topics = by_topic.into_iter().sorted().map(|(topic, numbers)| {
            TopicPartitions::default().with_topic(topic_name(topic)).with_partitions(numbers)
        });
        // A null list would mean every partition in the cluster.
        let request = ElectLeadersRequest::default()
            .with_election_type(PREFERRED)
            .with_timeout_ms(self.timeout_ms())
            .with_topic_partitions(Some(topics.collect()));
        let answer = self.send(To::Controller, &request)?;
        Error::check(answer.error_code, "Alter")?;
        for topic in &answer.replica_election_results {
            let failed = topic
                .partition_result
                .iter()
                .filter(|p| p.error_code != ResponseError::ElectionNotNeeded.code());
            for partition in failed {
                explained(Error::check(partition.error_code, "Alter"), &partition.error_message)
                    .with_context(|| {
                        format!(
                            "cannot elect a leader for {}-{}",
                            topic.topic.as_str(),
                            partition.partition_id
                        )
                    })?;
            }
        }
        Ok(())
    }

    /// Changes only the given keys, so it works on a broker that has secrets among its settings.
    pub fn alter_broker_configs(
        &self,
        id: BrokerId,
        settings: Settings,
        validate_only: bool,
    ) -> Result<()> {
        let resources = vec![resource(BROKER, &id.to_string(), settings)];
        self.alter_configs(To::Broker(id), resources, validate_only)
            .with_context(|| format!("cannot change the settings of broker {id}"))
    }

    /// A topic that has been deleted is passed over.
    pub fn alter_topic_configs(
        &self,
        topics: &[(&str, Settings)],
        validate_only: bool,
    ) -> Result<()> {
        for some in topics.chunks(ENTITIES_PER_REQUEST) {
            let resources = some.iter().map(|(name, settings)| resource(TOPIC, name, settings));
            self.alter_configs(To::Any, resources.collect(), validate_only)
                .context("cannot change the settings of topics")?;
        }
        Ok(())
    }

    /// Sets the [`QUOTA`] of each client id, and removes it for those without a value.
    pub fn alter_client_quotas(&self, quotas: &[(String, Option<f64>)]) -> Result<()> {
        for some in quotas.chunks(ENTITIES_PER_REQUEST) {
            let entries = some.iter().map(|(id, value)| {
                let client = EntityData::default()
                    .with_entity_type(CLIENT_ID)
                    .with_entity_name(Some(id.clone().into()));
                let change = OpData::default()
                    .with_key(QUOTA)
                    .with_value(value.unwrap_or_default())
                    .with_remove(value.is_none());
                EntryData::default().with_entity(vec![client]).with_ops(vec![change])
            });
            let request = AlterClientQuotasRequest::default().with_entries(entries.collect());
            for answer in self.send(To::Any, &request)?.entries {
                explained(Error::check(answer.error_code, "AlterConfigs"), &answer.error_message)?;
            }
        }
        Ok(())
    }

    fn alter_configs(
        &self,
        to: To,
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    ) -> Result<()> {
        let request = IncrementalAlterConfigsRequest::default()
            .with_resources(resources)
            .with_validate_only(validate_only);
        let answers = self.send(to, &request)?.responses;
        for answer in
            answers.iter().filter(|a| a.error_code != ResponseError::UnknownTopicOrPartition.code())
        {
            let checked =
                Error::check_topic(answer.error_code, "AlterConfigs", &answer.resource_name);
            explained(checked, &answer.error_message)?;
        }
        Ok(())
    }
}

fn resource(kind: i8, name: &str, settings: Settings) -> AlterConfigsResource {
    let configs = settings.iter().map(|(key, value)| {
        AlterableConfig::default()
            .with_name(StrBytes::from_static_str(key))
            .with_config_operation(if value.is_some() { SET } else { DELETE })
            .with_value(value.clone().map(Into::into))
    });
    AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(name.to_owned().into())
        .with_configs(configs.collect())
}

/// Adds the broker's own words to an error code, where they say more than it does.
fn explained(checked: Result<(), Error>, message: &Option<StrBytes>) -> Result<()> {
    match (checked, message.as_deref().filter(|message| !message.is_empty())) {
        (Err(error @ Error::Refused(_)), Some(message)) => {
            Err(anyhow::Error::new(error).context(message.trim_end_matches('.').to_owned()))
        }
        (checked, _) => Ok(checked?),
    }
}
