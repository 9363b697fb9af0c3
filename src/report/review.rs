//! What is wrong with someone else's plan that rackplan's own planner would never do.

use itertools::Itertools;

use super::{
    Changes, Finding, Subject, breaches, disk,
    finding::{Fault, Fault::*, Moment},
    format,
    log_dirs::DirAudit,
    plan_risk::PlanRisk,
    stats::{Audit, Partitions},
};
use crate::{
    model::{
        cluster::{BrokerId, Partition, Replicas},
        units::Bytes,
    },
    plan::Plan,
};

/// `peak` has the most bytes that each broker holds on the way, if nothing keeps that in bounds.
pub(super) fn find(
    subject: Subject,
    [now, audit]: [&Audit; 2],
    (after, changes, dirs): (&[Replicas], &Changes, &DirAudit),
    peak: Option<&[u64]>,
) -> Vec<Finding> {
    let raised_rf = changes.raised_rf.clone().if_any().map(PlanRisk::RaisedRf);
    let mut findings = Vec::from_iter(raised_rf.map(|risk| Finding::Risk(risk.into())));
    findings.extend(breaches::find(subject, after, audit));
    let all =
        [NoLiveCopy, NamesDownBroker, AlreadyMoving, Constrained, Frozen, NotEmptied, NotDemoted];
    findings.extend(faults(subject, after, &all));
    let (today, end) = (disk::held(now), disk::held(audit));
    let moments = [(Moment::AfterPlan, end.as_deref()), (Moment::DuringPlan, peak)];
    let overfull = moments.into_iter().filter_map(|(moment, bytes)| {
        Some((moment, disk::over_limit(subject, bytes?, today.as_deref())))
    });
    findings.extend(Finding::overfull(subject.request.fill_limit(), overfull));
    findings.extend(dirs.overfilled());
    findings
}

/// Why the plan must not become a bundle, as whole sentences: no run of it could be safe, or it goes
/// beyond the limits of the request.
pub fn refusals(subject: Subject, plan: &Plan) -> Vec<String> {
    let Subject { cluster, request, .. } = subject;
    let found = faults(subject, &plan.after, &[NoLiveCopy, AlreadyMoving, Constrained, Frozen]);
    let mut refusals = found.iter().map(Finding::to_string).collect_vec();

    let is_barred = |id: &BrokerId| {
        request.exclude_broker.contains(id)
            || !(request.only_to.is_empty() || request.only_to.contains(id))
    };
    let changed = plan.changes.iter().map(|change| change.partition);
    let moved = changed.clone().chain(plan.dirs.moves.iter().map(|step| step.partition));
    let topic = |at: usize| &cluster.topic_of(&cluster.partitions[at]).name;
    let filtered = moved.unique().filter(|&at| !request.passes_filters(topic(at)));
    let misplaced = changed.filter(|&at| {
        plan.after[at]
            .iter()
            .any(|id| is_barred(id) && !cluster.partitions[at].replicas.contains(id))
    });
    let too_few = plan.changes.iter().map(|change| change.partition).filter(|&at| {
        let (partition, replicas) = (&cluster.partitions[at], plan.after[at].len());
        replicas < partition.target().len()
            && cluster.topic_of(partition).min_isr > Some(replicas as u32)
    });
    for (all, fault) in [
        (Partitions::of(cluster, too_few), "left with fewer replicas than min.insync.replicas"),
        (
            Partitions::of(cluster, filtered),
            "changed, but left out by --topics or --exclude-topics",
        ),
        (Partitions::of(cluster, misplaced), "copied against --exclude-broker or --only-to"),
    ] {
        refusals.extend(all.if_any().map(|all| format::partitions_are(&all, fault)));
    }
    let changes = Changes::new(cluster, &plan.after, &plan.dirs, &[]);
    if request.max_moves.is_some_and(|max| changes.total.copies > max) {
        refusals.push(format!("Its {} new replicas are over --max-moves.", changes.total.copies));
    }
    match (request.max_bytes, changes.total.bytes) {
        (Some(max), Some(Bytes(bytes))) => {
            let bytes =
                Bytes(bytes + changes.log_dir_bytes.map_or(0, |intra_broker| intra_broker.0));
            refusals.extend((bytes > max).then(|| format!("Its {bytes} are over --max-bytes.")));
        }
        (Some(_), None) => refusals.push("--max-bytes needs partition sizes.".into()),
        (None, _) => {}
    }
    refusals
}

fn faults(
    Subject { cluster, request, .. }: Subject,
    after: &[Replicas],
    kinds: &[Fault],
) -> Vec<Finding> {
    let is_down = |&id: &BrokerId| cluster.broker(id).is_some_and(|broker| !broker.state.is_up());
    let has = |fault, p: &Partition, list: &Replicas| {
        let changes = || *p.target() != list[..];
        let copies = || list.iter().any(|id| !p.replicas.contains(id));
        match fault {
            NoLiveCopy => copies() && !cluster.has_live_copy(p),
            NamesDownBroker => changes() && list.iter().any(is_down),
            AlreadyMoving => changes() && p.moving.is_some(),
            Constrained => changes() && cluster.topic_of(p).constrained,
            Frozen => changes() && request.freezes(cluster.topic_of(p)),
            NotEmptied => list.iter().any(|&id| request.is_leaving(id)),
            NotDemoted => cluster.broker(list[0]).is_some_and(|broker| request.demotes(broker)),
        }
    };
    let finding = |fault| {
        let found = cluster.partitions.iter().zip(after).positions(|(p, list)| has(fault, p, list));
        Some(Finding::InPlan(fault, Partitions::of(cluster, found).if_any()?))
    };
    kinds.iter().copied().filter_map(finding).collect()
}
