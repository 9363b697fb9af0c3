//! Reads write, read and message rates from Prometheus. `docs/load.md` describes it for operators.
//!
//! A topic's rate is a percentile, over a window, of the sum over all brokers. [`discovery`] finds
//! the series, [`targets`] checks that the sum is over the right brokers, and [`sharing`] divides it
//! among the partitions.

mod client;
mod discovery;
mod queries;
mod sharing;
mod targets;

use std::{collections::BTreeMap, fmt, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::client::Server;
use self::{
    client::Client, discovery::Exporter, queries::Queries, sharing::Evidence, targets::Matching,
};
use crate::{
    formats::prometheus::Series,
    model::{
        cluster::{BrokerId, Cluster, Day, HOURS, Partition, RateSource},
        units::Fraction,
        warning::{RateWarning, Warning},
    },
    text::list,
};

/// The topics' series must add up to this much of the brokers' totals to show that a topic without
/// a series is idle. The rest allows for what a new series counts before its first scrape.
const MIN_ACCOUNTED_SHARE: f64 = 0.99;
/// With less of the window than this, the operator is told how much there was.
const MIN_HISTORY_SHARE: f64 = 0.75;

#[derive(Clone, Debug)]
pub struct Prometheus {
    pub server: Server,
    pub window: Duration,
    /// From 1 to 100.
    pub percentile: f64,
    /// Label matchers that pick this cluster's series, without braces. May be empty.
    pub filter: String,
    /// The label that names a broker, if it is none of the usual ones.
    pub broker_label: Option<String>,
    /// The ids of brokers whose names do not end in them.
    pub brokers: BTreeMap<String, BrokerId>,
    /// The operator's own PromQL. If there is any, no other series is read.
    pub queries: BTreeMap<Rate, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rate {
    Writes,
    Reads,
    Messages,
}

impl Rate {
    pub const ALL: [Self; 3] = [Self::Writes, Self::Reads, Self::Messages];

    fn of(self, partition: &mut Partition) -> &mut Option<u64> {
        match self {
            Self::Writes => &mut partition.write_bytes_per_sec,
            Self::Reads => &mut partition.read_bytes_per_sec,
            Self::Messages => &mut partition.messages_per_sec,
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Writes => "writes",
            Self::Reads => "reads",
            Self::Messages => "messages",
        })
    }
}

impl Prometheus {
    /// Replaces all the cluster's rates, so that they have one source.
    pub fn add_rates(&self, cluster: &mut Cluster) -> Result<()> {
        let has_history = matches!(cluster.rate_source, Some(RateSource::History { .. }));
        let history = cluster
            .partitions
            .iter()
            .filter(|_| has_history)
            .map(|p| p.write_bytes_per_sec)
            .collect();
        for topic in &mut cluster.topics {
            (topic.clients.writes_by_hour, topic.clients.reads_by_hour) = (None, None);
        }
        for partition in &mut cluster.partitions {
            Rate::ALL.into_iter().for_each(|rate| *rate.of(partition) = None);
        }
        cluster.rate_source = None;
        cluster.warnings.retain(|warning| !matches!(warning, Warning::Rates(_)));
        let url = self.server.url.clone();
        let queries = Queries::new(&self.filter, self.window, self.percentile);
        Client::new(&self.server)
            .and_then(|client| Reader { settings: self, client, queries, cluster, history }.read())
            .with_context(|| format!("cannot read rates from Prometheus at {url}"))?;
        let (window_seconds, percentile) = (self.window.as_secs(), self.percentile);
        cluster.rate_source = Some(RateSource::Prometheus { url, window_seconds, percentile });
        Ok(())
    }
}

struct Reader<'a> {
    settings: &'a Prometheus,
    client: Client<'a>,
    queries: Queries<'a>,
    cluster: &'a mut Cluster,
    /// By partition: its write rate by the log's timestamps. Empty if there is none.
    history: Vec<Option<u64>>,
}

impl Reader<'_> {
    fn read(mut self) -> Result<()> {
        if !self.settings.queries.is_empty() {
            return self.read_own_queries();
        }
        let merged = self.client.query(&self.queries.topics_of_two_clusters())?;
        ensure!(
            merged.is_empty(),
            "kafka_exporter shows more than one cluster, each with its own {}, so their rates \
             would be mixed. Pick one, as in --prometheus-filter 'cluster=\"prod\"'",
            list(merged.iter().map(|series| series.label("topic")).sorted())
        );
        match Exporter::find(&self.client, &self.queries)? {
            Some(exporter) => self.read_exporter(&exporter),
            None => self.read_offsets_alone(),
        }
    }

    fn read_own_queries(&mut self) -> Result<()> {
        let shares = Evidence::default().shares(self.cluster, &self.history);
        for (&rate, query) in &self.settings.queries {
            self.check_history(query).with_context(|| format!("the query for {rate}"))?;
            let series = self.client.query(&self.queries.percentile(query))?;
            ensure!(
                self.record(rate, &series, &shares, |_| false),
                "the query for {rate} gives no rate for any of this cluster's topics. Its series \
                 need a topic label, and values of 0 or more"
            );
            self.read_day(rate, query, &series)?;
        }
        Ok(())
    }

    fn read_offsets_alone(&mut self) -> Result<()> {
        let query = self.queries.kafka_exporter_messages();
        let series = self.client.query(&self.queries.percentile(&query))?;
        if !self.record(Rate::Messages, &series, &[], |_| false) {
            bail!(
                "it has no counter of Kafka's BytesInPerSec with a topic label, and no offsets of \
                 these topics from kafka_exporter{}. Check that it scrapes the brokers, or give \
                 --prometheus-query",
                if self.settings.filter.is_empty() {
                    ""
                } else {
                    ", among the series that match --prometheus-filter"
                }
            );
        }
        self.refuse_other_cluster(&self.client.query(&query)?)?;
        self.warn(RateWarning::OnlyOffsets);
        self.check_history(&query)
    }

    fn read_exporter(&mut self, exporter: &Exporter) -> Result<()> {
        let (client, queries) = (&self.client, &self.queries);
        let answers = targets::Answers {
            targets: client.query(&queries.targets(&exporter.writes))?,
            targets_with_topics: client
                .query(&queries.targets_with_topics(&exporter.writes.by_topic))?,
            scrapes: client.query(&queries.scrapes(&exporter.writes))?,
            resets: client.query(&queries.resets(&exporter.writes))?,
        };
        let matching = Matching::new(self.settings, &answers, self.cluster)?;
        let writes = queries.rate(&exporter.writes);
        let trends = client.query(&queries.offset_trends(&exporter.end_offsets))?;
        let recent_writes = client.query(&writes)?;
        self.refuse_other_cluster(&recent_writes)?;
        let evidence = Evidence::new(&trends, &recent_writes, &matching);
        let shares = evidence.shares(self.cluster, &self.history);
        matching.warnings.iter().for_each(|warning| self.warn(warning.clone()));
        self.check_history(&writes)?;

        let mut left_out = FxHashSet::default();
        for rate in Rate::ALL {
            let counter = &exporter.counter(rate);
            let series =
                self.client.query(&self.queries.percentile(&self.queries.rate(counter)))?;
            let increases = self.client.query(&self.queries.increase(counter))?;
            let increases: FxHashMap<_, _> =
                increases.iter().map(|series| (series.label("topic"), series.value)).collect();
            if rate == Rate::Writes {
                // These are written to, so it is the exporter that hides them.
                left_out.extend(evidence.growing_topics().filter(|t| !increases.contains_key(t)));
            }
            // Kafka makes a topic's counter at its first use, so an idle topic has no series.
            let is_complete = self.accounts_for_all(rate, &increases)?;
            let is_idle = |topic: &str| {
                is_complete && !increases.contains_key(topic) && !left_out.contains(topic)
            };
            if !self.record(rate, &series, &shares, is_idle) {
                let name = &counter.by_topic;
                self.warn(RateWarning::NoSeries { name: name.to_string(), rate: rate.to_string() });
            }
            self.read_day(rate, &self.queries.rate(counter), &series)?;
        }
        Ok(())
    }

    /// Gives a daily pattern to each topic that has a rate in every hour. `peaks` has the topics' rates.
    fn read_day(&mut self, rate: Rate, query: &str, peaks: &[Series]) -> Result<()> {
        if rate == Rate::Messages || self.settings.window.as_secs() < 24 * 3600 {
            return Ok(());
        }
        let series = self.client.query(&self.queries.percentile_by_hour(query))?;
        let peaks =
            peaks.iter().map(|own| (own.label("topic"), own.value)).into_grouping_map().sum();
        let hours = series
            .iter()
            .map(|own| (own.label("topic"), (own.label("hour").parse::<usize>().ok(), own.value)));
        let hours = hours.into_group_map();
        for topic in &mut self.cluster.topics {
            let Some((hours, &peak)) =
                hours.get(topic.name.as_str()).zip(peaks.get(topic.name.as_str()))
            else {
                continue;
            };
            let at = |hour| {
                hours.iter().find(|own| own.0 == Some(hour) && own.1 >= 0.0).map(|own| own.1)
            };
            let day =
                (0..HOURS).filter_map(at).collect_array().and_then(|rates| Day::of(rates, peak));
            // Reads with no pattern of their own would follow the writes.
            let flat = || {
                (rate == Rate::Reads && topic.clients.has_day()).then(|| Day([1.0; HOURS]).into())
            };
            let day = day.or_else(flat);
            *(if rate == Rate::Writes {
                &mut topic.clients.writes_by_hour
            } else {
                &mut topic.clients.reads_by_hour
            }) = day;
        }
        Ok(())
    }

    fn has_topic(&self, name: &str) -> bool {
        self.cluster.topics.binary_search_by(|topic| topic.name.as_str().cmp(name)).is_ok()
    }

    /// Clusters share the names of some topics, such as `__consumer_offsets`. Only the log
    /// directories show that an input leaves no topic out, so without them this cannot be told.
    fn refuse_other_cluster(&self, recent_rates: &[Series]) -> Result<()> {
        let is_whole =
            !self.cluster.partial && self.cluster.brokers.iter().any(|b| b.log_dirs.is_some());
        let (own, foreign): (Vec<_>, Vec<_>) =
            recent_rates.iter().partition(|series| self.has_topic(series.label("topic")));
        let total = |all: &[&Series]| all.iter().map(|series| series.value).sum::<f64>();
        ensure!(
            !is_whole || total(&own) >= total(&foreign),
            "most of its writes are to topics that this cluster lacks ({}). Either it is watching \
             another cluster, or the input is older than those topics",
            list(foreign.iter().map(|series| series.label("topic")).sorted().dedup())
        );
        Ok(())
    }

    /// Whether the series of topics explain the brokers' totals, which are under the empty name.
    fn accounts_for_all(&mut self, rate: Rate, increases: &FxHashMap<&str, f64>) -> Result<bool> {
        let topics = || increases.iter().filter(|(topic, _)| !topic.is_empty());
        let all: f64 = topics().map(|(_, increase)| increase).sum();
        let is_own = |name: &str| self.has_topic(name);
        let own: f64 =
            topics().filter(|(name, _)| is_own(name)).map(|(_, increase)| increase).sum();
        let is_mostly_foreign = 2.0 * own < all;
        if is_mostly_foreign && rate == Rate::Writes {
            let foreign =
                list(topics().map(|(name, _)| name).filter(|name| !is_own(name)).sorted());
            ensure!(
                own > 0.0,
                "all its writes are to topics that this cluster lacks ({foreign}). Is it watching \
                 another cluster?"
            );
            self.warn(RateWarning::ForeignTopics(foreign));
        }
        let Some(&total) = increases.get("") else { return Ok(false) };
        let is_explained = all >= MIN_ACCOUNTED_SHARE * total;
        if !is_explained {
            self.warn(RateWarning::Unaccounted {
                share: Fraction(all / total).to_string(),
                rate: rate.to_string(),
            });
        }
        Ok(is_explained && !is_mostly_foreign)
    }

    fn check_history(&mut self, rate: &str) -> Result<()> {
        let answer = self.client.query(&self.queries.intervals_with_data(rate))?;
        let (window, interval) = (self.settings.window, self.queries.interval());
        let history =
            interval.saturating_mul(answer.first().map_or(0, |series| series.value as u32));
        let [window_text, interval_text, history_text] =
            [window, interval, history].map(humantime::format_duration);
        ensure!(
            !history.is_zero(),
            "it gives no rate in the last {window_text}. A rate needs two scrapes within \
             {interval_text}, so check the series and --window"
        );
        if history < window.mul_f64(MIN_HISTORY_SHARE) {
            self.warn(RateWarning::ShortHistory {
                history: history_text.to_string(),
                window: window_text.to_string(),
            });
        }
        Ok(())
    }

    /// Gives each partition its own series, or else its share of its topic's. Says whether any
    /// partition got a rate.
    fn record(
        &mut self,
        rate: Rate,
        series: &[Series],
        shares: &[Option<f64>],
        is_idle: impl Fn(&str) -> bool,
    ) -> bool {
        let usable = series.iter().filter(|series| series.value >= 0.0);
        let values: FxHashMap<(&str, Option<u32>), f64> = usable
            .map(|s| ((s.label("topic"), s.label("partition").parse().ok()), s.value))
            .collect();
        let Cluster { topics, partitions, .. } = &mut *self.cluster;
        let mut any = false;
        for (index, partition) in partitions.iter_mut().enumerate() {
            let topic = topics[partition.topic as usize].name.as_str();
            let shared = || {
                let whole =
                    values.get(&(topic, None)).copied().or_else(|| is_idle(topic).then_some(0.0));
                Some(whole? * (*shares.get(index)?)?)
            };
            let value = values.get(&(topic, Some(partition.number))).copied().or_else(shared);
            *rate.of(partition) = value.map(|value| value.round() as u64);
            any |= value.is_some();
        }
        any
    }

    fn warn(&mut self, warning: RateWarning) {
        self.cluster.warnings.push(warning.into());
    }
}
