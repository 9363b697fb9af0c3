//! The flow network for leaders, and what each goal does to it.
//!
//! Node 0 is the root and the brokers hang from it. Once `topics` is reached, each broker gets a
//! *topic node* for every topic that it might lead. Each partition chooses one leaf. An arc from a
//! node to its parent carries the leaderships below it, within limits and at a convex cost.

use std::ops::Range;

use crate::{
    objective::{Band, Role},
    optimise::{
        Cancellation,
        curve::{Curve, water_level},
        score::TopicSize,
        tuning::leader_flow::UPDATES_BEFORE_SCALING,
    },
    problem::{Broker, LeaderTier, Problem},
};

pub const ROOT: usize = 0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub potential: i64,
    /// Inflow less outflow.
    pub excess: i32,
    /// The flow on the arc to its parent, and that arc's limits.
    pub flow: i32,
    pub min: i32,
    pub max: i32,
    pub parent: u32,
    /// The node's range in [`LeaderFlow::inbound`].
    pub first: u32,
    pub end: u32,
}

/// One possible leader of one partition.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub leaf: u32,
    /// A position in [`LeaderFlow::open`].
    pub owner: u32,
    pub cost: i64,
}

/// A partition that still has more than one choice: those from `first` up to `end`.
#[derive(Clone, Copy, Debug)]
pub struct OpenPartition {
    pub partition: u32,
    pub first: u32,
    pub end: u32,
    pub chosen: u32,
}

/// Which arcs have a cost for the goal at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConvexArcs {
    None,
    Brokers,
    Topics,
}

/// Part of the network that is solved on its own.
#[derive(Clone, Debug)]
pub struct Subnetwork {
    pub nodes: Range<usize>,
    pub open: Range<usize>,
    /// One topic's topic nodes, hung straight from the root as if brokers had no limits.
    pub is_topic: bool,
}

pub struct LeaderFlow<'a> {
    pub problem: &'a Problem<'a>,
    pub nodes: Vec<Node>,
    pub choices: Vec<Choice>,
    pub open: Vec<OpenPartition>,
    /// The choices that name each leaf.
    pub inbound: Vec<u32>,
    /// By partition: its leader, once it has only one choice left.
    decided: Vec<Broker>,
    /// Each topic's topic nodes. Empty while the brokers are the leaves.
    pub topic_nodes: Vec<Range<usize>>,
    /// Each topic's part of `open`, as of the goal at hand.
    pub topic_open: Vec<Range<usize>>,
    pub convex_arcs: ConvexArcs,
    broker_curves: Vec<Curve>,
    /// By topic node, from the first: its band. Empty if there is no tolerance for topics.
    pub topic_bands: Vec<Band>,
    /// Costs are divided by two to this power while a solution is still far away.
    pub scaling_bits: u32,
    /// How many updates of the potentials are tried before costs are scaled.
    pub max_tries: usize,
    /// Whether the flow is optimal for a goal that is not frozen yet.
    is_solved: bool,
    pub labels: Labels,
    /// One for each goal so far, if a certificate was asked for.
    pub tiers: Option<Vec<LeaderTier>>,
}

impl<'a> LeaderFlow<'a> {
    /// `candidates` appends a partition's possible leaders, at least one, the one to start from first.
    pub fn new(problem: &'a Problem, mut candidates: impl FnMut(usize, &mut Vec<Broker>)) -> Self {
        let partitions = problem.partitions.len();
        let mut flow = Self {
            problem,
            nodes: vec![Node::default(); 1 + problem.brokers()],
            choices: Vec::with_capacity(3 * partitions),
            open: Vec::with_capacity(partitions),
            inbound: Vec::new(),
            decided: Vec::with_capacity(partitions),
            topic_nodes: Vec::new(),
            topic_open: Vec::new(),
            convex_arcs: ConvexArcs::None,
            broker_curves: Curve::all(problem, Role::Leader),
            topic_bands: Vec::new(),
            tiers: None,
            scaling_bits: 0,
            max_tries: UPDATES_BEFORE_SCALING,
            is_solved: false,
            labels: Labels::default(),
        };
        let mut brokers = Vec::new();
        for partition in 0..partitions {
            brokers.clear();
            candidates(partition, &mut brokers);
            flow.decided.push(brokers[0]);
            let first = &mut flow.nodes[1 + usize::from(brokers[0])];
            first.flow += 1;
            first.min += i32::from(brokers.len() == 1);
            brokers.iter().for_each(|&broker| flow.nodes[1 + usize::from(broker)].max += 1);
            if brokers.len() > 1 {
                let (first, owner) = (flow.choices.len() as u32, flow.open.len() as u32);
                flow.choices.extend(brokers.iter().map(|&b| Choice {
                    leaf: 1 + u32::from(b),
                    owner,
                    cost: 0,
                }));
                let end = flow.choices.len() as u32;
                flow.open.push(OpenPartition {
                    partition: partition as u32,
                    first,
                    end,
                    chosen: first,
                });
            }
        }
        flow
    }

    /// Each partition's leader.
    pub fn leaders(&self) -> Vec<Broker> {
        let mut leaders = self.decided.clone();
        for owner in &self.open {
            leaders[owner.partition as usize] =
                self.broker_of(self.choices[owner.chosen as usize].leaf as usize);
        }
        leaders
    }

    #[inline]
    pub fn is_topic_node(&self, node: usize) -> bool {
        node > self.broker_curves.len()
    }

    #[inline]
    pub fn has_topic_nodes(&self) -> bool {
        !self.topic_nodes.is_empty()
    }

    #[inline]
    pub fn broker_of(&self, leaf: usize) -> Broker {
        (if self.is_topic_node(leaf) { self.nodes[leaf].parent as usize } else { leaf } - 1)
            as Broker
    }

    /// The cost of the arc above `node`, if it has one for the goal at hand.
    #[inline]
    pub fn curve(&self, node: usize) -> Option<Curve> {
        match (self.convex_arcs, self.is_topic_node(node)) {
            (ConvexArcs::Topics, true) => {
                let band = self.topic_bands.get(node - 1 - self.broker_curves.len());
                let weight = self.broker_curves[self.nodes[node].parent as usize - 1].weight;
                Some(Curve { weight, band: band.copied().unwrap_or_default() })
            }
            (ConvexArcs::Brokers, false) => Some(self.broker_curves[node - 1]),
            _ => None,
        }
    }

    /// The range of optimal flows on the arc above `node`, when the potential falls by `margin`
    /// along the arc.
    #[inline(always)]
    pub fn optimal_flows(&self, node: usize, margin: i64) -> (i32, i32) {
        let Node { min, max, .. } = self.nodes[node];
        let Some(curve) = self.curve(node) else {
            return (if margin > 0 { max } else { min }, if margin < 0 { min } else { max });
        };
        let up_to = |margin: i64| {
            curve.affordable((margin << self.scaling_bits) - 1).clamp(min.into(), max.into()) as i32
        };
        (up_to(margin), up_to(margin + 1))
    }

    pub fn even_out_brokers(&mut self, cancel: &Cancellation) {
        self.freeze();
        self.convex_arcs = ConvexArcs::Brokers;
        // No leadership can leave its group, so each has a level of its own.
        for group in self.connected_brokers() {
            let total = group.iter().map(|&node| self.nodes[node].flow as usize).sum();
            let level = self.water_level(group.iter().copied(), total);
            group.iter().for_each(|&node| self.nodes[node].potential = level);
        }
        for node in 1 + self.problem.brokers()..self.nodes.len() {
            self.nodes[node].potential = self.nodes[self.nodes[node].parent as usize].potential;
        }
        self.solve_all(false, cancel);
    }

    pub fn even_out_topics(&mut self, cancel: &Cancellation) {
        self.freeze();
        self.add_topic_nodes();
        self.convex_arcs = ConvexArcs::Topics;
        self.solve_all(true, cancel);
    }

    /// Minimises the sum of `cost(partition, leader)`.
    pub fn minimise(&mut self, cost: impl Fn(usize, Broker) -> i64, cancel: &Cancellation) {
        self.freeze();
        let mut matters = false;
        for owner in &self.open {
            for index in owner.first as usize..owner.end as usize {
                let leader = self.broker_of(self.choices[index].leaf as usize);
                self.choices[index].cost = cost(owner.partition as usize, leader);
                matters |= self.choices[index].cost != self.choices[owner.first as usize].cost;
            }
        }
        if matters {
            self.solve_all(self.has_topic_nodes(), cancel);
        }
    }

    /// The brokers' nodes, in groups that share no partition, as separate pools do.
    fn connected_brokers(&self) -> Vec<Vec<usize>> {
        let mut group_of: Vec<usize> = (0..self.problem.brokers()).collect();
        let broker = |at: u32| usize::from(self.broker_of(self.choices[at as usize].leaf as usize));
        let mut apart = self.nodes[1..=group_of.len()].iter().filter(|node| node.max > 0).count();
        for owner in &self.open {
            if apart == 1 {
                break;
            }
            for other in owner.first + 1..owner.end {
                let (kept, merged) = (group_of[broker(owner.first)], group_of[broker(other)]);
                if kept != merged {
                    group_of.iter_mut().filter(|own| **own == merged).for_each(|own| *own = kept);
                    apart = apart.saturating_sub(1);
                }
            }
        }
        let mut groups = vec![Vec::new(); group_of.len()];
        (1..).zip(group_of).for_each(|(node, group)| groups[group].push(node));
        groups.retain(|group| !group.is_empty());
        groups
    }

    pub(super) fn water_level(
        &self,
        nodes: impl Iterator<Item = usize> + Clone,
        total: usize,
    ) -> i64 {
        let limits = |node: &Node| Band::new(node.min.into(), node.max.into());
        water_level(
            nodes.filter_map(|node| Some((self.curve(node)?, limits(&self.nodes[node])))),
            total as i64,
        )
    }

    fn solve_all(&mut self, topics_first: bool, cancel: &Cancellation) {
        let open_among = |first: &mut usize, topic: &Range<usize>| {
            let open = self.open[*first..].iter().take_while(|p| p.partition < topic.end as u32);
            Some(std::mem::replace(first, *first + open.count())..*first)
        };
        let topics = &self.problem.topics[..self.topic_nodes.len()];
        self.topic_open = topics.iter().scan(0, open_among).collect();
        let whole =
            Subnetwork { nodes: 1..self.nodes.len(), open: 0..self.open.len(), is_topic: false };
        self.index_inbound();
        if topics_first {
            self.solve_each_topic(cancel);
        } else {
            self.take_cheapest_choices(&whole);
        }
        self.solve(&whole, cancel);
        self.is_solved = !cancel.has_stopped();
    }

    /// Restricts the network to the optimal flows of the last goal (complementary slackness), and
    /// clears costs and potentials. Each goal starts with this, so the last goal is never frozen.
    fn freeze(&mut self) {
        if !std::mem::take(&mut self.is_solved) {
            return;
        }
        for node in 1..self.nodes.len() {
            let margin =
                self.nodes[node].potential - self.nodes[self.nodes[node].parent as usize].potential;
            (self.nodes[node].min, self.nodes[node].max) = self.optimal_flows(node, margin);
        }
        let (mut open, mut choices) = (0, 0);
        for index in 0..self.open.len() {
            let old = self.open[index];
            let chosen = self.choices[old.chosen as usize];
            let best = chosen.cost + self.nodes[chosen.leaf as usize].potential;
            let mut new = OpenPartition { first: choices, ..old };
            for at in old.first..old.end {
                let choice = self.choices[at as usize];
                if choice.cost + self.nodes[choice.leaf as usize].potential == best {
                    new.chosen = if at == old.chosen { choices } else { new.chosen };
                    self.choices[choices as usize] =
                        Choice { leaf: choice.leaf, owner: open, cost: 0 };
                    choices += 1;
                }
            }
            if choices - new.first == 1 {
                self.decided[old.partition as usize] = self.broker_of(chosen.leaf as usize);
                choices -= 1;
            } else {
                self.open[open as usize] = OpenPartition { end: choices, ..new };
                open += 1;
            }
        }
        self.open.truncate(open as usize);
        self.choices.truncate(choices as usize);
        self.nodes.iter_mut().for_each(|node| node.potential = 0);
        self.convex_arcs = ConvexArcs::None;
    }

    fn add_topic_nodes(&mut self) {
        let mut node_of = vec![ROOT; self.nodes.len()];
        self.nodes.reserve(self.choices.len() + self.decided.len() - self.open.len());
        let mut open = self.open.iter().peekable();
        for (index, topic) in self.problem.topics.iter().enumerate() {
            let first = self.nodes.len();
            let mut count = |broker: u32, is_chosen: bool, is_decided: bool| {
                let topic_node = &mut node_of[broker as usize];
                if *topic_node < first {
                    *topic_node = self.nodes.len();
                    self.nodes.push(Node { parent: broker, ..Node::default() });
                }
                let node = &mut self.nodes[*topic_node];
                node.flow += i32::from(is_chosen);
                node.min += i32::from(is_decided);
                node.max += 1;
                *topic_node as u32
            };
            for partition in topic.clone() {
                let Some(owner) = open.next_if(|owner| owner.partition as usize == partition)
                else {
                    count(1 + u32::from(self.decided[partition]), true, true);
                    continue;
                };
                for at in owner.first..owner.end {
                    let choice = &mut self.choices[at as usize];
                    choice.leaf = count(choice.leaf, at == owner.chosen, false);
                }
            }
            self.topic_nodes.push(first..self.nodes.len());
            if self.problem.objective.topic_tolerance > 0 {
                let size = TopicSize::of(self.problem, index);
                let band = |node: &Node| {
                    size.curve(self.problem, Role::Leader, node.parent as usize - 1).band
                };
                self.topic_bands.extend(self.nodes[first..].iter().map(band));
            }
        }
    }

    /// Fills `inbound`, by a counting sort of the choices.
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

pub const UNLABELLED: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct NodeLabel {
    /// Lower is nearer to a deficit.
    pub label: u32,
    /// How many of the node's outgoing steps the current round has ruled out.
    pub cursor: u32,
}

impl NodeLabel {
    pub const NONE: Self = Self { label: UNLABELLED, cursor: 0 };
}

/// Each node's distance from a deficit, which the search for augmenting paths follows.
#[derive(Default)]
pub struct Labels {
    /// By node.
    pub marks: Vec<NodeLabel>,
    /// By broker node: its topic nodes that led nearer to a deficit when they were labelled.
    pub exits: Vec<Vec<u32>>,
    /// How many topics have been read, so that the next round goes on from there.
    pub turn: usize,
    pub queue: Vec<u32>,
}

impl Labels {
    pub fn has(&self, node: usize) -> bool {
        self.marks[node].label != UNLABELLED
    }
}
