//! Loads certificates and keys from JKS, PKCS12 and PEM. They stay in memory.

use std::{
    fs, iter,
    path::Path,
    sync::{LazyLock, OnceLock},
};

use anyhow::{Context, anyhow, bail, ensure};
use itertools::Itertools;
use openssl::{
    pkcs12::{ParsedPkcs12_2, Pkcs12},
    pkey::{PKey, Private},
    provider::Provider,
    x509::{X509, X509VerifyResult},
};
use regex::Regex;

use crate::{formats::properties::Properties, kafka::credentials::read_small};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

/// What this client shows for mutual TLS.
pub struct Identity {
    /// Its own certificate, and then its issuers'.
    pub chain: Vec<X509>,
    pub key: PKey<Private>,
}

/// The certificates to trust, if the properties name any.
pub fn roots(properties: &Properties) -> anyhow::Result<Option<Vec<X509>>> {
    if let Some(folder) = properties.get("ssl.ca.location").filter(|at| Path::new(at).is_dir()) {
        let files = fs::read_dir(folder).context("cannot read ssl.ca.location")?.flatten();
        let pems = files.filter_map(|file| read_small(&file.path()).ok());
        let roots = pems.flat_map(|pem| X509::stack_from_pem(&pem)).flatten().collect_vec();
        ensure!(!roots.is_empty(), "ssl.ca.location holds no certificate");
        return Ok(Some(roots));
    }
    let keys =
        ["ssl.truststore.certificates", "ssl.ca.pem", "ssl.truststore.location", "ssl.ca.location"];
    let Some(store) = Store::open(properties, &keys)? else { return Ok(None) };
    let password = "ssl.truststore.password";
    let roots = match store.format() {
        Format::Pkcs12 => trusted_entries(store.pkcs12(properties, password)?),
        Format::Jks | Format::Pem => store.certificates(properties, password)?,
    };
    ensure!(!roots.is_empty(), "{} holds no certificate", store.setting);
    Ok(Some(roots))
}

/// Java trusts a key's own certificate, and those that were imported as entries of their own. It
/// does not trust a key's issuers. OpenSSL hides the attribute that marks an entry, so beside a key
/// an entry is known by its alias: keytool names an issuer by its subject, as in `CN=root`.
fn trusted_entries(store: ParsedPkcs12_2) -> Vec<X509> {
    let others = store.ca.into_iter().flatten().collect_vec();
    let Some(own) = store.cert else { return others };
    let issuer = |of: &&X509| others.iter().find(|other| other.issued(of) == X509VerifyResult::OK);
    let chain = iter::successors(Some(&own), issuer).take(others.len() + 1).collect_vec();
    let is_entry = |certificate: &&X509| {
        // An issuer that was also imported is stored twice.
        let is_only_an_issuer = chain.contains(certificate)
            && others.iter().filter(|other| other == certificate).count() == 1;
        !is_only_an_issuer && certificate.alias().is_some_and(|alias| !alias.contains(&b'='))
    };
    others.iter().filter(is_entry).chain([&own]).cloned().collect()
}

pub fn identity(properties: &Properties) -> anyhow::Result<Option<Identity>> {
    const STORE: &str = "ssl.keystore.location";
    let chains =
        ["ssl.keystore.certificate.chain", "ssl.certificate.pem", "ssl.certificate.location"];
    let chain = Store::open(properties, &[&chains[..], &[STORE]].concat())?;
    let key =
        Store::open(properties, &["ssl.keystore.key", "ssl.key.pem", "ssl.key.location", STORE])?;
    let (chain, key) = match (chain, key) {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (chain, key),
        (Some(alone), None) | (None, Some(alone)) => {
            bail!("{} is set, but mutual TLS needs both a certificate and a key", alone.setting)
        }
    };
    let identity = match key.format() {
        Format::Jks => key.jks_identity(properties)?,
        Format::Pem | Format::Pkcs12 => Identity {
            chain: chain.certificates(properties, "ssl.keystore.password")?,
            key: key.private_key(properties)?,
        },
    };
    let public_key = identity.chain.first().and_then(|own| own.public_key().ok());
    ensure!(
        public_key.is_some_and(|public| public.public_eq(&identity.key)),
        "the key in {} is not that of the first certificate in {}",
        key.setting,
        chain.setting
    );
    Ok(Some(identity))
}

enum Format {
    Jks,
    Pkcs12,
    Pem,
}

/// The content of one setting, or of the file that it names.
struct Store {
    setting: &'static str,
    bytes: Vec<u8>,
}

impl Store {
    /// Opens the first of `settings` that is set.
    fn open(properties: &Properties, settings: &[&'static str]) -> anyhow::Result<Option<Self>> {
        let set = settings.iter().find_map(|&setting| Some((setting, properties.get(setting)?)));
        // `probe` is librdkafka's word for the system's certificates.
        let Some((setting, value)) = set.filter(|&set| set != ("ssl.ca.location", "probe")) else {
            return Ok(None);
        };
        let bytes = match setting.ends_with(".location") {
            // The value is not shown: it could be a key that was pasted into the wrong setting.
            true => read_small(value.as_ref())
                .with_context(|| format!("cannot read the file that {setting} names"))?,
            false => with_line_breaks(value).into_bytes(),
        };
        Ok(Some(Self { setting, bytes }))
    }

    /// By content, as Java reads a PKCS12 store that is declared to be JKS.
    fn format(&self) -> Format {
        if self.bytes.starts_with(&JKS_MAGIC) {
            Format::Jks
        } else if memchr::memmem::find(&self.bytes, b"-----BEGIN ").is_some() {
            Format::Pem
        } else {
            Format::Pkcs12
        }
    }

    fn certificates(&self, properties: &Properties, password: &str) -> anyhow::Result<Vec<X509>> {
        let setting = self.setting;
        let certificates = match self.format() {
            Format::Pem => X509::stack_from_pem(&self.bytes).ok(),
            Format::Pkcs12 => {
                let store = self.pkcs12(properties, password)?;
                Some(store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect())
            }
            Format::Jks => {
                let store = self.jks(properties, password)?;
                // Java also trusts each key's own certificate, but not the rest of its chain.
                let of = |alias: &String| match store.get_trusted_certificate_entry(alias) {
                    Ok(entry) => Some(entry.certificate),
                    Err(_) => store
                        .get_private_key_entry_certificate_chain(alias)
                        .ok()?
                        .into_iter()
                        .next(),
                };
                store
                    .aliases()
                    .iter()
                    .filter_map(of)
                    .map(|c| X509::from_der(&c.content).ok())
                    .collect()
            }
        };
        let certificates: Vec<_> =
            certificates.with_context(|| format!("a certificate in {setting} is damaged"))?;
        ensure!(!certificates.is_empty(), "{setting} holds no certificate");
        Ok(certificates)
    }

    fn private_key(&self, properties: &Properties) -> anyhow::Result<PKey<Private>> {
        let setting = self.setting;
        if let Format::Pkcs12 = self.format() {
            let store = self.pkcs12(properties, "ssl.keystore.password")?;
            return store.pkey.with_context(|| format!("{setting} holds no private key"));
        }
        // Given no password at all, OpenSSL would ask for one on the terminal.
        let password = properties.get("ssl.key.password").unwrap_or_default();
        PKey::private_key_from_pem_passphrase(&self.bytes, password.as_bytes())
            .map_err(|_| anyhow!("{setting} holds no private key, or ssl.key.password is wrong"))
    }

    fn jks_identity(&self, properties: &Properties) -> anyhow::Result<Identity> {
        let setting = self.setting;
        let store = self.jks(properties, "ssl.keystore.password")?;
        let aliases = store.aliases().into_iter().filter(|alias| store.is_private_key_entry(alias));
        let alias = aliases.min().with_context(|| format!("{setting} holds no private key"))?;
        let password =
            properties.get("ssl.key.password").or(properties.get("ssl.keystore.password"));
        let entry = store
            .get_private_key_entry(&alias, &latin1(password.unwrap_or_default()))
            .map_err(|_| anyhow!("ssl.key.password does not open the key in {setting}"))?;
        let damaged = |_| anyhow!("the key in {setting} is damaged");
        let chain = entry.certificate_chain.iter().map(|c| X509::from_der(&c.content));
        Ok(Identity {
            chain: chain.try_collect().map_err(damaged)?,
            key: PKey::private_key_from_pkcs8(&entry.private_key).map_err(damaged)?,
        })
    }

    fn jks(
        &self,
        properties: &Properties,
        password_setting: &str,
    ) -> anyhow::Result<jks::KeyStore> {
        let (setting, password) = (self.setting, properties.get(password_setting));
        let mut store = jks::KeyStore::new();
        match store.load(&self.bytes[..], &latin1(password.unwrap_or_default())) {
            // The password only guards against tampering, and Java does without it too.
            Err(jks::KeyStoreError::InvalidDigest) if password.is_none() => Ok(store),
            Err(jks::KeyStoreError::InvalidDigest) => {
                bail!("{password_setting} does not open {setting}")
            }
            Err(_) => bail!("{setting} is a damaged JKS store"),
            Ok(()) => Ok(store),
        }
    }

    fn pkcs12(
        &self,
        properties: &Properties,
        password_setting: &str,
    ) -> anyhow::Result<ParsedPkcs12_2> {
        // Older keytools encrypt with RC2, which OpenSSL 3 has only in its legacy provider.
        static LEGACY: OnceLock<Option<Provider>> = OnceLock::new();
        LEGACY.get_or_init(|| Provider::try_load(None, "legacy", true).ok());
        let setting = self.setting;
        let store = Pkcs12::from_der(&self.bytes)
            .map_err(|_| anyhow!("{setting} is not in the JKS, PKCS12 or PEM format"))?;
        store
            .parse2(properties.get(password_setting).unwrap_or_default())
            .map_err(|_| anyhow!("{password_setting} does not open {setting}"))
    }
}

/// The `jks` crate takes a password as one byte for each character.
fn latin1(password: &str) -> Vec<u8> {
    encoding_rs::mem::encode_latin1_lossy(&password.replace(|c| c > '\u{ff}', "?")).into_owned()
}

/// PEM inside a properties file loses its line breaks. Java does without them; OpenSSL cannot.
fn with_line_breaks(pem: &str) -> String {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(-----BEGIN [A-Z ]+-----)([A-Za-z0-9+/=\s]+)(-----END [A-Z ]+-----)\s*")
            .unwrap()
    });
    let rewrap = |block: &regex::Captures| {
        let digits = block[2].chars().filter(|c| !c.is_whitespace()).chunks(64);
        let body = digits.into_iter().map(String::from_iter).join("\n");
        format!("{}\n{body}\n{}\n", &block[1], &block[3])
    };
    BLOCK.replace_all(pem, rewrap).into_owned()
}
