//! Resolves a request against a cluster, and refuses a request that does not fit.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Request, RequestSpec};
use crate::{
    model::{
        cluster::{Broker, BrokerId, Cluster},
        warning::Warning,
    },
    text,
};

/// Beyond this range a broker's share rounds to nothing or to everything.
pub const WEIGHTS: std::ops::RangeInclusive<f64> = 0.01..=100.0;

impl RequestSpec {
    /// The cluster and the request to measure and plan with. The cluster gains the what-if brokers,
    /// weights, capacities, zones and pools. The request lists every broker that is to be removed.
    pub fn resolve(&self, mut cluster: Cluster) -> Result<(Cluster, Request)> {
        self.check()?;
        self.add_brokers(&mut cluster)?;
        self.check_names(&cluster)?;
        self.check_patterns(&mut cluster)?;
        self.describe_brokers(&mut cluster)?;
        self.check_racks(&cluster)?;
        let request =
            Request(Self { remove_log_dir: self.find_log_dirs(&cluster)?, ..self.clone() });
        let implied = request.implied_removals(&cluster);
        let request = request.with(|spec| spec.remove_broker.extend(implied));
        request.check_log_dirs_left(&cluster)?;
        request.confine_topics(&mut cluster)?;
        Ok((cluster, request))
    }

    fn describe_brokers(&self, cluster: &mut Cluster) -> Result<()> {
        for broker in &mut cluster.brokers {
            if let Some(weight) = self.broker_weight.iter().rfind(|w| w.broker == broker.id) {
                broker.weight = weight.value;
            }
            ensure!(
                WEIGHTS.contains(&broker.weight),
                "broker {} has weight {}; a weight must be from 0.01 to 100",
                broker.id,
                broker.weight
            );
            // Without the disk's use, its size does not give the free space.
            let capacity = self.capacity.filter(|_| !broker.disks_unread);
            broker.capacity_bytes = broker.capacity_bytes.or(capacity.map(|c| c.0));
            broker.network_bytes_per_sec =
                broker.network_bytes_per_sec.or(self.bandwidth.map(|rate| rate.0));
            if let (Some(pattern), Some(rack)) = (&self.zone_pattern, &broker.rack) {
                let Some(zone) = pattern.capture(rack) else {
                    bail!(
                        "--zone-pattern {:?} finds no zone in {rack:?}, the rack of broker {}",
                        pattern.as_str(),
                        broker.id
                    );
                };
                broker.zone = Some(zone.to_owned());
            }
        }
        Ok(())
    }

    fn add_brokers(&self, cluster: &mut Cluster) -> Result<()> {
        for new in &self.add_broker {
            let Err(position) = cluster.brokers.binary_search_by_key(&new.broker, |b| b.id) else {
                bail!(
                    "--add-broker names broker {}, which is already in the cluster. An empty \
                     broker is used without the flag; --racks changes a broker's rack",
                    new.broker
                );
            };
            let rack = new.rack.clone();
            cluster.brokers.insert(position, Broker { rack, ..Broker::new(new.broker) });
        }
        Ok(())
    }

    /// A pattern that misses its topics would let a plan move topics that were meant to stay.
    fn check_patterns(&self, cluster: &mut Cluster) -> Result<()> {
        let excluded = self.exclude_topics.iter().map(|pattern| ("--exclude-topics", pattern));
        let rules = self.policy.iter().flat_map(|policy| &policy.topics);
        for (owner, pattern) in
            excluded.chain(rules.map(|rule| ("the policy's rule", &rule.pattern)))
        {
            if let Some(name) = pattern.near_miss(cluster.topics.iter().map(|t| t.name.as_str())) {
                bail!(
                    "{owner} '{}' matches no topic's whole name, only the start of {name}. End it \
                     with .* to match such topics, or with $ if it is right as it is",
                    pattern.as_str()
                );
            }
        }
        if let Some(pattern) = &self.exclude_topics
            && !cluster.topics.iter().any(|topic| pattern.matches(&topic.name))
        {
            let pattern = pattern.as_str();
            cluster.warnings.push(Warning::UnmatchedExclusion(pattern.to_string()));
        }
        Ok(())
    }

    fn check_names(&self, cluster: &Cluster) -> Result<()> {
        let replacing = self.replace_broker.iter();
        let named: Vec<(&str, Vec<BrokerId>)> = vec![
            ("--remove-broker", self.remove_broker.clone()),
            ("--drop-broker", self.drop_broker.clone()),
            ("--move-to", self.move_to.clone()),
            ("--replace-broker", replacing.flat_map(|r| [r.broker, r.value]).collect()),
            ("--demote-broker", self.demote_broker.clone()),
            ("--exclude-broker", self.exclude_broker.clone()),
            ("--only-to", self.only_to.clone()),
            ("--broker-weight", self.broker_weight.iter().map(|w| w.broker).collect()),
        ];
        for (flag, ids) in named {
            if let Some(unknown) = ids.iter().find(|&&id| cluster.broker(id).is_none()) {
                bail!(
                    "{flag} names broker {unknown}, which appears nowhere in the input. The \
                     brokers are {}; --add-broker describes one that has not joined yet",
                    text::list(cluster.brokers.iter().map(|b| b.id))
                );
            }
        }
        if let Some(twice) = self.goals.iter().duplicates().next() {
            bail!("--goals names {twice} twice");
        }
        Ok(())
    }

    fn check_racks(&self, cluster: &Cluster) -> Result<()> {
        let racks = || cluster.brokers.iter().filter_map(|b| b.rack.as_ref());
        for (flag, names) in
            [("--remove-rack", &self.remove_rack), ("--demote-rack", &self.demote_rack)]
        {
            let is_known = |name: &str| cluster.brokers.iter().any(|broker| broker.is_in(name));
            if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
                bail!(
                    "{flag} names {unknown:?}, but no broker is in that rack. The racks are: {}",
                    text::list(racks().sorted().dedup())
                );
            }
        }
        Ok(())
    }
}

impl Request {
    /// The brokers of removed racks, then for `--repair` the down brokers that hold replicas.
    fn implied_removals(&self, cluster: &Cluster) -> Vec<BrokerId> {
        let brokers = cluster.brokers.iter().filter(|broker| !self.is_leaving(broker.id));
        let in_racks = brokers.clone().filter(|b| self.remove_rack.iter().any(|r| b.is_in(r)));
        let mut down = brokers.filter(|b| self.repair && !b.state.is_up()).collect_vec();
        if !down.is_empty() {
            let holding: FxHashSet<_> =
                cluster.partitions.iter().flat_map(|p| &p.replicas).collect();
            down.retain(|broker| holding.contains(&broker.id));
        }
        in_racks.chain(down).map(|broker| broker.id).unique().collect()
    }
}
