//! Builds a [`Rollout`]: packs the batches, checks them, and tries others if live writes crowd the throttle.

use anyhow::Result;
use itertools::Itertools;

use super::{
    Advice, Batch, NoSafeOrder, Rollout, Settings,
    admission::{MAX_LIST_BYTES, Rule, Throttle},
    advisor::Advisor,
    batches::{self, Schedule},
    dead_brokers,
    dir_moves::DirMover,
    leaders_first, link,
    load::{self, LoadEstimator},
    network::{Network, NetworkInput},
    rate::{MARGIN, WIDE_MARGIN},
    steps::Step,
    targets,
};
use crate::{
    formats::rollout::{Record, RecordedBroker, RecordedDir, VERSION},
    model::{
        cluster::{BrokerId, BrokerPositions, Cluster, Replicas},
        dir_plan::{DirMove, DirPlan},
        disk_usage::Disks,
        request::Request,
        transfer::RateLimit,
        units::BytesPerSec,
        volumes::Volumes,
        warning::Warning,
    },
    text, verify,
};

/// Tried in turn where the network leaves the throttle little room above the live writes.
const SMALLER_BATCHES: [u32; 3] = [5, 2, 1];

/// What every attempt at packing shares.
#[derive(Clone, Copy)]
struct Builder<'a> {
    today: &'a Cluster,
    /// The new orders that come before all else, and the cluster once they have taken effect.
    leaders_first: &'a [Step],
    cluster: &'a Cluster,
    positions: &'a BrokerPositions,
    request: &'a Request,
    after: &'a [Replicas],
    dirs: &'a DirPlan,
    changes: &'a [Step],
    /// What a new replica of each partition has to fetch.
    sizes: Option<&'a [u64]>,
    writes: Option<&'a [u64]>,
    network: &'a Network,
    disks: &'a Disks<'a>,
}

/// One attempt.
struct Packed<'a> {
    schedule: Schedule<'a>,
    dir_batches: Vec<Vec<DirMove>>,
    advice: Advice,
    settings: Settings,
}

impl Rollout {
    /// Orders the way from `cluster.assignment()` to `after` and `dirs`, which may be anyone's plan as
    /// long as Kafka would accept it.
    ///
    /// A broker that `after` itself takes over the fill limit may fill to that level: judging the
    /// end state is the caller's job. Fails with [`super::NoSafeOrder`], or with
    /// [`verify::batches::UnsafeBatches`] if the packer has a bug.
    pub fn new(
        cluster: &Cluster,
        request: &Request,
        after: &[Replicas],
        dirs: &DirPlan,
        settings: &Settings,
    ) -> Result<Self> {
        let build = |first: &[Step]| Self::build(cluster, first, request, (after, dirs), settings);
        let (direct, reorders) = build(&[])?;
        let relieved = (!reorders.is_empty()).then(|| build(&reorders).ok()).flatten();
        let rollout = match relieved {
            Some((relieved, _)) if !direct.advice.improves_on(&relieved.advice) => relieved,
            _ => direct,
        };
        let lists = rollout.steps.iter().map(|steps| targets(steps).collect()).collect_vec();
        verify::batches::check(cluster, request, after, &lists)?;
        let intra_broker = rollout.advice.log_dirs.as_ref();
        let writes = intra_broker.and_then(|_| {
            load::write_rates(cluster, cluster.sizes().as_deref(), settings.write_rate)
        });
        let live =
            writes.as_deref().zip(intra_broker.map(|advice| advice.throttle_bytes_per_sec.0));
        verify::log_dirs::batches(cluster, request, dirs, &lists, &rollout.dir_batches, live)?;
        Ok(rollout)
    }

    /// Begins with `leaders_first`. Also gives the new orders that would relieve the senders.
    fn build(
        today: &Cluster,
        leaders_first: &[Step],
        request: &Request,
        (after, dirs): (&[Replicas], &DirPlan),
        settings: &Settings,
    ) -> Result<(Self, Vec<Step>), NoSafeOrder> {
        let relieved =
            (!leaders_first.is_empty()).then(|| leaders_first::applied(today, leaders_first));
        let cluster = relieved.as_ref().unwrap_or(today);
        let (positions, changes) = (&cluster.broker_positions(), &changes(cluster, after));
        let sizes = cluster.sizes();
        let writes = load::write_rates(cluster, sizes.as_deref(), settings.write_rate);
        let (sizes, writes, bandwidth) = (sizes.as_deref(), writes.as_deref(), settings.bandwidth);
        let input = NetworkInput { cluster, positions, request, after, changes, writes, bandwidth };
        let network = &input.measure();
        let volumes = Volumes::new(cluster, sizes);
        let disks = &Disks::new(cluster, positions, sizes, &volumes, dirs);
        let fetched = cluster.fetch_sizes();
        let builder = Builder {
            today,
            leaders_first,
            cluster,
            positions,
            request,
            after,
            dirs,
            changes,
            sizes: fetched.as_deref(),
            writes,
            network,
            disks,
        };

        let mut packed = builder.pack(settings.clone(), &[], None)?;
        let reorders = match leaders_first.is_empty() && changes.iter().any(Step::copies) {
            true => leaders_first::find(&input, packed.advice.is_crowded_by_writes()),
            false => Vec::new(),
        };
        if settings.batch_size.is_none() && settings.throttle.is_none() {
            packed = builder.with_room_for_writes(packed)?;
        }
        Ok((builder.finish(builder.within_batch_time(packed)?), reorders))
    }
}

impl<'a> Builder<'a> {
    /// By link, for a rate that is to be `margin` times the live writes.
    fn throttles(self, BytesPerSec(throttle): BytesPerSec, margin: f64) -> Vec<Throttle> {
        let each = |&spare| Throttle::new(RateLimit { throttle, spare }, margin);
        self.network.spare.iter().map(each).collect()
    }

    /// Each batch fits the `throttles`, if any are given, and ends within `seconds` under them.
    fn pack(
        self,
        settings: Settings,
        throttles: &[Throttle],
        seconds: Option<u64>,
    ) -> Result<Packed<'a>, NoSafeOrder> {
        let Self {
            cluster, positions, request, dirs, changes, sizes, writes, network, disks, ..
        } = self;
        let spare = &network.spare[..];
        let rule = Rule {
            slots: settings.copies_per_broker(),
            list_bytes: MAX_LIST_BYTES,
            coordinators: batches::MAX_COORDINATORS,
            throttles,
            seconds,
            takes_any_first: true,
        };
        let problem =
            batches::Problem { cluster, positions, request, sizes, changes, disks, writes };
        let mut schedule = batches::schedule(&problem, rule)?;
        schedule.begin_with(self.leader_batches());
        let mover = DirMover { cluster, request, settings: &settings, writes };
        let dir_batches = mover.schedule(&dirs.moves, &mut schedule.disks)?;

        let mut estimator = LoadEstimator::new(cluster, positions, writes, Some(spare));
        let to_copy = |step: &Step, _| sizes.map_or(1, |sizes| sizes[step.partition]);
        let loads = schedule.batches.iter().map(|batch| estimator.loads(batch, to_copy));
        let dir_advice = mover.advise(&dir_batches, disks);
        let advisor = Advisor {
            cluster,
            settings: &settings,
            loads: &loads.collect_vec(),
            has_sizes: sizes.is_some(),
            has_writes: writes.is_some(),
            is_urgent: schedule.relief.full_disks.is_some(),
            network,
            dir_moves: dir_advice.as_ref(),
        };
        let mut advice = advisor.advise();
        advice.relief = schedule.relief.map(|batches| advice.seconds_of(batches?));
        let unloaded = self.leaders_first.iter().map(|step| step.from[0]).sorted().dedup();
        advice.unloaded_first = unloaded.collect();
        Ok(Packed { advice, schedule, dir_batches, settings })
    }

    fn leader_batches(self) -> Vec<Vec<Step>> {
        batches::into_requests(self.leaders_first.to_vec(), |step| {
            step.moves_coordinator(self.today)
        })
    }

    /// Tries fewer copies at once while live writes take most of the throttle.
    fn with_room_for_writes(self, mut best: Packed<'a>) -> Result<Packed<'a>, NoSafeOrder> {
        for size in SMALLER_BATCHES {
            if best.advice.is_crowded_by_writes() {
                let smaller = self.pack(
                    Settings { batch_size: Some(size), ..best.settings.clone() },
                    &[],
                    None,
                )?;
                best.replace_if_better(smaller, format!(
                    "It uses --batch-size {size}, since live writes would take most of the throttle in larger batches."
                ));
            }
        }
        // A batch size limits only receivers, and one leader may be sending to many of them.
        if let Some(ceiling) = best.advice.ceiling_bytes_per_sec
            && best.advice.is_crowded_by_writes()
            && best.advice.risks().next().is_some()
        {
            let safer =
                self.pack(best.settings.clone(), &self.throttles(ceiling, WIDE_MARGIN), None)?;
            let reason = "A leader sends few busy partitions at once, since their live writes would \
                          take most of the throttle.";
            best.replace_if_better(safer, reason.into());
        }
        Ok(best)
    }

    /// The throttle depends on the batches, so `--batch-time` takes a second pass at the first's rate.
    fn within_batch_time(self, mut packed: Packed<'a>) -> Result<Packed<'a>, NoSafeOrder> {
        let Packed { advice, settings, .. } = &mut packed;
        let Some((seconds, rate)) = settings.batch_time.zip(advice.throttle_bytes_per_sec) else {
            return Ok(packed);
        };
        if self.sizes.is_none() {
            advice.warnings.push(Warning::BatchTimeIgnored);
        } else if advice.batch_seconds.iter().any(|batch| batch.is_none_or(|batch| batch > seconds))
        {
            let at_that_rate = Settings { throttle: Some(rate), ..settings.clone() };
            let shorter = self.pack(at_that_rate, &self.throttles(rate, MARGIN), Some(seconds))?;
            return Ok(Packed { settings: packed.settings, ..shorter });
        }
        Ok(packed)
    }

    fn finish(self, packed: Packed) -> Rollout {
        let Self { today: cluster, positions, request, after, dirs, sizes, .. } = self;
        let mut elections = elections(cluster, positions, request, after);
        let mut changes = self.changes.to_vec();
        if !self.leaders_first.is_empty() {
            let reordered = self.leaders_first.iter().map(|step| step.partition);
            elections = elections.into_iter().merge(reordered).dedup().collect();
            changes = self::changes(cluster, after);
        }
        let record = self.record(&packed, elections.len());
        let Packed {
            schedule: Schedule { batches: steps, disks: end, .. },
            dir_batches,
            mut advice,
            ..
        } = packed;
        if !changes.is_empty() || !dirs.moves.is_empty() {
            let only_reorders = dirs.moves.is_empty() && changes.iter().all(Step::only_reorders);
            let dead = dead_brokers(cluster);
            advice.warnings.extend(unrepaired(cluster, request, after, &dead, only_reorders));
        }
        let between = steps.iter().map(|steps| Batch::of(steps, sizes));
        let intra_broker = dir_batches.iter().map(|moves| Batch::intra_broker(moves, self.disks));
        let (brokers, volumes) = end.usage.peak.split_at(cluster.brokers.len());
        let mut rollout = Rollout {
            batches: between.chain(intra_broker).collect(),
            peak_bytes: sizes.map(|_| brokers.to_vec()),
            volume_peak_bytes: volumes.to_vec(),
            dirs: dirs.clone(),
            too_busy: too_busy(cluster, &steps, self.writes, &advice),
            changes,
            dir_batches,
            advice,
            steps,
            elections,
            record,
        };
        rollout.advice.commands = rollout.commands(cluster);
        rollout
    }

    fn record(self, packed: &Packed, elections: usize) -> Record {
        let Self { cluster, request, writes, network, .. } = self;
        let Packed { dir_batches, advice, settings, .. } = packed;
        Record {
            version: VERSION,
            cluster_id: cluster.id.clone(),
            brokers: recorded_brokers(cluster, request, &network.spare),
            ignore_racks: request.ignore_racks,
            max_disk_fill: request.fill_limit(),
            batches: packed.schedule.batches.len() + dir_batches.len(),
            leader_batches: self.leader_batches().len(),
            log_dir_batches: dir_batches.len(),
            log_dir_throttle_bytes_per_sec: (advice
                .log_dirs
                .as_ref()
                .map(|moves| moves.throttle_bytes_per_sec))
            .or(settings.log_dir_throttle),
            log_dir_ceiling_bytes_per_sec: advice.log_dirs.as_ref().map(|moves| moves.ceiling),
            log_dir_throttle_given: settings.log_dir_throttle.is_some(),
            emptied_log_dirs: (request.remove_log_dir.iter())
                .map(|dir| RecordedDir { broker: dir.broker, path: dir.path.clone() })
                .collect(),
            batch_size: settings.copies_per_broker(),
            elections,
            throttle_bytes_per_sec: advice.throttle_bytes_per_sec,
            throttle_given: settings.throttle.is_some() || settings.deadline.is_some(),
            floor_bytes_per_sec: advice.floor_bytes_per_sec,
            ceiling_bytes_per_sec: advice.ceiling_bytes_per_sec,
            write_bytes_per_sec: writes.map(|writes| BytesPerSec(total(writes.iter().copied()))),
            ..Record::default()
        }
    }
}

impl Packed<'_> {
    fn replace_if_better(&mut self, mut other: Self, reason: String) {
        if other.advice.improves_on(&self.advice) {
            other.advice.assumptions.push(reason);
            *self = other;
        }
    }
}

impl Batch {
    fn of(steps: &[Step], sizes: Option<&[u64]>) -> Self {
        let copies = || steps.iter().flat_map(|step| step.added().map(|_| step.partition));
        Self {
            partitions: steps.len() as u64,
            copies: copies().count() as u64,
            bytes: sizes.map(|sizes| total(copies().map(|partition| sizes[partition]))),
            log_dir_moves: 0,
        }
    }

    fn intra_broker(moves: &[DirMove], disks: &Disks) -> Self {
        let sizes = moves.iter().map(|step| disks.replica_size(step.broker, step.partition));
        Self {
            partitions: moves.iter().map(|step| step.partition).dedup().count() as u64,
            copies: 0,
            bytes: disks.has_sizes().then(|| total(sizes)),
            log_dir_moves: moves.len() as u64,
        }
    }
}

/// The partitions to blame for the batches that never end: those whose writes alone take the whole
/// throttle, or else all that are written to.
fn too_busy(
    cluster: &Cluster,
    batches: &[Vec<Step>],
    writes: Option<&[u64]>,
    advice: &Advice,
) -> Vec<usize> {
    let Some((writes, rate)) =
        writes.zip(advice.throttle_bytes_per_sec).filter(|_| cluster.has_sizes())
    else {
        return Vec::new();
    };
    let endless =
        batches.iter().zip(&advice.batch_seconds).filter(|(_, seconds)| seconds.is_none());
    let blamed = endless.flat_map(|(steps, _)| {
        let taken =
            |step: &Step| writes[step.partition].saturating_mul(1 + step.followers(cluster));
        let alone = steps.iter().any(|step| taken(step) >= rate.0);
        let least = if alone { rate.0 } else { 1 };
        steps.iter().filter(move |step| taken(step) >= least).map(|step| step.partition)
    });
    blamed.sorted().dedup().collect()
}

fn total(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

fn changes(cluster: &Cluster, after: &[Replicas]) -> Vec<Step> {
    let lists = cluster.partitions.iter().map(|p| p.target()).zip(after).enumerate();
    let changed = lists.filter(|(_, (from, to))| **from != to[..]);
    changed
        .map(|(partition, (from, to))| Step {
            partition,
            from: Replicas::from_slice(&from),
            to: Replicas::from_slice(to),
        })
        .collect()
}

/// Those whose preferred leader changes, and those where it is not leading though it could and should.
fn elections(
    cluster: &Cluster,
    positions: &BrokerPositions,
    request: &Request,
    after: &[Replicas],
) -> Vec<usize> {
    let needs_one = |&index: &usize| {
        let (partition, first) = (&cluster.partitions[index], after[index][0]);
        let changes = first != partition.replicas[0];
        if !changes && partition.leader.is_none_or(|leader| leader == Some(first)) {
            return false;
        }
        let (broker, topic) = (&cluster.brokers[positions.of(first)], cluster.topic_of(partition));
        let unwanted = request.is_leaving(first) || request.demotes(broker);
        let off_limits =
            partition.moving.is_some() || topic.deleting || !request.passes_filters(&topic.name);
        let stays = after[index][..] == *partition.target();
        changes && !stays || broker.state.is_up() && !unwanted && !off_limits
    };
    (0..after.len()).filter(needs_one).collect()
}

fn recorded_brokers(cluster: &Cluster, request: &Request, spare: &[u64]) -> Vec<RecordedBroker> {
    let brokers = cluster.brokers.iter().enumerate().map(|(position, broker)| {
        let spare = [link::sending(position), link::receiving(position)].map(|link| spare[link]);
        RecordedBroker {
            leaving: request.is_leaving(broker.id),
            spare_bytes_per_sec: (spare != [u64::MAX; 2]).then_some(spare),
            ..broker.into()
        }
    });
    brokers.collect()
}

/// Says so if the plan keeps replicas that will hold `apply` up.
fn unrepaired(
    cluster: &Cluster,
    request: &Request,
    after: &[Replicas],
    dead: &[BrokerId],
    only_reorders: bool,
) -> Option<Warning> {
    let keeps_one = |&index: &usize| {
        let partition = &cluster.partitions[index];
        let is_behind = |&broker: &BrokerId| match dead.binary_search(&broker) {
            Ok(_) => !only_reorders && !request.is_leaving(broker),
            Err(_) => partition.is_lagging(broker) && partition.replicas.contains(&broker),
        };
        partition.moving.is_none() && after[index].iter().any(is_behind)
    };
    let names = (0..after.len()).filter(keeps_one).map(|index| cluster.partition_name(index));
    let names = text::list(names);
    (!names.is_empty()).then_some(Warning::KeepsUnhealthy(names))
}
