//! The TOML file of `propose`, version 1. `docs/schedule-proposals.md` describes it.

mod request;
mod table;
mod triggers;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, de::DeserializeOwned};

pub use self::{
    request::read_request,
    table::Keys,
    triggers::{Threshold, Triggers},
};
use super::input::read_file;
use crate::model::cluster::BrokerId;

const VERSION: i64 = 1;
const MAX_BYTES: u64 = 1 << 20;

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
    pub fill_brokers: Vec<BrokerId>,
    pub diff_file: Option<PathBuf>,
    pub metrics_file: Option<PathBuf>,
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
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<i64>,
        }
        let text = read_text(path)?;
        // First, since a later version's keys would be unknown.
        let version = from_toml::<Versioned>(&text)?.version.unwrap_or(VERSION);
        ensure!(version == VERSION, "it has version {version}; this rackplan reads {VERSION}");
        let file: Self = from_toml(&text)?;
        ensure!(!file.folder.as_os_str().is_empty(), "`folder` is empty");
        Ok(file)
    }
}

/// Reads a small file as UTF-8, or as its byte order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_file(path, MAX_BYTES).context("cannot read it")?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "it is not UTF-8 text");
    Ok(text.into_owned())
}

/// Gives the line's number but not its text, which could hold a secret.
fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().filter(|span| span.end > 0).and_then(|s| text.get(..s.start));
        match before {
            Some(before) => {
                anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
            }
            None => anyhow!("{}", error.message()),
        }
    })
}
