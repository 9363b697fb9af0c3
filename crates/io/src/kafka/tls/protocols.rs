//! The TLS versions and cipher suites that the client properties allow.

use anyhow::{Context, ensure};
use itertools::Itertools;
use openssl::ssl::{SslContextBuilder, SslVersion, cipher_name};

use crate::formats::properties::Properties;

const VERSIONS: &str = "ssl.enabled.protocols";
const SUITES: &str = "ssl.cipher.suites";
/// Java refuses these even if they are listed. An anonymous suite would skip the certificate.
const NEVER: &str = "!aNULL:!eNULL:!MD5:!3DES:!DES:!RC4";
/// Offered only with a pre-shared key, and rackplan has none. A list cannot be empty.
const UNUSABLE_TLS12_SUITE: &str = "PSK-AES256-GCM-SHA384";

/// Older versions are never used, as in Java since 2021.
pub struct Protocols {
    tls12: Suites,
    tls13: Suites,
}

#[derive(PartialEq)]
enum Suites {
    /// The version is turned off.
    None,
    Usual,
    /// In OpenSSL's syntax.
    Only(String),
}

impl Protocols {
    pub fn new(properties: &Properties) -> anyhow::Result<Self> {
        let (mut tls12, mut tls13) =
            properties.get(SUITES).map_or((Suites::Usual, Suites::Usual), suites);
        let is_enabled = |version: &str| {
            let listed = properties.get(VERSIONS);
            listed.is_none_or(|all| all.split(',').any(|one| one.trim() == version))
        };
        if !is_enabled("TLSv1.2") {
            tls12 = Suites::None;
        }
        // Java takes `ssl.protocol` as the newest version to use.
        if !is_enabled("TLSv1.3") || properties.is("ssl.protocol", "TLSv1.2") {
            tls13 = Suites::None;
        }
        ensure!(
            tls12 != Suites::None || tls13 != Suites::None,
            "{VERSIONS}, ssl.protocol and {SUITES} together allow no cipher suite of TLSv1.2 or \
             TLSv1.3 that rackplan has"
        );
        Ok(Self { tls12, tls13 })
    }

    pub fn is_unrestricted(&self) -> bool {
        self.tls12 == Suites::Usual && self.tls13 == Suites::Usual
    }

    pub fn restrict(&self, context: &mut SslContextBuilder) -> anyhow::Result<()> {
        let oldest =
            if self.tls12 == Suites::None { SslVersion::TLS1_3 } else { SslVersion::TLS1_2 };
        context.set_min_proto_version(Some(oldest))?;
        let unusable = || format!("{SUITES} names no cipher suite that rackplan can use");
        if let Suites::Only(list) = &self.tls12 {
            context.set_cipher_list(list).ok().with_context(unusable)?;
        }
        match &self.tls13 {
            Suites::None => context.set_max_proto_version(Some(SslVersion::TLS1_2))?,
            Suites::Usual => {}
            Suites::Only(list) => context.set_ciphersuites(list).ok().with_context(unusable)?,
        }
        Ok(())
    }

    /// The value for librdkafka's `ssl.cipher.suites`, which governs only TLS 1.2. librdkafka has
    /// no setting for versions, or for the suites of TLS 1.3.
    pub fn for_librdkafka(&self) -> anyhow::Result<Option<&str>> {
        ensure!(
            self.tls13 == Suites::Usual,
            "librdkafka, which --sample uses, cannot be kept from TLSv1.3 or any of its cipher \
             suites, as {VERSIONS}, ssl.protocol or {SUITES} asks. Allow them, or use --prometheus"
        );
        Ok(match &self.tls12 {
            Suites::None => Some(UNUSABLE_TLS12_SUITE),
            Suites::Usual => None,
            Suites::Only(list) => Some(list),
        })
    }
}

/// The suites of TLS 1.2 and of TLS 1.3, from Java's list of standard names or from librdkafka's
/// cipher string, which has the same key.
fn suites(setting: &str) -> (Suites, Suites) {
    let names = setting.split(',').map(str::trim).filter(|name| !name.is_empty()).collect_vec();
    let is_javas = |name: &&str| name.starts_with("TLS_") || name.starts_with("SSL_");
    if setting.contains(':') || !names.iter().any(is_javas) {
        return (Suites::Only(format!("{setting}:{NEVER}")), Suites::Usual);
    }
    let known = names.into_iter().filter(|name| !name.ends_with("_SCSV")).map(cipher_name);
    // OpenSSL has names of its own only for the suites from before TLS 1.3.
    let (tls13, tls12): (Vec<_>, Vec<_>) =
        known.filter(|&name| name != "(NONE)").partition(|name| name.starts_with("TLS_"));
    let usual =
        ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"];
    let tls12 = match tls12.is_empty() {
        true => Suites::None,
        false => Suites::Only(format!("{}:{NEVER}", tls12.join(":"))),
    };
    let tls13 = match tls13.is_empty() {
        true => Suites::None,
        false if usual.iter().all(|name| tls13.contains(name)) => Suites::Usual,
        false => Suites::Only(tls13.join(":")),
    };
    (tls12, tls13)
}
