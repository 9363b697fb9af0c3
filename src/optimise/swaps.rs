//! Trades between two brokers, for what flows cannot see: bytes, write rates and budgets.
//!
//! A trade sends one replica or leadership each way, or only one way. Sending a large partition for
//! a small one shifts bytes and keeps counts, which is how the last gigabytes get inside a band. Each
//! attempt samples what both brokers could send, prices every pairing on all the goals, and makes
//! the best trade if it is a gain. The result is never worse than the start, and proves nothing.

use super::{
    Watch,
    ledger::Ledger,
    problem::{Broker, List, promote},
    standing::{Load, Rank, Standing},
};
use crate::model::goal::{Goal, Scores};

/// How many of each broker's partitions an attempt considers.
const SAMPLE: usize = 24;

/// What one broker could send to the other.
struct Offer {
    change: Option<(usize, List)>,
    own: Standing,
    sent: Load,
}

pub struct Swaps<'a, 'b> {
    ledger: &'b mut Ledger<'a>,
    goals: &'b [Goal],
    /// Bytes copied up to this count as equal.
    pub tie: i64,
    pub may_copy: bool,
    /// By broker: partitions that it holds or once held, and that are free to change.
    held: Vec<Vec<u32>>,
    /// By rack: the brokers that have or may get such partitions.
    racks: Vec<Vec<Broker>>,
    brokers: Vec<Broker>,
    random: fastrand::Rng,
}

impl<'a, 'b> Swaps<'a, 'b> {
    pub fn new(ledger: &'b mut Ledger<'a>, goals: &'b [Goal]) -> Self {
        let problem = ledger.problem;
        let mut held = vec![Vec::new(); problem.brokers()];
        for (partition, (list, freedom)) in ledger.lists.iter().zip(&problem.partitions).enumerate()
        {
            if !freedom.is_pinned() {
                list.iter().for_each(|&broker| held[usize::from(broker)].push(partition as u32));
            }
        }
        let brokers: Vec<Broker> = (0..problem.brokers())
            .filter(|&b| problem.objective.staying[b])
            .map(|b| b as Broker)
            .collect();
        let mut racks = vec![Vec::new(); problem.objective.topology.rack_sizes.len()];
        brokers.iter().for_each(|&broker| racks[problem.rack(broker)].push(broker));
        Self {
            ledger,
            goals,
            tie: 0,
            may_copy: true,
            held,
            racks,
            brokers,
            random: fastrand::Rng::with_seed(2),
        }
    }

    /// Works on brokers' loads until the limits hold and each goal above `moves` is at its `floor`,
    /// or `patience` attempts in a row gain nothing.
    pub fn mend(&mut self, floor: &Scores, patience: usize, attempts: usize, watch: &Watch) {
        let problem = self.ledger.problem;
        let mut failures = 0;
        for attempt in 0..attempts {
            let standing = self.ledger.standing;
            let above_moves = self.goals.iter().copied().take_while(|&goal| goal != Goal::Moves);
            let open: Vec<Goal> =
                above_moves.filter(|&goal| standing.scores[goal] > floor[goal]).collect();
            if (open.is_empty() && standing.is_allowed(problem))
                || failures == patience
                || watch.should_stop()
            {
                return;
            }
            // Taking goals in turn keeps one that cannot be met from starving those below it.
            let goal = open.get(attempt % open.len().max(1)).filter(|_| standing.overfill == 0);
            let Some((first, second)) = self.strained_pair(goal.copied()) else { return };
            failures = if self.trade(first, second, None) { 0 } else { failures + 1 };
        }
    }

    /// Works on `moves` and the goals below it, starting each trade by taking a copy back or elsewhere.
    pub fn trim(&mut self, attempts: usize, watch: &Watch) {
        let problem = self.ledger.problem;
        let copied: Vec<usize> = (0..self.ledger.lists.len())
            .filter(|&p| problem.new_replicas(p, &self.ledger.lists[p]) > 0)
            .collect();
        for _ in (0..attempts.min(8 * copied.len())).take_while(|_| !watch.should_stop()) {
            let partition = copied[self.random.usize(..copied.len())];
            let (freedom, list) = (&problem.partitions[partition], &self.ledger.lists[partition]);
            let copies: List =
                list.iter().copied().filter(|&broker| !freedom.holds(broker)).collect();
            let Some(from) = self.random.choice(copies) else { continue };
            let left = freedom.holders.iter().copied().filter(|broker| !list.contains(broker));
            let back = left.min_by_key(|&broker| problem.rack(broker) != problem.rack(from));
            let to = back.filter(|_| self.random.u8(..4) > 0).unwrap_or_else(|| self.partner(from));
            self.trade(from, to, Some(partition));
        }
    }

    /// How far above its fair share a broker is for a goal, or above its disk limit for `None`.
    fn strain(&self, goal: Option<Goal>, broker: Broker) -> f64 {
        let (problem, broker) = (self.ledger.problem, usize::from(broker));
        let (objective, load) = (problem.objective, self.ledger.loads[broker]);
        let (shares, load) = match goal {
            None => {
                return problem.disk_limits[broker]
                    .map_or(f64::MIN, |limit| (load.bytes - limit) as f64);
            }
            Some(Goal::Leaders) => (Some(&objective.leaders), load.leaders),
            Some(Goal::Replicas) => (Some(&objective.replicas), load.replicas),
            Some(Goal::DISK) => (objective.shares(Goal::DISK), load.bytes),
            Some(Goal::TRAFFIC) => (objective.shares(Goal::TRAFFIC), load.rate),
            Some(_) => (None, 0),
        };
        shares.map_or(0.0, |shares| {
            (load as f64 - shares.fair[broker]) / shares.fair[broker].max(1.0)
        })
    }

    /// A broker far from its share, and a partner that is off the other way.
    fn strained_pair(&mut self, goal: Option<Goal>) -> Option<(Broker, Broker)> {
        let sign = if goal.is_none() || self.random.bool() { 1.0 } else { -1.0 };
        let draws = 1 + self.random.usize(..self.brokers.len().max(1)).min(100);
        let drawn: Vec<Broker> =
            (0..draws).filter_map(|_| self.random.choice(&self.brokers).copied()).collect();
        let most = |among: Vec<Broker>, sign: f64, this: &Self| {
            among.into_iter().max_by(|&a, &b| {
                (sign * this.strain(goal, a)).total_cmp(&(sign * this.strain(goal, b)))
            })
        };
        let first = most(drawn, sign, self)?;
        let partners = (0..1 + self.random.usize(..12)).map(|_| self.partner(first)).collect();
        Some((first, most(partners, -sign, self)?))
    }

    /// Copies mostly stay in their rack, or the spread would suffer; leaderships go anywhere.
    fn partner(&mut self, broker: Broker) -> Broker {
        let rack = &self.racks[self.ledger.problem.rack(broker)];
        let among = if self.may_copy && rack.len() > 1 && self.random.u8(..16) > 0 {
            rack
        } else {
            &self.brokers
        };
        among[self.random.usize(..among.len())]
    }

    fn offer(&self, partition: usize, from: Broker, to: Broker) -> Option<Offer> {
        let problem = self.ledger.problem;
        let old = &self.ledger.lists[partition];
        let place = old.iter().position(|&broker| broker == from)?;
        let mut list = List::from_slice(old);
        let mut sent = Load::of(problem, partition, place == 0);
        if old.contains(&to) {
            promote(&mut list, to);
            sent = (place == 0).then_some(Load { replicas: 0, bytes: 0, ..sent })?;
        } else if self.may_copy
            && problem.may_hold(partition, to)
            && !problem.partitions[partition].must_keep().contains(&from)
        {
            list[place] = to;
        } else {
            return None;
        }
        Some(Offer {
            own: self.ledger.own_change(partition, &list),
            change: Some((partition, list)),
            sent,
        })
    }

    fn offers(&mut self, from: Broker, to: Broker, only: Option<usize>) -> Vec<Offer> {
        let mut offers =
            vec![Offer { change: None, own: Standing::default(), sent: Load::default() }];
        if let Some(partition) = only {
            offers.extend(self.offer(partition, from, to));
            return offers;
        }
        let held = &self.held[usize::from(from)];
        // Few partitions are on both brokers, so finding leaderships to send takes a long look.
        let look = held.len().min(if self.may_copy { 4 * SAMPLE } else { 200 * SAMPLE });
        let (start, stride) = (self.random.usize(..held.len().max(1)), held.len() / look.max(1));
        let sampled = (0..look).map(|i| held[(start + i * stride) % held.len()] as usize);
        let mut found: Vec<usize> =
            sampled.filter(|&p| self.may_copy || self.ledger.lists[p].contains(&to)).collect();
        self.random.shuffle(&mut found);
        offers.extend(
            found.into_iter().filter_map(|partition| self.offer(partition, from, to)).take(SAMPLE),
        );
        offers
    }

    fn rank(&self, standing: &Standing) -> Rank {
        standing.rank(self.ledger.problem, self.goals, self.tie)
    }

    /// Makes the best trade between two brokers, if there is one that gains.
    fn trade(&mut self, first: Broker, second: Broker, opening: Option<usize>) -> bool {
        if first == second {
            return false;
        }
        let (out, back) = (self.offers(first, second, opening), self.offers(second, first, None));
        let ledger = &*self.ledger;
        let loaded = |sent: Load| {
            let (first, second) = (usize::from(first), usize::from(second));
            Standing::of_load(ledger.problem, first, ledger.loads[first].plus(sent, -1))
                + Standing::of_load(ledger.problem, second, ledger.loads[second].plus(sent, 1))
        };
        let before = self.rank(&ledger.standing);
        let rest = ledger.standing - loaded(Load::default());
        let (mut best, mut best_rank) = (None, before);
        for one in &out {
            let partition = one.change.as_ref().map(|change| change.0);
            for other in back
                .iter()
                .filter(|other| other.change.as_ref().map(|change| change.0) != partition)
            {
                let rank = self
                    .rank(&(rest + one.own + other.own + loaded(one.sent.plus(other.sent, -1))));
                if rank < best_rank {
                    (best, best_rank) = (Some([(one, second), (other, first)]), rank);
                }
            }
        }
        // Two offers from one topic were priced apart, which can only understate their gain.
        for (offer, to) in best.iter().flatten() {
            if let Some((partition, list)) = offer.change.clone()
                && !self.ledger.replace(partition, list).contains(to)
            {
                self.held[usize::from(*to)].push(partition as u32);
            }
        }
        best.is_some()
    }
}
