//! What a gateway in front of Prometheus can do, which Prometheus itself cannot be made to.
//! The Kafka tests use a real one.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Outcome, column, rackplan};

const TOKEN: &str = "tk-51e6b0c2";
const CLUSTER: &str = r#"{"partitions": [
    {"topic": "t", "partition": 0, "replicas": [1], "read_bytes_per_sec": 9},
    {"topic": "u", "partition": 0, "replicas": [1]}]}"#;

/// Serves on loopback, and returns the URL. `answer` gets the head of each request. With `None`
/// the client is left waiting.
fn serve(answer: impl Fn(&str) -> Option<String> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > "\r\n".len() {}
            if let Some(response) = answer(&head) {
                stream.get_mut().write_all(response.as_bytes()).unwrap();
                stream.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
            }
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    url
}

fn response(status: &str, body: impl ToString) -> Option<String> {
    let body = body.to_string();
    Some(format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
}

fn rates() -> Value {
    let row = |topic, value| json!({"metric": {"topic": topic}, "value": [1, value]});
    json!({"status": "success", "data": {"result": [row("t", "700.4"), row("u", "NaN")]}})
}

/// Runs with every log on, and checks that the token is nowhere in the output.
fn snapshot(url: &str, flags: &[&str], token: Option<&str>) -> Outcome {
    snapshot_with(&[], url, flags, token)
}

fn snapshot_with(
    variables: &[(&str, &str)],
    url: &str,
    flags: &[&str],
    token: Option<&str>,
) -> Outcome {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("cluster"), CLUSTER).unwrap();
    fs::write(dir.path().join("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    let mut command = rackplan();
    command.current_dir(&dir).env_clear().env("RUST_LOG", "trace").envs(variables.iter().copied());
    command.envs(token.map(|token| ("RACKPLAN_PROMETHEUS_TOKEN", token)));
    command.args(["snapshot", "cluster", "--prometheus", url, "--prometheus-query", "writes=x"]);
    let output = command.args(flags).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert!(!stdout.contains(TOKEN) && !stderr.contains(TOKEN), "{stdout}{stderr}");
    Outcome { code: output.status.code(), stdout, stderr }
}

#[test]
fn a_token_comes_from_the_environment_or_a_file() {
    let url = serve(|head| match head.contains(&format!(": Bearer {TOKEN}\r\n")) {
        true => response("200 OK", rates()),
        false => response("403 Forbidden", head),
    });
    let from_file = snapshot(&url, &["--prometheus-secret-file", "token"], Some("stale"));
    for outcome in [snapshot(&url, &[], Some(TOKEN)), from_file] {
        let rows = &outcome.snapshot()["partitions"];
        assert_eq!(column(rows, "write_bytes_per_sec"), json!([700, null]));
        assert_eq!(column(rows, "read_bytes_per_sec"), json!([null, null]));
    }
    snapshot(&url, &[], None).assert_error(&["wants a login", "RACKPLAN_PROMETHEUS_TOKEN"]);
    snapshot(&url, &[], Some(&format!("{TOKEN}x"))).assert_error(&["refused the token (403"]);
    snapshot(&url, &[], Some(&format!("Bearer {TOKEN}"))).assert_error(&["without \"Bearer\""]);
}

#[test]
fn each_failure_is_named_and_the_token_is_not() {
    type Answer = fn(&str) -> Option<String>;
    let cases: [(Answer, &str); 8] = [
        (
            |head| response("422 No", json!({"status": "error", "error": head})),
            "authorization: Bearer [secret]",
        ),
        (
            |_| response("200 OK", json!({"status": "success", "warnings": ["store 2 is down"]})),
            "partial, so rates would be too low: \"store 2 is down\"",
        ),
        (|_| response("200 OK", json!({"status": "success", "isPartial": true})), "is partial"),
        (|_| response("200 OK", &rates().to_string()[..60]), "stops short"),
        (|_| response("200 OK", rates()).map(|whole| whole[..70].into()), "stops short"),
        (|head| response("200 OK", format!("<html>{head}")), "comes before /api/v1/query"),
        (|_| response("302 Found\r\nlocation: /login", ""), "302 Found, with no result"),
        (|head| response("502 Bad Gateway", head), "502 Bad Gateway. Try again later"),
    ];
    for (answer, words) in cases {
        let url = serve(answer);
        snapshot(&url, &[], Some(TOKEN)).assert_error(&[&format!("Prometheus at {url}"), words]);
    }
}

#[test]
fn silence_ends_at_the_timeout() {
    snapshot(&serve(|_| None), &["--prometheus-timeout", "1s"], Some(TOKEN))
        .assert_error(&["did not answer within 1s", "--prometheus-timeout"]);
}

#[test]
fn mistaken_flags_are_refused_and_a_secret_in_them_is_not_repeated() {
    let url = serve(|_| response("200 OK", rates()));
    for with_secret in [url.replace("//", &format!("//me:{TOKEN}@")), format!("{url}?key={TOKEN}")]
    {
        snapshot(&with_secret, &[], None).assert_error(&["without a login or parameters"]);
    }
    snapshot(&url["http://".len()..], &[], None).assert_error(&["begins with https://"]);
    for (flags, words) in [
        (["--prometheus-secret-file", TOKEN], "cannot use --prometheus-secret-file"),
        (["--prometheus-user", &format!("me:{TOKEN}")], "takes a name alone"),
        (["--prometheus-user", "me"], "needs a password"),
        (["--percentile", "0.95"], "from 1 to 100"),
        (["--window", "91d"], "from 10s to 90d"),
        (["--prometheus-query", "writes=y"], "two queries for writes"),
        (["--prometheus-query", "rate(x{a=\"b\"}[5m])"], "takes writes=, reads= or messages="),
    ] {
        snapshot(&url, &flags, None).assert_error(&[words]);
    }
}

/// A server that refuses everything, and the heads of the requests that it got.
fn witness() -> (String, mpsc::Receiver<String>) {
    let (sender, heads) = mpsc::channel();
    let url = serve(move |head| {
        sender.send(head.to_owned()).unwrap();
        response("403 Forbidden", "")
    });
    (url, heads)
}

#[test]
fn a_proxy_is_chosen_by_scheme_and_never_sees_a_secret() {
    let (proxy, heads) = witness();
    let plain = serve(|_| response("200 OK", rates()));
    let secure = plain.replace("http:", "https:");
    let login = [("RACKPLAN_PROMETHEUS_PASSWORD", TOKEN), ("HTTP_PROXY", &proxy)];
    snapshot_with(&login, &plain, &["--prometheus-user", "me"], None).snapshot();
    for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        snapshot_with(&[(name, &proxy)], &plain, &[], Some(TOKEN)).snapshot();
    }
    snapshot_with(&[("HTTPS_PROXY", &proxy)], &plain, &[], None).snapshot();
    snapshot_with(&[("HTTP_PROXY", &proxy), ("NO_PROXY", "127.0.0.1")], &plain, &[], None)
        .snapshot();
    assert_eq!(heads.try_recv().ok(), None);

    for (name, url, token) in [("HTTP_PROXY", &plain, None), ("HTTPS_PROXY", &secure, Some(TOKEN))]
    {
        let (other, other_heads) = witness();
        snapshot_with(&[("ALL_PROXY", &other), (name, &proxy)], url, &[], token)
            .assert_error(&["the proxy refused", name]);
        let head = heads.try_recv().unwrap();
        assert!(head.starts_with("CONNECT ") && !head.contains(TOKEN), "{head}");
        assert_eq!(other_heads.try_recv().ok(), None);
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_and_not_skipped() {
    let (url, heads) = witness();
    for proxy in [url.replace("http:", "socks5:"), format!("http://me:{TOKEN} @")] {
        snapshot_with(&[("HTTP_PROXY", &proxy)], &url, &[], None)
            .assert_error(&["HTTP_PROXY is not the URL of an HTTP proxy"]);
    }
    assert_eq!(heads.try_recv().ok(), None);
}

#[test]
fn a_redirect_carries_the_token_nowhere() {
    let (elsewhere, heads) = witness();
    let url = serve(move |_| response(&format!("307 Moved\r\nlocation: {elsewhere}"), ""));
    snapshot(&url, &[], Some(TOKEN)).assert_error(&["redirects are not followed"]);
    assert_eq!(heads.try_recv().ok(), None);
}
