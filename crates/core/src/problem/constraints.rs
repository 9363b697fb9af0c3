//! What may happen to one partition.

use super::{Broker, List, has};

#[derive(Clone, Debug)]
pub struct Constraints {
    /// The brokers that can keep the partition without a copy. The first `required` of them must.
    pub current: List,
    pub required: u8,
    /// How many of `current`, at the end, are out of sync and so could not be elected.
    pub lagging: u8,
    pub rf: u8,
    /// The constraint class, which says which other brokers may hold the partition, and which may
    /// lead.
    pub class: u16,
    /// Whether the partition may get new replicas.
    pub may_add: bool,
    /// Whether the first of `current`, which is then required, must lead.
    pub leader_fixed: bool,
    /// Whether a broker that its class bars from leading may lead, because no other can.
    pub leader_rule_waived: bool,
    pub old_leader: Broker,
}

impl Constraints {
    /// A partition that stays exactly as it is.
    pub fn pinned(list: List, class: u16) -> Self {
        Self {
            required: list.len() as u8,
            lagging: 0,
            rf: list.len() as u8,
            class,
            may_add: false,
            leader_fixed: true,
            leader_rule_waived: false,
            old_leader: list[0],
            current: list,
        }
    }

    /// Rules out copies, unless it lacks a replica. Its leader may still change.
    pub fn keep_brokers(&mut self) {
        if self.current.len() == usize::from(self.rf) {
            (self.required, self.may_add) = (self.rf, false);
        }
    }

    #[inline]
    pub fn must_keep(&self) -> &[Broker] {
        &self.current[..usize::from(self.required)]
    }

    /// Whether the broker already has the partition's data.
    #[inline]
    pub fn is_on(&self, broker: Broker) -> bool {
        has(&self.current, broker)
    }

    #[inline]
    pub fn is_lagging_on(&self, broker: Broker) -> bool {
        self.lagging > 0
            && has(&self.current[self.current.len() - usize::from(self.lagging)..], broker)
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        self.leader_fixed && self.has_fixed_set()
    }

    /// Whether the partition may drop any replica, and add new ones.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.may_add && self.required == 0
    }

    /// Whether only one set of brokers is possible.
    #[inline]
    pub fn has_fixed_set(&self) -> bool {
        self.required == self.rf || (!self.may_add && self.current.len() == usize::from(self.rf))
    }

    /// How many new replicas the partition gets in every plan.
    #[inline]
    pub fn forced_copies(&self) -> i64 {
        (i64::from(self.rf) - self.current.len() as i64).max(0)
    }
}
