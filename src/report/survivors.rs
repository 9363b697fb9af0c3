//! Brokers that a loss elsewhere would take past their network capacity.

use super::{Finding, finding::Kind, format};
use crate::{
    model::{
        resource::Resource,
        risk::{Risk, RiskKind},
        units::{BytesPerSec, Fraction},
    },
    report::stats::{Audit, Busiest, Survivors},
};

/// A plan that adds less than this part of a capacity to an overload has not caused it.
const NEGLIGIBLE_RISE: f64 = 0.01;

struct Overload<'a> {
    loss: &'a Survivors,
    resource: Resource,
    busiest: Busiest,
    utilisation: f64,
}

/// The survivor that is furthest past its capacity, in any loss.
fn worst(audit: &Audit) -> Option<Overload<'_>> {
    let each = audit.failover.losses().flat_map(|loss| {
        let loads = [(Resource::EGRESS, loss.egress), (Resource::INGRESS, loss.ingress)];
        loads.into_iter().filter_map(move |(resource, busiest)| {
            Some(Overload {
                loss,
                resource,
                busiest: busiest?,
                utilisation: busiest?.utilisation?.0,
            })
        })
    });
    let worst = each.reduce(|a, b| if b.utilisation > a.utilisation { b } else { a });
    worst.filter(|worst| worst.utilisation > 1.0)
}

impl Overload<'_> {
    fn message(&self) -> String {
        format!(
            "Losing {} leaves broker {} with {} of {}, which is {} of its capacity. rackplan \
             capacity says how many brokers would do.",
            format::place(self.loss.domain.name(), &self.loss.lost),
            self.busiest.broker,
            BytesPerSec(self.busiest.value),
            self.resource.row().label,
            format::share(Fraction(self.utilisation)),
        )
    }
}

pub fn overload(audit: &Audit) -> Option<Finding> {
    worst(audit).map(|worst| Kind::OverloadedSurvivor.with_message(worst.message()))
}

/// The overload that a plan leaves, if the plan `raised` it, or if it did not.
pub fn overload_after(before: &Audit, after: &Audit, raised: bool) -> Option<Risk> {
    let is = worst(after)?;
    let has_risen =
        worst(before).is_none_or(|was| is.utilisation > was.utilisation + NEGLIGIBLE_RISE);
    (has_risen == raised).then(|| RiskKind::OverloadedSurvivor.with_message(is.message()))
}
