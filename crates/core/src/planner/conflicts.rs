//! Refuses rules that cannot all be met, naming them and the smallest change that would do.
//!
//! Only counting is used, so a refusal here is certain. A broker that is down still counts, since
//! it may come back: its partitions stay put and the plan says so.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use crate::{
    model::{
        cluster::{Broker, BrokerId, Cluster, Topic, without},
        policy::TopicRule,
        request::Request,
    },
    objective::{Demand, Zone, fair_shares},
    text::{self, count},
};

/// Partitions that follow the same rules.
struct Group<'a> {
    /// The first of their topics.
    topic: &'a Topic,
    rule: Option<&'a TopicRule>,
    is_selected: bool,
    rf: usize,
    partitions: usize,
    /// Positions of the staying brokers that may hold them, and of those that may lead.
    holders: Vec<usize>,
    leaders: Vec<usize>,
}

pub fn refuse(cluster: &Cluster, request: &Request) -> Result<()> {
    if request.policy.is_none() && request.move_to.is_empty() {
        return Ok(());
    }
    let groups = groups(cluster, request);
    for group in groups.iter().filter(|group| group.is_selected) {
        group.check_flags(cluster, request)?;
        group.check_holders(cluster, request)?;
        group.check_leaders(cluster, request)?;
    }
    request.replica_cap().map_or(Ok(()), |cap| check_cap(cluster, &groups, cap as usize))
}

fn groups<'a>(cluster: &'a Cluster, request: &'a Request) -> Vec<Group<'a>> {
    let mut groups = BTreeMap::new();
    for partitions in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
        let topic = cluster.topic_of(&partitions[0]);
        let is_selected = request.selects(topic);
        let rfs = partitions.iter().map(|p| request.replicas_wanted(topic, &p.target()));
        for (run, rf) in rfs.dedup_with_count() {
            let new = || Group::new(cluster, request, topic, is_selected, rf);
            groups.entry((topic.rule, is_selected, rf)).or_insert_with(new).partitions += run;
        }
    }
    groups.into_values().collect()
}

impl<'a> Group<'a> {
    fn new(
        cluster: &Cluster,
        request: &'a Request,
        topic: &'a Topic,
        is_selected: bool,
        rf: usize,
    ) -> Self {
        let pool = topic.pool.as_deref();
        let holds = |broker: &Broker| {
            !request.is_leaving(broker.id) && pool.is_none_or(|p| p.holders.contains(&broker.id))
        };
        let leads = |broker: &Broker| {
            holds(broker)
                && !request.demotes(broker)
                && pool.is_none_or(|p| p.leaders.contains(&broker.id))
        };
        Self {
            topic,
            rule: request.rule_of(topic),
            is_selected,
            rf,
            partitions: 0,
            holders: cluster.brokers.iter().positions(holds).collect(),
            leaders: cluster.brokers.iter().positions(leads).collect(),
        }
    }

    /// A flag for one run does not overrule a standing rule.
    fn check_flags(&self, cluster: &Cluster, request: &Request) -> Result<()> {
        let (Some(policy), Some(rule)) = (&request.policy, self.rule) else { return Ok(()) };
        let name = &self.topic.name;
        let outside = request.move_to.iter().filter(|&&id| !policy.lets_hold(rule, id));
        ensure!(
            outside.clone().next().is_none(),
            "--move-to names {}, but {rule} keeps {name} in {}. Add that to the pool, or leave {name} \
             out with --topics",
            brokers(outside.copied()),
            self.place(request)
        );
        let Some(rf) = rule.replication_factor else { return Ok(()) };
        if let Some(asked) = request.rf_asked_of(self.topic).filter(|&asked| asked != rf) {
            bail!(
                "--replication-factor {asked} contradicts {rule}, which gives {name} {rf}. Change \
                 the rule, or leave its topics out with --exclude-topics"
            );
        }
        let loses_replicas = cluster.partitions.iter().find(|partition| {
            partition.replicas.iter().any(|id| request.drop_broker.contains(id))
                && cluster.topic_of(partition).rule == self.topic.rule
                && request.selects(cluster.topic_of(partition))
                && without(&partition.replicas, &request.drop_broker).count() < usize::from(rf)
        });
        if let Some(partition) = loses_replicas {
            bail!(
                "--drop-broker would leave {} fewer replicas than the {rf} of {rule}. Use \
                 --remove-broker, which copies them elsewhere",
                cluster.topic_of(partition).name
            );
        }
        Ok(())
    }

    /// What confines the group, as a noun.
    fn place(&self, request: &Request) -> String {
        match self.rule.and_then(|rule| rule.pool.as_ref()) {
            Some(pool) => format!("pool {pool}"),
            None if request.move_to.is_empty() => "the cluster".into(),
            None => "--move-to".into(),
        }
    }

    fn check_holders(&self, cluster: &Cluster, request: &Request) -> Result<()> {
        let (rf, left, name) = (self.rf, self.holders.len(), &self.topic.name);
        let is_moved = !request.move_to.is_empty();
        let is_ruled =
            self.rule.is_some_and(|r| r.pool.is_some() || r.replication_factor.is_some());
        if rf <= left || !(is_moved || is_ruled) {
            return Ok(());
        }
        let place = if is_moved { "--move-to".into() } else { self.place(request) };
        let under =
            self.rule.filter(|_| is_ruled).map_or(String::new(), |r| format!("under {r}, "));
        let emptied = request
            .leaving()
            .filter(|id| self.topic.pool.as_ref().is_none_or(|pool| pool.holders.contains(id)));
        let emptied = emptied.collect_vec();
        let (without, keep) = match emptied.is_empty() {
            true => (String::new(), String::new()),
            false => (format!(" without {}", brokers(emptied)), "empty fewer brokers, ".into()),
        };
        let lower = match (left, self.rule) {
            (0, _) => String::new(),
            (_, Some(_)) => format!(", or set replication_factor = {left} in that rule"),
            (_, None) => format!(", or pass --replication-factor {left}"),
        };
        let ids = self.holders.iter().map(|&at| cluster.brokers[at].id);
        bail!(
            "{under}{name} needs {rf} brokers for its {rf} replicas, but{without} {place} has {}. \
             Either {keep}add {} to {place}{lower}",
            if left == 0 { "none".into() } else { format!("only {}", brokers(ids)) },
            count(rf - left, "broker"),
        )
    }

    fn check_leaders(&self, cluster: &Cluster, request: &Request) -> Result<()> {
        let Some(pool) = self.topic.pool.as_deref().filter(|_| self.leaders.is_empty()) else {
            return Ok(());
        };
        let name = &self.topic.name;
        let place =
            if request.move_to.is_empty() { self.place(request) } else { "--move-to".into() };
        let Some(rule) = self.rule.filter(|_| pool.leaders.is_empty()) else {
            let cause = self.rule.map_or("--move-to".into(), TopicRule::to_string);
            bail!(
                "under {cause} only {} may lead {name}, and the request demotes or empties {}. \
                 Spare one, or let another broker lead it",
                brokers(pool.leaders.iter().copied()),
                if pool.leaders.len() == 1 { "it" } else { "them all" }
            );
        };
        let in_racks = cluster.brokers.iter().filter(|broker| rule.lets_lead(broker));
        let own_racks = self.holders.iter().filter_map(|&at| cluster.brokers[at].rack.as_ref());
        bail!(
            "{rule} wants the leaders of {name} in {}, but {place} has no broker there. Add one of \
             {} to {place}, or one of these to `leader_racks`: {}",
            rule.leader_racks.join(" or "),
            brokers(in_racks.map(|broker| broker.id)),
            text::list(own_racks.sorted().dedup())
        )
    }

    /// How many replicas of each partition can go nowhere but on the brokers `inside`.
    fn confined(&self, inside: &[bool]) -> usize {
        let elsewhere = self.holders.iter().filter(|&&at| !inside[at]).count();
        let leader = !self.leaders.is_empty() && self.leaders.iter().all(|&at| inside[at]);
        self.rf.min(self.holders.len()).saturating_sub(elsewhere).max(leader.into())
    }

    fn demand(&self) -> Demand {
        let followers = self.holders.iter().copied().filter(|at| !self.leaders.contains(at));
        let (rf, leader) = (self.rf.min(self.holders.len()), usize::from(!self.leaders.is_empty()));
        let zones = vec![
            Zone { brokers: self.leaders.clone(), copies: (leader, rf) },
            Zone { brokers: followers.collect(), copies: (0, rf) },
        ];
        Demand { load: self.partitions as f64, copies: rf, zones }
    }
}

/// The most even split that the rules allow also has the lowest maximum. Its fullest brokers are
/// then checked by counting the replicas that can go nowhere else.
fn check_cap(cluster: &Cluster, groups: &[Group], cap: usize) -> Result<()> {
    let demands = groups.iter().map(Group::demand).collect_vec();
    let shares = fair_shares(&demands, &vec![1.0; cluster.brokers.len()]);
    let fullest = (0..shares.len()).sorted_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    let fullest = fullest.filter(|&at| shares[at] > cap as f64 - 1.0).collect_vec();
    let mut inside = vec![false; shares.len()];
    let mut worst = (cap, 0, inside.clone());
    for equals in fullest.chunk_by(|&a, &b| shares[a] - shares[b] < 1e-3) {
        equals.iter().for_each(|&at| inside[at] = true);
        let replicas: usize = groups.iter().map(|g| g.partitions * g.confined(&inside)).sum();
        let needed = replicas.div_ceil(inside.iter().filter(|&&is| is).count());
        if needed > worst.0 {
            worst = (needed, replicas, inside.clone());
        }
    }
    let (needed, replicas, inside) = worst;
    if needed == cap {
        return Ok(());
    }
    let ids = inside.iter().positions(|&is| is).map(|at| cluster.brokers[at].id).collect_vec();
    let confining = groups.iter().filter(|g| g.topic.pool.is_some() && g.confined(&inside) > 0);
    let causes: BTreeSet<_> = confining
        .map(|group| group.rule.map_or("--move-to".into(), TopicRule::to_string))
        .collect();
    let (under, there) = match causes.is_empty() {
        true => (String::new(), ""),
        false => (format!(" under {}", text::list(causes)), " that these topics may use"),
    };
    bail!(
        "max_replicas_per_broker = {cap} cannot be met:{under} {} must go on {}. Raise it to \
         {needed}, or add at least {}{there}",
        count(replicas, "replica"),
        brokers(ids.iter().copied()),
        count(replicas.div_ceil(cap) - ids.len(), "broker"),
    )
}

fn brokers(ids: impl IntoIterator<Item = BrokerId>) -> String {
    let ids = ids.into_iter().collect_vec();
    format!("broker{} {}", if ids.len() == 1 { "" } else { "s" }, text::list(ids))
}
