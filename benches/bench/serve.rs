//! `serve`: the page's speed during planning, idle CPU, and memory over many rounds. Linux only.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, ChildStderr, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::Value;

use crate::{
    Bench,
    cluster::{Cluster, Shape},
    megabytes, number, print_header,
};

const BROKERS: usize = 60;
/// Linux counts a process's time in these.
const TICKS_PER_SECOND: f64 = 100.0;

struct Service {
    process: Child,
    address: String,
    _stderr: BufReader<ChildStderr>,
}

impl Bench {
    /// Below 100,000 partitions this only shows that the benchmark works, and takes seconds.
    pub fn serve(&self, largest: usize) -> Result<()> {
        let partitions = largest.min(100_000);
        let (idle_seconds, rounds) = if partitions < 100_000 { (1, 4) } else { (150, 1000) };
        print_header(
            "Partitions|Slowest page during plans|Idle CPU|Memory at a tenth of the rounds|At the last|Peak|Rounds",
        );
        let today = Cluster::generate(&Shape::usual(partitions, BROKERS).loaded(), self.seed);
        today.write_json(&self.path("cluster.json"))?;

        let service = self.start_service("30s")?;
        let mut slowest = service.slowest_page_until_it_proposes()?;
        let (before, began) = (service.cpu_seconds()?, Instant::now());
        thread::sleep(Duration::from_secs(idle_seconds));
        let idle = (service.cpu_seconds()? - before) / began.elapsed().as_secs_f64();
        drop(service);

        let service = self.start_service("1s")?;
        let (mut memory, mut last) = (Vec::new(), Value::Null);
        while memory.len() < rounds {
            let status = service.status()?;
            if status["read_at"] != last {
                last = status["read_at"].clone();
                memory.push(service.memory("VmRSS")?);
                // As often as the hourly plan at the usual 30 s, a new cluster makes the proposal stale.
                if memory.len() % 120 == 0 {
                    let next = Cluster::generate(
                        &Shape::usual(partitions, BROKERS).loaded(),
                        self.seed + memory.len() as u64,
                    );
                    next.write_json(&self.path("next.json"))?;
                    fs::rename(self.path("next.json"), self.path("cluster.json"))?;
                }
            }
            slowest = slowest.max(service.time_page()?);
        }
        let median = |around: &[u64]| {
            megabytes(around.iter().sorted().nth(around.len() / 2).copied().unwrap_or(0))
        };
        let tenth = (rounds / 10).max(1);
        let (early, late) = (median(&memory[tenth..2 * tenth]), median(&memory[rounds - tenth..]));
        let (size, page, peak) =
            (number(partitions), slowest.as_millis(), megabytes(service.memory("VmHWM")?));
        println!(
            "| {size} | {page} ms | {:.1}% | {early} | {late} | {peak} | {} |\n",
            idle * 100.0,
            number(rounds)
        );
        Ok(())
    }

    fn start_service(&self, every: &str) -> Result<Service> {
        let config = format!(
            "folder = 'served-{every}'\nfill-brokers = ['0-{}']\n[serve]\nlisten = 0\nevery = '{every}'",
            BROKERS - 1
        );
        fs::write(self.path("serve.toml"), config)?;
        let mut command = Command::new(&self.rackplan);
        command.current_dir(self.folder.path()).args([
            "serve",
            "cluster.json",
            "--config",
            "serve.toml",
        ]);
        let mut process =
            command.stdout(File::create(self.path("stdout"))?).stderr(Stdio::piped()).spawn()?;
        let (mut stderr, mut line) =
            (BufReader::new(process.stderr.take().context("it has a pipe")?), String::new());
        stderr.read_line(&mut line)?;
        let address = line.split('/').nth(2).with_context(|| line.clone())?.into();
        Ok(Service { process, address, _stderr: stderr })
    }
}

impl Service {
    fn get(&self, path: &str) -> Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address)?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut answer)?;
        let (head, body) = answer.split_once("\r\n\r\n").context("the answer has no body")?;
        ensure!(head.contains(" 200 "), "{answer}");
        Ok(body.into())
    }

    fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.get("/api/v1/status")?)?)
    }

    /// All that a browser fetches for a first view. It then waits, to stay under the limit on requests.
    fn time_page(&self) -> Result<Duration> {
        let began = Instant::now();
        ["/", "/page.css", "/page.js", "/view"]
            .into_iter()
            .try_for_each(|path| self.get(path).map(drop))?;
        let time = began.elapsed();
        thread::sleep(Duration::from_millis(300));
        Ok(time)
    }

    fn slowest_page_until_it_proposes(&self) -> Result<Duration> {
        let (mut slowest, began) = (Duration::ZERO, Instant::now());
        while self.status()?["proposal"].is_null() {
            ensure!(began.elapsed().as_secs() < 600, "no proposal came: {}", self.status()?);
            slowest = slowest.max(self.time_page()?);
        }
        Ok(slowest)
    }

    fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let ticks =
            stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / TICKS_PER_SECOND)
    }

    fn memory(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find(|line| line.starts_with(field));
        Ok(line
            .and_then(|line| line.split_whitespace().nth(1))
            .context("no such field")?
            .parse::<u64>()?
            * 1024)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
