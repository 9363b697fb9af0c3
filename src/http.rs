//! The HTTP client, set up so that neither a URL nor a login can leak.

use std::time::Duration;

use tracing::subscriber::{NoSubscriber, with_default};
use ureq::{
    Agent, Error,
    tls::{ClientCert, RootCerts, TlsConfig, TlsProvider},
};

/// A client that takes any status as an answer. It follows no redirect, which could carry a secret
/// to another host.
pub fn agent(roots: RootCerts, identity: Option<ClientCert>, timeout: Duration) -> Agent {
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls);
    let config = Agent::config_builder()
        .tls_config(tls.root_certs(roots).client_cert(identity).build())
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("rackplan/", env!("CARGO_PKG_VERSION")));
    config.build().new_agent()
}

/// Lends `exchange` a client that trusts the system's certificates.
pub fn with_client<T>(timeout: Duration, exchange: impl FnOnce(&Agent) -> T) -> T {
    let client = agent(RootCerts::PlatformVerifier, None, timeout);
    // At trace level the client logs all that it sends.
    with_default(NoSubscriber::default(), || exchange(&client))
}

/// In our own words, since some of the client's errors quote the URL.
pub fn describe(error: &Error) -> String {
    match error {
        Error::Timeout(_) => "it did not answer in time".into(),
        Error::HostNotFound => "its host was not found".into(),
        Error::Io(error) => format!("it could not be reached ({})", error.kind()),
        Error::NativeTls(_) | Error::Tls(_) => {
            "TLS failed; check that this machine trusts its certificate".into()
        }
        Error::ConnectProxyFailed(_) => "the proxy refused to connect".into(),
        _ => "there was no valid HTTP answer".into(),
    }
}
