//! What each broker's throttles leave for copying, as the cluster now is.

use std::collections::BTreeSet;

use super::{
    options::Rate,
    throttles::{survey::Survey, values::cap},
};
use crate::{
    formats::throttle_settings::{
        EVERY_REPLICA, Entity, INTRA_BROKER, LISTS, RATES, RECEIVING, SENDING, items, parse_item,
    },
    model::{
        cluster::Cluster,
        transfer::RateLimit,
        units::{Bytes, BytesPerSec},
    },
    rollout::{
        admission::{Refusal, Throttle},
        link,
        rate::MARGIN,
        status::progress::Progress,
    },
};

pub struct Bandwidth {
    /// The run's, for copies and for moves between directories.
    pub rates: [Rate; 2],
    /// By link.
    pub throttles: Vec<Throttle>,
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
    pub link: usize,
    throttle: Throttle,
    pub is_capped: bool,
    /// The live writes of the run's moves, with the partition's own.
    writes: u64,
    /// What they would add to its disks during a move between directories, if that is too much.
    pub growth: Option<u64>,
}

impl Bandwidth {
    pub fn new(progress: &Progress, survey: &Survey, rates: [Rate; 2], writes: Vec<u64>) -> Self {
        let (cluster, spare) = (progress.cluster, progress.spare_network());
        let throttle = |(at, spare): (usize, u64)| {
            let (broker, kind) = (cluster.brokers[link::position(at)].id, link::kind(at));
            let own = survey.operators_value(&Entity::Broker(broker), RATES[kind]);
            let wanted = rates[usize::from(kind == INTRA_BROKER)];
            let throttle = wanted.under(cap(own, survey.defaults.get(RATES[kind])));
            Throttle::new(
                RateLimit { throttle, spare },
                if wanted.may_stall { 0.0 } else { MARGIN },
            )
        };
        let throttles = spare.into_iter().enumerate().map(throttle).collect();
        let mut bandwidth = Self { rates, throttles, writes, already_listed: BTreeSet::new() };
        bandwidth.add_standing_writes(cluster, survey);
        bandwidth
    }

    /// Whether the operator's own setting holds the link's rate below the run's.
    pub fn is_capped(&self, link: usize) -> bool {
        let wanted = self.rates[usize::from(link::kind(link) == INTRA_BROKER)];
        self.throttles[link].limit.throttle < wanted.bytes_per_sec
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
                            self.throttles[link::of(positions.of(id), side)].standing_writes +=
                                writes;
                            self.already_listed.extend((side == SENDING).then_some(index));
                        }
                    }
                }
            }
        }
    }
}

impl PassedOver {
    pub fn note(&mut self, partition: usize, refusal: Refusal, bandwidth: &Bandwidth) {
        match refusal {
            Refusal::NoRoom => {}
            Refusal::Paced => self.is_pacing = true,
            Refusal::TooLong(seconds) => {
                self.too_long = self.too_long.into_iter().chain([(seconds, partition)]).min();
            }
            Refusal::TooBusy { link, writes, growth } => {
                let (throttle, is_capped) = (bandwidth.throttles[link], bandwidth.is_capped(link));
                let found = TooBusy { partition, link, throttle, is_capped, writes, growth };
                self.too_busy =
                    self.too_busy.into_iter().chain([found]).max_by_key(TooBusy::all_writes);
            }
        }
    }
}

impl TooBusy {
    /// All that the throttle would carry.
    pub fn all_writes(&self) -> u64 {
        self.writes.saturating_add(self.throttle.standing_writes)
    }

    /// The cause and the way out, as whole sentences.
    pub fn describe(&self, cluster: &Cluster) -> String {
        let Self { partition, link, throttle, is_capped, growth, .. } = *self;
        let (broker, kind, writes) =
            (cluster.brokers[link::position(link)].id, link::kind(link), self.all_writes());
        if let Some(growth) = growth.filter(|_| throttle.fits(self.writes)) {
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
            BytesPerSec(throttle.limit.throttle)
        );
        if throttle.standing_writes > 0 {
            message += &format!(
                " Of that, {} goes to throttle lists that are not this run's; `rackplan status` shows them.",
                BytesPerSec(throttle.standing_writes)
            );
        }
        if is_capped {
            message += &format!(" The rate is held down by the {} that was in force.", RATES[kind]);
        }
        let flag = if kind == INTRA_BROKER { "--log-dir-throttle" } else { "--throttle" };
        let enough = writes.saturating_mul(2).div_ceil(1_000_000).max(1);
        format!("{message} Run again with {flag} {enough}MB/s, or when writes are lower.")
    }
}
