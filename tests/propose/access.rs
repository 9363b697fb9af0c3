//! Who may ask the service what.

use std::{io::Read, net::TcpStream, process::Command};

use openssl::ssl::{SslConnector, SslMethod};
use serde_json::Value;

use crate::{
    process::Run,
    service::{Service, TOKEN},
    site::Site,
    wait_until,
};

const PAUSE: &str = r#"{"reason": "x", "duration": "1h"}"#;

fn bearer() -> String {
    format!("Bearer {TOKEN}")
}

#[test]
fn on_loopback_anyone_reads_and_only_a_token_orders() {
    let site = Site::balanced("");
    let (service, token) = (site.serve(""), bearer());
    assert!(service.address.starts_with("127.0.0.1:"));
    assert_eq!(service.request("GET /api/v1/status", &[], "").status, 200);
    let (cookie, padding) = (format!("token={TOKEN}"), "x".repeat(40_000));
    let with_token = |name, value| vec![("Authorization", &*token), (name, value)];
    for (headers, status) in [
        (vec![], 401),
        (vec![("Authorization", "Bearer 4f1c9a07be52d3680c7e1b95")], 401),
        (vec![("Cookie", &*cookie)], 401),
        (with_token("Origin", "https://elsewhere.example"), 403),
        (with_token("Sec-Fetch-Site", "cross-site"), 403),
        (with_token("Host", "elsewhere.example"), 421),
        (with_token("Host", "127.0.0.1.elsewhere.example"), 421),
        (with_token("Content-Type", "text/plain"), 415),
        (with_token("X-Padding", &padding), 431),
    ] {
        let answer = service.request("POST /api/v1/pause", &headers, PAUSE);
        assert_eq!(answer.status, status, "{}", answer.body);
    }
    assert_eq!(service.request("GET /view", &[("Host", "elsewhere.example")], "").status, 421);
    assert_eq!(service.api("status", None).json()["pause"], Value::Null);
    service.request("POST /api/v1/pause", &with_token("Host", "localhost:1"), PAUSE).json();
}

#[test]
fn without_tokens_nothing_can_be_changed() {
    let site = Site::balanced("[serve]\nlisten = 0");
    let answer = Service::start(&site.command_of("serve")).request(
        "POST /api/v1/pause",
        &[("Authorization", "Bearer ")],
        PAUSE,
    );
    assert!(answer.status == 401 && answer.body.contains("`token-file`"), "{}", answer.body);
}

#[test]
fn behind_a_proxy_reading_needs_a_token_too() {
    let site = Site::balanced("");
    let service = site.serve("behind-tls-proxy = true\nhosts = ['Rackplan.example.com']");
    let (host, token) = (("Host", "rackplan.EXAMPLE.com"), bearer());
    wait_until("a round has ended", || {
        service.request("GET /metrics", &[("Authorization", &token)], "").status == 200
    });
    for path in ["/view", "/metrics", "/api/v1/status", "/api/v1/cluster", "/api/v1/history"] {
        let status = |headers: &[_]| service.request(&format!("GET {path}"), headers, "").status;
        assert_eq!(
            [status(&[host]), status(&[host, ("Authorization", &token)])],
            [401, 200],
            "{path}"
        );
    }
    assert_eq!(service.request("GET /", &[host], "").status, 200);
    assert_eq!(service.request("GET /healthz", &[("Host", "a-probe")], "").status, 200);
}

#[test]
fn it_serves_tls_with_the_given_certificate() {
    let site = Site::balanced("");
    let mut openssl = Command::new("openssl");
    openssl.current_dir(site.path("")).args([
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=localhost",
    ]);
    openssl.args(["-keyout", "key.pem", "-out", "cert.pem"]).success();
    let service = site.serve("tls-cert = 'cert.pem'\ntls-key = 'key.pem'");
    let mut client = SslConnector::builder(SslMethod::tls_client()).unwrap();
    client.set_ca_file(site.path("cert.pem")).unwrap();
    let stream =
        client.build().connect("localhost", TcpStream::connect(&service.address).unwrap()).unwrap();
    let status = service
        .request_on(stream, "POST /api/v1/pause", &[("Authorization", &bearer())], PAUSE)
        .json();
    assert_eq!(status["pause"]["by"], "ana");
}

#[test]
fn a_flood_shuts_out_neither_an_operator_nor_the_health_check() {
    let site = Site::balanced("");
    let service = site.serve("");
    assert!((0..5000).any(|_| service.request("GET /page.js", &[], "").status == 429));
    assert_eq!(service.request("GET /healthz", &[], "").status, 200);
    service.api("status", None).json();
}

#[test]
fn idle_connections_are_limited_in_number_and_time() {
    let site = Site::balanced("");
    let service = site.serve("");
    let idle: Vec<_> = (0..300).map(|_| TcpStream::connect(&service.address).unwrap()).collect();
    idle.iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    let closed = || {
        idle.iter().filter(|stream| (&mut &**stream).read_to_end(&mut Vec::new()).is_ok()).count()
    };
    wait_until("those past the limit are refused", || (44..150).contains(&closed()));
    wait_until("the others are dropped", || closed() == idle.len());
    service.api("status", None).json();
}
