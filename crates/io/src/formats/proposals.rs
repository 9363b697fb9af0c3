//! The folder of proposals, version 1.
//!
//! A proposal is built in a hidden folder, flushed, and then arrives by one rename; it leaves by
//! one rename too. Whatever else a crash may leave undone (the `latest` link, an earlier proposal's mark)
//! follows from the proposals that are there, and the next round puts it right.

use std::{
    collections::BTreeSet,
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    bundle,
    disk::{self, Lock, StagedFolder},
    versioned::{VERSION, read_versioned, to_json},
};
use crate::{
    model::{cluster::BrokerId, warning::Warning},
    text::printable,
};

const LOCK: &str = ".rackplan-lock";
const STATE: &str = ".rackplan-propose.json";
const LATEST: &str = "latest";

const RECORD: &str = "proposal.json";
const DIFF: &str = "diff.txt";
const APPLIED: &str = "APPLIED.txt";
const OUTDATED: &str = "OUTDATED.txt";

pub struct Folder {
    path: PathBuf,
    state: FolderState,
    /// Oldest first.
    proposals: Vec<Proposal>,
    last_number: u64,
    /// About damaged files that were set aside.
    pub warnings: Vec<Warning>,
    _lock: Lock,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct FolderState {
    version: u64,
    cluster_id: Option<String>,
    /// Seconds since 1970.
    last_success: Option<i64>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    alarms: BTreeSet<Alarm>,
}

/// A critical finding that the operator has been told of, and that has not cleared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Alarm {
    pub kind: String,
    pub broker: Option<BrokerId>,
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
    pub created: i64,
    /// The `[request]` table, as flags.
    pub request: Vec<String>,
    pub summary: Vec<String>,
    /// Whether a webhook has taken its message.
    pub announced: bool,
    /// Only the proposals of `serve` have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Purpose>,
    /// Whether `serve` has run it, so that its `run` folder is nobody's to keep.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    served: bool,
}

/// What a proposal was made for. `propose` records it only for a repair of log directories.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purpose {
    pub kind: JobKind,
    /// What it is to mend. Empty for elections and rebalances.
    pub faults: BTreeSet<Fault>,
    /// The drained and demoted brokers, which it leaves so.
    pub spared: BTreeSet<BrokerId>,
    /// Whether it may move partitions that have moved lately.
    pub moves_again: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    /// Reorders and elections, which copy nothing.
    Elections,
    /// Of dead brokers, failed disks and rack violations.
    Repair,
    /// Of disks that are above the fill limit, or about to be.
    Relief,
    /// Everything else.
    Rebalance,
}

impl JobKind {
    pub const ALL: [Self; 4] = [Self::Elections, Self::Repair, Self::Relief, Self::Rebalance];

    pub fn mends_faults(self) -> bool {
        matches!(self, Self::Repair | Self::Relief)
    }
}

impl fmt::Display for JobKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The broker holds replicas, and its grace time is over.
    Dead(BrokerId),
    FailedLogDir(BrokerId),
    FullDisk(BrokerId),
    RackViolations,
}

impl Fault {
    pub fn remedy(self) -> JobKind {
        if matches!(self, Self::FullDisk(_)) { JobKind::Relief } else { JobKind::Repair }
    }

    pub fn is_loss_of_replicas(self) -> bool {
        matches!(self, Self::Dead(_) | Self::FailedLogDir(_))
    }
}

/// A proposal that is open no longer, and why.
#[derive(Clone, Debug, Serialize)]
pub struct Closed {
    pub id: String,
    pub state: Ending,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Applied,
    Outdated,
}

impl Folder {
    /// Creates the folder if need be, and keeps other runs out of it until this is dropped.
    pub fn open(path: &Path) -> Result<Self> {
        Self::lock_and_read(path).with_context(|| format!("cannot use {}", path.display()))
    }

    fn lock_and_read(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let lock = Lock::take(&path.join(LOCK))?;
        disk::remove_stale_stages(path);
        let mut warnings = Vec::new();
        let state = read_versioned(&path.join(STATE), &mut warnings)?.unwrap_or_default();
        ensure!(
            fs::symlink_metadata(path.join(LATEST)).map_or(true, |there| there.is_symlink()),
            "`{LATEST}` in it is not a link that rackplan made. Move it away"
        );
        let (mut proposals, mut last_number) = (Vec::new(), 0);
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // Others' folders, such as lost+found, need not even be readable.
            let number = entry.file_name().to_str().and_then(number_in);
            if let Some(number) = number.filter(|_| entry.file_type().is_ok_and(|t| t.is_dir())) {
                last_number = last_number.max(number);
                proposals.extend(Proposal::read(entry.path(), &mut warnings)?);
            }
        }
        proposals.sort_by_key(|proposal| (proposal.record.number, proposal.record.created));
        Ok(Self { path: path.into(), state, proposals, last_number, warnings, _lock: lock })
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
        match (&self.state.cluster_id, id) {
            (Some(known), Some(id)) if known != id => bail!(
                "{} holds the proposals of cluster {known}, and this is cluster {id}. Give each \
                 cluster its own folder",
                self.path.display()
            ),
            (None, Some(id)) => self.state.cluster_id = Some(id.into()),
            _ => {}
        }
        Ok(())
    }

    /// Adds an open proposal. `write_bundle` is given a folder that does not exist yet.
    pub fn add(
        &mut self,
        request: Vec<String>,
        purpose: Option<Purpose>,
        summary: Vec<String>,
        diff: &[u8],
        write_bundle: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<&Proposal> {
        let now = Timestamp::now();
        let number = self.last_number.saturating_add(1);
        let record = Record {
            version: VERSION,
            id: format!("{}-{number}", now.strftime("%Y-%m-%dT%H%M%SZ")),
            number,
            created: now.as_second(),
            request,
            summary,
            announced: false,
            purpose,
            served: false,
        };
        let stage = StagedFolder::new_in(&self.path)?;
        let (staged, path) = (stage.path().join(&record.id), self.path.join(&record.id));
        write_bundle(&staged)?;
        disk::write(&staged.join(DIFF), diff)?;
        disk::write(&staged.join(RECORD), &to_json(&record)?)?;
        fs::rename(&staged, &path)?;
        disk::flush(&self.path)?;

        self.last_number = number;
        Ok(self.proposals.push_mut(Proposal { path, record, is_open: true }))
    }

    /// Leaves only the proposal `current` open, if any, and points `latest` at the right one.
    pub fn close_others(
        &mut self,
        current: Option<&str>,
        judged: Option<&Closed>,
    ) -> Result<Vec<Closed>> {
        let is_current = |proposal: &Proposal| Some(proposal.record.id.as_str()) == current;
        let mut closed = Vec::new();
        for proposal in &mut self.proposals {
            let id = proposal.record.id.clone();
            if is_current(proposal) {
                for mark in [APPLIED, OUTDATED] {
                    disk::remove(&proposal.path.join(mark))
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
                disk::write(&proposal.path.join(mark), text.as_bytes())?;
                closed.push(Closed { id, state, reason: reason.into() });
            }
            proposal.is_open = is_current(proposal);
        }
        self.update_latest().with_context(|| format!("cannot update the link `{LATEST}`"))?;
        Ok(closed)
    }

    fn update_latest(&self) -> Result<()> {
        let link = self.path.join(LATEST);
        let Some(current) = self.current() else { return disk::remove(&link) };
        if fs::read_link(&link).is_ok_and(|target| target == Path::new(&current.record.id)) {
            return Ok(());
        }
        let stage = StagedFolder::new_in(&self.path)?;
        std::os::unix::fs::symlink(&current.record.id, stage.path().join(LATEST))?;
        Ok(fs::rename(stage.path().join(LATEST), link)?)
    }

    /// Deletes closed proposals beyond the newest `keep`. One that holds anything of anyone else's,
    /// such as a note, an edit or the log of a person's `apply`, stays whole.
    pub fn prune(&mut self, keep: usize) -> Result<()> {
        let expired = self.newest_first().skip(keep).filter(|old| {
            let mut own = vec![RECORD, DIFF, APPLIED, OUTDATED];
            own.extend(old.record.served.then_some("run"));
            !old.is_open && bundle::is_as_written(&old.path, &own)
        });
        for path in expired.map(|old| old.path.clone()).collect_vec() {
            let deleted = StagedFolder::new_in(&self.path)
                .and_then(|bin| fs::rename(&path, bin.path().join("expired")));
            deleted.with_context(|| format!("cannot delete {}", path.display()))?;
            self.proposals.retain(|proposal| proposal.path != path);
        }
        Ok(())
    }

    pub fn note_announced(&mut self) -> Result<()> {
        self.amend_open(|record| record.announced = true)
    }

    pub fn note_served(&mut self) -> Result<()> {
        self.amend_open(|record| record.served = true)
    }

    fn amend_open(&mut self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let Some(open) = self.proposals.iter_mut().rfind(|old| old.is_open) else { return Ok(()) };
        change(&mut open.record);
        disk::write(&open.path.join(RECORD), &to_json(&open.record)?)
    }

    pub fn note_success(&mut self, when: Timestamp) -> Result<()> {
        self.save(FolderState { last_success: Some(when.as_second()), ..self.state.clone() })
    }

    pub fn alarms(&self) -> &BTreeSet<Alarm> {
        &self.state.alarms
    }

    pub fn note_alarms(&mut self, alarms: BTreeSet<Alarm>) -> Result<()> {
        self.save(FolderState { alarms, ..self.state.clone() })
    }

    fn save(&mut self, state: FolderState) -> Result<()> {
        let state = FolderState { version: VERSION, ..state };
        disk::write(&self.path.join(STATE), &to_json(&state)?)?;
        self.state = state;
        Ok(())
    }

    pub fn last_success(&self) -> Option<i64> {
        self.state.last_success
    }
}

impl Proposal {
    /// `None` for a folder that is not a proposal under its own name.
    fn read(path: PathBuf, warnings: &mut Vec<Warning>) -> Result<Option<Self>> {
        let record = read_versioned::<Record>(&path.join(RECORD), warnings)?;
        let record = record.filter(|record| path.file_name() == Some(record.id.as_ref()));
        let is_open = !path.join(APPLIED).exists() && !path.join(OUTDATED).exists();
        Ok(record.map(|record| Self { path, record, is_open }))
    }

    pub fn diff(&self) -> Result<Vec<u8>> {
        let path = self.path.join(DIFF);
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}

/// The 7 of `2026-03-01T120000Z-7`.
fn number_in(id: &str) -> Option<u64> {
    let dated = id.starts_with(|c: char| c.is_ascii_digit());
    id.split_once("Z-").filter(|_| dated)?.1.parse().ok()
}
