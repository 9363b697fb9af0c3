//! Runs against a simulated cluster. Real Kafka is in `tests/kafka`.

mod aborts;
mod faults;
mod handover;
mod log_dirs;
mod options;
mod random;
mod relief;
mod simulation;
mod speed;
mod throttles;
mod timing;

use std::{fs, path::Path, time::Duration};

use itertools::Itertools;
use tempfile::TempDir;

use self::simulation::Kafka;
use super::{Action, Bundle, Ending, Event, Limits, Options, Outcome, Overview, Throttle, apply};
use crate::{
    formats::{
        rollout::PlanFiles,
        run_folder::is_unfinished,
        throttle_settings::{Entity, LISTS, RATES},
    },
    model::{
        cluster::{BrokerId, Cluster, Replicas, Topic},
        dir_plan::DirPlan,
        request::Request,
        risk::{Risk, RiskKind},
        units::BytesPerSec,
    },
    rollout::{
        Rollout, Settings,
        fixtures::{GB, cluster, ids, sized},
    },
};

const START: [&[u32]; 4] = [&[1, 2], &[2, 1], &[1, 2], &[1, 2]];
const END: [&[u32]; 4] = [&[3, 4], &[2, 3], &[2, 1], &[4, 1]];
const RATE: u64 = 100_000_000;

/// A bundle and the cluster that it is for.
struct Site {
    kafka: Kafka,
    bundle: TempDir,
    /// The events of every run so far, with their times. Progress is left out.
    events: Vec<(Duration, Event)>,
}

impl Site {
    fn plan(
        cluster: Cluster,
        request: &Request,
        after: &[Replicas],
        settings: &Settings,
        risks: &[Risk],
    ) -> anyhow::Result<Self> {
        Self::with_dirs(cluster, request, (after, &DirPlan::default()), settings, risks)
    }

    fn with_dirs(
        cluster: Cluster,
        request: &Request,
        (after, dirs): (&[Replicas], &DirPlan),
        settings: &Settings,
        risks: &[Risk],
    ) -> anyhow::Result<Self> {
        let bundle = write_bundle(&cluster, request, (after, dirs), settings, risks)?;
        Ok(Self { kafka: Kafka::new(cluster), bundle, events: Vec::new() })
    }

    /// Each broker receives one copy at a time.
    fn new(cluster: Cluster, request: &Request, after: &[&[u32]]) -> Self {
        Self::plan(cluster, request, &lists(after), &one_at_a_time(), &[]).unwrap()
    }

    /// A swap of two replicas, a swap of one, a reorder, and a swap in another topic.
    fn mixed() -> Self {
        Self::new(two_topics(), &Request::default(), &END)
    }

    /// Broker 1 is dead, and the plan replaces it by 3 and 5.
    fn repair() -> Self {
        let mut dead = Kafka::new(two_topics());
        dead.stop_broker(1);
        let request = Request::default().with(|spec| spec.remove_broker = vec![BrokerId(1)]);
        Self::new(dead.cluster, &request, &[&[3, 2], &[2, 3], &[5, 2], &[3, 4]])
    }

    fn with_earlier_throttles(mut self) -> Self {
        self.set(broker(2), RATES[0], "77000000");
        self.set(broker(5), RATES[1], "88000000");
        self.set(topic("t"), LISTS[0], "1:2,9:1");
        self.set(topic("t"), LISTS[1], "");
        self.set(topic("u"), LISTS[1], "*");
        self
    }

    /// As the operator would.
    fn set(&mut self, entity: Entity, key: &str, value: &str) {
        self.kafka.configs.entry(entity).or_default().insert(key.into(), value.into());
    }

    fn apply(&mut self, options: &Options) -> Outcome {
        let folder = self.bundle.path().to_owned();
        self.apply_from(Some(&folder), options)
    }

    fn apply_from(&mut self, folder: Option<&Path>, options: &Options) -> Outcome {
        let clock = self.kafka.clock.clone();
        let mut record = |event| match event {
            Event::Progress(_) => {}
            event => self.events.push((clock.get(), event)),
        };
        apply(folder.map(read_bundle).as_ref(), options, &mut self.kafka, &mut record)
    }

    /// Returns whether the run ended before it was killed.
    fn apply_for(&mut self, calls: usize, options: &Options) -> bool {
        self.kafka.faults.calls_left = Some(calls);
        let outcome = self.apply(options);
        self.kafka.faults.calls_left = None;
        outcome.result != Ending::Interrupted
    }

    /// Leaves the first copies under way, with no run watching them.
    fn begin_and_die(&mut self) {
        let folder = self.bundle.path().to_owned();
        self.begin_and_die_in(&folder, &run());
    }

    fn begin_and_die_in(&mut self, folder: &Path, options: &Options) {
        let started = self.kafka.seen.moves_started;
        self.kafka.meanwhile = Some(Box::new(move |kafka| {
            kafka.faults.copies_stall = kafka.seen.moves_started > started;
            kafka.faults.calls_left = kafka.faults.copies_stall.then_some(0);
        }));
        let outcome = self.apply_from(Some(folder), options);
        assert!(outcome.result == Ending::Interrupted, "{}", self.said());
        assert!(!self.kafka.moving().is_empty());
        (self.kafka.meanwhile, self.kafka.faults.calls_left) = (None, None);
    }

    /// Lets time pass with no run watching.
    fn wait(&mut self, time: Duration) {
        use super::admin::Admin;
        (0..time.as_secs()).for_each(|_| self.kafka.sleep(seconds(1)).unwrap());
    }

    /// What `status` shows without a plan.
    fn overview(&mut self) -> Overview {
        use super::admin::Admin;
        let cluster = self.kafka.read_cluster().unwrap();
        Overview::read(&mut self.kafka, &cluster)
    }

    fn said(&self) -> String {
        self.events.iter().map(|(time, event)| format!("{time:.1?} {event}")).join("\n")
    }

    #[track_caller]
    fn assert_ends(&mut self, options: &Options, ending: Ending, words: &str) {
        let outcome = self.apply(options);
        assert!(outcome.result == ending && outcome.message.contains(words), "{}", self.said());
    }

    /// As a colleague who has no bundle.
    #[track_caller]
    fn assert_ends_alone(&mut self, options: &Options, ending: Ending, words: &str) {
        let outcome = self.apply_from(None, options);
        assert!(outcome.result == ending && outcome.message.contains(words), "{}", self.said());
    }

    #[track_caller]
    fn assert_ends_on(&mut self, options: &Options, lists: [&[u32]; 4]) {
        self.assert_ends(options, Ending::Done, "");
        assert_eq!(self.kafka.lists(), lists, "{}", self.said());
        assert!(
            self.kafka.cluster.partitions.iter().all(|p| p.leader == Some(Some(p.replicas[0])))
        );
        assert!(!is_unfinished(self.bundle.path()));
        assert_eq!(self.kafka.records, Default::default(), "{}", self.said());
    }
}

fn write_bundle(
    cluster: &Cluster,
    request: &Request,
    (after, dirs): (&[Replicas], &DirPlan),
    settings: &Settings,
    risks: &[Risk],
) -> anyhow::Result<TempDir> {
    let bundle = empty_bundle();
    let write = &mut |name: &str, content: &[u8]| fs::write(bundle.path().join(name), content);
    Rollout::new(cluster, request, after, dirs, settings)?.files(cluster, risks, write)?;
    Ok(bundle)
}

fn empty_bundle() -> TempDir {
    // In memory where there is such a folder, since a run flushes its files.
    let bundle = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    ["batches", "run"].iter().for_each(|name| fs::create_dir(bundle.path().join(name)).unwrap());
    bundle
}

fn read_bundle(folder: &Path) -> Bundle {
    Bundle { path: folder.into(), plan: PlanFiles::read(folder).unwrap() }
}

fn broker(id: u32) -> Entity {
    Entity::Broker(BrokerId(id))
}

fn topic(name: &str) -> Entity {
    Entity::Topic(name.into())
}

fn lists(lists: &[&[u32]]) -> Vec<Replicas> {
    lists.iter().map(|list| ids(list)).collect()
}

fn one_at_a_time() -> Settings {
    Settings { batch_size: Some(1), throttle: Some(BytesPerSec(RATE)), ..Settings::default() }
}

/// Each copy takes 10 s.
fn two_topics() -> Cluster {
    let mut cluster = sized(cluster("ababa", &START), &[GB]);
    cluster.topics.push(Topic { name: "u".into(), ..Topic::default() });
    (cluster.partitions[3].topic, cluster.partitions[3].number) = (1, 0);
    cluster
}

fn run() -> Options {
    Options::default()
}

fn with(limits: Limits) -> Options {
    Options { limits, ..run() }
}

fn at_most(partitions: usize) -> Options {
    with(Limits { max_partitions: Some(partitions), ..Limits::default() })
}

fn accepting(kinds: &[RiskKind]) -> Options {
    with(Limits { accepted_risks: kinds.into(), ..Limits::default() })
}

fn throttled(throttle: Throttle) -> Options {
    with(Limits { throttle: Some(throttle), ..Limits::default() })
}

fn clear() -> Options {
    Options { action: Action::ClearThrottles { all: false }, ..run() }
}

fn abort() -> Options {
    Options { action: Action::Abort, ..run() }
}

fn rollback() -> Options {
    Options { action: Action::Rollback, ..run() }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
