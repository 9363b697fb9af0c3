//! What each broker's throttles leave for copying, and the rule by which a move may start.
//!
//! Live writes to every listed partition count against a throttle, whoever listed it. A move starts
//! only if the writes, with its own, stay a quarter below the rate. Otherwise it might never end.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    options::Rate,
    throttles::{survey::Survey, values::cap},
};
use crate::{
    formats::throttle_settings::{
        EVERY_REPLICA, Entity, INTRA_BROKER, LISTS, RATES, RECEIVING, SENDING, items, parse_item,
    },
    model::{
        cluster::{BrokerId, Cluster},
        transfer::{RateLimit, Transfer},
        units::{Bytes, BytesPerSec},
    },
    rollout::{load, rate::MARGIN, status::progress::Progress},
};

/// Numbers one of a broker's three throttles, by the broker's position and one in [`RATES`].
pub fn link(broker: usize, kind: usize) -> usize {
    broker * RATES.len() + kind
}

#[derive(Clone, Copy, Debug)]
pub struct Throttled {
    pub broker: BrokerId,
    /// A position in [`RATES`].
    pub kind: usize,
    pub rate: u64,
    /// Whether the operator's own setting holds the rate below the run's.
    pub is_capped: bool,
    /// The live writes that use it whatever the run does, since the operator has listed them.
    pub standing_writes: u64,
    /// What the broker's network leaves for copying.
    spare: u64,
    /// Whether the user chose the rate and accepted that it is too low.
    may_stall: bool,
}

pub struct Bandwidth {
    /// The run's, for copies and for moves between directories.
    pub rates: [Rate; 2],
    /// By [`link`].
    pub links: Vec<Throttled>,
    /// By partition.
    pub writes: Vec<u64>,
    /// The partitions whose writes to their followers are in their leader's `standing_writes`.
    pub already_listed: BTreeSet<usize>,
}

/// The most that any one throttle carries, in bytes a second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub writes: u64,
    /// Live writes and copying together.
    pub total: u64,
}

/// Why moves cannot start, although there is room for them.
#[derive(Clone, Copy, Debug, Default)]
pub struct PassedOver {
    /// The quickest of those that would not end in time: its seconds and its partition.
    pub too_long: Option<(u64, usize)>,
    /// The one that needs the highest rate, of those that do not fit their throttle.
    pub too_busy: Option<TooBusy>,
    /// Whether some wait only because coordinators move a few at a time.
    pub is_pacing: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct TooBusy {
    pub partition: usize,
    pub throttle: Throttled,
    /// All that the throttle would carry, with the partition's own.
    pub writes: u64,
    /// What they would add to its disks during a move between directories, if that is too much.
    pub growth: Option<u64>,
}

impl Throttled {
    /// Whether a move can end while the run's moves, itself included, take `writes`.
    pub fn fits(self, writes: u64) -> bool {
        let needed = self.standing_writes.saturating_add(writes) as f64 * MARGIN;
        self.rate > 0 && (self.may_stall || needed <= self.rate as f64)
    }

    /// `None` if live writes use up the throttle.
    pub fn seconds(self, bytes: u64, writes: u64) -> Option<u64> {
        let transfer =
            Transfer { bytes, writes_per_sec: self.standing_writes.saturating_add(writes) };
        transfer.seconds(RateLimit { throttle: self.rate, spare: self.spare })
    }
}

impl Bandwidth {
    pub fn new(progress: &Progress, survey: &Survey, rates: [Rate; 2], writes: Vec<u64>) -> Self {
        let (cluster, spare) = (progress.cluster, progress.spare_network());
        let throttled = |(position, kind): (usize, usize)| {
            let broker = cluster.brokers[position].id;
            let own = survey.operators_value(&Entity::Broker(broker), RATES[kind]);
            let wanted = rates[usize::from(kind == INTRA_BROKER)];
            let rate = wanted.under(cap(own, survey.defaults.get(RATES[kind])));
            Throttled {
                broker,
                kind,
                rate,
                is_capped: rate < wanted.bytes_per_sec,
                standing_writes: 0,
                spare: match kind {
                    SENDING => spare[load::sending(position)],
                    RECEIVING => spare[load::receiving(position)],
                    _ => u64::MAX,
                },
                may_stall: wanted.may_stall,
            }
        };
        let links = (0..cluster.brokers.len()).cartesian_product(0..RATES.len()).map(throttled);
        let mut bandwidth =
            Self { rates, links: links.collect(), writes, already_listed: BTreeSet::new() };
        bandwidth.add_standing_writes(cluster, survey);
        bandwidth
    }

    fn add_standing_writes(&mut self, cluster: &Cluster, survey: &Survey) {
        let positions = cluster.broker_positions();
        for (entity, values) in &survey.operators {
            let Some(topic) = entity.topic() else { continue };
            let lists = LISTS.map(|key| {
                let list = values.get(key);
                let listed: BTreeSet<_> = items(list).filter_map(parse_item).collect();
                move |item| list.is_some_and(|list| list == EVERY_REPLICA) || listed.contains(&item)
            });
            for index in (0..).map_while(|number| cluster.partition_index(topic, number)) {
                let (partition, writes) = (&cluster.partitions[index], self.writes[index]);
                let Some(leader) = partition.leader.flatten() else { continue };
                let is_new = |id| partition.moving.as_ref().is_some_and(|m| m.adding.contains(id));
                let is_up = |id| cluster.brokers[positions.of(id)].state.is_up();
                let followers = partition.replicas.iter();
                for &follower in followers.filter(|&id| *id != leader && !is_new(id) && is_up(*id))
                {
                    for (side, id) in [(SENDING, leader), (RECEIVING, follower)] {
                        if lists[side]((partition.number, id)) {
                            self.links[link(positions.of(id), side)].standing_writes += writes;
                            self.already_listed.extend((side == SENDING).then_some(index));
                        }
                    }
                }
            }
        }
    }
}

impl PassedOver {
    pub fn note_too_long(&mut self, partition: usize, seconds: u64) {
        self.too_long = self.too_long.into_iter().chain([(seconds, partition)]).min();
    }

    pub fn note_too_busy(&mut self, found: TooBusy) {
        let all = self.too_busy.into_iter().chain([found]);
        self.too_busy = all.max_by_key(|found| found.writes);
    }
}

impl TooBusy {
    /// The cause and the way out, as whole sentences.
    pub fn describe(&self, cluster: &Cluster) -> String {
        let Self { partition, throttle, writes, growth } = *self;
        let Throttled { broker, kind, .. } = throttle;
        if let Some(growth) = growth.filter(|_| throttle.fits(writes)) {
            return format!(
                "Kafka pauses retention while {} changes log directory on broker {broker}, and live \
                 writes would add {}: over half of what one of the two disks has free. Run again with \
                 a higher --log-dir-throttle, or when writes are lower.",
                cluster.partition_name(partition),
                Bytes(growth)
            );
        }
        let mut message = format!(
            "Live writes leave too little of broker {broker}'s throttle to move {}: they take {} of {}.",
            cluster.partition_name(partition),
            BytesPerSec(writes),
            BytesPerSec(throttle.rate)
        );
        if throttle.standing_writes > 0 {
            message += &format!(
                " Of that, {} goes to throttle lists that are not this run's; `rackplan status` shows them.",
                BytesPerSec(throttle.standing_writes)
            );
        }
        if throttle.is_capped {
            message += &format!(" The rate is held down by the {} that was in force.", RATES[kind]);
        }
        let flag = if kind == INTRA_BROKER { "--log-dir-throttle" } else { "--throttle" };
        let enough = writes.saturating_mul(2).div_ceil(1_000_000).max(1);
        format!("{message} Run again with {flag} {enough}MB/s, or when writes are lower.")
    }
}
