//! `apply` and a bundle's `apply.sh`, up to where a cluster is needed. The rest is in `tests/kafka`.

use std::{fs, path::Path, process::Command};

use crate::{Planned, text};

/// Nothing listens here.
const SERVER: &str = "--bootstrap-server=127.0.0.1:1";

#[test]
fn the_script_passes_its_folder_and_arguments_on_as_data() {
    let planned = Planned::replacement();
    fs::rename(planned.path("plan"), planned.path("a $(b)")).unwrap();
    let mut script = Command::new(planned.path("a $(b)/apply.sh"));
    let output = script.env("RACKPLAN", "echo").args(["--racks=1=$(c)", "*"]).output().unwrap();
    let expected = format!("apply --plan={} --racks=1=$(c) *\n", planned.path("a $(b)").display());
    assert_eq!(text(&output.stdout), expected);
}

#[test]
fn mistakes_are_caught_before_the_cluster_is_asked() {
    let mistakes: [(&[&str], i32, &str); 12] = [
        (&["--plan=plan"], 2, "--bootstrap-server"),
        (&[SERVER, "--plan=plan", "--throttle=fast"], 2, "or auto"),
        (&[SERVER, "--plan=plan", "--max-partitions=0"], 2, "--max-partitions"),
        (&[SERVER, "--plan=plan", "--until=25:00"], 2, "a time of day"),
        (&[SERVER, "--plan=plan", "--abort", "--rollback"], 2, "cannot be used with"),
        (&[SERVER, "--plan=plan", "--racks=1=a,1=b"], 1, "two racks"),
        (&[SERVER], 2, "--plan"),
        (&[SERVER, "--plan=plan", "--clear-throttles"], 2, "cannot be used with"),
        (&[SERVER, "--plan=plan", "--accept-risk=racks"], 2, "expected one of rack-loss"),
        (&[SERVER, "--plan=plan", "--during=nights"], 2, "expected hours"),
        (&[SERVER, "--plan=nowhere"], 1, "nowhere"),
        (&[SERVER, "--plan=."], 1, "has no rollout.json"),
    ];
    let planned = Planned::replacement();
    for (args, status, complaint) in mistakes {
        let output = planned.rackplan(&[&["apply"], args].concat());
        assert_eq!(output.status.code(), Some(status), "{args:?}");
        assert!(text(&output.stderr).contains(complaint), "{}", text(&output.stderr));
    }
}

#[test]
fn a_run_is_refused_while_another_has_the_folder() {
    let planned = Planned::replacement();
    fs::create_dir(planned.path("plan/run")).unwrap();
    let mut locked = Command::new("flock");
    locked.arg(planned.path("plan/run/lock")).arg(Path::new(env!("CARGO_BIN_EXE_rackplan")));
    let output =
        locked.args(["apply", SERVER, "--plan"]).arg(planned.path("plan")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("is running this plan"), "{}", text(&output.stderr));
}

#[test]
fn only_an_abort_goes_on_from_a_folder_that_cannot_be_written_to() {
    let planned = Planned::replacement();
    // Permissions would not stop root.
    fs::write(planned.path("plan/run"), "").unwrap();
    for (action, complaint) in
        [("--rollback", "cannot write"), ("--abort", "cannot read the cluster")]
    {
        let output = planned.rackplan(&["apply", SERVER, "--plan=plan", action]);
        assert!(text(&output.stderr).contains(complaint), "{}", text(&output.stderr));
    }
}
