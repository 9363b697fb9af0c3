//! Seeded properties of the whole optimiser. `RACKPLAN_SEEDS=10` runs ten times as many.

mod bounds;
mod brute_force;
mod cases;
mod failover;
mod plans;

use std::ops::Range;

use crate::{
    plan::Plan,
    planner::{self, Control},
    verify::Rejected,
};
use cases::Case;

fn seeds(count: u64) -> Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("RACKPLAN_FIRST_SEED", 0);
    first..first + count * setting("RACKPLAN_SEEDS", 1)
}

/// Runs `check` for each seed. It returns whether it had anything to compare, and at least this
/// `share` of the seeds must, so that a test cannot go blind unnoticed.
fn for_seeds(count: u64, share: f64, check: impl FnMut(&u64) -> bool) {
    let (compared, all) = (seeds(count).filter(check).count(), seeds(count).count());
    assert!(compared as f64 >= share * all as f64, "only {compared} of {all} cases were compared");
}

/// `None` if the request is refused. A plan that the verifier rejects fails the test.
fn plan_with(case: &Case, control: &Control) -> Option<Plan> {
    let plan = planner::make(&case.cluster, &case.request, control);
    assert!(!plan.as_ref().is_err_and(|error| error.is::<Rejected>()), "{case}\n{plan:?}");
    plan.ok()
}

fn plan(case: &Case) -> Option<Plan> {
    plan_with(case, &Control::default())
}
