//! The words of `capacity`.

use itertools::Itertools;

use super::{alerts, bars, figures, subject, warnings};
use crate::{
    model::units::Fraction,
    planner::sizing::{Limit, Survive},
    report::{
        Finding, FindingKind as Kind,
        capacity::{CapacityReport, NewBrokers, ResourceUse, Size, SizePlan, Use},
        format::{self, count, number, verb},
        render::{
            Report,
            document::{Block, Chart, Document, Medium, Point, Rank, Section, Strip, Table},
        },
    },
    text,
};

impl Report for CapacityReport {
    fn document(&self, medium: Medium) -> Document {
        let mut points = self.answer.iter().flat_map(answer_points).collect_vec();
        points.extend(self.first_to_run_out());
        points.extend(alerts(&self.findings).chain(warnings(&self.warnings)));
        let unchecked = self.unchecked.chunk_by(|a, b| a.needs == b.needs).map(|alike| {
            let names = alike.iter().map(|own| own.name.label()).join(" and ");
            format!("{names}, for want of {}", alike[0].needs)
        });
        let unchecked = Some(unchecked.format("; ").to_string()).filter(|all| !all.is_empty());
        points.extend(unchecked.map(|all| {
            Point::new("Not checked", format::capital(&all) + ".").ranked(Rank::Background)
        }));
        points.extend(super::rates(&self.cluster));

        let heading = match self.resources.iter().any(|own| own.now.log_dir.is_some()) {
            true => "The fullest broker or volume, as a part of its limit",
            false => "The fullest broker, as a part of its limit",
        };
        let short = Section::of(heading, [Block::Table(self.table(false))]);
        let whole = Section::of(heading, [Block::Table(self.table(true))]);
        let note = "One bar for each broker, grouped by rack. The line marks its limit.";
        let charts = self.resources.iter().map(|resource| Block::Chart(self.chart(resource)));
        let charts = (medium == Medium::Page).then(|| {
            Section::of(
                "Each broker against its limit",
                [Block::Note(note.into())].into_iter().chain(charts),
            )
        });
        Document {
            title: "Capacity",
            subject: subject(&self.cluster),
            headline: self.headline(),
            points,
            sections: whole
                .map(|whole| whole.with_short(short))
                .into_iter()
                .chain(charts.flatten())
                .collect(),
        }
    }
}

impl CapacityReport {
    fn headline(&self) -> String {
        let grown = (self.growth.0 > 0.0).then(|| format!("{} growth", self.growth));
        let lost = match self.survive {
            Survive::None => None,
            Survive::Broker => Some("the loss of a broker".into()),
            Survive::Rack => Some(format!("the loss of a {}", self.cluster.domain())),
        };
        let asked = grown.into_iter().chain(lost).join(" and ");
        let asked = if asked.is_empty() { "today's load" } else { &asked };
        let has_room = self.resources.iter().all(|resource| resource.after_loss.share.0 <= 1.0);
        let stops_writes = |own: &Finding| matches!(own.kind(), Kind::RackLoss | Kind::BrokerLoss);
        let verdict = match has_room {
            true if self.findings.iter().any(stops_writes) => {
                format!("The brokers have room for {asked}, but some writes would stop.")
            }
            true => format!("The brokers have room for {asked}."),
            false => format!("As they are, the brokers have no room for {asked}."),
        };
        let skips_disk = self.unchecked.iter().any(|own| own.name == Limit::Disk);
        let caveats = skips_disk.then_some("Disk was NOT checked.").into_iter().chain(self.doubt);
        let verdict = [verdict.as_str()].into_iter().chain(caveats).join(" ");
        let Some(size) = &self.answer else { return verdict };
        let (added, removed) =
            (size.add.iter().map(|new| new.count).sum::<u64>(), size.remove.len());
        let answer = match (added, removed) {
            (0, 0) if size.plan.is_none() && size.proven => "None can go.".into(),
            (0, 0) if size.plan.is_none() => "None was found that can go.".into(),
            (0, 0) => "Rebalance; no new broker is needed.".into(),
            (0, _) if has_room => format!("{} can go.", count(removed, "broker")),
            (0, _) => format!("With a new plan, {} can even go.", count(removed, "broker")),
            _ => format!("Add {}.", count(added, "broker")),
        };
        format!("{verdict} {answer}")
    }

    fn first_to_run_out(&self) -> Option<Point> {
        let first = self.resources.iter().find(|own| Some(own.name) == self.runs_out_first)?;
        let without =
            first.worst_loss.as_ref().map_or(String::new(), |loss| format!(", without {loss}"));
        let when = match first.room_to_grow? {
            room if room.0 < 0.0 => "is past its limit at today's load".into(),
            room => format!("runs out first, at {} growth", whole_percent(room)),
        };
        Some(Point::new(
            "Tightest",
            format!("{} {when}{without}.", format::capital(first.name.label())),
        ))
    }

    /// Each case that differs from the one before it, with its name.
    fn cases<'a>(&self, resource: &'a ResourceUse) -> Vec<(String, &'a Use)> {
        let has_plan = self.answer.as_ref().is_some_and(|size| size.plan.is_some());
        let answer = self.answer.as_ref().zip(resource.with_answer.as_ref()).filter(|_| has_plan);
        let cases = [
            Some(("Now".into(), &resource.now)),
            (self.growth.0 > 0.0)
                .then(|| (format!("After {} growth", self.growth), &resource.after_growth)),
            (self.survive != Survive::None).then(|| {
                let and = if self.growth.0 > 0.0 { "And" } else { "After" };
                (format!("{and} the worst loss"), &resource.after_loss)
            }),
            answer
                .map(|(size, own)| (format!("Planned on {}", count(size.brokers, "broker")), own)),
        ];
        cases.into_iter().flatten().collect()
    }

    fn table(&self, has_amounts: bool) -> Table {
        let names =
            self.resources.iter().take(1).flat_map(|own| self.cases(own)).map(|case| case.0);
        let mut table = Table::new(1, ["Resource".into(), "Limit".into()].into_iter().chain(names));
        for resource in &self.resources {
            let cell = |(_, own): (String, &Use)| match has_amounts {
                true => {
                    format!("{} ({})", resource.name.format(own.value), format::share(own.share))
                }
                false => format::share(own.share),
            };
            let limits =
                resource.now.brokers.iter().map(|broker| broker.limit).minmax().into_option();
            let limits =
                limits.iter().flat_map(|&(min, max)| [min, max]).map(|l| resource.name.format(l));
            let start = [format::capital(resource.name.label()), limits.dedup().join("–")];
            table.rows.push(
                start.into_iter().chain(self.cases(resource).into_iter().map(cell)).collect(),
            );
        }
        table
    }

    fn chart(&self, resource: &ResourceUse) -> Chart {
        let (cases, limit) = (self.cases(resource), resource.name);
        let brokers = || cases.iter().flat_map(|case| &case.1.brokers);
        let top = brokers().map(|broker| broker.value.max(broker.limit)).max().unwrap_or(1);
        let strip = |(name, own): &(String, &Use)| Strip {
            name: name.clone(),
            range: format!("up to {} of the limit", format::share(own.share)),
            groups: bars::by_rack(own.brokers.iter().map(|broker| {
                let levels = [broker.value as f64, broker.limit as f64];
                let bar = bars::of_broker(broker.id, limit.format(broker.value), levels, top);
                (broker.rack.as_deref(), bar)
            })),
        };
        Chart {
            title: format::capital(limit.label()),
            top: limit.format(top),
            bars: cases.iter().map(|case| case.1.brokers.len()).max().unwrap_or(0),
            strips: cases.iter().map(strip).collect(),
        }
    }
}

fn answer_points(size: &Size) -> Vec<Point> {
    let mut points = Vec::new();
    if !size.add.is_empty() {
        let place = |new: &NewBrokers| {
            let rack = new.rack.as_ref().map_or(String::new(), |rack| format!(" in {rack}"));
            let pools = match new.pools.len() as u64 {
                0 => String::new(),
                n => format!(", in {} {}", verb(n, "pool", "pools"), new.pools.join(" and ")),
            };
            format!("{}{rack} (like broker {}{pools})", number(new.count), new.like)
        };
        points.push(Point::new("Add", text::list(size.add.iter().map(place)) + "."));
    }
    if !size.remove.is_empty() {
        points.push(Point::new("Remove", format::capital(&format::brokers(&size.remove)) + "."));
    }
    if let Some(plan) = &size.plan {
        points.push(Point::new("Plan", cost(plan)));
        // A terminal's report ends with the whole command.
        let flags = Point::new("Plan flags", plan.flags.join(" ")).ranked(Rank::Detail);
        points.extend((!plan.flags.is_empty()).then_some(flags));
    }
    let fewer = count(size.brokers - 1, "broker");
    points.push(match size.proven {
        true => Point::new("One fewer", format!("{fewer} would not do: {}.", size.one_fewer)),
        false => Point::caution(
            "One fewer",
            format!("It is unproven that {fewer} would not do: {}.", size.one_fewer),
        ),
    });
    points
}

fn cost(plan: &SizePlan) -> String {
    let copied = figures::with_bytes(count(plan.work.copies, "replica"), plan.work.bytes);
    let moved = format!("moves {} between log directories", count(plan.log_dir_moves, "replica"));
    let copies = match (plan.work.copies, plan.log_dir_moves) {
        (0, 0) => {
            format!("reorders {} and copies nothing", count(plan.work.partitions, "partition"))
        }
        (0, _) => moved,
        (_, 0) => format!("copies {copied}"),
        _ => format!("copies {copied} and {moved}"),
    };
    let time = match (plan.duration_seconds, plan.throttle_bytes_per_sec) {
        (Some(seconds), Some(rate)) => format!(" in about {} at {rate}", format::duration(seconds)),
        (None, _) if plan.work.bytes.is_some_and(|bytes| bytes.0 > 0) => {
            ", but at today's writes no safe throttle lets that end: run it when they are lower"
                .into()
        }
        _ => String::new(),
    };
    format!("It {copies}{time}.")
}

/// Rounded down, so that the room is never overstated.
fn whole_percent(part: Fraction) -> String {
    format!("{}%", number((part.0 * 100.0 + 1e-6) as u64))
}
