//! `restart-order` beside `check`.

use std::{ffi::OsStr, fs};

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use crate::{
    Bench,
    cluster::{Cluster, Shape},
    measure, number, print_header, seconds,
};

const BROKERS: usize = 300;

impl Bench {
    pub fn restart(&self, partitions: usize) -> Result<()> {
        print_header("Partitions|Cluster|`restart-order`|× one `check`|Groups|Bound");
        let today = Cluster::generate(&Shape::usual(partitions, BROKERS), self.seed);
        today.write_json(&self.path("cluster.json"))?;
        self.plan_once(&["cluster.json"])?;
        let planned = today.after(&self.path("bundle/reassignment.json"))?;
        planned.write_json(&self.path("planned.json"))?;
        let run = |line: String| {
            let words = line.split(' ').chain(["--format=json"]).map(OsStr::new);
            self.once(&[self.rackplan.as_os_str()].into_iter().chain(words).collect_vec())
        };
        for (name, input) in [
            ("Well spread", "planned.json"),
            ("Well spread, min ISR 1", "planned.json --assume-min-isr=1"),
            ("With rack violations", "cluster.json"),
        ] {
            let [check, order] =
                ["check", "restart-order"].map(|command| move || run(format!("{command} {input}")));
            let ([_, order], ratio) = measure::pair(self.runs, check, order)?;
            let report: Value = serde_json::from_slice(&fs::read(self.path("stdout"))?)?;
            let groups = report["groups"].as_array().map_or(0, Vec::len);
            let (size, time, bound) =
                (number(partitions), seconds(order.seconds), &report["bound"]);
            println!("| {size} | {name} | {time} | {ratio:.1} | {groups} | {bound} |");
        }
        println!();
        Ok(())
    }
}
