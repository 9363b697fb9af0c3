//! The command that a text report ends with. It repeats what the operator typed, so it can be pasted.

use std::path::Path;

use clap::{ArgMatches, CommandFactory, parser::ValueSource};
use itertools::Itertools;

use super::Cli;
use crate::model::units::BytesPerSec;
use crate::report::{
    CapacityReport, CheckReport, CompareReport, Finding, FindingKind, Moment, PlaceReport,
    PlanReport, RestartOrderReport, render::Next,
};

/// Flags that say how to print or exit, or where to write. The next command does not inherit them.
const OWN: [&str; 8] =
    ["format", "details", "exit-code", "frontier", "out", "force", "plan", "verbose"];

/// The arguments that were typed, each with the long name of its flag if it has one.
#[derive(Debug)]
pub struct Typed(Vec<(Option<String>, Vec<String>)>);

impl Typed {
    pub fn new(matches: &ArgMatches) -> Self {
        let Some((name, matches)) = matches.subcommand() else { return Self(Vec::new()) };
        let cli = Cli::command();
        let given = arguments(&cli, name)
            .filter(|arg| {
                matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
            })
            .sorted_by_key(|arg| matches.index_of(arg.get_id().as_str()));
        let mut typed = Vec::new();
        for arg in given {
            for values in matches.get_raw_occurrences(arg.get_id().as_str()).into_iter().flatten() {
                let values = values.map(|value| value.to_string_lossy().into_owned()).collect();
                typed.extend(
                    spelled(arg, values)
                        .into_iter()
                        .map(|words| (arg.get_long().map(Into::into), words)),
                );
            }
        }
        Self(typed)
    }

    /// `rackplan NAME` with the typed flags that it takes too, then `more`.
    fn command(
        &self,
        name: &str,
        more: &[String],
        keep: impl Fn(Option<&str>) -> bool,
    ) -> Vec<String> {
        let cli = Cli::command();
        let takes = arguments(&cli, name).filter_map(clap::Arg::get_long);
        let takes = takes.filter(|f| !OWN.contains(f)).collect_vec();
        let kept = self.0.iter().filter(|(flag, _)| {
            keep(flag.as_deref()) && flag.as_deref().is_none_or(|flag| takes.contains(&flag))
        });
        let kept = kept.map(|(_, words)| words.iter().map(|word| quoted(word)).join(" "));
        [format!("rackplan {name}")].into_iter().chain(kept).chain(more.iter().cloned()).collect()
    }

    fn plan(&self, lead: &str, more: &[String]) -> Next {
        Next { lead: lead.into(), words: self.command("plan", more, |_| true) }
    }

    pub fn after_check(&self, report: &CheckReport) -> Option<Next> {
        use FindingKind::*;
        let has = |kind| report.findings.iter().any(|finding| finding.kind() == kind);
        let brokers = report.now.balance.brokers.iter();
        let down = brokers.filter(|b| !b.state.is_up() && b.replicas.value > 0).map(|b| b.id);
        let down = down.collect_vec();
        // A plan is refused while a rack is missing, and would be wrong with a wrong one.
        if has(MissingLabel) || has(AlikeLabels) {
            return None;
        }
        let is_rack_down = |finding: &Finding| matches!(finding, Finding::BrokersDown { racks_down, .. } if !racks_down.is_empty());
        if report.findings.iter().any(is_rack_down) {
            let lead = "Next, bring the rack back. Until then, this evens out the other brokers:";
            return Some(self.plan(lead, &["--leaders-only".into()]));
        }
        let full_disk = report.findings.iter().find_map(|finding| match finding {
            Finding::OverfullDisks { cause, moment: Moment::Now, .. } => cause.as_ref(),
            _ => None,
        });
        if !down.is_empty() && full_disk.is_some() {
            let lead = "Next, bring back what is down, or plan to replace it and relieve the disk:";
            return Some(self.plan(lead, &["--repair".into()]));
        }
        if !down.is_empty() {
            let lead = "Next, bring back what is down, or plan to do without it:";
            return Some(self.plan(lead, &[format!("--remove-broker {}", down.iter().join(","))]));
        }
        if report.disk.log_dirs.iter().any(|dir| dir.failed && dir.now.replicas > 0) {
            return Some(
                self.plan("Next, plan to replace the lost replicas:", &["--repair".into()]),
            );
        }
        let awaits_moves = |own: &Finding| {
            matches!(own, Finding::OverfullDisks { moment: Moment::UntilMovesEnd, .. })
        };
        if report.findings.iter().any(awaits_moves) {
            let words = self.command("status", &[], |flag| flag != Some("max-disk-fill"));
            return Some(Next { lead: "Next, see how far those moves are:".into(), words });
        }
        if let Some(cause) = full_disk.filter(|_| !has(LogDirSkew)) {
            return Some(match cause.has_room_elsewhere {
                true => self
                    .plan("Next, plan the least copying that relieves it:", &["--repair".into()]),
                false => Next {
                    lead: "Next, see how many brokers the data needs:".into(),
                    words: self.command("capacity", &[], |_| true),
                },
            });
        }
        if has(LogDirSkew) {
            let lead = "Next, see what evening out the log directories would do:";
            return Some(self.plan(lead, &["--balance-log-dirs".into()]));
        }
        let beyond_a_plan = [
            BrokerDown,
            FailedLogDir,
            Offline,
            UnderReplicated,
            RackLoss,
            CompositeLabels,
            LeftOverThrottle,
            FillingDisk,
            OversizedPartition,
            MixedReplicationFactor,
        ];
        let helps = report.findings.iter().any(|finding| !beyond_a_plan.contains(&finding.kind()));
        helps.then(|| self.plan("Next, see what a plan would do:", &[]))
    }

    /// `out` is where the bundle was written, if it was.
    pub fn after_plan(&self, report: &PlanReport, out: Option<&Path>) -> Option<Next> {
        if !report.has_work() {
            return None;
        }
        if let Some(BytesPerSec(rate)) = report.throttle_that_ends {
            let words = self.command("plan", &[format!("--throttle {rate}")], |flag| {
                !matches!(flag, Some("throttle" | "deadline"))
            });
            return Some(Next {
                lead: "Next, see it at a throttle that outruns the writes:".into(),
                words,
            });
        }
        let Some(folder) = out else {
            let names = ["plan".into()].into_iter().chain((2..).map(|n| format!("plan-{n}")));
            let free = names.take(1000).find(|name: &String| !Path::new(name).exists())?;
            return Some(self.plan("Next, write it to a folder:", &[format!("--out {free}")]));
        };
        let is_live = self.0.iter().all(|(flag, _)| flag.is_some());
        let server = (!is_live).then(|| "--bootstrap-server HOST:PORT".to_owned());
        let folder = format!("--plan {}", quoted(&folder.to_string_lossy()));
        // The bundle holds the throttle and the limits.
        let words =
            self.command("apply", &server.into_iter().chain([folder]).collect_vec(), |flag| {
                matches!(flag, Some("bootstrap-server" | "command-config" | "racks" | "config"))
            });
        let when = match report.request.add_broker.is_empty() {
            true => "",
            false => " once the new brokers have joined",
        };
        let risks = match report.risks.iter().map(|risk| risk.kind).unique().join(",") {
            kinds if kinds.is_empty() => kinds,
            kinds => format!(", adding --accept-risk={kinds} if you accept each risk above"),
        };
        Some(Next { lead: format!("Next, run it{when}{risks}:"), words })
    }

    pub fn after_capacity(&self, report: &CapacityReport) -> Option<Next> {
        let size = report.answer.as_ref()?;
        let flags = &size.plan.as_ref()?.flags;
        let when = if size.add.is_empty() { "" } else { " once the new brokers have joined" };
        // The answer's own fill limit allows for the growth.
        let words = self.command("plan", flags, |flag| flag != Some("max-disk-fill"));
        Some(Next { lead: format!("Next, make that plan{when}:"), words })
    }

    pub fn after_restart_order(&self, report: &RestartOrderReport) -> Option<Next> {
        let lead = "For fewer groups, spread those partitions first:";
        (report.mendable > 0).then(|| self.plan(lead, &["--goals racks".into()]))
    }

    /// `cluster` has the flags that aim Kafka's tools at it.
    pub fn after_place(&self, report: &PlaceReport, cluster: &[(&str, String)]) -> Next {
        /// A longer list would fill the screen.
        const MAX_SHOWN: usize = 300;
        let lists = match report.assignment.len() {
            ..=MAX_SHOWN => report.assignment.clone(),
            _ => {
                let again = self.command("place", &["--format assignment".into()], |_| true);
                format!("\"$({})\"", again.join(" "))
            }
        };
        let cluster = cluster.iter().map(|(flag, value)| format!("{flag} {}", quoted(value)));
        let verb = if report.is_new_topic { "create it" } else { "add them" };
        Next { lead: format!("Next, {verb}:"), words: report.command_words(cluster, &lists) }
    }

    pub fn after_compare(&self, report: &CompareReport) -> Option<Next> {
        let has_findings = report.plans.iter().any(|plan| !plan.findings.is_empty());
        has_findings.then(|| self.plan("Next, see rackplan's own plan:", &[]))
    }
}

/// Those of one command, and the global ones.
fn arguments<'a>(
    cli: &'a clap::Command,
    name: &str,
) -> impl Iterator<Item = &'a clap::Arg> + use<'a> {
    cli.find_subcommand(name).into_iter().chain([cli]).flat_map(clap::Command::get_arguments)
}

/// One use of an argument, as groups of words that stay on one line.
fn spelled(arg: &clap::Arg, values: Vec<String>) -> Vec<Vec<String>> {
    let is_like_a_flag = |word: &str| word.starts_with('-') && word != "-";
    let Some(long) = arg.get_long() else {
        let plain = |file: String| if is_like_a_flag(&file) { format!("./{file}") } else { file };
        return values.into_iter().map(|file| vec![plain(file)]).collect();
    };
    let (flag, value) = (format!("--{long}"), values.join(","));
    vec![if !arg.get_action().takes_values() || values.is_empty() {
        vec![flag]
    } else if arg.is_require_equals_set() || is_like_a_flag(&value) {
        vec![format!("{flag}={value}")]
    } else {
        vec![flag, value]
    }]
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,%+@".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_command_has_what_was_typed_and_no_defaults() {
        let typed = "rackplan -v plan --remove-broker 3,4 a.txt --exclude-topics=-old.* --rebalance \
                     --racks=1=a --racks 2=b --details -- -b.txt";
        let matches = Cli::command().get_matches_from(typed.split(' '));
        assert_eq!(
            Typed::new(&matches).plan("", &[]).words.join(" "),
            "rackplan plan --remove-broker 3,4 a.txt ./-b.txt '--exclude-topics=-old.*' --rebalance \
             --racks 1=a --racks 2=b"
        );
    }
}
