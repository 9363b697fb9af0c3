//! `capacity` and `--shrink`, each beside one plan, and the part of `check` that failover figures take.

use std::{ffi::OsStr, fs, process::Command, time::Instant};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;

use crate::{
    Bench, SHAPE_BROKERS, SIZES,
    cluster::{Cluster, Shape},
    measure, number, print_header, seconds,
};

impl Bench {
    /// The cluster has just been expanded, so limits are set from its plan's busiest broker.
    pub fn sizing(&self, largest: usize) -> Result<()> {
        print_header("Partitions|Shape|Command|Time|× one plan|Answer");
        let sizes = SIZES.into_iter().filter(|size| size.0 <= largest.min(100_000));
        let usual = sizes.map(|(partitions, brokers)| ("Usual", Shape::usual(partitions, brokers)));
        let hard = [10_000, 100_000].into_iter().filter(|&size| size <= largest).flat_map(|size| {
            let usual = Shape::usual(size, SHAPE_BROKERS);
            [("50 racks", Shape { racks: 50, ..usual.clone() }), ("500 rules", usual)]
        });
        for (kind, shape) in usual.chain(hard) {
            let (partitions, brokers) = (shape.partitions, shape.brokers);
            let today = Cluster::generate(&shape.loaded(), self.seed);
            today.write_json(&self.path("cluster.json"))?;
            let policy =
                if kind == "500 rules" { many_rules(brokers) } else { "version = 1".into() };
            fs::write(self.path("policy.toml"), policy)?;
            let plan = || self.plan_once(&["cluster.json", "--policy", "policy.toml"]);
            let size = format!("{} | {kind}", number(partitions));
            let time = seconds(measure::median(self.runs, plan)?.seconds);
            println!("| {size} | `plan` | {time} | 1.0 | |");
            let report: Value =
                serde_json::from_slice(&fs::read(self.path("bundle/report.json"))?)?;
            let most = |load: &str| report["after"][load]["most"].as_u64().unwrap_or(0);
            let (disk, network) = (most("disk"), most("egress").max(most("ingress")));
            today
                .after(&self.path("bundle/reassignment.json"))?
                .write_json(&self.path("planned.json"))?;

            let limits = |disks: f64, networks: f64| {
                let [disk, network] =
                    [disk as f64 * disks, network as f64 * networks].map(|n| n as u64);
                format!("capacity --capacity {disk} --bandwidth {network}")
            };
            let rows = [
                ("`plan --shrink 3`", "plan --shrink 3".to_owned()),
                ("`capacity`, disks short", limits(1.2, 4.0) + " --growth 30%"),
                ("`capacity`, networks short", limits(4.0, 1.2) + " --growth 30%"),
                ("`capacity`, brokers to spare", limits(2.0, 2.0)),
            ];
            for (name, command) in rows {
                let words = command
                    .split(' ')
                    .chain(["planned.json", "--policy=policy.toml", "--format=json"])
                    .map(OsStr::new);
                let command = [self.rackplan.as_os_str()].into_iter().chain(words).collect_vec();
                let ([_, run], ratio) = measure::pair(self.runs, plan, || self.once(&command))?;
                let answer =
                    answer(&serde_json::from_slice(&fs::read(self.path("stdout"))?)?, brokers);
                let time = seconds(run.seconds);
                println!("| {size} | {name} | {time} | {ratio:.1} | {answer} |");
            }
        }
        println!();
        self.failover_figures(largest)
    }

    /// The figures have a thread of their own, so they add this much only where no core is free.
    fn failover_figures(&self, partitions: usize) -> Result<()> {
        print_header("Partitions|Input|`check`|Its failover figures|They add at most");
        let usual = Shape::usual(partitions, SHAPE_BROKERS);
        for (name, shape) in [("Lists alone", usual.clone()), ("Sizes and rates", usual.loaded())] {
            Cluster::generate(&shape, self.seed).write_json(&self.path("cluster.json"))?;
            let mut check = Command::new(&self.rackplan);
            check
                .arg("check")
                .arg(self.path("cluster.json"))
                .env("RUST_LOG", "rackplan::report=debug");
            let began = Instant::now();
            let log = String::from_utf8(check.output()?.stderr)?;
            let whole = began.elapsed().as_secs_f64();
            let logged = log.lines().find_map(|line| line.split_once("failover_seconds="));
            let own: f64 = logged.context("check did not log its failover figures")?.1.parse()?;
            let (size, share) = (number(partitions), 100.0 * own / (whole - own));
            println!("| {size} | {name} | {} | {} | {share:.0}% |", seconds(whole), seconds(own));
        }
        println!();
        Ok(())
    }
}

/// A rule for each of the first 500 topics, over ten overlapping pools of half of the brokers.
fn many_rules(brokers: usize) -> String {
    let first = |at: usize| at * brokers / 18;
    let pool = |at: usize| format!("p{at} = ['{}-{}']\n", first(at), first(at) + brokers / 2 - 1);
    let rule = |at: usize| format!("[[topics]]\nmatch = 'topic-{at}$'\npool = 'p{}'\n", at % 10);
    format!("[pools]\n{}{}", (0..10).map(pool).join(""), (0..500).map(rule).join(""))
}

fn answer(report: &Value, brokers: usize) -> String {
    let answer = &report["answer"];
    match answer["proven"].as_bool() {
        Some(proven) => {
            let proof = if proven { "proven" } else { "unproven" };
            format!("{brokers} → {} brokers, {proof}", answer["brokers"])
        }
        None => {
            format!("{:.1} TB to copy", report["changes"]["bytes"].as_f64().unwrap_or(0.0) / 1e12)
        }
    }
}
