//! Random plans on nearly full disks, with timeouts, readings that are behind, restarts and kills.

use fastrand::Rng;

use super::*;
use crate::model::units::Fraction;

fn random_list(random: &mut Rng, brokers: u32) -> Replicas {
    let mut all = (1..=brokers).collect_vec();
    random.shuffle(&mut all);
    ids(&all[..random.usize(2..=3)])
}

fn bytes_on(cluster: &Cluster, lists: &[Replicas], broker: BrokerId) -> u64 {
    let held = cluster.partitions.iter().zip(lists).filter(|(_, list)| list.contains(&broker));
    held.map(|(partition, _)| partition.size_bytes.unwrap()).sum()
}

/// `None` if the disks leave no safe order.
fn random_site(random: &mut Rng) -> Option<(Site, Vec<Replicas>)> {
    let racks: String = (0..random.usize(4..8)).map(|_| random.char('a'..='c')).collect();
    let count = random.usize(1..12);
    let [start, end] =
        [(); 2].map(|()| (0..count).map(|_| random_list(random, racks.len() as u32)).collect_vec());
    let plain = start.iter().map(|list| list.iter().map(|id| id.0).collect_vec()).collect_vec();
    let sizes = (0..count).map(|_| random.u64(1..GB / 2)).collect_vec();
    let mut cluster =
        sized(cluster(&racks, &plain.iter().map(Vec::as_slice).collect_vec()), &sizes);
    for index in 0..racks.len() {
        let [first, last] =
            [&start, &end].map(|lists| bytes_on(&cluster, lists, cluster.brokers[index].id));
        // Some brokers start above their limit.
        let needed = if random.u8(..) < 64 { last } else { first.max(last) };
        cluster.brokers[index].capacity_bytes = Some(needed + random.u64(1..GB));
    }
    let request = Request::default().with(|spec| spec.max_disk_fill = Some(Fraction(1.0)));
    let settings = Settings { batch_size: Some(random.u32(1..4)), ..one_at_a_time() };
    Some((Site::plan(cluster, &request, &end, &settings, &[]).ok()?.with_earlier_throttles(), end))
}

#[test]
fn every_rule_holds_whatever_the_order_of_events() {
    let mut compared = 0;
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let Some((mut site, end)) = random_site(random) else { continue };
        let (before, configs) = (site.kafka.cluster.clone(), site.kafka.configs.clone());
        (site.kafka.faults.flakiness, site.kafka.faults.random) = (random.u8(..6), random.fork());
        let (broker, stops_at) = (random.u32(1..=4), seconds(random.u64(..60)));
        let outage = stops_at..stops_at + seconds(random.u64(..40));
        site.kafka.meanwhile = Some(Box::new(move |kafka| match outage.contains(&kafka.now) {
            true => kafka.stop_broker(broker),
            false => kafka.start_broker(broker),
        }));

        let mut outcome = None;
        for attempt in 0..20 {
            site.kafka.faults.calls_left = (attempt < 3).then(|| random.usize(..200));
            if outcome.insert(site.apply(&run())).result == Ending::Done {
                break;
            }
            // The operator takes a minute, by when dropped replicas are deleted.
            site.kafka.faults.calls_left = None;
            site.wait(seconds(61));
        }
        let story = || format!("seed {seed}:\n{}", site.said());
        assert_eq!(outcome.unwrap().result, Ending::Done, "{}", story());
        assert_eq!(site.kafka.cluster.assignment(), end, "{}", story());
        assert_eq!(site.kafka.configs, configs, "{}", story());

        let racks = |list: &Replicas| {
            list.iter().map(|&id| &before.broker(id).unwrap().rack).unique().count()
        };
        for (index, list) in &site.kafka.seen.lists {
            let (start, end) = (&before.partitions[*index].replicas, &end[*index]);
            assert!(racks(list) >= racks(start).min(racks(end)), "{}", story());
            assert!(list.len() >= start.len().min(end.len()), "{}", story());
        }
        for (&id, &peak) in &site.kafka.seen.peak_bytes {
            let began = bytes_on(&before, &before.assignment(), id);
            let limit = before.broker(id).unwrap().capacity_bytes.unwrap();
            assert!(peak <= limit.max(began), "broker {id} held {peak} of {limit}; {}", story());
        }
        compared += 1;
    }
    assert!(compared > 200, "only {compared} plans had a safe order");
}
