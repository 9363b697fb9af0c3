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
