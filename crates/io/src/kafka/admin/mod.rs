//! What a [`Client`](super::Client) can read. Nothing here changes the cluster.

pub mod configs;
pub mod groups;
pub mod log_dirs;
pub mod offsets;
pub mod partitions;
mod quorum;
pub mod quotas;

use kafka_protocol::messages::TopicName;

use super::error::{Result, unsigned};
use crate::model::cluster::{BrokerId, Replicas};

/// Which partitions a read is about.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    /// Each topic with its partition numbers.
    Only(&'a [(&'a str, Vec<u32>)]),
}

impl Scope<'_> {
    /// As a request lists it, where null stands for everything.
    fn to_request<T>(self, topic: impl Fn(TopicName, Vec<i32>) -> T) -> Option<Vec<T>> {
        let Self::Only(topics) = self else { return None };
        let signed = |numbers: &[u32]| numbers.iter().map(|&number| number as i32).collect();
        Some(topics.iter().map(|(name, all)| topic(topic_name(name), signed(all))).collect())
    }
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

pub fn broker_ids<T: Copy + Into<i32>>(ids: &[T]) -> Result<Replicas> {
    ids.iter().map(|&id| unsigned(id.into()).map(BrokerId)).collect()
}
