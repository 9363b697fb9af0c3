//! `apply.sh` itself, with stand-ins that record what it runs. Real Kafka is in `tests/kafka`.

use std::{
    fs,
    os::unix::fs::symlink,
    process::{Command, Output},
};

use crate::{Planned, text};

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rollout/stand-in.sh");
const TOOLS: [&str; 3] =
    ["kafka-configs.sh", "kafka-leader-election", "kafka-reassign-partitions.sh"];

impl Planned {
    /// Runs the script with `tools` in KAFKA_HOME. Its rackplan gives each of `orders` in turn.
    fn apply(&self, tools: &[&str], orders: &[&str], args: &[&str]) -> (Output, String) {
        fs::create_dir(self.path("bin")).unwrap();
        for name in tools.iter().chain(&["rackplan"]) {
            symlink(STAND_IN, self.path("bin").join(name)).unwrap();
        }
        for (look, orders) in (1..).zip(orders) {
            fs::write(self.path(&format!("orders-{look}")), orders).unwrap();
        }
        // The calls must name the bundle itself, since a link can be moved during a run.
        symlink("plan", self.path("latest")).unwrap();
        let mut apply = Command::new("bash");
        apply
            .current_dir(self.dir.path())
            .arg("latest/apply.sh")
            .args(args)
            .env("PATH", "/usr/bin:/bin");
        apply.env("KAFKA_HOME", self.dir.path()).env("RACKPLAN", self.path("bin/rackplan"));
        let output = apply.output().unwrap();
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        (output, calls.replace(self.dir.path().canonicalize().unwrap().to_str().unwrap(), "."))
    }
}

#[test]
fn names_reach_the_tools_as_data() {
    let planned = Planned::replacement();
    let orders = "say\t$(touch run) %s\nconfigure\t--entity-name=`touch run`; *\nelect\trun/step.json\nexit\t4\n";
    let args = [
        "--bootstrap-server=b:1",
        "--command-config",
        "a b",
        "--racks=1=$(touch run)",
        "--stop-after-batch",
        "2",
    ];
    let (output, calls) = planned.apply(&TOOLS, &[orders], &args);
    assert_eq!(output.status.code(), Some(4), "{}", text(&output.stderr));
    let expected = "\
kafka-leader-election <--help>
rackplan <status> <--plan=./plan> <--bootstrap-server=b:1> <--command-config=a b> <--racks=1=$(touch run)> <--step=1> <--stop-after-batch=2> <--first-step>
kafka-configs.sh <--bootstrap-server> <b:1> <--command-config> <a b> <--alter> <--entity-name=`touch run`; *>
kafka-leader-election <--bootstrap-server> <b:1> <--admin.config> <a b> <--election-type> <preferred> <--path-to-json-file> <./plan/run/step.json>
";
    assert_eq!(calls, expected);
    assert!(text(&output.stderr).contains("$(touch run) %s") && !planned.path("run").exists());
}

#[test]
fn after_a_tool_fails_the_cluster_is_looked_at_again_before_anything_else() {
    let orders = ["configure\t--fail\nreassign\trun/step.json\t--execute\n", "exit\t0\n"];
    let (output, calls) =
        Planned::replacement().apply(&TOOLS, &orders, &["--bootstrap-server=b:1", "--poll=1"]);
    assert!(
        output.status.success()
            && text(&output.stderr).contains("kafka-configs.sh failed: told to fail")
    );
    assert!(!calls.contains("--execute") && calls.matches("<status>").count() == 2, "{calls}");
}

#[test]
fn mistakes_are_caught_before_anything_runs() {
    let server = "--bootstrap-server=b:1";
    let mistakes: [(&[&str], &[&str], i32, &str); 5] = [
        (&TOOLS, &[], 2, "--bootstrap-server is required"),
        (&TOOLS, &[server, "--throttle"], 2, "--throttle needs a value"),
        (&TOOLS, &[server, "--dry-run"], 2, "unknown option --dry-run"),
        (&TOOLS, &[server, "--poll=0"], 2, "--poll takes"),
        (&TOOLS[1..], &[server], 1, "kafka-configs is not on PATH"),
    ];
    for (tools, args, status, complaint) in mistakes {
        let (output, calls) = Planned::replacement().apply(tools, &[], args);
        assert_eq!((output.status.code(), calls.as_str()), (Some(status), ""));
        assert!(text(&output.stderr).contains(complaint), "{}", text(&output.stderr));
    }
}
