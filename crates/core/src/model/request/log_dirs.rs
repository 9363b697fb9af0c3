//! The parts of a request that concern log directories and `--repair`.

use std::{fmt, str::FromStr};

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Request, RequestSpec};
use crate::{
    model::cluster::{Broker, BrokerId, Cluster, DirIndex},
    text,
};

const NEEDS_DIRS: &str = "needs to know each replica's log directory. Read the live cluster, or add \
                          the output of kafka-log-dirs --describe";

/// `3:/data/1`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct BrokerDir {
    pub broker: BrokerId,
    pub path: String,
}

impl FromStr for BrokerDir {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pair = text.split_once(':').filter(|(_, path)| !path.is_empty());
        let (broker, path) =
            pair.ok_or("expected a broker id, then :, then a path, as in 3:/data/1")?;
        Ok(Self { broker: broker.parse()?, path: path.into() })
    }
}

impl fmt::Display for BrokerDir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.broker, self.path)
    }
}

impl Request {
    /// Whether `--remove-log-dir` names this directory.
    pub fn empties(&self, broker: &Broker, dir: DirIndex) -> bool {
        self.remove_log_dir
            .iter()
            .any(|named| named.broker == broker.id && named.path == broker.dir(dir).path)
    }

    /// Whether the replicas that the broker has lost are to be made again elsewhere. Kafka does not
    /// say which failed directory held which, so naming one stands for all of them.
    pub fn replaces_lost(&self, broker: &Broker) -> bool {
        let is_named = |dir: DirIndex| broker.dir(dir).failed && self.empties(broker, dir);
        self.repair || (0..broker.dirs().len() as DirIndex).any(is_named)
    }

    pub(super) fn check_log_dirs_left(&self, cluster: &Cluster) -> Result<()> {
        for broker in self.remove_log_dir.iter().filter_map(|named| cluster.broker(named.broker)) {
            ensure!(
                (0..broker.dirs().len() as DirIndex)
                    .any(|dir| !broker.dir(dir).failed && !self.empties(broker, dir)),
                "--remove-log-dir would leave broker {0} no working log directory. Give --remove-broker {0}",
                broker.id
            );
        }
        Ok(())
    }
}

impl RequestSpec {
    /// The directories to be emptied, spelled as their brokers spell them. Refuses any other.
    pub(super) fn find_log_dirs(&self, cluster: &Cluster) -> Result<Vec<BrokerDir>> {
        let shows_dirs = cluster.partitions.is_empty()
            || cluster.partitions.iter().any(|p| !p.log_dirs.is_empty());
        ensure!(!self.balance_log_dirs || shows_dirs, "--balance-log-dirs {NEEDS_DIRS}");
        ensure!(
            !self.balance_log_dirs || cluster.has_sizes() || cluster.partitions.is_empty(),
            "--balance-log-dirs needs partition sizes. Add the output of kafka-log-dirs --describe"
        );
        let mut found = Vec::new();
        for named in &self.remove_log_dir {
            let Some(broker) = cluster.broker(named.broker) else {
                bail!(
                    "--remove-log-dir names broker {}, which appears nowhere in the input",
                    named.broker
                );
            };
            ensure!(
                broker.state.is_up(),
                "broker {0} is down, so its log directories cannot be seen. Start it, or give --remove-broker {0}",
                broker.id
            );
            ensure!(
                shows_dirs && !broker.dirs().is_empty(),
                "--remove-log-dir {named} {NEEDS_DIRS}"
            );
            let paths = || broker.dirs().iter().map(|dir| &dir.path);
            let wanted = named.path.trim_end_matches('/');
            let Some(path) = paths().find(|path| path.trim_end_matches('/') == wanted) else {
                bail!(
                    "--remove-log-dir names {:?}, but the log directories of broker {} are: {}",
                    named.path,
                    broker.id,
                    text::list(paths())
                );
            };
            found.push(BrokerDir { broker: broker.id, path: path.clone() });
        }
        Ok(found)
    }
}
