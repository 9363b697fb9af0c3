//! Where a cluster comes from: saved tool output or a live cluster.
//!
//! Every reader adds to one set of [`facts::Facts`], and [`assemble`] checks and merges them.

mod assemble;
mod facts;
mod files;
mod input;
mod json;
mod limits;
mod live;
mod plan_file;
mod scan;
mod text;
mod transcript;
mod validity;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{anyhow, bail, ensure};

use self::{
    input::{Input, RawInput},
    limits::MAX_INPUT_BYTES,
};
pub use self::{
    json::snapshot::{schema as snapshot_schema, write as write_snapshot},
    plan_file::{PlanEntry, read_plan},
};
use crate::model::{
    cluster::{BrokerId, Cluster},
    request::ForBroker,
};

const HEADING: &str = "Cluster";
const SAMPLE_SECONDS: std::ops::RangeInclusive<f64> = 1.0..=3600.0;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Source {
    /// Saved tool output or snapshots, in any order; - is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Read a live cluster
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "files", help_heading = HEADING)]
    pub bootstrap_server: Option<String>,
    /// The client properties that Kafka's own tools take
    #[arg(long, value_name = "FILE", requires = "bootstrap_server", help_heading = HEADING)]
    pub command_config: Option<PathBuf>,
    /// Supply or override racks, as in 1=a,2=a,3=b
    #[arg(long, value_name = "ID=RACK", value_delimiter = ',', help_heading = HEADING)]
    pub racks: Vec<ForBroker<String>>,
    /// Estimate write rates by watching the live cluster this long, as in 60s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, requires = "bootstrap_server", help_heading = HEADING)]
    pub sample: Option<Duration>,
}

impl Source {
    pub fn load(&self) -> anyhow::Result<Cluster> {
        let racks = self.checked_racks()?;
        let Some(bootstrap) = &self.bootstrap_server else {
            ensure!(
                self.sample.is_none() && self.command_config.is_none(),
                "--sample and --command-config need --bootstrap-server"
            );
            return self.load_files(&racks);
        };
        ensure!(self.files.is_empty(), "give either files or --bootstrap-server, not both");
        ensure!(
            self.sample.is_none_or(|time| SAMPLE_SECONDS.contains(&time.as_secs_f64())),
            "--sample must be from 1s to 1h"
        );
        let facts = live::read(bootstrap, self.command_config.as_deref(), self.sample)?;
        let mut cluster = assemble::assemble(facts, &racks)?;
        cluster.rates_sampled = cluster.has_write_rates();
        Ok(cluster)
    }

    /// The settings made on each of these very brokers, and then on each of these topics, in a
    /// live cluster. A sensitive value is `None`. What the cluster withholds is an error.
    pub fn own_configs(
        &self,
        brokers: &[BrokerId],
        topics: &[&str],
    ) -> anyhow::Result<Vec<BTreeMap<String, Option<String>>>> {
        let Some(bootstrap) = &self.bootstrap_server else {
            bail!("settings can be read only from a live cluster. Give --bootstrap-server");
        };
        live::own_configs(bootstrap, self.command_config.as_deref(), brokers, topics)
    }

    fn load_files(&self, racks: &[(BrokerId, &str)]) -> anyhow::Result<Cluster> {
        ensure!(
            !self.files.is_empty(),
            "no cluster was given. Name saved files, or give --bootstrap-server HOST:PORT"
        );
        let mut room = MAX_INPUT_BYTES;
        let mut raw = Vec::new();
        for path in &self.files {
            let input = RawInput::read(path, room)?;
            room -= input.bytes.len() as u64;
            raw.push(input);
        }
        let inputs: Vec<_> = raw.iter().map(|raw| Input::decode(&raw.name, &raw.bytes)).collect();
        assemble::assemble(files::read(&inputs)?, racks)
    }

    /// Sorted by broker, each broker once.
    fn checked_racks(&self) -> anyhow::Result<Vec<(BrokerId, &str)>> {
        let mut racks = BTreeMap::new();
        for ForBroker { broker, value } in &self.racks {
            validity::check_rack(value).map_err(|cause| anyhow!("--racks: {cause}"))?;
            if racks.insert(*broker, value.as_str()).is_some_and(|earlier| earlier != value) {
                bail!("--racks gives broker {broker} two racks");
            }
        }
        Ok(racks.into_iter().collect())
    }
}

/// Reads one file's content. `name` is what messages call it.
pub fn read_bytes(name: &str, bytes: &[u8]) -> anyhow::Result<Cluster> {
    input::check_length(name, bytes.len() as u64, MAX_INPUT_BYTES)?;
    let inputs = [Input::decode(name, bytes)];
    assemble::assemble(files::read(&inputs)?, &[])
}

/// The readers that the fuzz targets cannot reach through a snapshot.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use super::live::check_client_properties;

    pub fn read_plan(bytes: &[u8]) -> anyhow::Result<usize> {
        super::plan_file::read_plan_bytes("plan", bytes).map(|entries| entries.len())
    }
}
