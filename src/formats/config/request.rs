//! The `[request]` table. Its keys are the flags of `rackplan plan`.

use anyhow::{Result, ensure};

use super::Keys;
use crate::model::{
    request::{Pattern, Request, parse_fan_out, parse_replication_factor},
    units::BytesPerSec,
};

/// The policy is left out: its path is relative to the config's own.
pub fn read_request(keys: &mut Keys) -> Result<Request> {
    let request = Request {
        remove_broker: keys.brokers("remove-broker")?,
        remove_rack: keys.many("remove-rack", str::parse)?,
        drop_broker: keys.brokers("drop-broker")?,
        move_to: keys.brokers("move-to")?,
        replace_broker: keys.brokers("replace-broker")?,
        demote_broker: keys.brokers("demote-broker")?,
        demote_rack: keys.many("demote-rack", str::parse)?,
        replication_factor: keys.one("replication-factor", parse_replication_factor)?,
        repair: keys.switch("repair")?,
        balance_log_dirs: keys.switch("balance-log-dirs")?,
        remove_log_dir: keys.many("remove-log-dir", str::parse)?,
        rebalance: keys.switch("rebalance")?,
        policy: None,
        add_broker: keys.brokers("add-broker")?,
        exclude_broker: keys.brokers("exclude-broker")?,
        only_to: keys.brokers("only-to")?,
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
        broker_weight: keys.brokers("broker-weight")?,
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
    ensure!(keys.get("move-to").is_none() || !request.move_to.is_empty(), "`move-to` is empty");
    Ok(request.checked()?)
}
