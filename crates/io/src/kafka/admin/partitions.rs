//! Where partitions are, and which are moving.

use std::collections::HashMap;

use anyhow::{Context, anyhow, ensure};
use kafka_protocol::{
    ResponseError,
    messages::{
        ApiKey, ListPartitionReassignmentsRequest, MetadataRequest,
        list_partition_reassignments_request::ListPartitionReassignmentsTopics,
        metadata_request::MetadataRequestTopic, metadata_response::MetadataResponseTopic,
    },
};

use super::{Scope, broker_ids, topic_name, unsigned};
use crate::{
    kafka::{
        client::{Client, To},
        error::{Error, Result},
    },
    model::cluster::{BrokerId, Replicas},
};

pub struct TopicState {
    pub name: String,
    /// From Kafka 2.8.
    pub id: Option<String>,
    /// Sorted by number. A deleted topic gives `Refused(UnknownTopicOrPartition)`.
    pub partitions: Result<Vec<PartitionState>>,
}

pub struct PartitionState {
    pub number: u32,
    pub leader: Option<BrokerId>,
    /// During a move, the target and then the replicas being removed.
    pub replicas: Replicas,
    /// Holds replicas only.
    pub isr: Replicas,
}

impl PartitionState {
    /// Takes the numbers of a Metadata answer.
    fn new<T: Copy + Into<i32>>(number: i32, leader: T, replicas: &[T], isr: &[T]) -> Result<Self> {
        let (replicas, mut isr) = (broker_ids(replicas)?, broker_ids(isr)?);
        // With ZooKeeper, the end of a move shortens the replica list before the ISR.
        isr.retain(|id| replicas.contains(id));
        let leader = leader.into().try_into().ok().map(BrokerId);
        Ok(Self { number: unsigned(number)?, leader, replicas, isr })
    }
}

fn topic_id(topic: &MetadataResponseTopic) -> Option<String> {
    (!topic.topic_id.is_nil()).then(|| topic.topic_id.to_string())
}

fn partition_states(topic: &MetadataResponseTopic) -> Result<Vec<PartitionState>> {
    let states = topic.partitions.iter().map(|p| {
        PartitionState::new(p.partition_index, p.leader_id, &p.replica_nodes, &p.isr_nodes)
    });
    let mut states = states.collect::<Result<Vec<_>>>()?;
    states.sort_unstable_by_key(|state| state.number);
    Ok(states)
}

pub struct Reassignment {
    pub topic: String,
    pub number: u32,
    /// The target, and then the replicas being removed.
    pub replicas: Replicas,
    pub adding: Replicas,
    pub removing: Replicas,
}

impl Client {
    /// Calls `each` for every topic that the user may see. Kafka leaves out the others in silence.
    pub fn for_each_topic(
        &self,
        each: impl FnMut(TopicState) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // Asking for all topics, and for none by name, cannot create one.
        let request = MetadataRequest::default().with_topics(None);
        let answer = self.retry(|| self.send(To::Any, &request));
        let answer = answer.context("the cluster did not list its topics")?;
        // The address that answered may be a fallback among the bootstrap servers.
        ensure!(
            answer.cluster_id.as_deref() == self.listing().cluster_id.as_deref(),
            "brokers of two clusters answered. Check that --bootstrap-server names only one"
        );
        let state = |topic: MetadataResponseTopic| {
            let name = topic.name.as_ref().map(|name| name.to_string()).unwrap_or_default();
            let partitions = match Error::check_topic(topic.error_code, "Describe", &name) {
                Err(error) if topic.partitions.is_empty() => Err(error),
                _ => partition_states(&topic),
            };
            TopicState { name, id: topic_id(&topic), partitions }
        };
        answer.topics.into_iter().map(state).try_for_each(each)
    }

    /// One answer for each of `topics`, in their order, from a broker's copy of the metadata.
    /// Retried.
    pub fn metadata(&self, topics: &[&str]) -> Result<Vec<TopicState>> {
        let named = |&name| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.iter().map(named).collect()))
            .with_allow_auto_topic_creation(false);
        let answer = self.retry(|| self.send(To::Any, &request))?;
        let by_name: HashMap<_, _> =
            answer.topics.iter().filter_map(|t| Some((t.name.as_ref()?.as_str(), t))).collect();
        let partitions = |name: &str| {
            let missing = || Error::Invalid(anyhow!("no answer came for {name}"));
            let topic = by_name.get(name).ok_or_else(missing)?;
            Error::check_topic(topic.error_code, "Describe", name)?;
            partition_states(topic)
        };
        let state = |&name: &&str| {
            let id = by_name.get(name).and_then(|topic| topic_id(topic));
            TopicState { name: name.into(), id, partitions: partitions(name) }
        };
        Ok(topics.iter().map(state).collect())
    }

    /// The moves under way, from the controller. Retried, since a change of controller fails it.
    pub fn reassignments(&self, scope: Scope) -> Result<Vec<Reassignment>> {
        let topics = scope.to_request(|name, numbers| {
            ListPartitionReassignmentsTopics::default()
                .with_name(name)
                .with_partition_indexes(numbers)
        });
        let request = ListPartitionReassignmentsRequest::default()
            .with_timeout_ms(self.timeout_ms())
            .with_topics(topics);
        let answer = self.retry(|| {
            let answer = self.send(To::Controller, &request)?;
            match Error::check(answer.error_code, "Describe") {
                Err(Error::Refused(ResponseError::UnsupportedVersion)) => {
                    Err(Error::Unsupported(ApiKey::ListPartitionReassignments))
                }
                checked => checked.map(|()| answer),
            }
        })?;
        let mut moves = Vec::new();
        for topic in answer.topics {
            for partition in topic.partitions {
                let mut replicas = broker_ids(&partition.replicas)?;
                let removing = broker_ids(&partition.removing_replicas)?;
                // Redpanda lists the target alone.
                for id in &removing {
                    if !replicas.contains(id) {
                        replicas.push(*id);
                    }
                }
                moves.push(Reassignment {
                    topic: topic.name.to_string(),
                    number: unsigned(partition.partition_index)?,
                    replicas,
                    adding: broker_ids(&partition.adding_replicas)?,
                    removing,
                });
            }
        }
        Ok(moves)
    }
}
