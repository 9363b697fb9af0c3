//! Finds the fewest brokers that keep within every known limit, after a growth and a loss.
//!
//! **Method.** The [search](super::search) plans sizes and measures each plan. A plan is for today's
//! data, so it is the one that an operator would run, and its loads are then scaled by the growth.
//!
//! **Example.** Six brokers on three racks each send 60 MB/s of 100. Without a rack, four would send
//! 80. After 30% growth that is 104, so counting asks for more, and the plan shows how many.
//!
//! **Weak spots.** A lost broker's largest partition lands whole on one survivor, so where the network
//! is tight the answer can be above the count. A change never both adds and removes brokers.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{
    Answer, Limit, Planners, Question, Usage, candidates::SizeCandidates, demand::Demand, disks,
    search::Search, trial::Trials,
};
use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster, Replicas},
        dir_plan::DirPlan,
        goal::Goal,
        request::Request,
        units::Fraction,
    },
    objective::Objective,
    plan::Plan,
    planner::refuse_unknown_racks,
};

pub struct Sizing<P> {
    /// Each known limit, as the cluster is.
    pub today: Vec<Usage>,
    /// The other limits, each with what the input lacks.
    pub unknown: Vec<(Limit, String)>,
    /// Brokers that are not live, which the answer does without.
    pub absent: Vec<BrokerId>,
    /// Why the answer removes no broker, as a sentence: the load may be understated, or replicas are down.
    pub doubt: Option<&'static str>,
    /// The error says why no size was found.
    pub answer: Result<Answer<P>, String>,
    /// Whether one broker fewer than the answer is shown not to do.
    pub is_proven: bool,
    /// Why it does not, or why that is unproven, as a clause.
    pub one_fewer: String,
}

pub fn size<P: AsRef<Plan>>(
    cluster: &Cluster,
    request: &Request,
    asked: Question,
    planners: Planners<P>,
) -> Result<Sizing<P>> {
    let absent = cluster.brokers.iter().filter(|broker| broker.state != BrokerState::Live);
    let absent = absent.map(|broker| broker.id).collect_vec();
    // Naming the goals makes even a short sample of rates count.
    let measuring = request.with(|spec| spec.goals = Goal::default_ranks(true));
    let sizing = measuring.with(|spec| spec.remove_broker = absent.clone());
    refuse_unknown_racks(cluster, &sizing)?;
    if absent.len() == cluster.brokers.len() {
        bail!("no broker is live, so there is nothing to size");
    }
    disks::refuse_gaps(cluster)?;
    let today = cluster.assignment();
    let now = Objective::of(cluster, &measuring, &today);
    let (known, unknown) = known_limits(cluster, request, &now)?;
    let usage = Usage::all(cluster, request, &now, (&today, &DirPlan::default()), &known, asked);

    let wanted = |(p, list): (_, &Replicas)| request.replicas_wanted(cluster.topic_of(p), list);
    let rfs = cluster.partitions.iter().zip(&today).map(wanted).collect_vec();
    let objective = Objective::new(cluster, &sizing, rfs.iter().copied());
    let held = super::shrink::holdings(cluster, &today).into_iter().map(|(bytes, n)| bytes + n);
    let held = held.collect_vec();
    let ungrown = Question { growth: Fraction(0.0), ..asked };
    let [demand, demand_today] =
        [asked, ungrown].map(|q| Demand::new(cluster, &objective, &rfs, q));
    let [candidates, without_growth] = [(&demand, asked), (&demand_today, ungrown)]
        .map(|(demand, asked)| SizeCandidates::new(cluster, request, demand, &known, &held, asked));

    // With the goals named, a plan may reorder every partition's followers, pins no hot spot, and
    // weighs no gain against its cost.
    let request = sizing.with(|spec| spec.goals.clone_from(&objective.goals));
    let doubt = doubt(cluster, &known);
    let removable = if doubt.is_some() { 0 } else { candidates.removable() };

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
    let trials = Trials { cluster, limits: &measuring, known, asked };
    let as_it_is = does_today.then(|| Answer {
        trial: trials.prepare(Default::default(), measuring.clone()),
        plan: None,
        usage: usage.clone(),
    });
    let mut search = Search {
        trials,
        candidates,
        without_growth,
        request,
        planners,
        removable,
        as_it_is,
        tried: Vec::new(),
    };
    let (answer, is_proven, one_fewer) = match search.run(&demand)? {
        Ok((size, answer)) => {
            let (is_proven, one_fewer) = match (search.one_fewer(&demand, size), doubt) {
                ((false, _), Some(_)) if size == 0 => {
                    (false, "the input leaves that in doubt, so no broker is let go".into())
                }
                (verdict, _) => verdict,
            };
            (Ok(answer), is_proven, one_fewer)
        }
        Err(why) => (Err(why), false, String::new()),
    };
    Ok(Sizing { today: usage, unknown, absent, doubt, answer, is_proven, one_fewer })
}

fn doubt(cluster: &Cluster, known: &[Limit]) -> Option<&'static str> {
    let mut replicas = cluster.partitions.iter().flat_map(|partition| &partition.replicas);
    let lacks_sizes = || cluster.partitions.iter().any(|partition| partition.size_bytes.is_none());
    if cluster.partial {
        Some("The input shows only part of the cluster.")
    } else if known.contains(&Limit::Disk) && lacks_sizes() {
        Some("The sizes of some partitions are guesses.")
    } else if cluster.has_sampled_rates() && known.contains(&Limit::Ingress) {
        Some("The rates come from a short sample, which may be far from the peak.")
    } else if replicas.any(|&id| !cluster.is_up(id)) {
        Some("Some replicas are down, so no running broker is let go.")
    } else {
        None
    }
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
