//! Proves each flow bound again from its certificate. See `docs/internals/proofs.md`.
//!
//! A certificate is a set of potentials. For any potentials, no plan costs less than the sum of what
//! each partition and each broker would choose alone (weak duality). So the check needs no flow
//! algorithm, and a wrong certificate can only give too low a bound.

use std::{collections::HashMap, slice, sync::Arc};

use super::{Rule, Violation, leader_flow, replica_flow, upper_bounds::UpperBounds};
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
    let mut checker = Checker { problem, lists, replica_duals: HashMap::new() };
    let mut violations = Vec::new();
    for (rank, outcome) in goals.iter().enumerate() {
        if outcome.rests_on != Basis::Certificate {
            continue;
        }
        let assumed = UpperBounds::new(problem, lists, &goals[..rank]);
        let certificate = bounds[outcome.name].certificate.as_ref();
        let proved = certificate.and_then(|c| checker.lower_bound(outcome, c, &assumed));
        if proved.is_none_or(|proved| proved < outcome.bound.into()) {
            let subject = outcome.name.to_string();
            violations.push(Violation { subject, rule: Rule::CertificateFails });
        }
    }
    violations
}

struct Checker<'a> {
    problem: &'a Problem<'a>,
    lists: &'a [List],
    /// By certificate, since one replica flow often bounds three goals.
    replica_duals: HashMap<*const Certificate, Option<Vec<i128>>>,
}

impl Checker<'_> {
    /// What the certificate proves about the goal. `None` if it is malformed or does not apply.
    fn lower_bound(
        &mut self,
        outcome: &GoalOutcome,
        certificate: &Arc<Certificate>,
        assumed: &UpperBounds,
    ) -> Option<i128> {
        let (problem, goal) = (self.problem, outcome.name);
        let has_fixed_sets = || assumed.fix_replica_sets(problem, self.lists);
        match certificate.as_ref() {
            Certificate::FixedReplicas if goal.properties().ignores_leaders && has_fixed_sets() => {
                Some(outcome.value.into())
            }
            Certificate::Replicas(tiers) => {
                let duals = self.replica_duals.entry(Arc::as_ptr(certificate));
                let duals = duals.or_insert_with(|| replica_flow::duals(problem, tiers));
                replica_flow::bound(tiers, duals.as_ref()?, assumed, goal)
            }
            Certificate::Leaders(tiers) if has_fixed_sets() => {
                leader_flow::bound(problem, leader_flow::electable(problem), tiers, assumed, goal)
            }
            Certificate::AnyLeader { kept, tier } if goal == Goal::Leaders => {
                let candidates = replica_flow::possible_leaders(problem, kept, assumed)?;
                leader_flow::bound(problem, candidates, slice::from_ref(tier), assumed, goal)
            }
            _ => None,
        }
    }
}
