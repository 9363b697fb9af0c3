//! The folder that `plan --out` writes: whole or not at all.

mod folder;
mod manifest;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use folder::{ensure_free, is_as_written};

use crate::{
    model::cluster::Cluster,
    parallel::both,
    report::{
        Planned,
        render::{self, Format},
    },
};

/// Writes the bundle into `folder`, which must be absent or empty unless `force` is set.
///
/// Returns where files went that were in the way and that rackplan had not written, if any were.
pub fn write(
    folder: &Path,
    force: bool,
    cluster: &Cluster,
    Planned { rollout, report, .. }: &Planned,
) -> Result<Option<PathBuf>> {
    let write = || {
        let mut stage = folder::Stage::new(folder, force)?;
        let risks: Vec<String> = report.risks.iter().map(|risk| risk.message.clone()).collect();
        let reports = [
            ("report.json", Format::Json),
            ("report.md", Format::Markdown),
            ("report.html", Format::Html),
        ];
        let (written, rendered) = both(
            || rollout.files(cluster, &risks, &mut |name, content| stage.add(name, content)),
            || reports.map(|(name, format)| (name, render::render(report, format))),
        );
        written?;
        for (name, text) in rendered {
            stage.add(name, text?.as_bytes())?;
        }
        stage.commit()
    };
    write().with_context(|| format!("the bundle was not written to {}", folder.display()))
}
