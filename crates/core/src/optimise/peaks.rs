//! The busiest broker's loads, which a rebalance must not raise.
//!
//! Where every band can be met, no broker ends above one. Where not, a goal of higher rank could buy
//! its gain by heaping another load on one broker, and that broker is what the operator is paged for.

use itertools::Itertools;

use super::score::{Score, Totals};
use crate::{
    model::{goal::Goal, resource::Resource},
    objective::Shares,
    problem::Problem,
};

/// Whether a broker can run out of the resource.
pub fn is_finite(problem: &Problem, resource: Resource) -> bool {
    let first = resource.at_first_peak(problem.objective.input.read_rates.is_some());
    [Resource::DISK, Resource::INGRESS, Resource::EGRESS].contains(&first)
}

/// Those resources that the plan is to even out.
pub fn guarded<'a>(problem: &'a Problem) -> impl Iterator<Item = Resource> + 'a {
    let finite = Resource::at_every_peak().filter(|&resource| is_finite(problem, resource));
    finite.filter(|&resource| problem.outranks(Goal::Load(resource), Goal::Moves))
}

/// The highest ratio of a broker's load to its fair share, for a goal that has shares.
pub fn peak(problem: &Problem, totals: &[Totals], goal: Goal) -> f64 {
    highest(problem, totals, goal, |shares, broker| shares.fair[broker])
}

/// The same to the top of its band, which allows for the hot spots that the broker keeps.
pub fn peak_over_band(problem: &Problem, totals: &[Totals], goal: Goal) -> f64 {
    highest(problem, totals, goal, |shares, broker| shares.bands[broker].high as f64)
}

fn highest(
    problem: &Problem,
    totals: &[Totals],
    goal: Goal,
    unit: fn(&Shares, usize) -> f64,
) -> f64 {
    let Some(shares) = problem.objective.shares(goal) else { return 0.0 };
    let sharing = (0..totals.len()).filter(|&broker| shares.fair[broker] >= 1.0);
    sharing
        .map(|b| totals[b].for_goal(goal).unwrap_or(0) as f64 / unit(shares, b))
        .fold(0.0, f64::max)
}

/// The same problem, with each broker held to the top of its band or to today's peak, whichever is
/// higher. `None` if there is nothing to guard.
pub fn limited<'a>(problem: &Problem<'a>) -> Option<Problem<'a>> {
    let resources = guarded(problem).collect_vec();
    if !problem.is_rebalance || resources.is_empty() {
        return None;
    }
    let (objective, today) = (problem.objective, Totals::of_plan(problem, problem.today));
    let mut peak_limits = vec![[i64::MAX; Resource::COUNT]; problem.brokers()];
    let is_any_leaving = (0..today.len())
        .any(|b| !objective.staying[b] && today[b].replicas > 0 && objective.topology.is_up[b]);
    for resource in resources {
        let (goal, at) = (Goal::Load(resource), resource.index());
        let (shares, staying) =
            (objective.shares(goal)?, objective.staying.iter().positions(|&stays| stays));
        // Where brokers leave, the request itself raises the others' loads in this proportion.
        let in_use = || staying.clone().filter(|&broker| today[broker].replicas > 0);
        let now = in_use().map(|broker| today[broker].loads[at] as f64).sum::<f64>();
        let rise = in_use().map(|broker| shares.fair[broker]).sum::<f64>() / now.max(1.0);
        let rise = if is_any_leaving { rise.max(1.0) } else { 1.0 };
        let [over_band, over_share] =
            [peak_over_band, peak].map(|of| of(problem, &today, goal) * rise);
        for broker in staying {
            // A hot spot's broker has a wide band, and must not rise with another broker's excess.
            let top = shares.bands[broker].high as f64;
            let at_peak =
                (over_band * top).min(over_share * shares.fair[broker]).max(top).round() as i64;
            peak_limits[broker][at] = at_peak.max(today[broker].loads[at]);
        }
    }
    Some(Problem { peak_limits, ..problem.clone() })
}

/// Whether these totals break the limits of a problem that [`limited`] gave.
pub fn are_raised(limited: &Problem, totals: &[Totals]) -> bool {
    (0..totals.len()).any(|broker| Score::of_broker(limited, broker, totals[broker]).over_peak > 0)
}
