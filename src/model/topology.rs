//! Racks and zones as numbers, and the best spread that they allow.

use itertools::Itertools;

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
}

/// Larger than what the racks inside zones can add for one partition of a usual size.
const ZONE_PAIR_COST: i64 = 1000;

impl Topology {
    pub fn new(cluster: &Cluster, request: &Request, staying: &[bool]) -> Self {
        let labelled = !request.ignore_racks && cluster.brokers.iter().any(|b| b.rack.is_some());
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
        }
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
