//! The policy file, version 1. `docs/policy.md` describes it.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use toml::Spanned;

use super::{
    limits::{MAX_POLICY_RULES, MAX_REPLICAS},
    toml_file::{self, Brokers, line_at},
};
use crate::{
    model::{
        pattern::Pattern,
        policy::{NamedPool, Policy, TopicRule},
    },
    text,
};

const VERSION: i64 = 1;

/// Standing placement rules for rackplan, written in TOML.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PolicyFile {
    #[schemars(range(min = 1, max = 1))]
    version: Option<i64>,
    /// The most replicas that any broker may end with.
    #[schemars(with = "Option<u32>", range(min = 1))]
    max_replicas_per_broker: Option<Spanned<i64>>,
    /// Named groups of brokers. They may overlap.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Brokers>")]
    pools: BTreeMap<String, Spanned<Brokers>>,
    /// The first rule that matches a topic's whole name applies to it.
    #[serde(default)]
    topics: Vec<Rule>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[topics]] table")]
struct Rule {
    /// A regular expression.
    #[serde(rename = "match")]
    #[schemars(with = "String")]
    pattern: Spanned<String>,
    /// Replicas go only on this pool's brokers.
    #[schemars(with = "Option<String>")]
    pool: Option<Spanned<String>>,
    /// Preferred leaders go only in these racks.
    #[schemars(with = "Option<Vec<String>>", length(min = 1))]
    leader_racks: Option<Spanned<Vec<String>>>,
    #[schemars(with = "Option<u16>", range(min = 1, max = 64))]
    replication_factor: Option<Spanned<i64>>,
    /// The racks or zones that these topics' producers are in.
    #[serde(default)]
    producer_racks: Vec<String>,
    /// The same for their consumers, in place of what the groups say.
    #[serde(default)]
    consumer_racks: Vec<String>,
    /// No plan changes these topics, and their placement gives no finding.
    #[serde(default)]
    frozen: bool,
}

pub fn schema() -> Schema {
    schemars::schema_for!(PolicyFile)
}

pub fn read(path: &Path) -> Result<Policy> {
    let file = path.display().to_string();
    let policy = toml_file::read_text(path).and_then(|text| parse(&text));
    Ok(Policy { file: file.clone(), ..policy.context(file)? })
}

pub fn parse(text: &str) -> Result<Policy> {
    let file: PolicyFile = toml_file::parse(text, VERSION)?;
    // A file that was emptied by accident must not let every topic go anywhere.
    ensure!(
        file.version.is_some() || file.max_replicas_per_broker.is_some() || !file.topics.is_empty(),
        "it has no rules. If that is meant, write `version = 1` in it"
    );
    ensure!(
        file.topics.len().max(file.pools.len()) <= MAX_POLICY_RULES,
        "it is over the limit of {MAX_POLICY_RULES} rules or pools"
    );
    let mut pools = BTreeMap::new();
    for (name, brokers) in file.pools {
        let line = line_at(text, brokers.span().start);
        let brokers = brokers.into_inner().0.into_iter().sorted().dedup().collect_vec();
        ensure!(!brokers.is_empty(), "line {line}: pool {name:?} is empty");
        pools.insert(name, NamedPool { line, brokers });
    }
    let topics = file.topics.into_iter().map(|rule| rule.checked(text, &pools)).try_collect()?;
    let cap = number(text, "max_replicas_per_broker", file.max_replicas_per_broker, i32::MAX as _)?;
    Ok(Policy { file: String::new(), max_replicas_per_broker: cap, pools, topics })
}

impl Rule {
    fn checked(self, text: &str, pools: &BTreeMap<String, NamedPool>) -> Result<TopicRule> {
        let line = line_at(text, self.pattern.span().start);
        let pattern = Pattern::whole(self.pattern.get_ref());
        let pattern = pattern.map_err(|cause| anyhow!("line {line}: `match`: {cause}"))?;
        if let Some(pool) = &self.pool {
            ensure!(
                pools.contains_key(pool.get_ref()),
                "line {}: there is no pool {:?}. [pools] has: {}",
                line_at(text, pool.span().start),
                pool.get_ref(),
                if pools.is_empty() { "none".into() } else { text::list(pools.keys()) }
            );
        }
        let racks = self.leader_racks.as_ref();
        let leader_racks_line = racks.map_or(line, |racks| line_at(text, racks.span().start));
        ensure!(
            racks.is_none_or(|racks| !racks.get_ref().is_empty()),
            "line {leader_racks_line}: `leader_racks` is empty. Leave it out to let any rack lead"
        );
        let rf = number(text, "replication_factor", self.replication_factor, MAX_REPLICAS as u32)?;
        Ok(TopicRule {
            line,
            pattern,
            pool: self.pool.map(Spanned::into_inner),
            leader_racks: self.leader_racks.map(Spanned::into_inner).unwrap_or_default(),
            leader_racks_line,
            replication_factor: rf.map(|rf| rf as u16),
            producer_racks: self.producer_racks,
            consumer_racks: self.consumer_racks,
            frozen: self.frozen,
        })
    }
}

fn number(text: &str, key: &str, value: Option<Spanned<i64>>, max: u32) -> Result<Option<u32>> {
    let Some(value) = value else { return Ok(None) };
    ensure!(
        (1..=max.into()).contains(value.get_ref()),
        "line {}: `{key}` must be from 1 to {max}",
        line_at(text, value.span().start)
    );
    Ok(Some(value.into_inner() as u32))
}
