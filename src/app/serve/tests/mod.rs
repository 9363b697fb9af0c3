//! The service against a simulated cluster and clock, with the real planner and a real folder.

mod approvals;
mod guards;
mod healing;
mod simulation;
mod year;

use std::{fs, sync::Arc, time::Duration};

use itertools::Itertools;
use parking_lot::Mutex;
use tempfile::TempDir;

use self::simulation::{GB, Simulation};
use super::*;
use crate::{
    app::propose::{Config, Hooks},
    formats::{
        proposals::JobKind,
        service::{Event, EventKind},
    },
    planner::Control,
    report::service::ServiceStatus,
};

const ALL_AUTO: &str = "elections = 'auto'\nrepair = 'auto'\nrelief = 'auto'\nrebalance = 'auto'\n";
/// The time between two rounds.
const STEP: i64 = 600;

struct Site {
    home: TempDir,
    /// `None` only during a restart.
    running: Option<(Arc<Service>, Pilot<Simulation>)>,
    events: Arc<Mutex<Vec<Event>>>,
    metrics: String,
}

impl Site {
    /// `autopilot` is the content of that table, and may be followed by others.
    fn new(world: Simulation, autopilot: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut site = Self { home, running: None, events: Arc::default(), metrics: String::new() };
        site.configure("", autopilot);
        site.start(world);
        site
    }

    /// Takes effect at the next restart.
    fn configure(&self, top: &str, autopilot: &str) {
        let config = format!(
            "folder = 'proposals'\n{top}\n[serve]\nevery = '30m'\n[autopilot]\n{autopilot}"
        );
        fs::write(self.home.path().join("rackplan.toml"), config).unwrap();
    }

    fn start(&mut self, world: Simulation) {
        let config = Config::read(&self.home.path().join("rackplan.toml"), &[]).unwrap();
        let events = Arc::clone(&self.events);
        let log = move |event: &Event| events.lock().push(event.clone());
        let service = Arc::new(Service::open(config, true, world.now, log).unwrap());
        self.running = Some((Arc::clone(&service), Pilot::new(service, world).unwrap()));
    }

    /// As after `kill -9`, with this long until the next start.
    fn restart(&mut self, seconds: i64) {
        let mut world = self.running.take().unwrap().1.world;
        world.kill_the_service();
        world.pass(seconds);
        self.start(world);
    }

    fn service(&self) -> &Service {
        &self.running.as_ref().unwrap().0
    }

    fn world(&mut self) -> &mut Simulation {
        &mut self.running.as_mut().unwrap().1.world
    }

    fn status(&mut self) -> ServiceStatus {
        let now = self.world().now;
        self.service().snapshot(now).status
    }

    fn round(&mut self) {
        // The integer model would take most of the time, and the guards do not depend on it.
        let control = &Control { is_draft: true, ..Control::default() };
        let metrics = Mutex::new(String::new());
        let publish = &|text| *metrics.lock() = text;
        let hooks = Hooks { control, writing: &Mutex::default(), publish, alert: &|_| {} };
        let errors = self.running.as_mut().unwrap().1.round(hooks);
        self.metrics = metrics.into_inner();
        assert!(errors.is_empty() || self.world().is_unreachable, "{errors:?}\n{}", self.story());
    }

    /// A round now, and then one every [`STEP`] for this long.
    fn run(&mut self, seconds: i64) {
        self.round();
        for _ in 0..seconds / STEP {
            self.world().pass(STEP);
            self.round();
        }
    }

    #[track_caller]
    fn run_until(&mut self, done: impl Fn(&mut Self) -> bool) {
        let began = self.world().now;
        self.round();
        while !done(self) {
            assert!(self.world().now - began < 3 * DAY, "it never came:\n{}", self.story());
            self.world().pass(STEP);
            self.round();
        }
    }

    fn order(&mut self, command: Command) -> Result<(), Refusal> {
        let now = self.world().now;
        self.service().command(command, "ana", now)
    }

    #[track_caller]
    fn proposal(&mut self) -> String {
        self.status().proposal.unwrap_or_else(|| panic!("no proposal is open:\n{}", self.story()))
    }

    #[track_caller]
    fn approve(&mut self) {
        let proposal = self.proposal();
        self.order(Command::Approve { proposal, accept_risks: Vec::new() }).unwrap();
    }

    fn pause(&mut self, seconds: i64) {
        let length = Duration::from_secs(seconds as u64);
        self.order(Command::Pause { reason: "An upgrade.".into(), length }).unwrap();
    }

    fn is_copying(&mut self) -> bool {
        self.world().cluster.partitions.iter().any(|partition| partition.moving.is_some())
    }

    fn count(&self, kind: EventKind) -> usize {
        self.events.lock().iter().filter(|event| event.kind == kind).count()
    }

    fn story(&self) -> String {
        let events = self.events.lock();
        let line = |event: &Event| {
            format!(
                "{:+} min {}: {}",
                (event.time - simulation::START) / 60,
                event.kind,
                event.message
            )
        };
        events[events.len().saturating_sub(40)..].iter().map(line).join("\n")
    }

    #[track_caller]
    fn assert_recorded(&self, kind: EventKind, words: &str) {
        let is_it = |event: &Event| event.kind == kind && event.message.contains(words);
        let found = self.events.lock().iter().any(is_it);
        assert!(found, "no {kind} with {words:?} in:\n{}", self.story());
    }

    #[track_caller]
    fn assert_copied(&mut self, has_copied: bool) {
        assert_eq!(
            !self.world().copies.is_empty() || self.is_copying(),
            has_copied,
            "{}",
            self.story()
        );
    }
}
