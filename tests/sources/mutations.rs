//! Seeded mutation fuzzing. `MUTATIONS=1000000` runs more of it; `fuzz/` has the guided kind.

use std::{fs, panic};

use fastrand::Rng;
use itertools::Itertools;
use rackplan::Snapshot;

use crate::{fixtures, model::Model, properties::everything, written};

/// What the readers look for, and numbers at the edges of their types.
const TOKENS: &str = "\n|\r|\t| |:|,|-|{|}|[|]|\"|(|)|=|.|é|\u{feff}|\u{a0}|\x1b[m|\0|0|-1|1e999|\
    2147483648|4294967295|18446744073709551615|null|none|Topic:|Partition:|PartitionCount: 0|\
    Configs:|Replicas:|ing Replicas:|\"rack\":|\"partitions\":|\"logDirs\":|(id: 1 rack:|-> (|```";

fn mutate(bytes: &mut Vec<u8>, samples: &[Vec<u8>], rng: &mut Rng) {
    let start = rng.usize(..=bytes.len());
    let end = (start + rng.choice([0, 1, 2, 8, 80]).unwrap()).min(bytes.len());
    let replacement = match rng.u8(..6) {
        0 => Vec::new(),
        1 => vec![rng.u8(..)],
        2 => vec![rng.u8(b'0'..=b'9')],
        3 => {
            let other = rng.choice(samples).unwrap();
            other.iter().skip(rng.usize(..other.len())).take(rng.usize(..200)).copied().collect()
        }
        _ => rng.choice(TOKENS.split('|').collect_vec()).unwrap().into(),
    };
    bytes.splice(start..end, replacement);
}

/// Every file that is read must also survive a snapshot, and every refusal must name it or a limit.
#[test]
fn no_input_panics_or_loses_anything_in_a_snapshot() {
    let rng = &mut Rng::with_seed(1);
    let files = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()).sorted();
    let mut samples = files.map(|path| fs::read(path).unwrap()).collect_vec();
    for _ in 0..20 {
        let tools = everything(&Model::random(rng), rng).into_bytes();
        samples.extend([written(&Snapshot::from_bytes("tools", &tools).unwrap()), tools]);
    }
    let rounds = std::env::var("MUTATIONS").map_or(20_000, |n| n.parse().unwrap());
    let mut accepted = 0;
    for _ in 0..rounds {
        let mut bytes = rng.choice(&samples).unwrap().clone();
        for _ in 0..rng.u8(1..4) {
            mutate(&mut bytes, &samples, rng);
        }
        let outcome = panic::catch_unwind(|| match Snapshot::from_bytes("in.txt", &bytes) {
            Ok(snapshot) => {
                assert_eq!(Snapshot::from_bytes("saved", &written(&snapshot)).unwrap(), snapshot);
                true
            }
            Err(error) => {
                let error = error.to_string();
                assert!(error.contains("in.txt") || error.contains("limit"), "{error}");
                false
            }
        });
        accepted += usize::from(outcome.unwrap_or_else(|_| panic!("on {}", bytes.escape_ascii())));
    }
    assert!(accepted > rounds / 20, "only {accepted} mutants got past the readers");
}

/// A large document that ends its file is parsed in two halves. A prompt after it prevents that.
#[test]
fn two_cores_read_what_one_does_and_refuse_it_in_the_same_words() {
    let rng = &mut Rng::with_seed(2);
    let topics = (0..1000).map(|topic| format!(r#"{{"topic": "t{topic}", "min_isr": 1}}"#));
    let rows = (0..400).map(|row| {
        let more = [
            r#""size_bytes": 7.5, "isr": [2, 1]"#,
            r#""observers": [2], "note": "}, {""#,
            r#""adding_replicas": [1], "copied": [{"broker": 1, "bytes": 2}], "x": [{}, {}]"#,
        ];
        let (topic, number, more) = (row / 7 * 17 % 1000, row % 7, more[row % 3]);
        format!(r#"{{"topic": "t{topic}", "partition": {number}, "replicas": [1, 2], {more}}}"#)
    });
    let (topics, rows) = (topics.format(",\n"), rows.format(",\n"));
    let clean = format!(r#"{{"topics": [{topics}], "partitions": [{rows}]}}"#).into_bytes();
    assert!(clean.len() > 64 << 10);
    let read = |bytes: &[u8]| Snapshot::from_bytes("in.txt", bytes).map_err(|e| e.to_string());
    let mut accepted = 0;
    for _ in 0..300 {
        // The ends are spared, since a document that is left open would take the prompt in.
        let (start, end) = (&clean[..20], &clean[clean.len() - 200..clean.len() - 2]);
        let mut middle = clean[start.len()..clean.len() - 200].to_vec();
        mutate(&mut middle, std::slice::from_ref(&clean), rng);
        // This shifts the cut, which falls between rows or at what only looks like that.
        let padding = " ".repeat(rng.usize(..1000));
        let alone = [start, &middle, end, padding.as_bytes(), b"]}"].concat();
        let outcome = read(&alone);
        assert_eq!(outcome, read(&[&alone[..], b"\n$ "].concat()));
        accepted += usize::from(outcome.is_ok());
    }
    assert!((20..280).contains(&accepted), "{accepted} were read");
}
