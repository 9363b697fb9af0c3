//! One partition taking the list that costs it least at today's prices.

use super::{
    Freedom,
    costs::{Costs, Vector},
    destinations::Destinations,
    rows::Rows,
    vector::{dot, max, min},
};
use crate::{
    model::goal::Goal,
    objective::Role,
    optimise::{score::TopicCounts, tuning::prices::*},
    problem::{Broker, List, has},
};

/// What leading costs on a broker that may not lead: more than anything, and still safe to add to.
pub const BARRED: f32 = 1e30;

/// How the sweeps of one round behave.
pub struct Style {
    /// What a change costs beside its bytes, in mean copies.
    pub change_cost: f32,
    /// By partition: whether it stays as it is. Empty if none does.
    pub frozen: Vec<bool>,
    /// Whether two partitions of a topic may swap brokers, which takes time.
    pub swaps: bool,
}

/// What one partition would pay on one broker.
#[derive(Clone, Copy)]
pub struct Place {
    pub broker: Broker,
    pub rack: u16,
    zone: u16,
    /// How many other places of the list are in its zone, and so would need no link.
    neighbours: u16,
    pub follower: f32,
    /// What leading adds to that, links aside.
    premium: f32,
    /// The part of `follower` that is for piling up the topic there.
    pub pile: f32,
}

impl Place {
    /// What leading adds, counted from one link for each follower.
    #[inline(always)]
    fn leading(&self, link: f32) -> f32 {
        self.premium - link * f32::from(self.neighbours)
    }
}

pub struct Visitor<'s, 'a> {
    pub costs: &'a Costs<'a>,
    pub rows: &'s mut Rows<'a>,
    style: &'s Style,
    destinations: Destinations,
    counts: TopicCounts,
    /// By role: each broker's even part of the topic at hand, and the topic's total.
    even: [(&'a [f64], f32); 2],
    /// The partition's list, its leader first, and then the brokers that it might move to.
    pub(super) places: Vec<Place>,
    /// What a copy costs beside its bytes, and what an election costs.
    pub(super) copy_cost: f32,
    pub(super) election_cost: f32,
    /// What a unit of `topics` costs, and the most that it may add or save.
    topic_cost: f32,
    max_topic_cost: f32,
    random: fastrand::Rng,
}

impl<'s, 'a> Visitor<'s, 'a> {
    pub fn new(costs: &'a Costs, rows: &'s mut Rows<'a>, style: &'s Style, seed: u64) -> Self {
        let (problem, change_cost) = (costs.problem, style.change_cost);
        // Below `moves`, evenness only breaks ties: no gain in it may pay for a change.
        let (topic_cost, max_topic_cost) = match costs.topic {
            Some(cost) => (cost, BARRED),
            None if problem.has_goal(Goal::Topics) => {
                (change_cost * TOPIC_COST, change_cost * MAX_TOPIC_SHARE)
            }
            None => (0.0, 0.0),
        };
        Self {
            costs,
            rows,
            style,
            destinations: Destinations::new(costs),
            counts: TopicCounts::new(problem),
            even: Default::default(),
            places: Vec::new(),
            copy_cost: change_cost,
            election_cost: costs.election.unwrap_or(change_cost),
            topic_cost,
            max_topic_cost,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn update_destinations(&mut self) {
        self.destinations.update(self.rows, self.costs.problem.brokers(), &mut self.random);
    }

    pub fn start_topic(&mut self, topic: usize, lists: &[List]) {
        let problem = self.costs.problem;
        self.counts.count(problem, topic, lists);
        let ([held, led], size) =
            (&problem.objective.class_of(topic).topic_parts, self.counts.size);
        self.even = [(held, size.replicas as f32), (led, size.partitions as f32)];
    }

    #[inline]
    pub fn is_free(&self, partition: usize) -> bool {
        !self.costs.problem.partitions[partition].is_pinned()
            && self.style.frozen.get(partition) != Some(&true)
    }

    /// Visits the topic's partition `at`. `lists` are the topic's, and start at partition `first`.
    pub fn visit(&mut self, first: usize, at: usize, lists: &mut [List]) {
        let (partition, list) = (first + at, lists[at].as_mut_slice());
        let (rf, link) = (list.len(), self.costs.weights[partition].link);
        self.places.clear();
        for (at, &broker) in list.iter().enumerate() {
            self.add_place(partition, broker, Some(at == 0));
        }
        self.count_neighbours(rf, rf);
        let crosses_racks = self.add_destinations(partition, list);
        for _ in 0..rf.min(self.places.len() - rf).min(MAX_REPLACEMENTS) {
            if crosses_racks {
                self.count_neighbours(rf, self.places.len());
            }
            let Some((out, into)) = self.best_replacement(partition, rf, crosses_racks) else {
                break;
            };
            self.places.swap(out, into);
            self.count_neighbours(rf, rf);
        }
        let (leader, _) = cheapest_leaders(&self.places[..rf], link);
        self.places.swap(0, leader);
        if self.places.iter().zip(&*list).any(|(place, &broker)| place.broker != broker) {
            self.account(partition, list, -1);
            list.iter_mut().zip(&self.places).for_each(|(broker, place)| *broker = place.broker);
            self.account(partition, list, 1);
        }
        if self.style.swaps {
            self.swap_past_pile(first, at, lists);
        }
    }

    /// Adds a list to the loads and the topic's counts, or with `times` of -1 takes it away.
    pub(super) fn account(&mut self, partition: usize, list: &[Broker], times: i32) {
        self.counts.add(list, times);
        for (at, &broker) in list.iter().enumerate() {
            self.rows.add(
                broker.into(),
                &self.costs.weight(partition, broker, at == 0),
                times as f32,
            );
        }
    }

    /// For the first `counted` places, of which `rf` are the list.
    #[inline(always)]
    fn count_neighbours(&mut self, rf: usize, counted: usize) {
        for at in 0..counted {
            let zone = self.places[at].zone;
            let in_zone = self.places[..rf].iter().filter(|place| place.zone == zone).count();
            self.places[at].neighbours = (in_zone - usize::from(at < rf)) as u16;
        }
    }

    /// Adds the brokers that the partition has left, and a few that it could be copied to. Returns
    /// whether a replica may change rack.
    fn add_destinations(&mut self, partition: usize, list: &[Broker]) -> bool {
        let (costs, problem) = (self.costs, self.costs.problem);
        let (constraints, weights) = (&problem.partitions[partition], &costs.weights[partition]);
        if costs.freedom == Freedom::Reorder || constraints.has_fixed_set() {
            return false;
        }
        let is_spread = self.places.iter().all(|place| place.neighbours == 0);
        let is_best = costs.keeps_racks
            && (is_spread || problem.violations(list) <= problem.min_violations(partition));
        let crosses_racks =
            !(is_best && costs.racks_are_fixed[usize::from(constraints.class)][list.len()]);
        for &broker in constraints.current.iter().filter(|&&broker| !has(list, broker)) {
            self.add_place(partition, broker, None);
        }
        if !constraints.may_add {
            return crosses_racks;
        }
        let leading = cheapest_leaders(&self.places[..list.len()], weights.link).1;
        let dearest = self.places[..list.len()]
            .iter()
            .fold(f32::MIN, |most, place| max(most, place.follower));
        for at in 0..list.len() + usize::from(crosses_racks) {
            let place = self.places[..list.len()].get(at).copied();
            let rack = place.map(|place| usize::from(place.rack));
            // Costs are convex, so the lowest slopes there say the least that a copy could cost.
            let slopes = self.destinations.lowest_slopes(constraints.class, rack);
            let (following, all) = (dot(slopes, &weights.follower), dot(slopes, &weights.leader));
            let saved = weights.link * f32::from(place.map_or(0, |place| place.neighbours));
            let as_leader = all - saved + self.election_cost - self.max_topic_cost - leading[0];
            let least =
                weights.copy + self.copy_cost - self.max_topic_cost + min(following, as_leader);
            let may_gain = match place {
                Some(place) => {
                    least < place.follower && !constraints.must_keep().contains(&place.broker)
                }
                None => least < dearest || !(is_best && is_spread),
            };
            if !may_gain {
                continue;
            }
            for index in self.destinations.some(constraints.class, rack, &mut self.random) {
                let broker = self.destinations.get(constraints.class, rack, index);
                if self.places.iter().all(|place| place.broker != broker) {
                    self.add_place(partition, broker, None);
                }
            }
        }
        crosses_racks
    }

    /// `leads_now` is `None` for a broker that is not in the list.
    #[inline(always)]
    fn add_place(&mut self, partition: usize, broker: Broker, leads_now: Option<bool>) {
        let (costs, problem, at) = (self.costs, self.costs.problem, usize::from(broker));
        let (constraints, weights) = (&problem.partitions[partition], &costs.weights[partition]);
        let is_copy = !constraints.is_on(broker);
        let own = if is_copy { None } else { costs.own_weights(partition, broker) };
        let (follower, leader): (&Vector, &Vector) = match &own {
            Some([follower, leader]) => (follower, leader),
            None => (&weights.follower, &weights.leader),
        };
        let edges = match leads_now {
            Some(leads) => self.rows.without(at, if leads { leader } else { follower }),
            None => *self.rows.edges(at),
        };
        let (following, leading) =
            (self.rows.cost(&edges, follower), self.rows.cost(&edges, leader));

        let on = self.counts.on[at];
        let replicas = on.replicas - i32::from(leads_now.is_some());
        let leaders = on.leaders - i32::from(leads_now == Some(true));
        // No limit on piles is below 2, or below today's count.
        let is_pile = replicas >= on.today.max(2)
            && costs.pile > 0.0
            && i64::from(replicas) >= self.counts.size.pile_limit(problem, at, on.today);
        let pile = if is_pile { costs.pile * max(weights.copy, 1.0) } else { 0.0 };
        let copy = if is_copy { weights.copy + self.copy_cost } else { 0.0 };
        let election = if broker == constraints.old_leader { 0.0 } else { self.election_cost };
        let barred = if problem.may_lead(partition, broker) { 0.0 } else { BARRED };
        self.places.push(Place {
            broker,
            rack: problem.rack(broker) as u16,
            zone: problem.zone(broker) as u16,
            neighbours: 0,
            follower: following + copy + pile + self.topic_cost(Role::Replica, at, replicas),
            premium: leading - following
                + election
                + barred
                + self.topic_cost(Role::Leader, at, leaders),
            pile,
        });
    }

    /// The cost of one more of the topic on a broker that has `count`, measured from an even share.
    #[inline(always)]
    fn topic_cost(&self, role: Role, broker: usize, count: i32) -> f32 {
        let (problem, (parts, total)) = (self.costs.problem, self.even[role as usize]);
        let marginal = match problem.objective.topic_tolerance {
            0 => 2.0 * (count as f32 + 0.5 - total * parts[broker] as f32),
            _ => self.counts.size.curve(problem, role, broker).marginal(count.into()) as f32,
        };
        let limit = self.max_topic_cost;
        max(min(self.topic_cost * marginal, limit), -limit)
    }

    /// The place in the list and the one outside it whose exchange gains most, if any gains.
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
        let (list, others) = self.places.split_at(rf);
        let (leader, leading) = cheapest_leaders(list, link);
        let (mut best, mut best_change) = (None, -MIN_GAIN * self.copy_cost);
        for (out, leaving) in
            list.iter().enumerate().filter(|(_, place)| !must_keep.contains(&place.broker))
        {
            for (into, arriving) in others.iter().enumerate() {
                let following = arriving.follower - leaving.follower;
                let led = if arriving.rack == leaving.rack {
                    let arriving = Place { neighbours: leaving.neighbours, ..*arriving };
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

    /// What leading and rack violations cost once `arriving`, from another rack, has replaced the
    /// place at `out`. `None` if the rack rule forbids that.
    fn across_racks(
        &self,
        partition: usize,
        list: &[Place],
        out: usize,
        arriving: &Place,
    ) -> Option<f32> {
        let (costs, problem, leaving) = (self.costs, self.costs.problem, &list[out]);
        let (weights, zone_pair) =
            (&costs.weights[partition], problem.objective.topology.zone_pair_cost);
        let (mut added, mut neighbours, mut leading) = (0, 0, BARRED);
        for other in list.iter().filter(|other| other.broker != leaving.broker) {
            let in_zone =
                i64::from(other.zone == arriving.zone) - i64::from(other.zone == leaving.zone);
            added += i64::from(other.rack == arriving.rack) - i64::from(other.rack == leaving.rack)
                + zone_pair * in_zone;
            neighbours += u16::from(other.zone == arriving.zone);
            leading = min(leading, other.leading(weights.link) - weights.link * in_zone as f32);
        }
        let is_over_limit = || {
            let today = (costs.freedom == Freedom::KeepCoverage)
                .then(|| problem.violations(&problem.today[partition]));
            let brokers: List = list.iter().map(|place| place.broker).collect();
            let limit = problem.max_violations.get(partition).copied().or(today);
            limit.is_some_and(|limit| problem.violations(&brokers) + added > limit)
        };
        if added > 0 && (costs.keeps_racks || is_over_limit()) {
            return None;
        }
        let leading = min(leading, Place { neighbours, ..*arriving }.leading(weights.link));
        Some(leading + added as f32 * costs.violation * max(weights.copy, 1.0))
    }
}

/// The place that leads most cheaply, what that costs, and what the next cheapest would.
#[inline(always)]
fn cheapest_leaders(list: &[Place], link: f32) -> (usize, [f32; 2]) {
    let (mut leader, mut costs) = (0, [f32::MAX; 2]);
    for (at, place) in list.iter().enumerate() {
        let cost = place.leading(link);
        (leader, costs) = if cost < costs[0] {
            (at, [cost, costs[0]])
        } else {
            (leader, [costs[0], min(cost, costs[1])])
        };
    }
    (leader, costs)
}
