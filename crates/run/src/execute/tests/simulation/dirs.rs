//! The log directories of the simulated cluster. Each is a volume of its own.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    execute::admin::ReplicaLogs,
    formats::throttle_settings::{Entity, INTRA_BROKER, RATES, ThrottleConfigs},
    model::cluster::{BrokerId, Cluster, DirIndex, FutureLog, ReplicaDir},
};

const DELETE_DELAY: Duration = Duration::from_secs(60);

/// A partition's position and a broker.
type Replica = (usize, BrokerId);

#[derive(Default)]
pub struct Dirs {
    pub current: BTreeMap<Replica, DirIndex>,
    /// With the bytes copied so far.
    pub future: BTreeMap<Replica, (DirIndex, u64)>,
    /// For replicas that do not exist yet. A restart clears it.
    pub remembered: BTreeMap<Replica, DirIndex>,
    /// Logs that are still on disk: where, their size and until when.
    undeleted: Vec<((BrokerId, DirIndex), u64, Duration)>,
    pub moves_started: usize,
    /// The highest fill of a directory when it was given a replica, with that at its full size.
    pub peak_fill: f64,
}

fn size(cluster: &Cluster, (index, _): Replica) -> u64 {
    cluster.partitions[index].size_bytes.unwrap_or(0)
}

impl Dirs {
    /// Takes the replicas' directories out of `cluster`, whose lists the simulation will change.
    pub fn take_from(cluster: &mut Cluster) -> Self {
        let mut dirs = Self::default();
        for (index, partition) in cluster.partitions.iter_mut().enumerate() {
            let placed = partition
                .replicas
                .iter()
                .filter_map(|&id| Some(((index, id), partition.dir_on(id)?)));
            dirs.current.extend(placed);
            partition.log_dirs.clear();
        }
        dirs
    }

    /// Makes and deletes logs to match the replica lists.
    pub fn follow_lists(&mut self, cluster: &Cluster, index: usize, now: Duration) {
        let list = &cluster.partitions[index].replicas;
        for (replica, dir) in
            self.current.extract_if(.., |&(at, id), _| at == index && !list.contains(&id))
        {
            self.undeleted.push(((replica.1, dir), size(cluster, replica), now + DELETE_DELAY));
        }
        for &id in list {
            let logs = |&dir: &DirIndex| {
                self.current.iter().filter(|(r, at)| r.1 == id && **at == dir).count()
            };
            let fewest = (0..cluster.broker(id).unwrap().dirs().len() as DirIndex).min_by_key(logs);
            if !self.current.contains_key(&(index, id))
                && let Some(dir) = self.remembered.remove(&(index, id)).or(fewest)
            {
                self.current.insert((index, id), dir);
                self.note_fill(cluster, id, dir);
            }
        }
    }

    pub fn alter(&mut self, cluster: &Cluster, replica: Replica, path: &str) {
        let dir = cluster.broker(replica.1).unwrap().dir_index(path).unwrap();
        match self.current.get(&replica) {
            None => _ = self.remembered.insert(replica, dir),
            Some(&current) if current == dir => _ = self.future.remove(&replica),
            Some(_) if self.future.get(&replica).is_some_and(|future| future.0 == dir) => {}
            Some(_) => {
                self.future.insert(replica, (dir, 0));
                self.moves_started += 1;
                self.note_fill(cluster, replica.1, dir);
            }
        }
    }

    fn undeleted_in(&self, place: (BrokerId, DirIndex)) -> u64 {
        self.undeleted.iter().filter(|log| log.0 == place).map(|log| log.1).sum()
    }

    fn note_fill(&mut self, cluster: &Cluster, id: BrokerId, dir: DirIndex) {
        let logs =
            self.current.iter().chain(self.future.iter().map(|(replica, (dir, _))| (replica, dir)));
        let held = logs.filter(|(replica, at)| replica.1 == id && **at == dir);
        let bytes = held.map(|(&replica, _)| size(cluster, replica)).sum::<u64>()
            + self.undeleted_in((id, dir));
        let capacity = cluster.broker(id).unwrap().volume_bytes(dir).unwrap();
        self.peak_fill = self.peak_fill.max(bytes as f64 / capacity as f64);
    }

    /// A broker shares its throttle among its moves.
    pub fn pass(
        &mut self,
        cluster: &Cluster,
        configs: &ThrottleConfigs,
        time: Duration,
        now: Duration,
    ) {
        self.undeleted.retain(|log| log.2 > now);
        let moving = self.future.clone();
        for (&replica, &(dir, copied)) in
            moving.iter().filter(|(r, _)| cluster.broker(r.1).unwrap().state.is_up())
        {
            let rate = configs
                .get(&Entity::Broker(replica.1))
                .and_then(|values| values.get(RATES[INTRA_BROKER]));
            let rate: f64 =
                rate.unwrap_or_else(|| panic!("{replica:?} is unthrottled")).parse().unwrap();
            let sharing = moving.keys().filter(|other| other.1 == replica.1).count();
            let copied = copied + (rate * time.as_secs_f64() / sharing as f64) as u64;
            self.future.insert(replica, (dir, copied));
            if copied >= size(cluster, replica) {
                self.future.remove(&replica);
                let old = self.current.insert(replica, dir).unwrap();
                self.undeleted.push(((replica.1, old), size(cluster, replica), now + DELETE_DELAY));
            }
        }
    }

    pub fn logs(&self, cluster: &Cluster, replica: Replica) -> ReplicaLogs {
        let path = |dir| cluster.broker(replica.1).unwrap().dir(dir).path.clone();
        ReplicaLogs {
            current: self.current.get(&replica).map(|&dir| (path(dir), size(cluster, replica))),
            future: self.future.get(&replica).map(|&(dir, copied)| (path(dir), copied)),
        }
    }

    /// Writes what the running brokers would report into a copy of the cluster.
    pub fn show(&self, cluster: &mut Cluster) {
        let Cluster { brokers, partitions, topics, .. } = cluster;
        for broker in brokers.iter_mut() {
            broker.log_dirs.take_if(|_| !broker.state.is_up());
            for (index, dir) in (0..).zip(broker.log_dirs.iter_mut().flatten()) {
                let arriving =
                    self.future.iter().filter(|(r, future)| r.1 == broker.id && future.0 == index);
                let log = |(&(at, _), &(_, bytes)): (&Replica, &(DirIndex, u64))| FutureLog {
                    topic: topics[partitions[at].topic as usize].name.clone(),
                    partition: partitions[at].number,
                    bytes,
                };
                dir.future_logs = arriving.map(log).collect();
                dir.other_bytes = self.undeleted_in((broker.id, index))
                    + dir.future_logs.iter().map(|log| log.bytes).sum::<u64>();
            }
        }
        for (index, partition) in
            partitions.iter_mut().enumerate().filter(|_| !self.current.is_empty())
        {
            let dir = |&id: &BrokerId| {
                let dirs = brokers.iter().find(|broker| broker.id == id)?.log_dirs.as_ref()?;
                let dir = *self.current.get(&(index, id))?;
                Some(if dirs[usize::from(dir)].failed {
                    ReplicaDir::Lost(dir)
                } else {
                    ReplicaDir::In(dir)
                })
            };
            partition.log_dirs = partition
                .replicas
                .iter()
                .map(|id| dir(id).unwrap_or(ReplicaDir::Unknown))
                .collect();
        }
    }
}
