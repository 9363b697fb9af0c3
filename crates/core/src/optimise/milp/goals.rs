//! Each goal in the joint model, as its change from the known plan.

use std::collections::BTreeMap;

use good_lp::{Expression, variable};

use super::{
    model::Model,
    terms::{Assignment, change, convex, grouped, sum},
};
use crate::{
    model::{goal::Goal, resource::Resource},
    objective::{Band, Role},
    optimise::{curve::Curve, score::TopicCounts},
    problem::Broker,
};

impl Model<'_> {
    /// In the goal's [`Model::unit`]. Valid to minimise, or to bound from above.
    pub fn change_in(&mut self, goal: Goal) -> Expression {
        let (problem, unit) = (self.problem, self.unit(goal));
        let objective = problem.objective;
        match goal {
            Goal::Racks => self.violation_changes().into_values().sum(),
            Goal::Fill => self.outside(Resource::DISK, |broker| {
                objective.fill_limits[broker].map(|limit| Band::new(0, limit))
            }),
            Goal::Leaders => self.counts(Role::Leader),
            Goal::Load(resource) => self.outside(resource, |broker| {
                Some(objective.shares(goal)?.bands[broker]).filter(|_| objective.staying[broker])
            }),
            Goal::Replicas => self.counts(Role::Replica),
            Goal::Links => self.links(unit),
            Goal::Piles => self.by_topic(Role::Replica, |counts, broker, count| {
                (count - counts.size.pile_limit(problem, broker, counts.on[broker].today)).max(0)
            }),
            Goal::Moves => self.copies(|partition| objective.copy_cost(partition) as f64 / unit),
            Goal::Copies => self.copies(|_| 1.0),
            Goal::Topics => [Role::Replica, Role::Leader]
                .into_iter()
                .map(|role| {
                    self.by_topic(role, |counts, b, count| {
                        counts.size.curve(problem, role, b).cost(count)
                    })
                })
                .sum(),
            // The model does not order followers.
            Goal::Failover => Expression::default(),
            Goal::Elections => {
                let stays = |pair: &&Assignment| {
                    pair.broker == problem.partitions[pair.partition].old_leader
                };
                change(self.pairs.iter().filter(stays), Role::Leader, |_| -1.0)
            }
        }
    }

    /// By partition: the change in its rack violations.
    pub(super) fn violation_changes(&mut self) -> BTreeMap<usize, Expression> {
        let problem = self.problem;
        let mut changes = BTreeMap::<usize, Expression>::new();
        let levels: [(&dyn Fn(Broker) -> usize, i64); 2] = [
            (&|broker| problem.rack(broker), 1),
            (&|broker| problem.zone(broker), problem.objective.topology.zone_pair_cost),
        ];
        for (place, weight) in levels.into_iter().filter(|level| level.1 > 0) {
            for ((partition, _), pairs) in
                grouped(&self.pairs, |pair| (pair.partition, place(pair.broker)))
            {
                let now = pairs.iter().filter(|pair| pair.holds_now).count() as i64;
                let max = pairs.len().min(problem.partitions[partition].rf.into());
                if max > 1 {
                    let cost = |count: i64| weight * count * (count - 1) / 2;
                    *changes.entry(partition).or_default() +=
                        convex(&mut self.milp, &pairs, Role::Replica, now, max, cost);
                }
            }
        }
        changes
    }

    fn counts(&mut self, role: Role) -> Expression {
        let (curves, totals) = (Curve::all(self.problem, role), &self.known.totals);
        let now =
            |b: usize| if role == Role::Leader { totals[b].leaders } else { totals[b].replicas };
        let brokers = grouped(&self.pairs, |pair| usize::from(pair.broker));
        // The counts have a fixed sum, so taking one slope off them all only makes the numbers smaller.
        let base = brokers.keys().map(|&b| curves[b].marginal(now(b))).min().unwrap_or(0);
        let mut total = Expression::default();
        for (broker, pairs) in brokers {
            let cost = |count: i64| curves[broker].cost(count) - base * count;
            total += convex(&mut self.milp, &pairs, role, now(broker), pairs.len(), cost);
        }
        total
    }

    /// The sum of `cost(topic, broker, count)` over each topic's counts on each broker.
    fn by_topic(
        &mut self,
        role: Role,
        cost: impl Fn(&TopicCounts, usize, i64) -> i64,
    ) -> Expression {
        let problem = self.problem;
        let mut counts = TopicCounts::new(problem);
        let mut total = Expression::default();
        let topic_of = |pair: &Assignment| problem.topic_of(pair.partition);
        for pairs in self.pairs.chunk_by(|a, b| topic_of(a) == topic_of(b)) {
            let counts = counts.read(problem, topic_of(&pairs[0]), &self.known.lists);
            for (broker, pairs) in grouped(pairs, |pair| usize::from(pair.broker)) {
                let on = counts.on[broker];
                let now = i64::from(if role == Role::Leader { on.leaders } else { on.replicas });
                let cost = |count| cost(counts, broker, count);
                total += convex(&mut self.milp, &pairs, role, now, pairs.len(), cost);
            }
        }
        total
    }

    /// By broker: the change in its load, in the resource's unit.
    pub(super) fn load_changes(&self, resource: Resource) -> Vec<(usize, Expression)> {
        let unit = self.unit(Goal::Load(resource));
        let load = |pair: &Assignment, leads| {
            self.problem.load(resource, pair.partition, pair.broker, leads) as f64 / unit
        };
        let added = |pairs: Vec<&Assignment>| {
            change(pairs.iter().copied(), Role::Replica, |pair| load(pair, false))
                + change(pairs, Role::Leader, |pair| load(pair, true) - load(pair, false))
        };
        let brokers = grouped(&self.pairs, |pair| usize::from(pair.broker));
        brokers.into_iter().map(|(broker, pairs)| (broker, added(pairs))).collect()
    }

    fn outside(&mut self, resource: Resource, band: impl Fn(usize) -> Option<Band>) -> Expression {
        let unit = self.unit(Goal::Load(resource));
        let mut total = Expression::default();
        for (broker, added) in self.load_changes(resource) {
            let Some(band) = band(broker) else { continue };
            let now = self.known.totals[broker].loads[resource.index()];
            let distance = self.milp.add(variable().min(0));
            self.milp.require((added.clone() - distance).leq((band.high - now) as f64 / unit));
            self.milp.require((added + distance).geq((band.low - now) as f64 / unit));
            total += distance - band.distance(now) as f64 / unit;
        }
        total
    }

    /// A partition's links are its RF less its replicas in the leader's zone. Its clients' depend on that zone alone.
    fn links(&mut self, unit: f64) -> Expression {
        let problem = self.problem;
        let mut total = Expression::default();
        for pairs in self.pairs.chunk_by(|a, b| a.partition == b.partition) {
            let (partition, list) = (pairs[0].partition, &self.known.lists[pairs[0].partition]);
            let weight = problem.objective.link_cost(partition) as f64 / unit;
            total += weight * (list.len() as i64 - problem.links(list, list[0])) as f64;
            let clients = |pair: &Assignment| {
                problem.objective.client_cost(partition, problem.zone(pair.broker))
            };
            total += change(pairs.iter().filter(|pair| clients(pair) > 0), Role::Leader, |pair| {
                clients(pair) as f64 / unit
            });
            for (zone, pairs) in grouped(pairs, |pair| problem.zone(pair.broker)) {
                let all = Band::new(pairs.len() as i64, pairs.len() as i64);
                let Band { low, high } = self.shapes.of(partition).map_or(all, |s| s.ranges[zone]);
                let led_here = sum(pairs.iter().copied(), Role::Leader);
                if low.max(1) >= high {
                    total -= weight * high as f64 * led_here;
                    continue;
                }
                let beside_leader = self.milp.add(variable().min(0));
                self.milp.require((high as f64 * led_here.clone()).geq(beside_leader));
                let held = sum(pairs, Role::Replica);
                self.milp.require((held + low as f64 * (led_here - 1)).geq(beside_leader));
                total -= weight * beside_leader;
            }
        }
        total
    }
}
