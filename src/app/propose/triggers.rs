//! When a cluster is bad enough, and a plan good enough, to be worth a proposal.

use crate::{
    formats::config::{Threshold, Triggers},
    model::{
        cluster::{BrokerId, Cluster, Replicas},
        goal::Goal,
        request::Request,
        resource::Resource,
        units::{Bytes, Fraction},
        warning::Warning,
    },
    report::{
        breaches, format,
        stats::{Audit, Leadership},
    },
};

/// Sizes drift, so a fresh plan is nearly always a little better than the open proposal. A fresh
/// plan replaces the proposal only if it removes this much more of today's excess.
const WORTH_REPLACING: f64 = 0.10;

/// A proposal's tolerance, as a fraction of its trigger's threshold.
const AIM: f64 = 0.5;

/// One trigger's view of one assignment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    subject: Subject,
    pub fires: bool,
    /// How much has to change: partitions, leaders, replicas or bytes.
    excess: u64,
}

#[derive(Clone, Copy, Debug)]
enum Subject {
    Request,
    Racks,
    Fill,
    Skew { goal: Goal, skew: Fraction, furthest: Option<BrokerId> },
}

/// One reading for each trigger that applies, in the same order for every assignment.
pub fn read(
    triggers: &Triggers,
    cluster: &Cluster,
    request: &Request,
    assignment: &[Replicas],
    audit: &Audit,
) -> Vec<Reading> {
    let count = |subject, excess| Reading { subject, fires: excess > 0, excess };
    let mut readings = vec![count(Subject::Request, unmet(cluster, request, assignment, audit))];
    if triggers.rack_violations != Some(false)
        && request.pursues(Goal::Racks)
        && !request.ignore_racks
    {
        let violations = audit.coverage.as_ref().map(|coverage| coverage.violations.count);
        readings.extend(violations.map(|violations| count(Subject::Racks, violations)));
    }
    let above_limit = audit.balance.above_fill_limit.filter(|_| request.pursues(Goal::Fill));
    readings.extend(above_limit.map(|bytes| count(Subject::Fill, bytes.0)));
    for goal in Goal::balancing() {
        let Some(threshold) = threshold(triggers, goal) else { continue };
        let spread = audit.balance.spread(goal).filter(|_| request.pursues(goal));
        readings.extend(spread.map(|spread| Reading {
            subject: Subject::Skew { goal, skew: spread.skew, furthest: spread.furthest },
            fires: spread.skew > threshold,
            excess: spread.excess,
        }));
    }
    readings
}

/// Whether going from `today` to `after` answers a trigger. Every partition repaired counts;
/// the least gain is for skew.
pub fn is_answered(triggers: &Triggers, today: &Reading, after: &Reading) -> bool {
    let gain = today.excess.saturating_sub(after.excess) as f64;
    let min_gain = match today.subject {
        Subject::Skew { .. } => triggers.least_gain.0 * today.excess as f64,
        Subject::Request | Subject::Racks | Subject::Fill => 0.0,
    };
    // 10% of 30 is a hair above 3 in binary.
    today.fires && gain > 0.0 && gain >= min_gain - 1e-9
}

/// A warning for each trigger that the config sets and that this input could never fire.
pub fn unchecked(triggers: &Triggers, audit: &Audit) -> Vec<Warning> {
    let unknown = Resource::all().filter(|&resource| {
        let is_set = matches!(triggers.skews.get(&Goal::Load(resource)), Some(Threshold::Above(_)));
        is_set && audit.balance.resources[resource].is_none()
    });
    let unknown = unknown.map(|resource| {
        let key = Triggers::skew_key(Goal::Load(resource));
        Warning::TriggerUnchecked { key, needs: resource.row().needs }
    });
    let racks = triggers.rack_violations == Some(true) && audit.coverage.is_none();
    let racks = racks.then_some(Warning::RackTriggerUnchecked);
    unknown.chain(racks).collect()
}

/// The request with narrower tolerances. A plan stops at the edge of its band, so with the
/// trigger's own band the next day's drift would trigger another proposal.
pub fn aim(triggers: &Triggers, request: &Request) -> Request {
    let narrowed = |goal, tolerance: Fraction| match threshold(triggers, goal) {
        Some(threshold) => tolerance.0.min(AIM * tolerance.0.max(threshold.0)),
        None => tolerance.0,
    };
    let counts = request.tolerance.unwrap_or_default();
    let counts = narrowed(Goal::Leaders, counts).min(narrowed(Goal::Replicas, counts));
    let mut aim = request.with(|spec| spec.tolerance = Some(Fraction(counts)));
    for resource in Resource::all() {
        // Several resources may share one tolerance.
        let own = narrowed(Goal::Load(resource), request.tolerance_of(resource));
        let narrowest = Fraction(own.min(aim.tolerance_of(resource).0));
        aim = aim.with_tolerance_of(resource, narrowest);
    }
    aim
}

/// The reason for elections, if the actual leaders are far enough from the preferred ones.
pub fn elections(triggers: &Triggers, cluster: &Cluster, request: &Request) -> Option<String> {
    let threshold =
        threshold(triggers, Goal::Leaders).filter(|_| request.pursues(Goal::Leaders))?;
    let Leadership { awaiting_election, skew, .. } = Leadership::of(cluster)?;
    (skew > threshold && Some(skew) > request.tolerance).then(|| {
        let partitions = format::count(awaiting_election.count, "partition");
        format!("Not led by the preferred leader: {partitions}.")
    })
}

/// The skew above which this goal's trigger fires. `None` if the trigger is off.
fn threshold(triggers: &Triggers, goal: Goal) -> Option<Fraction> {
    match triggers.skews.get(&goal) {
        None => Some(Fraction(0.0)),
        Some(Threshold::Above(threshold)) => Some(*threshold),
        Some(Threshold::Off) => None,
    }
}

/// Whether the plan that is `waiting` still helps, and the `fresh` one is not clearly better.
pub fn is_good_enough(today: &[Reading], waiting: &[Reading], fresh: &[Reading]) -> bool {
    let all = || itertools::izip!(today, waiting, fresh);
    let helps = all().any(|(today, waiting, _)| today.fires && waiting.excess < today.excess);
    let is_beaten = all().any(|(today, waiting, fresh)| {
        let lead = waiting.excess.saturating_sub(fresh.excess) as f64;
        waiting.fires && lead > WORTH_REPLACING * today.excess as f64
    });
    helps && !is_beaten
}

impl Reading {
    /// What is wrong, and what a plan that leads to `after` leaves wrong.
    pub fn sentence(&self, after: &Self) -> String {
        let partitions = |what| {
            let (now, left) =
                (format::count(self.excess, "partition"), format::number(after.excess));
            format!("{what}: {now} now, {left} after the plan.")
        };
        match (self.subject, after.subject) {
            (Subject::Skew { goal, skew, furthest }, Subject::Skew { skew: left, .. }) => {
                let load = match goal {
                    Goal::Leaders => "Leader".into(),
                    Goal::Replicas => "Replica".into(),
                    goal => format::capital(&goal.to_string()),
                };
                let broker = furthest.map_or(String::new(), |id| format!(" on broker {id}"));
                let left = match after.excess {
                    0 => "within the tolerance".into(),
                    _ => format::share(left),
                };
                format!("{load} skew: {}{broker} now, {left} after the plan.", format::share(skew))
            }
            (Subject::Fill, _) => {
                let (now, left) = (Bytes(self.excess), Bytes(after.excess));
                format!("Above the disk fill limit: {now} now, {left} after the plan.")
            }
            (Subject::Racks, _) => partitions("Rack violations"),
            _ => partitions("Not yet as requested"),
        }
    }
}

/// How many partitions have yet to change for the request or the policy.
fn unmet(cluster: &Cluster, request: &Request, assignment: &[Replicas], audit: &Audit) -> u64 {
    let demoted: Vec<_> =
        cluster.brokers.iter().filter(|b| request.demotes(b)).map(|b| b.id).collect();
    let unmet = cluster.partitions.iter().zip(assignment).filter(|(partition, list)| {
        let topic = cluster.topic_of(partition);
        topic.replication_factor.is_some_and(|rf| usize::from(rf) != list.len())
            || demoted.contains(&list[0])
            || request.leaving().any(|id| list.contains(&id))
            || topic.pool.as_ref().is_some_and(|pool| {
                !pool.leaders.contains(&list[0]) || list.iter().any(|id| !pool.holders.contains(id))
            })
    });
    let surplus = |cap| breaches::above_cap(audit, cap).map(|(_, n)| n - u64::from(cap)).sum();
    unmet.count() as u64 + request.replica_cap().map_or(0, surplus)
}
