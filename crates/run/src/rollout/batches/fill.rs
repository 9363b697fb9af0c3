//! Chooses the steps of one batch.

use std::{cmp::Reverse, ops::Bound};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Key, MAX_COORDINATORS, MAX_LIST_BYTES, MAX_PARTITIONS, Packer, Strategy, TimeLimit, Waiting,
    largest_first,
};
use crate::{
    model::transfer::{RateLimit, Transfer},
    rollout::{load, steps::Urgency},
};

/// How far past copies that do not fit a queue is searched, as long as the batch gets something.
const LOOKAHEAD: usize = 32;
/// The busiest link's bytes are spread over at least this many batches, if that many are needed
/// anyway. With heavy-tailed sizes, one full batch would take most of them and leave it idle after:
/// plans of 1,000 partitions then took up to 1.6 times that link's time, against 1.1 with this.
const MIN_SHARES: usize = 8;

/// Which copies a batch may take.
#[derive(Clone, Copy)]
struct Filter {
    least_urgent: Urgency,
    roomy_only: bool,
    lookahead: usize,
    partitions: usize,
}

/// One link's share of a batch.
#[derive(Clone, Copy, Default)]
struct LinkLoad {
    copies: u32,
    transfer: Transfer,
}

/// The batch being filled.
struct Draft {
    filter: Filter,
    /// The most bytes that a link may carry.
    length: u64,
    /// Positions in the problem's changes.
    taken: Vec<u32>,
    links: Vec<LinkLoad>,
    coordinators: usize,
    /// By topic.
    list_bytes: FxHashMap<u32, usize>,
}

impl Packer<'_> {
    /// The changes that take a step in the next batch: none if no waiting copy fits.
    pub(super) fn next_batch(&mut self) -> Vec<u32> {
        let any = Filter {
            least_urgent: Urgency::Balance,
            roomy_only: false,
            lookahead: LOOKAHEAD,
            partitions: MAX_PARTITIONS,
        };
        let thorough = Filter { lookahead: usize::MAX, ..any };
        let harmless = Filter { roomy_only: true, ..any };
        let off_full_disk = Urgency::FullDisk(u8::MAX);
        let filters: &[Filter] = match self.strategy {
            Strategy::Cautious => &[harmless, any, thorough],
            Strategy::Shuffled(_) => &[harmless, Filter { partitions: 1, ..thorough }],
            // Other copies would compete with these for the leaders' throttle.
            _ if self.is_waiting(Urgency::DeadReplica) => {
                &[Filter { least_urgent: Urgency::DeadReplica, ..any }, any, thorough]
            }
            _ if self.is_waiting(off_full_disk) && self.has_full_disk() => {
                &[Filter { least_urgent: off_full_disk, ..any }, any, thorough]
            }
            _ => &[any, thorough],
        };
        let mut attempts = filters.iter().map(|&filter| self.fill(filter));
        attempts.find(|taken| !taken.is_empty()).unwrap_or_default()
    }

    fn fill(&mut self, filter: Filter) -> Vec<u32> {
        let receivers = self.receivers().filter(|&b| !filter.roomy_only || self.is_roomy(b));
        let mut receivers = receivers.map(load::receiving).collect_vec();
        let mut draft = Draft {
            filter,
            length: u64::MAX,
            taken: Vec::new(),
            links: vec![LinkLoad::default(); self.queues.len()],
            coordinators: 0,
            list_bytes: FxHashMap::default(),
        };
        if self.evens_out_links() {
            self.fill_evenly(&receivers, &mut draft);
        } else {
            if let Strategy::Shuffled(_) = self.strategy {
                self.random.shuffle(&mut receivers);
            }
            receivers.into_iter().for_each(|link| self.fill_link(link, u64::MAX, &mut draft));
        }
        draft.taken
    }

    /// Fills the batch so that the busiest link is also its slowest.
    fn fill_evenly(&mut self, receivers: &[usize], draft: &mut Draft) {
        let most_left = self.bytes_left.iter().copied().max().unwrap_or(0);
        // How long a link may stand idle before it delays the end of the plan.
        let slack = self.bytes_left.iter().map(|left| most_left - left).collect_vec();
        let length = self.batch_length(receivers, most_left, &slack);
        // The largest copy sets some batch's length. It costs least while others can fill that.
        let heads = receivers.iter().filter_map(|&link| self.queues[link].first().copied());
        let largest = heads.min().filter(|&key| self.admit(key, draft));
        let least_length = largest.map_or(0, |_| draft.longest_link());
        draft.length = length.max(least_length);

        let senders = (0..self.problem.cluster.brokers.len()).map(load::sending);
        let pressed =
            senders.filter(|&link| slack[link] < draft.length && self.bytes_left[link] > 0);
        let links = pressed.chain(receivers.iter().copied());
        for (turn, link) in links.sorted_by_key(|&link| Reverse(self.bytes_left[link])).enumerate()
        {
            let enough = match load::is_receiving(link) {
                true => u64::MAX,
                false => draft.length.saturating_sub(slack[link]),
            };
            self.fill_link(link, enough, draft);
            if turn == 0 && draft.links[link].transfer.bytes > 0 {
                draft.length = draft.length.min(draft.longest_link().saturating_add(slack[link]));
            }
        }
    }

    /// The most bytes that the busiest link can carry while the others keep pace with it.
    fn batch_length(&mut self, receivers: &[usize], most_left: u64, slack: &[u64]) -> u64 {
        let (mut length, mut in_full_batch, mut all_left, mut longest_queue) =
            (u64::MAX, 0.0, 0.0, 1);
        for &link in receivers {
            // A receiver gets only so many copies, and falls behind in a batch longer than those.
            let most = self.most_in_one_batch(link);
            length = length.min(most.saturating_add(slack[link]));
            in_full_batch += most as f64;
            all_left += self.bytes_left[link] as f64;
            longest_queue = longest_queue.max(self.queues[link].len());
        }
        // A busy sender that took more than its share would use up the others' places.
        let batches_left = longest_queue.div_ceil(self.problem.copies_per_broker as usize);
        let share = f64::min(in_full_batch / all_left, 1.0 / batches_left.min(MIN_SHARES) as f64);
        length.min((most_left as f64 * share).ceil() as u64)
    }

    /// The bytes of the copies at the head of a receiver's queue, as many as a batch may give it.
    fn most_in_one_batch(&self, link: usize) -> u64 {
        let keys = self.queues[link].iter().take(self.problem.copies_per_broker as usize);
        keys.map(|key| largest_first(key.order)).fold(0, u64::saturating_add)
    }

    /// Takes copies from a link's queue until it carries `enough` bytes or no more fit.
    fn fill_link(&mut self, link: usize, enough: u64, draft: &mut Draft) {
        let max_copies =
            if load::is_receiving(link) { self.problem.copies_per_broker } else { u32::MAX };
        let (mut from, mut lookahead) = (Bound::Unbounded, draft.filter.lookahead);
        while lookahead > 0
            && draft.taken.len() < draft.filter.partitions
            && draft.links[link].copies < max_copies
            && draft.links[link].transfer.bytes < enough
            && let Some(&key) = self.queues[link].range((from, Bound::Unbounded)).next()
            && key.urgency <= draft.filter.least_urgent
        {
            from = Bound::Excluded(key);
            let room = self.room(link, draft);
            if self.strategy == Strategy::Fastest && largest_first(key.order) > room {
                from = Bound::Included(Key { order: largest_first(room), change: 0, ..key });
            } else if !load::is_receiving(link) && !self.is_sent_over(key, link) {
                self.queues[link].remove(&key);
            } else if !self.admit(key, draft) {
                lookahead -= 1;
            }
        }
    }

    /// Whether the step still waits, and with this sender.
    fn is_sent_over(&self, key: Key, link: usize) -> bool {
        let waiting = self.waiting[key.change as usize].as_ref().filter(|step| !step.is_taken);
        waiting.is_some_and(|waiting| waiting.key == key && load::sending(waiting.sender) == link)
    }

    /// No larger copy fits on the link.
    fn room(&self, link: usize, draft: &Draft) -> u64 {
        if draft.taken.is_empty() {
            return u64::MAX;
        }
        let load = draft.links[link];
        let time_limit = self.problem.time_limit.filter(|_| load.copies > 0);
        let in_time =
            time_limit.map_or(u64::MAX, |limit| limit.bytes(link, load.transfer.writes_per_sec));
        draft.length.min(in_time).saturating_sub(load.transfer.bytes)
    }

    /// Puts a step into the batch if every limit allows it.
    fn admit(&mut self, key: Key, draft: &mut Draft) -> bool {
        let problem = self.problem;
        let slot = key.change as usize;
        let waiting = self.waiting[slot].as_ref().expect("the caller has seen it waiting");
        let Waiting { ref step, size, .. } = *waiting;
        let receivers: SmallVec<[usize; 2]> =
            step.added().map(|b| problem.positions.of(b)).collect();
        let has_slot = |&broker: &usize| {
            draft.links[load::receiving(broker)].copies < problem.copies_per_broker
        };
        if key.urgency > draft.filter.least_urgent
            || (waiting.moves_coordinator && draft.coordinators == MAX_COORDINATORS)
            || !receivers.iter().all(has_slot)
            || self.disks.taking(step).any(|disk| self.shortfall(disk, size) > 0)
        {
            return false;
        }

        let writes = problem.time_limit.and_then(|limit| Some(limit.writes?[step.partition]));
        let transfer = Transfer { bytes: size, writes_per_sec: writes.unwrap_or(0) };
        let (one_copy, copies) = (LinkLoad { copies: 1, transfer }, receivers.len() as u32);
        let followers = if writes.is_some() { step.followers(problem.cluster) } else { 0 };
        let sent = LinkLoad { copies, transfer: transfer.sent(copies.into(), followers) };
        let received = receivers.iter().map(|&broker| (load::receiving(broker), one_copy));
        let loads = received.chain([(load::sending(waiting.sender), sent)]);
        let fits = |(link, more): (usize, LinkLoad)| {
            let sum = draft.links[link].plus(more);
            let in_time = |limit: TimeLimit| {
                sum.transfer.writes_per_sec < limit.throttle
                    && sum.transfer.bytes <= limit.bytes(link, sum.transfer.writes_per_sec)
            };
            (sum.transfer.bytes <= draft.length || draft.taken.is_empty())
                && (draft.links[link].copies == 0 || problem.time_limit.is_none_or(in_time))
        };
        if !loads.clone().all(fits) {
            return false;
        }
        let listed = draft.list_bytes.entry(waiting.topic).or_default();
        if *listed + waiting.list_bytes as usize > MAX_LIST_BYTES {
            return false;
        }

        *listed += waiting.list_bytes as usize;
        draft.coordinators += usize::from(waiting.moves_coordinator);
        loads.for_each(|(link, more)| draft.links[link] = draft.links[link].plus(more));
        self.disks.start(step);
        self.queues[load::receiving(receivers[0])].remove(&key);
        self.urgent[key.urgency.danger()] -= 1;
        self.waiting[slot].iter_mut().for_each(|waiting| waiting.is_taken = true);
        draft.taken.push(key.change);
        true
    }
}

impl Draft {
    fn longest_link(&self) -> u64 {
        self.links.iter().map(|link| link.transfer.bytes).max().unwrap_or(0)
    }
}

impl LinkLoad {
    fn plus(self, more: Self) -> Self {
        Self { copies: self.copies + more.copies, transfer: self.transfer.plus(more.transfer) }
    }
}

impl TimeLimit<'_> {
    /// What the link can copy in the time, beside these live writes.
    fn bytes(&self, link: usize, writes_per_sec: u64) -> u64 {
        let limit = RateLimit { throttle: self.throttle, spare: self.spare[link] };
        limit.copy_rate(writes_per_sec).saturating_mul(self.seconds)
    }
}
