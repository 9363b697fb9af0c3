//! TLS as the client properties ask for it, and why a handshake failed.
//!
//! It is OpenSSL, like librdkafka's, so that both accept the same certificates.

mod protocols;
mod stores;

use std::{net::TcpStream, path::PathBuf};

use anyhow::{Context, anyhow, bail};
use openssl::{
    ssl::{HandshakeError, SslConnector, SslFiletype, SslMethod, SslStream, SslVerifyMode},
    x509::{
        X509, X509VerifyResult,
        store::{X509Lookup, X509StoreBuilder},
        verify::X509VerifyFlags,
    },
};

pub use self::{
    protocols::Protocols,
    stores::{Identity, identity, roots},
};
use super::credentials::unsupported;
use crate::formats::properties::Properties;

/// OpenSSL's `X509_V_ERR_HOSTNAME_MISMATCH` and `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const WRONG_NAME: [i32; 2] = [62, 64];
/// `X509_V_ERR_CERT_NOT_YET_VALID` and `X509_V_ERR_CERT_HAS_EXPIRED`.
const OUT_OF_DATE: [i32; 2] = [9, 10];

pub struct Tls {
    pub settings: TlsSettings,
    /// Built once, for all connections.
    connector: SslConnector,
}

pub struct TlsSettings {
    /// `None` trusts what the system trusts.
    pub roots: Option<Vec<X509>>,
    pub identity: Option<Identity>,
    pub protocols: Protocols,
    pub revocations: Option<PathBuf>,
    pub verify_certificate: bool,
    pub verify_host_name: bool,
}

impl Tls {
    pub fn new(properties: &Properties) -> anyhow::Result<Self> {
        const NAME_CHECK: &str = "ssl.endpoint.identification.algorithm";
        // Such a class decides whom to trust. The system's roots are no substitute.
        let engine = properties.get("ssl.engine.factory.class");
        if engine.is_some_and(|class| !class.ends_with(".DefaultSslEngineFactory")) {
            return Err(unsupported("a custom ssl.engine.factory.class"));
        }
        // Java turns it off with an empty value, and librdkafka with `none`.
        let is_blank = properties.has(NAME_CHECK) && properties.get(NAME_CHECK).is_none();
        let settings = TlsSettings {
            roots: roots(properties)?,
            identity: identity(properties)?,
            protocols: Protocols::new(properties)?,
            revocations: properties.get("ssl.crl.location").map(PathBuf::from),
            verify_certificate: !properties.is("enable.ssl.certificate.verification", "false"),
            verify_host_name: !is_blank && !properties.is(NAME_CHECK, "none"),
        };
        Ok(Self { connector: connector(&settings).context("cannot set up TLS")?, settings })
    }

    pub fn handshake(&self, host: &str, tcp: TcpStream) -> anyhow::Result<SslStream<TcpStream>> {
        let session = self.connector.configure()?.verify_hostname(self.settings.verify_host_name);
        session.connect(host, tcp).map_err(|error| tls_failure(error, host, &self.settings))
    }
}

fn connector(tls: &TlsSettings) -> anyhow::Result<SslConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    tls.protocols.restrict(&mut builder)?;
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

fn tls_failure(error: HandshakeError<TcpStream>, host: &str, tls: &TlsSettings) -> anyhow::Error {
    let handshake = match error {
        HandshakeError::SetupFailure(error) => return anyhow!("cannot set up TLS: {error}"),
        HandshakeError::WouldBlock(_) => return anyhow!("the TLS handshake got no answer in time"),
        HandshakeError::Failure(handshake) => handshake,
    };
    let verdict = handshake.ssl().verify_result();
    if verdict == X509VerifyResult::OK || !tls.verify_certificate {
        return match handshake.error().to_string().contains("alert") {
            true if !tls.protocols.is_unrestricted() => anyhow!(
                "the broker ended the TLS handshake. Check that it has a version and a cipher \
                 suite that ssl.enabled.protocols, ssl.protocol and ssl.cipher.suites allow, and \
                 that it accepts the client certificate or needs none"
            ),
            true => refused_client(tls),
            false => anyhow!("the TLS handshake failed. Does this listener use TLS?"),
        };
    }
    if WRONG_NAME.contains(&verdict.as_raw()) {
        anyhow!(
            "the broker's certificate is not for the host name {host}. Connect by a name that it \
             lists, or set ssl.endpoint.identification.algorithm to nothing to skip this check"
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

/// The broker ended the session. With TLS 1.3 this shows only at the first request, after the handshake.
pub fn refused_client(tls: &TlsSettings) -> anyhow::Error {
    match tls.identity {
        Some(_) => anyhow!("the broker refused the client certificate. Does it trust the issuer?"),
        None => anyhow!(
            "the broker ended the TLS session. If it wants a client certificate, set \
             ssl.keystore.location"
        ),
    }
}
