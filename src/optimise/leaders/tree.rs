//! The flow network for leaders, and what each goal does to it.
//!
//! Node 0 is the root and the brokers hang from it. Once `topics` is reached, each broker gets a
//! *slot* for every topic that it might lead. Each partition chooses one leaf. An arc from a node to
//! its parent carries the leaderships below it, within limits and at a convex cost.

use std::ops::Range;

use crate::optimise::{
    Watch,
    curve::{Curve, Span, water_level},
    problem::{Broker, Problem},
};

pub const ROOT: usize = 0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub price: i64,
    /// What comes in beyond what its arc carries on.
    pub excess: i32,
    pub flow: i32,
    pub least: i32,
    pub most: i32,
    pub parent: u32,
    /// Lower is nearer to a shortage.
    pub label: u32,
    /// Its part of [`Tree::inbound`].
    pub first: u32,
    pub end: u32,
    /// How many of its ways out the current round has ruled out.
    pub cursor: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub leaf: u32,
    pub ballot: u32,
    pub cost: i64,
}

/// A partition that still has more than one choice.
#[derive(Clone, Copy, Debug)]
pub struct Ballot {
    pub partition: u32,
    pub first: u32,
    pub end: u32,
    pub chosen: u32,
}

/// Which arcs have a cost for the goal at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curved {
    None,
    Brokers,
    Slots,
}

/// Part of the network that is solved on its own.
#[derive(Clone, Debug)]
pub struct Scope {
    pub nodes: Range<usize>,
    pub ballots: Range<usize>,
    /// One topic's slots, hung straight from the root as if brokers had no limits.
    pub is_topic: bool,
}

pub struct Tree<'a> {
    pub problem: &'a Problem<'a>,
    pub nodes: Vec<Node>,
    pub choices: Vec<Choice>,
    pub ballots: Vec<Ballot>,
    /// The choices that name each leaf.
    pub inbound: Vec<u32>,
    /// By partition: its leader, once it has no ballot.
    settled: Vec<Broker>,
    /// Each topic's slots. Empty while the brokers are the leaves.
    pub slots: Vec<Range<usize>>,
    pub curved: Curved,
    broker_curves: Vec<Curve>,
    /// Costs are divided by two to this power while a solution is still far away.
    pub coarseness: u32,
    /// How many price changes are tried before costs are coarsened.
    pub patience: usize,
    /// By broker node: its slots that led nearer to a shortage when they were labelled.
    pub exits: Vec<Vec<u32>>,
    /// The topic that labelling reads next.
    pub next_topic: usize,
    pub queue: Vec<u32>,
}

impl<'a> Tree<'a> {
    /// `candidates` appends a partition's possible leaders, at least one, starting with a favourite.
    pub fn new(problem: &'a Problem, mut candidates: impl FnMut(usize, &mut Vec<Broker>)) -> Self {
        let partitions = problem.partitions.len();
        let mut tree = Self {
            problem,
            nodes: vec![Node::default(); 1 + problem.brokers()],
            choices: Vec::with_capacity(3 * partitions),
            ballots: Vec::with_capacity(partitions),
            inbound: Vec::new(),
            settled: Vec::with_capacity(partitions),
            slots: Vec::new(),
            curved: Curved::None,
            broker_curves: problem.leader_curves(),
            coarseness: 0,
            patience: 24,
            exits: vec![Vec::new(); 1 + problem.brokers()],
            next_topic: 0,
            queue: Vec::new(),
        };
        let mut brokers = Vec::new();
        for partition in 0..partitions {
            brokers.clear();
            candidates(partition, &mut brokers);
            tree.settled.push(brokers[0]);
            let favourite = &mut tree.nodes[1 + usize::from(brokers[0])];
            favourite.flow += 1;
            favourite.least += i32::from(brokers.len() == 1);
            brokers.iter().for_each(|&broker| tree.nodes[1 + usize::from(broker)].most += 1);
            if brokers.len() > 1 {
                let (first, ballot) = (tree.choices.len() as u32, tree.ballots.len() as u32);
                tree.choices.extend(brokers.iter().map(|&b| Choice {
                    leaf: 1 + u32::from(b),
                    ballot,
                    cost: 0,
                }));
                let end = tree.choices.len() as u32;
                tree.ballots.push(Ballot {
                    partition: partition as u32,
                    first,
                    end,
                    chosen: first,
                });
            }
        }
        tree
    }

    /// Each partition's leader.
    pub fn leaders(&self) -> Vec<Broker> {
        let mut leaders = self.settled.clone();
        for ballot in &self.ballots {
            leaders[ballot.partition as usize] =
                self.broker_of(self.choices[ballot.chosen as usize].leaf as usize);
        }
        leaders
    }

    #[inline]
    pub fn is_slot(&self, node: usize) -> bool {
        node > self.broker_curves.len()
    }

    #[inline]
    pub fn has_slots(&self) -> bool {
        !self.slots.is_empty()
    }

    #[inline]
    fn broker_of(&self, leaf: usize) -> Broker {
        (if self.is_slot(leaf) { self.nodes[leaf].parent as usize } else { leaf } - 1) as Broker
    }

    /// The cost of the arc above `node`, if it has one for the goal at hand.
    #[inline]
    pub fn curve(&self, node: usize) -> Option<Curve> {
        match (self.curved, self.is_slot(node)) {
            (Curved::Slots, true) => {
                Some(self.problem.topic_curve(self.nodes[node].parent as usize - 1))
            }
            (Curved::Brokers, false) => Some(self.broker_curves[node - 1]),
            _ => None,
        }
    }

    /// The flows on the arc above `node` that are best when a unit gains `margin` by taking it.
    #[inline]
    pub fn wanted(&self, node: usize, margin: i64) -> (i32, i32) {
        let Node { least, most, .. } = self.nodes[node];
        let Some(curve) = self.curve(node) else {
            return (if margin > 0 { most } else { least }, if margin < 0 { least } else { most });
        };
        let up_to = |margin: i64| {
            curve.affordable((margin << self.coarseness) - 1).clamp(least.into(), most.into())
                as i32
        };
        (up_to(margin), up_to(margin + 1))
    }

    pub fn even_out_brokers(&mut self, watch: &Watch) {
        self.curved = Curved::Brokers;
        let level = self.water_level(1..1 + self.problem.brokers(), self.settled.len());
        self.nodes[1..].iter_mut().for_each(|node| node.price = level);
        self.solve_and_freeze(false, watch);
    }

    pub fn even_out_topics(&mut self, watch: &Watch) {
        self.add_slots();
        self.curved = Curved::Slots;
        for (topic, partitions) in self.problem.topics.iter().enumerate() {
            let slots = self.slots[topic].clone();
            let level = self.water_level(slots.clone(), partitions.len());
            self.nodes[slots].iter_mut().for_each(|node| node.price = level);
        }
        self.solve_and_freeze(true, watch);
    }

    /// Minimises the sum of `cost(partition, leader)`.
    pub fn minimise(&mut self, cost: impl Fn(usize, Broker) -> i64, watch: &Watch) {
        let mut matters = false;
        for ballot in &self.ballots {
            for index in ballot.first as usize..ballot.end as usize {
                let leader = self.broker_of(self.choices[index].leaf as usize);
                self.choices[index].cost = cost(ballot.partition as usize, leader);
                matters |= self.choices[index].cost != self.choices[ballot.first as usize].cost;
            }
        }
        if matters {
            self.solve_and_freeze(self.has_slots(), watch);
        }
    }

    fn water_level(&self, nodes: Range<usize>, total: usize) -> i64 {
        let limits = |node: &Node| -> Span { (node.least.into(), node.most.into()) };
        water_level(
            nodes.filter_map(|node| Some((self.curve(node)?, limits(&self.nodes[node])))),
            total as i64,
        )
    }

    /// Most of the work is inside topics, where it stays in the processor's cache, so each topic
    /// can be solved alone first. That leaves the whole network only the brokers' totals to mend.
    fn solve_and_freeze(&mut self, topics_first: bool, watch: &Watch) {
        self.index_inbound();
        let mut first = 0;
        for topic in 0..if topics_first { self.slots.len() } else { 0 } {
            let end = self.problem.topics[topic].end as u32;
            let count =
                self.ballots[first..].iter().take_while(|ballot| ballot.partition < end).count();
            let nodes = self.slots[topic].clone();
            self.solve(
                &Scope { nodes: nodes.clone(), ballots: first..first + count, is_topic: true },
                watch,
            );
            let drift = std::mem::take(&mut self.nodes[ROOT].price);
            self.nodes[nodes].iter_mut().for_each(|node| node.price -= drift);
            self.nodes[ROOT].excess = 0;
            first += count;
        }
        if topics_first {
            self.recount_brokers();
        }
        self.solve(
            &Scope { nodes: 1..self.nodes.len(), ballots: 0..self.ballots.len(), is_topic: false },
            watch,
        );
        if !watch.has_stopped() {
            self.freeze();
        }
    }

    fn recount_brokers(&mut self) {
        let (above, slots) = self.nodes.split_at_mut(1 + self.problem.brokers());
        above[1..].iter_mut().for_each(|broker| broker.excess = -broker.flow);
        slots.iter().for_each(|slot| above[slot.parent as usize].excess += slot.flow);
    }

    /// Keeps only what every best flow has in common with this one, and clears costs and prices.
    fn freeze(&mut self) {
        for node in 1..self.nodes.len() {
            let margin =
                self.nodes[node].price - self.nodes[self.nodes[node].parent as usize].price;
            (self.nodes[node].least, self.nodes[node].most) = self.wanted(node, margin);
        }
        let (mut ballots, mut choices) = (0, 0);
        for index in 0..self.ballots.len() {
            let old = self.ballots[index];
            let chosen = self.choices[old.chosen as usize];
            let best = chosen.cost + self.nodes[chosen.leaf as usize].price;
            let mut new = Ballot { first: choices, ..old };
            for at in old.first..old.end {
                let choice = self.choices[at as usize];
                if choice.cost + self.nodes[choice.leaf as usize].price == best {
                    new.chosen = if at == old.chosen { choices } else { new.chosen };
                    self.choices[choices as usize] =
                        Choice { leaf: choice.leaf, ballot: ballots, cost: 0 };
                    choices += 1;
                }
            }
            if choices - new.first == 1 {
                self.settled[old.partition as usize] = self.broker_of(chosen.leaf as usize);
                choices -= 1;
            } else {
                self.ballots[ballots as usize] = Ballot { end: choices, ..new };
                ballots += 1;
            }
        }
        self.ballots.truncate(ballots as usize);
        self.choices.truncate(choices as usize);
        self.nodes.iter_mut().for_each(|node| node.price = 0);
        self.curved = Curved::None;
    }

    fn add_slots(&mut self) {
        let mut slot_of = vec![ROOT; self.nodes.len()];
        self.nodes.reserve(self.choices.len() + self.settled.len() - self.ballots.len());
        let mut ballots = self.ballots.iter().peekable();
        for topic in &self.problem.topics {
            let first = self.nodes.len();
            let mut count = |broker: u32, is_chosen: bool, is_settled: bool| {
                let slot = &mut slot_of[broker as usize];
                if *slot < first {
                    *slot = self.nodes.len();
                    self.nodes.push(Node { parent: broker, ..Node::default() });
                }
                let node = &mut self.nodes[*slot];
                node.flow += i32::from(is_chosen);
                node.least += i32::from(is_settled);
                node.most += 1;
                *slot as u32
            };
            for partition in topic.clone() {
                let Some(ballot) = ballots.next_if(|ballot| ballot.partition as usize == partition)
                else {
                    count(1 + u32::from(self.settled[partition]), true, true);
                    continue;
                };
                for at in ballot.first..ballot.end {
                    let choice = &mut self.choices[at as usize];
                    choice.leaf = count(choice.leaf, at == ballot.chosen, false);
                }
            }
            self.slots.push(first..self.nodes.len());
        }
    }

    fn index_inbound(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.end = 0);
        self.choices.iter().for_each(|choice| self.nodes[choice.leaf as usize].end += 1);
        let mut total = 0;
        for node in &mut self.nodes {
            (node.first, total) = (total, total + node.end);
            node.end = node.first;
        }
        self.inbound.resize(total as usize, 0);
        for (index, choice) in self.choices.iter().enumerate() {
            let end = &mut self.nodes[choice.leaf as usize].end;
            self.inbound[*end as usize] = index as u32;
            *end += 1;
        }
    }
}
