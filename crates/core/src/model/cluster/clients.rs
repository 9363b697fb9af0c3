//! When and where a topic's producers and consumers are.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const HOURS: usize = 24;

/// For each hour from 00:00 UTC, the part of the topic's rate that flows then, from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Day(pub [f32; HOURS]);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Clients {
    /// Without it, the topic counts at its full rate all day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes_by_hour: Option<Box<Day>>,
    /// Without it, reads follow the writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads_by_hour: Option<Box<Day>>,
    /// The part of the writes that comes from each rack or zone. The rest is taken as spread evenly.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub producer_racks: BTreeMap<String, f32>,
    /// The same for the reads.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub consumer_racks: BTreeMap<String, f32>,
    /// Whether the consumers in `consumer_racks` read from a replica in their own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follower_fetch: bool,
}

impl Day {
    /// Each hour's rate as a part of `full`, to three places. `None` if that is no rate.
    pub fn of(rates: [f64; HOURS], full: f64) -> Option<Box<Self>> {
        let part = |rate: f64| ((rate / full).clamp(0.0, 1.0) * 1e3).round() as f32 / 1e3;
        (full > 0.0).then(|| Self(rates.map(part)).into())
    }
}

impl Clients {
    pub fn has_day(&self) -> bool {
        self.writes_by_hour.is_some() || self.reads_by_hour.is_some()
    }

    /// The parts of the write rate and of the read rate that flow in this hour.
    #[inline]
    pub fn at(&self, hour: usize) -> [f64; 2] {
        let reads = self.reads_by_hour.as_ref().or(self.writes_by_hour.as_ref());
        [self.writes_by_hour.as_ref(), reads].map(|day| day.map_or(1.0, |day| day.0[hour].into()))
    }

    /// The same, each at its highest in these hours.
    pub fn peak(&self, hours: impl IntoIterator<Item = usize>) -> [f64; 2] {
        hours
            .into_iter()
            .map(|hour| self.at(hour))
            .fold([0.0; 2], |a, b| [a[0].max(b[0]), a[1].max(b[1])])
    }

    /// The same on average over the day.
    pub fn mean(&self) -> [f64; 2] {
        [0, 1].map(|kind| (0..HOURS).map(|hour| self.at(hour)[kind]).sum::<f64>() / HOURS as f64)
    }

    /// The error follows the topic's name.
    pub fn check(&self) -> Result<(), &'static str> {
        let is_part = |part: &f32| (0.0..=1.0).contains(part);
        let days = [&self.writes_by_hour, &self.reads_by_hour].into_iter().flatten();
        if !days.flat_map(|day| &day.0).all(is_part) {
            return Err("has an hour that is not from 0 to 1, as a part of its rate");
        }
        // Thirds that were rounded may add up to a little more.
        let fits = |racks: &BTreeMap<_, f32>| {
            racks.values().all(is_part) && racks.values().sum::<f32>() < 1.01
        };
        match fits(&self.producer_racks) && fits(&self.consumer_racks) {
            true => Ok(()),
            false => Err("has racks of clients whose parts are negative, or add up to more than 1"),
        }
    }
}
