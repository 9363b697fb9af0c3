//! The TOML file of `propose`, version 1. `docs/schedule-proposals.md` describes it.

mod request;
mod table;
mod triggers;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::Deserialize;

pub use self::{
    request::read_request,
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
    pub folder: PathBuf,
    pub keep: Option<NonZeroUsize>,
    #[serde(default)]
    pub fill_brokers: Brokers,
    pub diff_file: Option<PathBuf>,
    pub metrics_file: Option<PathBuf>,
    /// Read through [`Keys`].
    #[serde(default)]
    pub cluster: toml::Table,
    /// Read through [`Keys`].
    #[serde(default)]
    pub request: toml::Table,
    #[serde(default)]
    pub triggers: Triggers,
    pub webhook: Option<WebhookTable>,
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
    pub fn read(path: &Path) -> Result<Self> {
        let file: Self = toml_file::parse(&toml_file::read_text(path)?, VERSION)?;
        ensure!(!file.folder.as_os_str().is_empty(), "`folder` is empty");
        Ok(file)
    }
}
