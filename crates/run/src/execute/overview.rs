//! What is going on in a cluster, whatever the plan: who holds it, what moves, and what is throttled.

use std::{fmt, path::Path, time::Duration};

use anyhow::{Result, anyhow};
use itertools::Itertools;
use serde::Serialize;

use super::{
    admin::Admin,
    events::local_time,
    handover::Handover,
    journal::LEASE,
    live::LiveAdmin,
    throttles::{
        leftovers::{self, Setting, State},
        survey::Survey,
    },
};
use crate::{
    formats::{
        reassignment::TopicPartition,
        rollout::PlanFiles,
        run_records::{DirChange, Reassignment, RunRecord, RunRecords, ThrottleChange},
        throttle_settings::{INTRA_BROKER, RATES, Values},
    },
    kafka::Client,
    model::{
        cluster::{BrokerId, Cluster, without},
        units::{Bytes, BytesPerSec},
        warning::Warning,
    },
    source::Source,
    text::{self, one_line},
};

/// More lines of one kind than this are left to `--format json`.
const MOST_LINES: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Overview {
    /// rackplan's run, if one is going on or was left unfinished.
    pub run: Option<RunState>,
    pub moves: Vec<Moving<Reassignment>>,
    pub moves_between_log_dirs: Vec<Moving<DirChange>>,
    /// `None` if they were not read.
    pub throttles: Option<Vec<Setting>>,
    /// The rates that are set for the whole cluster.
    pub default_throttles: Values,
    /// Brokers that went down with rackplan's throttle set.
    pub throttled_while_down: Vec<BrokerId>,
    /// The highest rates that rackplan has set, for copies and for moves between log directories.
    #[serde(skip)]
    pub rates_in_use: [Option<BytesPerSec>; 2],
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    handover: Option<Handover>,
}

#[derive(Debug, Serialize)]
pub struct RunState {
    pub is_alive: bool,
    /// `None` if the process stopped and released the cluster.
    pub process: Option<String>,
    /// Since the Unix epoch, by that process's clock.
    pub last_seen_seconds: Option<u64>,
    pub bundle: Option<String>,
    pub rolling_back: bool,
}

#[derive(Debug, Serialize)]
pub struct Moving<T> {
    #[serde(flatten)]
    pub change: T,
    /// `None` without sizes.
    pub bytes: Option<u64>,
    pub bytes_copied: u64,
    pub by_rackplan: bool,
}

impl Overview {
    /// Reads a cluster. Saved files show its moves, and nothing else; so does Redpanda.
    pub fn load(source: &Source) -> Result<(Cluster, Self)> {
        let (cluster, client) = source.load_and_keep_client()?;
        let overview = Self::of(source, &cluster, client)?;
        Ok((cluster, overview))
    }

    /// The same for a cluster that has just been read, through `client` if it is live.
    pub fn of(source: &Source, cluster: &Cluster, client: Option<Client>) -> Result<Self> {
        Ok(match client.filter(|client| !client.listing().is_redpanda()) {
            Some(client) => Self::read(&mut LiveAdmin::new(client, source, &|| false)?, cluster),
            None => Self::of_moves(cluster, &RunRecords::default()),
        })
    }

    /// Only reads. What cannot be read becomes a warning.
    pub(super) fn read(admin: &mut dyn Admin, cluster: &Cluster) -> Self {
        let mut failures = Vec::new();
        let records =
            admin.read_records(None).map_err(|error| failures.push(error)).unwrap_or_default();
        let handover =
            Handover::read(&records).map_err(|error| failures.push(error)).unwrap_or_default();
        let is_up = |id| cluster.is_up(id);
        let running = cluster.brokers.iter().map(|broker| broker.id).filter(|&id| is_up(id));
        let mut survey = Survey::read(admin, &cluster.topics, running, &records);
        failures.append(&mut survey.failures);
        failures.extend(admin.list_moves().err());
        let unread = text::list(cluster.brokers.iter().filter(|b| b.disks_unread).map(|b| b.id));
        if !unread.is_empty() {
            failures.push(anyhow!("broker {unread} did not show its log directories"));
        }

        let mut overview = Self::of_moves(cluster, &records);
        let changes = records.throttle_changes();
        let brokers = changes.keys().filter_map(|entity| entity.broker());
        overview.throttled_while_down = brokers.filter(|&id| !is_up(id)).collect();
        for change in changes.values().flatten() {
            if let ThrottleChange::Replaced { key, ours: Some(ours), .. } = change {
                let highest = &mut overview.rates_in_use[usize::from(key == RATES[INTRA_BROKER])];
                *highest = ours.parse().ok().map(BytesPerSec).max(*highest);
            }
        }
        overview.run = RunState::of(&records, handover.as_ref(), admin.now());
        overview.handover = handover;
        overview.throttles = Some(leftovers::classify(&survey, cluster, false));
        overview.default_throttles = survey.defaults;
        let warning = |error| Warning::RunsUnread(format!("{error:#}"));
        overview.warnings.extend(failures.first().map(warning));
        overview
    }

    fn of_moves(cluster: &Cluster, records: &RunRecords) -> Self {
        let mut overview = Self::default();
        for (index, partition) in cluster.partitions.iter().enumerate() {
            let Some(moving) = &partition.moving else { continue };
            let (name, to) = (TopicPartition::of(cluster, index), partition.target()[..].into());
            // Kafka loses the old order, which only a record has.
            let recorded = records.copies().find(|copy| copy.name == name && copy.to == to);
            let from = without(&partition.replicas, &moving.adding).collect();
            overview.moves.push(Moving {
                change: recorded.cloned().unwrap_or(Reassignment { name, from, to }),
                bytes: (partition.copy_bytes().or(partition.unuploaded_bytes))
                    .map(|size| partition.fetched_of(size) * moving.adding.len() as u64),
                bytes_copied: moving.copied_bytes.iter().map(|(_, bytes)| bytes).sum(),
                by_rackplan: recorded.is_some(),
            });
        }
        for (broker, dir) in cluster.brokers.iter().flat_map(|b| b.dirs().iter().map(|d| (b.id, d)))
        {
            for log in &dir.future_logs {
                let name =
                    TopicPartition { topic: log.topic.as_str().into(), number: log.partition };
                let index = cluster.partition_index(&log.topic, log.partition);
                let change = DirChange { name, broker, log_dir: dir.path.clone() };
                overview.moves_between_log_dirs.push(Moving {
                    bytes: index.and_then(|index| cluster.partitions[index].size_on(broker)),
                    bytes_copied: log.bytes,
                    by_rackplan: records.0.contains_key(&RunRecord::DirMove(change.clone())),
                    change,
                });
            }
        }
        overview
    }

    /// The unfinished rollback that the cluster holds for this plan.
    pub fn rollback_of(&self, plan_id: &str) -> Option<PlanFiles> {
        let stored = self.handover.as_ref().filter(|stored| stored.plan_id == plan_id)?;
        PlanFiles::from_texts(Path::new(&stored.bundle), stored.rollback.as_ref()?).ok()
    }

    /// Says which throttles serve no move, if any do. A living run is about to clear its own.
    pub fn left_over(&self) -> Option<String> {
        let is_running = self.run.as_ref().is_some_and(|run| run.is_alive);
        let settings = self.throttles.iter().flatten();
        let left =
            settings.filter(|s| s.state == State::LeftOver && !(is_running && s.by_rackplan));
        leftovers::describe(left)
    }

    /// Whether a running broker or a topic has a throttle of rackplan's that serves no move.
    pub fn has_own_left_over(&self) -> bool {
        self.throttles.iter().flatten().any(|s| s.state == State::LeftOver && s.by_rackplan)
    }

    /// Whether a move that some run of rackplan started is under way.
    pub fn has_own_moves(&self) -> bool {
        self.moves.iter().any(|moving| moving.by_rackplan)
            || self.moves_between_log_dirs.iter().any(|moving| moving.by_rackplan)
    }

    /// The throttles that are left over, on running brokers and on dead ones.
    pub fn findings(&self) -> impl Iterator<Item = String> {
        self.left_over().into_iter().chain(throttled_while_down(&self.throttled_while_down))
    }

    /// Whether everything was read, and nothing is running, moving or left over.
    pub fn is_calm(&self) -> bool {
        self.warnings.is_empty()
            && self.run.is_none()
            && self.moves.is_empty()
            && self.moves_between_log_dirs.is_empty()
            && self.findings().next().is_none()
    }

    /// What an operator must know about the run and the throttles, as whole sentences.
    pub fn notes(&self) -> Vec<String> {
        self.run.iter().map(RunState::to_string).chain(self.findings()).collect()
    }
}

pub(super) fn throttled_while_down(brokers: &[BrokerId]) -> Option<String> {
    (!brokers.is_empty()).then(|| {
        format!(
            "Broker {} went down with rackplan's throttle set. Once it is back, `rackplan apply \
             --clear-throttles` restores its settings. If it has gone for good, add --forget-broker {}.",
            text::list(brokers),
            brokers.iter().join(",")
        )
    })
}

impl RunState {
    fn of(records: &RunRecords, handover: Option<&Handover>, now: Duration) -> Option<Self> {
        let holder = records.holders().into_iter().max_by_key(|&(_, seen)| seen);
        (holder.is_some() || handover.is_some()).then(|| Self {
            is_alive: holder.is_some_and(|(_, seen)| now < Duration::from_secs(seen) + LEASE),
            process: holder.map(|(holder, _)| holder.process.clone()),
            last_seen_seconds: holder.map(|(_, seen)| seen),
            rolling_back: handover.is_some_and(|handover| handover.rolling_back),
            bundle: handover.map(|handover| handover.bundle.clone()),
        })
    }
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.rolling_back { "A rollback" } else { "A run" })?;
        self.bundle.iter().try_for_each(|bundle| write!(f, " of {}", one_line(bundle)))?;
        self.process.iter().try_for_each(|process| write!(f, " by {}", one_line(process)))?;
        match self.last_seen_seconds.map(Duration::from_secs) {
            _ if self.is_alive => return f.write_str(" is going on."),
            Some(seen) => write!(f, " has shown no sign of life since {}.", local_time(seen))?,
            None => f.write_str(" was stopped before its end.")?,
        }
        f.write_str(" `rackplan apply --resume` goes on with it, and --abort ends it.")
    }
}

impl<T: fmt::Display> fmt::Display for Moving<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", one_line(&self.change.to_string()))?;
        if let Some(bytes) = self.bytes {
            write!(f, ": {} of {}", Bytes(self.bytes_copied.min(bytes)), Bytes(bytes))?;
        }
        f.write_str(if self.by_rackplan { " (rackplan's)" } else { "" })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.state {
            State::LeftOver => "serves no move",
            State::InUse => "serves a move",
            State::Standing => "a standing limit",
        };
        let owner = if self.by_rackplan { "rackplan's; " } else { "" };
        let value = text::list(self.value.split(',')).replace(", ", ",");
        write!(f, "{} {}={value} ({owner}{state})", self.entity, self.key)
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notes().iter().try_for_each(|note| writeln!(f, "{note}"))?;
        let moves = self.moves.iter().map(Moving::to_string);
        let moves = moves.chain(self.moves_between_log_dirs.iter().map(Moving::to_string));
        write_section(f, "Nothing is moving.", "move", "under way", moves.collect())?;
        let Some(settings) = &self.throttles else { return Ok(()) };
        let settings =
            settings.iter().sorted_by_key(|setting| setting.state).map(Setting::to_string);
        let defaults = self.default_throttles.iter();
        let defaults =
            defaults.map(|(key, value)| format!("every broker {key}={value} (the default)"));
        let none =
            if self.warnings.is_empty() { "No throttle is set." } else { "No throttle was seen." };
        write_section(f, none, "throttle", "set", settings.chain(defaults).collect())
    }
}

fn write_section(
    f: &mut fmt::Formatter<'_>,
    none: &str,
    noun: &str,
    state: &str,
    lines: Vec<String>,
) -> fmt::Result {
    if lines.is_empty() {
        return writeln!(f, "{none}");
    }
    writeln!(f, "{} {state}:", text::count(lines.len(), noun))?;
    lines.iter().take(MOST_LINES).try_for_each(|line| writeln!(f, "  {line}"))?;
    match lines.len().saturating_sub(MOST_LINES) {
        0 => Ok(()),
        more => writeln!(f, "  and {} more, which --format json lists", text::number(more as u64)),
    }
}
