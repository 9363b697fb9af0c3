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
//! **Weak spots.** This stage changes no leader, and takes brokers to be equal in size. Where a rack
//! holds both the leader and the next leader, its loss falls on the third replica, which is not counted.

mod bound;
mod order;
mod spread;
mod swaps;

use rustc_hash::FxHashMap;

pub use bound::bound;
pub use order::order_followers;

use crate::problem::{Broker, List, Problem, has};

/// The load that would fail over to each next leader.
#[derive(Default)]
struct Takeovers {
    /// By leader and next leader.
    from_brokers: FxHashMap<(Broker, Broker), i64>,
    /// By the leader's zone and the next leader. Empty unless the goal weighs zones.
    from_zones: FxHashMap<(usize, Broker), i64>,
    /// By broker: see `Failover::surpluses`.
    surpluses: Vec<i64>,
    /// Of the goal.
    value: i64,
}

impl Takeovers {
    fn of(problem: &Problem, lists: &[List], partitions: impl Iterator<Item = usize>) -> Self {
        let leaders = lists.iter().map(|list| usize::from(list[0]));
        let surpluses = problem.objective.failover.surpluses(problem.brokers(), leaders);
        let mut takeovers = Self { surpluses, ..Self::default() };
        for partition in partitions.filter(|&partition| lists[partition].len() > 1) {
            takeovers.add(problem, partition, &lists[partition], 1);
        }
        takeovers
    }

    /// Adds the list, or with `times` of -1 takes it away. Returns the goal's change.
    fn add(&mut self, problem: &Problem, partition: usize, list: &[Broker], times: i64) -> i64 {
        let failover = &problem.objective.failover;
        let weight = times * failover.weight(partition);
        let from_broker = self.from_brokers.entry((list[0], list[1])).or_default();
        let from_zone = (failover.weighs_zones)
            .then(|| self.from_zones.entry((problem.zone(list[0]), list[1])).or_default());
        let add = |load: &mut i64| {
            *load += weight;
            weight * (2 * (*load + self.surpluses[usize::from(list[1])]) - weight)
        };
        let change = add(from_broker) + from_zone.map_or(0, add);
        self.value += change;
        change
    }

    /// What one partition adds to [`Self::load`].
    fn weight(problem: &Problem, partition: usize) -> i64 {
        let failover = &problem.objective.failover;
        failover.weight(partition) * (1 + i64::from(failover.weighs_zones))
    }

    /// How far `next_leader` would be above its share without `leader`, plus the same without the
    /// leader's zone. The goal grows least where this is lowest.
    fn load(&self, problem: &Problem, leader: Broker, next_leader: Broker) -> i64 {
        let losses = 1 + i64::from(problem.objective.failover.weighs_zones);
        self.from_brokers.get(&(leader, next_leader)).unwrap_or(&0)
            + self.from_zones.get(&(problem.zone(leader), next_leader)).unwrap_or(&0)
            + losses * self.surpluses[usize::from(next_leader)]
    }
}

/// Whether the list has another leader or other brokers than today.
fn is_changed(problem: &Problem, partition: usize, list: &[Broker]) -> bool {
    let today = &problem.today[partition];
    list[0] != today[0] || list.len() != today.len() || !list.iter().all(|&b| has(today, b))
}
