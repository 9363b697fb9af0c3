//! A cluster in memory, and a stand-in for the executor that copies one partition at a time.

use std::sync::{Arc, atomic::Ordering};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::json;

use crate::{
    app::serve::world::{Reading, Run, World},
    execute::{Action, Ending, Overview, RunState},
    formats::rollout::PlanFiles,
    model::cluster::{BrokerId, BrokerState, Cluster, Move, Replicas},
    rollout::{self, State, Status},
    source::{self, Location, Source},
};

pub const GB: u64 = 1_000_000_000;
/// Monday, 1 January 2024, 00:00 UTC.
pub const START: i64 = 1_704_067_200;
const BYTES_PER_SEC: u64 = 20_000_000;

pub struct Simulation {
    pub now: i64,
    pub cluster: Cluster,
    pub is_unreachable: bool,
    pub lagging_voters: Vec<BrokerId>,
    pub rates_error: Option<String>,
    /// The bundle of a run that is recorded on the cluster, whoever's it is.
    pub recorded: Option<String>,
    pub is_person_running: bool,
    /// Each finished copy.
    pub copies: Vec<Copied>,
    run: Option<Arc<Run>>,
    under_way: Option<UnderWay>,
}

#[derive(Clone, Debug)]
pub struct Copied {
    pub bundle: std::path::PathBuf,
    pub began: i64,
    pub time: i64,
    pub partition: usize,
    pub from: Replicas,
    pub to: Replicas,
    pub bytes: u64,
}

struct UnderWay {
    copy: Copied,
    bytes_left: u64,
}

pub fn ids(list: &[u32]) -> Replicas {
    list.iter().map(|&id| BrokerId(id)).collect()
}

impl Simulation {
    /// Brokers 1 to 6 with 2 TB each, in racks a, b, c, a, b, c. Each topic has 12 partitions of 20 GB,
    /// which take its `lists` in turn.
    pub fn new(topics: &[&[[u32; 3]]]) -> Self {
        let racks = ["a", "b", "c"].iter().cycle();
        let brokers = (1..=6)
            .zip(racks)
            .map(|(id, rack)| json!({"id": id, "rack": rack, "capacity_bytes": 2000 * GB}));
        let partitions = topics.iter().enumerate().flat_map(|(topic, lists)| {
            (0..12).zip(lists.iter().cycle()).map(move |(number, list)| {
                json!({"topic": format!("t{topic}"), "partition": number, "replicas": list, "leader": list[0],
                       "isr": list, "size_bytes": 20 * GB})
            })
        });
        let json =
            json!({"brokers": brokers.collect_vec(), "partitions": partitions.collect_vec()});
        let mut cluster = source::read_bytes("cluster.json", json.to_string().as_bytes()).unwrap();
        cluster.topics.iter_mut().for_each(|topic| topic.min_isr = Some(2));
        cluster.quorum_voters = Some(ids(&[101, 102, 103]).to_vec());
        Self {
            now: START,
            cluster,
            is_unreachable: false,
            lagging_voters: Vec::new(),
            rates_error: None,
            recorded: None,
            is_person_running: false,
            copies: Vec::new(),
            run: None,
            under_way: None,
        }
    }

    pub const EVEN: &[[u32; 3]] =
        &[[1, 2, 3], [2, 6, 4], [3, 4, 5], [4, 5, 6], [5, 3, 1], [6, 1, 2]];
    pub const ON_THREE: &[[u32; 3]] = &[[1, 2, 3], [2, 3, 1], [3, 1, 2]];

    pub fn balanced() -> Self {
        Self::new(&[Self::EVEN; 2])
    }

    /// Brokers 1 to 3 hold three times what the others do.
    pub fn skewed() -> Self {
        Self::new(&[Self::EVEN, Self::ON_THREE])
    }

    pub fn held_by(&self, id: u32) -> usize {
        self.cluster.partitions.iter().filter(|p| p.replicas.contains(&BrokerId(id))).count()
    }

    pub fn led_by(&self, id: u32) -> usize {
        self.cluster.partitions.iter().filter(|p| p.replicas[0] == BrokerId(id)).count()
    }

    pub fn fill_of(&self, id: u32) -> f64 {
        let held = self.cluster.partitions.iter().filter(|p| p.replicas.contains(&BrokerId(id)));
        let capacity = self.cluster.broker(BrokerId(id)).unwrap().capacity_bytes.unwrap();
        held.map(|p| p.size_bytes.unwrap()).sum::<u64>() as f64 / capacity as f64
    }

    pub fn set_fill(&mut self, id: u32, fill: f64) {
        let scale = self.fill_of(id) / fill;
        let capacity = self.cluster.brokers[id as usize - 1].capacity_bytes.as_mut().unwrap();
        *capacity = (*capacity as f64 * scale) as u64;
    }

    pub fn stop(&mut self, id: u32) {
        self.cluster.brokers[id as usize - 1].state = BrokerState::Fenced;
        for partition in &mut self.cluster.partitions {
            let isr = partition.isr.as_mut().unwrap();
            isr.retain(|own| own.0 != id);
            partition.leader =
                Some(partition.leader.flatten().filter(|own| own.0 != id).or(isr.first().copied()));
        }
    }

    /// It lags until [`Simulation::catch_up`].
    pub fn start(&mut self, id: u32) {
        self.cluster.brokers[id as usize - 1].state = BrokerState::Live;
    }

    pub fn catch_up(&mut self, id: u32) {
        for partition in
            self.cluster.partitions.iter_mut().filter(|p| p.replicas.contains(&BrokerId(id)))
        {
            let isr = partition.isr.iter().flatten().copied().chain([BrokerId(id)]);
            partition.isr = Some(isr.sorted().dedup().collect());
            partition.leader = Some(partition.leader.flatten().or(Some(BrokerId(id))));
        }
    }

    /// A person's plan, run to its end.
    pub fn reassign_by_hand(&mut self, change: impl Fn(&mut Replicas)) {
        for partition in &mut self.cluster.partitions {
            let mut list = partition.replicas.clone();
            change(&mut list);
            partition.reassign(&list);
        }
    }

    pub fn kill_the_service(&mut self) {
        self.run = None;
    }

    pub fn pass(&mut self, seconds: i64) {
        let end = self.now + seconds;
        loop {
            self.step_the_run();
            let Some(moving) = &mut self.under_way else { break };
            let can_copy = moving.copy.to.iter().all(|&id| self.cluster.is_up(id));
            let needed = moving.bytes_left.div_ceil(BYTES_PER_SEC) as i64;
            if !can_copy || self.now + needed > end {
                moving.bytes_left -= u64::from(can_copy) * (end - self.now) as u64 * BYTES_PER_SEC;
                break;
            }
            self.now += needed;
            let copy = Copied { time: self.now, ..self.under_way.take().unwrap().copy };
            self.settle(copy.partition, &copy.from);
            self.cluster.partitions[copy.partition].reassign(&copy.to);
            self.copies.push(copy);
        }
        self.now = end;
    }

    fn settle(&mut self, index: usize, list: &Replicas) {
        let partition = &mut self.cluster.partitions[index];
        (partition.moving, partition.replicas) = (None, list.clone());
    }

    fn step_the_run(&mut self) {
        let Some(run) = self.run.clone() else { return };
        if let Some(ending) = self.next_move(&run) {
            self.recorded.take_if(|_| self.under_way.is_none() && ending != Ending::Interrupted);
            run.outcome
                .set(ending.saying(if ending == Ending::Done { "Finished." } else { "It ended." }))
                .unwrap();
            self.run = None;
        }
    }

    /// Starts it, or says how the run ends.
    fn next_move(&mut self, run: &Run) -> Option<Ending> {
        if run.options.action == Action::Abort {
            if let Some(UnderWay { copy, .. }) = self.under_way.take() {
                self.settle(copy.partition, &copy.from);
            }
            return Some(Ending::Done);
        }
        if run.interrupt.load(Ordering::Relaxed) {
            return Some(Ending::Interrupted);
        }
        let bundle = run.bundle.as_ref().unwrap();
        self.recorded = Some(bundle.display().to_string());
        if self.under_way.is_some() {
            return None;
        }
        let plan = PlanFiles::read(bundle).unwrap();
        let accepted = &run.options.limits.accepted_risks;
        assert!(
            plan.record.risks().iter().all(|risk| accepted.contains(&risk.kind)),
            "a risk was not accepted"
        );
        let status =
            Status::new(bundle, self.cluster.clone(), true, rollout::Overrides::default()).unwrap();
        if run.options.stop.load(Ordering::Relaxed) {
            return Some(Ending::Stopped);
        } else if status.state == State::Stale {
            return Some(Ending::Failed);
        } else if !status.unhealthy.is_empty() {
            return None;
        }
        let steps = plan.batches.iter().flatten().collect_vec();
        for (nth, (at, to)) in steps.iter().enumerate() {
            let planned = &plan.partitions[*at];
            let index =
                self.cluster.partition_index(&planned.name.topic, planned.name.number).unwrap();
            let partition = &mut self.cluster.partitions[index];
            let (from, to) = (partition.replicas.clone(), to.clone());
            if steps[nth..].iter().any(|later| later.0 == *at && later.1 == from) {
                continue;
            }
            let adding: Replicas = to.iter().copied().filter(|id| !from.contains(id)).collect();
            let bytes = partition.size_bytes.unwrap() * adding.len() as u64;
            if adding.is_empty() {
                partition.reassign(&to);
                continue;
            } else if run
                .options
                .until
                .is_some_and(|end| self.now as u64 + bytes / BYTES_PER_SEC > end.as_secs())
            {
                return Some(Ending::Stopped);
            }
            let removing: Replicas = from.iter().copied().filter(|id| !to.contains(id)).collect();
            partition.replicas = to.iter().chain(&removing).copied().collect();
            partition.moving = Some(Move { adding, removing, copied_bytes: Vec::new() }.into());
            let copy = Copied {
                bundle: bundle.clone(),
                began: self.now,
                time: 0,
                partition: index,
                from,
                to,
                bytes,
            };
            self.under_way = Some(UnderWay { copy, bytes_left: bytes });
            run.has_moved.store(true, Ordering::Relaxed);
            return None;
        }
        for name in &plan.elections {
            let index = self.cluster.partition_index(&name.topic, name.number).unwrap();
            let partition = &mut self.cluster.partitions[index];
            partition.reassign(&partition.replicas.clone());
        }
        Some(Ending::Done)
    }
}

impl World for Simulation {
    fn now(&self) -> i64 {
        self.now
    }

    fn read(&mut self, _: bool) -> Result<Reading> {
        ensure!(!self.is_unreachable, "no broker answers");
        let source = Source {
            location: Location::Files(Vec::new()),
            racks: [].into(),
            volume_sizes: Vec::new(),
            prometheus: None,
        };
        let mut overview = Overview::of(&source, &self.cluster, None)?;
        overview.moves.iter_mut().for_each(|moving| moving.by_rackplan = self.under_way.is_some());
        overview.run = self.recorded.clone().map(|bundle| RunState {
            is_alive: self.run.is_some() || self.is_person_running,
            process: None,
            last_seen_seconds: None,
            bundle: Some(bundle),
            rolling_back: false,
        });
        let (lagging_voters, rates_error) =
            (Ok(self.lagging_voters.clone()), self.rates_error.clone());
        Ok(Reading { cluster: self.cluster.clone(), overview, lagging_voters, rates_error })
    }

    fn launch(&mut self, run: Arc<Run>) {
        assert!(self.run.is_none() && !self.is_person_running, "two runs at once");
        self.run = Some(run);
    }
}
