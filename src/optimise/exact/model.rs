//! The joint integer model: one yes-or-no for each partition and broker that it may be on, and one
//! for each that may lead it. Partitions outside the chosen part stay as they are.
//!
//! A convex cost is written as one variable from 0 to 1 for each further unit, at that unit's
//! marginal cost. The cheap units fill first by themselves, and the linear relaxation stays tight.

use std::collections::BTreeMap;

use good_lp::{Expression, Variable, variable};
use itertools::Itertools;

use super::milp::{Milp, Solved, leeway};
use crate::{
    model::goal::Goal,
    objective::Shares,
    optimise::{
        Candidate,
        bounds::zones::Shapes,
        curve::Curve,
        problem::{Broker, List, Problem, promote},
        standing::Load,
    },
};

/// Some partitions, and the brokers that they may be copied to.
pub struct Part {
    pub partitions: Vec<usize>,
    pub brokers: Vec<Broker>,
}

impl Part {
    pub fn whole(problem: &Problem) -> Self {
        let open = problem.partitions.iter().positions(|freedom| !freedom.is_pinned());
        Self { partitions: open.collect(), brokers: problem.receivers().collect() }
    }
}

/// One partition on one broker.
struct Seat {
    partition: usize,
    broker: Broker,
    holds: Variable,
    leads: Option<Variable>,
    holds_now: bool,
    leads_now: bool,
}

/// Which of a seat's two variables is meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Holds,
    Leads,
}

impl Seat {
    /// The variable, and its value in the known plan.
    fn of(&self, role: Role) -> Option<(Variable, i64)> {
        match role {
            Role::Holds => Some((self.holds, self.holds_now.into())),
            Role::Leads => Some((self.leads?, self.leads_now.into())),
        }
    }
}

/// Every goal is written as its change from the known plan.
pub struct Model<'a> {
    problem: &'a Problem<'a>,
    known: &'a Candidate,
    shapes: &'a Shapes,
    seats: Vec<Seat>,
    pub milp: Milp,
    /// Bytes and rates are counted in these, to keep coefficients near 1.
    byte_unit: f64,
    rate_unit: f64,
}

impl<'a> Model<'a> {
    pub fn new(
        problem: &'a Problem,
        known: &'a Candidate,
        shapes: &'a Shapes,
        part: &Part,
    ) -> Self {
        let mut milp = Milp::default();
        let mut seats = Vec::new();
        for &partition in &part.partitions {
            let (freedom, list) = (&problem.partitions[partition], &known.lists[partition]);
            let strangers = part
                .brokers
                .iter()
                .filter(|&&broker| !freedom.is_rigid() && problem.may_hold(partition, broker));
            for &broker in list.iter().chain(&freedom.holders).chain(strangers).sorted().dedup() {
                let (holds_now, leads_now) = (list.contains(&broker), list[0] == broker);
                let holds = milp.add_choice(holds_now);
                let leads = problem.may_lead(partition, broker).then(|| milp.add_choice(leads_now));
                if let Some(leads) = leads {
                    milp.require((leads - holds).leq(0));
                }
                if freedom.must_keep().contains(&broker) {
                    milp.require(Expression::from(holds).eq(1));
                }
                seats.push(Seat { partition, broker, holds, leads, holds_now, leads_now });
            }
        }
        let byte_unit = unit(part.partitions.iter().map(|&p| problem.objective.copy_cost(p)));
        let rate_unit = unit(part.partitions.iter().map(|&p| problem.objective.link_cost(p)));
        let mut model = Self { problem, known, shapes, seats, milp, byte_unit, rate_unit };
        model.require_valid_lists();
        model.require_limits();
        model
    }

    fn require_valid_lists(&mut self) {
        for seats in self.seats.chunk_by(|a, b| a.partition == b.partition) {
            let partition = seats[0].partition;
            self.milp.require(sum(seats, Role::Holds).eq(self.problem.partitions[partition].rf));
            self.milp.require(sum(seats, Role::Leads).eq(1));
            let Some(shape) = self.shapes.of(partition) else { continue };
            for (zone, seats) in grouped(seats, |seat| self.problem.zone(seat.broker)) {
                let (least, most) = shape.spans[zone];
                self.milp.require(sum(seats.iter().copied(), Role::Holds).geq(least as f64));
                self.milp.require(sum(seats, Role::Holds).leq(most as f64));
            }
        }
    }

    fn require_limits(&mut self) {
        let (problem, copied) = (self.problem, self.known.standing.copying);
        if problem.budget.replicas < i64::MAX {
            self.milp.require(
                self.copies(|_| 1.0).leq((problem.budget.replicas - copied.replicas) as f64),
            );
        }
        if problem.budget.bytes < i64::MAX {
            let bytes = self.copies(|partition| problem.size(partition) as f64 / self.byte_unit);
            self.milp.require(bytes.leq(
                (problem.budget.bytes - copied.bytes) as f64 / self.byte_unit
                    + leeway(self.byte_unit),
            ));
        }
        for (broker, seats) in grouped(&self.seats, |seat| usize::from(seat.broker)) {
            if let Some(limit) = problem.disk_limits[broker] {
                let added = change(seats, Role::Holds, |seat| {
                    problem.size(seat.partition) as f64 / self.byte_unit
                });
                self.milp.require(added.leq(
                    (limit - self.known.loads[broker].bytes) as f64 / self.byte_unit
                        + leeway(self.byte_unit),
                ));
            }
        }
    }

    fn copies(&self, weight: impl Fn(usize) -> f64) -> Expression {
        let copies = self
            .seats
            .iter()
            .filter(|seat| !self.problem.partitions[seat.partition].holds(seat.broker));
        change(copies, Role::Holds, |seat| weight(seat.partition))
    }

    /// How many of the goal's own units make 1 of [`Self::change_in`].
    pub fn unit(&self, goal: Goal) -> f64 {
        match goal {
            Goal::DISK | Goal::Moves => self.byte_unit,
            Goal::TRAFFIC | Goal::Links => self.rate_unit,
            _ => 1.0,
        }
    }

    /// Valid to minimise or to cap from above.
    pub fn change_in(&mut self, goal: Goal) -> Expression {
        let problem = self.problem;
        let objective = problem.objective;
        match goal {
            Goal::Racks => {
                self.crowding(|broker| problem.rack(broker), 1)
                    + self
                        .crowding(|broker| problem.zone(broker), objective.topology.zone_pair_cost)
            }
            Goal::Leaders => {
                self.counts(Role::Leads, &problem.leader_curves(), |load| load.leaders)
            }
            Goal::Replicas => {
                self.counts(Role::Holds, &problem.replica_curves(), |load| load.replicas)
            }
            Goal::DISK => self.outside(
                goal,
                Role::Holds,
                objective.shares(Goal::DISK),
                |p| problem.size(p),
                |load| load.bytes,
            ),
            Goal::TRAFFIC => self.outside(
                goal,
                Role::Leads,
                objective.shares(Goal::TRAFFIC),
                |p| problem.rate(p),
                |load| load.rate,
            ),
            Goal::Links => self.links(),
            Goal::Fill | Goal::Piles | Goal::Copies | Goal::Load(_) => Expression::default(),
            Goal::Moves => {
                self.copies(|partition| objective.copy_cost(partition) as f64 / self.byte_unit)
            }
            Goal::Topics => self.topics(Role::Holds) + self.topics(Role::Leads),
            Goal::Elections => {
                let unelected = self
                    .seats
                    .iter()
                    .filter(|seat| seat.broker == problem.partitions[seat.partition].old_leader);
                change(unelected, Role::Leads, |_| -1.0)
            }
        }
    }

    fn crowding(&mut self, place: impl Fn(Broker) -> usize, weight: i64) -> Expression {
        let mut total = Expression::default();
        for ((partition, _), seats) in
            grouped(&self.seats, |seat| (seat.partition, place(seat.broker)))
        {
            let now = seats.iter().filter(|seat| seat.holds_now).count() as i64;
            let most = seats.len().min(self.problem.partitions[partition].rf.into());
            if weight > 0 && most > 1 {
                total += convex(&mut self.milp, &seats, Role::Holds, now, most, |count| {
                    weight * count * (count - 1) / 2
                });
            }
        }
        total
    }

    fn counts(&mut self, role: Role, curves: &[Curve], count: fn(&Load) -> i64) -> Expression {
        // The counts have a fixed sum, so taking one slope off them all only makes the numbers smaller.
        let slopes = self
            .seats
            .iter()
            .map(|seat| usize::from(seat.broker))
            .map(|b| curves[b].marginal(count(&self.known.loads[b])));
        let base = slopes.min().unwrap_or(0);
        let mut total = Expression::default();
        for (broker, seats) in grouped(&self.seats, |seat| usize::from(seat.broker)) {
            let now = count(&self.known.loads[broker]);
            total += convex(&mut self.milp, &seats, role, now, seats.len(), |count| {
                curves[broker].cost(count) - base * count
            });
        }
        total
    }

    fn topics(&mut self, role: Role) -> Expression {
        let problem = self.problem;
        let mut total = Expression::default();
        for ((topic, broker), seats) in
            grouped(&self.seats, |seat| (problem.topic_of(seat.partition), seat.broker))
        {
            let counts = |list: &&List| {
                if role == Role::Leads { list[0] == broker } else { list.contains(&broker) }
            };
            let now = self.known.lists[problem.topics[topic].clone()].iter().filter(counts).count()
                as i64;
            total += convex(&mut self.milp, &seats, role, now, seats.len(), |count| {
                problem.topic_curve(broker.into()).cost(count)
            });
        }
        total
    }

    fn outside(
        &mut self,
        goal: Goal,
        role: Role,
        shares: Option<&Shares>,
        weight: impl Fn(usize) -> i64,
        load: fn(&Load) -> i64,
    ) -> Expression {
        let unit = self.unit(goal);
        let mut total = Expression::default();
        for (broker, seats) in grouped(&self.seats, |seat| usize::from(seat.broker)) {
            let Some(band) = shares
                .filter(|_| self.problem.objective.staying[broker])
                .map(|shares| shares.bands[broker])
            else {
                continue;
            };
            let now = load(&self.known.loads[broker]);
            let added = change(seats, role, |seat| weight(seat.partition) as f64 / unit);
            let distance = self.milp.add(variable().min(0));
            self.milp.require((added.clone() - distance).leq((band.high - now) as f64 / unit));
            self.milp.require((added + distance).geq((band.low - now) as f64 / unit));
            total += distance - band.distance(now) as f64 / unit;
        }
        total
    }

    /// A partition's links are its RF less its replicas in the leader's zone.
    fn links(&mut self) -> Expression {
        let problem = self.problem;
        let mut total = Expression::default();
        for seats in self.seats.chunk_by(|a, b| a.partition == b.partition) {
            let (partition, list) = (seats[0].partition, &self.known.lists[seats[0].partition]);
            let weight = problem.objective.link_cost(partition) as f64 / self.rate_unit;
            total += weight * (list.len() as i64 - problem.links(list, list[0])) as f64;
            for (zone, seats) in grouped(seats, |seat| problem.zone(seat.broker)) {
                let (least, most) = self
                    .shapes
                    .of(partition)
                    .map_or((seats.len() as i64, seats.len() as i64), |shape| shape.spans[zone]);
                let led_here = sum(seats.iter().copied(), Role::Leads);
                if least.max(1) >= most {
                    total -= weight * most as f64 * led_here;
                    continue;
                }
                let beside_leader = self.milp.add(variable().min(0));
                self.milp.require((most as f64 * led_here.clone()).geq(beside_leader));
                self.milp.require(
                    (sum(seats, Role::Holds) + least as f64 * (led_here - 1)).geq(beside_leader),
                );
                total -= weight * beside_leader;
            }
        }
        total
    }

    /// Solves for `objective`, and returns the solution's lists, if any, with the solver's verdict.
    pub fn solve(self, solve: impl FnOnce(Milp) -> Solved) -> (Option<Vec<List>>, Solved) {
        let solved = solve(self.milp);
        let is_taken = |variable: Variable| solved.value(variable).is_some_and(|value| value > 0.5);
        let mut lists = self.known.lists.clone();
        for seats in self.seats.chunk_by(|a, b| a.partition == b.partition) {
            let mut list: List =
                seats.iter().filter(|seat| is_taken(seat.holds)).map(|seat| seat.broker).collect();
            let leader = seats.iter().find(|seat| seat.leads.is_some_and(is_taken));
            match leader {
                Some(leader) if list.len() == lists[leader.partition].len() => {
                    promote(&mut list, leader.broker)
                }
                _ => return (None, solved),
            }
            lists[seats[0].partition] = list;
        }
        (Some(lists), solved)
    }
}

/// The weights' common divisor where that is coarse enough to keep sums exact, else their mean.
fn unit(weights: impl Iterator<Item = i64> + Clone) -> f64 {
    let divisor = weights.clone().fold(0, gcd).max(1);
    let mean = weights.clone().sum::<i64>() / weights.count().max(1) as i64;
    (if mean / divisor < 1000 { divisor } else { mean / 100 }) as f64
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn grouped<K: Ord>(seats: &[Seat], key: impl Fn(&Seat) -> K) -> BTreeMap<K, Vec<&Seat>> {
    let mut groups = BTreeMap::<K, Vec<&Seat>>::new();
    seats.iter().for_each(|seat| groups.entry(key(seat)).or_default().push(seat));
    groups
}

fn sum<'s>(seats: impl IntoIterator<Item = &'s Seat>, role: Role) -> Expression {
    seats.into_iter().filter_map(|seat| Some(seat.of(role)?.0)).sum()
}

/// The weighted sum of the seats, less what it is in the known plan.
fn change<'s>(
    seats: impl IntoIterator<Item = &'s Seat>,
    role: Role,
    weight: impl Fn(&Seat) -> f64,
) -> Expression {
    let term =
        |seat: &Seat| seat.of(role).map(|(variable, now)| weight(seat) * (variable - now as f64));
    seats.into_iter().filter_map(term).sum()
}

/// The change in `cost` of a count that is `now`, and to which these seats add at most `most`.
fn convex(
    milp: &mut Milp,
    seats: &[&Seat],
    role: Role,
    now: i64,
    most: usize,
    cost: impl Fn(i64) -> i64,
) -> Expression {
    let fixed =
        now - seats.iter().filter_map(|seat| seat.of(role)).map(|(_, now)| now).sum::<i64>();
    let mut total = Expression::from((cost(fixed) - cost(now)) as f64);
    let mut units = Expression::default();
    for count in fixed..fixed + most as i64 {
        let unit = milp.add(variable().min(0).max(1));
        units += unit;
        total += (cost(count + 1) - cost(count)) as f64 * unit;
    }
    milp.require(units.eq(sum(seats.iter().copied(), role)));
    total
}
