//! `rackplan snapshot`.

use super::{Exit, diagnose, flags::source::SourceFlags, output};
use crate::formats::cluster::snapshot;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceFlags,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let cluster = args.source.check()?.load()?;
    for warning in &cluster.warnings {
        diagnose("warning", &warning.to_string());
    }
    output::print(|mut out| snapshot::write(&cluster, &mut out))?;
    Ok(Exit::Done)
}
