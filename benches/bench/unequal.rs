//! What `piles` and `traffic` add to a plan where half of the brokers are twice as large.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use crate::{
    Bench,
    cluster::{Cluster, Shape},
    number, print_header,
};

const LEAN: &str = "racks,fill,leaders,disk,replicas,ingress,egress,messages";

impl Bench {
    /// The cluster starts even, as if its brokers were all alike.
    pub fn unequal(&self, largest: usize) -> Result<()> {
        print_header("Partitions|Twice as large|Copies|Without|Leader changes|Without");
        let partitions = largest.min(5_000);
        let today = Cluster::generate(&Shape::usual(partitions, 18).loaded(), self.seed);
        today.write_json(&self.path("cluster.json"))?;
        self.plan_once(&["cluster.json"])?;
        let even = today.after(&self.path("bundle/reassignment.json"))?;
        let cases: [(&str, &[&str]); 2] = [
            ("Disks", &["capacity_bytes"]),
            ("Disks and networks", &["capacity_bytes", "network_bytes_per_sec"]),
        ];
        for (name, fields) in cases {
            let mut cluster = serde_json::to_value(&even)?;
            for (id, broker) in cluster["brokers"].as_array_mut().into_iter().flatten().enumerate()
            {
                let size = Value::from((1 + id % 2) << 46);
                fields.iter().for_each(|&field| broker[field] = size.clone());
            }
            fs::write(self.path("cluster.json"), cluster.to_string())?;
            let changes = |flags: &[&str]| -> Result<_> {
                self.plan_once(&[&["cluster.json"], flags].concat())?;
                let figures = even.after(&self.path("bundle/reassignment.json"))?.figures(&even);
                Ok([figures.moves, figures.leader_changes].map(number))
            };
            let ([copies, leaders], lean) = (changes(&[])?, changes(&["--goals", LEAN])?);
            let size = number(partitions);
            println!("| {size} | {name} | {copies} | {} | {leaders} | {} |", lean[0], lean[1]);
        }
        println!();
        Ok(())
    }
}
