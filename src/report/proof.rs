//! How good a plan is on one goal, in plain figures.

use schemars::JsonSchema;
use serde::Serialize;

use super::format::count;
use crate::{
    model::{
        goal::Goal,
        request::Request,
        units::{Bytes, BytesPerSec},
    },
    objective::Objective,
    plan::GoalOutcome,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GoalProof {
    #[serde(flatten)]
    pub outcome: GoalOutcome,
    /// `optimal`, or the gap between value and bound in plain figures. Its wording may change.
    pub standing: String,
}

impl GoalProof {
    pub fn new(outcome: GoalOutcome, objective: &Objective, request: &Request) -> Self {
        let GoalOutcome { name, value, bound, proven, .. } = outcome;
        let standing = if value > bound && value <= objective.tie(name, bound) {
            "within 3% of the least, which is a tie".into()
        } else if proven {
            "optimal".into()
        } else if value <= bound {
            "not proven".into()
        } else {
            format!(
                "at most {} from the best",
                gap(name, value.abs_diff(bound), objective, request)
            )
        };
        Self { outcome, standing }
    }
}

fn gap(goal: Goal, gap: u64, objective: &Objective, request: &Request) -> String {
    // A shift between equal brokers lowers a plain sum of squares by at least 2.
    let plain = objective.inverse_weights.iter().all(|&steepness| steepness == 1)
        && (goal == Goal::Topics || request.tolerance.is_none_or(|t| t.0 == 0.0));
    let zone_pair = objective.topology.zone_pair_cost as u64;
    match goal {
        Goal::Racks if zone_pair > 0 && gap >= zone_pair => {
            count(gap.div_ceil(zone_pair), "same-zone pair")
        }
        Goal::Racks => count(gap, "same-rack pair"),
        Goal::Leaders | Goal::Replicas | Goal::Topics => {
            count(if plain { gap.div_ceil(2) } else { gap }, "shift")
        }
        Goal::Fill => Bytes(gap).to_string(),
        Goal::Load(resource) => resource.row().unit.format(gap),
        Goal::Piles => count(gap, "piled replica"),
        Goal::Moves if objective.sizes.is_some() => Bytes(gap).to_string(),
        Goal::Moves | Goal::Copies => count(gap, "new replica"),
        Goal::Links if objective.write_rates.is_some() => BytesPerSec(gap).to_string(),
        Goal::Links => count(gap, "link"),
        Goal::Elections => count(gap, "leader change"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::cluster::{Broker, BrokerId, Cluster};
    use crate::problem::{Bound, Method};

    fn standing(name: Goal, value: i64, bound: i64, sized: bool) -> String {
        let cluster = Cluster { brokers: vec![Broker::new(BrokerId(1))], ..Cluster::default() };
        let request = Request::default();
        let mut objective = Objective::new(&cluster, &request, std::iter::empty());
        objective.sizes = sized.then(Vec::new);
        let outcome = GoalOutcome::new(name, 0, value, &Bound::new(bound, Method::Counting));
        GoalProof::new(outcome, &objective, &request).standing
    }

    #[test]
    fn only_a_met_bound_is_called_optimal() {
        assert_eq!(standing(Goal::Leaders, 48, 48, false), "optimal");
        assert_eq!(standing(Goal::Leaders, 54, 48, false), "at most 3 shifts from the best");
        assert_eq!(standing(Goal::Moves, 102, 100, false), "at most 2 new replicas from the best");
    }

    #[test]
    fn bytes_copied_tie_within_three_percent() {
        assert!(standing(Goal::Moves, 1_020_000, 1_000_000, true).contains("a tie"));
        assert_eq!(
            standing(Goal::Moves, 1_050_000, 1_000_000, true),
            "at most 50.0 kB from the best"
        );
    }
}
