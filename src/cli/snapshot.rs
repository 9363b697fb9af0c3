//! `rackplan snapshot`.

use std::io::{self, BufWriter, Write};

use super::{Exit, diagnose};
use crate::source::{Source, write_snapshot};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let cluster = args.source.load()?;
    for warning in &cluster.warnings {
        diagnose("warning", warning);
    }
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    write_snapshot(&cluster, &mut out)?;
    out.flush()?;
    Ok(Exit::Done)
}
