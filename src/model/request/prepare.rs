//! Applies the flags that describe brokers, and refuses flags that do not fit the cluster.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::Request;
use crate::{
    model::cluster::{Broker, BrokerId, Cluster},
    text,
};

/// Beyond this range a broker's share rounds to nothing or to everything.
pub const WEIGHTS: std::ops::RangeInclusive<f64> = 0.01..=100.0;

impl Request {
    /// Adds what-if brokers, weights, capacities, zones and pools to the cluster, and the brokers of
    /// removed racks to the request. Call it once, before anything is measured.
    pub fn prepare(&mut self, cluster: &mut Cluster) -> Result<()> {
        self.add_brokers(cluster)?;
        self.check_names(cluster)?;
        self.check_patterns(cluster)?;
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
            // A size says nothing of the room on a disk whose use was not read.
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
            let is_in_removed_rack = self.remove_rack.iter().any(|name| broker.is_in(name));
            if is_in_removed_rack && !self.is_leaving(broker.id) {
                self.remove_broker.push(broker.id);
            }
        }
        self.check_racks(cluster)?;
        self.check_log_dirs(cluster)?;
        self.write_off_down_brokers(cluster);
        self.confine_topics(cluster)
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

    /// A pattern that misses its topics would let a plan move those that it was to hold in place.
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
            cluster.warnings.push(format!("--exclude-topics '{pattern}' matches no topic."));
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
