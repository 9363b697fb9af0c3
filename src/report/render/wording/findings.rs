//! The message of each finding: the cause, then a next step where there is one.

use std::fmt;

use itertools::Itertools;

use crate::{
    model::{cluster::BrokerId, filling::Filling, goal::Goal},
    report::{
        finding::{
            Breach, Cure, DiskCause, DiskUse, Durability, Fault, Finding, Moment, TopicLoad,
        },
        format::{self, amount, brokers, capital, count, names, number, place, share, verb},
        stats::Availability,
    },
    text::list,
};

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&message(self))
    }
}

fn message(finding: &Finding) -> String {
    use Finding::*;
    match finding {
        BrokersDown { ids, racks_down, is_rack_unknown } => {
            let racks = match list(racks_down.iter().map(|rack| place("rack", rack))) {
                racks if !racks.is_empty() => format!(" No broker is running in {racks}."),
                _ if *is_rack_unknown => {
                    " A down broker's rack is unknown (see --racks), so a whole rack may be down."
                        .into()
                }
                _ => String::new(),
            };
            let (they_are, ids_typed) =
                (verb(ids.len() as u64, "it is", "they are"), ids.iter().join(","));
            let remedy = match racks_down.is_empty() {
                true => format!(
                    "If {they_are} not coming back, run rackplan plan --remove-broker {ids_typed}"
                ),
                // Copying a whole rack's data would load the survivors when they can least bear it.
                false => format!(
                    "Bring it back. If it is gone for good, add brokers in its place, and then run \
                     rackplan plan --remove-broker {ids_typed}"
                ),
            };
            format!("{} down or fenced.{racks} {remedy}", brokers_do(ids, "is", "are"))
        }
        FailedLogDirs { dirs, lost } => {
            let noun = verb(dirs.len() as u64, "A log directory has", "Log directories have");
            let dirs = list(dirs.iter().map(|(id, path)| format!("{id}:{path}")));
            let lost = (lost.count > 0).then(|| {
                format!(
                    " {} lost a replica, which will not catch up: {}. Run rackplan plan --repair",
                    count(lost.count, "partition"),
                    format::all_names(lost)
                )
            });
            format!("{noun} failed: {dirs}.{}", lost.unwrap_or_default())
        }
        Offline(all) => format::partitions_are(all, "offline"),
        UnderReplicated { all, below_min_isr, with_one_copy, is_assumed } => {
            let worst = match (*below_min_isr, *with_one_copy) {
                (0, 0) => String::new(),
                (0, n) => format!(" Down to one in-sync copy: {}.", number(n)),
                (n, _) => format!(" Below {}: {}.", min_isr(*is_assumed), number(n)),
            };
            format::partitions_are(all, "under-replicated") + &worst
        }
        OverfullDisks { disks, limit, moment, cause } => {
            let at = if disks[0].log_dir.is_some() { "in" } else { "on" };
            let above = format!("above {limit} {at} {}", disk_list(disks));
            match moment {
                Moment::Now | Moment::UntilMovesEnd => {
                    let until = match moment {
                        Moment::Now => "",
                        _ => " until the moves under way have ended",
                    };
                    let cause = cause.iter().map(|cause| disk_cause(disks, cause));
                    [format!("Disk use is {above}{until}.")].into_iter().chain(cause).join(" ")
                }
                Moment::AfterPlan => format!("Disk use ends {above}."),
                Moment::DuringPlan => format!(
                    "Run in one go, it takes disk use {above}, because old replicas stay until the \
                     new ones are whole."
                ),
            }
        }
        FillingDisks(disks) => {
            let (broker, Filling { seconds, topic, .. }) = &disks[0];
            let others = disks[1..].iter().map(|disk| disk.0).collect_vec();
            let others = match others[..] {
                [] => String::new(),
                _ => format!(" Within a day, so will {}.", brokers(&others)),
            };
            format!(
                "At today's writes, broker {broker} will be full in about {}, mostly from {topic}.{others} \
                 Lower that topic's retention, or add disk space.",
                format::duration(*seconds)
            )
        }
        OversizedPartition { partition, resource, load, share } => format!(
            "{partition} alone has {} of {}, and a broker's fair share is {}, so moving it only moves \
             the hot spot. Give its topic more partitions{}.",
            resource.row().unit.format(*load),
            resource.row().label,
            resource.row().unit.format(*share),
            if resource.row().unit.is_rate() {
                ", or keys that spread better"
            } else {
                " or a lower retention"
            }
        ),
        MixedRf { topic, usual, all } => format!(
            "{} another RF than the {usual} of the rest of the topic: {}. To mend that, run rackplan plan \
             --topics='{}' --replication-factor {usual}",
            format::partitions_do(all.count, "has", "have"),
            names(all),
            topic.replace('.', r"\.")
        ),
        UnevenLogDirs(all) => format!("A broker's disks are unevenly filled: {}.", disk_list(all)),
        BrokenRule { rule, breach, all } => {
            let pool = rule.pool.as_deref().unwrap_or_default();
            let (racks, rf) = (rule.leader_racks.join(" and "), rule.replication_factor);
            let what = match breach {
                Breach::Pool => format!("a replica outside pool {pool}"),
                Breach::LeaderRacks => format!("the preferred leader outside {racks}"),
                Breach::Rf => format!("an RF other than {}", rf.unwrap_or_default()),
            };
            let have = format::partitions_do(all.count, "has", "have");
            format!("{have} {what}, against {rule}: {}.", names(all))
        }
        AboveReplicaCap { cap, replicas } => format!(
            "{} more than the policy's {}: {}.",
            brokers_do(&replicas.iter().map(|own| own.0).collect_vec(), "has", "have"),
            count(*cap, "replica"),
            list(replicas.iter().map(|own| number(own.1)))
        ),
        MissingLabels(ids) => format!(
            "{} no rack, though others do, so the rack figures are incomplete. Set broker.rack, or \
             supply it with --racks.",
            brokers_do(ids, "has", "have")
        ),
        AlikeLabels(groups) => format!(
            "Some labels differ only in case or spacing, and count as different racks: {}.",
            quoted(groups)
        ),
        CompositeLabels(groups) => format!(
            "Some labels seem to share a zone, but Kafka treats them as unrelated racks and may \
             put all of a partition's replicas there: {}. --zone-pattern spreads over zones.",
            quoted(groups)
        ),
        BadlySpread(all) => {
            let partitions = count(all.count, "partition");
            format!("{partitions} could be spread better over the racks: {}.", names(all))
        }
        RackLoss { domain, worst, others, partitions, is_assumed } => {
            let lost = place(domain.name(), &worst.name);
            let text = format!(
                "Losing {lost} leaves {}.",
                effects(worst.leaves, *partitions, *is_assumed)
            );
            match list(others.iter().map(|name| place(domain.name(), name))).as_str() {
                "" => text,
                others => format!("{text} Some writes also stop without {others}."),
            }
        }
        BrokerLoss { id, stopped } => {
            let partitions = count(*stopped, "partition");
            format!("Losing broker {id} leaves {partitions} offline or below min ISR.")
        }
        QuorumLoss { domain, lost, left, voters } => format!(
            "Losing {} leaves {left} of the controller quorum's {}, so no new leader could be elected.",
            place(domain.name(), lost),
            count(*voters, "voter"),
        ),
        OverloadedSurvivor(overload) => overload.to_string(),
        AwaitingElection(all) => format!(
            "{} A preferred leader election mends that, and every plan includes one.",
            format::partitions_are(all, "not led by the preferred leader, though it is in sync")
        ),
        &Skew { goal, broker, load, skew, is_above, opposite, ref topics } => {
            let is_small_count = !matches!(goal, Goal::Load(_)) && load.fair_share < 100.0;
            let fair = match is_small_count {
                true => load.fair_share.to_string(),
                false => amount(goal, load.fair_share.round() as u64),
            };
            let topics = heaviest(" Its heaviest topics", goal, topics);
            let opposite = opposite.map(|(id, value)| (id, amount(goal, value)));
            let (side, rest) = match (is_above, opposite) {
                (true, Some((id, value))) => {
                    ("above", format!("{topics} Broker {id} has only {value}."))
                }
                (false, Some((id, value))) => {
                    ("below", format!(" Broker {id} has the most, {value}.{topics}"))
                }
                (_, None) => (if is_above { "above" } else { "below" }, topics),
            };
            format!(
                "Uneven {}: broker {broker} has {}, which is {} {side} its fair share of {fair}.{rest}",
                if goal == Goal::Leaders { "preferred leaders" } else { format::load_name(goal) },
                amount(goal, load.value),
                share(skew),
            )
        }
        OverLimit { name, broker, log_dir, value, limit, growth, loss, .. } => {
            let who = match log_dir {
                Some(path) => format!("Log directory {broker}:{path}"),
                None => format!("Broker {broker}"),
            };
            let growth = growth.iter().map(|growth| format!("{growth} growth"));
            let loss = loss.iter().map(|loss| format!("the loss of {loss}"));
            let events = growth.chain(loss).join(" and ");
            let when = if events.is_empty() { "now".into() } else { format!("after {events}") };
            let (value, limit) = (name.format(*value), name.format(*limit));
            format!("{who} is over its limit on {} {when}: {value} of {limit}.", name.label())
        }
        InPlan(fault, all) => format!("{}: {}.", fault_text(*fault), format::all_names(all)),
        StillRegistered(id) => format!(
            "Broker {id} is stopped and has no replica in the input. If it is retired, run \
             kafka-cluster.sh unregister --bootstrap-server HOST:PORT --id {id}"
        ),
        NoRacks => {
            "No broker has a known rack, so replicas cannot be kept in different racks. Set \
                    broker.rack, or describe the racks with --racks."
                .into()
        }
        TooFewReplicas(durability, all) => format!(
            "At RF {} and {}, acks=all writes to {} ({}) cannot survive the loss of one replica. \
             That takes RF {}.",
            durability.rf,
            setting(*durability),
            count(all.count, "partition"),
            names(all),
            durability.min_isr + 1
        ),
        &TooFewRacks { domain, racks, durability, partitions, together, cure } => {
            let rack = domain.name();
            let cure = match cure {
                Cure::Brokers(n) => format!("{} in the smallest {rack}s", count(n, "more broker")),
                Cure::Racks(1) if racks == 1 => format!("A second {rack}"),
                Cure::Racks(1) if racks == 2 => format!("A third {rack}"),
                Cure::Racks(n) => count(n, &format!("more {rack}")),
            };
            format!(
                "With {}, {} must keep {together} of {} replicas in one {rack}, and at {} losing it \
                 stops {} acks=all writes. {cure} would fix that.",
                count(racks, rack),
                count(partitions, "partition"),
                durability.rf,
                setting(durability),
                verb(partitions, "its", "their"),
            )
        }
        UnevenRacks { domain, lacking } => format!(
            "The {0}s differ in size, so load cannot be even over both {0}s and brokers. To make \
             them equal, add {1}.",
            domain.name(),
            list(lacking.iter().map(|(name, n)| format!("{} to {name}", count(*n, "broker"))))
        ),
        Risk(risk) => risk.message.clone(),
        NoSafeOrder(cause) => capital(cause),
        NoSize(cause) | LeftOverThrottles(cause) => cause.clone(),
    }
}

/// `LEAD: orders 3.1 TB (40%), clicks 1.0 TB (12%).`, or nothing without topics.
fn heaviest(lead: &str, goal: Goal, topics: &[TopicLoad]) -> String {
    let each = |own: &TopicLoad| {
        format!("{} {} ({})", own.topic, amount(goal, own.amount), share(own.share))
    };
    if topics.is_empty() {
        String::new()
    } else {
        format!("{lead}: {}.", list(topics.iter().map(each)))
    }
}

/// What fills the fullest of the `disks`, how long it has left, and the remedy.
fn disk_cause(disks: &[DiskUse], cause: &DiskCause) -> String {
    let lead = if disks.len() > 1 { "Largest on the fullest" } else { "Largest there" };
    let time = cause.filling.as_ref().map(|Filling { seconds, is_worst_case, topic }| {
        let time = format::duration(*seconds);
        let unless = if *is_worst_case { ", unless retention frees space first" } else { "" };
        format!("At today's writes it is full in about {time}{unless}; {topic} grows fastest.")
    });
    let no_move = (!cause.has_room_elsewhere).then(|| {
        "Moving replicas cannot mend that, since the brokers that could take them are too full. Lower \
         a topic's retention, or add disks or brokers."
            .to_owned()
    });
    let topics = Some(heaviest(lead, Goal::DISK, &cause.topics)).filter(|text| !text.is_empty());
    [topics, time, no_move].into_iter().flatten().join(" ")
}

/// `Broker 1 is`, `Brokers 1, 2 are`.
fn brokers_do(ids: &[BrokerId], one: &'static str, many: &'static str) -> String {
    format!("{} {}", capital(&brokers(ids)), verb(ids.len() as u64, one, many))
}

fn min_isr(is_assumed: bool) -> &'static str {
    if is_assumed { "the assumed min ISR" } else { "min ISR" }
}

fn setting(Durability { min_isr, is_assumed, .. }: Durability) -> String {
    format!("{} min ISR of {min_isr}", if is_assumed { "an assumed" } else { "a" })
}

fn quoted(groups: &[Vec<String>]) -> String {
    groups.iter().take(3).map(|labels| list(labels.iter().map(|l| format!("\"{l}\"")))).join("; ")
}

/// `brokers 3 (91%), 4 (88%)`, or `log directory 3:/a (91%)`.
fn disk_list(disks: &[DiskUse]) -> String {
    let noun = match disks[0].log_dir {
        Some(_) => verb(disks.len() as u64, "log directory", "log directories"),
        None => verb(disks.len() as u64, "broker", "brokers"),
    };
    let each = disks.iter().map(|DiskUse { broker, log_dir, bytes, fill }| {
        let path = log_dir.as_ref().map_or(String::new(), |path| format!(":{path}"));
        format!("{broker}{path} ({})", fill.map_or(bytes.to_string(), |fill| fill.to_string()))
    });
    format!("{noun} {}", list(each))
}

/// What a loss does to the partitions.
fn effects(left: Availability, all: i64, is_assumed: bool) -> String {
    let some = |n| if n == all { "every partition".into() } else { count(n, "partition") };
    let offline = (left.offline > 0).then(|| format!("{} offline", some(left.offline)));
    let below = (left.below_min_isr > 0).then(|| {
        let is_single = left.below_min_isr == left.one_copy && left.writable == 0;
        let copies = if is_single { "with one copy, " } else { "" };
        let (partitions, min_isr) = (some(left.below_min_isr), min_isr(is_assumed));
        format!("{partitions} {copies}below {min_isr}, so acks=all writes stop")
    });
    offline.into_iter().chain(below).join(" and ")
}

fn fault_text(fault: Fault) -> &'static str {
    match fault {
        Fault::NoLiveCopy => "No live copy exists to copy from, so these moves would never end",
        Fault::NamesDownBroker => {
            "kafka-reassign-partitions refuses the whole file, because these lists name a broker \
             that is down. Kafka's API takes them, since they change only the order"
        }
        Fault::AlreadyMoving => {
            "These are being reassigned already, and a new target can stall the move for good. Let \
             it end or cancel it first"
        }
        Fault::Frozen => "The policy freezes these partitions' topics",
        Fault::Constrained => {
            "These have observers or placement constraints, which a plain replica list breaks"
        }
        Fault::NotEmptied => "These keep a replica on a broker that is to be emptied",
        Fault::NotDemoted => "These keep their preferred leader on a demoted broker",
    }
}
