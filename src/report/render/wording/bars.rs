//! The bars of a chart that has one for each broker.

use itertools::Itertools;

use crate::{
    model::cluster::BrokerId,
    report::render::document::{Bar, BarGroup},
};

pub const NO_RACK: &str = "(no rack)";

/// Bars by rack, with those that have none last.
pub fn by_rack<'a>(bars: impl Iterator<Item = (Option<&'a str>, Bar)>) -> Vec<BarGroup> {
    let racks =
        bars.into_group_map().into_iter().sorted_by_key(|(rack, _)| (rack.is_none(), *rack));
    racks.map(|(rack, bars)| BarGroup { rack: rack.unwrap_or(NO_RACK).to_owned(), bars }).collect()
}

/// `levels` are those of the bar and its line, of which `top` would be the full height.
pub fn of_broker(broker: BrokerId, value: String, levels: [f64; 2], top: u64) -> Bar {
    let [height, fair_height] = levels.map(|level| height(level, top.max(1) as f64));
    Bar { name: format!("Broker {broker}"), label: broker.to_string(), value, height, fair_height }
}

/// In percent of `top`, to one place.
pub fn height(level: f64, top: f64) -> f64 {
    (level / top * 1000.0).round() / 10.0
}
