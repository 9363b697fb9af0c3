//! Works out one entity's throttle settings from what is set, what the run's records say that
//! rackplan changed, and what the moves need. It touches nothing.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::{
    execute::options::Rate,
    formats::{
        run_records::ThrottleChange,
        throttle_settings::{EVERY_REPLICA, LISTS, RATES, Values, items, parse_item},
    },
    model::cluster::{BrokerId, Replicas},
};

/// What the moves under way need of one entity.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Need {
    /// Of a broker, in the order of [`RATES`].
    pub rates: [RateNeed; 3],
    /// Of a topic, by partition: the brokers for each of [`LISTS`].
    pub listed: BTreeMap<u32, [Replicas; 2]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RateNeed {
    #[default]
    None,
    /// For a move that this run does not follow.
    Unchanged,
    Set(Rate),
}

/// An entity's settings as they should be, and the records that explain them.
#[derive(Default)]
pub struct Target {
    /// Only the keys that rackplan has changed or needs. `None` is unset.
    pub settings: Vec<(&'static str, Option<String>)>,
    pub changes: Vec<ThrottleChange>,
}

/// One entity's settings, and what rackplan has recorded about them, newest first.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub current: &'a Values,
    pub changes: &'a [ThrottleChange],
}

impl<'a> Settings<'a> {
    /// The settings without rackplan's changes.
    pub fn operators(self) -> Values {
        let rates = RATES.map(|key| (key, self.operators_rate(key)));
        let lists = (0..LISTS.len()).map(|side| (LISTS[side], self.operators_list(side)));
        rates
            .into_iter()
            .chain(lists)
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect()
    }

    /// `defaults` are the rates that are set for the whole cluster.
    pub fn target(self, need: &Need, defaults: &Values) -> Target {
        let mut target = Target::default();
        for (key, need) in RATES.into_iter().zip(need.rates) {
            self.add_rate(key, need, defaults, &mut target);
        }
        self.add_lists(&need.listed, &mut target);
        target
    }

    /// Each recorded replacement of `key`: the earlier value and ours.
    fn replacements(self, key: &str) -> impl Iterator<Item = [&'a Option<String>; 2]> {
        self.changes.iter().filter_map(move |change| match change {
            ThrottleChange::Replaced { key: own, earlier, ours } if own == key => {
                Some([earlier, ours])
            }
            _ => None,
        })
    }

    /// A value that no record accounts for was set by someone else, even if during a run.
    fn operators_rate(self, key: &str) -> Option<String> {
        let current = self.current.get(key);
        // Whoever deleted the rate could see only ours, so theirs comes back then too.
        let explains =
            |[_, ours]: &[&Option<String>; 2]| current.is_none() || ours.as_ref() == current;
        let any_value = self.replacements(key).find(|[_, ours]| ours.is_none());
        let replaced = any_value.or_else(|| self.replacements(key).find(explains));
        replaced.map_or(current.cloned(), |[earlier, _]| earlier.clone())
    }

    fn add_rate(self, key: &'static str, need: RateNeed, defaults: &Values, target: &mut Target) {
        let theirs = self.operators_rate(key);
        let replaced = |earlier, ours| ThrottleChange::Replaced { key: key.into(), earlier, ours };
        match need {
            RateNeed::None if self.replacements(key).next().is_none() => {}
            RateNeed::None => target.settings.push((key, theirs)),
            RateNeed::Unchanged => (target.changes).extend(
                self.replacements(key).map(|[then, ours]| replaced(then.clone(), ours.clone())),
            ),
            RateNeed::Set(rate) => {
                let ours = Some(rate.under(cap(theirs.as_ref(), defaults.get(key))).to_string());
                target.changes.extend((ours != theirs).then(|| replaced(theirs, ours.clone())));
                target.settings.push((key, ours));
            }
        }
    }

    /// The items that rackplan has added to one of the lists.
    fn our_items(self, side: usize) -> BTreeSet<(u32, BrokerId)> {
        let listed = self.changes.iter().filter_map(|change| match change {
            ThrottleChange::Listed { partition, brokers } => Some((*partition, &brokers[side])),
            ThrottleChange::Replaced { .. } => None,
        });
        listed.flat_map(|(number, brokers)| brokers.iter().map(move |&id| (number, id))).collect()
    }

    fn operators_list(self, side: usize) -> Option<String> {
        let (current, ours) = (self.current.get(LISTS[side]), self.our_items(side));
        let is_ours = |item: &&str| parse_item(item).is_some_and(|item| ours.contains(&item));
        if !items(current).any(|item| is_ours(&item)) {
            return current.cloned();
        }
        let theirs = items(current).filter(|item| !is_ours(item)).join(",");
        // Kafka's own tool leaves empty lists, and the operator may compare settings as text.
        (!theirs.is_empty() || self.replacements(LISTS[side]).next().is_some()).then_some(theirs)
    }

    /// Other people's items stay in the lists throughout.
    fn add_lists(self, needed: &BTreeMap<u32, [Replicas; 2]>, target: &mut Target) {
        let mut added = needed.clone();
        for (side, key) in LISTS.into_iter().enumerate() {
            let theirs = self.operators_list(side);
            let covers_all = theirs.as_deref() == Some(EVERY_REPLICA);
            let covered: BTreeSet<_> = items(theirs.as_ref()).filter_map(parse_item).collect();
            for (&number, brokers) in &mut added {
                brokers[side].retain(|id| !covers_all && !covered.contains(&(number, *id)));
            }
            let ours = added.iter().flat_map(|(number, brokers)| {
                brokers[side].iter().map(move |broker| format!("{number}:{broker}"))
            });
            let ours = ours.collect_vec();
            if !ours.is_empty() {
                let list = items(theirs.as_ref()).chain(ours.iter().map(String::as_str)).join(",");
                target.settings.push((key, Some(list)));
                target.changes.extend(theirs.filter(String::is_empty).map(|empty| {
                    ThrottleChange::Replaced { key: key.into(), earlier: Some(empty), ours: None }
                }));
            } else if !self.our_items(side).is_empty() {
                target.settings.push((key, theirs));
            }
        }
        added.retain(|_, brokers| brokers.iter().any(|list| !list.is_empty()));
        let listed = |(partition, brokers)| ThrottleChange::Listed { partition, brokers };
        target.changes.extend(added.into_iter().map(listed));
    }
}

/// The rate that the operator has in force on a broker: its own, or else the cluster's.
pub fn cap(own: Option<&String>, default: Option<&String>) -> Option<u64> {
    own.or(default)?.parse().ok()
}
