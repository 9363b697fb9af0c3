//! What Kafka could have said: legal names, and partitions that agree with themselves.

use itertools::Itertools;

use crate::{
    formats::{
        input::{Cause, quoted},
        limits::{MAX_LOG_DIRS, MAX_RACK_BYTES, MAX_REPLICAS},
    },
    model::cluster::{BrokerId, Move, Partition, ReplicaDir},
};

pub fn check_topic_name(name: &str) -> Result<(), Cause> {
    let legal = |c: u8| c.is_ascii_alphanumeric() || matches!(c, b'.' | b'_' | b'-');
    if (1..=249).contains(&name.len()) && name.bytes().all(legal) && !matches!(name, "." | "..") {
        return Ok(());
    }
    Err(format!(
        "{} is not a topic name: Kafka allows 1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-'",
        quoted(name)
    ))
}

pub fn check_rack(rack: &str) -> Result<(), Cause> {
    if rack.len() > MAX_RACK_BYTES {
        return Err(format!("rack {} is over the limit of {MAX_RACK_BYTES} bytes", quoted(rack)));
    }
    // Two different labels could have decoded to the same one.
    if rack.contains(char::REPLACEMENT_CHARACTER) {
        return Err(format!("rack {} is not UTF-8. Save the file as UTF-8", quoted(rack)));
    }
    Ok(())
}

pub fn check_dir_count(broker: BrokerId, dirs: usize) -> Result<(), Cause> {
    if dirs > MAX_LOG_DIRS {
        return Err(format!(
            "broker {broker} has more log directories than the limit of {MAX_LOG_DIRS}"
        ));
    }
    Ok(())
}

/// Checks a partition and normalises it. The error is worded to follow the partition's name.
pub fn check_partition(partition: &mut Partition) -> Result<(), String> {
    partition.moving.take_if(|m| m.adding.is_empty() && m.removing.is_empty());
    if let Some(fault) = list_fault(partition).or_else(|| size_fault(partition)) {
        return Err(fault);
    }
    if ![0, partition.replicas.len()].contains(&partition.log_dirs.len()) {
        return Err("needs one entry in log_dirs for each of its replicas".into());
    }
    normalise(partition);
    Ok(())
}

/// Gives each fact one spelling, so that inputs can be compared.
fn normalise(partition: &mut Partition) {
    if let Some(sizes) = &partition.replica_bytes {
        partition.size_bytes = sizes.iter().max().copied();
        partition.replica_bytes.take_if(|sizes| sizes.iter().all_equal());
    }
    if partition.log_dirs.iter().all(|dir| *dir == ReplicaDir::Unknown) {
        partition.log_dirs.clear();
    }
    if let Some(isr) = &mut partition.isr {
        isr.sort_unstable();
    }
    partition.observers.take_if(|observers| observers.is_empty());
    if let Some(observers) = &mut partition.observers {
        observers.sort_unstable();
    }
    if let Some(moving) = &mut partition.moving {
        moving.adding.sort_unstable();
        moving.removing.sort_unstable();
        moving.copied_bytes.sort_unstable();
    }
}

fn size_fault(partition: &Partition) -> Option<String> {
    let sizes = partition.replica_bytes.as_deref()?;
    if sizes.len() != partition.replicas.len() {
        return Some("needs one figure in replica_bytes for each of its replicas".into());
    }
    let (size, largest) = (partition.size_bytes?, *sizes.iter().max()?);
    (size != largest).then(|| {
        format!("has size_bytes {size}, which must be the largest of its replica_bytes, {largest}")
    })
}

/// What Kafka could not have said about a partition's brokers.
fn list_fault(partition: &Partition) -> Option<String> {
    let replicas = partition.replicas.as_slice();
    if partition.number > i32::MAX as u32 {
        return Some(format!("has a partition number above {}", i32::MAX));
    }
    if replicas.is_empty() {
        return Some("has no replicas".into());
    }
    if replicas.len() > MAX_REPLICAS {
        return Some(format!("has more replicas than the limit of {MAX_REPLICAS}"));
    }
    if let Some(id) = replicas.iter().find(|id| id.0 > i32::MAX as u32) {
        return Some(format!("names broker {id}, but ids end at {}", i32::MAX));
    }
    let among_replicas = |role: &str, list: &[BrokerId]| {
        list.iter().enumerate().find_map(|(position, id)| {
            if !replicas.contains(id) {
                Some(format!("has broker {id} {role}, but not among its replicas"))
            } else {
                list[..position].contains(id).then(|| format!("has broker {id} twice {role}"))
            }
        })
    };
    let move_fault = |Move { adding, removing, copied_bytes }: &Move| {
        let added = copied_bytes.iter().all(|(id, _)| adding.contains(id));
        let possible = removing.len() < replicas.len()
            && adding.len() < replicas.len()
            && !adding.iter().any(|id| removing.contains(id));
        among_replicas("in its adding replicas", adding)
            .or_else(|| among_replicas("in its removing replicas", removing))
            .or_else(|| (!possible).then(|| "has a move that Kafka could not be making".into()))
            .or_else(|| (!added).then(|| "has copied bytes on a broker not being added".into()))
    };
    among_replicas("in its replicas", replicas)
        .or_else(|| among_replicas("as leader", partition.leader.flatten().as_slice()))
        .or_else(|| among_replicas("in its ISR", partition.isr.as_deref()?))
        .or_else(|| among_replicas("in its observers", partition.observers.as_deref()?))
        .or_else(|| move_fault(partition.moving.as_deref()?))
}
