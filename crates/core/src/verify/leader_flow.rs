//! The dual value of a leader flow's certificate.
//!
//! In each tier, every partition takes the leader with the lowest cost plus potential. Every broker,
//! and every topic on a broker, takes the count with the lowest cost less potential times count. If
//! the sum equals the goal's upper bound, every plan within the upper bounds makes those same choices
//! (complementary slackness), so the next tier considers only those.

use super::{
    convex::{minimise, squared},
    upper_bounds::UpperBounds,
};
use crate::{
    model::goal::Goal,
    objective::{Band, Role},
    problem::{Broker, LeaderTier, List, Problem},
};

const ANY_COUNT: Band = Band { low: 0, high: i64::MAX };

/// By partition: those of its brokers that may lead it.
pub fn electable(problem: &Problem) -> Vec<List> {
    let electable = |p: usize| {
        problem.partitions[p].current.iter().copied().filter(move |&b| problem.may_lead(p, b))
    };
    problem.all().map(|partition| electable(partition).collect()).collect()
}

/// The lower bound on `goal`, the last tier's. `None` unless each earlier tier meets its upper bound.
pub fn bound(
    problem: &Problem,
    candidates: Vec<List>,
    tiers: &[LeaderTier],
    assumed: &UpperBounds,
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
        if choices.dual(tier)? != assumed.on(tier.goal)? {
            return None;
        }
    }
    choices.dual(last)
}

/// The choices that the tiers so far leave to a plan within the upper bounds.
struct Choices<'a> {
    problem: &'a Problem<'a>,
    /// By partition: its possible leaders.
    candidates: Vec<List>,
    /// By broker: how many partitions it leads.
    brokers: Vec<Band>,
    /// By topic: the same for the brokers that have a potential for it, where a tier has narrowed it.
    topics: Vec<Vec<(Broker, Band)>>,
}

impl Choices<'_> {
    /// The tier's dual value, or `None` if the tier is malformed. Drops the choices that are not optimal.
    fn dual(&mut self, tier: &LeaderTier) -> Option<i128> {
        let problem = self.problem;
        let has_topics = tier.topic_potentials.len() == problem.topics.len();
        if tier.potentials.len() != problem.brokers() || (tier.goal == Goal::Topics && !has_topics)
        {
            return None;
        }
        let mut dual = 0;
        // By broker: the leader counts that the candidates allow, in all and in the current topic.
        let mut possible = vec![Band::default(); problem.brokers()];
        let mut in_topic = possible.clone();
        // By broker: its potential in the current topic.
        let mut potentials = vec![None; problem.brokers()];
        let mut scratch = vec![0; problem.brokers()];
        for (topic, partitions) in problem.topics.iter().enumerate() {
            let own = if has_topics { tier.topic_potentials[topic].as_slice() } else { &[] };
            for &(broker, potential) in own {
                *potentials.get_mut(usize::from(broker))? = Some(potential);
            }
            for partition in partitions.clone() {
                let allowed = Band::new((self.candidates[partition].len() == 1).into(), 1);
                for broker in self.candidates[partition].iter().map(|&broker| usize::from(broker)) {
                    possible[broker] += allowed;
                    if has_topics {
                        in_topic[broker] += allowed;
                    }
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

    /// The lowest cost plus potential among the partition's candidates. Drops the other candidates.
    fn choose(
        &mut self,
        goal: Goal,
        partition: usize,
        potential: impl Fn(usize) -> Option<i64>,
    ) -> Option<i128> {
        let (problem, constraints) = (self.problem, &self.problem.partitions[partition]);
        let priced = |leader: Broker| {
            let cost = match goal {
                Goal::Links => {
                    problem.links(&constraints.current, leader)
                        * problem.objective.link_cost(partition)
                        + problem.objective.client_cost(partition, problem.zone(leader))
                }
                Goal::Elections => (leader != problem.today[partition][0]).into(),
                Goal::Leaders | Goal::Topics => 0,
                Goal::Racks | Goal::Fill | Goal::Load(_) | Goal::Replicas => return None,
                Goal::Piles | Goal::Moves | Goal::Copies | Goal::Failover => return None,
            };
            Some(i128::from(cost) + i128::from(potential(leader.into())?))
        };
        // `None` sorts first, so one candidate without a potential makes the tier malformed.
        let least = self.candidates[partition].iter().map(|&leader| priced(leader)).min()??;
        self.candidates[partition].retain(|leader| priced(*leader) == Some(least));
        Some(least)
    }

    /// The lowest cost of the topic's leader counts, relative to having no leaders. Resets `possible`
    /// for the next topic.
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
            let price = i128::from(potential) - i128::from(tier.potentials[broker]);
            let cost = |count: i64| {
                let goal =
                    squared(problem, broker, band, count) - squared(problem, broker, band, 0);
                i128::from(tier.goal == Goal::Topics) * goal - price * i128::from(count)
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
