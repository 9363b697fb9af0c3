//! The folder: retention, the diff, crashes, a full disk and two runs at once.

use std::{
    fs::{self, File},
    process::Command,
};

use itertools::Itertools;
use serde_json::json;

use crate::{
    assert_has,
    process::{Finished, Leashed, Run},
    site::Site,
};

/// Adds enough skew to call for a new proposal.
fn worsen(site: &Site, round: u32) {
    site.add_topic(&format!("hot{round}"), 12, &[&[1, 2, 3]]);
}

#[test]
fn retention_deletes_only_what_it_wrote() {
    let site = Site::balanced("");
    let made = (0..6).map(|round| {
        worsen(&site, round);
        site.expect_new()
    });
    let [plain, annotated, edited, copied, older, newest] = made.collect_array().unwrap();
    site.write(format!("proposals/{annotated}/batches/notes.txt"), "mine");
    site.write(format!("proposals/{edited}/reassignment.json"), "mine");
    let copy = format!("{copied}.bak");
    Command::new("cp").current_dir(site.path("proposals")).args(["-r", &copied, &copy]).success();
    fs::create_dir(site.path("proposals/2020-01-01T000000Z-1")).unwrap();
    site.write("proposals/README", "mine");
    let spared = [&annotated, &edited, &copy].map(|name| site.contents(name));

    site.configure("keep = 2");
    site.expect("unchanged");
    let left = ["2020-01-01T000000Z-1", &annotated, &edited, &copy, &older, &newest];
    assert_eq!(site.listing(), [&left[..], &["README", "latest"]].concat(), "without {plain}");
    assert_eq!([&annotated, &edited, &copy].map(|name| site.contents(name)), spared);
}

#[test]
fn the_diff_has_nothing_that_drifts_and_empties_when_applied() {
    let diffs = [1_000, 2_000_000].map(|size| {
        let site = Site::balanced("diff-file = 'plan.diff'");
        site.add_topic("single", 3, &[&[1]]);
        site.edit_partitions(|partition| partition["size_bytes"] = json!(size));
        site.expect_new();
        let diff = site.read("plan.diff");
        assert_eq!(diff.lines().count(), site.entries("reassignment.json").len());
        site.apply_latest();
        site.expect("quiet");
        assert_eq!(site.read("plan.diff"), "");
        diff
    });
    assert_has(&diffs[0], "\t[1a] -> [2b]\t+2 -1\t");
    assert_eq!(diffs[0], diffs[1]);
}

/// With room for each file but the reports. A write past the limit kills the process, unless
/// `prelude` has it ignore the signal, in which case the write fails as on a full disk.
fn run_with_small_files(site: &Site, prelude: &str) -> Finished {
    let command = site.command();
    let script = format!("{prelude} ulimit -c 0; ulimit -f 7; exec \"$@\"");
    let mut shell = Command::new("bash");
    shell.args(["-c", &script, "-"]).arg(command.get_program()).args(command.get_args()).finish()
}

#[test]
fn a_crash_or_a_full_disk_leaves_no_part_and_loses_nothing() {
    for (prelude, code) in [("", None), ("trap '' XFSZ;", Some(1))] {
        let site = Site::skewed("keep = 1");
        let first = site.expect_new();
        let contents = site.contents(&first);
        worsen(&site, 1);
        let run = run_with_small_files(&site, prelude);
        assert_eq!(run.code, code, "{run}");
        assert_eq!(site.listing(), [&first, "latest"]);
        assert_eq!((site.latest(), site.contents(&first)), (first, contents));

        let second = site.expect_new();
        assert_eq!(site.listing(), [&second, "latest"]);
        let mut all = fs::read_dir(site.path("proposals")).unwrap();
        assert!(all.all(|entry| !entry.unwrap().file_name().to_str().unwrap().contains("stage")));
    }
}

#[test]
fn a_crash_just_after_a_proposal_arrived_is_put_right() {
    let site = Site::skewed("");
    let first = site.expect_new();
    worsen(&site, 1);
    let second = site.expect_new();
    fs::remove_file(site.path(format!("proposals/{first}/OUTDATED.txt"))).unwrap();
    fs::remove_file(site.path("proposals/latest")).unwrap();
    std::os::unix::fs::symlink(&first, site.path("proposals/latest")).unwrap();

    site.expect("unchanged");
    assert_eq!(site.latest(), second);
    assert_has(&site.mark(&first, "OUTDATED").unwrap(), "A newer proposal replaced it");
}

#[test]
fn a_proposal_that_has_lost_a_file_is_made_again() {
    let site = Site::skewed("");
    let first = site.expect_new();
    fs::remove_file(site.path("proposals/latest/batches/0001.json")).unwrap();
    site.expect_new();
    assert_has(&site.mark(&first, "OUTDATED").unwrap(), "cannot be used");
}

#[test]
fn a_damaged_record_is_set_aside_with_one_warning() {
    for (file, next) in
        [("latest/proposal.json", "proposed"), (".rackplan-propose.json", "unchanged")]
    {
        for content in ["", "{\"version\": 1, \"id\": 4, \"cluster_id\": 4}"] {
            let site = Site::skewed("");
            let first = site.expect_new();
            site.write(format!("proposals/{file}"), content);
            assert_has(site.expect(next)["warnings"][0].as_str().unwrap(), ".json.damaged");
            assert_eq!(site.expect("unchanged")["warnings"], json!([]));
            assert!(site.listing().contains(&first));
        }
    }
}

#[test]
fn the_empty_record_of_a_closed_proposal_stops_no_later_run() {
    let site = Site::skewed("");
    let first = site.expect_new();
    site.apply_latest();
    assert_eq!(site.expect("quiet")["closed"][0]["state"], "applied");
    site.write(format!("proposals/{first}/proposal.json"), "");
    assert_has(site.expect("quiet")["warnings"][0].as_str().unwrap(), ".json.damaged");
    assert_eq!(site.expect("quiet")["warnings"], json!([]));
}

#[test]
fn a_second_run_keeps_out_of_the_folder() {
    let site = Site::balanced("metrics-file = 'rackplan.prom'");
    site.expect("quiet");
    let metrics = site.read("rackplan.prom");
    worsen(&site, 1);
    let lock = File::open(site.path("proposals/.rackplan-lock")).unwrap();
    lock.lock().unwrap();
    assert_has(&site.expect_error(), "another run is using it");
    assert!(site.listing().is_empty());
    assert_eq!(site.read("rackplan.prom"), metrics);
}

#[test]
fn runs_at_once_make_one_proposal() {
    let site = Site::skewed("");
    let runs = (0..6).map(|_| Leashed::spawn(&site.command())).collect_vec();
    let runs = runs.into_iter().map(Leashed::finish).collect_vec();
    assert_eq!(runs.iter().filter(|run| run.stdout.starts_with("Proposed")).count(), 1);
    assert!(runs.iter().all(|run| run.code == Some(0) || run.stderr.contains("another run")));
    assert_eq!(site.listing(), [&site.latest(), "latest"]);
}

#[test]
fn a_folder_that_is_not_its_own_is_refused() {
    let site = Site::skewed("");
    site.edit(|cluster| cluster["cluster_id"] = json!("one"));
    let id = site.expect_new();
    site.edit(|cluster| cluster["cluster_id"] = json!("two"));
    assert_has(&site.expect_error(), "Give each cluster its own folder");
    assert_eq!(site.mark(&id, "OUTDATED"), None);

    site.write(format!("proposals/{id}/proposal.json"), r#"{"version": 2}"#);
    assert_has(&site.expect_error(), "version 2; this rackplan reads 1");

    site.write("proposals/latest", "mine");
    assert_has(&site.expect_error(), "not a link that rackplan made");
    assert_eq!(site.read("proposals/latest"), "mine");
}

#[test]
fn an_output_file_is_written_through_a_link_and_never_over_a_folder() {
    let site = Site::skewed("diff-file = 'link'");
    site.write("plan.diff", "");
    std::os::unix::fs::symlink("plan.diff", site.path("link")).unwrap();
    site.expect_new();
    assert!(site.path("link").is_symlink());
    assert_eq!(site.read("plan.diff"), site.read("proposals/latest/diff.txt"));
    site.configure("diff-file = 'proposals'");
    assert_has(&site.expect_error(), "it is not a file");
}
