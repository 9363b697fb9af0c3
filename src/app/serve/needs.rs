//! Narrows the config's request to one kind of job at a time, so that a mode allows that kind alone.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::situation::Situation;
use crate::{
    app::propose::{Config, Need, Survey},
    formats::proposals::{Fault, JobKind, Purpose},
    model::{cluster::BrokerId, goal::Goal, request::RequestSpec, units::Fraction},
    objective::Objective,
};

/// Relief aims this far under the fill limit, beside a day's growth, so that it is not due again tomorrow.
const HEADROOM: f64 = 0.05;

pub struct Needs<'a> {
    pub config: &'a Config,
    pub survey: &'a Survey,
    pub situation: &'a Situation,
    /// The partitions that have moved lately.
    pub moved: &'a BTreeSet<usize>,
}

/// `None` unless the daily budget is what limits the need's bytes.
pub fn without_daily_budget(config: &Config, mut need: Need) -> Option<Need> {
    let own = config.planning.options.request.max_bytes;
    let limit = std::mem::replace(&mut need.request.max_bytes, own);
    (limit.is_some() && limit != own).then_some(need)
}

impl Needs<'_> {
    /// The most pressing first. Within a group, a later one is for when the earlier have no plan.
    pub fn all(&self) -> Vec<Vec<Need>> {
        let faults = &self.situation.faults;
        if faults.iter().any(|fault| fault.is_loss_of_replicas()) {
            // The executor starts no other plan until the lost replicas are replaced.
            return vec![vec![self.replacement()]];
        }
        let mut groups = Vec::new();
        if faults.iter().any(|fault| fault.remedy() == JobKind::Relief) {
            groups.push(self.reliefs());
        }
        if faults.contains(&Fault::RackViolations) {
            groups.push(vec![self.mending(|&fault| fault == Fault::RackViolations, Goal::Fill)]);
        }
        groups.extend([vec![self.rebalance()], vec![self.elections()]]);
        groups
    }

    /// The config's request, within the guards.
    fn guarded(&self, kind: JobKind, faults: BTreeSet<Fault>) -> Need {
        let Situation { drained, demoted, spared, causes, .. } = self.situation;
        let mut need = Need::of(self.config);
        need.fill_brokers.retain(|id| !drained.contains(id));
        need.request.exclude_broker.extend(drained);
        need.request
            .demote_broker
            .extend(demoted.iter().filter(|&&id| !self.survey.request.is_leaving(id)));
        if self.survey.cluster.has_sizes() {
            let budget = self.config.autopilot.max_bytes_per_day;
            need.request.max_bytes =
                Some(need.request.max_bytes.map_or(budget, |own| own.min(budget)));
        }
        need.immovable = self.moved.clone();
        let causes = causes.iter().filter(|(fault, _)| faults.contains(fault));
        need.causes = causes.map(|(_, cause)| cause.clone()).unique().collect();
        need.purpose = Some(Purpose { kind, faults, spared: spared.clone(), moves_again: false });
        need
    }

    /// The same without the changes that the config asks for, which are a rebalance's to make.
    fn narrowed(&self, kind: JobKind, faults: BTreeSet<Fault>) -> Need {
        let mut need = self.guarded(kind, faults);
        need.fill_brokers.extend(need.request.replace_broker.iter().map(|pair| pair.value));
        need.request.exclude_broker.extend(self.survey.request.leaving());
        need.request = RequestSpec {
            remove_broker: Vec::new(),
            remove_rack: Vec::new(),
            drop_broker: Vec::new(),
            move_to: Vec::new(),
            replace_broker: Vec::new(),
            replication_factor: None,
            repair: false,
            balance_log_dirs: false,
            remove_log_dir: Vec::new(),
            rebalance: false,
            ..need.request
        };
        need
    }

    fn faults(&self, test: impl Fn(&Fault) -> bool) -> BTreeSet<Fault> {
        self.situation.faults.iter().copied().filter(test).collect()
    }

    /// Replaces the replicas of dead brokers and failed log directories, and copies nothing else.
    fn replacement(&self) -> Need {
        let faults = self.faults(|fault| fault.is_loss_of_replicas());
        let mut need = self.narrowed(JobKind::Repair, faults.clone());
        let request = &mut need.request;
        for fault in faults {
            let Fault::Dead(id) = fault else {
                request.repair = true;
                continue;
            };
            match self.survey.request.replace_broker.iter().find(|pair| pair.broker == id) {
                Some(pair) => request.replace_broker.push(pair.clone()),
                None => request.remove_broker.push(id),
            }
            request.demote_broker.retain(|&other| other != id);
        }
        // Half a repair is none. One that is over the daily budget waits for a person instead.
        (request.max_bytes, request.max_moves) = (None, None);
        need.immovable = (0..self.survey.cluster.partitions.len()).collect();
        need
    }

    /// `--repair` for the faults that pass `test`, without the goal of the other kind of fault.
    fn mending(&self, test: impl Fn(&Fault) -> bool, other_goal: Goal) -> Need {
        let faults = self.faults(test);
        let kind = faults.first().map_or(JobKind::Repair, |fault| fault.remedy());
        let has_others = faults != self.situation.faults;
        let mut need = self.narrowed(kind, faults);
        need.request.repair = true;
        if has_others {
            let Survey { cluster, request, .. } = self.survey;
            need.request.goals = Objective::of(cluster, request, &cluster.assignment()).goals;
            need.request.goals.retain(|&goal| goal != other_goal);
        }
        need
    }

    fn reliefs(&self) -> Vec<Need> {
        let is_full = |id: &BrokerId| self.situation.faults.contains(&Fault::FullDisk(*id));
        let partitions = self.survey.cluster.partitions.iter();
        let elsewhere = partitions.positions(|partition| !partition.replicas.iter().any(is_full));
        let elsewhere: BTreeSet<_> = elsewhere.collect();

        let mut to_the_limit = self.mending(|fault| fault.remedy() == JobKind::Relief, Goal::Racks);
        let mut last_resort = Need { immovable: elsewhere.clone(), ..to_the_limit.clone() };
        last_resort.purpose.iter_mut().for_each(|purpose| purpose.moves_again = true);
        to_the_limit.immovable.extend(elsewhere);
        let mut with_headroom = to_the_limit.clone();
        with_headroom.request.max_disk_fill = Some(self.relief_target());
        let last_resort = (!self.moved.is_empty()).then_some(last_resort);
        [with_headroom, to_the_limit].into_iter().chain(last_resort).collect()
    }

    /// Never more than halfway down to the mean fill, so that other brokers have room under it.
    fn relief_target(&self) -> Fraction {
        let limit = self.survey.request.fill_limit().0;
        let running = self.survey.audit.balance.brokers.iter().filter(|own| own.state.is_up());
        let fills = running.filter_map(|broker| broker.disk_fill).map(|fill| fill.0).collect_vec();
        let mean = fills.iter().sum::<f64>() / fills.len().max(1) as f64;
        let headroom = (HEADROOM + self.situation.growth_per_day.0).min((limit - mean) / 2.0);
        Fraction(limit - (headroom.max(0.0) * 100.0).floor() / 100.0)
    }

    fn rebalance(&self) -> Need {
        let mut need = self.guarded(JobKind::Rebalance, BTreeSet::new());
        // Naming a demoted broker would otherwise turn a rebalance into a targeted change.
        need.request.rebalance |= !self.survey.request.is_targeted();
        need
    }

    fn elections(&self) -> Need {
        let mut need = self.narrowed(JobKind::Elections, BTreeSet::new());
        need.request.leaders_only = true;
        need.request.rebalance = !self.survey.request.is_targeted();
        need
    }
}
