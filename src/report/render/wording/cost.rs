//! The words for what crosses racks at a price.

use super::progression;
use crate::{
    model::units::Fraction,
    report::{
        ClientCost, Cost,
        format::{self, money},
        render::document::Point,
        stats::Audit,
    },
};

pub fn of_cluster(
    price: f64,
    replication: Option<f64>,
    clients: Option<ClientCost>,
    now: &Audit,
) -> Vec<Point> {
    let replication = Point::new("Cost", replication_cost(price, replication.map(money), now));
    [replication].into_iter().chain(of_clients(clients.as_slice(), now)).collect()
}

pub fn of_plan(cost: Cost, after: &Audit) -> Vec<Point> {
    let amounts = [cost.monthly_before, cost.monthly_after];
    let monthly = amounts
        .iter()
        .any(Option::is_some)
        .then(|| amounts.map(|sum| sum.map_or("unknown".into(), money)).join(" → "));
    let one_off = match cost.one_off {
        Some(sum) => format!("{} once", money(sum)),
        None => "an unknown sum, for lack of sizes or racks".into(),
    };
    let payback = payback(cost).map_or(String::new(), |when| format!("; payback: {when}"));
    let replication = replication_cost(cost.price_per_gb, monthly, after);
    let own = Point::new("Cost", format!("{replication} The plan costs {one_off}{payback}."));
    let clients: Vec<_> = [cost.clients_before, cost.clients_after].into_iter().flatten().collect();
    [own].into_iter().chain(of_clients(&clients, after)).collect()
}

/// `None` if it is unknown.
pub fn payback(cost: Cost) -> Option<String> {
    let [before, after] = cost.totals();
    Some(match cost.payback_days {
        _ if after? >= before? => "never".into(),
        Some(0.0) => "at once".into(),
        days => format::duration((days? * 86_400.0).ceil() as u64),
    })
}

/// `monthly` is one or two amounts, if any is known.
fn replication_cost(price: f64, monthly: Option<String>, audit: &Audit) -> String {
    let rated = audit.links.as_ref().is_some_and(|links| links.crossing_bytes_per_sec.is_some());
    let cost = match monthly {
        None => "is unknown without all racks and a write rate (--sample or --write-rate)".into(),
        Some(amount) if rated => format!("is {amount} a month"),
        Some(amount) => format!("is {amount} a month, if all partitions are equally busy"),
    };
    format!("At {price} a GB, the cost of replication across racks {cost}.")
}

/// `costs` are those of now, or of before and after.
fn of_clients(costs: &[ClientCost], audit: &Audit) -> Vec<Point> {
    let traffic = audit.links.as_ref().and_then(|links| links.clients);
    let (Some(traffic), Some(last)) = (traffic, costs.last()) else { return Vec::new() };
    let line = |amount: fn(&ClientCost) -> Option<f64>, Fraction(located)| {
        let assumed = match located {
            0.0 => ", if they are spread evenly over the racks".into(),
            1.0.. => String::new(),
            _ => format!(", if the {} in unknown racks are spread evenly", Fraction(1.0 - located)),
        };
        format!("{} a month{assumed}.", progression(costs.iter().filter_map(amount).map(money)))
    };
    let saving = last.follower_fetch_saving.filter(|&saving| saving > 0.0);
    let saving = saving
        .map_or(String::new(), |sum| format!(" Follower fetching would save {}.", money(sum)));
    let consumers = match traffic.consumers {
        Some(own) => line(|cost| cost.consumers, own.located) + &saving,
        None => "Unknown without read rates or --fan-out.".into(),
    };
    let producers = line(|cost| Some(cost.producers), traffic.producers.located);
    vec![Point::new("Producers", producers), Point::new("Consumers", consumers)]
}
