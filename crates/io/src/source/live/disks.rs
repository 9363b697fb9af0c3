//! Asks every broker for its log directories.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use anyhow::{anyhow, bail};
use itertools::Itertools;

use crate::{
    formats::{
        cluster::facts::{Cause, DirFacts, Facts, Log, Volume},
        input::Origin,
    },
    kafka::{Client, Error, LogDir, Node, Scope},
    model::{
        cluster::{BrokerId, BrokerState},
        warning::Warning,
    },
    text::list,
};

/// Few and short: a broker that has just died stays listed until it is fenced, and holds up each try.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub enum Answer {
    Dirs(Vec<LogDir>, Instant),
    /// It runs, but did not give its directories.
    Withheld(Error),
    Unreachable(Error),
}

impl Answer {
    /// A refused login is not tried again, since that can lock the account.
    fn is_worth_repeating(&self) -> bool {
        let (Self::Withheld(error) | Self::Unreachable(error)) = self else { return false };
        error.is_transient() || matches!(error, Error::Refused(_))
    }
}

/// One answer for each of `brokers`, in their order. Those that fail are asked again.
pub fn ask(client: &Client, brokers: &[&Node]) -> Vec<Answer> {
    let mut answers = ask_once(client, brokers.iter().copied()).collect_vec();
    for pause in RETRY_PAUSES {
        let failed = answers.iter().positions(Answer::is_worth_repeating).collect_vec();
        if failed.is_empty() {
            break;
        }
        thread::sleep(pause);
        let again = ask_once(client, failed.iter().map(|&at| brokers[at]));
        failed.iter().zip(again).for_each(|(&at, answer)| answers[at] = answer);
    }
    answers
}

fn ask_once<'a>(
    client: &Client,
    brokers: impl Iterator<Item = &'a Node>,
) -> impl Iterator<Item = Answer> {
    let ids = brokers.map(|broker| broker.id).collect_vec();
    client.log_dirs(&ids, Scope::All).into_iter().map(|answer| match answer {
        Ok((dirs, when)) => Answer::Dirs(dirs, when),
        Err(error @ (Error::Unreachable(_) | Error::Login(_))) => Answer::Unreachable(error),
        Err(error) => Answer::Withheld(error),
    })
}

/// The usual cause of failure is a bootstrap address that works and advertised ones that do not.
pub fn require_a_reachable_broker(brokers: &[&Node], answers: &[Answer]) -> anyhow::Result<()> {
    if answers.iter().any(|answer| !matches!(answer, Answer::Unreachable(_))) {
        return Ok(());
    }
    let Some((broker, Answer::Unreachable(error))) = brokers.iter().zip(answers).next() else {
        bail!("the cluster lists no running broker");
    };
    bail!(
        "the cluster answers, but no broker can be reached at the address that it advertises. \
         Broker {} at {}: {error}",
        broker.id,
        broker.address
    )
}

pub fn record(brokers: &[&Node], answers: Vec<Answer>, facts: &mut Facts) -> anyhow::Result<()> {
    let mut withheld: BTreeMap<String, Vec<BrokerId>> = BTreeMap::new();
    let mut without_capacity = Vec::new();
    for (&Node { id, address, .. }, answer) in brokers.iter().zip(answers) {
        let is_unread = !matches!(answer, Answer::Dirs(..));
        facts.broker(*id).map_err(|cause| anyhow!(cause))?.disks_unread = is_unread;
        match answer {
            Answer::Dirs(dirs, _) => {
                if dirs.iter().any(|dir| !dir.failed && dir.volume_bytes.is_none()) {
                    without_capacity.push(*id);
                }
                record_dirs(*id, dirs, facts).map_err(|cause| anyhow!("broker {id}: {cause}"))?;
            }
            Answer::Withheld(error) => {
                if let Error::Denied(_) = error {
                    facts.partial = true;
                    facts.warn(Warning::MayBePartial);
                }
                withheld.entry(error.to_string()).or_default().push(*id);
            }
            Answer::Unreachable(error) => facts.warn(Warning::Unreachable {
                id: id.to_string(),
                address: address.to_string(),
                error: error.to_string(),
            }),
        }
    }
    for (reason, ids) in withheld {
        facts.warn(Warning::DisksUnread { ids: list(ids), reason: reason.to_string() });
    }
    if !without_capacity.is_empty() {
        let ids = list(without_capacity);
        facts.warn(Warning::NoCapacity(ids));
    }
    Ok(())
}

fn record_dirs(id: BrokerId, dirs: Vec<LogDir>, facts: &mut Facts) -> Result<(), Cause> {
    let working = || dirs.iter().filter(|dir| !dir.failed);
    let cordoned = working().filter(|dir| dir.cordoned).count();
    if cordoned > 0 && cordoned == working().count() {
        facts.set_state(id, BrokerState::Cordoned, Origin::default())?;
    } else if cordoned > 0 {
        facts.warn(Warning::CordonedLogDir(id.to_string()));
    }
    let mut recorded = Vec::new();
    for LogDir { path, failed, cordoned, volume_bytes, topics } in dirs {
        let volume =
            volume_bytes.map(|(total_bytes, usable_bytes)| Volume { total_bytes, usable_bytes });
        let mut logs = Vec::new();
        for (name, entries) in topics {
            let topic = facts.topic(&name)?;
            logs.extend(entries.iter().map(|entry| Log {
                topic,
                number: entry.number,
                bytes: entry.bytes,
                future: entry.future,
            }));
        }
        recorded.push(DirFacts { path, failed, cordoned, volume, logs });
    }
    facts.set_dirs(id, recorded, Origin::default())
}
