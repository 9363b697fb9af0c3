//! Deserialises a request's values from the text that operators type, such as `500GB` or `3,7-9`.

use std::{fmt::Display, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Deserializer, de::Error};

use super::{MAX_REPLICAS, Ranged};
use crate::model::pattern::Pattern;
use crate::model::units::BytesPerSec;

/// More consumer groups than this on every topic is a typo, and would overflow the sums of rates.
const MAX_FAN_OUT: f64 = 1000.0;

/// A value that is parsed from text. A number is read as its digits.
struct Parsed<T>(T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected text or a number")]
        enum Scalar {
            Text(String),
            Whole(u64),
            Number(f64),
        }
        let text = match Scalar::deserialize(from)? {
            Scalar::Text(text) => text,
            Scalar::Whole(number) => number.to_string(),
            Scalar::Number(number) => number.to_string(),
        };
        text.parse().map(Self).map_err(D::Error::custom)
    }
}

struct CommaSeparated<T>(Vec<T>);

impl<T: FromStr> FromStr for CommaSeparated<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        text.split(',').map(str::parse).try_collect().map(Self)
    }
}

pub fn one<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    one_with(from, str::parse)
}

fn one_with<'de, D: Deserializer<'de>, T, E: Display>(
    from: D,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, D::Error> {
    let text = Option::<Parsed<String>>::deserialize(from)?;
    text.map(|text| parse(&text.0).map_err(D::Error::custom)).transpose()
}

pub fn many<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Parsed<T>>::deserialize(from)?.into_iter().map(|item| item.0).collect())
}

/// As [`many`], for values that commas may separate too.
pub fn list<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    Ok(many::<D, CommaSeparated<T>>(from)?.into_iter().flat_map(|items| items.0).collect())
}

/// As [`list`], for values that start with a broker id or a range of ids.
pub fn brokers<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    list(from).map(Ranged::flatten)
}

pub fn topic_pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Pattern>, D::Error> {
    one_with(from, Pattern::whole)
}

pub fn zone_pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Pattern>, D::Error> {
    one_with(from, Pattern::capturing)
}

pub fn rate_limit<'de, D: Deserializer<'de>>(from: D) -> Result<Option<BytesPerSec>, D::Error> {
    one_with(from, BytesPerSec::parse_limit)
}

pub fn replication_factor<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u16>, D::Error> {
    one_with(from, |text| {
        let replicas = text.parse().ok().filter(|&n| (1..=MAX_REPLICAS).contains(&usize::from(n)));
        replicas.ok_or_else(|| format!("expected a whole number from 1 to {MAX_REPLICAS}"))
    })
}

pub fn fan_out<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    one_with(from, |text| {
        let times = text.trim().parse().ok().filter(|times| (0.0..=MAX_FAN_OUT).contains(times));
        times.ok_or_else(|| format!("expected a number from 0 to {MAX_FAN_OUT}, such as 3 or 1.5"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use crate::model::request::RequestSpec;

    #[test]
    fn a_request_in_json_is_read_with_the_flags_names_and_units() {
        let typed = json!({"remove-broker": [1, "3,7-8"], "max-bytes": "2GB", "fan-out": 1.5});
        let spec = to_value(from_value::<RequestSpec>(typed).unwrap()).unwrap();
        assert_eq!(spec["remove_broker"], json!([1, 3, 7, 8]));
        assert_eq!((&spec["max_bytes"], &spec["fan_out"]), (&json!(2_000_000_000), &json!(1.5)));
        for (mistake, cause) in [
            (json!({"max-move": 3}), "unknown field `max-move`"),
            (json!({"policy": "rules.toml"}), "unknown field `policy`"),
            (json!({"tolerance": 0.05}), "with its % sign"),
        ] {
            let error = from_value::<RequestSpec>(mistake).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
