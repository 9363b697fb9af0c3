//! Throttle advice: the rate to pass, and what follows from it.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    dir_moves::DirAdvice,
    load::Bottleneck,
    rate::{MARGIN, dir_rate_risk, rate_risks},
};
use crate::{
    model::{
        cluster::BrokerId,
        risk::{Risk, RiskKind},
        units::BytesPerSec,
        warning::Warning,
    },
    text,
};

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Advice {
    /// The advice in a sentence or two, with the literal number to pass.
    pub summary: String,
    /// The value for `--throttle`. `None` when the plan copies nothing.
    pub throttle_bytes_per_sec: Option<BytesPerSec>,
    /// At or below this rate some batch never ends. `None` when write rates are unknown.
    pub floor_bytes_per_sec: Option<BytesPerSec>,
    /// The highest rate that counts as safe. `None` when the plan copies nothing.
    pub ceiling_bytes_per_sec: Option<BytesPerSec>,
    /// The broker whose writes set the floor.
    pub floor_broker: Option<BrokerId>,
    /// The broker that the batches spend longest waiting for.
    pub limiting_broker: Option<Bottleneck>,
    /// The sum over all batches. `None` without sizes, or at or below the floor.
    pub duration_seconds: Option<u64>,
    /// The same for each batch, in running order.
    pub batch_seconds: Vec<Option<u64>>,
    /// The seconds until each danger is over. Null if there is none, or the plan does not end it.
    #[serde(rename = "relief_seconds")]
    pub relief: Relief<Option<u64>>,
    /// The brokers that give up some leaderships before anything is copied.
    pub unloaded_first: Vec<BrokerId>,
    /// Present if replicas move between log directories. The durations above include those moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_dirs: Option<DirAdvice>,
    /// Present with `--deadline`.
    pub deadline: Option<Deadline>,
    /// What the figures rest on: inputs and assumptions, as whole sentences.
    pub assumptions: Vec<String>,
    /// What is unsafe about the rate, as whole sentences. Show these with the summary.
    pub warnings: Vec<Warning>,
    /// Commands to run in the bundle's folder: `rackplan apply` first, then the steps by hand.
    pub commands: Vec<Command>,
}

/// One value for each danger that a run ends before it does anything else.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "Relief")]
pub struct Relief<T> {
    /// Until the replicas on dead brokers and failed disks that the plan replaces are whole.
    pub lost_replicas: T,
    /// Until no disk is above the fill limit.
    pub full_disks: T,
}

impl<T> Relief<T> {
    pub(super) fn map<U>(self, convert: impl Fn(T) -> U) -> Relief<U> {
        Relief { lost_replicas: convert(self.lost_replicas), full_disks: convert(self.full_disks) }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Deadline {
    pub seconds: u64,
    /// The least throttle that meets it, safe or not. `None` if there is none or sizes are unknown.
    pub needed_bytes_per_sec: Option<BytesPerSec>,
    /// Whether the advised throttle meets it. `None` without sizes.
    pub met: Option<bool>,
    /// The answer as a whole sentence.
    pub verdict: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Command {
    /// A short label, such as `Or by hand, for each batch: execute`.
    pub purpose: String,
    /// One line of shell. It holds no text from the cluster or the user.
    pub line: String,
}

impl Advice {
    pub(super) fn add_risk(&mut self, risk: Risk) {
        self.warnings.push(Warning::Risk(risk));
    }

    /// Those of the warnings that `apply` needs accepted. Reports list them with the plan's risks.
    pub fn risks(&self) -> impl Iterator<Item = &Risk> {
        self.warnings
            .iter()
            .filter_map(|own| if let Warning::Risk(risk) = own { Some(risk) } else { None })
    }

    /// Adds these moves to the advice on the batches before them.
    pub fn add_dir_moves(&mut self, moves: &DirAdvice) {
        let rate = moves.throttle_bytes_per_sec;
        let counted = format!("{} between log directories", text::count(moves.moves, "move"));
        self.summary += &match moves.duration_seconds {
            Some(seconds) => format!(
                " The {counted} ({}) will take about {} at {rate} on each broker.",
                moves.bytes,
                text::duration(seconds)
            ),
            None => format!(" The throttle for the {counted} is {rate} on each broker."),
        };
        if let Some(floor) =
            moves.floor_bytes_per_sec.filter(|floor| (rate.0 as f64) < floor.0 as f64 * MARGIN)
        {
            self.add_risk(RiskKind::LogDirThrottleTooLow.with_message(format!(
                "At {rate} a move between log directories may never end: live writes take {floor} of \
                 that. Retention is paused meanwhile, so both disks can fill. Raise --log-dir-throttle."
            )));
        }
        dir_rate_risk(rate, moves.ceiling).into_iter().for_each(|risk| self.add_risk(risk));
        self.assumptions.push(
            "Moves between log directories come last, and use no network. --log-dir-throttle sets \
             their rate; a disk must have that much to spare."
                .into(),
        );
        self.assumptions.push(match moves.floor_bytes_per_sec {
            Some(_) => "Kafka pauses a log's retention while it moves. Peaks count its growth on both disks.",
            None => "Kafka pauses a log's retention while it moves. Without write rates, peaks leave that growth out.",
        }.into());
        self.batch_seconds.extend(&moves.batch_seconds);
        self.log_dirs = Some(moves.clone());
    }

    /// The time that the first `batches` take.
    pub(super) fn seconds_of(&self, batches: usize) -> Option<u64> {
        self.batch_seconds[..batches]
            .iter()
            .try_fold(0u64, |sum, &own| Some(sum.saturating_add(own?)))
    }

    /// The warnings that are not risks.
    pub fn other_warnings(&self) -> impl Iterator<Item = &Warning> {
        self.warnings.iter().filter(|warning| !matches!(warning, Warning::Risk(_)))
    }

    /// Whether live writes take over half of the throttle in some batch.
    pub(super) fn is_crowded_by_writes(&self) -> bool {
        let rates = self.throttle_bytes_per_sec.zip(self.floor_bytes_per_sec);
        rates.is_some_and(|(throttle, floor)| floor.0 > throttle.0 / 2)
    }

    /// Whether these batches are clearly better: their rate is less risky, or they save a fifth of
    /// the time.
    pub(super) fn improves_on(&self, other: &Self) -> bool {
        let is_risky = |advice: &Self| {
            let rate = advice.throttle_bytes_per_sec.unwrap_or_default();
            !rate_risks(rate, advice.floor_bytes_per_sec, advice.ceiling_bytes_per_sec).is_empty()
        };
        if is_risky(other) {
            let ends = [self, other].map(|advice| advice.duration_seconds.is_some());
            return !is_risky(self)
                || ends == [true, false]
                || (ends != [false, true] && self.floor_bytes_per_sec < other.floor_bytes_per_sec);
        }
        let other = other.duration_seconds.unwrap_or(u64::MAX);
        !is_risky(self) && self.duration_seconds.is_some_and(|seconds| seconds < other - other / 5)
    }
}
