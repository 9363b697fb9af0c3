//! The words of `can-stop` and `restart-order`.

use std::fmt;

use itertools::Itertools;

use super::{subject, warnings};
use crate::{
    maintenance::stop::{Cause, Unknown},
    model::{
        cluster::BrokerId,
        units::{BytesPerSec, Fraction},
    },
    report::{
        CanStopReport, RestartOrderReport,
        format::{self, count, names, number, partitions_do, verb},
        maintenance::{Blocker, Load, Outages},
        render::{
            Report,
            document::{Block, Document, Medium, Point, Section, Table},
        },
    },
    text,
};

/// The groups that a summary lists.
const SUMMARY_GROUPS: usize = 12;

impl Report for CanStopReport {
    fn document(&self, _: Medium) -> Document {
        let who = match self.brokers.is_empty() {
            true => "the rack".into(),
            false => format::brokers(&self.brokers),
        };
        let outages = outages(&self.outages);
        let headline = match (self.safe, outages.is_empty()) {
            (true, true) => format!("Yes: {who} can stop."),
            (true, false) => {
                format!("Yes: {who} can stop, with an outage that waiting cannot avoid.")
            }
            (false, _) => format!("No: {who} cannot stop now."),
        };
        let blockers = self.blockers.iter().map(|own| Point::alert("Blocks", own.to_string()));
        let kept = self.partitions - self.outages.offline.count - self.outages.unwritable.count;
        let when = match self.held_seconds {
            Some(seconds) => format!("That has held for {}.", format::duration(seconds)),
            None => "That is by saved files: ask the live cluster before you stop anything.".into(),
        };
        let stay = partitions_do(kept, "stays", "stay");
        let kept = Point::good("Replicas", format!("{stay} writable without {who}. {when}"));
        Document {
            title: "Can the brokers stop?",
            subject: self.cluster.as_ref().map_or("The cluster is unknown.".into(), subject),
            headline,
            points: blockers
                .chain(outages)
                .chain(warnings(&self.warnings))
                .chain(self.safe.then_some(kept))
                .chain(load(&self.load).filter(|_| self.safe))
                .collect(),
            sections: Vec::new(),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (partitions, examples) =
            (count(self.partitions.count, "partition"), names(&self.partitions));
        let remedy = |lagging: &[BrokerId], noun: &str| match lagging {
            [] => format!("Stop fewer {noun}s at once; rackplan restart-order gives the groups."),
            [one] => format!("Wait until {noun} {one} has caught up, or bring it back."),
            _ => format!(
                "Wait until {noun}s {} have caught up, or bring them back.",
                text::list(lagging)
            ),
        };
        match &self.cause {
            Cause::Replicas { goes_offline, is_lost, lagging } => {
                let state = if *goes_offline { "offline" } else { "below min ISR" };
                let remedy = match is_lost {
                    true => "A replica is lost with its log directory; rackplan plan --repair replaces it.".into(),
                    false => remedy(lagging, "broker"),
                };
                write!(f, "{partitions} would be {state}: {examples}. {remedy}")
            }
            Cause::Quorum { left, needed, voters, lagging } => write!(
                f,
                "The controller quorum would have {left} of its {voters} voters, and needs {needed}. {}",
                remedy(lagging, "voter")
            ),
            Cause::Moving => write!(
                f,
                "{partitions} {} being reassigned, which a stop would stall: {examples}. Wait for \
                 that to end; rackplan status shows it.",
                verb(self.partitions.count, "is", "are")
            ),
            Cause::Overload(survivor) => write!(
                f,
                "Broker {} would have {} of network out, which is {} of its capacity. Stop fewer \
                 brokers at once, or wait for a quieter hour.",
                survivor.broker,
                BytesPerSec(survivor.egress),
                Fraction(survivor.utilisation())
            ),
            Cause::Unknown(Unknown::Partitions) => f.write_str(
                "Only part of the cluster was seen, and the rest may need these brokers. Give \
                 every topic, or a user with the Describe right on all of them.",
            ),
            Cause::Unknown(Unknown::InSyncReplicas) => {
                f.write_str("Nothing shows which replicas are in sync.")
            }
            Cause::Unknown(Unknown::MinIsr(topics)) => write!(
                f,
                "The min ISR of {} is unknown, and taken as 2 from RF 3, else 1: {}. \
                 --assume-min-isr gives it.",
                count(topics.len(), "topic"),
                text::list(topics)
            ),
            Cause::Unknown(Unknown::Voters) => {
                f.write_str("The controller quorum was NOT checked, since its voters are unknown.")
            }
            Cause::Unknown(Unknown::Unread(sentence)) => f.write_str(sentence),
        }
    }
}

fn outages(Outages { offline, unwritable, controller }: &Outages) -> Vec<Point> {
    let all = [
        (offline.count > 0).then(|| {
            let have = partitions_do(offline.count, "has", "have");
            format!("{have} one replica, so any restart takes them offline: {}.", names(offline))
        }),
        (unwritable.count > 0).then(|| {
            format!(
                "{} every replica for min ISR, so any restart stops acks=all writes: {}.",
                partitions_do(unwritable.count, "needs", "need"),
                names(unwritable)
            )
        }),
        controller.then(|| {
            "With fewer than three voters, no controller is active while one of them is stopped.".into()
        }),
    ];
    all.into_iter().flatten().map(|text| Point::alert("Outage", text)).collect()
}

fn load(Load { checked, busiest }: &Load) -> Option<Point> {
    if !checked {
        let text = "NOT checked: that takes read and write rates, and --bandwidth.";
        return Some(Point::new("Load", text));
    }
    let (busiest, utilisation) = ((*busiest)?, (*busiest)?.utilisation?);
    let text = format!(
        "Broker {} takes on load, up to {} of network out or {utilisation} of its capacity.",
        busiest.broker,
        BytesPerSec(busiest.value)
    );
    Some(match utilisation.0 > 1.0 {
        true => Point::alert("Load", text + " No order avoids that: wait for a quieter hour."),
        false => Point::new("Load", text),
    })
}

impl Report for RestartOrderReport {
    fn document(&self, medium: Medium) -> Document {
        let (groups, brokers) =
            (self.groups.len() as u64, self.groups.iter().map(Vec::len).sum::<usize>());
        let proof = match (groups == self.bound, self.split_for_load) {
            (true, _) => "No order has fewer.".into(),
            (false, true) => {
                format!("But for the survivors' load, {} might do.", number(self.bound))
            }
            (false, false) => format!("No order has fewer than {}.", number(self.bound)),
        };
        let not_ready = self.not_ready.clone().if_any().map(|all| {
            let state = format::partitions_are(&all, "moving, or short of in-sync replicas");
            Point::alert(
                "Not yet",
                state + " can-stop says no to their brokers until that is over.",
            )
        });
        let controller = self.active_controller.map(|id| {
            let text = match self.groups.iter().flatten().contains(&id) {
                true => format!("Broker {id} is the active controller, so it is last."),
                false => format!(
                    "Node {id} is the active controller. Restart it after the other controllers."
                ),
            };
            Point::new("Controller", text)
        });
        let section = |rows| Section::of("Groups, in order", [Block::Table(self.table(rows))]);
        let whole = section(medium.rows()).map(|whole| whole.with_short(section(SUMMARY_GROUPS)));
        Document {
            title: "Restart order",
            subject: subject(&self.cluster),
            headline: format!(
                "Restart {} in {}. {proof}",
                count(brokers, "broker"),
                count(groups, "group")
            ),
            points: not_ready
                .into_iter()
                .chain(outages(&self.outages))
                .chain(warnings(&self.warnings))
                .chain(self.forced_by())
                .chain(controller)
                .chain(load(&self.load))
                .collect(),
            sections: whole.into_iter().collect(),
        }
    }
}

impl RestartOrderReport {
    fn forced_by(&self) -> Option<Point> {
        let (all, rack) = (self.forcing.clone().if_any()?, self.cluster.domain());
        let remedy = match all.count - self.mendable {
            0 => "A plan can spread them.".into(),
            _ if self.mendable == 0 => {
                format!("No plan can spread them better without another {rack}, or other rules.")
            }
            _ => format!("A plan can spread {} of them.", number(self.mendable)),
        };
        let text = format!(
            "{} too many replicas in one {rack} for it to stop as a whole: {}. {remedy}",
            partitions_do(all.count, "has", "have"),
            names(&all)
        );
        Some(Point::caution("Forced by", text))
    }

    fn table(&self, max_rows: usize) -> Table {
        let row = |(at, group): (usize, &Vec<BrokerId>)| {
            let racks = self.cluster.racks.iter();
            let racks = racks.filter(|rack| rack.brokers.iter().any(|id| group.contains(id)));
            vec![number(at as u64 + 1), text::list(group), text::list(racks.map(|rack| &rack.name))]
        };
        let mut table = Table::new(3, ["Group", "Brokers", "Racks"]);
        table.fill(
            self.groups.iter().enumerate().map(row),
            max_rows,
            (self.groups.len() as u64, "group"),
        );
        if table.rest.is_some() || self.groups.iter().any(|group| group.len() > 10) {
            let rest = table.rest.map_or(String::new(), |rest| rest + " ");
            table.rest = Some(rest + "--format groups prints them whole.");
        }
        table.without_empty_columns()
    }
}
