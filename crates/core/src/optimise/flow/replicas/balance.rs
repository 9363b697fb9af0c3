//! Brings every broker to its quota at the least cost.
//!
//! Each round labels the brokers with their distance, in tight steps, from a broker with an excess.
//! It then sends replicas along augmenting paths in that level graph to brokers with a deficit
//! (Dinic's algorithm). If no deficit is reachable, the labelled brokers' potentials rise until a
//! step out of them is tight. If no step leads out at any cost, the labelled brokers cannot hold
//! fewer replicas: they become a separate group, and both groups get new quotas.

use std::cell::Cell;

use super::{Group, ReplicaFlow, receivers::Receivers};
use crate::{
    optimise::{
        Cancellation,
        tuning::replica_flow::{LABELLING_DEPTHS, MIN_SAMPLE, MIN_TRIES, SAMPLE_PER_REPLICA},
    },
    problem::Broker,
};

const UNLABELLED: u32 = u32::MAX;

/// A broker, or the group's remainder.
type Node = usize;

struct Labelling {
    group: usize,
    remainder: Node,
    /// By broker: the partitions that have, or had, a tight step from the broker, and a cursor into
    /// them.
    held: Vec<Vec<u32>>,
    cursors: Vec<usize>,
    /// By broker: how many more of those partitions this round may read.
    unread: Vec<usize>,
    /// A broker is dropped from the round after this many consecutive partitions without a tight
    /// step.
    max_tries: usize,
    labels: Vec<u32>,
    /// By label: the receiving brokers that may still lead to a deficit.
    layers: Vec<Receivers>,
}

impl ReplicaFlow<'_> {
    pub(super) fn balance(&mut self, cancel: &Cancellation) {
        let brokers = self.counts.len();
        if (0..brokers as Broker).all(|broker| self.excess(broker) == 0) {
            return;
        }
        let mut state = Labelling {
            group: 0,
            remainder: brokers,
            held: vec![Vec::new(); brokers],
            cursors: vec![0; brokers],
            unread: vec![0; brokers],
            max_tries: 0,
            labels: vec![UNLABELLED; brokers + 1],
            layers: Vec::new(),
        };
        // A small excess can nearly always be sent with a sample of the partitions, which saves
        // 5 to 9% of some large plans.
        let excess: i64 = (0..brokers as Broker).map(|broker| self.excess(broker).max(0)).sum();
        let sample = MIN_SAMPLE + SAMPLE_PER_REPLICA * excess as usize;
        let (mut stride, mut is_indexed) = ((self.lists.len() / sample).max(1), false);
        while state.group < self.groups.len() && !cancel.should_stop() {
            let members = self.groups[state.group].brokers.iter().map(|&broker| Node::from(broker));
            let nodes: Vec<Node> = members.chain([state.remainder]).collect();
            let sources: Vec<Node> =
                nodes.iter().copied().filter(|&n| self.node_excess(&state, n) > 0).collect();
            if sources.is_empty() {
                state.group += 1;
                continue;
            }
            if !is_indexed {
                self.index_tight_steps(&mut state, stride);
            }
            is_indexed = true;
            let depth = LABELLING_DEPTHS
                .into_iter()
                .find(|&depth| self.label(&mut state, &nodes, &sources, depth));
            tracing::trace!(
                group = state.group,
                sources = sources.len(),
                excess = sources.iter().map(|&n| self.node_excess(&state, n)).sum::<i64>(),
                ?depth
            );
            if let Some(depth) = depth {
                state.max_tries = depth.saturating_mul(2).max(MIN_TRIES);
                self.augment_all(&mut state, &sources);
            } else if stride > 1 {
                (stride, is_indexed) = (1, false);
            } else if let Some(reduced_cost) = self.min_reduced_cost_out(&state, &nodes) {
                self.raise_potentials(&state, &nodes, reduced_cost);
                is_indexed = false;
            } else {
                self.split(&state);
            }
        }
    }

    /// Lists, for each broker, the partitions that have a tight step from it. Reads one partition in
    /// `stride`. Each list is shuffled, so that every topic gives up its share, and has the partitions
    /// that the broker leads last, to save elections.
    fn index_tight_steps(&mut self, state: &mut Labelling, stride: usize) {
        let receivers = self.receivers_by_group();
        let mut held = vec![[Vec::new(), Vec::new()]; self.counts.len()];
        let may_have_tight_copy = self.may_have_tight_copy(&receivers);
        for partition in (0..self.lists.len()).step_by(stride) {
            let (list, constraints) = (&self.lists[partition], &self.problem.partitions[partition]);
            let is_unmoved = list.len() == constraints.current.len()
                && list.iter().all(|&broker| constraints.is_on(broker));
            for &from in
                list.iter().filter(|&&b| !is_unmoved || may_have_tight_copy[usize::from(b)])
            {
                let group = self.group_of[usize::from(from)];
                if group >= state.group
                    && self
                        .movable(partition, from)
                        .is_some_and(|replica| replica.has_step_under(1, &receivers[group]))
                {
                    let is_leader = from == constraints.old_leader;
                    held[usize::from(from)][usize::from(is_leader)].push(partition as u32);
                }
            }
        }
        held.iter_mut().flatten().for_each(|partitions| self.random.shuffle(partitions));
        state.held = held.iter().map(|by_role| by_role.concat()).collect();
        state.cursors.fill(0);
    }

    fn node_excess(&self, state: &Labelling, node: Node) -> i64 {
        if node == state.remainder {
            self.groups[state.group].excess
        } else {
            self.excess(node as Broker)
        }
    }

    /// The reduced cost of giving `broker` one of the leftover replicas, or of taking one back if
    /// `change` is -1.
    fn quota_reduced_cost(&self, broker: Node, change: i64) -> Option<i64> {
        let margin = self.groups[self.group_of[broker]].potential - self.potentials[broker];
        self.ranges[broker].contains(self.quotas[broker] + change).then_some(margin * change)
    }

    /// Labels the nodes breadth first, reading at most `depth` partitions of each broker. Returns
    /// whether a deficit was reached.
    fn label(&self, state: &mut Labelling, nodes: &[Node], sources: &[Node], depth: usize) -> bool {
        nodes.iter().for_each(|&node| state.labels[node] = UNLABELLED);
        sources.iter().for_each(|&node| state.labels[node] = 0);
        let members = &self.groups[state.group].brokers;
        let mut unlabelled = Receivers::new(
            self,
            members.iter().copied().filter(|&b| state.labels[Node::from(b)] != 0),
        );
        let (mut queue, mut next) = (sources.to_vec(), 0);
        let (mut counted, mut lacking) = (0, 0);
        while next < queue.len() && queue.len() < nodes.len() {
            // Once the deficits found cover every excess, searching on would only find longer
            // paths.
            lacking += queue[counted..].iter().map(|&n| self.node_excess(state, n)).sum::<i64>();
            counted = queue.len();
            if lacking <= 0 {
                break;
            }
            let node = queue[next];
            next += 1;
            let label = state.labels[node] + 1;
            let labels = Cell::from_mut(&mut state.labels[..]).as_slice_of_cells();
            let is_unlabelled = |to: Node| labels[to].get() == UNLABELLED;
            let mut reach = |to: Node, reduced_cost: i64, unlabelled: &mut Receivers| {
                if reduced_cost == 0 && is_unlabelled(to) {
                    labels[to].set(label);
                    queue.push(to);
                    unlabelled.remove(to as Broker);
                }
            };
            if node == state.remainder {
                for to in members.iter().map(|&broker| Node::from(broker)) {
                    self.quota_reduced_cost(to, -1)
                        .into_iter()
                        .for_each(|reduced_cost| reach(to, reduced_cost, &mut unlabelled));
                }
                continue;
            }
            if let Some(reduced_cost) = self.quota_reduced_cost(node, 1) {
                reach(state.remainder, reduced_cost, &mut unlabelled);
            }
            let (read, unread) = state.held[node].split_at(state.cursors[node]);
            for &partition in unread.iter().chain(read).take(depth) {
                let Some(replica) = self.movable(partition as usize, node as Broker) else {
                    continue;
                };
                for (to, reduced_cost) in replica.returns(|to| is_unlabelled(to.into())) {
                    reach(to.into(), reduced_cost, &mut unlabelled);
                }
                while let Some(to) = unlabelled.find_tight(&replica, 0) {
                    reach(to.into(), 0, &mut unlabelled);
                }
            }
        }
        queue.iter().any(|&node| self.node_excess(state, node) < 0)
    }

    /// The least reduced cost of a step out of the labelled nodes, if there is any such step.
    fn min_reduced_cost_out(&self, state: &Labelling, nodes: &[Node]) -> Option<i64> {
        let is_labelled = |node: Node| state.labels[node] != UNLABELLED;
        let members = || nodes.iter().copied().filter(|&node| node != state.remainder);
        let across =
            members().filter(|&broker| is_labelled(broker) != is_labelled(state.remainder));
        let quota_steps = across.filter_map(|broker| {
            self.quota_reduced_cost(broker, if is_labelled(broker) { 1 } else { -1 })
        });
        let mut min = quota_steps.min().unwrap_or(i64::MAX);
        let outside = Receivers::new(
            self,
            members().filter(|&broker| !is_labelled(broker)).map(|broker| broker as Broker),
        );
        for (partition, list) in self.lists.iter().enumerate() {
            for &from in list.iter().filter(|&&from| {
                self.group_of[Node::from(from)] == state.group && is_labelled(from.into())
            }) {
                let Some(replica) = self.movable(partition, from) else { continue };
                let returns = replica.returns(|to| !is_labelled(to.into()));
                min = returns.fold(min, |min, (_, reduced_cost)| min.min(reduced_cost));
                while let Some(reduced_cost) = outside.reduced_cost_under(&replica, min) {
                    min = reduced_cost;
                }
            }
            // Reduced costs are whole numbers, so nothing can beat 1.
            if min == 1 {
                break;
            }
        }
        (min < i64::MAX).then_some(min)
    }

    fn augment_all(&mut self, state: &mut Labelling, sources: &[Node]) {
        let members = &self.groups[state.group].brokers;
        let with_deficit = members.iter().filter(|&&broker| self.excess(broker) < 0);
        let labels = with_deficit
            .map(|&broker| state.labels[Node::from(broker)])
            .filter(|&label| label != UNLABELLED);
        let remainder =
            (self.groups[state.group].excess < 0).then_some(state.labels[state.remainder]);
        let deepest =
            labels.chain(remainder.filter(|&label| label != UNLABELLED)).max().unwrap_or(0);
        let mut layers = vec![Vec::new(); deepest as usize + 1];
        for &broker in members {
            let node = Node::from(broker);
            state.unread[node] = state.held[node].len();
            match layers.get_mut(state.labels[node] as usize) {
                Some(layer) => layer.push(broker),
                None => state.labels[node] = UNLABELLED,
            }
        }
        state.layers =
            layers.into_iter().map(|layer| Receivers::new(self, layer.into_iter())).collect();
        // Sources take turns, so that each receiver's copies come from all of them.
        let mut sources = sources.to_vec();
        while !sources.is_empty() {
            sources.retain(|&node| self.node_excess(state, node) > 0 && self.augment(state, node));
        }
    }

    /// Whether `node` has a deficit, or can pass a unit on. If neither, it is dropped from this
    /// round.
    fn accepts_unit(&mut self, state: &mut Labelling, node: Node) -> bool {
        if self.node_excess(state, node) < 0 || self.augment(state, node) {
            return true;
        }
        if let Some(layer) = state.layers.get_mut(state.labels[node] as usize) {
            layer.remove(node as Broker);
        }
        state.labels[node] = UNLABELLED;
        false
    }

    /// Sends one unit from `node` along an augmenting path. Returns whether there was one.
    fn augment(&mut self, state: &mut Labelling, node: Node) -> bool {
        let next = state.labels[node] + 1;
        if next as usize >= state.layers.len() {
            return false;
        }
        if node == state.remainder {
            for index in 0..self.groups[state.group].brokers.len() {
                let to = Node::from(self.groups[state.group].brokers[index]);
                if state.labels[to] == next
                    && self.quota_reduced_cost(to, -1) == Some(0)
                    && self.accepts_unit(state, to)
                {
                    self.quotas[to] -= 1;
                    self.groups[state.group].excess -= 1;
                    return true;
                }
            }
            return false;
        }
        if state.labels[state.remainder] == next
            && self.quota_reduced_cost(node, 1) == Some(0)
            && self.accepts_unit(state, state.remainder)
        {
            self.quotas[node] += 1;
            self.groups[state.group].excess += 1;
            return true;
        }
        let from = node as Broker;
        let give_up_at = state.unread[node].saturating_sub(state.max_tries);
        while state.unread[node] > give_up_at {
            let partition = state.held[node][state.cursors[node]] as usize;
            let tight = self.movable(partition, from).and_then(|replica| {
                let mut returns = replica.returns(|to| state.labels[Node::from(to)] == next);
                let back = returns.find_map(|(to, reduced_cost)| (reduced_cost == 0).then_some(to));
                back.or_else(|| state.layers[next as usize].find_tight(&replica, partition))
            });
            let Some(to) = tight else {
                state.unread[node] -= 1;
                let next = state.cursors[node] + 1;
                state.cursors[node] = if next < state.held[node].len() { next } else { 0 };
                continue;
            };
            // The rest of the path may have moved a replica of this partition.
            if self.accepts_unit(state, to.into())
                && self.movable(partition, from).and_then(|l| l.reduced_cost_on(to)) == Some(0)
            {
                self.step(partition, from, to);
                // A sibling replica gains a tight step only if it had one, so it is indexed already.
                state.held[Node::from(to)].push(partition as u32);
                return true;
            }
        }
        false
    }

    fn raise_potentials(&mut self, state: &Labelling, nodes: &[Node], rise: i64) {
        for &node in nodes.iter().filter(|&&node| state.labels[node] != UNLABELLED) {
            *self.potentials.get_mut(node).unwrap_or(&mut self.groups[state.group].potential) +=
                rise;
        }
    }

    fn split(&mut self, state: &Labelling) {
        let members = std::mem::take(&mut self.groups[state.group].brokers);
        let (crowded, rest): (Vec<_>, _) =
            members.iter().partition(|&&b| state.labels[Node::from(b)] != UNLABELLED);
        crowded.iter().for_each(|&broker| self.group_of[usize::from(broker)] = self.groups.len());
        let fullness = self.groups[state.group].fullness;
        self.groups
            .iter_mut()
            .for_each(|group| group.fullness += usize::from(group.fullness > fullness));
        self.groups[state.group] = Group { brokers: rest, fullness, ..Group::default() };
        self.groups.push(Group { brokers: crowded, fullness: fullness + 1, ..Group::default() });
        for group in [state.group, self.groups.len() - 1] {
            let total =
                self.groups[group].brokers.iter().map(|&b| self.counts[usize::from(b)]).sum();
            self.set_quotas(group, total);
        }
    }
}
