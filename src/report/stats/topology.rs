//! The rack map as reports need it: with names, and with no rack for a broker that has no label.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::model::{
    cluster::{Broker, BrokerId, BrokerPositions, Cluster, Pool, Topic},
    request::Request,
    topology::Topology,
};

/// A replica list as positions in the cluster's brokers.
pub type Positions = SmallVec<[usize; 8]>;

/// Topics under one rule share one `Pool`, so its address identifies it.
type PoolAndLength = (Option<*const Pool>, usize);

pub struct LabelledTopology<'a> {
    /// By broker position: a position in `racks`.
    pub rack_of: Vec<Option<usize>>,
    /// By broker position: a position in `zones`. Without `--zone-pattern`, zones are racks.
    pub zone_of: Vec<Option<usize>>,
    pub racks: Vec<&'a str>,
    pub zones: Vec<&'a str>,
    /// By broker position.
    pub up: Vec<bool>,
    numbered: Topology,
    positions: BrokerPositions,
    /// Each staying broker's rack in `numbered`.
    staying: BTreeMap<BrokerId, usize>,
    min_violations: RefCell<FxHashMap<PoolAndLength, i64>>,
}

impl<'a> LabelledTopology<'a> {
    /// `staying` marks the brokers that a best spread may use.
    pub fn new(cluster: &'a Cluster, staying: &[bool]) -> Self {
        let numbered = Topology::new(cluster, &Request::default(), staying);
        let brokers = || cluster.brokers.iter().enumerate();
        // Brokers without a label each have a rack and a zone of their own, numbered first.
        let unlabelled = brokers().filter(|(_, broker)| broker.rack.is_none()).count();
        let (mut racks, mut zones) = (BTreeMap::new(), BTreeMap::new());
        let place = |(at, broker): (usize, &'a Broker)| {
            let Some(label) = broker.rack.as_deref() else { return (None, None) };
            let rack = numbered.rack_of[at] - unlabelled;
            let zone = numbered.zone_of_broker(at) - unlabelled;
            racks.insert(rack, label);
            zones.insert(zone, broker.zone.as_deref().unwrap_or(label));
            (Some(rack), Some(zone))
        };
        let (rack_of, zone_of) = brokers().map(place).unzip();
        Self {
            rack_of,
            zone_of,
            racks: racks.into_values().collect(),
            zones: zones.into_values().collect(),
            up: cluster.brokers.iter().map(|b| b.state.is_up()).collect(),
            staying: (brokers().filter(|&(at, _)| staying[at]))
                .map(|(at, broker)| (broker.id, numbered.rack_of[at]))
                .collect(),
            numbered,
            positions: cluster.broker_positions(),
            min_violations: RefCell::default(),
        }
    }

    /// That of a cluster whose running brokers all stay.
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
    pub fn position(&self, broker: BrokerId) -> usize {
        self.positions.of(broker)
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
    pub fn spread(&self, brokers: &[usize]) -> Option<RackSpread> {
        let mut spread = RackSpread::default();
        let mut earlier = SmallVec::<[(usize, usize); 8]>::new();
        for &broker in brokers.iter().filter(|&&broker| self.up[broker]) {
            let (rack, zone) = self.rack_of[broker].zip(self.zone_of[broker])?;
            let (mut in_rack, mut in_zone) = (0, 0);
            for other in &earlier {
                in_rack += i64::from(other.0 == rack);
                in_zone += i64::from(other.1 == zone);
            }
            earlier.push((rack, zone));
            spread.replicas += 1;
            spread.racks += usize::from(in_rack == 0);
            spread.zones += usize::from(in_zone == 0);
            spread.violations += in_rack + in_zone * self.numbered.zone_pair_cost;
        }
        Some(spread)
    }

    /// Whether the staying brokers that the topic may use allow a better spread of as many replicas.
    pub fn can_improve(&self, topic: &Topic, spread: RackSpread) -> bool {
        if spread.violations == 0 {
            return false;
        }
        let min = || {
            let mut sizes = self.numbered.rack_sizes.clone();
            if let Some(pool) = &topic.pool {
                sizes.fill(0);
                let holders = pool.holders.iter().filter_map(|id| self.staying.get(id));
                holders.for_each(|&rack| sizes[rack] += 1);
            }
            match spread.replicas <= sizes.iter().sum() {
                true => self.numbered.min_violations_among(spread.replicas, &sizes),
                false => i64::MAX,
            }
        };
        let key = (topic.pool.as_ref().map(Arc::as_ptr), spread.replicas);
        spread.violations > *self.min_violations.borrow_mut().entry(key).or_insert_with(min)
    }
}

/// How one replica list is spread.
#[derive(Clone, Copy, Debug, Default)]
pub struct RackSpread {
    replicas: usize,
    racks: usize,
    zones: usize,
    /// What its replicas pay, as in the `racks` goal, for sharing racks and zones.
    violations: i64,
}

impl RackSpread {
    /// Whether it covers fewer racks or zones than `before`, or the same replicas less evenly.
    pub fn is_narrower_than(self, before: Self) -> bool {
        self.zones < before.zones
            || (self.zones == before.zones && self.racks < before.racks)
            || (self.replicas == before.replicas && self.violations > before.violations)
    }
}
