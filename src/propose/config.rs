//! The TOML file of `propose`, version 1. `docs/schedule-proposals.md` describes it.

use std::{
    fs::File,
    io::Read,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    flags::Flags,
    triggers::Triggers,
    webhook::{self, Webhook},
};
use crate::model::cluster::BrokerId;

const VERSION: i64 = 1;
const KEEP: usize = 20;
const MAX_BYTES: u64 = 1 << 20;

/// Its paths are absolute.
pub struct Config {
    /// What metrics and messages call the cluster.
    pub name: Option<String>,
    pub folder: PathBuf,
    pub keep: usize,
    pub fill_brokers: Vec<BrokerId>,
    pub diff_file: Option<PathBuf>,
    pub metrics_file: Option<PathBuf>,
    pub flags: Flags,
    pub triggers: Triggers,
    pub webhook: Option<Webhook>,
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Document {
    #[serde(rename = "version")]
    _version: Option<i64>,
    name: Option<String>,
    folder: PathBuf,
    keep: Option<NonZeroUsize>,
    #[serde(default)]
    fill_brokers: Vec<BrokerId>,
    diff_file: Option<PathBuf>,
    metrics_file: Option<PathBuf>,
    #[serde(default)]
    request: toml::Table,
    #[serde(default)]
    triggers: Triggers,
    webhook: Option<webhook::Settings>,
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
        let text = read_text(path)?;
        // First, since a later version's keys would be unknown.
        let version = from_toml::<Versioned>(&text)?.version.unwrap_or(VERSION);
        ensure!(version == VERSION, "it has version {version}; this rackplan reads {VERSION}");
        let document: Document = from_toml(&text)?;
        ensure!(!document.folder.as_os_str().is_empty(), "`folder` is empty");

        // cron and systemd each have their own working directory.
        let path = std::path::absolute(path)?;
        let beside = |name: PathBuf| path.with_file_name("").join(name).components().collect();
        let webhook = document.webhook.map(|settings| Webhook::new(settings, beside));
        let config = Self {
            name: document.name,
            folder: beside(document.folder),
            keep: document.keep.map_or(KEEP, NonZeroUsize::get),
            fill_brokers: document.fill_brokers,
            diff_file: document.diff_file.map(beside),
            metrics_file: document.metrics_file.map(beside),
            flags: Flags::from_table(&document.request).context("[request]")?,
            triggers: document.triggers,
            webhook: webhook.transpose().context("[webhook]")?,
        };
        let secret = config.webhook.as_ref().and_then(|webhook| webhook.url_file.as_deref());
        config.refuse_overwrites(inputs.iter().copied().chain([path.as_path()]).chain(secret))?;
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

/// Reads a small file as UTF-8, or as its byte order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    ensure!(read.context("cannot read it")? as u64 <= MAX_BYTES, "it is larger than 1 MiB");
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
