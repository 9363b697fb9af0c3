//! The flags that say where the cluster and its rates come from.

use std::{collections::BTreeMap, ops::RangeInclusive, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use clap::ArgGroup;
use indicatif::ProgressBar;

use super::prometheus::{self, PrometheusFlags};
use crate::{
    formats::cluster::validity::check_rack,
    model::{
        cluster::BrokerId,
        request::{ForBroker, Ranged},
    },
    source::{History, LiveCluster, Location, Source, VolumeSize},
    text::count,
};

const HEADING: &str = "Cluster";
const SAMPLE_SECONDS: RangeInclusive<f64> = 1.0..=3600.0;
const DAY: u64 = 24 * 60 * 60;
const WINDOW: Duration = Duration::from_secs(7 * DAY);
const WINDOW_SECONDS: RangeInclusive<u64> = 10..=90 * DAY;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(group(ArgGroup::new("has_history").args(["bootstrap_server", "prometheus"]).multiple(true)))]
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
    /// How far back to look for rates, in the logs or in Prometheus [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, requires = "has_history", help_heading = prometheus::HEADING)]
    window: Option<Duration>,
    /// Do not work out rates from the timestamps in the live cluster's logs
    #[arg(long, help_heading = prometheus::HEADING)]
    no_history: bool,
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
            .with_history_if(false)
    }

    /// A command that has no use for rates spares the brokers the look-ups.
    pub fn with_history_if(self, is_needed: bool) -> Self {
        Self { no_history: self.no_history || !is_needed, ..self }
    }

    /// The live cluster's address and login, as flags of Kafka's own tools.
    pub fn for_kafkas_tools(&self) -> Vec<(&'static str, String)> {
        let server = self.bootstrap_server.as_deref().unwrap_or("HOST:PORT");
        let login = self.command_config.iter().map(|file| file.display().to_string());
        let login = login.map(|file| ("--command-config", file));
        [("--bootstrap-server", server.into())].into_iter().chain(login).collect()
    }

    pub fn check(&self) -> Result<Source> {
        let window = Duration::from_secs(self.window.unwrap_or(WINDOW).as_secs());
        ensure!(WINDOW_SECONDS.contains(&window.as_secs()), "--window must be from 10s to 90d");
        let (racks, prometheus) = (self.racks()?, self.prometheus.check(window)?);
        // Prometheus has the hours, and needs from the logs only each partition's part of its topic.
        let history = (!self.no_history)
            .then(|| History::new(window, prometheus.is_none(), Arc::new(spinner())));
        let volume_sizes = self.log_dir_capacity.clone();
        Ok(Source { location: self.location(history)?, racks, volume_sizes, prometheus })
    }

    fn location(&self, history: Option<History>) -> Result<Location> {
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
        Ok(Location::Live(LiveCluster {
            bootstrap_server,
            command_config,
            sample: self.sample,
            history,
        }))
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

/// Counts the look-ups on a terminal, and shows nothing elsewhere.
fn spinner() -> impl Fn(Option<u64>) {
    let bar = ProgressBar::new_spinner();
    move |lookups| match lookups {
        Some(done) => bar.set_message(format!(
            "Reading the logs' history: {} (--no-history skips this)",
            count(done, "look-up")
        )),
        None => bar.finish_and_clear(),
    }
}
