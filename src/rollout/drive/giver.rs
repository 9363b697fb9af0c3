//! Turns what a run intends into orders for the script, with the throttles that go with it.

use anyhow::Result;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{
    Look,
    folder::{self, Memory, RunFolder},
    intent::{Ending, Intent},
    orders::Order,
    throttles::{self, Configs, Throttles},
};
use crate::{
    model::{
        cluster::{BrokerId, Cluster},
        units::BytesPerSec,
    },
    rollout::{
        files::KafkaJson,
        status::position::{Position, Stage},
        steps::Step,
    },
    text,
};

/// Orders that have been given this often in a row without effect are given up.
const MAX_TRIES: u32 = 4;
/// Unchanged news is repeated this often, to show that the run is alive.
const SECONDS_BETWEEN_REPEATS: i64 = 60;

pub struct Giver<'a> {
    pub look: &'a Look<'a>,
    pub run: &'a RunFolder,
    /// In the plan itself.
    pub forward: &'a Position<'a>,
    /// In what is being run: the plan, or its rollback.
    pub position: &'a Position<'a>,
    pub throttles: Throttles<'a>,
    pub memory: Memory,
    pub rate: Option<BytesPerSec>,
    pub orders: Vec<Order>,
    /// The partitions that the orders act on, as Kafka's JSON.
    pub file: Vec<u8>,
}

impl<'a> Giver<'a> {
    pub fn act(&mut self, intent: Intent) -> Result<()> {
        match intent {
            Intent::Start { steps, news } => self.start(&steps, news)?,
            Intent::Watch { steps, news } => self.watch(&steps, news)?,
            Intent::Cancel(steps) => {
                self.say(format!(
                    "Cancelling the moves of {}.",
                    text::count(steps.len(), "partition")
                ));
                self.order(Order::Cancel, steps.iter().map(|step| (step.partition, &step.to[..])));
            }
            Intent::Reorder(steps) => {
                self.say(format!(
                    "Restoring the replica order of {}.",
                    text::count(steps.len(), "partition")
                ));
                let execute = Order::Execute { throttle: None, additional: true };
                self.order(execute, steps.iter().map(|step| (step.partition, &step.from[..])));
            }
            // A list left in place would throttle the very replicas that the run waits for.
            _ if !self.throttles_become(&Configs::new(), false)? => {
                self.say("Putting the throttle settings back.".into());
            }
            Intent::Wait(news) => {
                self.say(news);
                self.orders.push(Order::Wait);
            }
            Intent::Elect(partitions) => {
                self.say(format!(
                    "Electing {}.",
                    text::count(partitions.len(), "preferred leader")
                ));
                self.file = KafkaJson::new(self.cluster()).election(&partitions).to_vec();
                self.orders.push(Order::Elect);
            }
            Intent::End(ending) => self.end(ending)?,
        }
        Ok(())
    }

    /// Writes what the orders and the next look need.
    pub fn finish(mut self) -> Result<Vec<Order>> {
        self.give_up_on_futile_orders();
        if !self.file.is_empty() {
            folder::write(&self.run.partitions(), &self.file)?;
        }
        folder::write(&self.run.memory(), &serde_json::to_vec(&self.memory)?)?;
        // News comes before the work that it announces.
        self.orders.sort_by_key(|order| !matches!(order, Order::Say(_)));
        Ok(self.orders)
    }

    fn cluster(&self) -> &'a Cluster {
        self.position.cluster
    }

    fn needed(&self, steps: &[&Step]) -> Configs {
        self.rate.map(|rate| throttles::needed(self.cluster(), steps, rate)).unwrap_or_default()
    }

    /// `--execute --throttle` sends the rate to every replica's broker, and times out on a dead one.
    fn execute_can_throttle(&self, steps: &[&Step]) -> bool {
        steps
            .iter()
            .flat_map(|step| step.from.iter().chain(&step.to))
            .all(|&id| self.position.is_up(id))
    }

    fn start(&mut self, steps: &[&Step], news: String) -> Result<()> {
        let needed = self.needed(steps);
        let copies = steps.iter().any(|step| step.copies());
        anyhow::ensure!(
            !copies || !needed.is_empty(),
            "the plan names no throttle; give --throttle"
        );
        let by_execute = copies && self.execute_can_throttle(steps);
        // Otherwise nothing moves until a later look has seen the throttles in force.
        if self.throttles_become(&needed, by_execute)? {
            self.say(news);
            let execute =
                Order::Execute { throttle: self.rate.filter(|_| by_execute), additional: false };
            self.order(execute, steps.iter().map(|step| (step.partition, &step.to[..])));
        }
        Ok(())
    }

    fn watch(&mut self, steps: &[&Step], news: String) -> Result<()> {
        let repairs = self.throttles.missing(&self.needed(steps))?;
        let Some(rate) = self.rate.filter(|_| !repairs.is_empty()) else {
            self.say(news);
            self.orders.push(Order::Wait);
            return Ok(());
        };
        self.say(format!("The throttle of the running moves is not {rate}; setting it."));
        // The tool would also throttle other people's moves, on topics whose lists are not saved.
        let all_moving = self.cluster().partitions.iter().filter(|p| p.moving.is_some()).count();
        let only_copies = steps.iter().all(|step| step.copies());
        if repairs.len() > 1
            && all_moving == steps.len()
            && only_copies
            && self.execute_can_throttle(steps)
        {
            let execute = Order::Execute { throttle: Some(rate), additional: true };
            self.order(execute, steps.iter().map(|step| (step.partition, &step.to[..])));
        } else {
            self.orders.extend(repairs);
        }
        Ok(())
    }

    /// Whether the throttles are as needed already. If not, orders the change.
    fn throttles_become(&mut self, needed: &Configs, left_to_execute: bool) -> Result<bool> {
        let adjustment = self.throttles.adjust(needed, left_to_execute)?;
        if adjustment.orders.first() == Some(&Order::ClearThrottles) {
            let cluster = self.cluster();
            let lists =
                adjustment.partitions.iter().map(|&p| (p, &cluster.partitions[p].replicas[..]));
            self.file = KafkaJson::new(cluster).reassignment(lists).to_vec();
        }
        let settled = adjustment.orders.is_empty();
        self.orders.extend(adjustment.orders);
        Ok(settled)
    }

    fn end(&mut self, ending: Ending) -> Result<()> {
        let choices = self.look.choices;
        // A rollback that never got going must not bar the way forward.
        let never_began = !self.position.has_begun() && self.forward.strayed().next().is_none();
        if choices.rollback && (matches!(ending, Ending::Done) || never_began) {
            folder::remove(&self.run.undo())?;
        }
        let (mut status, news) = match ending {
            Ending::Failed(reason) => (1, format!("error: {reason}")),
            Ending::Stopped(reason) => (0, reason),
            Ending::Done if choices.abort => self.aborted(),
            Ending::Done if choices.rollback => self.rolled_back(),
            Ending::Done => (0, "Finished.".into()),
        };
        self.orders.push(Order::Say(news));
        if status == 0 {
            self.orders.push(Order::Report);
        }
        let unreachable = self.throttles.close()?;
        if !unreachable.is_empty() {
            self.orders.push(Order::Say(format!(
                "error: broker {} went down with this plan's throttle set. Once it is back, \
                 apply.sh --abort puts its settings back.",
                text::list(unreachable)
            )));
            status = 1;
        }
        self.orders.push(Order::Exit(status));
        Ok(())
    }

    fn aborted(&self) -> (u8, String) {
        match self.names(self.position.steps_at(Stage::Cancelled)) {
            None => (0, "Aborted: nothing of this plan is moving. Finished moves stay; --rollback undoes them.".into()),
            Some(names) => (4, format!("Aborted, but the replica order of {names} is not restored: Kafka rejects a list that names a dead or cordoned broker.")),
        }
    }

    fn rolled_back(&self) -> (u8, String) {
        let is_not_back =
            |change: &&Step| self.cluster().partitions[change.partition].replicas != change.from;
        match self.names(self.forward.plan.changes.iter().filter(is_not_back)) {
            None => (0, "Rolled back.".into()),
            Some(names) => (
                4,
                format!(
                    "Rolled back, except {names}: each is offline, or its old list names a dead or cordoned broker."
                ),
            ),
        }
    }

    fn names<'s>(&self, steps: impl IntoIterator<Item = &'s Step>) -> Option<String> {
        let names = steps.into_iter().map(|step| self.cluster().partition_name(step.partition));
        Some(text::list(names)).filter(|names| !names.is_empty())
    }

    fn order<'l>(&mut self, order: Order, lists: impl Iterator<Item = (usize, &'l [BrokerId])>) {
        self.file = KafkaJson::new(self.cluster()).reassignment(lists).to_vec();
        self.orders.push(order);
    }

    fn say(&mut self, news: String) {
        let now = self.look.now.timestamp().as_second();
        let (last, when) = &self.memory.last_said;
        if news != *last || now - when >= SECONDS_BETWEEN_REPEATS {
            self.memory.last_said = (news.clone(), now);
            self.orders.push(Order::Say(news));
        }
    }

    /// A tool that keeps failing, or a cluster that keeps ignoring it, must not hold a run for ever.
    fn give_up_on_futile_orders(&mut self) {
        let changes = self.orders.iter().filter(|order| order.changes_the_cluster()).join("\n");
        let digest = Sha256::new_with_prefix(&changes).chain_update(&self.file).finalize().to_vec();
        let (last, tries) = &mut self.memory.last_orders;
        *tries = if digest == *last && !changes.is_empty() { *tries + 1 } else { 1 };
        *last = digest;
        if *tries == 1 {
            return;
        }
        if *tries <= MAX_TRIES {
            // The broker that was asked may just not have heard of the last try yet.
            self.orders.push(Order::Wait);
            return;
        }
        let failure = format!(
            "Kafka's tools had no effect in {MAX_TRIES} tries; run/tools.log has their output."
        );
        // Moves under way keep their throttles; otherwise the next look puts those back and ends.
        let can_tidy_up =
            self.memory.failure.is_none() && self.position.steps_at(Stage::Moving).is_empty();
        self.orders = match can_tidy_up {
            true => Vec::new(),
            false => vec![Order::Say(format!("error: {failure}")), Order::Exit(1)],
        };
        self.memory.failure = Some(failure);
        self.memory.last_orders = Default::default();
    }
}
