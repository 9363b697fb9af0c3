//! What pools and log directories add to a plan of the same cluster without them.

use std::fs;

use anyhow::Result;

use crate::{
    Bench, SHAPE_BROKERS,
    cluster::{Cluster, Known, Shape},
    measure, megabytes, number, print_header, seconds,
};

impl Bench {
    pub fn placement(&self, partitions: usize) -> Result<()> {
        print_header("Partitions|With|Time|Without|× the time|Peak memory|Without|Goals proven");
        let usual = Shape::usual(partitions, SHAPE_BROKERS);
        let sized = Shape { known: Known::Sizes, ..usual.clone() };
        let cluster = Cluster::generate(&usual, self.seed);
        cluster.write_json(&self.path("cluster.json"))?;
        fs::write(self.path("policy.toml"), cluster.twenty_pools())?;
        Cluster::generate(&sized, self.seed).write_json(&self.path("sized.json"))?;
        Cluster::generate(&Shape { log_dirs: 12, ..sized }, self.seed)
            .write_json(&self.path("dirs.json"))?;

        let rows: [(_, _, &[&str]); 2] = [
            ("20 pools", "cluster.json", &["cluster.json", "--policy", "policy.toml"]),
            ("12 log directories", "sized.json", &["dirs.json"]),
        ];
        for (name, plain, input) in rows {
            let ([without, with], ratio) =
                measure::pair(self.runs, || self.plan_once(&[plain]), || self.plan_once(input))?;
            let times = [with.seconds, without.seconds].map(seconds).join(" | ");
            let memory = [with.peak_bytes, without.peak_bytes].map(megabytes).join(" | ");
            let (size, proven) = (number(partitions), self.proven()?);
            println!("| {size} | {name} | {times} | {ratio:.2} | {memory} | {proven} |");
        }
        println!();
        Ok(())
    }
}
