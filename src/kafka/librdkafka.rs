//! The same cluster through librdkafka, with the same TLS and login.
//!
//! It lists every partition, in a fraction of the memory that decoded messages take, and it finds
//! partition leaders and group coordinators by itself.

use std::{
    ffi::CString,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context as _, anyhow, ensure};
use itertools::Itertools;
use kafka_protocol::ResponseError;
use openssl::x509::X509;
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, KafkaResult},
    metadata::MetadataTopic,
    types::RDKafkaRespErr,
};

use super::{
    admin::partitions::{PartitionState, TopicState},
    client::Client,
    config::Config,
    error::Error,
    sasl::{Bearer, Sasl},
    tls::TlsSettings,
};

/// A librdkafka consumer that never subscribes or commits.
pub struct Handle<'a> {
    consumer: BaseConsumer<Context>,
    config: &'a Config,
}

impl Client {
    /// Calls `each` for every topic that the user may see. Kafka leaves out the others in silence.
    pub fn for_each_topic(
        &self,
        each: impl FnMut(TopicState) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // Asking for all topics, and for none by name, cannot create one.
        let listed = self.librdkafka(None)?.call(|c, timeout| c.fetch_metadata(None, timeout));
        let listed = listed.context("the cluster did not list its topics")?;
        listed.topics().iter().map(topic_state).try_for_each(each)
    }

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
            match *self.consumer.context().cause.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(cause) => anyhow!("{cause}"),
                None => anyhow!("{error}"),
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
        self.cause.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(cause);
    }
}

fn topic_state(topic: &MetadataTopic) -> TopicState {
    let code = topic.error().and_then(|code| ResponseError::try_from_code(code as i16));
    let states = topic.partitions().iter();
    let states = states.map(|p| PartitionState::new(p.id(), p.leader(), p.replicas(), p.isr()));
    let mut partitions: Result<Vec<_>, _> = match code {
        Some(code) if topic.partitions().is_empty() => Err(Error::Refused(code)),
        _ => states.collect(),
    };
    partitions.iter_mut().for_each(|all| all.sort_unstable_by_key(|state| state.number));
    TopicState { name: topic.name().into(), partitions }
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
