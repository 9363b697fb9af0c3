//! Cuts a plan that is over the budget down to its most valuable part.

use crate::{
    model::goal::Goal,
    optimise::{
        candidate::Candidate,
        heuristics::{budget::select_moves, leaders::balance_leader_counts},
        incremental::IncrementalScore,
        search::Search,
    },
};

impl Search<'_> {
    pub(in crate::optimise) fn fit_budget(&mut self) {
        let (problem, cancel) = (self.problem, self.cancel);
        let Some(full) = self.over_budget.take() else { return };
        cancel.stage("Keeping to the budget", 0.7);
        if !self.has_leader_loads() {
            self.offer_with_leaders(self.best.lists.clone());
        }
        let mut state = IncrementalScore::new(problem, &self.best);
        select_moves(&mut state, &full.lists, cancel);
        let part = state.into_candidate();
        if !self.has_leader_loads() {
            self.offer_with_leaders(part.lists.clone());
        } else if problem.has_goal(Goal::Leaders) {
            // The next plan would undo a partial balancing of leaders. So balance them only if that
            // matches the full plan, or if the selected moves made `leaders` worse.
            let evened =
                Candidate::new(problem, balance_leader_counts(problem, part.lists.clone(), cancel));
            let leaders = |plan: &Candidate| plan.score.goals[Goal::Leaders];
            if leaders(&evened) <= leaders(&full) || leaders(&part) > leaders(&self.best) {
                self.consider(evened);
            }
        }
        self.consider(part);
    }
}
