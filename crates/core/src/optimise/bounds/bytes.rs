//! Bounds on the bytes copied: by counting, and by Lagrangian relaxation.
//!
//! For the relaxation, give each broker's limits a multiplier. Each partition takes the list that
//! minimises bytes copied plus multipliers times load. Subtracting the most that a feasible plan
//! could pay in multipliers leaves a lower bound on that plan's bytes (weak duality). Any
//! multipliers are valid; subgradient steps look for those that make the bound tightest.
//!
//! Weak spot: limits on leaders are left out, and one partition is split as if it were many. So the
//! bound is loose where a few large partitions decide the plan.

use itertools::Itertools;

use super::{UpperBound, upper_bound_on};
use crate::{
    model::{goal::Goal, resource::Resource},
    objective::{Band, ResourceLoads},
    optimise::{Cancellation, flow::replicas::ReplicaFlow, tuning::bounds::*},
    problem::{Broker, Problem},
};

/// One limit on every broker, which all plans within the upper bounds keep.
pub struct Row<'a> {
    /// What a replica adds. `None` counts replicas.
    loads: Option<&'a ResourceLoads>,
    /// By broker.
    bands: Vec<Band>,
    /// How much may be outside the bands in all.
    outside: i64,
}

impl Row<'_> {
    fn load(&self, partition: usize, broker: Broker) -> i64 {
        self.loads.map_or(1, |known| known.on(partition, broker.into(), false) as i64)
    }
}

/// The limits that have an upper bound and do not depend on leaders. `counts` has each broker's
/// range of replicas.
pub fn rows<'a>(
    problem: &'a Problem,
    assumed: &[UpperBound],
    counts: Option<&[Band]>,
) -> Vec<Row<'a>> {
    let objective = problem.objective;
    let mut rows =
        Vec::from_iter(counts.map(|bands| Row { loads: None, bands: bands.into(), outside: 0 }));
    for known in objective.resources.iter().filter(|known| !known.resource.row().depends_on_leader)
    {
        let own = known.measured.iter().flatten().map(|own| own.1);
        let everything = known.loads.iter().map(|load| load.leader).chain(own).sum::<u64>() as i64;
        let mut add = |goal: Goal, band: &dyn Fn(usize) -> Option<Band>| {
            let bands = (0..problem.brokers()).map(|b| band(b).unwrap_or(Band::new(0, everything)));
            let row = |outside| Row { loads: Some(known), bands: bands.collect(), outside };
            rows.extend(upper_bound_on(assumed, goal).map(row));
        };
        add(Goal::Load(known.resource), &|b| objective.staying[b].then(|| known.shares.bands[b]));
        if known.resource == Resource::DISK {
            add(Goal::Fill, &|b| objective.fill_limits[b].map(|limit| Band::new(0, limit)));
        }
    }
    rows
}

/// Every byte that a broker lacks of its band is copied to it. Every byte that it has too many is
/// copied from it, on top of the copies that the request forces, unless replicas may be dropped.
pub fn by_counting(problem: &Problem, assumed: &[UpperBound]) -> i64 {
    let is_disk = |row: &Row| row.loads.is_some_and(|known| known.resource == Resource::DISK);
    let rows = rows(problem, assumed, None).into_iter().filter(is_disk).collect_vec();
    let Some(disk) = rows.first() else { return 0 };
    // By broker: what it holds, and that again with no replica counted above the cost of its copy.
    let mut held = vec![(0, 0); problem.brokers()];
    let (mut forced, mut may_drop) = (0, false);
    // A tiered replica fills more of a disk than its copy costs.
    let mut least_cost_per_byte = 1.0_f64;
    for (partition, constraints) in problem.partitions.iter().enumerate() {
        let copy = problem.objective.copy_cost(partition);
        let stored = disk.load(partition, Broker::MAX);
        least_cost_per_byte = least_cost_per_byte.min(copy as f64 / stored as f64);
        forced += constraints.forced_copies() * copy;
        may_drop |= constraints.current.len() > usize::from(constraints.rf);
        for &broker in &constraints.current {
            let (held, own) = (&mut held[usize::from(broker)], disk.load(partition, broker));
            *held = (held.0 + own, held.1 + own.min(copy));
        }
    }
    let bound = |row: &Row| {
        let brokers = || row.bands.iter().zip(&held);
        let lacking: i64 = brokers().map(|(band, held)| (band.low - held.0).max(0)).sum();
        let surplus: i64 = brokers().map(|(band, held)| (held.1 - band.high).max(0)).sum();
        let mut arriving = lacking - row.outside;
        if least_cost_per_byte < 1.0 {
            arriving = (arriving as f64 * least_cost_per_byte) as i64 - 1;
        }
        arriving.max(if may_drop { 0 } else { forced + surplus - row.outside })
    };
    problem.dictated_moves + rows.iter().map(bound).max().unwrap_or(0)
}

/// How many subgradient steps the cluster's size allows, if enough to be of use.
pub fn steps(problem: &Problem) -> Option<usize> {
    // Each replica of a list is tried on every broker, beside the rest of the list.
    let lists: usize =
        problem.partitions.iter().map(|p| usize::from(p.rf).pow(2).div_ceil(9)).sum();
    let pairs = (lists * problem.brokers()).max(1);
    Some((LAGRANGIAN_WORK / pairs).min(LAGRANGIAN_STEPS.1)).filter(|&n| n >= LAGRANGIAN_STEPS.0)
}

/// `flow` holds the goals that each partition keeps. `reached` is a known plan's bytes, which sizes
/// the steps.
pub fn lagrangian(
    problem: &Problem,
    mut flow: ReplicaFlow,
    rows: &[Row],
    reached: i64,
    steps: usize,
    cancel: &Cancellation,
) -> i64 {
    // Measuring each row by its typical entry keeps the large ones from taking every step.
    let mean_square = |row: &Row| {
        let squares = problem.all().map(|p| (row.load(p, Broker::MAX) as f64).powi(2));
        (squares.sum::<f64>() / problem.partitions.len() as f64).max(1.0)
    };
    let scales = rows.iter().map(mean_square).collect_vec();
    let mut multipliers = vec![vec![0.0; problem.brokers()]; rows.len()];
    let mut direction = multipliers.clone();
    let mut best = 0.0_f64;
    for step in (0..steps).take_while(|_| !cancel.should_stop()) {
        let (value, subgradient) = evaluate(problem, &mut flow, rows, &multipliers);
        best = best.max(value);
        let mut norm = 0.0;
        for ((direction, subgradient), scale) in direction.iter_mut().zip(subgradient).zip(&scales)
        {
            for (direction, slope) in direction.iter_mut().zip(subgradient) {
                *direction = slope + MOMENTUM * *direction;
                norm += direction.powi(2) / scale;
            }
        }
        if norm == 0.0 || best >= CLOSE_ENOUGH * reached as f64 {
            break;
        }
        // Polyak's step, shrinking because `reached` is above the best bound.
        let length = (reached as f64 - value) / norm * (1.0 - step as f64 / steps as f64).powi(2);
        for ((multipliers, direction), scale) in multipliers.iter_mut().zip(&direction).zip(&scales)
        {
            multipliers
                .iter_mut()
                .zip(direction)
                .for_each(|(multiplier, by)| *multiplier += length * by / scale);
        }
    }
    best as i64
}

/// The dual value at these multipliers, and its subgradient. Multipliers and subgradient are by
/// row, then broker.
fn evaluate(
    problem: &Problem,
    flow: &mut ReplicaFlow,
    rows: &[Row],
    multipliers: &[Vec<f64>],
) -> (f64, Vec<Vec<f64>>) {
    let mut subgradient = vec![vec![0.0; problem.brokers()]; rows.len()];
    let (mut value, mut magnitude) = (0.0, 0.0);
    let mut costs = vec![0.0; problem.brokers()];
    for (partition, constraints) in problem.partitions.iter().enumerate() {
        costs.fill(problem.objective.copy_cost(partition) as f64);
        constraints.current.iter().for_each(|&broker| costs[usize::from(broker)] = 0.0);
        for (row, multipliers) in rows.iter().zip(multipliers) {
            let usual = row.load(partition, Broker::MAX) as f64;
            costs
                .iter_mut()
                .zip(multipliers)
                .for_each(|(cost, multiplier)| *cost += multiplier * usual);
            for &broker in &constraints.current {
                let own = row.load(partition, broker) as f64;
                costs[usize::from(broker)] += multipliers[usize::from(broker)] * (own - usual);
            }
        }
        take_cheapest_list(flow, partition, &costs);
        for &broker in &flow.lists[partition] {
            value += costs[usize::from(broker)];
            magnitude += costs[usize::from(broker)].abs();
            for (row, subgradient) in rows.iter().zip(&mut subgradient) {
                subgradient[usize::from(broker)] += row.load(partition, broker) as f64;
            }
        }
    }
    for ((row, subgradient), multipliers) in rows.iter().zip(&mut subgradient).zip(multipliers) {
        for ((slope, &multiplier), band) in subgradient.iter_mut().zip(multipliers).zip(&row.bands)
        {
            let (low, high) = (band.low as f64, band.high as f64);
            let edge = if multiplier == 0.0 {
                slope.clamp(low, high)
            } else if multiplier > 0.0 {
                high
            } else {
                low
            };
            value -= multiplier * edge;
            magnitude += multiplier.abs() * (edge + *slope);
            *slope -= edge;
        }
        value -= row.outside as f64
            * multipliers.iter().fold(0.0, |max: f64, multiplier| max.max(multiplier.abs()));
    }
    // Far more than rounding can have added over a few million terms.
    (value - 1e-8 * magnitude, subgradient)
}

/// Leaves the partition on the brokers that cost least in all, among the lists that keep the flow's
/// goals. Those lists are the bases of a matroid, so a list that no one step improves is the best.
fn take_cheapest_list(flow: &mut ReplicaFlow, partition: usize, costs: &[f64]) {
    let cheaper = |flow: &ReplicaFlow, from: Broker| {
        let replica = flow.movable(partition, from)?;
        let (mut best, mut to_beat) = (None, costs[usize::from(from)]);
        for (to, &cost) in (0..).zip(costs) {
            if cost < to_beat && replica.reduced_cost_anywhere(to).is_some() {
                (best, to_beat) = (Some((from, to)), cost);
            }
        }
        best
    };
    while let Some((from, to)) = flow.lists[partition].iter().find_map(|&from| cheaper(flow, from))
    {
        flow.step(partition, from, to);
    }
}
