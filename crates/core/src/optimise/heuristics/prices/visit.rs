//! Moves one partition to its cheapest list at the current multipliers.

use super::{
    AllowedMoves,
    costs::{Costs, Vector},
    destinations::Destinations,
    lagrangian::Lagrangian,
    vector::{FORBIDDEN, dot, max, min},
};
use crate::{
    model::goal::Goal,
    objective::Role,
    optimise::{score::TopicCounts, tuning::prices::*},
    problem::{Broker, List, has},
};

/// How the sweeps of one round behave.
pub struct SweepOptions {
    /// The fixed cost of a change, in mean copies.
    pub change_cost: f32,
    /// By partition: whether the sweeps skip it. Empty if none is frozen.
    pub frozen: Vec<bool>,
    /// Whether two partitions of a topic may swap brokers, which takes time.
    pub swaps: bool,
}

/// The cost of one partition's replica on one broker.
#[derive(Clone, Copy)]
pub struct Placement {
    pub broker: Broker,
    pub rack: u16,
    zone: u16,
    /// The list's other replicas in the same zone, which would need no cross-zone link.
    neighbours: u16,
    pub follower: f32,
    /// The extra cost of leading, without the links to followers.
    leader_surcharge: f32,
    /// The part of `follower` that is the penalty for `piles`.
    pub pile: f32,
}

impl Placement {
    /// The extra cost of leading, less the cross-zone links that this leader saves.
    fn leading(&self, link: f32) -> f32 {
        self.leader_surcharge - link * f32::from(self.neighbours)
    }
}

pub struct Visitor<'s, 'a> {
    pub costs: &'a Costs<'a>,
    pub lagrangian: &'s mut Lagrangian<'a>,
    options: &'s SweepOptions,
    destinations: Destinations,
    counts: TopicCounts,
    /// By role: each broker's fair fraction of the current topic, and the topic's total.
    even: [(&'a [f64], f32); 2],
    /// The partition's list, its leader first, and then the brokers that it might move to.
    pub(super) placements: Vec<Placement>,
    /// The fixed costs of a copy and of an election.
    pub(super) copy_cost: f32,
    pub(super) election_cost: f32,
    /// The cost of a unit of `topics`, and the limit on that cost for one replica.
    topic_cost: f32,
    max_topic_cost: f32,
    random: fastrand::Rng,
}

impl<'s, 'a> Visitor<'s, 'a> {
    pub fn new(
        costs: &'a Costs,
        lagrangian: &'s mut Lagrangian<'a>,
        options: &'s SweepOptions,
        seed: u64,
    ) -> Self {
        let (problem, change_cost) = (costs.problem, options.change_cost);
        // Ranked below `moves`, `topics` only breaks ties, and must never justify a change.
        let (topic_cost, max_topic_cost) = match costs.topic {
            Some(cost) => (cost, FORBIDDEN),
            None if problem.has_goal(Goal::Topics) => {
                (change_cost * TOPIC_COST, change_cost * MAX_TOPIC_SHARE)
            }
            None => (0.0, 0.0),
        };
        Self {
            costs,
            lagrangian,
            options,
            destinations: Destinations::new(costs),
            counts: TopicCounts::new(problem),
            even: Default::default(),
            placements: Vec::new(),
            copy_cost: change_cost,
            election_cost: costs.election.unwrap_or(change_cost),
            topic_cost,
            max_topic_cost,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn update_destinations(&mut self) {
        self.destinations.update(self.lagrangian, self.costs.problem.brokers(), &mut self.random);
    }

    pub fn start_topic(&mut self, topic: usize, lists: &[List]) {
        let problem = self.costs.problem;
        self.counts.count(problem, topic, lists);
        let ([held, led], size) =
            (&problem.objective.class_of(topic).topic_parts, self.counts.size);
        self.even = [(held, size.replicas as f32), (led, size.partitions as f32)];
    }

    pub fn is_free(&self, partition: usize) -> bool {
        !self.costs.problem.partitions[partition].is_pinned()
            && self.options.frozen.get(partition) != Some(&true)
    }

    /// Visits the topic's partition `at`. `lists` are the topic's, and start at partition `first`.
    pub fn visit(&mut self, first: usize, at: usize, lists: &mut [List]) {
        let (partition, list) = (first + at, lists[at].as_mut_slice());
        let (rf, link) = (list.len(), self.costs.weights[partition].link);
        self.placements.clear();
        for (at, &broker) in list.iter().enumerate() {
            self.add_placement(partition, broker, Some(at == 0));
        }
        self.count_neighbours(rf, rf);
        let crosses_racks = self.add_destinations(partition, list);
        for _ in 0..rf.min(self.placements.len() - rf).min(MAX_REPLACEMENTS) {
            if crosses_racks {
                self.count_neighbours(rf, self.placements.len());
            }
            let Some((out, into)) = self.best_replacement(partition, rf, crosses_racks) else {
                break;
            };
            self.placements.swap(out, into);
            self.count_neighbours(rf, rf);
        }
        let (leader, _) = cheapest_leaders(&self.placements[..rf], link);
        self.placements.swap(0, leader);
        if self.placements.iter().zip(&*list).any(|(p, &broker)| p.broker != broker) {
            self.account(partition, list, -1);
            list.iter_mut().zip(&self.placements).for_each(|(broker, p)| *broker = p.broker);
            self.account(partition, list, 1);
        }
        if self.options.swaps {
            self.swap_past_pile(first, at, lists);
        }
    }

    /// Adds a list to the loads and the topic's counts, or with `times` of -1 takes it away.
    pub(super) fn account(&mut self, partition: usize, list: &[Broker], times: i32) {
        self.counts.add(list, times);
        for (at, &broker) in list.iter().enumerate() {
            self.lagrangian.add(
                broker.into(),
                &self.costs.weight(partition, broker, at == 0),
                times as f32,
            );
        }
    }

    /// Sets `neighbours` in the first `counted` placements. The first `rf` are the list.
    fn count_neighbours(&mut self, rf: usize, counted: usize) {
        for at in 0..counted {
            let zone = self.placements[at].zone;
            let in_zone = self.placements[..rf].iter().filter(|p| p.zone == zone).count();
            self.placements[at].neighbours = (in_zone - usize::from(at < rf)) as u16;
        }
    }

    /// Adds the brokers that the partition has left, and a few that it could be copied to. Returns
    /// whether a replica may change rack.
    fn add_destinations(&mut self, partition: usize, list: &[Broker]) -> bool {
        let (costs, problem) = (self.costs, self.costs.problem);
        let (constraints, weights) = (&problem.partitions[partition], &costs.weights[partition]);
        if costs.allowed == AllowedMoves::Reorder || constraints.has_fixed_set() {
            return false;
        }
        let is_spread = self.placements.iter().all(|p| p.neighbours == 0);
        let is_best = costs.keeps_racks
            && (is_spread || problem.violations(list) <= problem.min_violations(partition));
        let crosses_racks =
            !(is_best && costs.racks_are_fixed[usize::from(constraints.class)][list.len()]);
        for &broker in constraints.current.iter().filter(|&&broker| !has(list, broker)) {
            self.add_placement(partition, broker, None);
        }
        if !constraints.may_add {
            return crosses_racks;
        }
        let leading = cheapest_leaders(&self.placements[..list.len()], weights.link).1;
        let highest_cost =
            self.placements[..list.len()].iter().fold(f32::MIN, |most, p| max(most, p.follower));
        for at in 0..list.len() + usize::from(crosses_racks) {
            let placement = self.placements[..list.len()].get(at).copied();
            let rack = placement.map(|p| usize::from(p.rack));
            // Costs are convex, so the rack's lowest slopes give a lower bound on the cost of a
            // copy.
            let slopes = self.destinations.lowest_slopes(constraints.class, rack);
            let (following, all) = (dot(slopes, &weights.follower), dot(slopes, &weights.leader));
            let saved = weights.link * f32::from(placement.map_or(0, |p| p.neighbours));
            let as_leader = all - saved + self.election_cost - self.max_topic_cost - leading[0];
            let least =
                weights.copy + self.copy_cost - self.max_topic_cost + min(following, as_leader);
            let may_gain = match placement {
                Some(placement) => {
                    least < placement.follower
                        && !constraints.must_keep().contains(&placement.broker)
                }
                None => least < highest_cost || !(is_best && is_spread),
            };
            if !may_gain {
                continue;
            }
            for index in self.destinations.sample(constraints.class, rack, &mut self.random) {
                let broker = self.destinations.get(constraints.class, rack, index);
                if self.placements.iter().all(|p| p.broker != broker) {
                    self.add_placement(partition, broker, None);
                }
            }
        }
        crosses_racks
    }

    /// `leads_now` is `None` for a broker that is not in the list.
    fn add_placement(&mut self, partition: usize, broker: Broker, leads_now: Option<bool>) {
        let (costs, problem, at) = (self.costs, self.costs.problem, usize::from(broker));
        let (constraints, weights) = (&problem.partitions[partition], &costs.weights[partition]);
        let is_copy = !constraints.is_on(broker);
        let own = if is_copy { None } else { costs.own_weights(partition, broker) };
        let (follower, leader): (&Vector, &Vector) = match &own {
            Some([follower, leader]) => (follower, leader),
            None => (&weights.follower, &weights.leader),
        };
        let held = leads_now.map(|leads| if leads { leader } else { follower });
        let violations = match held {
            Some(weight) => self.lagrangian.without(at, weight),
            None => *self.lagrangian.violations(at),
        };
        let cost = |weight| {
            self.lagrangian.cost(&violations, weight)
                + self.lagrangian.cost_above_peaks(at, held, weight)
        };
        let (following, leading) = (cost(follower), cost(leader));

        let on = self.counts.on[at];
        let replicas = on.replicas - i32::from(leads_now.is_some());
        let leaders = on.leaders - i32::from(leads_now == Some(true));
        // A pile limit is never below 2, or below today's count.
        let is_pile = replicas >= on.today.max(2)
            && costs.pile > 0.0
            && i64::from(replicas) >= self.counts.size.pile_limit(problem, at, on.today);
        let pile = if is_pile { costs.pile * max(weights.copy, 1.0) } else { 0.0 };
        let copy = if is_copy { weights.copy + self.copy_cost } else { 0.0 };
        let election = if broker == constraints.old_leader { 0.0 } else { self.election_cost };
        let barred = if problem.may_lead(partition, broker) { 0.0 } else { FORBIDDEN };
        let clients = problem.objective.client_cost(partition, problem.zone(broker)) as f32;
        self.placements.push(Placement {
            broker,
            rack: problem.rack(broker) as u16,
            zone: problem.zone(broker) as u16,
            neighbours: 0,
            follower: following + copy + pile + self.topic_cost(Role::Replica, at, replicas),
            leader_surcharge: leading - following
                + election
                + barred
                + clients * costs.client_link
                + self.topic_cost(Role::Leader, at, leaders),
            pile,
        });
    }

    /// The marginal cost in `topics` on a broker that has `count` of the topic.
    fn topic_cost(&self, role: Role, broker: usize, count: i32) -> f32 {
        let (problem, (parts, total)) = (self.costs.problem, self.even[role as usize]);
        let marginal = match problem.objective.topic_tolerance {
            0 => 2.0 * (count as f32 + 0.5 - total * parts[broker] as f32),
            _ => self.counts.size.curve(problem, role, broker).marginal(count.into()) as f32,
        };
        let limit = self.max_topic_cost;
        max(min(self.topic_cost * marginal, limit), -limit)
    }

    /// The positions, inside and outside the list, of the two placements whose exchange gains most, if
    /// any gains.
    fn best_replacement(
        &self,
        partition: usize,
        rf: usize,
        crosses_racks: bool,
    ) -> Option<(usize, usize)> {
        let (must_keep, link) = (
            self.costs.problem.partitions[partition].must_keep(),
            self.costs.weights[partition].link,
        );
        let has_zones = self.costs.problem.objective.topology.zone_pair_cost > 0;
        let (list, others) = self.placements.split_at(rf);
        let (leader, leading) = cheapest_leaders(list, link);
        let (mut best, mut best_change) = (None, -MIN_GAIN * self.copy_cost);
        for (out, leaving) in
            list.iter().enumerate().filter(|(_, p)| !must_keep.contains(&p.broker))
        {
            for (into, arriving) in others.iter().enumerate() {
                let following = arriving.follower - leaving.follower;
                let led = if arriving.rack == leaving.rack {
                    let arriving = Placement { neighbours: leaving.neighbours, ..*arriving };
                    min(leading[usize::from(out == leader)], arriving.leading(link))
                } else {
                    // Two quick tests rule out most moves to another rack.
                    let neighbours = arriving.neighbours
                        - u16::from(crosses_racks && arriving.zone == leaving.zone);
                    let is_barred = !crosses_racks
                        || (self.costs.keeps_racks && neighbours > leaving.neighbours);
                    let cannot_gain = || {
                        !has_zones
                            && neighbours >= leaving.neighbours
                            && following + min(-link, arriving.leading(link) - leading[0])
                                >= best_change
                    };
                    let cost = (!is_barred && !cannot_gain())
                        .then(|| self.across_racks(partition, list, out, arriving));
                    let Some(cost) = cost.flatten() else { continue };
                    cost
                };
                let change = following + (led - leading[0]);
                if change < best_change {
                    (best, best_change) = (Some((out, rf + into)), change);
                }
            }
        }
        best
    }

    /// The cost of leading and of rack violations once `arriving`, from another rack, has replaced
    /// the replica at `out`. `None` if the rack rule forbids the move.
    fn across_racks(
        &self,
        partition: usize,
        list: &[Placement],
        out: usize,
        arriving: &Placement,
    ) -> Option<f32> {
        let (costs, problem, leaving) = (self.costs, self.costs.problem, &list[out]);
        let (weights, zone_pair) =
            (&costs.weights[partition], problem.objective.topology.zone_pair_cost);
        let (mut added, mut neighbours, mut leading) = (0, 0, FORBIDDEN);
        for other in list.iter().filter(|other| other.broker != leaving.broker) {
            let in_zone =
                i64::from(other.zone == arriving.zone) - i64::from(other.zone == leaving.zone);
            added += i64::from(other.rack == arriving.rack) - i64::from(other.rack == leaving.rack)
                + zone_pair * in_zone;
            neighbours += u16::from(other.zone == arriving.zone);
            leading = min(leading, other.leading(weights.link) - weights.link * in_zone as f32);
        }
        let is_over_limit = || {
            let today = (costs.allowed == AllowedMoves::KeepCoverage)
                .then(|| problem.violations(&problem.today[partition]));
            let brokers: List = list.iter().map(|p| p.broker).collect();
            let limit = problem.max_violations.get(partition).copied().or(today);
            limit.is_some_and(|limit| problem.violations(&brokers) + added > limit)
        };
        if added > 0 && (costs.keeps_racks || is_over_limit()) {
            return None;
        }
        let leading = min(leading, Placement { neighbours, ..*arriving }.leading(weights.link));
        Some(leading + added as f32 * costs.violation * max(weights.copy, 1.0))
    }
}

/// The position of the cheapest leader, and the costs of the cheapest and second cheapest.
fn cheapest_leaders(list: &[Placement], link: f32) -> (usize, [f32; 2]) {
    let (mut leader, mut costs) = (0, [f32::MAX; 2]);
    for (at, placement) in list.iter().enumerate() {
        let cost = placement.leading(link);
        (leader, costs) = if cost < costs[0] {
            (at, [cost, costs[0]])
        } else {
            (leader, [costs[0], min(cost, costs[1])])
        };
    }
    (leader, costs)
}
