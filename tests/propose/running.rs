//! `--every`, `--listen` and signals.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use nix::sys::signal::Signal;

use crate::{
    PATIENCE, assert_has,
    metrics::samples,
    process::{Leashed, Run, rackplan},
    site::Site,
    wait_until,
};

/// The address that `--listen` announces.
fn address(running: &Leashed) -> String {
    wait_until("it listens", || running.printed().stderr.contains("/metrics\n"));
    let printed = running.printed().stderr;
    printed.split("http://").nth(1).unwrap().split('/').next().unwrap().into()
}

/// The head and the body of the answer.
fn get(address: &str, path: &str) -> (String, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head.into(), body.into())
}

fn await_sample(address: &str, name: &str, value: f64) {
    wait_until(&format!("{name} is {value}"), || {
        let (head, body) = get(address, "/metrics");
        head.contains(" 200 ") && samples(&body).get(name) == Some(&value)
    });
}

#[test]
fn the_loop_outlives_bad_input_serves_metrics_and_stops_on_sigterm() {
    let site = Site::balanced("");
    let running = Leashed::spawn(site.command().args(["--every", "1s", "--listen", "0"]));
    let address = address(&running);
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    await_sample(&address, "rackplan_last_run_success", 1.0);
    assert_has(&get(&address, "/").0, " 404 ");

    let mut oversized = TcpStream::connect(&address).unwrap();
    write!(oversized, "POST /metrics HTTP/1.1\r\nContent-Length: {}\r\n\r\n", 1u64 << 60).unwrap();
    oversized.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut answer = String::new();
    oversized.read_to_string(&mut answer).unwrap();
    assert_has(&answer, " 405 ");
    let _silent = TcpStream::connect(&address).unwrap();

    let cluster = site.read("cluster.json");
    fs::remove_file(site.path("cluster.json")).unwrap();
    await_sample(&address, "rackplan_last_run_success", 0.0);
    site.write("cluster.json", cluster);
    site.add_topic("hot", 6, &[&[1, 2, 3]]);
    await_sample(&address, "rackplan_pending_partitions", 4.0);

    running.signal(Signal::SIGTERM);
    assert_eq!(running.finish().success().matches("Proposed: ").count(), 1);
    site.expect("unchanged");
}

#[test]
fn sigterm_ends_the_wait_between_rounds() {
    let site = Site::skewed("metrics-file = 'rackplan.prom'");
    let running = Leashed::spawn(site.command().args(["--every", "1year"]));
    wait_until("the first round ends", || site.path("rackplan.prom").exists());
    running.signal(Signal::SIGTERM);
    running.finish().success();
}

#[test]
fn an_unreachable_cluster_does_not_end_the_loop() {
    // It hangs up on everyone, and keeps its port from any other program.
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let bootstrap = broker.local_addr().unwrap().to_string();
    std::thread::spawn(move || broker.incoming().for_each(drop));
    let site = Site::balanced("");
    let mut command = rackplan();
    command.args(["propose", "--every", "1s", "--bootstrap-server", &bootstrap, "--config"]);
    let mut running = Leashed::spawn(command.arg(site.path("rackplan.toml")));
    wait_until("two rounds fail", || {
        assert!(running.try_finish().is_none(), "{}", running.printed());
        running.printed().stderr.lines().filter(|line| line.starts_with("error: ")).count() >= 2
    });
    running.signal(Signal::SIGTERM);
    running.finish().success();
}

#[test]
fn a_loop_that_could_never_work_is_refused() {
    let site = Site::balanced("");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (arguments, code, expected) in [
        (&["--every", "0s"][..], 2, "at least 1s"),
        (&["--listen", "9464"], 2, "--every"),
        (&["--every", "1h", "--listen", &taken], 1, "cannot listen on"),
        (&["-", "--every", "1h"], 1, "standard input"),
    ] {
        let run = site.command().args(arguments).finish();
        assert_eq!(run.code, Some(code), "{run}");
        assert_has(&run.stderr, expected);
    }
}
