//! Where each broker is, as its label says. A broker without a label is nowhere known.

use std::cell::OnceCell;

use smallvec::SmallVec;

use crate::model::{
    cluster::{BrokerId, BrokerPositions, Cluster},
    request::{MAX_REPLICAS, Request},
    topology::Topology,
};

/// A replica list as positions in the cluster's brokers.
pub type Positions = SmallVec<[usize; 8]>;

pub struct Places<'a> {
    /// By broker position: a position in `racks`.
    pub rack_of: Vec<Option<usize>>,
    /// By broker position: a position in `zones`. Without `--zone-pattern`, zones are racks.
    pub zone_of: Vec<Option<usize>>,
    pub racks: Vec<&'a str>,
    pub zones: Vec<&'a str>,
    /// By broker position.
    pub up: Vec<bool>,
    map: Topology,
    positions: BrokerPositions,
    /// By list length.
    least_crowding: [OnceCell<i64>; MAX_REPLICAS + 1],
}

impl<'a> Places<'a> {
    /// `staying` marks the brokers that a best spread may use.
    pub fn new(cluster: &'a Cluster, staying: &[bool]) -> Self {
        let brokers = &cluster.brokers;
        let (racks, rack_of) = numbered(brokers.iter().map(|b| b.rack.as_deref()));
        let (zones, zone_of) =
            numbered(brokers.iter().map(|b| b.zone.as_deref().or(b.rack.as_deref())));
        Self {
            rack_of,
            zone_of,
            racks,
            zones,
            up: brokers.iter().map(|b| b.state.is_up()).collect(),
            map: Topology::new(cluster, &Request::default(), staying),
            positions: cluster.broker_positions(),
            least_crowding: std::array::from_fn(|_| OnceCell::new()),
        }
    }

    /// The places of a cluster whose running brokers all stay.
    pub fn today(cluster: &'a Cluster) -> Self {
        let up: Vec<bool> = cluster.brokers.iter().map(|b| b.state.is_up()).collect();
        Self::new(cluster, &up)
    }

    pub fn has_racks(&self) -> bool {
        !self.racks.is_empty()
    }

    /// Whether `--zone-pattern` put several racks in one zone.
    pub fn has_zones(&self) -> bool {
        self.zones.len() < self.racks.len()
    }

    #[inline]
    pub fn positions(&self, list: &[BrokerId]) -> Positions {
        list.iter().map(|&id| self.positions.of(id)).collect()
    }

    /// Whether the two brokers are in different zones, if both have a label.
    #[inline]
    pub fn crosses(&self, one: usize, other: usize) -> Option<bool> {
        Some(self.zone_of[one]? != self.zone_of[other]?)
    }

    /// How the replicas on running brokers are spread, if each of those has a label.
    pub fn scatter(&self, brokers: &[usize]) -> Option<Scatter> {
        let mut scatter = Scatter::default();
        for (place, &broker) in brokers.iter().enumerate().filter(|&(_, &b)| self.up[b]) {
            let rack = Some(self.rack_of[broker]?);
            let (mut in_rack, mut in_zone) = (0, 0);
            for &earlier in brokers[..place].iter().filter(|&&b| self.up[b]) {
                in_rack += i64::from(self.rack_of[earlier] == rack);
                in_zone += i64::from(self.zone_of[earlier] == self.zone_of[broker]);
            }
            scatter.replicas += 1;
            scatter.racks += usize::from(in_rack == 0);
            scatter.zones += usize::from(in_zone == 0);
            scatter.crowding += in_rack + in_zone * self.map.zone_pair_cost;
        }
        Some(scatter)
    }

    /// Whether the staying brokers allow a better spread of as many replicas.
    pub fn can_improve(&self, scatter: Scatter) -> bool {
        let least = || {
            let fits = scatter.replicas <= self.map.rack_sizes.iter().sum();
            if fits { self.map.min_violations(scatter.replicas) } else { i64::MAX }
        };
        scatter.crowding > *self.least_crowding[scatter.replicas].get_or_init(least)
    }
}

/// How one replica list is spread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scatter {
    replicas: usize,
    racks: usize,
    zones: usize,
    /// What its replicas pay, as in the `racks` goal, for sharing racks and zones.
    crowding: i64,
}

impl Scatter {
    /// Whether it covers fewer racks or zones than `before`, or the same replicas less evenly.
    pub fn is_narrower_than(self, before: Self) -> bool {
        self.zones < before.zones
            || (self.zones == before.zones && self.racks < before.racks)
            || (self.replicas == before.replicas && self.crowding > before.crowding)
    }
}

/// The distinct labels in order, and each given label's position among them.
fn numbered<'a>(
    labels: impl Iterator<Item = Option<&'a str>> + Clone,
) -> (Vec<&'a str>, Vec<Option<usize>>) {
    let mut names: Vec<&str> = labels.clone().flatten().collect();
    names.sort_unstable();
    names.dedup();
    let numbers = labels.map(|label| names.binary_search(&label?).ok()).collect();
    (names, numbers)
}
