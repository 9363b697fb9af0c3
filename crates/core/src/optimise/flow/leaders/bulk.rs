//! Clears most of an excess in sequential passes, before any search for augmenting paths. A
//! partition switches leader whenever the step is tight and moves a unit to a broker with less
//! excess. This saves up to 12% of a plan of 100,000 partitions.

use super::{
    network::{LeaderFlow, OpenPartition, Subnetwork},
    steps::Step,
};
use crate::optimise::tuning::leader_flow::{
    BULK_MIN_UNITS, BULK_PARTITIONS_BETWEEN_CHECKS, BULK_PARTITIONS_PER_UNIT,
};

impl LeaderFlow<'_> {
    pub(super) fn push_in_bulk(&mut self, part: &Subnetwork) {
        let through_topic = self.spans_topics(part);
        let tops = if through_topic { 1..1 + self.problem.brokers() } else { part.nodes.clone() };
        let worthwhile = BULK_MIN_UNITS + part.open.len() as i32 / BULK_PARTITIONS_PER_UNIT;
        let has_much_excess = |flow: &Self| {
            flow.nodes[tops.clone()].iter().map(|node| node.excess.max(0)).sum::<i32>() > worthwhile
        };
        if !has_much_excess(self) {
            return;
        }
        let owners = Vec::from_iter(part.open.clone());
        loop {
            let mut switched = 0;
            for owners in owners.chunks(BULK_PARTITIONS_BETWEEN_CHECKS) {
                switched +=
                    owners.iter().filter(|&&p| self.switch_downhill(p, through_topic)).count();
                if !has_much_excess(self) {
                    return;
                }
            }
            if switched as i32 <= worthwhile {
                return;
            }
        }
    }

    #[inline(always)]
    fn switch_downhill(&mut self, owner: usize, through_topic: bool) -> bool {
        let OpenPartition { first, end, chosen, .. } = self.open[owner];
        let top = |leaf: usize| if through_topic { self.nodes[leaf].parent as usize } else { leaf };
        let is_tight =
            |leaf: usize, change| !through_topic || self.is_tight(leaf, top(leaf), change);
        let from = self.choices[chosen as usize].leaf as usize;
        let (mut best, mut to_beat) = (None, self.nodes[top(from)].excess - 1);
        for other in first..end {
            let to = self.choices[other as usize].leaf as usize;
            let excess = self.nodes[top(to)].excess;
            if (excess < to_beat) & (self.priced_cost(other) == self.priced_cost(chosen))
                && is_tight(to, 1)
            {
                (best, to_beat) = (Some((other, to, top(to))), excess);
            }
        }
        let Some((other, to, to_top)) = best.filter(|_| is_tight(from, -1)) else { return false };
        if through_topic {
            self.take(top(from), from, Step::Down);
            self.take(to, to_top, Step::Up);
        }
        self.take(from, to, Step::Switch(other));
        true
    }
}
