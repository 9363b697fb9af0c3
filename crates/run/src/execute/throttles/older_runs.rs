//! Moves a bundle's `run/throttles-before.json`, which older releases wrote, into the run's records.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use crate::{
    execute::{
        admin::{Admin, ConfigChange, alter_and_read_back},
        journal::Journal,
    },
    formats::{
        rollout::PlanFiles,
        run_records::{DirChange, RunRecord, ThrottleChange},
        throttle_settings::{
            EVERY_REPLICA, Entity, INTRA_BROKER, LISTS, RATES, ThrottleConfigs, Values, items,
            parse_item,
        },
    },
    model::cluster::Replicas,
};

/// `before` holds the operator's settings on each entity that the older run may have changed.
pub fn adopt_saved_throttles(
    admin: &mut dyn Admin,
    journal: &mut Journal,
    plan: &PlanFiles,
    before: &ThrottleConfigs,
) -> Result<()> {
    let mut records = Vec::new();
    let replaced = |entity: &Entity, key: &str| {
        let earlier = before[entity].get(key).cloned();
        let change = ThrottleChange::Replaced { key: key.into(), earlier, ours: None };
        RunRecord::Throttle(entity.clone(), change)
    };
    let (brokers, topics): (Vec<_>, Vec<_>) =
        before.keys().cloned().partition(|entity| entity.broker().is_some());
    for broker in &brokers {
        // Such a run changed the rate between log directories only if its plan named directories.
        let was_saved = plan.names_dirs() || before[broker].contains_key(RATES[INTRA_BROKER]);
        let keys = if was_saved { &RATES[..] } else { &RATES[..INTRA_BROKER] };
        records.extend(keys.iter().map(|key| replaced(broker, key)));
    }
    let mut overwritten = Vec::new();
    for (topic, current) in topics.iter().zip(admin.read_configs(&topics, &LISTS)?) {
        let Some(current) = current else { continue };
        let settings = lost_items_restored(&before[topic], &current);
        overwritten.extend(
            (!settings.is_empty()).then(|| ConfigChange { entity: topic.clone(), settings }),
        );
        let is_planned = |number| topic.topic().is_some_and(|name| plan.changes(name, number));
        for (partition, brokers) in added_items(&before[topic], &current) {
            let listed = ThrottleChange::Listed { partition, brokers };
            records
                .extend(is_planned(partition).then(|| RunRecord::Throttle(topic.clone(), listed)));
        }
        let was_empty = |key: &&str| before[topic].get(*key).is_some_and(String::is_empty);
        records.extend(LISTS.into_iter().filter(was_empty).map(|key| replaced(topic, key)));
    }
    // One record for each broker keeps its rate until its moves between directories have ended.
    for &(_, index, broker) in plan.dir_moves.iter().unique_by(|(.., broker)| *broker) {
        let planned = &plan.partitions[index];
        let log_dirs = planned.to_dirs.iter().filter(|(id, _)| *id == broker);
        records.extend(log_dirs.map(|(_, path)| {
            RunRecord::DirMove(DirChange {
                name: planned.name.clone(),
                broker,
                log_dir: path.clone(),
            })
        }));
    }
    journal.add(admin, records)?;
    journal.confirm_lock(admin)?;
    alter_and_read_back(admin, &overwritten)
}

/// The first bundles' script ran Kafka's tool, which overwrites a topic's lists.
fn lost_items_restored(before: &Values, current: &Values) -> Vec<(&'static str, Option<String>)> {
    let restored = LISTS.into_iter().filter_map(|key| {
        let merged = items(before.get(key)).chain(items(current.get(key))).unique().collect_vec();
        let has_lost_any = merged.len() > items(current.get(key)).unique().count();
        let list =
            if merged.contains(&EVERY_REPLICA) { EVERY_REPLICA.into() } else { merged.join(",") };
        has_lost_any.then_some((key, Some(list)))
    });
    restored.collect()
}

fn added_items(before: &Values, current: &Values) -> BTreeMap<u32, [Replicas; 2]> {
    let mut added = BTreeMap::<u32, [Replicas; 2]>::new();
    for (side, key) in LISTS.into_iter().enumerate() {
        let new = items(current.get(key)).filter(|item| !items(before.get(key)).contains(item));
        for (number, broker) in new.filter_map(parse_item) {
            added.entry(number).or_default()[side].push(broker);
        }
    }
    added
}
