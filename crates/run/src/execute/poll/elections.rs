//! Elects each preferred leader as soon as its partition is in place.

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{PollMemory, Poller};
use crate::{
    execute::{
        admin::{PartitionState, read_back},
        events::{Election, Event},
        session::Session,
    },
    rollout::status::progress::Progress,
};

/// The partitions that need an election, by when it is due.
#[derive(Default)]
pub struct Elections {
    when_in_place: FxHashSet<usize>,
    now: Vec<usize>,
    after_the_last_copy: Vec<usize>,
}

impl Elections {
    /// Those that belong to no step are left out unless the run goes `to_the_end`.
    pub fn new(progress: &Progress, to_the_end: bool) -> Self {
        let mut elections = Self::default();
        for partition in progress.elections_left() {
            if progress.unfinished(partition).is_some() {
                elections.when_in_place.insert(partition);
            } else if progress.accounts_for(partition) {
                elections.now.push(partition);
            } else if to_the_end {
                elections.after_the_last_copy.push(partition);
            }
        }
        let first = progress.first_elections_left().into_iter();
        elections.now.extend(first.filter(|&partition| progress.unfinished(partition).is_some()));
        elections
    }

    pub fn note_in_place(&mut self, partition: usize) {
        self.now.extend(self.when_in_place.take(&partition));
    }

    pub fn are_due(&self) -> bool {
        !self.now.is_empty()
    }
}

impl Poller<'_, '_> {
    pub(super) fn elect(&mut self, session: &mut Session, memory: &mut PollMemory) -> Result<()> {
        if !self.may_start(session) {
            return Ok(());
        }
        if !self.scheduler.has_copies_waiting() {
            self.elections.now.append(&mut self.elections.after_the_last_copy);
        }
        let elections = self.next_elections(session, memory)?;
        if elections.is_empty() {
            return Ok(());
        }
        let names = elections.iter().map(|election| election.name.clone()).collect_vec();
        session.writer()?.elect_preferred(&names)?;
        read_back(session.admin, "an election", |admin| {
            let states = admin.describe(&names)?.1;
            Ok(states.iter().flatten().all(|state| state.leader == state.replicas.first().copied()))
        })?;
        self.is_eventful = true;
        elections.into_iter().for_each(|election| session.emit(Event::Elected(election)));
        Ok(())
    }

    /// One request's worth. Any that is not ready is taken up again in the next round.
    fn next_elections(
        &mut self,
        session: &mut Session,
        memory: &mut PollMemory,
    ) -> Result<Vec<Election>> {
        let (cluster, mut elections) = (self.cluster, Vec::new());
        let coordinators = memory.coordinator_elections.left(session.admin.now());
        while elections.is_empty() {
            let due = self.elections.now.extract_if(.., |&mut index| {
                !cluster.topic_of(&cluster.partitions[index]).is_coordinator()
                    || coordinators.checked_sub(1).inspect(|&left| *coordinators = left).is_some()
            });
            let due = due.take(session.options.per_request()).collect_vec();
            if due.is_empty() {
                break;
            }
            let names = due.into_iter().map(|partition| self.name(partition)).collect_vec();
            let states = self.describe(session, &names)?;
            elections.extend(names.into_iter().zip(states).filter_map(|(name, state)| {
                let PartitionState { leader, replicas, isr } = state?;
                let first = *replicas.first()?;
                (leader != Some(first) && isr.contains(&first))
                    .then_some(Election { name, leader: first })
            }));
        }
        Ok(elections)
    }
}
