//! Reads `kafka-configs --describe`, for topics' settings and brokers' racks.

use std::sync::LazyLock;

use regex::Regex;

use super::{WRAPPED, number};
use crate::{
    formats::{
        cluster::facts::{Cause, Facts, TOPIC_CONFIGS},
        input::Origin,
    },
    model::cluster::{BrokerId, BrokerState},
};

#[derive(Clone, Copy)]
enum Entity {
    Topic(u32),
    Broker(BrokerId),
    Other,
}

#[derive(Default)]
pub struct Reader {
    /// Whose settings follow.
    entity: Option<Entity>,
}

impl Reader {
    pub fn read(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
        static HEADER: LazyLock<Regex> = LazyLock::new(|| {
            let entity = r"(?:(?<kind>topic|broker)s?[ :]'?(?<name>[^\s']+)'?|.+?)";
            let start = r"(?:(?:Dynamic|All|Default|Quota) c|C)onfigs for";
            Regex::new(&format!(r"^{start} {entity} are(?::$|$| (?<inline>.*))")).unwrap()
        });
        let Some(header) = HEADER.captures(line) else {
            return self.setting(line, facts, origin);
        };
        let entity = match header.name("kind").map(|kind| (kind.as_str(), &header["name"])) {
            Some(("topic", name)) => Entity::Topic(facts.topic(name)?),
            Some((_, id)) if id != "<default>" => {
                Entity::Broker(BrokerId(number(id, "a broker id")?))
            }
            _ => Entity::Other,
        };
        self.entity = Some(entity);
        // With --zookeeper, the settings are on the same line.
        if let (Entity::Topic(topic), Some(inline)) = (entity, header.name("inline")) {
            facts.set_topic_configs(topic, inline.as_str(), origin)?;
        }
        Ok(true)
    }

    fn setting(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
        let matters =
            |&(key, _): &(&str, &str)| key == "broker.rack" || TOPIC_CONFIGS.contains(&key);
        let Some((key, rest)) = line.split_once('=').filter(matters) else {
            // The next command's output may have been stripped of its headers.
            self.entity.take_if(|_| line.contains("kafka-configs"));
            return Ok(false);
        };
        let value = rest.split_once(" sensitive=").map(|(value, _)| value);
        match (self.entity, value) {
            (None, None) => return Ok(false),
            (Some(_), None) => return Err(format!("expected sensitive= after {key}. {WRAPPED}")),
            (None, Some(_)) => {
                return Err(format!(
                    "no line above says whose {key} this is. Keep the \"configs for\" lines"
                ));
            }
            (Some(Entity::Topic(topic)), Some(value)) => {
                facts.set_topic_config(topic, (key, value), origin)?;
            }
            (Some(Entity::Broker(id)), Some(rack)) if key == "broker.rack" => {
                facts.set_rack(id, Some(rack).filter(|&rack| rack != "null"), origin)?;
                // Only the broker itself can tell its rack.
                facts.set_state(id, BrokerState::Live, origin)?;
            }
            _ => {}
        }
        Ok(true)
    }
}
