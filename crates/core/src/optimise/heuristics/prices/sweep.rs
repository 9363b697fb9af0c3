//! One pass over the partitions, topic by topic, with the multipliers updated along the way.

use super::{costs::Costs, lagrangian::Lagrangian, visit::Visitor};
use crate::{optimise::tuning::prices::*, problem::List};

/// A topic, and its partitions' lists.
pub type Topic<'a> = (usize, &'a mut [List]);

pub fn shuffled_topics<'l>(
    costs: &Costs,
    mut lists: &'l mut [List],
    random: &mut fastrand::Rng,
) -> Vec<Topic<'l>> {
    let mut topics = Vec::with_capacity(costs.problem.topics.len());
    for (topic, partitions) in costs.problem.topics.iter().enumerate() {
        let own;
        (own, lists) = lists.split_at_mut(partitions.len());
        topics.push((topic, own));
    }
    random.shuffle(&mut topics);
    topics
}

/// Two parts with about as many partitions each.
pub fn halves<'t, 'l>(topics: &'t mut [Topic<'l>]) -> (&'t mut [Topic<'l>], &'t mut [Topic<'l>]) {
    let mut left = partitions(topics) / 2;
    let fits = |topic: &&Topic| {
        let has_room = left > 0;
        left = left.saturating_sub(topic.1.len());
        has_room
    };
    let middle = topics.iter().take_while(fits).count();
    topics.split_at_mut(middle)
}

pub fn partitions(topics: &[Topic]) -> usize {
    topics.iter().map(|topic| topic.1.len()).sum()
}

/// Visits the partitions in batches, and updates the multipliers after each batch. Before each,
/// `is_done` gets the number of partitions that will have been visited by the batch's end.
pub fn sweep(
    mut visitor: Visitor,
    topics: &mut [Topic],
    mut is_done: impl FnMut(&mut Lagrangian, usize) -> bool,
) {
    let (problem, total) = (visitor.costs.problem, partitions(topics));
    let batches = (total / (BATCH_PER_BROKER * problem.brokers())).max(1);
    let (mut seen, mut left_in_batch) = (0, 0);
    for (topic, lists) in topics {
        let first = problem.topics[*topic].start;
        let mut is_counted = false;
        for at in 0..lists.len() {
            if left_in_batch == 0 {
                left_in_batch = total.div_ceil(batches).min(total - seen);
                seen += left_in_batch;
                if is_done(visitor.lagrangian, seen) {
                    return;
                }
                visitor.update_destinations();
            }
            if visitor.is_free(first + at) {
                if !std::mem::replace(&mut is_counted, true) {
                    visitor.start_topic(*topic, lists);
                }
                visitor.visit(first, at, lists);
            }
            left_in_batch -= 1;
            if left_in_batch == 0 {
                visitor.lagrangian.update_multipliers(1.0 / batches as f32);
            }
        }
    }
}
