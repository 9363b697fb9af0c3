//! Makes the plan for one choice of brokers, and measures it against the limits.

use anyhow::Result;

use super::{Addition, Limit, Question, Usage, candidates::add_brokers, unless_faulty};
use crate::{
    model::{
        cluster::{BrokerId, Cluster},
        goal::Goal,
        request::Request,
        units::Fraction,
    },
    objective::Objective,
    plan::Plan,
    text,
};

/// One choice of brokers, and what its plan is asked.
pub struct Trial {
    pub added: Vec<Addition>,
    pub removed: Vec<BrokerId>,
    /// With the new brokers.
    pub cluster: Cluster,
    pub request: Request,
}

/// A size that does, and the plan that shows it.
pub struct Answer<P> {
    pub trial: Trial,
    /// `None` if the cluster does as it is.
    pub plan: Option<P>,
    pub usage: Vec<Usage>,
}

/// Why a size's plan does not do.
pub struct Failure {
    /// As a clause.
    pub cause: String,
    /// Whether no new broker could mend it.
    pub is_final: bool,
    /// Whether there is a plan, and it keeps every limit but those on disks.
    pub only_disks: bool,
    /// How full the plan leaves the fullest disk, before any growth. 1 if there is no plan.
    pub fill: f64,
}

pub struct Trials<'a> {
    pub cluster: &'a Cluster,
    /// The operator's own request, whose limits a plan is measured against.
    pub limits: &'a Request,
    pub known: Vec<Limit>,
    pub asked: Question,
}

impl Trials<'_> {
    pub fn prepare(
        &self,
        (added, removed): (Vec<Addition>, Vec<BrokerId>),
        request: Request,
    ) -> Trial {
        let mut cluster = self.cluster.clone();
        let request = request.with(|spec| {
            add_brokers(&mut cluster, spec, &added);
            spec.remove_broker.extend(&removed);
        });
        Trial { added, removed, cluster, request }
    }

    pub fn run<P: AsRef<Plan>>(
        &self,
        trial: Trial,
        planner: impl FnOnce(&Cluster, &Request) -> Result<P>,
    ) -> Result<Result<Answer<P>, Failure>> {
        let Trial { cluster, request, .. } = &trial;
        let planned = match unless_faulty(planner(cluster, request))? {
            Ok(plan) => plan,
            Err(refusal) => {
                let cause = refusal.to_string();
                return Ok(Err(Failure { cause, is_final: false, only_disks: false, fill: 1.0 }));
            }
        };
        let plan = planned.as_ref();
        let measuring = self.limits.with(|spec| spec.remove_broker = request.remove_broker.clone());
        let objective = Objective::of(cluster, &measuring, &plan.after);
        let lists = (&plan.after[..], &plan.dirs);
        let usage = Usage::all(cluster, &measuring, &objective, lists, &self.known, self.asked);
        Ok(match self.failure(&trial, plan, &usage) {
            Some(failure) => Err(failure),
            None => Ok(Answer { trial, plan: Some(planned), usage }),
        })
    }

    fn failure(&self, trial: &Trial, plan: &Plan, usage: &[Usage]) -> Option<Failure> {
        let Trial { cluster, request, removed, .. } = trial;
        let peaks = usage.iter().map(|usage| (usage.peak(self.asked).share, usage.limit));
        let over = Vec::from_iter(peaks.filter(|peak| peak.0 > 1.0));
        let brokers = cluster.brokers.len() - removed.len();
        tracing::debug!(brokers, ?over, fill = ?request.max_disk_fill);
        let stuck = plan.unmet.iter().find(|unmet| !unmet.partitions.is_empty());
        let cause = if let Some(unmet) = stuck {
            let (names, cause) = (text::list(&unmet.partitions), unmet.cause.trim_end_matches('.'));
            format!("the plan cannot place {names}. {cause}")
        } else if let Some(&(share, limit)) = over.iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            let is_volume = limit == Limit::Disk && cluster.has_dirs_to_choose();
            let place = if is_volume { "a volume" } else { "a broker" };
            let (share, label) = (Fraction(share), limit.label());
            format!("the best plan found takes {place} to {share} of its limit on {label}")
        } else if let Some(unmet) = plan.unmet.first() {
            format!("the best plan found falls short. {}", unmet.cause.trim_end_matches('.'))
        } else {
            let racks =
                plan.goals.iter().find(|goal| goal.name == Goal::Racks && goal.value > 0)?;
            if racks.proven && request.rebalance && racks.value <= racks.before {
                return None;
            }
            "the best plan found gives up rack coverage".into()
        };
        let disk = usage.iter().find(|usage| usage.limit == Limit::Disk);
        let fill = |disk: &Usage| disk.fullest(&disk.usual, 1.0).share * self.limits.fill_limit().0;
        Some(Failure {
            cause,
            is_final: stuck.is_some(),
            only_disks: stuck.is_none() && over.iter().all(|peak| peak.1 == Limit::Disk),
            fill: disk.map_or(1.0, fill),
        })
    }
}
