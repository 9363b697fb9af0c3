//! One logged-in connection to one broker, which sends a request and waits for its answer.

use std::{
    io::{self, ErrorKind},
    time::{Duration, Instant},
};

use anyhow::{anyhow, bail, ensure};
use bytes::Bytes;
use kafka_protocol::{
    ResponseError,
    messages::{
        ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader, SaslAuthenticateRequest,
        SaslHandshakeRequest, api_versions_response::ApiVersion,
    },
    protocol::{self, Decodable, Encodable, StrBytes, VersionRange},
};

use super::{
    config::Config,
    error::{Error, Result},
    sasl::{Rejected, Sasl},
    socket::{Address, Socket},
    tls::refused_client,
};
use crate::text::list;

/// Below what the first bytes of a TLS or HTTP answer would be as a length.
const MAX_RESPONSE_BYTES: u32 = 256 << 20;
/// Load balancers and NAT drop idle connections in silence, some after four minutes.
const MAX_IDLE: Duration = Duration::from_secs(120);
/// How much of a login's lifetime to use. Java's client stops at about the same point.
const SESSION_SHARE: f64 = 0.8;

/// Every request of `kafka-protocol`, and any newer version that it lacks.
pub trait Request: Encodable {
    const KEY: i16;
    const VERSIONS: VersionRange;
    type Response: Decodable;

    fn api() -> ApiKey {
        ApiKey::try_from(Self::KEY).expect("every request has a known key")
    }
}

impl<R: protocol::Request> Request for R {
    const KEY: i16 = <R as protocol::Request>::KEY;
    const VERSIONS: VersionRange = <R as protocol::Message>::VERSIONS;
    type Response = <R as protocol::Request>::Response;
}

pub struct Connection {
    socket: Socket,
    client_id: StrBytes,
    supported: Vec<ApiVersion>,
    correlation_id: i32,
    last_used: Instant,
    /// A broker with `connections.max.reauth.ms` closes a connection that is used after its login
    /// has expired. A new connection costs little more than logging in again on this one.
    replace_at: Option<Instant>,
}

impl Connection {
    pub fn open(config: &Config, address: &Address) -> Result<Self> {
        config.prepare_login().map_err(Error::Login)?;
        let socket = Socket::open(address, config.tls.as_ref(), config.setup_timeout);
        let mut connection = Self {
            socket: socket.map_err(Error::Unreachable)?,
            client_id: config.client_id.clone().into(),
            supported: Vec::new(),
            correlation_id: 0,
            last_used: Instant::now(),
            replace_at: None,
        };
        connection.learn_versions(config).map_err(Error::Unreachable)?;
        if let Some(sasl) = &config.sasl {
            connection.log_in(sasl, &address.host).map_err(|error| match error.downcast() {
                Ok(Error::NoAnswer(cause)) => Error::Unreachable(cause.context("while logging in")),
                Ok(other) => Error::Login(other.into()),
                Err(cause) => Error::Login(cause),
            })?;
        }
        let timeout = connection.socket.set_timeout(config.request_timeout);
        timeout.map_err(|error| Error::Unreachable(error.into()))?;
        Ok(connection)
    }

    /// Whether a request sent now can expect an answer.
    pub fn is_usable(&self) -> bool {
        self.last_used.elapsed() < MAX_IDLE
            && self.replace_at.is_none_or(|at| Instant::now() < at)
            && self.socket.is_open()
    }

    /// The newest version of a request that both sides have.
    pub fn version<R: Request>(&self) -> Result<i16> {
        let theirs = self.supported.iter().find(|api| api.api_key == R::KEY);
        let theirs = theirs.map(|api| VersionRange { min: api.min_version, max: api.max_version });
        match theirs.map(|theirs| theirs.intersect(&R::VERSIONS)) {
            Some(shared) if !shared.is_empty() => Ok(shared.max),
            _ => Err(Error::Unsupported(R::api())),
        }
    }

    pub fn send<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.send_version(request, self.version::<R>()?)
    }

    pub fn send_version<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let frame = self.encode(request, version).map_err(Error::Invalid)?;
        let answer = self.round_trip(&frame).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::new(ErrorKind::TimedOut, "no answer came in time"),
            ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "the connection was closed"),
            _ => error,
        });
        self.last_used = Instant::now();
        let answer = answer.map_err(|error| Error::NoAnswer(error.into()))?;
        self.decode::<R>(answer, version).map_err(Error::NoAnswer)
    }

    fn learn_versions(&mut self, config: &Config) -> anyhow::Result<()> {
        // Version 0 has no body, and every broker takes it.
        let answer = self.send_version(&ApiVersionsRequest::default(), 0);
        let answer = answer.map_err(|error| match &config.tls {
            _ if is_timeout(&error) => error.into(),
            Some(tls) => refused_client(&tls.settings),
            None => anyhow!(
                "it does not answer as a plain Kafka listener. If it uses TLS, give \
                 --command-config with security.protocol=SSL or SASL_SSL"
            ),
        })?;
        self.supported = answer.api_keys;
        Ok(())
    }

    fn log_in(&mut self, sasl: &Sasl, host: &str) -> anyhow::Result<()> {
        let mechanism = sasl.mechanism();
        // With version 0 the login would follow as bare bytes, as it did before Kafka 1.0.
        self.version::<SaslAuthenticateRequest>()?;
        let request = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
        let handshake = self.send_version(&request, 1)?;
        match ResponseError::try_from_code(handshake.error_code) {
            None => {}
            Some(ResponseError::UnsupportedSaslMechanism) => bail!(
                "this listener does not offer the mechanism {mechanism}. It offers {}",
                list(&handshake.mechanisms)
            ),
            Some(_) => bail!("this listener does not use SASL. Check security.protocol"),
        }
        sasl.log_in(host, &mut |message| self.authenticate(message))
    }

    fn authenticate(&mut self, message: &[u8]) -> anyhow::Result<Bytes> {
        let sent = Instant::now();
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.to_vec().into());
        let answer = self.send(&request)?;
        // The broker's own words are left out, as they may repeat what was sent.
        ensure!(answer.error_code == 0, Rejected);
        let lifetime = u64::try_from(answer.session_lifetime_ms).ok().filter(|&ms| ms > 0);
        let usable = lifetime.map(|ms| Duration::from_millis(ms).mul_f64(SESSION_SHARE));
        self.replace_at = usable.and_then(|usable| sent.checked_add(usable));
        Ok(answer.auth_bytes)
    }

    /// The request with its header, after its length.
    fn encode<R: Request>(&self, request: &R, version: i16) -> anyhow::Result<Vec<u8>> {
        let mut frame = vec![0; 4];
        RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(self.client_id.clone()))
            .encode(&mut frame, R::api().request_header_version(version))?;
        request.encode(&mut frame, version)?;
        let length = i32::try_from(frame.len() - 4)?;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        Ok(frame)
    }

    fn decode<R: Request>(&self, mut answer: Bytes, version: i16) -> anyhow::Result<R::Response> {
        let header =
            ResponseHeader::decode(&mut answer, R::api().response_header_version(version))?;
        ensure!(header.correlation_id == self.correlation_id, "the answer is to another request");
        R::Response::decode(&mut answer, version)
    }

    fn round_trip(&mut self, frame: &[u8]) -> io::Result<Bytes> {
        self.socket.write_all(frame)?;
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        if length > MAX_RESPONSE_BYTES {
            return Err(io::Error::new(ErrorKind::InvalidData, "the answer is too long"));
        }
        let mut answer = vec![0; length as usize];
        self.socket.read_exact(&mut answer)?;
        Ok(answer.into())
    }
}

pub fn is_timeout(error: &Error) -> bool {
    let Error::NoAnswer(cause) = error else { return false };
    cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::TimedOut)
}
