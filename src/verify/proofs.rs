//! Proves each flow bound again from its certificate. `docs/proofs.md` has the argument.
//!
//! A certificate is a set of potentials. Whatever they are, every plan costs at least what each
//! partition and each broker would pay if it chose alone (weak duality). So the check needs no flow
//! algorithm, and a wrong certificate can only give too low a number.

use std::sync::Arc;

use super::{Rule, Violation, caps::Caps, leader_flow, replica_flow};
use crate::{
    model::goal::{ByGoal, Goal},
    plan::GoalOutcome,
    problem::{Basis, Bound, Certificate, List, Problem},
};

/// The goals whose bounds claim a certificate that does not prove them.
pub fn proofs(
    problem: &Problem,
    lists: &[List],
    goals: &[GoalOutcome],
    bounds: &ByGoal<Bound>,
) -> Vec<Violation> {
    // One replica flow often bounds three goals, and one pass gives all its tiers' values.
    let mut checked: Vec<(&Arc<Certificate>, Option<Vec<i128>>)> = Vec::new();
    let mut violations = Vec::new();
    for (rank, outcome) in
        goals.iter().enumerate().filter(|(_, o)| o.rests_on == Basis::Certificate)
    {
        let (goal, caps) = (outcome.name, Caps::new(problem, lists, &goals[..rank]));
        let proved =
            bounds[goal].certificate.as_ref().and_then(|certificate| match &**certificate {
                Certificate::FixedReplicas => (goal.properties().ignores_leaders
                    && caps.fix_the_sets(problem, lists))
                .then_some(outcome.value.into()),
                Certificate::Replicas(tiers) => {
                    if !checked.iter().any(|known| Arc::ptr_eq(known.0, certificate)) {
                        checked.push((certificate, replica_flow::duals(problem, tiers)));
                    }
                    let duals = checked
                        .iter()
                        .find(|known| Arc::ptr_eq(known.0, certificate))?
                        .1
                        .as_ref()?;
                    replica_flow::bound(tiers, duals, &caps, goal)
                }
                Certificate::Leaders(tiers) => {
                    let candidates =
                        caps.fix_the_sets(problem, lists).then(|| leader_flow::holders(problem))?;
                    leader_flow::bound(problem, candidates, tiers, &caps, goal)
                }
                Certificate::AnyLeader { kept, tier } => {
                    let candidates = replica_flow::possible_leaders(problem, kept, &caps)?;
                    let is_leaders = goal == Goal::Leaders;
                    is_leaders.then(|| {
                        leader_flow::bound(
                            problem,
                            candidates,
                            std::slice::from_ref(tier),
                            &caps,
                            goal,
                        )
                    })?
                }
            });
        if proved.is_none_or(|proved| proved < outcome.bound.into()) {
            violations.push(Violation { subject: goal.to_string(), rule: Rule::CertificateFails });
        }
    }
    violations
}
