//! Confluent Server's `confluent.placement.constraints`, as far as it concerns observers.

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    version: u32,
    replicas: Vec<Group>,
    observers: Vec<Group>,
    observer_promotion_policy: Option<String>,
}

#[derive(Deserialize)]
struct Group {
    count: u16,
}

impl Placement {
    /// Reads the JSON that starts `text`. Other settings may follow it.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::Deserializer::from_str(text).into_iter().next()?.ok()
    }

    /// The place of the first observer in a replica list. Confluent puts the observers last.
    pub fn first_observer(&self) -> Option<usize> {
        let total = |groups: &[Group]| groups.iter().map(|g| usize::from(g.count)).sum::<usize>();
        let synchronous = total(&self.replicas);
        (synchronous > 0 && total(&self.observers) > 0).then_some(synchronous)
    }

    /// Whether a leader takes observers into the ISR to keep it at min ISR. Version 2 does so by
    /// default, and version 1 never does.
    pub fn promotes_observers(&self) -> bool {
        let by_policy = |policy| matches!(policy, "under-min-isr" | "under-replicated");
        self.first_observer().is_some()
            && self.observer_promotion_policy.as_deref().map_or(self.version >= 2, by_policy)
    }
}
