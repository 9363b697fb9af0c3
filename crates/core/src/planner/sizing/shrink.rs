//! Chooses which brokers to empty.
//!
//! **Goal.** Zones and then racks as equal in brokers as can be, then the fewest bytes, among the
//! choices that can be drained with no loss of rack coverage. A voter of the controller quorum is
//! never chosen, since it could not be stopped.
//!
//! **Method.** A drain copies exactly what its brokers hold, so the best choice is found greedily:
//! take the emptiest broker of the largest rack, again and again. If counting or its plan shows that
//! a choice will not do, the choices that avoid the brokers to blame are queued, and the best of
//! those is next (Lawler's method for the k best solutions).
//!
//! **Example.** To take two from racks of 4, 3 and 3 brokers, the first is the emptiest of the four,
//! and the second the emptiest of all that are left.
//!
//! **Weak spots.** With `--rebalance` or a new RF the plan copies other things too, which the choice
//! does not weigh. Only so many plans are tried.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Limit, Planner, Question, Survive,
    demand::{Demand, Kind, Need, Supply},
    unless_faulty,
};
use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster, Replicas},
        goal::Goal,
        request::Request,
        units::{Bytes, Fraction},
    },
    objective::Objective,
    plan::{Change, Plan},
    planner::refuse_unknown_racks,
    text,
};

/// A drain is quick to plan, so many may be tried.
const PARTITIONS_PLANNED: usize = 200_000;
const PLANS: (usize, usize) = (3, 40);
/// Brokers looked at in all greedy choices after the first.
const WORK: usize = 20_000_000;

/// What `--shrink` chose.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Shrink {
    pub brokers: Vec<BrokerId>,
    /// Why these, as whole sentences. Its wording may change.
    pub reason: String,
}

/// Chooses `count` brokers beside those that `request` removes, and plans to empty them all.
pub fn shrink<P: AsRef<Plan>>(
    cluster: &Cluster,
    request: &Request,
    count: usize,
    planner: Planner<P>,
) -> Result<(Shrink, P)> {
    refuse_unknown_racks(cluster, request)?;
    let today = cluster.assignment();
    let wanted = |(p, list): (_, &Replicas)| request.replicas_wanted(cluster.topic_of(p), list);
    let rfs = cluster.partitions.iter().zip(&today).map(wanted).collect_vec();
    let objective = Objective::new(cluster, request, rfs.iter().copied());
    let asked = Question { growth: Fraction(0.0), survive: Survive::None };
    let demand = Demand::new(cluster, &objective, &rfs, asked);
    let mut chooser = Chooser::new(cluster, request, &demand, holdings(cluster, &today), count)?;
    chooser.refuse_too_few(rfs.iter().copied().max().unwrap_or(1))?;

    let mut found = chooser.search(true, planner)?;
    // Counting asks for the best coverage, and a cluster that lacks it today may still lose none.
    if found.is_none() && chooser.fallback.is_none() {
        chooser.plans_left = chooser.plans_left.max(1);
        found = chooser.search(false, planner)?;
    }
    let is_clean = found.is_some();
    let Some((chosen, plan)) = found.or(chooser.fallback.take()) else {
        let (ids, why) =
            chooser.obstacle.ok_or_else(|| anyhow!("no choice of brokers was found"))?;
        bail!(
            "no choice of {} was found that can be emptied. Without {}, {why}. Shrink by fewer; rackplan \
             capacity --survive none says how many can go",
            text::count(count, "broker"),
            text::list(ids)
        );
    };
    let shrink =
        Shrink { brokers: chooser.ids(&chosen), reason: chooser.reason(&chosen, is_clean) };
    Ok((shrink, plan))
}

/// By broker position: the bytes that emptying it would copy, and the replicas.
pub(super) fn holdings(cluster: &Cluster, today: &[Replicas]) -> Vec<(u64, u64)> {
    let (positions, sizes) = (cluster.broker_positions(), cluster.sizes().unwrap_or_default());
    let mut held = vec![(0, 0); cluster.brokers.len()];
    for (index, list) in today.iter().enumerate() {
        for &id in list {
            let (bytes, replicas) = &mut held[positions.of(id)];
            (*bytes, *replicas) = (*bytes + sizes.get(index).unwrap_or(&0), *replicas + 1);
        }
    }
    held
}

/// The sums of the squares of zones' and racks' sizes, the bytes, and the replicas. Lower is better.
type Cost = (usize, usize, u64, u64);

/// The choices that have every broker of `taken` and none of `spared`. Both hold positions.
#[derive(Clone, Default)]
struct Choices {
    taken: Vec<usize>,
    spared: Vec<usize>,
}

struct Chooser<'a, P> {
    cluster: &'a Cluster,
    request: &'a Request,
    demand: &'a Demand<'a>,
    held: Vec<(u64, u64)>,
    count: usize,
    /// The positions of the brokers that may be chosen.
    candidates: Vec<usize>,
    plans_left: usize,
    /// The first choice that would not do, and why, as a clause.
    obstacle: Option<(Vec<BrokerId>, String)>,
    /// The first choice that got a plan, though one that leaves something to be desired.
    fallback: Option<(Vec<usize>, P)>,
}

impl<'a, P: AsRef<Plan>> Chooser<'a, P> {
    fn new(
        cluster: &'a Cluster,
        request: &'a Request,
        demand: &'a Demand<'a>,
        held: Vec<(u64, u64)>,
        count: usize,
    ) -> Result<Self> {
        let brokers =
            || cluster.brokers.iter().enumerate().filter(|(_, b)| !request.is_leaving(b.id));
        let unusable = brokers().filter(|(at, b)| b.state != BrokerState::Live && held[*at].1 > 0);
        let unusable = unusable.map(|(_, broker)| broker.id).join(",");
        ensure!(
            unusable.is_empty(),
            "--shrink chooses among live brokers, and partitions on one that is down or cordoned cannot \
             move. Bring it back, or add --remove-broker {unusable} and shrink by that many fewer"
        );
        let is_wanted = |id: BrokerId| {
            request.only_to.contains(&id)
                || request.move_to.contains(&id)
                || request.add_broker.iter().any(|new| new.broker == id)
                || request.replace_broker.iter().any(|pair| pair.value == id)
        };
        let candidates = brokers()
            .filter(|(_, b)| b.state.is_up() && !is_wanted(b.id) && !cluster.is_voter(b.id));
        let (candidates, plans_left) = (
            candidates.map(|(at, _)| at).collect(),
            (PARTITIONS_PLANNED / cluster.partitions.len().max(1)).clamp(PLANS.0, PLANS.1),
        );
        Ok(Self {
            cluster,
            request,
            demand,
            held,
            count,
            candidates,
            plans_left,
            obstacle: None,
            fallback: None,
        })
    }

    fn refuse_too_few(&self, rf: usize) -> Result<()> {
        let (count, brokers) =
            (self.count, self.demand.objective.topology.rack_sizes.iter().sum::<usize>());
        let spare = brokers.saturating_sub(rf);
        let fewer =
            if spare > 0 { format!("Shrink by at most {spare}") } else { "Keep them all".into() };
        ensure!(
            count <= spare,
            "--shrink {count} would leave {} of {}, but the replication factor is up to {rf}. {fewer}{}",
            brokers.saturating_sub(count),
            text::count(brokers, "broker"),
            if count < brokers { ", or lower it with --replication-factor" } else { "" }
        );
        let voters = self.voters();
        ensure!(
            count <= self.candidates.len() || voters.is_empty(),
            "--shrink {count} has only {} to choose from, since the controller quorum needs its \
             voters ({}). Shrink by fewer, or take a voter out of the quorum first",
            text::count(self.candidates.len(), "broker"),
            text::list(voters)
        );
        ensure!(
            count <= self.candidates.len(),
            "--shrink {count} has only {} to choose from, since other flags name the rest as receivers",
            text::count(self.candidates.len(), "broker")
        );
        Ok(())
    }

    /// The voters of the controller quorum among the brokers that stay.
    fn voters(&self) -> Vec<BrokerId> {
        let ids = self.cluster.brokers.iter().map(|broker| broker.id);
        ids.filter(|&id| self.cluster.is_voter(id) && !self.request.is_leaving(id)).collect()
    }

    fn ids(&self, chosen: &[usize]) -> Vec<BrokerId> {
        chosen.iter().sorted().map(|&at| self.cluster.brokers[at].id).collect()
    }

    /// The choice that leaves racks most equal and is least by `order`, with its cost.
    fn best<K: Ord>(
        &self,
        among: &Choices,
        order: impl Fn(usize) -> K,
    ) -> Option<(Cost, Vec<usize>)> {
        let topology = &self.demand.objective.topology;
        let (mut racks, mut zones) = (topology.rack_sizes.clone(), vec![0; topology.zones()]);
        racks.iter().zip(&topology.zone_of).for_each(|(size, &zone)| zones[zone] += size);
        let is_open = |at: &usize| !among.taken.contains(at) && !among.spared.contains(at);
        let (mut open, mut chosen) =
            (self.candidates.iter().copied().filter(is_open).collect_vec(), Vec::new());
        for nth in 0..self.count {
            let key = |&at: &usize| {
                (
                    Reverse((zones[topology.zone_of_broker(at)], racks[topology.rack_of[at]])),
                    order(at),
                )
            };
            let next = match among.taken.get(nth) {
                Some(&taken) => taken,
                None => open.swap_remove(open.iter().position_min_by_key(key)?),
            };
            zones[topology.zone_of_broker(next)] -= 1;
            racks[topology.rack_of[next]] -= 1;
            chosen.push(next);
        }
        let squares = |sizes: &[usize]| sizes.iter().map(|size| size * size).sum();
        let (bytes, replicas) = chosen
            .iter()
            .fold((0, 0), |sum, &at| (sum.0 + self.held[at].0, sum.1 + self.held[at].1));
        Some(((squares(&zones), squares(&racks), bytes, replicas), chosen))
    }

    /// Of equals, the highest id goes, as it would from a StatefulSet.
    fn cheapest(&self, among: &Choices) -> Option<(Cost, Vec<usize>)> {
        self.best(among, |at| (self.held[at], Reverse(at)))
    }

    /// The best choice that can be drained with no loss of coverage. With `counts_coverage`, none is
    /// planned that has no room for the best coverage.
    fn search(
        &mut self,
        counts_coverage: bool,
        planner: Planner<P>,
    ) -> Result<Option<(Vec<usize>, P)>> {
        let mut queue = BTreeMap::new();
        queue.extend(self.cheapest(&Choices::default()).map(|best| (best, Choices::default())));
        let mut work = 0;
        while let Some(((_, chosen), mut among)) = queue.pop_first().filter(|_| self.plans_left > 0)
        {
            let blamed = match self.shortage(&chosen, counts_coverage) {
                Some(need) => self.blame(&chosen, need),
                None => match self.drain(&chosen, planner)? {
                    Ok(plan) => return Ok(Some((chosen, plan))),
                    Err(blamed) => blamed,
                },
            };
            for broker in blamed.into_iter().filter(|at| !among.taken.contains(at)).collect_vec() {
                work += self.count * self.candidates.len() + 1000;
                if work > WORK {
                    return Ok(None);
                }
                let mut sparing = among.clone();
                sparing.spared.push(broker);
                queue.extend(self.cheapest(&sparing).map(|best| (best, sparing)));
                among.taken.push(broker);
            }
        }
        Ok(None)
    }

    /// What counting has against a choice. A plan keeps to disks and the replica cap, but not networks.
    fn shortage(&self, chosen: &[usize], counts_coverage: bool) -> Option<Need> {
        let staying = self.demand.objective.staying.iter().positions(|&stays| stays);
        let supply = staying.filter(|at| !chosen.contains(at)).map(|like| {
            let (broker, (bytes, replicas)) = (&self.cluster.brokers[like], self.held[like]);
            let room = Limit::ALL.map(|limit| {
                let room = match limit {
                    Limit::Disk => self.request.disk_limit(broker).map(|most| most.max(bytes)),
                    Limit::Replicas => {
                        limit.of(broker, self.request).map(|most| most.max(replicas))
                    }
                    Limit::Ingress | Limit::Egress => None,
                };
                room.map_or(f64::INFINITY, |room| room as f64)
            });
            Supply { like, count: 1, room, largest: room }
        });
        let counts = |need: &Need| {
            counts_coverage
                || !matches!(
                    need.kind,
                    Kind::Coverage | Kind::InZone(..) | Kind::Partition(_, Some(_))
                )
        };
        self.demand.needs(&supply.collect_vec()).into_iter().filter(Need::is_short).find(counts)
    }

    /// The chosen brokers that cause a shortage. Any choice with all of them has it too.
    fn blame(&mut self, chosen: &[usize], need: Need) -> Vec<usize> {
        let (ids, demand) = (self.ids(chosen), self.demand);
        self.obstacle.get_or_insert_with(|| (ids, demand.explain(need)));
        chosen.iter().copied().filter(|&at| demand.is_among(need.class, at)).collect()
    }

    /// The plan, or the brokers to blame for its faults.
    fn drain(&mut self, chosen: &[usize], planner: Planner<P>) -> Result<Result<P, Vec<usize>>> {
        self.plans_left -= 1;
        let ids = self.ids(chosen);
        let request = self.request.with(|spec| spec.remove_broker.extend(&ids));
        let planned = match unless_faulty(planner(self.cluster, &request))? {
            Ok(plan) => plan,
            Err(refusal) => {
                // A search that finds no room runs to its limits, so few such can be afforded.
                self.plans_left = self.plans_left.div_ceil(2);
                self.obstacle.get_or_insert((ids, refusal.to_string()));
                return Ok(Err(chosen.to_vec()));
            }
        };
        let plan = planned.as_ref();
        let stuck = plan.after.iter().flatten().find(|id| ids.binary_search(id).is_ok());
        // One partition's gain does not make up for another's loss.
        let spread = |list: &[BrokerId]| {
            plan.objective
                .topology
                .known_spread(list.iter().filter_map(|&id| self.cluster.broker_index(id)))
        };
        let narrows = |change: &Change| {
            let before = self.cluster.partitions[change.partition].target();
            let both = spread(&before).zip(spread(&plan.after[change.partition]));
            both.is_some_and(|(was, is)| is.replicas == was.replicas && is.is_narrower_than(was))
        };
        let loses_coverage = plan.changes.iter().any(narrows)
            || plan.goals.iter().any(|g| g.name == Goal::Racks && g.value > g.before);
        let (why, blamed) = match stuck {
            Some(&id) => (
                format!("broker {id} would keep replicas that cannot move"),
                Vec::from_iter(self.cluster.broker_index(id)),
            ),
            None if loses_coverage => {
                ("partitions would lose rack coverage".into(), chosen.to_vec())
            }
            None => return Ok(Ok(planned)),
        };
        self.obstacle.get_or_insert((ids, why));
        self.fallback.get_or_insert((chosen.to_vec(), planned));
        Ok(Err(blamed))
    }

    fn reason(&self, chosen: &[usize], is_clean: bool) -> String {
        let topology = &self.demand.objective.topology;
        let amount = |chosen: &[usize]| {
            let held = || chosen.iter().map(|&at| self.held[at]);
            match self.cluster.has_sizes() {
                true => Bytes(held().map(|held| held.0).sum()).to_string(),
                false => text::count(held().map(|held| held.1).sum::<u64>(), "replica"),
            }
        };
        let mut racks = topology.rack_sizes.clone();
        chosen.iter().for_each(|&at| racks[topology.rack_of[at]] -= 1);
        let used =
            topology.rack_sizes.iter().zip(racks).filter(|(was, _)| **was > 0).map(|(_, is)| is);
        let leaves = match used.collect_vec()[..] {
            [] | [_] => String::new(),
            ref sizes if sizes.iter().all_equal() => {
                format!(" leaves {} in each rack, and", text::count(sizes[0], "broker"))
            }
            ref sizes => format!(" leaves racks of {} brokers, and", text::list(sizes)),
        };
        let facts = format!("This choice{leaves} has {} to move.", amount(chosen));
        let fullest = self.best(&Choices::default(), |at| Reverse(self.held[at]));
        let most =
            fullest.map(|(_, fullest)| amount(&fullest)).filter(|most| *most != amount(chosen));
        let most = most.map_or(String::new(), |most| format!("; the worst has {most}"));
        let reason = match &self.obstacle {
            _ if !is_clean => {
                format!("{facts} No choice was found that drains fully and keeps rack coverage.")
            }
            Some((ids, why)) if *ids != self.ids(chosen) => {
                format!(
                    "{facts} It is the best that can be drained: without {}, {why}.",
                    text::list(ids)
                )
            }
            _ if leaves.is_empty() => format!("{facts} No choice has less{most}."),
            _ => format!("{facts} No choice with racks as equal has less{most}."),
        };
        match self.voters() {
            voters if voters.is_empty() => reason,
            voters => format!(
                "{reason} The voters of the controller quorum ({}) were not considered.",
                text::list(voters)
            ),
        }
    }
}
