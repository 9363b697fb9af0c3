//! The config file, version 1. `docs/config.md` describes it.

mod request;
mod service;
mod table;
mod triggers;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use regex::Regex;
use serde::Deserialize;

pub use self::{
    request::read_request,
    service::{Autopilot, Mode, ServeTable, parse_address, parse_interval},
    table::Keys,
    triggers::{Threshold, Triggers},
};
use super::toml_file::{self, Brokers};

const VERSION: i64 = 1;

/// The file as it is written: paths may be relative to it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ConfigFile {
    #[serde(rename = "version")]
    _version: Option<i64>,
    pub name: Option<String>,
    /// Only `propose` and `serve` need it.
    pub folder: Option<PathBuf>,
    pub keep: Option<NonZeroUsize>,
    #[serde(default)]
    pub fill_brokers: Brokers,
    pub diff_file: Option<PathBuf>,
    pub metrics_file: Option<PathBuf>,
    /// Defaults for the flags that say where the cluster is.
    #[serde(default)]
    pub cluster: toml::Table,
    /// Read through [`Keys`].
    #[serde(default)]
    pub request: toml::Table,
    #[serde(default)]
    pub triggers: Triggers,
    pub webhook: Option<WebhookTable>,
    #[serde(default)]
    pub serve: toml::Table,
    #[serde(default)]
    pub autopilot: toml::Table,
}

/// It has no key for the URL itself, since a config gets committed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a [webhook] table")]
pub struct WebhookTable {
    pub url_env: Option<String>,
    pub url_file: Option<PathBuf>,
    pub timeout: Option<String>,
    pub retries: Option<u32>,
}

impl ConfigFile {
    /// Reads the file, and hands it to `check`. An error from either names the file.
    pub fn read<T>(path: &Path, check: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let file = toml_file::read_text(path).and_then(|text| {
            // A file that was emptied by accident must not take the policy and the limits with it.
            ensure!(
                !text.trim().is_empty(),
                "it is empty. If that is meant, write `version = 1` in it"
            );
            toml_file::parse(&text, VERSION)
        });
        file.and_then(check).map_err(|error| {
            // A webhook's URL pasted under the wrong key would otherwise be quoted back.
            let urls = Regex::new(r#"(?i)https?://[^\s"'`]*"#).expect("it is valid");
            anyhow!("{}: {}", path.display(), urls.replace_all(&format!("{error:#}"), "[URL]"))
        })
    }
}

/// Where a path in the config at `config` leads. cron and systemd each have their own working
/// directory, so it starts from the config's folder.
pub fn beside(config: &Path, name: impl AsRef<Path>) -> PathBuf {
    config.with_file_name("").join(name).components().collect()
}
