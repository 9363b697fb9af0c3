//! Runs what the manual shows. `RACKPLAN_BLESS=1` rewrites the expected output instead.
//!
//! The `sh` blocks of the how-to pages need a cluster; `tests/kafka/propose/manual.rs` runs them.

mod examples;
mod layers;
mod packages;
mod pages;
mod plans;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use tempfile::TempDir;

const HINT: &str = "If the new output is right, run again with RACKPLAN_BLESS=1";

fn blessing() -> bool {
    env::var_os("RACKPLAN_BLESS").is_some_and(|value| value == "1")
}

fn checkout(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A reader's terminal: a home folder with the examples' inputs, and rackplan on the path.
struct Shell(TempDir);

impl Shell {
    fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        // Another test may be rewriting the bundles.
        for example in plans::all() {
            let copy = shell.path(example.strip_prefix(checkout("")).unwrap());
            fs::create_dir_all(&copy).unwrap();
            for file in fs::read_dir(&example).unwrap().map(Result::unwrap) {
                if file.file_name() != "bundle" {
                    fs::copy(file.path(), copy.join(file.file_name())).unwrap();
                }
            }
        }
        shell
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, script: &str) -> Output {
        let binary = Path::new(env!("CARGO_BIN_EXE_rackplan")).parent().unwrap().to_owned();
        let inherited = env::var_os("PATH").unwrap();
        let path = env::join_paths([binary].into_iter().chain(env::split_paths(&inherited)));
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", script]).current_dir(self.0.path()).env_clear();
        bash.env("PATH", path.unwrap()).env("HOME", self.0.path()).output().unwrap()
    }

    #[track_caller]
    fn succeed(&self, script: &str) -> String {
        let output = self.run(script);
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}
