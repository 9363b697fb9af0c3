//! Seeded round trips: what a tool would print for a cluster reads back as that cluster.

use fastrand::Rng;
use itertools::Itertools;
use rackplan::Snapshot;
use serde_json::{Value, json};

use crate::{
    column,
    model::{Model, shuffled},
    read, written,
};

const STATE: [&str; 4] = ["leader", "isr", "adding_replicas", "removing_replicas"];

fn for_each_model(check: impl Fn(&Model, &mut Rng)) {
    for seed in 0..300 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        check(&Model::random(&mut rng), &mut rng);
    }
}

/// Several tools' output in one file.
pub fn everything(model: &Model, rng: &mut Rng) -> String {
    let assignment = match rng.u8(..4) {
        0 => model.kcat_text(),
        1 => model.kcat_json(rng),
        2 => model.reassignment(rng),
        _ => model.describe(rng),
    };
    let parts = [assignment, model.racks(rng), model.log_dirs(rng), model.moves()];
    shuffled(parts, rng).concat()
}

#[test]
fn every_assignment_reader_gives_the_cluster_back() {
    for_each_model(|model, rng| {
        let described = read(model.describe(rng));
        assert_eq!(described["partitions"], model.rows(&STATE));
        let min_isr: Value = model.topics.iter().map(|topic| topic.min_isr).collect();
        assert_eq!(column(&described["topics"], "min_isr"), min_isr);
        assert_eq!(read(model.reassignment(rng))["partitions"], model.rows(&[]));
        assert_eq!(read(model.kcat_json(rng))["partitions"], model.rows(&STATE[..2]));
        assert_eq!(read(model.kcat_text() + &model.moves())["partitions"], model.rows(&STATE));
    });
}

#[test]
fn racks_and_sizes_come_back() {
    for_each_model(|model, rng| {
        let snapshot = read(model.racks(rng) + &model.log_dirs(rng) + &model.reassignment(rng));
        assert_eq!(
            snapshot["partitions"],
            model.rows(&["size_bytes", "replica_bytes", "log_dirs"])
        );
        let brokers = snapshot["brokers"].as_array().unwrap();
        let brokers = brokers.iter().map(|row| json!([row["id"], row["rack"]])).collect_vec();
        assert_eq!(json!(brokers), json!(model.brokers));
    });
}

#[test]
fn a_snapshot_holds_the_whole_model() {
    for_each_model(|model, rng| {
        let text = if rng.bool() { everything(model, rng) } else { model.describe(rng) };
        let snapshot = Snapshot::from_bytes("tools", text.as_bytes()).unwrap();
        assert_eq!(Snapshot::from_bytes("saved", &written(&snapshot)).unwrap(), snapshot);
    });
}

#[test]
fn every_field_of_a_snapshot_survives() {
    let full = json!({
        "version": 1, "cluster_id": "c", "partial": true, "warnings": ["Mind the gap."],
        "rates": {"source": "prometheus", "url": "http://p.example.test", "window_seconds": 60,
                  "percentile": 99.9, "coverage": 1.0},
        "brokers": [
            {"id": 1, "rack": "a", "weight": 2.5, "capacity_bytes": 900, "log_dirs": [
                {"path": "/d", "failed": true, "logs": 2, "log_bytes": 7, "strays": ["x-0"],
                 "other_bytes": 3, "total_bytes": 900}]},
            {"id": 2, "rack": "b", "state": "cordoned", "network_bytes_per_sec": 800},
            {"id": 3, "rack": "c", "state": "fenced"},
            {"id": 4, "rack": null, "state": "down"}],
        "topics": [{"topic": "t", "min_isr": 2, "tiered": true, "constrained": true, "deleting": true}],
        "partitions": [
            {"topic": "t", "partition": 0, "replicas": [2, 1, 4], "leader": 1, "isr": [1],
             "size_bytes": 4, "replica_bytes": [4, 4, 3], "write_bytes_per_sec": 5,
             "read_bytes_per_sec": 6, "messages_per_sec": 7, "adding_replicas": [2],
             "removing_replicas": [4], "copied": [{"broker": 2, "bytes": 1}]}]
    });
    assert_eq!(read(full.to_string()), full);
}

#[test]
fn a_file_as_it_is_really_saved_reads_like_a_clean_one() {
    const NOISE: [&str; 5] = [
        "[ops@gull1 bin]$ ./kafka-topics.sh --describe | grep \"Topic: orders\"",
        "PS C:\\kafka> .\\kafka-topics.bat --describe",
        "[2026-02-10 11:02:09,431] WARN [AdminClient] Connection to node 7 (b7/192.0.2.7:9092) failed",
        "SLF4J: Defaulting to no-operation (NOP) logger implementation",
        r#"{"level": "WARN", "message": "slow"}"#,
    ];
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(bytes).collect_vec()
    };
    for_each_model(|model, rng| {
        let clean = everything(model, rng);
        let expected = read(&clean);
        let [before, after] = [(); 2].map(|()| rng.choice(NOISE).unwrap());
        let forms = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', "  \n\n"),
            clean.replace('\t', " "),
            clean.replace('\t', "        "),
            clean.replace('\t', "\u{a0} "),
            clean.replace("Leader: ", "\x1b[01;31m\x1b[KLeader\x1b[m\x1b[K: "),
            clean.replace("\n\tTopic", &format!("\n{before}\n\tTopic")),
            clean.replace("\n\tTopic", "\nkafka-1  | \tTopic"),
            format!("\u{feff}{}", clean.trim_end()),
            format!("```{clean}```"),
            format!("{before}\n{clean}{after}"),
        ];
        for form in forms {
            assert_eq!(read(&form), expected, "{form}");
        }
        assert_eq!(read(utf16(&clean.replace('\n', "\r\n"), u16::to_le_bytes)), expected);
        assert_eq!(read(utf16(&clean, u16::to_be_bytes)), expected);
    });
}

/// A cut between two topics of `--describe` leaves no trace, so topics may be missing whole.
#[test]
fn a_file_cut_anywhere_never_gives_a_wrong_replica_list_or_half_a_topic() {
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed);
        let model = Model::random(&mut rng);
        let whole = model.rows(&[]);
        let of = |rows: &Value, topic: &Value| {
            let rows = rows.as_array().unwrap().iter().filter(|row| row["topic"] == *topic);
            rows.map(|row| row["replicas"].clone()).collect_vec()
        };
        for text in [model.describe(&mut rng), model.kcat_text(), model.reassignment(&mut rng)] {
            for cut in (0..text.len()).map(|end| &text.as_bytes()[..end]) {
                if Snapshot::from_bytes("cut", cut).is_err() {
                    continue;
                }
                let rows = read(cut)["partitions"].take();
                for topic in column(&rows, "topic").as_array().unwrap() {
                    assert_eq!(of(&rows, topic), of(&whole, topic), "{}", cut.escape_ascii());
                }
            }
        }
    }
}
