//! The one HTTP client, set up so that neither a URL nor a login can leak.
//!
//! It follows no redirect, which could carry a secret to another host, and sends no secret through
//! a proxy in clear.

use std::{env, io::ErrorKind, time::Duration};

use tracing::subscriber::{NoSubscriber, with_default};
use ureq::{
    Agent, Error, Proxy, ProxyProtocol,
    http::{Request, Response, Uri},
    tls::{ClientCert, RootCerts, TlsConfig, TlsProvider},
};

const HTTPS_PROXIES: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const HTTP_PROXIES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

#[derive(Debug)]
pub struct Client {
    pub timeout: Duration,
    pub connect_timeout: Option<Duration>,
    /// With 0, the body is not read.
    pub max_body_bytes: u64,
    /// Whether the URL, the request or its answer may hold a secret.
    pub carries_secret: bool,
    pub roots: RootCerts,
    pub identity: Option<ClientCert>,
}

/// Worded to follow the name of the service. `ureq`'s own errors can quote the URL.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("did not answer in time")]
    Timeout,
    #[error("gave an answer over the size limit")]
    TooLarge,
    #[error("gave an answer that stops short")]
    CutShort,
    #[error("failed the TLS handshake. Is its certificate trusted, and for this host name?")]
    Tls,
    #[error("cannot be reached ({0})")]
    Unreachable(String),
    #[error("gave no valid HTTP answer")]
    NotHttp,
}

impl Client {
    /// Trusts the system's certificates.
    pub fn new(timeout: Duration, max_body_bytes: u64) -> Self {
        Self {
            timeout,
            connect_timeout: None,
            max_body_bytes,
            carries_secret: true,
            roots: RootCerts::PlatformVerifier,
            identity: None,
        }
    }

    /// Any status counts as an answer.
    pub fn send(&self, request: Request<&[u8]>) -> Result<Response<Vec<u8>>, Failure> {
        let is_https = request.uri().scheme_str() == Some("https");
        let named = proxy_variable(request.uri(), is_https);
        let (proxy, route) = match named {
            None => (None, String::new()),
            Some(name) if self.carries_secret && !is_https => {
                (None, format!("; {name} is not used for http://, as the proxy would see a secret"))
            }
            Some(name) => (Some(proxy(name)?), format!("; tried through {name}")),
        };
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls);
        let tls = tls.root_certs(self.roots.clone()).client_cert(self.identity.clone());
        let config = Agent::config_builder()
            .proxy(proxy)
            .tls_config(tls.build())
            .timeout_global(Some(self.timeout))
            .timeout_connect(self.connect_timeout)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("rackplan/", env!("CARGO_PKG_VERSION")));
        // At trace level `ureq` logs every byte.
        with_default(NoSubscriber::default(), || {
            let (head, body) = config.build().new_agent().run(request)?.into_parts();
            let body = match self.max_body_bytes {
                0 => Vec::new(),
                limit => body.into_with_config().limit(limit).read_to_vec()?,
            };
            Ok(Response::from_parts(head, body))
        })
        .map_err(|error| {
            let unreachable = |cause: &str| Failure::Unreachable(format!("{cause}{route}"));
            match error {
                Error::Timeout(ureq::Timeout::Connect) => unreachable("connecting timed out"),
                Error::Timeout(_) => Failure::Timeout,
                Error::BodyExceedsLimit(_) => Failure::TooLarge,
                Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => Failure::CutShort,
                Error::Io(error) => unreachable(&error.kind().to_string()),
                Error::HostNotFound => unreachable("the host name is not known"),
                Error::ConnectProxyFailed(_) => unreachable("the proxy refused to connect"),
                Error::NativeTls(_) | Error::Tls(_) => Failure::Tls,
                _ => Failure::NotHttp,
            }
        })
    }
}

/// The variable that names a proxy for this URL. `ureq` would take any, whatever the scheme.
fn proxy_variable(url: &Uri, is_https: bool) -> Option<&'static str> {
    let is_exempt = Proxy::try_from_env().is_some_and(|any| any.is_no_proxy(url));
    let names = if is_https { HTTPS_PROXIES } else { HTTP_PROXIES };
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    names.into_iter().find(is_set).filter(|_| !is_exempt)
}

/// The value is never shown, as it may hold the proxy's password.
fn proxy(variable: &str) -> Result<Proxy, Failure> {
    let proxy = env::var(variable).ok().and_then(|value| Proxy::new(&value).ok());
    let is_http = |p: &Proxy| matches!(p.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    proxy.filter(is_http).ok_or_else(|| {
        Failure::Unreachable(format!(
            "{variable} is not the URL of an HTTP proxy; correct it, or unset it"
        ))
    })
}
