//! Measures a whole assignment from scratch, for the verifier and the reports. The optimiser keeps
//! its own score and never calls this.

use rustc_hash::FxHashMap;

use super::{Band, Objective, Role, Shares};
use crate::model::{
    cluster::{Cluster, Replicas, without},
    goal::{Goal, Scores},
    resource::Resource,
    topology::Topology,
};

/// One assignment's scores, and the totals that they come from.
pub struct Measurement {
    /// For every goal but `failover`.
    pub scores: Scores,
    /// By broker position.
    pub leaders: Vec<i64>,
    pub replicas: Vec<i64>,
    /// By position in the objective's resources, then by broker position.
    pub loads: Vec<Vec<i64>>,
    /// Replicas and leaders that brokers have beyond their share of each topic, rounded up.
    pub topic_excess: i64,
}

/// One topic on one broker.
#[derive(Clone, Copy, Default, PartialEq)]
struct TopicCounts {
    replicas: i64,
    leaders: i64,
    replicas_today: i64,
}

impl Objective {
    /// Every goal's value for `assignment`, whose brokers must all be in `cluster`.
    pub fn score(&self, cluster: &Cluster, assignment: &[Replicas]) -> Scores {
        let mut scores = self.measure(cluster, assignment).scores;
        scores[Goal::Failover] =
            self.failover_score(cluster, &cluster.with_acting_leaders(assignment));
        scores
    }

    /// A partition whose first replica is down counts at the broker that leads in its place.
    pub fn measure(&self, cluster: &Cluster, assignment: &[Replicas]) -> Measurement {
        let (positions, led) =
            (cluster.broker_positions(), cluster.with_acting_leaders(assignment));
        let zeros = vec![0; cluster.brokers.len()];
        let (mut leaders, mut replicas) = (zeros.clone(), zeros.clone());
        let mut loads = vec![zeros.clone(); self.resources.len()];
        let mut in_topic = vec![TopicCounts::default(); zeros.len()];
        let (mut touched, mut brokers) = (Vec::new(), Vec::new());
        let mut scores = Scores::default();
        let (mut index, mut topic_excess) = (0, 0);
        for partitions in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
            let topic = partitions[0].topic as usize;
            for partition in partitions {
                let (before, list) = (partition.target(), &assignment[index]);
                brokers.clear();
                brokers.extend(led[index].iter().map(|&id| positions.of(id)));
                let copies = without(list, &before).count() as i64;
                scores[Goal::Moves] += copies * self.copy_cost(index);
                scores[Goal::Copies] += copies;
                scores[Goal::Elections] += i64::from(list[0] != before[0]);
                scores[Goal::Racks] += self.extra_violations(topic, &brokers);
                let zone = |&broker: &usize| self.topology.zone_of_broker(broker);
                let links = brokers.iter().filter(|b| zone(b) != zone(&brokers[0])).count();
                scores[Goal::Links] += links as i64 * self.link_cost(index)
                    + self.client_cost(index, zone(&brokers[0]));
                for (place, &broker) in brokers.iter().enumerate() {
                    for (known, loads) in self.resources.iter().zip(&mut loads) {
                        loads[broker] += known.on(index, broker, place == 0) as i64;
                    }
                    touched.extend((in_topic[broker] == TopicCounts::default()).then_some(broker));
                    in_topic[broker].replicas += 1;
                    in_topic[broker].leaders += i64::from(place == 0);
                }
                for broker in before.iter().filter(|_| self.sizes.is_some()) {
                    let broker = positions.of(*broker);
                    touched.extend((in_topic[broker] == TopicCounts::default()).then_some(broker));
                    in_topic[broker].replicas_today += 1;
                }
                index += 1;
            }
            if self.topic_tolerance > 0 {
                // A broker with none of the topic can be below its band.
                touched = (0..zeros.len()).collect();
            }
            let total = touched.iter().map(|&broker| in_topic[broker].replicas).sum();
            for broker in touched.drain(..) {
                let counts = std::mem::take(&mut in_topic[broker]);
                leaders[broker] += counts.leaders;
                replicas[broker] += counts.replicas;
                for (role, count, total) in [
                    (Role::Replica, counts.replicas, total),
                    (Role::Leader, counts.leaders, partitions.len() as i64),
                ] {
                    let distance = self.topic_band(topic, role, total, broker).distance(count);
                    scores[Goal::Topics] += self.inverse_weights[broker] * distance.pow(2);
                    let even =
                        Band::around_count(self.topic_share(topic, role, total, broker), 0.0);
                    topic_excess += (count - even.high).max(0);
                }
                if self.sizes.is_some() && counts.replicas > counts.replicas_today {
                    let limit = self.pile_limit(topic, total, broker, counts.replicas_today);
                    scores[Goal::Piles] += (counts.replicas - limit).max(0);
                }
            }
        }

        scores[Goal::Leaders] = self.squares(&self.leaders, &leaders);
        scores[Goal::Replicas] = self.squares(&self.replicas, &replicas);
        for (known, loads) in self.resources.iter().zip(&mut loads) {
            if known.resource.row().unit.is_rate() {
                let down = loads.iter_mut().zip(&cluster.brokers).filter(|(_, b)| !b.state.is_up());
                down.for_each(|(load, _)| *load = 0);
            }
            scores[Goal::Load(known.resource)] = self.outside_bands(&known.shares, loads);
            if known.resource == Resource::DISK {
                let over = |(limit, load): (&Option<i64>, &i64)| Some((load - (*limit)?).max(0));
                scores[Goal::Fill] = self.fill_limits.iter().zip(&*loads).filter_map(over).sum();
            }
        }
        Measurement { scores, leaders, replicas, loads, topic_excess }
    }

    /// By partition: whether its running replicas are spread over the racks of `topology` as well
    /// as its class allows. `None` where a running broker has no label.
    pub fn is_best_spread(
        &self,
        cluster: &Cluster,
        topology: &Topology,
        assignment: &[Replicas],
    ) -> Vec<Option<bool>> {
        let positions = cluster.broker_positions();
        let mut min_violations = FxHashMap::default();
        let each = cluster.partitions.iter().zip(assignment).map(|(partition, list)| {
            let spread = topology.known_spread(list.iter().map(|&id| positions.of(id)))?;
            let class = usize::from(self.class_of_topic[partition.topic as usize]);
            let min = min_violations.entry((class, spread.replicas)).or_insert_with(|| {
                // With fewer brokers than replicas, the class has no better list.
                let sizes = self.classes[class].rack_sizes(topology);
                let fits = spread.replicas <= sizes.iter().sum();
                fits.then(|| topology.min_violations_among(spread.replicas, &sizes))
            });
            Some(min.is_none_or(|min| spread.violations <= min))
        });
        each.collect()
    }

    /// The pairs of replicas that share a rack or a zone, beyond those of a best spread.
    fn extra_violations(&self, topic: usize, brokers: &[usize]) -> i64 {
        let topology = &self.topology;
        let violations = topology.spread(brokers.iter().copied()).violations;
        // Today's list can be longer than any that the objective was made for.
        let min = self.class_of(topic).min_violations.get(brokers.len()).copied();
        (violations - min.unwrap_or_else(|| topology.min_violations(brokers.len()))).max(0)
    }

    fn squares(&self, shares: &Shares, counts: &[i64]) -> i64 {
        (0..counts.len())
            .map(|b| self.inverse_weights[b] * shares.bands[b].distance(counts[b]).pow(2))
            .sum()
    }

    fn outside_bands(&self, shares: &Shares, loads: &[i64]) -> i64 {
        (0..loads.len())
            .filter(|&b| self.staying[b])
            .map(|b| shares.bands[b].distance(loads[b]))
            .sum()
    }
}
