//! The words of `top`.

use super::{rates, subject, warnings};
use crate::{
    model::units::{Bytes, BytesPerSec, Fraction},
    report::{
        format::{self, count},
        render::{
            Report,
            document::{Block, Document, Medium, Section, Table},
        },
        top::{Asked, Heavy, Measure, TopReport},
    },
};

const SECONDS_PER_DAY: u64 = 86_400;

impl Report for TopReport {
    fn document(&self, _: Medium) -> Document {
        let Asked { broker, by, partitions, .. } = self.asked;
        let noun = if partitions { "partition" } else { "topic" };
        let whose = broker.map_or("the cluster".into(), |id| format!("broker {id}"));
        let load = format!("{whose}'s {}", label(by).to_lowercase());
        let headline = match &self.heaviest[..] {
            [] => format!("No {noun} adds to {load}."),
            [only] => format!("{} is {} of {load}.", only.name, format::share(only.share)),
            all @ [first, ..] => format!(
                "{} is {} of {load}, and these {} are {}.",
                first.name,
                format::share(first.share),
                count(all.len(), noun),
                format::share(Fraction(
                    (all.iter().map(|row| row.share.0).sum::<f64>() * 1e9).round() / 1e9
                )),
            ),
        };
        let note = "Replication is included. Each rate is for that topic's own busiest hour.";
        let note = self.cluster.rates.as_ref().map(|_| Block::Note(note.into()));
        let table = table(&format::capital(noun), &self.heaviest);
        Document {
            title: "Heaviest",
            subject: subject(&self.cluster),
            headline,
            points: warnings(&self.warnings).chain(rates(&self.cluster)).collect(),
            sections: Vec::from_iter(table.and_then(|table| {
                Section::of(
                    format!("By {}", label(by).to_lowercase()),
                    [table].into_iter().chain(note),
                )
            })),
        }
    }
}

fn label(measure: Measure) -> String {
    match measure {
        Measure::Growth => "Daily growth".into(),
        _ => format::capital(measure.resource().row().label),
    }
}

pub fn table(heading: &str, rows: &[Heavy]) -> Option<Block> {
    let mut table =
        Table::new(1, [heading.into(), "Share".into()].into_iter().chain(Measure::ALL.map(label)));
    table.rows.extend(rows.iter().map(|row| {
        let figures = Measure::ALL.map(|measure| match (measure, row.figure(measure)) {
            (_, None) => String::new(),
            (Measure::Disk, Some(bytes)) => Bytes(bytes).to_string(),
            (Measure::Growth, Some(rate)) => {
                Bytes(rate.saturating_mul(SECONDS_PER_DAY)).to_string()
            }
            (_, Some(rate)) => BytesPerSec(rate).to_string(),
        });
        [row.name.clone(), format::share(row.share)].into_iter().chain(figures).collect()
    }));
    (!rows.is_empty()).then(|| Block::Table(table.without_empty_columns()))
}
