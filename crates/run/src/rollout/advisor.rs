//! Chooses the throttle, between the floor that live writes set and the ceiling that bandwidth sets.

use std::{collections::BTreeMap, fmt::Write};

use super::{
    Settings,
    advice::{Advice, Deadline},
    dir_moves::DirAdvice,
    load::{self, Bottleneck, Load, MIN_BATCH_SECONDS},
    network::{Headroom, Network},
    rate::{ASSUMED_SPARE, MARGIN, MIN_ADVISED, rate_risks},
};
use crate::{
    model::{cluster::Cluster, units::BytesPerSec},
    text,
};

/// No search for a rate goes past this.
const ABSURD_RATE: u64 = 1 << 50;

/// Everything about a rollout that its advice rests on.
pub struct Advisor<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    /// By batch.
    pub loads: &'a [Vec<Load>],
    pub has_sizes: bool,
    pub has_writes: bool,
    /// Whether it relieves a full disk, which is worth all that the network is known to have spare.
    pub is_urgent: bool,
    pub network: &'a Network,
    /// The moves that follow those batches.
    pub dir_moves: Option<&'a DirAdvice>,
}

impl Advisor<'_> {
    pub fn advise(&self) -> Advice {
        let mut advice = self.between_brokers();
        self.dir_moves.iter().for_each(|moves| advice.add_dir_moves(moves));
        advice
    }

    fn batches(&self) -> usize {
        self.loads.len() + self.dir_moves.map_or(0, |moves| moves.batch_seconds.len())
    }

    /// The whole plan's time, given that of the batches between brokers.
    fn in_all(&self, seconds: Option<u64>) -> Option<u64> {
        Some(
            seconds?
                .saturating_add(self.dir_moves.map_or(Some(0), |moves| moves.duration_seconds)?),
        )
    }

    fn between_brokers(&self) -> Advice {
        let busiest = self.loads.iter().flatten().max_by_key(|load| load.transfer.writes_per_sec);
        let Some(busiest) = busiest else { return self.without_copies() };
        let floor = busiest.transfer.writes_per_sec;
        let ceiling = self.ceiling();
        let needed = self.settings.deadline.and_then(|seconds| self.rate_for(seconds));
        let rate =
            self.settings.throttle.map_or_else(|| self.choose(floor, ceiling, needed), |t| t.0);
        let times = load::from_the_start(self.loads, rate).into_iter();
        let times: Vec<_> = times.map(|seconds| seconds.filter(|_| self.has_sizes)).collect();
        let duration =
            self.in_all(times.iter().try_fold(0, |sum, &own| Some(own?.saturating_add(sum))));
        let mut advice = Advice {
            summary: String::new(),
            throttle_bytes_per_sec: Some(BytesPerSec(rate)),
            floor_bytes_per_sec: self.has_writes.then_some(BytesPerSec(floor)),
            ceiling_bytes_per_sec: Some(BytesPerSec(ceiling)),
            floor_broker: (floor > 0).then_some(busiest.at.broker),
            limiting_broker: self.limiting_broker(rate),
            duration_seconds: duration,
            batch_seconds: times,
            deadline: self.settings.deadline.map(|s| self.deadline(s, needed, duration, ceiling)),
            assumptions: self.assumptions(ceiling),
            ..Advice::default()
        };
        rate_risks(BytesPerSec(rate), advice.floor_bytes_per_sec, advice.ceiling_bytes_per_sec)
            .into_iter()
            .for_each(|risk| advice.add_risk(risk));
        advice.summary = self.summary(rate, &advice);
        advice
    }

    fn without_copies(&self) -> Advice {
        let duration = self.in_all(Some(self.loads.len() as u64 * MIN_BATCH_SECONDS));
        let nothing = if self.dir_moves.is_some() { "nothing between brokers" } else { "nothing" };
        let deadline = self.settings.deadline.map(|seconds| Deadline {
            seconds,
            needed_bytes_per_sec: None,
            met: duration.map(|duration| duration <= seconds),
            verdict: format!(
                "With {nothing} to copy, the plan takes {}.",
                duration
                    .map_or("an unknown time".into(), |s| format!("about {}", text::duration(s)))
            ),
        });
        Advice {
            summary: match self.dir_moves {
                None => "The plan copies nothing, so it needs no throttle.".into(),
                Some(_) => "The plan copies nothing between brokers.".into(),
            },
            duration_seconds: duration,
            batch_seconds: vec![Some(MIN_BATCH_SECONDS); self.loads.len()],
            deadline,
            ..Advice::default()
        }
    }

    /// The broker whose known capacity sets the ceiling. `None` if the ceiling is assumed.
    fn tightest(&self) -> Option<Headroom> {
        let Network { tightest, has_unknown_capacity, .. } = *self.network;
        tightest.filter(|headroom| !has_unknown_capacity || headroom.ceiling <= ASSUMED_SPARE)
    }

    /// The highest throttle that counts as safe.
    fn ceiling(&self) -> u64 {
        self.tightest().map_or(ASSUMED_SPARE, |headroom| headroom.ceiling)
    }

    fn choose(&self, floor: u64, ceiling: u64, needed: Option<u64>) -> u64 {
        let wanted = match needed {
            Some(needed) => (needed.max(floor) as f64 * MARGIN) as u64,
            None if self.is_urgent && self.tightest().is_some() => ceiling,
            None => (ceiling / 2).max(floor.saturating_mul(2)),
        };
        let rate = round_up(wanted).min(ceiling).max(MIN_ADVISED);
        // A rate that stalls is of no use, so an assumed ceiling gives way. The plan then has a risk.
        let clear_of_writes = (floor as f64 * MARGIN).ceil() as u64;
        match self.tightest() {
            None if rate < clear_of_writes => round_up(clear_of_writes),
            _ => rate,
        }
    }

    /// The least throttle that finishes within `seconds`, if the network could carry it.
    fn rate_for(&self, seconds: u64) -> Option<u64> {
        let mut loads = self.loads.to_vec();
        loads.iter_mut().flatten().for_each(|load| load.spare = u64::MAX);
        let in_time =
            |rate| self.in_all(load::total_seconds(&loads, rate)).is_some_and(|s| s <= seconds);
        if !self.has_sizes || !in_time(ABSURD_RATE) {
            return None;
        }
        let (mut too_slow, mut enough) = (0, ABSURD_RATE);
        while enough - too_slow > 1 {
            let middle = too_slow.midpoint(enough);
            *(if in_time(middle) { &mut enough } else { &mut too_slow }) = middle;
        }
        Some(enough)
    }

    fn limiting_broker(&self, rate: u64) -> Option<Bottleneck> {
        let mut waited_for = BTreeMap::new();
        for (at, seconds) in self.loads.iter().filter_map(|batch| load::slowest(batch, rate)) {
            *waited_for.entry(at).or_insert(0.0) += seconds;
        }
        waited_for.into_iter().max_by(|a, b| f64::total_cmp(&a.1, &b.1)).map(|(at, _)| at)
    }

    fn summary(&self, rate: u64, advice: &Advice) -> String {
        let batches = text::count(self.batches(), "batch");
        let mut text = format!("Use --throttle {rate} ({}).", BytesPerSec(rate));
        let _ = match advice.duration_seconds {
            Some(seconds) => {
                write!(text, " That takes about {} in {batches}.", text::duration(seconds))
            }
            None if self.has_sizes => write!(text, " At that rate the plan never ends."),
            None => write!(text, " Without sizes, the duration of its {batches} is unknown."),
        };
        if let Some(Bottleneck { broker, direction }) = advice.limiting_broker {
            let _ = write!(text, " Broker {broker} limits it, {direction}.");
        }
        let _ = match (advice.floor_bytes_per_sec, advice.floor_broker) {
            (Some(floor), Some(broker)) => write!(
                text,
                " The floor is {} ({floor}): at or below it, writes at broker {broker} use the \
                 whole throttle and the move never ends.",
                floor.0
            ),
            (Some(_), None) => {
                write!(text, " Nothing writes to the moving partitions, so there is no floor.")
            }
            (None, _) => write!(
                text,
                " The floor, below which live writes keep the move from ever ending, is unknown: \
                 give --write-rate or --sample."
            ),
        };
        text
    }

    fn deadline(
        &self,
        seconds: u64,
        needed: Option<u64>,
        duration: Option<u64>,
        ceiling: u64,
    ) -> Deadline {
        let met = self.has_sizes.then(|| duration.is_some_and(|duration| duration <= seconds));
        let limit = text::duration(seconds);
        let verdict = match needed {
            None if !self.has_sizes => {
                format!("Without sizes, the rate that {limit} needs is unknown.")
            }
            None if self.in_all(Some(0)).is_none_or(|intra_broker| intra_broker >= seconds) => {
                format!(
                    "The moves between log directories alone take longer than {limit}. Raise --log-dir-throttle."
                )
            }
            None => format!(
                "No throttle finishes within {limit}: starting {} takes longer than that. A larger \
                 --batch-size makes fewer.",
                text::count(self.loads.len(), "batch")
            ),
            Some(rate) => {
                let outcome = if rate > ceiling && self.tightest().is_some() {
                    format!(
                        "No safe throttle does that: the brokers can spare {}",
                        BytesPerSec(ceiling)
                    )
                } else if met == Some(true) {
                    "This throttle meets it".into()
                } else if rate > ceiling {
                    "That is not known to be safe: say what a broker can carry with --bandwidth"
                        .into()
                } else {
                    "This throttle misses it".into()
                };
                format!(
                    "Finishing within {limit} needs a throttle of {rate} ({}). {outcome}.",
                    BytesPerSec(rate)
                )
            }
        };
        Deadline { seconds, needed_bytes_per_sec: needed.map(BytesPerSec), met, verdict }
    }

    fn assumptions(&self, ceiling: u64) -> Vec<String> {
        let spare = BytesPerSec(ceiling);
        let bandwidth = match self.tightest() {
            None => format!("Without --bandwidth, a broker is assumed to have {spare} to spare."),
            Some(Headroom { broker, capacity, traffic: None, .. }) => format!(
                "Broker {broker} carries {}. A fifth stays free and clients are assumed to use \
                 half of the rest, which leaves {spare}.",
                BytesPerSec(capacity)
            ),
            Some(Headroom { broker, capacity, traffic: Some(traffic), .. }) => format!(
                "Broker {broker} has the least to spare. It carries {}; a fifth stays free and \
                 clients and followers use {}{}, which leaves {spare}.",
                BytesPerSec(capacity),
                BytesPerSec(traffic),
                if self.network.has_reads {
                    ""
                } else {
                    ", with one consumer assumed for each record"
                }
            ),
        };
        let writes = match (self.settings.write_rate, self.cluster.has_write_rates()) {
            (None, false) => {
                "Write rates are unknown and durations leave them out, so expect longer.".into()
            }
            (None, true) if self.cluster.has_sampled_rates() => {
                "Write rates come from a short sample; --write-rate scales them to the day's peak."
                    .into()
            }
            (None, true) => "Write rates come from the snapshot.".into(),
            (Some(total), true) => {
                format!("The measured write rates are scaled to {total} in all.")
            }
            (Some(total), false) if self.has_sizes => {
                format!("Producers write {total}, shared among partitions by their size.")
            }
            (Some(total), false) => {
                format!("Producers write {total}, shared evenly among partitions.")
            }
        };
        let method = format!(
            "The throttle is in bytes a second for each broker and direction. A new replica copies \
             from the leader, and a broker receives up to {} at once.",
            self.settings.copies_per_broker()
        );
        vec![method, bandwidth, writes]
    }
}

/// To two significant digits, which is all that the inputs are good for.
fn round_up(rate: u64) -> u64 {
    let unit = 10u64.pow(rate.checked_ilog10().unwrap_or(0).saturating_sub(1));
    rate.div_ceil(unit).saturating_mul(unit)
}

#[cfg(test)]
mod tests;
