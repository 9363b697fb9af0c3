//! Brings every broker to its quota without making any partition's list dearer than it need be.
//!
//! Each round labels the brokers by how many tight steps they are from one with an excess, then
//! sends replicas down the labels to brokers with room (Dinic's method). If no room can be reached,
//! the labelled brokers' prices rise until a step out of them is tight. If no step leads out at any
//! price, they hold as few replicas as they ever can: they become a group of their own, and both
//! groups get new quotas.

use super::{Group, Placement, receivers::Receivers};
use crate::optimise::{Watch, problem::Broker};

const UNLABELLED: u32 = u32::MAX;

/// How many of each broker's replicas labelling reads, until room is found. A short look sees only
/// the plentiful steps, which are the ones that can carry many replicas.
const LOOKS: [usize; 4] = [4, 64, 1024, usize::MAX];

/// A broker, or the group's pool of spare quota.
type Node = usize;

struct Search {
    group: usize,
    pool: Node,
    /// By broker: partitions that have, or had, a tight step off it, and where to go on reading them.
    held: Vec<Vec<u32>>,
    cursors: Vec<usize>,
    /// By broker: how many more of them this round may read.
    unread: Vec<usize>,
    /// How many useless ones in a row put a broker out for the round.
    patience: usize,
    labels: Vec<u32>,
    /// By label: the receiving brokers that may still lead to room.
    layers: Vec<Receivers>,
}

impl Placement<'_> {
    pub(super) fn balance(&mut self, watch: &Watch) {
        let brokers = self.counts.len();
        if (0..brokers as Broker).all(|broker| self.excess(broker) == 0) {
            return;
        }
        let mut search = Search {
            group: 0,
            pool: brokers,
            held: vec![Vec::new(); brokers],
            cursors: vec![0; brokers],
            unread: vec![0; brokers],
            patience: 0,
            labels: vec![UNLABELLED; brokers + 1],
            layers: Vec::new(),
        };
        let mut is_indexed = false;
        while search.group < self.groups.len() && !watch.should_stop() {
            let members =
                self.groups[search.group].brokers.iter().map(|&broker| Node::from(broker));
            let nodes: Vec<Node> = members.chain([search.pool]).collect();
            let sources: Vec<Node> =
                nodes.iter().copied().filter(|&n| self.node_excess(&search, n) > 0).collect();
            if sources.is_empty() {
                search.group += 1;
                continue;
            }
            if !is_indexed {
                self.index_tight_steps(&mut search);
            }
            is_indexed = true;
            let look =
                LOOKS.into_iter().find(|&look| self.label(&mut search, &nodes, &sources, look));
            tracing::trace!(
                group = search.group,
                sources = sources.len(),
                excess = sources.iter().map(|&n| self.node_excess(&search, n)).sum::<i64>(),
                ?look
            );
            if let Some(look) = look {
                search.patience = look.max(64).saturating_mul(2);
                self.send_all(&mut search, &sources);
            } else if let Some(slack) = self.least_slack_out(&search, &nodes) {
                self.raise_prices(&search, &nodes, slack);
                is_indexed = false;
            } else {
                self.split(&search);
            }
        }
    }

    /// Shuffled, so that every topic gives up its share; leaders last, to save elections.
    fn index_tight_steps(&mut self, search: &mut Search) {
        let receivers = self.receivers_by_group();
        search.held.iter_mut().for_each(Vec::clear);
        search.cursors.fill(0);
        let mut leaders = search.held.clone();
        for (partition, list) in self.lists.iter().enumerate() {
            for &from in list {
                let group = self.group_of[usize::from(from)];
                if group >= search.group
                    && self
                        .lift(partition, from)
                        .is_some_and(|lifted| lifted.has_step_under(1, &receivers[group]))
                {
                    let is_leader = from == self.problem.partitions[partition].old_leader;
                    let kind = if is_leader { &mut leaders } else { &mut search.held };
                    kind[usize::from(from)].push(partition as u32);
                }
            }
        }
        for (followers, leaders) in search.held.iter_mut().zip(&mut leaders) {
            self.random.shuffle(followers);
            self.random.shuffle(leaders);
            followers.append(leaders);
        }
    }

    fn node_excess(&self, search: &Search, node: Node) -> i64 {
        if node == search.pool {
            self.groups[search.group].excess
        } else {
            self.excess(node as Broker)
        }
    }

    /// The slack of handing one place of quota from the pool to `broker`, or back if `change` is -1.
    fn quota_slack(&self, broker: Node, change: i64) -> Option<i64> {
        let (least, most) = self.spans[broker];
        let margin = self.groups[self.group_of[broker]].price - self.prices[broker];
        (least..=most).contains(&(self.quotas[broker] + change)).then_some(margin * change)
    }

    /// Whether room can be reached, reading at most `look` partitions of each broker.
    fn label(&self, search: &mut Search, nodes: &[Node], sources: &[Node], look: usize) -> bool {
        nodes.iter().for_each(|&node| search.labels[node] = UNLABELLED);
        sources.iter().for_each(|&node| search.labels[node] = 0);
        let members = &self.groups[search.group].brokers;
        let mut unlabelled = Receivers::new(
            self,
            members.iter().copied().filter(|&b| search.labels[Node::from(b)] != 0),
        );
        let (mut queue, mut next) = (sources.to_vec(), 0);
        while next < queue.len() && queue.len() < nodes.len() {
            let node = queue[next];
            next += 1;
            let label = search.labels[node] + 1;
            let mut reach = |to: Node, slack: i64, unlabelled: &mut Receivers| {
                if slack == 0 && search.labels[to] == UNLABELLED {
                    search.labels[to] = label;
                    queue.push(to);
                    unlabelled.remove(to as Broker);
                }
            };
            if node == search.pool {
                for to in members.iter().map(|&broker| Node::from(broker)) {
                    self.quota_slack(to, -1)
                        .into_iter()
                        .for_each(|slack| reach(to, slack, &mut unlabelled));
                }
                continue;
            }
            if let Some(slack) = self.quota_slack(node, 1) {
                reach(search.pool, slack, &mut unlabelled);
            }
            let (read, unread) = search.held[node].split_at(search.cursors[node]);
            for &partition in unread.iter().chain(read).take(look) {
                let Some(lifted) = self.lift(partition as usize, node as Broker) else { continue };
                lifted.find_return(|to, slack| {
                    reach(to.into(), slack, &mut unlabelled);
                    false
                });
                while let Some(to) = unlabelled.find_tight(&lifted, 0) {
                    reach(to.into(), 0, &mut unlabelled);
                }
            }
        }
        queue.iter().any(|&node| self.node_excess(search, node) < 0)
    }

    /// The least slack of a step out of the labelled nodes, if there is any such step.
    fn least_slack_out(&self, search: &Search, nodes: &[Node]) -> Option<i64> {
        let is_labelled = |node: Node| search.labels[node] != UNLABELLED;
        let members = || nodes.iter().copied().filter(|&node| node != search.pool);
        let across = members().filter(|&broker| is_labelled(broker) != is_labelled(search.pool));
        let quota_steps = across.filter_map(|broker| {
            self.quota_slack(broker, if is_labelled(broker) { 1 } else { -1 })
        });
        let mut least = quota_steps.min().unwrap_or(i64::MAX);
        let outside = Receivers::new(
            self,
            members().filter(|&broker| !is_labelled(broker)).map(|broker| broker as Broker),
        );
        for (partition, list) in self.lists.iter().enumerate() {
            for &from in list.iter().filter(|&&from| {
                self.group_of[Node::from(from)] == search.group && is_labelled(from.into())
            }) {
                let Some(lifted) = self.lift(partition, from) else { continue };
                lifted.find_return(|to, slack| {
                    least = if is_labelled(to.into()) { least } else { least.min(slack) };
                    false
                });
                while let Some(slack) = outside.slack_under(&lifted, least) {
                    least = slack;
                }
            }
            // Slacks are whole numbers, so nothing can beat 1.
            if least == 1 {
                break;
            }
        }
        (least < i64::MAX).then_some(least)
    }

    fn send_all(&mut self, search: &mut Search, sources: &[Node]) {
        let members = &self.groups[search.group].brokers;
        let with_room = members.iter().filter(|&&broker| self.excess(broker) < 0);
        let labels = with_room
            .map(|&broker| search.labels[Node::from(broker)])
            .filter(|&label| label != UNLABELLED);
        let pool = (self.groups[search.group].excess < 0).then_some(search.labels[search.pool]);
        let deepest = labels.chain(pool.filter(|&label| label != UNLABELLED)).max().unwrap_or(0);
        let mut layers = vec![Vec::new(); deepest as usize + 1];
        for &broker in members {
            let node = Node::from(broker);
            search.unread[node] = search.held[node].len();
            match layers.get_mut(search.labels[node] as usize) {
                Some(layer) => layer.push(broker),
                None => search.labels[node] = UNLABELLED,
            }
        }
        search.layers =
            layers.into_iter().map(|layer| Receivers::new(self, layer.into_iter())).collect();
        // Sources take turns, so that each receiver's copies come from all of them.
        let mut sources = sources.to_vec();
        while !sources.is_empty() {
            sources.retain(|&node| self.node_excess(search, node) > 0 && self.send(search, node));
        }
    }

    /// Whether `node` has room or can make some. If not, it is out for this round.
    fn takes_one(&mut self, search: &mut Search, node: Node) -> bool {
        if self.node_excess(search, node) < 0 || self.send(search, node) {
            return true;
        }
        if let Some(layer) = search.layers.get_mut(search.labels[node] as usize) {
            layer.remove(node as Broker);
        }
        search.labels[node] = UNLABELLED;
        false
    }

    /// Passes one replica, or one place of quota, from `node` down the labels.
    fn send(&mut self, search: &mut Search, node: Node) -> bool {
        let next = search.labels[node] + 1;
        if next as usize >= search.layers.len() {
            return false;
        }
        if node == search.pool {
            for index in 0..self.groups[search.group].brokers.len() {
                let to = Node::from(self.groups[search.group].brokers[index]);
                if search.labels[to] == next
                    && self.quota_slack(to, -1) == Some(0)
                    && self.takes_one(search, to)
                {
                    self.quotas[to] -= 1;
                    self.groups[search.group].excess -= 1;
                    return true;
                }
            }
            return false;
        }
        if search.labels[search.pool] == next
            && self.quota_slack(node, 1) == Some(0)
            && self.takes_one(search, search.pool)
        {
            self.quotas[node] += 1;
            self.groups[search.group].excess += 1;
            return true;
        }
        let from = node as Broker;
        let give_up_at = search.unread[node].saturating_sub(search.patience);
        while search.unread[node] > give_up_at {
            let partition = search.held[node][search.cursors[node]] as usize;
            let tight = self.lift(partition, from).and_then(|lifted| {
                let back = lifted
                    .find_return(|to, slack| slack == 0 && search.labels[Node::from(to)] == next);
                back.or_else(|| search.layers[next as usize].find_tight(&lifted, partition))
            });
            let Some(to) = tight else {
                search.unread[node] -= 1;
                search.cursors[node] = (search.cursors[node] + 1) % search.held[node].len();
                continue;
            };
            // Making room may itself have moved a replica of this partition.
            if self.takes_one(search, to.into())
                && self.lift(partition, from).and_then(|l| l.slack_on(to)) == Some(0)
            {
                self.step(partition, from, to);
                // A sibling replica gains a tight step only if it had one, so it is indexed already.
                search.held[Node::from(to)].push(partition as u32);
                return true;
            }
        }
        false
    }

    fn raise_prices(&mut self, search: &Search, nodes: &[Node], rise: i64) {
        for &node in nodes.iter().filter(|&&node| search.labels[node] != UNLABELLED) {
            *self.prices.get_mut(node).unwrap_or(&mut self.groups[search.group].price) += rise;
        }
    }

    fn split(&mut self, search: &Search) {
        let members = std::mem::take(&mut self.groups[search.group].brokers);
        let (crowded, rest): (Vec<_>, _) =
            members.iter().partition(|&&b| search.labels[Node::from(b)] != UNLABELLED);
        crowded.iter().for_each(|&broker| self.group_of[usize::from(broker)] = self.groups.len());
        self.groups[search.group] = Group { brokers: rest, ..Group::default() };
        self.groups.push(Group { brokers: crowded, ..Group::default() });
        for group in [search.group, self.groups.len() - 1] {
            let total =
                self.groups[group].brokers.iter().map(|&b| self.counts[usize::from(b)]).sum();
            self.set_quotas(group, total);
        }
    }
}
