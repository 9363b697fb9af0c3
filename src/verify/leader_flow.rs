//! The dual value of a leader flow's certificate.
//!
//! In each tier, every partition takes the leader that pays least in the goal plus its potential,
//! and every broker, and every topic on a broker, takes the count that costs least less what it is
//! paid. If that sum equals the goal's cap, every plan within the caps makes those same choices
//! (complementary slackness), so the next tier considers only them.

use super::caps::{Caps, minimise, squared};
use crate::{
    model::goal::Goal,
    objective::{Band, Role},
    problem::{Broker, LeaderTier, List, Problem},
};

const ANY_COUNT: Band = Band { low: 0, high: i64::MAX };

/// By partition: those of its brokers that may lead it.
pub fn holders(problem: &Problem) -> Vec<List> {
    let electable = |p: usize| {
        problem.partitions[p].current.iter().copied().filter(move |&b| problem.may_lead(p, b))
    };
    problem.all().map(|partition| electable(partition).collect()).collect()
}

/// The bound on `goal`, the last tier's, if the caps hold every plan to the earlier tiers' values.
pub fn bound(
    problem: &Problem,
    candidates: Vec<List>,
    tiers: &[LeaderTier],
    caps: &Caps,
    goal: Goal,
) -> Option<i128> {
    let mut choices = Choices {
        problem,
        candidates,
        brokers: vec![ANY_COUNT; problem.brokers()],
        topics: vec![Vec::new(); problem.topics.len()],
    };
    let (last, earlier) = tiers.split_last().filter(|(last, _)| last.goal == goal)?;
    for tier in earlier {
        (choices.dual(tier)? == caps.on(tier.goal)?).then_some(())?;
    }
    choices.dual(last)
}

/// What a plan within the caps so far can still choose.
struct Choices<'a> {
    problem: &'a Problem<'a>,
    /// By partition.
    candidates: Vec<List>,
    /// By broker: how many partitions it leads.
    brokers: Vec<Band>,
    /// By topic: the same for the brokers that have a potential for it, where a tier has narrowed it.
    topics: Vec<Vec<(Broker, Band)>>,
}

impl Choices<'_> {
    /// Also drops the choices that are not best. `None` if the tier is malformed.
    fn dual(&mut self, tier: &LeaderTier) -> Option<i128> {
        let problem = self.problem;
        let has_topics = tier.topic_potentials.len() == problem.topics.len();
        (tier.potentials.len() == problem.brokers() && (has_topics || tier.goal != Goal::Topics))
            .then_some(())?;
        let mut dual = 0;
        // What the candidates allow each broker: in all, and of the topic at hand.
        let mut possible = vec![Band::default(); problem.brokers()];
        let (mut in_topic, mut potentials) = (possible.clone(), vec![None; problem.brokers()]);
        let mut scratch = vec![0; problem.brokers()];
        for (topic, partitions) in problem.topics.iter().enumerate() {
            let own = if has_topics { tier.topic_potentials[topic].as_slice() } else { &[] };
            own.iter().try_for_each(|&(b, value)| {
                potentials.get_mut(usize::from(b)).map(|at| *at = Some(value))
            })?;
            for partition in partitions.clone() {
                let allowed = Band::new((self.candidates[partition].len() == 1).into(), 1);
                for broker in self.candidates[partition].iter().map(|&broker| usize::from(broker)) {
                    possible[broker] += allowed;
                    in_topic[broker] += if has_topics { allowed } else { Band::default() };
                }
                let potential = |broker: usize| {
                    if has_topics { potentials[broker] } else { Some(tier.potentials[broker]) }
                };
                dual += self.choose(tier.goal, partition, potential)?;
            }
            dual += self.topic_counts(tier, topic, own, &mut in_topic)?;
            own.iter().for_each(|&(broker, _)| potentials[usize::from(broker)] = None);
            if tier.goal == Goal::Topics {
                dual += self.fixed_cost(topic, &mut scratch);
            }
        }
        for (broker, range) in self.brokers.iter_mut().enumerate() {
            let band = problem.objective.leaders.bands[broker];
            let cost = |count: i64| {
                let goal = if tier.goal == Goal::Leaders {
                    squared(problem, broker, band, count)
                } else {
                    0
                };
                goal - i128::from(tier.potentials[broker]) * i128::from(count)
            };
            let (least, best) = minimise(overlap(*range, possible[broker])?, cost);
            (dual, *range) = (dual + least, best);
        }
        Some(dual)
    }

    /// The least that the partition can pay.
    fn choose(
        &mut self,
        goal: Goal,
        partition: usize,
        potential: impl Fn(usize) -> Option<i64>,
    ) -> Option<i128> {
        let (problem, constraints) = (self.problem, &self.problem.partitions[partition]);
        let paid = |leader: Broker| {
            let cost = match goal {
                Goal::Links => {
                    problem.links(&constraints.current, leader)
                        * problem.objective.link_cost(partition)
                }
                Goal::Elections => (leader != problem.today[partition][0]).into(),
                Goal::Leaders | Goal::Topics => 0,
                Goal::Racks | Goal::Fill | Goal::Load(_) | Goal::Replicas => return None,
                Goal::Piles | Goal::Moves | Goal::Copies | Goal::Failover => return None,
            };
            Some(i128::from(cost) + i128::from(potential(leader.into())?))
        };
        // `None` sorts first, so one candidate without a potential spoils the tier.
        let least = self.candidates[partition].iter().map(|&leader| paid(leader)).min()??;
        self.candidates[partition].retain(|leader| paid(*leader) == Some(least));
        Some(least)
    }

    /// The least that the topic's counts can cost, beyond those of no leaders at all. It empties
    /// `possible` for the next topic.
    fn topic_counts(
        &mut self,
        tier: &LeaderTier,
        topic: usize,
        own: &[(Broker, i64)],
        possible: &mut [Band],
    ) -> Option<i128> {
        let problem = self.problem;
        let narrowed = std::mem::take(&mut self.topics[topic]);
        let mut dual = 0;
        for (at, &(id, potential)) in own.iter().enumerate() {
            let broker = usize::from(id);
            let band = problem.objective.topic_band(
                topic,
                Role::Leader,
                problem.topics[topic].len() as i64,
                broker,
            );
            let paid = i128::from(potential) - i128::from(tier.potentials[broker]);
            let cost = |count: i64| {
                let goal =
                    squared(problem, broker, band, count) - squared(problem, broker, band, 0);
                i128::from(tier.goal == Goal::Topics) * goal - paid * i128::from(count)
            };
            let range =
                narrowed.get(at).filter(|known| known.0 == id).map_or(ANY_COUNT, |known| known.1);
            let (least, best) =
                minimise(overlap(range, std::mem::take(&mut possible[broker]))?, cost);
            dual += least;
            self.topics[topic].push((id, best));
        }
        Some(dual)
    }

    /// What the topic adds to `topics` with its replicas where they are, and no leaders anywhere.
    /// `counts` is all zeros, before and after.
    fn fixed_cost(&self, topic: usize, counts: &mut [i64]) -> i128 {
        let (problem, objective) = (self.problem, self.problem.objective);
        let partitions = &problem.partitions[problem.topics[topic].clone()];
        let held = || {
            partitions.iter().flat_map(|constraints| &constraints.current).map(|&b| usize::from(b))
        };
        held().for_each(|broker| counts[broker] += 1);
        let totals = [held().count() as i64, partitions.len() as i64];
        let cost = |role: Role, broker: usize, count: i64| {
            squared(
                problem,
                broker,
                objective.topic_band(topic, role, totals[role as usize], broker),
                count,
            )
        };
        let added = held().map(|b| {
            cost(Role::Replica, b, std::mem::take(&mut counts[b])) - cost(Role::Replica, b, 0)
        });
        // Without a tolerance, having none of a topic costs nothing.
        let brokers = if objective.topic_tolerance > 0 { problem.brokers() } else { 0 };
        added
            .chain((0..brokers).map(|b| cost(Role::Replica, b, 0) + cost(Role::Leader, b, 0)))
            .sum()
    }
}

fn overlap(one: Band, other: Band) -> Option<Band> {
    Some(Band::new(one.low.max(other.low), one.high.min(other.high)))
        .filter(|band| band.low <= band.high)
}
