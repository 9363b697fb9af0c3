//! `rackplan top`.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{
    Exit,
    flags::{
        format::Print,
        request::{FlagSet, RequestFlags, fan_out, follower_fetch, under},
        source::SourceFlags,
        text::TextFlags,
    },
    output,
};
use crate::{
    app,
    model::cluster::BrokerId,
    report::top::{Asked, Measure},
};

const EXAMPLES: &str = "\
Examples:
  rackplan top --bootstrap-server localhost:9092
  rackplan top --bootstrap-server localhost:9092 --broker 3 --by out --partitions";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// Count only what is on this broker
    #[arg(long, value_name = "ID")]
    broker: Option<BrokerId>,
    /// What to order by
    #[arg(long, default_value = "disk", value_parser = measure())]
    by: Measure,
    /// List partitions, not topics
    #[arg(long)]
    partitions: bool,
    /// How many to list
    #[arg(long, value_name = "N", default_value = "15")]
    limit: NonZeroUsize,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Print,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    request: RequestFlags<Consumers>,
}

fn measure() -> impl TypedValueParser<Value = Measure> {
    PossibleValuesParser::new(Measure::ALL.map(Measure::name)).try_map(|name| {
        Measure::ALL.into_iter().find(|own| own.name() == name).ok_or("no such measure")
    })
}

#[derive(Debug)]
struct Consumers;

impl FlagSet for Consumers {
    #[rustfmt::skip]
    fn flags() -> Vec<clap::Arg> {
        under("Consumers", [
            follower_fetch(),
            fan_out(),
        ])
    }
}

pub fn run(args: Args) -> Result<Exit> {
    let Args { broker, by, partitions, limit, .. } = args;
    let options = app::Options { request: args.request.read()?, ..Default::default() };
    let asked = Asked { broker, by, partitions, limit: limit.get() };
    let report = app::top(args.source.check()?.load()?, &options, asked)?;
    let format = args.format.into();
    output::print_report(&report, format, TextFlags { details: true }, None)?;
    output::echo(Some(format), "warning", &report.warnings);
    Ok(Exit::Done)
}
