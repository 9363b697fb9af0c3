//! Asks every broker for its log directories.

use std::{collections::BTreeMap, thread, time::Instant};

use anyhow::anyhow;

use super::{
    protocol::{Connection, Denied, Dir, Node},
    socket::Dialer,
};
use crate::{
    formats::{
        cluster::facts::{Cause, DirFacts, Facts, Log},
        input::Origin,
    },
    model::cluster::{BrokerId, BrokerState},
    text::list,
};

const BROKERS_AT_ONCE: usize = 64;

pub enum Answer {
    Dirs(Vec<Dir>, Instant),
    /// It runs, but did not give its directories.
    Withheld(anyhow::Error),
    Unreachable(anyhow::Error),
}

/// One answer for each of `brokers`, in their order.
pub fn ask(dialer: &Dialer, brokers: &[&Node]) -> Vec<Answer> {
    let ask_one = |broker: &Node| match Connection::open(dialer, &broker.address) {
        Err(error) => Answer::Unreachable(error),
        Ok(mut connection) => match connection.log_dirs() {
            Ok(dirs) => Answer::Dirs(dirs, Instant::now()),
            Err(error) => Answer::Withheld(error),
        },
    };
    let ask_together = |some: &[&Node]| {
        thread::scope(|scope| {
            let threads: Vec<_> = some.iter().map(|b| scope.spawn(|| ask_one(b))).collect();
            threads.into_iter().map(|t| t.join().expect("asking never panics")).collect::<Vec<_>>()
        })
    };
    brokers.chunks(BROKERS_AT_ONCE).flat_map(ask_together).collect()
}

pub fn record(brokers: &[&Node], answers: Vec<Answer>, facts: &mut Facts) -> anyhow::Result<()> {
    let mut withheld: BTreeMap<String, Vec<BrokerId>> = BTreeMap::new();
    let mut without_capacity = Vec::new();
    for (&Node { id, address, .. }, answer) in brokers.iter().zip(answers) {
        match answer {
            Answer::Dirs(dirs, _) => {
                if dirs.iter().any(|dir| !dir.failed && dir.volume.is_none()) {
                    without_capacity.push(*id);
                }
                record_dirs(*id, dirs, facts).map_err(|cause| anyhow!("broker {id}: {cause}"))?;
            }
            Answer::Withheld(error) => {
                if error.is::<Denied>() {
                    facts.partial = true;
                    facts.warn(
                        "Kafka leaves out the topics that a user may not describe. Without the \
                         Describe right on the cluster there is no telling whether it did, so \
                         this view may be partial.",
                    );
                }
                withheld.entry(format!("{error:#}")).or_default().push(*id);
            }
            Answer::Unreachable(error) => facts.warn(format!(
                "Broker {id} is listed but cannot be reached at {address}, so its disks are \
                 unknown: {error:#}. Check it before sending it data, or give --exclude-broker {id}."
            )),
        }
    }
    for (reason, ids) in withheld {
        facts.warn(format!("Sizes and disks are unknown for broker {}: {reason}.", list(ids)));
    }
    if !without_capacity.is_empty() {
        let ids = list(without_capacity);
        facts.warn(format!("Broker {ids} did not report a disk capacity. Give --capacity."));
    }
    Ok(())
}

fn record_dirs(id: BrokerId, dirs: Vec<Dir>, facts: &mut Facts) -> Result<(), Cause> {
    let working = || dirs.iter().filter(|dir| !dir.failed);
    let cordoned = working().filter(|dir| dir.cordoned).count();
    if cordoned > 0 && cordoned == working().count() {
        facts.set_state(id, BrokerState::Cordoned, Origin::default())?;
    } else if cordoned > 0 {
        facts.warn(format!(
            "Broker {id} has a cordoned log directory, whose free space counts as capacity but \
             takes no new replica."
        ));
    }
    let mut recorded = Vec::new();
    for Dir { path, failed, volume, topics, .. } in dirs {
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
        recorded.push(DirFacts { path, failed, volume, logs });
    }
    facts.set_dirs(id, recorded, Origin::default())
}
