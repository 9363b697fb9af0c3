//! Turns a Java `client.properties`, or librdkafka's keys, into one set of connection settings.
//!
//! Any value may be a secret. No message under `kafka/` repeats one, and no type that holds one
//! implements `Debug`.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail, ensure};
use parking_lot::Mutex;

use super::{
    credentials::{read_small, unsupported},
    sasl::Sasl,
    socket::Address,
    tls::Tls,
};
use crate::formats::properties::Properties;

/// For a broker to accept a connection, and for each step of TLS and SASL.
const SETUP_TIMEOUT: Duration = Duration::from_secs(8);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LOGIN_PAUSE: Duration = Duration::from_secs(2);

pub struct Config {
    pub bootstrap: Vec<Address>,
    pub client_id: String,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    pub setup_timeout: Duration,
    pub request_timeout: Duration,
    /// When and why a token or ticket could last not be had.
    login_failure: Mutex<Option<(Instant, String)>>,
}

impl Config {
    /// Takes the values of `--bootstrap-server` and `--command-config`.
    pub fn load(bootstrap: &str, path: Option<&Path>) -> anyhow::Result<Self> {
        let addresses = bootstrap.split(',').filter(|text| !text.trim().is_empty());
        let bootstrap = addresses.map(str::parse).collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(!bootstrap.is_empty(), "--bootstrap-server names no broker");
        let Some(path) = path else { return Self::new(bootstrap, &Properties::default()) };
        let name = path.display().to_string();
        let bytes = read_small(path).with_context(|| format!("cannot read {name}"))?;
        let properties = Properties::parse(&bytes).context(name.clone())?;
        Self::new(bootstrap, &properties).context(name)
    }

    fn new(bootstrap: Vec<Address>, properties: &Properties) -> anyhow::Result<Self> {
        refuse_config_providers(properties)?;
        let (tls, sasl) = protocol(properties)?;
        let setup_timeout = timeout(properties, &["socket.connection.setup.timeout.ms"])?;
        let request_timeout = timeout(properties, &["request.timeout.ms", "socket.timeout.ms"])?;
        Ok(Self {
            client_id: properties.get("client.id").unwrap_or("rackplan").into(),
            sasl: sasl.then(|| Sasl::new(properties, &bootstrap)).transpose()?,
            tls: tls.then(|| Tls::new(properties)).transpose()?,
            setup_timeout: setup_timeout.unwrap_or(SETUP_TIMEOUT),
            request_timeout: request_timeout.unwrap_or(REQUEST_TIMEOUT),
            login_failure: Mutex::default(),
            bootstrap,
        })
    }

    /// Makes sure of a current token or ticket. A failure stands for a moment, so that connections
    /// to many brokers do not each wait in turn for an issuer that is down.
    pub fn prepare_login(&self) -> anyhow::Result<()> {
        let Some(sasl) = &self.sasl else { return Ok(()) };
        let mut failure = self.login_failure.lock();
        if let Some((_, cause)) = failure.as_ref().filter(|(at, _)| at.elapsed() < LOGIN_PAUSE) {
            bail!("{cause}");
        }
        sasl.prepare().inspect_err(|error| *failure = Some((Instant::now(), format!("{error:#}"))))
    }
}

/// Parses client properties and their credentials, and opens none of the files that they name.
#[cfg(feature = "fuzzing")]
pub fn check_client_properties(bytes: &[u8]) -> anyhow::Result<()> {
    let properties = Properties::parse(bytes)?;
    refuse_config_providers(&properties)?;
    let (_, sasl) = protocol(&properties)?;
    sasl.then(|| Sasl::new(&properties, &[])).transpose().map(drop)
}

/// Whether to use TLS, and whether to use SASL.
fn protocol(properties: &Properties) -> anyhow::Result<(bool, bool)> {
    match properties.get("security.protocol").map(str::to_ascii_uppercase).as_deref() {
        None | Some("PLAINTEXT") => Ok((false, false)),
        Some("SSL") => Ok((true, false)),
        Some("SASL_PLAINTEXT") => Ok((false, true)),
        Some("SASL_SSL") => Ok((true, true)),
        Some(_) => bail!("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"),
    }
}

/// The first of `keys` that is set, kept within what librdkafka accepts.
fn timeout(properties: &Properties, keys: &[&str]) -> anyhow::Result<Option<Duration>> {
    let Some((key, value)) = keys.iter().find_map(|key| Some((key, properties.get(key)?))) else {
        return Ok(None);
    };
    let millis: u64 = value.parse().map_err(|_| anyhow!("{key} must be a whole number"))?;
    Ok(Some(Duration::from_millis(millis.clamp(1000, 300_000))))
}

/// Java would fill in `${provider:key}`. Sent as it stands, it would pass for a wrong password.
fn refuse_config_providers(properties: &Properties) -> anyhow::Result<()> {
    let is_indirect = |(key, value): (&str, &str)| {
        (key.starts_with("ssl.") || key.starts_with("sasl.")) && value.contains("${")
    };
    match properties.get("config.providers").is_some() && properties.iter().any(is_indirect) {
        true => Err(unsupported("settings from config.providers")),
        false => Ok(()),
    }
}
