//! Reads the throttle settings of a whole cluster.

use anyhow::Result;
use itertools::Itertools;

use super::values::Settings;
use crate::{
    execute::admin::Admin,
    formats::{
        run_records::RunRecords,
        throttle_settings::{Entity, KEYS, ThrottleConfigs, Values},
    },
    model::cluster::{BrokerId, Topic},
};

#[derive(Default)]
pub struct Survey {
    /// What is set, on the entities that have anything set.
    pub current: ThrottleConfigs,
    /// The same without rackplan's recorded changes.
    pub operators: ThrottleConfigs,
    /// The rates that are set for the whole cluster.
    pub defaults: Values,
    /// Why some of the above is missing.
    pub failures: Vec<anyhow::Error>,
}

impl Survey {
    pub fn read<'t>(
        admin: &mut dyn Admin,
        topics: impl IntoIterator<Item = &'t Topic>,
        brokers: impl IntoIterator<Item = BrokerId>,
        records: &RunRecords,
    ) -> Self {
        let mut survey = Self::default();
        match admin.read_default_rates() {
            Ok(defaults) => survey.defaults = defaults,
            Err(error) => survey.failures.push(error),
        }
        let topics = topics.into_iter().map(|topic| Entity::Topic(topic.name.clone()));
        // One by one, so that a broker that does not answer hides no other.
        let brokers = brokers.into_iter().map(|id| vec![Entity::Broker(id)]);
        for entities in brokers.chain([topics.collect_vec()]) {
            match admin.read_configs(&entities, &KEYS) {
                Ok(values) => survey.current.extend(
                    (entities.into_iter().zip(values))
                        .filter_map(|(entity, values)| Some((entity, values?)))
                        .filter(|(_, values)| !values.is_empty()),
                ),
                Err(error) => survey.failures.push(error),
            }
        }
        let (changes, unset) = (records.throttle_changes(), Values::new());
        for entity in survey.current.keys().merge(changes.keys()).dedup() {
            let current = survey.current.get(entity).unwrap_or(&unset);
            let changes = changes.get(entity).map_or(&[][..], Vec::as_slice);
            survey.operators.insert(entity.clone(), Settings { current, changes }.operators());
        }
        survey
    }

    /// Fails unless everything was read.
    pub fn complete(mut self) -> Result<Self> {
        match self.failures.is_empty() {
            true => Ok(self),
            false => Err(self.failures.remove(0)),
        }
    }

    pub fn operators_value(&self, entity: &Entity, key: &str) -> Option<&String> {
        self.operators.get(entity)?.get(key)
    }
}
