//! Finds the fewest brokers that keep within every known limit, after a growth and a loss.
//!
//! **Method.** Counting gives the smallest size that could do. That size is planned, and the plan is
//! measured. If a broker ends over a limit, the next size allows for the unevenness that the plan
//! showed, and the sizes in between are then bisected. The plan is for today's data, with the limits
//! lowered by the growth, so it is the one that an operator would run.
//!
//! **Example.** Six brokers on three racks each send 60 MB/s of 100. Without a rack, four would send
//! 80. After 30% growth that is 104, so counting asks for more, and the plan shows how many.
//!
//! **Weak spots.** No goal evens out the load after a rack's loss directly, so where the network is
//! tight the answer can be above the count. A change never both adds and removes brokers.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{
    Limit, MIN_PLANS, Planner, Question, Survive, Usage,
    demand::{Demand, Kind, Need},
    disks,
    ladder::{Addition, Ladder, add_brokers},
    max_plans, try_plan,
};
use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster, Replicas},
        dir_plan::DirPlan,
        goal::Goal,
        request::{MAX_BROKERS, Request},
        units::Fraction,
    },
    objective::Objective,
    plan::Plan,
    planner::refuse_unknown_racks,
    text,
};

const MAX_PLANS: usize = 12;
/// The narrowest band that is asked of network loads, and the usual one, in percent.
const TOLERANCES: (f64, f64) = (1.0, 10.0);
/// A network that is less busy than this on average is not what makes a size fail.
const MIN_TIGHTNESS: f64 = 0.5;
/// How far over its limits a size is taken to be, if it got no plan to measure.
const OVERSHOOT_WITHOUT_PLAN: f64 = 1.05;

pub struct Sizing<P> {
    /// Each known limit, as the cluster is.
    pub today: Vec<Usage>,
    /// The other limits, each with what the input lacks.
    pub unknown: Vec<(Limit, String)>,
    /// Brokers that are not live, which the answer does without.
    pub absent: Vec<BrokerId>,
    /// The error says why no size was found.
    pub answer: Result<Answer<P>, String>,
    /// Whether one broker fewer than the answer is shown not to do.
    pub is_proven: bool,
    /// Why it does not, or why that is unproven, as a clause.
    pub one_fewer: String,
}

/// A size that does, and the plan that shows it.
pub struct Answer<P> {
    pub added: Vec<Addition>,
    pub removed: Vec<BrokerId>,
    /// With the new brokers.
    pub cluster: Cluster,
    pub request: Request,
    /// `None` if the cluster does as it is.
    pub plan: Option<P>,
    pub usage: Vec<Usage>,
}

/// `cluster` has been through [`Request::prepare`].
pub fn size<P: AsRef<Plan>>(
    cluster: &Cluster,
    request: &Request,
    asked: Question,
    planner: Planner<P>,
) -> Result<Sizing<P>> {
    let absent = cluster.brokers.iter().filter(|broker| broker.state != BrokerState::Live);
    let absent = absent.map(|broker| broker.id).collect_vec();
    // Naming the goals makes even a short sample of rates count.
    let measuring = Request { goals: Goal::default_ranks(true), ..request.clone() };
    let sizing = Request { remove_broker: absent.clone(), ..measuring.clone() };
    refuse_unknown_racks(cluster, &sizing)?;
    if absent.len() == cluster.brokers.len() {
        bail!("no broker is live, so there is nothing to size");
    }
    disks::refuse_gaps(cluster)?;
    let today = cluster.assignment();
    let now = Objective::new(cluster, &measuring, today.iter().map(|list| list.len()));
    let (known, unknown) = known_limits(cluster, request, &now)?;
    let usage = Usage::all(cluster, request, &now, (&today, &DirPlan::default()), &known, asked);

    let wanted = |(p, list): (_, &Replicas)| request.replicas_wanted(cluster.topic_of(p), list);
    let rfs = cluster.partitions.iter().zip(&today).map(wanted).collect_vec();
    let objective = Objective::new(cluster, &sizing, rfs.iter().copied());
    let demand = Demand::new(cluster, &objective, &rfs, asked);
    let held = super::shrink::holdings(cluster, &today).into_iter().map(|(bytes, n)| bytes + n);
    let ladder = Ladder::new(cluster, request, &demand, &known, &held.collect_vec(), asked);

    // Only a named `failover` may reorder the followers of every partition.
    let names_goals =
        cluster.rates_sampled || (known.contains(&Limit::Egress) && asked.survive != Survive::None);
    let goals = if names_goals { objective.goals.clone() } else { Vec::new() };
    let grows = asked.growth.0 > 0.0 && known.contains(&Limit::Disk);
    let fill = request.fill_limit().0 / if grows { asked.factor(Limit::Disk) } else { 1.0 };
    // Rounded as it is printed, so that the printed flag gives this very plan.
    let fill = Fraction((fill * 1000.0 + 1e-9).floor().max(1.0) / 10.0 / 100.0);
    let max_disk_fill = (grows || request.max_disk_fill.is_some()).then_some(fill);
    let request = Request { goals, max_disk_fill, ..sizing };
    let plans_left = max_plans(cluster, MAX_PLANS);
    let mut search = Search {
        cluster,
        request,
        limits: &measuring,
        known,
        asked,
        planner,
        ladder,
        plans_left,
        has_failed: false,
    };

    let is_within = |usage: &Usage| usage.peak(asked).share <= 1.0;
    let keeps_rules = |(index, list): (usize, &Replicas)| {
        let class = objective.class_of(cluster.partitions[index].topic as usize);
        let at = |id| cluster.broker_index(id).unwrap_or_default();
        list.len() == rfs[index]
            && class.leads[at(list[0])]
            && list.iter().all(|&id| class.holds[at(id)])
    };
    let does_today = usage.iter().all(is_within)
        && today.iter().enumerate().all(keeps_rules)
        && objective.score(cluster, &today)[Goal::Racks] == 0;
    let as_it_is = does_today.then(|| Answer {
        added: Vec::new(),
        removed: Vec::new(),
        cluster: cluster.clone(),
        request: measuring.clone(),
        plan: None,
        usage: usage.clone(),
    });
    let (answer, is_proven, one_fewer) = match search.run(&demand, as_it_is)? {
        Ok((size, answer)) => {
            let (is_proven, one_fewer) = search.one_fewer(&demand, size);
            (Ok(answer), is_proven, one_fewer)
        }
        Err(why) => (Err(why), false, String::new()),
    };
    Ok(Sizing { today: usage, unknown, absent, answer, is_proven, one_fewer })
}

/// The limits that are known on every running broker, with their loads; and what the others lack.
#[expect(clippy::type_complexity)]
fn known_limits(
    cluster: &Cluster,
    request: &Request,
    objective: &Objective,
) -> Result<(Vec<Limit>, Vec<(Limit, String)>)> {
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for limit in Limit::ALL {
        let mut running = cluster.brokers.iter().filter(|broker| broker.state.is_up());
        let flag = running.any(|broker| limit.of(broker, request).is_none()).then(|| limit.flag());
        let loads = limit.resource().filter(|&resource| objective.resource(resource).is_none());
        match flag.into_iter().chain(loads.map(|resource| resource.row().needs)).join(" and ") {
            lacking if lacking.is_empty() => known.push(limit),
            lacking => unknown.push((limit, lacking)),
        }
    }
    if known.is_empty() {
        let needs =
            unknown.iter().map(|(limit, lacking)| format!("for {}, {lacking}", limit.label()));
        bail!("no limit is known to size the cluster by. Give one: {}", needs.format("; "));
    }
    Ok((known, unknown))
}

struct Search<'a, P> {
    cluster: &'a Cluster,
    /// What every plan is asked.
    request: Request,
    /// The operator's own request, whose limits a plan is measured against.
    limits: &'a Request,
    known: Vec<Limit>,
    asked: Question,
    planner: Planner<'a, P>,
    ladder: Ladder<'a>,
    plans_left: usize,
    has_failed: bool,
}

/// How far a size's plan is over its limits, and why, as a clause.
type Failure = (f64, String);

impl<P: AsRef<Plan>> Search<'_, P> {
    /// The smallest size found to do, as the brokers added. `as_it_is` shows that 0 does.
    fn run(
        &mut self,
        demand: &Demand,
        as_it_is: Option<Answer<P>>,
    ) -> Result<Result<(i64, Answer<P>), String>> {
        let fewest = (1 - self.ladder.brokers()).max(-self.ladder.removable());
        let most = (MAX_BROKERS - self.cluster.brokers.len()) as i64;
        if let Some(why) = self.beyond_any_size(demand, most).filter(|_| as_it_is.is_none()) {
            return Ok(Err(why));
        }
        let mut size = 0;
        while let Some(need) = self.ladder.shortage(size).filter(|_| as_it_is.is_none()) {
            if size == most {
                let (most, why) = (text::number(MAX_BROKERS as u64), demand.explain(need));
                return Ok(Err(format!("Even {most} brokers would not do: {why}.")));
            }
            size += 1;
        }
        while size <= 0 && size > fewest && self.ladder.shortage(size - 1).is_none() {
            size -= 1;
        }

        let (least, mut failed, mut why) = (size, size - 1, String::new());
        let mut best = as_it_is.map(|answer| (0, answer));
        let limit = |best: &Option<(i64, Answer<P>)>| best.as_ref().map_or(most + 1, |best| best.0);
        while self.plans_left > 0 && size < limit(&best) {
            let mut guess = None;
            match self.try_size(size)? {
                Ok(answer) => best = Some((size, answer)),
                Err((overshoot, cause)) => {
                    (failed, why) = (size, cause);
                    let wanted = self.tightness(size, |_| true) / overshoot;
                    guess = (size + 1
                        ..limit(&best).min(size + 1 + self.ladder.brokers() + size.max(0)))
                        .find(|&more| self.tightness(more, |_| true) <= wanted);
                }
            }
            size = guess.unwrap_or(
                (failed + limit(&best) + 1).div_euclid(2).min(failed + self.ladder.brokers()),
            );
        }
        // A drain alone, or a rebalance with the usual goals and bands, changes less, if it does.
        if let Some((size, answer)) = &mut best
            && (*size < 0
                || !answer.request.goals.is_empty()
                || answer.request.load_tolerance.is_some())
            && answer.plan.is_some()
            && self.plans_left > 0
        {
            let usual =
                Request { goals: Vec::new(), rebalance: *size >= 0, ..self.request.clone() };
            if let Ok(gentler) = self.try_request(*size, usual)? {
                *answer = gentler;
            }
        }
        let brokers = |size: i64| text::count(self.ladder.brokers() + size, "broker");
        Ok(best.ok_or_else(|| {
            format!(
                "No size was found that does, though counting allows {}. With {}, {why}.",
                brokers(least),
                brokers(failed)
            )
        }))
    }

    /// What even the `most` new brokers would not mend, as whole sentences.
    fn beyond_any_size(&self, demand: &Demand, most: i64) -> Option<String> {
        let other_files = disks::filled_by_other_files(self.cluster, self.limits, self.asked);
        other_files.filter(|_| self.known.contains(&Limit::Disk)).or_else(|| {
            let need = self.ladder.shortage_despite(most)?;
            Some(format!("No number of brokers would do: {}.", demand.explain(need)))
        })
    }

    /// The largest part of its room that any need for these limits takes, where more brokers help.
    fn tightness(&mut self, size: i64, counts: fn(Limit) -> bool) -> f64 {
        let needs = self.ladder.needs(size).into_iter();
        let needs = needs.filter(|need| !matches!(need.kind, Kind::Partition(..)));
        needs
            .filter(|need| need.limit().is_some_and(counts))
            .map(|need| need.ratio())
            .fold(0.0, f64::max)
    }

    /// Network bands take half of the slack, since a loss adds unevenness of its own. Once a plan has
    /// failed they are the narrowest, which costs copies and saves brokers.
    fn try_size(&mut self, size: i64) -> Result<Result<Answer<P>, Failure>> {
        let tightness =
            self.tightness(size, |limit| matches!(limit, Limit::Ingress | Limit::Egress));
        let slack = (50.0 * (1.0 / tightness - 1.0)).floor().clamp(TOLERANCES.0, TOLERANCES.1);
        let can_narrow = tightness > MIN_TIGHTNESS && slack > TOLERANCES.0;
        let percent = if self.has_failed && can_narrow { TOLERANCES.0 } else { slack };
        let load_tolerance = (percent < TOLERANCES.1).then_some(Fraction(percent / 100.0));
        let request = Request { rebalance: true, load_tolerance, ..self.request.clone() };
        let outcome = self.try_request(size, request)?;
        let is_first_failure = outcome.is_err() && !std::mem::replace(&mut self.has_failed, true);
        match is_first_failure && can_narrow && self.plans_left >= MIN_PLANS {
            true => self.try_size(size),
            false => Ok(outcome),
        }
    }

    fn try_request(
        &mut self,
        size: i64,
        mut request: Request,
    ) -> Result<Result<Answer<P>, Failure>> {
        self.plans_left -= 1;
        let (mut cluster, (added, removed)) = (self.cluster.clone(), self.ladder.brokers_of(size));
        add_brokers(&mut cluster, &mut request, &added);
        request.remove_broker.extend(&removed);
        let planned = match try_plan(&cluster, &request, self.planner)? {
            Ok(plan) => plan,
            Err(refusal) => return Ok(Err((OVERSHOOT_WITHOUT_PLAN, refusal.to_string()))),
        };
        let plan = planned.as_ref();
        let measuring =
            Request { remove_broker: request.remove_broker.clone(), ..self.limits.clone() };
        let objective =
            Objective::new(&cluster, &measuring, plan.after.iter().map(|list| list.len()));
        let usage = Usage::all(
            &cluster,
            &measuring,
            &objective,
            (&plan.after, &plan.dirs),
            &self.known,
            self.asked,
        );
        let peaks = usage.iter().map(|usage| (usage.peak(self.asked).share, usage.limit));
        let (peak, limit) = peaks.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, Limit::Disk));
        tracing::debug!(size, peak, ?limit, tolerance = ?request.load_tolerance);
        let racks = plan.goals.iter().find(|goal| goal.name == Goal::Racks);
        let failure = if let Some(unmet) =
            plan.unmet.iter().find(|unmet| !unmet.partitions.is_empty())
        {
            // Keeping a broker may spare a partition that cannot move. Adding one never does.
            if size >= 0 {
                self.plans_left = 0;
            }
            let (names, cause) = (text::list(&unmet.partitions), unmet.cause.trim_end_matches('.'));
            (OVERSHOOT_WITHOUT_PLAN, format!("the plan cannot place {names}. {cause}"))
        } else if peak > 1.0 {
            let share = Fraction(peak);
            let is_volume = limit == Limit::Disk && cluster.has_dirs_to_choose();
            let place = if is_volume { "a volume" } else { "a broker" };
            (
                peak,
                format!(
                    "the best plan found takes {place} to {share} of its limit on {}",
                    limit.label()
                ),
            )
        } else if let Some(unmet) = plan.unmet.first() {
            (1.0, format!("the best plan found falls short. {}", unmet.cause.trim_end_matches('.')))
        } else if racks.is_some_and(|racks| {
            racks.value > 0 && !(racks.proven && request.rebalance && racks.value <= racks.before)
        }) {
            (OVERSHOOT_WITHOUT_PLAN, "the best plan found gives up rack coverage".into())
        } else {
            return Ok(Ok(Answer { added, removed, cluster, request, plan: Some(planned), usage }));
        };
        Ok(Err(failure))
    }

    /// Whether one broker fewer than `size` is shown not to do, and why.
    fn one_fewer(&mut self, demand: &Demand, size: i64) -> (bool, String) {
        if self.ladder.brokers() + size == 1 {
            return (true, "no broker would be left".into());
        }
        if size == -self.ladder.removable() {
            return (true, "only a voter of the controller quorum could go".into());
        }
        match self.ladder.shortage(size - 1) {
            Some(need) if self.ladder.is_ruled_out(size - 1) => (true, demand.explain(need)),
            Some(need) => {
                let why = demand.explain(need);
                (
                    false,
                    format!("in the likeliest choice {why}, but not every choice was ruled out"),
                )
            }
            None => (false, "counting does not rule it out, but no plan was found for it".into()),
        }
    }
}
