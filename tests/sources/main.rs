//! Reading saved files, as operators really have them.

mod client;
mod command;
mod forms;
mod limits;
mod loads;
mod merging;
mod model;
mod mutations;
mod observers;
mod prometheus;
mod properties;
mod refusals;

use std::{fs, path::PathBuf, process::Command};

use rackplan::Snapshot;
use serde_json::Value;
use tempfile::TempDir;

fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/forms")
}

fn fixture(name: &str) -> String {
    fs::read_to_string(fixtures().join(name)).unwrap()
}

fn written(snapshot: &Snapshot) -> Vec<u8> {
    let mut bytes = Vec::new();
    snapshot.write(&mut bytes).unwrap();
    bytes
}

/// The snapshot of one file.
#[track_caller]
fn read(content: impl AsRef<[u8]>) -> Value {
    let snapshot = Snapshot::from_bytes("in.txt", content.as_ref());
    serde_json::from_slice(&written(&snapshot.unwrap_or_else(|error| panic!("{error}")))).unwrap()
}

/// The file, named `in.txt`, is refused with a message that has each of `words`.
#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, words: &[&str]) {
    match Snapshot::from_bytes("in.txt", content.as_ref()) {
        Ok(snapshot) => panic!("read as {}", String::from_utf8_lossy(&written(&snapshot))),
        Err(error) => assert_mentions(&error.to_string(), words),
    }
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

fn rackplan() -> Command {
    Command::new(env!("CARGO_BIN_EXE_rackplan"))
}

struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn snapshot(&self) -> Value {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    fn assert_error(&self, words: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(1), ""), "{}", self.stderr);
        assert_mentions(&self.stderr, words);
    }
}

/// Runs rackplan in a folder that holds `files`.
fn run(arguments: &str, files: &[(&str, &str)]) -> Outcome {
    let dir = TempDir::new().unwrap();
    for (name, content) in files {
        fs::write(dir.path().join(name), content).unwrap();
    }
    let output = rackplan().current_dir(&dir).args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
