//! How many replicas each partition can have in each zone. Most bounds count from these ranges.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{objective::Band, problem::Problem};

/// Partitions that have the same ranges.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub rf: i64,
    /// By zone.
    pub ranges: Vec<Band>,
}

pub struct Shapes {
    pub shapes: Vec<Shape>,
    /// By partition. `None` where the request leaves only one set of brokers.
    pub shape_of: Vec<Option<u32>>,
    pub zones: usize,
}

impl Shapes {
    /// With `best_spread`, only lists that are best for `racks` count: zones then fill level by
    /// level, from what each must hold up to what it can.
    pub fn new(problem: &Problem, best_spread: bool) -> Self {
        let zones = problem.objective.topology.zones();
        let (mut shapes, mut known) = (Vec::new(), FxHashMap::default());
        let shape_of = problem.partitions.iter().enumerate().map(|(partition, constraints)| {
            if constraints.has_fixed_set() {
                return None;
            }
            // The key holds only a partition's differences from its class, so most partitions share
            // a key.
            let mut apart = SmallVec::<[(u16, bool, bool); 8]>::new();
            for (place, &broker) in constraints.current.iter().enumerate() {
                let is_required = place < usize::from(constraints.required);
                let is_extra = !problem.may_receive(partition, broker);
                if is_required || is_extra {
                    apart.push((problem.zone(broker) as u16, is_required, is_extra));
                }
            }
            apart.sort_unstable();
            let key = (constraints.rf, constraints.may_add.then_some(constraints.class), apart);
            let id = known.entry(key).or_insert_with_key(|(rf, class, apart)| {
                let mut ranges = vec![Band::default(); zones];
                for broker in class.iter().flat_map(|&class| problem.receivers_of(class)) {
                    ranges[problem.zone(broker)].high += 1;
                }
                for &(zone, is_required, is_extra) in apart {
                    ranges[usize::from(zone)] += Band::new(is_required.into(), is_extra.into());
                }
                shapes.push(Shape::new(i64::from(*rf), ranges, best_spread));
                shapes.len() as u32 - 1
            });
            Some(*id)
        });
        let shape_of = shape_of.collect();
        Self { shapes, shape_of, zones }
    }

    pub fn of(&self, partition: usize) -> Option<&Shape> {
        self.shape_of[partition].map(|id| &self.shapes[id as usize])
    }

    /// By zone: the fewest and the most replicas that these partitions have there together.
    pub fn zone_totals(&self, problem: &Problem, partitions: std::ops::Range<usize>) -> Vec<Band> {
        let mut totals = vec![Band::default(); self.zones];
        for partition in partitions {
            match self.of(partition) {
                Some(shape) => totals.iter_mut().zip(&shape.ranges).for_each(|(sum, &r)| *sum += r),
                None => (problem.partitions[partition].current.iter())
                    .for_each(|&broker| totals[problem.zone(broker)] += Band::new(1, 1)),
            }
        }
        totals
    }
}

impl Shape {
    fn new(rf: i64, mut ranges: Vec<Band>, best_spread: bool) -> Self {
        if best_spread {
            let held = |level: i64| ranges.iter().map(|range| range.clamp(level)).sum::<i64>();
            let top = (1..rf).find(|&level| held(level) >= rf).unwrap_or(rf);
            for range in &mut ranges {
                *range = Band::new(range.clamp(top - 1), range.clamp(top));
            }
        }
        // Tighten each range by what the other zones can, and must, hold.
        let mut all = Band::default();
        ranges.iter().for_each(|&range| all += range);
        for range in &mut ranges {
            let others = Band::new(all.low - range.low, all.high - range.high);
            *range = Band::new(range.low.max(rf - others.high), range.high.min(rf - others.low));
        }
        Self { rf, ranges }
    }
}
