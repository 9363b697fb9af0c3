//! Tries sizes of cluster, each by making its plan and measuring it.
//!
//! **Method.** Counting gives the smallest size that could do. If that size's plan ends over a limit,
//! the size is tried with the narrowest band on that resource. The next size allows for the unevenness
//! that the plan showed, and the sizes in between are then bisected. A small cluster is searched with
//! drafts, and only the size that they find gets a full plan.
//!
//! **Weak spot.** A size whose plans failed may have one that does, so the answer can be too high.

use anyhow::Result;

use super::{
    Answer, Limit, MIN_PLANS, Planner, Question, Usage,
    demand::{Demand, Kind},
    disks,
    ladder::{Ladder, add_brokers},
    try_plan,
};
use crate::{
    model::{
        cluster::Cluster,
        goal::Goal,
        request::{MAX_BROKERS, Request, RequestSpec},
        units::Fraction,
    },
    objective::Objective,
    plan::Plan,
    text,
};

/// The narrowest band that is asked of a load, and the usual one, in percent.
const TOLERANCES: (f64, f64) = (1.0, 10.0);
/// How far over its limits a size is taken to be, if it got no plan to measure.
const OVERSHOOT_WITHOUT_PLAN: f64 = 1.05;
/// The plans that may follow the last allowed one while no size is known to do, and how much further
/// below the limits each aims.
const LAST_TRIES: usize = 3;
const LAST_TRY_MARGIN: f64 = 1.05;

pub struct Search<'a, P> {
    pub cluster: &'a Cluster,
    /// What every plan is asked.
    pub request: Request,
    /// The operator's own request, whose limits a plan is measured against.
    pub limits: &'a Request,
    pub known: Vec<Limit>,
    pub asked: Question,
    pub planner: Planner<'a, P>,
    pub ladder: Ladder<'a>,
    /// How many brokers may go at most.
    pub removable: i64,
    pub plans_left: usize,
    /// The limits that a plan has ended over.
    pub exceeded: Vec<Limit>,
}

/// Why a size's plan does not do.
struct Failure {
    /// Its use of the limit that it is furthest over, as a part of that limit.
    overshoot: f64,
    limit: Option<Limit>,
    /// As a clause.
    cause: String,
}

impl Failure {
    fn without_measure(cause: String) -> Self {
        Self { overshoot: OVERSHOOT_WITHOUT_PLAN, limit: None, cause }
    }
}

/// The smallest size found to do, as the brokers added. Else the largest size tried, and why it failed.
type Found<P> = Result<(i64, Answer<P>), (i64, String)>;

impl<'a, P: AsRef<Plan>> Search<'a, P> {
    /// The smallest size found to do, as the brokers added. `as_it_is` shows that 0 does.
    pub fn run(
        &mut self,
        demand: &Demand,
        as_it_is: Option<Answer<P>>,
        drafter: Planner<'a, P>,
    ) -> Result<Result<(i64, Answer<P>), String>> {
        let fewest = (1 - self.ladder.brokers()).max(-self.removable);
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

        let (least, ceiling) = (size, if as_it_is.is_some() { 0 } else { most + 1 });
        let found = if self.plans_left > 2 * MIN_PLANS {
            let planner = std::mem::replace(&mut self.planner, drafter);
            let drafted = self.bisect(least, ceiling)?;
            (self.planner, self.plans_left) = (planner, 2 * MIN_PLANS);
            match drafted {
                Ok((size, draft)) => self.confirm(size, draft, ceiling)?,
                failed => failed,
            }
        } else {
            match self.bisect(least, ceiling)? {
                Ok((size, answer)) => Ok((size, self.gentler(size, &answer)?.unwrap_or(answer))),
                failed => failed,
            }
        };
        let brokers = |size: i64| text::count(self.ladder.brokers() + size, "broker");
        Ok(found.or_else(|(failed, why)| {
            as_it_is.map(|answer| (0, answer)).ok_or_else(|| {
                format!(
                    "No size was found that does, though counting allows {}. With {}, {why}.",
                    brokers(least),
                    brokers(failed)
                )
            })
        }))
    }

    /// Searches from `size` up to just below `ceiling`.
    fn bisect(&mut self, mut size: i64, mut ceiling: i64) -> Result<Found<P>> {
        let (mut best, mut failed, mut why) = (None, size - 1, String::new());
        // Where the cluster does as it is, there is an answer already.
        let mut last_tries = if ceiling > 0 { LAST_TRIES } else { 0 };
        while self.plans_left > 0 && size < ceiling {
            let mut guess = None;
            match self.try_size(size)? {
                Ok(answer) => (best, ceiling) = (Some((size, answer)), size),
                Err(Failure { mut overshoot, limit, cause }) => {
                    (failed, why) = (size, cause);
                    // An answer that is a little high is worth more than none.
                    if self.plans_left == 0 && best.is_none() && limit.is_some() && last_tries > 0 {
                        (self.plans_left, last_tries) = (1, last_tries - 1);
                        overshoot *= LAST_TRY_MARGIN;
                    }
                    let wanted = self.tightness(size, |_| true) / overshoot;
                    let twice = size + self.ladder.brokers() + size.max(0);
                    guess = (size + 1..ceiling.min(twice + 1))
                        .find(|&more| self.tightness(more, |_| true) <= wanted);
                }
            }
            let halfway = (failed + ceiling + 1).div_euclid(2);
            size = guess.unwrap_or(halfway.min(failed + self.ladder.brokers()));
        }
        Ok(best.ok_or((failed, why)))
    }

    /// Makes the full plan for a size whose draft does, and goes on to larger sizes if that does not.
    fn confirm(&mut self, size: i64, draft: Answer<P>, ceiling: i64) -> Result<Found<P>> {
        if let Some(answer) = self.gentler(size, &draft)? {
            return Ok(Ok((size, answer)));
        }
        let request = self.request.with(|spec| {
            spec.rebalance = true;
            spec.goals.clone_from(&draft.request.goals);
            spec.load_tolerance = draft.request.load_tolerance;
            spec.disk_tolerance = draft.request.disk_tolerance;
        });
        match self.try_request(size, request)? {
            Ok(answer) => Ok(Ok((size, answer))),
            Err(failure) if self.plans_left == 0 || size + 1 == ceiling => {
                Ok(Err((size, failure.cause)))
            }
            Err(_) => self.bisect(size + 1, ceiling),
        }
    }

    /// A drain alone, or a rebalance with the usual goals and bands, changes less, if it does.
    fn gentler(&mut self, size: i64, answer: &Answer<P>) -> Result<Option<Answer<P>>> {
        let RequestSpec { goals, load_tolerance, disk_tolerance, .. }: &RequestSpec =
            &answer.request;
        let is_usual =
            size >= 0 && goals.is_empty() && load_tolerance.or(*disk_tolerance).is_none();
        if is_usual || self.plans_left == 0 {
            return Ok(None);
        }
        let usual = self.request.with(|spec| {
            spec.goals = Vec::new();
            spec.rebalance = size >= 0;
        });
        Ok(self.try_request(size, usual)?.ok())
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
    /// ended over a limit, its band is the narrowest, which costs copies and saves brokers.
    fn try_size(&mut self, size: i64) -> Result<Result<Answer<P>, Failure>> {
        let is_network = |limit: Limit| matches!(limit, Limit::Ingress | Limit::Egress);
        let slack = (50.0 * (1.0 / self.tightness(size, is_network) - 1.0)).floor();
        let bands = |exceeded: &[Limit]| {
            let network = if exceeded.iter().copied().any(is_network) { 0.0 } else { slack };
            let disk = if exceeded.contains(&Limit::Disk) { 0.0 } else { TOLERANCES.1 };
            [network, disk].map(|percent| {
                (percent < TOLERANCES.1).then_some(Fraction(percent.max(TOLERANCES.0) / 100.0))
            })
        };
        let tried @ [load_tolerance, disk_tolerance] = bands(&self.exceeded);
        let request = self.request.with(|spec| {
            spec.rebalance = true;
            spec.load_tolerance = load_tolerance;
            spec.disk_tolerance = disk_tolerance;
        });
        let outcome = self.try_request(size, request)?;
        self.exceeded.extend(outcome.as_ref().err().and_then(|failure| failure.limit));
        match bands(&self.exceeded) != tried && self.plans_left >= MIN_PLANS {
            true => self.try_size(size),
            false => Ok(outcome),
        }
    }

    fn try_request(&mut self, size: i64, request: Request) -> Result<Result<Answer<P>, Failure>> {
        self.plans_left = self.plans_left.saturating_sub(1);
        let (mut cluster, (added, removed)) = (self.cluster.clone(), self.ladder.brokers_of(size));
        let request = request.with(|spec| {
            add_brokers(&mut cluster, spec, &added);
            spec.remove_broker.extend(&removed);
        });
        let planned = match try_plan(&cluster, &request, self.planner)? {
            Ok(plan) => plan,
            Err(refusal) => return Ok(Err(Failure::without_measure(refusal.to_string()))),
        };
        let plan = planned.as_ref();
        let measuring = self.limits.with(|spec| spec.remove_broker = request.remove_broker.clone());
        let objective = Objective::of(&cluster, &measuring, &plan.after);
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
            Failure::without_measure(format!("the plan cannot place {names}. {cause}"))
        } else if peak > 1.0 {
            let share = Fraction(peak);
            let is_volume = limit == Limit::Disk && cluster.has_dirs_to_choose();
            let place = if is_volume { "a volume" } else { "a broker" };
            let cause = format!(
                "the best plan found takes {place} to {share} of its limit on {}",
                limit.label()
            );
            Failure { overshoot: peak, limit: Some(limit), cause }
        } else if let Some(unmet) = plan.unmet.first() {
            let cause =
                format!("the best plan found falls short. {}", unmet.cause.trim_end_matches('.'));
            Failure { overshoot: 1.0, limit: None, cause }
        } else if racks.is_some_and(|racks| {
            racks.value > 0 && !(racks.proven && request.rebalance && racks.value <= racks.before)
        }) {
            Failure::without_measure("the best plan found gives up rack coverage".into())
        } else {
            return Ok(Ok(Answer { added, removed, cluster, request, plan: Some(planned), usage }));
        };
        Ok(Err(failure))
    }

    /// Whether one broker fewer than `size` is shown not to do, and why.
    pub fn one_fewer(&mut self, demand: &Demand, size: i64) -> (bool, String) {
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
