//! Batches, throttle and time for the moves between a broker's own log directories.
//!
//! They follow the copies between brokers. Each broker works alone, under a throttle of its own, and
//! holds both copies of a replica until its move ends. Live writes to a moving replica count against
//! that throttle, as they do between brokers, and pile up on both disks.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    NoSafeOrder, Settings,
    admission::{Footprint, InFlight, Rule, Throttle},
    batches::MAX_PARTITIONS,
    link, load,
    rate::{ASSUMED_SPARE, WIDE_MARGIN},
};
pub use crate::model::dir_plan::DEFAULT_THROTTLE;
use crate::model::{
    cluster::{BrokerId, Cluster},
    dir_plan::{DirMove, default_throttle},
    disk_usage::Disks,
    request::Request,
    transfer::{RateLimit, Transfer},
    units::{Bytes, BytesPerSec, Fraction},
};

/// Beside other moves, growth may take a disk that replicas are leaving this far past the fill limit.
const MAX_SHARED_GROWTH: f64 = 0.01;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "LogDirAdvice")]
pub struct DirAdvice {
    pub moves: u64,
    pub bytes: Bytes,
    /// For each broker: the value for Kafka's `--replica-alter-log-dirs-throttle`.
    pub throttle_bytes_per_sec: BytesPerSec,
    /// At or below this rate some move never ends. `None` when write rates are unknown.
    pub floor_bytes_per_sec: Option<BytesPerSec>,
    /// `None` without sizes, or at or below the floor.
    pub duration_seconds: Option<u64>,
    #[serde(skip)]
    pub batch_seconds: Vec<Option<u64>>,
    /// The highest rate that counts as safe.
    #[serde(skip)]
    pub(super) ceiling: BytesPerSec,
}

pub struct DirMover<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub settings: &'a Settings,
    /// By partition.
    pub writes: Option<&'a [u64]>,
}

/// One broker's part of a batch.
#[derive(Clone, Default)]
struct Draft {
    moves: usize,
    work: Transfer,
    /// By disk.
    shares: BTreeMap<usize, Share>,
}

/// What a draft does to one disk.
#[derive(Clone, Copy, Default)]
struct Share {
    /// The bytes of the replicas that move to it, if any do.
    arriving: Option<u64>,
    /// To the logs that are moving to it or from it.
    writes_per_sec: u64,
}

/// By disk, in bytes of replicas.
struct Limits {
    fill: Vec<u64>,
    /// Once all moves have ended. Someone else's plan may end above the fill limit.
    end: Vec<u64>,
    full: Vec<u64>,
}

/// What live writes may add to a disk while Kafka pauses retention for a move. `used` includes the
/// replicas that arrive. A disk near its `fill` limit can be relieved only by moves that first make
/// it fuller, so that gets half of its free space.
pub fn room_to_grow(used: u64, fill: u64, full: u64) -> u64 {
    fill.saturating_sub(used).max(full.saturating_sub(used) / 2)
}

impl Draft {
    /// Each disk that it touches, with the most that it adds there. Moves that never end have no
    /// peak, and are a risk of their own.
    fn peaks(&self, throttle: u64) -> impl Iterator<Item = (usize, u64)> + '_ {
        let seconds = self.work.seconds(RateLimit::throttle(throttle)).unwrap_or(0);
        self.shares.iter().map(move |(&disk, share)| {
            let growth = share.writes_per_sec.saturating_mul(seconds);
            (disk, growth.saturating_add(share.arriving.unwrap_or(0)))
        })
    }

    /// A disk that has no room for it.
    fn overfills(&self, throttle: u64, disks: &Disks, limits: &Limits) -> Option<usize> {
        let is_over = |&(disk, added): &(usize, u64)| {
            let (used, fill, full) = (disks.usage.used[disk], limits.fill[disk], limits.full[disk]);
            let arriving = self.shares[&disk].arriving;
            let peak = used.saturating_add(added);
            let before_growth = used.saturating_add(arriving.unwrap_or(0));
            let mut allowance = room_to_grow(before_growth, fill, full);
            if self.moves > 1 && peak > fill {
                allowance = allowance.min((full as f64 * MAX_SHARED_GROWTH) as u64);
            }
            let grows_too_much = peak - before_growth > allowance;
            grows_too_much || (arriving.is_some() && added > 0 && peak > fill.max(limits.end[disk]))
        };
        self.peaks(throttle).find(is_over).map(|(disk, _)| disk)
    }
}

impl DirMover<'_> {
    /// As given, or else twice the writes to the busiest of `moves`.
    pub fn throttle<'m>(&self, moves: impl IntoIterator<Item = &'m DirMove>) -> u64 {
        let busiest = moves.into_iter().map(|step| self.writes_to(step)).max().unwrap_or(0);
        self.settings.log_dir_throttle.map_or(default_throttle(busiest), |rate| rate.0)
    }

    /// Cuts each broker's moves into batches, and plays them on `disks`. A move is taken out of its
    /// order only if the one before it has no room.
    pub fn schedule(
        &self,
        moves: &[DirMove],
        disks: &mut Disks,
    ) -> Result<Vec<Vec<DirMove>>, NoSafeOrder> {
        let mut end = disks.clone();
        moves.iter().for_each(|step| end.start_intra_broker(step));
        moves.iter().for_each(|step| end.finish_intra_broker(step));
        let limits = Limits {
            fill: disks.limits(self.request.fill_limit()),
            end: end.usage.used,
            full: disks.limits(Fraction(1.0)),
        };
        let (throttle, positions) = (self.throttle(moves), self.cluster.broker_positions());
        let each = Throttle::new(RateLimit::throttle(throttle), WIDE_MARGIN);
        let rule = Rule {
            slots: self.settings.copies_per_broker(),
            list_bytes: usize::MAX,
            coordinators: 0,
            throttles: &vec![each; link::count(self.cluster)],
            seconds: self.settings.batch_time,
            takes_any_first: true,
        };

        let mut queues = BTreeMap::<BrokerId, VecDeque<DirMove>>::new();
        moves.iter().for_each(|step| queues.entry(step.broker).or_default().push_back(*step));
        let mut batches = Vec::new();
        while !queues.is_empty() {
            let (mut batch, mut moving) = (Vec::new(), InFlight::new(self.cluster));
            for queue in queues.values_mut() {
                let blocker = |step: &DirMove| {
                    self.with(Draft::default(), step, disks).overfills(throttle, disks, &limits)
                };
                let Some(first) = queue.iter().position(|step| blocker(step).is_none()) else {
                    let disk = blocker(&queue[0]).expect("no move fits");
                    return Err(self.blocked(&queue[0], disk, throttle, disks));
                };
                let first = queue.remove(first).expect("it was just found");
                queue.push_front(first);
                let mut draft = Draft::default();
                while batch.len() < MAX_PARTITIONS
                    && let Some(step) = queue.front()
                {
                    let larger = self.with(draft.clone(), step, disks);
                    let footprint =
                        Footprint::intra_broker(positions.of(step.broker), self.work(step, disks));
                    if rule.admit(&moving, &footprint).is_err()
                        || larger.overfills(throttle, disks, &limits).is_some()
                    {
                        break;
                    }
                    moving.add(&footprint, footprint.copy.bytes);
                    draft = larger;
                    batch.extend(queue.pop_front());
                }
                draft
                    .peaks(throttle)
                    .for_each(|(disk, added)| disks.usage.hold_briefly(disk, added));
            }
            queues.retain(|_, queue| !queue.is_empty());
            batch.iter().for_each(|step| disks.start_intra_broker(step));
            batch.iter().for_each(|step| disks.finish_intra_broker(step));
            batch.sort_unstable();
            batches.push(batch);
        }
        Ok(batches)
    }

    /// `None` if there are no moves.
    pub fn advise(&self, batches: &[Vec<DirMove>], disks: &Disks) -> Option<DirAdvice> {
        let work = |step: &DirMove| (step.broker, self.work(step, disks));
        let loads =
            batches.iter().map(|batch| load::inside_brokers(batch.iter().map(work))).collect_vec();
        let floor = loads.iter().flatten().map(|load| load.transfer.writes_per_sec).max()?;
        let rate = self.throttle(batches.iter().flatten());
        let seconds = loads.iter().map(|batch| load::batch_seconds(batch, rate));
        let batch_seconds = seconds.map(|own| own.filter(|_| disks.has_sizes())).collect_vec();
        // As between brokers: a fifth of the bandwidth stays free, and clients use half of the rest.
        let spare = self.settings.bandwidth.map(|bandwidth| bandwidth.0 / 5 * 2);
        Some(DirAdvice {
            moves: batches.iter().map(Vec::len).sum::<usize>() as u64,
            bytes: Bytes(load::bytes_received(&loads)),
            throttle_bytes_per_sec: BytesPerSec(rate),
            floor_bytes_per_sec: self.writes.map(|_| BytesPerSec(floor)),
            duration_seconds: batch_seconds.iter().copied().sum(),
            batch_seconds,
            ceiling: BytesPerSec(spare.unwrap_or(ASSUMED_SPARE).max(DEFAULT_THROTTLE.0)),
        })
    }

    fn writes_to(&self, step: &DirMove) -> u64 {
        self.writes.map_or(0, |writes| writes[step.partition])
    }

    fn work(&self, step: &DirMove, disks: &Disks) -> Transfer {
        let bytes = disks.replica_size(step.broker, step.partition);
        Transfer { bytes, writes_per_sec: self.writes_to(step) }
    }

    /// The draft with one more move.
    fn with(&self, mut draft: Draft, step: &DirMove, disks: &Disks) -> Draft {
        let work = self.work(step, disks);
        for dir in [step.from, step.to] {
            let Some(disk) = disks.disk_under(step.broker, dir) else { continue };
            let share = draft.shares.entry(disk).or_default();
            share.writes_per_sec = share.writes_per_sec.saturating_add(work.writes_per_sec);
            if dir == step.to {
                *share.arriving.get_or_insert(0) += work.bytes;
            }
        }
        Draft { moves: draft.moves + 1, work: draft.work.plus(work), ..draft }
    }

    fn blocked(&self, step: &DirMove, disk: usize, throttle: u64, disks: &Disks) -> NoSafeOrder {
        let work = self.work(step, disks);
        let growth = work
            .writes_per_sec
            .saturating_mul(work.seconds(RateLimit::throttle(throttle)).unwrap_or(0));
        let (grows, faster) = match growth {
            0 => (String::new(), ""),
            _ => (
                format!(" and pauses retention, which adds {} to each", Bytes(growth)),
                "--log-dir-throttle or ",
            ),
        };
        let cause = format!(
            "found no safe order for the moves between log directories: {} has no room to move {} ({}) \
             within the {} fill limit, since Kafka keeps both copies until a move ends{grows}. Raise \
             {faster}--max-disk-fill, or free space there",
            disks.name(disk),
            self.cluster.partition_name(step.partition),
            Bytes(work.bytes),
            self.request.fill_limit(),
        );
        NoSafeOrder { cause, blocked: Vec::new() }
    }
}
