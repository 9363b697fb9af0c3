//! The network's load through the day, and the best hours for copying.

use schemars::JsonSchema;
use serde::Serialize;

use super::ByResource;
use crate::model::{cluster::HOURS, day::ByHour, resource::Resource};

const QUIET_HOURS: usize = 6;
/// Hours that are not below this part of the day's peak are no better for copying than any other.
const QUIET_PART: f64 = 0.8;

/// Each broker's day, for the rates that have a daily pattern.
pub type Days = ByResource<Vec<ByHour>>;

/// Bytes a second of whichever broker is busiest, in each hour from 00:00 UTC.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Day {
    pub ingress: [u64; HOURS],
    /// Null without read rates.
    pub egress: Option<[u64; HOURS]>,
    /// The quietest six hours, as `--during` takes them. Null if the day is flat.
    pub quietest: Option<String>,
}

impl Day {
    pub fn new(days: &Days) -> Option<Self> {
        let busiest = |resource: Resource| {
            let days = days[resource].as_ref()?;
            Some(std::array::from_fn(|hour: usize| {
                days.iter().map(|day| day[hour].round() as u64).max().unwrap_or(0)
            }))
        };
        let day = Self {
            ingress: busiest(Resource::INGRESS)?,
            egress: busiest(Resource::EGRESS),
            quietest: None,
        };
        let loads = day.either_way();
        let from = |start: usize| (start..start + QUIET_HOURS).map(|hour| loads[hour % HOURS]);
        let start =
            (0..HOURS).min_by_key(|&start| (from(start).max(), from(start).sum::<u64>()))?;
        let is_quiet = (from(start).max()? as f64) < QUIET_PART * *loads.iter().max()? as f64;
        let end = (start + QUIET_HOURS) % HOURS;
        Some(Self { quietest: is_quiet.then(|| format!("{start:02}:00-{end:02}:00 UTC")), ..day })
    }

    /// In or out, whichever is more, since a copy needs room in both directions.
    pub fn either_way(&self) -> [u64; HOURS] {
        std::array::from_fn(|hour| self.ingress[hour].max(self.egress.map_or(0, |day| day[hour])))
    }
}
