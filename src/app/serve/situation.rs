//! What one round makes of the cluster: its faults, the brokers to leave alone, and what forbids work.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    memory::KnownBrokers,
    wait::{Outage, Wait},
    world::Reading,
};
use crate::{
    app::propose::{Config, Need, Survey},
    formats::{proposals::Fault, service::Holding},
    model::{cluster::BrokerId, goal::Goal, units::Fraction},
    report::{Finding, Moment, service::DiskTrend},
};

/// A broker that is due fewer leaders than this may have none by chance.
const MIN_LEADERS_DUE: f64 = 2.0;

pub struct Situation {
    pub faults: BTreeSet<Fault>,
    /// The findings behind each kind of fault, as whole sentences.
    pub causes: Vec<(Fault, String)>,
    /// The brokers that are down and hold replicas, each with the seconds of grace that it has left.
    pub down: Vec<(BrokerId, u64)>,
    pub outage: Option<Outage>,
    /// These get no replicas.
    pub drained: BTreeSet<BrokerId>,
    /// These get no preferred leaders.
    pub demoted: BTreeSet<BrokerId>,
    /// The part of those that someone was seen to drain or demote.
    pub spared: BTreeSet<BrokerId>,
    /// The most that one of the full disks grows in a day.
    pub growth_per_day: Fraction,
}

impl Situation {
    pub fn new(
        config: &Config,
        reading: &Reading,
        survey: &Survey,
        known: &KnownBrokers,
        disks: &[DiskTrend],
    ) -> Self {
        let grace = config.autopilot.broker_down_after.as_secs();
        let absent = known.iter().filter_map(|(&id, own)| Some((id, own.absence?)));
        let down = absent.map(|(id, absence)| (id, grace.saturating_sub(absence.seconds_seen)));
        let down = down.collect_vec();
        let mut causes = causes(config, survey, disks);
        let dead = down.iter().filter(|(_, grace_left)| *grace_left == 0);
        causes.extend(dead.map(|&(id, _)| {
            (Fault::Dead(id), format!("Broker {id} is still down after its grace time."))
        }));
        let faults: BTreeSet<_> = causes.iter().map(|cause| cause.0).collect();
        let full = disks.iter().filter(|disk| faults.contains(&Fault::FullDisk(disk.broker)));
        let growth =
            full.filter_map(|disk| disk.growth_per_day).fold(0.0, |max, own| own.0.max(max));

        let mut situation = Self {
            outage: outage(config, reading, survey, &down),
            faults,
            causes,
            down,
            drained: BTreeSet::new(),
            demoted: BTreeSet::new(),
            spared: BTreeSet::new(),
            growth_per_day: Fraction(growth),
        };
        let asked = Need::of(config);
        for broker in &survey.check.now.balance.brokers {
            let Some(own) = known.get(&broker.id) else { continue };
            let is_withheld = |holding| match holding {
                Holding::Some => false,
                Holding::None => !asked.fills(broker.id),
                Holding::TakenAway => true,
            };
            let (set, holding) = if is_withheld(own.replicas) {
                (&mut situation.drained, own.replicas)
            } else if is_withheld(own.leaders) && broker.leaders.fair_share >= MIN_LEADERS_DUE {
                (&mut situation.demoted, own.leaders)
            } else {
                continue;
            };
            set.insert(broker.id);
            situation.spared.extend((holding == Holding::TakenAway).then_some(broker.id));
        }
        situation
    }

    /// What keeps a job that mends the faults `mended` from running, if anything does.
    pub fn obstacle(&self, mended: &BTreeSet<Fault>) -> Option<Wait> {
        let down = self.down.iter().filter(|(id, _)| !mended.contains(&Fault::Dead(*id)));
        let (ids, grace_left): (Vec<_>, Vec<_>) = down.copied().unzip();
        let down = grace_left.into_iter().max().map(|left| Wait::BrokerDown(ids, left));
        self.outage.clone().map(Wait::Outage).or(down)
    }
}

fn causes(config: &Config, survey: &Survey, disks: &[DiskTrend]) -> Vec<(Fault, String)> {
    let request = &survey.request;
    let mends_racks = config.triggers.rack_violations != Some(false)
        && request.pursues(Goal::Racks)
        && !request.ignore_racks;
    let mut causes = Vec::new();
    for finding in &survey.check.findings {
        let faults = match finding {
            Finding::FailedLogDirs { dirs, lost } if lost.count > 0 => {
                dirs.iter().map(|dir| Fault::FailedLogDir(dir.0)).collect()
            }
            Finding::OverfullDisks { disks, moment: Moment::Now, .. } => {
                disks.iter().map(|disk| Fault::FullDisk(disk.broker)).collect()
            }
            Finding::FillingDisks(disks) => {
                disks.iter().map(|own| Fault::FullDisk(own.0)).collect()
            }
            Finding::BadlySpread(_) if mends_racks => vec![Fault::RackViolations],
            _ => Vec::new(),
        };
        causes.extend(faults.into_iter().map(|fault| (fault, finding.to_string())));
    }
    let limit = request.fill_limit();
    for DiskTrend { broker, fill, growth_per_day, .. } in disks {
        let growth = growth_per_day.unwrap_or_default();
        if *fill <= limit && fill.0 + growth.0 > limit.0 {
            let cause = format!(
                "Broker {broker} is {fill} full and gains {growth} a day, so it is about to pass the limit of {limit}."
            );
            causes.push((Fault::FullDisk(*broker), cause));
        }
    }
    let is_relievable = |id| request.pursues(Goal::Fill) && survey.cluster.is_up(id);
    causes.retain(|(fault, _)| !matches!(*fault, Fault::FullDisk(id) if !is_relievable(id)));
    causes
}

fn outage(
    config: &Config,
    reading: &Reading,
    survey: &Survey,
    down: &[(BrokerId, u64)],
) -> Option<Outage> {
    let (ids, max) =
        (down.iter().map(|own| own.0).collect_vec(), config.autopilot.max_brokers_down);
    for finding in &survey.check.findings {
        match finding {
            _ if ids.is_empty() => break,
            Finding::BrokersDown { racks_down, .. } if !racks_down.is_empty() => {
                return Some(Outage::RackDown(racks_down.clone()));
            }
            Finding::BrokersDown { is_rack_unknown: true, .. } => {
                return Some(Outage::RackUnknown(ids));
            }
            _ => {}
        }
    }
    if ids.len() > max {
        return Some(Outage::TooManyDown(ids, max));
    }
    let voters = reading.cluster.quorum_voters.as_deref().unwrap_or_default().len();
    match &reading.lagging_voters {
        Err(error) => Some(Outage::Quorum(error.clone())),
        Ok(lagging) => (!lagging.is_empty() && 2 * lagging.len() >= voters)
            .then(|| Outage::Quorum(format!("{} of its {voters} voters lag", lagging.len()))),
    }
}
