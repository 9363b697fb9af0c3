//! How full each disk gets while a plan runs, and whether that could be checked at all.

use itertools::{Either, Itertools};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Subject,
    finding::DiskUse,
    format,
    log_dirs::{DirAudit, DirRow},
};
use crate::{
    model::{
        cluster::BrokerId,
        goal::Goal,
        units::{Bytes, Fraction},
    },
    report::stats::{self, Audit},
    text,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct DiskCheck {
    /// Whether sizes and every running broker's capacity and volumes are known.
    pub checked: bool,
    /// For people; its wording may change.
    pub summary: String,
    pub fill_limit: Fraction,
    /// For each broker, in order of id. Empty without sizes.
    pub peaks: Vec<Peak>,
    /// Empty unless some broker has several, and the input shows which one each replica is in.
    pub log_dirs: Vec<DirRow>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Peak {
    pub broker: BrokerId,
    /// The most bytes of replicas that it holds at any moment.
    pub bytes: Bytes,
    /// With other files, as a part of the disk. Null if the capacity is unknown.
    pub fill: Option<Fraction>,
}

impl DiskCheck {
    /// `peak_bytes` is by broker position, and `None` without sizes.
    pub fn new(Subject { cluster, request, .. }: Subject, peak_bytes: Option<&[u64]>) -> Self {
        let peaks = cluster.brokers.iter().zip(peak_bytes.unwrap_or_default());
        let peaks = peaks.map(|(broker, &bytes)| Peak {
            broker: broker.id,
            bytes: Bytes(bytes),
            fill: stats::disk_fill(broker, bytes),
        });
        let mut check = Self {
            checked: false,
            summary: String::new(),
            fill_limit: request.fill_limit(),
            peaks: peaks.collect(),
            log_dirs: Vec::new(),
        };
        let blind = check.peaks.iter().zip(&cluster.brokers);
        let blind = blind.filter(|(peak, broker)| peak.fill.is_none() && broker.state.is_up());
        let (unread, no_capacity): (Vec<_>, Vec<_>) = blind.partition_map(|(_, broker)| {
            if broker.disks_unread { Either::Left(broker.id) } else { Either::Right(broker.id) }
        });
        check.checked = !check.peaks.is_empty() && unread.is_empty() && no_capacity.is_empty();
        check.summary = check.summary(&no_capacity);
        if !unread.is_empty() {
            check.summary = format!(
                "The disks of {} could not be read, and were NOT checked. {}",
                format::brokers(&unread),
                check.summary
            );
        }
        let guessed = cluster.brokers.iter().filter(|broker| {
            let mut dirs = (0..).zip(broker.dirs());
            broker.capacity_bytes.is_some()
                && dirs.any(|(at, dir)| !dir.failed && !broker.knows_volume_size(at))
        });
        let guessed = guessed.map(|broker| broker.id).collect_vec();
        if !guessed.is_empty() && !check.peaks.is_empty() {
            check.checked = false;
            check.summary = format!(
                "For lack of their sizes, the volumes of {} were NOT checked. {}",
                format::brokers(&guessed),
                check.summary
            );
        }
        check
    }

    /// Opens the summary with what a plan does for the disks that are above the limit today.
    pub fn with_change(mut self, before: &Audit, after: &Audit) -> Self {
        let brokers = before.balance.brokers.iter().zip(&after.balance.brokers);
        let fills = brokers.filter_map(|(was, is)| Some((was.id, was.disk_fill?, is.disk_fill?)));
        let over = fills.filter(|&(_, was, _)| was > self.fill_limit);
        let over = text::list(over.map(|(id, was, is)| format!("broker {id} {was} → {is}")));
        if !over.is_empty() {
            self.summary = format!("Above the limit today: {over}. {}", self.summary);
        }
        self
    }

    pub fn with_dirs(mut self, dirs: &DirAudit) -> Self {
        self.log_dirs = dirs.rows();
        self.summary = dirs.summary().into_iter().chain([self.summary]).join(" ");
        self
    }

    /// The highest fill, or the most bytes if no capacity is known.
    pub fn fullest(&self) -> Option<&Peak> {
        let fill = |peak: &Peak| peak.fill.map_or(-1.0, |fill| fill.0);
        let peaks = self.peaks.iter().rev();
        peaks.max_by(|a, b| fill(a).total_cmp(&fill(b)).then(a.bytes.cmp(&b.bytes)))
    }

    fn summary(&self, without_capacity: &[BrokerId]) -> String {
        let Some(Peak { broker, bytes, fill }) = self.fullest() else {
            return "Sizes are unknown, so disk was NOT checked; kafka-log-dirs gives them.".into();
        };
        let Some(fill) = fill else {
            return format!(
                "Capacities are unknown, so disk was NOT checked; --capacity gives them. The \
                 peak is {bytes}, on broker {broker}."
            );
        };
        let limit = self.fill_limit;
        let peak = format!("The peak is {fill} full, on broker {broker}; the limit is {limit}.");
        match without_capacity {
            [] => peak,
            blind => format!(
                "For lack of a capacity, disk was NOT checked on {}; --capacity gives one. {peak}",
                format::brokers(blind)
            ),
        }
    }
}

/// By broker position: the bytes of replicas in an audited assignment. `None` without sizes.
pub fn held(audit: &Audit) -> Option<Vec<u64>> {
    audit
        .balance
        .brokers
        .iter()
        .map(|broker| broker.load(Goal::DISK).map(|load| load.value))
        .collect()
}

/// The brokers that `bytes` puts above the fill limit and above `floor`.
pub fn over_limit(subject: Subject, bytes: &[u64], floor: Option<&[u64]>) -> Vec<DiskUse> {
    let over = subject.cluster.brokers.iter().enumerate().filter_map(|(at, broker)| {
        let fill = stats::disk_fill(broker, bytes[at])?;
        let above = fill > subject.request.fill_limit();
        let raised = floor.is_none_or(|floor| bytes[at] > floor[at]);
        let (broker, bytes) = (broker.id, Bytes(bytes[at]));
        (above && raised).then_some(DiskUse { broker, log_dir: None, bytes, fill: Some(fill) })
    });
    over.collect()
}
