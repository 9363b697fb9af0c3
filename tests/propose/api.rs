//! The service's API, metrics, webhook and config.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    assert_has,
    metrics::samples,
    process::{Run, rackplan},
    service::TOKEN,
    site::Site,
    wait_until,
    webhook::{self, BUSY, OK, SECRET},
};

#[test]
fn every_endpoint_answers_as_the_openapi_file_says() {
    let site = Site::skewed("");
    site.edit_partitions(|partition| partition["size_bytes"] = 1000.into());
    let service = site.serve("");
    let id =
        service.await_status("it proposes", |status| !status["proposal"].is_null())["proposal"]
            .take();
    let openapi = service.request("GET /openapi.json", &[], "").json();
    let published =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/openapi.json")).unwrap();
    assert!(serde_json::from_str::<Value>(&published).unwrap() == openapi, "run `just bless`");
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:api", openapi.clone()).unwrap();
    let mut assert_fits = |name: &str, part: &str, document: &Value| {
        let place =
            format!("urn:api#/paths/~1api~1v1~1{name}/{part}/content/application~1json/schema");
        let schema = compiler.compile(&place, &mut schemas).unwrap();
        schemas.validate(document, schema).unwrap_or_else(|error| panic!("{name}: {error:#}"));
    };

    let reports = ["status", "cluster", "proposal", "history"];
    reports
        .iter()
        .for_each(|name| assert_fits(name, "get/responses/200", &service.api(name, None).json()));
    let orders = [
        // Saved files are no cluster to run a plan on.
        ("approve", json!({"proposal": id}), 409),
        ("abort", json!({"proposal": id}), 409),
        ("pause", json!({"reason": "An upgrade", "duration": "2h"}), 200),
        ("resume", json!({}), 200),
        ("dismiss", json!({"proposal": id, "reason": "Later"}), 200),
    ];
    assert_eq!(openapi["paths"].as_object().unwrap().len(), reports.len() + orders.len());
    for (name, body, status) in orders {
        assert_fits(name, "post/requestBody", &body);
        let answer = service.api(name, Some(body));
        assert_eq!(answer.status, status, "{name}: {}", answer.body);
        let part = if status == 200 { "post/responses/200" } else { "post/responses/default" };
        assert_fits(name, part, &serde_json::from_str(&answer.body).unwrap());
    }
    assert_eq!(service.api("proposal", None).status, 404);
    wait_until("it is closed", || {
        site.mark(id.as_str().unwrap(), "OUTDATED").is_some_and(|mark| mark.contains("by ana"))
    });
}

#[test]
fn a_bad_order_is_refused_with_its_cause() {
    let site = Site::skewed("");
    let service = site.serve("");
    for (name, body, status, cause) in [
        ("pause", json!({"reason": " ", "duration": "1h"}), 422, "needs a reason"),
        ("pause", json!({"reason": "x", "duration": "8d"}), 422, "to 7 d"),
        ("pause", json!({"reason": "x", "duration": "soon"}), 422, "such as 30m"),
        ("pause", json!({"reason": "x".repeat(501), "duration": "1h"}), 422, "at most 500"),
        ("pause", json!({"reason": "x".repeat(20_000), "duration": "1h"}), 413, "limit"),
        ("pause", json!({"why": "x"}), 422, "unknown field `why`"),
        ("resume", json!({}), 409, "not paused"),
        (
            "approve",
            json!({"proposal": "x", "accept_risks": ["all"]}),
            422,
            "expected one of rack-loss",
        ),
        ("dismiss", json!({"proposal": "../x"}), 409, "no longer open"),
    ] {
        let answer = service.api(name, Some(body));
        assert!(
            answer.status == status && answer.body.contains(cause),
            "{}: {}",
            answer.status,
            answer.body
        );
    }
    assert_eq!(service.api("status", None).json()["pause"], Value::Null);
}

#[test]
fn events_reach_the_webhook_in_the_end_and_no_secret_reaches_any_output() {
    let site = Site::skewed("");
    let received = webhook::serve(&site, None, &[BUSY, BUSY, OK]);
    let service = site.serve("[webhook]\nurl-file = 'url'\nretries = 0");
    service.api("pause", Some(json!({"reason": "<!channel>\nforged", "duration": "1h"}))).json();
    let has = |words: &str| {
        received
            .lock()
            .unwrap()
            .iter()
            .skip(2)
            .any(|(_, body)| body["text"].as_str().unwrap().contains(words))
    };
    wait_until("both are delivered", || has("&lt;!channel&gt;") && has("has a proposal"));
    site.edit(|cluster| cluster["brokers"][2]["state"] = "fenced".into());
    wait_until("the outage is told", || has("All of rack c is down") && has("Critical: "));
    wait_until("the metrics show it", || {
        let page = samples(&service.request("GET /metrics", &[], "").body);
        page.get("rackplan_paused") == Some(&1.0)
            && page.get(r#"rackplan_waiting{reason="outage"}"#) == Some(&1.0)
    });

    let mut outputs = vec![service.process.printed().to_string()];
    assert!(!outputs[0].contains("\nforged"), "{}", outputs[0]);
    outputs.extend(
        ["/view", "/metrics", "/api/v1/history"]
            .map(|path| service.request(&format!("GET {path}"), &[], "").body),
    );
    outputs.push(site.read("proposals/.rackplan-serve.json"));
    assert!(outputs.iter().all(|output| !output.contains(TOKEN) && !output.contains(SECRET)));
}

#[test]
fn one_service_has_its_folder_until_it_ends() {
    let site = Site::skewed("");
    let mut service = site.serve("");
    service.api("pause", Some(json!({"reason": "An upgrade", "duration": "1h"}))).json();
    service.await_log("proposed: Leader skew");
    assert_has(&site.command_of("serve").finish().stderr, "another run is using it");
    assert_has(&site.expect_error(), "`rackplan serve` is using");
    service.process.signal(Signal::SIGTERM);
    wait_until("it ends", || {
        service.process.try_finish().is_some_and(|ended| ended.code == Some(0))
    });

    let service = site.serve("");
    let status = service.await_status("it proposes", |status| !status["proposal"].is_null());
    assert_eq!((&status["pause"]["by"], site.listing().len()), (&json!("ana"), 2), "{status}");
}

#[test]
fn an_unsafe_or_mistaken_config_is_refused_at_the_start() {
    let site = Site::balanced("");
    site.write("tokens", format!("ana {TOKEN}"));
    site.write("short", "ana 1234");
    for (config, cause) in [
        ("[serve]\nlisten = '0.0.0.0:0'", "needs `token-file`"),
        ("[serve]\nhosts = ['rackplan.example.com']", "needs `token-file`"),
        ("[serve]\nbehind-tls-proxy = true", "needs `token-file`"),
        ("[serve]\nlisten = '0.0.0.0:0'\ntoken-file = 'tokens'", "in clear"),
        ("[serve]\ntls-cert = 'tokens'", "both `tls-cert` and `tls-key`"),
        ("[serve]\ntls-cert = 'tokens'\ntls-key = 'tokens'", "no PEM certificate"),
        ("[serve]\ntoken-file = 'short'", "line 1: the second word must be a token"),
        ("[serve]\ntoken-file = 'absent'", "cannot read it"),
        ("[serve]\nhosts = ['a:80']", "host name alone"),
        ("[serve]\nport = 1", "unknown key `port`"),
        ("[autopilot]\nrepair = 'yes'", "expected off, ask or auto"),
        ("[autopilot]\nrepair = true", "`repair` takes text"),
        ("[autopilot]\nbroker-down-after = 30", "such as 15m"),
        ("[autopilot]\nduring = 'nights'", "expected hours"),
        ("[autopilot]\nmax-brokers-down = -1", "a whole number"),
    ] {
        site.configure(config);
        let run = site.command_of("serve").finish();
        assert!(
            run.code == Some(1) && run.stderr.contains(cause) && !run.stderr.contains(TOKEN),
            "{config}\n{run}"
        );
    }
    assert_eq!(rackplan().env_remove("RACKPLAN_CONFIG").arg("serve").finish().code, Some(2));
}
