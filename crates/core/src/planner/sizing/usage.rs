//! How near one assignment takes each broker to its limits, with and without a loss.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Limit, disks};
use crate::{
    model::{
        cluster::{Cluster, DirIndex, Replicas},
        day,
        dir_plan::DirPlan,
        disk_usage::Disks,
        request::Request,
        units::Fraction,
        volumes::Volumes,
    },
    objective::{Domain, Objective, Outages},
};

/// What the cluster must be able to lose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Survive {
    None,
    Broker,
    /// Any one broker or rack, or with `--zone-pattern` any one zone.
    Rack,
}

impl Survive {
    pub fn domains(self) -> &'static [Domain] {
        match self {
            Self::None => &[],
            Self::Broker => &[Domain::Broker],
            Self::Rack => &[Domain::Zone, Domain::Rack, Domain::Broker],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Question {
    /// What is added to every size and rate. The partitions stay as many.
    pub growth: Fraction,
    pub survive: Survive,
}

impl Question {
    /// What the use of `limit` is multiplied by.
    pub fn factor(self, limit: Limit) -> f64 {
        1.0 + limit.resource().map_or(0.0, |_| self.growth.0)
    }
}

/// One limit on every broker, before any growth. Each list is by broker position.
#[derive(Clone, Debug)]
pub struct Usage {
    pub limit: Limit,
    /// `None` for a broker that is not running, or is being emptied.
    pub limits: Vec<Option<u64>>,
    pub usual: Vec<u64>,
    /// Where a volume is fuller than its broker as a whole, its first log directory. The broker's
    /// figures here are then that volume's.
    pub volumes: Vec<Option<DirIndex>>,
    /// After the loss that takes a broker nearest to its limit. As usual if no loss does that.
    pub worst: Vec<u64>,
    /// That loss, and the position of a broker that is lost in it.
    pub loss: Option<(Domain, usize)>,
}

/// The broker that is nearest to its limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    pub broker: usize,
    pub value: u64,
    pub limit: u64,
    pub share: f64,
}

impl Usage {
    /// One for each of `limits`, whose loads `objective` must know.
    pub fn all(
        cluster: &Cluster,
        request: &Request,
        objective: &Objective,
        (assignment, dirs): (&[Replicas], &DirPlan),
        limits: &[Limit],
        question: Question,
    ) -> Vec<Self> {
        let positions = cluster.broker_positions();
        let measure = |&limit: &Limit| {
            let brokers = cluster.brokers.iter().zip(&objective.staying);
            let limits =
                brokers.map(|(b, &stays)| limit.of(b, request).filter(|_| stays)).collect();
            let mut usual = cluster.brokers.iter().map(|broker| limit.taken(broker)).collect_vec();
            let mut outages = None;
            if limit == Limit::Egress {
                // A partition whose preferred leader is out of sync is sent from elsewhere.
                let carried = &outages.insert(Outages::new(cluster, objective, assignment)).usual;
                usual = carried.iter().map(|own| own.map_or(0, |own| own.egress as u64)).collect();
            } else if let Some(days) =
                limit.resource().and_then(|own| objective.by_hour(cluster, assignment, own))
            {
                usual = days.iter().map(|day| day::busiest(day).1.round() as u64).collect();
            } else {
                let known = limit.resource().and_then(|resource| objective.resource(resource));
                for (index, list) in assignment.iter().enumerate() {
                    for at in list.iter().map(|&id| positions.of(id)) {
                        usual[at] += known.map_or(1, |known| known.on(index, at, false));
                    }
                }
            }
            let volumes = vec![None; usual.len()];
            let mut usage = Self { limit, limits, usual, volumes, worst: Vec::new(), loss: None };
            if limit == Limit::Disk {
                usage.find_fullest_volumes(cluster, request, assignment, dirs);
            }
            usage.worst.clone_from(&usage.usual);
            outages.inspect(|outages| usage.find_worst_loss(outages, question));
            usage
        };
        limits.iter().map(measure).collect()
    }

    fn find_fullest_volumes(
        &mut self,
        cluster: &Cluster,
        request: &Request,
        assignment: &[Replicas],
        dirs: &DirPlan,
    ) {
        let volumes = Volumes::new(cluster, cluster.sizes().as_deref());
        if volumes.all.is_empty() {
            return;
        }
        let end = Disks::after(cluster, &volumes, assignment, dirs);
        for (volume, &replicas) in volumes.all.iter().zip(end.volumes()) {
            let at = volume.broker;
            let (Some(capacity), Some(known)) = (volume.capacity, self.limits[at]) else {
                continue;
            };
            let (used, limit) = (replicas + volume.other_bytes, disks::limit(capacity, request));
            if used as f64 / limit as f64 > self.usual[at] as f64 / known as f64 {
                (self.usual[at], self.limits[at]) = (used, Some(limit));
                self.volumes[at] = Some(volume.dirs[0]);
            }
        }
    }

    fn find_worst_loss(&mut self, outages: &Outages, question: Question) {
        let mut peak = self.fullest(&self.usual, 1.0).share;
        for &domain in question.survive.domains() {
            for outage in outages.of(domain) {
                let sent = outage.carried.iter().map(|own| own.map_or(0, |own| own.egress as u64));
                let sent = sent.collect_vec();
                let share = self.fullest(&sent, 1.0).share;
                if share > peak {
                    (peak, self.worst, self.loss) = (share, sent, Some((domain, outage.first)));
                }
            }
        }
    }

    /// The broker that `values`, times `factor`, take nearest to its limit.
    pub fn fullest(&self, values: &[u64], factor: f64) -> Use {
        let each =
            self.limits.iter().zip(values).enumerate().filter_map(|(broker, (&limit, &v))| {
                let (value, limit) = ((v as f64 * factor).round() as u64, limit?);
                Some(Use { broker, value, limit, share: value as f64 / limit as f64 })
            });
        each.reduce(|a, b| if b.share > a.share { b } else { a }).unwrap_or_default()
    }

    /// The fullest broker after the growth and the worst loss.
    pub fn peak(&self, question: Question) -> Use {
        self.fullest(&self.worst, question.factor(self.limit))
    }
}
