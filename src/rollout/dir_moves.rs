//! Batches, throttle and time for the moves between a broker's own log directories.
//!
//! They follow the copies between brokers. Each broker works alone, under a throttle of its own, and
//! holds both copies of a replica until its move ends. Live writes to a moving replica count against
//! that throttle, as they do between brokers.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Advice, NoSafeOrder, Settings, advisor::MARGIN, batches::MAX_PARTITIONS, disks::Disks,
    load::MIN_BATCH_SECONDS,
};
use crate::{
    model::{
        cluster::{BrokerId, Cluster},
        dir_plan::DirMove,
        request::Request,
        risk::RiskKind,
        units::{Bytes, BytesPerSec},
    },
    text,
};

/// About a third of what a spinning disk reads or writes in sequence, which leaves clients the rest.
pub const DEFAULT_THROTTLE: BytesPerSec = BytesPerSec(50_000_000);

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
}

pub struct DirMover<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub settings: &'a Settings,
    /// By partition.
    pub writes: Option<&'a [u64]>,
}

impl DirMover<'_> {
    /// Cuts each broker's moves into batches, and plays them on `disks`. A move is taken out of its
    /// order only if the one before it has no room.
    pub fn schedule(
        &self,
        moves: &[DirMove],
        disks: &mut Disks,
    ) -> Result<Vec<Vec<DirMove>>, NoSafeOrder> {
        let mut end = disks.clone();
        moves.iter().for_each(|step| end.start_inside(step));
        moves.iter().for_each(|step| end.finish_inside(step));
        let limits = disks.volume_limits(self.request.fill_limit());
        let ceiling = |disk: usize| limits[disk].max(end.used[disk]);
        let fits = |step: &DirMove, disks: &Disks| {
            let size = disks.replica_size(step.broker, step.partition);
            disks
                .disk_under(step.broker, step.to)
                .is_none_or(|disk| size == 0 || disks.used[disk] + size <= ceiling(disk))
        };

        let mut queues = BTreeMap::<BrokerId, VecDeque<DirMove>>::new();
        moves.iter().for_each(|step| queues.entry(step.broker).or_default().push_back(*step));
        let mut batches = Vec::new();
        while !queues.is_empty() {
            let mut batch = Vec::new();
            for queue in queues.values_mut() {
                let Some(first) = queue.iter().position(|step| fits(step, disks)) else {
                    return Err(self.blocked(&queue[0], disks));
                };
                let first = queue.remove(first).expect("it was just found");
                queue.push_front(first);
                let (start, mut load) = (batch.len(), (0, 0));
                while batch.len() - start < self.settings.copies_per_broker() as usize
                    && batch.len() < MAX_PARTITIONS
                    && let Some(step) = queue.front().filter(|step| fits(step, disks)).copied()
                {
                    load = self.plus(load, &step, disks);
                    if batch.len() > start && !self.is_in_time(load) {
                        break;
                    }
                    disks.start_inside(&step);
                    batch.extend(queue.pop_front());
                }
            }
            queues.retain(|_, queue| !queue.is_empty());
            batch.iter().for_each(|step| disks.finish_inside(step));
            batch.sort_unstable();
            batches.push(batch);
        }
        Ok(batches)
    }

    /// `None` if there are no moves.
    pub fn advise(&self, batches: &[Vec<DirMove>], disks: &Disks) -> Option<DirAdvice> {
        let loads = batches.iter().map(|batch| {
            let by_broker = batch.iter().into_grouping_map_by(|step| step.broker);
            by_broker
                .fold((0, 0), |load, _, step| self.plus(load, step, disks))
                .into_values()
                .collect_vec()
        });
        let loads = loads.collect_vec();
        let floor = loads.iter().flatten().map(|&(_, writes)| writes).max()?;
        let advised = DEFAULT_THROTTLE.0.max(floor.saturating_mul(2).next_multiple_of(1_000_000));
        let rate = self.settings.log_dir_throttle.map_or(advised, |rate| rate.0);
        let seconds = |batch: &Vec<(u64, u64)>| {
            batch.iter().try_fold(MIN_BATCH_SECONDS, |longest, &(bytes, writes)| {
                let left =
                    rate.checked_sub(writes).filter(|&left| left > 0 && disks.has_sizes())?;
                Some(longest.max(bytes.div_ceil(left)))
            })
        };
        let batch_seconds = loads.iter().map(seconds).collect_vec();
        Some(DirAdvice {
            moves: batches.iter().map(Vec::len).sum::<usize>() as u64,
            bytes: Bytes(loads.iter().flatten().map(|&(bytes, _)| bytes).sum()),
            throttle_bytes_per_sec: BytesPerSec(rate),
            floor_bytes_per_sec: self.writes.map(|_| BytesPerSec(floor)),
            duration_seconds: batch_seconds.iter().copied().sum(),
            batch_seconds,
        })
    }

    /// A broker's bytes to copy and its live writes, with one more move.
    fn plus(&self, (bytes, writes): (u64, u64), step: &DirMove, disks: &Disks) -> (u64, u64) {
        let more = self.writes.map_or(0, |writes| writes[step.partition]);
        (bytes + disks.replica_size(step.broker, step.partition), writes.saturating_add(more))
    }

    fn is_in_time(&self, (bytes, writes): (u64, u64)) -> bool {
        let rate =
            self.settings.log_dir_throttle.unwrap_or(DEFAULT_THROTTLE).0.saturating_sub(writes);
        self.settings.batch_time.is_none_or(|seconds| bytes <= rate.saturating_mul(seconds))
    }

    fn blocked(&self, step: &DirMove, disks: &Disks) -> NoSafeOrder {
        let broker = self.cluster.broker(step.broker).expect("a move is on a known broker");
        NoSafeOrder(format!(
            "found no safe order for the moves between log directories: {}:{} has no room for {} ({}) \
             within the {} fill limit, since Kafka keeps both copies until a move ends. Raise \
             --max-disk-fill, or free space there",
            broker.id,
            broker.dir(step.to).path,
            self.cluster.partition_name(step.partition),
            Bytes(disks.replica_size(step.broker, step.partition)),
            self.request.fill_limit(),
        ))
    }
}

impl DirAdvice {
    /// Adds these moves to the advice on the batches before them.
    pub fn append_to(&self, advice: &mut Advice) {
        let rate = self.throttle_bytes_per_sec;
        let moves = format!("{} between log directories", text::count(self.moves, "move"));
        advice.summary += &match self.duration_seconds {
            Some(seconds) => format!(
                " The {moves} ({}) will take about {} at {rate} on each broker.",
                self.bytes,
                text::duration(seconds)
            ),
            None => format!(" The throttle for the {moves} is {rate} on each broker."),
        };
        if let Some(floor) =
            self.floor_bytes_per_sec.filter(|floor| (rate.0 as f64) < floor.0 as f64 * MARGIN)
        {
            advice.add_risk(RiskKind::LogDirThrottleTooLow.with_message(format!(
                "At {rate} a move between log directories may never end: live writes take {floor} of \
                 that. Raise --log-dir-throttle, or lower --batch-size."
            )));
        }
        advice.assumptions.push(
            "Moves between log directories come last, and use no network. --log-dir-throttle sets \
             their rate; a disk must have that much to spare."
                .into(),
        );
        advice.batch_seconds.extend(&self.batch_seconds);
        advice.log_dirs = Some(self.clone());
    }
}
