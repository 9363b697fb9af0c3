//! The optimiser's stages, in order. `docs/internals/architecture.md` describes them.
//!
//! Each stage offers plans, the best so far is kept, and a stage with nothing to gain does nothing.

use super::{
    Cancellation, Impossible, failover::order_followers, peaks, score::Score, search::Search,
    tuning::convergence::*,
};
use crate::{
    model::goal::Goal,
    problem::{List, Problem},
};

/// What planning again would give once the cluster is on these lists. `None` if it would refuse.
pub type Replan<'a> = &'a dyn Fn(&[List]) -> Option<SecondPlan>;

pub struct SecondPlan {
    lists: Vec<List>,
    score: Score,
    forgone_bytes: i64,
}

impl From<Search<'_>> for SecondPlan {
    fn from(Search { best, forgone_bytes, .. }: Search) -> Self {
        Self { lists: best.lists, score: best.score, forgone_bytes }
    }
}

/// Plans freely, and only if that raises a peak, again under the limits of `limited`. Those give
/// way to the request, to rack coverage and to a full disk.
pub fn run_within_peaks<'a>(
    problem: &'a Problem,
    limited: Option<&'a Problem>,
    cancel: &'a Cancellation,
) -> Result<Search<'a>, Impossible> {
    let free = run(problem, cancel)?;
    let Some(limited) = limited else { return Ok(free) };
    if !peaks::are_raised(limited, &free.best.totals) {
        return Ok(Search { problem: limited, ..free });
    }
    let held = run(limited, cancel)?;
    let loses = |goal: Goal| {
        problem.has_goal(goal) && held.best.score.goals[goal] > free.best.score.goals[goal]
    };
    let will_do = held.best.score.is_allowed(limited) && !loses(Goal::Racks) && !loses(Goal::Fill);
    Ok(if will_do { held } else { free })
}

fn run<'a>(problem: &'a Problem, cancel: &'a Cancellation) -> Result<Search<'a>, Impossible> {
    let mut search = Search::from_least_change(problem, cancel)?;
    find_plan(&mut search);
    // Where no plan keeps to the limits yet, the integer model may be the only way to one.
    if !cancel.is_draft() || !search.best.score.is_allowed(problem) {
        search.close_gaps();
    }
    Ok(search)
}

pub fn find_plan(search: &mut Search) {
    search.ignoring_budget(|search| {
        search.reorder();
        search.balance_counts();
        search.balance_loads();
        search.fit_replica_cap();
        search.exchange();
        search.drop_negligible_gains();
        search.drop_costly_gains();
    });
    search.fit_budget();
}

/// Plans again from the result until nothing changes, so that an operator who replans after running
/// the plan gets an empty one. Returns whether that fixed point was reached.
pub fn converge(search: &mut Search, replan: Replan) -> bool {
    let (problem, cancel) = (search.problem, search.cancel);
    // Where a partition is oversized, the bands depend on where it ends up.
    let bands_shift = problem.objective.resources.iter().any(|known| !known.oversized.is_empty());
    for _ in 0..MAX_ROUNDS {
        if !problem.is_repeatable()
            || cancel.is_draft()
            || (search.is_stable() && (!bands_shift || search.best.lists == problem.today))
            || !search.best.score.is_allowed(problem)
            || cancel.should_stop()
        {
            return true;
        }
        cancel.stage("Checking that a second plan would be empty", 0.9);
        // The searches depend on the order of each list, so it must be the one that Kafka will have.
        let mut today = search.best.lists.clone();
        order_followers(problem, &mut today);
        let Some(SecondPlan { mut lists, score, forgone_bytes }) = replan(&today) else {
            return true;
        };
        search.forgone_bytes = forgone_bytes;
        if score.goals[Goal::Copies] + score.goals[Goal::Elections] == 0 {
            return true;
        }
        // The second plan is freer: a broker that this one relieves or replaces may receive again.
        let mut is_whole = true;
        for (partition, list) in lists.iter_mut().enumerate() {
            if !problem.permits(partition, list) {
                list.clone_from(&today[partition]);
                is_whole = false;
            }
        }
        let has_gained = search.offer(lists.clone()) | search.offer_with_leaders(lists.clone());
        let copies = score.goals[Goal::Copies];
        let has_changed = has_gained
            || (copies > 0 && is_whole && !search.fits_joint_model() && search.settle_for(lists));
        tracing::debug!(copies, has_gained, has_changed, "planned again");
        if !has_changed {
            break;
        }
    }
    search.is_stable()
}
