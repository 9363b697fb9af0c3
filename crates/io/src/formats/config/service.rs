//! The `[serve]` and `[autopilot]` tables.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::Keys;
use crate::{
    formats::proposals::JobKind,
    model::{change_window::ChangeWindow, units::Bytes},
};

/// Paths are as written, so they may be relative to the config.
#[derive(Clone, Debug)]
pub struct ServeTable {
    pub listen: SocketAddr,
    /// How often the cluster is read.
    pub every: Duration,
    pub token_file: Option<PathBuf>,
    /// The certificate chain and its key.
    pub tls: Option<[PathBuf; 2]>,
    pub behind_tls_proxy: bool,
    /// The names that browsers may use, beside `localhost` and IP addresses. In lower case.
    pub hosts: Vec<String>,
}

impl ServeTable {
    pub fn read(mut keys: Keys) -> Result<Self> {
        let mut path = |key| keys.one(key, PathBuf::from_str);
        let (token_file, cert, key) = (path("token-file")?, path("tls-cert")?, path("tls-key")?);
        ensure!(cert.is_some() == key.is_some(), "give both `tls-cert` and `tls-key`");
        let table = Self {
            listen: keys
                .one("listen", parse_address)?
                .unwrap_or((Ipv4Addr::LOCALHOST, 8480).into()),
            every: keys.one("every", parse_interval)?.unwrap_or(Duration::from_secs(30)),
            token_file,
            tls: cert.zip(key).map(Into::into),
            behind_tls_proxy: keys.switch("behind-tls-proxy")?,
            hosts: keys.many("hosts", parse_host)?,
        };
        keys.finish()?;
        ensure!(
            !table.is_exposed() || table.token_file.is_some(),
            "other machines can reach this service, so it needs `token-file`"
        );
        ensure!(
            table.listen.ip().is_loopback() || table.tls.is_some() || table.behind_tls_proxy,
            "tokens would cross the network in clear. Give `tls-cert` and `tls-key`, or \
             `behind-tls-proxy = true` if a proxy provides TLS"
        );
        Ok(table)
    }

    /// Whether other machines can reach it, directly or through a proxy.
    pub fn is_exposed(&self) -> bool {
        !self.listen.ip().is_loopback() || self.behind_tls_proxy || !self.hosts.is_empty()
    }
}

/// Who decides that a kind of job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// It is not proposed.
    Off,
    /// A person approves each proposal.
    Ask,
    /// It runs unattended, within the guards.
    Auto,
}

#[derive(Clone, Debug)]
pub struct Autopilot {
    /// In the order of [`JobKind::ALL`].
    modes: [Mode; 4],
    /// For rebalances. Empty means at any time.
    pub during: Vec<ChangeWindow>,
    pub broker_down_after: Duration,
    pub max_brokers_down: usize,
    pub max_bytes_per_day: Bytes,
    pub cooldown: Duration,
}

impl Autopilot {
    pub fn read(mut keys: Keys) -> Result<Self> {
        let mut modes = [Mode::Ask; 4];
        for (mode, kind) in modes.iter_mut().zip(JobKind::ALL) {
            *mode = keys.one(&kind.to_string(), parse_mode)?.unwrap_or(Mode::Ask);
        }
        let minutes = |count: u64| Duration::from_secs(60 * count);
        let table = Self {
            modes,
            during: keys.many("during", str::parse)?,
            broker_down_after: keys
                .one("broker-down-after", parse_interval)?
                .unwrap_or(minutes(30)),
            max_brokers_down: keys.one("max-brokers-down", parse_count)?.unwrap_or(1),
            max_bytes_per_day: keys
                .one("max-bytes-per-day", str::parse)?
                .unwrap_or(Bytes(5_000_000_000_000)),
            cooldown: keys.one("cooldown", humantime::parse_duration)?.unwrap_or(minutes(60)),
        };
        keys.finish()?;
        Ok(table)
    }

    pub fn mode(&self, kind: JobKind) -> Mode {
        self.modes[kind as usize]
    }
}

fn parse_mode(text: &str) -> Result<Mode, &'static str> {
    match text {
        "off" => Ok(Mode::Off),
        "ask" => Ok(Mode::Ask),
        "auto" => Ok(Mode::Auto),
        _ => Err("expected off, ask or auto"),
    }
}

fn parse_count(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "expected a whole number")
}

fn parse_host(text: &str) -> Result<String, &'static str> {
    let is_name =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    is_name.then(|| text.to_lowercase()).ok_or("expected a host name alone, with no scheme or port")
}

pub fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = humantime::parse_duration(text).ok().filter(|time| time.as_secs() > 0);
    interval.ok_or("expected a duration such as 15m or 1h, at least 1s")
}

/// A bare port is on loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or(text.parse()).map_err(|_| "expected a port, or an address such as 0.0.0.0:9464")
}
