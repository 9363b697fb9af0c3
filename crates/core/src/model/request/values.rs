//! The values of a request that name brokers.

use std::{fmt::Display, str::FromStr};

use schemars::JsonSchema;
use serde::Serialize;

use super::MAX_BROKERS;
use crate::model::cluster::BrokerId;

/// A value that starts with a broker id, or one for each id of a range: `7`, `1-24`, `7-9=az-c`.
#[derive(Clone, Debug)]
pub struct Ranged<T>(pub Vec<T>);

impl<T> Ranged<T> {
    pub fn flatten(ranges: Vec<Self>) -> Vec<T> {
        ranges.into_iter().flat_map(|range| range.0).collect()
    }
}

impl<T: FromStr<Err = String>> FromStr for Ranged<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (ids, rest) = text.split_at(text.find('=').unwrap_or(text.len()));
        let Some((first, last)) = ids.split_once('-') else { return Ok(Self(vec![text.parse()?])) };
        let (BrokerId(first), BrokerId(last)) = (first.parse()?, last.parse()?);
        if first > last {
            return Err(format!("a range starts with its lower id, as in {last}-{first}"));
        } else if (last - first) as usize >= MAX_BROKERS {
            return Err(format!("a range has at most {MAX_BROKERS} brokers"));
        }
        (first..=last).map(|id| format!("{id}{rest}").parse()).collect::<Result<_, _>>().map(Self)
    }
}

/// `BROKER=VALUE`, such as `7=az-c`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ForBroker<T> {
    pub broker: BrokerId,
    pub value: T,
}

impl<T: FromStr<Err: Display>> FromStr for ForBroker<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pair = text.split_once('=').filter(|(_, v)| !v.trim().is_empty());
        let (broker, value) = pair.ok_or("expected a broker id, then =, then a value")?;
        Ok(Self {
            broker: broker.parse()?,
            value: value.trim().parse().map_err(|e: T::Err| e.to_string())?,
        })
    }
}

/// `7=az-c`, or a bare `7` in a cluster without racks.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct NewBroker {
    pub broker: BrokerId,
    pub rack: Option<String>,
}

impl FromStr for NewBroker {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains('=') {
            return text.parse().map(|broker| Self { broker, rack: None });
        }
        let ForBroker { broker, value } = text.parse()?;
        Ok(Self { broker, rack: Some(value) })
    }
}
