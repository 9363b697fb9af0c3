//! How the services that issue credentials are reached.

use std::time::Duration;

use anyhow::ensure;
use itertools::Itertools;
use openssl::x509::X509;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts};

use crate::{
    formats::properties::Properties,
    http::Client,
    kafka::tls::{self, Protocols},
};

const TIMEOUT: Duration = Duration::from_secs(15);
/// Off EC2, the instance metadata address swallows connections.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// AWS uses plain HTTP only for services on this machine or its link.
pub fn for_aws(is_local: bool) -> Client {
    let connect_timeout = is_local.then_some(LOCAL_CONNECT_TIMEOUT);
    Client { connect_timeout, ..Client::new(TIMEOUT, MAX_ANSWER_BYTES) }
}

/// Takes the trust store and key store from the `ssl.` options of the JAAS setting.
pub fn for_token_endpoint(jaas: &Properties) -> anyhow::Result<Client> {
    // Strimzi's login handler has the same options, with a prefix.
    let options = jaas.iter().map(|(key, value)| (key.trim_start_matches("oauth."), value));
    let jaas: &Properties = &options.collect();
    ensure!(
        Protocols::new(jaas)?.is_unrestricted(),
        "rackplan cannot limit the TLS versions or cipher suites of the token endpoint. Take those \
         options out, or fetch the token with another tool and give its file"
    );
    let convert = |all: &[X509]| -> anyhow::Result<Vec<_>> {
        all.iter().map(|one| Ok(Certificate::from_der(&one.to_der()?).to_owned())).try_collect()
    };
    let mut client = Client::new(TIMEOUT, MAX_ANSWER_BYTES);
    if let Some(roots) = tls::roots(jaas)? {
        client.roots = RootCerts::new_with_certs(&convert(&roots)?);
    }
    if let Some(tls::Identity { chain, key }) = tls::identity(jaas)? {
        let key = PrivateKey::from_pem(&key.private_key_to_pem_pkcs8()?)?;
        client.identity = Some(ClientCert::new_with_certs(&convert(&chain)?, key));
    }
    Ok(client)
}
