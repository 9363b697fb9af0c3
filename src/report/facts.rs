//! What every report says about the cluster itself.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Subject, format, log_dirs};
use crate::{
    model::{
        cluster::{BrokerId, Cluster, RateSource},
        units::{Bytes, Fraction},
        warning::Warning,
    },
    text,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ClusterFacts {
    pub id: Option<String>,
    pub brokers: u64,
    pub topics: u64,
    pub partitions: u64,
    /// Whether there are signs that the input lacks some partitions.
    pub partial: bool,
    /// In order of name.
    pub racks: Vec<Rack>,
    pub brokers_without_rack: Vec<BrokerId>,
    /// Topics whose min ISR is unknown, and assumed where losses are worked out.
    pub topics_without_min_isr: u64,
    /// Null for the default: 2 from RF 3, else 1.
    pub assumed_min_isr: Option<u32>,
    /// Null without write rates.
    pub rates: Option<Rates>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Rates {
    /// Null if the input does not say.
    pub origin: Option<RateSource>,
    /// The share of the stored bytes, or without sizes of the partitions, with a known write rate.
    pub coverage: Fraction,
    #[serde(skip)]
    pub by_bytes: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Rack {
    pub name: String,
    /// Null without `--zone-pattern`.
    pub zone: Option<String>,
    pub brokers: Vec<BrokerId>,
}

impl ClusterFacts {
    pub fn new(Subject { cluster, settings, .. }: Subject) -> Self {
        let mut racks: BTreeMap<&String, Rack> = BTreeMap::new();
        let mut brokers_without_rack = Vec::new();
        for broker in &cluster.brokers {
            let members = broker.rack.as_ref().map(|name| {
                let new =
                    || Rack { name: name.clone(), zone: broker.zone.clone(), brokers: vec![] };
                &mut racks.entry(name).or_insert_with(new).brokers
            });
            members.unwrap_or(&mut brokers_without_rack).push(broker.id);
        }
        let without_min_isr = cluster.topics.iter().filter(|topic| topic.min_isr.is_none());
        Self {
            id: cluster.id.clone(),
            brokers: cluster.brokers.len() as u64,
            topics: cluster.topics.len() as u64,
            partitions: cluster.partitions.len() as u64,
            partial: cluster.partial,
            racks: racks.into_values().collect(),
            brokers_without_rack,
            topics_without_min_isr: without_min_isr.count() as u64,
            assumed_min_isr: settings.assume_min_isr,
            rates: cluster.rate_coverage().map(|coverage| Rates {
                origin: cluster.rate_source.clone(),
                coverage,
                by_bytes: cluster.has_sizes(),
            }),
        }
    }

    /// What links are said to cross: `zone` if a zone has several racks, else `rack`.
    pub fn domain(&self) -> &'static str {
        let zones = self.racks.iter().filter_map(|rack| rack.zone.as_ref());
        if zones.duplicates().next().is_some() { "zone" } else { "rack" }
    }
}

/// The input's own warnings, and what its disk and cost figures do not show.
pub fn warnings(subject: Subject) -> Vec<Warning> {
    let Subject { cluster, settings, .. } = subject;
    let tiered = cluster.topics.iter().filter(|t| t.tiered).map(|t| &t.name).collect_vec();
    let tiered = (!tiered.is_empty()).then(|| {
        match cluster.partitions.iter().any(|p| p.unuploaded_bytes.is_some()) {
            true => Warning::TieredUnuploaded(text::list(tiered)),
            false => Warning::Tiered(text::list(tiered)),
        }
    });
    let sampled = (cluster.has_sampled_rates() && settings.cross_rack_price.is_some())
        .then_some(Warning::SampledCosts);
    let own = [several_log_dirs(cluster), tiered, sampled];
    cluster
        .warnings
        .iter()
        .cloned()
        .chain(own.into_iter().flatten())
        .chain(log_dirs::assumptions(subject))
        .collect()
}

/// For an input that lists the directories but not which one each replica is in.
fn several_log_dirs(cluster: &Cluster) -> Option<Warning> {
    if cluster.has_dirs_to_choose() {
        return None;
    }
    let several = cluster.brokers.iter().filter_map(|broker| {
        broker.log_dirs.as_ref().filter(|dirs| dirs.len() > 1).map(|dirs| (broker.id, dirs))
    });
    let dirs = several.clone().flat_map(|(id, dirs)| dirs.iter().map(move |dir| (id, dir)));
    let measured = dirs.filter(|(_, dir)| !dir.failed).map(|(id, dir)| {
        // Strays are in both figures, and are the only logs that `other_bytes` can hold.
        let overlap = !dir.strays.is_empty();
        let used = if overlap {
            dir.log_bytes.max(dir.other_bytes)
        } else {
            dir.log_bytes + dir.other_bytes
        };
        let fill = dir.total_bytes.filter(|&all| all > 0).map(|all| used as f64 / all as f64);
        (fill, used, id, &dir.path, overlap)
    });
    let (fill, used, id, path, overlap) = measured
        .max_by(|a, b| a.0.unwrap_or(0.0).total_cmp(&b.0.unwrap_or(0.0)).then(a.1.cmp(&b.1)))?;
    let fill = fill.map_or(String::new(), |fill| format!(" ({})", Fraction(fill)));
    let used = format!("{}{}{fill}", if overlap { "at least " } else { "" }, Bytes(used));
    Some(Warning::UnplacedInLogDirs {
        brokers: format::brokers(&several.map(|(id, _)| id).collect_vec()),
        path: path.to_string(),
        id: id.to_string(),
        used,
    })
}
