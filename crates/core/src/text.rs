//! Small pieces of wording that every message shares.

use std::{borrow::Cow, fmt::Display};

use itertools::Itertools;

/// `12,345`.
pub fn number(n: u64) -> String {
    let digits = n.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    groups.map(String::from_utf8_lossy).join(",")
}

/// `1 batch`, `12,345 partitions`. The noun's plural must be regular.
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    let n = n.try_into().unwrap_or_default();
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{} {noun}{}", number(n), if n == 1 { "" } else { plural })
}

/// A duration in its two largest units, such as `2 h 5 min`.
pub fn duration(seconds: u64) -> String {
    const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3600, "h"), (60, "min"), (1, "s")];
    let largest = UNITS.iter().position(|&(unit, _)| seconds >= unit).unwrap_or(3);
    let (unit, name) = UNITS[largest];
    match UNITS.get(largest + 1).map(|&(small, name)| (seconds % unit / small, name)) {
        Some((rest, small)) if rest > 0 => format!("{} {name} {rest} {small}", seconds / unit),
        _ => format!("{} {name}", seconds / unit),
    }
}

/// `a, b, c`, or the first ten and how many more there are.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(10).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", number(more as u64)),
    }
}

/// Spells out characters that could steer a terminal or reorder a line. Line breaks stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    // Without an early exit the compiler checks many bytes at once, and reports run to megabytes.
    let is_plain = text.bytes().fold(true, |all, byte| all & matches!(byte, b'\n' | b' '..=b'~'));
    if is_plain || !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    Cow::Owned(safe)
}

/// Spells out line breaks as well as escape sequences, so that a name cannot forge a line.
pub fn one_line(text: &str) -> Cow<'_, str> {
    match printable(text) {
        text if text.contains('\n') => Cow::Owned(text.replace('\n', "\\n")),
        text => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(printable("a\x1b[2J\r\u{202e}é\n"), "a\\u{1b}[2J\\r\\u{202e}é\n");
    }

    #[test]
    fn counts_have_separators_and_plurals() {
        assert_eq!(
            [1, 2, 12_345].map(|n| count(n, "batch")),
            ["1 batch", "2 batches", "12,345 batches"]
        );
    }

    #[test]
    fn long_lists_are_capped() {
        assert_eq!(list(1..=12), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more");
    }
}
