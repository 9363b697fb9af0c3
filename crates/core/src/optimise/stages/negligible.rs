//! Gains too small to be worth a change.
//!
//! Where a band cannot be met, a heuristic can always find a few bytes more, at any cost in copies.
//! Taking those would be right by the ranks and wrong for the operator, and no second plan would ever
//! be empty. A gain that reaches the goal's bound always counts. To be made at all, a plan needs a
//! clearer gain than to beat another plan: a lower peak, or far less outside the bands.

use std::cell::LazyCell;

use crate::{
    model::goal::Goal,
    optimise::{
        candidate::Candidate,
        peaks::peak_over_band,
        search::{Search, least_change},
        tuning::negligible::*,
    },
};

impl Search<'_> {
    /// Whether `value` is worse than `better` by enough to matter.
    fn matters(&self, goal: Goal, value: i64, better: i64) -> bool {
        let objective = self.problem.objective;
        let negligible = match goal {
            _ if better <= self.bounds.of(goal) => 0.0,
            Goal::Load(_) | Goal::Fill => {
                objective.largest_load_share(goal) * OF_FAIR_SHARE + better as f64 * OF_EXCESS
            }
            Goal::Links if objective.write_rates.is_some() => better as f64 * OF_LINKS,
            Goal::Racks | Goal::Leaders | Goal::Replicas | Goal::Links | Goal::Piles => 0.0,
            Goal::Moves | Goal::Copies | Goal::Topics | Goal::Elections | Goal::Failover => 0.0,
        };
        (value - better) as f64 > negligible
    }

    /// The plans that are best above `moves` if negligible gains do not count. Among those, only
    /// plans that tie for the lowest `moves` are kept.
    pub(super) fn without_negligible_gains(&self, mut plans: Vec<Candidate>) -> Vec<Candidate> {
        let problem = self.problem;
        let limits = |plan: &Candidate| plan.score.limits(problem);
        let least_broken = plans.iter().map(limits).min();
        plans.retain(|plan| Some(limits(plan)) == least_broken);
        for &goal in problem.above(Goal::Moves).iter().chain([&Goal::Moves]) {
            let best = plans.iter().map(|plan| plan.score.goals[goal]).min().unwrap_or(0);
            plans.retain(|plan| {
                !self.matters(goal, plan.score.goals[goal], problem.objective.tie(goal, best))
            });
        }
        plans
    }

    /// Whether a load is so much more even in one plan than in the other that an operator would notice.
    fn differs_clearly(&self, goal: Goal, plans: [&Candidate; 2]) -> bool {
        let Some(shares) = self.problem.objective.shares(goal) else { return true };
        let excess = plans.map(|plan| plan.score.goals[goal]);
        let (least, most) = (excess[0].min(excess[1]), excess[0].max(excess[1]));
        let [own, other] = plans.map(|plan| peak_over_band(self.problem, &plan.totals, goal));
        let enough =
            CLEAR_OF_EXCESS * most as f64 + CLEAR_OF_TOTAL * shares.fair.iter().sum::<f64>();
        least <= self.bounds.of(goal)
            || (most - least) as f64 > enough
            || (own.max(1.0) / other.max(1.0)).ln().abs() > CLEAR_OF_PEAK
    }

    /// Goes back to changing nothing, unless the first difference that matters is a gain.
    pub(in crate::optimise) fn drop_negligible_gains(&mut self) {
        let problem = self.problem;
        if !self.start.is_allowed(problem)
            || self.start.goals[Goal::Copies] > 0
            || self.start == self.best.score
        {
            return;
        }
        let start = LazyCell::new(|| Candidate::new(problem, least_change(problem, self.cancel)));
        let difference = |&goal: &Goal| {
            let (before, after) = (self.start.goals[goal], self.best.score.goals[goal]);
            let matters = self.matters(goal, before.max(after), before.min(after))
                && (!matches!(goal, Goal::Load(_))
                    || self.differs_clearly(goal, [&start, &self.best]));
            matters.then_some(after < before)
        };
        if problem.goals().iter().find_map(difference) == Some(false) {
            let start = Candidate::clone(&start);
            self.best = start;
        }
    }
}
