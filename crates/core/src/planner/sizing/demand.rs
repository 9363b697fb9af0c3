//! Shows by counting that some brokers cannot be enough. `docs/internals/proofs.md` has the arguments.
//!
//! **Method.** Load is treated as divisible, and each pool's and each zone's load is set against the
//! sum of its brokers' limits. A need above its room rules those brokers out for every plan.
//!
//! **Example.** With RF 3 on three racks, each rack holds a copy of everything. So 9 TB of partitions
//! on disks that may take 2 TB need five brokers in each rack, however many the others have.
//!
//! **Weak spot.** Meeting every need does not mean that a plan exists: partitions cannot be split,
//! and a lost broker's leaders do not spread perfectly.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Limit, Question, Survive, limit::ByLimit};
use crate::{
    model::{cluster::Cluster, resource::Resource, topology::best_spread},
    objective::Objective,
    text,
};

/// Sums are in floating point, and a need this near its room is not shown to be above it.
const MARGIN: f64 = 1e-9;

const EGRESS: usize = Limit::Egress as usize;

/// Some brokers of one rack that may hold and lead the same topics.
#[derive(Clone, Copy)]
pub struct Supply {
    /// The position of a broker that they are like.
    pub like: usize,
    pub count: usize,
    /// What they can take together, and the largest replica that one can. Infinite without a limit.
    pub room: ByLimit,
    pub largest: ByLimit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A broker for each replica of a partition.
    Brokers,
    Leader,
    /// Racks enough for as good a spread as today's brokers allow.
    Coverage,
    /// The largest replica: of all, or of those that a best spread puts in this zone.
    Partition(Limit, Option<usize>),
    Total(Limit),
    /// The part that a best spread puts in this zone.
    InZone(Limit, usize),
    /// Network out without one broker, or one zone: on average, or without the zone given.
    LessBroker,
    LessZone(Option<usize>),
}

#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub kind: Kind,
    /// The class whose brokers are meant. `None` for all brokers.
    pub class: Option<usize>,
    amount: f64,
    room: f64,
}

impl Need {
    pub fn ratio(&self) -> f64 {
        if self.amount > 0.0 { self.amount / self.room.max(0.0) } else { 0.0 }
    }

    pub fn is_short(&self) -> bool {
        self.ratio() > 1.0 + MARGIN
    }

    pub fn limit(&self) -> Option<Limit> {
        match self.kind {
            Kind::Brokers | Kind::Leader | Kind::Coverage => None,
            Kind::Partition(limit, _) | Kind::Total(limit) | Kind::InZone(limit, _) => Some(limit),
            Kind::LessBroker | Kind::LessZone(_) => Some(Limit::Egress),
        }
    }
}

/// The partitions of one class and RF.
#[derive(Clone, Copy, Default)]
struct Loads {
    /// One copy of each. For network out, all that it sends.
    sum: ByLimit,
    /// The most that one replica puts on its broker.
    largest: ByLimit,
}

pub struct Demand<'a> {
    cluster: &'a Cluster,
    pub objective: &'a Objective,
    survive: Survive,
    /// By class, then RF.
    loads: Vec<BTreeMap<usize, Loads>>,
    /// Each set of brokers, as a class that has them, and the classes that are confined to it.
    pools: Vec<(Option<usize>, Vec<usize>)>,
}

impl<'a> Demand<'a> {
    /// `rfs` has each partition's RF, as `objective` was made for.
    pub fn new(
        cluster: &'a Cluster,
        objective: &'a Objective,
        rfs: &[usize],
        asked: Question,
    ) -> Self {
        let classes = &objective.classes;
        let mut loads = vec![BTreeMap::<usize, Loads>::new(); classes.len()];
        for (index, (partition, &rf)) in cluster.partitions.iter().zip(rfs).enumerate() {
            let class = usize::from(objective.class_of_topic[partition.topic as usize]);
            let own = loads[class].entry(rf).or_default();
            for limit in Limit::ALL {
                let (each, on_one) = match limit.resource().map(|r| objective.resource(r)) {
                    None => (1, 1),
                    Some(None) => continue,
                    Some(Some(known)) if known.resource == Resource::EGRESS => {
                        let load = known.loads[index];
                        (load.leader + load.follower * (rf as u64 - 1), load.leader)
                    }
                    Some(Some(known)) => {
                        let measured = known.measured.get(index).into_iter().flatten();
                        let least = measured.fold(known.loads[index].follower, |a, b| a.min(b.1));
                        (least, least)
                    }
                };
                let (at, factor) = (limit as usize, asked.factor(limit));
                own.sum[at] += each as f64 * factor;
                own.largest[at] = own.largest[at].max(on_one as f64 * factor);
            }
        }
        let within = |pool: usize| {
            let is_within = |c: &usize| {
                classes[*c].holds.iter().zip(&classes[pool].holds).all(|(&own, &all)| all || !own)
            };
            (Some(pool), (0..classes.len()).filter(is_within).collect())
        };
        let confined =
            (0..classes.len()).filter(|&class| classes[class].holds != objective.staying);
        let confined = confined.unique_by(|&class| &classes[class].holds).map(within);
        let pools = [(None, (0..classes.len()).collect())].into_iter().chain(confined).collect();
        Self { cluster, objective, survive: asked.survive, loads, pools }
    }

    /// Whether the broker at this position is among those that a need with this `class` is about.
    pub fn is_among(&self, class: Option<usize>, broker: usize) -> bool {
        class.is_none_or(|class| self.objective.classes[class].holds[broker])
    }

    /// Every need for room, and those for brokers or racks that are not met.
    pub fn needs(&self, supply: &[Supply]) -> Vec<Need> {
        let topology = &self.objective.topology;
        let mut needs = Vec::new();
        // By class, then zone.
        let mut zone_sizes = Vec::new();
        for (at, (class, loads)) in self.objective.classes.iter().zip(&self.loads).enumerate() {
            let (mut racks, mut zones) =
                (vec![0; topology.rack_sizes.len()], vec![0; topology.zones()]);
            let mut leaders = 0;
            for group in supply.iter().filter(|group| class.holds[group.like]) {
                racks[topology.rack_of[group.like]] += group.count;
                zones[topology.zone_of_broker(group.like)] += group.count;
                leaders += group.count * usize::from(class.leads[group.like]);
            }
            let pool = (class.holds != self.objective.staying).then_some(at);
            let mut need = |kind, amount: f64, room: f64| {
                needs.extend((amount > room).then_some(Need { kind, class: pool, amount, room }));
            };
            for &rf in loads.keys().rev() {
                need(Kind::Brokers, rf as f64, racks.iter().sum::<usize>() as f64);
                need(Kind::Leader, 1.0, leaders as f64);
                let violations = topology.min_violations_among(rf, &racks);
                need(
                    Kind::Coverage,
                    1.0 + violations as f64,
                    1.0 + class.min_violations[rf] as f64,
                );
            }
            zone_sizes.push(zones);
        }
        for (pool, classes) in &self.pools {
            let members =
                supply.iter().filter(|own| own.count > 0 && self.is_among(*pool, own.like));
            let need = |(kind, amount, room)| Need { kind, class: *pool, amount, room };
            let all =
                self.of_pool(&members.collect_vec(), classes, &zone_sizes).into_iter().map(need);
            needs.extend(all.filter(|need| need.ratio() > 0.0));
        }
        needs
    }

    /// Each need of the `classes` that must fit on `members`, with its amount and its room.
    fn of_pool(
        &self,
        members: &[&Supply],
        classes: &[usize],
        zone_sizes: &[Vec<usize>],
    ) -> Vec<(Kind, f64, f64)> {
        let topology = &self.objective.topology;
        let zeros = vec![ByLimit::default(); topology.zones()];
        let (mut room, mut forced, mut is_used) =
            (zeros.clone(), zeros, vec![false; topology.zones()]);
        let (mut largest_forced, mut largest_room_in) = (room.clone(), room.clone());
        let (mut total, mut largest, mut largest_room) = <(ByLimit, ByLimit, ByLimit)>::default();
        for group in members {
            let zone = topology.zone_of_broker(group.like);
            is_used[zone] = true;
            for at in 0..Limit::ALL.len() {
                room[zone][at] += group.room[at];
                largest_room[at] = largest_room[at].max(group.largest[at]);
                largest_room_in[zone][at] = largest_room_in[zone][at].max(group.largest[at]);
            }
        }
        // What a loss saves in network out: each zone's at most, all zones', and all brokers'.
        let (mut saved, mut saved_by_zones, mut saved_by_brokers) =
            (vec![0.0; room.len()], 0.0, 0.0);
        for &class in classes {
            for (&rf, loads) in &self.loads[class] {
                let spread = best_spread(rf, &zone_sizes[class]);
                let (sent, writes) = (loads.sum[EGRESS], loads.sum[Limit::Ingress as usize]);
                for (zone, &(min, max)) in spread.iter().enumerate() {
                    (0..total.len()).for_each(|at| forced[zone][at] += min as f64 * loads.sum[at]);
                    for at in (0..total.len()).filter(|_| min > 0) {
                        largest_forced[zone][at] = largest_forced[zone][at].max(loads.largest[at]);
                    }
                    saved[zone] += if max >= rf { sent } else { max as f64 * writes };
                }
                let spans_zones = spread.iter().all(|copies| copies.1 < rf);
                saved_by_zones += if spans_zones { rf as f64 * writes } else { sent };
                saved_by_brokers += if rf > 1 { rf as f64 * writes } else { sent };
                for at in 0..total.len() {
                    total[at] += loads.sum[at] * if at == EGRESS { 1.0 } else { rf as f64 };
                    largest[at] = largest[at].max(loads.largest[at]);
                }
            }
        }
        let zones = is_used.iter().positions(|&is_used| is_used).collect_vec();
        let room_but = |at: usize, lost| -> f64 {
            zones.iter().filter(|&&zone| Some(zone) != lost).map(|&zone| room[zone][at]).sum()
        };
        let mut needs = Vec::new();
        for (at, limit) in Limit::ALL.into_iter().enumerate() {
            needs.push((Kind::Partition(limit, None), largest[at], largest_room[at]));
            needs.push((Kind::Total(limit), total[at], room_but(at, None)));
            let in_zone = |&z: &usize| (Kind::InZone(limit, z), forced[z][at], room[z][at]);
            needs.extend(zones.iter().filter(|_| at != EGRESS).map(in_zone));
            let largest_in = |&z: &usize| {
                (Kind::Partition(limit, Some(z)), largest_forced[z][at], largest_room_in[z][at])
            };
            needs.extend(zones.iter().filter(|_| at != EGRESS).map(largest_in));
        }
        let (sent, room_in_all) = (total[EGRESS], room_but(EGRESS, None));
        let on_average = |kind, losses: usize, saved: f64| {
            let losses = losses as f64;
            (kind, sent - saved / losses, room_in_all * (1.0 - 1.0 / losses))
        };
        let brokers = members.iter().map(|group| group.count).sum();
        if self.survive != Survive::None && brokers > 1 && room_in_all.is_finite() {
            needs.push(on_average(Kind::LessBroker, brokers, saved_by_brokers));
        }
        if self.survive == Survive::Rack && zones.len() > 1 && room_in_all.is_finite() {
            needs.push(on_average(Kind::LessZone(None), zones.len(), saved_by_zones));
            let without = |&z: &usize| {
                (Kind::LessZone(Some(z)), sent - saved[z], room_in_all - room[z][EGRESS])
            };
            needs.extend(zones.iter().map(without));
        }
        needs
    }

    /// The need that is furthest from being met, if any is not. Brokers and racks come before room.
    pub fn shortage(&self, supply: &[Supply]) -> Option<Need> {
        let short = self.needs(supply).into_iter().filter(Need::is_short);
        short.reduce(|a, b| {
            let is_worse =
                a.limit().is_some() && (b.limit().is_none() || b.ratio() > a.ratio() + MARGIN);
            if is_worse { b } else { a }
        })
    }

    /// A shortage as a clause, such as `rack a would need 9 TB of disk, and have room for 8 TB`.
    pub fn explain(&self, need: Need) -> String {
        let Self { cluster, objective, .. } = self;
        let topic = need.class.and_then(|class| {
            let at = objective.class_of_topic.iter().position(|&own| usize::from(own) == class)?;
            Some(&cluster.topics[at].name)
        });
        let pool = topic.map_or(String::new(), |topic| format!(" that may hold {topic}"));
        let zone = |zone: usize| {
            let at = (0..cluster.brokers.len())
                .find(|&at| objective.topology.zone_of_broker(at) == zone);
            let broker =
                at.filter(|_| objective.topology.zones() > 1).map(|at| &cluster.brokers[at]);
            broker.and_then(|b| b.zone.as_deref().or(b.rack.as_deref())).unwrap_or("the cluster")
        };
        let limit = need.limit().unwrap_or(Limit::Replicas);
        let [amount, room] =
            [need.amount, need.room].map(|value| limit.format(value.round() as u64));
        let amount = match limit {
            Limit::Replicas => format!("{amount} replicas"),
            _ => format!("{amount} of {}", limit.label()),
        };
        let lack = format!("would need {amount}, and have room for {room}");
        match need.kind {
            Kind::Brokers => format!(
                "a replication factor of {} would be left with {}{pool}",
                need.amount,
                text::count(need.room as u64, "broker")
            ),
            Kind::Leader => format!("no broker{pool} would be allowed to lead"),
            Kind::Coverage => format!("the brokers{pool} would cover too few racks"),
            Kind::Partition(_, at) => {
                let place = at.map_or(String::new(), |at| format!(" in {}", zone(at)));
                let holder = match limit {
                    Limit::Disk if cluster.has_dirs_to_choose() => "volume of a broker",
                    _ => "broker",
                };
                format!(
                    "one partition alone would need {amount}, and no {holder}{place}{pool} has room for more than {room}"
                )
            }
            Kind::Total(_) => format!("the brokers{pool} {lack}"),
            Kind::InZone(_, at) => format!("the brokers in {}{pool} {lack}", zone(at)),
            Kind::LessBroker => format!("after losing a broker, the others{pool} {lack}"),
            Kind::LessZone(None) => format!("after losing a rack, the other brokers{pool} {lack}"),
            Kind::LessZone(Some(at)) => {
                format!("after losing {}, the other brokers{pool} {lack}", zone(at))
            }
        }
    }
}
