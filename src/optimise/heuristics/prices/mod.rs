//! The price search: chooses replicas and leaders together against every band.
//!
//! **Goal.** Every broker inside every band, for the fewest bytes, copies and elections.
//!
//! **Method.** Sizes and rates make this a knapsack problem and not a flow. But each broker adds
//! only a few limits, so prices nearly solve it (an augmented Lagrangian). Each broker has a price
//! for each of its [`rows`]. In a [`sweep`], partitions take turns to move to the list that costs
//! them least, and prices follow how far brokers are outside their bands. A quadratic penalty on
//! that distance grows from sweep to sweep, so large partitions settle first and small ones make up
//! the difference. A small cluster goes through several such rounds, and the best result is kept.
//!
//! **Example.** Three racks have one broker each, and broker 1 sends too much to consumers. Its
//! price for network out rises until its busiest partition gains more by another leader than an
//! election costs. Broker 2 then leads one too many, and that price sends an idle partition back.
//!
//! **Weak spots.** Ranks become ratios between price ceilings, so where bands conflict the result is
//! only near the ranked optimum. Where a few large partitions decide, results vary by round.

mod costs;
mod destinations;
mod rows;
mod swap;
mod sweep;
mod vector;
mod visit;

use itertools::Itertools;

use self::{
    costs::Costs,
    rows::Rows,
    sweep::Topic,
    visit::{Style, Visitor},
};
use crate::{
    model::goal::Goal,
    objective::Band,
    optimise::{Cancellation, candidate::Candidate, tuning::prices::*},
    parallel::both,
    problem::{List, Problem},
};

/// What the search may do to a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freedom {
    /// Only change its leader.
    Reorder,
    /// Anything that does not worsen its rack spread, if `racks` ranks first.
    KeepRacks,
    /// Anything that leaves its spread as good as today's, even if a repair is given up.
    KeepCoverage,
    Any,
}

/// What the search aims for, beyond the objective's own bands.
pub struct Targets {
    /// By broker: its best range of replicas, and of leaders. `None` where that is no aim.
    pub counts: [Option<Vec<Band>>; 2],
    /// A plan inside every band needs no further round if its `moves` is at most this.
    pub moves: i64,
}

/// The plans found from `start`.
pub fn search(
    problem: &Problem,
    start: Vec<List>,
    targets: Targets,
    freedom: Freedom,
    cancel: &Cancellation,
) -> Vec<Candidate> {
    let costs = Costs::new(problem, targets.counts, freedom);
    let visits = if freedom == Freedom::Reorder { REORDER_VISITS } else { VISITS };
    let sweeps = visits / costs.work_per_sweep;
    if sweeps < SWEEPS_PER_ROUND {
        let mut run = Run::new(&costs, start, 0, cancel);
        run.round_on_both_cores(sweeps.max(MIN_SHARED_SWEEPS));
        return vec![Candidate::new(problem, run.lists)];
    }
    let rounds = (sweeps / SWEEPS_PER_ROUND).min(MAX_ROUNDS);
    let search = |seed| Run::new(&costs, start.clone(), seed, cancel).rounds(rounds, targets.moves);
    let (mut found, more) = both(|| search(1), || search(2));
    found.extend(more);
    found
}

/// One search, with its lists and prices.
struct Run<'a> {
    costs: &'a Costs<'a>,
    lists: Vec<List>,
    rows: Rows<'a>,
    style: Style,
    random: fastrand::Rng,
    cancel: &'a Cancellation,
}

impl<'a> Run<'a> {
    fn new(costs: &'a Costs, lists: Vec<List>, seed: u64, cancel: &'a Cancellation) -> Self {
        let rows = Rows::new(costs, &lists, CHANGE_COST);
        let style = Style { change_cost: CHANGE_COST, frozen: Vec::new(), swaps: false };
        Self { costs, lists, rows, style, random: fastrand::Rng::with_seed(seed), cancel }
    }

    /// Each round starts from the prices and lists that the last one left, with a soft penalty again.
    fn rounds(mut self, rounds: usize, enough: i64) -> Vec<Candidate> {
        let problem = self.costs.problem;
        let mut found: Vec<Candidate> = Vec::new();
        for round in (0..rounds).take_while(|_| !self.cancel.should_stop()) {
            for sweep in 0..SWEEPS_PER_ROUND {
                self.rows.set_penalty(penalty(PENALTY, sweep, SWEEPS_PER_ROUND));
                self.sweep(|_, _| false);
            }
            self.finish();
            found.push(Candidate::new(problem, self.lists.clone()));
            let ranks = found.iter().map(|plan| plan.score.rank(problem, problem.goals(), 0));
            let best = ranks.position_min().unwrap_or(round);
            let goals = found[best].score.goals;
            let is_enough = best == round
                && self.rows.are_met()
                && goals[Goal::Piles] == 0
                && goals[Goal::Moves] <= enough;
            if is_enough || round - best == ROUNDS_WITHOUT_GAIN {
                break;
            }
            // Every other round holds the large partitions still. That takes back what the small
            // ones did only to make up for them.
            let changes = goals[Goal::Copies] + goals[Goal::Elections];
            self.style = Style {
                change_cost: self.costs.change_cost(goals[Goal::Moves], changes),
                frozen: if round % 2 == 0 { self.costs.large_partitions() } else { Vec::new() },
                swaps: true,
            };
            self.rows.restart(&self.lists, &self.style.frozen, self.style.change_cost);
        }
        found
    }

    /// In a large cluster each core takes half of the topics, and half of what each broker needs.
    /// The first sweep is paced, so that the first partitions seen do not take every move.
    fn round_on_both_cores(&mut self, sweeps: usize) {
        let all = self.lists.len() as f64;
        self.rows.price_step = PRICE_STEP.max(SHARED_PRICE_STEPS / sweeps as f32);
        for sweep in (0..sweeps).take_while(|_| !self.cancel.should_stop()) {
            self.rows.set_penalty(penalty(SHARED_PENALTY, sweep, sweeps));
            let mut topics = sweep::shuffled_topics(self.costs, &mut self.lists, &mut self.random);
            let (ours, theirs) = sweep::halves(&mut topics);
            let half = |topics: &mut [Topic], seed: u64| {
                let (mut rows, whole) = (self.rows.clone(), sweep::partitions(topics));
                sweep::sweep(
                    Visitor::new(self.costs, &mut rows, &self.style, seed),
                    topics,
                    |rows, seen| {
                        rows.set_share(if sweep == 0 { seen } else { whole } as f64 / all);
                        false
                    },
                );
                rows
            };
            let seeds = (self.random.u64(..), self.random.u64(..));
            let (ours, theirs) = both(|| half(ours, seeds.0), || half(theirs, seeds.1));
            self.rows.merge(ours, &theirs);
        }
        self.finish();
    }

    /// Stiffens the penalty step by step until every broker is inside its bands, or that fails.
    fn finish(&mut self) {
        let (mut batches, cancel) = (0, self.cancel);
        while batches < FINISHING_STEPS * BATCHES_PER_STEP
            && !self.rows.are_met()
            && !cancel.should_stop()
        {
            self.sweep(|rows, _| {
                let step = batches / BATCHES_PER_STEP;
                if batches % BATCHES_PER_STEP == 0 {
                    rows.tighten();
                    rows.set_penalty(penalty(FINISHING_PENALTY, step, FINISHING_STEPS));
                }
                batches += 1;
                step == FINISHING_STEPS || rows.are_met()
            });
            // A small cluster has fewer batches in a sweep than a step has.
            batches = batches.next_multiple_of(BATCHES_PER_STEP);
        }
    }

    fn sweep(&mut self, before_batch: impl FnMut(&mut Rows, usize) -> bool) {
        let mut topics = sweep::shuffled_topics(self.costs, &mut self.lists, &mut self.random);
        let visitor = Visitor::new(self.costs, &mut self.rows, &self.style, self.random.u64(..));
        sweep::sweep(visitor, &mut topics, before_batch);
    }
}

/// Goes from the first to the last by equal ratios.
fn penalty((first, last): (f32, f32), step: usize, steps: usize) -> f32 {
    first * (last / first).powf(step as f32 / (steps - 1).max(1) as f32)
}
