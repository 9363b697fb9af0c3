//! The warnings from measuring rates. They go when another source replaces those rates.

#[derive(Clone, Debug, thiserror::Error)]
pub enum RateWarning {
    #[error("{0}")]
    Saved(String),
    #[error("Write rates are unknown, as are the others: --sample needs log sizes.")]
    SampleWithoutSizes,
    #[error("End offsets cannot be read, so messages and reads are unknown: {0}.")]
    OffsetsUnread(String),
    #[error("{0}. So reads are unknown; --fan-out can stand in.")]
    CommitsUnread(String),
    #[error(
        "The consumer groups cannot be read ({0}), so reads are unknown; --fan-out can stand in."
    )]
    GroupsUnread(String),
    #[error("History gives no write rate for {topics}: {cause}.")]
    NoHistory { topics: String, cause: String },
    #[error("Prometheus has kafka_exporter's offsets alone, so writes and reads are unknown.")]
    OnlyOffsets,
    #[error("Prometheus has no {name} for these topics, so {rate} are unknown.")]
    NoSeries { name: String, rate: String },
    #[error(
        "Most writes in Prometheus are to topics that the input lacks ({0}). Check that both are \
         of one cluster."
    )]
    ForeignTopics(String),
    #[error(
        "The topics in Prometheus account for only {share} of the brokers' {rate}. Check that the \
         exporter's rules leave none out."
    )]
    Unaccounted { share: String, rate: String },
    #[error(
        "Prometheus has rates for only {history} of the last {window}, so they may miss a peak."
    )]
    ShortHistory { history: String, window: String },
    #[error(
        "Prometheus scrapes {strangers}, which cannot be matched to a broker id. The numbers \
         agree, so that traffic counts as that of broker {ids}. Give --prometheus-broker ID=NAME \
         for each, or --prometheus-broker-label."
    )]
    UnmatchedTargets { strangers: String, ids: String },
    #[error(
        "The window holds {count}, as after a restart, on {targets}. Rates allow for that, but \
         clients that caught up afterwards may have raised them."
    )]
    CounterResets { count: String, targets: String },
    #[error("Prometheus no longer scrapes broker {0}, so rates rest on its earlier series.")]
    NoLongerScraped(String),
    #[error(
        "Prometheus has no series for broker {0}, so the rates of the partitions that it leads \
         are unknown. Check that it is scraped, or give --prometheus-broker ID=NAME."
    )]
    NotScraped(String),
}
