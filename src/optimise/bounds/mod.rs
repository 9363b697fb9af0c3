//! Lower bounds on each goal. `docs/proofs.md` has the arguments.
//!
//! Every bound here is a statement about the best plan of all: its value for this goal is at least
//! so much. A bound may lean on a *cap*, a value that the best plan is known not to exceed on a
//! higher goal. A known plan gives caps down to and including its first goal that is not proven,
//! and no further: the best plan may beat it there and be worse on the rest.

mod aggregate;
pub mod bytes;
mod counts;
mod topics;
pub mod zones;

use std::{cell::OnceCell, collections::BTreeMap};

use itertools::Itertools;

use super::{
    Candidate, Watch,
    curve::{Span, water_level},
    leaders,
    placement::{Placement, weigh::Prices},
    problem::{Broker, Problem},
    standing::Standing,
};
use crate::model::goal::{Goal, Scores};
use aggregate::{Least, Minimise};
use zones::Shapes;

/// A goal, and a value that the best plan does not exceed on it.
pub type Cap = (Goal, i64);

/// The best values of some goals when the others are left out, which no plan can beat in rank order.
#[derive(Clone)]
pub struct Relaxed {
    scores: Scores,
    spans: Vec<Span>,
    counts: Vec<i64>,
    copy_prices: Option<Vec<i64>>,
}

impl Relaxed {
    /// The result of an unanchored placement for `goals`, if its proof checks out.
    pub fn certify(problem: &Problem, goals: &[Goal], placement: &Placement) -> Option<Self> {
        placement.is_optimal().then(|| {
            let mut scores = Standing::of_plan(problem, &placement.lists).0.scores;
            // With sizes the flow still counts copies, so it bounds bytes only if nothing is balanced.
            if problem.objective.sizes.is_some() && goals.contains(&Goal::Replicas) {
                scores[Goal::Moves] = problem.dictated_moves;
            }
            Self {
                scores,
                spans: placement.spans.clone(),
                counts: placement.counts.clone(),
                copy_prices: placement.copy_prices(),
            }
        })
    }
}

pub struct Bounds<'a> {
    problem: &'a Problem<'a>,
    watch: &'a Watch,
    pub floor: Scores,
    /// Prices from placing by size, for the bound on bytes.
    pub prices: Option<Prices>,
    placed: BTreeMap<Vec<Goal>, Option<Relaxed>>,
    /// Without and with the best spread.
    shapes: [OnceCell<Shapes>; 2],
    /// The goals and caps that have had their turn.
    tried: Vec<(Goal, Vec<Cap>, bool)>,
}

impl<'a> Bounds<'a> {
    pub fn new(problem: &'a Problem, watch: &'a Watch) -> Self {
        let mut floor = Scores::default();
        floor[Goal::Moves] = problem.dictated_moves;
        Self {
            problem,
            watch,
            floor,
            prices: None,
            placed: BTreeMap::new(),
            shapes: Default::default(),
            tried: Vec::new(),
        }
    }

    pub fn raise(&mut self, goal: Goal, bound: i64) {
        self.floor[goal] = self.floor[goal].max(bound);
    }

    /// The caps that `known` gives on the goals above `goal`.
    pub fn caps(&self, known: &Candidate, goal: Goal) -> Vec<Cap> {
        // A plan that breaks a limit says nothing about the best plan that does not.
        let above =
            if known.standing.is_allowed(self.problem) { self.problem.above(goal) } else { &[] };
        let proven =
            above.iter().take_while(|&&goal| known.best_value(goal) <= self.floor[goal]).count();
        let capped = above.iter().take(proven + 1);
        capped
            .map(|&goal| (goal, self.problem.objective.tie(goal, known.best_value(goal))))
            .collect()
    }

    /// Works out the bounds for `goals` that `known` does not meet yet. Slower arguments are tried
    /// only if `thorough`.
    pub fn assess(&mut self, known: &Candidate, goals: &[Goal], thorough: bool) {
        for &goal in goals {
            let caps = self.caps(known, goal);
            for slow in [false, true].into_iter().take(1 + usize::from(thorough)) {
                let turn = (goal, caps.clone(), slow);
                if known.best_value(goal) > self.floor[goal] && !self.tried.contains(&turn) {
                    let bound = if slow {
                        self.slow(known, &caps, goal)
                    } else {
                        self.quick(known, &caps, goal)
                    };
                    tracing::debug!(%goal, slow, ?bound, value = known.best_value(goal));
                    self.raise(goal, bound.unwrap_or(0));
                    self.tried.push(turn);
                }
            }
        }
    }

    /// Keeps a placement's result, so that no bound need solve it again.
    pub fn learn(&mut self, goals: &[Goal], relaxed: Option<Relaxed>) {
        let goals = goals
            .iter()
            .copied()
            .filter(|goal| matches!(goal, Goal::Racks | Goal::Replicas | Goal::Moves))
            .collect_vec();
        for end in 1..=goals.len() {
            self.placed.entry(goals[..end].to_vec()).or_insert_with(|| relaxed.clone());
        }
    }

    fn placed(&mut self, goals: &[Goal]) -> Option<Relaxed> {
        if !self.placed.contains_key(goals) {
            let placement =
                Placement::solve(self.problem, goals, self.problem.holders(), false, self.watch);
            self.learn(goals, Relaxed::certify(self.problem, goals, &placement));
        }
        self.placed[goals].clone()
    }

    /// The placement goals on which the caps force the best plan to equal the relaxation.
    fn pinned(&mut self, caps: &[Cap]) -> Vec<Goal> {
        let mut pinned = Vec::new();
        for &(goal, cap) in
            caps.iter().filter(|cap| matches!(cap.0, Goal::Racks | Goal::Replicas | Goal::Moves))
        {
            pinned.push(goal);
            if self.placed(&pinned).is_none_or(|relaxed| relaxed.scores[goal] < cap) {
                pinned.pop();
            }
        }
        pinned
    }

    /// The pinned goals that each partition meets on its own.
    fn hard(&mut self, caps: &[Cap]) -> Vec<Goal> {
        self.pinned(caps).into_iter().take_while(|&goal| goal != Goal::Replicas).collect()
    }

    pub fn shapes(&mut self, caps: &[Cap]) -> &Shapes {
        let best_spread = self.hard(caps).first() == Some(&Goal::Racks);
        self.shapes[usize::from(best_spread)].get_or_init(|| Shapes::new(self.problem, best_spread))
    }

    fn quick(&mut self, known: &Candidate, caps: &[Cap], goal: Goal) -> Option<i64> {
        let problem = self.problem;
        let partitions = problem.partitions.len() as i64;
        match goal {
            Goal::Racks | Goal::Replicas | Goal::Moves => {
                let mut goals = self.pinned(caps);
                if goal == Goal::Moves && problem.objective.sizes.is_some() {
                    goals = self.hard(caps);
                }
                goals.push(goal);
                Some(self.placed(&goals)?.scores[goal].max(self.within_budget(goal)))
            }
            Goal::Leaders => Some(
                counts::even_split(
                    &problem.leader_curves(),
                    &counts::leader_limits(problem, problem.all()),
                    partitions,
                )
                .max(self.within_budget(goal)),
            ),
            Goal::DISK => Some(counts::disk(problem, self.shapes(caps))),
            Goal::Fill | Goal::Piles | Goal::Copies => None,
            Goal::TRAFFIC => Some(counts::traffic(problem)),
            Goal::Load(_) => None,
            Goal::Links => Some(counts::links(problem, self.shapes(caps), &known.lists)),
            Goal::Topics => Some(topics::bound(problem, self.shapes(caps), &known.lists)),
            Goal::Elections => {
                let (curves, limits) =
                    (problem.leader_curves(), counts::leader_limits(problem, problem.all()));
                let is_even = caps
                    .contains(&(Goal::Leaders, counts::even_split(&curves, &limits, partitions)));
                let level =
                    water_level(curves.iter().copied().zip(limits.iter().copied()), partitions);
                Some(counts::elections(problem, |b| {
                    if is_even { curves[b].wanted(level, limits[b]).1 } else { partitions }
                }))
            }
        }
    }

    fn within_budget(&self, goal: Goal) -> i64 {
        let problem = self.problem;
        if !problem.has_budget() {
            return 0;
        }
        let solve = |goals: &[Goal]| {
            Placement::solve(problem, goals, problem.holders(), false, self.watch).lists
        };
        let mut holding = vec![0; problem.brokers()];
        problem
            .partitions
            .iter()
            .flat_map(|freedom| &freedom.holders)
            .for_each(|&broker| holding[usize::from(broker)] += 1);
        let replicas: i64 = problem.partitions.iter().map(|freedom| i64::from(freedom.rf)).sum();
        let copies = counts::most_copies(problem).min(replicas);
        match goal {
            Goal::Racks => {
                let start = solve(&[Goal::Moves, Goal::Racks]);
                Standing::of_plan(problem, &start).0.scores[goal]
                    - counts::rack_gain_within_budget(problem, &start, &solve(&[Goal::Racks]))
            }
            Goal::Replicas => {
                counts::within_copies(&problem.replica_curves(), &holding, replicas, copies)
            }
            // A broker leads at most what it holds, and each copy lets it lead one more.
            Goal::Leaders => counts::within_copies(
                &problem.leader_curves(),
                &holding,
                problem.partitions.len() as i64,
                copies,
            ),
            _ => 0,
        }
    }

    fn slow(&mut self, known: &Candidate, caps: &[Cap], goal: Goal) -> Option<i64> {
        let (problem, watch) = (self.problem, self.watch);
        if watch.should_stop() {
            return None;
        }
        if let Some(exact) = self.with_fixed_sets(known, caps, goal) {
            return Some(exact);
        }
        let aggregate = |bounds: &mut Self| {
            let least = aggregate::solve(
                problem,
                bounds.shapes(caps),
                known,
                caps,
                Minimise::Goal(goal),
                watch,
            )?;
            Some(known.standing.scores[goal] + least.change)
        };
        match goal {
            Goal::Leaders => self
                .with_any_leader(known, caps)
                .filter(|&bound| bound == known.standing.scores[goal] || caps.len() < 2)
                .or_else(|| aggregate(self)),
            Goal::Replicas | Goal::Links => aggregate(self),
            Goal::Moves if problem.objective.sizes.is_some() => self.bytes(known, caps),
            Goal::Moves => self
                .fewest_copies(known, caps)
                .map(|least| known.standing.scores[goal] + least.change),
            Goal::Elections => topics::elections(
                problem,
                caps.iter().find(|cap| cap.0 == Goal::Topics)?.1,
                self.shapes(caps),
                &known.lists,
            ),
            _ => None,
        }
    }

    /// The placement's fewest copies, plus what its prices charge for the zone totals that leaders
    /// and links need.
    fn fewest_copies(&mut self, known: &Candidate, caps: &[Cap]) -> Option<Least> {
        let (problem, watch) = (self.problem, self.watch);
        let goals = self.pinned(caps).into_iter().chain([Goal::Moves]).collect_vec();
        let relaxed = self.placed(&goals)?;
        let prices = relaxed.copy_prices?;
        let least = aggregate::solve(
            problem,
            self.shapes(caps),
            known,
            caps,
            Minimise::Copies(&prices),
            watch,
        )?;
        let to_known: i64 = (0..prices.len())
            .map(|b| prices[b] * (relaxed.counts[b] - known.loads[b].replicas))
            .sum();
        let change = least.change + to_known + relaxed.scores[Goal::Moves]
            - known.standing.scores[Goal::Moves];
        Some(Least { change, ..least })
    }

    /// Each zone's replicas in the plan with the fewest copies, if all goals above met their bounds.
    pub fn ideal_zone_totals(&mut self, known: &Candidate) -> Option<Vec<i64>> {
        let caps = self
            .problem
            .above(Goal::Moves)
            .iter()
            .map(|&goal| (goal, self.floor[goal]))
            .collect_vec();
        self.fewest_copies(known, &caps)?.zone_totals
    }

    /// When no plan within the caps can differ from `known` in its sets, the leader flow is exact.
    fn with_fixed_sets(&self, known: &Candidate, caps: &[Cap], goal: Goal) -> Option<i64> {
        let problem = self.problem;
        let no_copies =
            caps.contains(&(Goal::Moves, problem.dictated_moves)) || problem.budget.replicas == 0;
        let is_fixed = |freedom: &super::problem::Freedom| {
            freedom.is_rigid() || (no_copies && freedom.holders.len() == usize::from(freedom.rf))
        };
        if !problem.partitions.iter().all(is_fixed) {
            return None;
        }
        let chooses = |goal: Goal| {
            matches!(goal, Goal::Leaders | Goal::Links | Goal::Topics | Goal::Elections)
        };
        if !chooses(goal) {
            return (goal != Goal::TRAFFIC).then_some(known.standing.scores[goal]);
        }
        let mut goals =
            caps.iter().map(|cap| cap.0).filter(|&goal| chooses(goal)).chain([goal]).collect_vec();
        if known.has_best_leaders
            && problem.above(goal).iter().all(|above| !chooses(*above) || goals.contains(above))
        {
            return Some(known.standing.scores[goal]);
        }
        loop {
            let mut lists = known.lists.clone();
            leaders::choose(problem, &goals, &mut lists, self.watch);
            let scores = Standing::of_plan(problem, &lists).0.scores;
            // A goal that the flow takes below its cap may have cost the later ones something.
            match caps
                .iter()
                .find(|&&(capped, cap)| goals.contains(&capped) && scores[capped] < cap)
            {
                Some(&(loose, _)) => goals.retain(|&goal| goal != loose),
                None => return (!self.watch.has_stopped()).then_some(scores[goal]),
            }
        }
    }

    fn with_any_leader(&mut self, known: &Candidate, caps: &[Cap]) -> Option<i64> {
        let (problem, watch) = (self.problem, self.watch);
        let placement =
            Placement::solve(problem, &self.hard(caps), known.lists.clone(), false, watch);
        let (mut tree, is_complete) =
            leaders::wider::tree(problem, &placement, &known.neediest_leaders(problem));
        is_complete.then(|| tree.optimise(Goal::Leaders, &placement.lists, watch))?;
        let counts = tree.leaders().into_iter().counts();
        let led = |broker: usize| counts.get(&(broker as Broker)).map_or(0, |&count| count as i64);
        (!watch.has_stopped()).then(|| {
            problem.leader_curves().iter().enumerate().map(|(b, curve)| curve.cost(led(b))).sum()
        })
    }

    fn bytes(&mut self, known: &Candidate, caps: &[Cap]) -> Option<i64> {
        let problem = self.problem;
        let prices = self.prices.clone()?;
        let pinned = self.pinned(caps);
        let through_replicas =
            pinned.iter().position(|&goal| goal == Goal::Replicas).map(|at| &pinned[..=at]);
        let limits = bytes::Limits {
            counts: through_replicas
                .and_then(|goals| self.placed(goals))
                .map(|relaxed| relaxed.spans),
            bytes: caps
                .iter()
                .find(|cap| cap.0 == Goal::DISK)
                .map(|cap| (problem.disk_bands(), cap.1)),
        };
        let placement =
            Placement::solve(problem, &self.hard(caps), known.lists.clone(), false, self.watch);
        let reached = known.least_moves - problem.dictated_moves;
        Some(
            problem.dictated_moves
                + bytes::bound(problem, placement, &limits, &prices, reached, self.watch),
        )
    }
}
