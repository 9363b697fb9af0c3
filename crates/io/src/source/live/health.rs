//! Reads what decides whether brokers can stop, and no snapshot holds.

use std::time::Duration;

use crate::{
    kafka::{Client, Error, Scope},
    maintenance::Health,
    model::cluster::BrokerId,
};

const MAX_FOLLOWER_LAG: &str = "replica.lag.time.max.ms";
const MAX_VOTER_LAG: &str = "controller.quorum.fetch.timeout.ms";

/// Kafka's default, for brokers that do not show theirs.
const USUAL_VOTER_LAG: Duration = Duration::from_secs(2);

/// The brokers in `stopping` need not answer: a hung broker is a good reason for a restart.
pub fn read(client: &Client, stopping: &[BrokerId]) -> Health {
    let (mut health, mut max_voter_lag) = (Health::default(), USUAL_VOTER_LAG);
    let listing = client.listing();
    for id in listing.running().map(|broker| broker.id).filter(|id| !stopping.contains(id)) {
        let configs = match client.broker_configs(id, &[MAX_FOLLOWER_LAG, MAX_VOTER_LAG]) {
            Ok(configs) => configs,
            Err(error @ (Error::Denied(_) | Error::Login(_))) => {
                health.unread.push(format!("The brokers' {MAX_FOLLOWER_LAG} is unknown: {error}."));
                break;
            }
            Err(error) => {
                health.unread.push(format!("Broker {id} is listed but does not answer: {error}."));
                continue;
            }
        };
        let time = |key| configs.get(key)?.value.as_ref()?.parse().ok().map(Duration::from_millis);
        match time(MAX_FOLLOWER_LAG) {
            // A leader looks for lagging followers twice in that time, so one may stay half as long again.
            Some(lag) => health.isr_delay = health.isr_delay.max(lag * 3 / 2),
            None => {
                health.unread.push(format!("Broker {id} does not show its {MAX_FOLLOWER_LAG}."))
            }
        }
        max_voter_lag = time(MAX_VOTER_LAG).unwrap_or(max_voter_lag);
    }
    if let Err(error) = client.reassignments(Scope::All) {
        health.unread.push(format!("Moves under way are unknown: {error}."));
    }
    match lagging_voters(client, max_voter_lag) {
        Ok(lagging) => health.lagging_voters = lagging,
        Err(error) => health.unread.push(format!("The controller quorum is unknown: {error}.")),
    }
    health
}

/// The voters of the controller quorum that are `max_lag` or more behind. ZooKeeper has none.
pub fn lagging_voters(client: &Client, max_lag: Duration) -> Result<Vec<BrokerId>, Error> {
    match client.quorum() {
        Ok(quorum) => {
            let lags = quorum.voters.iter().filter(|v| v.lag.is_none_or(|lag| lag >= max_lag));
            Ok(lags.map(|voter| voter.id).collect())
        }
        Err(Error::Unsupported(_)) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
