//! A small integer model that counts partitions by shape and by their leader's zone.
//!
//! `leaders`, `replicas` and `links` pull against each other only through each zone's totals: a zone
//! that leads more partitions needs more replicas, or else more links. This model keeps those
//! totals and forgets the single partitions, so its size does not grow with the cluster, and its
//! optimum is a lower bound. All figures are changes from a known plan, which keeps them small.
//!
//! With RF 3 on racks of 4 and 2 brokers, a partition has one link if its leader's rack has two of
//! its replicas. Even counts give the small rack one replica of each, so the third of the partitions
//! that it leads have two links, and the model finds that no plan has fewer.

use std::collections::BTreeMap;

use good_lp::{Expression, Variable, variable};

use super::UpperBound;
use crate::{
    model::goal::Goal,
    objective::{Band, Role},
    optimise::{
        Cancellation,
        candidate::Candidate,
        curve::Curve,
        highs::{Milp, row_tolerance},
        limits::{leader_limits, replica_limits},
        score::Totals,
        shapes::Shapes,
        tuning::bounds::{AGGREGATE_MAX_SIZE, AGGREGATE_NODES},
    },
    problem::Problem,
};

/// What the model minimises.
#[derive(Clone, Copy)]
pub enum Minimise<'a> {
    /// Leaders, replicas or links.
    Goal(Goal),
    /// The copies that the brokers' counts cost, at these prices for a replica on each broker.
    Copies(&'a [i64]),
}

pub struct Optimum {
    /// A lower bound on the objective's change from the known plan.
    pub change: i64,
    /// Each zone's replicas in a solution.
    pub zone_totals: Option<Vec<i64>>,
}

/// The least of `objective` among plans within the `assumed` upper bounds.
pub fn solve(
    problem: &Problem,
    shapes: &Shapes,
    known: &Candidate,
    assumed: &[UpperBound],
    objective: Minimise,
    cancel: &Cancellation,
) -> Option<Optimum> {
    let counts_links = problem.objective.write_rates.is_none();
    if (shapes.shapes.len() + 1) * shapes.zones > AGGREGATE_MAX_SIZE || shapes.zones < 2 {
        return None;
    }
    let mut model = Milp::default();
    let mut led = vec![Expression::default(); shapes.zones];
    let mut held = led.clone();
    let mut links = Expression::default();

    // A partition with one possible set is a shape of its own: only its leader is open.
    let mut kinds: BTreeMap<(i64, Vec<(i64, i64)>), i64> = BTreeMap::new();
    let mut members = vec![0; shapes.shapes.len()];
    let mut fixed: BTreeMap<Vec<usize>, i64> = BTreeMap::new();
    let (mut now_led, mut now_held, mut now_links) =
        (vec![0; shapes.zones], vec![0; shapes.zones], 0);
    for (partition, list) in known.lists.iter().enumerate() {
        match shapes.shape_of[partition] {
            Some(shape) => members[shape as usize] += 1,
            None if problem.partitions[partition].leader_fixed => continue,
            None => {
                *fixed
                    .entry(itertools::sorted(list.iter().map(|&b| problem.zone(b))).collect())
                    .or_default() += 1
            }
        }
        now_led[problem.zone(list[0])] += 1;
        list.iter().for_each(|&broker| now_held[problem.zone(broker)] += 1);
        now_links += problem.links(list, list[0]);
    }
    for (shape, count) in shapes.shapes.iter().zip(members) {
        *kinds
            .entry((shape.rf, shape.ranges.iter().map(|r| (r.low, r.high)).collect()))
            .or_default() += count;
    }
    for (zones, count) in fixed {
        let ranges = (0..shapes.zones)
            .map(|zone| zones.iter().filter(|&&z| z == zone).count() as i64)
            .map(|n| (n, n));
        *kinds.entry((zones.len() as i64, ranges.collect())).or_default() += count;
    }
    if kinds.len() * shapes.zones > AGGREGATE_MAX_SIZE {
        return None;
    }

    for ((rf, ranges), count) in kinds {
        let (rf, count) = (rf as f64, count as f64);
        let (mut all_led, mut all_held) = (Expression::default(), Expression::default());
        for (zone, (min, max)) in ranges.into_iter().enumerate().filter(|(_, range)| range.1 > 0) {
            let [leading, beside_leader, elsewhere] =
                [(); 3].map(|()| model.add(variable().integer().min(0)));
            model.require((min.max(1) as f64 * leading).leq(beside_leader));
            model.require((max as f64 * leading).geq(beside_leader));
            model.require((min as f64 * (count - leading)).leq(elsewhere));
            model.require((max as f64 * (count - leading)).geq(elsewhere));
            all_led += leading;
            all_held += beside_leader + elsewhere;
            led[zone] += leading;
            held[zone] += beside_leader + elsewhere;
            links += elsewhere;
        }
        model.require(all_led.eq(count));
        model.require(all_held.eq(rf * count));
    }

    let no_prices = vec![0; problem.brokers()];
    let prices = if let Minimise::Copies(prices) = objective { prices } else { &no_prices };
    let leaders = Counts {
        curves: Curve::all(problem, Role::Leader),
        limits: leader_limits(problem, problem.all()),
        count: |load| load.leaders,
    };
    let replicas = Counts {
        curves: Curve::all(problem, Role::Replica),
        limits: replica_limits(problem, problem.all()),
        count: |load| load.replicas,
    };
    let mut changes = |sums: Vec<Expression>, now: Vec<i64>| {
        let change = |(total, now): (Expression, i64)| {
            let change = model.add(variable());
            model.require((total - now as f64).eq(change));
            change
        };
        sums.into_iter().zip(now).map(change).collect::<Vec<_>>()
    };
    let (led, held) = (changes(led, now_led), changes(held, now_held));
    let (leaders, _) = leaders.cost_change(&mut model, problem, &known.totals, &led, &no_prices);
    let (replicas, copies) =
        replicas.cost_change(&mut model, problem, &known.totals, &held, prices);
    let change = |goal: Goal| match goal {
        Goal::Leaders => Some(leaders.clone()),
        Goal::Replicas => Some(replicas.clone()),
        Goal::Links => counts_links.then(|| links.clone() - now_links as f64),
        Goal::Racks | Goal::Fill | Goal::Load(_) | Goal::Piles => None,
        Goal::Moves | Goal::Copies | Goal::Topics | Goal::Elections | Goal::Failover => None,
    };
    for &(bounded, upper) in assumed {
        if let Some(change) = change(bounded) {
            model.require(
                change.leq((upper - known.score.goals[bounded]) as f64 + row_tolerance(1.0)),
            );
        }
    }
    let objective = if let Minimise::Goal(goal) = objective { change(goal)? } else { copies };
    let solved = model.minimise(objective, 1.0, AGGREGATE_NODES, cancel);
    let mut zone_totals: Option<Vec<i64>> =
        held.iter().map(|&change| Some(solved.value(change)?.round() as i64)).collect();
    for (broker, load) in known.totals.iter().enumerate() {
        zone_totals
            .iter_mut()
            .for_each(|totals| totals[problem.zone(broker as u16)] += load.replicas);
    }
    Some(Optimum { change: solved.bound?, zone_totals })
}

struct Counts {
    curves: Vec<Curve>,
    limits: Vec<Band>,
    count: fn(&Totals) -> i64,
}

impl Counts {
    /// An underestimate of what changing each zone's total costs: exact for a broker's first few
    /// units either way, then in ever longer pieces priced at their nearer end. Also gives what
    /// the change costs at `prices`.
    fn cost_change(
        &self,
        model: &mut Milp,
        problem: &Problem,
        totals: &[Totals],
        changes: &[Variable],
        prices: &[i64],
    ) -> (Expression, Expression) {
        let mut pieces: BTreeMap<(usize, i64, i64, i64), i64> = BTreeMap::new();
        for (broker, load) in totals.iter().enumerate() {
            let (now, Band { low: min, high: max }) = ((self.count)(load), self.limits[broker]);
            for (sign, room) in [(1, max - now), (-1, now - min)] {
                let mut done = 0;
                while done < room {
                    let length = (done / 2).clamp(1, room - done);
                    let slope = self.curves[broker].marginal(if sign > 0 {
                        now + done
                    } else {
                        now - done - 1
                    });
                    *pieces
                        .entry((problem.zone(broker as u16), sign, slope, prices[broker]))
                        .or_default() += length;
                    done += length;
                }
            }
        }
        // The changes sum to zero, so taking one slope off all of them changes nothing but their size.
        let base = pieces.keys().filter(|key| key.1 > 0).map(|key| key.2).min().unwrap_or(0);
        let mut made = vec![Expression::default(); changes.len()];
        let (mut cost, mut priced) = (Expression::default(), Expression::default());
        for ((zone, sign, slope, price), length) in pieces {
            let taken = model.add(variable().min(0).max(length as f64));
            made[zone] += sign as f64 * taken;
            priced -= (sign * price) as f64 * taken;
            cost += (sign * (slope - base)) as f64 * taken;
        }
        made.into_iter().zip(changes).for_each(|(made, &change)| model.require(made.eq(change)));
        (cost, priced)
    }
}
