//! Rack labels that probably do not mean what Kafka takes them to mean.

use std::{collections::BTreeMap, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;

/// A zone, then a word for something inside a zone and its name; or two parts of a path.
static COMPOSITE: LazyLock<Regex> = LazyLock::new(|| {
    let inner = "(?-u:(?i:rack|row|cage|cabinet|hall|room|pod|host|node|fd|r))";
    let pattern = format!("^(.+?)[-_.:/ ]{inner}[-_. ]?(?:[0-9]+[a-zA-Z]?|[a-zA-Z])$|^(.+)/[^/]+$");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Groups of labels that differ only in case or spacing.
pub fn alike_labels(racks: &[impl AsRef<str>]) -> Vec<Vec<String>> {
    let plain = |label: &str| label.split_whitespace().collect::<String>().to_lowercase();
    grouped(racks, plain).filter(|g| g.len() > 1).collect()
}

/// Groups of labels that seem to name racks of one zone, such as `az-1-rack-07` and `az-1-rack-08`.
/// Empty if all would be in one zone, where it makes no difference.
pub fn composite_labels(racks: &[impl AsRef<str>]) -> Vec<Vec<String>> {
    let zone = |label: &str| {
        let groups = COMPOSITE.captures(label);
        groups.and_then(|g| g.get(1).or(g.get(2))).map_or(label, |zone| zone.as_str()).to_owned()
    };
    let zones = grouped(racks, zone).collect_vec();
    let several = zones.len() > 1;
    zones.into_iter().filter(|group| several && group.len() > 1).collect()
}

fn grouped(
    racks: &[impl AsRef<str>],
    key: fn(&str) -> String,
) -> impl Iterator<Item = Vec<String>> {
    let mut groups: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for rack in racks.iter().map(AsRef::as_ref) {
        groups.entry(key(rack)).or_default().push(rack.into());
    }
    groups.into_values()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_spacing_make_labels_alike() {
        assert_eq!(alike_labels(&["AZ-a", "az-a ", "az-b"]), [["AZ-a", "az-a "]]);
    }

    #[test]
    fn racks_that_share_a_zone_are_composite() {
        let labels = ["az-1-rack-07", "az-1-rack-08", "az-2-rack-01"];
        assert_eq!(composite_labels(&labels), [["az-1-rack-07", "az-1-rack-08"]]);
        assert_eq!(composite_labels(&["/dc1/a", "/dc1/b", "/dc2/a"]), [["/dc1/a", "/dc1/b"]]);
    }

    #[test]
    fn ordinary_zone_names_are_not_composite() {
        for labels in [
            ["us-east-1a", "us-east-1b", "us-west-2a"],
            ["use1-az1", "use1-az2", "use2-az1"],
            ["rack-a", "rack-b", "rack-c"],
            ["dc1-rack1", "dc1-rack2", "dc1-rack3"],
            ["europe-west1-b", "europe-west1-c", "europe-west4-a"],
        ] {
            assert!(composite_labels(&labels).is_empty(), "{labels:?}");
        }
    }
}
