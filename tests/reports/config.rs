//! `--config` on every command. `tests/propose/config.rs` has what only `propose` reads.

use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

fn desk_with(config: &str) -> Desk {
    let desk = Desk::new(&healthy(&["", "", "", ""], &[&[1, 2, 3], &[1, 2, 3], &[1, 2, 4]]));
    desk.write("etc/rackplan.toml", config);
    desk.write("etc/policy.toml", "max_replicas_per_broker = 7");
    desk
}

#[test]
fn it_gives_defaults_that_flags_override_with_paths_from_its_own_folder() {
    let desk = desk_with(
        "[cluster]\nracks = { 1-2 = 'a', 3 = 'b', 4 = 'c' }\n\
         [request]\npolicy = 'policy.toml'\nexclude-broker = [3, 4]\nfollower-fetch = true\nthrottle = '9MB/s'",
    );
    let plan = desk.json("plan cluster.json --config etc/rackplan.toml");
    assert_eq!(plan["cluster"]["racks"][0]["brokers"], json!([1, 2]));
    assert_eq!(plan["request"]["policy"]["max_replicas_per_broker"], 7);
    assert_eq!(
        json!([plan["request"]["exclude_broker"], plan["request"]["follower_fetch"]]),
        json!([[3, 4], true])
    );
    assert_eq!(plan["rollout_settings"]["throttle"], 9_000_000);
    let typed = desk.json("--config etc/rackplan.toml plan cluster.json --exclude-broker 1");
    assert_eq!(typed["request"]["exclude_broker"], json!([1]));

    for command in [
        "check",
        "restart-order",
        "can-stop --rack c",
        "place --topic t --partitions 1 --replication-factor 2",
    ] {
        let mut command = desk.command(&format!("{command} cluster.json"));
        let ran = Ran::from(command.env("RACKPLAN_CONFIG", "etc/rackplan.toml").output().unwrap());
        assert_says(&ran.exits(0).stdout, &["in 3 racks"]);
    }
    let text = desk.text("check cluster.json --config etc/rackplan.toml");
    assert!(text.ends_with("rackplan plan cluster.json --config etc/rackplan.toml"), "{text}");
}

#[test]
fn a_typed_change_replaces_the_configs_change() {
    let desk =
        desk_with("[request]\nremove-broker = [4]\nrebalance = true\nreplication-factor = 3");
    let asked = |flags: &str| {
        let request =
            &desk.json(&format!("plan cluster.json --config etc/rackplan.toml {flags}"))["request"];
        json!([request["remove_broker"], request["rebalance"]])
    };
    assert_eq!(asked(""), json!([[4], true]));
    assert_eq!(asked("--demote-broker 1"), json!([[], false]));
    assert_eq!(asked("--leaders-only"), json!([[], false]));
    let placed =
        desk.json("place cluster.json --config etc/rackplan.toml --topic t --partitions 8");
    assert_eq!(placed["brokers"].as_array().unwrap().len(), 3, "broker 4 is leaving");
}

#[test]
fn every_command_finds_the_cluster_unless_files_are_named() {
    // A port that was free a moment ago refuses the connection.
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let desk = desk_with(&format!(
        "folder = 'out'\n[cluster]\nbootstrap-server = '{closed}'\ncommand-config = 'login.properties'"
    ));
    desk.write("etc/login.properties", "client.id=test");
    let commands = "check,plan,compare --plan x,capacity,status,snapshot,propose,apply --resume,\
                    restart-order,place --topic t --partitions 1,check --sample 1s";
    for command in commands.split(',') {
        let ran = desk.run(&format!("{command} --config etc/rackplan.toml")).exits(1);
        assert_says(&ran.stderr, &[&format!("cannot read the cluster at {closed}")]);
    }
    let ran = desk.run("check --config etc/rackplan.toml --command-config other.properties");
    assert_says(&ran.exits(1).stderr, &["other.properties"]);
    desk.run("snapshot cluster.json --config etc/rackplan.toml").exits(0);
}

#[test]
fn a_mistake_names_the_file_and_shows_no_url() {
    for (config, words) in [
        ("[cluster]\nbootstrap_server = 'x'", "[cluster]: unknown key `bootstrap_server`"),
        ("[cluster]\nracks = 'a'", "[cluster]: invalid value 'a'"),
        ("[cluster]\nprometheus = true", "`prometheus` takes text"),
        ("[cluster]\nwindow = 'https://user:s3cr3t@host'", "invalid value '[URL]'"),
        ("[cluster]\nsample = '1m'\nprometheus = 'x'", "cannot be used with"),
        ("[request]\nout = 'x'", "[request]: unknown key `out`"),
        ("\n", "it is empty"),
    ] {
        let ran = desk_with(config).run("plan cluster.json --config etc/rackplan.toml").exits(1);
        assert_says(&ran.stderr, &["etc/rackplan.toml: ", words]);
    }
    // A run must be open to inspection and to --abort, whatever is wrong with the request.
    desk_with("[request]\nout = 'x'")
        .run("status cluster.json --config etc/rackplan.toml")
        .exits(0);
    desk_with("").run("generate man --config missing.toml").exits(0);
    desk_with("").run("check cluster.json --config missing.toml").exits(1);
}
