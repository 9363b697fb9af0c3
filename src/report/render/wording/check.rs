//! The words of `check`.

use itertools::Itertools;

use super::{
    Side, advice, alerts, brokers, cost, day, figures, finding_count, racks, subject, survivors,
    warnings,
};
use crate::{
    model::goal::Goal,
    report::{
        CheckReport,
        format::{self, count, number, verb},
        render::{
            Report,
            diff::RackTags,
            document::{Block, Document, Medium, Point, Rank, Section, Table},
        },
        stats::Links,
    },
    text,
};

const ABOUT_LABELS: &str = "Rack labels are what an operator typed in broker.rack. Nothing verifies \
                            them, and changing one needs a restart of the broker.";

impl Report for CheckReport {
    fn document(&self, medium: Medium) -> Document {
        let sides = [Side { name: "Now", audit: &self.now, changes: None }];
        let sections = [
            brokers::section(&sides, None, medium),
            super::log_dirs::section(&self.disk.log_dirs, &[], medium),
            day::section(&sides),
            shapes(self, medium),
            racks::matrix_section(&self.cluster, &sides),
            racks::loss_section(&self.cluster, &sides, medium),
            survivors::section(&sides, medium),
        ];
        Document {
            title: "Cluster check",
            subject: subject(&self.cluster),
            headline: finding_count(&self.findings) + ".",
            points: alerts(&self.findings)
                .chain(warnings(&self.warnings))
                .chain(advice(&self.advice))
                .chain(points(self))
                .collect(),
            sections: sections.into_iter().flatten().collect(),
        }
    }
}

fn points(report: &CheckReport) -> Vec<Point> {
    let (cluster, now) = (&report.cluster, &report.now);
    let brokers = &now.balance.brokers;
    let side = Side { name: "Now", audit: now, changes: None };
    let range = |goal| figures::figure(goal, side).unwrap_or_default();
    let leaders = match brokers.len() {
        ..=12 => {
            let each: Vec<_> = brokers.iter().map(|b| number(b.leaders.value)).collect();
            format!("{} on brokers {}", each.join("/"), brokers.iter().map(|b| b.id).join("/"))
        }
        _ => format!("{} per broker", range(Goal::Leaders)),
    };
    let replicas = range(Goal::Replicas);
    let actual = report.leadership.iter().flat_map(|leadership| &leadership.brokers);
    let actual = actual.map(|broker| broker.leaders).collect_vec();
    let actual = match actual.iter().minmax().into_option() {
        None => String::new(),
        _ if actual.iter().eq(brokers.iter().map(|broker| &broker.leaders.value)) => String::new(),
        _ if brokers.len() <= 12 => {
            format!("; actual leaders {}", actual.iter().map(|&n| number(n)).join("/"))
        }
        Some((&min, &max)) => format!("; actual leaders {}–{}", number(min), number(max)),
    };
    let balance = format!("Preferred leaders {leaders}{actual}; replicas {replicas} per broker.");
    let mut points = vec![Point::new("Balance", balance)];
    points.extend(now.coverage.iter().map(|coverage| {
        let best = cluster.partitions - coverage.violations.count - coverage.unknown;
        let unknown = match coverage.unknown {
            0 => String::new(),
            unknown => format!(" For {} that is unknown.", number(unknown)),
        };
        let (all, are) = (count(cluster.partitions, "partition"), verb(best, "is", "are"));
        let text = format!("{} of {all} {are} spread as well as the racks allow.", number(best));
        Point::new("Coverage", text + &unknown).ranked(Rank::Background)
    }));
    points.extend(rack_loss(report));
    points.extend(survivors::point(&[side]));
    points.push(Point::new("Disk", &report.disk.summary));
    points.extend(figures::utilisation(&[side]));
    points.extend(day::point(now));
    let links = now.links.iter().map(|all| Point::new("Links", links(all, cluster.domain())));
    points.extend(links.map(|point| point.ranked(Rank::Background)));
    points.extend(super::rates(cluster));
    points.extend(report.cross_rack_price.iter().flat_map(|&price| {
        cost::of_cluster(price, report.monthly_cost, report.monthly_client_cost, now)
    }));
    points
}

/// The good news; the bad is a finding.
fn rack_loss(report: &CheckReport) -> Option<Point> {
    let (cluster, losses) = (&report.cluster, &report.now.losses);
    let places = if losses.zones.is_empty() { &losses.racks } else { &losses.zones };
    let survives = places.iter().all(|loss| loss.leaves.writable as u64 == cluster.partitions);
    let assumed = if cluster.topics_without_min_isr > 0 { ", at the assumed min ISR" } else { "" };
    let text =
        format!("Every partition stays writable if any one {} is lost{assumed}.", cluster.domain());
    let is_known = !places.is_empty() && cluster.brokers_without_rack.is_empty();
    (is_known && survives).then(|| Point::good("Rack loss", text))
}

fn links(links: &Links, domain: &str) -> String {
    let Some(share) = links.share else { return "No partition has a follower.".into() };
    let at_least = if links.unknown > 0 { "At least " } else { "" };
    let rate =
        links.crossing_bytes_per_sec.map_or(String::new(), |rate| format!(", {rate} in all"));
    let waiting = links.waiting_partitions;
    format!(
        "{at_least}{} of {} {} {domain}s ({}): {:.2} MB across {domain}s for each MB written{rate}. \
         {at_least}{} {} on such a link for acks=all.",
        number(links.crossing),
        count(links.total, "link"),
        verb(links.crossing, "crosses", "cross"),
        format::share(share),
        links.crossing_per_byte_written,
        count(waiting, "partition"),
        verb(waiting, "waits", "wait"),
    )
}

fn shapes(report: &CheckReport, medium: Medium) -> Option<Section> {
    let cluster = &report.cluster;
    cluster.racks.first()?;
    let tags = RackTags::new(cluster);
    let mut members = Table::new(2, ["Rack", "Brokers"]);
    let rows = cluster.racks.iter().map(|rack| vec![rack.name.clone(), text::list(&rack.brokers)]);
    members.fill(rows, medium.rows().min(40), (cluster.racks.len() as u64, "rack"));

    let listed = report.shapes.listed.iter().take(medium.rows().min(40)).map(|shape| {
        let verdict = match shape.best {
            Some(true) => "",
            Some(false) => ", could be better",
            None => ", not judged",
        };
        format!("{}: {}{verdict}", tags.shape(&shape.racks), count(shape.partitions, "partition"))
    });
    let mut listed = listed.collect_vec();
    match report.shapes.count - listed.len() as u64 {
        0 => {}
        more => listed.push(format!("… and {}", count(more, "more shape"))),
    }
    let lead = tags.legend().map_or("Shapes:".into(), |legend| format!("Shapes ({legend}):"));
    let notes = Block::Note(ABOUT_LABELS.into());
    Section::of("Racks", [Block::Table(members), Block::Text(lead), Block::List(listed), notes])
}
