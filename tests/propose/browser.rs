//! The service's page in Chromium. `tests/kafka/serve.rs` approves, pauses and aborts on it.

use std::{fs, time::SystemTime};

use serde_json::{Value, json};

use crate::{
    chromium::{Chromium, ENTER},
    service::TOKEN,
    site::{GB, Site},
};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// A skewed cluster with sizes and rates, and four weeks of history.
fn site_of(brokers: u32, racks: [&str; 3]) -> Site {
    let (site, mut random) = (Site::balanced(""), fastrand::Rng::with_seed(1));
    let all = (0..brokers).map(
        |at| json!({"id": at + 1, "rack": racks[at as usize % 3], "capacity_bytes": 2000 * GB}),
    );
    let topics = ["orders", "payments", "clicks", "audit-log"];
    let partitions = (0..brokers * 8).map(|at| {
        let mut list = [0, 1, 2].map(|rack| 1 + rack + 3 * if at < brokers { at / 3 } else { random.u32(0..brokers / 3) });
        list.rotate_left(random.usize(0..5) % 3);
        let (topic, weight) = (topics[at as usize % 4], u64::from(4 - at % 4));
        json!({"topic": topic, "partition": at / 4, "replicas": list, "size_bytes": weight * random.u64(8..20) * GB,
               "write_bytes_per_sec": weight * 100_000})
    });
    site.write(
        "cluster.json",
        json!({"brokers": all.collect::<Value>(), "partitions": partitions.collect::<Value>()})
            .to_string(),
    );

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let samples = (1..27 * 24).rev().filter(|hour| !(300..330).contains(hour)).map(|hour| {
        let fills = (1..=brokers).map(|id| (id.to_string(), 0.45 - f64::from(id % 7 + 1) * hour as f64 / 2e4));
        json!({"time": now - hour * 3600, "disk_fill": fills.collect::<Value>(), "had_moves": hour == 1,
               "skew": {"leaders": (700 - hour) as f64 % 200.0 / 1e3, "disk": (700 - hour) as f64 / 4e3}})
    });
    fs::create_dir(site.path("proposals")).unwrap();
    site.write(
        "proposals/.rackplan-history.json",
        json!({"version": 1, "samples": samples.collect::<Value>()}).to_string(),
    );
    site
}

#[test]
fn the_page_fits_a_phone_and_a_laptop_with_3_brokers_or_300_and_loads_nothing_from_elsewhere() {
    for brokers in [3, 9, 300] {
        let site = site_of(brokers, ["az-a", "az-b", "az-c"]);
        let service = site.serve("[request]\nmax-moves = 20\ntime-limit = '5s'");
        let page = Chromium::open(&service.address);
        for words in ["Proposed: ", "Heaviest topics", "rack az-b", "Full in", "The fullest disk"] {
            page.await_text(words);
        }
        let mut backgrounds = Vec::new();
        for (width, is_dark) in [(1200, false), (375, true)] {
            page.resize(width, is_dark);
            page.screenshot(&format!("{brokers}-brokers-{width}"));
            page.tab_to("#proposal > details > summary");
            page.press(ENTER);
            page.await_text("Changes");
            assert_eq!(
                page.evaluate("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{brokers} at {width}"
            );
            page.press(ENTER);
            backgrounds.push(page.evaluate("getComputedStyle(document.body).backgroundColor"));
        }
        assert_ne!(backgrounds[0], backgrounds[1]);
        assert_eq!(
            page.evaluate(
                "performance.getEntriesByType('resource').every(r => r.name.startsWith(origin))"
            ),
            true
        );
        assert_eq!(page.call("se/log", json!({"type": "browser"})), json!([]));
    }
}

#[test]
fn names_and_reasons_stay_text_and_a_guarded_page_asks_for_a_token() {
    let site = site_of(3, [MARKUP, "b", "c"]);
    let service = site.serve("behind-tls-proxy = true");
    let page = Chromium::open(&service.address);
    page.await_text("Sign in with a token");
    page.order("#sign-in", &[("token", "wrong")]);
    page.await_text("That token is not known.");
    page.press("\u{e00c}");
    page.order("#sign-in", &[("token", TOKEN)]);
    page.await_text(&format!("rack {MARKUP}"));
    page.await_text("Proposed: ");
    page.order("#dismiss", &[("reason", MARKUP)]);
    page.await_text(&format!("proposal. {MARKUP}"));
    assert_eq!(page.evaluate("document.images.length"), 0);
    page.tab_to("#sign-out");
    page.press(ENTER);
    page.await_text("Sign in with a token");
    assert_eq!(page.evaluate("document.body.innerText.includes('orders')"), false);
}

#[test]
fn it_says_when_the_cluster_or_the_service_is_out_of_reach() {
    let site = Site::balanced("");
    let service = site.serve("");
    let page = Chromium::open(&service.address);
    page.await_text("The cluster now: no findings");
    fs::remove_file(site.path("cluster.json")).unwrap();
    page.await_text("The cluster cannot be read.");
    page.await_text("The figures on this page are");
    drop(service);
    page.await_text("The service does not answer. This page is as it was at");
    page.screenshot("out-of-reach");
}
