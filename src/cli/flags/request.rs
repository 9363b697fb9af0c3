//! The flags that say what is asked for. Each is named after a field of [`RequestSpec`], and is
//! deserialised into that field as the config's key of the same name is.

use std::{marker::PhantomData, path::PathBuf};

use anyhow::Result;
use clap::{
    Arg, ArgAction, ArgMatches, Command, FromArgMatches, Parser, builder::StyledStr,
    error::ErrorKind, value_parser,
};
use itertools::Itertools;
use toml::{Table, Value};

use super::{report::ReportFlags, rollout::RolloutFlags};
use crate::{
    app,
    formats::{self, config::Keys},
    model::{goal::Goal, request::RequestSpec, units::BytesPerSec},
    rollout,
};

pub const CHANGES: &str = "Targeted changes (only the partitions that must change do)";
const POLICY: &str = "policy";

/// The request flags that one command offers, in that command's words.
pub trait FlagSet {
    fn flags() -> Vec<Arg>;
}

/// Those of `plan` and `compare`. `--bandwidth` is among their rollout flags.
#[derive(Debug)]
pub struct Planning;

impl FlagSet for Planning {
    #[rustfmt::skip]
    fn flags() -> Vec<Arg> {
        let changes = under(CHANGES, [
            list("remove-broker", "IDS", "Empty these brokers, live or dead, as in 3,7-9"),
            many("remove-rack", "RACK", "Empty every broker of this rack"),
            list("drop-broker", "IDS", "Strike these brokers from their lists and copy nothing, which lowers the RF"),
            list("move-to", "IDS", "Put the selected topics wholly on these brokers"),
            list("replace-broker", "OLD=NEW", "Put NEW wherever OLD is, in the same place in each list"),
            list("demote-broker", "IDS", "Leave these brokers no preferred leaders"),
            many("demote-rack", "RACK", "Leave this rack no preferred leaders"),
            one("replication-factor", "N", "Give the selected topics this many replicas"),
            switch("repair", "Replace the replicas on down brokers and failed disks, mend rack violations and relieve full disks"),
            switch("balance-log-dirs", "Bring each log directory within 10 points of its broker's fill"),
            many("remove-log-dir", "ID:PATH", "Empty this log directory into its broker's others, or else onto other brokers"),
            switch("rebalance", "Optimise the whole cluster as well"),
        ]);
        let limits = under("Limits", [
            policy("Keep to the pools, leader racks, replication factors and replica cap in this file"),
            list("add-broker", "ID=RACK", "Plan as if this broker had joined"),
            list("exclude-broker", "IDS", "Give these brokers no new replicas"),
            list("only-to", "IDS", "Give new replicas to these brokers alone"),
            one("topics", "REGEX", "Change only topics whose whole name matches; the others still count as load"),
            one("exclude-topics", "REGEX", "Leave topics whose whole name matches where they are"),
            switch("leaders-only", "Reorder replica lists and copy nothing"),
            one("max-moves", "N", "Create at most this many new replicas"),
            one("max-bytes", "SIZE", "Copy at most this much, such as 500GB"),
            one("max-disk-fill", "PERCENT", "Take no broker's disk above this fill [default: 85%]"),
            one("capacity", "SIZE", "Disk size of each broker whose own is unknown, such as 2TB"),
        ]);
        let fairness = under("What counts as best", [
            list("goals", "GOALS", goals_help()),
            one("tolerance", "PERCENT", "Leader and replica counts this close to the fair share count as even [default: 0]"),
            one("disk-tolerance", "PERCENT", "Disk use this close to the fair share counts as even [default: 10%]"),
            one("load-tolerance", "PERCENT", "Network load this close to the fair share counts as even [default: 10%]"),
            one("topic-tolerance", "N", "A topic within this many replicas or leaders of even on each broker counts as even [default: 0]"),
            follower_fetch(),
            fan_out(),
            list("broker-weight", "ID=WEIGHT", "Give a broker a larger or smaller share than the usual 1"),
            one("zone-pattern", "REGEX", "Spread over zones, then racks; the first group picks the zone out of a rack label"),
            switch("ignore-racks", "Plan as if all brokers were in one rack"),
        ]);
        [changes, limits, fairness].concat()
    }
}

fn goals_help() -> String {
    let ranks = Goal::default_ranks(false).iter().join(", ");
    format!("Goals, most important first [default: {ranks}; with rates, elections before topics]")
}

pub fn under(heading: &'static str, flags: impl IntoIterator<Item = Arg>) -> Vec<Arg> {
    flags.into_iter().map(|flag| flag.help_heading(heading)).collect()
}

pub fn switch(key: &'static str, help: &'static str) -> Arg {
    Arg::new(key).long(key).help(help).action(ArgAction::SetTrue)
}

/// A flag with one value. Each value is tried alone, so that a bad one is a usage error.
pub fn one(key: &'static str, value_name: &'static str, help: impl Into<StyledStr>) -> Arg {
    let check = move |text: &str| {
        let table = Table::from_iter([(key.into(), text.into())]);
        let spec = Keys::new(&table).deserialize::<RequestSpec>();
        spec.map(|_| text.to_owned()).map_err(|error| error.root_cause().to_string())
    };
    Arg::new(key).long(key).value_name(value_name).help(help.into()).value_parser(check)
}

/// A flag that may be repeated.
pub fn many(key: &'static str, value_name: &'static str, help: impl Into<StyledStr>) -> Arg {
    one(key, value_name, help).action(ArgAction::Append)
}

/// As [`many`], for values that commas may separate too.
pub fn list(key: &'static str, value_name: &'static str, help: impl Into<StyledStr>) -> Arg {
    many(key, value_name, help).value_delimiter(',')
}

pub fn follower_fetch() -> Arg {
    switch(
        "follower-fetch",
        "Consumers fetch from followers too, so reads fall equally on all replicas",
    )
}

pub fn fan_out() -> Arg {
    one("fan-out", "N", "Where reads are unknown, take them to be this many times the writes")
}

pub fn policy(help: &'static str) -> Arg {
    Arg::new(POLICY).long(POLICY).value_name("FILE").help(help).value_parser(value_parser!(PathBuf))
}

#[derive(Debug)]
pub struct RequestFlags<Set = Planning> {
    spec: RequestSpec,
    policy: Option<PathBuf>,
    set: PhantomData<Set>,
}

impl<Set> RequestFlags<Set> {
    /// Reads the policy, and refuses flags that contradict each other.
    pub fn read(self) -> Result<RequestSpec> {
        let policy = self.policy.as_deref().map(formats::policy::read).transpose()?;
        self.spec.check()?;
        Ok(RequestSpec { policy, ..self.spec })
    }
}

impl RequestFlags {
    /// `--bandwidth` is a rollout flag, and describes the brokers for the request too.
    pub fn into_options(self, rollout: RolloutFlags, report: ReportFlags) -> Result<app::Options> {
        let rollout = rollout::Settings::from(rollout);
        let request = RequestSpec { bandwidth: rollout.bandwidth, ..self.read()? };
        Ok(app::Options { request, rollout, report: report.into() })
    }
}

impl<Set: FlagSet> clap::Args for RequestFlags<Set> {
    fn augment_args(command: Command) -> Command {
        command.args(Set::flags())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<Set: FlagSet> FromArgMatches for RequestFlags<Set> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let entry = |flag: Arg| {
            let key = flag.get_long().filter(|&key| key != POLICY)?;
            let value = match flag.get_action() {
                ArgAction::SetTrue => Value::from(matches.get_flag(key)),
                _ => matches.get_many::<String>(key)?.cloned().collect_vec().into(),
            };
            Some((key.to_owned(), value))
        };
        let table = Set::flags().into_iter().filter_map(entry).collect();
        let mut keys = Keys::new(&table);
        // `finish` fails for a flag that no field is named after, which would be ignored otherwise.
        let spec = keys.deserialize().and_then(|spec| keys.finish().map(|()| spec));
        let spec = spec.map_err(|why| clap::Error::raw(ErrorKind::InvalidValue, why))?;
        Ok(Self { spec, policy: matches.get_one(POLICY).cloned(), set: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// Reads the request flags of `rackplan plan`, and `--bandwidth`.
pub fn request_from_flags(flags: &[&str]) -> Result<RequestSpec> {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Flags {
        #[command(flatten)]
        request: RequestFlags,
        #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit)]
        bandwidth: Option<BytesPerSec>,
    }
    let Flags { request, bandwidth } = Flags::try_parse_from(flags)?;
    Ok(RequestSpec { bandwidth, ..request.read()? })
}
