//! Makes the plan for one choice of brokers, and measures it against the limits.

use anyhow::Result;

use super::{Addition, Limit, Planner, Question, Usage, ladder::add_brokers, try_plan};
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

/// How far over its limits a size is taken to be, if its plan fails for another cause.
const UNMEASURED_PEAK: f64 = 1.05;

/// A size that does, and the plan that shows it.
pub struct Answer<P> {
    pub added: Vec<Addition>,
    pub removed: Vec<BrokerId>,
    /// With the new brokers.
    pub cluster: Cluster,
    pub request: Request,
    /// `None` if the cluster does as it is.
    pub plan: Option<P>,
    pub usage: Vec<Usage>,
}

/// The highest use of any limit, as a part of it, and that limit.
pub type Peak = (f64, Option<Limit>);

impl<P> Answer<P> {
    pub(super) fn peak(&self, asked: Question) -> Peak {
        let peaks = self.usage.iter().map(|usage| (usage.peak(asked).share, Some(usage.limit)));
        peaks.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    }
}

/// Why a size's plan does not do.
pub struct Failure {
    pub peak: Peak,
    /// As a clause.
    pub cause: String,
    /// Whether no new broker could mend it.
    pub is_final: bool,
}

impl Failure {
    fn unmeasured(cause: String) -> Self {
        Self { peak: (UNMEASURED_PEAK, None), cause, is_final: false }
    }
}

pub struct Trials<'a> {
    pub cluster: &'a Cluster,
    /// The operator's own request, whose limits a plan is measured against.
    pub limits: &'a Request,
    pub known: Vec<Limit>,
    pub asked: Question,
}

impl Trials<'_> {
    pub fn run<P: AsRef<Plan>>(
        &self,
        (added, removed): (Vec<Addition>, Vec<BrokerId>),
        request: Request,
        planner: Planner<P>,
    ) -> Result<Result<Answer<P>, Failure>> {
        let mut cluster = self.cluster.clone();
        let request = request.with(|spec| {
            add_brokers(&mut cluster, spec, &added);
            spec.remove_broker.extend(&removed);
        });
        let planned = match try_plan(&cluster, &request, planner)? {
            Ok(plan) => plan,
            Err(refusal) => return Ok(Err(Failure::unmeasured(refusal.to_string()))),
        };
        let plan = planned.as_ref();
        let measuring = self.limits.with(|spec| spec.remove_broker = request.remove_broker.clone());
        let objective = Objective::of(&cluster, &measuring, &plan.after);
        let lists = (&plan.after[..], &plan.dirs);
        let usage = Usage::all(&cluster, &measuring, &objective, lists, &self.known, self.asked);
        let mut answer = Answer { added, removed, cluster, request, plan: None, usage };
        let peak = answer.peak(self.asked);
        let brokers = answer.cluster.brokers.len() - answer.removed.len();
        tracing::debug!(brokers, ?peak, tolerance = ?answer.request.load_tolerance);
        if let Some(failure) = failure(&answer, plan, peak) {
            tracing::debug!(failure.cause);
            return Ok(Err(failure));
        }
        answer.plan = Some(planned);
        Ok(Ok(answer))
    }
}

fn failure<P>(
    Answer { cluster, request, .. }: &Answer<P>,
    plan: &Plan,
    peak: Peak,
) -> Option<Failure> {
    if let Some(unmet) = plan.unmet.iter().find(|unmet| !unmet.partitions.is_empty()) {
        let (names, cause) = (text::list(&unmet.partitions), unmet.cause.trim_end_matches('.'));
        let failure = Failure::unmeasured(format!("the plan cannot place {names}. {cause}"));
        return Some(Failure { is_final: true, ..failure });
    }
    if let (share, Some(limit)) = peak
        && share > 1.0
    {
        let is_volume = limit == Limit::Disk && cluster.has_dirs_to_choose();
        let place = if is_volume { "a volume" } else { "a broker" };
        let (share, label) = (Fraction(share), limit.label());
        let cause = format!("the best plan found takes {place} to {share} of its limit on {label}");
        return Some(Failure { peak, cause, is_final: false });
    }
    if let Some(unmet) = plan.unmet.first() {
        let cause = unmet.cause.trim_end_matches('.');
        return Some(Failure::unmeasured(format!("the best plan found falls short. {cause}")));
    }
    let racks = plan.goals.iter().find(|goal| goal.name == Goal::Racks && goal.value > 0)?;
    let is_best = racks.proven && request.rebalance && racks.value <= racks.before;
    (!is_best).then(|| Failure::unmeasured("the best plan found gives up rack coverage".into()))
}
