//! Cuts a plan down to a budget: of the full plan's copies, takes first those that buy the most.
//!
//! Each copy is valued by what it gains on the goals, in rank order, for its share of the budget.
//! A copy's value mostly falls as others are made, so values are worked out again only on reaching
//! the front of the queue. This is a heuristic; the report gives its gap.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    Watch,
    ledger::Ledger,
    problem::{List, promote},
    standing::{LIMITS, Standing},
};
use crate::model::goal::Goal;

/// Values within about a fifth of each other are equal, or the queue would never stop reordering.
const GRADES_PER_DOUBLING: f64 = 4.0;

/// Gain for each unit of budget: on the limits, then on each goal. Higher is better.
type Value = [i16; LIMITS + Goal::COUNT];

/// Takes `ledger` as far toward `full` as the budget allows.
pub fn spend(ledger: &mut Ledger, full: &[List], watch: &Watch) {
    let values = (0..full.len()).filter_map(|partition| {
        Some((next_copy(ledger, partition, &full[partition])?.0, Reverse(partition)))
    });
    let mut queue: BinaryHeap<_> = values.collect();
    // Copies that gain nothing yet, or do not fit on a disk yet, may do once others are made.
    let (mut waiting, mut progressed) = (Vec::new(), false);
    while ledger.standing.copying.replicas < ledger.problem.budget.replicas && !watch.should_stop()
    {
        let Some((promised, Reverse(partition))) = queue.pop() else {
            if !std::mem::take(&mut progressed) {
                return;
            }
            queue.extend(waiting.drain(..).map(|partition| (Value::default(), Reverse(partition))));
            continue;
        };
        let Some((value, list)) = next_copy(ledger, partition, &full[partition]) else { continue };
        if value <= Value::default() {
            waiting.push(partition);
            continue;
        }
        if value >= promised {
            ledger.replace(partition, list);
            progressed = true;
        }
        queue.push((value, Reverse(partition)));
    }
}

/// The best single replacement that brings the list nearer to `target` and fits the budget.
fn next_copy(ledger: &Ledger, partition: usize, target: &List) -> Option<(Value, List)> {
    let now = &ledger.lists[partition];
    let mut best: Option<(Value, List)> = None;
    for place in (0..now.len()).filter(|&place| !target.contains(&now[place])) {
        for &to in target.iter().filter(|to| !now.contains(to)) {
            for leader in 0..now.len() {
                let mut list = List::from_slice(now);
                list[place] = to;
                let leader = list[leader];
                promote(&mut list, leader);
                let change = ledger.change(partition, &list);
                if change.misled <= 0 && !(ledger.standing + change).is_over_budget(ledger.problem)
                {
                    let value = value(ledger, &change);
                    best = best.filter(|best| best.0 >= value).or(Some((value, list)));
                }
            }
        }
    }
    best
}

fn value(ledger: &Ledger, change: &Standing) -> Value {
    let problem = ledger.problem;
    let share = |spent: i64, budget: i64| spent.max(1) as f64 / budget.max(1) as f64;
    let price = share(change.copying.replicas, problem.budget.replicas)
        .max(share(change.copying.bytes, problem.budget.bytes));
    let grade = |loss: i64| match loss {
        0 => 0,
        _ => {
            -(loss.signum() as i16)
                * (1.0 + GRADES_PER_DOUBLING * (1.0 + loss.abs() as f64 / price).log2()) as i16
        }
    };
    let losses = [0, change.misled, change.overfill]
        .into_iter()
        .chain(problem.goals().iter().map(|&goal| change.scores[goal]));
    let mut value = Value::default();
    value.iter_mut().zip(losses).for_each(|(slot, loss)| *slot = grade(loss));
    value
}
