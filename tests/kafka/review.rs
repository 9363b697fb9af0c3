//! `compare` on the proposals of Kafka's own tool, with Kafka as the judge of its verdicts.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Kafka, Run};

#[test]
fn compare_foretells_what_kafka_does_with_a_plan() {
    let kafka = Kafka::start(&["a", "a", "b"]);
    kafka.create_topic("orders", &[&[1, 3][..]; 6], &[]);
    let write = |name: &str, content: &str| fs::write(kafka.dir().join(name), content).unwrap();
    let reassign = |args: &[&str]| kafka.tool("kafka-reassign-partitions").args(args).finish();
    let execute = |file| reassign(&["--execute", "--reassignment-json-file", file]);
    let compare = |file: &str| {
        kafka.rackplan("compare").args(["--exit-code", "--format", "json", "--plan", file]).finish()
    };
    write("topics.json", r#"{"version": 1, "topics": [{"topic": "orders"}]}"#);
    let generate = |brokers| {
        let args = ["--generate", "--topics-to-move-json-file", "topics.json", "--broker-list"];
        reassign(&[&args[..], &[brokers]].concat()).success()
    };

    // Without broker 3, Kafka's proposal gives up rack b and says nothing of it.
    write("one-rack.txt", &generate("1,2"));
    let gated = compare("one-rack.txt");
    assert_eq!(gated.code, Some(3), "{gated}");
    let report: Value = serde_json::from_str(&gated.stdout).unwrap();
    assert_eq!(report["plans"][0]["changes"]["lost_coverage"]["count"], 6);
    assert_eq!(report["plans"][0]["after"]["losses"]["racks"][0]["offline"], 6);

    // What compare rejects, Kafka rejects.
    for (partition, replicas) in [(0, vec![1, 1]), (0, vec![1, 9]), (0, vec![]), (6, vec![1, 3])] {
        let entry = json!({"topic": "orders", "partition": partition, "replicas": replicas});
        write("bad.json", &json!({"version": 1, "partitions": [entry]}).to_string());
        let rejected = compare("bad.json");
        assert!(rejected.stderr.contains("Kafka would reject"), "{rejected}");
        assert_eq!((rejected.code, execute("bad.json").code), (Some(1), Some(1)), "{entry}");
    }

    // What compare foresees is what the cluster has once the proposal has run.
    let transcript = generate("1,2,3");
    write("generated.txt", &transcript);
    let report: Value = serde_json::from_str(&compare("generated.txt").stdout).unwrap();
    let proposal = transcript.lines().rfind(|line| line.starts_with('{')).unwrap();
    write("proposal.json", proposal);
    execute("proposal.json").success();
    let proposal: Value = serde_json::from_str(proposal).unwrap();
    let after = kafka.await_partitions("the proposal has run", |all| {
        proposal["partitions"].as_array().unwrap().iter().all(|entry| {
            entry["replicas"] == json!(all[&format!("orders-{}", entry["partition"])].replicas)
        })
    });
    let foreseen = &report["plans"][0];
    let leaders = |id| after.values().filter(|placement| placement.replicas[0] == id).count();
    let replicas = |id| after.values().filter(|placement| placement.replicas.contains(&id)).count();
    for id in 1..=3 {
        let broker = &foreseen["after"]["brokers"][id as usize - 1];
        assert_eq!(broker["leaders"]["value"], leaders(id));
        assert_eq!(broker["replicas"]["value"], replicas(id));
    }
    assert_eq!(foreseen["changes"]["copies"], replicas(2));
}
