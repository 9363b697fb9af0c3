//! The settings of topics and brokers.

use std::collections::{BTreeMap, HashMap};

use anyhow::anyhow;
use kafka_protocol::messages::{
    DescribeConfigsRequest, describe_configs_request::DescribeConfigsResource,
};

use crate::{
    kafka::{
        client::{Client, To},
        error::{Error, Result},
    },
    model::cluster::BrokerId,
};

/// With all its settings, a topic's answer takes a few kilobytes.
const TOPICS_PER_REQUEST: usize = 2000;

pub type Configs = BTreeMap<String, ConfigValue>;

pub struct ConfigValue {
    /// The value in force. `None` if there is none, or it is a secret.
    pub value: Option<String>,
    /// Whether it was set on this very topic or broker through the API, and not inherited.
    pub is_own: bool,
}

/// A kind of resource, and the source of its own settings, as DescribeConfigs numbers them.
#[derive(Clone, Copy)]
struct Kind {
    resource_type: i8,
    own_source: i8,
}

const TOPIC: Kind = Kind { resource_type: 2, own_source: 1 };
const BROKER: Kind = Kind { resource_type: 4, own_source: 2 };
const EVERY_BROKER: Kind = Kind { resource_type: 4, own_source: 3 };

impl Client {
    /// One answer for each of `topics`, in their order. No `keys` means all. Retried.
    pub fn topic_configs(&self, topics: &[&str], keys: &[&str]) -> Result<Vec<Result<Configs>>> {
        let mut all = Vec::with_capacity(topics.len());
        for some in topics.chunks(TOPICS_PER_REQUEST) {
            all.extend(self.retry(|| self.configs(To::Any, TOPIC, some, keys))?);
        }
        Ok(all)
    }

    /// Only the broker itself can answer, so a dead one is not waited for. No `keys` means all.
    pub fn broker_configs(&self, id: BrokerId, keys: &[&str]) -> Result<Configs> {
        self.configs(To::Broker(id), BROKER, &[&id.to_string()], keys)?.remove(0)
    }

    /// What has been set for every broker at once, with `--entity-default`. Retried.
    pub fn default_broker_configs(&self, keys: &[&str]) -> Result<Configs> {
        self.retry(|| self.configs(To::Any, EVERY_BROKER, &[""], keys))?.remove(0)
    }

    fn configs(
        &self,
        to: To,
        kind: Kind,
        names: &[&str],
        keys: &[&str],
    ) -> Result<Vec<Result<Configs>>> {
        let keys = (!keys.is_empty()).then(|| keys.iter().map(|&k| k.to_owned().into()).collect());
        let resource = |&name: &&str| {
            DescribeConfigsResource::default()
                .with_resource_type(kind.resource_type)
                .with_resource_name(name.to_owned().into())
                .with_configuration_keys(keys.clone())
        };
        let resources = names.iter().map(resource).collect();
        let answer = self.send(to, &DescribeConfigsRequest::default().with_resources(resources))?;
        let by_name: HashMap<_, _> =
            answer.results.iter().map(|result| (result.resource_name.as_str(), result)).collect();
        let configs = |&name: &&str| {
            let missing = || Error::Invalid(anyhow!("no answer came for {name}"));
            let result = by_name.get(name).ok_or_else(missing)?;
            Error::check_topic(result.error_code, "DescribeConfigs", name)?;
            let entries = result.configs.iter().map(|entry| {
                let value = entry.value.as_ref().filter(|_| !entry.is_sensitive);
                let value = value.map(|value| value.to_string());
                let is_own = entry.config_source == kind.own_source;
                (entry.name.to_string(), ConfigValue { value, is_own })
            });
            Ok(entries.collect())
        };
        Ok(names.iter().map(configs).collect())
    }
}
