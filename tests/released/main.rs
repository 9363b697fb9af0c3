//! What was written by or against a released rackplan keeps working.

mod files;
mod interface;
#[path = "../kafka/harness/process.rs"]
#[expect(dead_code, reason = "no test here sends a signal")]
mod process;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Run, rackplan};

/// Both called themselves 0.1.0, so their commits tell them apart.
const RELEASES: [&str; 2] = ["0.1.0-d7622c8", WITH_POLICY_AND_RUN];
const WITH_POLICY_AND_RUN: &str = "0.1.0-343c57c";
const PATIENCE: Duration = Duration::from_secs(120);

/// A copy of one release's files, to run in.
struct Released(TempDir);

impl Released {
    fn new(release: &str) -> Self {
        // A failed test's output then ends with the release that it failed on.
        println!("Release {release}");
        let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released");
        let copy = tempfile::tempdir().unwrap();
        Command::new("cp").arg("-R").arg(files.join(release).join(".")).arg(copy.path()).success();
        Self(copy)
    }

    fn all() -> impl Iterator<Item = Self> {
        RELEASES.into_iter().map(Self::new)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// `line` is the arguments, with spaces between them.
    fn command(&self, line: &str) -> Command {
        let mut command = rackplan();
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.command(line).success()).unwrap()
    }
}
