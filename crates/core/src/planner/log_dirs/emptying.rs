//! Finds a place for each replica of the working directories that `--remove-log-dir` names.
//!
//! **Goal.** Keep those replicas on their broker, where a move takes no network and changes no
//! replica list.
//!
//! **Method.** Largest first, each goes to the emptiest other volume that has room. If some are left
//! over, filling the fullest volume first is tried too. What is still left must leave the broker.
//!
//! **Example.** A broker in rack a empties 5, 4 and 2 GB into two disks with 6 and 3 GB of room.
//! The 5 and the 2 stay. The optimiser places the 4 GB, in rack a if b and c have their replicas.
//!
//! **Weak spots.** No replica of another disk is moved to make room, and space that the same plan
//! frees is not counted.

use std::{cmp::Reverse, collections::BTreeMap};

use super::LogDirs;
use crate::model::{
    cluster::{BrokerId, DirIndex},
    dir_plan::DirMove,
};

/// A replica's size, its partition and its directory.
type Replica = (Reverse<u64>, usize, DirIndex);

#[derive(Default)]
pub struct Emptying {
    pub moves: Vec<DirMove>,
    /// The replicas that must leave their broker, with their partitions.
    pub evicted: Vec<(usize, BrokerId)>,
}

impl LogDirs<'_> {
    pub(super) fn empty_removed_dirs(&self) -> Emptying {
        let mut by_broker = BTreeMap::<BrokerId, Vec<Replica>>::new();
        for (index, id, dir) in self.in_removed_dirs() {
            // The brokers that are leaving will be out of the list by then.
            let mut list = self.cluster.partitions[index].target().into_owned();
            list.retain(|other| !self.request.is_leaving(*other));
            if list.contains(&id) && self.skip_reason(index, id, &list).is_none() {
                by_broker.entry(id).or_default().push((Reverse(self.size(index, id)), index, dir));
            }
        }
        let mut all = Emptying::default();
        for (id, mut replicas) in by_broker {
            replicas.sort_unstable();
            let leaving =
                |way: &Emptying| way.evicted.iter().map(|&(p, id)| self.size(p, id)).sum::<u64>();
            let ways = [false, true].map(|is_tight| self.pack(id, &replicas, is_tight));
            let best = ways.into_iter().min_by_key(leaving).expect("there are two");
            all.moves.extend(best.moves);
            all.evicted.extend(best.evicted);
        }
        all
    }

    /// The replicas in the working directories that are to be emptied: partition, broker and directory.
    pub(super) fn in_removed_dirs(&self) -> Vec<(usize, BrokerId, DirIndex)> {
        let mut found = Vec::new();
        for broker in &self.cluster.brokers {
            let dirs = 0..broker.dirs().len() as DirIndex;
            let removed: Vec<bool> = dirs
                .map(|dir| self.request.empties(broker, dir) && !broker.dir(dir).failed)
                .collect();
            if removed.contains(&true) {
                found.extend(self.cluster.partitions.iter().enumerate().filter_map(
                    |(index, partition)| {
                        let dir =
                            partition.dir_on(broker.id).filter(|&dir| removed[usize::from(dir)])?;
                        Some((index, broker.id, dir))
                    },
                ));
            }
        }
        found
    }

    fn pack(&self, broker: BrokerId, replicas: &[Replica], is_tight: bool) -> Emptying {
        let (position, mut usage) = (self.position(broker), self.today.clone());
        let mut emptying = Emptying::default();
        for &(Reverse(size), partition, from) in replicas {
            let room = |volume: usize| self.limits[volume].saturating_sub(usage.volumes()[volume]);
            let needed = size + self.growth(partition, broker);
            let fitting = self.open_volumes(position).filter(|&volume| needed <= room(volume));
            let volume = match is_tight {
                true => fitting.min_by_key(|&volume| room(volume)),
                false => self.emptiest(fitting, size, |volume| usage.volumes()[volume], &usage),
            };
            match volume.filter(|_| self.cluster.can_name_dir(&self.cluster.partitions[partition]))
            {
                Some(volume) => {
                    let step = DirMove { partition, broker, from, to: self.dir_on(volume, &usage) };
                    // Only a move within one volume gives its space back in time for the next.
                    match self.volumes.under(broker, from) == Some(volume) {
                        true => self.make(&step, &mut usage),
                        false => usage.add_to_dir(position, step.to, size),
                    }
                    emptying.moves.push(step);
                }
                None => emptying.evicted.push((partition, broker)),
            }
        }
        emptying
    }
}
