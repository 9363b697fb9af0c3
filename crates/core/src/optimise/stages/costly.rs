//! Gains that are not worth their bytes.
//!
//! Bands and counts are means, and the end is a busiest broker that has room. So a large plan must
//! lower some peak further than the best quarter of it does, or that quarter takes its place.

use crate::{
    model::{goal::Goal, resource::Resource},
    optimise::{
        candidate::Candidate,
        peaks::{is_finite, peak},
        search::{Search, least_change},
        tuning::costly::*,
    },
    problem::{Copying, Problem},
};

impl Search<'_> {
    pub(in crate::optimise) fn drop_costly_gains(&mut self) {
        let problem = self.problem;
        let optional = |plan: &Candidate| plan.score.copied_bytes - self.start.copied_bytes;
        let stored: i64 = self.best.totals.iter().map(|totals| totals.disk()).sum();
        let is_large = |plan: &Candidate| optional(plan) as f64 > LARGE_PLAN * stored as f64;
        let repaired = self.start.goals[Goal::Racks] - self.best.score.goals[Goal::Racks];
        if !(problem.is_rebalance && problem.objective.has_default_goals && is_large(&self.best))
            || repaired * 4 > self.best.score.goals[Goal::Copies]
        {
            return;
        }
        let start = Candidate::new(problem, least_change(problem, self.cancel));
        if self.has_a_broker_to_fill(&start) {
            return;
        }
        let mut cheaper: Option<Candidate> = None;
        loop {
            let plan = cheaper.as_ref().unwrap_or(&self.best);
            // A small part of a costly plan must beat copying nothing, or each later plan would
            // take another small part.
            let bytes = if is_large(plan) { optional(plan) / 4 } else { 0 };
            let part = self.part_of(plan, &start, bytes);
            if optional(plan) <= 0 || self.is_worth_more(plan, &part) {
                break;
            }
            cheaper = Some(part);
        }
        if let Some(cheaper) = cheaper {
            self.forgone_bytes = optional(&self.best) - optional(&cheaper);
            self.give_up_best_for(cheaper);
        }
    }

    /// Filling a new broker is always worth it, also where budgets have spread that over several plans.
    fn has_a_broker_to_fill(&self, start: &Candidate) -> bool {
        let objective = self.problem.objective;
        self.problem.all_receivers().map(usize::from).any(|broker| {
            let (totals, fair) = (start.totals[broker], objective.replicas.fair[broker]);
            let lacking = fair - totals.replicas as f64;
            let is_light = objective
                .shares(Goal::DISK)
                .is_some_and(|own| totals.disk() < own.bands[broker].low);
            lacking > NEARLY_EMPTY * fair
                || (is_light && lacking > (PART_FILLED * fair).max(MIN_LACKING))
        })
    }

    /// The most valuable part of `plan` that copies at most `bytes` more than `start`.
    fn part_of(&self, plan: &Candidate, start: &Candidate, bytes: i64) -> Candidate {
        let budget = Copying { bytes: start.score.copied_bytes + bytes, ..Copying::UNLIMITED };
        let problem = Problem { budget, ..self.problem.clone() };
        let mut search = Search::from(&problem, start.clone(), self.cancel);
        search.over_budget = Some(plan.clone());
        search.fit_budget();
        search.best
    }

    /// Whether `plan` mends more than `part` of it does, or has a clearly lower peak.
    fn is_worth_more(&self, plan: &Candidate, part: &Candidate) -> bool {
        let (problem, objective) = (self.problem, self.problem.objective);
        let [own, other] = [plan, part].map(|plan| plan.score.goals);
        let has_lower_peak = |goal: Goal| {
            let Some(shares) = objective.shares(goal).filter(|_| self.is_an_end(goal)) else {
                return false;
            };
            let gain = 1.0 - peak(problem, &plan.totals, goal) / peak(problem, &part.totals, goal);
            gain >= LEAST_GAIN
                .min(OF_TOLERANCE * if shares.tolerance > 0.0 { shares.tolerance } else { 1.0 })
        };
        !part.score.is_allowed(problem)
            || [Goal::Racks, Goal::Fill].into_iter().any(|goal| own[goal] < other[goal])
            || (own[Goal::Links] as f64) < (1.0 - LEAST_GAIN) * other[Goal::Links] as f64
            || problem.goals().iter().copied().any(has_lower_peak)
    }

    /// Whether the goal's peak matters in itself, or stands in for a load that is unknown.
    fn is_an_end(&self, goal: Goal) -> bool {
        let is_unknown = |resource| self.problem.objective.resource(resource).is_none();
        match goal {
            Goal::Load(resource) => {
                is_finite(self.problem, resource) || is_unknown(Resource::EGRESS)
            }
            _ => is_unknown(Resource::INGRESS),
        }
    }
}
