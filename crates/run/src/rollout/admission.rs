//! The one rule by which a move may start: in a batch, between log directories, and in a live run.
//!
//! A move needs a free slot on each receiver, and room in its topic's throttle lists. Live writes to
//! every listed partition count against a throttle, whoever listed it, so they must stay clear of the
//! rate with the move's own, or it might never end. And it must end in the time that is allowed.
//!
//! Which move to offer next, and whether the disks have room for it, is the caller's to decide.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{link, steps::Step};
use crate::model::{
    cluster::{BrokerId, BrokerPositions, Cluster},
    transfer::{RateLimit, Transfer},
};

/// A topic's list of throttled replicas is one config value, and Kafka's protocol caps those.
pub const MAX_LIST_BYTES: usize = 32_767;

/// What one move takes while it is under way.
#[derive(Clone)]
pub struct Footprint {
    /// The links that the data leaves and arrives by. They are the same inside a broker, and there
    /// are no targets if nothing is copied.
    pub source: usize,
    pub targets: SmallVec<[usize; 2]>,
    /// What each new replica has to fetch, and the live writes to it.
    pub copy: Transfer,
    /// What those writes may add to its disks before it ends, if that is limited.
    pub room_to_grow: Option<u64>,
    /// The replicas beside the new ones whose fetches of those writes are throttled too.
    pub followers: u32,
    pub slots: u32,
    topic: u32,
    /// What it adds to the longer of its topic's two throttle lists.
    list_bytes: u32,
    /// Whether it changes the broker that coordinates some groups or transactions.
    pub moves_coordinator: bool,
}

impl Footprint {
    /// A new replica copies from the `leader` alone.
    pub fn of_step(
        cluster: &Cluster,
        positions: &BrokerPositions,
        step: &Step,
        leader: BrokerId,
        copy: Transfer,
    ) -> Self {
        let partition = &cluster.partitions[step.partition];
        Self {
            source: link::sending(positions.of(leader)),
            targets: step.added().map(|id| link::receiving(positions.of(id))).collect(),
            copy,
            room_to_grow: None,
            followers: if copy.writes_per_sec > 0 { step.followers(cluster) as u32 } else { 0 },
            slots: 1,
            topic: partition.topic,
            list_bytes: if step.copies() { list_bytes(partition.number, step) } else { 0 },
            moves_coordinator: step.moves_coordinator(cluster),
        }
    }

    /// For a move between the log directories of the broker at this position.
    pub fn intra_broker(position: usize, copy: Transfer) -> Self {
        let link = link::intra_broker(position);
        Self {
            source: link,
            targets: smallvec![link],
            copy,
            room_to_grow: None,
            followers: 0,
            slots: 1,
            topic: 0,
            list_bytes: 0,
            moves_coordinator: false,
        }
    }

    /// Each link that it uses, with what goes through that if each new replica lacks `bytes`.
    pub fn loads(&self, bytes: u64) -> impl Iterator<Item = (usize, Transfer)> + '_ {
        let copy = Transfer { bytes, ..self.copy };
        let sends = self.targets.first().is_some_and(|&target| target != self.source);
        let sent = copy.sent(self.targets.len() as u64, self.followers.into());
        self.targets
            .iter()
            .map(move |&target| (target, copy))
            .chain(sends.then_some((self.source, sent)))
    }
}

/// An item is `partition:broker,`.
fn list_bytes(partition: u32, step: &Step) -> u32 {
    let digits = |number: u32| number.checked_ilog10().unwrap_or(0) + 1;
    let item = |broker: BrokerId| digits(partition) + digits(broker.0) + 2;
    u32::max(step.from.iter().copied().map(item).sum(), step.added().map(item).sum())
}

#[derive(Clone, Copy, Default)]
pub struct LinkLoad {
    pub slots: u32,
    pub transfer: Transfer,
}

/// The moves that are under way together.
pub struct InFlight {
    pub links: Vec<LinkLoad>,
    /// By topic.
    list_bytes: FxHashMap<u32, usize>,
    /// The link and the room to grow of each move whose room is limited.
    rooms: Vec<(usize, u64)>,
}

impl InFlight {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            links: vec![LinkLoad::default(); link::count(cluster)],
            list_bytes: FxHashMap::default(),
            rooms: Vec::new(),
        }
    }

    /// Each of the move's new replicas still lacks `bytes`.
    pub fn add(&mut self, footprint: &Footprint, bytes: u64) {
        for (link, more) in footprint.loads(bytes) {
            let LinkLoad { slots, transfer } = self.links[link];
            self.links[link] =
                LinkLoad { slots: slots + footprint.slots, transfer: transfer.plus(more) };
        }
        *self.list_bytes.entry(footprint.topic).or_default() += footprint.list_bytes as usize;
        self.rooms.extend(footprint.room_to_grow.map(|room| (footprint.source, room)));
    }

    /// Undoes [`Self::add`].
    pub fn remove(&mut self, footprint: &Footprint, bytes: u64) {
        for (link, less) in footprint.loads(bytes) {
            let LinkLoad { slots, transfer } = self.links[link];
            self.links[link] =
                LinkLoad { slots: slots - footprint.slots, transfer: transfer.minus(less) };
        }
        *self.list_bytes.entry(footprint.topic).or_default() -= footprint.list_bytes as usize;
        let own = footprint.room_to_grow.map(|room| (footprint.source, room));
        if let Some(at) = self.rooms.iter().position(|&other| Some(other) == own) {
            self.rooms.swap_remove(at);
        }
    }
}

/// What one link leaves for copying.
#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    pub limit: RateLimit,
    /// The live writes that use it whatever the plan does, since the operator has listed them.
    pub standing_writes: u64,
    /// The rate must be this many times the live writes. 0 if the user accepted that it is too low.
    pub margin: f64,
}

impl Throttle {
    pub fn new(limit: RateLimit, margin: f64) -> Self {
        Self { limit, standing_writes: 0, margin }
    }

    /// Whether a move can end while the plan's moves, itself included, take `writes`.
    pub fn fits(self, writes: u64) -> bool {
        let needed = self.standing_writes.saturating_add(writes) as f64 * self.margin;
        self.limit.throttle > 0 && needed <= self.limit.throttle as f64
    }

    /// `None` if live writes use up the throttle.
    pub fn seconds(self, transfer: Transfer) -> Option<u64> {
        transfer
            .plus(Transfer { bytes: 0, writes_per_sec: self.standing_writes })
            .seconds(self.limit)
    }
}

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    /// For each receiving link.
    pub slots: u32,
    /// For each topic.
    pub list_bytes: usize,
    /// How many more moves may change a coordinator.
    pub coordinators: usize,
    /// By link. Empty while the rate is yet to be chosen.
    pub throttles: &'a [Throttle],
    /// The time within which every move on a link must end.
    pub seconds: Option<u64>,
    /// Whether an idle link takes any move. A run can wait for fewer writes, and a plan cannot.
    pub takes_any_first: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// No slot is free, or the topic's throttle lists are full.
    NoRoom,
    /// Coordinators move a few at a time.
    Paced,
    TooBusy {
        link: usize,
        /// The live writes of the plan's moves there, with this one's.
        writes: u64,
        /// What they would add to its disks, if that is too much.
        growth: Option<u64>,
    },
    /// With the seconds that it would take.
    TooLong(u64),
}

impl Rule<'_> {
    pub fn admit(&self, moving: &InFlight, footprint: &Footprint) -> Result<(), Refusal> {
        let listed = || moving.list_bytes.get(&footprint.topic).unwrap_or(&0);
        let more = footprint.list_bytes as usize;
        if footprint.targets.iter().any(|&link| moving.links[link].slots >= self.slots)
            || (more > 0 && listed() + more > self.list_bytes)
        {
            return Err(Refusal::NoRoom);
        }
        let mut seconds = 0;
        for (link, more) in footprint.loads(footprint.copy.bytes) {
            let LinkLoad { slots, transfer } = moving.links[link];
            let is_judged = slots > 0 || !self.takes_any_first;
            let Some(throttle) = self.throttles.get(link).filter(|_| is_judged) else { continue };
            let sum = transfer.plus(more);
            let (needed, writes) = (throttle.seconds(sum), sum.writes_per_sec);
            let growth = needed.map(|seconds| seconds.saturating_mul(writes));
            // Moves share the throttle, so this one makes the others last longer too.
            let others = moving.rooms.iter().filter(|own| own.0 == link).map(|own| own.1);
            let room = others.chain(footprint.room_to_grow).min();
            let growth = growth.filter(|&growth| room.is_some_and(|room| growth > room));
            if !throttle.fits(writes) || growth.is_some() {
                return Err(Refusal::TooBusy { link, writes, growth });
            }
            seconds = seconds.max(needed.unwrap_or(u64::MAX));
        }
        if self.seconds.is_some_and(|allowed| seconds > allowed) {
            return Err(Refusal::TooLong(seconds));
        }
        if footprint.moves_coordinator && self.coordinators == 0 {
            Err(Refusal::Paced)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::cluster::Broker;

    #[test]
    fn a_move_needs_a_slot_a_margin_over_live_writes_and_time() {
        let cluster = Cluster { brokers: vec![Broker::new(BrokerId(1))], ..Cluster::default() };
        let throttles = &[Throttle::new(RateLimit::throttle(100), 2.0); 3];
        let rule = Rule {
            slots: 2,
            list_bytes: 0,
            coordinators: 0,
            throttles,
            seconds: Some(10),
            takes_any_first: false,
        };
        let of =
            |bytes, writes_per_sec| Footprint::intra_broker(0, Transfer { bytes, writes_per_sec });
        let mut moving = InFlight::new(&cluster);
        assert!(matches!(
            rule.admit(&moving, &of(1, 51)),
            Err(Refusal::TooBusy { writes: 51, .. })
        ));
        assert!(Rule { takes_any_first: true, ..rule }.admit(&moving, &of(9000, 200)).is_ok());

        moving.add(&of(300, 30), 300);
        assert!(rule.admit(&moving, &of(200, 20)).is_ok());
        assert!(matches!(rule.admit(&moving, &of(201, 20)), Err(Refusal::TooLong(11))));
        moving.add(&of(1, 0), 1);
        assert!(matches!(rule.admit(&moving, &of(1, 0)), Err(Refusal::NoRoom)));
        moving.remove(&of(300, 30), 300);
        assert!(rule.admit(&moving, &of(499, 50)).is_ok());
    }
}
