//! What traffic across racks costs, and when a plan has paid for its own copying.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Changes, Subject};
use crate::{
    model::units::{Bytes, BytesPerSec},
    report::stats::Audit,
};

const BYTES_PER_GB: f64 = 1e9;
const SECONDS_PER_DAY: f64 = 86_400.0;
const DAYS_PER_MONTH: f64 = 30.0;

/// Amounts are in the currency of the price. A month is 30 days. Unknown amounts are null.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Cost {
    pub price_per_gb: f64,
    /// Of replication.
    pub monthly_before: Option<f64>,
    pub monthly_after: Option<f64>,
    pub clients_before: Option<ClientCost>,
    pub clients_after: Option<ClientCost>,
    /// The plan's own copying across racks.
    pub one_off: Option<f64>,
    /// Null also when the plan saves nothing.
    pub payback_days: Option<f64>,
}

/// A month's cost of the traffic in `links.clients`.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct ClientCost {
    pub producers: f64,
    pub consumers: Option<f64>,
    pub follower_fetch_saving: Option<f64>,
}

impl ClientCost {
    /// Needs a price, every broker's rack, and write rates.
    pub fn new(subject: Subject, audit: &Audit) -> Option<Self> {
        let price = subject.settings.cross_rack_price?;
        let clients = audit.links.as_ref().filter(|links| links.unknown == 0)?.clients?;
        let cost = |rate: BytesPerSec| a_month(rate.0 as f64, price);
        Some(Self {
            producers: cost(clients.producers.bytes_per_sec),
            consumers: clients.consumers.map(|own| cost(own.bytes_per_sec)),
            follower_fetch_saving: clients.follower_fetch_saving.map(cost),
        })
    }
}

impl Cost {
    /// `None` without a price.
    pub fn new(subject: Subject, before: &Audit, after: &Audit, changes: &Changes) -> Option<Self> {
        let price_per_gb = subject.settings.cross_rack_price?;
        let (monthly_before, monthly_after) = (monthly(subject, before), monthly(subject, after));
        let copied =
            if changes.total.copies == 0 { Some(Bytes(0)) } else { changes.cross_rack_bytes };
        let one_off = copied.map(|bytes| bytes.0 as f64 / BYTES_PER_GB * price_per_gb);
        let [clients_before, clients_after] =
            [before, after].map(|audit| ClientCost::new(subject, audit));
        let cost = Self {
            price_per_gb,
            monthly_before,
            monthly_after,
            clients_before,
            clients_after,
            one_off,
            payback_days: None,
        };
        let [before, after] = cost.totals();
        let saving = before.zip(after).map(|(before, after)| before - after);
        let payback = one_off.zip(saving.filter(|&saving| saving > 0.0));
        Some(Self {
            payback_days: payback.map(|(cost, saving)| cost / saving * DAYS_PER_MONTH),
            ..cost
        })
    }

    /// A month of replication and of whatever is known of clients, before and after.
    pub fn totals(&self) -> [Option<f64>; 2] {
        [(self.monthly_before, self.clients_before), (self.monthly_after, self.clients_after)].map(
            |(replication, clients)| {
                Some(
                    replication?
                        + clients.map_or(0.0, |own| own.producers + own.consumers.unwrap_or(0.0)),
                )
            },
        )
    }
}

fn a_month(bytes_per_sec: f64, price: f64) -> f64 {
    bytes_per_sec * SECONDS_PER_DAY * DAYS_PER_MONTH / BYTES_PER_GB * price
}

/// Needs a price, the rack at both ends of every link, and write rates or `--write-rate`.
pub fn monthly(subject: Subject, audit: &Audit) -> Option<f64> {
    let links = audit.links.as_ref().filter(|links| links.unknown == 0)?;
    let bytes_per_sec = match links.crossing_bytes_per_sec {
        Some(rate) => rate.0 as f64,
        None => subject.rollout.write_rate?.0 as f64 * links.crossing_per_byte_written,
    };
    Some(a_month(bytes_per_sec, subject.settings.cross_rack_price?))
}
