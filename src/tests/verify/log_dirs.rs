//! Each rule on log directories is shown to fire.

use crate::{
    model::fixtures::{cluster, ids, sized, with_dirs},
    model::{
        cluster::{BrokerId, Cluster},
        dir_plan::{DirMove, DirPlan, Placement},
        request::{BrokerDir, Request},
    },
    plan::Plan,
    planner::{self, Control},
    verify::{Rule, batches, log_dirs},
};

/// Disks of 100. Broker 1 has 50 and 20 in its two, broker 2 has 40 in its first, and broker 3 has 50 and 0.
fn three_brokers() -> Cluster {
    let cluster = sized(cluster("aaa", &[&[1], &[1], &[2], &[3]]), &[50, 20, 40, 50]);
    with_dirs(cluster, &[100; 2], &[&[0], &[1], &[0], &[0]])
}

fn moved(partition: usize, broker: u32, from: u16) -> DirMove {
    DirMove { partition, broker: BrokerId(broker), from, to: 1 - from }
}

#[test]
fn a_damaged_plan_is_caught() {
    let cluster = three_brokers();
    let request = Request::default().with(|spec| {
        spec.remove_broker = vec![BrokerId(2)];
        spec.only_to = vec![BrokerId(3)];
        spec.remove_log_dir = vec![BrokerDir { broker: BrokerId(1), path: "/d1".into() }];
    });
    let good = planner::make(&cluster, &request, &Control::default()).unwrap();
    assert_eq!(good.dirs.moves, [moved(1, 1, 1)]);
    let broken = |damage: fn(&mut DirPlan)| {
        let mut plan: Plan = good.clone();
        damage(&mut plan.dirs);
        log_dirs::plan(&cluster, &request, &plan).first().map(|violation| violation.rule)
    };
    assert_eq!(broken(|_| {}), None);
    assert_eq!(broken(|dirs| dirs.new_replicas.clear()), Some(Rule::NamesNoLogDir));
    assert_eq!(broken(|dirs| dirs.new_replicas[0].dir = 0), Some(Rule::OverfillsDisk));
    assert_eq!(broken(|dirs| dirs.new_replicas[0].dir = 2), Some(Rule::NamesUnusableLogDir));
    assert_eq!(broken(|dirs| dirs.moves.clear()), Some(Rule::RequestSilentlyUnmet));
    assert_eq!(broken(|dirs| dirs.moves.push(moved(0, 1, 0))), Some(Rule::NamesUnusableLogDir));
    assert_eq!(broken(|dirs| dirs.moves.push(moved(3, 3, 0))), Some(Rule::NeedlessChange));
}

#[test]
fn a_volume_must_have_room_while_both_copies_exist() {
    let (cluster, request) = (three_brokers(), Request::default());
    let broken = |dirs: &DirPlan, lists: &[batches::Batch], moves: &[Vec<DirMove>]| {
        log_dirs::batches(&cluster, &request, dirs, lists, moves, None)
            .err()
            .map(|fault| fault.rule)
    };
    // t-2 takes the place of t-3 in the first directory of broker 3, which cannot hold both.
    let new = |partition, broker| Placement {
        partition,
        broker: BrokerId(broker),
        dir: u16::from(broker == 2),
    };
    let swap = DirPlan { new_replicas: vec![new(2, 3), new(3, 2)], moves: Vec::new() };
    let (two, three) = (ids(&[2]), ids(&[3]));
    let (leaves, arrives) = ((3, &two[..]), (2, &three[..]));
    assert_eq!(broken(&swap, &[vec![leaves], vec![arrives]], &[]), None);
    assert_eq!(broken(&swap, &[vec![arrives, leaves]], &[]), Some(batches::Rule::DiskOverfilled));

    let request = Request::default()
        .with(|spec| spec.max_disk_fill = Some(crate::model::units::Fraction(0.6)));
    let inside = DirPlan { new_replicas: Vec::new(), moves: vec![moved(1, 1, 1), moved(0, 1, 0)] };
    let check = |moves: &[Vec<DirMove>]| {
        log_dirs::batches(&cluster, &request, &inside, &[], moves, None).unwrap_err().rule
    };
    assert_eq!(check(std::slice::from_ref(&inside.moves)), batches::Rule::DiskOverfilled);
    assert_eq!(check(&[vec![inside.moves[0]]]), batches::Rule::WrongEnd);
}

#[test]
fn a_moving_log_grows_on_both_volumes() {
    // The 50 on broker 3 moves to an empty disk at 10 a second, less the writes.
    let inside = DirPlan { new_replicas: Vec::new(), moves: vec![moved(3, 3, 0)] };
    let broken = |other_bytes: [u64; 2], writes: u64| {
        let mut cluster = three_brokers();
        let dirs = cluster.brokers[2].log_dirs.iter_mut().flatten();
        dirs.zip(other_bytes).for_each(|(dir, bytes)| dir.other_bytes = bytes);
        let (moves, live) = (std::slice::from_ref(&inside.moves), Some((&[writes; 4][..], 10)));
        let checked = log_dirs::batches(&cluster, &Request::default(), &inside, &[], moves, live);
        checked.err().map(|fault| fault.subject)
    };
    assert_eq!(broken([0, 20], 2), None);
    assert_eq!(broken([0, 30], 2).unwrap(), "log directory 3:/d1");
    assert_eq!(broken([38, 0], 1), None);
    assert_eq!(broken([38, 0], 2).unwrap(), "log directory 3:/d0");
}
