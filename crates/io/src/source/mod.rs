//! Where a cluster comes from: saved tool output or a live cluster.
//!
//! Both give one set of facts, which [`assemble`] checks and merges. [`prometheus`] can then add rates.

mod assemble;
mod live;
pub mod prometheus;
mod volume_sizes;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;

use self::prometheus::Prometheus;
pub use self::{
    live::health::{lagging_voters, read as read_health},
    live::history::History,
    volume_sizes::VolumeSize,
};
use crate::{
    formats::{
        self,
        input::{Input, RawInput, check_length},
        limits::MAX_INPUT_BYTES,
    },
    kafka::Client,
    model::{
        cluster::{BrokerId, Cluster, RateSource},
        warning::Warning,
    },
};

#[derive(Clone, Debug)]
pub struct Source {
    pub location: Location,
    /// The operator's own, which override what the cluster says.
    pub racks: BTreeMap<BrokerId, String>,
    /// For the volumes whose size the source lacks.
    pub volume_sizes: Vec<VolumeSize>,
    pub prometheus: Option<Prometheus>,
}

#[derive(Clone, Debug)]
pub enum Location {
    /// At least one. `-` is standard input.
    Files(Vec<PathBuf>),
    Live(LiveCluster),
}

#[derive(Clone, Debug)]
pub struct LiveCluster {
    pub bootstrap_server: String,
    pub command_config: Option<PathBuf>,
    /// How long to watch it, to estimate rates.
    pub sample: Option<Duration>,
    /// `None` leaves the logs' time index alone.
    pub history: Option<History>,
}

impl LiveCluster {
    pub fn connect(&self) -> Result<Client> {
        Client::connect(&self.bootstrap_server, self.command_config.as_deref())
    }
}

impl Source {
    pub fn load(&self) -> Result<Cluster> {
        Ok(self.load_and_keep_client()?.0)
    }

    /// Also returns a live cluster's client, so that further reads need no second login.
    pub fn load_and_keep_client(&self) -> Result<(Cluster, Option<Client>)> {
        let (mut cluster, client) = self.read()?;
        if let Some(prometheus) = &self.prometheus {
            prometheus.add_rates(&mut cluster)?;
        }
        Ok((assemble::finish(cluster)?, client))
    }

    /// Goes on without Prometheus if that fails, as it may in the very outage that needs the repair.
    pub fn load_for_repair(&self) -> Result<Cluster> {
        let (mut cluster, _) = self.read()?;
        if let Some(prometheus) = &self.prometheus {
            let mut rated = cluster.clone();
            match prometheus.add_rates(&mut rated) {
                Ok(()) => cluster = rated,
                Err(error) => {
                    cluster.warnings.push(Warning::RepairWithoutRates(format!("{error:#}")))
                }
            }
        }
        assemble::finish(cluster)
    }

    /// All but Prometheus.
    fn read(&self) -> Result<(Cluster, Option<Client>)> {
        let (mut cluster, client) = match &self.location {
            Location::Files(paths) => (self.read_files(paths)?, None),
            Location::Live(live) => {
                let client = live.connect()?;
                (self.read_live(live, &client)?, Some(client))
            }
        };
        volume_sizes::apply(&self.volume_sizes, &mut cluster)?;
        Ok((cluster, client))
    }

    pub fn live(&self) -> Option<&LiveCluster> {
        match &self.location {
            Location::Files(_) => None,
            Location::Live(live) => Some(live),
        }
    }

    /// Every file that loading reads.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        let paths = match &self.location {
            Location::Files(paths) => paths.as_slice(),
            Location::Live(live) => live.command_config.as_slice(),
        };
        let secret = self.prometheus.iter().flat_map(|p| &p.server.secret_file);
        paths.iter().chain(secret).map(PathBuf::as_path)
    }

    /// Reads a live cluster again, through a client that is already connected to it.
    pub fn load_through(&self, client: &Client) -> Result<Cluster> {
        client.refresh()?;
        let mut cluster = assemble::assemble(live::read(client, None)?, &self.racks)?;
        live::tiered::note_unuploaded(client, &mut cluster);
        volume_sizes::apply(&self.volume_sizes, &mut cluster)?;
        assemble::finish(cluster)
    }

    fn read_files(&self, paths: &[PathBuf]) -> Result<Cluster> {
        let mut room = MAX_INPUT_BYTES;
        let mut raw = Vec::new();
        for path in paths {
            let input = RawInput::read(path, room)?;
            room -= input.bytes.len() as u64;
            raw.push(input);
        }
        let inputs: Vec<_> = raw.iter().map(|raw| Input::decode(&raw.name, &raw.bytes)).collect();
        assemble::assemble(formats::cluster::read(&inputs)?, &self.racks)
    }

    fn read_live(&self, live: &LiveCluster, client: &Client) -> Result<Cluster> {
        let facts = live::read(client, live.sample)?;
        let mut cluster = assemble::assemble(facts, &self.racks)?;
        let mut rates =
            cluster.partitions.iter().map(|p| p.write_bytes_per_sec.or(p.messages_per_sec));
        let sample = live.sample.filter(|_| rates.any(|rate| rate.is_some()));
        cluster.rate_source =
            sample.map(|time| RateSource::Sample { window_seconds: time.as_secs() });
        live::tiered::note_unuploaded(client, &mut cluster);
        live.history.iter().for_each(|history| history.add_rates(client, &mut cluster));
        Ok(cluster)
    }
}

/// Reads one file's content. `name` is what messages call it.
pub fn read_bytes(name: &str, bytes: &[u8]) -> Result<Cluster> {
    check_length(name, bytes)?;
    let inputs = [Input::decode(name, bytes)];
    assemble::finish(assemble::assemble(formats::cluster::read(&inputs)?, &BTreeMap::new())?)
}

/// The readers that the fuzz targets cannot reach through a snapshot.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::kafka::check_client_properties;

    /// The values in an answer from Prometheus, if it is a whole one.
    pub fn read_prometheus(bytes: &[u8]) -> Option<Vec<f64>> {
        let series = crate::formats::prometheus::read(bytes).ok()?;
        Some(series.iter().map(|series| series.value).collect())
    }

    /// How many rules a policy has.
    pub fn read_policy(text: &str) -> anyhow::Result<usize> {
        crate::formats::policy::parse(text).map(|policy| policy.topics.len())
    }

    pub fn read_plan(bytes: &[u8]) -> anyhow::Result<usize> {
        crate::formats::plan_file::read_plan_bytes("plan", bytes).map(|entries| entries.len())
    }
}
