//! The flags that read rates from Prometheus.

use std::{collections::BTreeMap, ops::RangeInclusive, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use ureq::http::Uri;

use crate::{
    model::request::ForBroker,
    source::prometheus::{Prometheus, Rate, Server},
};

const PERCENTILE: f64 = 95.0;
/// Prometheus itself gives up on a query after this long, unless told otherwise.
const TIMEOUT: Duration = Duration::from_secs(120);
const TIMEOUT_SECONDS: RangeInclusive<u64> = 1..=3600;
pub(super) const HEADING: &str = "Rates";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct PrometheusFlags {
    /// Read write, read and message rates from Prometheus
    ///
    /// A bearer token is taken from RACKPLAN_PROMETHEUS_TOKEN or --prometheus-secret-file.
    #[arg(long, value_name = "URL", conflicts_with = "sample", help_heading = HEADING)]
    prometheus: Option<String>,
    /// Which percentile of each topic's rate to plan for [default: 95]
    #[arg(long, value_name = "N")]
    #[arg(requires = "prometheus", hide_short_help = true, help_heading = HEADING)]
    percentile: Option<f64>,
    /// Label matchers that pick this cluster's series, as in cluster="prod"
    #[arg(long, value_name = "MATCHERS")]
    #[arg(requires = "prometheus", hide_short_help = true, help_heading = HEADING)]
    prometheus_filter: Option<String>,
    /// The label that names each broker, if not its pod or instance
    #[arg(long, value_name = "LABEL")]
    #[arg(requires = "prometheus", hide_short_help = true, help_heading = HEADING)]
    prometheus_broker_label: Option<String>,
    /// The ids of brokers whose names do not end in them, as in 1=10.0.0.5:9404
    #[arg(long, value_name = "ID=NAME", value_delimiter = ',')]
    #[arg(requires = "prometheus", hide_short_help = true, help_heading = HEADING)]
    prometheus_broker: Vec<ForBroker<String>>,
    /// Your own query for writes, reads or messages, as in 'writes=rate(bytes_in[5m])'
    ///
    /// It gives a rate a second, labelled by topic and perhaps by partition. With any of these, no
    /// other series is read.
    #[arg(long, value_name = "RATE=PROMQL")]
    #[arg(conflicts_with_all = ["prometheus_filter", "prometheus_broker", "prometheus_broker_label"])]
    #[arg(requires = "prometheus", hide_short_help = true, help_heading = HEADING)]
    prometheus_query: Vec<String>,
    /// Log in as this user, with the password in RACKPLAN_PROMETHEUS_PASSWORD
    #[arg(long, value_name = "NAME")]
    #[arg(requires = "prometheus", hide_short_help = true, help_heading = HEADING)]
    prometheus_user: Option<String>,
    /// Take the bearer token, or the user's password, from a file
    #[arg(long, value_name = "FILE")]
    #[arg(requires = "prometheus", hide_short_help = true, help_heading = HEADING)]
    prometheus_secret_file: Option<PathBuf>,
    /// How long to wait for each query [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(requires = "prometheus", hide_short_help = true, help_heading = HEADING)]
    prometheus_timeout: Option<Duration>,
}

impl PrometheusFlags {
    pub fn check(&self, window: Duration) -> Result<Option<Prometheus>> {
        let Some(url) = &self.prometheus else { return Ok(None) };
        // 0.95 would be a quantile, given by mistake.
        let percentile = self.percentile.unwrap_or(PERCENTILE);
        ensure!(
            (1.0..=100.0).contains(&percentile),
            "--percentile must be from 1 to 100, as in 95"
        );
        let mut brokers = BTreeMap::new();
        for ForBroker { broker, value } in &self.prometheus_broker {
            if brokers.insert(value.clone(), *broker).is_some_and(|earlier| earlier != *broker) {
                bail!("--prometheus-broker gives {value} two ids");
            }
        }
        let filter = self.prometheus_filter.as_deref().unwrap_or_default();
        Ok(Some(Prometheus {
            server: self.server(url)?,
            window,
            percentile,
            filter: filter.trim().trim_matches(['{', '}']).into(),
            broker_label: self.prometheus_broker_label.clone(),
            brokers,
            queries: self.queries()?,
        }))
    }

    /// The URL is shown in reports. Until it is known to hold no secret, no message repeats it.
    fn server(&self, url: &str) -> Result<Server> {
        let url = url.trim().trim_end_matches('/');
        ensure!(
            !url.contains(['@', '?', '#']),
            "--prometheus takes a URL without a login or parameters. Give --prometheus-user and \
             set RACKPLAN_PROMETHEUS_PASSWORD, or set RACKPLAN_PROMETHEUS_TOKEN"
        );
        let is_web = |uri: Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
        };
        ensure!(
            url.parse().is_ok_and(is_web),
            "--prometheus takes a URL that begins with https:// or http://"
        );
        ensure!(
            !self.prometheus_user.as_ref().is_some_and(|user| user.contains(':')),
            "--prometheus-user takes a name alone. Put the password in RACKPLAN_PROMETHEUS_PASSWORD"
        );
        let timeout = self.prometheus_timeout.unwrap_or(TIMEOUT);
        ensure!(
            TIMEOUT_SECONDS.contains(&timeout.as_secs()),
            "--prometheus-timeout must be from 1s to 1h"
        );
        Ok(Server {
            url: url.into(),
            user: self.prometheus_user.clone(),
            secret_file: self.prometheus_secret_file.clone(),
            timeout,
        })
    }

    fn queries(&self) -> Result<BTreeMap<Rate, String>> {
        let mut queries = BTreeMap::new();
        for text in &self.prometheus_query {
            let pair = text.split_once('=').and_then(|(name, query)| {
                let rate = Rate::ALL.into_iter().find(|rate| rate.to_string() == name.trim())?;
                Some((rate, query.trim())).filter(|(_, query)| !query.is_empty())
            });
            let (rate, query) =
                pair.context("--prometheus-query takes writes=, reads= or messages=, then PromQL")?;
            ensure!(
                queries.insert(rate, query.into()).is_none(),
                "there are two queries for {rate}"
            );
        }
        Ok(queries)
    }
}
