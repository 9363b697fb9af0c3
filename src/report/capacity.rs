//! The report of `capacity`: how near each limit the cluster is, and how many brokers it needs.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ClusterFacts, Finding, Planned, Subject, VERSION, changes::Work, facts, faults, format,
};
use crate::{
    formats::fingerprint::fingerprint,
    model::{
        cluster::{Broker, BrokerId, Cluster},
        request::Request,
        units::{BytesPerSec, Fraction},
        warning::Warning,
    },
    objective::Domain,
    planner::sizing::{self, Addition, Answer, Limit, Question, Sizing, Survive, Trial, Usage},
    report::stats::{Audit, Availability},
};

/// What `rackplan capacity` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CapacityReport {
    pub version: u32,
    /// Names the brokers, their racks and every replica list.
    pub fingerprint: String,
    pub cluster: ClusterFacts,
    /// What was added to every size and rate.
    pub growth: Fraction,
    pub survive: Survive,
    /// Why the cluster as it is would not take the growth and the loss. With any, `--exit-code` exits 3.
    pub findings: Vec<Finding>,
    pub warnings: Vec<Warning>,
    /// Why the input may understate the load. The answer then removes no broker. Its wording may change.
    pub doubt: Option<&'static str>,
    /// Each resource whose limit is known on every broker.
    pub resources: Vec<ResourceUse>,
    pub unchecked: Vec<Unchecked>,
    /// The resource with the least room to grow. Null if none grows.
    pub runs_out_first: Option<Limit>,
    /// Null if no size was found that does; a finding says why.
    pub answer: Option<Size>,
}

/// One resource, on the broker that is nearest to its limit in each case.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ResourceUse {
    pub name: Limit,
    pub now: Use,
    pub after_growth: Use,
    /// After the growth and the worst loss.
    pub after_loss: Use,
    /// That loss, such as `rack az-1`. Null if no loss takes a broker nearer to its limit.
    pub worst_loss: Option<String>,
    /// How much today's load can grow before the worst loss passes the limit; negative if it does
    /// already. Null for replicas, and without any load.
    pub room_to_grow: Option<Fraction>,
    /// After the growth and the worst loss, with the answer's brokers and plan. Null without an answer.
    pub with_answer: Option<Use>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Use {
    pub broker: BrokerId,
    /// Set where one volume is fuller than the broker as a whole. The figures are then that volume's.
    pub log_dir: Option<String>,
    /// In bytes, bytes per second or replicas.
    pub value: u64,
    /// For a disk, its size times `--max-disk-fill`.
    pub limit: u64,
    /// The value over the limit.
    pub share: Fraction,
    /// Every broker that stays, for charts.
    #[serde(skip)]
    pub brokers: Vec<BrokerUse>,
}

#[derive(Clone, Debug)]
pub struct BrokerUse {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub value: u64,
    pub limit: u64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Unchecked {
    pub name: Limit,
    /// The flag or the input that it lacks.
    pub needs: String,
}

/// The fewest brokers found that keep within every limit.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Size {
    /// How many brokers that is.
    pub brokers: u64,
    pub add: Vec<NewBrokers>,
    pub remove: Vec<BrokerId>,
    /// Whether one broker fewer is shown not to do, with partitions spread as well as racks allow.
    pub proven: bool,
    /// Why one fewer does not do, or why that is unproven. Its wording may change.
    pub one_fewer: String,
    /// The verified plan that gets there from today's data. Null if the cluster does as it is.
    pub plan: Option<SizePlan>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct NewBrokers {
    pub count: u64,
    pub rack: Option<String>,
    /// The broker whose hardware and weight they are taken to have.
    pub like: BrokerId,
    /// The policy's pools that they join, which are that broker's.
    pub pools: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SizePlan {
    #[serde(flatten)]
    pub work: Work,
    /// Replicas that stay on their broker and change log directory.
    pub log_dir_moves: u64,
    /// Null when the plan copies nothing.
    pub throttle_bytes_per_sec: Option<BytesPerSec>,
    /// Null without sizes, or if the copying would never end.
    pub duration_seconds: Option<u64>,
    /// What to give `rackplan plan`, beside the flags that describe the cluster, once any new brokers
    /// have joined. Each is a flag and any value, with a space between.
    pub flags: Vec<String>,
}

impl CapacityReport {
    pub fn new(subject: Subject, asked: Question, sizing: Sizing<Planned>) -> Self {
        let cluster = subject.cluster;
        let answer = sizing.answer.as_ref().ok();
        let resource = |(at, usage): (usize, &Usage)| {
            let factor = asked.factor(usage.limit);
            let today = usage.fullest(&usage.worst, 1.0).share;
            ResourceUse {
                name: usage.limit,
                now: Use::new(cluster, usage, &usage.usual, 1.0),
                after_growth: Use::new(cluster, usage, &usage.usual, factor),
                after_loss: Use::new(cluster, usage, &usage.worst, factor),
                worst_loss: usage.loss.map(|(domain, at)| {
                    let (broker, id) = (&cluster.brokers[at], cluster.brokers[at].id.to_string());
                    format::place(domain.name(), domain.label(broker).unwrap_or(&id))
                }),
                room_to_grow: (usage.limit.resource().filter(|_| today > 0.0))
                    .map(|_| Fraction(1.0 / today - 1.0)),
                with_answer: answer.map(|Answer { trial, usage, .. }| {
                    Use::new(&trial.cluster, &usage[at], &usage[at].worst, factor)
                }),
            }
        };
        let resources = sizing.today.iter().enumerate().map(resource).collect_vec();
        let room = resources.iter().filter_map(|own| Some((own.room_to_grow?.0, own.name)));
        let mut report = Self {
            version: VERSION,
            fingerprint: fingerprint(cluster),
            cluster: ClusterFacts::new(subject),
            growth: asked.growth,
            survive: asked.survive,
            findings: resources
                .iter()
                .filter_map(|own| own.excess(asked, subject.request.fill_limit()))
                .collect(),
            warnings: facts::warnings(subject),
            doubt: sizing.doubt,
            runs_out_first: room.min_by(|a, b| a.0.total_cmp(&b.0)).map(|least| least.1),
            resources,
            unchecked: sizing
                .unknown
                .into_iter()
                .map(|(name, needs)| Unchecked { name, needs })
                .collect(),
            answer: None,
        };
        report.findings.extend(stopped_writes(subject, asked.survive));
        report.findings.extend(lost_quorum(cluster, asked.survive));
        if !sizing.absent.is_empty() {
            let brokers = format::brokers(&sizing.absent);
            report.warnings.push(Warning::SizedWithout(brokers));
        }
        match sizing.answer {
            Ok(answer) => report.add_answer(&answer, sizing.is_proven, sizing.one_fewer),
            Err(why) => report.findings.push(Finding::NoSize(why)),
        }
        Finding::sort(&mut report.findings);
        report
    }

    fn add_answer(&mut self, answer: &Answer<Planned>, proven: bool, one_fewer: String) {
        let Trial { cluster, request, added, removed } = &answer.trial;
        let plan = answer.plan.as_ref().map(|planned @ Planned { report, .. }| {
            let risks = report.risks.iter().map(|risk| Warning::RiskyAnswer(risk.to_string()));
            self.warnings.extend(risks.chain(report.throttle.other_warnings().cloned()));
            self.warnings.extend((report.cut_short && !proven).then_some(Warning::SizingCutShort));
            SizePlan {
                work: report.changes.total,
                log_dir_moves: report.changes.log_dir_moves,
                throttle_bytes_per_sec: report.throttle.throttle_bytes_per_sec,
                duration_seconds: report.throttle.duration_seconds,
                flags: flags(request, throttle_to_name(cluster, planned)),
            }
        });
        let pools = || request.policy.iter().flat_map(|policy| &policy.pools);
        let new = |&Addition { like, count }| NewBrokers {
            count,
            rack: cluster.broker(like).and_then(|broker| broker.rack.clone()),
            like,
            pools: pools()
                .filter(|pool| pool.1.brokers.contains(&like))
                .map(|pool| pool.0.clone())
                .collect(),
        };
        let staying =
            cluster.brokers.iter().filter(|b| b.state.is_up() && !request.is_leaving(b.id));
        self.answer = Some(Size {
            brokers: staying.count() as u64,
            add: added.iter().map(new).collect(),
            remove: removed.clone(),
            proven,
            one_fewer,
            plan,
        });
    }
}

impl Use {
    fn new(cluster: &Cluster, usage: &Usage, values: &[u64], factor: f64) -> Self {
        let sizing::Use { broker, value, limit, share } = usage.fullest(values, factor);
        let each = cluster.brokers.iter().zip(values).zip(&usage.limits);
        let brokers = each.filter_map(|((broker, &value), &limit)| {
            let value = (value as f64 * factor).round() as u64;
            Some(BrokerUse { id: broker.id, rack: broker.rack.clone(), value, limit: limit? })
        });
        Self {
            broker: cluster.brokers[broker].id,
            log_dir: usage.volumes[broker].map(|dir| cluster.brokers[broker].dir(dir).path.clone()),
            value,
            limit,
            share: Fraction(share),
            brokers: brokers.collect(),
        }
    }
}

impl ResourceUse {
    /// The first case in which a broker passes its limit.
    fn excess(&self, asked: Question, fill_limit: Fraction) -> Option<Finding> {
        let growth = (asked.growth.0 > 0.0).then_some(asked.growth);
        let fill = (self.name == Limit::Disk).then_some(Fraction(self.now.share.0 * fill_limit.0));
        let cases = [
            (&self.now, None, None, fill),
            (&self.after_growth, growth, None, None),
            (&self.after_loss, growth, self.worst_loss.clone(), None),
        ];
        let (over, growth, loss, fill) = cases.into_iter().find(|case| case.0.share.0 > 1.0)?;
        let (name, log_dir, &Use { broker, value, limit, .. }) =
            (self.name, over.log_dir.clone(), over);
        Some(Finding::OverLimit { name, broker, log_dir, value, limit, growth, loss, fill })
    }
}

/// Room on the survivors is no use to a partition that the loss takes below its min ISR.
fn stopped_writes(subject: Subject, survive: Survive) -> Vec<Finding> {
    let Subject { cluster, request, settings, .. } = subject;
    let measure = || Audit::new(cluster, request, &cluster.assignment(), settings.assume_min_isr);
    let Some(now) = (survive != Survive::None).then(measure) else { return Vec::new() };
    let mut findings = faults::rack_losses(cluster, &now);
    findings.retain(|_| survive == Survive::Rack);
    let stopped = |state: Availability| state.offline + state.below_min_isr;
    let broker =
        now.losses.worst_broker.filter(|loss| stopped(loss.leaves) > stopped(now.losses.nothing));
    let broker = broker.filter(|_| findings.is_empty());
    findings.extend(broker.map(|b| Finding::BrokerLoss { id: b.id, stopped: stopped(b.leaves) }));
    findings
}

/// Without a majority of the controller's voters no leader is elected, so the lost leaders' writes
/// stop. Voters that are no brokers are in no known rack, and are taken to survive.
fn lost_quorum(cluster: &Cluster, survive: Survive) -> Option<Finding> {
    let voters = cluster.quorum_voters.as_ref()?;
    let brokers = voters.iter().filter_map(|&id| cluster.broker(id));
    let (up, down): (Vec<_>, Vec<_>) = brokers.partition(|broker| broker.state.is_up());
    survive.domains().iter().find_map(|&domain| {
        let place = |broker: &&Broker| match domain {
            Domain::Broker => Some(broker.id.to_string()),
            _ => domain.label(broker).map(String::from),
        };
        let by_place = up.iter().filter_map(place).counts().into_iter().sorted();
        let mut left = by_place.map(|(place, lost)| (place, voters.len() - down.len() - lost));
        let (lost, left) = left.find(|(_, left)| 2 * left <= voters.len())?;
        Some(Finding::QuorumLoss { domain, lost, left, voters: voters.len() })
    })
}

/// Unless a throttle is named, `plan` replaces a plan that live writes would stall by one that leaves
/// the busy partitions in place, and that one was not measured.
fn throttle_to_name(cluster: &Cluster, planned: &Planned) -> Option<BytesPerSec> {
    planned
        .throttle_that_ends(cluster)
        .filter(|_| planned.report.rollout_settings.throttle.is_none())
}

/// The flags of `plan` for what the search set in `request`.
fn flags(request: &Request, throttle: Option<BytesPerSec>) -> Vec<String> {
    let removes = !request.remove_broker.is_empty();
    let flags = [
        removes.then(|| {
            format!("--remove-broker {}", request.remove_broker.iter().sorted().join(","))
        }),
        (removes && request.rebalance).then(|| "--rebalance".into()),
        request.max_disk_fill.map(|fill| format!("--max-disk-fill {fill}")),
        request.disk_tolerance.map(|band| format!("--disk-tolerance {band}")),
        request.load_tolerance.map(|band| format!("--load-tolerance {band}")),
        (!request.goals.is_empty()).then(|| format!("--goals {}", request.goals.iter().join(","))),
        throttle.map(|rate| format!("--throttle {}", rate.0)),
        Some("--draft".into()),
    ];
    flags.into_iter().flatten().collect()
}
