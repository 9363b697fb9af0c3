//! Reads the assignment and the moves under way as of one moment.
//!
//! Metadata shows a moving partition as a longer replica list, and only the controller knows which
//! are moving. A move that starts or ends between the two requests, or whose end the broker has
//! not heard of yet, would pass for a higher replication factor. Such a partition always has a
//! running replica out of sync, so any that does is looked at again after a pause.

use std::{thread, time::Duration};

use anyhow::{Context, anyhow, bail};

use super::topics;
use crate::{
    formats::cluster::facts::Facts,
    kafka::{Client, Error, Node, Reassignment, Scope},
    model::{
        cluster::{BrokerId, Move, Partition},
        warning::Warning,
    },
};

const MAX_ROUNDS: usize = 10;
/// Longer than a healthy broker lags behind its controller.
const PAUSE: Duration = Duration::from_millis(750);

/// `running` is sorted by id.
pub fn settled_partitions(
    client: &Client,
    running: &[&Node],
    facts: &mut Facts,
) -> anyhow::Result<Vec<Partition>> {
    let is_running = |id| running.binary_search_by_key(&id, |broker| broker.id).is_ok();
    let mut earlier = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let moves = match client.reassignments(Scope::All) {
            // These two will never list moves. Any other failure could hide one that is running.
            Err(error @ (Error::Denied(_) | Error::Unsupported(_))) => {
                facts.warn(Warning::MovesUnread(error.to_string()));
                return topics::partitions(client, facts);
            }
            moves => moves.context("cannot tell which partitions are moving. Try again")?,
        };
        let mut partitions = topics::partitions(client, facts)?;
        for listed in moves {
            let topic = facts.topic(&listed.topic).map_err(|cause| anyhow!(cause))?;
            match position(&partitions, topic, listed.number) {
                Some(index) => mark(&mut partitions[index], listed),
                None => facts.partial = true,
            }
        }
        if settle(&mut partitions, &earlier, is_running) {
            return Ok(partitions);
        }
        earlier = partitions;
        thread::sleep(PAUSE);
    }
    bail!("the assignment changed each time that it was read. Try again")
}

fn position(partitions: &[Partition], topic: u32, number: u32) -> Option<usize> {
    partitions.binary_search_by_key(&(topic, number), |p| (p.topic, p.number)).ok()
}

/// The controller's list outranks a broker's copy of it.
fn mark(partition: &mut Partition, Reassignment { replicas, adding, removing, .. }: Reassignment) {
    partition.leader.take_if(|leader| leader.is_some_and(|id| !replicas.contains(&id)));
    partition.isr.iter_mut().for_each(|isr| isr.retain(|id| replicas.contains(id)));
    partition.replicas = replicas;
    partition.moving = Some(Box::new(Move { adding, removing, ..Move::default() }));
}

/// Whether the `earlier` reading explains each partition that may be in an unlisted move.
fn settle(
    partitions: &mut [Partition],
    earlier: &[Partition],
    is_running: impl Fn(BrokerId) -> bool,
) -> bool {
    let lags = |p: &Partition| p.replicas.iter().any(|&id| p.is_lagging(id) && is_running(id));
    let mut settled = true;
    for now in partitions.iter_mut().filter(|p| p.moving.is_none() && lags(p)) {
        match position(earlier, now.topic, now.number).map(|index| &earlier[index]) {
            // Either it merely lags, or the broker still shows the move that was listed then.
            Some(then) if then.replicas == now.replicas => now.moving.clone_from(&then.moving),
            _ => settled = false,
        }
    }
    settled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(replicas: &[u32], isr: &[u32]) -> [Partition; 1] {
        let ids = |ids: &[u32]| ids.iter().copied().map(BrokerId).collect();
        [Partition { replicas: ids(replicas), isr: Some(ids(isr)), ..Partition::default() }]
    }

    #[test]
    fn a_list_that_could_be_a_move_must_be_seen_twice() {
        let mut now = reading(&[3, 2, 1], &[1, 2]);
        assert!(!settle(&mut now, &[], |_| true));
        assert!(!settle(&mut now, &reading(&[1, 2], &[1, 2]), |_| true));
        assert!(settle(&mut now, &reading(&[3, 2, 1], &[1, 2]), |_| true));
        assert_eq!(now[0].moving, None);
    }

    #[test]
    fn a_move_whose_end_the_broker_has_not_heard_of_still_counts_at_its_target() {
        let (mut now, mut earlier) = (reading(&[3, 2, 1], &[1, 2]), reading(&[3, 2, 1], &[1, 2]));
        let [adding, removing] = [3, 1].map(|id| [BrokerId(id)].into_iter().collect());
        earlier[0].moving = Some(Box::new(Move { adding, removing, ..Move::default() }));
        assert!(settle(&mut now, &earlier, |_| true));
        assert_eq!(now[0].target()[..], [BrokerId(3), BrokerId(2)]);
    }

    #[test]
    fn a_dead_broker_costs_no_second_reading() {
        assert!(settle(&mut reading(&[1, 2], &[1]), &[], |id| id != BrokerId(2)));
    }
}
