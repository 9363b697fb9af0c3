//! The requests that librdkafka lacks. This is the only module that names `krafka`.
//!
//! Only its codecs and its SCRAM are used. Its own client cannot ask for fenced brokers, and its
//! TLS refuses certificates that Java and librdkafka accept, such as those with only a common name.
//! Every request here reads; none changes the cluster.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind, Read, Write},
};

use anyhow::{Context, anyhow, bail, ensure};
use krafka::{
    __private::{
        protocol::{self as wire, ApiKey, VersionedDecode, VersionedEncode, versions},
        scram::{ScramClient, ScramMechanism},
    },
    error::ErrorCode,
};

use super::{
    settings::{Mechanism, Sasl, Settings},
    socket::{Address, Dialer, Socket, refused_client},
};
use crate::{
    formats::cluster::facts::Volume,
    model::cluster::{BrokerId, Replicas},
};

/// Below what the first bytes of a TLS or HTTP answer would be as a length.
const MAX_RESPONSE_BYTES: u32 = 256 << 20;
/// Elastic file systems report exabytes, which says nothing about room.
const MAX_VOLUME_BYTES: u64 = 1_000_000_000_000_000;

/// Where a setting's value comes from, as DescribeConfigs numbers it.
const SET_ON_TOPIC: i8 = 1;
const SET_ON_BROKER: i8 = 2;

/// Settings by name. The value of a sensitive one is `None`.
pub type OwnConfigs = BTreeMap<String, Option<String>>;

/// The user lacks the Describe right on the cluster.
#[derive(Debug, thiserror::Error)]
#[error("this user lacks the Describe right on the cluster")]
pub struct Denied;

pub struct Listing {
    pub cluster_id: Option<String>,
    pub controller: Option<BrokerId>,
    pub brokers: Vec<Node>,
}

pub struct Node {
    pub id: BrokerId,
    pub address: Address,
    pub rack: Option<String>,
    pub fenced: bool,
}

pub struct Dir {
    pub path: String,
    pub failed: bool,
    pub cordoned: bool,
    pub volume: Option<Volume>,
    pub topics: Vec<(String, Vec<DirEntry>)>,
}

pub struct DirEntry {
    pub number: u32,
    pub bytes: u64,
    pub future: bool,
}

pub struct Reassignment {
    pub topic: String,
    pub number: u32,
    pub replicas: Replicas,
    pub adding: Replicas,
    pub removing: Replicas,
}

/// A connection to one broker, logged in.
pub struct Connection<'a> {
    socket: Socket,
    settings: &'a Settings,
    supported: Vec<wire::ApiVersionRange>,
    last_request: i32,
}

impl<'a> Connection<'a> {
    pub fn open(dialer: &'a Dialer, address: &Address) -> anyhow::Result<Self> {
        let settings = &dialer.settings;
        let socket = dialer.dial(address)?;
        let mut connection = Self { socket, settings, supported: Vec::new(), last_request: 0 };
        // Version 0 has no body, and every broker takes it.
        let answer = connection.exchange(ApiKey::ApiVersions, 0, &[]).map_err(|error| {
            match &settings.tls {
                _ if is_timeout(&error) => error,
                Some(tls) => refused_client(tls),
                None => anyhow!(
                    "it does not answer as a plain Kafka listener. If it uses TLS, give \
                     --command-config with security.protocol=SSL or SASL_SSL"
                ),
            }
        })?;
        connection.supported = wire::ApiVersionsResponse::decode_v0(&mut &answer[..])?.api_keys;
        if let Some(sasl) = &settings.sasl {
            connection.log_in(sasl)?;
        }
        connection.socket.set_timeout(settings.request_timeout)?;
        Ok(connection)
    }

    fn log_in(&mut self, sasl: &Sasl) -> anyhow::Result<()> {
        let name = sasl.mechanism.name();
        let handshake: wire::SaslHandshakeResponse =
            self.call(ApiKey::SaslHandshake, (1, 1), &wire::SaslHandshakeRequest::new(name))?;
        match handshake.error_code {
            ErrorCode::None => {}
            ErrorCode::UnsupportedSaslMechanism => bail!(
                "this listener does not offer the mechanism {name}. It offers {}",
                crate::text::list(&handshake.enabled_mechanisms)
            ),
            _ => bail!("this listener does not use SASL. Check security.protocol"),
        }
        let hash = match sasl.mechanism {
            Mechanism::Plain => {
                let token = format!("\0{}\0{}", sasl.username, sasl.password);
                return self.authenticate(token.into_bytes(), name).map(drop);
            }
            Mechanism::ScramSha256 => ScramMechanism::Sha256,
            Mechanism::ScramSha512 => ScramMechanism::Sha512,
        };
        let mut scram = ScramClient::new(&sasl.username, &sasl.password, hash);
        let challenge = self.authenticate(scram.client_first_message().to_vec(), name)?;
        let proof = super::block_on(scram.process_server_first(&challenge))??;
        let signature = self.authenticate(proof.to_vec(), name)?;
        scram.verify_server_final(&signature).context("the broker does not know the password")
    }

    fn authenticate(&mut self, token: Vec<u8>, mechanism: &str) -> anyhow::Result<Vec<u8>> {
        let request = wire::SaslAuthenticateRequest::new(token);
        let answer: wire::SaslAuthenticateResponse =
            self.call(ApiKey::SaslAuthenticate, (0, 1), &request)?;
        // The broker's own words are left out, as they may repeat what was sent.
        ensure!(answer.is_ok(), "the broker refused the user name or password for {mechanism}");
        Ok(answer.auth_bytes.to_vec())
    }

    /// The brokers with their racks. Fenced ones are there from Kafka 4.0.
    pub fn listing(&mut self) -> anyhow::Result<Listing> {
        let range = (versions::METADATA_MIN, versions::METADATA_MAX);
        let no_topics = wire::MetadataRequest::for_topics(Vec::new());
        let metadata: wire::MetadataResponse =
            self.call(ApiKey::Metadata, range, &no_topics).map_err(|error| {
                if self.settings.sasl.is_some() || !is_closed(&error) {
                    return error;
                }
                anyhow!(
                    "the broker closed the connection. If this listener wants a login, give \
                     --command-config with security.protocol=SASL_SSL or SASL_PLAINTEXT"
                )
            })?;
        let listed = metadata.brokers.into_iter().map(|b| node(b.node_id, b.host, b.port, b.rack));
        let mut brokers = listed.collect::<anyhow::Result<Vec<_>>>()?;
        if self.version(ApiKey::DescribeCluster, (2, 2)).is_some() {
            let request =
                wire::DescribeClusterRequest { include_fenced_brokers: true, ..Default::default() };
            let answer: wire::DescribeClusterResponse =
                self.call(ApiKey::DescribeCluster, (2, 2), &request)?;
            check(answer.error_code)?;
            let described = answer.brokers.into_iter().map(|b| {
                Ok(Node { fenced: b.is_fenced, ..node(b.broker_id, b.host, b.port, b.rack)? })
            });
            brokers = described.collect::<anyhow::Result<_>>()?;
        }
        brokers.sort_by_key(|broker| broker.id);
        let controller = u32::try_from(metadata.controller_id).ok().map(BrokerId);
        Ok(Listing { cluster_id: metadata.cluster_id, controller, brokers })
    }

    /// This broker's own directories.
    pub fn log_dirs(&mut self) -> anyhow::Result<Vec<Dir>> {
        let range = (versions::DESCRIBE_LOG_DIRS_MIN, versions::DESCRIBE_LOG_DIRS_MAX);
        let answer: wire::DescribeLogDirsResponse =
            self.call(ApiKey::DescribeLogDirs, range, &wire::DescribeLogDirsRequest::all())?;
        check(answer.error_code)?;
        // Before Kafka 3.2, that is all that a user without the right is told.
        ensure!(!answer.results.is_empty(), Denied);
        answer.results.into_iter().map(dir).collect()
    }

    /// Every move under way. With ZooKeeper, only the controller answers.
    pub fn reassignments(&mut self) -> anyhow::Result<Vec<Reassignment>> {
        let request = wire::ListPartitionReassignmentsRequest::all();
        let answer: wire::ListPartitionReassignmentsResponse =
            self.call(ApiKey::ListPartitionReassignments, (0, 0), &request)?;
        check(answer.error_code)?;
        let mut moves = Vec::new();
        for topic in answer.topics {
            for partition in topic.partitions {
                moves.push(Reassignment {
                    topic: topic.name.clone(),
                    number: partition.partition_index.try_into()?,
                    replicas: broker_ids(&partition.replicas)?,
                    adding: broker_ids(&partition.adding_replicas)?,
                    removing: broker_ids(&partition.removing_replicas)?,
                });
            }
        }
        Ok(moves)
    }

    /// The connection must be to that very broker.
    pub fn broker_configs(&mut self, id: BrokerId) -> anyhow::Result<OwnConfigs> {
        let kind = (wire::ConfigResourceType::Broker, SET_ON_BROKER);
        Ok(self.own_configs(kind, &[&id.to_string()])?.remove(0))
    }

    pub fn topic_configs(&mut self, topics: &[&str]) -> anyhow::Result<Vec<OwnConfigs>> {
        self.own_configs((wire::ConfigResourceType::Topic, SET_ON_TOPIC), topics)
    }

    /// One map for each of `names`, of the settings that come from `source`.
    fn own_configs(
        &mut self,
        (resource_type, source): (wire::ConfigResourceType, i8),
        names: &[&str],
    ) -> anyhow::Result<Vec<OwnConfigs>> {
        let resources = names.iter().map(|&name| wire::DescribeConfigsResource {
            resource_type,
            resource_name: name.into(),
            config_names: None,
        });
        let request = wire::DescribeConfigsRequest {
            resources: resources.collect(),
            include_synonyms: false,
            include_documentation: false,
        };
        let range = (versions::DESCRIBE_CONFIGS_MIN, versions::DESCRIBE_CONFIGS_MAX);
        let answer: wire::DescribeConfigsResponse =
            self.call(ApiKey::DescribeConfigs, range, &request)?;
        let results: BTreeMap<_, _> =
            answer.results.iter().map(|result| (result.resource_name.as_str(), result)).collect();
        let of = |name: &&str| {
            let result = results.get(name).with_context(|| format!("no answer came for {name}"))?;
            match result.error_code {
                ErrorCode::None => {}
                ErrorCode::ClusterAuthorizationFailed => {
                    bail!("this user lacks the DescribeConfigs right on the cluster")
                }
                ErrorCode::TopicAuthorizationFailed => {
                    bail!("this user lacks the DescribeConfigs right on {name}")
                }
                other => bail!("the broker answered {other:?} for {name}"),
            }
            let own = result.configs.iter().filter(|entry| entry.config_source == source);
            Ok(own.map(|e| (e.name.clone(), e.value.clone().filter(|_| !e.is_sensitive))).collect())
        };
        names.iter().map(of).collect()
    }

    /// The newest version from `least` to `most` that the broker speaks.
    fn version(&self, api: ApiKey, (least, most): (i16, i16)) -> Option<i16> {
        self.supported.iter().find(|range| range.api_key == api)?.negotiate(most, least)
    }

    fn call<Response: VersionedDecode>(
        &mut self,
        api: ApiKey,
        range: (i16, i16),
        request: &impl VersionedEncode,
    ) -> anyhow::Result<Response> {
        let version = self.version(api, range);
        let version = version.with_context(|| format!("the broker does not answer {api:?}"))?;
        let mut body = Vec::new();
        request.encode_versioned(version, &mut body)?;
        Ok(Response::decode_versioned(version, &mut &self.exchange(api, version, &body)?[..])?)
    }

    /// Sends one request, and returns the body of its answer.
    fn exchange(&mut self, api: ApiKey, version: i16, body: &[u8]) -> anyhow::Result<Vec<u8>> {
        self.last_request += 1;
        let header = wire::RequestHeader::new(api, version, self.last_request);
        let mut request = Vec::new();
        header.with_client_id(&self.settings.client_id).encode(&mut request)?;
        request.extend(body);
        let answer = self.round_trip(&request).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::new(ErrorKind::TimedOut, "no answer came in time"),
            ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "the connection was closed"),
            _ => error,
        })?;
        let mut rest = &answer[..];
        let header = wire::ResponseHeader::decode(&mut rest, api, version)?;
        ensure!(header.correlation_id == self.last_request, "the answer is to another request");
        Ok(rest.to_vec())
    }

    fn round_trip(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        let stream = &mut self.socket.stream;
        stream.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat())?;
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        if length > MAX_RESPONSE_BYTES {
            return Err(io::Error::new(ErrorKind::InvalidData, "the answer is too long"));
        }
        let mut answer = vec![0; length as usize];
        stream.read_exact(&mut answer)?;
        Ok(answer)
    }
}

fn is_timeout(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::TimedOut)
}

fn is_closed(error: &anyhow::Error) -> bool {
    error.is::<io::Error>() && !is_timeout(error)
}

fn check(code: ErrorCode) -> anyhow::Result<()> {
    match code {
        ErrorCode::None => Ok(()),
        ErrorCode::ClusterAuthorizationFailed => Err(Denied.into()),
        other => bail!("the broker answered {other:?}"),
    }
}

pub fn broker_ids(ids: &[i32]) -> anyhow::Result<Replicas> {
    let id = |&id: &i32| u32::try_from(id).map(BrokerId).context("a broker id is negative");
    ids.iter().map(id).collect()
}

fn node(id: i32, host: String, port: i32, rack: Option<String>) -> anyhow::Result<Node> {
    let address = Address { host, port: port.try_into().unwrap_or(0) };
    Ok(Node { id: broker_ids(&[id])?[0], address, rack, fenced: false })
}

fn dir(result: wire::DescribeLogDirsResult) -> anyhow::Result<Dir> {
    // Kafka says -1 for what it does not know.
    let figures = u64::try_from(result.total_bytes).ok().zip(result.usable_bytes.try_into().ok());
    let volume = figures
        .filter(|(total, _)| (1..=MAX_VOLUME_BYTES).contains(total))
        .map(|(total_bytes, usable_bytes)| Volume { total_bytes, usable_bytes });
    let mut topics = Vec::new();
    for topic in result.topics {
        let entries = topic.partitions.iter().map(|log| {
            let (number, bytes) = (log.partition_index.try_into()?, log.partition_size.try_into()?);
            Ok(DirEntry { number, bytes, future: log.is_future_key })
        });
        topics.push((topic.name, entries.collect::<anyhow::Result<_>>()?));
    }
    let failed = result.error_code != ErrorCode::None;
    Ok(Dir { path: result.log_dir, failed, cordoned: result.is_cordoned, volume, topics })
}
