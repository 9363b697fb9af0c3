//! A client for the length of a command: routing, kept connections and retries.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{
    brokers::{Listing, read_listing},
    config::Config,
    connection::{Connection, Request, is_timeout},
    error::{Error, Result},
    socket::Address,
};
use crate::{model::cluster::BrokerId, retry::Backoff};

/// Well within the usual limit of 1,024 open files.
const MAX_KEPT_CONNECTIONS: usize = 256;
/// How many other brokers to try, beside the bootstrap servers, when the usual one fails.
const FALLBACK_BROKERS: usize = 8;
const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };

/// Where a request goes.
#[derive(Clone, Copy, Debug)]
pub enum To {
    /// The same broker each time while it answers, so that reads do not go back in time.
    Any,
    Broker(BrokerId),
    /// The broker that the listing names as controller, or else any. In KRaft mode every broker
    /// forwards to the controller. With ZooKeeper the others answer `NotController`.
    Controller,
}

/// May be shared between threads.
pub struct Client {
    pub(super) config: Arc<Config>,
    state: Mutex<State>,
}

struct State {
    listing: Arc<Listing>,
    /// A request has failed since the listing was read, so a broker may have moved or gone.
    listing_is_stale: bool,
    /// Where requests for any broker go.
    usual: Address,
    usual_has_failed: bool,
    idle: HashMap<Address, Connection>,
}

impl Client {
    /// Takes the values of `--bootstrap-server` and `--command-config`, and lists the brokers.
    pub fn connect(bootstrap: &str, command_config: Option<&Path>) -> anyhow::Result<Self> {
        let config = Arc::new(Config::load(bootstrap, command_config)?);
        if let Some(sasl) = &config.sasl {
            sasl.set_environment();
        }
        // A failure is said once here, and not for each address below.
        config.prepare_login()?;
        let has_login = config.sasl.is_some();
        let first = race(&config, config.bootstrap.clone(), move |connection| {
            read_listing(connection).map_err(|error| match error {
                Error::NoAnswer(_) if !has_login && !is_timeout(&error) => Error::Login(anyhow!(
                    "the broker closed the connection. If this listener wants a login, give \
                     --command-config with security.protocol=SASL_SSL or SASL_PLAINTEXT"
                )),
                other => other,
            })
        });
        let (usual, connection, listing) = match first {
            Ok(first) => first,
            Err(failures) => {
                let cause = anyhow!("cannot read the cluster at {}", describe(&failures));
                let may_pass = failures.iter().all(|(_, error)| error.is_transient());
                return Err(if may_pass { Error::Unreachable(cause).into() } else { cause });
            }
        };
        let state = State {
            listing: Arc::new(listing),
            listing_is_stale: false,
            idle: HashMap::from([(usual.clone(), connection)]),
            usual,
            usual_has_failed: false,
        };
        Ok(Self { config, state: Mutex::new(state) })
    }

    /// The brokers as they were last read.
    pub fn listing(&self) -> Arc<Listing> {
        Arc::clone(&self.state.lock().listing)
    }

    /// Reads the brokers again. It refuses the answer of another cluster at the same address.
    pub fn refresh(&self) -> Result<Arc<Listing>> {
        let listing = Arc::new(self.with_connection(To::Any, read_listing)?);
        let mut state = self.state.lock();
        if state.listing.cluster_id.is_some() && listing.cluster_id != state.listing.cluster_id {
            let address = &state.usual;
            return Err(Error::Invalid(anyhow!("{address} now belongs to another cluster")));
        }
        (state.listing, state.listing_is_stale) = (Arc::clone(&listing), false);
        Ok(listing)
    }

    /// For the `timeout_ms` of a request: a little less than this client waits for an answer.
    pub(super) fn timeout_ms(&self) -> i32 {
        self.config.request_timeout.mul_f64(0.9).as_millis() as i32
    }

    /// Sends a request once, in the newest version that the broker has. The caller checks the
    /// error codes in the answer. [`Error::NoAnswer`] is the only error after which a change may
    /// have been made.
    pub(super) fn send<R: Request>(&self, to: To, request: &R) -> Result<R::Response> {
        self.with_connection(to, |connection| connection.send(request))
    }

    /// Lends a logged-in connection, for a request that depends on [`Connection::version`].
    pub(super) fn with_connection<T>(
        &self,
        to: To,
        call: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        if let Some(sasl) = &self.config.sasl {
            sasl.renew_if_due();
        }
        let (address, mut connection) = self.connection_for(to)?;
        let result = call(&mut connection);
        let mut state = self.state.lock();
        if let Err(Error::NoAnswer(cause)) = &result {
            tracing::debug!("a request to {address} got no answer: {cause:#}");
            state.note_failure(&address);
        } else if state.idle.len() < MAX_KEPT_CONNECTIONS {
            state.idle.insert(address, connection);
        }
        result
    }

    /// Repeats `call` while its failure is transient, for about as long as the request timeout,
    /// and reads the brokers again in between. Only for what is safe to send twice.
    pub(super) fn retry<T>(&self, call: impl FnMut() -> Result<T>) -> Result<T> {
        let mut first_failure = None;
        BACKOFF.retry(call, |error, _, pause| {
            let since = *first_failure.get_or_insert_with(Instant::now);
            if !error.is_transient() || since.elapsed() >= self.config.request_timeout {
                return None;
            }
            tracing::debug!("trying again: {error}");
            self.state.lock().listing_is_stale = true;
            Some(pause)
        })
    }

    /// An address at which a broker has answered lately.
    pub(super) fn usual_address(&self) -> Address {
        self.state.lock().usual.clone()
    }

    fn connection_for(&self, to: To) -> Result<(Address, Connection)> {
        let running = |id| {
            let listing = self.listing();
            let known = listing.running().any(|broker| broker.id == id);
            let listing = if known { listing } else { self.refresh()? };
            let broker = listing.running().find(|broker| broker.id == id);
            let address = broker.map(|broker| broker.address.clone());
            address.ok_or_else(|| Error::Unreachable(anyhow!("broker {id} is not running")))
        };
        let is_stale = self.state.lock().listing_is_stale;
        if is_stale && !matches!(to, To::Any) {
            self.refresh()?;
        }
        match (to, self.listing().controller) {
            (To::Broker(id), _) => self.connection_to(running(id)?),
            (To::Controller, Some(id)) => match running(id).and_then(|at| self.connection_to(at)) {
                Err(Error::Unreachable(_)) => self.any_connection(),
                result => result,
            },
            (To::Controller, None) | (To::Any, _) => self.any_connection(),
        }
    }

    fn connection_to(&self, address: Address) -> Result<(Address, Connection)> {
        let kept = self.state.lock().idle.remove(&address).filter(Connection::is_usable);
        let connection = kept.map_or_else(|| Connection::open(&self.config, &address), Ok);
        let connection = connection.inspect_err(|_| self.state.lock().note_failure(&address))?;
        Ok((address, connection))
    }

    fn any_connection(&self) -> Result<(Address, Connection)> {
        let (usual, has_failed) = {
            let state = self.state.lock();
            (state.usual.clone(), state.usual_has_failed)
        };
        if !has_failed {
            match self.connection_to(usual.clone()) {
                Err(Error::Unreachable(_)) => {}
                result => return result,
            }
        }
        // A broker that is cut off from the controller still accepts connections, so the one
        // that failed comes last.
        let mut others = self.listing().running().map(|b| b.address.clone()).collect_vec();
        fastrand::shuffle(&mut others);
        others.truncate(FALLBACK_BROKERS);
        let others = others.into_iter().chain(self.config.bootstrap.iter().cloned());
        let others = others.filter(|address| *address != usual).unique().collect();
        let found = race(&self.config, others, |_| Ok(())).or_else(|mut failures| {
            race(&self.config, vec![usual], |_| Ok(())).map_err(|last| {
                failures.extend(last);
                failures
            })
        });
        let (address, connection, ()) = found.map_err(|failures| {
            let cause = anyhow!("no broker answers at {}", describe(&failures));
            match failures.iter().any(|(_, error)| matches!(error, Error::Login(_))) {
                true => Error::Login(cause),
                false => Error::Unreachable(cause),
            }
        })?;
        let mut state = self.state.lock();
        (state.usual, state.usual_has_failed) = (address.clone(), false);
        Ok((address, connection))
    }
}

impl State {
    fn note_failure(&mut self, address: &Address) {
        self.listing_is_stale = true;
        self.usual_has_failed |= *address == self.usual;
    }
}

type Failures = Vec<(Address, Error)>;

/// Connects to every address at once, so that a dead one costs no time, and returns the first
/// connection on which `call` succeeds.
fn race<T: Send + 'static>(
    config: &Arc<Config>,
    addresses: Vec<Address>,
    call: impl Fn(&mut Connection) -> Result<T> + Copy + Send + 'static,
) -> std::result::Result<(Address, Connection, T), Failures> {
    let (sender, outcomes) = mpsc::channel();
    for address in addresses {
        let (config, sender) = (Arc::clone(config), sender.clone());
        thread::spawn(move || {
            let outcome = Connection::open(&config, &address)
                .and_then(|mut connection| Ok((call(&mut connection)?, connection)));
            // Nobody listens once another address has answered.
            let _ = sender.send((address, outcome));
        });
    }
    drop(sender);
    let mut failures = Vec::new();
    for (address, outcome) in outcomes {
        match outcome {
            Ok((answer, connection)) => return Ok((address, connection, answer)),
            Err(error) => failures.push((address, error)),
        }
    }
    Err(failures)
}

fn describe(failures: &Failures) -> String {
    failures.iter().map(|(address, error)| format!("{address}: {error}")).sorted().join("\nnor at ")
}
