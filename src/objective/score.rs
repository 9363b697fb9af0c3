//! Measures a whole assignment from scratch. The optimiser keeps its own books and never calls this.

use smallvec::SmallVec;

use super::{Goal, Objective, Scores, Shares};
use crate::model::cluster::{Cluster, Replicas};

impl Objective {
    /// Every goal's value for `assignment`, whose brokers must all be in `cluster`.
    pub fn score(&self, cluster: &Cluster, assignment: &[Replicas]) -> Scores {
        let positions = cluster.broker_positions();
        let zeros = vec![0; cluster.brokers.len()];
        let [mut leaders, mut replicas, mut disk, mut traffic] =
            std::array::from_fn(|_| zeros.clone());
        // For each broker: the topic last seen there, and how many of it the broker holds and leads.
        let mut topic_load = vec![(u32::MAX, 0, 0); zeros.len()];
        let longest = assignment.iter().map(|list| list.len()).max().unwrap_or(0);
        let least_crowding: Vec<i64> =
            (0..=longest).map(|rf| self.racks.least_crowding(rf)).collect();
        let mut scores = Scores::default();

        for (index, (partition, list)) in cluster.partitions.iter().zip(assignment).enumerate() {
            let before = partition.target();
            let brokers: SmallVec<[usize; 8]> = list.iter().map(|&id| positions.of(id)).collect();
            let mut crowding = 0;
            for (place, &broker) in brokers.iter().enumerate() {
                let zone = self.racks.zone_of_broker(broker);
                for &earlier in &brokers[..place] {
                    crowding +=
                        i64::from(self.racks.rack_of[earlier] == self.racks.rack_of[broker]);
                    crowding += i64::from(self.racks.zone_of_broker(earlier) == zone)
                        * self.racks.zone_pair_cost;
                }
                if zone != self.racks.zone_of_broker(brokers[0]) {
                    scores[Goal::Links] += self.link_cost(index);
                }
                if !before.contains(&list[place]) {
                    scores[Goal::Moves] += self.copy_cost(index);
                }
                replicas[broker] += 1;
                disk[broker] += self.sizes.as_ref().map_or(0, |sizes| sizes[index] as i64);
                let load = &mut topic_load[broker];
                if load.0 != partition.topic {
                    *load = (partition.topic, 0, 0);
                }
                scores[Goal::Topics] += self.steepness[broker] * (2 * load.1 + 1);
                load.1 += 1;
                if place == 0 {
                    scores[Goal::Topics] += self.steepness[broker] * (2 * load.2 + 1);
                    load.2 += 1;
                }
            }
            scores[Goal::Racks] += (crowding - least_crowding[list.len()]).max(0);
            scores[Goal::Elections] += i64::from(list[0] != before[0]);
            leaders[brokers[0]] += 1;
            traffic[brokers[0]] += self.rates.as_ref().map_or(0, |rates| rates[index] as i64);
        }

        scores[Goal::Leaders] = self.squares(&self.leaders, &leaders);
        scores[Goal::Replicas] = self.squares(&self.replicas, &replicas);
        scores[Goal::Disk] = self.disk.as_ref().map_or(0, |shares| self.outside(shares, &disk));
        scores[Goal::Traffic] =
            self.traffic.as_ref().map_or(0, |shares| self.outside(shares, &traffic));
        scores
    }

    fn squares(&self, shares: &Shares, loads: &[i64]) -> i64 {
        (0..loads.len())
            .map(|b| self.steepness[b] * shares.bands[b].distance(loads[b]).pow(2))
            .sum()
    }

    fn outside(&self, shares: &Shares, loads: &[i64]) -> i64 {
        (0..loads.len())
            .filter(|&b| self.staying[b])
            .map(|b| shares.bands[b].distance(loads[b]))
            .sum()
    }
}
