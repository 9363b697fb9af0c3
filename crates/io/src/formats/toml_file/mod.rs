//! What the TOML files share: the config and the policy.

mod mistakes;

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use super::{input::read_file, limits::MAX_BROKERS};
use crate::model::{cluster::BrokerId, request::Ranged};

const MAX_BYTES: u64 = 1 << 20;

/// Reads a small file as UTF-8, or as its byte order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_file(path, MAX_BYTES).context("cannot read it")?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "it is not UTF-8 text");
    Ok(text.into_owned())
}

/// Reads a document whose `version`, if it has one, must be `known`.
pub fn parse<T: DeserializeOwned>(text: &str, known: i64) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<i64>,
    }
    // First, since a later version's keys would be unknown.
    let version = from_toml::<Versioned>(text)?.version.unwrap_or(known);
    ensure!(version == known, "it has version {version}; this rackplan reads {known}");
    from_toml(text)
}

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// Gives the line's number but not its text, which could hold a secret.
fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let is_toml = text.parse::<toml::Table>().is_ok();
        // A missing top-level key has an empty span at the start, and belongs to no line.
        let Some(span) = error.span().filter(|span| span.end > 0 || !is_toml) else {
            return anyhow!("{}", error.message());
        };
        let number = line_at(text, span.start);
        let cause = if is_toml {
            let before = text[..span.start].rsplit('\n').next().unwrap_or_default();
            mistakes::in_value(before, error.message())
        } else {
            mistakes::in_syntax(text.lines().nth(number - 1).unwrap_or_default(), error.message())
        };
        anyhow!("line {number}: {cause}")
    })
}

/// Broker ids and ranges of them, as in `[1, 2, "10-24"]`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<IdOrRange>")]
pub struct Brokers(pub Vec<BrokerId>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a broker id, or a range in quotes such as \"1-24\"")]
enum IdOrRange {
    Id(u32),
    Range(String),
}

impl TryFrom<Vec<IdOrRange>> for Brokers {
    type Error = String;

    fn try_from(items: Vec<IdOrRange>) -> Result<Self, String> {
        let mut brokers = Vec::new();
        for item in items {
            match item {
                IdOrRange::Id(id) => brokers.push(BrokerId(id)),
                IdOrRange::Range(text) => brokers.extend(text.parse::<Ranged<BrokerId>>()?.0),
            }
            if brokers.len() > MAX_BROKERS {
                return Err(format!("the list is over the limit of {MAX_BROKERS} brokers"));
            }
        }
        Ok(Self(brokers))
    }
}
