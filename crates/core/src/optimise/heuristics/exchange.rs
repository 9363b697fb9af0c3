//! Local search by exchanges between two brokers.
//!
//! **Goal.** Any gain in the exact ranks that the other stages missed, and no needless change.
//!
//! **Method.** An exchange sends one replica or leadership each way, or only one way. Each attempt
//! samples what both brokers could send and scores every pairing. Of those that gain on the highest
//! goal, it takes the one that gains most for what it copies.
//!
//! **Example.** In rack a, broker 1 is 5 GB above its band and broker 4 has room, and both have the
//! same number of replicas. Sending 7 GB one way and 1 GB back brings broker 1 into its band and
//! keeps the counts.
//!
//! **Weak spots.** The search only samples, and cannot find a gain that involves three brokers.

use itertools::Itertools;

use crate::{
    model::goal::Goal,
    optimise::{
        Cancellation,
        bounds::Bounds,
        candidate::Candidate,
        incremental::IncrementalScore,
        peaks,
        score::{LIMITS, Rank, Score, Totals},
        tuning::exchange::*,
    },
    problem::{Broker, List, promote},
};

/// A replica or leadership that one broker could send to the other. The default sends nothing.
#[derive(Default)]
struct Transfer {
    change: Option<(usize, List)>,
    own: Score,
    /// The change in the sender's totals, and in the receiver's.
    shifts: [Totals; 2],
}

pub struct Exchange<'a> {
    state: IncrementalScore<'a>,
    may_copy: bool,
    /// By broker: partitions that it holds or once held, and that are free to change.
    held: Vec<Vec<u32>>,
    /// The staying brokers, and the same by rack.
    brokers: Vec<Broker>,
    racks: Vec<Vec<Broker>>,
    /// The fixed cost of a changed partition, in units of `moves`.
    overhead: f64,
    /// By place in a rank: the least gain that counts.
    min_gains: Rank,
    /// Partitions sampled so far.
    sampled: usize,
    random: fastrand::Rng,
}

impl<'a> Exchange<'a> {
    pub fn new(state: IncrementalScore<'a>) -> Self {
        let problem = state.problem;
        let mut held = vec![Vec::new(); problem.brokers()];
        for partition in problem.all().filter(|&p| !problem.partitions[p].is_pinned()) {
            state.lists[partition]
                .iter()
                .for_each(|&b| held[usize::from(b)].push(partition as u32));
        }
        let staying = problem.objective.staying.iter().positions(|&stays| stays);
        let brokers = staying.map(|broker| broker as Broker).collect_vec();
        let mut racks = vec![Vec::new(); problem.objective.topology.rack_sizes.len()];
        brokers.iter().for_each(|&broker| racks[problem.rack(broker)].push(broker));
        let costs = problem.all().map(|partition| problem.objective.copy_cost(partition) as f64);
        let overhead = CHANGE_OVERHEAD * costs.sum::<f64>() / problem.partitions.len() as f64;
        let mut min_gains = Rank::default();
        for (gain, &goal) in min_gains[LIMITS..].iter_mut().zip(problem.goals()) {
            *gain = (problem.objective.largest_load_share(goal) * MIN_GAIN) as i64;
        }
        let random = fastrand::Rng::with_seed(2);
        Self {
            state,
            may_copy: true,
            held,
            brokers,
            racks,
            overhead,
            min_gains,
            sampled: 0,
            random,
        }
    }

    pub fn finish(self) -> Candidate {
        self.state.into_candidate()
    }

    fn max_attempts(&self) -> usize {
        (ATTEMPTS_PER_PARTITION * self.state.lists.len()).clamp(ATTEMPTS.0, ATTEMPTS.1)
    }

    /// Works on the limits and the goals above `moves` until each is at its bound, or gains stop.
    pub fn repair(&mut self, bounds: &Bounds, cancel: &Cancellation) {
        // Moving a leadership copies nothing, so try that first.
        self.may_copy = false;
        self.repair_pass(bounds, cancel);
        self.may_copy = true;
        self.repair_pass(bounds, cancel);
    }

    fn repair_pass(&mut self, bounds: &Bounds, cancel: &Cancellation) {
        let problem = self.state.problem;
        let max_failures = (FAILURES_PER_BROKER * problem.brokers()).min(MAX_FAILURES);
        let max_sampled = if cancel.is_draft() { MAX_SAMPLED.1 } else { MAX_SAMPLED.0 };
        let mut failures = 0;
        self.sampled = 0;
        let piled = if self.may_copy { self.state.piled_copies() } else { Vec::new() };
        for attempt in 0..self.max_attempts() {
            let score = self.state.score;
            let is_open = |&goal: &Goal| {
                score.goals[goal] > bounds.of(goal)
                    && (self.may_copy || !goal.properties().ignores_leaders)
            };
            let mut open = problem.above(Goal::Moves).iter().copied().filter(is_open).collect_vec();
            if score.over_peak > 0 {
                open = peaks::guarded(problem).map(Goal::Load).collect();
            } else if self.may_copy && !score.is_allowed(problem) {
                open = vec![if score.over_cap > 0 { Goal::Replicas } else { Goal::Fill }];
            }
            if open.is_empty()
                || failures == max_failures
                || self.sampled > max_sampled
                || cancel.should_stop()
            {
                return;
            }
            // Taking goals in turn keeps one that cannot be met from starving those below it.
            let goal = open[attempt % open.len()];
            let has_gained = match self.random.choice(&piled).filter(|_| goal == Goal::Piles) {
                Some(&(partition, broker)) => {
                    let partner = self.partner(broker);
                    self.exchange(broker, partner, Some(partition))
                }
                None => {
                    let (first, second) = self.uneven_pair(goal);
                    self.exchange(first, second, None)
                }
            };
            failures = if has_gained { 0 } else { failures + 1 };
        }
    }

    /// Whether a plan with this many changes is small enough for [`Self::undo`] to matter.
    pub fn can_undo(changes: i64) -> bool {
        (1..=MAX_CHANGES_TO_UNDO).contains(&changes)
    }

    /// Reverts each needless copy and election, alone or in exchange for a cheaper one.
    pub fn undo(&mut self, cancel: &Cancellation) {
        let problem = self.state.problem;
        let mut attempts = self.max_attempts();
        let is_changed = |state: &IncrementalScore, p: usize| {
            state.lists[p][0] != problem.partitions[p].old_leader
                || problem.new_replicas(p, &state.lists[p]) > 0
        };
        let changed = |state: &IncrementalScore| {
            problem.all().filter(|&p| is_changed(state, p)).collect_vec()
        };
        for _ in 0..UNDO_ROUNDS {
            let mut partitions = changed(&self.state);
            self.random.shuffle(&mut partitions);
            for partition in partitions.into_iter().take_while(|_| !cancel.should_stop()) {
                let steps = self.steps_back(partition).into_iter().take(attempts).collect_vec();
                attempts -= steps.len();
                for (from, to) in steps {
                    self.exchange(from, to, Some(partition));
                }
            }
        }
        // Last, so that no change is left that could simply be dropped.
        while changed(&self.state).into_iter().filter(|&p| self.undo_alone(p)).count() > 0 {}
    }

    /// Pairs of a broker that has gained the partition or its leadership, and one that has lost it.
    fn steps_back(&self, partition: usize) -> Vec<(Broker, Broker)> {
        let (problem, list) = (self.state.problem, &self.state.lists[partition]);
        let constraints = &problem.partitions[partition];
        let copies = list.iter().copied().filter(|&broker| !constraints.is_on(broker));
        let left = constraints.current.iter().copied().filter(|broker| !list.contains(broker));
        let back = |from: Broker| {
            Some((from, left.clone().min_by_key(|&b| problem.rack(b) != problem.rack(from))?))
        };
        let is_elected = list[1..].contains(&constraints.old_leader);
        copies
            .filter_map(back)
            .chain(is_elected.then_some((list[0], constraints.old_leader)))
            .collect()
    }

    fn undo_alone(&mut self, partition: usize) -> bool {
        let constraints = &self.state.problem.partitions[partition];
        let mut lists = self
            .steps_back(partition)
            .into_iter()
            .filter_map(|(from, to)| self.after_transfer(partition, from, to))
            .collect_vec();
        lists.extend(
            (constraints.current.len() == usize::from(constraints.rf))
                .then(|| constraints.current.clone()),
        );
        for mut list in lists.clone() {
            promote(&mut list, constraints.old_leader);
            lists.push(list);
        }
        let gains = |list: &List| {
            let change = self.state.change(partition, list);
            self.rank(&(self.state.score + change)) < self.rank(&self.state.score)
        };
        let better = lists.into_iter().find(gains);
        better.map(|list| self.apply(partition, list)).is_some()
    }

    /// How far above its fair share a broker is, or for `fill` above its limit.
    fn excess(&self, goal: Goal, broker: Broker) -> f64 {
        let (objective, broker) = (self.state.problem.objective, usize::from(broker));
        let load = self.state.totals[broker].for_goal(goal).unwrap_or(0) as f64;
        match (objective.shares(goal), objective.fill_limits[broker]) {
            (Some(shares), _) => (load - shares.fair[broker]) / shares.fair[broker].max(1.0),
            (None, Some(limit)) if goal == Goal::Fill => load - limit as f64,
            (None, _) => f64::MIN,
        }
    }

    /// A broker far from its share, and a partner that is off the other way. Each is the furthest
    /// of a random number of draws, so that the worst is likely but not certain.
    fn uneven_pair(&mut self, goal: Goal) -> (Broker, Broker) {
        let sign = if goal == Goal::Fill || self.random.bool() { 1.0 } else { -1.0 };
        let furthest = |this: &Self, among: Vec<Broker>, sign: f64| {
            let by_excess = |a: &Broker, b: &Broker| {
                (sign * this.excess(goal, *a)).total_cmp(&(sign * this.excess(goal, *b)))
            };
            among.into_iter().max_by(by_excess).expect("there was at least one draw")
        };
        let draws = self.random.usize(1..=self.brokers.len().min(MAX_DRAWS));
        let drawn =
            (0..draws).map(|_| self.brokers[self.random.usize(..self.brokers.len())]).collect();
        let first = furthest(self, drawn, sign);
        let partners =
            (0..self.random.usize(1..=MAX_PARTNER_DRAWS)).map(|_| self.partner(first)).collect();
        (first, furthest(self, partners, -sign))
    }

    /// Copies mostly stay in their rack, or the spread would suffer; leaderships go anywhere.
    fn partner(&mut self, broker: Broker) -> Broker {
        let rack = &self.racks[self.state.problem.rack(broker)];
        let stays = self.may_copy && rack.len() > 1 && self.random.f64() > CROSS_RACK_SHARE;
        let among = if stays { rack } else { &self.brokers };
        among[self.random.usize(..among.len())]
    }

    /// The list once `from` has sent `to` its replica or, if `to` has one, its leadership.
    fn after_transfer(&self, partition: usize, from: Broker, to: Broker) -> Option<List> {
        let (problem, mut list) = (self.state.problem, self.state.lists[partition].clone());
        let place = list.iter().position(|&broker| broker == from)?;
        if list.contains(&to) {
            promote(&mut list, to);
            return (place == 0).then_some(list);
        }
        list[place] = to;
        let may_leave = !problem.partitions[partition].must_keep().contains(&from);
        // Today's rack coverage is given up only to relieve a broker that is over a hard limit.
        let keeps_coverage = || {
            let worst = [&problem.today[partition], &self.state.lists[partition]]
                .map(|list| problem.violations(list));
            problem.goals()[0] != Goal::Racks
                || self.state.score.overloads_a_broker()
                || problem.violations(&list) <= worst[0].max(worst[1])
        };
        (self.may_copy && may_leave && problem.may_hold(partition, to) && keeps_coverage())
            .then_some(list)
    }

    fn transfers(&mut self, from: Broker, to: Broker, only: Option<usize>) -> Vec<Transfer> {
        let held = &self.held[usize::from(from)];
        // Few partitions are on both brokers, so finding leaderships to send takes a large sample.
        let sampled = if self.may_copy { SAMPLES_PER_TRANSFER.0 } else { SAMPLES_PER_TRANSFER.1 };
        let sampled = held.len().min(sampled * TRANSFERS);
        let (start, stride) = (self.random.usize(..held.len().max(1)), held.len() / sampled.max(1));
        let mut found = match only {
            Some(partition) => vec![partition],
            None => {
                (0..sampled).map(|i| held[(start + i * stride) % held.len()] as usize).collect()
            }
        };
        self.sampled += found.len();
        self.random.shuffle(&mut found);
        let changes =
            found.into_iter().filter_map(|p| Some((p, self.after_transfer(p, from, to)?)));
        let changes = changes.take(TRANSFERS).collect_vec();
        let transfer = |(partition, list): (usize, List)| {
            let shifts = self.state.shifts(partition, &list);
            let on = |broker| {
                shifts
                    .iter()
                    .find(|shift| shift.0 == broker)
                    .map_or(Totals::default(), |shift| shift.1)
            };
            let own = self.state.own_change(partition, &list, &shifts);
            Transfer { own, shifts: [on(from), on(to)], change: Some((partition, list)) }
        };
        [Transfer::default()].into_iter().chain(changes.into_iter().map(transfer)).collect()
    }

    fn rank(&self, score: &Score) -> Rank {
        score.rank(self.state.problem, self.state.problem.goals(), 0)
    }

    /// Makes the best exchange between two brokers, if there is one that gains. With an `opening`,
    /// that partition is what `first` sends.
    fn exchange(&mut self, first: Broker, second: Broker, opening: Option<usize>) -> bool {
        if first == second {
            return false;
        }
        let (out, back) =
            (self.transfers(first, second, opening), self.transfers(second, first, None));
        let (state, problem) = (&self.state, self.state.problem);
        let with = |broker: Broker, sent: Totals, received: Totals| {
            let totals = state.totals[usize::from(broker)].plus(sent, 1).plus(received, 1);
            Score::of_broker(problem, broker.into(), totals)
        };
        let none = Totals::default();
        let rest = state.score - with(first, none, none) - with(second, none, none);
        let (before, above_moves) =
            (self.rank(&state.score), LIMITS + problem.above(Goal::Moves).len());
        let mut best: Option<((usize, f64), [&Transfer; 2])> = None;
        for (one, other) in out.iter().cartesian_product(&back) {
            if one.change.as_ref().map(|change| change.0)
                == other.change.as_ref().map(|change| change.0)
            {
                continue;
            }
            let own = one.own + other.own;
            let after = self.rank(
                &(rest
                    + own
                    + with(first, one.shifts[0], other.shifts[1])
                    + with(second, other.shifts[0], one.shifts[1])),
            );
            let Some(slot) = (0..after.len()).find(|&slot| after[slot] != before[slot]) else {
                continue;
            };
            let changes = own.goals[Goal::Copies] + own.goals[Goal::Elections];
            let cost = own.goals[Goal::Moves].max(0) as f64 + self.overhead * changes.max(1) as f64;
            let gain =
                (before[slot] - after[slot]) as f64 / if slot < above_moves { cost } else { 1.0 };
            let counts = before[slot] - after[slot]
                > self.min_gains[slot].min(before[slot] / STEPS_TO_ZERO)
                || changes < 0;
            if gain > 0.0 && counts && best.is_none_or(|best| (slot, -gain) < best.0) {
                best = Some(((slot, -gain), [one, other]));
            }
        }
        // Two offers from one topic were scored apart, which can only understate their gain.
        let changes =
            best.iter().flat_map(|best| best.1).filter_map(|transfer| transfer.change.clone());
        changes
            .collect_vec()
            .into_iter()
            .map(|(partition, list)| self.apply(partition, list))
            .count()
            > 0
    }

    fn apply(&mut self, partition: usize, list: List) {
        let old = self.state.replace(partition, list);
        for &broker in self.state.lists[partition].iter().filter(|broker| !old.contains(broker)) {
            self.held[usize::from(broker)].push(partition as u32);
        }
    }
}
