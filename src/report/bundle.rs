//! Writes a plan's bundle: the rollout's files and the reports.

use std::path::Path;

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
        "the plan in {} has been started and not finished, and the run needs its files. \
         Finish it with `rackplan apply`, or end it with --abort or --rollback",
        folder.display()
    );
    Ok(())
}

/// Writes the bundle into `folder`, which must be absent or empty unless `force` is set.
pub fn write(
    folder: &Path,
    force: bool,
    cluster: &Cluster,
    Planned { rollout, report, .. }: &Planned,
) -> Result<()> {
    let write = || {
        let stage = bundle::Stage::new(folder, force)?;
        ensure_finished(folder)?;
        let reports = [
            ("report.json", Format::Json),
            ("report.md", Format::Markdown),
            ("report.html", Format::Html),
        ];
        let add = |name: &str, content: &[u8]| stage.add(name, content);
        let batch_files = || {
            rollout.batch_files(cluster, &mut &add)?;
            rollout.election_files(cluster, &mut &add)
        };
        let whole_plan_files = || rollout.whole_plan_files(cluster, &report.risks, &mut &add);
        let report_files = || {
            reports.into_iter().try_for_each(|(name, format)| {
                anyhow::Ok(add(name, render::render(report, format)?.as_bytes())?)
            })
        };
        // Saves 3 to 6% of a large plan.
        let ((batches, whole), rendered) =
            both(|| both(batch_files, whole_plan_files), report_files);
        batches.and(whole)?;
        rendered?;
        stage.commit()
    };
    write().with_context(|| format!("the bundle was not written to {}", folder.display()))
}
