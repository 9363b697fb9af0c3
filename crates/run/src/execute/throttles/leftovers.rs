//! Sorts a cluster's throttle settings into those that serve a move, those that were left behind,
//! and the operator's standing limits.
//!
//! What rackplan recorded is known exactly. Kafka's own tool and older releases record nothing, but
//! they leave a pattern: `partition:broker` items, and one rate for both directions on each broker
//! that the items name. They never write `*`, or a rate for the whole cluster.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;

use super::survey::Survey;
use crate::{
    formats::throttle_settings::{
        Entity, INTRA_BROKER, LISTS, RATES, RECEIVING, SENDING, items, parse_item,
    },
    model::cluster::{BrokerId, Cluster},
    text,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub entity: Entity,
    pub key: &'static str,
    pub value: String,
    /// Whether rackplan's records account for the value, or for part of a list.
    pub by_rackplan: bool,
    pub state: State,
    /// What clearing leaves of it.
    #[serde(skip)]
    pub cleared: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// All or part of it serves no move.
    LeftOver,
    InUse,
    /// A limit that the operator seems to mean.
    Standing,
}

/// Every setting of `survey`. With `all_rates`, a broker's standing rate counts as left over too.
pub fn classify(survey: &Survey, cluster: &Cluster, all_rates: bool) -> Vec<Setting> {
    let judge = Judge::new(survey, cluster, all_rates);
    let mut settings = Vec::new();
    for (entity, values) in &survey.current {
        let keys = if entity.broker().is_some() { &RATES[..] } else { &LISTS[..] };
        for (index, &key) in keys.iter().enumerate() {
            let Some(value) = values.get(key).filter(|value| !value.is_empty()) else { continue };
            let operators = survey.operators_value(entity, key);
            let (cleared, is_in_use) = match entity {
                Entity::Broker(id) => judge.rate(*id, index, value),
                Entity::Topic(name) => judge.list(name, value),
            };
            let state = match () {
                () if cleared.as_ref() != Some(value) => State::LeftOver,
                () if is_in_use => State::InUse,
                () => State::Standing,
            };
            let (entity, by_rackplan) = (entity.clone(), operators != Some(value));
            settings.push(Setting {
                entity,
                key,
                value: value.clone(),
                by_rackplan,
                state,
                cleared,
            });
        }
    }
    settings
}

/// What these left-over settings do, and how to remove them. `None` if there are none.
pub fn describe<'s>(left_over: impl Iterator<Item = &'s Setting>) -> Option<String> {
    let entities = text::list(left_over.map(|setting| &setting.entity).dedup());
    (!entities.is_empty()).then(|| {
        format!(
            "Throttles that serve no move are set on {entities}. They slow any listed replica that \
             has to catch up, as after a restart. `rackplan apply --clear-throttles` removes them."
        )
    })
}

struct Judge<'a> {
    survey: &'a Survey,
    cluster: &'a Cluster,
    all_rates: bool,
    /// The brokers that take part in a move between brokers.
    copying: BTreeSet<BrokerId>,
    /// The brokers in items that serve no move and that rackplan has no record of.
    named_by_leftovers: BTreeSet<BrokerId>,
}

impl<'a> Judge<'a> {
    fn new(survey: &'a Survey, cluster: &'a Cluster, all_rates: bool) -> Self {
        let moving = cluster.partitions.iter().filter(|partition| partition.moving.is_some());
        let copying = moving.flat_map(|partition| partition.replicas.iter().copied()).collect();
        let mut named_by_leftovers = BTreeSet::new();
        for (entity, values) in &survey.operators {
            let Some(topic) = entity.topic() else { continue };
            let listed =
                LISTS.iter().flat_map(|&key| items(values.get(key))).filter_map(parse_item);
            let idle = listed.filter(|&(number, _)| !is_moving(cluster, topic, number));
            named_by_leftovers.extend(idle.map(|(_, broker)| broker));
        }
        Self { survey, cluster, all_rates, copying, named_by_leftovers }
    }

    /// What clearing leaves of one of a broker's [`RATES`], and whether a move uses it.
    fn rate(&self, id: BrokerId, index: usize, value: &str) -> (Option<String>, bool) {
        let is_in_use = match index {
            // A broker that does not show its directories may be moving replicas between them.
            INTRA_BROKER => (self.cluster.broker(id).and_then(|broker| broker.log_dirs.as_ref()))
                .is_none_or(|dirs| dirs.iter().any(|dir| !dir.future_logs.is_empty())),
            _ => self.copying.contains(&id),
        };
        if is_in_use {
            return (Some(value.into()), true);
        }
        let operators = RATES.map(|key| self.survey.operators_value(&Entity::Broker(id), key));
        let fits_the_pattern = index != INTRA_BROKER
            && operators[SENDING] == operators[RECEIVING]
            && self.named_by_leftovers.contains(&id);
        (operators[index].filter(|_| !fits_the_pattern && !self.all_rates).cloned(), false)
    }

    /// The same for one of a topic's lists.
    fn list(&self, topic: &str, value: &str) -> (Option<String>, bool) {
        let serves = |item: &&str| {
            parse_item(item).map(|(number, _)| is_moving(self.cluster, topic, number))
        };
        let kept = value.split(',').filter(|item| serves(item).unwrap_or(true)).collect_vec();
        let is_in_use = kept.iter().any(|item| serves(item) == Some(true));
        ((!kept.is_empty()).then(|| kept.join(",")), is_in_use)
    }
}

fn is_moving(cluster: &Cluster, topic: &str, number: u32) -> bool {
    cluster.partition_index(topic, number).is_some_and(|at| cluster.partitions[at].moving.is_some())
}
