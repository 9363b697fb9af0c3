//! All that the service asks of the world: the time, a reading of the cluster, and the executor.

use std::{
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    app::{Schedule, apply, open_run},
    execute::{Ending, Event, Options, Outcome, Overview, Totals},
    model::cluster::{BrokerId, Cluster},
    source::{self, Location, Source},
};

/// A voter that is this far behind cannot be counted on. A healthy one is within 2 s.
const MAX_VOTER_LAG: Duration = Duration::from_secs(10);

/// A real cluster, or the simulation in the tests.
pub trait World {
    fn now(&self) -> i64;

    /// Rates are slow to read, so unless `with_new_rates` they are those of an earlier reading.
    fn read(&mut self, with_new_rates: bool) -> Result<Reading>;

    /// Returns at once. The run gets its outcome when it has ended.
    fn launch(&mut self, run: Arc<Run>);
}

pub struct Reading {
    pub cluster: Cluster,
    pub overview: Overview,
    /// The error says why they are unknown.
    pub lagging_voters: Result<Vec<BrokerId>, String>,
    /// Why the last try to read rates failed.
    pub rates_error: Option<String>,
}

/// One call of the executor.
#[derive(Default)]
pub struct Run {
    pub bundle: Option<PathBuf>,
    pub options: Options,
    /// Ends the run at once, and leaves its moves going.
    pub interrupt: AtomicBool,
    pub has_moved: AtomicBool,
    progress: Mutex<Option<Totals>>,
    pub outcome: OnceLock<Outcome>,
}

impl Run {
    pub fn new(bundle: Option<PathBuf>, options: Options) -> Arc<Self> {
        Arc::new(Self { bundle, options, ..Self::default() })
    }

    pub fn progress(&self) -> Option<Totals> {
        self.progress.lock().clone()
    }

    fn note(&self, event: &Event) {
        let mut progress = self.progress.lock();
        match event {
            Event::Progress(totals) => *progress = Some(totals.clone()),
            Event::Waiting(wait) => {
                progress.get_or_insert_default().waiting_for = Some(wait.to_string());
            }
            Event::MoveStarted(_) | Event::LogDirMoveStarted(_) => {
                self.has_moved.store(true, Ordering::Relaxed);
            }
            _ => {}
        }
    }
}

pub struct RealWorld {
    source: Source,
    /// The same without Prometheus, a sample or the logs' history. `None` if the source has none.
    without_rates: Option<Source>,
    rated: Option<Cluster>,
    rates_error: Option<String>,
    schedule: Arc<Schedule>,
}

impl RealWorld {
    /// `schedule` is woken when a run ends.
    pub fn new(source: Source, schedule: Arc<Schedule>) -> Self {
        let mut plain = source.clone();
        let mut has_rates = plain.prometheus.take().is_some();
        if let Location::Live(live) = &mut plain.location {
            has_rates |= live.sample.take().is_some() | live.history.take().is_some();
        }
        let rates_error = has_rates.then(|| "they have not been read yet".into());
        Self {
            source,
            without_rates: has_rates.then_some(plain),
            rated: None,
            rates_error,
            schedule,
        }
    }
}

impl World for RealWorld {
    fn now(&self) -> i64 {
        Timestamp::now().as_second()
    }

    fn read(&mut self, with_new_rates: bool) -> Result<Reading> {
        // A repair must not depend on Prometheus, so its failure is not the reading's.
        if with_new_rates && self.without_rates.is_some() {
            let rated = self.source.load().map(|cluster| self.rated = Some(cluster));
            self.rates_error = rated.err().map(|error| format!("{error:#}"));
        }
        let source = self.without_rates.as_ref().unwrap_or(&self.source);
        let (mut cluster, client) = source.load_and_keep_client()?;
        self.rated.iter().for_each(|rated| cluster.take_rates_of(rated));
        let lagging_voters = client.as_ref().map_or(Ok(Vec::new()), |client| {
            source::lagging_voters(client, MAX_VOTER_LAG).map_err(|error| error.to_string())
        });
        let overview = Overview::of(source, &cluster, client)?;
        Ok(Reading { cluster, overview, lagging_voters, rates_error: self.rates_error.clone() })
    }

    fn launch(&mut self, run: Arc<Run>) {
        let source = self.without_rates.as_ref().unwrap_or(&self.source).clone();
        let schedule = Arc::clone(&self.schedule);
        thread::spawn(move || {
            let execute = || {
                let (opened, client) = open_run(&source, run.bundle.as_deref(), &run.options)?;
                let is_interrupted = || run.interrupt.load(Ordering::Relaxed);
                apply(&opened, client, &is_interrupted, |event, json| {
                    tracing::debug!("{}", json.trim_end());
                    run.note(event);
                })
            };
            // A job whose thread has died would otherwise count as running for ever.
            let outcome = thread::scope(|scope| scope.spawn(execute).join());
            let outcome = outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("the executor crashed")));
            run.outcome.get_or_init(|| {
                outcome.unwrap_or_else(|error| Ending::Failed.saying(format!("{error:#}.")))
            });
            schedule.wake();
        });
    }
}
