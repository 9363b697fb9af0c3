//! Opens a TCP or TLS stream to a broker, and says why when it cannot.

use std::{
    fmt,
    io::{self, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use openssl::{
    ssl::{HandshakeError, SslConnector, SslFiletype, SslMethod, SslVerifyMode},
    x509::{
        X509VerifyResult,
        store::{X509Lookup, X509StoreBuilder},
        verify::X509VerifyFlags,
    },
};

use super::settings::{Settings, Tls};

/// OpenSSL's `X509_V_ERR_HOSTNAME_MISMATCH` and `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const WRONG_NAME: [i32; 2] = [62, 64];
/// `X509_V_ERR_CERT_NOT_YET_VALID` and `X509_V_ERR_CERT_HAS_EXPIRED`.
const OUT_OF_DATE: [i32; 2] = [9, 10];

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = anyhow::Error;

    /// Like Kafka's tools, passes over a listener's name, as in `SSL://host:9093`.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        let address = text.split_once("://").map_or(text, |(_, address)| address);
        let parts = address.rsplit_once(':').and_then(|(host, port)| {
            let host = host.trim_start_matches('[').trim_end_matches(']');
            let legal = |c: char| c.is_ascii_alphanumeric() || "-._:%".contains(c);
            let port = port.parse().ok().filter(|_| !host.is_empty() && host.chars().all(legal))?;
            Some(Self { host: host.into(), port })
        });
        // The text is not shown: it could be a URL with a password in it.
        parts.context("--bootstrap-server must be HOST:PORT, or several joined by commas")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Socket {
    pub stream: Box<dyn Stream>,
    /// The same socket, under any TLS.
    tcp: TcpStream,
}

impl Socket {
    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.tcp.set_read_timeout(Some(timeout))?;
        self.tcp.set_write_timeout(Some(timeout))
    }
}

/// The settings, with their TLS context built once for all connections.
pub struct Dialer {
    pub settings: Settings,
    connector: Option<SslConnector>,
}

impl Dialer {
    pub fn new(settings: Settings) -> anyhow::Result<Self> {
        let connector = settings.tls.as_ref().map(connector).transpose();
        Ok(Self { connector: connector.context("cannot set up TLS")?, settings })
    }

    pub fn dial(&self, address: &Address) -> anyhow::Result<Socket> {
        let tcp = connect(address, self.settings.setup_timeout)?;
        tcp.set_nodelay(true)?;
        let mut socket = Socket { stream: Box::new(tcp.try_clone()?), tcp };
        socket.set_timeout(self.settings.setup_timeout)?;
        if let Some((connector, tls)) = self.connector.as_ref().zip(self.settings.tls.as_ref()) {
            let session = connector.configure()?.verify_hostname(tls.verify_host_name);
            let stream = session.connect(&address.host, socket.tcp.try_clone()?);
            socket.stream = Box::new(stream.map_err(|error| tls_failure(error, address, tls))?);
        }
        Ok(socket)
    }
}

fn connect(address: &Address, timeout: Duration) -> anyhow::Result<TcpStream> {
    let resolved = (address.host.as_str(), address.port).to_socket_addrs();
    let candidates: Vec<_> = resolved.map(Iterator::collect).unwrap_or_default();
    let mut outcome = Err(anyhow!("the host name is not known"));
    for candidate in &candidates {
        let share = timeout / candidates.len() as u32;
        outcome = TcpStream::connect_timeout(candidate, share).context("cannot connect");
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

fn connector(tls: &Tls) -> anyhow::Result<SslConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    let mut store = X509StoreBuilder::new()?;
    match &tls.roots {
        Some(roots) => roots.iter().try_for_each(|root| store.add_cert(root.clone()))?,
        None => store.set_default_paths()?,
    }
    if let Some(path) = &tls.revocations {
        if store.add_lookup(X509Lookup::file())?.load_crl_file(path, SslFiletype::PEM).is_err() {
            bail!("ssl.crl.location does not name a revocation list in the PEM format");
        }
        store.set_flags(X509VerifyFlags::CRL_CHECK)?;
    }
    builder.set_cert_store(store.build());
    if !tls.verify_certificate {
        builder.set_verify(SslVerifyMode::NONE);
    }
    if let Some(identity) = &tls.identity {
        builder.set_certificate(&identity.chain[0])?;
        for issuer in &identity.chain[1..] {
            builder.add_extra_chain_cert(issuer.clone())?;
        }
        builder.set_private_key(&identity.key)?;
    }
    Ok(builder.build())
}

fn tls_failure(error: HandshakeError<TcpStream>, address: &Address, tls: &Tls) -> anyhow::Error {
    let handshake = match error {
        HandshakeError::SetupFailure(error) => return anyhow!("cannot set up TLS: {error}"),
        HandshakeError::WouldBlock(_) => return anyhow!("the TLS handshake got no answer in time"),
        HandshakeError::Failure(handshake) => handshake,
    };
    let verdict = handshake.ssl().verify_result();
    if verdict == X509VerifyResult::OK || !tls.verify_certificate {
        return match handshake.error().to_string().contains("alert") {
            true => refused_client(tls),
            false => anyhow!("the TLS handshake failed. Does this listener use TLS?"),
        };
    }
    if WRONG_NAME.contains(&verdict.as_raw()) {
        anyhow!(
            "the broker's certificate is not for the host name {}. Connect by a name that it \
             lists, or set ssl.endpoint.identification.algorithm to nothing to skip this check",
            address.host
        )
    } else if OUT_OF_DATE.contains(&verdict.as_raw()) {
        anyhow!("the broker's certificate is out of date ({verdict})")
    } else {
        anyhow!(
            "the broker's certificate is not trusted ({verdict}). ssl.truststore.location must \
             hold the root certificate of its issuer"
        )
    }
}

/// With TLS 1.3 this shows only at the first request, after the handshake.
pub fn refused_client(tls: &Tls) -> anyhow::Error {
    match tls.identity {
        Some(_) => anyhow!("the broker refused the client certificate. Does it trust the issuer?"),
        None => anyhow!(
            "the broker ended the TLS session. If it wants a client certificate, set \
             ssl.keystore.location"
        ),
    }
}
