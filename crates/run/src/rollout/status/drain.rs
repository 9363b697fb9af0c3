//! Whether a broker that the plan empties may be stopped.
//!
//! A replica list can miss what the input does not show, so only empty log directories count. A
//! broker that is also a voter of the controller quorum is needed however empty it is.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    model::cluster::{Broker, BrokerId, Cluster},
    text,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Drain {
    pub broker: BrokerId,
    pub safe_to_stop: bool,
    /// The verdict and its grounds, as whole sentences.
    pub detail: String,
}

impl Drain {
    pub fn of(broker: &Broker, cluster: &Cluster, live: bool) -> Self {
        let id = broker.id;
        let held = cluster.partitions.iter().enumerate().filter(|(_, p)| p.replicas.contains(&id));
        let held = text::list(held.map(|(index, _)| cluster.partition_name(index)));
        let obstacle = if !broker.state.is_up() {
            let lists = if held.is_empty() {
                "no replica list seen here names it".into()
            } else {
                format!("it is still a replica of {held}")
            };
            let detail =
                format!("Broker {id} is down, so its log directories cannot be seen; {lists}.");
            return Self { broker: id, safe_to_stop: false, detail };
        } else if !held.is_empty() {
            Some(format!("it is still a replica of {held}"))
        } else {
            leftovers(broker, cluster, live).or_else(|| quorum_role(id, cluster, live))
        };
        let detail = match &obstacle {
            Some(obstacle) => format!("Keep broker {id} running: {obstacle}."),
            None => format!(
                "Broker {id} is safe to stop: it is no voter of the controller quorum, and its log \
                 directories {}. Stop it before a new topic lands on it.",
                if live { "are empty" } else { "were empty when this input was saved" }
            ),
        };
        Self { broker: id, safe_to_stop: obstacle.is_none(), detail }
    }
}

fn quorum_role(id: BrokerId, cluster: &Cluster, live: bool) -> Option<String> {
    match &cluster.quorum_voters {
        Some(voters) if voters.contains(&id) => Some(format!(
            "it holds no replica, but is a voter of the controller quorum ({}). Take it out of the \
             quorum first, or keep it running with process.roles=controller",
            text::list(voters)
        )),
        Some(_) => None,
        None if live => Some(
            "it holds no replica, but the controller quorum could not be read, and it may be a \
             voter. Try again, with the Describe right on the cluster"
                .into(),
        ),
        None => Some(
            "it holds no replica, but this input does not show whether it is a voter of the \
             controller quorum. Read the live cluster, or add the output of kafka-metadata-quorum \
             describe --status"
                .into(),
        ),
    }
}

fn leftovers(broker: &Broker, cluster: &Cluster, live: bool) -> Option<String> {
    if broker.disks_unread {
        return Some("it did not report its log directories. Read the cluster again".into());
    }
    let Some(dirs) = broker.log_dirs.as_ref().filter(|dirs| !dirs.is_empty()) else {
        return Some("its log directories were not seen. Read the live cluster, or add the output of kafka-log-dirs".into());
    };
    let logs: u64 = dirs.iter().map(|dir| dir.logs).sum();
    let strays = text::list(dirs.iter().flat_map(|dir| &dir.strays));
    if broker.has_failed_log_dir() {
        Some("one of its log directories has failed and cannot be seen".into())
    } else if !strays.is_empty() {
        Some(format!("its log directories still hold {strays}"))
    } else if logs > 0 {
        Some(format!("its log directories still hold {}", text::count(logs as usize, "log")))
    } else if cluster.partial && !live {
        // A live broker reports every log, whichever topics the user may describe.
        Some("this input shows only part of the cluster".into())
    } else {
        None
    }
}
