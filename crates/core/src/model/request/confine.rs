//! Gives each topic the brokers and the replication factor that the policy and the flags call for.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, bail};
use itertools::Itertools;

use super::Request;
use crate::{
    model::{
        cluster::{Broker, Clients, Cluster, Pool, Topic},
        policy::{Policy, TopicRule},
        warning::Warning,
    },
    text,
};

/// A policy that many clusters share may have hundreds of rules for topics that this one lacks.
const UNUSED_RULES_NAMED: usize = 5;

impl Request {
    /// What `--replication-factor` asks of the topic. Every consumer group and transaction depends on
    /// the coordinator topics, so `--topics` must select those.
    pub fn rf_asked_of(&self, topic: &Topic) -> Option<u16> {
        let is_meant = !topic.is_coordinator() || self.topics.is_some();
        self.replication_factor.filter(|_| is_meant && self.selects(topic))
    }

    pub(super) fn confine_topics(&self, cluster: &mut Cluster) -> Result<()> {
        if self.policy.is_none() && self.move_to.is_empty() && self.replication_factor.is_none() {
            return Ok(());
        }
        let no_policy = Policy::default();
        let policy = self.policy.as_ref().unwrap_or(&no_policy);
        check_names(policy, cluster)?;
        let mut pools = HashMap::new();
        let mut is_used = vec![false; policy.topics.len()];
        for topic in &mut cluster.topics {
            let at = policy.rule_of(&topic.name);
            topic.rule = at.map(|at| at as u16);
            at.into_iter().for_each(|at| is_used[at] = true);
            let rule = at.map(|at| &policy.topics[at]);
            let is_moved = self.selects(topic) && !self.move_to.is_empty();
            let pool = || self.pool(policy, rule, is_moved, &cluster.brokers).map(Arc::new);
            topic.pool.clone_from(pools.entry((at, is_moved)).or_insert_with(pool));
            let rf = rule.filter(|rule| !rule.frozen).and_then(|rule| rule.replication_factor);
            topic.replication_factor = self.rf_asked_of(topic).or(rf);
            rule.inspect(|rule| locate_clients(&mut topic.clients, rule));
        }
        // A frozen topic's pool still guides the fair shares, unless the topic lies outside it.
        for partition in &cluster.partitions {
            let topic = &mut cluster.topics[partition.topic as usize];
            let is_outside = |pool: &mut Arc<Pool>| {
                !pool.leaders.contains(&partition.replicas[0])
                    || !partition.replicas.iter().all(|id| pool.holders.contains(id))
            };
            if self.freezes(topic) {
                topic.pool.take_if(is_outside);
            }
        }
        let unused = policy.topics.iter().zip(is_used).filter(|(_, is_used)| !is_used);
        let mut unused = unused.map(|(rule, _)| rule);
        for rule in unused.by_ref().take(UNUSED_RULES_NAMED) {
            let is_shadowed = cluster.topics.iter().any(|topic| rule.pattern.matches(&topic.name));
            let (file, rule) = (policy.file.to_string(), rule.to_string());
            cluster.warnings.push(match is_shadowed {
                true => Warning::ShadowedRule { file, rule },
                false => Warning::UnmatchedRule { file, rule },
            });
        }
        if let more @ 1.. = unused.count() {
            let (file, count) = (policy.file.to_string(), text::count(more, "more rule"));
            cluster.warnings.push(Warning::MoreUnusedRules { file, count });
        }
        Ok(())
    }

    /// `None` if the topic may use every broker in every role.
    fn pool(
        &self,
        policy: &Policy,
        rule: Option<&TopicRule>,
        is_moved: bool,
        brokers: &[Broker],
    ) -> Option<Pool> {
        let holders = brokers.iter().filter(|broker| {
            rule.is_none_or(|rule| policy.lets_hold(rule, broker.id))
                && (!is_moved || self.move_to.contains(&broker.id))
        });
        let leaders = holders.clone().filter(|b| rule.is_none_or(|rule| rule.lets_lead(b)));
        let pool = Pool {
            holders: holders.map(|broker| broker.id).collect(),
            leaders: leaders.map(|broker| broker.id).collect(),
        };
        (pool.leaders.len() < brokers.len()).then_some(pool)
    }
}

fn locate_clients(clients: &mut Clients, rule: &TopicRule) {
    let known = [
        (&mut clients.producer_racks, &rule.producer_racks),
        (&mut clients.consumer_racks, &rule.consumer_racks),
    ];
    for (parts, racks) in known.into_iter().filter(|(_, racks)| !racks.is_empty()) {
        let racks = racks.iter().unique().collect_vec();
        *parts = racks.iter().map(|&rack| (rack.clone(), 1.0 / racks.len() as f32)).collect();
    }
}

fn check_names(policy: &Policy, cluster: &Cluster) -> Result<()> {
    let file = &policy.file;
    for (name, pool) in &policy.pools {
        if let Some(unknown) = pool.brokers.iter().find(|&&id| cluster.broker(id).is_none()) {
            bail!(
                "{file}: line {}: pool {name:?} names broker {unknown}, which appears nowhere in \
                 the input. The brokers are {}",
                pool.line,
                text::list(cluster.brokers.iter().map(|broker| broker.id))
            );
        }
    }
    for rule in &policy.topics {
        let is_known = |name: &str| cluster.brokers.iter().any(|broker| broker.is_in(name));
        let lists = [
            ("leader_racks", &rule.leader_racks, rule.leader_racks_line),
            ("producer_racks", &rule.producer_racks, rule.line),
            ("consumer_racks", &rule.consumer_racks, rule.line),
        ];
        for (key, names, line) in lists {
            let Some(unknown) = names.iter().find(|name| !is_known(name)) else { continue };
            let racks = cluster.brokers.iter().filter_map(|broker| broker.rack.as_ref());
            let known = match text::list(racks.sorted().dedup()) {
                racks if racks.is_empty() => "No broker has a rack".to_owned(),
                racks => format!("The racks are: {racks}"),
            };
            bail!(
                "{file}: line {line}: `{key}` names {unknown:?}, but no broker is in that rack. {known}"
            );
        }
    }
    Ok(())
}
