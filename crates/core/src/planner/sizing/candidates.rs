//! One choice of brokers for each size of cluster, and the proof that a size cannot do.
//!
//! Brokers of one rack that may hold and lead the same topics form a group. A new broker is like the
//! one with the highest id in the group that it joins: in hardware, weight and pools. Each size adds a
//! broker to the last, in the group where it helps most, or takes one from where it is missed least.
//! A voter of the controller quorum is never taken.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{
    Limit, Question,
    demand::{Demand, Need, Supply},
    disks,
    limit::ByLimit,
};
use crate::model::{
    cluster::{Broker, BrokerId, Cluster, Pool},
    request::{Request, RequestSpec},
};

/// With more groups than this, only the smallest or the largest are considered.
const GROUPS_TRIED: usize = 12;
/// Ways of sharing a change among the groups that a proof goes through, times the groups.
const PROOF_WORK: usize = 300_000;

struct Group {
    /// Broker positions, in the order in which they would go: the smallest, then the emptiest.
    members: Vec<usize>,
    /// How many may go. The rest are voters, and come last.
    removable: i64,
    newest: usize,
    /// What a new broker could take.
    new_room: ByLimit,
    /// The largest replica that some member could take, and that a new broker could.
    largest: ByLimit,
    new_largest: ByLimit,
    /// For each limit, what each member can take, largest first.
    rooms: [Vec<f64>; Limit::ALL.len()],
}

/// By group: how many brokers it gains, or if negative loses.
type Change = Vec<i64>;

/// New brokers that are all like one that the cluster has.
#[derive(Clone, Copy, Debug)]
pub struct Addition {
    pub like: BrokerId,
    pub count: u64,
}

pub struct SizeCandidates<'a> {
    cluster: &'a Cluster,
    demand: &'a Demand<'a>,
    groups: Vec<Group>,
    changes: BTreeMap<i64, Change>,
}

impl<'a> SizeCandidates<'a> {
    /// `known` are the limits that count, and `held` has each broker's bytes or replicas.
    pub fn new(
        cluster: &'a Cluster,
        request: &Request,
        demand: &'a Demand<'a>,
        known: &[Limit],
        held: &[u64],
        question: Question,
    ) -> Self {
        let objective = demand.objective;
        let room = |limit: Limit, broker: &Broker| match limit.of(broker, request) {
            Some(most) if known.contains(&limit) => {
                (most as f64 - limit.taken(broker) as f64 * question.factor(limit)).max(0.0)
            }
            _ => f64::INFINITY,
        };
        let largest = |limit: Limit, broker: &Broker| {
            let counts = limit == Limit::Disk && known.contains(&limit);
            let volume = counts.then(|| disks::largest_volume(broker, request, question)).flatten();
            room(limit, broker).min(volume.unwrap_or(f64::INFINITY))
        };
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for at in objective.staying.iter().positions(|&stays| stays) {
            let roles = objective.classes.iter().map(|class| (class.holds[at], class.leads[at]));
            groups
                .entry((objective.topology.rack_of[at], roles.collect_vec()))
                .or_default()
                .push(at);
        }
        let group = |mut members: Vec<usize>| {
            let newest = members[members.len() - 1];
            let new = disks::empty_copy(&cluster.brokers[newest], cluster.brokers[newest].id);
            members.reverse();
            members.sort_by_key(|&at| {
                let broker = &cluster.brokers[at];
                (
                    cluster.is_voter(broker.id),
                    broker.capacity_bytes,
                    broker.network_bytes_per_sec,
                    held[at],
                )
            });
            let rooms = Limit::ALL.map(|limit| {
                let rooms = members.iter().map(|&at| room(limit, &cluster.brokers[at]));
                rooms.sorted_by(|a, b| b.total_cmp(a)).collect()
            });
            let brokers = || members.iter().map(|&at| &cluster.brokers[at]);
            Group {
                removable: brokers().filter(|broker| !cluster.is_voter(broker.id)).count() as i64,
                newest,
                new_room: Limit::ALL.map(|limit| room(limit, &new)),
                largest: Limit::ALL.map(|l| brokers().map(|b| largest(l, b)).fold(0.0, f64::max)),
                new_largest: Limit::ALL.map(|limit| largest(limit, &new)),
                rooms,
                members,
            }
        };
        let groups = groups.into_values().map(group).collect_vec();
        Self { cluster, demand, changes: [(0, vec![0; groups.len()])].into(), groups }
    }

    /// The brokers that stay.
    pub fn brokers(&self) -> i64 {
        self.groups.iter().map(|group| group.members.len() as i64).sum()
    }

    /// How many of them are no voters.
    pub fn removable(&self) -> i64 {
        self.groups.iter().map(|group| group.removable).sum()
    }

    /// A need that stays unmet with `count` more brokers in every group.
    pub fn shortage_despite(&self, count: i64) -> Option<Need> {
        self.demand.shortage(&self.supply(&vec![count; self.groups.len()]))
    }

    /// The most that the groups could offer after a change, whichever of their brokers go.
    fn supply(&self, change: &[i64]) -> Vec<Supply> {
        let supply = |(group, &change): (&Group, &i64)| {
            let (added, count) = (change.max(0), group.members.len() as i64 + change);
            let new = |figure: f64| if added > 0 { figure } else { 0.0 };
            let kept = |at: usize| group.rooms[at][..(count - added) as usize].iter().sum::<f64>();
            Supply {
                like: group.newest,
                count: count as usize,
                room: std::array::from_fn(|at| kept(at) + added as f64 * new(group.new_room[at])),
                largest: std::array::from_fn(|at| {
                    group.largest[at].max(new(group.new_largest[at]))
                }),
            }
        };
        self.groups.iter().zip(change).map(supply).collect()
    }

    /// The change for `size` more brokers, or fewer. At least one broker must be left.
    fn change_for(&mut self, size: i64) -> Change {
        let step = size.signum();
        for next in (1..=size.abs()).map(|distance| distance * step) {
            if self.changes.contains_key(&next) {
                continue;
            }
            let last = &self.changes[&(next - step)];
            let count = |at: usize| self.groups[at].members.len() as i64 + last[at];
            let open =
                (0..last.len()).filter(|&at| self.groups[at].removable + last[at] + step >= 0);
            let options =
                open.k_smallest_by_key(GROUPS_TRIED, |&at| (count(at) * step, at)).map(|at| {
                    let mut change = last.clone();
                    change[at] += step;
                    change
                });
            // The tightest need decides, then the next. Rounding lets equal racks tie.
            let tightness = |change: &Change| {
                let needs = self.demand.needs(&self.supply(change));
                needs
                    .iter()
                    .map(|need| (need.ratio() * 1e9).round() as u64)
                    .sorted()
                    .rev()
                    .collect_vec()
            };
            let best = options.min_by_key(tightness).unwrap_or_else(|| last.clone());
            self.changes.insert(next, best);
        }
        self.changes[&size].clone()
    }

    pub fn needs(&mut self, size: i64) -> Vec<Need> {
        let change = self.change_for(size);
        self.demand.needs(&self.supply(&change))
    }

    pub fn shortage(&mut self, size: i64) -> Option<Need> {
        let change = self.change_for(size);
        self.demand.shortage(&self.supply(&change))
    }

    /// Whether every way to add, or to remove, so many brokers falls short.
    pub fn is_ruled_out(&self, size: i64) -> bool {
        let mut work = PROOF_WORK;
        self.are_all_short(&mut vec![0; self.groups.len()], 0, size, &mut work)
    }

    /// The same for sharing what is `left` among the groups from `first` on.
    fn are_all_short(
        &self,
        change: &mut Change,
        first: usize,
        left: i64,
        work: &mut usize,
    ) -> bool {
        if left == 0 {
            *work = work.saturating_sub(change.len());
            return self.demand.shortage(&self.supply(change)).is_some();
        }
        (first..change.len()).all(|at| {
            let most = if left > 0 { left } else { (-left).min(self.groups[at].removable) };
            let least = if at + 1 == change.len() { left.abs() } else { 1 };
            let are_short = (least..=most).all(|count| {
                change[at] = count * left.signum();
                *work = work.saturating_sub(1);
                *work > 0 && self.are_all_short(change, at + 1, left - change[at], work)
            });
            change[at] = 0;
            are_short
        })
    }

    /// The brokers that a size adds, and those that it removes.
    pub fn brokers_of(&mut self, size: i64) -> (Vec<Addition>, Vec<BrokerId>) {
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for (change, group) in self.change_for(size).into_iter().zip(&self.groups) {
            let id = |&at: &usize| self.cluster.brokers[at].id;
            added.extend(
                (change > 0).then(|| Addition { like: id(&group.newest), count: change as u64 }),
            );
            removed.extend(group.members[..(-change).max(0) as usize].iter().map(id));
        }
        removed.sort();
        (added, removed)
    }
}

/// Adds the brokers to the cluster, under ids that are free, and to the pools of those they are like.
pub fn add_brokers(cluster: &mut Cluster, request: &mut RequestSpec, added: &[Addition]) {
    let highest = cluster.brokers.last().map_or(0, |broker| broker.id.0);
    let likes = added.iter().flat_map(|one| std::iter::repeat_n(one.like, one.count as usize));
    let new = likes.zip((highest + 1..).map(BrokerId)).collect_vec();
    let join = |ids: &mut Vec<BrokerId>| {
        let joining = new.iter().filter(|(like, _)| ids.contains(like)).map(|(_, id)| *id);
        ids.extend(joining.collect_vec());
    };
    for &(like, id) in &new {
        let broker = cluster.broker(like).map(|b| disks::empty_copy(b, id));
        cluster.brokers.extend(broker);
    }
    let mut grown = rustc_hash::FxHashMap::<Arc<Pool>, Arc<Pool>>::default();
    for pool in cluster.topics.iter_mut().filter_map(|topic| topic.pool.as_mut()) {
        let grow = || {
            let mut pool = Pool::clone(pool);
            join(&mut pool.holders);
            join(&mut pool.leaders);
            Arc::new(pool)
        };
        *pool = grown.entry(pool.clone()).or_insert_with(grow).clone();
    }
    for pool in request.policy.iter_mut().flat_map(|policy| policy.pools.values_mut()) {
        join(&mut pool.brokers);
    }
}
