//! The words of `place`.

use itertools::Itertools;

use super::{Side, brokers, figures, subject, warnings};
use crate::{
    model::goal::Goal,
    report::{
        PlaceReport,
        format::{count, number},
        place::{Placed, Share},
        render::{
            Report,
            document::{Block, Document, Medium, Point, Rank, Section, Table},
        },
        stats::Spread,
    },
};

impl Report for PlaceReport {
    fn document(&self, medium: Medium) -> Document {
        let sides = [
            Side { name: "Before", audit: &self.before, changes: None },
            Side { name: "After", audit: &self.after, changes: None },
        ];
        let (topic, rf) = (&self.topic, self.replication_factor);
        let headline = match self.is_new_topic {
            true => {
                format!("{} of the new topic {topic}", count(self.partitions.len(), "partition"))
            }
            false => format!("{} of {topic}", count(self.partitions.len(), "more partition")),
        };
        let each = |figure: fn(&Share) -> u64| {
            let (min, max) =
                self.brokers.iter().map(figure).minmax().into_option().unwrap_or_default();
            figures::range(Goal::Replicas, Spread { min, max, ..Spread::default() })
        };
        let spread = format!(
            "On {}. Each leads {} of its partitions, and holds {}.",
            count(self.brokers.len(), "broker"),
            each(|share| share.leaders),
            each(|share| share.replicas)
        );
        let whole = |goal| brokers::across(&sides, |side| figures::figure(goal, side));
        let cluster = format!(
            "Leaders per broker {}; replicas per broker {}.",
            whole(Goal::Leaders),
            whole(Goal::Replicas)
        );
        let points = warnings(&self.warnings)
            .chain([Point::new("Topic", spread), Point::new("Cluster", cluster)])
            .chain(self.expected())
            .chain([Point::new("Disk", &self.disk.summary)])
            .chain(figures::utilisation(&sides).map(|point| point.ranked(Rank::Background)));
        let mut lists = Table::new(2, ["Partition", "Replicas"]);
        let row = |own: &Placed| vec![number(own.partition.into()), own.replicas.iter().join(", ")];
        let all = (self.partitions.len() as u64, "partition");
        lists.fill(self.partitions.iter().map(row), medium.rows(), all);
        // On a terminal the command is the report's last line, with the cluster's address in it.
        let command =
            (medium != Medium::Terminal).then(|| Block::Commands(vec![self.command.clone()]));
        let sections = [
            Section::of("Replica lists", [Block::Table(lists)].into_iter().chain(command)),
            brokers::section(&sides, None, medium),
        ];
        Document {
            title: "Topic placement",
            subject: subject(&self.cluster),
            headline: format!("Lists for {headline}, at RF {rf}. Nothing else moves."),
            points: points.collect(),
            sections: sections.into_iter().flatten().collect(),
        }
    }
}

impl PlaceReport {
    fn expected(&self) -> Option<Point> {
        let size = self.size_bytes.map(|size| (size.0, format!("hold {size}"), "--size"));
        let rate = self.write_bytes_per_sec;
        let rate = rate.map(|rate| (rate.0, format!("be written at {rate}"), "--write-rate"));
        let known = size.into_iter().chain(rate).collect_vec();
        known.first()?;
        let text = format!(
            "Each new partition is taken to {}",
            known.iter().map(|own| &own.1).join(" and ")
        );
        Some(match known.iter().filter(|own| own.0 == 0).map(|own| own.2).join(" and ") {
            flags if flags.is_empty() => Point::new("Expects", text + "."),
            flags => {
                Point::caution("Expects", format!("{text}. Give {flags} to make room for more."))
            }
        })
    }
}
