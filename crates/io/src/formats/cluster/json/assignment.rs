//! Reads a snapshot or Kafka's reassignment JSON.

use std::{collections::BTreeSet, fmt};

use serde::{
    Deserialize,
    de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor},
};

use super::{Outcome, origin_of};
use crate::{
    formats::{
        cluster::{
            facts::Facts,
            snapshot::{BrokerRow, PartitionRow, RatesRow, TopicRow, VERSION},
        },
        input::Origin,
        json_rows::rows,
        scan::Scanner,
    },
    model::{
        cluster::{BrokerId, BrokerState},
        warning::Warning,
    },
};

pub fn read(scanner: &mut Scanner, facts: &mut Facts, origin: Origin) -> anyhow::Result<Outcome> {
    let text = scanner.rest();
    let found = scanner.json(Reader { facts, text, origin })?;
    if found.keys == [Key::Topics] && !found.topic_settings {
        return Ok(Outcome::TopicsToMove);
    }
    let listing = !found.brokers.is_empty() && found.racks_known != Some(false);
    facts.has_listing |= listing;
    facts.has_racks |= listing;
    facts.has_assignment |= found.keys.contains(&Key::Partitions) && !found.brokers.is_empty();
    // Without a listing, the brokers are only those that the replica lists named.
    for id in found.without_state.into_iter().filter(|_| listing) {
        facts.set_state(id, BrokerState::Live, origin).map_err(|c| facts.error(origin, c))?;
    }
    let is_kafkas =
        |key: &Key| matches!(key, Key::QuorumVoters | Key::Brokers | Key::Topics | Key::Partitions);
    Ok(if found.keys.iter().any(is_kafkas) { Outcome::Read } else { Outcome::Foreign })
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Key {
    Version,
    ClusterId,
    QuorumVoters,
    ActiveController,
    RacksKnown,
    Partial,
    Warnings,
    Rates,
    Brokers,
    Topics,
    Partitions,
    Replicas,
    #[serde(other)]
    Unknown,
}

/// What cannot be recorded until the whole document has been seen.
#[derive(Default)]
struct Found {
    /// The known keys, but for `version`.
    keys: Vec<Key>,
    racks_known: Option<bool>,
    brokers: BTreeSet<BrokerId>,
    without_state: Vec<BrokerId>,
    topic_settings: bool,
}

struct Reader<'r, 'f> {
    facts: &'r mut Facts<'f>,
    text: &'r str,
    origin: Origin,
}

impl<'de> DeserializeSeed<'de> for Reader<'_, '_> {
    type Value = Found;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Found, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_, '_> {
    type Value = Found;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a snapshot or a reassignment")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Found, A::Error> {
        let Self { facts, text, origin } = self;
        let mut found = Found::default();
        while let Some(key) = map.next_key()? {
            if found.keys.contains(&key) {
                return Err(Error::custom("this key comes twice"));
            }
            if !matches!(key, Key::Unknown | Key::Version) {
                found.keys.push(key);
            }
            match key {
                Key::Version => {
                    if let Some(other) = map.next_value::<Option<u32>>()?.filter(|&v| v != VERSION)
                    {
                        return Err(Error::custom(format!(
                            "this is version {other}, and rackplan reads version {VERSION}"
                        )));
                    }
                }
                Key::ClusterId => {
                    if let Some(id) = map.next_value()? {
                        facts.cluster_id.set(id, origin).map_err(|earlier| {
                            Error::custom(facts.disagreement("the cluster id", earlier))
                        })?;
                    }
                }
                Key::QuorumVoters => {
                    if let Some(voters) = map.next_value()? {
                        facts.set_voters(voters, origin).map_err(Error::custom)?;
                    }
                }
                Key::ActiveController => {
                    facts.active_controllers.extend(map.next_value::<Option<BrokerId>>()?);
                }
                Key::RacksKnown => found.racks_known = map.next_value()?,
                Key::Partial => facts.partial |= map.next_value::<bool>()?,
                Key::Warnings => facts
                    .warnings
                    .extend(map.next_value::<Vec<String>>()?.into_iter().map(Warning::saved)),
                Key::Rates => {
                    if let Some(row) = map.next_value::<Option<RatesRow>>()? {
                        row.record(facts, origin).map_err(Error::custom)?;
                    }
                }
                Key::Brokers => {
                    map.next_value_seed(rows(|row: BrokerRow| {
                        if !found.brokers.insert(row.id) {
                            return Err(format!("broker {} is listed twice", row.id));
                        }
                        if row.state.is_none() {
                            found.without_state.push(row.id);
                        }
                        row.record(facts, origin)
                    }))?;
                }
                Key::Topics => {
                    map.next_value_seed(rows(|row: TopicRow| {
                        found.topic_settings |= !row.is_bare();
                        let origin = origin_of(&row.topic, text, origin);
                        row.record(facts, origin)
                    }))?;
                }
                Key::Partitions => {
                    map.next_value_seed(rows(|row: PartitionRow| {
                        let origin = origin_of(&row.topic, text, origin);
                        row.record(facts, origin)
                    }))?;
                }
                Key::Replicas => {
                    return Err(Error::custom(
                        r#"this partition is outside any {"partitions": [...]}. Is the start of the file missing?"#,
                    ));
                }
                Key::Unknown => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(found)
    }
}
