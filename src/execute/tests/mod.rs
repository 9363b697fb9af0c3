//! Runs against a simulated cluster. Real Kafka is in `tests/kafka`.

mod faults;
mod log_dirs;
mod options;
mod random;
mod simulated_dirs;
mod simulation;
mod speed;

use std::{fs, time::Duration};

use itertools::Itertools;
use tempfile::TempDir;

use self::simulation::Kafka;
use super::{
    Action, Ending, Event, Options, Outcome, apply,
    throttles::{LISTS, RATES},
};
use crate::{
    formats::{
        rollout::PlanFiles,
        run_folder::{Entity, is_unfinished},
    },
    model::{
        cluster::{BrokerId, Cluster, Replicas, Topic},
        dir_plan::DirPlan,
        request::Request,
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
        risks: &[String],
    ) -> anyhow::Result<Self> {
        Self::with_dirs(cluster, request, (after, &DirPlan::default()), settings, risks)
    }

    fn with_dirs(
        cluster: Cluster,
        request: &Request,
        (after, dirs): (&[Replicas], &DirPlan),
        settings: &Settings,
        risks: &[String],
    ) -> anyhow::Result<Self> {
        // In memory where there is such a folder, since a run flushes its files at every change.
        let bundle = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new())?;
        ["batches", "run"].iter().try_for_each(|name| fs::create_dir(bundle.path().join(name)))?;
        let write = &mut |name: &str, content: &[u8]| fs::write(bundle.path().join(name), content);
        Rollout::new(&cluster, request, after, dirs, settings)?.files(&cluster, risks, write)?;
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
        let request = Request { remove_broker: vec![BrokerId(1)], ..Request::default() };
        Self::new(dead.cluster, &request, &[&[3, 2], &[2, 3], &[5, 2], &[3, 4]])
    }

    fn with_earlier_throttles(mut self) -> Self {
        let settings = [
            (Entity::Broker(BrokerId(2)), RATES[0], "77000000"),
            (Entity::Broker(BrokerId(5)), RATES[1], "88000000"),
            (Entity::Topic("t".into()), LISTS[0], "1:2,9:1"),
            (Entity::Topic("t".into()), LISTS[1], ""),
            (Entity::Topic("u".into()), LISTS[1], "*"),
        ];
        for (entity, key, value) in settings {
            self.kafka.configs.entry(entity).or_default().insert(key.into(), value.into());
        }
        self
    }

    fn apply(&mut self, options: &Options) -> Outcome {
        let plan = PlanFiles::read(self.bundle.path()).unwrap();
        let clock = self.kafka.clock.clone();
        let mut record = |event| match event {
            Event::Progress(_) => {}
            event => self.events.push((clock.get(), event)),
        };
        apply(self.bundle.path(), &plan, options, &mut self.kafka, &mut record)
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
        self.kafka.faults.copies_stall = true;
        assert!(!self.apply_for(60, &run()) && !self.kafka.moving().is_empty());
    }

    fn said(&self) -> String {
        self.events.iter().map(|(time, event)| format!("{time:.1?} {event}")).join("\n")
    }

    #[track_caller]
    fn assert_ends(&mut self, options: &Options, ending: Ending, words: &str) {
        let outcome = self.apply(options);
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
    }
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

fn abort() -> Options {
    Options { action: Action::Abort, ..run() }
}

fn rollback() -> Options {
    Options { action: Action::Rollback, ..run() }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
