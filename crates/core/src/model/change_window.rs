//! The hours of the week in which a run may change the cluster.

use std::{fmt, ops::Range, str::FromStr, time::Duration};

use itertools::Itertools;
use jiff::{Timestamp, ToSpan, civil::Time, tz::TimeZone};
use serde::{Deserialize, Serialize};

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const EXAMPLE: &str = "as in 'Mon-Fri 22:00-06:00 Europe/Berlin'";

/// Such as `Mon-Fri 22:00-06:00 Europe/Berlin`. The days are those on which the window opens.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ChangeWindow {
    /// From Monday.
    days: [bool; 7],
    opens: Time,
    /// On the next day, unless it is later than `opens`.
    closes: Time,
    zone: TimeZone,
}

/// The times at which any of `windows` is open, from the one that is open at `now` or opens next, for
/// about two weeks. Windows that touch are joined. Times are since the Unix epoch.
pub fn openings(windows: &[ChangeWindow], now: Duration) -> Vec<Range<Duration>> {
    let all = windows.iter().flat_map(|window| window.openings(now));
    let joined = all.sorted_by_key(|open| open.start).coalesce(|a, b| match b.start <= a.end {
        true => Ok(a.start..a.end.max(b.end)),
        false => Err((a, b)),
    });
    joined.filter(|open| open.end > now).collect()
}

impl ChangeWindow {
    fn openings(&self, now: Duration) -> impl Iterator<Item = Range<Duration>> {
        let now = Timestamp::from_second(now.as_secs() as i64).unwrap_or_default();
        let yesterday = now.to_zoned_datetime(self.zone.clone()).date() - 1.day();
        let dates = yesterday.series(1.day()).take(16);
        let dates = dates.filter(|date| self.days[date.weekday().to_monday_zero_offset() as usize]);
        dates.filter_map(|date| {
            let moment = |date: jiff::civil::Date, time| {
                let zoned = date.to_datetime(time).to_zoned_datetime(self.zone.clone()).ok()?;
                Some(Duration::from_secs(zoned.timestamp().as_second().max(0) as u64))
            };
            let last_day = if self.closes > self.opens { date } else { date.tomorrow().ok()? };
            Some(moment(date, self.opens)?..moment(last_day, self.closes)?)
        })
    }
}

impl FromStr for ChangeWindow {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.replace(['–', '—'], "-").split_whitespace().join(" ").replace(" - ", "-");
        let words = text.split(' ').collect_vec();
        let hours = words.iter().position(|word| word.contains(':'));
        let hours = hours.ok_or_else(|| format!("expected hours, {EXAMPLE}"))?;
        let times = words[hours].split('-').map(|time| match time {
            "24:00" => Some(Time::midnight()),
            time => Time::strptime("%H:%M", time).ok(),
        });
        let Some((Some(opens), Some(closes))) = times.collect_tuple() else {
            return Err(format!("{:?} is not two times of day, {EXAMPLE}", words[hours]));
        };
        if opens == closes && !words[hours].ends_with("24:00") {
            return Err("the window opens and closes at once. A whole day is 00:00-24:00".into());
        }
        let zone = match words[hours + 1..] {
            [] => TimeZone::system(),
            [name] => TimeZone::get(name)
                .map_err(|_| format!("this machine knows no time zone {name:?}, {EXAMPLE}"))?,
            _ => return Err(format!("expected only a time zone after the hours, {EXAMPLE}")),
        };
        Ok(Self { days: parse_days(&words[..hours].join(","))?, opens, closes, zone })
    }
}

/// Such as `Mon-Thu,Sat`. None means every day.
fn parse_days(text: &str) -> Result<[bool; 7], String> {
    let day = |name: &str| {
        let found = DAYS.iter().position(|day| day.starts_with(&name.to_lowercase()));
        found.filter(|_| name.len() >= 3).ok_or_else(|| format!("{name:?} is no day, {EXAMPLE}"))
    };
    let mut days = [text.is_empty(); 7];
    for range in text.split(',').filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        (first..=first + (last + 7 - first) % 7).for_each(|day| days[day % 7] = true);
    }
    Ok(days)
}

/// Names the zone, so that the text means the same on another machine.
impl fmt::Display for ChangeWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = DAYS.iter().zip(self.days).filter(|(_, is_open)| *is_open);
        let days = days.map(|(day, _)| day[..1].to_uppercase() + &day[1..3]).join(",");
        let closes = match self.closes == Time::midnight() {
            true => "24:00".into(),
            false => self.closes.strftime("%H:%M").to_string(),
        };
        write!(f, "{days} {}-{closes}", self.opens.strftime("%H:%M"))?;
        self.zone.iana_name().iter().try_for_each(|name| write!(f, " {name}"))
    }
}

impl From<ChangeWindow> for String {
    fn from(window: ChangeWindow) -> Self {
        window.to_string()
    }
}

impl TryFrom<String> for ChangeWindow {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The opening that is next at `now`, in UTC.
    fn next(windows: &[&str], now: &str) -> String {
        let windows = windows.iter().map(|text| text.parse().unwrap()).collect_vec();
        let now = Duration::from_secs(now.parse::<Timestamp>().unwrap().as_second() as u64);
        let open = openings(&windows, now).remove(0);
        let utc = |time: Duration| Timestamp::from_second(time.as_secs() as i64).unwrap();
        [open.start, open.end].map(|time| utc(time).strftime("%a %H:%M").to_string()).join(" to ")
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_begins() {
        let nights = ["Mon-Fri 22:00-06:00 Europe/Berlin"];
        assert_eq!(next(&nights, "2027-01-09T03:00Z"), "Fri 21:00 to Sat 05:00");
        assert_eq!(next(&nights, "2027-01-09T05:00Z"), "Mon 21:00 to Tue 05:00");
    }

    #[test]
    fn the_night_on_which_clocks_go_forward_is_an_hour_shorter() {
        let night = ["Sat 22:00-06:00 Europe/Berlin"];
        assert_eq!(next(&night, "2027-03-25T12:00Z"), "Sat 21:00 to Sun 04:00");
    }

    #[test]
    fn windows_that_touch_are_one() {
        let windows = ["Mon-Fri 22:00-06:00 UTC", "Sat,Sun 00:00-24:00 UTC"];
        assert_eq!(next(&windows, "2027-01-08T12:00Z"), "Fri 22:00 to Mon 00:00");
    }

    #[test]
    fn a_window_is_read_as_people_type_it() {
        for text in ["Sat-Mon 1:00-24:00 UTC", " saturday, SUN,mon  01:00 – 00:00\u{a0}UTC"] {
            let window: ChangeWindow = text.parse().unwrap();
            assert_eq!(window.to_string(), "Mon,Sat,Sun 01:00-24:00 UTC");
        }
        for (text, cause) in [
            ("weekends", "expected hours"),
            ("Mo 22:00-06:00", r#""Mo" is no day"#),
            ("22:00", "is not two times"),
            ("22:00-22:00", "opens and closes at once"),
            ("22:00-06:00 Berlin", r#"no time zone "Berlin""#),
        ] {
            let error = text.parse::<ChangeWindow>().unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
