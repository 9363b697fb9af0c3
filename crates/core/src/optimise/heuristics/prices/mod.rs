//! The price search: chooses replicas and leaders together against every band.
//!
//! **Goal.** Every broker inside every band, for the fewest bytes, copies and elections.
//!
//! **Method.** Sizes and rates make this a knapsack problem, not a flow. But each broker adds only
//! a few constraints, so an augmented [`lagrangian`] nearly solves it, with a multiplier (a
//! *price*) for each constraint. In a [`sweep`], each partition in turn moves to its cheapest list,
//! and the multipliers follow the brokers' violations. A quadratic penalty on the violations grows
//! from sweep to sweep, so large partitions settle first and small ones make up the difference. A
//! small cluster gets several rounds of sweeps, from a fresh start whenever they stop gaining, and
//! the best result is kept. Further rounds then try to do without its largest copies.
//!
//! **Example.** Three racks have one broker each, and broker 1 sends too much to consumers. Its
//! multiplier for network out rises until its busiest partition gains more by another leader than
//! an election costs. Broker 2 then leads one too many, and its multiplier for leaders sends an
//! idle partition back.
//!
//! **Weak spots.** Ranks become ratios between the multipliers' limits, so where bands conflict the
//! result is only near the ranked optimum. Where a few large partitions decide, results vary by
//! round.

mod costs;
mod destinations;
mod lagrangian;
mod swap;
mod sweep;
mod vector;
mod visit;

use itertools::Itertools;

use self::{
    costs::Costs,
    lagrangian::Lagrangian,
    sweep::Topic,
    visit::{SweepOptions, Visitor},
};
use crate::{
    model::goal::Goal,
    objective::Band,
    optimise::{Cancellation, candidate::Candidate, tuning::prices::*},
    parallel::both,
    problem::{List, Problem},
};

/// Which changes the search may make to a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllowedMoves {
    /// Only a change of leader.
    Reorder,
    /// Any that does not worsen the rack spread, if `racks` ranks first.
    KeepRacks,
    /// Any that keeps the rack spread as good as today's, even if that undoes a repair.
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
    allowed: AllowedMoves,
    cancel: &Cancellation,
) -> Vec<Candidate> {
    let costs = Costs::new(problem, targets.counts, allowed);
    let visits = if allowed == AllowedMoves::Reorder { REORDER_VISITS } else { VISITS };
    let sweeps = (visits / costs.work_per_sweep).min(MAX_ROUNDS * SWEEPS_PER_ROUND);
    let sweeps = if cancel.is_draft() { sweeps / DRAFT_DIVISOR } else { sweeps };
    if sweeps < SWEEPS_PER_ROUND {
        let mut run = Run::new(&costs, start, 0, cancel);
        run.round_on_both_cores(sweeps.max(MIN_SHARED_SWEEPS));
        return vec![Candidate::new(problem, run.lists)];
    }
    let search = |thread: u64| {
        let (mut found, mut left) = (Vec::new(), sweeps / SWEEPS_PER_ROUND);
        // A search keeps the places that its first round gave the large partitions, good or bad.
        for seed in (thread..).step_by(2) {
            let run = Run::new(&costs, start.clone(), seed, cancel);
            let (plans, is_enough) = run.rounds(left, targets.moves);
            left -= plans.len();
            found.extend(plans);
            if is_enough || left < 2 || cancel.should_stop() {
                break;
            }
        }
        if !cancel.is_draft() {
            replace_largest_copies(&costs, &start, &mut found, targets.moves, thread, cancel);
        }
        found
    };
    // Two threads take a third off a plan of 10,000 partitions.
    let (mut found, more) = both(|| search(1), || search(2));
    found.extend(more);
    found
}

/// One large partition often meets a band that several smaller ones would meet for less. So take
/// back one of the best plan's largest copies, freeze all that are as large, and search again.
fn replace_largest_copies(
    costs: &Costs,
    start: &[List],
    found: &mut Vec<Candidate>,
    enough: i64,
    seed: u64,
    cancel: &Cancellation,
) {
    let (problem, objective) = (costs.problem, costs.problem.objective);
    let rank = |plan: &Candidate| plan.score.rank(problem, problem.goals(), 0);
    let mut failures = 0;
    for retry in (0..RETRIES).take_while(|_| !cancel.should_stop()) {
        let Some(best) = found.iter().min_by_key(|plan| rank(plan)) else { return };
        let moves = best.score.goals[Goal::Moves];
        let is_worth_it = |&p: &usize| {
            problem.new_replicas(p, &best.lists[p]) > problem.new_replicas(p, &start[p])
                && objective.copy_cost(p) as f64 >= LARGE_COPY * moves as f64
        };
        let mut copied =
            problem.all().filter(is_worth_it).sorted_by_key(|&p| -objective.copy_cost(p));
        let Some(undone) = copied.nth(failures) else { return };
        // Where a band is not met, bytes do not decide between plans.
        if moves <= enough || !Lagrangian::new(costs, &best.lists, CHANGE_COST).are_met() {
            return;
        }
        let mut lists = best.lists.clone();
        lists[undone].clone_from(&start[undone]);
        let mut run = Run::new(costs, lists, seed << 32 | retry, cancel);
        let is_as_large = |p: usize| objective.copy_cost(p) >= objective.copy_cost(undone);
        run.restart(best, problem.all().map(is_as_large).collect());
        let plan = run.round();
        failures = if rank(&plan) < rank(best) { 0 } else { failures + 1 };
        found.push(plan);
    }
}

/// One search, with its lists and multipliers.
struct Run<'a> {
    costs: &'a Costs<'a>,
    lists: Vec<List>,
    lagrangian: Lagrangian<'a>,
    options: SweepOptions,
    random: fastrand::Rng,
    cancel: &'a Cancellation,
}

impl<'a> Run<'a> {
    fn new(costs: &'a Costs, lists: Vec<List>, seed: u64, cancel: &'a Cancellation) -> Self {
        let lagrangian = Lagrangian::new(costs, &lists, CHANGE_COST);
        let options = SweepOptions { change_cost: CHANGE_COST, frozen: Vec::new(), swaps: false };
        Self { costs, lists, lagrangian, options, random: fastrand::Rng::with_seed(seed), cancel }
    }

    /// Each round starts from the last one's multipliers and lists, with the penalty reset to low.
    /// Gives each round's plan, and whether the last is good enough.
    fn rounds(mut self, rounds: usize, enough: i64) -> (Vec<Candidate>, bool) {
        let problem = self.costs.problem;
        let mut found: Vec<Candidate> = Vec::new();
        for round in (0..rounds).take_while(|_| !self.cancel.should_stop()) {
            found.push(self.round());
            let ranks = found.iter().map(|plan| plan.score.rank(problem, problem.goals(), 0));
            let best = ranks.position_min().unwrap_or(round);
            let goals = found[best].score.goals;
            let is_enough = best == round
                && self.lagrangian.are_met()
                && goals[Goal::Piles] == 0
                && goals[Goal::Moves] <= enough;
            if is_enough || round - best == ROUNDS_WITHOUT_GAIN {
                return (found, is_enough);
            }
            // Every other round freezes the large partitions. Small partitions that moved only to
            // offset them can then return.
            let frozen = if round % 2 == 0 { self.costs.large_partitions() } else { Vec::new() };
            self.restart(&found[best], frozen);
        }
        (found, false)
    }

    fn round(&mut self) -> Candidate {
        for sweep in 0..SWEEPS_PER_ROUND {
            self.lagrangian.set_penalty(penalty(PENALTY, sweep, SWEEPS_PER_ROUND));
            self.sweep(|_, _| false);
        }
        self.finish();
        Candidate::new(self.costs.problem, self.lists.clone())
    }

    /// Prepares a round in which the fixed cost of a change suits a plan the size of `best`.
    fn restart(&mut self, best: &Candidate, frozen: Vec<bool>) {
        let goals = best.score.goals;
        let changes = goals[Goal::Copies] + goals[Goal::Elections];
        let change_cost = self.costs.change_cost(goals[Goal::Moves], changes);
        self.lagrangian.restart(&self.lists, &frozen, change_cost);
        self.options = SweepOptions { change_cost, frozen, swaps: true };
    }

    /// One round for a large cluster. Each of two threads takes half of the topics, and half of
    /// each broker's violation. In the first sweep the violation is revealed gradually, so that the
    /// first partitions visited do not make every move.
    fn round_on_both_cores(&mut self, sweeps: usize) {
        let all = self.lists.len() as f64;
        self.lagrangian.multiplier_step =
            MULTIPLIER_STEP.max(SHARED_MULTIPLIER_STEPS / sweeps as f32);
        for sweep in (0..sweeps).take_while(|_| !self.cancel.should_stop()) {
            self.lagrangian.set_penalty(penalty(SHARED_PENALTY, sweep, sweeps));
            let mut topics = sweep::shuffled_topics(self.costs, &mut self.lists, &mut self.random);
            let (first, second) = sweep::halves(&mut topics);
            let half = |topics: &mut [Topic], seed: u64| {
                let (mut lagrangian, whole) = (self.lagrangian.clone(), sweep::partitions(topics));
                sweep::sweep(
                    Visitor::new(self.costs, &mut lagrangian, &self.options, seed),
                    topics,
                    |lagrangian, seen| {
                        lagrangian.set_share(if sweep == 0 { seen } else { whole } as f64 / all);
                        false
                    },
                );
                lagrangian
            };
            let seeds = (self.random.u64(..), self.random.u64(..));
            // Two threads take 18 to 31% off a plan of 100,000 partitions or more.
            let (first, second) = both(|| half(first, seeds.0), || half(second, seeds.1));
            self.lagrangian.merge(first, &second);
        }
        self.finish();
    }

    /// Raises the penalty step by step, until every broker is inside its bands or the steps run
    /// out.
    fn finish(&mut self) {
        let (mut batches, cancel) = (0, self.cancel);
        while batches < FINISHING_STEPS * BATCHES_PER_STEP
            && !self.lagrangian.are_met()
            && !cancel.should_stop()
        {
            self.sweep(|lagrangian, _| {
                let step = batches / BATCHES_PER_STEP;
                if batches % BATCHES_PER_STEP == 0 {
                    lagrangian.tighten();
                    lagrangian.set_penalty(penalty(FINISHING_PENALTY, step, FINISHING_STEPS));
                }
                batches += 1;
                step == FINISHING_STEPS || lagrangian.are_met()
            });
            // A small cluster has fewer batches in a sweep than a step has.
            batches = batches.next_multiple_of(BATCHES_PER_STEP);
        }
    }

    fn sweep(&mut self, before_batch: impl FnMut(&mut Lagrangian, usize) -> bool) {
        let mut topics = sweep::shuffled_topics(self.costs, &mut self.lists, &mut self.random);
        let visitor =
            Visitor::new(self.costs, &mut self.lagrangian, &self.options, self.random.u64(..));
        sweep::sweep(visitor, &mut topics, before_batch);
    }
}

/// Geometric interpolation from `first` to `last`.
fn penalty((first, last): (f32, f32), step: usize, steps: usize) -> f32 {
    first * (last / first).powf(step as f32 / (steps - 1).max(1) as f32)
}
