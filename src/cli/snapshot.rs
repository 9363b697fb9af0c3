//! `rackplan snapshot`.

use std::io::{self, BufWriter, Write};

use super::{Exit, diagnose, flags::source::SourceFlags};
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
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    snapshot::write(&cluster, &mut out)?;
    out.flush()?;
    Ok(Exit::Done)
}
