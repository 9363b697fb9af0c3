//! A folder with a config and a saved cluster that a test can change between runs.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    process::{Run, rackplan},
    service::{Service, TOKEN},
};

pub const GB: u64 = 1_000_000_000;

pub struct Site(TempDir);

impl Site {
    /// Brokers 1 to 3, each in its own rack, and an even topic `base` of 12 partitions.
    pub fn balanced(config: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        let brokers = [(1, "a"), (2, "b"), (3, "c")].map(|(id, r)| json!({"id": id, "rack": r}));
        let cluster = json!({"version": 1, "brokers": brokers, "partitions": []});
        site.write("cluster.json", cluster.to_string());
        site.add_topic("base", 12, &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]);
        site.configure(config);
        site
    }

    /// The same with a topic `hot`, whose 6 partitions broker 1 leads: 10, 4 and 4 leaders.
    pub fn skewed(config: &str) -> Self {
        let site = Self::balanced(config);
        site.add_topic("hot", 6, &[&[1, 2, 3]]);
        site
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// In one step, since a loop may be reading.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        fs::write(self.path("next"), content).unwrap();
        fs::rename(self.path("next"), self.path(name)).unwrap();
    }

    pub fn configure(&self, config: &str) {
        self.write("rackplan.toml", format!("folder = 'proposals'\n{config}\n"));
    }

    pub fn edit(&self, change: impl FnOnce(&mut Value)) {
        let mut cluster = serde_json::from_str(&self.read("cluster.json")).unwrap();
        change(&mut cluster);
        self.write("cluster.json", cluster.to_string());
    }

    pub fn edit_partitions(&self, change: impl FnMut(&mut Value)) {
        self.edit(|cluster| {
            cluster["partitions"].as_array_mut().unwrap().iter_mut().for_each(change)
        });
    }

    pub fn add_broker(&self, broker: Value) {
        self.edit(|cluster| cluster["brokers"].as_array_mut().unwrap().push(broker));
    }

    /// Its partitions take `lists` in turn.
    pub fn add_topic(&self, topic: &str, partitions: usize, lists: &[&[u32]]) {
        let new = lists.iter().cycle().take(partitions).enumerate();
        let new = new.map(|(n, list)| json!({"topic": topic, "partition": n, "replicas": list}));
        self.edit(|cluster| cluster["partitions"].as_array_mut().unwrap().extend(new));
    }

    /// The entries of one of the latest proposal's reassignment files.
    pub fn entries(&self, file: &str) -> Vec<Value> {
        let plan: Value =
            serde_json::from_str(&self.read(format!("proposals/latest/{file}"))).unwrap();
        plan["partitions"].as_array().unwrap().clone()
    }

    pub fn reassign(&self, entries: &[Value]) {
        self.edit_partitions(|partition| {
            let is_it = |e: &&Value| ["topic", "partition"].iter().all(|k| e[k] == partition[k]);
            if let Some(entry) = entries.iter().find(is_it) {
                partition["replicas"] = entry["replicas"].clone();
            }
        });
    }

    pub fn apply_latest(&self) {
        self.reassign(&self.entries("reassignment.json"));
    }

    /// Runs from elsewhere, as cron does, and with no proxy between it and the loopback interface.
    pub fn command(&self) -> Command {
        self.command_of("propose")
    }

    /// Starts `serve` with a token for ana, and these further keys of `[serve]`.
    pub fn serve(&self, keys: &str) -> Service {
        self.write("tokens", format!("ana {TOKEN}\n"));
        let listen = if keys.contains("listen") { "" } else { "listen = 0" };
        self.configure(&format!("[serve]\n{listen}\nevery = '1s'\ntoken-file = 'tokens'\n{keys}"));
        Service::start(self.command_of("serve").env("RUST_LOG", "trace"))
    }

    pub fn command_of(&self, name: &str) -> Command {
        let mut command = rackplan();
        command.current_dir("/").env("NO_PROXY", "*").env_remove("RUST_LOG").arg(name);
        command.arg(self.path("cluster.json")).arg("--config").arg(self.path("rackplan.toml"));
        command
    }

    /// Runs once, and returns what `--format json` prints.
    #[track_caller]
    pub fn outcome(&self) -> Value {
        serde_json::from_str(&self.command().args(["--format", "json"]).success()).unwrap()
    }

    /// Runs once, requires this outcome, and returns all of it.
    #[track_caller]
    pub fn expect(&self, outcome: &str) -> Value {
        let json = self.outcome();
        assert_eq!(json["outcome"], outcome, "{json}");
        json
    }

    /// Runs once, requires a new proposal, and returns its name.
    #[track_caller]
    pub fn expect_new(&self) -> String {
        self.expect("proposed")["proposal"]["id"].as_str().unwrap().into()
    }

    /// Runs once, requires exit status 1, and returns the message.
    #[track_caller]
    pub fn expect_error(&self) -> String {
        let run = self.command().finish();
        assert_eq!(run.code, Some(1), "{run}");
        run.stderr
    }

    /// What `ls` shows in the folder of proposals.
    pub fn listing(&self) -> Vec<String> {
        let names = fs::read_dir(self.path("proposals")).unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| !name.starts_with('.')).sorted().collect()
    }

    pub fn latest(&self) -> String {
        fs::read_link(self.path("proposals/latest")).unwrap().display().to_string()
    }

    /// The content of a proposal's `APPLIED.txt` or `OUTDATED.txt`.
    pub fn mark(&self, proposal: &str, mark: &str) -> Option<String> {
        fs::read_to_string(self.path(format!("proposals/{proposal}/{mark}.txt"))).ok()
    }

    /// Every file of a proposal.
    pub fn contents(&self, proposal: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut left) = (BTreeMap::new(), vec![self.path("proposals").join(proposal)]);
        while let Some(path) = left.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => left.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => _ = files.insert(path.clone(), fs::read(path).unwrap()),
            }
        }
        files
    }
}
