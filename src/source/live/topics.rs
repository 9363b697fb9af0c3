//! Partitions and topic settings, through librdkafka.

use std::time::Duration;

use anyhow::{Context, anyhow};
use itertools::Itertools;
use openssl::x509::X509;
use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, OwnedResourceSpecifier, ResourceSpecifier},
    client::DefaultClientContext,
    error::{KafkaError, RDKafkaErrorCode},
};

use super::{
    protocol::{Node, broker_ids},
    settings::{Settings, Tls},
};
use crate::{
    formats::{
        cluster::facts::{Facts, TOPIC_CONFIGS},
        input::Origin,
    },
    model::cluster::{BrokerId, Partition},
    text::{count, list},
};

/// Each topic's answer holds all its settings, a few kilobytes of them.
pub const TOPICS_PER_REQUEST: usize = 2000;

pub struct Topics {
    admin: AdminClient<DefaultClientContext>,
    /// A broker that is known to answer. Kafka's own choice may be one that has just died.
    broker: BrokerId,
    timeout: Duration,
}

impl Topics {
    pub fn connect(settings: &Settings, broker: &Node) -> anyhow::Result<Self> {
        let mut config = client_config(settings)?;
        config.set("bootstrap.servers", broker.address.to_string());
        let admin = config.create().map_err(|error| match error {
            // This error repeats the value, which may be a secret.
            KafkaError::ClientConfig(_, _, key, _) => anyhow!("librdkafka rejects its {key}"),
            other => other.into(),
        })?;
        Ok(Self { admin, broker: broker.id, timeout: settings.request_timeout })
    }

    /// Every partition that the user may see, sorted by its topic's number in `facts` and its own.
    pub fn partitions(&self, facts: &mut Facts) -> anyhow::Result<Vec<Partition>> {
        // Asking for all topics, and for none by name, cannot create one.
        let metadata = self.admin.inner().fetch_metadata(None, self.timeout);
        let metadata = metadata.context("the cluster did not list its topics")?;
        let mut partitions = Vec::new();
        for listed in metadata.topics() {
            let topic = facts.topic(listed.name()).map_err(|cause| anyhow!(cause))?;
            if let Some(code) = listed.error().filter(|_| listed.partitions().is_empty()) {
                let (name, code) = (listed.name(), RDKafkaErrorCode::from(code));
                facts.warn(format!("The cluster could not describe {name}: {code}."));
                facts.partial = true;
            }
            for partition in listed.partitions() {
                partitions.push(Partition {
                    topic,
                    number: partition.id().try_into()?,
                    replicas: broker_ids(partition.replicas())?,
                    leader: Some(partition.leader().try_into().ok().map(BrokerId)),
                    isr: Some(broker_ids(partition.isr())?),
                    ..Partition::default()
                });
            }
        }
        partitions.sort_unstable_by_key(|p| (p.topic, p.number));
        Ok(partitions)
    }

    /// Adds min ISR and the rest for `topics`, or warns that they were withheld.
    pub fn record_configs(&self, topics: &[u32], facts: &mut Facts) -> anyhow::Result<()> {
        let options =
            AdminOptions::new().request_timeout(Some(self.timeout)).broker_id(self.broker.0 as i32);
        let mut reason = "This user may lack the DescribeConfigs right on them".to_string();
        for some in topics.chunks(TOPICS_PER_REQUEST) {
            let names = some.iter().map(|&t| facts.topics[t as usize].name.clone()).collect_vec();
            let wanted = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect_vec();
            let answers = match super::block_on(self.admin.describe_configs(&wanted, &options))? {
                Ok(answers) => answers,
                Err(error) => {
                    reason = format!("The request failed: {error}");
                    break;
                }
            };
            // A refusal comes back as a topic without settings.
            for answer in answers.into_iter().flatten() {
                let OwnedResourceSpecifier::Topic(name) = &answer.specifier else {
                    continue;
                };
                let topic = facts.topic(name).map_err(|cause| anyhow!(cause))?;
                for entry in answer.entries.iter().filter(|e| TOPIC_CONFIGS.contains(&&*e.name)) {
                    let Some(value) = &entry.value else { continue };
                    facts
                        .set_topic_config(topic, (&entry.name, value), Origin::default())
                        .map_err(|cause| anyhow!("{name}: {cause}"))?;
                }
            }
        }
        let all = topics.iter().map(|&topic| &facts.topics[topic as usize]);
        let unknown = all.filter(|t| t.min_isr.get().is_none()).map(|t| &t.name).sorted();
        if unknown.len() > 0 {
            let topics = format!("{} ({})", count(unknown.len(), "topic"), list(unknown));
            facts.warn(format!(
                "Min ISR, tiering and placement rules are unknown for {topics}. {reason}."
            ));
        }
        Ok(())
    }
}

fn client_config(settings: &Settings) -> anyhow::Result<ClientConfig> {
    let protocol = match (&settings.sasl, &settings.tls) {
        (None, None) => "plaintext",
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    let mut config = ClientConfig::new();
    config
        .set("security.protocol", protocol)
        .set("client.id", &settings.client_id)
        .set("socket.timeout.ms", settings.request_timeout.as_millis().to_string())
        .set("socket.connection.setup.timeout.ms", settings.setup_timeout.as_millis().to_string())
        .set("receive.message.max.bytes", "1000000000")
        .set("allow.auto.create.topics", "false")
        .set("enable.metrics.push", "false");
    if let Some(sasl) = &settings.sasl {
        config
            .set("sasl.mechanism", sasl.mechanism.name())
            .set("sasl.username", &sasl.username)
            .set("sasl.password", &sasl.password);
    }
    if let Some(tls) = &settings.tls {
        set_tls(&mut config, tls)?;
    }
    Ok(config)
}

fn set_tls(config: &mut ClientConfig, tls: &Tls) -> anyhow::Result<()> {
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
