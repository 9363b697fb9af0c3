//! The `[triggers]` table.

use std::{collections::BTreeMap, fmt};

use itertools::Itertools;
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};

use crate::model::{goal::Goal, units::Fraction};

#[derive(Debug, Default)]
pub struct Triggers {
    pub rack_violations: Option<bool>,
    /// By the goal that evens the load out. Without an entry, any skew beyond the tolerance fires.
    pub skews: BTreeMap<Goal, Threshold>,
    pub least_gain: Fraction,
}

#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    Above(Fraction),
    Off,
}

impl Triggers {
    /// The key of the trigger on this goal's skew.
    pub fn skew_key(goal: Goal) -> String {
        match goal {
            Goal::Leaders => "leader-skew".into(),
            Goal::Replicas => "replica-skew".into(),
            goal => format!("{goal}-skew"),
        }
    }
}

enum Key {
    RackViolations,
    Skew(Goal),
    LeastGain,
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let name = String::deserialize(input)?;
        let mut keys = vec![("rack-violations".into(), Self::RackViolations)];
        keys.extend(Goal::balancing().map(|goal| (Triggers::skew_key(goal), Self::Skew(goal))));
        keys.push(("least-gain".into(), Self::LeastGain));
        let known = keys.iter().map(|key| format!("`{}`", key.0)).join(", ");
        let unknown =
            || D::Error::custom(format!("unknown field `{name}`, expected one of {known}"));
        keys.into_iter().find(|key| key.0 == name).map(|key| key.1).ok_or_else(unknown)
    }
}

/// Not derived, since the keys follow the table of resources.
impl<'de> Deserialize<'de> for Triggers {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Triggers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a [triggers] table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some(key) = table.next_key()? {
            match key {
                Key::RackViolations => self.rack_violations = Some(table.next_value()?),
                Key::Skew(goal) => _ = self.skews.insert(goal, table.next_value()?),
                Key::LeastGain => self.least_gain = table.next_value::<Percentage>()?.0,
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Threshold {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(input)? {
            toml::Value::Boolean(false) => Ok(Self::Off),
            toml::Value::Boolean(true) => Ok(Self::Above(Fraction(0.0))),
            value => fraction(&value).map(Self::Above).map_err(D::Error::custom),
        }
    }
}

struct Percentage(Fraction);

impl<'de> Deserialize<'de> for Percentage {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        fraction(&toml::Value::deserialize(input)?).map(Self).map_err(D::Error::custom)
    }
}

fn fraction(value: &toml::Value) -> Result<Fraction, String> {
    value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
}
