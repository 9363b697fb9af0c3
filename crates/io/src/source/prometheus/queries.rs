//! The PromQL that is asked about Kafka's series.

use std::time::Duration;

use itertools::Itertools;

/// kafka_exporter has each partition's end offset, and nothing about bytes.
const KAFKA_EXPORTER_OFFSET: &str = "kafka_topic_partition_current_offset";

pub const BY_TOPIC: &str = r#"topic!="""#;
pub const BY_PARTITION: &str = r#"topic!="",partition!="""#;
pub const BROKER_TOTAL: &str = r#"topic="""#;

/// Rates are averaged over intervals. Five minutes spans several scrapes at any usual setting.
const USUAL_INTERVAL_SECONDS: u64 = 300;
/// A week of quarter hours. More would cost Prometheus memory and tell little.
const MAX_INTERVALS: u64 = 672;
const MIN_INTERVALS: u64 = 4;
/// A trend needs few points, and there is a series for every replica.
const MAX_OFFSET_POINTS: u64 = 48;

#[derive(Clone, PartialEq)]
pub struct Metric {
    pub name: String,
    /// The `name` label, where one metric holds many of Kafka's MBeans.
    pub mbean: Option<String>,
}

pub struct Counter {
    pub by_topic: Metric,
    /// Each broker's sum over all topics. Some rules give it a name of its own.
    pub total: Metric,
}

pub struct Queries<'a> {
    filter: &'a str,
    percentile: f64,
    /// In seconds.
    window: u64,
    /// In seconds.
    interval: u64,
}

impl<'a> Queries<'a> {
    pub fn new(filter: &'a str, window: Duration, percentile: f64) -> Self {
        let window = window.as_secs();
        let interval =
            USUAL_INTERVAL_SECONDS.min(window / MIN_INTERVALS).max(window / MAX_INTERVALS);
        Self { filter, percentile, window, interval }
    }

    pub fn interval(&self) -> Duration {
        Duration::from_secs(self.interval)
    }

    fn matching(&self, matchers: &[&str]) -> String {
        let all = matchers.iter().chain([&self.filter]);
        format!("{{{}}}", all.filter(|matcher| !matcher.is_empty()).join(","))
    }

    /// The names come from the server, so they are quoted.
    fn select(&self, Metric { name, mbean }: &Metric, matcher: &str) -> String {
        let mbean = mbean.as_ref().map(|mbean| format!("name={mbean:?}")).unwrap_or_default();
        self.matching(&[&format!("__name__={name:?}"), &mbean, matcher])
    }

    fn kafka_exporter_offsets(&self) -> String {
        format!("{KAFKA_EXPORTER_OFFSET}{}", self.matching(&[BY_TOPIC]))
    }

    /// Kafka's metrics that have the regular expression `word` in their own name, and those that
    /// have it in their `name` label.
    pub fn metrics_named(&self, word: &str, matcher: &str) -> [String; 2] {
        let kafkas = |rest: &str| format!(r#"__name__=~"(?i).*(kafka|broker_?topic).*{rest}""#);
        let in_name = self.matching(&[&kafkas(&format!("{word}.*")), matcher]);
        let in_label = self.matching(&[&kafkas(""), &format!(r#"name=~"(?i){word}.*""#), matcher]);
        [
            format!("count by (__name__) ({in_name})"),
            format!("count by (__name__, name) ({in_label})"),
        ]
    }

    /// The share of a metric's changes in which it fell. There is none if it never changed.
    pub fn falling_share(&self, metric: &Metric) -> String {
        let series = format!("{}[{}s]", self.select(metric, BY_TOPIC), self.window);
        format!("sum(resets({series})) / sum(changes({series}))")
    }

    /// A counter's rate a second, for each topic.
    pub fn rate(&self, counter: &Counter) -> String {
        format!("rate({}[{}s])", self.select(&counter.by_topic, BY_TOPIC), self.interval)
    }

    /// Each partition's messages a second, however many copies of kafka_exporter run.
    pub fn kafka_exporter_messages(&self) -> String {
        let offsets = self.kafka_exporter_offsets();
        format!("max by (topic, partition) (rate({offsets}[{}s]))", self.interval)
    }

    /// The topics in which kafka_exporter shows two different logs under one name.
    ///
    /// Copies that watch one cluster differ only by when they were scraped, so none is behind where
    /// another was an interval ago. A topic that is made anew looks like that, but only once.
    pub fn topics_of_two_clusters(&self) -> String {
        let (offsets, each) = (self.kafka_exporter_offsets(), "by (topic, partition)");
        let Self { window, interval, .. } = self;
        format!(
            "count by (topic) (count_over_time((max {each} ({offsets} offset {interval}s) > \
             min {each} ({offsets}) < max {each} ({offsets}))[{window}s:{}s]) > 1)",
            self.offset_step()
        )
    }

    /// Brokers are added up first, so that a leader that moves does not count twice.
    pub fn percentile(&self, rate: &str) -> String {
        let Self { window, interval, .. } = self;
        let quantile = self.percentile / 100.0;
        format!(
            "quantile_over_time({quantile}, sum by (topic, partition) ({rate})[{window}s:{interval}s])"
        )
    }

    /// The same for each topic and each hour of the day, which the label `hour` gives in UTC. A rate
    /// belongs to the middle of its interval.
    pub fn percentile_by_hour(&self, rate: &str) -> String {
        let Self { window, interval, .. } = self;
        let (quantile, half) = (self.percentile / 100.0, interval / 2);
        format!(
            "quantile_over_time({quantile}, (sum by (topic) ({rate}) * on () group_left (hour) \
             count_values(\"hour\", hour(vector(time() - {half}))))[{window}s:{interval}s])"
        )
    }

    /// How many intervals of the window have any data.
    pub fn intervals_with_data(&self, rate: &str) -> String {
        format!("count_over_time(count({rate})[{}s:{}s])", self.window, self.interval)
    }

    /// How much a counter rose over the window: for each topic, and by the brokers' totals.
    pub fn increase(&self, counter: &Counter) -> String {
        let sum = |series| format!("sum by (topic) (increase({series}[{}s]))", self.window);
        let by_topic = sum(self.select(&counter.by_topic, BY_TOPIC));
        format!("{by_topic} or {}", sum(self.select(&counter.total, BROKER_TOTAL)))
    }

    /// Each target that is being scraped now.
    pub fn targets(&self, writes: &Counter) -> String {
        let totals = self.select(&writes.total, BROKER_TOTAL);
        format!(
            "{} or count without (topic) ({totals})",
            self.targets_with_topics(&writes.by_topic)
        )
    }

    /// Those of them that show some topic. A dedicated controller does not.
    pub fn targets_with_topics(&self, writes: &Metric) -> String {
        format!("count without (topic) ({})", self.select(writes, BY_TOPIC))
    }

    /// How often each target was scraped in the window.
    pub fn scrapes(&self, writes: &Counter) -> String {
        format!("count_over_time({}[{}s])", self.select(&writes.total, BROKER_TOTAL), self.window)
    }

    /// The targets whose counters began again from zero in the window.
    pub fn resets(&self, writes: &Counter) -> String {
        format!("resets({}[{}s]) > 0", self.select(&writes.total, BROKER_TOTAL), self.window)
    }

    /// Each partition's messages a second over the window. The furthest replica is the leader.
    pub fn offset_trends(&self, end_offsets: &[Metric]) -> String {
        let brokers = end_offsets.iter().map(|metric| self.select(metric, BY_TOPIC));
        let offsets = brokers.chain([self.kafka_exporter_offsets()]).join(" or ");
        let (window, step) = (self.window, self.offset_step());
        format!("deriv(max by (topic, partition) ({offsets})[{window}s:{step}s])")
    }

    fn offset_step(&self) -> u64 {
        self.interval.max(self.window / MAX_OFFSET_POINTS)
    }
}
