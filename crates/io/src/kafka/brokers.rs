//! The cluster's brokers and their racks.

use kafka_protocol::{
    messages::{self, DescribeClusterRequest, MetadataRequest},
    protocol::StrBytes,
};

use crate::{
    kafka::{
        connection::Connection,
        error::{Error, Result, unsigned},
        socket::Address,
    },
    model::cluster::BrokerId,
};

pub struct Listing {
    pub cluster_id: Option<String>,
    /// In KRaft mode, a running broker picked at random.
    pub controller: Option<BrokerId>,
    /// Sorted by id. Fenced brokers are among them from Kafka 4.0, and left out before.
    pub brokers: Vec<Node>,
}

pub struct Node {
    pub id: BrokerId,
    pub address: Address,
    pub rack: Option<String>,
    pub fenced: bool,
}

impl Listing {
    pub fn running(&self) -> impl Iterator<Item = &Node> {
        self.brokers.iter().filter(|broker| !broker.fenced)
    }

    /// Redpanda speaks Kafka's protocol, but has no ISR, throttles or preferred elections.
    /// It starts its cluster id this way so that clients can tell.
    pub fn is_redpanda(&self) -> bool {
        self.cluster_id.as_ref().is_some_and(|id| id.starts_with("redpanda."))
    }
}

pub fn read_listing(connection: &mut Connection) -> Result<Listing> {
    let metadata = connection.send(&MetadataRequest::default().with_topics(Some(Vec::new())))?;
    let brokers: Result<Vec<_>> = match connection.version::<DescribeClusterRequest>() {
        Ok(2..) => {
            let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
            let answer = connection.send(&request)?;
            Error::check(answer.error_code, "Describe")?;
            let all = answer.brokers.into_iter();
            all.map(|b| node(b.broker_id, (b.host, b.port), b.rack, b.is_fenced)).collect()
        }
        _ => {
            let running = metadata.brokers.into_iter();
            running.map(|b| node(b.node_id, (b.host, b.port), b.rack, false)).collect()
        }
    };
    let mut brokers = brokers?;
    brokers.sort_by_key(|broker| broker.id);
    Ok(Listing {
        cluster_id: metadata.cluster_id.map(|id| id.to_string()),
        controller: u32::try_from(metadata.controller_id.0).ok().map(BrokerId),
        brokers,
    })
}

fn node(
    id: messages::BrokerId,
    (host, port): (StrBytes, i32),
    rack: Option<StrBytes>,
    fenced: bool,
) -> Result<Node> {
    let address = Address { host: host.to_string(), port: port.try_into().unwrap_or(0) };
    Ok(Node { id: BrokerId(unsigned(id.0)?), address, rack: rack.map(|r| r.to_string()), fenced })
}
