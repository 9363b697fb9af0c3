//! Writes the optimiser's choices as Kafka's ordered lists, and says why each changed.

use super::{Change, Reason, scope::Scope};
use crate::{
    model::{
        cluster::{BrokerId, Replicas},
        goal::{Goal, Scores},
    },
    objective::Shares,
    optimise::problem::{Broker, List, Problem},
};

/// `chosen`'s brokers with its leader first. Kept followers keep their order from `before`, and a
/// new replica takes the place of one that goes.
pub fn ordered(before: &[BrokerId], chosen: &[BrokerId]) -> Replicas {
    let mut added = chosen.iter().copied().filter(|broker| !before.contains(broker));
    let mut list: Replicas = before
        .iter()
        .filter_map(|broker| if chosen.contains(broker) { Some(*broker) } else { added.next() })
        .collect();
    list.extend(added);
    if let Some(place) = list.iter().position(|&broker| broker == chosen[0]) {
        list[..=place].rotate_right(1);
    }
    list
}

/// How the brokers' loads change over the whole plan, which is what a single change is judged by.
pub struct Motives<'a> {
    problem: &'a Problem<'a>,
    /// The goals that the plan improves, in rank order.
    improved: Vec<Goal>,
    /// By broker: before and after.
    leaders: Vec<[i64; 2]>,
    replicas: Vec<[i64; 2]>,
    bytes: Vec<[i64; 2]>,
    rates: Vec<[i64; 2]>,
}

impl<'a> Motives<'a> {
    pub fn new(problem: &'a Problem, lists: [&[List]; 2], scores: [Scores; 2]) -> Self {
        let zeros = vec![[0; 2]; problem.brokers()];
        let [mut leaders, mut replicas, mut bytes, mut rates] =
            std::array::from_fn(|_| zeros.clone());
        for (when, lists) in lists.iter().enumerate() {
            for (partition, list) in lists.iter().enumerate() {
                leaders[usize::from(list[0])][when] += 1;
                rates[usize::from(list[0])][when] += problem.rate(partition);
                for &broker in list {
                    replicas[usize::from(broker)][when] += 1;
                    bytes[usize::from(broker)][when] += problem.size(partition);
                }
            }
        }
        let improved = problem
            .goals()
            .iter()
            .copied()
            .filter(|&goal| scores[1][goal] < scores[0][goal])
            .collect();
        Self { problem, improved, leaders, replicas, bytes, rates }
    }

    pub fn change(&self, scope: &Scope, partition: usize, before: &List, after: &List) -> Change {
        let reason = scope.demands[partition].unwrap_or_else(|| self.motive(before, after));
        Change { partition, reason }
    }

    /// The highest goal that the change helps directly. One that only makes way for others takes
    /// the highest goal that the plan improves and that its kind of change can serve.
    fn motive(&self, before: &List, after: &List) -> Reason {
        let (problem, objective) = (self.problem, self.problem.objective);
        let dropped: List =
            before.iter().copied().filter(|broker| !after.contains(broker)).collect();
        let added: List = after.iter().copied().filter(|broker| !before.contains(broker)).collect();
        let (from, to) =
            if before[0] == after[0] { (&[][..], &[][..]) } else { (&before[..1], &after[..1]) };
        let evens = |loads: &[[i64; 2]],
                     shares: Option<&Shares>,
                     from: &[Broker],
                     to: &[Broker]| {
            let is_off = |broker: usize| {
                shares.is_some_and(|shares| shares.bands[broker].distance(loads[broker][0]) > 0)
            };
            let heads = |broker: &Broker, sign: i64| {
                is_off((*broker).into())
                    && (loads[usize::from(*broker)][1] - loads[usize::from(*broker)][0]).signum()
                        == sign
            };
            from.iter().any(|broker| heads(broker, -1)) || to.iter().any(|broker| heads(broker, 1))
        };
        let helps = |goal: &&Goal| match **goal {
            Goal::Racks => problem.crowding(after) < problem.crowding(before),
            Goal::Leaders => {
                evens(&self.leaders, Some(&objective.leaders), from, to)
                    && (added.is_empty() || added.contains(&after[0]))
            }
            Goal::DISK => evens(&self.bytes, objective.shares(Goal::DISK), &dropped, &added),
            Goal::Replicas => evens(&self.replicas, Some(&objective.replicas), &dropped, &added),
            Goal::TRAFFIC => evens(&self.rates, objective.shares(Goal::TRAFFIC), from, to),
            Goal::Links => problem.links(after, after[0]) < problem.links(before, before[0]),
            Goal::Topics => added.is_empty() || problem.outranks(Goal::Topics, Goal::Moves),
            _ => false,
        };
        let could_serve = |goal: &&Goal| match **goal {
            Goal::DISK | Goal::Replicas => !added.is_empty(),
            _ => added.is_empty() && **goal != Goal::Racks,
        };
        let improved = || self.improved.iter();
        let goal = improved().find(helps).or(improved().find(could_serve)).or(improved().next());
        // With no goal improved, the plan exists only to fit what the request demands.
        Reason::Goal(goal.copied().unwrap_or(if added.is_empty() {
            Goal::Leaders
        } else {
            Goal::Replicas
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(before: &[u32], chosen: &[u32]) -> Vec<u32> {
        let ids = |list: &[u32]| list.iter().copied().map(BrokerId).collect::<Vec<_>>();
        ordered(&ids(before), &ids(chosen)).iter().map(|id| id.0).collect()
    }

    #[test]
    fn followers_keep_their_order_and_a_copy_takes_the_empty_place() {
        assert_eq!(order(&[1, 2, 3], &[3, 2, 1]), [3, 1, 2]);
        assert_eq!(order(&[1, 2, 3], &[1, 3, 7]), [1, 7, 3]);
        assert_eq!(order(&[1, 2], &[7, 2, 1]), [7, 1, 2]);
        assert_eq!(order(&[1, 2, 3], &[3, 1]), [3, 1]);
    }
}
