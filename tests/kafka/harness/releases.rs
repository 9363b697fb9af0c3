//! The releases of Kafka that tests run, each fetched on first use.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use itertools::Itertools;

use super::{Leashed, Port, Run};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/harness/kafka.sh");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    /// The last of Kafka 3.
    V3_9,
    /// Whatever `kafka.sh` defaults to, or `KAFKA_VERSION` names.
    #[default]
    Newest,
}

impl Release {
    /// The major and minor version.
    pub fn number(self) -> (u32, u32) {
        let home = self.home();
        let version = home.file_name().unwrap().to_str().unwrap().trim_start_matches("kafka-");
        version.split('.').map(|part| part.parse().unwrap()).next_tuple().unwrap()
    }

    /// The folder of jars and launchers.
    pub fn home(self) -> PathBuf {
        static HOMES: Mutex<BTreeMap<Release, PathBuf>> = Mutex::new(BTreeMap::new());
        let install = || {
            let ports = [Port::reserve(), Port::reserve()];
            let mut install = self.script();
            install.arg("install").args(ports.iter().map(|port| port.number.to_string()));
            // A first download on a slow line has no sensible time limit.
            Leashed::spawn(&install).finish_within(Duration::MAX).success().trim().into()
        };
        let mut homes = HOMES.lock().unwrap_or_else(PoisonError::into_inner);
        homes.entry(self).or_insert_with(install).clone()
    }

    pub(super) fn script(self) -> Command {
        let mut script = Command::new(SCRIPT);
        if self == Self::V3_9 {
            script.env("KAFKA_VERSION", "3.9.1");
        }
        script
    }
}

/// Puts a Maven artifact into `dir`, under its name without the version.
pub fn fetch_jar(dir: &Path, artifact: &str) {
    let mut fetch = Command::new("mvn");
    fetch.current_dir(dir).args(["-B", "-q", "-DoutputDirectory=.", "-Dmdep.stripVersion=true"]);
    fetch.arg(format!("-Dartifact={artifact}"));
    fetch.arg("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy").success();
}
