//! The HTML report in headless Chromium. Screenshots go to `target/tmp/screenshots`.

use std::{env, fs, path::Path, process::Command};

use serde_json::Value;

use crate::{names, support::*};

const SCREEN: (u32, u32) = (1200, 800);

#[derive(Clone, Copy, Debug)]
enum Scheme {
    Dark = 0,
    Light = 1,
}

/// Opens `page` with `flags`, and returns what Chromium prints. `CHROMIUM` names another browser.
fn chromium(page: &str, scheme: Scheme, flags: &[String]) -> String {
    let desk = Desk::new(&Value::Null);
    desk.write("page.html", page);
    let mut browser = Command::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    browser.args(["--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars"]);
    browser.arg(format!("--user-data-dir={}", desk.path("profile").display()));
    browser.arg(format!("--blink-settings=preferredColorScheme={}", scheme as u8));
    if nix::unistd::geteuid().is_root() {
        // Chromium will not start as root otherwise.
        browser.arg("--no-sandbox");
    }
    let output = browser.args(flags).arg(desk.path("page.html")).output();
    Ran::from(output.expect("the browser tests need chromium on the PATH")).exits(0).stdout
}

/// What `probe.js` sees of the report in a frame of this width.
fn look(report: &str, scheme: Scheme, width: u32) -> Value {
    let framed = report.replace('&', "&amp;").replace('"', "&quot;");
    let page = format!(
        "<!DOCTYPE html><meta charset=utf-8><meta name=color-scheme content='light dark'>\
         <iframe width={width} height={} srcdoc=\"{framed}\"></iframe><script>{}</script>",
        SCREEN.1,
        include_str!("probe.js")
    );
    let dom = chromium(&page, scheme, &["--dump-dom".into()]);
    let (_, seen) = dom.split_once("<body>seen:").expect("the probe ran");
    let mut parts = seen.split_once(":seen").unwrap().0.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    serde_json::from_slice(&bytes).unwrap()
}

fn screenshot(report: &str, name: &str, scheme: Scheme) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    fs::create_dir_all(&folder).unwrap();
    let file = folder.join(format!("{name}-{scheme:?}.png").to_lowercase());
    let flags =
        [format!("--screenshot={}", file.display()), format!("--window-size={},2600", SCREEN.0)];
    chromium(report, scheme, &flags);
}

fn plan_page(cluster: &Value, flags: &str) -> String {
    Desk::new(cluster).run(&format!("plan cluster.json --format html {flags}")).exits(0).stdout
}

fn bars<'a>(seen: &'a Value, measure: &'a str) -> impl Iterator<Item = f64> + 'a {
    seen["bars"].as_array().unwrap().iter().map(move |bar| bar[measure].as_f64().unwrap())
}

#[track_caller]
fn assert_reads_well(seen: &Value, scheme: Scheme) {
    let red = |colour: &Value| {
        colour.as_str().unwrap()[4..].split(',').next().unwrap().parse::<i32>().unwrap()
    };
    let contrast = red(&seen["colours"][0]) - red(&seen["colours"][1]);
    assert!(if matches!(scheme, Scheme::Light) { contrast > 180 } else { contrast < -180 });
    assert!(seen["verdictBottom"].as_f64().unwrap() < SCREEN.1.into());
    assert_eq!((&seen["overflows"], &seen["foreign"]), (&false.into(), &0.into()));
    assert_eq!(seen["crowdedLabels"], 0);
    assert!(bars(seen, "width").all(|width| width >= 3.0));
}

#[test]
fn three_brokers_read_well_in_light_and_dark() {
    let page = plan_page(&two_racks(), "");
    for scheme in [Scheme::Light, Scheme::Dark] {
        let seen = look(&page, scheme, SCREEN.0);
        assert_reads_well(&seen, scheme);
        let tallest = bars(&seen, "height").fold(0.0, f64::max);
        let leaders: Vec<_> = bars(&seen, "height").map(|h| (h / tallest * 7.0).round()).collect();
        assert_eq!(leaders, [3.0, 2.0, 7.0, 4.0, 4.0, 4.0]);
        let text = flat(seen["text"].as_str().unwrap());
        assert_says(
            &text,
            &["proven optimal", "Between racks", "rack-b 14 → 8 0", "rack-a 0 12 0"],
        );
        screenshot(&page, "3-brokers", scheme);
    }
    assert_eq!(look(&page, Scheme::Light, 400)["overflows"], false);
}

#[test]
fn the_labels_of_twelve_brokers_do_not_collide() {
    let page = plan_page(&grown(12, 120), "--goals racks,leaders,replicas");
    assert_reads_well(&look(&page, Scheme::Light, SCREEN.0), Scheme::Light);
}

#[test]
fn every_load_has_a_chart() {
    let mut cluster = with(grown(12, 120), "partitions", "read_bytes_per_sec", 400_000);
    cluster = with(cluster, "partitions", "messages_per_sec", 1500);
    let page = plan_page(&cluster, "--goals racks,leaders,replicas --bandwidth 100Mbit/s");
    let seen = look(&page, Scheme::Light, SCREEN.0);
    assert_reads_well(&seen, Scheme::Light);
    let charts = ["Disk use", "Leader traffic", "Network in", "Network out", "Messages in"];
    let text = flat(seen["text"].as_str().unwrap());
    assert_says(
        &text,
        &charts.map(|title| format!("{title} scale 0 to")).each_ref().map(String::as_str),
    );
    screenshot(&page, "every-load", Scheme::Light);
}

#[test]
fn three_hundred_brokers_read_well_and_the_diff_filters() {
    let page = plan_page(&grown(300, 6000), "--goals racks,leaders,replicas");
    assert!(page.len() < 2_000_000);
    for scheme in [Scheme::Light, Scheme::Dark] {
        let seen = look(&page, scheme, SCREEN.0);
        assert_reads_well(&seen, scheme);
        assert_eq!(bars(&seen, "height").count(), 600);
        let filtered = seen["filtered"].as_array().unwrap();
        assert!(!filtered.is_empty() && seen["rows"].as_u64() > Some(filtered.len() as u64));
        assert!(filtered.iter().all(|row| row.as_str().unwrap().starts_with("clicks-")));
        assert_eq!(seen["unfiltered"], seen["rows"]);
        screenshot(&page, "300-brokers", scheme);
    }
}

#[test]
fn a_number_in_the_filter_is_one_broker() {
    // Neither broker 126 nor orders-26 is broker 26, and a replica that stays there is no change.
    let mut lists = vec![&[26, 1][..]; 27];
    lists[..3].copy_from_slice(&[&[1, 2], &[1, 2], &[1, 2]]);
    let desk = Desk::new(&cluster(&["a"; 126], &lists));
    lists[..6].copy_from_slice(&[&[1, 26], &[1, 26], &[1, 126], &[3, 1], &[1, 26], &[26, 2]]);
    lists[26] = &[26, 3];
    desk.write("plan.json", reassignment(&lists));
    let page = desk.summary("compare cluster.json --plan plan.json --format html");
    let seen = look(&page, Scheme::Light, SCREEN.0);
    assert_eq!((&seen["rows"], &seen["byBroker"]), (&7.into(), &serde_json::json!([4, 4, 2, 1])));
}

#[test]
fn names_are_shown_as_text() {
    for ran in names::reports("html") {
        let seen = look(&ran.stdout, Scheme::Light, SCREEN.0);
        assert_eq!(seen["foreign"], 0);
        assert_says(seen["text"].as_str().unwrap(), &[names::RACKS[0], names::RACKS[2]]);
    }
}
