use std::sync::Arc;

use crate::{
    model::goal::Goal,
    optimise::{Cancellation, optimise},
    plan::GoalOutcome,
    planner::builder::ProblemBuilder,
    problem::{Basis, Certificate, Method},
    verify::{self, Rule},
};

/// Broker 4 is new in rack a. Broker 3 is alone in its rack, and so is a group of its own.
const CLUSTER: &str = r#"{
  "brokers": [{"id": 1, "rack": "a"}, {"id": 2, "rack": "a"}, {"id": 3, "rack": "b"}, {"id": 4, "rack": "a"}],
  "partitions": [
    {"topic": "x", "partition": 0, "replicas": [1, 3]}, {"topic": "x", "partition": 1, "replicas": [1, 3]},
    {"topic": "x", "partition": 2, "replicas": [1, 3]}, {"topic": "y", "partition": 0, "replicas": [1, 2]},
    {"topic": "y", "partition": 1, "replicas": [2, 3]}, {"topic": "y", "partition": 2, "replicas": [2, 3]}]}"#;

/// Leaders are even, but each topic's are all on one broker.
const PILED_LEADERS: &str = r#"{"brokers": [{"id": 1}, {"id": 2}], "partitions": [
    {"topic": "x", "partition": 0, "replicas": [1, 2]}, {"topic": "x", "partition": 1, "replicas": [1, 2]},
    {"topic": "y", "partition": 0, "replicas": [2, 1]}, {"topic": "y", "partition": 1, "replicas": [2, 1]}]}"#;

/// Whether the proof of `goal` passes once `spoil` has had the outcomes and that goal's certificate.
fn holds(
    json: &str,
    flags: &str,
    goal: Goal,
    spoil: impl FnOnce(&mut [GoalOutcome], &mut Certificate),
) -> bool {
    let (cluster, request) = super::read(json, flags);
    let room = Default::default();
    let builder = ProblemBuilder::new(&cluster, &request, &room).unwrap();
    let problem = builder.problem();
    let mut best = optimise(&problem, &|_| None, &Cancellation::default()).unwrap();
    let outcome = |&goal: &Goal| GoalOutcome::new(goal, 0, best.scores[goal], &best.bounds[goal]);
    let rank = problem.goals().iter().position(|&other| other == goal).unwrap();
    let mut outcomes: Vec<_> = problem.goals()[..=rank].iter().map(outcome).collect();
    assert!(
        outcomes[rank].rests_on == Basis::Certificate && outcomes[rank].proven,
        "{:?}",
        outcomes[rank]
    );
    spoil(&mut outcomes, Arc::make_mut(best.bounds[goal].certificate.as_mut().unwrap()));
    let violations = verify::proofs(&problem, &best.lists, &outcomes, &best.bounds);
    !violations.iter().any(|v| v.rule == Rule::CertificateFails && v.subject == goal.to_string())
}

/// Claims that the plan is proven with a value one worse than the best.
fn claim_more(outcomes: &mut [GoalOutcome], _: &mut Certificate) {
    let last = outcomes.last_mut().unwrap();
    (last.value, last.bound) = (last.value + 1, last.bound + 1);
}

#[test]
fn a_certificate_proves_its_bound_and_no_more() {
    for (json, flags, goal) in [
        (CLUSTER, "", Goal::Replicas),
        (CLUSTER, "", Goal::Moves),
        (CLUSTER, "--leaders-only", Goal::Racks),
        (CLUSTER, "--leaders-only", Goal::Topics),
        (PILED_LEADERS, "", Goal::Elections),
    ] {
        assert!(holds(json, flags, goal, |_, _| ()), "{flags} {goal}");
        assert!(!holds(json, flags, goal, claim_more), "{flags} {goal}");
    }
}

#[test]
fn wrong_potentials_prove_less() {
    let flatten = |_: &mut [GoalOutcome], certificate: &mut Certificate| match certificate {
        Certificate::Replicas(tiers) => tiers.last_mut().unwrap().potentials.fill(0),
        Certificate::Leaders(tiers) => tiers.last_mut().unwrap().topic_potentials[0][0].1 += 100,
        other => panic!("{other:?}"),
    };
    assert!(!holds(CLUSTER, "", Goal::Moves, flatten));
    assert!(!holds(PILED_LEADERS, "", Goal::Elections, flatten));
}

#[test]
fn a_proof_may_not_lean_on_a_goal_below_one_that_is_unproven() {
    let unprove = |outcomes: &mut [GoalOutcome], _: &mut Certificate| outcomes[0].proven = false;
    assert!(!holds(CLUSTER, "", Goal::Moves, unprove));
    assert!(!holds(PILED_LEADERS, "", Goal::Elections, unprove));
}

#[test]
fn fixed_replicas_cannot_be_claimed_where_copies_are_allowed() {
    let claim = |outcomes: &mut [GoalOutcome], certificate: &mut Certificate| {
        (outcomes.last_mut().unwrap().method, *certificate) =
            (Method::FixedReplicas, Certificate::FixedReplicas);
    };
    assert!(!holds(CLUSTER, "", Goal::Replicas, claim));
}

#[test]
fn the_bound_with_any_leader_is_checked_against_every_possible_leader() {
    // Brokers 1 and 2 must lead all of y between them, which counting alone does not see.
    let json = r#"{"brokers": [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4}, {"id": 5}], "partitions": [
      {"topic": "x", "partition": 0, "replicas": [3, 5]}, {"topic": "x", "partition": 1, "replicas": [4, 5]},
      {"topic": "y", "partition": 0, "replicas": [1, 2, 5]}, {"topic": "y", "partition": 1, "replicas": [1, 2, 5]},
      {"topic": "y", "partition": 2, "replicas": [1, 2, 5]}, {"topic": "y", "partition": 3, "replicas": [1, 2, 5]},
      {"topic": "y", "partition": 4, "replicas": [1, 2, 5]}, {"topic": "y", "partition": 5, "replicas": [1, 2, 5]},
      {"topic": "y", "partition": 6, "replicas": [1, 2, 5]}, {"topic": "y", "partition": 7, "replicas": [1, 2, 5]},
      {"topic": "x", "partition": 2, "replicas": [3, 4]}, {"topic": "x", "partition": 3, "replicas": [4, 3]}]}"#;
    let flags = "--demote-broker 5 --rebalance --only-to 5";
    assert!(holds(json, flags, Goal::Leaders, |_, c| assert!(matches!(
        c,
        Certificate::AnyLeader { .. }
    ))));
    assert!(!holds(json, flags, Goal::Leaders, claim_more));
}
