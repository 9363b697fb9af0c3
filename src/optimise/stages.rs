//! The stages that build plans, each by putting the flows, prices and swaps together.

use itertools::Itertools;

use super::{
    Candidate, Search,
    bounds::Relaxed,
    leaders,
    ledger::Ledger,
    placement::{Placement, weigh::Scales},
    problem::{List, promote},
    ration,
    swaps::Swaps,
};
use crate::{model::goal::Goal, parallel::both};

const ANCHOR_ROUNDS: usize = 4;

/// How many replicas one run of placing by size may visit, within these numbers of passes.
const WEIGHING_VISITS: usize = 2_400_000;
const WEIGHING_PASSES: (usize, usize) = (8, 60);

/// What a unit of `topics` is worth in mean-sized copies: at first, and when spending the tie.
const TOPIC_WORTH: (f64, f64) = (0.0002, 0.02);

/// Whether the goal can be judged before leaders are chosen.
fn is_placing(goal: Goal) -> bool {
    !matches!(goal, Goal::Leaders | Goal::TRAFFIC | Goal::Links | Goal::Elections)
}

impl Search<'_> {
    /// Places replicas by count, then chooses leaders. Where leaders or links fall short of their
    /// bounds, it first corrects the zones' totals, and then anchors the best leaders and places the
    /// replicas again around them.
    pub(super) fn place_by_count(&mut self, placement: Placement) {
        let (problem, watch) = (self.problem, self.watch);
        let early = problem.above(Goal::Topics);
        watch.stage("Spreading topics", 0.25);
        let mut spread = match problem.outranks(Goal::Topics, Goal::Moves) {
            true => Placement::solve(problem, early, placement.lists.clone(), false, watch),
            false => placement.clone(),
        };
        let certify = move || Relaxed::certify(problem, problem.goals(), &placement);
        let (mut draft, relaxed) = both(|| self.draft(self.spread(&mut spread), early), certify);
        self.bounds.learn(problem.goals(), relaxed);
        self.bounds.assess(&draft, problem.above(Goal::Moves), true);
        if self.falls_short(&draft, Goal::Links)
            && let Some(totals) = self.bounds.ideal_zone_totals(&draft)
        {
            spread.meet_zone_totals(&totals, watch);
            let next = self.draft(spread.lists, early);
            draft = std::cmp::min_by_key(draft, next, |plan| plan.standing.rank(problem, early, 0));
        }
        let mut anchored = None;
        for _ in 0..ANCHOR_ROUNDS {
            self.bounds.assess(&draft, problem.above(Goal::Moves), true);
            let falls_short = |goal: Goal| self.falls_short(&draft, goal);
            let widen = falls_short(Goal::Leaders)
                || falls_short(Goal::Elections)
                || draft.standing.misled > 0;
            if !(widen || falls_short(Goal::Links)) || watch.should_stop() {
                break;
            }
            let lists = if widen { self.with_wider_leaders(&draft) } else { draft.lists.clone() };
            let placement = Placement::solve(problem, early, lists, true, watch);
            let next = self.draft(placement.lists.clone(), early);
            if next.standing.rank(problem, early, 0) >= draft.standing.rank(problem, early, 0) {
                break;
            }
            (draft, anchored) = (next, Some(placement));
        }
        let spread = anchored.map(|mut placement| self.draft(self.spread(&mut placement), early));
        let spread = spread.filter(|spread| {
            spread.standing.rank(problem, early, 0) <= draft.standing.rank(problem, early, 0)
        });
        watch.stage("Choosing leaders", 0.5);
        self.offer_with_leaders(spread.unwrap_or(draft).lists);
    }

    fn falls_short(&self, plan: &Candidate, goal: Goal) -> bool {
        self.problem.outranks(goal, Goal::Moves)
            && plan.standing.scores[goal] > self.bounds.floor[goal]
    }

    /// The lists with leaders chosen for `goals`, measured.
    fn draft(&self, mut lists: Vec<List>, goals: &[Goal]) -> Candidate {
        leaders::choose(self.problem, goals, &mut lists, self.watch);
        Candidate::new(self.problem, lists)
    }

    fn spread(&self, placement: &mut Placement) -> Vec<List> {
        if self.problem.goals().contains(&Goal::Topics) {
            placement.spread_topics(self.watch);
        }
        placement.lists.clone()
    }

    /// Each list with its best leader first, even where that makes the list too long.
    fn with_wider_leaders(&self, draft: &Candidate) -> Vec<List> {
        let (problem, watch) = (self.problem, self.watch);
        let hard = problem
            .above(Goal::Leaders)
            .iter()
            .copied()
            .filter(|&goal| goal != Goal::Replicas)
            .collect_vec();
        let placement = Placement::solve(problem, &hard, draft.lists.clone(), false, watch);
        let (mut tree, _) =
            leaders::wider::tree(problem, &placement, &draft.neediest_leaders(problem));
        for &goal in problem
            .above(Goal::Moves)
            .iter()
            .filter(|goal| matches!(goal, Goal::Leaders | Goal::Elections))
        {
            tree.optimise(goal, &placement.lists, watch);
        }
        let upheaval = |p: usize, leader| match (
            placement.lists[p].contains(&leader),
            problem.partitions[p].holds(leader),
        ) {
            (true, _) => 0,
            (false, true) => 1,
            (false, false) => 2 + i64::from(problem.new_replicas(p, &placement.lists[p]) == 0),
        };
        tree.minimise(upheaval, watch);
        if problem.goals().contains(&Goal::Links) {
            tree.optimise(Goal::Links, &placement.lists, watch);
        }
        let mut lists = placement.lists;
        for (list, leader) in lists.iter_mut().zip(tree.leaders()) {
            if !list.contains(&leader) {
                list.push(leader);
            }
            promote(list, leader);
        }
        lists
    }

    /// Places replicas by size, first for the fewest bytes and then spending the tie on `topics`.
    /// `counted` is the placement by count, which shows how even counts can be.
    pub(super) fn place_by_size(&mut self, counted: &Placement) {
        let (problem, watch) = (self.problem, self.watch);
        self.bounds.learn(problem.goals(), Relaxed::certify(problem, problem.goals(), counted));
        self.bounds.assess(&self.best, problem.above(Goal::Moves), false);
        let standing = self.best.standing;
        let is_met =
            |&goal: &Goal| !is_placing(goal) || standing.scores[goal] <= self.bounds.floor[goal];
        if problem.above(Goal::Moves).iter().all(is_met)
            && standing.is_allowed(problem)
            && standing.copying.replicas == 0
        {
            return;
        }
        let hard = problem
            .goals()
            .iter()
            .copied()
            .take_while(|&goal| !matches!(goal, Goal::DISK | Goal::Replicas))
            .collect_vec();
        let mut bytes = problem.disk_bands();
        for (band, limit) in bytes.iter_mut().zip(&problem.disk_limits) {
            *band = limit.map_or(*band, |limit| (band.0.min(limit), band.1.min(limit)));
        }
        let start = Placement::solve(problem, &hard, problem.holders(), false, watch);
        let passes = (WEIGHING_VISITS / (3 * problem.partitions.len()))
            .clamp(WEIGHING_PASSES.0, WEIGHING_PASSES.1);
        let mut scales = Scales::new(start, &counted.spans, &bytes);
        let has_topics = problem.goals().contains(&Goal::Topics);
        scales.settle(passes, if has_topics { TOPIC_WORTH.0 } else { 0.0 }, watch);
        self.bounds.prices = Some(scales.prices());
        self.finish_by_size(scales.placement.lists.clone(), 0);
        self.bounds.assess(&self.best, problem.above(Goal::Topics), true);

        let (least, tie) =
            (self.best.least_moves, |bytes| problem.objective.tie(Goal::Moves, bytes));
        // The true least is somewhere down to the bound, so the tie is counted from there if it is near.
        let allowance =
            tie(self.bounds.floor[Goal::Moves]).clamp((least + tie(least)) / 2, tie(least));
        let mut worth =
            if problem.outranks(Goal::Topics, Goal::Moves) { 1.0 } else { TOPIC_WORTH.1 };
        for _ in 0..if has_topics && least > 0 { 3 } else { 0 } {
            let mut scales = scales.clone();
            scales.settle(passes, worth, watch);
            let spent = self.finish_by_size(scales.placement.lists, allowance);
            if spent <= allowance || problem.outranks(Goal::Topics, Goal::Moves) {
                break;
            }
            worth *= ((allowance - least) as f64 / (spent - least) as f64).clamp(0.1, 0.7);
        }
    }

    /// Mends the loads, chooses leaders and offers the plan if it is within `allowance` (0 for any).
    /// Returns its `moves`.
    fn finish_by_size(&mut self, lists: Vec<List>, allowance: i64) -> i64 {
        let problem = self.problem;
        let mut ledger = Ledger::new(problem, lists);
        let goals = problem.goals().iter().copied().filter(|&goal| is_placing(goal)).collect_vec();
        let mut swaps = Swaps::new(&mut ledger, &goals);
        swaps.tie = allowance;
        swaps.mend(&self.bounds.floor, self.patience(), self.attempts(), self.watch);
        swaps.trim(self.attempts(), self.watch);
        let spent = ledger.standing.scores[Goal::Moves];
        tracing::debug!(?ledger.standing.scores, allowance);
        if allowance == 0 || spent <= allowance || problem.outranks(Goal::Topics, Goal::Moves) {
            self.offer_with_leaders(ledger.lists);
        }
        spent
    }

    /// Cuts the best plan down to the budget, which `least` is within.
    pub(super) fn keep_to_budget(&mut self, full: &[List]) {
        let mut ledger = Ledger::new(self.problem, self.best.lists.clone());
        ration::spend(&mut ledger, full, self.watch);
        self.offer_with_leaders(ledger.lists);
    }

    /// Trades between brokers, on all goals at once, while a limit or a goal above `moves` is open.
    pub(super) fn mend(&mut self) {
        let problem = self.problem;
        self.bounds.assess(&self.best, problem.above(Goal::Moves), true);
        if self.best.standing.is_allowed(problem)
            && !problem.goals().iter().any(|&goal| self.falls_short(&self.best, goal))
        {
            return;
        }
        let mut ledger = Ledger::new(problem, self.best.lists.clone());
        let mut swaps = Swaps::new(&mut ledger, problem.goals());
        // Leaderships cost nothing to send, so they get the first chance.
        for may_copy in
            [false, true].into_iter().skip(usize::from(problem.objective.write_rates.is_none()))
        {
            swaps.may_copy = may_copy;
            swaps.mend(&self.bounds.floor, self.patience(), self.attempts(), self.watch);
        }
        if problem.objective.write_rates.is_some() || problem.objective.sizes.is_some() {
            swaps.trim(self.attempts(), self.watch);
        }
        if self.offer(ledger.lists.clone()) {
            self.offer_with_leaders(ledger.lists);
        }
    }

    fn patience(&self) -> usize {
        (20 * self.problem.brokers()).min(1000)
    }

    fn attempts(&self) -> usize {
        (4 * self.problem.partitions.len()).clamp(200, 8000)
    }
}
