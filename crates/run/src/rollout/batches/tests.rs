use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::Itertools;

use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster, Move, Replicas},
        request::Request,
        units::{BytesPerSec, Fraction},
    },
    rollout::{
        NoSafeOrder, Rollout, Settings,
        fixtures::{GB, cluster, ids, rollout, sized},
        steps::Step,
    },
};

/// For each batch, its partitions and their lists.
fn batches(rollout: &Rollout) -> Vec<Vec<(usize, Vec<u32>)>> {
    let plain = |list: &Replicas| list.iter().map(|broker| broker.0).collect();
    rollout
        .steps
        .iter()
        .map(|steps| steps.iter().map(|s| (s.partition, plain(&s.to))).collect())
        .collect()
}

fn path(cluster: &Cluster, end: &[u32]) -> Vec<Vec<u32>> {
    let rollout = rollout(cluster, &[end], &Settings::default());
    batches(&rollout).into_iter().flatten().map(|(_, list)| list).collect()
}

fn to_the_brim() -> Request {
    Request::default().with(|spec| spec.max_disk_fill = Some(Fraction(1.0)))
}

#[test]
fn each_new_replica_replaces_the_one_in_its_own_rack() {
    let steps = path(&cluster("abcbca", &[&[1, 2, 3]]), &[4, 5, 6]);
    assert_eq!(steps, [[1, 4, 3], [1, 4, 5], [4, 5, 6]]);
}

#[test]
fn dead_replicas_are_replaced_together() {
    let mut cluster = cluster("abcabc", &[&[1, 2, 3]]);
    cluster.brokers[1].state = BrokerState::Down;
    cluster.brokers[2].state = BrokerState::Fenced;
    assert_eq!(path(&cluster, &[4, 5, 6]), [[1, 5, 6], [4, 5, 6]]);
}

#[test]
fn a_lagging_replica_goes_before_an_in_sync_one() {
    let mut cluster = cluster("aaaaa", &[&[1, 2, 3]]);
    cluster.partitions[0].isr = Some(ids(&[1, 2]));
    assert_eq!(path(&cluster, &[1, 4, 5]), [[1, 2, 4], [1, 4, 5]]);
}

#[test]
fn dead_replicas_come_first_and_alone_then_racks_then_drains_then_balance() {
    let mut cluster = cluster("aabbbb", &[&[1, 3], &[1, 4], &[1, 2], &[1, 5], &[1, 3]]);
    cluster.brokers[4].state = BrokerState::Down;
    let request = Request::default().with(|spec| spec.remove_broker = ids(&[4, 5]).to_vec());
    let after = [[1, 6], [1, 6], [1, 6], [1, 6], [2, 3]].map(|list| ids(&list));
    let one_each = Settings { batch_size: Some(1), ..Settings::default() };
    let rollout = Rollout::new(&cluster, &request, &after, &Default::default(), &one_each).unwrap();
    let order =
        batches(&rollout).iter().map(|b| b.iter().map(|step| step.0).collect_vec()).collect_vec();
    assert_eq!(order, [vec![3], vec![2, 4], vec![1], vec![0]]);
}

#[test]
fn one_huge_topic_stays_within_kafkas_limits() {
    let (start, end): (&[u32], &[u32]) = (&[1, 2, 3], &[1, 2, 4]);
    let cluster = cluster("aaaa", &vec![start; 15_000]);
    let after = [vec![end; 4_000], vec![&[2, 1, 3][..]; 11_000]].concat();
    let rollout =
        rollout(&cluster, &after, &Settings { batch_size: Some(10_000), ..Settings::default() });
    for steps in &rollout.steps {
        let copies = steps.iter().filter(|step| step.copies());
        let list =
            copies.flat_map(|s| s.from.iter().map(|b| format!("{}:{b}", s.partition))).join(",");
        assert!(steps.len() <= 10_000 && list.len() <= 32_767);
    }
    assert_eq!(rollout.steps.len(), 3 + 2);
}

#[test]
fn space_is_kept_for_the_copy_that_frees_a_neighbour() {
    // Broker 1 has room for one copy. Taking the small one from 3 first would leave 1 and 2 each
    // waiting for the other.
    let mut cluster = sized(cluster("aaa", &[&[1], &[2], &[3]]), &[60 * GB, 40 * GB, 10 * GB]);
    cluster.brokers[0].capacity_bytes = Some(100 * GB);
    cluster.brokers[1].capacity_bytes = Some(60 * GB);
    let after = [ids(&[2]), ids(&[1]), ids(&[1])];
    let rollout =
        Rollout::new(&cluster, &to_the_brim(), &after, &Default::default(), &Settings::default())
            .unwrap();
    assert_eq!(batches(&rollout), [[(1, vec![1])], [(0, vec![2])], [(2, vec![1])]]);
    assert_eq!(rollout.peak_bytes, Some(vec![100 * GB, 60 * GB, 10 * GB]));
}

#[test]
fn a_swap_between_full_disks_names_the_blocking_broker() {
    let mut cluster = sized(cluster("aa", &[&[1], &[2]]), &[60 * GB, 50 * GB]);
    cluster.brokers[0].capacity_bytes = Some(70 * GB);
    cluster.brokers[1].capacity_bytes = Some(100 * GB);
    let error = Rollout::new(
        &cluster,
        &to_the_brim(),
        &[ids(&[2]), ids(&[1])],
        &Default::default(),
        &Settings::default(),
    )
    .unwrap_err();
    assert!(error.is::<NoSafeOrder>());
    assert!(
        error.to_string().contains("broker 2 blocks them. It lacks 10.0 GB to take t-0"),
        "{error}"
    );
}

fn random_list(random: &mut Rng, brokers: &[u32], most: usize) -> Replicas {
    let mut brokers = brokers.to_vec();
    random.shuffle(&mut brokers);
    ids(&brokers[..random.usize(1..=most.min(brokers.len()))])
}

fn bytes_on(cluster: &Cluster, lists: &[Replicas], broker: BrokerId) -> u64 {
    let held = cluster.partitions.iter().zip(lists).filter(|(_, list)| list.contains(&broker));
    held.map(|(partition, _)| partition.size_bytes.unwrap()).sum()
}

/// Disks just large enough for the start and the end, and a little more.
fn tighten(cluster: &mut Cluster, after: &[Replicas], random: &mut Rng, slack: u64) {
    for index in 0..cluster.brokers.len() {
        let id = cluster.brokers[index].id;
        let most = bytes_on(cluster, &cluster.assignment(), id).max(bytes_on(cluster, after, id));
        cluster.brokers[index].capacity_bytes = Some(most + random.u64(0..=slack));
    }
}

/// Replays the batches against the rules, with none of the packer's code.
fn assert_safe(
    cluster: &Cluster,
    after: &[Replicas],
    rollout: &Rollout,
    batch_size: usize,
    seed: u64,
) {
    let is_up = |id: &BrokerId| cluster.broker(*id).unwrap().state.is_up();
    let racks = |list: &[BrokerId]| {
        list.iter()
            .filter(|id| is_up(id))
            .map(|&id| &cluster.broker(id).unwrap().rack)
            .unique()
            .count()
    };
    let mut now = cluster.assignment();
    let mut peak = cluster.brokers.iter().map(|b| bytes_on(cluster, &now, b.id)).collect_vec();
    for steps in &rollout.steps {
        assert!(
            !steps.is_empty() && steps.iter().map(|step| step.partition).all_unique(),
            "seed {seed}"
        );
        let (mut during, mut received) = (now.clone(), Vec::new());
        for step in steps {
            let (partition, old, new, end) = (
                &cluster.partitions[step.partition],
                &now[step.partition],
                &step.to,
                &after[step.partition],
            );
            let added = new.iter().filter(|id| !old.contains(id)).copied().collect_vec();
            let dead = old.iter().filter(|id| !is_up(id)).count();
            assert!(new.iter().all(is_up) && new.iter().all_unique(), "seed {seed}");
            assert!(
                added.len() <= dead.max(1) && added.iter().all(|id| end.contains(id)),
                "seed {seed}"
            );
            assert!(new.len() >= partition.replicas.len().min(end.len()), "seed {seed}");
            assert!(racks(new) >= racks(&partition.replicas).min(racks(end)), "seed {seed}");
            let lags = |id: &BrokerId| partition.replicas.contains(id) && partition.is_lagging(*id);
            let drops_in_sync = old.iter().any(|id| !new.contains(id) && !lags(id));
            assert!(
                !(drops_in_sync && new.iter().any(|id| lags(id) && !end.contains(id))),
                "seed {seed}"
            );
            during[step.partition].extend(added.iter().copied());
            received.extend(added);
        }
        assert!(
            received.iter().counts().values().all(|&copies| copies <= batch_size),
            "seed {seed}"
        );
        for (broker, peak) in cluster.brokers.iter().zip(&mut peak) {
            *peak = bytes_on(cluster, &during, broker.id).max(*peak);
            assert!(*peak <= broker.capacity_bytes.unwrap(), "seed {seed}");
        }
        steps.iter().for_each(|step| now[step.partition].clone_from(&step.to));
    }
    assert_eq!(now, after, "seed {seed}");
    assert_eq!(rollout.peak_bytes, Some(peak), "seed {seed}");
}

/// `None` if the disks leave no safe order. Any other failure is the checker's.
fn unless_blocked(
    cluster: &Cluster,
    after: &[Replicas],
    settings: &Settings,
    seed: u64,
) -> Option<Rollout> {
    let rollout = Rollout::new(cluster, &to_the_brim(), after, &Default::default(), settings);
    rollout.inspect_err(|error| assert!(error.is::<NoSafeOrder>(), "seed {seed}: {error}")).ok()
}

#[test]
fn batches_of_random_plans_keep_every_rule() {
    let mut ordered = 0;
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let racks: String = (0..random.usize(4..10)).map(|_| random.char('a'..='d')).collect();
        let all = (1..=racks.len() as u32).collect_vec();
        let live = &all[random.usize(0..=2)..];
        let lists = (0..random.usize(1..25))
            .map(|_| random_list(random, &all, 5).iter().map(|b| b.0).collect_vec())
            .collect_vec();
        let sizes = lists.iter().map(|_| random.u64(0..100)).collect_vec();
        let mut cluster =
            sized(cluster(&racks, &lists.iter().map(Vec::as_slice).collect_vec()), &sizes);
        cluster.brokers[..all.len() - live.len()]
            .iter_mut()
            .for_each(|b| b.state = BrokerState::Down);
        for isr in cluster.partitions.iter_mut().filter_map(|partition| partition.isr.as_mut()) {
            isr.retain(|broker| live.contains(&broker.0) && random.u8(..) > 40);
        }
        let after = lists.iter().map(|_| random_list(random, live, 5)).collect_vec();
        tighten(&mut cluster, &after, random, 200);
        let batch_size = random.u32(1..4);
        let settings = Settings { batch_size: Some(batch_size), ..Settings::default() };
        if let Some(rollout) = unless_blocked(&cluster, &after, &settings, seed) {
            assert_safe(&cluster, &after, &rollout, batch_size as usize, seed);
            ordered += 1;
        }

        // With the rarer kinds of input, the built-in checker is the judge.
        for broker in &mut cluster.brokers {
            broker.zone =
                broker.rack.as_deref().map(|rack| if rack < "c" { "x" } else { "y" }.into());
            if random.u8(..) < 20 {
                (broker.rack, broker.zone) = (None, None);
            }
            if !broker.state.is_up() && random.bool() {
                broker.state = BrokerState::Cordoned;
            }
        }
        for partition in &mut cluster.partitions {
            let most = partition.size_bytes.unwrap();
            partition.replica_bytes =
                Some(partition.replicas.iter().map(|_| random.u64(..=most)).collect());
            if partition.replicas.len() > 2 && random.u8(..) < 30 {
                let (adding, removing) = (&partition.replicas[..1], &partition.replicas[2..]);
                let moving =
                    Move { adding: adding.into(), removing: removing.into(), ..Move::default() };
                partition.moving = Some(Box::new(moving));
            }
        }
        let timed = Settings {
            throttle: Some(BytesPerSec(1)),
            batch_time: Some(random.u64(1..300)),
            ..settings
        };
        ordered += usize::from(unless_blocked(&cluster, &after, &timed, seed).is_some());
    }
    assert!(ordered > 3800, "only {ordered} plans found an order");
}

/// Tries every order of moves of single replicas.
fn an_order_exists(cluster: &Cluster, after: &[Replicas]) -> bool {
    let (mut seen, mut open) = (BTreeSet::new(), vec![cluster.assignment()]);
    while let Some(now) = open.pop() {
        for (index, to) in after.iter().enumerate().filter(|&(index, to)| now[index] != *to) {
            let needed =
                bytes_on(cluster, &now, to[0]) + cluster.partitions[index].size_bytes.unwrap();
            let mut next = now.clone();
            next[index].clone_from(to);
            if Some(needed) <= cluster.broker(to[0]).unwrap().capacity_bytes
                && seen.insert(next.clone())
            {
                open.push(next);
            }
        }
        if now == after {
            return true;
        }
    }
    false
}

#[test]
fn on_tiny_full_clusters_an_order_is_found_exactly_when_there_is_one() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..500 {
        let random = &mut Rng::with_seed(seed);
        let starts = (0..7).map(|_| [random.u32(1..=3)]).collect_vec();
        let sizes = starts.iter().map(|_| random.u64(1..100)).collect_vec();
        let mut cluster =
            sized(cluster("aaa", &starts.iter().map(|list| &list[..]).collect_vec()), &sizes);
        let after = starts.iter().map(|_| ids(&[random.u32(1..=3)])).collect_vec();
        tighten(&mut cluster, &after, random, 30);
        let found = unless_blocked(&cluster, &after, &Settings::default(), seed);
        assert_eq!(found.is_some(), an_order_exists(&cluster, &after), "seed {seed}");
        outcomes.insert(found.is_some());
    }
    assert_eq!(outcomes.len(), 2);
}

/// Four old brokers give partitions of sizes over four decades to three new ones.
fn heavy_tailed(seed: u64) -> (Cluster, Vec<Replicas>) {
    let random = &mut Rng::with_seed(seed);
    let starts = (0..600).map(|_| [random.u32(1..=4)]).collect_vec();
    let sizes =
        starts.iter().map(|_| (100.0 * GB as f64 / 1e4f64.powf(random.f64())) as u64).collect_vec();
    let cluster =
        sized(cluster("aaaaaaa", &starts.iter().map(|list| &list[..]).collect_vec()), &sizes);
    (cluster, starts.iter().map(|_| ids(&[random.u32(5..=7)])).collect())
}

/// The bytes that the busiest broker sends or receives in these single-replica steps.
fn busiest<'a>(cluster: &Cluster, steps: impl IntoIterator<Item = &'a Step>) -> u64 {
    let ends = steps.into_iter().flat_map(|step| {
        [step.from[0], step.to[0]]
            .map(|broker| (broker, cluster.partitions[step.partition].size_bytes.unwrap()))
    });
    ends.into_grouping_map().sum().into_values().max().unwrap()
}

#[test]
fn batches_take_little_longer_than_the_busiest_broker_needs() {
    for seed in 0..20 {
        let (cluster, after) = heavy_tailed(seed);
        let rollout = Rollout::new(
            &cluster,
            &Request::default(),
            &after,
            &Default::default(),
            &Settings::default(),
        )
        .unwrap();
        let in_turn: u64 = rollout.steps.iter().map(|steps| busiest(&cluster, steps)).sum();
        let overhead = in_turn as f64 / busiest(&cluster, rollout.steps.iter().flatten()) as f64;
        assert!(overhead <= 1.1, "seed {seed}: {overhead}");
    }
}

#[test]
fn only_a_single_larger_partition_takes_a_batch_past_its_time() {
    // A partition of 100 GB takes over 1,000 s, and live writes take part of the throttle.
    let (cluster, after) = heavy_tailed(0);
    for limit in [300, 2000] {
        let settings = Settings {
            throttle: Some(BytesPerSec(100_000_000)),
            write_rate: Some(BytesPerSec(200_000_000)),
            batch_time: Some(limit),
            ..Settings::default()
        };
        let rollout =
            Rollout::new(&cluster, &Request::default(), &after, &Default::default(), &settings)
                .unwrap();
        let timed = rollout.steps.iter().zip(&rollout.advice.batch_seconds);
        let long = timed.filter(|(_, seconds)| seconds.unwrap() > limit).collect_vec();
        assert_eq!(long.is_empty(), limit == 2000);
        for (steps, _) in long {
            let largest = steps.iter().map(|step| busiest(&cluster, [step])).max();
            assert_eq!(Some(busiest(&cluster, steps)), largest);
        }
    }
}

#[test]
fn a_broker_above_the_limit_takes_a_small_partition_once_it_has_shed_a_large_one() {
    // Broker 1 stays above its limit. It must take t-2 before broker 3 has room for t-1.
    let mut cluster = sized(cluster("aaa", &[&[1], &[1], &[3], &[1]]), &[10, 30, 5, 100]);
    cluster.brokers[0].capacity_bytes = Some(100);
    cluster.brokers[2].capacity_bytes = Some(30);
    let after = [[2], [3], [1], [1]].map(|list| ids(&list));
    let rollout =
        Rollout::new(&cluster, &to_the_brim(), &after, &Default::default(), &Settings::default())
            .unwrap();
    assert_eq!(batches(&rollout), [[(0, vec![2])], [(2, vec![1])], [(1, vec![3])]]);
    assert_eq!(rollout.peak_bytes.unwrap()[0], 140);
}
