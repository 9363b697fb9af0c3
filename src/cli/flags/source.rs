//! The flags that say where the cluster and its rates come from.

use std::{collections::BTreeMap, ops::RangeInclusive, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};

use super::prometheus::PrometheusFlags;
use crate::{
    formats::cluster::validity::check_rack,
    model::{
        cluster::BrokerId,
        request::{ForBroker, Ranged},
    },
    source::{LiveCluster, Location, Source, VolumeSize},
};

const HEADING: &str = "Cluster";
const SAMPLE_SECONDS: RangeInclusive<f64> = 1.0..=3600.0;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SourceFlags {
    /// Saved tool output or snapshots, in any order; - is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Read a live cluster
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "files", help_heading = HEADING)]
    bootstrap_server: Option<String>,
    /// The client properties that Kafka's own tools take
    #[arg(long, value_name = "FILE", requires = "bootstrap_server", conflicts_with = "files", help_heading = HEADING)]
    command_config: Option<PathBuf>,
    /// Supply or override racks, as in 1-2=a,3=b
    #[arg(long, value_name = "ID=RACK", value_delimiter = ',', help_heading = HEADING)]
    racks: Vec<Ranged<ForBroker<String>>>,
    /// A volume's size where the source has none, as in /data/1=250GB or 3:/data/1=250GB
    #[arg(long, value_name = "[ID:]PATH=SIZE", value_delimiter = ',', help_heading = HEADING)]
    log_dir_capacity: Vec<VolumeSize>,
    /// Estimate rates by watching the live cluster this long, as in 60s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, requires = "bootstrap_server", conflicts_with = "files", help_heading = HEADING)]
    sample: Option<Duration>,
    #[command(flatten)]
    prometheus: PrometheusFlags,
}

impl SourceFlags {
    /// For a command that takes nothing but a live cluster.
    pub fn live(
        server: String,
        command_config: Option<PathBuf>,
        racks: Vec<Ranged<ForBroker<String>>>,
    ) -> Self {
        Self { bootstrap_server: Some(server), command_config, racks, ..Self::default() }
    }

    /// The live cluster's address and login, as flags of Kafka's own tools.
    pub fn for_kafkas_tools(&self) -> Vec<(&'static str, String)> {
        let server = self.bootstrap_server.as_deref().unwrap_or("HOST:PORT");
        let login = self.command_config.iter().map(|file| file.display().to_string());
        let login = login.map(|file| ("--command-config", file));
        [("--bootstrap-server", server.into())].into_iter().chain(login).collect()
    }

    pub fn check(&self) -> Result<Source> {
        let (racks, location) = (self.racks()?, self.location()?);
        let volume_sizes = self.log_dir_capacity.clone();
        Ok(Source { location, racks, volume_sizes, prometheus: self.prometheus.check()? })
    }

    fn location(&self) -> Result<Location> {
        let Some(bootstrap_server) = self.bootstrap_server.clone() else {
            ensure!(
                self.sample.is_none() && self.command_config.is_none(),
                "--sample and --command-config need --bootstrap-server"
            );
            ensure!(
                !self.files.is_empty(),
                "no cluster was given. Name saved files, or give --bootstrap-server HOST:PORT or a --config with it"
            );
            return Ok(Location::Files(self.files.clone()));
        };
        ensure!(
            self.sample.is_none_or(|time| SAMPLE_SECONDS.contains(&time.as_secs_f64())),
            "--sample must be from 1s to 1h"
        );
        let command_config = self.command_config.clone();
        Ok(Location::Live(LiveCluster { bootstrap_server, command_config, sample: self.sample }))
    }

    fn racks(&self) -> Result<BTreeMap<BrokerId, String>> {
        let mut racks = BTreeMap::new();
        for ForBroker { broker, value } in self.racks.iter().flat_map(|range| &range.0) {
            check_rack(value).map_err(|cause| anyhow!("--racks: {cause}"))?;
            if racks.insert(*broker, value.clone()).is_some_and(|earlier| earlier != *value) {
                bail!("--racks gives broker {broker} two racks");
            }
        }
        Ok(racks)
    }
}
