//! Scheduled proposals: look at the cluster, and write a bundle if one is worth an operator's time.
//!
//! A round reads ([`survey`]), decides without writing ([`decision`]), records the decision
//! (in a [`Folder`]) and then tells others ([`webhook`], [`metrics`]). The folder holds all state between
//! rounds, so cron and `--every` behave alike.

mod alarm;
mod config;
mod decision;
mod exporter;
mod metrics;
mod outcome;
mod survey;
mod triggers;
mod webhook;

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError, atomic::Ordering},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

pub use config::{Config, Planning};
pub use exporter::Exporter;
pub use outcome::{Outcome, Verdict};

use self::{
    alarm::Alarms,
    decision::{Choice, Decision},
    metrics::Metrics,
    outcome::Pending,
    survey::Survey,
};
use crate::{
    formats::{
        disk::{self, Busy},
        proposals::{Alarm, Folder},
    },
    planner::Control,
    report::bundle,
    source::Source,
};

/// What the caller of [`propose`] supplies, beside the config and the cluster.
#[derive(Clone, Copy)]
pub struct Hooks<'a> {
    /// A round that is interrupted before it has decided records no decision.
    pub control: &'a Control,
    /// Locked while files change. A caller that locks it before exiting leaves every file whole.
    pub writing: &'a Mutex<()>,
    pub exporter: Option<&'a Exporter>,
    /// Gets the critical findings that are new, and those that have cleared, as lines for people.
    pub alert: &'a dyn Fn(&[String]),
}

/// One round. `show` gets the outcome as soon as that is recorded. Returns every error, since a
/// failure to tell one listener does not keep the news from the others.
pub fn propose(
    config: &Config,
    source: &Source,
    hooks: Hooks,
    show: impl FnOnce(&Outcome) -> Result<()>,
) -> Vec<anyhow::Error> {
    Round { config, source, hooks }.run(show)
}

struct Round<'a> {
    config: &'a Config,
    source: &'a Source,
    hooks: Hooks<'a>,
}

impl Round<'_> {
    fn writing(&self) -> MutexGuard<'_, ()> {
        self.hooks.writing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, show: impl FnOnce(&Outcome) -> Result<()>) -> Vec<anyhow::Error> {
        let mut errors = Vec::new();
        let mut metrics = Metrics::default();
        let mut folder = match Folder::open(&self.config.folder) {
            // The run that holds the folder will write the metrics.
            Err(error) if error.is::<Busy>() => return vec![error],
            opened => opened.map_err(|error| errors.push(error)).ok(),
        };
        if let Some(folder) = &mut folder {
            let decided = self.decide_and_record(folder, &mut metrics, &mut errors, show);
            errors.extend(decided.err());
            if errors.is_empty() {
                let _writing = self.writing();
                errors.extend(folder.note_success(Timestamp::now()).err());
            }
            metrics.last_success = folder.last_success();
        }
        metrics.succeeded = errors.is_empty();

        let text = metrics.text(self.config.name.as_deref());
        if let Some(path) = &self.config.metrics_file {
            let _writing = self.writing();
            errors.extend(disk::write(path, text.as_bytes()).err());
        }
        if let Some(exporter) = self.hooks.exporter {
            exporter.publish(text);
        }
        errors
    }

    fn decide_and_record(
        &self,
        folder: &mut Folder,
        metrics: &mut Metrics,
        errors: &mut Vec<anyhow::Error>,
        show: impl FnOnce(&Outcome) -> Result<()>,
    ) -> Result<()> {
        let survey = Survey::take(self.source, self.config)?;
        folder.refuse_other_cluster(survey.cluster.id.as_deref())?;
        metrics.audit = Some(survey.audit.clone());
        metrics.idle_brokers = survey.idle.len();
        metrics.findings = Some(survey.check.findings.clone());
        // Before any planning, which may be slow or fail just when these matter most.
        let Alarms { raised, news } = Alarms::new(&survey.check, folder.alarms());
        if !news.is_empty() {
            (self.hooks.alert)(&news);
            errors.extend(self.send_alarms(folder, raised, &news).err());
        }
        let decision = decision::decide(self.config, &survey, folder, self.hooks.control)?;
        // A search that was stopped early is no ground for closing or replacing a proposal.
        let is_interrupted = self.hooks.control.interrupted.load(Ordering::Relaxed);
        ensure!(!is_interrupted, "the round was interrupted, and changed no proposal");

        let guard = self.writing();
        let outcome = self.record(folder, &survey, decision)?;
        errors.extend(show(&outcome).err());
        metrics.outcome = Some(outcome.clone());
        if outcome.verdict == Verdict::HeldBack {
            return Ok(());
        }
        errors.extend(self.write_diff(folder).err());
        errors.extend(folder.prune(self.config.keep).err());
        drop(guard);
        self.announce(folder)
    }

    fn record(&self, folder: &mut Folder, survey: &Survey, decision: Decision) -> Result<Outcome> {
        let Decision { choice, reasons, closing } = decision;
        let mut warnings = [&folder.warnings[..], &survey.warnings].concat();
        let mut meets_request = true;
        let (verdict, current) = match choice {
            Choice::Hold(open) => (Verdict::HeldBack, open),
            Choice::Nothing => (Verdict::Quiet, None),
            Choice::Keep(pending) => (Verdict::Unchanged, Some(pending)),
            Choice::Propose(draft) => {
                warnings.extend(draft.cautions());
                meets_request = draft.planned.report.unmet.is_empty();
                let added = folder.add(
                    self.config.planning.recorded.clone(),
                    [&reasons[..], &draft.summary()].concat(),
                    &draft.diff,
                    |path| bundle::write(path, false, &survey.cluster, &draft.planned),
                );
                let added = added.context("no proposal was written")?;
                let total = draft.planned.report.changes.total;
                (Verdict::Proposed, Some(Pending::new(added, total.partitions, total.bytes)))
            }
        };
        let closed = match verdict {
            Verdict::HeldBack => Vec::new(),
            _ => folder.close_others(
                current.as_ref().map(|pending| pending.id.as_str()),
                closing.as_ref(),
            )?,
        };
        Ok(Outcome {
            version: outcome::VERSION,
            verdict,
            reasons,
            findings: survey.check.findings.clone(),
            proposal: current,
            closed,
            warnings,
            meets_request,
        })
    }

    fn write_diff(&self, folder: &Folder) -> Result<()> {
        let Some(path) = &self.config.diff_file else { return Ok(()) };
        let diff = folder.open_proposal().map(|open| open.diff()).transpose()?;
        disk::write(path, &diff.unwrap_or_default())
    }

    /// Alarms are stored only once they are delivered, so the next round tries again.
    fn send_alarms(
        &self,
        folder: &mut Folder,
        raised: BTreeSet<Alarm>,
        news: &[String],
    ) -> Result<()> {
        if let Some(webhook) = &self.config.webhook {
            webhook.send(&format!(
                "rackplan has findings{}:\n{}",
                self.for_cluster(),
                news.join("\n")
            ))?;
        }
        let _writing = self.writing();
        folder.note_alarms(raised)
    }

    fn for_cluster(&self) -> String {
        self.config.name.as_ref().map_or(String::new(), |name| format!(" for {name}"))
    }

    /// A message that could not be delivered is tried again in the next round.
    fn announce(&self, folder: &mut Folder) -> Result<()> {
        let unannounced = folder.open_proposal().filter(|open| !open.record.announced);
        let (Some(webhook), Some(open)) = (&self.config.webhook, unannounced) else {
            return Ok(());
        };
        let cluster = self.for_cluster();
        webhook.send(&format!(
            "rackplan has a proposal{cluster}: {}\n{}",
            open.path.display(),
            open.record.summary.join("\n")
        ))?;
        let _writing = self.writing();
        folder.note_announced()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::source::Location;

    #[test]
    fn an_interrupted_round_writes_no_proposal() {
        let site = tempfile::tempdir().unwrap();
        let [config, cluster] = ["rackplan.toml", "cluster.json"].map(|f| site.path().join(f));
        fs::write(&config, "folder = 'proposals'\nrequest.remove-broker = 1").unwrap();
        let json = r#"{"brokers": [{"id": 1}, {"id": 2}],
                       "partitions": [{"topic": "t", "partition": 0, "replicas": [1]},
                                      {"topic": "t", "partition": 1, "replicas": [2]}]}"#;
        fs::write(&cluster, json).unwrap();
        let config = Config::read(&config, &[]).unwrap();
        let source = Source {
            location: Location::Files(vec![cluster]),
            racks: Default::default(),
            volume_sizes: Vec::new(),
            prometheus: None,
        };
        for is_interrupted in [true, false] {
            let control = &Control::default();
            control.interrupted.store(is_interrupted, Ordering::Relaxed);
            let hooks =
                Hooks { control, writing: &Mutex::default(), exporter: None, alert: &|_| {} };
            let errors = propose(&config, &source, hooks, |_| Ok(()));
            assert_eq!(errors.len(), usize::from(is_interrupted), "{errors:?}");
            let folder = Folder::open(&config.folder).unwrap();
            assert_eq!(folder.open_proposal().is_none(), is_interrupted);
        }
    }
}
