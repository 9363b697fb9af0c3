//! `rackplan place`.

use anyhow::Result;

use super::{
    Exit,
    flags::{
        format::PrintOr,
        request::{
            FlagSet, RequestFlags, fan_out, follower_fetch, list, many, one, policy, switch, under,
        },
        source::SourceFlags,
        text::TextFlags,
    },
    next::Typed,
    output,
    search::SearchFlags,
};
use crate::{
    app,
    formats::{cluster::validity::check_topic_name, limits::MAX_REPLICAS},
    model::units::{Bytes, BytesPerSec},
    planner::place::NewPartitions,
};

const EXAMPLES: &str = "\
Examples:
  rackplan place --bootstrap-server localhost:9092 --topic clicks --partitions 12 --size 50GB
  rackplan place cluster.json --topic orders --partitions 24 --format assignment

It prints the kafka-topics command, and changes nothing.";

/// A KRaft controller refuses a request that makes more.
const MAX_PARTITIONS: i64 = 10_000;

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// A new topic, or one that is to get more partitions
    #[arg(long, value_name = "NAME", value_parser = parse_topic)]
    topic: String,
    /// How many partitions it is to have in all
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_PARTITIONS))]
    partitions: u32,
    /// For a new topic [default: the policy's, else the cluster's most common]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_REPLICAS as i64))]
    replication_factor: Option<u16>,
    /// What each new partition will hold, such as 50GB [default: the topic's mean]
    #[arg(long, value_name = "SIZE")]
    size: Option<Bytes>,
    /// What will be written to each, such as 1MB/s [default: the topic's mean]
    #[arg(long, value_name = "RATE")]
    write_rate: Option<BytesPerSec>,
    /// What to print: a report, or only the value for --replica-assignment (assignment)
    #[arg(long, default_value = "text", value_parser = PrintOr::parser(&["assignment"]))]
    format: PrintOr,
    #[command(flatten)]
    text: TextFlags,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    request: RequestFlags<Placing>,
}

#[derive(Debug)]
struct Placing;

impl FlagSet for Placing {
    #[rustfmt::skip]
    fn flags() -> Vec<clap::Arg> {
        under("Where it may go", [
            policy("Keep to the pools, leader racks, replication factors and replica cap in this file"),
            list("exclude-broker", "IDS", "Give these brokers no new replicas"),
            list("only-to", "IDS", "Give new replicas to these brokers alone"),
            list("remove-broker", "IDS", "Leave out these brokers, which are to be emptied"),
            many("remove-rack", "RACK", "Leave out this rack, which is to be emptied"),
            list("demote-broker", "IDS", "Give these brokers no preferred leaders"),
            many("demote-rack", "RACK", "Give this rack no preferred leaders"),
            one("max-disk-fill", "PERCENT", "Take no broker's disk above this fill [default: 85%]"),
            one("capacity", "SIZE", "Disk size of each broker whose own is unknown, such as 2TB"),
            one("bandwidth", "RATE", "Network capacity of each broker whose own is unknown, such as 10Gbit/s"),
            follower_fetch(),
            fan_out(),
            list("broker-weight", "ID=WEIGHT", "Give a broker a larger or smaller share than the usual 1"),
            one("zone-pattern", "REGEX", "Spread over zones, then racks; the first group picks the zone out of a rack label"),
            switch("ignore-racks", "Plan as if all brokers were in one rack"),
        ])
    }
}

fn parse_topic(name: &str) -> Result<String, String> {
    check_topic_name(name).map(|()| name.into())
}

pub fn run(args: Args, typed: &Typed) -> Result<Exit> {
    let Args { topic, partitions, replication_factor, size, write_rate, .. } = args;
    let asked = NewPartitions { topic, partitions, replication_factor, size, write_rate };
    let options = app::Options { request: args.request.read()?, ..Default::default() };
    let cluster = args.source.check()?.load()?;
    let report = args.search.watch(|control| app::place(cluster, &options, &asked, control))?;
    match args.format.report {
        Some(format) => {
            let next = typed.after_place(&report, &args.source.for_kafkas_tools());
            output::print_report(&report, format, args.text, Some(next))?;
        }
        None => output::print(|out| writeln!(out, "{}", report.assignment))?,
    }
    output::echo(args.format.report, "warning", &report.warnings);
    Ok(Exit::Done)
}
