//! A loopback KRaft cluster for one test, and the means to act on it.
//!
//! [`Setup::release`] picks the release. Brokers are numbered from 1 in the order of their racks.
//! Broker 1 is also a controller, and by default the only one, so tests stop the others.

mod bundles;
mod ports;
mod process;
mod records;
mod releases;
mod scenarios;
mod topics;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;
use nix::sys::signal::Signal;
use tempfile::TempDir;

pub use bundles::ANY_DISK;
pub use ports::Port;
pub use process::{Finished, Leashed, Run, rackplan};
pub use releases::{Release, fetch_jar};
pub use scenarios::attempt;
pub(crate) use scenarios::scenarios;

/// Only a hang takes this long, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(300);

/// Polls until `done`, and fails the test if that never happens.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(250));
    }
}

/// Waits for any other test's cluster to stop: two at once starve each other of CPU.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a cluster is to be started with.
#[derive(Default)]
pub struct Setup {
    pub release: Release,
    /// One broker for each. An empty label gives a broker without a rack.
    pub racks: Vec<&'static str>,
    /// How many brokers after broker 1 are voters of the controller quorum too.
    pub more_voters: u32,
    /// `key=value` lines for every broker. `{dir}` stands for a folder of the broker's own.
    pub properties: Vec<String>,
    /// Names and protocols of listeners beside `PLAINTEXT`, which the brokers and the harness use.
    /// With an authorizer, make `User:ANONYMOUS` a super user.
    pub listeners: Vec<(&'static str, &'static str)>,
    /// More arguments for `kafka-storage format`, such as `--add-scram`.
    pub format_args: Vec<String>,
    /// Options for each broker's JVM, in the order of `racks`.
    pub java_options: Vec<String>,
}

/// A running cluster. Its processes end when it is dropped, or when the test process dies.
pub struct Kafka {
    nodes: BTreeMap<u32, Node>,
    setup: Setup,
    cluster_id: String,
    /// For each voter, from broker 1 on.
    controller_ports: Vec<Port>,
    dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

struct Node {
    process: Option<Leashed>,
    rack: &'static str,
    ports: BTreeMap<&'static str, Port>,
}

impl Kafka {
    pub fn start(racks: &[&'static str]) -> Self {
        Self::start_with(Setup { racks: racks.to_vec(), ..Setup::default() })
    }

    pub fn start_with(setup: Setup) -> Self {
        let turn = take_turn();
        setup.release.home();
        let mut kafka = Self {
            nodes: BTreeMap::new(),
            controller_ports: (0..=setup.more_voters).map(|_| Port::reserve()).collect(),
            setup,
            cluster_id: format!("rackplan{:013}A", fastrand::u32(..)),
            dir: tempfile::Builder::new().prefix("rackplan-kafka-").tempdir().unwrap(),
            _turn: turn,
        };
        for rack in kafka.setup.racks.clone() {
            let id = kafka.configure(rack);
            kafka.launch(id);
        }
        kafka.await_brokers();
        kafka
    }

    /// The major and minor version that it runs.
    pub fn release(&self) -> (u32, u32) {
        self.setup.release.number()
    }

    /// The plaintext address of broker 1.
    pub fn bootstrap(&self) -> String {
        self.address(1, "PLAINTEXT")
    }

    pub fn address(&self, broker: u32, listener: &str) -> String {
        format!("127.0.0.1:{}", self.nodes[&broker].ports[listener].number)
    }

    /// A folder for the test's own files, deleted with the cluster.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Starts one more broker and returns its id once every broker lists it.
    pub fn add_broker(&mut self, rack: &'static str) -> u32 {
        let id = self.configure(rack);
        self.restart(id);
        id
    }

    /// Ends a broker with SIGKILL and waits until the controller has fenced it.
    pub fn kill(&mut self, broker: u32) {
        assert_ne!(broker, 1, "broker 1 is the only controller");
        self.crash(broker);
        self.await_brokers();
    }

    /// The same with no wait, so that it is still listed as in sync.
    pub fn crash(&mut self, broker: u32) {
        self.nodes.get_mut(&broker).unwrap().process = None;
    }

    /// Stops a broker's process where it is: its ports take connections, and it answers none. Dropping
    /// the result kills it.
    pub fn hang(&mut self, broker: u32) -> Leashed {
        let process = self.nodes.get_mut(&broker).unwrap().process.take().unwrap();
        process.signal(Signal::SIGSTOP);
        process
    }

    /// Shuts brokers down cleanly and together, then starts them with no wait for them to join.
    pub fn bounce(&mut self, brokers: &[u32]) {
        let running =
            brokers.iter().map(|id| self.nodes.get_mut(id).unwrap().process.take().unwrap());
        let stopping = running.inspect(|process| process.signal(Signal::SIGTERM)).collect_vec();
        stopping.into_iter().for_each(|process| drop(process.finish()));
        brokers.iter().for_each(|&broker| self.launch(broker));
    }

    /// Ends broker 1, and so the controller, with SIGKILL and starts it again.
    pub fn restart_controller(&mut self) {
        self.crash(1);
        self.restart(1);
    }

    /// Starts a killed broker again, with its data.
    pub fn restart(&mut self, broker: u32) {
        self.launch(broker);
        self.await_brokers();
    }

    /// One of Kafka's tools, such as `kafka-topics`, aimed at this cluster. See [`Run`].
    pub fn tool(&self, name: &str) -> Command {
        let mut tool = Command::new(self.setup.release.home().join(format!("bin/{name}.sh")));
        tool.current_dir(self.dir()).args(["--bootstrap-server", &self.bootstrap()]);
        tool
    }

    /// What `kafka-metadata-quorum describe --status` prints.
    pub fn quorum_status(&self) -> String {
        let mut tool = Command::new("java");
        tool.args(["-XX:TieredStopAtLevel=1", "-cp"]).arg(self.setup.release.home().join("libs/*"));
        tool.arg("org.apache.kafka.tools.MetadataQuorumCommand");
        tool.args(["--bootstrap-server", &self.bootstrap(), "describe", "--status"]).success()
    }

    /// A rackplan command, such as `plan`, that reads this cluster and runs in [`Kafka::dir`].
    pub fn rackplan(&self, command: &str) -> Command {
        let mut rackplan = rackplan();
        rackplan.current_dir(self.dir()).args([command, "--bootstrap-server", &self.bootstrap()]);
        rackplan
    }

    /// A bundle's `apply.sh`, aimed at this cluster, with rackplan on its path.
    pub fn script(&self, bundle: &str) -> Command {
        self.script_with(bundle, None)
    }

    /// The same with Kafka's tools on its path too, which the script of release 0.1.0 wants.
    pub fn script_with_tools(&self, bundle: &str) -> Command {
        self.script_with(bundle, Some(self.setup.release.home().join("bin")))
    }

    fn script_with(&self, bundle: &str, tools: Option<PathBuf>) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_rackplan")).parent().unwrap().to_owned();
        let inherited = std::env::var_os("PATH").unwrap();
        let path = [binary].into_iter().chain(tools).chain(std::env::split_paths(&inherited));
        let mut script = Command::new(self.dir().join(bundle).join("apply.sh"));
        script.current_dir(self.dir()).env("PATH", std::env::join_paths(path).unwrap());
        script.args(["--bootstrap-server", &self.bootstrap()]);
        script
    }

    fn running(&self) -> Vec<u32> {
        self.nodes.iter().filter(|(_, node)| node.process.is_some()).map(|(&id, _)| id).collect()
    }

    fn node_dir(&self, broker: u32) -> PathBuf {
        self.dir().join(format!("broker-{broker}"))
    }

    fn configure(&mut self, rack: &'static str) -> u32 {
        let id = self.nodes.len() as u32 + 1;
        let listeners = [("PLAINTEXT", "PLAINTEXT")].iter().chain(&self.setup.listeners);
        let ports = listeners.clone().map(|&(name, _)| (name, Port::reserve())).collect();
        self.nodes.insert(id, Node { process: None, rack, ports });
        let advertised = listeners
            .clone()
            .map(|(name, _)| format!("{name}://{}", self.address(id, name)))
            .join(",");
        let (role, controller) = match self.controller_ports.get(id as usize - 1) {
            Some(port) => (",controller", format!(",CONTROLLER://127.0.0.1:{}", port.number)),
            None => ("", String::new()),
        };
        let voters = (1..).zip(&self.controller_ports);
        let voters = voters.map(|(id, port)| format!("{id}@127.0.0.1:{}", port.number)).join(",");
        let protocols = listeners.map(|(name, protocol)| format!("{name}:{protocol}")).join(",");
        let dir = self.node_dir(id);
        // Too few brokers for it keep `__consumer_offsets` from appearing in the middle of a test.
        let properties = format!(
            "process.roles=broker{role}\ncontroller.quorum.voters={voters}\n\
             listeners={advertised}{controller}\nadvertised.listeners={advertised}\n\
             listener.security.protocol.map={protocols},CONTROLLER:PLAINTEXT\n\
             offsets.topic.replication.factor=99\n{}\n",
            self.setup.properties.join("\n").replace("{dir}", dir.to_str().unwrap())
        );
        fs::create_dir(&dir).unwrap();
        fs::write(dir.join("extra.properties"), properties).unwrap();
        id
    }

    fn launch(&mut self, broker: u32) {
        let dir = self.node_dir(broker);
        let node = self.nodes.get_mut(&broker).unwrap();
        let ports = [node.ports["PLAINTEXT"].number, self.controller_ports[0].number];
        let mut command = self.setup.release.script();
        command.arg("node").arg(&dir).args([&self.cluster_id, &broker.to_string(), node.rack]);
        command.args(ports.map(|port| port.to_string())).args(&self.setup.format_args);
        let options = self.setup.java_options.get(broker as usize - 1);
        command.envs(options.map(|options| ("JDK_JAVA_OPTIONS", options)));
        node.process = Some(Leashed::spawn(&command));
    }

    /// Until each running broker lists exactly the running brokers.
    pub fn await_brokers(&mut self) {
        let running = self.running();
        for &asked in &running {
            wait_until(&format!("broker {asked} lists brokers {running:?}"), || {
                for (id, node) in &mut self.nodes {
                    let ended = node.process.as_mut().and_then(Leashed::try_finish);
                    assert!(ended.is_none(), "broker {id} stopped: {}", ended.unwrap());
                }
                self.view_from(asked).is_some_and(|view| view.brokers == running)
            });
        }
    }
}
