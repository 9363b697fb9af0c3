//! Rack, cluster and file names stay text in every format.

use serde_json::Value;

use crate::support::*;

pub const RACKS: [&str; 3] = [
    "<img src=x onerror=alert(1)></td></script><b id=injected>",
    "\x1b[2J\u{9b}31m\u{202e}\r\nFORGED ``` | [x](http://y.test)",
    "\" onmouseover=\"alert(1) {{ 7*7 }} @team",
];
const FILE: &str = "<b id=injected>\x1b[2J\nFORGED.json";

/// The output of each command, for a cluster and a plan file with awkward names.
pub fn reports(format: &str) -> Vec<Ran> {
    let racks = [RACKS[0], RACKS[0], RACKS[1], RACKS[2]];
    let mut cluster = cluster(&racks, &[&[1, 2, 3], &[1, 3, 4], &[1, 2, 4]]);
    cluster["cluster_id"] = RACKS[0].into();
    let desk = Desk::new(&cluster);
    desk.write(FILE, reassignment(&[&[1, 2, 4], &[1, 2, 3]]));
    let mut compare = desk.command("compare cluster.json --with-optimal --plan");
    compare.arg(FILE);
    let commands = [desk.command("check cluster.json"), desk.command("plan cluster.json"), compare];
    let run = |mut command: std::process::Command| {
        Ran::from(command.arg("--format").args(format.split(' ')).output().unwrap()).exits(0)
    };
    commands.map(run).into()
}

#[test]
fn no_format_passes_an_escape_sequence_or_a_forged_line() {
    for format in ["text", "text --details", "markdown", "html", "json"] {
        for Ran { stdout, stderr, .. } in reports(format) {
            // A summary names only the racks that matter.
            assert!(format == "text" || stdout.contains("FORGED"), "{stdout}");
            for printed in [stdout, stderr] {
                assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']), "{printed}");
                assert!(!printed.contains("\nFORGED"), "{printed}");
            }
        }
    }
}

#[test]
fn json_keeps_names_exactly() {
    for ran in reports("json") {
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(report["cluster"]["racks"][0]["name"], RACKS[1]);
    }
}

#[test]
fn markdown_has_no_markup_from_names_outside_its_fences() {
    for ran in reports("markdown") {
        let mut fence = None;
        for line in ran.stdout.lines() {
            let ticks = line.chars().take_while(|&c| c == '`').count();
            match fence {
                Some(opened) if ticks >= opened => fence = None,
                None if ticks >= 3 => fence = Some(ticks),
                Some(_) => {}
                None => {
                    let unescaped: String =
                        line.split('\\').map(|part| part.get(1..).unwrap_or("")).collect();
                    for markup in ["<", "`", "](", "://", "@team"] {
                        assert!(!unescaped.contains(markup), "{line}");
                    }
                }
            }
        }
        assert_eq!(fence, None);
    }
}
