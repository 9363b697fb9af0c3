//! Finds Kafka's counters by their shape, since every exporter's rules spell them differently.
//!
//! The counter of writes has a `topic` label, has Kafka's `BytesIn` in its own name or in a `name`
//! label, and falls only at a restart. Those of reads and messages are spelled like it.

use std::{collections::BTreeSet, fmt, sync::LazyLock};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use regex::Regex;

use super::{
    Rate,
    client::Client,
    queries::{BROKER_TOTAL, BY_PARTITION, BY_TOPIC, Counter, Metric, Queries},
};
use crate::{formats::prometheus::Labels, text::list};

const BYTES_IN: &str = "bytes_?in";
const END_OFFSET: &str = "log_?end_?offset";
/// A gauge of a rate falls at about half of its changes.
const MAX_FALLING_SHARE: f64 = 0.1;

/// The names under which one exporter publishes Kafka's metrics.
pub struct Exporter {
    pub writes: Counter,
    /// Gauges for each replica.
    pub end_offsets: Vec<Metric>,
}

impl Exporter {
    /// `None` if Prometheus has nothing like a counter of writes.
    pub fn find(client: &Client, queries: &Queries) -> Result<Option<Self>> {
        let search = |word, matcher| Metric::search(client, queries, word, matcher);
        let (candidates, totals) = (search(BYTES_IN, BY_TOPIC)?, search(BYTES_IN, BROKER_TOTAL)?);
        if candidates.is_empty() {
            ensure!(
                totals.is_empty(),
                "it has the brokers' totals, but no series for any topic. Either nothing was \
                 written since the brokers started, or the exporter's rules leave topics out"
            );
            return Ok(None);
        }
        let mut counters = Vec::new();
        for metric in &candidates {
            counters.extend(metric.is_counter(client, queries)?.then_some(metric));
        }
        let Some(&by_topic) = counters.first() else {
            bail!(
                "{} rises and falls, so it is no counter of bytes. If it is a rate a second, give \
                 --prometheus-query 'writes={}'",
                candidates[0],
                candidates[0]
            );
        };
        // Two names from the same brokers are one exporter's, and either will do.
        let targets = counters.iter().map(|metric| metric.targets(client, queries));
        ensure!(
            counters.len() == 1 || targets.collect::<Result<Vec<_>>>()?.iter().all_equal(),
            "it has writes from different brokers in {}. Pick this cluster's, as in \
             --prometheus-filter 'job=\"kafka\"'",
            list(&counters)
        );
        let alike = || totals.iter().find(|total| total.stem() == by_topic.stem());
        let total = totals.iter().find(|&total| total == by_topic).or_else(alike);
        let writes =
            Counter { by_topic: by_topic.clone(), total: total.unwrap_or(by_topic).clone() };
        Ok(Some(Self { writes, end_offsets: search(END_OFFSET, BY_PARTITION)? }))
    }

    pub fn counter(&self, rate: Rate) -> Counter {
        let Counter { by_topic, total } = &self.writes;
        Counter { by_topic: by_topic.respelled(rate), total: total.respelled(rate) }
    }
}

impl Metric {
    /// The metrics that have series under `matcher` and are named after `word`, sorted.
    fn search(client: &Client, queries: &Queries, word: &str, matcher: &str) -> Result<Vec<Self>> {
        let ending = "(_?per_?sec(ond)?)?(_(total|count|value|bytes|all_?topics))*$";
        let fits = Regex::new(&format!("_{word}{ending}"))?;
        // Averages of the same MBean, and the traffic of other things than producers.
        let is_other = Regex::new(
            "(minute|mean|_)rate_|_(replication|reassignment|remote|mirror|producer|consumer)_",
        )?;
        let mut found = Vec::new();
        for query in queries.metrics_named(word, matcher) {
            found.extend(client.query(&query)?.into_iter().map(|series| Self {
                name: series.label("__name__").into(),
                mbean: series.labels.get("name").cloned(),
            }));
        }
        // A colon marks a recording rule, which has summed or averaged something.
        found.retain(|metric| {
            let words = metric.words();
            fits.is_match(&words) && !is_other.is_match(&words) && !words.contains(':')
        });
        found.sort_by_key(Self::to_string);
        Ok(found)
    }

    fn words(&self) -> String {
        [&self.name].into_iter().chain(&self.mbean).join("_").to_lowercase().replace('.', "_")
    }

    /// Without the words that tell a broker's total from a topic's series.
    fn stem(&self) -> String {
        let is_scope = |word: &&str| matches!(*word, "total" | "all" | "topics" | "alltopics");
        self.words().split('_').filter(|word| !is_scope(word)).collect()
    }

    /// A bare `bytesinpersec` is the MBean's count under some rules, and its rate under others.
    fn is_counter(&self, client: &Client, queries: &Queries) -> Result<bool> {
        if ["_total", "_count"].iter().any(|end| self.name.to_lowercase().ends_with(end)) {
            return Ok(true);
        }
        let falling = client.query(&queries.falling_share(self))?;
        Ok(falling.iter().all(|share| share.value <= MAX_FALLING_SHARE))
    }

    fn targets(&self, client: &Client, queries: &Queries) -> Result<BTreeSet<Labels>> {
        let mut targets = client.query(&queries.targets_with_topics(self))?;
        if self.mbean.is_some() {
            targets.iter_mut().for_each(|target| drop(target.labels.remove("name")));
        }
        Ok(targets.into_iter().map(|target| target.labels).collect())
    }

    /// The counter of another rate, given that of writes.
    fn respelled(&self, rate: Rate) -> Self {
        static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new("(?i)bytes(_?)in").unwrap());
        let spelling = match rate {
            Rate::Writes => return self.clone(),
            Rate::Reads => "Bytes${1}Out",
            Rate::Messages => "Messages${1}In",
        };
        let respell = |text: &String| match text.contains("Bytes") {
            true => WORD.replace(text, spelling).into_owned(),
            false => WORD.replace(text, spelling.to_lowercase()).into_owned(),
        };
        Self { name: respell(&self.name), mbean: self.mbean.as_ref().map(respell) }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.mbean.iter().try_for_each(|mbean| write!(f, "{{name={mbean:?}}}"))
    }
}
