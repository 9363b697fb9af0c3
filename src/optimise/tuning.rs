//! Every work limit and weight of the optimiser, each with its reason.
//!
//! Limits count work and never time, so results repeat. None can make a plan invalid or a bound
//! false. The tests in `tests/planning/quality.rs` hold the quality that they buy.

pub mod reorder {
    /// Up to this many partitions a reorder is so quick that it is always tried.
    pub const ALWAYS_UP_TO: usize = 2000;
}

pub mod replica_flow {
    /// How many equally good racks, and brokers in each, are looked at to break a tie. Balancing
    /// mends a poor choice, so this only has to make its work small.
    pub const TIE_SAMPLE: usize = 7;
    /// How many of each broker's replicas labelling reads, until room is found. A short look sees
    /// only the plentiful steps, which are the ones that can carry many replicas.
    pub const LABELLING_DEPTHS: [usize; 4] = [4, 64, 1024, usize::MAX];
    /// After the shortest look, a broker still reads this many before it drops out of a round.
    pub const MIN_TRIES: usize = 128;
    /// Balancing first tries with this many partitions, and so many more for each replica to be sent.
    /// It turns to all of them if these have no path.
    pub const MIN_SAMPLE: usize = 10_000;
    pub const SAMPLE_PER_REPLICA: usize = 50;
    /// Judging this many replicas takes about as long as fetching one from memory.
    pub const READ_AHEAD: usize = 4;
    /// Rounds of anchoring leaders. They stop at the first that gains nothing.
    pub const ANCHOR_ROUNDS: usize = 4;
}

pub mod topic_spread {
    /// The penalty for each replica over quota, pass by pass, in units of `topics`. It starts far
    /// below the smallest gain, 2, so that any gain is taken, and ends near enough to stop them.
    pub const PENALTY_WEIGHTS: [f32; 12] =
        [0.004, 0.008, 0.015, 0.03, 0.05, 0.08, 0.12, 0.18, 0.25, 0.35, 0.5, 0.7];
    /// Replicas visited in all passes together: every pass up to 25,000 partitions.
    pub const VISITS: usize = 900_000;
    /// A soft, a middling and a stiff pass.
    pub const MIN_PASSES: usize = 3;
    /// Split between two threads, a topic has only half of the others to make up for its steps. That
    /// is worth it only in a large cluster, and harmless only if it would take this many of its
    /// largest topic to fill it.
    pub const MIN_PARTITIONS_TO_SPLIT: usize = 50_000;
    pub const MIN_TOPICS_TO_SPLIT: usize = 100;
    /// Tie-breaks, well under the smallest gain.
    pub const KEEP_LEADER: f32 = 0.3;
    pub const AVOID_COPY: f32 = 0.2;
    /// Knowing the cheapest broker's cost rules out most steps. Finding it pays for a topic with a
    /// partition for every so many brokers.
    pub const BROKERS_PER_PARTITION: usize = 32;
    /// These two keep a pass linear when there are many racks, or a topic is huge.
    pub const BUCKETS_SEEN: usize = 12;
    pub const SIBLINGS_SEEN: usize = 200;
}

pub mod leader_flow {
    /// Updates of the potentials before costs are scaled. An even cluster needs only a few, and
    /// scaling would multiply its work.
    pub const UPDATES_BEFORE_SCALING: usize = 24;
    /// Bits dropped each time that is not enough.
    pub const SCALING_STEP: u32 = 3;
    /// A pass over all partitions beats path search while it moves more units than the first, plus
    /// one for so many partitions.
    pub const BULK_MIN_UNITS: i32 = 4;
    pub const BULK_PARTITIONS_PER_UNIT: i32 = 2000;
    /// A pass ends early once the excess is that small. Adding it up reads every broker.
    pub const BULK_PARTITIONS_BETWEEN_CHECKS: usize = 8192;
    /// Labelling stops reading topics once each broker with an excess has this many labelled topic
    /// nodes for each unit, since some will lead nowhere. It checks after so many topics.
    pub const SPARE_EXITS: usize = 3;
    pub const TOPICS_BETWEEN_CHECKS: usize = 256;
    /// Below this, reading all topics takes too little time to share between two threads.
    pub const MIN_PARTITIONS_TO_SPLIT: usize = 10_000;
    /// Candidates outside the lists for all partitions together, which bounds the flow's memory.
    pub const RELAXED_CANDIDATES: usize = 600_000;
    /// In evening out counts, shifting a leader of mean load costs as much as this many elections.
    pub const COST_OF_MEAN_LOAD: f64 = 16.0;
}

/// Costs here are in mean copies, and loads in mean replicas' worth.
pub mod prices {
    /// Disks that outrank `replicas` seldom push a count further above its even share than this.
    pub const NEAR_CAP: f64 = 0.9;
    /// Brokers looked at in all sweeps on one core, which is about half a second.
    pub const VISITS: usize = 5_000_000;
    /// A reorder is only a first try: the full search can find all that it can.
    pub const REORDER_VISITS: usize = 1_000_000;
    /// Rounds four times as long gave the same bytes, so the work goes into more rounds.
    pub const SWEEPS_PER_ROUND: usize = 50;
    pub const MAX_ROUNDS: usize = 12;
    /// Two with the large partitions free, and two with them held.
    pub const ROUNDS_WITHOUT_GAIN: usize = 4;
    /// One sweep to find the prices and two to correct its early moves. At 100,000 partitions that
    /// came within 0.1% of the fewest bytes.
    pub const MIN_SHARED_SWEEPS: usize = 3;
    /// Partitions between price updates, for each broker: enough that every broker has had a say.
    pub const BATCH_PER_BROKER: usize = 20;

    /// The penalty in the first and the last sweep: how much of a row's highest price one typical
    /// partition outside the band adds. At first even the largest moves freely, and at 1 none does.
    pub const PENALTY: (f32, f32) = (0.005, 1.0);
    /// In a large cluster no partition is large, and there are few sweeps to go through.
    pub const SHARED_PENALTY: (f32, f32) = (0.03, 0.1);
    /// High enough in the end that the smallest violation pays for a change.
    pub const FINISHING_PENALTY: (f32, f32) = (1.0, 30.0);
    pub const FINISHING_STEPS: usize = 30;
    pub const BATCHES_PER_STEP: usize = 4;

    /// How far prices move toward the slopes in a sweep. At 4 they overshot where one topic held most
    /// of the bytes, and plans copied twice as much.
    pub const PRICE_STEP: f32 = 0.5;
    /// The same for all of a large cluster's sweeps together, which must get there in a few.
    pub const SHARED_PRICE_STEPS: f32 = 9.0;
    /// The penalty follows a row's prices up to this. Past it the two would feed each other.
    pub const MAX_SCALE: f32 = 3.0;
    /// It comes down slowly, so that a price passing through zero does not loosen the row.
    pub const SCALE_DECAY: f32 = 0.1;
    /// In finishing it grows by this in each step that finds the row violated.
    pub const SCALE_GROWTH: f32 = 1.3;
    /// Finishing draws a band in by at most this part of its width.
    pub const MAX_MARGIN: f32 = 0.25;
    /// Well above the rounding of a sum of single-precision weights.
    pub const ROUNDING_MARGIN: f64 = 1e-6;

    /// What a copy or an election costs beside its bytes, as a part of the plan's mean change. All of
    /// them together then weigh about as much as the tie on bytes.
    pub const CHANGE_COST: f32 = 0.05;
    /// A plan of elections alone has no bytes to measure them by.
    pub const MIN_MEAN_CHANGE: f32 = 1e-4;
    /// A unit of `topics`, and the most that it may add to one replica, as parts of a change. The
    /// second is under a half, so that evenness at both ends of a move never pays for it.
    pub const TOPIC_COST: f32 = 0.05;
    pub const MAX_TOPIC_SHARE: f32 = 0.45;
    /// A move must gain this part of a change, or rounding would send partitions back and forth.
    pub const MIN_GAIN: f32 = 1e-3;
    /// Added to every link's weight, so that even the quietest partition is worth a copy.
    pub const MIN_LINK_WEIGHT: f32 = 0.02;

    /// The price ceiling of the lowest goal above `moves`, and the ratio from each goal to the next.
    /// The prices that meet a band are seldom above 3, so ceilings matter only where bands conflict.
    pub const LOWEST_CEILING: f32 = 6.0;
    pub const CEILING_RATIO: f32 = 3.0;
    /// Less than a change costs, so a goal below `moves` only breaks ties.
    pub const CEILING_BELOW_MOVES: f32 = 0.01;
    /// A pile has no price that could rise, so it starts dear enough to outlast a passing spike.
    pub const PILE_WEIGHT: f32 = 30.0;

    /// A partition is large if it has this part of a row's typical weight, and this many means.
    pub const LARGE_SHARE: f32 = 0.25;
    pub const MIN_LARGE_WEIGHT: f32 = 3.0;
    /// Brokers that a replica looks at in its rack: in a cluster of many partitions, and of few.
    /// With many, some other partition will find the broker that this one missed.
    pub const LOOKS: (usize, usize) = (2, 6);
    pub const FEW_LOOKS_FROM: usize = 5000;
    /// So two looks in three go to brokers that want load.
    pub const EXTRA_DRAWS_PER_BROKER: f32 = 2.0;
    /// These two keep a visit short when the RF is high, or a topic is huge.
    pub const MAX_REPLACEMENTS: usize = 3;
    pub const SIBLINGS_SEEN: usize = 200;
}

pub mod exchange {
    /// What each broker offers in one attempt. The attempt scores the square of this.
    pub const OFFERS: usize = 24;
    /// Partitions looked at for each offer: with copies allowed, and without.
    pub const LOOKS_PER_OFFER: (usize, usize) = (4, 200);
    /// Attempts for each partition, within these totals. The highest takes about half a second.
    pub const ATTEMPTS_PER_PARTITION: usize = 4;
    pub const ATTEMPTS: (usize, usize) = (200, 4000);
    /// Partitions looked at in all, which is what takes the time in a large cluster.
    pub const MAX_LOOKS: usize = 4_000_000;
    /// It gives up after this many attempts in a row without a gain.
    pub const FAILURES_PER_BROKER: usize = 20;
    pub const MAX_FAILURES: usize = 600;
    /// Enough draws to find the worst of a few hundred brokers often, and a good partner for it.
    pub const MAX_DRAWS: usize = 100;
    pub const MAX_PARTNER_DRAWS: usize = 12;
    /// How often a copy looks outside its rack, which seldom keeps the spread.
    pub const CROSS_RACK_SHARE: f64 = 0.125;
    /// What a change costs beside its bytes, in mean copies. It keeps many tiny ones from winning.
    pub const CHANGE_OVERHEAD: f64 = 0.01;
    /// The least gain in a load that is worth a change, as a part of the largest fair share. Where a
    /// band cannot be met, every idle partition would otherwise be moved for its few bytes.
    pub const MIN_GAIN: f64 = 0.002;
    /// A gain counts all the same if so many like it would bring the goal to zero.
    pub const STEPS_TO_ZERO: i64 = 8;
    /// Each round samples other partners for every change.
    pub const UNDO_ROUNDS: usize = 8;
    /// In a larger plan the price search leaves so little to undo that it is not worth the time.
    pub const MAX_CHANGES_TO_UNDO: i64 = 20_000;
}

pub mod negligible {
    /// A gain that does not reach a bound is negligible if it is under a tenth of the default band,
    /// plus this part of what is outside the bands.
    pub const OF_FAIR_SHARE: f64 = 0.01;
    pub const OF_EXCESS: f64 = 0.03;
    /// The same for cross-rack traffic, as a part of all of it.
    pub const OF_LINKS: f64 = 0.005;
}

pub mod budget {
    /// Values within about a fifth of each other are equal, or the queue would never stop reordering.
    pub const GRADES_PER_DOUBLING: f64 = 4.0;
    /// Each change also costs this part of the budget over the full plan's copies. So of two copies
    /// that gain as much for each byte, the larger goes first.
    pub const CHANGE_OVERHEAD: f64 = 0.5;
}

pub mod bounds {
    /// Past this many shapes times zones, the aggregate model is no longer quick.
    pub const AGGREGATE_MAX_SIZE: usize = 600;
    /// Its relaxation is nearly exact, so it seldom branches at all.
    pub const AGGREGATE_NODES: i32 = 200;
    /// Past this many topics times brokers, the bound on elections is not worth its time.
    pub const ELECTIONS_WORK: usize = 200_000;
    /// Partition and broker pairs priced in all subgradient steps together. With fewer steps than the
    /// first number it gains nothing on counting, and it has levelled off by the second.
    pub const LAGRANGIAN_WORK: usize = 12_000_000;
    pub const LAGRANGIAN_STEPS: (usize, usize) = (30, 400);
    /// The part of its last direction that a step keeps, which damps zigzags.
    pub const MOMENTUM: f64 = 0.6;
    /// A bound this near the plan shows the tie, and nothing more is needed.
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
    /// Pairs times branch-and-bound nodes for one solve, and how much dearer a node is with loads.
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
    /// How many partitions may be planned again in all, and in at most how many rounds. Even the
    /// largest cluster gets one.
    pub const PARTITIONS_REPLANNED: usize = 60_000;
    pub const MAX_ROUNDS: usize = 12;
    /// The solver's work in all rounds together.
    pub const MAX_SIMPLEX_ITERATIONS: i64 = 3 * super::milp::SIMPLEX_ITERATIONS;
}

pub mod failover {
    /// In a larger cluster, single moves leave chains of them too little to be worth their time.
    pub const MAX_PARTITIONS_FOR_CHAINS: usize = 50_000;
    /// Swaps need the leader flow to run again, which a larger cluster pays only if the goal is named.
    pub const MAX_PARTITIONS_FOR_SWAPS: usize = 20_000;
    /// Heirs and partners looked at in all: by default, and with the goal named.
    pub const LOOKS: (usize, usize) = (100_000, 2_000_000);
    /// For each partition in a sweep. The next sweep draws others.
    pub const HEIRS_TRIED: usize = 12;
    pub const PARTNERS_TRIED: usize = 12;
    pub const MAX_SWEEPS: usize = 12;
    /// How often better leaders may follow the swaps, each time undoing some of their work.
    pub const LEADER_ROUNDS: usize = 6;
    /// Pairs of leader and heir that the bound lists for all partitions together.
    pub const MAX_PAIRS_LISTED: usize = 60_000;
}
