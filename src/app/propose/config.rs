//! What `propose` and `serve` are to do: their config, checked.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::webhook::Webhook;
use crate::{
    app::Options,
    formats::{
        config::{Autopilot, ConfigFile, Keys, ServeTable, Triggers, beside, read_request},
        policy,
    },
    model::{cluster::BrokerId, policy::Policy, request::Request, units::BytesPerSec},
    report, rollout,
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
    pub planning: Planning,
    pub triggers: Triggers,
    pub webhook: Option<Webhook>,
    pub serve: ServeTable,
    pub autopilot: Autopilot,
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
    /// Checks the table, and opens no file.
    pub fn read(mut keys: Keys) -> Result<Self> {
        let mut request = read_request(&mut keys)?;
        let policy_file = keys.one("policy", str::parse)?;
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
        let planning = Self {
            time_limit: keys.one("time-limit", humantime::parse_duration)?,
            recorded: keys.as_recorded()?,
            policy_file,
            options,
        };
        keys.finish()?;
        Ok(planning)
    }

    fn with_policy(mut self, beside: impl Fn(PathBuf) -> PathBuf) -> Result<Self> {
        self.policy_file = self.policy_file.map(beside);
        let policy = self.policy_file.as_deref().map(policy::read).transpose()?;
        self.recorded.extend(policy.iter().flat_map(Policy::as_recorded));
        self.options.request.policy = policy;
        Ok(self)
    }
}

impl Config {
    /// `inputs` are the other files that the run reads, which it must not write over.
    pub fn read(path: &Path, inputs: &[&Path]) -> Result<Self> {
        ConfigFile::read(path, |file| Self::new(file, &std::path::absolute(path)?, inputs))
    }

    fn new(document: ConfigFile, path: &Path, inputs: &[&Path]) -> Result<Self> {
        let beside = |name: PathBuf| beside(path, name);
        let folder = document.folder.context("missing field `folder`, where proposals are kept")?;
        ensure!(!folder.as_os_str().is_empty(), "`folder` is empty");
        let planning = Planning::read(Keys::new(&document.request));
        let planning = planning.and_then(|planning| planning.with_policy(beside));
        let webhook = document.webhook.map(|settings| Webhook::new(settings, beside));
        let serve = ServeTable::read(Keys::new(&document.serve)).context("[serve]")?;
        let config = Self {
            name: document.name,
            folder: beside(folder),
            keep: document.keep.map_or(KEEP, NonZeroUsize::get),
            fill_brokers: document.fill_brokers.0,
            diff_file: document.diff_file.map(beside),
            metrics_file: document.metrics_file.map(beside),
            planning: planning.context("[request]")?,
            triggers: document.triggers,
            webhook: webhook.transpose().context("[webhook]")?,
            serve: ServeTable {
                token_file: serve.token_file.map(beside),
                tls: serve.tls.map(|files| files.map(beside)),
                ..serve
            },
            autopilot: Autopilot::read(Keys::new(&document.autopilot)).context("[autopilot]")?,
        };
        let secret = config.webhook.as_ref().and_then(|webhook| webhook.url_file.as_deref());
        let own = [Some(path), secret, config.planning.policy_file.as_deref()];
        let serving = config.serve.token_file.iter().chain(config.serve.tls.iter().flatten());
        let own = own.into_iter().flatten().chain(serving.map(PathBuf::as_path));
        config.refuse_overwrites(inputs.iter().copied().chain(own))?;
        Ok(config)
    }

    /// Ends the first words of a message to the webhook.
    pub fn for_cluster(&self) -> String {
        self.name.as_ref().map_or(String::new(), |name| format!(" for {name}"))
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
