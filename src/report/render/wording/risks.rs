//! The message of each risk that a report finds in a plan.

use std::fmt;

use itertools::Itertools;

use crate::{
    model::{goal::Goal, units::BytesPerSec},
    report::{
        format::{self, all_names, brokers, count, names, number, place, share, verb},
        plan_risk::{DiskUnknown, Overload, PlanRisk},
    },
    rollout::MAX_COORDINATORS,
    text::list,
};

impl fmt::Display for PlanRisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&message(self))
    }
}

fn message(risk: &PlanRisk) -> String {
    use PlanRisk::*;
    match risk {
        WorseRackLoss { domain, before, after, others } => {
            let also = format!(" It gets worse too for {}.", list(others));
            format!(
                "Losing {} would leave {} writable and {} offline; today it leaves {} and {}.{}",
                place(domain.name(), &after.name),
                count(after.leaves.writable, "partition"),
                number(after.leaves.offline as u64),
                number(before.writable as u64),
                number(before.offline as u64),
                if others.is_empty() { "" } else { &also }
            )
        }
        LostCoverage { all, emptied, full, limit } => {
            let [emptied, full] =
                [emptied, full].map(|racks| list(racks.iter().map(|label| place("rack", label))));
            let lose = format::partitions_do(all.count, "loses", "lose");
            let mut text = format!("{lose} rack coverage: {}.", names(all));
            if !emptied.is_empty() {
                text += &format!(
                    " No running broker stays in {emptied}; adding one there would avoid this."
                );
            }
            if !full.is_empty() {
                text += &format!(
                    " The brokers in {full} have no room under the fill limit of {limit}; add a \
                     broker or disk space there, or raise --max-disk-fill."
                );
            }
            text
        }
        LoweredRf(all) | RaisedRf(all) => {
            let goes = if matches!(risk, RaisedRf(_)) { "rises" } else { "falls" };
            let partitions = count(all.count, "partition");
            format!("The replication factor {goes} for {partitions}: {}.", names(all))
        }
        OverloadedSurvivor(overload) => overload.to_string(),
        OverloadedBrokers { goal, loads, is_raised, is_weighted } => {
            let (n, what) = (loads.len() as u64, format::load_name(*goal));
            let each = list(loads.iter().map(|&(id, load)| match goal {
                Goal::Load(_) => format!("{id} ({})", format::amount(*goal, load)),
                _ => format!("{id} ({} {what})", number(load)),
            }));
            let (one, many) = if *is_raised { ("ends up", "end up") } else { ("stays", "stay") };
            let (noun, end) = (verb(n, "Broker", "Brokers"), verb(n, one, many));
            let size = if *is_weighted { " for a broker of that size" } else { "" };
            format!("{noun} {each} {end} with over twice the mean {what}{size}.")
        }
        UncheckedDisks { receivers, without_size } => {
            let guessed = without_size.iter().map(|all| {
                format!(
                    "The size of {} to be copied is a guess: {}. Plan again with the whole output of \
                     kafka-log-dirs --describe, or leave them out with --exclude-topics.",
                    count(all.count, "partition"),
                    all_names(all)
                )
            });
            let causes = receivers.iter().map(|(unknown, ids)| unchecked(*unknown, &brokers(ids)));
            causes.chain(guessed).join(" ")
        }
        UnchosenLogDirs(ids) => format!(
            "On {}, Kafka will choose the log directory of new replicas, whatever its free space. A \
             plan can name one only for a running broker whose directories it has read, and for a \
             topic whose name has under 210 characters.",
            brokers(ids)
        ),
        UnknownMinIsr { topics, rf } => format!(
            "min.insync.replicas is unknown for {}. If it is above {rf}, acks=all writes will fail or be \
             less safe than it says. Plan from the live cluster, or check it and give --assume-min-isr.",
            list(topics)
        ),
        UnlistedMoves(all) => format!(
            "The plan changes partitions that may be in a move which the input does not show, and would \
             then keep both their old and their new replicas: {}. Plan again once they are in sync; \
             kafka-reassign-partitions --list shows whether they are moving.",
            all_names(all)
        ),
        CoordinatorsAtOnce(moved) => format!(
            "Run in one go, it moves {} of consumer groups or transactions together, and their clients \
             all pause. Split it into files of {MAX_COORDINATORS} coordinators, as the batches of a \
             bundle are.",
            count(*moved, "coordinator")
        ),
    }
}

fn unchecked(unknown: DiskUnknown, brokers: &str) -> String {
    match unknown {
        DiskUnknown::PartitionSizes => format!(
            "Without partition sizes, the copies may overfill {brokers}. Plan with --bootstrap-server, \
             or add the output of kafka-log-dirs --describe and give --capacity."
        ),
        DiskUnknown::LogDirs => format!(
            "The disks of {brokers} were not read, so the copies may overfill them. Plan again once \
             kafka-log-dirs --describe shows them, or give --exclude-broker."
        ),
        DiskUnknown::Capacity => format!(
            "The disk size of {brokers} is unknown, so the copies may not fit. Give --capacity."
        ),
        DiskUnknown::VolumeSizes => format!(
            "The volumes of {brokers} are only taken to be of equal size, so the copies may overfill \
             a smaller one. Give --log-dir-capacity."
        ),
        DiskUnknown::FreeSpace => format!(
            "Some partitions on {brokers} are of unknown size, so the free space there is a guess. \
             Plan again with the output of kafka-log-dirs --describe, without --topic-list."
        ),
    }
}

impl fmt::Display for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Losing {} leaves broker {} with {} of {}, which is {} of its capacity. rackplan \
             capacity says how many brokers would do.",
            place(self.domain.name(), &self.lost),
            self.busiest.broker,
            BytesPerSec(self.busiest.value),
            self.resource.row().label,
            share(self.utilisation),
        )
    }
}
