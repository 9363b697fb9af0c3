//! Numbers as a reader wants them.

use jiff::{Timestamp, tz::TimeZone};

pub use crate::text::{count, duration, number};
use crate::{
    model::{cluster::BrokerId, goal::Goal, units::Fraction},
    report::stats::Partitions,
    text,
};

/// The form of a verb that goes with `n`.
pub fn verb(n: u64, one: &'static str, many: &'static str) -> &'static str {
    if n == 1 { one } else { many }
}

/// `broker 3`, `brokers 3, 4`.
pub fn brokers(ids: &[BrokerId]) -> String {
    format!("{} {}", verb(ids.len() as u64, "broker", "brokers"), text::list(ids))
}

/// `rack az-1`, or just `rack-a` when the label says what it is.
pub fn place(kind: &str, label: &str) -> String {
    if label.to_lowercase().starts_with(kind) { label.into() } else { format!("{kind} {label}") }
}

/// `1 partition has`, `3 partitions have`.
pub fn partitions_do(n: u64, one: &'static str, many: &'static str) -> String {
    format!("{} {}", count(n, "partition"), verb(n, one, many))
}

/// `2 partitions are offline: orders-1, orders-4.`
pub fn partitions_are(partitions: &Partitions, state: &str) -> String {
    format!("{} {state}: {}.", partitions_do(partitions.count, "is", "are"), names(partitions))
}

/// The first five, as in `orders-1, orders-4, … and 12 more`.
pub fn names(partitions: &Partitions) -> String {
    first_names(partitions, 5)
}

/// The same with all ten examples.
pub fn all_names(partitions: &Partitions) -> String {
    first_names(partitions, usize::MAX)
}

fn first_names(partitions: &Partitions, max: usize) -> String {
    let shown = &partitions.examples[..partitions.examples.len().min(max)];
    match partitions.count - shown.len() as u64 {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), number(more)),
    }
}

/// A percentage that is never rounded to none or to all.
pub fn share(part: Fraction) -> String {
    match part.0 {
        p if 0.0 < p && p < 0.0005 => "under 0.1%".into(),
        p if (0.9995..1.0).contains(&p) => "over 99.9%".into(),
        _ => part.to_string(),
    }
}

/// What `goal` evens out, as it is called in a sentence.
pub fn load_name(goal: Goal) -> &'static str {
    match goal {
        Goal::Load(resource) => resource.row().label,
        goal => goal.properties().name,
    }
}

/// An amount of the load that `goal` evens out.
pub fn amount(goal: Goal, value: u64) -> String {
    match goal {
        Goal::Load(resource) => resource.row().unit.format(value),
        _ => number(value),
    }
}

/// An amount in the currency of the price: `1,234.50`.
pub fn money(amount: f64) -> String {
    match (amount * 100.0).round() as u64 {
        0 if amount > 0.0 => "under 0.01".into(),
        cents => format!("{}.{:02}", number(cents / 100), cents % 100),
    }
}

/// Seconds since 1970, as the local clock shows them: `3 Mar 22:00 CET`.
pub fn moment(time: i64) -> String {
    local(time, "%-d %b %H:%M %Z")
}

/// The same in any layout of `strftime`.
pub fn local(time: i64, layout: &str) -> String {
    let time = Timestamp::from_second(time).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime(layout).to_string()
}

/// Gives the text a capital letter. Its first word must be rackplan's own.
pub fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_amount_is_not_shown_as_none() {
        assert_eq!(money(0.001), "under 0.01");
        assert_eq!(money(1234.5), "1,234.50");
        assert_eq!(share(Fraction(0.0001)), "under 0.1%");
    }
}
