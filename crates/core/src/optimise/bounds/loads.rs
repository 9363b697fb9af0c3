//! Bounds on the load outside the brokers' bands: for `fill`, and for every resource alike.
//!
//! Load is treated as freely divisible. What is left outside is what a broker must carry above its
//! band or cannot reach below it, what a zone or the whole cluster has too much or too little of,
//! and what single partitions have beyond the highest band.

use itertools::Itertools;

use crate::{
    model::resource::Resource,
    objective::{Band, ResourceLoads},
    optimise::shapes::Shapes,
    problem::{Broker, Problem},
};

pub fn resource(problem: &Problem, resource: Resource, shapes: &Shapes) -> i64 {
    let known = problem.objective.resource(resource);
    known.map_or(0, |known| {
        LoadRanges::new(problem, known, shapes).outside(problem, &known.shares.bands)
    })
}

pub fn fill(problem: &Problem, shapes: &Shapes) -> i64 {
    let Some(disk) = problem.objective.resource(Resource::DISK) else { return 0 };
    let ranges = LoadRanges::new(problem, disk, shapes);
    let band = |limit: &Option<i64>| Band::new(0, limit.unwrap_or(ranges.cluster.high));
    ranges.outside(problem, &problem.objective.fill_limits.iter().map(band).collect_vec())
}

/// The least and the most load that the staying brokers can end with.
struct LoadRanges {
    brokers: Vec<Band>,
    zones: Vec<Band>,
    cluster: Band,
    /// Loads that some staying broker must carry in one piece, with how many there are of each.
    pieces: Vec<(i64, i64)>,
}

impl LoadRanges {
    fn new(problem: &Problem, known: &ResourceLoads, shapes: &Shapes) -> Self {
        let staying = &problem.objective.staying;
        let mut ranges = Self {
            brokers: vec![Band::default(); problem.brokers()],
            zones: vec![Band::default(); shapes.zones],
            cluster: Band::default(),
            pieces: Vec::new(),
        };
        // By class, what any receiver could get. By shape, each replica's load and the leader's rest.
        let mut open = vec![0; problem.receivers.len()];
        let mut by_shape = vec![(Band::default(), 0); shapes.shapes.len()];
        for (partition, constraints) in problem.partitions.iter().enumerate() {
            let load = known.loads[partition];
            let extra = (load.leader - load.follower) as i64;
            let own = |broker: Broker| known.on(partition, broker.into(), false) as i64;
            let sizes = constraints.current.iter().map(|&b| own(b)).chain([load.follower as i64]);
            let (smallest, largest) = sizes.minmax().into_option().unwrap_or_default();
            let shape = shapes.shape_of[partition];
            let mut counted = i64::from(constraints.rf);
            let mut leader_counts = true;
            for (place, &broker) in constraints.current.iter().enumerate() {
                let (may_lead, at) = (problem.may_lead(partition, broker), usize::from(broker));
                if !staying[at] {
                    (counted, leader_counts) = (counted - 1, leader_counts && !may_lead);
                    continue;
                }
                let is_certain = shape.is_none() || place < usize::from(constraints.required);
                let min =
                    own(broker) + if constraints.leader_fixed && may_lead { extra } else { 0 };
                let max = own(broker) + if may_lead { extra } else { 0 };
                ranges.brokers[at] += Band::new(if is_certain { min } else { 0 }, max);
                if shape.is_none() {
                    ranges.zones[problem.zone(broker)] += Band::new(min, max);
                }
            }
            if let Some(shape) = shape {
                by_shape[shape as usize].0 += Band::new(smallest, largest);
                by_shape[shape as usize].1 += extra;
            }
            if constraints.may_add {
                open[usize::from(constraints.class)] += load.leader as i64;
            }
            let certain_extra = if leader_counts { extra } else { 0 };
            ranges.cluster +=
                Band::new(counted * smallest + certain_extra, counted * largest + extra);
            ranges.pieces.push((smallest, counted - i64::from(leader_counts)));
            ranges.pieces.push((smallest + extra, leader_counts.into()));
        }
        for (class, load) in (0..).zip(open) {
            problem.receivers_of(class).for_each(|b| ranges.brokers[usize::from(b)].high += load);
        }
        for (shape, (each, extra)) in shapes.shapes.iter().zip(by_shape) {
            for (zone, copies) in ranges.zones.iter_mut().zip(&shape.ranges) {
                let extra = if copies.high > 0 { extra } else { 0 };
                *zone += Band::new(copies.low * each.low, copies.high * each.high + extra);
            }
        }
        ranges
    }

    fn outside(&self, problem: &Problem, bands: &[Band]) -> i64 {
        let staying = (0..problem.brokers()).filter(|&broker| problem.objective.staying[broker]);
        let by_zone = staying.clone().into_group_map_by(|&broker| problem.zone(broker as Broker));
        let zone_by_zone = by_zone.iter().map(|(&zone, brokers)| {
            self.outside_in(brokers.iter().copied(), bands, self.zones[zone])
        });
        let whole = self.outside_in(staying.clone(), bands, self.cluster);
        whole.max(zone_by_zone.sum()).max(self.oversize(&staying.map(|b| bands[b]).collect_vec()))
    }

    /// The least total distance from their bands of these brokers' loads, if they sum into `total`.
    fn outside_in(&self, brokers: impl Iterator<Item = usize>, bands: &[Band], total: Band) -> i64 {
        let (mut unavoidable, mut free) = (0, Band::default());
        for (ranges, band) in brokers.map(|broker| (self.brokers[broker], bands[broker])) {
            unavoidable += (ranges.low - band.high).max(band.low - ranges.high).max(0);
            // No broker holds more than everything, which keeps the sum from overflowing.
            let high = ranges.clamp(band.high).min(total.high);
            free += Band::new(ranges.clamp(band.low), high);
        }
        unavoidable + (total.low - free.high).max(free.low - total.high).max(0)
    }

    /// What the largest pieces put above any band, and what the other brokers then lack.
    fn oversize(&self, bands: &[Band]) -> i64 {
        let highest = bands.iter().map(|band| band.high).max().unwrap_or(0);
        let over: i64 = self.pieces.iter().map(|&(load, n)| n * (load - highest).max(0)).sum();
        let narrowest = bands.iter().map(|band| band.high - band.low).min().unwrap_or(0);
        let needed: i64 = bands.iter().map(|band| band.low).sum();
        if over == 0 { 0 } else { over + (needed + narrowest + over - self.cluster.high).max(0) }
    }
}
