//! A stand-in cluster, for answers that Apache Kafka cannot be made to give.
//!
//! It has brokers 1, 2 and 3, and one partition, `t-0`.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use bytes::Bytes;
use kafka_protocol::{
    messages::{
        ApiKey, ApiVersionsResponse, BrokerId, DescribeConfigsResponse, DescribeLogDirsResponse,
        DescribeQuorumResponse, ListPartitionReassignmentsResponse, MetadataResponse,
        ResponseHeader, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeResponse,
        TopicName,
        api_versions_response::ApiVersion,
        describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult},
        describe_log_dirs_response::{
            DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
        },
        list_partition_reassignments_response::{
            OngoingPartitionReassignment, OngoingTopicReassignment,
        },
        metadata_response::{
            MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
        },
    },
    protocol::{Decodable, Encodable, decode_request_header_from_buffer},
};

/// Each request that it takes, with the newest version of it.
const APIS: [(ApiKey, i16); 7] = [
    (ApiKey::ApiVersions, 3),
    (ApiKey::Metadata, 7),
    (ApiKey::SaslHandshake, 1),
    (ApiKey::SaslAuthenticate, 1),
    (ApiKey::DescribeConfigs, 2),
    (ApiKey::DescribeLogDirs, 4),
    (ApiKey::ListPartitionReassignments, 0),
];

/// What the cluster says, and what it was sent.
pub struct State {
    pub cluster_id: &'static str,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    /// The replicas, adding and removing lists of a move of `t-0`.
    pub moving: Option<[Vec<i32>; 3]>,
    /// Error codes for the next requests that list moves. `None` closes the connection instead.
    pub move_faults: Vec<Option<i16>>,
    /// Every broker's directories, each with the size of `t-0` if it is there.
    pub dirs: Vec<(&'static str, Option<i64>)>,
    /// Error codes for the directories in the next answers about them.
    pub dir_faults: Vec<i16>,
    /// The error code of the controller quorum. `None` does not take the request, as with ZooKeeper.
    pub quorum_fault: Option<i16>,
    /// The SASL messages that came. All are accepted.
    pub logins: Vec<String>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            cluster_id: "mock",
            replicas: vec![1, 2, 3],
            isr: vec![1, 2, 3],
            moving: None,
            move_faults: Vec::new(),
            dirs: vec![("/data", Some(100))],
            dir_faults: Vec::new(),
            quorum_fault: None,
            logins: Vec::new(),
        }
    }
}

#[derive(Clone)]
pub struct MockCluster {
    /// The brokers share it.
    port: u16,
    state: Arc<Mutex<State>>,
}

impl MockCluster {
    pub fn start(state: State) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let cluster = Self { port, state: Arc::new(Mutex::new(state)) };
        let server = cluster.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(stream));
            }
        });
        cluster
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let mut length = [0; 4];
            stream.read_exact(&mut length)?;
            let mut request = vec![0; u32::from_be_bytes(length) as usize];
            stream.read_exact(&mut request)?;
            let Some(answer) = self.answer(request.into()) else { return Ok(()) };
            stream.write_all(&[&(answer.len() as u32).to_be_bytes(), &answer[..]].concat())?;
        }
    }

    fn answer(&self, mut request: Bytes) -> Option<Vec<u8>> {
        let header = decode_request_header_from_buffer(&mut request).unwrap();
        let api = ApiKey::try_from(header.request_api_key).unwrap();
        let version = header.request_api_version;
        let mut answer = Vec::new();
        let out = &mut answer;
        let header = ResponseHeader::default().with_correlation_id(header.correlation_id);
        header.encode(out, api.response_header_version(version)).unwrap();
        let mut state = self.state();
        let encoded = match api {
            ApiKey::ApiVersions => state.versions().encode(out, version),
            ApiKey::Metadata => state.metadata(self.port).encode(out, version),
            ApiKey::DescribeConfigs => configs().encode(out, version),
            ApiKey::DescribeLogDirs => state.log_dirs().encode(out, version),
            ApiKey::ListPartitionReassignments => state.moves()?.encode(out, version),
            ApiKey::DescribeQuorum => DescribeQuorumResponse::default()
                .with_error_code(state.quorum_fault?)
                .encode(out, version),
            ApiKey::SaslHandshake => SaslHandshakeResponse::default().encode(out, version),
            ApiKey::SaslAuthenticate => {
                let login = SaslAuthenticateRequest::decode(&mut request, version).unwrap();
                state.logins.push(String::from_utf8(login.auth_bytes.into()).unwrap());
                SaslAuthenticateResponse::default().encode(out, version)
            }
            _ => return None,
        };
        encoded.unwrap();
        Some(answer)
    }
}

impl State {
    fn metadata(&self, port: u16) -> MetadataResponse {
        let broker = |id| {
            let broker = MetadataResponseBroker::default().with_node_id(id);
            broker.with_host("127.0.0.1".into()).with_port(port.into())
        };
        let partition = MetadataResponsePartition::default()
            .with_leader_id(BrokerId(1))
            .with_replica_nodes(ids(&self.replicas))
            .with_isr_nodes(ids(&self.isr));
        let topic = MetadataResponseTopic::default().with_name(Some(name()));
        MetadataResponse::default()
            .with_cluster_id(Some(self.cluster_id.into()))
            .with_controller_id(BrokerId(1))
            .with_brokers(ids(&[1, 2, 3]).into_iter().map(broker).collect())
            .with_topics(vec![topic.with_partitions(vec![partition])])
    }

    fn log_dirs(&mut self) -> DescribeLogDirsResponse {
        let fault = self.dir_faults.pop().unwrap_or(0);
        let topic = |size| {
            let log = DescribeLogDirsPartition::default().with_partition_size(size);
            DescribeLogDirsTopic::default().with_name(name()).with_partitions(vec![log])
        };
        let dir = |&(path, size): &(&'static str, Option<i64>)| {
            DescribeLogDirsResult::default()
                .with_error_code(fault)
                .with_log_dir(path.into())
                .with_total_bytes(1 << 40)
                .with_usable_bytes(1 << 39)
                .with_topics(size.into_iter().map(topic).collect())
        };
        DescribeLogDirsResponse::default().with_results(self.dirs.iter().map(dir).collect())
    }

    fn moves(&mut self) -> Option<ListPartitionReassignmentsResponse> {
        let answer = ListPartitionReassignmentsResponse::default();
        if !self.move_faults.is_empty() {
            return Some(answer.with_error_code(self.move_faults.remove(0)?));
        }
        let topic = |[replicas, adding, removing]: &[Vec<i32>; 3]| {
            let partition = OngoingPartitionReassignment::default()
                .with_replicas(ids(replicas))
                .with_adding_replicas(ids(adding))
                .with_removing_replicas(ids(removing));
            OngoingTopicReassignment::default().with_name(name()).with_partitions(vec![partition])
        };
        Some(answer.with_topics(self.moving.iter().map(topic).collect()))
    }

    fn versions(&self) -> ApiVersionsResponse {
        let range =
            |(api, max)| ApiVersion::default().with_api_key(api as i16).with_max_version(max);
        let apis = APIS.into_iter().chain(self.quorum_fault.map(|_| (ApiKey::DescribeQuorum, 1)));
        ApiVersionsResponse::default().with_api_keys(apis.map(range).collect())
    }
}

fn configs() -> DescribeConfigsResponse {
    let min_isr = DescribeConfigsResourceResult::default()
        .with_name("min.insync.replicas".into())
        .with_value(Some("1".into()));
    let topic = DescribeConfigsResult::default().with_resource_name("t".into());
    DescribeConfigsResponse::default().with_results(vec![topic.with_configs(vec![min_isr])])
}

fn name() -> TopicName {
    TopicName("t".into())
}

fn ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}
