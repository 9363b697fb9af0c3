//! The cluster's lock, and the records that its holder keeps there.
//!
//! Kafka has no compare-and-set, but its metadata is one ordered log. A process writes its own lock
//! record and reads until that shows. Of two that race, the later one therefore sees the earlier,
//! and gives way. A holder counts as gone when its heartbeat stands still for [`LEASE`] on the
//! watcher's own clock, so clocks need not agree. A holder that was only paused finds its lock
//! record gone before its next write, and stops.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;

use super::{
    admin::{Admin, NonRetriable, read_back},
    events::{Event, local_time},
    notices::Wait,
};
use crate::formats::run_records::{Holder, RunRecord, RunRecords};

pub const HEARTBEAT: Duration = Duration::from_secs(3);
pub const LEASE: Duration = Duration::from_secs(15);

pub struct Journal {
    /// `None` in a dry run, which must write nothing.
    holder: Option<Holder>,
    /// Whether the records are, or last were, this process's to finish.
    pub was_locked: bool,
    pub records: RunRecords,
    /// Records whose last write got no answer. Each may or may not be on the cluster.
    in_doubt: BTreeSet<RunRecord>,
}

impl Journal {
    /// Reads the records once no other process holds the cluster, and fails if one is alive.
    pub fn open(admin: &mut dyn Admin, report: &mut dyn FnMut(Event)) -> Result<Self> {
        let read = |admin: &mut dyn Admin| {
            admin.read_records(None).context("cannot tell whether another run is under way")
        };
        let (first, began) = (read(admin)?, admin.now());
        if let Some((holder, _)) = first.holders().first() {
            report(Event::Waiting(Wait::OtherRun(holder.process.to_string(), LEASE)));
        }
        let mut records = first.clone();
        while !records.holders().is_empty() && admin.now() - began < LEASE {
            admin.sleep(HEARTBEAT / 3)?;
            records = read(admin)?;
            let alive = records.holders().into_iter().find(|now| !first.holders().contains(now));
            if let Some((holder, _)) = alive {
                bail!(another_run(&records, holder));
            }
        }
        Ok(Self { holder: None, was_locked: false, records, in_doubt: BTreeSet::new() })
    }

    /// Takes the cluster, from the dead holders that [`Journal::open`] found if there were any.
    pub fn lock(&mut self, admin: &mut dyn Admin, process: &str) -> Result<()> {
        let holder = Holder { id: format!("{:016x}", fastrand::u64(..)), process: process.into() };
        let own = RunRecord::Lock(holder.clone());
        let is_stale = |r: &&RunRecord| matches!(r, RunRecord::Lock(_) | RunRecord::Heartbeat(_));
        let stale = self.records.iter().filter(is_stale).cloned().collect_vec();
        self.holder = Some(holder.clone());
        admin
            .write_records(std::slice::from_ref(&own), &stale)
            .context("cannot lock the cluster")?;
        read_back(admin, "the lock", |admin| {
            self.records = admin.read_records(None)?;
            Ok(self.records.0.contains_key(&own))
        })?;
        let holders = self.records.holders();
        if let Some((other, _)) = holders.iter().find(|(other, _)| **other != holder) {
            bail!(another_run(&self.records, other));
        }
        self.was_locked = true;
        admin.set_heartbeat(Some(RunRecord::Heartbeat(holder.id)));
        Ok(())
    }

    /// If this fails, the next run takes the lock over after [`LEASE`].
    pub fn unlock(&mut self, admin: &mut dyn Admin) {
        if let Some(holder) = self.holder.take() {
            admin.set_heartbeat(None);
            let own = [RunRecord::Heartbeat(holder.id.clone()), RunRecord::Lock(holder)];
            let _ = admin.write_records(&[], &own);
        }
    }

    /// Comes before every write to the cluster.
    pub fn confirm_lock(&mut self, admin: &mut dyn Admin) -> Result<()> {
        let own = RunRecord::Lock(self.holder.clone().expect("only a holder writes"));
        if admin.read_records(Some(&own))?.0.is_empty() {
            self.was_locked = false;
            bail!(NonRetriable(anyhow!(
                "Another `rackplan apply` took over the cluster while this one was paused or cut \
                 off, so this one has stopped. `rackplan status` shows what is going on"
            )));
        }
        Ok(())
    }

    /// Each of `records` is on the cluster when this succeeds.
    pub fn add(
        &mut self,
        admin: &mut dyn Admin,
        records: impl IntoIterator<Item = RunRecord>,
    ) -> Result<()> {
        let is_new = |r: &RunRecord| !self.records.0.contains_key(r) || self.in_doubt.contains(r);
        let new = records.into_iter().filter(is_new).collect_vec();
        let now = admin.now().as_secs();
        self.records.0.extend(new.iter().map(|record| (record.clone(), now)));
        self.write(admin, &new, &[])
    }

    /// Whether a move that some run started may still be under way.
    pub fn has_moves(&self) -> bool {
        self.records.copies().next().is_some() || self.records.dir_moves().next().is_some()
    }

    pub fn remove(
        &mut self,
        admin: &mut dyn Admin,
        is_over: impl Fn(&RunRecord) -> bool,
    ) -> Result<()> {
        let over = self.records.iter().filter(|record| is_over(record)).cloned().collect_vec();
        self.write(admin, &[], &over)?;
        over.iter().for_each(|record| _ = self.records.0.remove(record));
        Ok(())
    }

    fn write(
        &mut self,
        admin: &mut dyn Admin,
        add: &[RunRecord],
        remove: &[RunRecord],
    ) -> Result<()> {
        if add.is_empty() && remove.is_empty() {
            return Ok(());
        }
        self.in_doubt.extend(add.iter().chain(remove).cloned());
        self.confirm_lock(admin)?;
        admin.write_records(add, remove).context("cannot update the run's records")?;
        add.iter().chain(remove).for_each(|record| _ = self.in_doubt.remove(record));
        Ok(())
    }
}

fn another_run(records: &RunRecords, holder: &Holder) -> String {
    let since = Duration::from_secs(records.0[&RunRecord::Lock(holder.clone())]);
    format!(
        "Another `rackplan apply` is running on this cluster: {}, since {}. Let it end or stop it, \
         and try again. `rackplan status` shows its moves",
        holder.process,
        local_time(since)
    )
}
