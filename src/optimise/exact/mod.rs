//! Closes the gaps that the flows leave, by choosing replicas and leaders together.
//!
//! Goals are taken in rank order, each with the goals above it capped. If the whole cluster fits in
//! one model, the solver's bound is a bound for the cluster, and a small cluster ends fully proven.
//! If not, the model covers a few brokers and partitions at a time, which can improve the plan but
//! proves nothing. The model's size and the solver's nodes are limited, never its time.

pub mod milp;
mod model;

use itertools::Itertools;

use super::{Search, problem::Broker};
use crate::model::goal::Goal;
pub use model::Part;
use model::{Model, gcd};

/// The most partition and broker pairs in a model of the whole cluster: for any goal, and for the
/// goals above `topics`, whose relaxations are much tighter.
const SEATS_FOR_ALL_GOALS: usize = 330;
const SEATS_FOR_TOP_GOALS: usize = 2000;

/// Bytes and rates make a knapsack of it, which is far harder to prove.
const SEATS_WITH_WEIGHTS: usize = 130;

/// No new solve starts once this many simplex iterations have been spent.
pub const WORK: i64 = 25_000;

/// Seats times nodes for one solve.
const EFFORT: usize = 60_000;

const NEIGHBOURHOODS: usize = 4;
const NEIGHBOURHOOD_BROKERS: usize = 8;
const NEIGHBOURHOOD_PARTITIONS: usize = 24;

impl Search<'_> {
    pub(super) fn close_gaps(&mut self) {
        let problem = self.problem;
        let whole = Part::whole(problem);
        let seats = |&p: &usize| {
            let freedom = &problem.partitions[p];
            if freedom.may_add {
                whole.brokers.len().max(freedom.holders.len())
            } else {
                freedom.holders.len()
            }
        };
        let seats: usize = whole.partitions.iter().map(seats).sum();
        let has_weights =
            problem.objective.sizes.is_some() || problem.objective.write_rates.is_some();
        let mut random = fastrand::Rng::with_seed(3);
        let mut neighbourhoods = NEIGHBOURHOODS;
        for &goal in problem.goals() {
            let is_top = !has_weights && !matches!(goal, Goal::Topics | Goal::Elections);
            let largest = match (is_top, has_weights) {
                (true, _) => SEATS_FOR_TOP_GOALS,
                (false, false) => SEATS_FOR_ALL_GOALS,
                (false, true) => SEATS_WITH_WEIGHTS,
            };
            if !self.has_gap(goal) {
                continue;
            } else if seats <= largest {
                self.improve(goal, &whole, if has_weights { 8 * seats } else { seats }, true);
                continue;
            }
            // Bounds on `moves` are often a little loose, so a gap there is no sign of a better plan.
            while is_top
                && goal != Goal::Moves
                && !problem.has_budget()
                && neighbourhoods > 0
                && self.has_gap(goal)
            {
                neighbourhoods -= 1;
                let part = self.neighbourhood(goal, &whole.partitions, &mut random);
                self.improve(
                    goal,
                    &part,
                    NEIGHBOURHOOD_BROKERS * NEIGHBOURHOOD_PARTITIONS * 10,
                    false,
                );
            }
        }
    }

    fn has_gap(&mut self, goal: Goal) -> bool {
        self.bounds.assess(&self.best, &[goal], true);
        let is_open = self.best.best_value(goal) > self.bounds.floor[goal]
            || !self.best.standing.is_allowed(self.problem);
        is_open && self.solver_work < WORK && !self.watch.should_stop()
    }

    pub(super) fn improve(&mut self, goal: Goal, part: &Part, seats: usize, is_whole: bool) {
        let (problem, known, watch) = (self.problem, &self.best, self.watch);
        let above = if known.standing.is_allowed(problem) { problem.above(goal) } else { &[] };
        let caps = self.bounds.caps(known, goal);
        let mut model = Model::new(problem, known, self.bounds.shapes(&caps), part);
        for &higher in above {
            let room = problem.objective.tie(higher, known.best_value(higher))
                - known.standing.scores[higher];
            let change = model.change_in(higher);
            model.milp.require(
                change.leq(room as f64 / model.unit(higher) + milp::leeway(model.unit(higher))),
            );
        }
        let (objective, unit) = (model.change_in(goal), model.unit(goal));
        let weights = part.partitions.iter().map(|&p| match goal {
            Goal::Moves => problem.objective.copy_cost(p),
            Goal::Links => problem.objective.link_cost(p),
            _ => 1,
        });
        // Every value of the goal is a multiple of this away from the known one.
        let grain = weights.fold(0, gcd).max(1);
        let nodes = (EFFORT / seats.max(1)) as i32;
        let (lists, solved) =
            model.solve(|milp| milp.minimise(objective, unit / grain as f64, nodes, watch));
        self.solver_work += solved.work;
        if let Some(change) = solved.bound.filter(|_| is_whole && caps.len() == above.len()) {
            self.bounds.raise(goal, known.standing.scores[goal] + change * grain);
        }
        if let Some(lists) = lists {
            self.offer(lists.clone());
            self.offer_with_leaders(lists);
        }
    }

    /// The brokers furthest from their share, some others, and partitions that lie mostly on them.
    fn neighbourhood(&self, goal: Goal, open: &[usize], random: &mut fastrand::Rng) -> Part {
        let (problem, known) = (self.problem, &self.best);
        let mut brokers: Vec<Broker> = (0..problem.brokers())
            .filter(|&b| problem.objective.staying[b])
            .map(|b| b as Broker)
            .collect();
        random.shuffle(&mut brokers);
        let over = |broker: &&Broker| {
            let (broker, objective) = (usize::from(**broker), problem.objective);
            match goal {
                Goal::Replicas => {
                    known.loads[broker].replicas - objective.replicas.fair[broker] as i64
                }
                _ => known.loads[broker].leaders - objective.leaders.fair[broker] as i64,
            }
        };
        let extremes = [brokers.iter().max_by_key(over), brokers.iter().min_by_key(over)];
        let brokers = extremes
            .into_iter()
            .flatten()
            .chain(&brokers)
            .copied()
            .unique()
            .take(NEIGHBOURHOOD_BROKERS)
            .collect_vec();
        let mut scored = Vec::new();
        for &partition in open {
            let list = &known.lists[partition];
            if brokers.contains(&list[0]) {
                let inside = list.iter().filter(|broker| brokers.contains(broker)).count() as f64
                    / list.len() as f64;
                let least_links = list.iter().map(|&leader| problem.links(list, leader)).min();
                let is_wasteful =
                    goal == Goal::Links && least_links < Some(problem.links(list, list[0]));
                scored
                    .push((random.f64() * (inside + f64::from(u8::from(is_wasteful))), partition));
            }
        }
        let chosen =
            scored.into_iter().k_largest_by(NEIGHBOURHOOD_PARTITIONS, |a, b| a.0.total_cmp(&b.0));
        Part { partitions: chosen.map(|(_, partition)| partition).sorted().collect(), brokers }
    }
}
