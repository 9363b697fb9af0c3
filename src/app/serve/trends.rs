//! Hourly samples of skew and disk fill, and each disk's growth.

use itertools::Itertools;

use super::{DAY, HOUR};
use crate::{
    formats::service::{Sample, Samples},
    model::{cluster::BrokerId, goal::Goal, units::Fraction},
    report::{service::DiskTrend, stats::Balance},
};

const KEPT: i64 = 28 * DAY;
const GROWTH_WINDOW: i64 = 7 * DAY;
/// Less would take the day's own rise and fall for growth.
const MIN_GROWTH_TIME: i64 = DAY;

pub fn is_due(samples: &Samples, now: i64) -> bool {
    samples.samples.back().is_none_or(|last| last.time / HOUR != now / HOUR)
}

pub fn add(Samples { samples }: &mut Samples, balance: &Balance, now: i64, had_moves: bool) {
    let rounded = |share: Fraction| Fraction((share.0 * 1e4).round() / 1e4);
    let running = balance.brokers.iter().filter(|broker| broker.state.is_up());
    let fills = running.filter_map(|broker| Some((broker.id, rounded(broker.disk_fill?))));
    let skew = |goal: Goal| Some((goal.to_string(), rounded(balance.spread(goal)?.skew)));
    let skew = Goal::balancing().filter_map(skew).collect();
    // The upper limit drops what a clock that was set back has left in the future.
    samples.retain(|sample| (now - KEPT..now).contains(&sample.time));
    samples.push_back(Sample { time: now, disk_fill: fills.collect(), skew, had_moves });
}

/// For each running broker whose fill is known, in order of id.
pub fn disks(samples: &Samples, balance: &Balance, now: i64) -> Vec<DiskTrend> {
    let running = balance.brokers.iter().filter(|broker| broker.state.is_up());
    let trends = running.filter_map(|broker| {
        let (fill, growth) = (broker.disk_fill?, growth_per_day(samples, broker.id, now));
        let days = growth.filter(|&growth| growth > 0.0).map(|growth| (1.0 - fill.0) / growth);
        Some(DiskTrend {
            broker: broker.id,
            fill,
            growth_per_day: growth.map(Fraction),
            seconds_to_full: days.map(|days| (days * DAY as f64) as u64),
        })
    });
    trends.collect()
}

/// Measured only between samples with no move, since a copy is not growth.
fn growth_per_day(Samples { samples }: &Samples, broker: BrokerId, now: i64) -> Option<f64> {
    let recent = samples.iter().filter(|sample| sample.time >= now - GROWTH_WINDOW);
    let steps = recent.tuple_windows().filter(|(_, later)| !later.had_moves);
    let steps = steps.filter_map(|(earlier, later)| {
        let rise = later.disk_fill.get(&broker)?.0 - earlier.disk_fill.get(&broker)?.0;
        Some((rise, later.time - earlier.time))
    });
    let (rise, time) = steps.fold((0.0, 0), |sum, step| (sum.0 + step.0, sum.1 + step.1));
    (time >= MIN_GROWTH_TIME).then(|| rise * DAY as f64 / time as f64)
}
