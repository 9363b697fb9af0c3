//! When a disk will be full, if writes go on as they are and retention deletes as it is set to.

use itertools::Itertools;

use super::cluster::{BrokerId, Cluster, DirIndex, Partition, Topic};

/// Rates are peaks, so a log that holds a third of its retention's worth of them may be steady.
const PEAK_OVER_MEAN: f64 = 3.0;

/// A broker, or with `dir` the volume under one of its log directories.
#[derive(Clone, Copy)]
pub struct Disk {
    pub broker: BrokerId,
    pub dir: Option<DirIndex>,
}

#[derive(Clone, Debug)]
pub struct Filling {
    pub seconds: u64,
    /// Whether that counts writes to topics whose retention is unknown, as if it deleted nothing.
    pub is_worst_case: bool,
    /// The topic that adds most until then.
    pub topic: String,
}

/// One log's growth, in bytes a second, and how long that lasts.
struct Growth {
    topic: u32,
    rate: f64,
    seconds: f64,
    is_known: bool,
}

impl Disk {
    pub fn holds(self, cluster: &Cluster, partition: &Partition) -> bool {
        let is_on_volume = |dir| {
            let (broker, own) = (cluster.broker(self.broker)?, partition.dir_on(self.broker)?);
            Some(broker.volume_of(own) == broker.volume_of(dir))
        };
        partition.replicas.contains(&self.broker)
            && self.dir.is_none_or(|dir| is_on_volume(dir) == Some(true))
    }
}

/// The growing logs of one cluster.
pub struct Forecast<'a> {
    cluster: &'a Cluster,
    /// By broker position.
    growing: Vec<Vec<(usize, Growth)>>,
}

impl<'a> Forecast<'a> {
    /// A log whose settings do not show what is deleted counts only if `assumes_worst` of it.
    pub fn new(cluster: &'a Cluster, assumes_worst: impl Fn(BrokerId, &Topic) -> bool) -> Self {
        let positions = cluster.broker_positions();
        let mut growing = cluster.brokers.iter().map(|_| Vec::new()).collect_vec();
        for (index, partition) in cluster.partitions.iter().enumerate() {
            let topic = cluster.topic_of(partition);
            for &id in &partition.replicas {
                let growth = Growth::of(topic, partition, id);
                let counted = growth.filter(|growth| growth.is_known || assumes_worst(id, topic));
                growing[positions.of(id)].extend(counted.map(|growth| (index, growth)));
            }
        }
        Self { cluster, growing }
    }

    /// `None` if the disk's logs stop growing before they have taken `free_bytes`.
    pub fn filling(&self, disk: Disk, free_bytes: f64) -> Option<Filling> {
        let cluster = self.cluster;
        let logs = self.growing[cluster.broker_index(disk.broker)?].iter();
        let logs = logs.filter(|(index, _)| disk.holds(cluster, &cluster.partitions[*index]));
        let logs = logs.map(|log| &log.1).sorted_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let logs = logs.collect_vec();
        let (mut rate, mut free) =
            (logs.iter().map(|log| log.rate).sum::<f64>(), free_bytes.max(0.0));
        let seconds = logs.iter().find_map(|log| {
            let seconds = free / rate;
            (free, rate) = (free - log.rate * log.seconds, rate - log.rate);
            (seconds <= log.seconds).then_some(seconds)
        })?;
        let added =
            logs.iter().map(|log| (log.topic, log.rate * log.seconds.min(seconds.max(1.0))));
        let by_topic = added.into_grouping_map().sum().into_iter();
        let (topic, _) = by_topic.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))?;
        Some(Filling {
            seconds: seconds as u64,
            is_worst_case: logs.iter().any(|log| !log.is_known),
            topic: cluster.topics[topic as usize].name.clone(),
        })
    }
}

/// How many bytes a second a replica gains just now, less what its retention deletes.
pub fn growth_rate(topic: &Topic, partition: &Partition, broker: BrokerId) -> u64 {
    Growth::of(topic, partition, broker).map_or(0, |growth| growth.rate as u64)
}

impl Growth {
    /// `None` for a log that is idle, or as large as its retention lets it get.
    fn of(topic: &Topic, partition: &Partition, broker: BrokerId) -> Option<Self> {
        let writes = partition.write_bytes_per_sec.filter(|&rate| rate > 0)? as f64;
        let writes = writes * topic.clients.mean()[0];
        let (size, retention) = (partition.size_on(broker)? as f64, topic.retention);
        let limit =
            |limit: Option<i64>| limit.filter(|&n| n >= 0).map_or(f64::INFINITY, |n| n as f64);
        let kept_seconds = limit(retention.ms) / 1000.0;
        // Compaction and uploads free space at a pace that no setting tells.
        let is_known = retention.ms.is_some() && !retention.compacted && !topic.tiered;
        let most = limit(retention.bytes).min(writes * kept_seconds);
        // What is there now is taken to have been written evenly, and so to be deleted evenly.
        let rate = writes - size / kept_seconds;
        let grows = size < most && PEAK_OVER_MEAN * size < writes * kept_seconds;
        grows.then(|| Self {
            topic: partition.topic,
            rate,
            seconds: (most - size) / rate,
            is_known,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{cluster::Retention, fixtures::*};

    const DAY_MS: i64 = 86_400_000;

    /// Two logs of 1 GB that each take 1 MB/s, on a disk with 20 GB free.
    fn filling(ms: Option<i64>, bytes: Option<i64>, assumes_worst: bool) -> Option<(u64, bool)> {
        let mut cluster = sized(cluster("a", &[&[1], &[1]]), &[GB]);
        cluster.partitions.iter_mut().for_each(|p| p.write_bytes_per_sec = Some(1_000_000));
        cluster.topics[0].retention = Retention { ms, bytes, compacted: false };
        let disk = Disk { broker: BrokerId(1), dir: None };
        let forecast = Forecast::new(&cluster, |_, _| assumes_worst);
        forecast.filling(disk, 20e9).map(|found| (found.seconds, found.is_worst_case))
    }

    #[test]
    fn retention_slows_or_stops_the_filling() {
        assert_eq!(filling(Some(-1), Some(-1), false), Some((10_000, false)));
        assert_eq!(filling(Some(DAY_MS), None, false), Some((10_117, false)));
        assert_eq!(filling(Some(DAY_MS / 24), None, false), None);
        assert_eq!(filling(Some(-1), Some(10 * GB as i64), false), None);
        assert_eq!(filling(Some(-1), Some(12 * GB as i64), false), Some((10_000, false)));
    }

    #[test]
    fn unknown_retention_gives_only_a_worst_case() {
        assert_eq!(filling(None, None, false), None);
        assert_eq!(filling(None, None, true), Some((10_000, true)));
    }
}
