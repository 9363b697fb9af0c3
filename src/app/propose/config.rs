//! What `propose` is to do: its config, checked.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use regex::Regex;

use super::webhook::Webhook;
use crate::{
    app::Options,
    formats::{
        config::{ConfigFile, Keys, Triggers, read_request},
        policy,
    },
    model::{cluster::BrokerId, policy::Policy, request::Request, units::BytesPerSec},
    report, rollout,
    source::VolumeSize,
};

const KEEP: usize = 20;

/// Every path here is absolute.
pub struct Config {
    /// What metrics and messages call the cluster.
    pub name: Option<String>,
    pub folder: PathBuf,
    pub keep: usize,
    pub fill_brokers: Vec<BrokerId>,
    pub diff_file: Option<PathBuf>,
    pub metrics_file: Option<PathBuf>,
    /// From the `[cluster]` table. `--log-dir-capacity` replaces these.
    pub volume_sizes: Vec<VolumeSize>,
    pub planning: Planning,
    pub triggers: Triggers,
    pub webhook: Option<Webhook>,
}

/// The `[request]` table.
pub struct Planning {
    pub options: Options,
    pub time_limit: Option<Duration>,
    policy_file: Option<PathBuf>,
    /// A proposal keeps this, to show when the table or the policy has changed.
    pub recorded: Vec<String>,
}

impl Planning {
    fn read(mut keys: Keys, beside: impl Fn(PathBuf) -> PathBuf) -> Result<Self> {
        let mut request = read_request(&mut keys)?;
        let policy_file = keys.one("policy", str::parse)?.map(beside);
        request.policy = policy_file.as_deref().map(policy::read).transpose()?;
        request.tolerance.get_or_insert(Request::ALERT_TOLERANCE);
        let options = Options {
            rollout: rollout::Settings {
                log_dir_throttle: keys.one("log-dir-throttle", BytesPerSec::parse_limit)?,
                throttle: keys.one("throttle", BytesPerSec::parse_limit)?,
                bandwidth: request.bandwidth,
                deadline: keys.one("deadline", rollout::Settings::parse_deadline)?,
                write_rate: keys.one("write-rate", str::parse)?,
                batch_size: keys.one("batch-size", rollout::Settings::parse_batch_size)?,
                batch_time: keys.one("batch-time", rollout::Settings::parse_deadline)?,
            },
            report: report::Settings {
                cross_rack_price: keys.one("cross-rack-price", report::Settings::parse_price)?,
                assume_min_isr: keys.one("assume-min-isr", report::Settings::parse_min_isr)?,
            },
            request,
        };
        let rules = options.request.policy.iter().flat_map(Policy::as_recorded);
        let planning = Self {
            time_limit: keys.one("time-limit", humantime::parse_duration)?,
            recorded: keys.as_recorded()?.into_iter().chain(rules).collect(),
            policy_file,
            options,
        };
        keys.finish()?;
        Ok(planning)
    }
}

fn read_cluster(mut keys: Keys) -> Result<Vec<VolumeSize>> {
    let sizes = keys.list("log-dir-capacity")?;
    keys.finish()?;
    Ok(sizes)
}

impl Config {
    /// `inputs` are the other files that the run reads, which it must not write over.
    pub fn read(path: &Path, inputs: &[&Path]) -> Result<Self> {
        Self::parse(path, inputs).map_err(|error| {
            // A webhook's URL pasted under the wrong key would otherwise be quoted back.
            let urls = Regex::new(r#"(?i)https?://[^\s"'`]*"#).expect("it is valid");
            anyhow!("{}: {}", path.display(), urls.replace_all(&format!("{error:#}"), "[URL]"))
        })
    }

    fn parse(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let document = ConfigFile::read(path)?;
        // cron and systemd each have their own working directory.
        let path = std::path::absolute(path)?;
        let beside = |name: PathBuf| path.with_file_name("").join(name).components().collect();
        let webhook = document.webhook.map(|settings| Webhook::new(settings, beside));
        let config = Self {
            name: document.name,
            folder: beside(document.folder),
            keep: document.keep.map_or(KEEP, NonZeroUsize::get),
            fill_brokers: document.fill_brokers.0,
            diff_file: document.diff_file.map(beside),
            metrics_file: document.metrics_file.map(beside),
            volume_sizes: read_cluster(Keys::new(&document.cluster)).context("[cluster]")?,
            planning: Planning::read(Keys::new(&document.request), beside).context("[request]")?,
            triggers: document.triggers,
            webhook: webhook.transpose().context("[webhook]")?,
        };
        let secret = config.webhook.as_ref().and_then(|webhook| webhook.url_file.as_deref());
        let own = [Some(path.as_path()), secret, config.planning.policy_file.as_deref()];
        config.refuse_overwrites(inputs.iter().copied().chain(own.into_iter().flatten()))?;
        Ok(config)
    }

    fn refuse_overwrites<'a>(&self, inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let mut taken = inputs.map(real).collect_vec();
        for (key, path) in [("diff-file", &self.diff_file), ("metrics-file", &self.metrics_file)] {
            let Some(path) = path.as_deref().map(real) else { continue };
            ensure!(
                !taken.contains(&path),
                "`{key}` names {}, which this run also uses for something else",
                path.display()
            );
            taken.push(path);
        }
        Ok(())
    }
}
