//! Every work limit and weight of the optimiser, each with its reason.
//!
//! Limits count work, not time, so results are reproducible. No value here can make a plan invalid
//! or a bound false. `tests/planning/quality.rs` guards the quality of the resulting plans.

pub mod reorder {
    /// Up to this many partitions, a leader-only plan is cheap enough to try every time.
    pub const ALWAYS_UP_TO: usize = 2000;
}

pub mod replica_flow {
    /// Racks, and brokers in each, that are sampled to break a tie. Balancing corrects a poor
    /// choice, so a small sample is enough.
    pub const TIE_SAMPLE: usize = 7;
    /// Replicas read for each broker by successive labelling attempts, until one finds a deficit. A
    /// shallow attempt finds only the common steps, which can carry the most flow.
    pub const LABELLING_DEPTHS: [usize; 4] = [4, 64, 1024, usize::MAX];
    /// The fewest replicas without a tight step that a broker reads before it is dropped from a
    /// round.
    pub const MIN_TRIES: usize = 128;
    /// Balancing starts on a sample of `MIN_SAMPLE` partitions plus `SAMPLE_PER_REPLICA` for each
    /// unit of excess. It uses all partitions if the sample has no augmenting path.
    pub const MIN_SAMPLE: usize = 10_000;
    pub const SAMPLE_PER_REPLICA: usize = 50;
    /// The most rounds of anchoring leaders. The first round without a gain is the last.
    pub const ANCHOR_ROUNDS: usize = 4;
}

pub mod topic_spread {
    /// The penalty for each replica over quota, by pass, in units of `topics`. The smallest gain is
    /// 2: the first penalty blocks no gain, and the last blocks most.
    pub const PENALTY_WEIGHTS: [f32; 12] =
        [0.004, 0.008, 0.015, 0.03, 0.05, 0.08, 0.12, 0.18, 0.25, 0.35, 0.5, 0.7];
    /// Replicas visited in all passes together: every pass up to 25,000 partitions.
    pub const VISITS: usize = 900_000;
    /// One pass each at low, medium and high penalty.
    pub const MIN_PASSES: usize = 3;
    /// On two threads, only half of the other topics can offset a topic's moves. So the work is
    /// split only in a large cluster whose largest topic is at most 1% of it.
    pub const MIN_PARTITIONS_TO_SPLIT: usize = 50_000;
    pub const MIN_TOPICS_TO_SPLIT: usize = 100;
    /// Tie-breaking bonuses, well below the smallest gain.
    pub const KEEP_LEADER: f32 = 0.3;
    pub const AVOID_COPY: f32 = 0.2;
    /// The lowest broker cost prunes most steps, but takes a scan of all brokers. The scan is made
    /// for topics with at least one partition for this many brokers.
    pub const BROKERS_PER_PARTITION: usize = 32;
    /// Sample limits that keep a pass linear with many racks, or with a huge topic.
    pub const BUCKETS_SEEN: usize = 12;
    pub const SIBLINGS_SEEN: usize = 200;
}

pub mod leader_flow {
    /// Potential updates before cost scaling begins. A balanced cluster needs only a few, and
    /// scaling would multiply its work.
    pub const UPDATES_BEFORE_SCALING: usize = 24;
    /// Low bits dropped from the costs each time that limit is reached.
    pub const SCALING_STEP: u32 = 3;
    /// A bulk pass is faster than augmenting paths while it moves more than `BULK_MIN_UNITS` units,
    /// plus one for every `BULK_PARTITIONS_PER_UNIT` partitions.
    pub const BULK_MIN_UNITS: i32 = 4;
    pub const BULK_PARTITIONS_PER_UNIT: i32 = 2000;
    /// How often a bulk pass checks whether the excess has fallen that low. A check reads every
    /// broker.
    pub const BULK_PARTITIONS_BETWEEN_CHECKS: usize = 8192;
    /// Labelling stops once each source broker has `SPARE_EXITS` labelled topic nodes for each unit
    /// of excess, since some are dead ends. It checks after every `TOPICS_BETWEEN_CHECKS` topics.
    pub const SPARE_EXITS: usize = 3;
    pub const TOPICS_BETWEEN_CHECKS: usize = 256;
    /// Candidates outside the lists for all partitions together, which bounds the flow's memory.
    pub const RELAXED_CANDIDATES: usize = 600_000;
    /// When leader counts are balanced, moving a leader of mean load costs this many elections.
    pub const COST_OF_MEAN_LOAD: f64 = 16.0;
}

/// Costs are in units of the mean copy, and loads in units of the mean replica's load.
pub mod prices {
    /// A broker whose even share of replicas is below this fraction of the replica cap seldom
    /// reaches the cap, even where disk balance outranks `replicas`.
    pub const NEAR_CAP: f64 = 0.9;
    /// Broker evaluations in all sweeps on one core: about half a second.
    pub const VISITS: usize = 5_000_000;
    /// The same for the leader-only search, which the full search subsumes.
    pub const REORDER_VISITS: usize = 1_000_000;
    /// Rounds four times as long gave the same bytes, so the work goes into more rounds.
    pub const SWEEPS_PER_ROUND: usize = 50;
    pub const MAX_ROUNDS: usize = 12;
    /// A draft makes half of the sweeps. With a third, `capacity` asked for up to a quarter more brokers.
    pub const DRAFT_DIVISOR: usize = 2;
    /// One round with the large partitions free, and one with them frozen. After that, a fresh start
    /// gains more than a further round.
    pub const ROUNDS_WITHOUT_GAIN: usize = 2;
    /// Rounds that try to do without one copy, which must be this part of the plan's bytes. Without
    /// them, plans for small drifting clusters copied up to 40% more than the best known.
    pub const RETRIES: u64 = 6;
    pub const LARGE_COPY: f64 = 0.05;
    /// One sweep to find the multipliers and two to correct its early moves. At 100,000 partitions
    /// that came within 0.1% of the fewest bytes.
    pub const MIN_SHARED_SWEEPS: usize = 3;
    /// Partitions visited between multiplier updates, for each broker: enough to touch every
    /// broker.
    pub const BATCH_PER_BROKER: usize = 20;

    /// The penalty weight in the first and the last sweep: the slope that one typical partition
    /// outside the band adds, as a fraction of the row's largest multiplier. At first even the
    /// largest partition can cross a band's edge, and at 1 none can.
    pub const PENALTY: (f32, f32) = (0.005, 1.0);
    /// The same for a large cluster, which has few sweeps and no dominant partition.
    pub const SHARED_PENALTY: (f32, f32) = (0.03, 0.1);
    /// The same for finishing. It ends high enough for the smallest violation to justify a change.
    pub const FINISHING_PENALTY: (f32, f32) = (1.0, 30.0);
    pub const FINISHING_STEPS: usize = 30;
    pub const BATCHES_PER_STEP: usize = 4;

    /// The multipliers' step size for one sweep. At 4 they overshot where one topic held most of
    /// the bytes, and plans copied twice as much.
    pub const MULTIPLIER_STEP: f32 = 0.5;
    /// The total step size of a large cluster's sweeps, which must converge in a few.
    pub const SHARED_MULTIPLIER_STEPS: f32 = 9.0;
    /// A row's penalty scales with its multipliers up to this limit. Beyond it the two would
    /// diverge.
    pub const MAX_SCALE: f32 = 3.0;
    /// The scale decays slowly, so that a multiplier crossing zero does not weaken the penalty.
    pub const SCALE_DECAY: f32 = 0.1;
    /// During finishing, the scale grows by this factor in each step that finds the row violated.
    pub const SCALE_GROWTH: f32 = 1.3;
    /// Finishing tightens a band by at most this fraction of its width.
    pub const MAX_MARGIN: f32 = 0.25;
    /// Well above the rounding of a sum of single-precision weights.
    pub const ROUNDING_MARGIN: f64 = 1e-6;

    /// The fixed cost of a copy or an election, as a fraction of the plan's mean change. These
    /// costs then total about the tolerance within which bytes copied count as tied.
    pub const CHANGE_COST: f32 = 0.05;
    /// A floor on the mean change, for plans that copy no bytes.
    pub const MIN_MEAN_CHANGE: f32 = 1e-4;
    /// The cost of a unit of `topics`, and its limit for one replica, as fractions of the fixed
    /// cost of a change. The limit is under a half, so that topic balance alone never justifies a
    /// move.
    pub const TOPIC_COST: f32 = 0.05;
    pub const MAX_TOPIC_SHARE: f32 = 0.45;
    /// The least gain of a move, as a fraction of that fixed cost. It stops rounding errors from
    /// cycling.
    pub const MIN_GAIN: f32 = 1e-3;
    /// Added to every link's weight, so that even the quietest partition is worth a copy.
    pub const MIN_LINK_WEIGHT: f32 = 0.02;

    /// The largest multiplier of the lowest goal above `moves`, and the ratio between successive
    /// goals. A feasible band seldom needs a multiplier above 3, so these matter only where bands
    /// conflict.
    pub const LOWEST_MULTIPLIER_LIMIT: f32 = 6.0;
    pub const MULTIPLIER_LIMIT_RATIO: f32 = 3.0;
    /// Below the fixed cost of a change, so a goal ranked below `moves` only breaks ties.
    pub const MULTIPLIER_LIMIT_BELOW_MOVES: f32 = 0.01;
    /// Topic concentration (`piles`) has no multiplier, so its fixed penalty is high.
    pub const PILE_WEIGHT: f32 = 30.0;

    /// A partition is large if, in some row, its weight exceeds both `LARGE_SHARE` of the typical
    /// weight and `MIN_LARGE_WEIGHT` times the mean.
    pub const LARGE_SHARE: f32 = 0.25;
    pub const MIN_LARGE_WEIGHT: f32 = 3.0;
    /// Destinations sampled in a replica's rack, in a large and in a small cluster. In a large one,
    /// another partition will find the broker that this one missed.
    pub const SAMPLES: (usize, usize) = (2, 6);
    pub const FEW_SAMPLES_FROM: usize = 5000;
    /// Two thirds of sampled destinations are then underloaded brokers.
    pub const EXTRA_DRAWS_PER_BROKER: f32 = 2.0;
    /// Limits that keep a visit short with a high RF, or with a huge topic.
    pub const MAX_REPLACEMENTS: usize = 3;
    pub const SIBLINGS_SEEN: usize = 200;
}

pub mod exchange {
    /// Transfers that each broker offers in one attempt. The attempt scores every pair of them.
    pub const TRANSFERS: usize = 24;
    /// Partitions sampled for each transfer: with copies allowed, and without.
    pub const SAMPLES_PER_TRANSFER: (usize, usize) = (4, 200);
    /// Attempts for each partition, and the range of their total. The maximum takes about half a
    /// second.
    pub const ATTEMPTS_PER_PARTITION: usize = 4;
    pub const ATTEMPTS: (usize, usize) = (200, 4000);
    /// Partitions sampled in all, which dominates the time in a large cluster: for a plan, and a draft.
    pub const MAX_SAMPLED: (usize, usize) = (4_000_000, 1_000_000);
    /// The search stops after this many consecutive attempts without a gain.
    pub const FAILURES_PER_BROKER: usize = 20;
    pub const MAX_FAILURES: usize = 600;
    /// Enough draws to find the worst of a few hundred brokers often, and a good partner for it.
    pub const MAX_DRAWS: usize = 100;
    pub const MAX_PARTNER_DRAWS: usize = 12;
    /// The fraction of partners drawn from other racks, where a move seldom keeps the rack spread.
    pub const CROSS_RACK_SHARE: f64 = 0.125;
    /// The fixed cost of a change, in mean copies. It keeps many tiny changes from beating one
    /// large one.
    pub const CHANGE_OVERHEAD: f64 = 0.01;
    /// The least gain in a load that is worth a change, as a part of the largest fair share. Where a
    /// band cannot be met, every idle partition would otherwise be moved for its few bytes.
    pub const MIN_GAIN: f64 = 0.002;
    /// A smaller gain still counts if this many such gains would bring the goal to zero.
    pub const STEPS_TO_ZERO: i64 = 8;
    /// Each round samples other partners for every change.
    pub const UNDO_ROUNDS: usize = 8;
    /// In a larger plan the price search leaves so little to undo that it is not worth the time.
    pub const MAX_CHANGES_TO_UNDO: i64 = 20_000;
}

pub mod negligible {
    /// A gain that does not reach the lower bound is negligible below `OF_FAIR_SHARE` of the
    /// largest fair share plus `OF_EXCESS` of the load outside the bands.
    pub const OF_FAIR_SHARE: f64 = 0.01;
    pub const OF_EXCESS: f64 = 0.03;
    /// The same for cross-rack traffic, as a part of all of it.
    pub const OF_LINKS: f64 = 0.005;
    /// A gain is clear if it lowers the peak by `CLEAR_OF_PEAK`, or takes away `CLEAR_OF_EXCESS` of the
    /// load outside the bands plus `CLEAR_OF_TOTAL` of all load. Planning again from a result takes
    /// 5 to 15% off the excess each time, for terabytes, and leaves the peak where it was.
    pub const CLEAR_OF_PEAK: f64 = 0.02;
    pub const CLEAR_OF_EXCESS: f64 = 0.25;
    pub const CLEAR_OF_TOTAL: f64 = 0.001;
}

pub mod costly {
    /// A plan is large if it copies this part of all that is stored, beyond what the request needs.
    pub const LARGE_PLAN: f64 = 0.035;
    /// A peak is clearly lower by this part of it, or with a narrow band by `OF_TOLERANCE` of that.
    pub const LEAST_GAIN: f64 = 0.04;
    pub const OF_TOLERANCE: f64 = 0.4;
    /// A broker counts as new if it lacks this part of its share of replicas.
    pub const NEARLY_EMPTY: f64 = 0.5;
    /// So does one below its disk band that lacks this part, and more replicas than chance explains.
    pub const PART_FILLED: f64 = 0.1;
    pub const MIN_LACKING: f64 = 10.0;
}

pub mod budget {
    /// Gains are rounded to steps of about 20%, or the priority queue would never stop reordering.
    pub const GRADES_PER_DOUBLING: f64 = 4.0;
    /// A fixed cost for each change: this fraction of the budget, divided by the full plan's
    /// copies. Of two copies with the same gain for each byte, the larger then goes first.
    pub const CHANGE_OVERHEAD: f64 = 0.5;
}

pub mod bounds {
    /// Past this many shapes times zones, the aggregate model is no longer quick.
    pub const AGGREGATE_MAX_SIZE: usize = 600;
    /// The aggregate model's LP relaxation is nearly exact, so HiGHS seldom branches.
    pub const AGGREGATE_NODES: i32 = 200;
    /// Past this many topics times brokers, the bound on elections is not worth its time.
    pub const ELECTIONS_WORK: usize = 200_000;
    /// Partition and broker pairs priced in all subgradient steps together. Below the minimum of
    /// steps the Lagrangian bound is no better than counting, and by the maximum it has converged.
    pub const LAGRANGIAN_WORK: usize = 12_000_000;
    pub const LAGRANGIAN_STEPS: (usize, usize) = (30, 400);
    /// The fraction of the last direction that a subgradient step keeps, which damps oscillation.
    pub const MOMENTUM: f64 = 0.6;
    /// A bound this close to the plan's bytes is within the tie tolerance, so the search can stop.
    pub const CLOSE_ENOUGH: f64 = 0.995;
}

pub mod milp {
    /// The most partition and broker pairs in a model of the whole cluster, for about a second of
    /// solving. The relaxations of `topics` and `elections` are loose, and loads make a knapsack.
    pub const MAX_PAIRS: usize = 330;
    pub const MAX_PAIRS_FOR_TIGHT_GOALS: usize = 2000;
    pub const MAX_PAIRS_WITH_LOADS: usize = 130;
    /// No new solve starts once this many simplex iterations have been spent.
    pub const SIMPLEX_ITERATIONS: i64 = 25_000;
    /// Pairs times branch-and-bound nodes for one solve, and how much slower a node is with loads.
    pub const NODE_WORK: usize = 60_000;
    pub const LOADS_SLOWDOWN: usize = 8;
    /// Neighbourhoods are for the last few units of a gap, so they are few, and small enough to be
    /// solved near the root.
    pub const NEIGHBOURHOODS: usize = 4;
    pub const NEIGHBOURHOOD_BROKERS: usize = 8;
    pub const NEIGHBOURHOOD_PARTITIONS: usize = 24;
    pub const NEIGHBOURHOOD_NODES: usize = 31;
}

pub mod convergence {
    /// Each round must gain clearly, so a fixed point takes few. This only guards against a cycle.
    pub const MAX_ROUNDS: usize = 24;
}

pub mod failover {
    /// In a larger cluster, augmenting paths gain too little over single moves to be worth their
    /// time.
    pub const MAX_PARTITIONS_FOR_PATHS: usize = 50_000;
    /// Swaps rerun the leader flow. A larger cluster pays for that only with `failover` in
    /// `--goals`.
    pub const MAX_PARTITIONS_FOR_SWAPS: usize = 20_000;
    /// Next leaders and swap partners sampled in all: by default, and with `failover` in `--goals`.
    pub const SAMPLES: (usize, usize) = (100_000, 2_000_000);
    /// Samples for each partition in one sweep.
    pub const NEXT_LEADERS_TRIED: usize = 12;
    pub const PARTNERS_TRIED: usize = 12;
    pub const MAX_SWEEPS: usize = 12;
    /// How often better leaders may follow the swaps, each time undoing some of their work.
    pub const LEADER_ROUNDS: usize = 6;
    /// Pairs of leader and next leader that the bound lists for all partitions together.
    pub const MAX_PAIRS_LISTED: usize = 60_000;
}
