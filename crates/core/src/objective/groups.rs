//! The partitions by class and number of copies, which is all that fair shares depend on.

use itertools::Itertools;

use super::{class::Class, fair_share::Demand};
use crate::model::{cluster::Cluster, resource::Load, topology::Topology};

pub struct Groups<'a> {
    classes: &'a [Class],
    /// By partition.
    class_of: Vec<u16>,
    /// By partition: its replicas on running brokers.
    pub copies: &'a [u8],
    /// By broker position.
    zones: Vec<usize>,
}

impl<'a> Groups<'a> {
    pub fn new(
        cluster: &Cluster,
        classes: &'a [Class],
        class_of_topic: &[u16],
        copies: &'a [u8],
        topology: &Topology,
    ) -> Self {
        let class_of =
            cluster.partitions.iter().map(|p| class_of_topic[p.topic as usize]).collect();
        let zones = (0..cluster.brokers.len()).map(|b| topology.zone_of_broker(b)).collect();
        Self { classes, class_of, copies, zones }
    }

    /// A leader's load is a follower's, under the rack rule, plus a rest that any leader may take.
    pub fn demands(&self, load: impl Fn(usize) -> Load) -> Vec<Demand> {
        let by_rf = |class: &Class| (vec![0u128; class.min_violations.len()], 0u128);
        let mut sums = self.classes.iter().map(by_rf).collect_vec();
        let partitions = self.class_of.iter().zip(self.copies).enumerate();
        for (index, (&class, &copies)) in partitions.filter(|(_, (_, copies))| **copies > 0) {
            let (Load { leader, follower }, sums) = (load(index), &mut sums[usize::from(class)]);
            sums.0[usize::from(copies)] += u128::from(follower);
            sums.1 += u128::from(leader - follower);
        }
        let mut demands = Vec::new();
        for (class, (by_rf, led)) in self.classes.iter().zip(sums) {
            let held = by_rf.into_iter().enumerate().filter(|&(_, load)| load > 0);
            demands
                .extend(held.map(|(rf, load)| class.replica_demand(load as f64, rf, &self.zones)));
            demands.extend((led > 0).then(|| class.leader_demand(led as f64)));
        }
        demands
    }
}
