//! Writes a plan's bundle: the rollout's files and the reports.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{
    Planned,
    render::{self, Format},
};
use crate::{
    formats::{bundle, run_folder},
    model::cluster::Cluster,
    parallel::both,
};

/// Refuses a folder that a bundle may not be written to. Call it before a long search.
pub fn ensure_free(folder: &Path, force: bool) -> Result<()> {
    bundle::ensure_free(folder, force)?;
    ensure_finished(folder)
}

fn ensure_finished(folder: &Path) -> Result<()> {
    ensure!(
        !run_folder::is_unfinished(folder),
        "the plan in {} has been started and not finished, and its files are needed to put the \
         throttles back. Finish it with `rackplan apply`, or end it with --abort",
        folder.display()
    );
    Ok(())
}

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
        let stage = bundle::Stage::new(folder, force)?;
        ensure_finished(folder)?;
        let risks: Vec<String> = report.risks.iter().map(|risk| risk.message.clone()).collect();
        let reports = [
            ("report.json", Format::Json),
            ("report.md", Format::Markdown),
            ("report.html", Format::Html),
        ];
        let (written, rendered) = both(
            || {
                rollout.files(cluster, &risks, &|name, content| stage.add(name, content))?;
                // The disk can work on these while the page is still being laid out.
                stage.flush()
            },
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
