//! Someone else's reassignment: read for `compare`, and made ready to run for `plan --from`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::runnable::{note_if_endless, with_batches};
use crate::{
    formats::{cluster::dir_paths::ANY, plan_file::read_plan},
    model::{
        cluster::{Assignment, Cluster},
        dir_plan::DirPlan,
    },
    plan::Plan,
    planner,
    report::{self, Planned, Subject, given_dirs, review},
    text::one_line,
};

pub struct GivenPlan {
    pub name: String,
    pub after: Assignment,
    pub dirs: DirPlan,
    /// Whether it names any log directory.
    names_dirs: bool,
}

impl GivenPlan {
    /// `path` is a reassignment file or a bundle. A plan that Kafka would reject is an error.
    pub fn read(cluster: &Cluster, path: &Path) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let file = if path.is_dir() { &path.join("reassignment.json") } else { path };
        let entries = read_plan(file)?;
        let after = report::accept(cluster, &one_line(&name), &entries)?;
        let names_dirs = entries.iter().flat_map(|e| e.log_dirs.iter().flatten()).any(|d| d != ANY);
        Ok(Self { name, after, dirs: given_dirs::named(cluster, &entries), names_dirs })
    }
}

/// The file's very lists, in safe batches. What `compare` finds in them is a risk, or an error where
/// no run could be safe or the request rules it out.
pub fn plan_given(subject: Subject, path: &Path) -> Result<Planned> {
    let Subject { cluster, request, .. } = subject;
    planner::refuse_unknown_racks(cluster, request)?;
    let GivenPlan { name, after, dirs, names_dirs } = GivenPlan::read(cluster, path)?;
    let has_one_dir_each = cluster.brokers.iter().all(|b| b.dirs().len() == 1 || !b.state.is_up());
    ensure!(
        !names_dirs || cluster.has_dirs_to_choose() || has_one_dir_each,
        "{} names log directories, but the input does not show where the replicas are. Read the \
         live cluster, or add the output of kafka-log-dirs --describe",
        one_line(&name)
    );
    // Naming the directories that `compare` expects of Kafka makes its figures come true.
    let (mut dirs, _) = given_dirs::with_kafkas_choices(cluster, &after, &dirs);
    dirs.new_replicas.retain(|new| cluster.can_name_dir(&cluster.partitions[new.partition]));
    let plan = Plan::given(cluster, request, after, dirs);
    let refusals = review::refusals(subject, &plan);
    if !refusals.is_empty() {
        bail!("{} cannot be run:\n  {}", one_line(&name), refusals.iter().join("\n  "));
    }

    let mut planned = with_batches(subject, || Ok(plan))?;
    planned.report.add_review(subject, &planned.plan, &planned.rollout, name);
    note_if_endless(subject, &mut planned);
    Ok(planned)
}
