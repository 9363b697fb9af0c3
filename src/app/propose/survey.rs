//! The cluster as one round finds it.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{
    config::Config,
    triggers::{self, Reading},
};
use crate::{
    formats::proposals::{Fault, Purpose},
    model::{
        cluster::{Broker, BrokerId, Cluster, Replicas},
        goal::Goal,
        request::{Request, RequestSpec},
        warning::Warning,
    },
    planner,
    report::{CheckReport, Finding, format, stats::Audit},
    rollout::{Overrides, Status},
    text,
};

/// What a proposal is wanted for. `serve` narrows the config's request to one kind of job at a time.
#[derive(Clone)]
pub struct Need {
    pub request: RequestSpec,
    pub fill_brokers: Vec<BrokerId>,
    /// Positions of the partitions that are copied only if the request demands it.
    pub immovable: BTreeSet<usize>,
    pub purpose: Option<Purpose>,
    /// The faults to mend, as whole sentences. With any, the triggers are not asked.
    pub causes: Vec<String>,
}

impl Need {
    /// All that the config asks for.
    pub fn of(config: &Config) -> Self {
        Self {
            request: config.planning.options.request.clone(),
            fill_brokers: config.fill_brokers.clone(),
            immovable: BTreeSet::new(),
            purpose: None,
            causes: Vec::new(),
        }
    }

    /// The repair of failed and overfull log directories, which no trigger sees. `None` if there are none.
    pub fn for_log_dirs(config: &Config, check: &CheckReport) -> Option<Self> {
        let (mut need, mut faults) = (Self::of(config), BTreeSet::new());
        for finding in check.findings.iter().filter(|_| !need.request.leaders_only) {
            match finding {
                Finding::FailedLogDirs { dirs, lost } if lost.count > 0 => {
                    faults.extend(dirs.iter().map(|dir| Fault::FailedLogDir(dir.0)));
                }
                Finding::OverfullDisks { disks, .. }
                    if need.request.pursues(Goal::Fill) && disks[0].log_dir.is_some() =>
                {
                    faults.extend(disks.iter().map(|disk| Fault::FullDisk(disk.broker)));
                }
                _ => continue,
            }
            need.causes.push(finding.to_string());
        }
        let kind = faults.first()?.remedy();
        (need.request.repair, need.request.rebalance) = (true, false);
        need.purpose = Some(Purpose { kind, faults, spared: BTreeSet::new(), moves_again: false });
        Some(need)
    }

    /// Whether the operator has said that this broker is to be used.
    pub fn fills(&self, id: BrokerId) -> bool {
        let request = &self.request;
        self.fill_brokers.contains(&id)
            || request.only_to.contains(&id)
            || request.move_to.contains(&id)
            || request.policy.as_ref().is_some_and(|policy| policy.names(id))
            || request.replace_broker.iter().any(|pair| pair.value == id)
    }
}

pub struct Survey {
    pub need: Need,
    /// The cluster to plan and measure, less the empty brokers that the config does not name. With
    /// fair shares, those brokers would make every other broker look overloaded.
    pub cluster: Cluster,
    /// The config's request, resolved against that cluster.
    pub request: Request,
    /// Of the whole cluster, empty brokers included.
    pub check: CheckReport,
    pub audit: Audit,
    pub readings: Vec<Reading>,
    /// Why nothing should be proposed just now, as whole sentences.
    pub holds: Vec<String>,
    pub warnings: Vec<Warning>,
    /// The running brokers among those left empty.
    pub idle: Vec<BrokerId>,
    left_empty: Vec<Broker>,
    live: bool,
}

impl Survey {
    /// `live` says that `cluster` was read from its brokers just now.
    pub fn new(cluster: Cluster, live: bool, config: &Config, need: Need) -> Result<Self> {
        let (mut cluster, request) = need.request.resolve(cluster)?;
        let mut warnings = Vec::new();
        if let Some(id) = config.fill_brokers.iter().find(|&&id| cluster.broker(id).is_none()) {
            warnings.push(Warning::FillBrokerNotJoined(id.to_string()));
        }

        let positions = cluster.broker_positions();
        let mut holds_replicas = vec![false; cluster.brokers.len()];
        for &id in cluster.partitions.iter().flat_map(|partition| &partition.replicas) {
            holds_replicas[positions.of(id)] = true;
        }
        let is_empty = |id| !holds_replicas[positions.of(id)];
        let is_named = |id| need.fills(id) || request.is_leaving(id);
        // Kafka lists a drained and stopped broker as fenced until it is unregistered.
        let down = cluster.brokers.iter().filter(|broker| !broker.state.is_up()).map(|b| b.id);
        let down = down.filter(|&id| !is_empty(id) && !request.is_leaving(id)).collect_vec();
        // A fault is mended whatever else is unknown.
        let unread = unread_disks(&cluster).filter(|_| need.causes.is_empty());
        let holds = [down_brokers(&down), moving(&cluster), unread].into_iter().flatten().collect();

        let has_partitions = !cluster.partitions.is_empty();
        if !has_partitions && cluster.brokers.is_empty() {
            bail!("the input has no brokers and no partitions");
        }
        let check = CheckReport::new(config.planning.options.subject(&cluster, &request.as_is()));
        let unwanted = |id| has_partitions && is_empty(id) && !is_named(id);
        let left_empty = cluster.brokers.extract_if(.., |b| unwanted(b.id)).collect_vec();
        let idle = left_empty.iter().filter(|b| b.state.is_up()).map(|b| b.id).collect_vec();
        if !idle.is_empty() {
            let notice = Warning::LeftEmpty(format::brokers(&idle));
            tracing::info!("{notice}");
            cluster.warnings.push(notice);
        }
        // Otherwise missing racks would look like no violations, and the run would stay quiet.
        planner::refuse_unknown_racks(&cluster, &request)?;

        let (audit, readings) = measure(&cluster, &request, config, &cluster.assignment());
        warnings.extend(triggers::unchecked(&config.triggers, &audit));
        Ok(Self {
            need,
            cluster,
            request,
            check,
            audit,
            readings,
            holds,
            warnings,
            idle,
            left_empty,
            live,
        })
    }

    /// What the triggers would read if the cluster were on these lists.
    pub fn readings_after(&self, config: &Config, lists: &[Replicas]) -> Vec<Reading> {
        measure(&self.cluster, &self.request, config, lists).1
    }

    /// What `rackplan status` would say of this bundle.
    pub fn status(&self, bundle: &Path) -> Result<Status> {
        let mut whole = self.cluster.clone();
        whole.brokers.extend_from_slice(&self.left_empty);
        whole.brokers.sort_by_key(|broker| broker.id);
        Status::new(bundle, whole, self.live, Overrides::default())
    }
}

fn measure(
    cluster: &Cluster,
    request: &Request,
    config: &Config,
    lists: &[Replicas],
) -> (Audit, Vec<Reading>) {
    let audit = Audit::new(cluster, request, lists, config.planning.options.report.assume_min_isr);
    let readings = triggers::read(&config.triggers, cluster, request, lists, &audit);
    (audit, readings)
}

fn down_brokers(down: &[BrokerId]) -> Option<String> {
    let verb = format::verb(down.len() as u64, "is", "are");
    (!down.is_empty()).then(|| format!("{} {verb} down.", format::capital(&format::brokers(down))))
}

/// Such a disk may be the very one that the open proposal relieves.
fn unread_disks(cluster: &Cluster) -> Option<String> {
    let has_any = cluster.brokers.iter().any(|broker| !broker.disks_unread && broker.state.is_up());
    let unread = cluster
        .brokers
        .iter()
        .filter(|broker| has_any && broker.disks_unread && broker.state.is_up());
    let ids = unread.map(|broker| broker.id).collect_vec();
    (!ids.is_empty()).then(|| format!("The disks of {} could not be read.", format::brokers(&ids)))
}

fn moving(cluster: &Cluster) -> Option<String> {
    let moving = cluster.partitions.iter().positions(|partition| partition.moving.is_some());
    let names = text::list(moving.map(|index| cluster.partition_name(index)));
    (!names.is_empty()).then(|| format!("Partitions are moving: {names}."))
}
