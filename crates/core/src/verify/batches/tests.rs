//! Each rule is shown to fire, beside batches that differ only in keeping it.

use itertools::Itertools;

use super::{Rule, check};
use crate::{
    model::fixtures::{cluster, ids, sized},
    model::{
        cluster::{BrokerState, Cluster},
        request::Request,
        units::Fraction,
    },
};

type Lists<'a> = &'a [&'a [u32]];

fn broken(cluster: &Cluster, after: Lists, batches: &[&[(usize, &[u32])]]) -> Option<Rule> {
    let request = Request::default().with(|spec| spec.max_disk_fill = Some(Fraction(1.0)));
    let after = after.iter().map(|list| ids(list)).collect_vec();
    let owned = batches.iter().map(|b| b.iter().map(|(p, list)| (*p, ids(list))).collect_vec());
    let owned = owned.collect_vec();
    let batches = owned.iter().map(|b| b.iter().map(|(p, list)| (*p, &list[..])).collect());
    check(cluster, &request, &after, &batches.collect_vec()).err().map(|fault| fault.rule)
}

/// The first partition takes these lists in turn, and the last is its plan.
fn broken_on_path(cluster: &Cluster, path: Lists) -> Option<Rule> {
    let steps = path.iter().map(|&list| [(0, list)]).collect_vec();
    broken(cluster, &path[path.len() - 1..], &steps.iter().map(|step| &step[..]).collect_vec())
}

#[test]
fn a_partition_keeps_its_replicas_and_racks_on_the_way() {
    let cluster = cluster("abcbcaa", &[&[1, 2, 3]]);
    let cases: [(Lists, _); 6] = [
        (&[&[1, 4, 3], &[1, 4, 5]], None),
        (&[&[1, 4, 2], &[1, 4, 5]], Some(Rule::FewerRacks)),
        (&[&[1, 4, 5]], Some(Rule::SeveralCopies)),
        (&[&[7, 2, 3], &[6, 2, 3]], Some(Rule::StrayCopy)),
        (&[&[2, 3], &[6, 2, 3]], Some(Rule::FewerReplicas)),
        (&[&[1, 2, 3, 3], &[6, 2, 3]], Some(Rule::RejectedList)),
    ];
    for (path, rule) in cases {
        assert_eq!(broken_on_path(&cluster, path), rule, "{path:?}");
    }
}

#[test]
fn zones_count_as_well_as_racks() {
    let mut cluster = cluster("abcd", &[&[1, 2]]);
    let path: Lists = &[&[1, 3], &[3, 4]];
    assert_eq!(broken_on_path(&cluster, path), None);
    for (broker, zone) in cluster.brokers.iter_mut().zip(["x", "y", "x", "y"]) {
        broker.zone = Some(zone.into());
    }
    assert_eq!(broken_on_path(&cluster, path), Some(Rule::FewerRacks));
}

#[test]
fn dead_replicas_must_all_go_in_the_first_step() {
    let mut cluster = cluster("aaaaa", &[&[1, 2, 3]]);
    cluster.brokers[1..3].iter_mut().for_each(|broker| broker.state = BrokerState::Down);
    assert_eq!(broken_on_path(&cluster, &[&[1, 4, 5]]), None);
    assert_eq!(broken_on_path(&cluster, &[&[1, 4, 3], &[1, 4, 5]]), Some(Rule::RejectedList));
}

#[test]
fn in_sync_replicas_outlast_lagging_ones() {
    let mut cluster = cluster("aaaaa", &[&[1, 2, 3]]);
    cluster.partitions[0].isr = Some(ids(&[1, 2]));
    assert_eq!(broken_on_path(&cluster, &[&[1, 2, 4], &[1, 4, 5]]), None);
    assert_eq!(broken_on_path(&cluster, &[&[1, 4, 3], &[1, 4, 5]]), Some(Rule::InSyncDroppedFirst));
    assert_eq!(broken_on_path(&cluster, &[&[1, 3], &[1, 4]]), Some(Rule::FewerInSync));
}

#[test]
fn batches_hold_each_partition_once_and_add_up_to_the_plan() {
    let cluster = cluster("aaa", &[&[1], &[1]]);
    let after: Lists = &[&[2], &[3]];
    let (first, second) = ((0, after[0]), (1, after[1]));
    assert_eq!(broken(&cluster, after, &[&[first, second]]), None);
    assert_eq!(broken(&cluster, after, &[&[first]]), Some(Rule::WrongEnd));
    assert_eq!(broken(&cluster, after, &[&[first, second, first]]), Some(Rule::ListedTwice));
    assert_eq!(broken(&cluster, after, &[&[first, second], &[]]), Some(Rule::BatchSize));
    assert_eq!(broken(&cluster, after, &[&[first; 10_001]]), Some(Rule::BatchSize));
}

#[test]
fn a_full_broker_receives_only_after_the_batch_in_which_it_sheds() {
    let after: Lists = &[&[2], &[1]];
    let (shed, receive) = ((0, after[0]), (1, after[1]));
    // At 60 the broker starts on its limit, and at 5 it is above it from start to end.
    for capacity in [60, 5] {
        let mut cluster = sized(cluster("aa", &[&[1], &[2]]), &[60, 10]);
        cluster.brokers[0].capacity_bytes = Some(capacity);
        assert_eq!(broken(&cluster, after, &[&[shed], &[receive]]), None);
        assert_eq!(broken(&cluster, after, &[&[shed, receive]]), Some(Rule::DiskOverfilled));
    }
}

#[test]
fn a_dropped_replica_frees_only_its_own_size() {
    let mut cluster = sized(cluster("aaa", &[&[2, 1], &[2], &[1]]), &[60, 30, 30]);
    cluster.brokers[0].capacity_bytes = Some(50);
    let after: Lists = &[&[2, 3], &[1], &[3]];
    let batches: &[&[(usize, &[u32])]] = &[&[(0, after[0])], &[(1, after[1])], &[(2, after[2])]];
    assert_eq!(broken(&cluster, after, batches), None);
    cluster.partitions[0].replica_bytes = Some([60, 10].into());
    assert_eq!(broken(&cluster, after, batches), Some(Rule::DiskOverfilled));
}
