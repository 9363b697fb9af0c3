//! Child processes that cannot outlive the test, and what they printed.

use std::{
    fmt, fs,
    os::unix::process::CommandExt,
    process::{Child, ChildStdin, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::NamedTempFile;

use super::PATIENCE;

/// The binary under test.
pub fn rackplan() -> Command {
    let mut rackplan = Command::new(env!("CARGO_BIN_EXE_rackplan"));
    rackplan.env("AWS_EC2_METADATA_DISABLED", "true");
    rackplan
}

pub trait Run {
    /// Runs to the end, whatever the exit status.
    fn finish(&mut self) -> Finished;

    /// Runs to the end, requires exit status 0, and returns the standard output.
    #[track_caller]
    fn success(&mut self) -> String {
        self.finish().success()
    }
}

impl Run for Command {
    #[track_caller]
    fn finish(&mut self) -> Finished {
        Leashed::spawn(self).finish()
    }
}

pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self}");
        self.stdout
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit status {:?}\n{}\n{}", self.code, self.stdout, self.stderr)
    }
}

/// A process whose whole group gets SIGKILL when this is dropped or the test process dies.
pub struct Leashed {
    child: Child,
    /// A watcher in the group waits for this pipe to close.
    leash: Option<ChildStdin>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Leashed {
    /// Takes the program, arguments, environment and folder of `command`.
    pub fn spawn(command: &Command) -> Self {
        const WATCHED: &str =
            r#"exec 3<&0 </dev/null; ( (read -r -u 3; kill -KILL 0) & ); exec "$@" 3<&-"#;
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-c", WATCHED, "leash"]).arg(command.get_program()).args(command.get_args());
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(key, value),
                None => shell.env_remove(key),
            };
        }
        if let Some(dir) = command.get_current_dir() {
            shell.current_dir(dir);
        }
        shell.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let mut child = shell.process_group(0).stdin(Stdio::piped()).spawn().unwrap();
        Self { leash: child.stdin.take(), child, stdout, stderr }
    }

    /// Signals the process alone, and not its children.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// What it has printed so far. `code` is `None`.
    pub fn printed(&self) -> Finished {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Finished { code: None, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    pub fn try_finish(&mut self) -> Option<Finished> {
        let status = self.child.try_wait().unwrap()?;
        Some(Finished { code: status.code(), ..self.printed() })
    }

    #[track_caller]
    pub fn finish(self) -> Finished {
        self.finish_within(2 * PATIENCE)
    }

    #[track_caller]
    pub fn finish_within(mut self, limit: Duration) -> Finished {
        let began = Instant::now();
        loop {
            if let Some(finished) = self.try_finish() {
                return finished;
            }
            assert!(began.elapsed() < limit, "a process never ended: {}", self.printed());
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Leashed {
    fn drop(&mut self) {
        drop(self.leash.take());
        let _ = self.child.wait();
    }
}
