//! The KRaft controller quorum.

use std::time::Duration;

use anyhow::anyhow;
use kafka_protocol::messages::{
    DescribeQuorumRequest,
    describe_quorum_request::{PartitionData, TopicData},
    describe_quorum_response::ReplicaState,
};

use super::topic_name;
use crate::{
    kafka::{
        client::{Client, To},
        error::{Error, Result, unsigned},
    },
    model::cluster::BrokerId,
};

/// Its one partition is the log that the quorum keeps.
const METADATA_TOPIC: &str = "__cluster_metadata";

pub struct Quorum {
    pub leader: BrokerId,
    /// Whether or not they are brokers too.
    pub voters: Vec<Voter>,
}

pub struct Voter {
    pub id: BrokerId,
    /// How long ago it last had all of the leader's log. `None` if never, or the answer does not say.
    pub lag: Option<Duration>,
}

impl Client {
    /// Any broker forwards the request to the active controller. With ZooKeeper it fails with
    /// [`Error::Unsupported`].
    pub fn quorum(&self) -> Result<Quorum> {
        let topic = TopicData::default()
            .with_topic_name(topic_name(METADATA_TOPIC))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        self.retry(|| {
            let answer = self.send(To::Any, &request)?;
            Error::check(answer.error_code, "Describe")?;
            let invalid = || Error::Invalid(anyhow!("the answer names no leader among the voters"));
            let mut logs = answer.topics.iter().flat_map(|topic| &topic.partitions);
            let log = logs.next().ok_or_else(invalid)?;
            Error::check(log.error_code, "Describe")?;
            let leader = log.current_voters.iter().find(|voter| voter.replica_id == log.leader_id);
            let now = leader.ok_or_else(invalid)?.last_caught_up_timestamp;
            let voter = |state: &ReplicaState| {
                let then = state.last_caught_up_timestamp;
                let lag = Duration::from_millis(now.saturating_sub(then).max(0) as u64);
                let is_known = then >= 0 || state.replica_id == log.leader_id;
                Ok(Voter {
                    id: BrokerId(unsigned(state.replica_id.0)?),
                    lag: is_known.then_some(lag),
                })
            };
            let voters = log.current_voters.iter().map(voter).collect::<Result<_>>()?;
            Ok(Quorum { leader: BrokerId(unsigned(log.leader_id.0)?), voters })
        })
    }
}
