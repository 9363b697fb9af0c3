//! HTTP for the services that issue credentials. No log or error repeats what was sent or received.

use std::time::Duration;

use anyhow::Context;
use itertools::Itertools;
use openssl::x509::X509;
use tracing::subscriber::{NoSubscriber, with_default};
use ureq::{
    Agent, Error,
    http::{Request, Response},
    tls::{Certificate, ClientCert, PrivateKey, RootCerts},
};

use crate::{formats::properties::Properties, kafka::tls};

const TIMEOUT: Duration = Duration::from_secs(15);
/// Off EC2, the instance metadata address swallows connections.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub struct Http(Agent);

impl Http {
    /// Trusts what the system trusts.
    pub fn new() -> Self {
        Self::with_tls(RootCerts::PlatformVerifier, None)
    }

    /// Takes the trust store and key store from the `ssl.` options of the JAAS setting.
    pub fn for_token_endpoint(jaas: &Properties) -> anyhow::Result<Self> {
        let convert = |all: &[X509]| -> anyhow::Result<Vec<_>> {
            all.iter().map(|one| Ok(Certificate::from_der(&one.to_der()?).to_owned())).try_collect()
        };
        let roots = match tls::roots(jaas).context("sasl.jaas.config")? {
            Some(roots) => RootCerts::new_with_certs(&convert(&roots)?),
            None => RootCerts::PlatformVerifier,
        };
        let identity = match tls::identity(jaas).context("sasl.jaas.config")? {
            Some(tls::Identity { chain, key }) => {
                let key = PrivateKey::from_pem(&key.private_key_to_pem_pkcs8()?)?;
                Some(ClientCert::new_with_certs(&convert(&chain)?, key))
            }
            None => None,
        };
        Ok(Self::with_tls(roots, identity))
    }

    fn with_tls(roots: RootCerts, identity: Option<ClientCert>) -> Self {
        Self(crate::http::agent(roots, identity, TIMEOUT))
    }

    /// An error is worded to follow the name of the service.
    pub fn send(&self, request: Request<&[u8]>) -> Result<Response<Vec<u8>>, String> {
        // Plain HTTP is for services on this machine or its link, such as instance metadata.
        // A proxy cannot reach those, and would see the secrets.
        let request = match request.uri().scheme_str() {
            Some("http") => {
                let direct = self.0.configure_request(request).proxy(None);
                direct.timeout_connect(Some(LOCAL_CONNECT_TIMEOUT)).build()
            }
            _ => request,
        };
        // At trace level the HTTP client logs every byte.
        with_default(NoSubscriber::default(), || {
            let (head, body) = self.0.run(request)?.into_parts();
            let body = body.into_with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
            Ok(Response::from_parts(head, body))
        })
        .map_err(|error| match error {
            Error::Timeout(_) => "did not answer in time".into(),
            Error::HostNotFound => "has a host name that is not known".into(),
            Error::Io(error) => format!("cannot be reached ({})", error.kind()),
            Error::NativeTls(_) | Error::Tls(_) => {
                "failed the TLS handshake. Is its certificate trusted, and for this host name?"
                    .into()
            }
            Error::ConnectProxyFailed(_) => "is behind a proxy that refused to connect".into(),
            _ => "gave no valid HTTP answer".into(),
        })
    }
}
