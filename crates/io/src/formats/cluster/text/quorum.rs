//! Reads `kafka-metadata-quorum describe --status`.

use serde::Deserialize;

use super::WRAPPED;
use crate::{
    formats::{
        cluster::facts::{Cause, Facts},
        input::Origin,
    },
    model::cluster::BrokerId,
};

#[derive(Deserialize)]
#[serde(untagged)]
enum Voter {
    Id(BrokerId),
    /// From Kafka 3.9.
    Node {
        id: BrokerId,
    },
}

pub fn read(line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
    if let Some(id) = line.strip_prefix("ClusterId:") {
        let set = facts.cluster_id.set(id.trim().into(), origin);
        set.map_err(|earlier| facts.disagreement("the cluster id", earlier))?;
        return Ok(true);
    }
    if let Some(id) = line.strip_prefix("LeaderId:") {
        // It is -1 during an election.
        facts.active_controllers.extend(id.parse::<BrokerId>());
        return Ok(true);
    }
    let Some(list) = line.strip_prefix("CurrentVoters:") else { return Ok(false) };
    let voters = serde_json::from_str::<Vec<Voter>>(list).ok().filter(|all| !all.is_empty());
    let voters = voters.ok_or_else(|| format!("expected a list of voters. {WRAPPED}"))?;
    let ids = voters.into_iter().map(|(Voter::Id(id) | Voter::Node { id })| id);
    facts.set_voters(ids.collect(), origin)?;
    Ok(true)
}
