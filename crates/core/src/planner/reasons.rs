//! Says why each list changed.

use crate::{
    model::goal::{Goal, Scores},
    objective::Band,
    optimise::Totals,
    plan::Reason,
    problem::{Broker, List, Problem},
};

/// Explains each change by how the whole plan moves the brokers' totals.
pub struct ChangeReasons<'a> {
    problem: &'a Problem<'a>,
    /// The goals that the plan improves, in rank order.
    improved: Vec<Goal>,
    /// By broker: before and after.
    totals: Vec<[Totals; 2]>,
}

impl<'a> ChangeReasons<'a> {
    pub fn new(problem: &'a Problem, after: &[List], scores: [Scores; 2]) -> Self {
        let [was, is] = [problem.today, after].map(|lists| Totals::of_plan(problem, lists));
        let totals = was.into_iter().zip(is).map(Into::into).collect();
        let is_improved = |goal: &Goal| scores[1][*goal] < scores[0][*goal];
        Self {
            problem,
            improved: problem.goals().iter().copied().filter(is_improved).collect(),
            totals,
        }
    }

    /// The highest goal that the change helps directly. One that only makes way for others takes
    /// the highest goal that the plan improves and that its kind of change can serve.
    pub fn of(&self, partition: usize, after: &List) -> Reason {
        let (problem, before) = (self.problem, &self.problem.today[partition]);
        let is_copy = after.iter().any(|broker| !before.contains(broker));
        let is_above_cap = |&broker: &Broker| {
            let cap = problem.replica_caps.get(usize::from(broker));
            cap.is_some_and(|&cap| self.totals[usize::from(broker)][0].replicas > cap)
        };
        if before.iter().any(|broker| !after.contains(broker) && is_above_cap(broker)) {
            return Reason::Policy;
        }
        if !is_copy && after[0] == before[0] {
            return Reason::Goal(Goal::Failover);
        }
        let helps = |&&goal: &&Goal| match goal {
            Goal::Racks => problem.violations(after) < problem.violations(before),
            Goal::Leaders if is_copy && before.contains(&after[0]) => false,
            Goal::Fill | Goal::Leaders | Goal::Load(_) | Goal::Replicas => {
                before.iter().chain(after).any(|&broker| self.evens(goal, partition, after, broker))
            }
            Goal::Links => {
                problem.crossing(partition, after, after[0])
                    < problem.crossing(partition, before, before[0])
            }
            Goal::Topics => {
                problem.outranks(goal, if is_copy { Goal::Moves } else { Goal::Elections })
            }
            Goal::Piles | Goal::Moves | Goal::Copies | Goal::Elections | Goal::Failover => false,
        };
        let could_serve =
            |&&goal: &&Goal| goal != Goal::Racks && goal.properties().ignores_leaders == is_copy;
        let improved = || self.improved.iter();
        let goal = improved().find(helps).or(improved().find(could_serve)).or(improved().next());
        // With no goal improved, the plan exists only to fit what the request demands.
        Reason::Goal(goal.copied().unwrap_or(if is_copy { Goal::Replicas } else { Goal::Leaders }))
    }

    /// Whether the broker starts outside its band, and this change moves its load in the same
    /// direction as the whole plan.
    fn evens(&self, goal: Goal, partition: usize, after: &List, broker: Broker) -> bool {
        let (problem, at) = (self.problem, usize::from(broker));
        let load = |list: &List| {
            let place = list.iter().position(|&other| other == broker);
            place
                .and_then(|place| Totals::of(problem, partition, broker, place == 0).for_goal(goal))
        };
        let shift = load(after).unwrap_or(0) - load(&problem.today[partition]).unwrap_or(0);
        let [was, is] = self.totals[at].map(|totals| totals.for_goal(goal).unwrap_or(0));
        let limit = problem.objective.fill_limits[at].map(|limit| Band::new(0, limit));
        let band = problem.objective.shares(goal).map_or(limit, |shares| Some(shares.bands[at]));
        shift != 0
            && shift.signum() == (is - was).signum()
            && band.is_some_and(|band| band.distance(was) > 0)
    }
}
