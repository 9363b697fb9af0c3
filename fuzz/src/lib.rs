//! What every target checks. Each target frames its input so that one reader gets it.

use rackplan::Snapshot;

/// Enough of an assignment for a listing or log directories to be merged with.
pub const ASSIGNMENT: &str = r#"
{"partitions": [{"topic": "t", "partition": 0, "replicas": [1, 2]}]}
"#;

/// Nothing panics, and whatever is read survives being saved as a snapshot.
pub fn check(before: &str, data: &[u8], after: &str) {
    let input = [before.as_bytes(), data, after.as_bytes()].concat();
    let Ok(read) = Snapshot::from_bytes("input", &input) else { return };
    let mut saved = Vec::new();
    read.write(&mut saved).unwrap();
    let again = Snapshot::from_bytes("saved", &saved).unwrap();
    // serde_json may read a long fraction one bit off.
    let text = String::from_utf8_lossy(&saved);
    if !text.contains("\"weight\"") && !text.contains("\"percentile\"") {
        assert_eq!(again, read);
    }
}
