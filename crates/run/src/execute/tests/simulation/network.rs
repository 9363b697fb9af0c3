//! How the simulated cluster's logs grow and its copies advance as time passes.

use std::time::Duration;

use itertools::Itertools;

use super::Kafka;
use crate::{
    formats::throttle_settings::{Entity, LISTS, RATES, RECEIVING, SENDING},
    model::cluster::BrokerId,
};

/// How long a new replica takes to start fetching.
const START_DELAY: Duration = Duration::from_millis(500);

impl Kafka {
    /// The rate to which one side of a replica's traffic is throttled.
    fn throttle(&self, index: usize, broker: BrokerId, side: usize) -> Option<f64> {
        let partition = &self.cluster.partitions[index];
        let topic = Entity::Topic(self.cluster.topic_of(partition).name.clone());
        let item = format!("{}:{broker}", partition.number);
        self.configs.get(&topic)?.get(LISTS[side])?.split(',').find(|&i| i == item || i == "*")?;
        let own = self.configs.get(&Entity::Broker(broker)).and_then(|own| own.get(RATES[side]));
        own.or(self.default_rates.get(RATES[side]))?.parse().ok()
    }

    fn link(&self, broker: BrokerId, side: usize) -> usize {
        2 * self.cluster.broker_index(broker).unwrap() + side
    }

    /// By link: the live writes to listed replicas, which Kafka counts against the throttle.
    fn throttled_writes(&self) -> Vec<f64> {
        let mut by_link = vec![0.0; 2 * self.cluster.brokers.len()];
        for (&index, &rate) in &self.writes {
            let partition = &self.cluster.partitions[index];
            let Some(leader) = partition.leader.flatten() else { continue };
            for &follower in partition.replicas.iter().filter(|&&id| id != leader && self.is_up(id))
            {
                for (broker, side) in [(leader, SENDING), (follower, RECEIVING)] {
                    if self.throttle(index, broker, side).is_some() {
                        by_link[self.link(broker, side)] += rate as f64;
                    }
                }
            }
        }
        by_link
    }

    /// The rate at which each copy gains on its leader. Each link shares what the writes leave of its
    /// throttle equally, and passes on what a copy cannot use.
    fn copy_rates(&self, time: Duration) -> Vec<(usize, f64)> {
        let writes = self.throttled_writes();
        let (mut flows, mut unused) = (Vec::new(), vec![0.0; writes.len()]);
        for (&index, copy) in &self.copies {
            let partition = &self.cluster.partitions[index];
            let adding = &partition.moving.as_ref().unwrap().adding;
            let Some(leader) = partition.leader.flatten() else { continue };
            if adding.iter().all(|&id| self.is_up(id))
                && self.now + time >= copy.began + START_DELAY
            {
                let links = [(leader, SENDING), (adding[0], RECEIVING)].map(|(broker, side)| {
                    let (throttle, link) =
                        (self.throttle(index, broker, side), self.link(broker, side));
                    assert!(
                        throttle.is_some() || self.faults.loses_throttles,
                        "{index} is unthrottled"
                    );
                    unused[link] = (throttle.unwrap_or(1e8) - writes[link]).min(self.network_limit);
                    link
                });
                flows.push((index, links, 0.0));
            }
        }
        for _ in 0..3 {
            let is_open =
                |links: &[usize; 2], unused: &[f64]| links.iter().all(|&l| unused[l] > 1.0);
            let (before, mut sharing) = (unused.clone(), vec![0.0; unused.len()]);
            let open = flows.iter_mut().filter(|flow| is_open(&flow.1, &before)).collect_vec();
            open.iter().flat_map(|flow| flow.1).for_each(|link| sharing[link] += 1.0);
            for (_, links, rate) in open {
                let more = links
                    .map(|link| before[link] / sharing[link])
                    .into_iter()
                    .fold(f64::MAX, f64::min);
                *rate += more;
                links.iter().for_each(|&link| unused[link] -= more);
            }
        }
        flows.into_iter().map(|(index, _, rate)| (index, rate)).collect()
    }

    pub(super) fn pass(&mut self, time: Duration) {
        let rates = self.copy_rates(time);
        self.now += time;
        self.clock.set(self.now);
        if let Some(heartbeat) = self.process.heartbeat.clone() {
            self.records.0.insert(heartbeat, self.now.as_secs());
        }
        self.undeleted.retain(|log| log.2 > self.now);
        let growth = |rate: u64| (rate as f64 * time.as_secs_f64()) as u64;
        for (&index, &rate) in &self.writes {
            self.cluster.partitions[index]
                .size_bytes
                .iter_mut()
                .for_each(|size| *size += growth(rate));
        }
        if self.faults.copies_stall {
            return;
        }
        self.dirs.pass(&self.cluster, &self.configs, time, self.now);
        for (index, rate) in rates.into_iter().filter(|&(_, rate)| rate > 0.0) {
            let copy = self.copies.get_mut(&index).unwrap();
            copy.bytes += rate * time.min(self.now - copy.began - START_DELAY).as_secs_f64();
            copy.bytes += self.writes.get(&index).map_or(0, |&rate| growth(rate)) as f64;
            if copy.bytes >= self.cluster.partitions[index].size_bytes.unwrap_or(0) as f64 {
                self.end_move(index);
            }
        }
    }
}
