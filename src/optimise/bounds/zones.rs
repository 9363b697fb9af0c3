//! How many replicas each partition can have in each zone. Most bounds count from these ranges.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::optimise::{curve::Span, problem::Problem};

/// Partitions that have the same ranges.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub rf: i64,
    /// By zone.
    pub spans: Vec<Span>,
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
        let mut receivers = vec![0; zones];
        problem.receivers().for_each(|broker| receivers[problem.zone(broker)] += 1);
        let (mut shapes, mut known) = (Vec::new(), FxHashMap::default());
        let shape_of = problem.partitions.iter().map(|freedom| {
            if freedom.is_rigid() {
                return None;
            }
            // Only what sets a partition apart goes in the key, so most partitions share one.
            let mut apart = SmallVec::<[(u16, bool, bool); 8]>::new();
            for (place, &broker) in freedom.holders.iter().enumerate() {
                let is_required = place < usize::from(freedom.required);
                let is_extra = !(freedom.may_add && problem.receives[usize::from(broker)]);
                if is_required || is_extra {
                    apart.push((problem.zone(broker) as u16, is_required, is_extra));
                }
            }
            apart.sort_unstable();
            let id = known.entry((freedom.rf, freedom.may_add, apart)).or_insert_with_key(
                |(rf, may_add, apart)| {
                    let mut spans: Vec<Span> = receivers
                        .iter()
                        .map(|&count| (0, if *may_add { count } else { 0 }))
                        .collect();
                    for &(zone, is_required, is_extra) in apart {
                        spans[usize::from(zone)].0 += i64::from(is_required);
                        spans[usize::from(zone)].1 += i64::from(is_extra);
                    }
                    shapes.push(Shape::new(i64::from(*rf), spans, best_spread));
                    shapes.len() as u32 - 1
                },
            );
            Some(*id)
        });
        let shape_of = shape_of.collect();
        Self { shapes, shape_of, zones }
    }

    pub fn of(&self, partition: usize) -> Option<&Shape> {
        self.shape_of[partition].map(|id| &self.shapes[id as usize])
    }
}

impl Shape {
    fn new(rf: i64, mut spans: Vec<Span>, best_spread: bool) -> Self {
        if best_spread {
            let held = |level: i64| {
                spans.iter().map(|&(least, most)| level.clamp(least, most)).sum::<i64>()
            };
            let top = (1..rf).find(|&level| held(level) >= rf).unwrap_or(rf);
            for span in &mut spans {
                *span = ((top - 1).clamp(span.0, span.1), top.clamp(span.0, span.1));
            }
        }
        // A zone also has whatever the others cannot take, and lacks whatever they must.
        let (least, most) = spans.iter().fold((0, 0), |sum, span| (sum.0 + span.0, sum.1 + span.1));
        for span in &mut spans {
            *span = (span.0.max(rf - (most - span.1)), span.1.min(rf - (least - span.0)));
        }
        Self { rf, spans }
    }

    /// The most replicas that can share the leader's zone, the leader included.
    pub fn largest_share(&self) -> i64 {
        self.spans.iter().map(|span| span.1).max().unwrap_or(0)
    }
}
