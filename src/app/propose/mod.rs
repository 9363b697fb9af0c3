//! Scheduled proposals: look at the cluster, and write a bundle if one is worth an operator's time.
//!
//! A round reads ([`survey`]), decides without writing ([`decision`]), records the decision
//! (in a [`Folder`]) and then tells others ([`webhook`], [`metrics`]). The folder holds all state between
//! rounds, so cron and `--every` behave alike. `serve` builds its own rounds from the same steps.

mod alarm;
mod config;
mod decision;
mod metrics;
mod outcome;
mod survey;
mod triggers;
mod webhook;

use std::{collections::BTreeSet, sync::atomic::Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;

use self::{alarm::Alarms, outcome::Pending};
pub use self::{
    config::{Config, Planning},
    decision::{Choice, Decision, decide},
    metrics::{Metrics, Page as MetricsPage},
    outcome::{Outcome, Verdict},
    survey::{Need, Survey},
};
use crate::{
    formats::{
        disk::{self, Busy},
        proposals::{Alarm, Folder},
        service::ServiceFiles,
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
    /// Gets each round's metrics, in Prometheus' text format.
    pub publish: &'a dyn Fn(String),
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
    if ServiceFiles::is_in_use(&config.folder) {
        let folder = config.folder.display();
        return vec![anyhow!("`rackplan serve` is using {folder}, and makes the proposals there")];
    }
    let steps = |round: &mut Round, folder: &mut Folder| {
        let cluster = source.load()?;
        folder.refuse_other_cluster(cluster.id.as_deref())?;
        let survey_for = |need| Survey::new(cluster.clone(), source.live().is_some(), config, need);
        let survey = survey_for(Need::of(config))?;
        round.report_findings(folder, &survey);
        let decided = |survey: Survey| {
            decide(config, &survey, folder, hooks.control).map(|decision| (survey, decision))
        };
        let urgent =
            Need::for_log_dirs(config, &survey.check).map(|need| decided(survey_for(need)?));
        let (survey, decision) = match urgent.transpose()? {
            None | Some((_, Decision { choice: Choice::Nothing, .. })) => decided(survey)?,
            Some(urgent) => urgent,
        };
        match round.conclude(folder, &survey, decision, show)? {
            Verdict::HeldBack => Ok(()),
            _ => round.announce(folder),
        }
    };
    Round::run(config, hooks, steps, |_| {})
}

pub struct Round<'a> {
    config: &'a Config,
    hooks: Hooks<'a>,
    pub metrics: Metrics,
    /// Those that did not end the round.
    pub errors: Vec<anyhow::Error>,
}

impl<'a> Round<'a> {
    /// Takes the folder, runs `steps`, and publishes the metrics with any that `more_metrics` adds.
    pub fn run(
        config: &'a Config,
        hooks: Hooks<'a>,
        steps: impl FnOnce(&mut Self, &mut Folder) -> Result<()>,
        more_metrics: impl FnOnce(&mut MetricsPage),
    ) -> Vec<anyhow::Error> {
        let mut round = Self { config, hooks, metrics: Metrics::default(), errors: Vec::new() };
        match Folder::open(&config.folder) {
            // The run that holds the folder will write the metrics.
            Err(error) if error.is::<Busy>() => return vec![error],
            Err(error) => round.errors.push(error),
            Ok(mut folder) => {
                let ended = steps(&mut round, &mut folder);
                round.errors.extend(ended.err());
                if round.errors.is_empty() {
                    let _writing = round.hooks.writing.lock();
                    round.errors.extend(folder.note_success(Timestamp::now()).err());
                }
                round.metrics.last_success = folder.last_success();
            }
        }
        round.metrics.succeeded = round.errors.is_empty();

        let mut page = round.metrics.page(config.name.as_deref());
        more_metrics(&mut page);
        let text = page.text();
        if let Some(path) = &config.metrics_file {
            let _writing = round.hooks.writing.lock();
            round.errors.extend(disk::write(path, text.as_bytes()).err());
        }
        (hooks.publish)(text);
        round.errors
    }

    /// Comes before any planning, which may be slow or fail just when the findings matter most.
    pub fn report_findings(&mut self, folder: &mut Folder, survey: &Survey) {
        self.metrics.audit = Some(survey.audit.clone());
        self.metrics.has_unread_disks =
            survey.cluster.brokers.iter().any(|b| b.disks_unread && b.state.is_up());
        self.metrics.idle_brokers = survey.idle.len();
        self.metrics.findings = Some(survey.check.findings.clone());
        let Alarms { raised, news } = Alarms::new(self.config, survey, folder.alarms());
        self.metrics.critical_kinds = raised.iter().map(|alarm| alarm.kind.clone()).collect();
        if !news.is_empty() {
            (self.hooks.alert)(&news);
            let sent = self.send_alarms(folder, raised, &news);
            self.errors.extend(sent.err());
        }
    }

    /// Puts the decision into the folder.
    pub fn conclude(
        &mut self,
        folder: &mut Folder,
        survey: &Survey,
        decision: Decision,
        show: impl FnOnce(&Outcome) -> Result<()>,
    ) -> Result<Verdict> {
        // A search that was stopped early is no ground for closing or replacing a proposal.
        let is_interrupted = self.hooks.control.interrupted.load(Ordering::Relaxed);
        ensure!(!is_interrupted, "the round was interrupted, and changed no proposal");

        let _writing = self.hooks.writing.lock();
        let outcome = self.record(folder, survey, decision)?;
        self.errors.extend(show(&outcome).err());
        let verdict = self.metrics.outcome.insert(outcome).verdict;
        if verdict != Verdict::HeldBack {
            let written = self.write_diff(folder);
            self.errors.extend(written.err());
            self.errors.extend(folder.prune(self.config.keep).err());
        }
        Ok(verdict)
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
                    draft.purpose.clone(),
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
                self.config.for_cluster(),
                news.join("\n")
            ))?;
        }
        let _writing = self.hooks.writing.lock();
        folder.note_alarms(raised)
    }

    /// A message that could not be delivered is tried again in the next round.
    pub fn announce(&self, folder: &mut Folder) -> Result<()> {
        let unannounced = folder.open_proposal().filter(|open| !open.record.announced);
        let (Some(webhook), Some(open)) = (&self.config.webhook, unannounced) else {
            return Ok(());
        };
        let cluster = self.config.for_cluster();
        webhook.send(&format!(
            "rackplan has a proposal{cluster}: {}\n{}",
            open.path.display(),
            open.record.summary.join("\n")
        ))?;
        let _writing = self.hooks.writing.lock();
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
                Hooks { control, writing: &Mutex::default(), publish: &drop, alert: &|_| {} };
            let errors = propose(&config, &source, hooks, |_| Ok(()));
            assert_eq!(errors.len(), usize::from(is_interrupted), "{errors:?}");
            let folder = Folder::open(&config.folder).unwrap();
            assert_eq!(folder.open_proposal().is_none(), is_interrupted);
        }
    }
}
