//! A TCP or TLS stream to a broker.

use std::{
    fmt,
    io::{self, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, anyhow};
use openssl::ssl::SslStream;

use super::tls::Tls;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

pub enum Socket {
    Plain(TcpStream),
    Tls(SslStream<TcpStream>),
}

impl Socket {
    /// `timeout` holds for connecting, and then for each read and write.
    pub fn open(address: &Address, tls: Option<&Tls>, timeout: Duration) -> anyhow::Result<Self> {
        let tcp = connect(address, timeout)?;
        tcp.set_nodelay(true)?;
        set_timeout(&tcp, timeout)?;
        match tls {
            Some(tls) => tls.handshake(&address.host, tcp).map(Self::Tls),
            None => Ok(Self::Plain(tcp)),
        }
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        set_timeout(self.tcp(), timeout)
    }

    /// For a socket between requests. A broker never speaks first, so anything to read is a close.
    pub fn is_open(&self) -> bool {
        let tcp = self.tcp();
        let peeked = tcp.set_nonblocking(true).and_then(|()| tcp.peek(&mut [0]));
        tcp.set_nonblocking(false).is_ok()
            && peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(stream) => stream.write_all(bytes),
            Self::Tls(stream) => stream.write_all(bytes),
        }
    }

    pub fn read_exact(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Plain(stream) => stream.read_exact(bytes),
            Self::Tls(stream) => stream.read_exact(bytes),
        }
    }

    fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(tcp) => tcp,
            Self::Tls(stream) => stream.get_ref(),
        }
    }
}

fn set_timeout(tcp: &TcpStream, timeout: Duration) -> io::Result<()> {
    tcp.set_read_timeout(Some(timeout))?;
    tcp.set_write_timeout(Some(timeout))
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
