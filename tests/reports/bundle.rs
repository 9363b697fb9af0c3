//! The folder of `plan --out`.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use crate::support::*;

const PLAN: &str = "plan cluster.json --out out";

/// A desk whose `out` holds a bundle with changes, and whose cluster now needs none.
fn planned_before() -> Desk {
    let desk = Desk::new(&two_racks());
    desk.run(PLAN).exits(0);
    desk.write("cluster.json", cluster(&["a", "b"], &[&[1, 2], &[2, 1]]));
    desk
}

#[test]
fn a_bundle_has_every_file_and_repeats_byte_for_byte() {
    let desk = Desk::new(&two_racks());
    desk.run(PLAN).exits(0);
    desk.run("plan cluster.json --out deep/er/").exits(0);
    let files = ["reassignment.json", "rollback.json", "election.json", "batches/0001.json"];
    for name in files.iter().chain(&["report.json", "report.md", "report.html", "apply.sh"]) {
        assert_eq!(desk.read(&format!("out/{name}")), desk.read(&format!("deep/er/{name}")));
    }
    assert_ne!(fs::metadata(desk.path("out/apply.sh")).unwrap().permissions().mode() & 0o100, 0);
    assert_eq!(desk.list("."), ["cluster.json", "deep", "out"]);
}

#[test]
fn a_folder_with_something_in_it_is_refused() {
    let desk = Desk::new(&two_racks());
    desk.write("out/notes.txt", "mine");
    assert_says(&desk.run(PLAN).exits(1).stderr, &["out is not empty", "--force"]);
    assert_eq!(desk.list("out"), ["notes.txt"]);
    desk.run("plan cluster.json --out out/notes.txt --force").exits(1);
    assert_eq!(desk.read("out/notes.txt"), "mine");
}

#[test]
fn the_working_directory_or_a_link_can_take_a_bundle() {
    let desk = Desk::new(&two_racks());
    fs::create_dir(desk.path("real")).unwrap();
    symlink("real", desk.path("out")).unwrap();
    desk.run(PLAN).exits(0);
    desk.run("plan cluster.json --out . --force").exits(0);
    assert_eq!(desk.read("real/report.md"), desk.read("report.md"));
    assert!(desk.path("out").is_symlink() && desk.path("cluster.json").exists());
}

#[test]
fn force_leaves_nothing_of_the_old_plan_and_all_other_files() {
    let desk = planned_before();
    desk.write("out/notes.txt", "mine");
    desk.run(&format!("{PLAN} --force")).exits(0);
    desk.run("plan cluster.json --out fresh").exits(0);
    desk.write("fresh/notes.txt", "mine");
    assert_eq!(desk.list("out"), desk.list("fresh"));
    assert!(!desk.path("out/reassignment.json").exists());
    assert_eq!(desk.read("out/notes.txt"), "mine");
}

#[test]
fn force_refuses_to_delete_what_was_edited_added_or_linked() {
    let desk = planned_before();
    let edited = desk.read("out/reassignment.json").replace('1', "2");
    desk.write("out/reassignment.json", &edited);
    desk.write("out/batches/mine.json", "added");
    desk.write("elsewhere.md", "linked");
    fs::remove_file(desk.path("out/report.md")).unwrap();
    symlink(desk.path("elsewhere.md"), desk.path("out/report.md")).unwrap();

    let files = desk.list("out");
    let refused = desk.run(&format!("{PLAN} --force")).exits(1);
    assert_says(&refused.stderr, &["batches, reassignment.json, report.md. Move them away"]);
    assert_eq!(desk.list("out"), files);
    assert_eq!(desk.read("out/reassignment.json"), edited);
    assert_eq!(desk.read("out/batches/mine.json"), "added");
    assert_eq!(desk.read("elsewhere.md"), "linked");
}

#[test]
fn force_keeps_a_strangers_files_that_have_a_bundles_names() {
    for name in ["rollback.json", "report.md"] {
        let desk = Desk::new(&two_racks());
        desk.write(&format!("out/{name}"), "mine");
        assert_says(&desk.run(&format!("{PLAN} --force")).exits(1).stderr, &[name]);
        assert_eq!(desk.list("out"), [name]);
        assert_eq!(desk.read(&format!("out/{name}")), "mine");
    }
}

#[test]
fn force_replaces_a_bundle_that_a_crash_left_half_deleted() {
    let desk = planned_before();
    for name in ["out/rollout.json", "out/report.md", "out/batches/0001.json"] {
        fs::remove_file(desk.path(name)).unwrap();
    }
    desk.run(&format!("{PLAN} --force")).exits(0);
    desk.run("plan cluster.json --out fresh").exits(0);
    assert_eq!(desk.list("out"), desk.list("fresh"));
}

#[test]
fn force_refuses_a_bundle_whose_run_is_unfinished() {
    let desk = planned_before();
    desk.write("out/run/throttles-before.json", "{}");
    assert_says(&desk.run(&format!("{PLAN} --force")).exits(1).stderr, &["--abort"]);
    assert!(desk.path("out/reassignment.json").exists());
}

#[test]
fn a_write_that_fails_leaves_things_as_they_were() {
    let desk = planned_before();
    let (files, report) = (desk.list("out"), desk.read("out/report.json"));
    for flags in ["--out out --force", "--out new"] {
        // As on a full disk, the first small files fit and a later one does not.
        let script = format!("trap '' XFSZ; ulimit -f 4; exec \"$0\" plan cluster.json {flags}");
        let mut limited = Command::new("bash");
        limited.args(["-c", &script, env!("CARGO_BIN_EXE_rackplan")]).current_dir(desk.path("."));
        let ran = Ran::from(limited.output().unwrap()).exits(1);
        assert_says(&ran.stderr, &["the bundle was not written"]);
        assert_eq!(ran.stdout, "");
    }
    assert_eq!(desk.list("."), ["cluster.json", "out"]);
    assert_eq!((desk.list("out"), desk.read("out/report.json")), (files, report));
}

#[test]
fn the_next_run_removes_what_a_killed_one_left() {
    let desk = planned_before();
    for (flags, home) in [("--out out --force", "out"), ("--out new", ".")] {
        let has_stage = || desk.list(home).iter().any(|name| name.starts_with(".rackplan-stage-"));
        // A write past the limit kills the process.
        let script = format!("ulimit -c 0; ulimit -f 4; exec \"$0\" plan cluster.json {flags}");
        let mut limited = Command::new("bash");
        limited.args(["-c", &script, env!("CARGO_BIN_EXE_rackplan")]).current_dir(desk.path("."));
        assert_eq!(limited.output().unwrap().status.code(), None);
        assert!(has_stage());
        desk.run(&format!("plan cluster.json {flags}")).exits(0);
        assert!(!has_stage());
    }
}
