//! What sizing knows of the disks. A partition lies on one volume, so a broker's total is not enough.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{Limit, Question};
use crate::{
    model::{
        cluster::{Broker, BrokerId, BrokerState, Cluster, DirIndex, LogDir},
        request::Request,
        units::Bytes,
    },
    text,
};

/// The most that a disk of this size may hold. Never 0, so that any use of it is some share.
pub fn limit(capacity: u64, request: &Request) -> u64 {
    ((capacity as f64 * request.fill_limit().0) as u64).max(1)
}

/// A volume, or a whole broker.
struct Disk {
    /// The first log directory on a volume.
    dir: Option<DirIndex>,
    limit: u64,
    /// What is on it beside replicas, after the growth.
    other_bytes: f64,
}

impl Disk {
    /// The broker as a whole, and each volume if it has several log directories. Those of unknown
    /// size are left out.
    fn all(broker: &Broker, request: &Request, asked: Question) -> Vec<Self> {
        let disk = |dir, capacity: Option<u64>, other: u64| {
            let other_bytes = other as f64 * asked.factor(Limit::Disk);
            Some(Self { dir, limit: limit(capacity?, request), other_bytes })
        };
        let by_volume = working_dirs(broker).into_group_map_by(|&dir| broker.volume_of(dir));
        let volumes = by_volume.into_iter().sorted().map(|(first, dirs)| {
            let other = dirs.iter().map(|&dir| broker.dir(dir).other_bytes).sum();
            disk(Some(first), broker.volume_bytes(first), other)
        });
        volumes.chain([disk(None, broker.capacity_bytes, broker.other_bytes())]).flatten().collect()
    }

    /// For replicas, after the growth.
    fn room(&self) -> f64 {
        (self.limit as f64 - self.other_bytes).max(0.0)
    }
}

/// None for a broker with one directory, whose own figures speak for it.
fn working_dirs(broker: &Broker) -> impl Iterator<Item = DirIndex> + '_ {
    let dirs = (0..).zip(broker.dirs()).filter(|(_, dir)| !dir.failed && broker.dirs().len() > 1);
    dirs.map(|(index, _)| index)
}

/// The largest replica that the broker has room for after the growth, if it has several directories.
pub fn largest_volume(broker: &Broker, request: &Request, asked: Question) -> Option<f64> {
    let volumes = Disk::all(broker, request, asked).into_iter().filter(|disk| disk.dir.is_some());
    volumes.map(|disk| disk.room()).reduce(f64::max)
}

/// A new broker with the hardware of `like`.
pub fn empty_copy(like: &Broker, id: BrokerId) -> Broker {
    let empty = |(index, dir): (DirIndex, &LogDir)| LogDir {
        path: dir.path.clone(),
        total_bytes: like.volume_bytes(index),
        same_volume_as: dir.same_volume_as.clone(),
        ..LogDir::default()
    };
    let dirs = (0..).zip(like.dirs()).filter(|(_, dir)| !dir.failed).map(empty).collect_vec();
    Broker { id, log_dirs: Some(dirs).filter(|dirs| !dirs.is_empty()), ..like.clone() }
}

/// Once some disks can be checked, all must be: an answer without the rest could overfill them.
pub fn refuse_gaps(cluster: &Cluster) -> Result<()> {
    let named = |has_gap: &dyn Fn(&Broker) -> bool| {
        let running = cluster.brokers.iter().filter(|broker| broker.state.is_up());
        text::list(running.filter(|broker| has_gap(broker)).map(|broker| broker.id))
    };
    let unread = named(&|broker| cluster.has_missed_disks_of(broker));
    ensure!(
        unread.is_empty(),
        "broker {unread} did not report its disks, so its room is unknown. Read the cluster again"
    );
    let has_size = |broker: &Broker| {
        broker.capacity_bytes.is_some() || broker.dirs().iter().any(|dir| dir.total_bytes.is_some())
    };
    if !cluster.has_sizes() || named(&has_size).is_empty() {
        return Ok(());
    }
    let guessed = named(&|broker| working_dirs(broker).any(|dir| !broker.knows_volume_size(dir)));
    ensure!(
        guessed.is_empty(),
        "the sizes of the volumes on broker {guessed} are unknown, and one can fill while its broker \
         has room. Give them, as in --log-dir-capacity /data/1=250GB"
    );
    let no_size = named(&|broker| broker.capacity_bytes.is_none());
    ensure!(no_size.is_empty(), "the disk size of broker {no_size} is unknown. Give --capacity");
    let several = named(&|b| !working_dirs(b).map(|dir| b.volume_of(dir)).all_equal());
    ensure!(
        several.is_empty() || cluster.has_dirs_to_choose(),
        "broker {several} has several volumes, and the input does not show which one each replica is \
         on. Read the live cluster, or add the output of kafka-log-dirs --describe"
    );
    Ok(())
}

/// A disk that other files alone take over its limit, as a sentence with the way out. No plan helps it.
pub fn filled_by_other_files(
    cluster: &Cluster,
    request: &Request,
    asked: Question,
) -> Option<String> {
    let mut live = cluster.brokers.iter().filter(|broker| broker.state == BrokerState::Live);
    live.find_map(|broker| {
        let mut disks = Disk::all(broker, request, asked).into_iter();
        let disk = disks.find(|disk| disk.other_bytes > disk.limit as f64)?;
        let name = disk.dir.map_or(format!("broker {}", broker.id), |dir| {
            format!("log directory {}:{}", broker.id, broker.dir(dir).path)
        });
        Some(format!(
            "No number of brokers would do: files other than replicas would take {} on {name}, \
             whose limit is {}. Delete them, or enlarge that disk.",
            Bytes(disk.other_bytes as u64),
            Bytes(disk.limit)
        ))
    })
}
