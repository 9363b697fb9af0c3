//! What an operator should know about the input, a plan or a report: each kind, with its severity
//! and its wording. Fields hold names and figures as they are shown, with long lists cut short.

mod rates;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

pub use self::rates::RateWarning;
use super::{risk::Risk, severity::Severity};

#[derive(Clone, Debug, JsonSchema, thiserror::Error)]
#[schemars(with = "String", inline)]
pub enum Warning {
    // Reading the input. `Saved` is from a snapshot, which stores only the text.
    #[error("{0}")]
    Saved(String),
    #[error("Rates: {0}")]
    Rates(RateWarning),
    #[error(
        "kafka-log-dirs showed no directory for broker {0}, so what it holds is unknown. The tool \
         needs the Describe right on the cluster."
    )]
    NoLogDirs(String),
    #[error(
        "kcat shows a partition that is moving as one with more replicas. Add the output of \
         kafka-reassign-partitions --list to tell them apart."
    )]
    KcatHidesMoves,
    #[error(
        "The output of --execute shows its partitions as they were before that move started, so \
         it is stale. Save kafka-topics --describe for the cluster as it is."
    )]
    StaleAssignment,
    #[error(
        "Broker {0} is listed but did not answer kafka-broker-api-versions. Check it before \
         sending it data, or give --exclude-broker {0}."
    )]
    SilentBroker(String),
    #[error("kcat could not describe {topic}: {error}.")]
    KcatFailed { topic: String, error: String },
    #[error(
        "Broker {0} is in no ISR and nothing lists the brokers, so it is taken to be down. If it \
         is only catching up, add the output of kafka-broker-api-versions."
    )]
    TakenToBeDown(String),
    #[error(
        "Broker {id} is labelled {known}, but --racks says {rack}. rackplan uses {rack}; Kafka \
         goes on placing new topics by {known}."
    )]
    RackOverridden { id: String, known: String, rack: String },
    #[error("--racks names broker {0}. The cluster has no such broker, so that is ignored.")]
    RackOfNoBroker(String),
    #[error("--racks names broker {0}. It holds no replica, and is taken to be running and empty.")]
    RackOfUnlistedBroker(String),
    #[error(
        "Some log directories of broker {0} show the same size and free space, so they count as \
         one volume. If they are separate disks, that shows once they hold different amounts."
    )]
    SharedVolume(String),
    #[error(
        "The log directories leave out {0}, so they were filtered or saved at another time, and \
         do not show that any broker is empty."
    )]
    FilteredLogDirs(String),
    #[error(
        "Some partitions of {0} have extra replicas that are out of sync, as in a move that \
         kafka-topics did not mark. Add the output of kafka-reassign-partitions --list."
    )]
    UnmarkedMoves(String),
    #[error(
        "Kafka leaves out the topics that a user may not describe. Without the Describe right on \
         the cluster there is no telling whether it did, so this view may be partial."
    )]
    MayBePartial,
    #[error(
        "Broker {id} is listed but cannot be reached at {address}, so its disks are unknown: \
         {error}."
    )]
    Unreachable { id: String, address: String, error: String },
    #[error("Sizes and disks are unknown for broker {ids}: {reason}.")]
    DisksUnread { ids: String, reason: String },
    #[error(
        "Broker {0} did not report a disk capacity. Give --capacity, or --log-dir-capacity for \
         each volume."
    )]
    NoCapacity(String),
    #[error("Broker {0} has a cordoned log directory, which takes no new replica.")]
    CordonedLogDir(String),
    #[error(
        "This cluster is Redpanda. It does not show which replicas lag, and has neither Kafka's \
         throttles nor its elections, so rackplan can plan for it but not run a plan."
    )]
    Redpanda,
    #[error(
        "The voters of the controller quorum are unknown, so no broker counts as safe to stop: \
         {0}."
    )]
    VotersUnread(String),
    #[error(
        "Moves under way are unknown, so a moving partition looks like one with more replicas: \
         {0}."
    )]
    MovesUnread(String),
    #[error("The cluster could not describe {name}: {error}.")]
    TopicUnread { name: String, error: String },
    #[error("Min ISR, tiering and placement rules are unknown for {topics}. {reason}.")]
    SettingsUnread { topics: String, reason: String },
    #[error("The repair is planned without Prometheus: {0}.")]
    RepairWithoutRates(String),
    #[error("The input may show only part of the cluster, so balance figures may mean little.")]
    Partial,
    #[error("Some partitions of {0} are left out.")]
    PartitionsLeftOut(String),
    #[error("Offline, with no leader: {0}.")]
    Offline(String),
    #[error(
        "These are moving to a broker that is down, so they cannot end until it is back: {0}. \
         `rackplan apply --abort` cancels rackplan's moves, and kafka-reassign-partitions --cancel \
         any other."
    )]
    StuckMoves(String),
    #[error(
        "No {figures} is known for {partitions}. Each counts as its topic's mean, or else the \
         cluster's."
    )]
    FiguresGuessed { figures: String, partitions: String },
    #[error("The log directories hold {count} that the assignment does not put there ({logs}).")]
    StrayLogs { count: String, logs: String },
    #[error("A damaged file ({cause}) was set aside as {path}.")]
    DamagedFile { cause: String, path: String },

    // The request.
    #[error("In {file}, {rule} has no effect: an earlier rule matches each of its topics first.")]
    ShadowedRule { file: String, rule: String },
    #[error("In {file}, {rule} has no effect: it matches no topic's whole name.")]
    UnmatchedRule { file: String, rule: String },
    #[error("In {file}, {count} had no effect.")]
    MoreUnusedRules { file: String, count: String },
    #[error("--exclude-topics '{0}' matches no topic.")]
    UnmatchedExclusion(String),
    #[error(
        "The topic filters leave nothing to plan: a pattern must match a whole name. The topics \
         are {0}."
    )]
    NoTopicSelected(String),
    #[error("The {goal} goal needs {needs}, which the input lacks, so it is left out.")]
    GoalLeftOut { goal: String, needs: String },
    #[error("The failover goal ranks last, wherever --goals names it.")]
    FailoverRanksLast,
    #[error(
        "The replication factor of {0} stays as it is, since every consumer group or transaction \
         depends on it. To change it too, select it with --topics."
    )]
    CoordinatorsKeepRf(String),
    #[error("Without sizes, --batch-time has no effect.")]
    BatchTimeIgnored,
    #[error("{flag} counts for nothing, since the cluster's {what} are unknown.")]
    FlagIgnored { flag: String, what: String },

    // A plan. `StaysFull` has the cause that is an unmet part of other requests.
    #[error("No broker has a rack, so the plan treats them all as one.")]
    NoRacks,
    #[error("Broker {id} {why}, so it gets no new replicas.")]
    UnfitBroker { id: String, why: String },
    #[error("Brokers {ids} get no new replicas: each {why}.")]
    UnfitBrokers { ids: String, why: String },
    #[error(
        "This drain covers the {topics} in the input. Any other topic keeps its replicas on \
         broker {ids}."
    )]
    DrainCoversInput { topics: String, ids: String },
    #[error(
        "The controller quorum has broker {0} among its voters. A voter must keep running once it \
         is empty, until it has been taken out of the quorum."
    )]
    DrainsVoter(String),
    #[error(
        "While broker {0} is down, its partitions keep their brokers, and only their order may \
         change. --remove-broker {0} replaces its replicas."
    )]
    BrokerDown(String),
    #[error(
        "While brokers {ids} are down, their partitions keep their brokers, and only their order \
         may change. --remove-broker {flag} replaces their replicas."
    )]
    BrokersDown { ids: String, flag: String },
    #[error(
        "These are being reassigned, so they stay put and count at their targets: {0}. Run the \
         plan only once those moves have ended, as `rackplan apply` does: until then their old \
         replicas still take disk space."
    )]
    BeingReassigned(String),
    #[error(
        "These have lost a replica with a failed log directory, and it will not catch up: {0}. \
         --repair replaces it."
    )]
    LostReplicas(String),
    #[error(
        "These have a replica out of sync, so the plan keeps their in-sync replicas, and its \
         proofs hold within that limit: {0}. Planning again once they have caught up may do \
         better."
    )]
    OutOfSync(String),
    #[error("Broker {0} is not in the cluster yet: it must have joined before the plan can run.")]
    BrokerNotJoined(String),
    #[error(
        "Brokers {0} are not in the cluster yet: they must have joined before the plan can run."
    )]
    BrokersNotJoined(String),
    #[error("{count} will stay put: {names}. {cause}")]
    StayPut { count: String, names: String, cause: String },
    #[error(
        "The free space of broker {0} is split between log directories, so the plan gives it less \
         than it has room for in all, and the proofs hold within that limit."
    )]
    SplitFreeSpace(String),
    #[error(
        "Broker {closed} has too little room under {limit} in its usable log directories, so it \
         gets no new replicas."
    )]
    NoRoomInLogDirs { closed: String, limit: String },
    #[error("{0}")]
    StaysFull(String),
    #[error(
        "This plan changes which limits apply, so planning again after it has run may find a \
         little more."
    )]
    NotConverged,
    #[error(
        "Putting each new broker wherever the old one is would leave the cluster less balanced, \
         so the plan drains the old one instead. Leave out --rebalance to replace it like for \
         like."
    )]
    NotLikeForLike,
    #[error(
        "The request moves no replica that it need not, so {count} would still be on fewer racks \
         than is possible: {names}. Add --repair to spread them too."
    )]
    StillBadlySpread { count: String, names: String },
    #[error(
        "Copying {0} more would even out the brokers further, but would hardly relieve the \
         busiest, so the plan leaves that out. To have it anyway, name the goals with --goals."
    )]
    Forgone(String),
    #[error(
        "The plan keeps replicas that are down, lost or out of sync, in {0}. `rackplan apply` \
         starts no move until they are back in sync or replaced."
    )]
    KeepsUnhealthy(String),
    #[error(
        "At today's writes broker {broker} may be full in {time}, and space comes back only as \
         each move ends. Lower the retention of {topic} first, or enlarge that disk."
    )]
    FullBeforeRelief { broker: String, time: String, topic: String },
    #[error(
        "Moving {0} would copy less, but free the disk much later. So the plan leaves the slowest \
         partitions in place, and its proofs hold within that limit."
    )]
    SlowCopiesAvoided(String),
    #[error("The search was cut short; a better plan may exist.")]
    CutShort,
    #[error("The search for smaller budgets was cut short, so they may buy more.")]
    FrontierCutShort,
    /// A risk, as the throttle advice repeats it.
    #[error("{}", .0.message)]
    Risk(Risk),
    /// A finding, a blocker or a verdict that only warns here, in its own words.
    #[error("{0}")]
    Other(String),

    // What a report's figures rest on.
    #[error("Only the local bytes of tiered topics count and move: {0}.")]
    Tiered(String),
    #[error(
        "Only the local bytes of tiered topics count, and a move copies only what is not yet \
         uploaded: {0}."
    )]
    TieredUnuploaded(String),
    #[error("Monthly costs rest on a short sample of writes, which may not be typical.")]
    SampledCosts,
    #[error(
        "There are several log directories on {brokers}. Kafka picks one by partition count, so \
         one can fill while the broker has room. The fullest is {path} on broker {id}, with \
         {used}. With each replica's directory, from the live cluster or kafka-log-dirs, a plan \
         avoids that."
    )]
    UnplacedInLogDirs { brokers: String, path: String, id: String, used: String },
    #[error(
        "The sizes of the log directories on {0} are unknown, so each counts as an equal part of \
         the capacity; --log-dir-capacity gives them."
    )]
    LogDirsTakenAsEqual(String),
    #[error(
        "The sizes of the log directories on {0} are unknown, so they count as alike, and as even \
         within a tenth of their mean use."
    )]
    LogDirsTakenAsAlike(String),
    #[error(
        "Moves are under way, and count at their targets. Until they end, \
         kafka-reassign-partitions refuses a plan without --additional."
    )]
    MovesUnderWay,
    #[error(
        "No rack is known for {0}, so rack coverage there was NOT checked; --racks supplies \
         racks."
    )]
    CoverageUnchecked(String),
    #[error(
        "It names no log directory for {0}. Kafka takes the one with the fewest logs, whatever \
         its free space, so the figures for directories are a guess at that."
    )]
    LogDirsGuessed(String),
    #[error("Kafka starts only {0} changes of one request and fails the rest: split the file.")]
    TooManyChanges(String),
    #[error("{name}: {warning}")]
    OfPlan { name: String, warning: Box<Warning> },
    #[error("The answer does without {0}, which must be live to count.")]
    SizedWithout(String),
    #[error("The plan has a risk. {0}")]
    RiskyAnswer(String),
    #[error("The search was cut short, so fewer brokers may do.")]
    SizingCutShort,
    #[error("No group has what is down: {0}.")]
    DownInNoGroup(String),
    #[error("The controller quorum has no voter to spare. Bring the others back first.")]
    NoVoterToSpare,
    #[error("The active controller is unknown, so it may not be last.")]
    ControllerUnknown,

    // `status` and `propose`.
    #[error("The partitions of deleted topics are left out: {0}.")]
    DeletedTopics(String),
    #[error(
        "A cancelled move left the replicas of {0} in another order. `rackplan apply --abort` \
         restores it."
    )]
    CancelledOrder(String),
    #[error("This input shows no leaders, so the elections were NOT checked.")]
    ElectionsUnchecked,
    #[error(
        "`rackplan apply` has not put the throttle settings back. If it is not running, run it \
         again."
    )]
    ThrottlesNotRestored,
    #[error(
        "Partitions outside the plan have changed since it was made, so the result may differ \
         from its report."
    )]
    OthersChanged,
    #[error("No broker has a rack here, so racks were NOT checked.")]
    RacksUnchecked,
    #[error("Some moves, throttles or runs were NOT checked: {0}.")]
    RunsUnread(String),
    #[error("Throttles and runs were NOT checked: that needs --bootstrap-server.")]
    RunsUnchecked,
    #[error("`fill-brokers` names broker {0}, which has not joined.")]
    FillBrokerNotJoined(String),
    #[error(
        "Left empty, and out of these figures: {0}. A proposal fills an empty broker only if \
         `fill-brokers` names it."
    )]
    LeftEmpty(String),
    #[error("`{key}` was NOT checked: it needs {needs}.")]
    TriggerUnchecked { key: String, needs: &'static str },
    #[error("`rack-violations` was NOT checked: no broker has a rack.")]
    RackTriggerUnchecked,
}

impl Warning {
    /// From the text that a snapshot stores.
    pub fn saved(text: String) -> Self {
        match text.strip_prefix("Rates: ") {
            Some(text) => RateWarning::Saved(text.into()).into(),
            None => Self::Saved(text),
        }
    }

    pub fn severity(&self) -> Severity {
        match self {
            Self::OfPlan { warning, .. } => warning.severity(),
            Self::FullBeforeRelief { .. } => Severity::Critical,
            Self::CordonedLogDir(_)
            | Self::FailoverRanksLast
            | Self::NotConverged
            | Self::NotLikeForLike
            | Self::Forgone(_)
            | Self::SlowCopiesAvoided(_)
            | Self::Tiered(_)
            | Self::TieredUnuploaded(_) => Severity::Info,
            _ => Severity::Warning,
        }
    }

    pub fn is_about_unknown_reads(&self) -> bool {
        matches!(self, Self::Rates(RateWarning::OffsetsUnread(_) | RateWarning::CommitsUnread(_)))
    }
}

impl From<RateWarning> for Warning {
    fn from(warning: RateWarning) -> Self {
        Self::Rates(warning)
    }
}

/// By the text, so that a cluster equals its own snapshot.
impl PartialEq for Warning {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

/// Reports and snapshots have only the text.
impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
