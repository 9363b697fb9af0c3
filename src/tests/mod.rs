//! Tests of a lower crate that describe their cases with flags and files, and so need this one.

mod log_dirs;
mod verify;

#[test]
fn the_manual_lists_every_kind_of_risk() {
    let page = include_str!("../../docs/reports.md");
    for kind in crate::model::risk::RiskKind::ALL {
        assert!(page.contains(&format!("| `{kind}` |")), "{kind}");
    }
}
