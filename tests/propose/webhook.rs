//! The webhook, against loopback servers that the tests start.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use nix::sys::signal::Signal;
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use serde_json::Value;

use crate::{
    assert_has,
    process::{Leashed, Run},
    site::{GB, Site},
    wait_until,
};

pub const SECRET: &str = "/services/T0/B0/s3cret";
pub const OK: &str = "200 OK";
pub const BUSY: &str = "503 Service Unavailable\r\nRetry-After: 0";
const SILENCE: &str = "";

/// The heads and bodies of the requests so far.
pub type Received = Arc<Mutex<Vec<(String, Value)>>>;

/// Gives each of `answers` in turn, and then the last one for ever.
pub fn serve(site: &Site, tls: Option<SslAcceptor>, answers: &'static [&str]) -> Received {
    trait Stream: Read + Write {}
    impl<T: Read + Write> Stream for T {}

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let scheme = if tls.is_some() { "https" } else { "http" };
    site.write("url", format!("{scheme}://{}{SECRET}\r\n", listener.local_addr().unwrap()));
    let received = Received::default();
    let log = Arc::clone(&received);
    thread::spawn(move || {
        let mut unanswered = Vec::new();
        for socket in listener.incoming().map(Result::unwrap) {
            let mut stream: Box<dyn Stream> = match tls.as_ref() {
                None => Box::new(socket),
                Some(tls) => match tls.accept(socket) {
                    Ok(stream) => Box::new(stream),
                    Err(_) => continue,
                },
            };
            let Some(request) = read_request(&mut stream) else { continue };
            let mut log = log.lock().unwrap();
            let answer = answers[log.len().min(answers.len() - 1)];
            log.push(request);
            match answer {
                SILENCE => unanswered.push(stream),
                _ => write!(stream, "HTTP/1.1 {answer}\r\nContent-Length: 0\r\n\r\n").unwrap(),
            }
        }
    });
    received
}

fn read_request(stream: impl Read) -> Option<(String, Value)> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|&length| length > 0)?;
    }
    let length = head.to_lowercase().split("content-length: ").nth(1)?.lines().next()?.parse();
    Some((head, serde_json::from_reader(reader.take(length.ok()?)).ok()?))
}

fn count(received: &Received) -> usize {
    received.lock().unwrap().len()
}

/// The tests of other things must not time out on a loaded machine.
const PATIENT: &str = "[webhook]\nurl-file = 'url'\ntimeout = '5m'";

#[test]
fn a_proposal_is_announced_once_and_names_stay_text() {
    let site = Site::balanced(&format!("name = '<!channel> & *eu*'\n{PATIENT}"));
    let received = serve(&site, None, &[OK]);
    site.expect("quiet");
    assert_eq!(count(&received), 0);
    site.add_topic("hot", 6, &[&[1, 2, 3]]);
    let id = site.expect_new();
    site.expect("unchanged");

    let received = received.lock().unwrap();
    let [(head, body)] = &received[..] else { panic!("{received:?}") };
    assert!(head.starts_with(&format!("POST {SECRET} ")), "{head}");
    assert_has(&head.to_lowercase(), "content-type: application/json");
    assert_eq!(body["mrkdwn"], false);
    for part in ["for &lt;!channel&gt; &amp; *eu*", &id, "Leader skew", "copies nothing"] {
        assert_has(body["text"].as_str().unwrap(), part);
    }
}

#[test]
fn retries_are_bounded_and_the_next_run_delivers() {
    let site = Site::skewed(PATIENT);
    let received = serve(&site, None, &[BUSY, BUSY, BUSY, "429 Slow Down\r\nRetry-After: 0", OK]);
    assert_has(&site.expect_error(), "the webhook answered 503");
    assert_eq!(count(&received), 3);
    site.expect("unchanged");
    site.expect("unchanged");
    assert_eq!(count(&received), 5);
}

#[test]
fn a_refusal_or_a_redirect_is_not_followed_up() {
    for answers in [&["404 Not Found"], &["302 Found\r\nLocation: /elsewhere"]] {
        let site = Site::skewed(PATIENT);
        let received = serve(&site, None, answers);
        assert_has(&site.expect_error(), &format!("webhook answered {}", &answers[0][..3]));
        assert_eq!(count(&received), 1);
    }
}

#[test]
fn a_silent_server_times_out() {
    let site = Site::skewed("[webhook]\nurl-file = 'url'\ntimeout = '200ms'\nretries = 0");
    serve(&site, None, &[SILENCE]);
    assert_has(&site.expect_error(), "did not answer in time");
}

#[test]
fn sigterm_does_not_wait_for_the_webhook_or_lose_its_message() {
    let site = Site::skewed(PATIENT);
    let received = serve(&site, None, &[SILENCE, OK]);
    let running = Leashed::spawn(&site.command());
    wait_until("the message is sent", || count(&received) == 1);
    running.signal(Signal::SIGTERM);
    assert_eq!(running.finish().code, Some(143));
    site.expect("unchanged");
    assert_eq!(count(&received), 2);
}

#[test]
fn the_url_reaches_no_output_at_any_level() {
    let site = Site::skewed("webhook = { url-env = 'HOOK', timeout = '5m' }");
    let received = serve(&site, None, &[BUSY, OK]);
    let url = site.read("url");
    let run = site.command().env("HOOK", &url).env("RUST_LOG", "trace").finish();
    assert_eq!((run.code, count(&received)), (Some(0), 2), "{run}");
    assert_has(&run.stderr, "Trying again");
    let files = site.contents(&site.latest()).into_values().map(|f| String::from_utf8(f).unwrap());
    let host = url.split('/').nth(2).unwrap();
    for text in files.chain([run.stdout, run.stderr]) {
        assert!(!text.contains("s3cret") && !text.contains(host), "{text}");
    }
}

#[test]
fn https_needs_a_certificate_that_the_machine_trusts() {
    let site = Site::skewed(&format!("{PATIENT}\nretries = 0"));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
                   -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    Command::new("openssl").current_dir(site.path("")).args(request.split(' ')).success();
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_private_key_file(site.path("key.pem"), SslFiletype::PEM).unwrap();
    tls.set_certificate_chain_file(site.path("cert.pem")).unwrap();
    let received = serve(&site, Some(tls.build()), &[OK]);

    assert_has(&site.expect_error(), "failed the TLS handshake");
    assert_eq!(count(&received), 0);
    site.command().env("SSL_CERT_FILE", site.path("cert.pem")).success();
    assert_eq!(count(&received), 1);
}

#[test]
fn a_plain_url_goes_through_no_proxy() {
    let site = Site::skewed("[webhook]\nurl-file = 'url'\nretries = 0");
    let received = serve(&site, None, &[OK]);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    let address = proxy.local_addr().unwrap().to_string();
    let mut command = site.command();
    command
        .env("NO_PROXY", "")
        .envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|v| (v, &address)));
    command.success();
    assert!(count(&received) == 1 && proxy.accept().is_err());
}

#[test]
fn a_critical_finding_is_sent_once_and_again_when_it_clears() {
    let site = Site::balanced(&format!("metrics-file = 'rackplan.prom'\n{PATIENT}"));
    let received = serve(&site, None, &["404 Not Found", OK]);
    let last = || received.lock().unwrap().last().unwrap().1["text"].to_string();
    let set_disks = |gigabytes: Option<u64>| {
        site.edit(|cluster| {
            let brokers = cluster["brokers"].as_array_mut().unwrap().iter_mut();
            brokers.for_each(|broker| broker["capacity_bytes"] = gigabytes.map(|n| n * GB).into());
        });
    };
    site.edit_partitions(|partition| partition["size_bytes"] = (8 * GB).into());
    set_disks(Some(100));
    assert_has(&site.expect_error(), "404");
    assert_eq!(site.expect("quiet")["findings"][0]["severity"], "critical");
    assert_has(&last(), "Critical: Disk use is above 85% on brokers 1 (96%)");
    assert_has(&site.read("rackplan.prom"), r#"rackplan_critical_finding{kind="overfull_disk"} 1"#);

    // A disk whose size is no longer known has not been seen to have room.
    for gigabytes in [Some(100), None] {
        set_disks(gigabytes);
        site.expect("quiet");
    }
    assert_eq!(count(&received), 2);

    set_disks(Some(200));
    site.expect("quiet");
    site.expect("quiet");
    assert_has(&last(), "No longer critical: overfull_disk on broker 1");
    assert_has(&site.read("rackplan.prom"), r#"rackplan_findings{severity="critical"} 0"#);
    assert_eq!(count(&received), 3);
}

#[test]
fn a_rack_down_is_sent_though_the_round_holds_back() {
    let site = Site::balanced(PATIENT);
    let received = serve(&site, None, &[OK]);
    site.edit(|cluster| cluster["brokers"][0]["state"] = "down".into());
    site.expect("held_back");
    assert_has(&received.lock().unwrap()[0].1.to_string(), "No broker is running in rack a");
}
