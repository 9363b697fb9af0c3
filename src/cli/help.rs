//! What the two kinds of help add to the flags' own words: `-h` is one screen, and `--help` is all.

use clap::{Arg, Command, CommandFactory};
use itertools::Itertools;

use super::Cli;
use crate::model::goal::Goal;

/// The flags that `-h` shows, for each command that has too many. It hides any other.
const COMMON: [(&str, &str); 12] = [
    ("top", "bootstrap-server command-config prometheus broker by partitions limit format"),
    (
        "check",
        "bootstrap-server command-config racks prometheus policy capacity details format exit-code fail-on",
    ),
    (
        "plan",
        "bootstrap-server command-config prometheus out details remove-broker replace-broker add-broker topics max-bytes",
    ),
    (
        "compare",
        "bootstrap-server command-config plan with-optimal remove-broker policy format exit-code",
    ),
    (
        "capacity",
        "bootstrap-server command-config prometheus growth survive capacity bandwidth policy format exit-code",
    ),
    (
        "apply",
        "bootstrap-server command-config plan dry-run throttle accept-risk resume abort rollback clear-throttles",
    ),
    ("can-stop", "bootstrap-server command-config broker rack wait bandwidth format"),
    ("restart-order", "bootstrap-server command-config max-at-once format"),
    (
        "place",
        "bootstrap-server command-config topic partitions replication-factor size write-rate format",
    ),
    ("status", "bootstrap-server command-config plan format exit-code"),
    ("propose", "bootstrap-server command-config prometheus every listen format exit-code"),
    ("serve", "bootstrap-server command-config prometheus"),
];

/// The command line with all of its help.
pub fn long() -> Command {
    let explain = |arg: Arg| match arg.get_long() {
        Some("goals") => arg.long_help(goals()),
        _ => arg,
    };
    Cli::command().mut_subcommands(|command| command.mut_args(explain))
}

/// The same, with only the common flags shown, in one list.
pub fn short() -> Command {
    let cli = long().disable_help_subcommand(true);
    cli.mut_arg("verbose", |arg| arg.hide_short_help(true)).mut_subcommands(|command| {
        let common = COMMON.iter().find(|(name, _)| *name == command.get_name());
        let Some((_, common)) = common else { return command };
        command.mut_args(|arg| {
            let Some(flag) = arg.get_long() else { return arg };
            match common.split(' ').position(|shown| shown == flag) {
                Some(place) => arg.help_heading(None).display_order(place),
                None => arg.hide_short_help(true),
            }
        })
    })
}

fn goals() -> String {
    let lines = Goal::all().into_iter().map(|goal| format!("{goal:<10} {}.", meaning(goal)));
    format!(
        "Goals, most important first. A later one never costs an earlier one anything, and one \
         whose data is unknown is skipped. This is the default order, except that with rates \
         elections comes before topics:\n\n{}",
        lines.format("\n")
    )
}

fn meaning(goal: Goal) -> String {
    let meaning = match goal {
        Goal::Racks => "Each partition's replicas are in as many racks as they can be",
        Goal::Fill => "No disk is above --max-disk-fill",
        Goal::Leaders => "Each broker is the preferred leader of its share of the partitions",
        Goal::Load(resource) => {
            return format!("Each broker is near its share of {}", resource.row().label);
        }
        Goal::Replicas => "Each broker holds its share of the replicas",
        Goal::Links => "As little traffic as possible crosses racks",
        Goal::Piles => "New replicas of one topic do not pile up on one broker",
        Goal::Moves | Goal::Copies => "As little as possible is copied",
        Goal::Topics => "Each topic's replicas and leaders are spread evenly over the brokers",
        Goal::Elections => "As few preferred leaders as possible change",
        Goal::Failover => "A stopped broker's leaders pass evenly to the others; always ranks last",
    };
    meaning.into()
}
