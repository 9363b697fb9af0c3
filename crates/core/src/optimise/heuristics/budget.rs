//! Takes as much of a full plan as a budget allows.
//!
//! **Goal.** The most relief for the worst brokers, with no change that a later plan would undo.
//!
//! **Method.** Only the full plan's own changes are considered, one copy at a time. Each is valued
//! by what it gains for its share of the budget: on the limits and racks, then on the square of each
//! broker's load above its band, then on the goals in rank order. Values mostly fall as copies are
//! made, so one is worked out again only when it reaches the front of the queue (lazy greedy).
//!
//! **Example.** Brokers 1, 2 and 3, in three racks, are 30, 10 and 10 GB above their bands, and the
//! budget is 20 GB. It all goes to broker 1, though the `disk` goal would gain as much from any.
//!
//! **Weak spots.** Load comes before counts whatever their ranks, and only the full plan's changes
//! are considered, so the gap on `leaders` can be wide.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::{
    model::{goal::Goal, resource::Resource},
    optimise::{
        Cancellation,
        incremental::IncrementalScore,
        score::{LIMITS, Totals},
        tuning::budget::*,
    },
    problem::{List, promote},
};

/// Gain for each unit of budget, in order of importance. Higher is better.
type Value = [i16; LIMITS + 1 + Resource::COUNT + Goal::COUNT];
const NO_VALUE: Value = [0; _];

/// Takes `state` as far toward `full` as the budget allows.
pub fn select_moves(state: &mut IncrementalScore, full: &[List], cancel: &Cancellation) {
    let problem = state.problem;
    let copies: i64 = problem.all().map(|p| problem.new_replicas(p, &full[p])).sum();
    let overhead = CHANGE_OVERHEAD / copies.max(1) as f64;
    let next = |state: &mut IncrementalScore, p: usize| next_change(state, p, &full[p], overhead);
    let values = problem.all().filter_map(|p| Some((next(state, p)?.0, Reverse(p))));
    let mut queue: BinaryHeap<_> = values.collect();
    // Changes that gain nothing yet, or do not fit on a disk yet, may do once others are made.
    let (mut waiting, mut has_progressed) = (Vec::new(), false);
    while !cancel.should_stop() {
        let Some((promised, Reverse(partition))) = queue.pop() else {
            if !std::mem::take(&mut has_progressed) {
                return;
            }
            queue.extend(waiting.drain(..).map(|partition| (NO_VALUE, Reverse(partition))));
            continue;
        };
        let Some((value, list)) = next(state, partition) else { continue };
        if value <= NO_VALUE {
            waiting.push(partition);
            continue;
        }
        if value >= promised {
            state.replace(partition, list);
            has_progressed = true;
        }
        queue.push((value, Reverse(partition)));
    }
}

/// The best single change that brings the list nearer to `target` and fits the budget.
fn next_change(
    state: &mut IncrementalScore,
    partition: usize,
    target: &List,
    overhead: f64,
) -> Option<(Value, List)> {
    let now = state.lists[partition].clone();
    let mut options = Vec::new();
    for place in (0..now.len()).filter(|&place| !target.contains(&now[place])) {
        for &to in target.iter().filter(|to| !now.contains(to)) {
            let mut list = now.clone();
            list[place] = to;
            promote(&mut list, target[0]);
            // An interim leader would cost a second election.
            options.extend((place > 0 || list[0] == target[0]).then_some(list));
        }
    }
    if now[0] != target[0] && now.contains(&target[0]) {
        let mut list = now;
        promote(&mut list, target[0]);
        options.push(list);
    }
    let valued = options
        .into_iter()
        .filter_map(|list| Some((value(state, partition, &list, overhead)?, list)));
    valued.min_by_key(|option| Reverse(option.0))
}

/// `None` if the change does not fit the budget.
fn value(
    state: &mut IncrementalScore,
    partition: usize,
    list: &List,
    overhead: f64,
) -> Option<Value> {
    let problem = state.problem;
    let change = state.change(partition, list);
    if (state.score + change).is_over_budget(problem) {
        return None;
    }
    let (spent, budget) = (change.copying(), problem.budget);
    let share = |spent: i64, budget: i64| spent.max(0) as f64 / budget.max(1) as f64;
    let price =
        overhead + share(spent.replicas, budget.replicas).max(share(spent.bytes, budget.bytes));

    let shifts = state.shifts(partition, list);
    let overload_change = |&goal: &Goal| {
        let of_broker = |&(broker, shift): &(_, Totals)| {
            let (broker, now) = (usize::from(broker), state.totals[usize::from(broker)]);
            overload(state, goal, broker, now.plus(shift, 1)) - overload(state, goal, broker, now)
        };
        shifts.iter().map(of_broker).sum::<f64>()
    };
    let goals = problem.above(Goal::Moves);
    let first_on_totals = goals.iter().position(|&goal| Totals::default().for_goal(goal).is_some());
    let (first, rest) = problem.goals().split_at(first_on_totals.unwrap_or(0));
    let loss = |&goal: &Goal| change.goals[goal] as f64;
    let losses = (change.limits(problem).into_iter().skip(1).map(|loss| loss as f64))
        .chain(first.iter().map(loss))
        .chain(
            goals
                .iter()
                .filter(|goal| matches!(goal, Goal::Fill | Goal::Load(_)))
                .map(overload_change),
        )
        .chain(rest.iter().map(loss));
    let grade = |loss: f64| match loss == 0.0 {
        true => 0,
        false => {
            (-loss.signum() * (1.0 + GRADES_PER_DOUBLING * (1.0 + loss.abs() / price).log2()))
                as i16
        }
    };
    let mut value = NO_VALUE;
    value.iter_mut().zip(losses).for_each(|(slot, loss)| *slot = grade(loss));
    Some(value)
}

/// The square of a broker's load above its band, over the top of that band.
fn overload(state: &IncrementalScore, goal: Goal, broker: usize, totals: Totals) -> f64 {
    let objective = state.problem.objective;
    let high = objective
        .shares(goal)
        .map_or(objective.fill_limits[broker], |s| Some(s.bands[broker].high));
    let above =
        high.zip(totals.for_goal(goal)).map(|(high, load)| ((load - high).max(0) as f64, high));
    above.map_or(0.0, |(above, high)| above * above / high.max(1) as f64)
}
