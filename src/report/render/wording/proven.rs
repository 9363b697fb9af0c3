//! What is proven about a plan, in a line. Each claim follows from the bounds in `goals`.
//!
//! A bound holds for the plans that are best on every goal above it. Those are the plans that do as
//! well as this one only if all those goals are proven, so the line stops at the first that is not.

use itertools::Itertools;

use super::figures;
use crate::{
    model::goal::Goal,
    report::{
        Changes,
        format::count,
        proof::{GoalProof, at_least},
    },
};

/// With racks ignored, some goals are proven about one imagined rack, and not about the cluster.
pub fn is_about_racks(goal: Goal) -> bool {
    matches!(goal, Goal::Racks | Goal::Links)
}

pub fn line(goals: &[GoalProof], changes: &Changes, ignores_racks: bool, domain: &str) -> String {
    let name = |goal| figures::name(goal, domain);
    let proven = goals.iter().take_while(|goal| goal.outcome.proven).count();
    let moves = goals.iter().take(proven + 1).position(|goal| goal.outcome.name == Goal::Moves);
    let least = moves.and_then(|at| {
        let does =
            match goals[..at].iter().any(|goal| Goal::balancing().contains(&goal.outcome.name)) {
                true => "balances",
                false => "does",
            };
        Some(format!("that {does} this well copies {}", least(&goals[at], changes)?))
    });
    let names = goals[..proven].iter().map(|goal| goal.outcome.name);
    let names = names.filter(|&goal| !(ignores_racks && is_about_racks(goal))).collect_vec();
    match (goals.get(proven).map(|goal| goal.outcome.name), least) {
        (None, None) => "It is proven optimal for this request.".into(),
        (None, Some(least)) => format!("It is proven optimal for this request: no plan {least}."),
        (Some(_), Some(least)) => format!("For this request, no plan {least}."),
        // It always ranks last, and by default only chooses among equal plans.
        (Some(Goal::Failover), None) if !names.is_empty() => {
            "It is proven optimal on every goal but failover.".into()
        }
        (Some(_), None) if names.is_empty() => {
            "It is the best plan found; a better one may exist.".into()
        }
        (Some(open), None) => format!(
            "It is proven best on {}; a plan that is also better on {} may exist.",
            names.into_iter().map(name).join(", "),
            name(open)
        ),
    }
}

/// Worded to follow "no plan copies". `None` if the bound says nothing of use.
fn least(moves: &GoalProof, changes: &Changes) -> Option<String> {
    let GoalProof { outcome, least_bytes, .. } = moves;
    if outcome.bound <= 0 || outcome.bound > outcome.value {
        return None;
    }
    Some(match *least_bytes {
        Some(least) if least.0 == 0 => return None,
        Some(least) if Some(least) == changes.total.bytes => "less".into(),
        Some(least) => format!("less than {}", at_least(least)),
        None if outcome.proven => "fewer replicas".into(),
        None => format!("fewer than {}", count(outcome.bound, "replica")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::units::Bytes,
        plan::GoalOutcome,
        problem::{Bound, Method},
    };

    /// Each goal is its name, value and bound. With `sized`, `moves` is in bytes.
    fn line_for(goals: &[(Goal, i64, i64)], sized: bool) -> String {
        let mut changes = Changes::default();
        let proof = |&(name, value, bound): &(Goal, i64, i64)| {
            let in_bytes = sized && name == Goal::Moves;
            if in_bytes {
                changes.total.bytes = Some(Bytes(value as u64));
            }
            GoalProof {
                outcome: GoalOutcome::new(name, 0, value, &Bound::new(bound, Method::Counting)),
                standing: String::new(),
                least_bytes: in_bytes.then_some(Bytes(bound as u64)),
            }
        };
        let goals = goals.iter().map(proof).collect_vec();
        line(&goals, &changes, false, "rack")
    }

    #[test]
    fn the_least_copying_is_the_bound_rounded_down() {
        let goals = [(Goal::Leaders, 9, 9), (Goal::Moves, 13_500, 13_290), (Goal::Topics, 5, 1)];
        assert_eq!(
            line_for(&goals, true),
            "For this request, no plan that balances this well copies less than 13.2 kB."
        );
        assert!(line_for(&goals, false).ends_with("fewer than 13,290 replicas."));
    }

    #[test]
    fn nothing_is_claimed_below_a_goal_that_is_open() {
        let goals = [(Goal::Racks, 0, 0), (Goal::DISK, 9, 8), (Goal::Moves, 7, 7)];
        assert_eq!(
            line_for(&goals, true),
            "It is proven best on rack coverage; a plan that is also better on disk use may exist."
        );
        assert!(line_for(&goals[1..], true).starts_with("It is the best plan found"));
    }

    #[test]
    fn a_plan_is_optimal_only_if_every_goal_is_proven() {
        let goals = [(Goal::Racks, 0, 0), (Goal::Moves, 7, 7), (Goal::Topics, 5, 1)];
        assert!(!line_for(&goals, false).contains("optimal"));
        assert!(line_for(&goals[..2], false).contains("optimal"));
    }

    #[test]
    fn a_plan_that_forgoes_a_small_gain_does_not_quote_the_bound() {
        assert!(!line_for(&[(Goal::DISK, 9, 9), (Goal::Moves, 0, 7)], true).contains("copies"));
    }
}
