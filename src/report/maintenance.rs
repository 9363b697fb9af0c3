//! The reports of `can-stop` and `restart-order`.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ClusterFacts, Subject, VERSION, format,
    stats::{Busiest, Partitions},
};
use crate::{
    maintenance::{
        Survivor, Unavoidable,
        order::Order,
        stop::{Cause, Unknown, Verdict},
    },
    model::{
        cluster::{BrokerId, Cluster},
        units::Fraction,
        warning::Warning,
    },
};

/// What `rackplan can-stop` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CanStopReport {
    pub version: u32,
    /// Null if the cluster could not be read.
    pub cluster: Option<ClusterFacts>,
    /// Those that are to stop.
    pub brokers: Vec<BrokerId>,
    /// Whether there are no blockers.
    pub safe: bool,
    /// The worst first.
    pub blockers: Vec<Blocker>,
    /// For how long a live cluster has been safe. Null for a no, and for saved files.
    pub held_seconds: Option<u64>,
    /// How many partitions have a replica on the brokers.
    pub partitions: u64,
    pub outages: Outages,
    pub load: Load,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(into = "BlockerJson")]
#[schemars(with = "BlockerJson")]
pub struct Blocker {
    pub cause: Cause,
    pub partitions: Partitions,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Blocker")]
struct BlockerJson {
    kind: BlockerKind,
    message: String,
    partitions: Partitions,
}

/// Later versions may add kinds.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum BlockerKind {
    Offline,
    BelowMinIsr,
    Quorum,
    Moving,
    OverloadedSurvivor,
    Unknown,
}

/// What any restart of the brokers does, so that it blocks none.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Outages {
    /// These have one replica.
    pub offline: Partitions,
    /// These need every replica for their min ISR, so `acks=all` writes stop.
    pub unwritable: Partitions,
    /// Whether a voter stops, of a quorum with fewer than three.
    pub controller: bool,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Load {
    /// False without read and write rates and network capacities.
    pub checked: bool,
    /// The most network out among the brokers that take on load. Null if none does.
    pub busiest: Option<Busiest>,
}

/// What `rackplan restart-order` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RestartOrderReport {
    pub version: u32,
    pub cluster: ClusterFacts,
    /// Every running broker, in the order of their restarts.
    pub groups: Vec<Vec<BrokerId>>,
    /// No order has fewer groups.
    pub bound: u64,
    /// Null if unknown. If it is a broker, it is the last of the last group.
    pub active_controller: Option<BrokerId>,
    /// The partitions that keep whole racks from being the groups, if that would make fewer.
    pub forcing: Partitions,
    /// How many of those a plan could spread over more racks.
    pub mendable: u64,
    /// Whether there are more groups so that the survivors can carry the load.
    pub split_for_load: bool,
    /// The partitions that are moving, or have no in-sync replica to spare just now.
    pub not_ready: Partitions,
    pub outages: Outages,
    pub load: Load,
    pub warnings: Vec<Warning>,
}

impl CanStopReport {
    pub fn new(subject: Subject, brokers: Vec<BrokerId>, verdict: Verdict) -> Self {
        let cluster = subject.cluster;
        let blockers = verdict.blockers.into_iter().map(|blocker| Blocker {
            cause: blocker.cause,
            partitions: Partitions::of(cluster, blocker.partitions),
        });
        let blockers: Vec<_> = blockers.collect();
        let led_elsewhere = Partitions::of(cluster, verdict.led_elsewhere).if_any().map(|all| {
            format::partitions_are(&all, "to be led from outside the policy's leader racks")
        });
        Self {
            version: VERSION,
            cluster: Some(ClusterFacts::new(subject)),
            brokers,
            safe: blockers.is_empty(),
            blockers,
            held_seconds: None,
            partitions: verdict.partitions as u64,
            outages: Outages::new(cluster, verdict.unavoidable),
            load: Load::new(verdict.is_load_known, verdict.busiest),
            warnings: warnings(cluster, verdict.assumed)
                .chain(led_elsewhere.map(Warning::Other))
                .collect(),
        }
    }

    /// The answer for a live cluster that could not be read.
    pub fn unread(brokers: Vec<BrokerId>, error: &anyhow::Error) -> Self {
        let cause = Cause::Unknown(Unknown::Unread(format!("The reading failed: {error:#}.")));
        Self {
            version: VERSION,
            cluster: None,
            brokers,
            safe: false,
            blockers: vec![Blocker { cause, partitions: Partitions::default() }],
            held_seconds: None,
            partitions: 0,
            outages: Outages::default(),
            load: Load::default(),
            warnings: Vec::new(),
        }
    }
}

impl RestartOrderReport {
    pub fn new(subject: Subject, order: Order) -> Self {
        let cluster = subject.cluster;
        let down = cluster.brokers.iter().filter(|broker| !broker.state.is_up());
        let down: Vec<_> = down.map(|broker| broker.id).collect();
        let notes = [
            (!down.is_empty()).then(|| Warning::DownInNoGroup(format::brokers(&down))),
            (!order.is_quorum_ready).then_some(Warning::NoVoterToSpare),
            (cluster.active_controller.is_none() && cluster.quorum_voters.is_some())
                .then_some(Warning::ControllerUnknown),
        ];
        Self {
            version: VERSION,
            cluster: ClusterFacts::new(subject),
            groups: order.groups,
            bound: order.bound as u64,
            active_controller: cluster.active_controller,
            forcing: Partitions::of(cluster, order.forcing),
            mendable: order.mendable as u64,
            split_for_load: order.is_split_for_load,
            not_ready: Partitions::of(cluster, order.not_ready),
            outages: Outages::new(cluster, order.unavoidable),
            load: Load::new(order.is_load_known, order.busiest),
            warnings: warnings(cluster, order.unknowns)
                .chain(notes.into_iter().flatten())
                .collect(),
        }
    }
}

/// The input's own warnings, then what is assumed for want of it.
fn warnings(cluster: &Cluster, assumed: Vec<Unknown>) -> impl Iterator<Item = Warning> {
    let word =
        |unknown| Blocker { cause: Cause::Unknown(unknown), partitions: Partitions::default() };
    cluster
        .warnings
        .iter()
        .cloned()
        .chain(assumed.into_iter().map(word).map(|own| Warning::Other(own.to_string())))
}

impl Outages {
    fn new(
        cluster: &Cluster,
        Unavoidable { offline, unwritable, controller }: Unavoidable,
    ) -> Self {
        let [offline, unwritable] = [offline, unwritable].map(|all| Partitions::of(cluster, all));
        Self { offline, unwritable, controller }
    }
}

impl Load {
    fn new(checked: bool, busiest: Option<Survivor>) -> Self {
        let busiest = busiest.map(|survivor| Busiest {
            broker: survivor.broker,
            value: survivor.egress,
            utilisation: Some(Fraction(survivor.utilisation())),
        });
        Self { checked, busiest }
    }
}

impl From<Blocker> for BlockerJson {
    fn from(blocker: Blocker) -> Self {
        let kind = match blocker.cause {
            Cause::Replicas { goes_offline: true, .. } => BlockerKind::Offline,
            Cause::Replicas { .. } => BlockerKind::BelowMinIsr,
            Cause::Quorum { .. } => BlockerKind::Quorum,
            Cause::Moving => BlockerKind::Moving,
            Cause::Overload(_) => BlockerKind::OverloadedSurvivor,
            Cause::Unknown(_) => BlockerKind::Unknown,
        };
        Self { kind, message: blocker.to_string(), partitions: blocker.partitions }
    }
}
