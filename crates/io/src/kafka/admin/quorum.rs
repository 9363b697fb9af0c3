//! The voters of the KRaft controller quorum.

use anyhow::anyhow;
use kafka_protocol::messages::{
    DescribeQuorumRequest,
    describe_quorum_request::{PartitionData, TopicData},
};

use super::{broker_ids, topic_name};
use crate::{
    kafka::{
        client::{Client, To},
        error::{Error, Result},
    },
    model::cluster::BrokerId,
};

/// Its one partition is the log that the quorum keeps.
const METADATA_TOPIC: &str = "__cluster_metadata";

impl Client {
    /// The voters' node ids, whether or not they are brokers too. Any broker forwards the request
    /// to the active controller. With ZooKeeper it fails with [`Error::Unsupported`].
    pub fn quorum_voters(&self) -> Result<Vec<BrokerId>> {
        let topic = TopicData::default()
            .with_topic_name(topic_name(METADATA_TOPIC))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        self.retry(|| {
            let answer = self.send(To::Any, &request)?;
            Error::check(answer.error_code, "Describe")?;
            let mut voters = Vec::new();
            for partition in answer.topics.iter().flat_map(|topic| &topic.partitions) {
                Error::check(partition.error_code, "Describe")?;
                voters.extend(partition.current_voters.iter().map(|voter| voter.replica_id));
            }
            match voters.is_empty() {
                true => Err(Error::Invalid(anyhow!("the answer names no voter"))),
                false => Ok(broker_ids(&voters)?.to_vec()),
            }
        })
    }
}
