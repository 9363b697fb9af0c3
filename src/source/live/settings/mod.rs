//! Turns a Java `client.properties`, or librdkafka's keys, into one set of connection settings.
//!
//! Any value may be a secret, and so may a key in a mangled file. No message here repeats either,
//! and no type that holds one implements `Debug`.

mod jaas;
mod stores;

use std::{collections::HashMap, fs::File, io::Read, path::Path, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use java_properties::PropertiesIter;

pub use self::stores::Tls;
use crate::formats::limits::MAX_SETTINGS_BYTES;

/// For a broker to accept a connection, and for each step of TLS and SASL.
const SETUP_TIMEOUT: Duration = Duration::from_secs(8);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Settings {
    pub client_id: String,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    pub setup_timeout: Duration,
    pub request_timeout: Duration,
}

pub struct Sasl {
    pub mechanism: Mechanism,
    pub username: String,
    pub password: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

impl Settings {
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Self::of(&Properties::default()) };
        let name = path.display().to_string();
        let bytes = read_small(path).with_context(|| format!("cannot read {name}"))?;
        Self::of(&Properties::parse(&bytes).context(name.clone())?).context(name)
    }

    fn of(properties: &Properties) -> anyhow::Result<Self> {
        let (tls, sasl) = properties.protocol()?;
        let client_id = properties.get("client.id").unwrap_or("rackplan");
        Ok(Self {
            client_id: client_id.into(),
            sasl: sasl.then(|| Sasl::of(properties)).transpose()?,
            tls: tls.then(|| Tls::of(properties)).transpose()?,
            setup_timeout: properties
                .timeout(&["socket.connection.setup.timeout.ms"])?
                .unwrap_or(SETUP_TIMEOUT),
            request_timeout: properties
                .timeout(&["request.timeout.ms", "socket.timeout.ms"])?
                .unwrap_or(REQUEST_TIMEOUT),
        })
    }
}

/// Parses client properties and their credentials, and opens none of the files that they name.
#[cfg(feature = "fuzzing")]
pub fn check_client_properties(bytes: &[u8]) -> anyhow::Result<()> {
    let properties = Properties::parse(bytes)?;
    let (_, sasl) = properties.protocol()?;
    sasl.then(|| Sasl::of(&properties)).transpose().map(drop)
}

impl Sasl {
    fn of(properties: &Properties) -> anyhow::Result<Self> {
        let name = properties.get("sasl.mechanism").or(properties.get("sasl.mechanisms"));
        let mechanism = match name.map(str::to_ascii_uppercase).as_deref() {
            Some("PLAIN") => Mechanism::Plain,
            Some("SCRAM-SHA-256") => Mechanism::ScramSha256,
            Some("SCRAM-SHA-512") => Mechanism::ScramSha512,
            Some("GSSAPI") => return Err(unsupported("Kerberos")),
            Some("AWS_MSK_IAM") => return Err(unsupported("MSK IAM")),
            Some("OAUTHBEARER") => return Err(unsupported("OAuth")),
            Some(_) => return Err(unsupported("this sasl.mechanism")),
            None => {
                return Err(unsupported("Kerberos, the default when sasl.mechanism is not set"));
            }
        };
        let options = properties.get("sasl.jaas.config").map(jaas::options).transpose()?;
        let options = options.unwrap_or_default();
        if options.get("tokenauth").is_some_and(|on| on.eq_ignore_ascii_case("true")) {
            return Err(unsupported("a delegation token"));
        }
        let credential = |name: &str| {
            let own_key = properties.get(&format!("sasl.{name}"));
            let value = options.get(name).map(String::as_str).or(own_key);
            ensure!(
                !value.is_some_and(|v| v.contains('\0')),
                "a {name} cannot hold a NUL character"
            );
            value.filter(|value| !value.is_empty()).map(String::from).with_context(|| {
                format!(
                    "SASL needs a {name}, in sasl.jaas.config or sasl.{name}. If \
                     sasl.jaas.config spans lines, end each but the last with a backslash"
                )
            })
        };
        Ok(Self { mechanism, username: credential("username")?, password: credential("password")? })
    }
}

fn unsupported(what: &str) -> anyhow::Error {
    anyhow!(
        "rackplan cannot log in with {what}. It has TLS, PLAIN and SCRAM. Save the cluster with \
         Kafka's own tools, and give rackplan the files:\n  \
         kafka-topics.sh --bootstrap-server HOST:PORT --command-config FILE --describe > topics.txt\n  \
         kafka-broker-api-versions.sh --bootstrap-server HOST:PORT --command-config FILE > brokers.txt\n  \
         kafka-log-dirs.sh --bootstrap-server HOST:PORT --command-config FILE --describe > sizes.txt\n  \
         rackplan check topics.txt brokers.txt sizes.txt"
    )
}

#[derive(Default)]
struct Properties(HashMap<String, String>);

impl Properties {
    fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        // The parser's own decoding panics on a file that ends inside a character.
        let text = encoding_rs::WINDOWS_1252.decode(bytes).0;
        let mut parser = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
        let mut values = HashMap::new();
        parser.read_into(|key, value| drop(values.insert(key, value))).map_err(|error| {
            let line = error.line_number().map(|n| format!("line {n}: ")).unwrap_or_default();
            anyhow!("{line}expected Java properties, in which a backslash is written twice")
        })?;
        for value in values.values_mut() {
            *value = value.trim().into();
            ensure!(!value.contains('\0'), "expected Java properties, and found a NUL character");
        }
        let properties = Self(values);
        let is_security = |key: &str| key.starts_with("ssl.") || key.starts_with("sasl.");
        let is_indirect =
            |(key, value): (&String, &String)| is_security(key) && value.contains("${");
        if properties.get("config.providers").is_some() && properties.0.iter().any(is_indirect) {
            return Err(unsupported("settings from config.providers"));
        }
        Ok(properties)
    }

    /// An empty value counts as none.
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Whether to use TLS, and whether to use SASL.
    fn protocol(&self) -> anyhow::Result<(bool, bool)> {
        match self.get("security.protocol").map(str::to_ascii_uppercase).as_deref() {
            None | Some("PLAINTEXT") => Ok((false, false)),
            Some("SSL") => Ok((true, false)),
            Some("SASL_PLAINTEXT") => Ok((false, true)),
            Some("SASL_SSL") => Ok((true, true)),
            Some(_) => {
                bail!("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
            }
        }
    }

    /// The first of `keys` that is set, kept within what librdkafka accepts.
    fn timeout(&self, keys: &[&str]) -> anyhow::Result<Option<Duration>> {
        let Some((key, value)) = keys.iter().find_map(|key| Some((key, self.get(key)?))) else {
            return Ok(None);
        };
        let millis: u64 = value.parse().map_err(|_| anyhow!("{key} must be a whole number"))?;
        Ok(Some(Duration::from_millis(millis.clamp(1000, 300_000))))
    }
}

fn read_small(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SETTINGS_BYTES + 1).read_to_end(&mut bytes)?;
    let mib = MAX_SETTINGS_BYTES >> 20;
    ensure!(bytes.len() as u64 <= MAX_SETTINGS_BYTES, "it is over the limit of {mib} MiB");
    Ok(bytes)
}
