//! The series of the common exporters, and the PromQL that is asked about them.

use std::time::Duration;

use itertools::Itertools;

use super::Rate;

/// The names under which one exporter publishes Kafka's metrics.
pub struct Exporter {
    pub name: &'static str,
    /// Counters for each broker and topic. The series without a topic is the broker's total.
    writes: Metric,
    reads: Metric,
    messages: Metric,
    /// A gauge for each replica.
    end_offset: Metric,
}

/// A metric's name, and the label matchers that belong to it.
#[derive(Clone, Copy)]
pub struct Metric(pub &'static str, &'static str);

const JMX_END_OFFSET: Metric = Metric("kafka_log_log_logendoffset", "");
const MBEAN_COUNT: &str = "kafka_server_BrokerTopicMetrics_Count";

pub const EXPORTERS: [Exporter; 3] = [
    Exporter {
        name: "the JMX exporter",
        writes: Metric("kafka_server_brokertopicmetrics_bytesin_total", ""),
        reads: Metric("kafka_server_brokertopicmetrics_bytesout_total", ""),
        messages: Metric("kafka_server_brokertopicmetrics_messagesin_total", ""),
        end_offset: JMX_END_OFFSET,
    },
    Exporter {
        name: "Strimzi's metrics reporter",
        writes: Metric("kafka_server_brokertopicmetrics_bytesinpersec_total", ""),
        reads: Metric("kafka_server_brokertopicmetrics_bytesoutpersec_total", ""),
        messages: Metric("kafka_server_brokertopicmetrics_messagesinpersec_total", ""),
        end_offset: JMX_END_OFFSET,
    },
    Exporter {
        name: "MSK or the JMX exporter without rules",
        writes: Metric(MBEAN_COUNT, r#"name="BytesInPerSec""#),
        reads: Metric(MBEAN_COUNT, r#"name="BytesOutPerSec""#),
        messages: Metric(MBEAN_COUNT, r#"name="MessagesInPerSec""#),
        end_offset: Metric("kafka_log_Log_Value", r#"name="LogEndOffset""#),
    },
];

/// kafka_exporter has each partition's end offset, and nothing about bytes.
pub const KAFKA_EXPORTER_OFFSET: Metric = Metric("kafka_topic_partition_current_offset", "");

const BY_TOPIC: &str = r#"topic!="""#;
const BROKER_TOTAL: &str = r#"topic="""#;

/// Rates are averaged over intervals. Five minutes spans several scrapes at any usual setting.
const USUAL_INTERVAL_SECONDS: u64 = 300;
/// A week of quarter hours. More would cost Prometheus memory and tell little.
const MAX_INTERVALS: u64 = 672;
const MIN_INTERVALS: u64 = 4;
/// A trend needs few points, and there is a series for every replica.
const MAX_OFFSET_POINTS: u64 = 48;

impl Exporter {
    pub fn counter(&self, rate: Rate) -> Metric {
        match rate {
            Rate::Writes => self.writes,
            Rate::Reads => self.reads,
            Rate::Messages => self.messages,
        }
    }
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

    fn select(&self, Metric(name, own): Metric, matcher: &str) -> String {
        format!(
            "{name}{{{}}}",
            [own, matcher, self.filter].iter().filter(|m| !m.is_empty()).join(",")
        )
    }

    /// A counter's rate a second, for each topic.
    pub fn rate(&self, counter: Metric) -> String {
        format!("rate({}[{}s])", self.select(counter, BY_TOPIC), self.interval)
    }

    /// Each partition's messages a second, however many copies of kafka_exporter run.
    pub fn kafka_exporter_messages(&self) -> String {
        format!("max by (topic, partition) ({})", self.rate(KAFKA_EXPORTER_OFFSET))
    }

    /// Brokers are added up first, so that a leader that moves does not count twice.
    pub fn percentile(&self, rate: &str) -> String {
        let Self { window, interval, .. } = self;
        let quantile = self.percentile / 100.0;
        format!(
            "quantile_over_time({quantile}, sum by (topic, partition) ({rate})[{window}s:{interval}s])"
        )
    }

    /// How many intervals of the window have any data.
    pub fn intervals_with_data(&self, rate: &str) -> String {
        format!("count_over_time(count({rate})[{}s:{}s])", self.window, self.interval)
    }

    /// How much a counter rose over the window: for each topic, and by the brokers' totals.
    pub fn increase(&self, counter: Metric) -> String {
        format!("sum by (topic) (increase({}[{}s]))", self.select(counter, ""), self.window)
    }

    /// Each target that is being scraped now.
    pub fn targets(&self, exporter: &Exporter) -> String {
        format!("count without (topic) ({})", self.select(exporter.writes, ""))
    }

    /// Those of them that show some topic. A dedicated controller does not.
    pub fn targets_with_topics(&self, exporter: &Exporter) -> String {
        format!("count without (topic) ({})", self.select(exporter.writes, BY_TOPIC))
    }

    /// How often each target was scraped in the window.
    pub fn scrapes(&self, exporter: &Exporter) -> String {
        format!("count_over_time({}[{}s])", self.select(exporter.writes, BROKER_TOTAL), self.window)
    }

    /// The targets whose counters began again from zero in the window.
    pub fn resets(&self, exporter: &Exporter) -> String {
        format!("resets({}[{}s]) > 0", self.select(exporter.writes, BROKER_TOTAL), self.window)
    }

    /// Each partition's messages a second over the window. The furthest replica is the leader.
    pub fn offset_trends(&self, exporter: &Exporter) -> String {
        let offsets =
            [exporter.end_offset, KAFKA_EXPORTER_OFFSET].map(|m| self.select(m, BY_TOPIC));
        let (offsets, window) = (offsets.join(" or "), self.window);
        let step = self.interval.max(window / MAX_OFFSET_POINTS);
        format!("deriv(max by (topic, partition) ({offsets})[{window}s:{step}s])")
    }
}
