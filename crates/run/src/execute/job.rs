//! Which plan a run acts on: a bundle's, the one that is stored on the cluster, or the recorded moves.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use super::{
    events::Event, handover::Handover, options::Action, session::Session,
    throttles::adopt_saved_throttles,
};
use crate::{
    formats::{
        reassignment::TopicPartition,
        rollout::{MAX_SHARED_BYTES, PlanFiles, PlannedPartition, Record, RecordedBroker},
        run_folder::RunFolder,
        run_records::{RunRecord, RunRecords},
    },
    model::{cluster::Cluster, units::Bytes},
};

pub struct Bundle {
    pub path: PathBuf,
    pub plan: PlanFiles,
}

/// What the cluster has of the run.
#[derive(Default)]
pub struct Stored {
    pub plan: Option<PlanFiles>,
    rollback: Option<PlanFiles>,
}

pub struct Job<'a> {
    plan: Option<&'a PlanFiles>,
    /// Stands in for the plan in an abort without a bundle.
    recorded_moves: PlanFiles,
    stored_rollback: Option<&'a PlanFiles>,
    local_rollback: Option<PlanFiles>,
}

impl<'a> Job<'a> {
    /// Reads the cluster's handover, and makes the session go on from it if it is this plan's.
    /// `--resume` then takes the stored run's options and direction.
    pub fn stored(session: &mut Session, bundle: Option<&Bundle>) -> Result<Stored> {
        session.folder = bundle.map(|bundle| RunFolder::of(&bundle.path));
        let action = session.options.action;
        session.owns_handover = bundle.is_none() && action == Action::Abort;
        // These work from the recorded moves alone, so a damaged handover cannot keep them out.
        if bundle.is_none() && matches!(action, Action::Abort | Action::ClearThrottles { .. }) {
            return Ok(Stored::default());
        }
        let is_this_plan = |h: &Handover| bundle.is_none_or(|bundle| bundle.plan.id == h.plan_id);
        let handover = Handover::read(&session.journal.records)?.filter(is_this_plan);
        session.owns_handover |= handover.is_some();
        let parse = |texts| PlanFiles::from_texts(Path::new("the cluster's records"), texts);
        let mut stored = Stored {
            plan: None,
            rollback: handover.iter().flat_map(|h| &h.rollback).map(parse).next().transpose()?,
        };
        if let Some(handover) =
            handover.as_ref().filter(|_| bundle.is_none() || session.options.resume)
        {
            take_over(session, handover);
        }
        session.handover = match (bundle, handover) {
            (Some(Bundle { path, plan }), handover) => Handover {
                plan_id: plan.id.clone(),
                bundle: path.display().to_string(),
                plan: plan.texts.clone(),
                ..handover.unwrap_or_default()
            },
            (None, None) => bail!(
                "No unfinished run is recorded on this cluster. Give --plan the folder that \
                 `rackplan plan --out` wrote"
            ),
            (None, Some(handover)) => {
                let Some(texts) = &handover.plan else {
                    bail!(
                        "The unfinished run's plan is larger than {}, so it is not stored on the \
                         cluster. Give --plan a copy of {}, or --abort to cancel its moves",
                        Bytes(MAX_SHARED_BYTES as u64),
                        handover.bundle
                    );
                };
                stored.plan = Some(PlanFiles::from_texts(Path::new(&handover.bundle), texts)?);
                handover
            }
        };
        session.handover.limits = session.options.limits.clone();
        session.handover.until = session.options.until;
        Ok(stored)
    }

    pub fn new(
        session: &Session,
        bundle: Option<&'a Bundle>,
        stored: &'a Stored,
        cluster: &Cluster,
    ) -> Result<Self> {
        Ok(Self {
            plan: bundle.map(|bundle| &bundle.plan).or(stored.plan.as_ref()),
            recorded_moves: plan_of_moves(&session.journal.records, cluster),
            stored_rollback: stored.rollback.as_ref(),
            local_rollback: session.folder.as_ref().map_or(Ok(None), RunFolder::rollback)?,
        })
    }

    pub fn plan(&self) -> &PlanFiles {
        self.plan.unwrap_or(&self.recorded_moves)
    }

    /// A rollback that has begun and not finished. The cluster's is the newer.
    pub fn rollback(&self) -> Option<&PlanFiles> {
        self.stored_rollback.or(self.local_rollback.as_ref())
    }

    /// The plan whose moves may be under way.
    pub fn current(&self) -> &PlanFiles {
        self.rollback().unwrap_or(self.plan())
    }

    /// Takes over the throttles of a run that version 0.1 left unfinished in the bundle.
    pub fn adopt_older_run(&self, session: &mut Session, cluster: &Cluster) -> Result<()> {
        let Some(folder) = session.folder.as_ref().filter(|f| f.has_saved_throttles()) else {
            return Ok(());
        };
        let before = folder.saved_throttles(cluster.id.as_deref())?;
        adopt_saved_throttles(session.admin, &mut session.journal, self.plan(), &before)?;
        session.throttles.note_reading(cluster, &session.journal.records);
        let removed = session.save(RunFolder::remove_saved_throttles);
        removed.or_else(|e| if session.options.action == Action::Abort { Ok(()) } else { Err(e) })
    }
}

/// Fills in the options that were not given from those of the stored run.
fn take_over(session: &mut Session, stored: &Handover) {
    let options = &mut session.options;
    options.limits = options.limits.clone().or(stored.limits.clone());
    if options.action == Action::Run {
        options.until = options.until.or(stored.until);
        options.stop_after_batch = options.stop_after_batch.or(stored.last_batch.map(Some));
    }
    if stored.rolling_back {
        options.action = Action::Rollback;
    }
    let what = if stored.rolling_back { "rollback" } else { "plan" };
    session.emit(Event::Note { message: format!("Taking over the {what} of {}.", stored.bundle) });
}

/// A plan of the moves that runs have recorded, with one batch of each kind.
fn plan_of_moves(records: &RunRecords, cluster: &Cluster) -> PlanFiles {
    let partition = |name: &TopicPartition| {
        Some(&cluster.partitions[cluster.partition_index(&name.topic, name.number)?])
    };
    let planned = |name: &TopicPartition, from, to| PlannedPartition {
        name: name.clone(),
        from,
        to,
        from_dirs: Vec::new(),
        to_dirs: Vec::new(),
    };
    // A run that died between two steps of a partition has recorded both. The later one counts.
    let mut copies: Vec<_> = records.copies().collect();
    copies.sort_by_key(|&copy| {
        let now = partition(&copy.name);
        let is_moving = now.is_some_and(|now| now.moving.is_some() && *now.target() == *copy.to);
        let has_ended = now.is_some_and(|now| now.replicas == copy.to);
        (is_moving, records.0[&RunRecord::Copy(copy.clone())], !has_ended)
    });
    let copies = copies.iter().map(|c| (&c.name, planned(&c.name, c.from.clone(), c.to.clone())));
    let mut partitions: BTreeMap<_, _> = copies.collect();
    for change in records.dir_moves() {
        let Some(now) = partition(&change.name) else { continue };
        let unchanged = || planned(&change.name, now.replicas.clone(), now.replicas.clone());
        let planned = partitions.entry(&change.name).or_insert_with(unchanged);
        // An abort does not ask where the replica came from.
        planned.from_dirs.push((change.broker, String::new()));
        planned.to_dirs.push((change.broker, change.log_dir.clone()));
    }

    let partitions: Vec<_> = partitions.into_values().collect();
    let indexed = || partitions.iter().enumerate();
    let copies = indexed().filter(|(_, p)| p.from != p.to).map(|(index, p)| (index, p.to.clone()));
    let dir_moves = indexed().flat_map(|(index, p)| p.to_dirs.iter().map(move |d| (1, index, d.0)));
    let brokers = cluster.brokers.iter().map(RecordedBroker::from);
    PlanFiles {
        record: Record { brokers: brokers.collect(), ..Record::default() },
        batches: vec![copies.collect(), Vec::new()],
        dir_moves: dir_moves.collect(),
        partitions,
        ..PlanFiles::default()
    }
}
