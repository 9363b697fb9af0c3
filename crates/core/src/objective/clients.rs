//! The part of `links` that is clients' traffic to a leader in another zone.

use crate::model::{
    client_zones::{ClientZones, Located},
    cluster::Cluster,
    resource::Input,
    topology::Topology,
};

/// Clients of unknown zone are left out, since no leader is nearer to them than another. So are
/// consumers that read from followers.
#[derive(Clone, Debug)]
pub struct ClientLinks {
    by_topic: Vec<ClientZones>,
    /// By partition: its topic, and its mean writes and reads.
    rates: Vec<(u32, [f64; 2])>,
}

impl ClientLinks {
    /// `None` without rates, or if no client's zone is known.
    pub(super) fn new(cluster: &Cluster, topology: &Topology, mean: &Input) -> Option<Self> {
        let (writes, mut by_topic) =
            (mean.write_rates.as_ref()?, ClientZones::all(cluster, topology));
        for (zones, topic) in by_topic.iter_mut().zip(&cluster.topics) {
            if mean.follower_fetch || topic.clients.follower_fetch {
                zones.consumers = Located::default();
            }
        }
        by_topic.iter().find(|zones| zones.producers.known() + zones.consumers.known() > 0.0)?;
        let reads = |index: usize| mean.read_rates.as_ref().map_or(0, |rates| rates[index]);
        let partitions = cluster.partitions.iter().enumerate();
        let rates =
            partitions.map(|(index, p)| (p.topic, [writes[index] as f64, reads(index) as f64]));
        Some(Self { by_topic, rates: rates.collect() })
    }

    /// Bytes a second, with the partition's leader in `zone`.
    #[inline]
    pub fn cost(&self, partition: usize, zone: usize) -> i64 {
        let (topic, [writes, reads]) = self.rates[partition];
        let ClientZones { producers, consumers } = &self.by_topic[topic as usize];
        (writes * producers.outside(|own| own == zone)
            + reads * consumers.outside(|own| own == zone)) as i64
    }
}
