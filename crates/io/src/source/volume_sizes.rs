//! `--log-dir-capacity`: the operator's sizes for the volumes whose size the source lacks.

use std::{collections::BTreeMap, fmt, path::Path, str::FromStr};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use crate::{
    model::{
        cluster::{Broker, BrokerId, Cluster},
        units::Bytes,
    },
    text,
};

/// `/data/1=250GB` for every broker, or `3:/data/1=250GB` for one.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeSize {
    broker: Option<BrokerId>,
    /// A log directory, or a mount point above one or more.
    path: String,
    size: Bytes,
}

impl FromStr for VolumeSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = "expected a path and a size, as in /data/1=250GB or 3:/data/1=250GB";
        let (place, size) = text.rsplit_once('=').ok_or(EXPECTED)?;
        // A path may have a colon of its own, as `D:\kafka` does.
        let on_one = place.split_once(':').and_then(|(id, path)| Some((id.parse().ok()?, path)));
        let (broker, path) = on_one.map_or((None, place), |(id, path)| (Some(id), path));
        match (path.trim(), size.parse()?) {
            ("", _) => Err(EXPECTED.into()),
            (_, Bytes(0)) => Err("a volume's size cannot be 0".into()),
            (path, size) => Ok(Self { broker, path: path.into(), size }),
        }
    }
}

/// The broker and the path, without the size.
impl fmt::Display for VolumeSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.broker.iter().try_for_each(|id| write!(f, "{id}:"))?;
        f.write_str(&self.path)
    }
}

impl VolumeSize {
    fn is_for(&self, broker: &Broker) -> bool {
        self.broker.is_none_or(|id| id == broker.id)
    }

    fn holds(&self, dir: &str) -> bool {
        Path::new(dir).starts_with(&self.path)
    }

    /// Whether both name the same volume.
    fn repeats(&self, other: &Self) -> bool {
        self.broker == other.broker && Path::new(&self.path) == Path::new(&other.path)
    }
}

/// Refuses a size that fits no directory, since a mistyped path would leave a guess in its place.
pub fn apply(sizes: &[VolumeSize], cluster: &mut Cluster) -> Result<()> {
    for (at, given) in sizes.iter().enumerate() {
        ensure!(
            !sizes[..at].iter().any(|other| other.repeats(given) && other.size != given.size),
            "--log-dir-capacity gives {given} two sizes"
        );
        let brokers = || cluster.brokers.iter().filter(|broker| given.is_for(broker));
        ensure!(
            brokers().next().is_some(),
            "--log-dir-capacity names {given}, but that broker appears nowhere in the input"
        );
        let paths = || brokers().flat_map(Broker::dirs).map(|dir| dir.path.as_str());
        let is_out_of_sight = |broker: &Broker| !broker.state.is_up() || broker.disks_unread;
        if paths().any(|path| given.holds(path)) || brokers().any(is_out_of_sight) {
            continue;
        }
        let known = text::list(paths().sorted().dedup());
        ensure!(
            known.is_empty(),
            "--log-dir-capacity names {given}, but the log directories are: {known}"
        );
        bail!(
            "--log-dir-capacity names {given}, but the input shows no log directory there. Add the \
             output of kafka-log-dirs --describe"
        );
    }
    cluster.brokers.iter_mut().for_each(|broker| size_volumes(sizes, broker));
    Ok(())
}

/// The longest path wins, and then the size that names the broker.
fn size_volumes(sizes: &[VolumeSize], broker: &mut Broker) {
    let own = sizes.iter().filter(|given| given.is_for(broker)).collect_vec();
    let mut first_dirs = BTreeMap::<&Path, String>::new();
    let dirs = broker.log_dirs.iter_mut().flatten();
    for dir in dirs.filter(|dir| !dir.failed && dir.total_bytes.is_none()) {
        let holding = own.iter().filter(|given| given.holds(&dir.path));
        let rank = |given: &&&VolumeSize| (Path::new(&given.path).iter().count(), given.broker);
        if let Some(given) = holding.max_by_key(rank) {
            let first =
                first_dirs.entry(Path::new(&given.path)).or_insert_with(|| dir.path.clone());
            dir.total_bytes = Some(given.size.0);
            if *first != dir.path {
                dir.same_volume_as = Some(first.clone());
            }
        }
    }
    if !first_dirs.is_empty() {
        broker.capacity_bytes =
            broker.capacity_bytes.into_iter().chain(broker.sum_of_volumes()).min();
    }
}
