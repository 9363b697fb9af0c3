//! The layers of `docs/architecture.md`: no module imports one above it. Test code may.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::{checkout, read};

/// Lowest first.
const LAYERS: [&str; 20] = [
    "text",
    "parallel",
    "retry",
    "http",
    "model",
    "formats",
    "kafka",
    "source",
    "objective",
    "problem",
    "optimise",
    "plan",
    "verify",
    "planner",
    "rollout",
    "execute",
    "report",
    "app",
    "cli",
    "library",
];

/// Crates that only one layer may name.
const CONFINED: [(&str, &str); 7] = [
    ("clap", "cli"),
    ("signal_hook", "cli"),
    ("indicatif", "cli"),
    ("rdkafka", "kafka"),
    ("kafka_protocol", "kafka"),
    ("good_lp", "optimise"),
    ("highs", "optimise"),
];

/// A module's file and those of its submodules, each without its comments and test code.
fn sources(stem: &Path, found: &mut Vec<(PathBuf, String)>) {
    let file = [stem.with_extension("rs"), stem.join("mod.rs")].into_iter().find(|f| f.exists());
    let file = file.unwrap_or_else(|| panic!("{stem:?} is no module"));
    let tests = Regex::new(r"(?ms)^#\[cfg\(test\)\]\n(?:[^\n]*;$|[^\n]*\{$.*?^\})").unwrap();
    let comments = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let code = comments.replace_all(&tests.replace_all(&read(&file), ""), "").into_owned();
    for inner in Regex::new(r"(?m)^(?:pub\S* )?mod (\w+);").unwrap().captures_iter(&code) {
        sources(&stem.join(&inner[1]), found);
    }
    found.push((file, code));
}

/// The top-level modules that `code` names, in `crate::a::b` or in `crate::{a::b, c::{d, e}}`.
fn imports(code: &str) -> Vec<&str> {
    let tokens = Regex::new(r"\w+|::|[{},]").unwrap();
    let mut modules = Vec::new();
    for path in code.split("crate::").skip(1) {
        let (mut depth, mut previous) = (0, ",");
        for token in tokens.find_iter(path).map(|token| token.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                _ if depth <= 1 && matches!(previous, "{" | ",") => modules.push(token),
                _ => {}
            }
            if depth == 0 {
                break;
            }
            previous = token;
        }
    }
    modules
}

#[test]
fn imports_are_found_at_the_top_level_alone() {
    let code = "use crate::{a::{b, c}, d};\nfn f() { crate::e::g(h, i) }";
    assert_eq!(imports(code), ["a", "d", "e"]);
}

#[test]
fn no_import_points_back() {
    let layer = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    let mut faults = Vec::new();
    for entry in fs::read_dir(checkout("src")).unwrap() {
        let stem = entry.unwrap().path().with_extension("");
        let module = stem.file_name().unwrap().to_str().unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("{module} has no layer"));
        let mut files = Vec::new();
        sources(&stem, &mut files);
        for (file, code) in &files {
            // What is no layer is an item of lib.rs, which is above them all.
            let above = imports(code).into_iter().filter(|m| layer(m).is_none_or(|at| at > own));
            let names = |name| Regex::new(&format!(r"(^|[^:\w]){name}::")).unwrap().is_match(code);
            let strayed = CONFINED.iter().filter(|&&(name, home)| home != module && names(name));
            let wrong = above.chain(strayed.map(|&(name, _)| name));
            faults.extend(wrong.map(|name| format!("{} uses {name}", file.display())));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// A service runs several use cases in one process.
#[test]
fn the_use_cases_print_nothing_and_keep_no_process_wide_state() {
    let forbidden = r"print(ln)?!|std(out|err)\(|\bstatic [A-Z]|set_var|mem::forget|process::exit";
    let (forbidden, mut files) = (Regex::new(forbidden).unwrap(), Vec::new());
    sources(&checkout("src/app"), &mut files);
    for (file, code) in &files {
        assert_eq!(forbidden.find(code), None, "{}", file.display());
    }
}
