//! The `[request]` table. Its keys are the flags of `rackplan plan`.

use anyhow::{Result, ensure};

use super::Keys;
use crate::model::{
    request::{Pattern, Request, parse_fan_out, parse_replication_factor},
    units::BytesPerSec,
};

pub fn read_request(keys: &mut Keys) -> Result<Request> {
    let request = Request {
        remove_broker: keys.list("remove-broker")?,
        replace_broker: keys.list("replace-broker")?,
        demote_broker: keys.list("demote-broker")?,
        demote_rack: keys.many("demote-rack", str::parse)?,
        replication_factor: keys.one("replication-factor", parse_replication_factor)?,
        rebalance: keys.switch("rebalance")?,
        add_broker: keys.list("add-broker")?,
        exclude_broker: keys.list("exclude-broker")?,
        only_to: keys.list("only-to")?,
        topics: keys.one("topics", Pattern::whole)?,
        exclude_topics: keys.one("exclude-topics", Pattern::whole)?,
        leaders_only: keys.switch("leaders-only")?,
        max_moves: keys.one("max-moves", str::parse)?,
        max_bytes: keys.one("max-bytes", str::parse)?,
        max_disk_fill: keys.one("max-disk-fill", str::parse)?,
        capacity: keys.one("capacity", str::parse)?,
        goals: keys.list("goals")?,
        tolerance: keys.one("tolerance", str::parse)?,
        disk_tolerance: keys.one("disk-tolerance", str::parse)?,
        load_tolerance: keys.one("load-tolerance", str::parse)?,
        topic_tolerance: keys.one("topic-tolerance", str::parse)?,
        follower_fetch: keys.switch("follower-fetch")?,
        fan_out: keys.one("fan-out", parse_fan_out)?,
        bandwidth: keys.one("bandwidth", BytesPerSec::parse_limit)?,
        broker_weight: keys.list("broker-weight")?,
        zone_pattern: keys.one("zone-pattern", Pattern::capturing)?,
        ignore_racks: keys.switch("ignore-racks")?,
    };
    ensure!(
        request.add_broker.is_empty(),
        "`add-broker` plans for a broker that has not joined, and a proposal must be able to run. \
         Once it has joined, name it in `fill-brokers`"
    );
    ensure!(
        keys.get("only-to").is_none() || !request.only_to.is_empty(),
        "`only-to` is empty. Leave it out to allow every broker, or set `leaders-only`"
    );
    Ok(request.checked()?)
}
