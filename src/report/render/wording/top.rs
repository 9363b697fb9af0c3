//! The table of the heaviest topics.

use crate::{
    model::resource::Resource,
    report::{
        format,
        render::document::{Block, Table},
        top::Heavy,
    },
};

pub fn table(rows: &[Heavy]) -> Option<Block> {
    let known: Vec<_> =
        Resource::all().filter(|&own| rows.iter().any(|row| row.loads[own].is_some())).collect();
    let labels = known.iter().map(|resource| format::capital(resource.row().label));
    let mut table = Table::new(1, ["Topic".into(), "Share".into()].into_iter().chain(labels));
    table.rows.extend(rows.iter().map(|row| {
        let loads = known.iter().map(|&own| own.row().unit.format(row.loads[own].unwrap_or(0)));
        [row.name.clone(), format::share(row.share)].into_iter().chain(loads).collect()
    }));
    (!rows.is_empty()).then_some(Block::Table(table))
}
