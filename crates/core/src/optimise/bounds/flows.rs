//! Bounds from the two flows. Each comes with a certificate, which the verifier checks.

use std::{rc::Rc, sync::Arc};

use itertools::Itertools;

use super::{Bounds, UpperBound, upper_bound_on};
use crate::{
    model::goal::{Goal, Scores},
    objective::{Band, Role},
    optimise::{
        candidate::Candidate,
        curve::Curve,
        flow::{
            leaders::{LeaderFlow, relaxed},
            replicas::ReplicaFlow,
        },
        score::Score,
    },
    problem::{Bound, Broker, Certificate, Constraints, Method, Problem},
};

/// The replica flow's best values for its goals. No plan beats them in rank order.
pub struct FlowOptimum {
    pub scores: Scores,
    /// By broker: its replicas in any plan that is as good on `replicas`.
    pub ranges: Vec<Band>,
    pub counts: Vec<i64>,
    pub copy_potentials: Option<Vec<i64>>,
    certificate: Arc<Certificate>,
}

impl FlowOptimum {
    /// The flow must have no anchors, and must have run to its end.
    pub fn of(problem: &Problem, flow: &ReplicaFlow) -> Self {
        let lists = flow.lists.iter().enumerate();
        let mut scores = lists.fold(Scores::default(), |sum, (partition, list)| {
            sum + Score::of_list(problem, partition, list).goals
        });
        scores[Goal::Moves] += problem.dictated_moves;
        let costs = Curve::all(problem, Role::Replica).into_iter().zip(&flow.counts);
        scores[Goal::Replicas] = costs.map(|(curve, &count)| curve.cost(count)).sum();
        Self {
            scores,
            ranges: flow.ranges.clone(),
            counts: flow.counts.clone(),
            copy_potentials: flow.copy_potentials(),
            certificate: Arc::new(flow.certificate()),
        }
    }
}

impl Bounds<'_> {
    /// Keeps the result of a replica flow for `goals`, so that no bound need solve it again.
    pub fn cache(&mut self, goals: &[Goal], optimum: FlowOptimum) {
        let goals = goals.iter().copied().filter(|g| g.properties().in_replica_flow).collect_vec();
        let optimum = (!self.cancel.has_stopped()).then(|| Rc::new(optimum));
        // The certificate has a tier for each goal down to `replicas`, and one for all below.
        let own_tiers =
            goals.iter().position(|&g| g == Goal::Replicas).map_or(goals.len(), |at| at + 1);
        for end in (1..=own_tiers).chain([goals.len()]) {
            self.flows.entry(goals[..end].to_vec()).or_insert_with(|| optimum.clone());
        }
    }

    pub fn flow_optimum(&mut self, goals: &[Goal]) -> Option<Rc<FlowOptimum>> {
        if !self.flows.contains_key(goals) {
            let problem = self.problem;
            let flow =
                ReplicaFlow::solve(problem, goals, problem.current_lists(), false, self.cancel);
            self.cache(goals, FlowOptimum::of(problem, &flow));
        }
        self.flows[goals].clone()
    }

    /// The replica flow's goals whose upper bounds equal the flow's own best values. Every plan
    /// within the upper bounds is then a best flow for these goals.
    pub(super) fn kept_by_flow(&mut self, assumed: &[UpperBound]) -> Vec<Goal> {
        let mut kept = Vec::new();
        for &(goal, upper) in assumed.iter().filter(|upper| upper.0.properties().in_replica_flow) {
            kept.push(goal);
            let is_kept = upper == 0 && kept.len() == 1 && goal != Goal::Replicas
                || self.flow_value(&kept).is_some_and(|value| value >= upper);
            if !is_kept {
                kept.pop();
            }
        }
        kept
    }

    /// Those of them that each partition meets on its own, whatever the others do.
    pub(super) fn kept_by_each_partition(&mut self, assumed: &[UpperBound]) -> Vec<Goal> {
        let own = assumed.split(|upper| upper.0 == Goal::Replicas).next().unwrap_or_default();
        self.kept_by_flow(own)
    }

    /// The flow's best value for the last of `goals`.
    fn flow_value(&mut self, goals: &[Goal]) -> Option<i64> {
        let goal = *goals.last()?;
        // Balancing counts copies, not bytes, so its bytes are not the fewest unless they are none.
        let is_in_bytes = goal == Goal::Moves && self.problem.objective.sizes.is_some();
        let scores = self.flow_optimum(goals)?.scores;
        let is_exact =
            !(is_in_bytes && goals.contains(&Goal::Replicas) && scores[Goal::Copies] > 0);
        is_exact.then_some(scores[goal])
    }

    /// The upper bounds that the verifier can see for itself. The verifier does not know the fewest
    /// bytes found, so it assumes nothing below a `moves` in bytes, unless the plan makes only
    /// forced copies.
    fn checkable<'c>(&self, assumed: &'c [UpperBound]) -> &'c [UpperBound] {
        match assumed.iter().position(|upper| upper.0 == Goal::Copies) {
            Some(at) if assumed[at].1 > self.problem.forced_copies() => &assumed[..at],
            _ => assumed,
        }
    }

    pub(super) fn by_replica_flow(&mut self, assumed: &[UpperBound], goal: Goal) {
        let assumed = self.checkable(assumed);
        let mut goals = match goal == Goal::Moves && self.problem.objective.sizes.is_some() {
            true => self.kept_by_each_partition(assumed),
            false => self.kept_by_flow(assumed),
        };
        goals.push(goal);
        if let (Some(value), Some(flow)) = (self.flow_value(&goals), self.flow_optimum(&goals)) {
            let certificate = Some(flow.certificate.clone());
            self.raise(goal, Bound { value, method: Method::ReplicaFlow, certificate });
        }
    }

    /// If every plan within the upper bounds has the sets of brokers that `known` has, then goals that
    /// ignore leaders cannot change, and the leader flow is exact for its own.
    pub(super) fn with_fixed_sets(
        &self,
        known: &Candidate,
        assumed: &[UpperBound],
        goal: Goal,
    ) -> Option<Bound> {
        let (problem, assumed) = (self.problem, self.checkable(assumed));
        let no_copies = upper_bound_on(assumed, Goal::Moves) == Some(problem.dictated_moves)
            || problem.budget.replicas == 0;
        let is_fixed = |constraints: &Constraints| {
            constraints.has_fixed_set()
                || (no_copies && constraints.current.len() == usize::from(constraints.rf))
        };
        let properties = goal.properties();
        if !(properties.ignores_leaders || properties.in_leader_flow)
            || !problem.partitions.iter().all(is_fixed)
            || known.score.goals[Goal::Copies] > 0
        {
            return None;
        }
        let bound = |value, method, certificate| {
            Some(Bound { value, method, certificate: Some(Arc::new(certificate)) })
        };
        if properties.ignores_leaders {
            return bound(
                known.score.goals[goal],
                Method::FixedReplicas,
                Certificate::FixedReplicas,
            );
        }
        let bounded =
            assumed.iter().map(|upper| upper.0).filter(|goal| goal.properties().in_leader_flow);
        let mut goals = bounded.chain([goal]).collect_vec();
        if let Some(tiers) = known.leader_tiers.as_ref().and_then(|tiers| tiers.get(..goals.len()))
            && tiers.iter().map(|tier| &tier.goal).eq(&goals)
        {
            let certificate = Certificate::Leaders(tiers.to_vec());
            return bound(known.score.goals[goal], Method::LeaderFlow, certificate);
        }
        loop {
            let mut lists = known.lists.clone();
            let mut flow = LeaderFlow::within(problem, &lists).certified();
            goals.iter().for_each(|&goal| flow.optimise(goal, &lists, self.cancel));
            flow.reorder(&mut lists);
            let scores = Score::of_plan(problem, &lists).0.goals;
            // A goal that the flow takes below its upper bound may have cost the later ones something.
            match assumed
                .iter()
                .find(|&&(bounded, upper)| goals.contains(&bounded) && scores[bounded] < upper)
            {
                Some(&(loose, _)) => goals.retain(|&goal| goal != loose),
                None if self.cancel.has_stopped() => return None,
                None => {
                    return bound(
                        scores[goal],
                        Method::LeaderFlow,
                        Certificate::Leaders(flow.tiers?),
                    );
                }
            }
        }
    }

    /// Bounds `leaders` by letting each partition be led by any broker that could hold it.
    pub(super) fn with_any_leader(&mut self, known: &Candidate, assumed: &[UpperBound]) {
        let (problem, cancel) = (self.problem, self.cancel);
        let kept = self.kept_by_each_partition(self.checkable(assumed));
        let replicas = ReplicaFlow::solve(problem, &kept, known.lists.clone(), false, cancel);
        let (flow, is_complete) =
            relaxed::flow(problem, &replicas, &known.brokers_by_leader_deficit(problem));
        if !is_complete {
            return;
        }
        let mut flow = flow.certified();
        flow.optimise(Goal::Leaders, &replicas.lists, cancel);
        let counts = flow.leaders().into_iter().counts();
        let cost = |(broker, curve): (Broker, Curve)| {
            curve.cost(counts.get(&broker).map_or(0, |&count| count as i64))
        };
        let value = (0..).zip(Curve::all(problem, Role::Leader)).map(cost).sum();
        if let Some(tier) =
            flow.tiers.and_then(|mut tiers| tiers.pop()).filter(|_| !cancel.has_stopped())
        {
            let certificate = Some(Arc::new(Certificate::AnyLeader { kept, tier }));
            self.raise(Goal::Leaders, Bound { value, method: Method::LeaderFlow, certificate });
        }
    }
}
