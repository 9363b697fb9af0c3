//! The last stage: puts each list in Kafka's order, and spreads each broker's heirs.
//!
//! **Goal.** `failover`, at no cost to any other goal. When a broker stops, each partition that it
//! led goes to the second replica, its *heir*, and no broker should inherit far more than others.
//!
//! **Method.** [`swaps`] exchanges equally good new copies, so that replica sets vary. [`order`]
//! then chooses each heir among the followers, and [`bound`] says how much more could be gained.
//!
//! **Example.** Brokers 1, 2 and 3, one in each rack, are joined by 4, 5 and 6. Copying half of the
//! partitions whole, to [4, 5, 6], is best on every other goal, but leaves broker 1 only two heirs.
//! Turning [1, 2, 3] and [4, 5, 6] into [1, 5, 3] and [4, 2, 6] copies as much, and adds a third.
//!
//! **Weak spots.** It changes no leader. It looks only at the loss of one broker: where a rack holds
//! both the leader and the heir, the rack's loss falls on the third replica.

mod bound;
mod order;
mod spread;
mod swaps;

use rustc_hash::FxHashMap;

pub use bound::bound;
pub use order::order_followers;

use crate::problem::{Broker, List, Problem, has};

/// By leader and heir: what would pass from the one to the other.
type Pairs = FxHashMap<(Broker, Broker), i64>;

fn pairs(problem: &Problem, lists: &[List], partitions: impl Iterator<Item = usize>) -> Pairs {
    let mut pairs = Pairs::default();
    for partition in partitions {
        if let [leader, heir, ..] = lists[partition][..] {
            *pairs.entry((leader, heir)).or_default() +=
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
