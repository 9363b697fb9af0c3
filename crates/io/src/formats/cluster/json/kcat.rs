//! Reads `kcat -L -J`.

use std::{borrow::Cow, marker::PhantomData};

use serde::Deserialize;

use super::{Outcome, origin_of};
use crate::{
    formats::{
        cluster::facts::{Cause, Facts},
        cluster::text::kcat::note_topic_error,
        input::Origin,
        scan::Scanner,
    },
    model::cluster::{BrokerId, BrokerState, Partition},
};

#[derive(Deserialize)]
struct Document<'a> {
    query: Option<Query>,
    brokers: Option<Vec<Node>>,
    #[serde(borrow)]
    topics: Option<Vec<TopicRow<'a>>>,
}

#[derive(Deserialize)]
struct Query {
    topic: String,
}

#[derive(Deserialize)]
struct Node {
    id: BrokerId,
}

#[derive(Deserialize)]
struct TopicRow<'a> {
    #[serde(borrow)]
    topic: Cow<'a, str>,
    error: Option<String>,
    partitions: Vec<PartitionRow>,
}

#[derive(Deserialize)]
struct PartitionRow {
    partition: u32,
    leader: i32,
    replicas: Vec<Node>,
    isrs: Vec<Node>,
}

pub fn read(scanner: &mut Scanner, facts: &mut Facts, origin: Origin) -> anyhow::Result<Outcome> {
    let text = scanner.rest();
    let Document { query, brokers, topics } = scanner.json(PhantomData)?;
    let Some((brokers, topics)) = brokers.zip(topics) else { return Ok(Outcome::Foreign) };
    (facts.has_listing, facts.has_assignment, facts.from_kcat) = (true, true, true);
    facts.partial |= query.is_some_and(|query| query.topic != "*");
    for Node { id } in brokers {
        facts.set_state(id, BrokerState::Live, origin).map_err(|c| facts.error(origin, c))?;
    }
    for topic in topics {
        let origin = origin_of(&topic.topic, text, origin);
        record(topic, facts, origin).map_err(|cause| facts.error(origin, cause))?;
    }
    Ok(Outcome::Read)
}

fn record(row: TopicRow, facts: &mut Facts, origin: Origin) -> Result<(), Cause> {
    let topic = facts.topic(&row.topic)?;
    if let Some(error) = &row.error {
        note_topic_error(facts, &row.topic, error);
    }
    let ids = |nodes: Vec<Node>| nodes.into_iter().map(|node| node.id).collect();
    for PartitionRow { partition, leader, replicas, isrs } in row.partitions {
        let partition = Partition {
            topic,
            number: partition,
            replicas: ids(replicas),
            leader: Some(u32::try_from(leader).ok().map(BrokerId)),
            isr: Some(ids(isrs)),
            ..Partition::default()
        };
        facts.add_partition(partition, origin)?;
    }
    Ok(())
}
