//! Which zones each topic's clients are in, and so how much of their traffic crosses zones.

use std::collections::{BTreeMap, HashMap};

use smallvec::SmallVec;

use super::{cluster::Cluster, topology::Topology};

/// The part of some traffic that is known to be in each zone.
#[derive(Clone, Debug, Default)]
pub struct Located(SmallVec<[(usize, f64); 3]>);

#[derive(Clone, Debug, Default)]
pub struct ClientZones {
    pub producers: Located,
    pub consumers: Located,
}

impl Located {
    pub fn known(&self) -> f64 {
        self.outside(|_| false).min(1.0)
    }

    /// The part that is known to be in other zones than these.
    #[inline]
    pub fn outside(&self, is_inside: impl Fn(usize) -> bool) -> f64 {
        self.0.iter().filter(|own| !is_inside(own.0)).map(|own| own.1).sum()
    }
}

impl ClientZones {
    /// By topic. A rack that no broker is in locates nothing, since clients may only spell it otherwise.
    pub fn all(cluster: &Cluster, topology: &Topology) -> Vec<Self> {
        let mut zones = HashMap::new();
        for (at, broker) in cluster.brokers.iter().enumerate().filter(|_| topology.has_labels()) {
            let labels = [&broker.rack, &broker.zone].into_iter().flatten();
            zones.extend(labels.map(|label| (label, topology.zone_of_broker(at))));
        }
        let locate = |racks: &BTreeMap<String, f32>| {
            Located(
                racks
                    .iter()
                    .filter_map(|(rack, &part)| Some((*zones.get(rack)?, part.into())))
                    .collect(),
            )
        };
        let each = cluster.topics.iter().map(|topic| Self {
            producers: locate(&topic.clients.producer_racks),
            consumers: locate(&topic.clients.consumer_racks),
        });
        each.collect()
    }
}
