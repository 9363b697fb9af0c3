//! The same cluster through librdkafka, with the same TLS and login.
//!
//! It finds partition leaders and group coordinators by itself, which `--sample` needs.

use std::{ffi::CString, time::Duration};

use anyhow::{anyhow, ensure};
use itertools::Itertools;
use openssl::x509::X509;
use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, KafkaResult},
    types::RDKafkaRespErr,
};

use super::{
    client::Client,
    config::Config,
    sasl::{Bearer, Sasl},
    tls::TlsSettings,
};

/// A librdkafka consumer that never subscribes or commits.
pub struct Handle<'a> {
    consumer: BaseConsumer<Context>,
    config: &'a Config,
}

impl Client {
    /// A new handle. `group` is needed only to read that group's committed offsets.
    pub(super) fn librdkafka(&self, group: Option<&str>) -> anyhow::Result<Handle<'_>> {
        let mut settings = client_config(&self.config)?;
        settings.set("bootstrap.servers", self.usual_address().to_string());
        if let Some(group) = group {
            settings.set("group.id", group);
        }
        let consumer = settings.create_with_context(Context::default());
        let consumer = consumer.map_err(|error| match error {
            // This error repeats the value, which may be a secret.
            KafkaError::ClientConfig(_, _, key, _) => anyhow!("librdkafka rejects its {key}"),
            other => other.into(),
        })?;
        Ok(Handle { consumer, config: &self.config })
    }
}

impl Handle<'_> {
    /// Brings the credentials up to date, and runs `call` with the request timeout.
    pub(super) fn call<T>(
        &self,
        call: impl FnOnce(&BaseConsumer<Context>, Duration) -> KafkaResult<T>,
    ) -> anyhow::Result<T> {
        if let Some(sasl) = &self.config.sasl {
            sasl.renew_if_due();
        }
        self.config.prepare_login()?;
        if let Some(Sasl::Bearer(bearer)) = &self.config.sasl {
            self.set_token(bearer)?;
        }
        call(&self.consumer, self.config.request_timeout).map_err(|error| {
            // A failed connection shows as a timeout. Its cause waits in the queue of events.
            for _ in 0..100 {
                self.consumer.poll(Duration::ZERO);
            }
            match *self.consumer.context().cause.lock() {
                Some(cause) => anyhow!("{cause}"),
                None => error.into(),
            }
        })
    }

    /// `rdkafka`'s own callback cannot pass SASL extensions, which Confluent Cloud requires.
    #[expect(unsafe_code)]
    fn set_token(&self, bearer: &Bearer) -> anyhow::Result<()> {
        let token = CString::new(bearer.token()?)?;
        let extensions = bearer.extensions.iter().flat_map(|(key, value)| [key, value]);
        let extensions: Vec<_> = extensions.map(|text| CString::new(&**text)).try_collect()?;
        let mut pointers = extensions.iter().map(|text| text.as_ptr()).collect_vec();
        // The broker judges the token, and the next call replaces it.
        let expiry_ms = (jiff::Timestamp::now() + Duration::from_secs(3600)).as_millisecond();
        let mut reason = [0; 256];
        // SAFETY: the client is alive, every string ends in NUL and outlives the call, and each
        // length is that of its array. librdkafka copies what it keeps.
        let code = unsafe {
            rdkafka::bindings::rd_kafka_oauthbearer_set_token(
                self.consumer.client().native_ptr(),
                token.as_ptr(),
                expiry_ms,
                c"rackplan".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                reason.as_mut_ptr(),
                reason.len(),
            )
        };
        let accepted = code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
        ensure!(accepted, "librdkafka rejects the token or a SASL extension");
        Ok(())
    }
}

/// Keeps why a connection failed, in our own words: librdkafka's can quote credentials.
#[derive(Default)]
pub struct Context {
    cause: Mutex<Option<&'static str>>,
}

impl ConsumerContext for Context {}

impl ClientContext for Context {
    fn error(&self, _: KafkaError, _: &str) {}

    fn log(&self, _: RDKafkaLogLevel, _: &str, message: &str) {
        let cause = match message {
            _ if message.contains("missing a GSSAPI module") => {
                "librdkafka cannot use Kerberos. Install Cyrus SASL's GSSAPI plugin: \
                 libsasl2-modules-gssapi-mit on Debian, or cyrus-sasl-gssapi on Red Hat"
            }
            _ if message.contains("SASL") => "librdkafka's login to a broker failed",
            _ if message.contains("SSL") => "librdkafka's TLS session with a broker failed",
            _ => return,
        };
        self.cause.lock().get_or_insert(cause);
    }
}

fn client_config(config: &Config) -> anyhow::Result<ClientConfig> {
    let protocol = match (&config.sasl, &config.tls) {
        (None, None) => "plaintext",
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    let mut settings = ClientConfig::new();
    settings
        .set_log_level(RDKafkaLogLevel::Error)
        .set("security.protocol", protocol)
        .set("client.id", &config.client_id)
        .set("socket.timeout.ms", config.request_timeout.as_millis().to_string())
        .set("socket.connection.setup.timeout.ms", config.setup_timeout.as_millis().to_string())
        .set("receive.message.max.bytes", "1000000000")
        .set("allow.auto.create.topics", "false")
        .set("enable.auto.commit", "false")
        // An open transaction would hold back the offsets that a sample reads.
        .set("isolation.level", "read_uncommitted")
        .set("enable.metrics.push", "false");
    if let Some(sasl) = &config.sasl {
        settings.set("sasl.mechanism", sasl.mechanism());
        match sasl {
            Sasl::Plain(user) | Sasl::Scram(_, user) => {
                settings.set("sasl.username", &user.name).set("sasl.password", &user.password);
            }
            Sasl::Kerberos(kerberos) => {
                // It finds our tickets through the environment, and must not run `kinit` itself.
                settings
                    .set("sasl.kerberos.service.name", &kerberos.service)
                    .set("sasl.kerberos.min.time.before.relogin", "0");
            }
            Sasl::Bearer(_) => {}
        }
    }
    if let Some(tls) = &config.tls {
        set_tls(&mut settings, &tls.settings)?;
    }
    Ok(settings)
}

fn set_tls(config: &mut ClientConfig, tls: &TlsSettings) -> anyhow::Result<()> {
    let pem = |certificates: &[X509]| -> anyhow::Result<String> {
        let blocks: Vec<_> = certificates.iter().map(|c| c.to_pem()).try_collect()?;
        Ok(String::from_utf8(blocks.concat())?)
    };
    let algorithm = if tls.verify_host_name { "https" } else { "none" };
    config
        .set("enable.ssl.certificate.verification", tls.verify_certificate.to_string())
        .set("ssl.endpoint.identification.algorithm", algorithm);
    if let Some(suites) = tls.protocols.for_librdkafka()? {
        config.set("ssl.cipher.suites", suites);
    }
    if let Some(roots) = &tls.roots {
        config.set("ssl.ca.pem", pem(roots)?);
    }
    if let Some(path) = &tls.revocations {
        config.set("ssl.crl.location", path.to_string_lossy());
    }
    if let Some(identity) = &tls.identity {
        config.set("ssl.certificate.pem", pem(&identity.chain)?);
        config.set("ssl.key.pem", String::from_utf8(identity.key.private_key_to_pem_pkcs8()?)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{io::Read, net::TcpListener};

    use super::*;

    /// The cipher suites in librdkafka's ClientHello, by their numbers.
    fn offered(properties: &str) -> anyhow::Result<Vec<u16>> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?.to_string();
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, format!("security.protocol=SSL\n{properties}"))?;
        let mut settings = client_config(&Config::load(&address, Some(file.path()))?)?;
        settings.set("bootstrap.servers", address).set("enable.sparse.connections", "false");
        let _consumer: BaseConsumer = settings.create()?;
        let mut stream = listener.accept()?.0;
        let mut take = |length: usize| {
            let mut bytes = vec![0; length];
            stream.read_exact(&mut bytes).unwrap();
            bytes
        };
        // The headers, the version and the random bytes end with the length of the session id.
        let session_id = take(44)[43];
        take(session_id.into());
        let number = |pair: &[u8]| u16::from_be_bytes([pair[0], pair[1]]);
        let length = number(&take(2));
        let renegotiation_signal = 0x00ff;
        let suites = take(length.into());
        Ok(suites.chunks(2).map(number).filter(|&n| n != renegotiation_signal).sorted().collect())
    }

    #[test]
    fn librdkafka_offers_only_what_the_properties_allow() {
        let tls13 = [0x1301, 0x1302, 0x1303];
        assert_eq!(offered("ssl.enabled.protocols=TLSv1.3").unwrap(), tls13);
        let java = "TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384, TLS_CHACHA20_POLY1305_SHA256, \
                    TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, TLS_DH_anon_WITH_AES_256_GCM_SHA384";
        for suites in [java, "ECDHE-RSA-AES256-GCM-SHA384"] {
            let offered = offered(&format!("ssl.cipher.suites={suites}")).unwrap();
            assert_eq!(offered, [&tls13[..], &[0xc030]].concat());
        }
        for limit in ["ssl.protocol=TLSv1.2", "ssl.cipher.suites=TLS_AES_256_GCM_SHA384"] {
            assert!(offered(limit).unwrap_err().to_string().contains("cannot be kept from"));
        }
    }
}
