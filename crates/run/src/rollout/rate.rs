//! The one judge of a throttle, for `plan` and `apply` alike.

use crate::model::{
    risk::{Risk, RiskKind},
    units::BytesPerSec,
};

/// Kafka's own advice for the least throttle that it keeps accurately.
pub const MIN_ADVISED: u64 = 1_000_000;
/// What is taken to be spare when nothing is known: 80% of 1 Gbit/s.
pub const ASSUMED_SPARE: u64 = 100_000_000;
/// How far the advice stays above the floor and above what a deadline needs.
pub const MARGIN: f64 = 1.25;
/// Where the plan is free to choose, live writes leave half of a throttle for copying.
pub const WIDE_MARGIN: f64 = 2.0;

/// What is unsafe about copying at `rate`. Live writes take `floor` of the throttle, and the brokers
/// can spare `ceiling`. A limit that is `None` is not judged.
pub fn rate_risks(
    rate: BytesPerSec,
    floor: Option<BytesPerSec>,
    ceiling: Option<BytesPerSec>,
) -> Vec<Risk> {
    let too_low = floor.filter(|floor| (rate.0 as f64) < floor.0 as f64 * MARGIN).map(|floor| {
        let outcome = match rate <= floor {
            true => "the move never ends",
            false => "a little more traffic stalls the move",
        };
        RiskKind::ThrottleTooLow.with_message(format!(
            "At a throttle of {rate} {outcome}: live writes take {floor} of it. Raise --throttle, \
             or plan with a smaller --batch-size."
        ))
    });
    let too_high = ceiling.filter(|&ceiling| rate > ceiling).map(|ceiling| {
        RiskKind::ThrottleTooHigh.with_message(format!(
            "A throttle of {rate} is above the {ceiling} that the brokers are taken to have \
             spare, so clients may suffer. Lower --throttle, or plan with --bandwidth if they can \
             carry more."
        ))
    });
    too_low.into_iter().chain(too_high).collect()
}

/// The risk of moving logs between directories at `rate`, if the disks can spare only `ceiling`.
pub fn dir_rate_risk(rate: BytesPerSec, ceiling: BytesPerSec) -> Option<Risk> {
    (rate > ceiling).then(|| {
        RiskKind::LogDirThrottleTooHigh.with_message(format!(
            "At {rate}, moves between log directories take more than the {ceiling} that a disk is \
             taken to have spare, so clients may suffer. Lower --log-dir-throttle, or plan with \
             --bandwidth if the disks can carry more."
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_safe_from_a_quarter_above_the_floor_up_to_the_ceiling() {
        let kinds = |rate, floor, ceiling| {
            let [floor, ceiling] = [floor, ceiling].map(|limit| Some(BytesPerSec(limit)));
            let risks = rate_risks(BytesPerSec(rate), floor, ceiling);
            risks.iter().map(|risk| risk.kind).collect::<Vec<_>>()
        };
        assert_eq!(kinds(19, 16, 85), [RiskKind::ThrottleTooLow]);
        assert_eq!(kinds(20, 16, 85), []);
        assert_eq!(kinds(85, 16, 85), []);
        assert_eq!(kinds(86, 16, 85), [RiskKind::ThrottleTooHigh]);
        assert_eq!(kinds(90, 100, 85), [RiskKind::ThrottleTooLow, RiskKind::ThrottleTooHigh]);
        assert_eq!(rate_risks(BytesPerSec(1), None, None), []);
    }
}
