//! The folder of proposals, version 1.
//!
//! A proposal is built in a scratch folder, synced, and then arrives by one rename; it leaves by
//! one rename too. Whatever else a crash may leave undone (the pointer, an earlier proposal's mark)
//! follows from the proposals that are there, and the next round puts it right.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    config::Config,
    decision::Draft,
    files,
    outcome::{Closed, Ending, Pending},
};
use crate::{
    bundle,
    model::{cluster::Cluster, units::Bytes},
    rollout::Status,
    text::printable,
};

const VERSION: u64 = 1;

const LOCK: &str = ".rackplan-lock";
const MEMORY: &str = ".rackplan-propose.json";
const SCRATCH: &str = ".rackplan-scratch";
const LATEST: &str = "latest";

const RECORD: &str = "proposal.json";
const DIFF: &str = "diff.txt";
const APPLIED: &str = "APPLIED.txt";
const OUTDATED: &str = "OUTDATED.txt";

#[derive(Debug, thiserror::Error)]
#[error("another run is using it")]
pub struct Busy;

pub struct Folder {
    path: PathBuf,
    memory: Memory,
    /// Oldest first.
    proposals: Vec<Proposal>,
    _lock: File,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Memory {
    version: u64,
    cluster_id: Option<String>,
    /// Seconds since 1970.
    last_success: Option<i64>,
}

pub struct Proposal {
    pub path: PathBuf,
    pub record: Record,
    is_open: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u64,
    /// The name of its folder. A copy under another name is the operator's own.
    pub id: String,
    /// Orders proposals, whatever the clock does.
    number: u64,
    /// Seconds since 1970.
    created: i64,
    /// The `[request]` table, as flags.
    pub request: Vec<String>,
    pub summary: Vec<String>,
    /// Whether a webhook has taken its message.
    pub announced: bool,
}

impl Folder {
    /// Creates the folder if need be, and keeps other runs out of it until this is dropped.
    pub fn open(path: &Path) -> Result<Self> {
        Self::lock_and_read(path).with_context(|| format!("cannot use {}", path.display()))
    }

    fn lock_and_read(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK))?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => bail!(Busy),
            locked => locked.context("it cannot be locked")?,
        }
        let memory = read_versioned(&path.join(MEMORY))?.unwrap_or_default();
        ensure!(
            fs::symlink_metadata(path.join(LATEST)).map_or(true, |there| there.is_symlink()),
            "`{LATEST}` in it is not a link that rackplan made. Move it away"
        );
        let mut proposals = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // Others' folders, such as lost+found, need not even be readable.
            let is_dated = entry.file_name().as_encoded_bytes()[0].is_ascii_digit();
            if is_dated && entry.file_type()?.is_dir() {
                proposals.extend(Proposal::read(entry.path())?);
            }
        }
        proposals.sort_by_key(|proposal| (proposal.record.number, proposal.record.created));
        let folder = Self { path: path.into(), memory, proposals, _lock: lock };
        unless_absent(fs::remove_dir_all(folder.scratch()))?;
        fs::create_dir(folder.scratch())?;
        Ok(folder)
    }

    fn scratch(&self) -> PathBuf {
        self.path.join(SCRATCH)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Proposal> {
        self.proposals.iter().rev()
    }

    pub fn open_proposal(&self) -> Option<&Proposal> {
        self.newest_first().find(|proposal| proposal.is_open)
    }

    /// The open proposal, or else the newest.
    pub fn current(&self) -> Option<&Proposal> {
        self.open_proposal().or(self.proposals.last())
    }

    /// Two clusters in one folder would outdate and prune each other's proposals.
    pub fn refuse_other_cluster(&mut self, id: Option<&str>) -> Result<()> {
        match (&self.memory.cluster_id, id) {
            (Some(known), Some(id)) if known != id => bail!(
                "{} holds the proposals of cluster {known}, and this is cluster {id}. Give each \
                 cluster its own folder",
                self.path.display()
            ),
            (None, Some(id)) => self.memory.cluster_id = Some(id.into()),
            _ => {}
        }
        Ok(())
    }

    pub fn add(
        &mut self,
        config: &Config,
        cluster: &Cluster,
        draft: &Draft,
        reasons: &[String],
    ) -> Result<Pending> {
        let now = Timestamp::now();
        let number = self.proposals.last().map_or(1, |last| last.record.number.saturating_add(1));
        let record = Record {
            version: VERSION,
            id: format!("{}-{number}", now.strftime("%Y-%m-%dT%H%M%SZ")),
            number,
            created: now.as_second(),
            request: config.flags.spelled.clone(),
            summary: [reasons, &draft.summary()].concat(),
            announced: false,
        };
        let (staged, path) = (self.scratch().join(&record.id), self.path.join(&record.id));
        bundle::write(&staged, false, cluster, &draft.planned)?;
        fs::write(staged.join(DIFF), &draft.diff)?;
        fs::write(staged.join(RECORD), to_json(&record)?)?;
        files::sync_tree(&staged)?;
        fs::rename(&staged, &path)?;
        File::open(&self.path)?.sync_all()?;

        let proposal = Proposal { path, record, is_open: true };
        let total = draft.planned.report.changes.total;
        let pending = proposal.with_work_left(total.partitions, total.bytes);
        self.proposals.push(proposal);
        Ok(pending)
    }

    /// Leaves only the proposal `current` open, if any, and points `latest` at the right one.
    pub fn settle(
        &mut self,
        current: Option<&str>,
        judged: Option<&Closed>,
    ) -> Result<Vec<Closed>> {
        let scratch = self.scratch();
        let is_current = |proposal: &Proposal| Some(proposal.record.id.as_str()) == current;
        let mut closed = Vec::new();
        for proposal in &mut self.proposals {
            let id = proposal.record.id.clone();
            if is_current(proposal) {
                for mark in [APPLIED, OUTDATED] {
                    unless_absent(fs::remove_file(proposal.path.join(mark)))
                        .with_context(|| format!("cannot reopen proposal {id}"))?;
                }
            } else if proposal.is_open {
                let (state, reason) = match judged.filter(|judged| judged.id == id) {
                    Some(judged) => (judged.state, judged.reason.as_str()),
                    // A crash left it open.
                    None => (Ending::Outdated, "A newer proposal replaced it."),
                };
                let mark = if state == Ending::Applied { APPLIED } else { OUTDATED };
                let text = format!("{:.0} {}\n", Timestamp::now(), printable(reason));
                files::replace_via(&scratch, &proposal.path.join(mark), text.as_bytes())?;
                closed.push(Closed { id, state, reason: reason.into() });
            }
            proposal.is_open = is_current(proposal);
        }
        self.point().with_context(|| format!("cannot update the link `{LATEST}`"))?;
        Ok(closed)
    }

    fn point(&self) -> io::Result<()> {
        let link = self.path.join(LATEST);
        let Some(current) = self.current() else { return unless_absent(fs::remove_file(link)) };
        if fs::read_link(&link).is_ok_and(|target| target == Path::new(&current.record.id)) {
            return Ok(());
        }
        std::os::unix::fs::symlink(&current.record.id, self.scratch().join(LATEST))?;
        fs::rename(self.scratch().join(LATEST), link)
    }

    /// Deletes closed proposals beyond the newest `keep`. One that holds anything of anyone else's,
    /// such as a note, an edit or the log of `apply.sh`, stays whole.
    pub fn prune(&mut self, keep: usize) -> Result<()> {
        let expired = self.newest_first().skip(keep).filter(|old| {
            !old.is_open && bundle::is_as_written(&old.path, &[RECORD, DIFF, APPLIED, OUTDATED])
        });
        for path in expired.map(|old| old.path.clone()).collect_vec() {
            let bin = self.scratch().join("expired");
            let deleted = fs::rename(&path, &bin).and_then(|()| fs::remove_dir_all(&bin));
            deleted.with_context(|| format!("cannot delete {}", path.display()))?;
            self.proposals.retain(|proposal| proposal.path != path);
        }
        Ok(())
    }

    pub fn note_announced(&mut self) -> Result<()> {
        let scratch = self.scratch();
        let Some(open) = self.proposals.iter_mut().rfind(|old| old.is_open) else { return Ok(()) };
        open.record.announced = true;
        files::replace_via(&scratch, &open.path.join(RECORD), &to_json(&open.record)?)
    }

    pub fn note_success(&mut self, when: Timestamp) -> Result<()> {
        let last_success = Some(when.as_second());
        let memory = Memory { version: VERSION, last_success, ..self.memory.clone() };
        files::replace_via(&self.scratch(), &self.path.join(MEMORY), &to_json(&memory)?)?;
        self.memory = memory;
        Ok(())
    }

    pub fn last_success(&self) -> Option<i64> {
        self.memory.last_success
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // What this leaves, the next round clears.
        let _ = fs::remove_dir_all(self.scratch());
    }
}

impl Proposal {
    /// `None` for a folder that is not a proposal under its own name.
    fn read(path: PathBuf) -> Result<Option<Self>> {
        let record = read_versioned::<Record>(&path.join(RECORD))?;
        let record = record.filter(|record| path.file_name() == Some(record.id.as_ref()));
        let is_open = !path.join(APPLIED).exists() && !path.join(OUTDATED).exists();
        Ok(record.map(|record| Self { path, record, is_open }))
    }

    pub fn diff(&self) -> Result<Vec<u8>> {
        let path = self.path.join(DIFF);
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn pending(&self, status: &Status) -> Pending {
        let left = status.partitions - status.partitions_done;
        self.with_work_left(left as u64, status.bytes_left.map(Bytes))
    }

    fn with_work_left(&self, pending_partitions: u64, pending_bytes: Option<Bytes>) -> Pending {
        Pending {
            id: self.record.id.clone(),
            path: self.path.clone(),
            created: self.record.created,
            pending_bytes,
            pending_partitions,
            summary: self.record.summary.clone(),
        }
    }
}

/// `None` if the file is absent. One that is damaged or from a later rackplan is an error.
fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || {
        let json: serde_json::Value = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        let version = &json["version"];
        ensure!(version == VERSION, "it has version {version}; this rackplan reads {VERSION}");
        Ok(Some(serde_json::from_value(json)?))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(value)? + "\n").into_bytes())
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
