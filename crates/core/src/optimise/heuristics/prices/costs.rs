//! The problem as the price search sees it: weights, bands and costs, in comparable units.
//!
//! Loads are in units of the mean replica's load, and costs in units of the mean copy.

use itertools::Itertools;

use super::AllowedMoves;
use crate::{
    model::{goal::Goal, resource::Resource, topology::best_spread},
    objective::Band,
    optimise::tuning::prices::*,
    problem::{Broker, Problem},
};

/// A *row* is one constraint on every broker: replicas, leaders, the disk limit, or a resource.
pub const ROWS: usize = FIRST_RESOURCE + Resource::COUNT;
pub const REPLICAS: usize = 0;
pub const LEADERS: usize = 1;
pub const FILL: usize = 2;
pub const DISK: usize = FIRST_RESOURCE + Resource::DISK.index();
const FIRST_RESOURCE: usize = 3;

/// One number for each row. Single precision lets the compiler vectorise the loops.
pub type Vector = [f32; ROWS];

/// Larger than any load, and still safe to add to.
const UNLIMITED: f64 = 1e15;

/// One partition's loads and costs.
pub struct Weights {
    pub follower: Vector,
    pub leader: Vector,
    pub copy: f32,
    pub link: f32,
}

/// One broker's bands.
#[derive(Clone)]
pub struct Limits {
    pub low: [f64; ROWS],
    pub high: [f64; ROWS],
    /// The multiplier's limit, beyond which the band is violated instead. Higher goals have higher
    /// limits.
    pub max_multiplier: Vector,
}

pub struct Costs<'a> {
    pub problem: &'a Problem<'a>,
    pub allowed: AllowedMoves,
    pub weights: Vec<Weights>,
    pub limits: Vec<Limits>,
    /// By broker: [`Problem::peak_limits`] by row. Empty if peaks may rise.
    pub peaks: Vec<[f64; ROWS]>,
    /// The cost of a unit of load above a hard limit.
    pub hard_limit: f32,
    /// By row: the mean replica's load, in the goal's own units.
    units: [f64; ROWS],
    mean_copy: f64,
    has_measured_loads: bool,
    /// Whether no move may add a rack violation.
    pub keeps_racks: bool,
    /// By class, then RF: whether a best spread fixes how many replicas each rack has.
    pub racks_are_fixed: Vec<Vec<bool>>,
    /// The cost of one unit of each goal that is a plain sum, if it outranks `moves`.
    pub violation: f32,
    pub pile: f32,
    /// The same for a byte a second of clients' traffic across zones.
    pub client_link: f32,
    pub topic: Option<f32>,
    pub election: Option<f32>,
    /// Destinations sampled in a replica's rack, and the resulting work of one sweep.
    pub samples: usize,
    pub work_per_sweep: usize,
}

impl<'a> Costs<'a> {
    pub fn new(
        problem: &'a Problem,
        counts: [Option<Vec<Band>>; 2],
        allowed: AllowedMoves,
    ) -> Self {
        let objective = problem.objective;
        let mean = |value: &dyn Fn(usize) -> f64| {
            (problem.all().map(value).sum::<f64>() / problem.partitions.len() as f64)
                .max(f64::MIN_POSITIVE)
        };
        let mut units = [1.0; ROWS];
        for known in &objective.resources {
            units[FIRST_RESOURCE + known.resource.index()] =
                mean(&|p| known.loads[p].leader as f64).max(1.0);
        }
        units[FILL] = units[DISK];
        let mean_copy = mean(&|p| objective.copy_cost(p) as f64);
        let clients = |p: usize| objective.client_cost(p, problem.zone(problem.today[p][0]));
        let mean_link = mean(&|p| (objective.link_cost(p) + clients(p)) as f64);
        let link_cost = multiplier_limit(problem, Goal::Links);
        let weights = problem.all().map(|partition| {
            // The smallest rate still counts, or no copy would ever be made for it.
            let link = (objective.link_cost(partition) as f64 / mean_link) as f32;
            Weights {
                follower: vector(problem, &units, partition, Broker::MAX, false),
                leader: vector(problem, &units, partition, Broker::MAX, true),
                copy: (objective.copy_cost(partition) as f64 / mean_copy) as f32,
                link: if link > 0.0 { link_cost * (link + MIN_LINK_WEIGHT) } else { 0.0 },
            }
        });
        let weights = weights.collect_vec();
        let racks_first = problem.goals()[0] == Goal::Racks && allowed <= AllowedMoves::KeepRacks;
        let above_moves =
            |goal| problem.outranks(goal, Goal::Moves).then(|| multiplier_limit(problem, goal));
        let replicas: usize =
            problem.partitions.iter().map(|p| usize::from(p.rf).pow(2).div_ceil(3)).sum();
        let samples =
            if problem.partitions.len() > FEW_SAMPLES_FROM { SAMPLES.0 } else { SAMPLES.1 };
        let largest_rack = objective.topology.rack_sizes.iter().copied().max().unwrap_or(1);
        let per_replica =
            if allowed == AllowedMoves::Reorder { 1 } else { 1 + samples.min(largest_rack) / 2 };
        Self {
            problem,
            allowed,
            weights,
            limits: (0..problem.brokers())
                .map(|b| limits(problem, &units, &counts, allowed, b))
                .collect(),
            peaks: problem.peak_limits.iter().map(|limits| by_row(limits, &units)).collect(),
            hard_limit: hard_multiplier_limit(problem),
            units,
            mean_copy,
            has_measured_loads: objective.resources.iter().any(|known| !known.measured.is_empty()),
            keeps_racks: racks_first,
            racks_are_fixed: (0..problem.receivers.len())
                .map(|class| fixed_racks(problem, class))
                .collect(),
            violation: multiplier_limit(problem, Goal::Racks),
            pile: PILE_WEIGHT * multiplier_limit(problem, Goal::Piles),
            client_link: link_cost / mean_link.max(1.0) as f32,
            topic: above_moves(Goal::Topics),
            election: above_moves(Goal::Elections),
            samples,
            work_per_sweep: (replicas * per_replica).max(1),
        }
    }

    /// The weights of a replica that exists, whose size may differ from a new one's.
    pub fn own_weights(&self, partition: usize, broker: Broker) -> Option<[Vector; 2]> {
        self.has_measured_loads.then(|| {
            [false, true].map(|leads| vector(self.problem, &self.units, partition, broker, leads))
        })
    }

    pub fn weight(&self, partition: usize, broker: Broker, leads: bool) -> Vector {
        let Weights { follower, leader, .. } = self.weights[partition];
        self.own_weights(partition, broker).unwrap_or([follower, leader])[usize::from(leads)]
    }

    /// By row: the load-weighted mean weight of the partitions that are not frozen.
    pub fn typical_weights(&self, frozen: &[bool]) -> Vector {
        let (mut sums, mut squares) = ([0.0; ROWS], [0.0; ROWS]);
        let free = self.weights.iter().enumerate().filter(|(p, _)| frozen.get(*p) != Some(&true));
        for (row, &weight) in free.flat_map(|(_, weights)| weights.leader.iter().enumerate()) {
            sums[row] += f64::from(weight);
            squares[row] += f64::from(weight).powi(2);
        }
        std::array::from_fn(|row| (squares[row] / sums[row].max(1e-9)).max(1.0) as f32)
    }

    /// By partition: whether it is one of the few that dominate some row.
    pub fn large_partitions(&self) -> Vec<bool> {
        let limits =
            self.typical_weights(&[]).map(|typical| (typical * LARGE_SHARE).max(MIN_LARGE_WEIGHT));
        let is_large =
            |weights: &Weights| weights.leader.iter().zip(&limits).any(|(w, limit)| w > limit);
        self.weights.iter().map(is_large).collect()
    }

    /// The fixed cost of a change, for a plan with these totals. See [`CHANGE_COST`].
    pub fn change_cost(&self, moves: i64, changes: i64) -> f32 {
        let mean_change = moves as f64 / changes.max(1) as f64 / self.mean_copy;
        CHANGE_COST * (mean_change as f32).max(MIN_MEAN_CHANGE)
    }
}

fn vector(
    problem: &Problem,
    units: &[f64; ROWS],
    partition: usize,
    broker: Broker,
    leads: bool,
) -> Vector {
    let mut vector = [0.0; ROWS];
    (vector[REPLICAS], vector[LEADERS]) = (1.0, f32::from(u8::from(leads)));
    for known in &problem.objective.resources {
        let row = FIRST_RESOURCE + known.resource.index();
        vector[row] = (known.on(partition, broker.into(), leads) as f64 / units[row]) as f32;
    }
    vector[FILL] = vector[DISK];
    vector
}

/// The limit on the goal's multipliers: far above the cost of a copy if the goal outranks `moves`,
/// and higher for each goal that it outranks.
fn multiplier_limit(problem: &Problem, goal: Goal) -> f32 {
    let above = problem.above(Goal::Moves);
    match above.iter().position(|&other| other == goal).map(|at| ranks_in(&above[at + 1..])) {
        Some(outranked) => LOWEST_MULTIPLIER_LIMIT * MULTIPLIER_LIMIT_RATIO.powi(outranked as i32),
        None if problem.has_goal(goal) => MULTIPLIER_LIMIT_BELOW_MOVES,
        None => 0.0,
    }
}

/// A load at a later peak of the day shares the rank of that at the first.
fn ranks_in(goals: &[Goal]) -> usize {
    goals.iter().filter(|goal| !matches!(goal, Goal::Load(load) if load.row().peak > 0)).count()
}

/// The same for a limit that outranks every goal.
fn hard_multiplier_limit(problem: &Problem) -> f32 {
    let outranked = 1 + ranks_in(problem.above(Goal::Moves));
    LOWEST_MULTIPLIER_LIMIT * MULTIPLIER_LIMIT_RATIO.powi(outranked as i32)
}

/// Limits by resource, as limits by row.
fn by_row(limits: &[i64; Resource::COUNT], units: &[f64; ROWS]) -> [f64; ROWS] {
    std::array::from_fn(|row| match row.checked_sub(FIRST_RESOURCE) {
        Some(at) => (limits[at] as f64 * (1.0 - ROUNDING_MARGIN) / units[row]).min(UNLIMITED),
        None => UNLIMITED,
    })
}

fn limits(
    problem: &Problem,
    units: &[f64; ROWS],
    counts: &[Option<Vec<Band>>; 2],
    allowed: AllowedMoves,
    broker: usize,
) -> Limits {
    let objective = problem.objective;
    let mut limits =
        Limits { low: [-UNLIMITED; ROWS], high: [UNLIMITED; ROWS], max_multiplier: [0.0; ROWS] };
    let mut set = |row: usize, band: Band, max_multiplier: f32| {
        // Loads are rounded to single precision here, so their bands are tightened slightly.
        let margin = if row < FILL { 0.0 } else { ROUNDING_MARGIN * band.high as f64 };
        let low = if band.low > 0 { band.low as f64 + margin } else { -UNLIMITED };
        limits.high[row] = (band.high as f64 - margin) / units[row];
        limits.low[row] = (low / units[row]).min(limits.high[row]);
        limits.max_multiplier[row] = max_multiplier;
    };
    for (row, goal) in [(REPLICAS, Goal::Replicas), (LEADERS, Goal::Leaders)] {
        counts[row]
            .iter()
            .for_each(|ranges| set(row, ranges[broker], multiplier_limit(problem, goal)));
    }
    let top = hard_multiplier_limit(problem);
    // A row has one multiplier, so a band near the replica cap takes the cap's limit on that
    // multiplier.
    if let Some(&cap) =
        problem.replica_caps.get(broker).filter(|_| allowed != AllowedMoves::Reorder)
    {
        match counts[REPLICAS].as_ref().map(|ranges| ranges[broker]) {
            Some(range) if (range.high as f64) < NEAR_CAP * cap as f64 => {}
            Some(range) => set(REPLICAS, Band::new(range.low.min(cap), range.high.min(cap)), top),
            None => set(REPLICAS, Band::new(0, cap), top),
        }
    }
    let can_shift =
        |goal: Goal| allowed != AllowedMoves::Reorder || !goal.properties().ignores_leaders;
    for known in objective.resources.iter().filter(|_| objective.staying[broker]) {
        let goal = Goal::Load(known.resource);
        if problem.has_goal(goal) && can_shift(goal) {
            set(
                FIRST_RESOURCE + known.resource.index(),
                known.shares.bands[broker],
                multiplier_limit(problem, goal),
            );
        }
    }
    if let Some(hard) = problem.disk_limits[broker].filter(|_| can_shift(Goal::Fill)) {
        // For a broker that starts above the fill limit, the limit is a goal and not a hard
        // constraint.
        match objective.fill_limits[broker]
            .filter(|&limit| limit < hard && problem.has_goal(Goal::Fill))
        {
            Some(limit) => set(FILL, Band::new(0, limit), multiplier_limit(problem, Goal::Fill)),
            None => set(FILL, Band::new(0, hard), top),
        }
    }
    limits
}

/// By RF: whether every best spread of the class has the same number of replicas in each rack.
fn fixed_racks(problem: &Problem, class: usize) -> Vec<bool> {
    let (topology, class) = (&problem.objective.topology, &problem.objective.classes[class]);
    let sizes = class.rack_sizes(topology);
    let is_fixed = |rf: usize| {
        topology.zone_pair_cost == 0
            && rf > 0
            && best_spread(rf, &sizes).iter().all(|(min, max)| min == max)
    };
    (0..class.min_violations.len()).map(is_fixed).collect()
}
