//! The rack map: racks and zones as numbers, how a list is spread over them, and the best spread.

use itertools::Itertools;
use smallvec::SmallVec;

use super::{cluster::Cluster, request::Request};

/// Where each broker is. Without `--zone-pattern`, every rack is a zone of its own.
#[derive(Clone, Debug)]
pub struct Topology {
    /// By broker position. Racks of one zone have consecutive numbers.
    pub rack_of: Vec<usize>,
    /// By rack.
    pub zone_of: Vec<usize>,
    /// By rack: how many of its brokers are up and staying.
    pub rack_sizes: Vec<usize>,
    /// What two replicas in one zone add to the `racks` goal; two in one rack add 1 more.
    pub zone_pair_cost: i64,
    /// The labelled racks, in the order of their numbers. Empty if racks are ignored.
    pub rack_names: Vec<String>,
    pub zone_names: Vec<String>,
    /// The number of racks without a label. They are numbered first, and each is its own zone.
    unlabelled: usize,
    /// By broker position.
    pub is_up: Vec<bool>,
}

/// How one replica list is spread.
#[derive(Clone, Copy, Debug, Default)]
pub struct RackSpread {
    pub replicas: usize,
    pub racks: usize,
    pub zones: usize,
    /// The cost, as in the `racks` goal, of the pairs of replicas that share a rack or a zone.
    pub violations: i64,
}

impl RackSpread {
    /// Whether the list covers fewer racks or zones than `before`, or as many less evenly.
    pub fn is_narrower_than(self, before: Self) -> bool {
        (self.zones, self.racks) < (before.zones, before.racks)
            || (self.replicas == before.replicas && self.violations > before.violations)
    }
}

/// Larger than what the racks inside zones can add for one partition of a usual size.
const ZONE_PAIR_COST: i64 = 1000;

impl Topology {
    pub fn new(cluster: &Cluster, request: &Request, staying: &[bool]) -> Self {
        Self::numbered(cluster, request.ignore_racks, staying)
    }

    /// The racks as labelled, with every running broker staying. A plan may ignore racks, but its
    /// report still shows what that costs.
    pub fn as_labelled(cluster: &Cluster) -> Self {
        Self::numbered(
            cluster,
            false,
            &cluster.brokers.iter().map(|b| b.state.is_up()).collect_vec(),
        )
    }

    pub fn numbered(cluster: &Cluster, ignore_racks: bool, staying: &[bool]) -> Self {
        let labelled = !ignore_racks && cluster.brokers.iter().any(|b| b.rack.is_some());
        // Among labelled brokers, one without a label is not known to share a rack with any other.
        let labels = cluster.brokers.iter().map(|b| match &b.rack {
            _ if !labelled => ((None, None), None),
            Some(rack) => ((Some(b.zone.as_ref().unwrap_or(rack)), None), Some(rack)),
            None => ((None, Some(b.id)), None),
        });
        let racks = labels.clone().sorted().dedup().collect_vec();
        let zones = racks.iter().map(|rack| rack.0).dedup().collect_vec();
        let rack_of = labels.map(|l| racks.partition_point(|r| *r < l)).collect_vec();
        let mut rack_sizes = vec![0; racks.len()];
        for (&rack, &stays) in rack_of.iter().zip(staying) {
            rack_sizes[rack] += usize::from(stays);
        }
        Self {
            rack_of,
            zone_of: racks.iter().map(|r| zones.partition_point(|z| *z < r.0)).collect(),
            rack_sizes,
            zone_pair_cost: if zones.len() < racks.len() { ZONE_PAIR_COST } else { 0 },
            rack_names: racks.iter().filter_map(|rack| rack.1.cloned()).collect(),
            zone_names: zones.iter().filter_map(|zone| zone.0.cloned()).collect(),
            unlabelled: racks.partition_point(|rack| rack.1.is_none()),
            is_up: cluster.brokers.iter().map(|broker| broker.state.is_up()).collect(),
        }
    }

    pub fn has_labels(&self) -> bool {
        !self.rack_names.is_empty()
    }

    /// Whether `--zone-pattern` put several racks in one zone.
    pub fn has_zones(&self) -> bool {
        self.zone_pair_cost > 0
    }

    /// The broker's position in `rack_names`, if it has a label.
    pub fn named_rack(&self, broker: usize) -> Option<usize> {
        self.rack_of[broker].checked_sub(self.unlabelled)
    }

    /// The broker's position in `zone_names`, if it has a label.
    pub fn named_zone(&self, broker: usize) -> Option<usize> {
        self.zone_of_broker(broker).checked_sub(self.unlabelled)
    }

    /// How replicas on the brokers at these positions are spread.
    pub fn spread(&self, brokers: impl Iterator<Item = usize>) -> RackSpread {
        let mut spread = RackSpread::default();
        let mut earlier = SmallVec::<[(usize, usize); 8]>::new();
        for broker in brokers {
            let (rack, zone) = (self.rack_of[broker], self.zone_of_broker(broker));
            let in_rack = earlier.iter().filter(|other| other.0 == rack).count() as i64;
            let in_zone = earlier.iter().filter(|other| other.1 == zone).count() as i64;
            earlier.push((rack, zone));
            spread.replicas += 1;
            spread.racks += usize::from(in_rack == 0);
            spread.zones += usize::from(in_zone == 0);
            spread.violations += in_rack + in_zone * self.zone_pair_cost;
        }
        spread
    }

    /// The spread of the replicas on running brokers. `None` if one of those has no label.
    pub fn known_spread(&self, brokers: impl Iterator<Item = usize> + Clone) -> Option<RackSpread> {
        let running = brokers.filter(|&broker| self.is_up[broker]);
        running
            .clone()
            .all(|broker| self.named_rack(broker).is_some())
            .then(|| self.spread(running))
    }

    pub fn zone_of_broker(&self, broker: usize) -> usize {
        self.zone_of[self.rack_of[broker]]
    }

    pub fn zones(&self) -> usize {
        self.zone_of.last().map_or(0, |last| last + 1)
    }

    /// The fewest rack violations that a list of `replicas` can have on the staying brokers.
    pub fn min_violations(&self, replicas: usize) -> i64 {
        self.min_violations_among(replicas, &self.rack_sizes)
    }

    /// The same, where only `rack_sizes` brokers of each rack may be used.
    pub fn min_violations_among(&self, replicas: usize, rack_sizes: &[usize]) -> i64 {
        let mut in_rack = vec![0; rack_sizes.len()];
        let mut in_zone = in_rack.clone();
        let mut total = 0;
        for _ in 0..replicas {
            let open = (0..in_rack.len()).filter(|&r| in_rack[r] < rack_sizes[r] as i64);
            let costs =
                open.map(|r| (in_zone[self.zone_of[r]] * self.zone_pair_cost + in_rack[r], r));
            let Some((cost, rack)) = costs.min() else { break };
            total += cost;
            in_rack[rack] += 1;
            in_zone[self.zone_of[rack]] += 1;
        }
        total
    }
}

/// For each rack, the fewest and the most of a partition's replicas that it holds in a best spread.
pub fn best_spread(replicas: usize, rack_sizes: &[usize]) -> Vec<(usize, usize)> {
    let held = |level: usize| rack_sizes.iter().map(|&size| size.min(level)).sum::<usize>();
    let top = (1..replicas).find(|&level| held(level) >= replicas).unwrap_or(replicas);
    let floor = if held(top) <= replicas { top } else { top - 1 };
    rack_sizes.iter().map(|&size| (size.min(floor), size.min(top))).collect()
}

#[cfg(test)]
mod tests {
    use super::best_spread;

    #[test]
    fn racks_fill_level_by_level() {
        assert_eq!(best_spread(4, &[3, 3]), [(2, 2), (2, 2)]);
        assert_eq!(best_spread(3, &[4, 2]), [(1, 2), (1, 2)]);
        assert_eq!(best_spread(4, &[5, 1]), [(3, 3), (1, 1)]);
        assert_eq!(best_spread(2, &[2, 2, 2]), [(0, 1); 3]);
    }
}
