//! The last stage: puts each list in Kafka's order, and spreads each broker's failover load.
//!
//! **Goal.** `failover`, at no cost to any other goal. When a broker stops, each partition that it
//! led goes to the second replica, the *next leader*, and no broker should take over far more than
//! others.
//!
//! **Method.** [`swaps`] exchanges equally good new copies, so that replica sets vary. [`order`]
//! then chooses each next leader among the followers, and [`bound`] says how much more could be gained.
//!
//! **Example.** Brokers 1, 2 and 3, one in each rack, are joined by 4, 5 and 6. Copying half of the
//! partitions whole, to [4, 5, 6], is best on every other goal, but leaves broker 1 only two next
//! leaders. Turning [1, 2, 3] and [4, 5, 6] into [1, 5, 3] and [4, 2, 6] copies as much, and adds a
//! third.
//!
//! **Weak spots.** This stage changes no leader, and considers only the loss of one broker: where a
//! rack holds both the leader and the next leader, the rack's loss falls on the third replica.

mod bound;
mod order;
mod spread;
mod swaps;

use rustc_hash::FxHashMap;

pub use bound::bound;
pub use order::order_followers;

use crate::problem::{Broker, List, Problem, has};

/// By leader and next leader: the load that would fail over from the first to the second.
type Pairs = FxHashMap<(Broker, Broker), i64>;

fn pairs(problem: &Problem, lists: &[List], partitions: impl Iterator<Item = usize>) -> Pairs {
    let mut pairs = Pairs::default();
    for partition in partitions {
        if let [leader, next_leader, ..] = lists[partition][..] {
            *pairs.entry((leader, next_leader)).or_default() +=
                problem.objective.failover.weight(partition);
        }
    }
    pairs
}

/// Whether the list has another leader or other brokers than today.
fn is_changed(problem: &Problem, partition: usize, list: &[Broker]) -> bool {
    let today = &problem.today[partition];
    list[0] != today[0] || list.len() != today.len() || !list.iter().all(|&b| has(today, b))
}
