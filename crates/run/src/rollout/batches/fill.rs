//! Chooses the steps of one batch.

use std::{cmp::Reverse, ops::Bound};

use itertools::Itertools;

use super::{Key, MAX_PARTITIONS, Packer, Strategy, Waiting, largest_first};
use crate::{
    formats::throttle_settings::RECEIVING,
    rollout::{
        admission::{InFlight, Rule},
        link,
        steps::Urgency,
    },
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

/// The batch being filled.
struct Draft<'a> {
    filter: Filter,
    /// The most bytes that a link may carry.
    length: u64,
    /// Positions in the problem's changes.
    taken: Vec<u32>,
    moving: InFlight,
    rule: Rule<'a>,
}

impl Packer<'_, '_> {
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
        let mut receivers = receivers.map(link::receiving).collect_vec();
        let mut draft = Draft {
            filter,
            length: u64::MAX,
            taken: Vec::new(),
            moving: InFlight::new(self.problem.cluster),
            rule: self.rule,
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

        let senders = (0..self.problem.cluster.brokers.len()).map(link::sending);
        let pressed =
            senders.filter(|&link| slack[link] < draft.length && self.bytes_left[link] > 0);
        let links = pressed.chain(receivers.iter().copied());
        for (turn, link) in links.sorted_by_key(|&link| Reverse(self.bytes_left[link])).enumerate()
        {
            let enough = match is_receiving(link) {
                true => u64::MAX,
                false => draft.length.saturating_sub(slack[link]),
            };
            self.fill_link(link, enough, draft);
            if turn == 0 && draft.moving.links[link].transfer.bytes > 0 {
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
        let batches_left = longest_queue.div_ceil(self.rule.slots as usize);
        let share = f64::min(in_full_batch / all_left, 1.0 / batches_left.min(MIN_SHARES) as f64);
        length.min((most_left as f64 * share).ceil() as u64)
    }

    /// The bytes of the copies at the head of a receiver's queue, as many as a batch may give it.
    fn most_in_one_batch(&self, link: usize) -> u64 {
        let keys = self.queues[link].iter().take(self.rule.slots as usize);
        keys.map(|key| largest_first(key.order)).fold(0, u64::saturating_add)
    }

    /// Takes copies from a link's queue until it carries `enough` bytes or no more fit.
    fn fill_link(&mut self, link: usize, enough: u64, draft: &mut Draft) {
        let max_copies = if is_receiving(link) { self.rule.slots } else { u32::MAX };
        let (mut from, mut lookahead) = (Bound::Unbounded, draft.filter.lookahead);
        while lookahead > 0
            && draft.taken.len() < draft.filter.partitions
            && draft.moving.links[link].slots < max_copies
            && draft.moving.links[link].transfer.bytes < enough
            && let Some(&key) = self.queues[link].range((from, Bound::Unbounded)).next()
            && key.urgency <= draft.filter.least_urgent
        {
            from = Bound::Excluded(key);
            let room = self.room(link, draft);
            if self.strategy == Strategy::Fastest && largest_first(key.order) > room {
                from = Bound::Included(Key { order: largest_first(room), change: 0, ..key });
            } else if !is_receiving(link) && !self.is_sent_over(key, link) {
                self.queues[link].remove(&key);
            } else if !self.admit(key, draft) {
                lookahead -= 1;
            }
        }
    }

    /// Whether the step still waits, and with this sender.
    fn is_sent_over(&self, key: Key, link: usize) -> bool {
        let waiting = self.waiting[key.change as usize].as_ref().filter(|step| !step.is_taken);
        waiting.is_some_and(|waiting| waiting.key == key && waiting.footprint.source == link)
    }

    /// No larger copy fits on the link.
    fn room(&self, link: usize, draft: &Draft) -> u64 {
        if draft.taken.is_empty() {
            return u64::MAX;
        }
        let load = draft.moving.links[link];
        let limit =
            draft.rule.throttles.get(link).zip(draft.rule.seconds).filter(|_| load.slots > 0);
        let in_time = limit.map_or(u64::MAX, |(throttle, seconds)| {
            throttle.limit.copy_rate(load.transfer.writes_per_sec).saturating_mul(seconds)
        });
        draft.length.min(in_time).saturating_sub(load.transfer.bytes)
    }

    /// Puts a step into the batch if the rule, the disks and the batch's length allow it.
    fn admit(&mut self, key: Key, draft: &mut Draft) -> bool {
        let slot = key.change as usize;
        let Waiting { step, footprint, .. } =
            self.waiting[slot].as_ref().expect("the caller has seen it waiting");
        let size = footprint.copy.bytes;
        let sum = |(link, more): (usize, _)| draft.moving.links[link].transfer.plus(more).bytes;
        if (!draft.taken.is_empty() && footprint.loads(size).any(|load| sum(load) > draft.length))
            || key.urgency > draft.filter.least_urgent
            || draft.rule.admit(&draft.moving, footprint).is_err()
            || step.disks_taken(&self.disks).any(|disk| self.shortfall(disk, step.partition) > 0)
        {
            return false;
        }
        draft.rule.coordinators -= usize::from(footprint.moves_coordinator);
        draft.moving.add(footprint, size);
        step.start(&mut self.disks);
        self.queues[footprint.targets[0]].remove(&key);
        self.urgent[key.urgency.danger()] -= 1;
        self.waiting[slot].iter_mut().for_each(|waiting| waiting.is_taken = true);
        draft.taken.push(key.change);
        true
    }
}

impl Draft<'_> {
    fn longest_link(&self) -> u64 {
        self.moving.links.iter().map(|link| link.transfer.bytes).max().unwrap_or(0)
    }
}

fn is_receiving(link: usize) -> bool {
    link::kind(link) == RECEIVING
}
