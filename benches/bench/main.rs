//! Times rackplan's commands, and Kafka's `--generate` beside them, and prints Markdown tables.
//! `docs/internals/benchmarks.md` has the method. `RACKPLAN` names another binary to measure.

mod cluster;
mod history;
mod load;
mod measure;
mod placement;
mod restart;
mod serve;
mod sizing;
mod unequal;

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use cluster::{Cluster, Known, Shape};
use measure::Measured;

/// Partitions and brokers.
const SIZES: [(usize, usize); 3] = [(5_000, 12), (100_000, 60), (1_000_000, 240)];
const SHAPE_BROKERS: usize = 120;

/// Prints only the parse, without the interpreter's start or the reading of the file. The garbage
/// collector would double it.
const PYTHON: &str = "import gc, json, time; gc.disable(); text = open('cluster.json').read(); \
    began = time.perf_counter(); kept = json.loads(text); print(time.perf_counter() - began)";

#[derive(Parser)]
struct Args {
    /// The tables to print [default: all]
    tables: Vec<Table>,
    /// The most partitions in any cluster [default: 1000000; 5000 under `cargo test`]
    #[arg(long, value_parser = clap::value_parser!(u32).range(10..))]
    largest: Option<u32>,
    /// How many times to run each command; the median counts
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Picks the clusters
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    Loaded,
    Planners,
    Shapes,
    Placement,
    Sizing,
    Unequal,
    Restart,
    Serve,
    /// Starts real brokers.
    History,
}

#[derive(Clone, Copy)]
enum Job {
    Plan,
    Replan,
    Check,
    CheckText,
}

struct Bench {
    rackplan: PathBuf,
    folder: TempDir,
    runs: u8,
    seed: u64,
}

fn main() -> Result<()> {
    if env::args_os().nth(1).is_some_and(|first| first == measure::WRAPPER) {
        return measure::wrap(env::args_os().skip(2));
    }
    let Args { tables, largest, runs, seed, bench } = Args::parse();
    let largest = largest.unwrap_or(if bench { 1_000_000 } else { 5_000 }) as usize;
    let rackplan = env::var_os("RACKPLAN").unwrap_or(env!("CARGO_BIN_EXE_rackplan").into());
    let rackplan = fs::canonicalize(rackplan).context("RACKPLAN must be the path of a binary")?;
    // Under `cargo test` that would take minutes, and the tests read real brokers already.
    let starts_kafka = bench || !tables.is_empty();
    let bench = Bench { rackplan, folder: tempfile::tempdir()?, runs, seed };
    let wanted = |table| tables.is_empty() || tables.contains(&table);
    if wanted(Table::Loaded) {
        bench.loaded(largest)?;
    }
    if wanted(Table::Planners) {
        bench.planners(largest)?;
    }
    if wanted(Table::Shapes) {
        bench.shapes([largest / 10, largest])?;
    }
    if wanted(Table::Placement) {
        bench.placement(largest)?;
    }
    if wanted(Table::Sizing) {
        bench.sizing(largest)?;
    }
    if wanted(Table::Unequal) {
        bench.unequal(largest)?;
    }
    if wanted(Table::Restart) {
        bench.restart(largest)?;
    }
    if wanted(Table::Serve) {
        bench.serve(largest)?;
    }
    if wanted(Table::History) && starts_kafka {
        bench.history(largest)?;
    }
    Ok(())
}

impl Bench {
    fn loaded(&self, largest: usize) -> Result<()> {
        print_header(
            "Partitions|Assignment|Time|× Python's parse|Peak memory|Copied|Moves|Leader changes|\
             Disk|Writes led|Bytes in|Bytes out|Messages|Rack violations|Goals proven",
        );
        for (partitions, brokers) in SIZES.into_iter().filter(|size| size.0 <= largest) {
            let today = Cluster::generate(&Shape::usual(partitions, brokers).loaded(), self.seed);
            today.write_json(&self.path("cluster.json"))?;
            let python = self.python_seconds()?;
            let size = number(partitions);
            let (parse, start) = (seconds(python), load_figures(&today, &today));
            println!("| {size} | (today; Python's parse) | {parse} | | | {start} | |");

            let run = self.plan()?;
            let (time, memory) = (seconds(run.seconds), megabytes(run.peak_bytes));
            let cost = format!("{time} | {:.1} | {memory}", run.seconds / python);
            let after = today.after(&self.path("bundle/reassignment.json"))?;
            let result = load_figures(&after, &today);
            println!("| {size} | rackplan | {cost} | {result} | {} |", self.proven()?);
        }
        println!();
        Ok(())
    }

    fn planners(&self, largest: usize) -> Result<()> {
        let class_path = build_java(self.folder.path())?;
        let java = ["java", "-cp", &class_path, "Generate", "cluster.json", "kafka.json"];
        print_header(
            "Partitions|Planner|Time|× Python's parse|Peak memory|Moves|Leader changes|\
             Leaders per broker|Replicas per broker|Rack violations|Goals proven",
        );
        for (partitions, brokers) in SIZES.into_iter().filter(|size| size.0 <= largest) {
            let today = Cluster::generate(&Shape::usual(partitions, brokers), self.seed);
            today.write_json(&self.path("cluster.json"))?;
            let python = self.python_seconds()?;
            let size = number(partitions);
            let (parse, start) = (seconds(python), figures(&today, &today));
            println!("| {size} | (today; Python's parse) | {parse} | | | {start} | |");

            let cost = |run: &Measured, aside: &str| {
                let (time, memory) = (seconds(run.seconds), megabytes(run.peak_bytes));
                format!("{time}{aside} | {:.1} | {memory}", run.seconds / python)
            };
            let ours = cost(&self.plan()?, "");
            let result = figures(&today.after(&self.path("bundle/reassignment.json"))?, &today);
            println!("| {size} | rackplan | {ours} | {result} | {} |", self.proven()?);

            let run = self.measure(&java)?;
            let theirs =
                cost(&run, &format!(" ({} placing)", seconds(run.printed.trim().parse()?)));
            let result = figures(&today.after(&self.path("kafka.json"))?, &today);
            println!("| {size} | Kafka `--generate` | {theirs} | {result} | |");
        }
        println!();
        Ok(())
    }

    fn shapes(&self, sizes: [usize; 2]) -> Result<()> {
        type Reshape = fn(Shape) -> Shape;
        let usual: Reshape = |shape| shape;
        let rows: &[(&str, Job, Reshape)] = &[
            ("Usual", Job::Plan, usual),
            ("One topic", Job::Plan, |s| Shape { topic_sizes: s.partitions..=s.partitions, ..s }),
            ("Topics of one partition", Job::Plan, |s| Shape { topic_sizes: 1..=1, ..s }),
            ("1,000 brokers", Job::Plan, |s| Shape { brokers: 1_000, ..s }),
            ("50 racks", Job::Plan, |s| Shape { racks: 50, ..s }),
            ("A rack for each broker", Job::Plan, |s| Shape { racks: s.brokers, ..s }),
            ("No racks", Job::Plan, |s| Shape { racks: 0, ..s }),
            ("Already optimal", Job::Replan, usual),
            ("With sizes", Job::Plan, |s| Shape { known: Known::Sizes, ..s }),
            ("With rates and daily patterns", Job::Plan, |s| Shape {
                has_days: true,
                ..s.loaded()
            }),
            ("`check` with sizes and rates", Job::Check, Shape::loaded),
            ("`check`", Job::Check, usual),
            ("`check` of `--describe` text", Job::CheckText, usual),
        ];
        let [small, large] = sizes.map(number);
        print_header(&format!(
            "Shape|Time, {small}|Time, {large}|Growth|× Python's parse|Peak memory|Goals proven"
        ));
        for &(name, job, reshape) in rows {
            let run = |size| self.shape(job, &reshape(Shape::usual(size, SHAPE_BROKERS)));
            let both = [run(sizes[0]).context(name)?, run(sizes[1]).context(name)?];
            let times = both.iter().map(|(run, ..)| seconds(run.seconds)).join(" | ");
            let growth = both[1].0.seconds / both[0].0.seconds;
            let ratios = both.iter().map(|(run, py, _)| format!("{:.1}", run.seconds / py));
            let memory = both.iter().map(|(run, ..)| megabytes(run.peak_bytes));
            let proven = both.iter().filter_map(|(.., proven)| proven.as_ref()).join(", ");
            let (ratios, memory) = (ratios.format(", "), memory.format(", "));
            println!("| {name} | {times} | {growth:.1}× | {ratios} | {memory} | {proven} |");
        }
        println!();
        Ok(())
    }

    /// The run, Python's seconds for the same cluster as JSON, and what was proven.
    fn shape(&self, job: Job, shape: &Shape) -> Result<(Measured, f64, Option<String>)> {
        let (json, reassignment) =
            (self.path("cluster.json"), self.path("bundle/reassignment.json"));
        let cluster = Cluster::generate(shape, self.seed);
        cluster.write_json(&json)?;
        let check = |input| self.measure(&[self.rackplan.as_os_str(), "check".as_ref(), input]);
        let (run, proven) = match job {
            Job::Plan => (self.plan()?, Some(self.proven()?)),
            Job::Replan => {
                self.plan_once(&["cluster.json"])?;
                cluster.after(&reassignment)?.write_json(&json)?;
                let run = self.plan()?;
                ensure!(!reassignment.exists(), "planning again changed something");
                (run, Some(self.proven()?))
            }
            Job::Check => (check("cluster.json".as_ref())?, None),
            Job::CheckText => {
                cluster.write_text(&self.path("describe.txt"))?;
                (check("describe.txt".as_ref())?, None)
            }
        };
        Ok((run, self.python_seconds()?, proven))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn once(&self, command: &[impl AsRef<OsStr>]) -> Result<Measured> {
        measure::once(self.folder.path(), &command.iter().map(OsString::from).collect_vec())
    }

    fn measure(&self, command: &[impl AsRef<OsStr>]) -> Result<Measured> {
        measure::median(self.runs, || self.once(command))
    }

    fn plan_once(&self, input: &[&str]) -> Result<Measured> {
        if self.path("bundle").exists() {
            fs::remove_dir_all(self.path("bundle"))?;
        }
        let arguments = ["plan", "--out", "bundle"].iter().chain(input).map(OsStr::new);
        self.once(&[self.rackplan.as_os_str()].into_iter().chain(arguments).collect_vec())
    }

    fn plan(&self) -> Result<Measured> {
        measure::median(self.runs, || self.plan_once(&["cluster.json"]))
    }

    fn python_seconds(&self) -> Result<f64> {
        let parse = || {
            let run = self.once(&["python3", "-c", PYTHON])?;
            Ok(Measured { seconds: run.printed.trim().parse()?, ..run })
        };
        // Every ratio rests on it, and it is quick.
        Ok(measure::median(self.runs.max(3), parse)?.seconds)
    }

    /// What the last plan's report claims, as in `7 of 7`.
    fn proven(&self) -> Result<String> {
        let report: Value = serde_json::from_slice(&fs::read(self.path("bundle/report.json"))?)?;
        let goals = report["goals"].as_array().context("the report has no goals")?;
        let proven = goals.iter().filter(|goal| goal["proven"] == true).count();
        Ok(format!("{proven} of {}", goals.len()))
    }
}

/// Returns the class path.
fn build_java(folder: &Path) -> Result<String> {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/bench/java.sh"));
    let output = script.arg("build").arg(folder).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "Generate.java was not built. It needs a JDK and Maven");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

fn print_header(titles: &str) {
    println!("| {} |", titles.replace('|', " | "));
    println!("|{}", "---|".repeat(titles.split('|').count()));
}

fn figures(after: &Cluster, before: &Cluster) -> String {
    let figures = after.figures(before);
    let range = |(min, max)| format!("{}–{}", number(min), number(max));
    let cells = [
        number(figures.moves),
        number(figures.leader_changes),
        range(figures.leaders),
        range(figures.replicas),
        number(figures.rack_violations),
    ];
    cells.join(" | ")
}

fn load_figures(after: &Cluster, before: &Cluster) -> String {
    let figures = after.figures(before);
    let changes = [
        format!("{:.1} TB", figures.copied_bytes as f64 / 1e12),
        number(figures.moves),
        number(figures.leader_changes),
    ];
    let peaks = figures.peaks.map(|peak| format!("{peak:.2}"));
    changes.into_iter().chain(peaks).chain([number(figures.rack_violations)]).join(" | ")
}

fn number(n: usize) -> String {
    n.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

fn seconds(time: f64) -> String {
    format!("{time:.*} s", if time < 0.1 { 3 } else { 2 })
}

fn megabytes(bytes: u64) -> String {
    format!("{} MB", number(bytes.div_ceil(1_000_000) as usize))
}
