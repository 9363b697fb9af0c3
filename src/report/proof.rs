//! How good a plan is on one goal, in plain figures.

use schemars::JsonSchema;
use serde::Serialize;

use super::format::{number, verb};
use crate::{
    model::{cluster::Replicas, goal::Goal, units::Bytes},
    objective::Objective,
    plan::GoalOutcome,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GoalProof {
    #[serde(flatten)]
    pub outcome: GoalOutcome,
    /// `optimal`, or what the bound says in plain figures. Its wording may change.
    pub standing: String,
    /// For `moves` with sizes: the bound in real bytes.
    #[serde(skip)]
    pub least_bytes: Option<Bytes>,
}

impl GoalProof {
    pub fn new(outcome: GoalOutcome, objective: &Objective, after: &[Replicas]) -> Self {
        let GoalOutcome { name, value, bound, proven, .. } = outcome;
        let sizes = objective.sizes.as_ref().filter(|_| name == Goal::Moves);
        let least_bytes = sizes.map(|sizes| {
            // The goal counts a tiny copy as larger than it is, and any plan may copy them all.
            let padding = sizes.iter().zip(after).enumerate().map(|(index, (&size, list))| {
                (objective.copy_cost(index) - size as i64) * list.len() as i64
            });
            Bytes((bound - padding.sum::<i64>()).max(0) as u64)
        });
        let is_count = matches!(name, Goal::Moves | Goal::Elections);
        let standing = match least_bytes {
            _ if proven => "optimal".into(),
            Some(least) if least.0 > 0 && bound < value => {
                format!("at least {} is needed", at_least(least))
            }
            None if is_count && 0 < bound && bound < value => {
                let least = bound as u64;
                format!("at least {} {} needed", number(least), verb(least, "is", "are"))
            }
            _ => "best found".into(),
        };
        Self { outcome, standing, least_bytes }
    }
}

/// Rounded down to the digits that are shown, so that a bound stays true.
pub fn at_least(Bytes(bytes): Bytes) -> Bytes {
    let tenth = (1000u64.pow(bytes.max(1).ilog10() / 3) / 10).max(1);
    Bytes(bytes / tenth * tenth)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        cluster::{Broker, BrokerId, Cluster},
        request::Request,
    };
    use crate::problem::{Bound, Method};

    /// Each partition has one replica.
    fn standing(name: Goal, value: i64, bound: i64, sizes: Option<&[u64]>) -> String {
        let cluster = Cluster { brokers: vec![Broker::new(BrokerId(1))], ..Cluster::default() };
        let mut objective = Objective::new(&cluster, &Request::default(), std::iter::empty());
        objective.sizes = sizes.map(Vec::from);
        let after = vec![[BrokerId(1)].into_iter().collect(); sizes.map_or(0, <[u64]>::len)];
        let outcome = GoalOutcome::new(name, 0, value, &Bound::new(bound, Method::Counting));
        GoalProof::new(outcome, &objective, &after).standing
    }

    #[test]
    fn only_a_met_bound_is_called_optimal() {
        assert_eq!(standing(Goal::Leaders, 48, 48, None), "optimal");
        assert_eq!(standing(Goal::Leaders, 54, 48, None), "best found");
        assert_eq!(standing(Goal::Moves, 102, 100, None), "at least 100 are needed");
        assert_eq!(standing(Goal::Moves, 0, 100, None), "best found");
    }

    #[test]
    fn a_bound_on_bytes_is_never_overstated() {
        let bytes = |sizes| standing(Goal::Moves, 9_000_000, 5_990_000, Some(sizes));
        assert_eq!(bytes(&[9_000_000]), "at least 5.9 MB is needed");
        assert_eq!(bytes(&[9_000_000, 0]), "at least 4.9 MB is needed");
    }
}
