//! The wall time and peak memory of a whole process.
//!
//! The system gives only the peak over all of a process's children, and counts the parent's memory
//! at the fork towards it. So each run goes through a fresh, small copy of this program.

use std::{
    env,
    ffi::OsString,
    fs::File,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use serde::{Deserialize, Serialize};

/// The first argument of that copy. The command follows.
pub const WRAPPER: &str = "--measure-this";

#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub seconds: f64,
    pub peak_bytes: u64,
    /// The start of the standard output.
    pub printed: String,
}

/// Runs `command` in `folder`. A failure is an error, so that it cannot pass for a fast run.
pub fn once(folder: &Path, command: &[OsString]) -> Result<Measured> {
    let mut wrapper = Command::new(env::current_exe()?);
    let output = wrapper.current_dir(folder).arg(WRAPPER).args(command).output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{stderr}");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The run with the median time, given the highest peak of all runs.
pub fn median(runs: u8, run: impl FnMut() -> Result<Measured>) -> Result<Measured> {
    middle(std::iter::repeat_with(run).take(runs.into()).collect::<Result<_>>()?)
}

/// Two commands' medians, and the median of the second's time over the first's. They take turns,
/// since a shared machine's speed drifts from one minute to the next.
pub fn pair(
    runs: u8,
    mut first: impl FnMut() -> Result<Measured>,
    mut second: impl FnMut() -> Result<Measured>,
) -> Result<([Measured; 2], f64)> {
    let (mut others, mut ratios) = (Vec::new(), Vec::new());
    let first = median(runs, || {
        let (one, other) = (first()?, second()?);
        ratios.push(other.seconds / one.seconds);
        others.push(other);
        Ok(one)
    })?;
    ratios.sort_by(f64::total_cmp);
    Ok(([first, middle(others)?], ratios[ratios.len() / 2]))
}

fn middle(mut all: Vec<Measured>) -> Result<Measured> {
    all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let peak_bytes = all.iter().map(|run| run.peak_bytes).max().context("there were no runs")?;
    Ok(Measured { peak_bytes, ..all.swap_remove(all.len() / 2) })
}

pub fn wrap(mut command: impl Iterator<Item = OsString>) -> Result<()> {
    let mut child = Command::new(command.next().context("there is no command")?);
    child.args(command).stdin(Stdio::null()).stdout(File::create("stdout")?);
    let began = Instant::now();
    let status = child.status().with_context(|| format!("cannot run {:?}", child.get_program()))?;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(status.success(), "{status}");
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    let peak_bytes = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as u64 * unit;
    let printed = std::fs::read_to_string("stdout")?.chars().take(100).collect();
    println!("{}", serde_json::to_string(&Measured { seconds, peak_bytes, printed })?);
    Ok(())
}
