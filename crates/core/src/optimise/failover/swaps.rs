//! Varies replica sets, by swapping a follower of one partition with a follower of another.
//!
//! A swap leaves every broker's counts as they were. A swap is made if it copies no more, worsens
//! no goal, and lowers `failover`.

use std::ops::Range;

use fastrand::Rng;
use itertools::Itertools;

use super::{
    Takeovers, is_changed,
    order::{least_reordered, next_leaders, order_followers, set_next_leader},
};
use crate::{
    model::goal::Goal,
    objective::Reordering,
    optimise::{
        candidate::Candidate, incremental::IncrementalScore, score::Score, search::Search,
        tuning::failover::*,
    },
    problem::{Broker, List, Problem, has},
};

impl Search<'_> {
    /// Swaps are kept only if a second plan is still sure to be empty, since other sets of brokers
    /// may allow better leaders. Where the goal is named, those leaders are taken instead.
    pub(in crate::optimise) fn vary_copies(&mut self) {
        let (problem, cancel) = (self.problem, self.cancel);
        let is_named = problem.objective.failover.reordering == Reordering::All;
        let copies = self.best.score.goals[Goal::Copies];
        if !problem.objective.goals.contains(&Goal::Failover)
            || copies == 0
            || !(is_named || problem.partitions.len() <= MAX_PARTITIONS_FOR_SWAPS)
            || !self.best.score.is_allowed(problem)
            || (problem.is_repeatable() && !self.is_stable())
        {
            return;
        }
        cancel.stage("Spreading failover load", 0.93);
        for _ in 0..LEADER_ROUNDS {
            let Some(varied) = Swaps::run(self) else { return };
            let before = std::mem::replace(&mut self.best, varied);
            if !problem.is_repeatable() || self.is_stable() {
                return;
            }
            let lists = self.best.lists.clone();
            let led = Candidate::with_leaders(problem, lists, cancel);
            let is_equal = |&goal: &Goal| led.score.goals[goal] == self.best.score.goals[goal];
            if led.has_best_leaders && problem.above(Goal::Elections).iter().all(is_equal) {
                self.best.has_best_leaders = true;
                return;
            }
            if !(is_named && self.consider(led) && self.is_stable()) {
                self.best = before;
                return;
            }
        }
    }
}

struct Swaps<'a> {
    problem: &'a Problem<'a>,
    /// The plan, with its lists in Kafka's order.
    state: IncrementalScore<'a>,
    takeovers: Takeovers,
    /// By broker: the partitions that it follows and could give up, in order.
    followed: Vec<Vec<usize>>,
    random: Rng,
    sampled: usize,
}

impl<'a> Swaps<'a> {
    /// The best plan with its copies varied, or `None` if no swap gains.
    fn run(search: &Search<'a>) -> Option<Candidate> {
        let (problem, best) = (search.problem, &search.best);
        let mut swaps = Self {
            problem,
            state: IncrementalScore::new(problem, best),
            takeovers: Takeovers::default(),
            followed: Vec::new(),
            random: Rng::with_seed(13),
            sampled: 0,
        };
        let is_named = problem.objective.failover.reordering == Reordering::All;
        let is_open = |&p: &usize| {
            let constraints = &problem.partitions[p];
            constraints.may_add
                && constraints.rf > 1
                && (is_named || is_changed(problem, p, &best.lists[p]))
        };
        let open = problem.all().filter(is_open).collect_vec();
        let max_sampled = if is_named && !search.cancel.is_draft() { SAMPLES.1 } else { SAMPLES.0 };
        let mut has_gained = false;
        for _ in 0..MAX_SWEEPS {
            swaps.start_sweep(&open);
            let mut gains = 0;
            for &partition in &open {
                if swaps.sampled > max_sampled || search.cancel.should_stop() {
                    break;
                }
                gains += usize::from(swaps.relieve(partition));
            }
            if gains == 0 {
                break;
            }
            has_gained = true;
        }
        let varied = swaps.state.into_candidate();
        let min_moves = best.min_moves.min(varied.min_moves);
        has_gained.then_some(Candidate { min_moves, ..varied })
    }

    fn start_sweep(&mut self, open: &[usize]) {
        let problem = self.problem;
        // No score but that of `failover` depends on the order of followers.
        order_followers(problem, &mut self.state.lists);
        self.takeovers = Takeovers::of(problem, &self.state.lists, problem.all());
        self.followed = vec![Vec::new(); problem.brokers()];
        for &partition in open {
            let kept = problem.partitions[partition].must_keep();
            for &broker in self.state.lists[partition][1..].iter().filter(|&&b| !has(kept, b)) {
                self.followed[usize::from(broker)].push(partition);
            }
        }
    }

    fn load(&self, leader: Broker, next_leader: Broker) -> i64 {
        self.takeovers.load(self.problem, leader, next_leader)
    }

    /// Looks for a swap that gives the partition a next leader with less failover load from its
    /// leader.
    fn relieve(&mut self, partition: usize) -> bool {
        let (problem, list) = (self.problem, self.state.lists[partition].clone());
        let others = self.load(list[0], list[1]) - Takeovers::weight(problem, partition);
        for _ in 0..NEXT_LEADERS_TRIED.min(2 * problem.brokers()) * usize::from(others > 0) {
            let next_leader = self.random.usize(..problem.brokers()) as Broker;
            self.sampled += 1;
            if self.load(list[0], next_leader) >= others {
                continue;
            }
            let siblings = self.siblings(partition, next_leader);
            for &follower in &list[1..] {
                let Some(own) = self.replaced(partition, follower, next_leader) else { continue };
                let own_copies = self.added_copies(partition, follower, next_leader);
                for _ in 0..PARTNERS_TRIED.min(2 * self.followed[usize::from(next_leader)].len()) {
                    self.sampled += 1;
                    let partner = self.partner(next_leader, siblings.clone());
                    if own_copies + self.added_copies(partner, next_leader, follower) > 0 {
                        continue;
                    }
                    let other = self.replaced(partner, next_leader, follower);
                    if other.is_some_and(|o| self.swap([(partition, own.clone()), (partner, o)])) {
                        return true;
                    }
                }
            }
        }
        false
    }

    /// Where the partition's topic lies among the partitions that `broker` follows.
    fn siblings(&self, partition: usize, broker: Broker) -> Range<usize> {
        let all = &self.followed[usize::from(broker)];
        let topic = &self.problem.topics[self.problem.topic_of(partition)];
        all.partition_point(|&p| p < topic.start)..all.partition_point(|&p| p < topic.end)
    }

    /// A partition that `broker` follows. Within one topic, a swap never costs `topics` anything.
    fn partner(&mut self, broker: Broker, siblings: Range<usize>) -> usize {
        let all = &self.followed[usize::from(broker)];
        let prefers_sibling = !siblings.is_empty() && self.random.u8(..4) > 0;
        all[self.random.usize(if prefers_sibling { siblings } else { 0..all.len() })]
    }

    /// How many more copies the partition needs with `new` for `old`.
    fn added_copies(&self, partition: usize, old: Broker, new: Broker) -> i64 {
        let constraints = &self.problem.partitions[partition];
        i64::from(constraints.is_on(old)) - i64::from(constraints.is_on(new))
    }

    /// The partition's list with `new` for the follower `old`, if that is allowed and as well spread.
    fn replaced(&self, partition: usize, old: Broker, new: Broker) -> Option<List> {
        let (problem, list) = (self.problem, &self.state.lists[partition]);
        if !has(&list[1..], old)
            || has(list, new)
            || has(problem.partitions[partition].must_keep(), old)
            || !problem.may_hold(partition, new)
        {
            return None;
        }
        let changed: List = list.iter().map(|&b| if b == old { new } else { b }).collect();
        let keeps_diff = problem.objective.failover.reordering == Reordering::All
            || is_changed(problem, partition, &changed);
        let is_as_spread = problem.rack(old) == problem.rack(new)
            || problem.violations(&changed) == problem.violations(list);
        (keeps_diff && is_as_spread).then_some(changed)
    }

    /// Gives two partitions these sets of brokers, if that gains.
    fn swap(&mut self, mut new: [(usize, List); 2]) -> bool {
        let problem = self.problem;
        let old = [0, 1].map(|side| (new[side].0, self.state.lists[new[side].0].clone()));
        let mut change: i64 =
            old.iter().map(|(p, list)| self.takeovers.add(problem, *p, list, -1)).sum();
        for (partition, list) in &mut new {
            *list = least_reordered(problem, *partition, list);
            let next_leaders = next_leaders(problem, *partition, list).into_iter();
            let next_leader = next_leaders
                .min_by_key(|&next_leader| self.load(list[0], next_leader))
                .unwrap_or(list[1]);
            set_next_leader(list, next_leader);
            change += self.takeovers.add(problem, *partition, list, 1);
        }
        if change < 0 {
            let before = self.state.score;
            new.iter().for_each(|(p, list)| drop(self.state.replace(*p, list.clone())));
            if self.holds_every_goal(before) {
                return true;
            }
            old.iter().for_each(|(p, list)| drop(self.state.replace(*p, list.clone())));
        }
        for (lists, times) in [(new, -1), (old, 1)] {
            for (partition, list) in lists {
                self.takeovers.add(problem, partition, &list, times);
            }
        }
        false
    }

    /// The goals above `moves` stay exactly as they are, since the tie on bytes rests on them.
    fn holds_every_goal(&self, before: Score) -> bool {
        let (problem, after) = (self.problem, self.state.score);
        after.is_allowed(problem)
            && problem.above(Goal::Moves).iter().all(|&g| after.goals[g] == before.goals[g])
            && problem.goals().iter().all(|&g| after.goals[g] <= before.goals[g])
    }
}
