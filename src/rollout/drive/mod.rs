//! The judgement behind `apply.sh`. Each call looks at the cluster once and gives the script its
//! next orders; the script alone writes to Kafka.
//!
//! Progress is read from the cluster, and every order may be repeated, so the script can die
//! between any two of them. Whatever ends a run, the throttles are put back first.

mod folder;
mod giver;
mod intent;
mod orders;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod throttles;
mod undo;

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use jiff::{ZonedDateTime, civil::Time};

use self::{
    folder::Memory,
    giver::Giver,
    intent::{Ending, Intent, Judge},
    throttles::Throttles,
};
pub use self::{
    folder::{RunFolder, is_unfinished},
    orders::Order,
    throttles::ReadConfigs,
};
use super::{
    saved::{SavedPlan, read_json},
    status::{
        Overrides,
        position::{Position, Stage},
        staleness::{self, Staleness},
    },
};
use crate::{model::cluster::Cluster, text};

/// The options that `apply.sh` passes on. Its own help describes them.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Choices {
    /// The version of the orders that the script understands.
    #[arg(long, hide = true, requires = "bootstrap_server", value_parser = clap::value_parser!(u8).range(1..=1))]
    pub step: Option<u8>,
    #[arg(long, hide = true, requires = "step")]
    pub first_step: bool,
    #[arg(long, hide = true, requires = "step")]
    pub accept_risk: bool,
    #[arg(long, hide = true, requires = "step", conflicts_with_all = ["rollback", "until", "stop_after_batch"])]
    pub abort: bool,
    #[arg(long, hide = true, requires = "step")]
    pub rollback: bool,
    #[arg(long, hide = true, requires = "step", require_equals = true, value_name = "N")]
    pub stop_after_batch: Option<Option<usize>>,
    #[arg(long, hide = true, requires = "step", value_name = "HH:MM", value_parser = parse_time)]
    pub until: Option<Time>,
}

fn parse_time(text: &str) -> Result<Time, String> {
    Time::strptime("%H:%M", text).map_err(|_| "expected a time of day such as 06:00".into())
}

/// One look at the cluster.
pub struct Look<'a> {
    pub bundle: &'a Path,
    pub choices: &'a Choices,
    pub overrides: Overrides,
    pub read_configs: ReadConfigs<'a>,
    pub now: ZonedDateTime,
}

impl Look<'_> {
    pub fn orders(&self, mut cluster: Cluster) -> Result<Vec<Order>> {
        let run = RunFolder::of(self.bundle);
        let mut orders = Vec::new();
        let mut memory = match self.choices.first_step {
            true => Memory { until: self.end_of_window()?, ..Memory::default() },
            false => read_json(&run.memory())?,
        };
        let forward = SavedPlan::read(self.bundle, &mut cluster)?;
        let undo =
            run.undo().exists().then(|| SavedPlan::read(&run.undo(), &mut cluster)).transpose()?;
        let forward = Position::new(&forward, &cluster);
        let undo = undo.as_ref().map(|undo| Position::new(undo, &cluster));
        let position = undo.as_ref().unwrap_or(&forward);
        if let Some(refusal) = self.refusal(&forward, undo.as_ref()) {
            return Ok(vec![Order::Say(format!("error: {refusal}")), Order::Exit(1)]);
        }
        let throttles = Throttles::open(&run, &cluster, self.read_configs)?;

        let record = &position.plan.record;
        let staleness =
            Staleness::of(position, self.overrides.max_disk_fill.unwrap_or(record.max_disk_fill));
        let rate = self.overrides.throttle.or(record.throttle_bytes_per_sec);
        memory.throttle = rate;
        if self.choices.first_step {
            let warnings = cluster.warnings.iter().chain(&staleness.warnings);
            orders.extend(warnings.map(|warning| Order::Say(format!("warning: {warning}"))));
            orders.extend(
                memory
                    .until
                    .map(|until| Order::Say(format!("Running until {}.", intent::clock(until)))),
            );
        }
        let now = self.now.timestamp().as_second();
        let is_idle = position.steps_at(Stage::Moving).is_empty();
        // A rollback that is taken up again is planned again, for the cluster as it is by then.
        let needs_undo =
            self.choices.rollback && (undo.is_none() || self.choices.first_step && is_idle);
        let intent = if let Some(failure) = &memory.failure {
            Some(Intent::End(Ending::Failed(failure.clone())))
        } else if self.choices.abort {
            Some(intent::abort(position).unwrap_or(Intent::End(Ending::Done)))
        } else if needs_undo && !is_idle {
            intent::abort(position)
        } else if needs_undo {
            let written = undo::write(&run, &forward, self.overrides);
            written
                .err()
                .map(|error| Intent::End(Ending::Failed(format!("Cannot roll back: {error:#}."))))
        } else {
            let (choices, rate) = (self.choices, rate.unwrap_or_default());
            Some(
                Judge { position, staleness: &staleness, choices, rate, memory: &mut memory, now }
                    .go_on(),
            )
        };

        let mut giver = Giver {
            look: self,
            run: &run,
            forward: &forward,
            position,
            throttles,
            memory,
            rate,
            orders,
            file: Vec::new(),
        };
        if let Some(intent) = intent {
            giver.act(intent)?;
        }
        giver.finish()
    }

    /// The next time that the clock shows `--until`.
    fn end_of_window(&self) -> Result<Option<i64>> {
        let Some(time) = self.choices.until else { return Ok(None) };
        let today = self.now.with().time(time).build()?;
        let end = if today > self.now { today } else { today.tomorrow()? };
        Ok(Some(end.timestamp().as_second()))
    }

    /// Why this run must not touch the cluster at all.
    fn refusal(&self, forward: &Position, undo: Option<&Position>) -> Option<String> {
        let Choices { first_step, accept_risk, abort, rollback, .. } = *self.choices;
        if let Some(other) = staleness::other_cluster(forward) {
            return Some(format!("The plan is stale. {other}"));
        }
        if !first_step || abort {
            return None;
        }
        if rollback {
            let on_the_way_back = |partition| undo.is_some_and(|undo| undo.accounts_for(partition));
            let strayed =
                forward.strayed().map(|change| change.partition).filter(|&p| !on_the_way_back(p));
            let names =
                text::list(strayed.map(|partition| forward.cluster.partition_name(partition)));
            return (!names.is_empty()).then(|| {
                format!("The plan is stale: something else changed {names}, and a rollback would overwrite that.")
            });
        }
        if undo.is_some() {
            return Some(
                "This plan is being rolled back. Finish that with --rollback, or plan again."
                    .into(),
            );
        }
        let record = &forward.plan.record;
        let of_the_throttle =
            record.throttle_risks.iter().filter(|_| self.overrides.throttle.is_none());
        let risks = record.risks.iter().chain(of_the_throttle).join(" ");
        (!risks.is_empty() && !accept_risk && forward.next_batch().is_some())
            .then(|| format!("This plan has risks. {risks} To run it anyway, give --accept-risk."))
    }
}
