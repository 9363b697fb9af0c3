//! Creating topics and reading where they are, with no JVM and none of rackplan's code.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::TcpStream,
    time::Duration,
};

use futures_executor::block_on;
use itertools::Itertools;
use rdkafka::{
    ClientConfig,
    admin::{
        AdminClient, AdminOptions, ConfigSource, NewTopic, ResourceSpecifier, TopicReplication,
    },
    client::DefaultClientContext,
};

use super::{Kafka, PATIENCE, wait_until};

/// Partitions by name, such as `orders-3`.
pub type Partitions = BTreeMap<String, Placement>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub leader: Option<u32>,
    pub replicas: Vec<u32>,
    /// Sorted.
    pub isr: Vec<u32>,
}

/// One broker's metadata.
pub(super) struct View {
    pub brokers: Vec<u32>,
    partitions: Partitions,
}

impl Kafka {
    /// Creates one partition for each replica list, and waits until every broker knows them.
    pub fn create_topic(&self, name: &str, lists: &[&[i32]], configs: &[(&str, &str)]) {
        let mut topic = NewTopic::new(name, lists.len() as i32, TopicReplication::Variable(lists));
        topic.config = configs.to_vec();
        let admin = self.admin(1);
        for result in block_on(admin.create_topics([&topic], &patiently())).unwrap() {
            result.unwrap();
        }
        self.await_partitions(&format!("{name} exists"), |all| {
            (0..lists.len()).all(|number| all.contains_key(&format!("{name}-{number}")))
        });
    }

    /// Every partition, once all running brokers agree.
    pub fn partitions(&self) -> Partitions {
        self.await_partitions("the brokers agree", |_| true)
    }

    /// Every partition's replica list.
    pub fn assignment(&self) -> BTreeMap<String, Vec<u32>> {
        self.partitions().into_iter().map(|(name, placement)| (name, placement.replicas)).collect()
    }

    /// Waits until all running brokers give the same metadata and it satisfies `done`.
    #[track_caller]
    pub fn await_partitions(&self, what: &str, done: impl Fn(&Partitions) -> bool) -> Partitions {
        let mut agreed = None;
        wait_until(what, || {
            let mut views = self.running().into_iter().map(|b| Some(self.view_from(b)?.partitions));
            agreed = views.all_equal_value().ok().flatten().filter(&done);
            agreed.is_some()
        });
        agreed.unwrap()
    }

    /// Every throttle setting on a running broker or a topic, as `topic orders key=value`.
    pub fn throttle_settings(&self) -> BTreeSet<String> {
        let names = self.partitions().into_keys();
        let topics =
            names.map(|name| name.rsplit_once('-').unwrap().0.to_owned()).unique().collect_vec();
        let topics =
            topics.iter().map(|name| (format!("topic {name}"), ResourceSpecifier::Topic(name)));
        let brokers = self
            .running()
            .into_iter()
            .map(|id| (format!("broker {id}"), ResourceSpecifier::Broker(id as i32)));
        let (admin, mut settings) = (self.admin(1), BTreeSet::new());
        for (entity, resource) in brokers.chain(topics) {
            let described = block_on(admin.describe_configs([&resource], &patiently())).unwrap();
            for entry in described.into_iter().flat_map(|resource| resource.unwrap().entries) {
                let is_own = matches!(
                    entry.source,
                    ConfigSource::DynamicTopic | ConfigSource::DynamicBroker
                );
                if is_own && (entry.name.contains(".throttled.") || entry.name.contains(".io.max."))
                {
                    settings.insert(format!("{entity} {}={}", entry.name, entry.value.unwrap()));
                }
            }
        }
        settings
    }

    pub(super) fn view_from(&self, broker: u32) -> Option<View> {
        // The client would sit out its whole timeout on a broker that is still starting.
        TcpStream::connect(self.address(broker, "PLAINTEXT")).ok()?;
        let admin = self.admin(broker);
        let metadata = admin.inner().fetch_metadata(None, Duration::from_secs(10)).ok()?;
        let ids = |ids: &[i32]| ids.iter().map(|&id| id as u32).collect_vec();
        let partitions = metadata.topics().iter().flat_map(|topic| {
            topic.partitions().iter().map(move |p| {
                let placement = Placement {
                    leader: p.leader().try_into().ok(),
                    replicas: ids(p.replicas()),
                    isr: ids(p.isr()).into_iter().sorted().collect(),
                };
                (format!("{}-{}", topic.name(), p.id()), placement)
            })
        });
        let brokers = metadata.brokers().iter().map(|b| b.id() as u32).sorted().collect();
        Some(View { brokers, partitions: partitions.collect() })
    }

    pub fn client_config(&self, broker: u32) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address(broker, "PLAINTEXT"));
        config
    }

    pub fn admin(&self, broker: u32) -> AdminClient<DefaultClientContext> {
        self.client_config(broker).create().unwrap()
    }
}

fn patiently() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}
