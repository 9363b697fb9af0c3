//! Answers whether brokers can stop now, and in which order all of them can restart.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Options;
use crate::{
    kafka::{self, Client},
    maintenance::{Health, Situation, order, stop},
    model::{
        cluster::{BrokerId, Cluster},
        goal::Goal,
        request::{Request, RequestSpec},
    },
    planner,
    report::{CanStopReport, RestartOrderReport},
    source::{Source, read_health},
    text,
};

/// Between two readings while the answer is no.
const PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Stop {
    pub brokers: Vec<BrokerId>,
    /// Racks or zones, whose brokers stop too.
    pub racks: Vec<String>,
    /// How long to wait for a yes to begin.
    pub wait: Duration,
}

/// On a live cluster, a yes must hold until a dead follower would have left the ISR, and a failed
/// reading is a no. `progress` gets each answer that is not the last, with the time left for it.
pub fn can_stop(
    source: &Source,
    options: &Options,
    asked: &Stop,
    mut progress: impl FnMut(&CanStopReport, Duration),
) -> Result<CanStopReport> {
    if source.live().is_none() {
        ensure!(asked.wait.is_zero(), "--wait needs a live cluster, since files do not change");
        let (cluster, request) = resolve(source.load()?, options)?;
        return Ok(judge(
            &cluster,
            &request,
            options,
            &asked.brokers_in(&cluster, &request)?,
            None,
        ));
    }
    let (began, mut first, mut safe_since) = (Instant::now(), None, None);
    loop {
        let reading_began = Instant::now();
        let (mut report, isr_delay) = match read_again(source, &mut first) {
            Ok((cluster, client)) => {
                let (cluster, request) = resolve(cluster, options)?;
                let brokers = asked.brokers_in(&cluster, &request)?;
                let health = read_health(client, &brokers);
                (judge(&cluster, &request, options, &brokers, Some(&health)), health.isr_delay)
            }
            Err(error) => {
                let report = CanStopReport::unread(asked.brokers.clone(), &error);
                match error.downcast_ref::<kafka::Error>() {
                    // Repeating a refused login can lock the account.
                    Some(cause) if !cause.is_transient() => return Ok(report),
                    None if first.is_none() => return Ok(report),
                    _ => (report, Duration::ZERO),
                }
            }
        };
        safe_since = report.safe.then(|| safe_since.unwrap_or_else(Instant::now));
        let (left, pause) = match safe_since {
            Some(since) => {
                ((since + isr_delay).saturating_duration_since(reading_began), isr_delay / 3)
            }
            None => (asked.wait.saturating_sub(began.elapsed()), PAUSE),
        };
        if left.is_zero() {
            report.held_seconds = safe_since.map(|since| since.elapsed().as_secs());
            return Ok(report);
        }
        progress(&report, left);
        thread::sleep(pause.min(left));
    }
}

/// Rates can take minutes to get, so later readings keep those of the `first`.
fn read_again<'a>(
    source: &Source,
    first: &'a mut Option<(Cluster, Client)>,
) -> Result<(Cluster, &'a Client)> {
    if first.is_none() {
        let (cluster, client) = source.load_and_keep_client()?;
        let (_, client) = first.insert((cluster.clone(), client.expect("the source is live")));
        return Ok((cluster, client));
    }
    let (earlier, client) = first.as_ref().expect("it has been read");
    let mut cluster = source.load_through(client)?;
    cluster.take_rates_of(earlier);
    Ok((cluster, client))
}

pub fn restart_order(
    cluster: Cluster,
    options: &Options,
    max_at_once: Option<usize>,
) -> Result<RestartOrderReport> {
    let (cluster, request) = resolve(cluster, options)?;
    ensure!(cluster.brokers.iter().any(|broker| broker.state.is_up()), "no broker is running");
    ensure!(
        !cluster.partial,
        "the input shows only part of the cluster, and an order must allow for every partition"
    );
    let order = order::find(situation(&cluster, &request, options, None), max_at_once);
    Ok(RestartOrderReport::new(options.subject(&cluster, &request), order))
}

fn resolve(cluster: Cluster, options: &Options) -> Result<(Cluster, Request)> {
    // Naming the goals makes even a short sample of rates count.
    RequestSpec { goals: Goal::all(), ..options.request.clone() }.resolve(cluster)
}

fn situation<'a>(
    cluster: &'a Cluster,
    request: &'a Request,
    options: &Options,
    health: Option<&'a Health>,
) -> Situation<'a> {
    Situation { cluster, request, assumed_min_isr: options.report.assume_min_isr, health }
}

fn judge(
    cluster: &Cluster,
    request: &Request,
    options: &Options,
    brokers: &[BrokerId],
    health: Option<&Health>,
) -> CanStopReport {
    let verdict = stop::judge(situation(cluster, request, options, health), brokers);
    CanStopReport::new(options.subject(cluster, request), brokers.into(), verdict)
}

impl Stop {
    /// Sorted.
    fn brokers_in(&self, cluster: &Cluster, request: &Request) -> Result<Vec<BrokerId>> {
        let mut ids = self.brokers.clone();
        for &id in &ids {
            ensure!(
                cluster.broker(id).is_some() || cluster.is_voter(id),
                "--broker names {id}, which is neither a broker nor a voter. The brokers are {}",
                text::list(cluster.brokers.iter().map(|broker| broker.id))
            );
        }
        for rack in &self.racks {
            // A broker without a label may be in that very rack.
            planner::refuse_unknown_racks(cluster, request)?;
            let members = cluster.brokers.iter().filter(|broker| broker.is_in(rack));
            let known = cluster.brokers.iter().filter_map(|broker| broker.rack.as_ref());
            ensure!(
                members.clone().next().is_some(),
                "--rack names {rack:?}, but no broker is in that rack. The racks are: {}",
                text::list(known.sorted().dedup())
            );
            ids.extend(members.map(|broker| broker.id));
        }
        Ok(ids.into_iter().sorted().dedup().collect())
    }
}
