//! The layers of `docs/internals/architecture.md`: no module imports one above it, and no modules
//! of one folder import each other in a circle. Test code may.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use regex::Regex;

use crate::{checkout, read};

/// Each crate's folder with its modules, lowest first.
const CRATES: [(&str, &str); 4] = [
    (
        "crates/core/src",
        "text parallel model objective problem optimise plan verify planner maintenance",
    ),
    ("crates/io/src", "threads retry http formats kafka source"),
    ("crates/run/src", "rollout execute"),
    ("src", "report app web cli library"),
];

/// Crates that only one layer may name.
const CONFINED: [(&str, &str); 9] = [
    ("axum", "web"),
    ("tokio", "web"),
    ("clap", "cli"),
    ("signal_hook", "cli"),
    ("indicatif", "cli"),
    ("rdkafka", "kafka"),
    ("kafka_protocol", "kafka"),
    ("good_lp", "optimise"),
    ("highs", "optimise"),
];

type ModulePath = Vec<String>;

/// Adds a module and its submodules, each without its comments and test code.
fn add_module(file: &Path, path: ModulePath, modules: &mut BTreeMap<ModulePath, String>) {
    let tests =
        Regex::new(r"(?ms)^#\[cfg\((?:any\()?test\b[^\n]*\n(?:[^\n]*;$|[^\n]*\{$.*?^\})").unwrap();
    let comments = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let code = comments.replace_all(&tests.replace_all(&read(file), ""), "").into_owned();
    let is_root = file.ends_with("mod.rs") || file.ends_with("lib.rs");
    let folder = if is_root { file.parent().unwrap().into() } else { file.with_extension("") };
    for inner in Regex::new(r"(?m)^(?:pub\S* )?mod (\w+);").unwrap().captures_iter(&code) {
        let files = [format!("{}.rs", &inner[1]), format!("{}/mod.rs", &inner[1])];
        let file = files.map(|name| folder.join(name)).into_iter().find(|file| file.exists());
        add_module(&file.unwrap(), [path.clone(), vec![inner[1].into()]].concat(), modules);
    }
    modules.extend((!path.is_empty()).then_some((path, code)));
}

/// The modules of all crates. Each crate names the lower ones' modules as its own.
fn modules() -> BTreeMap<ModulePath, String> {
    let mut modules = BTreeMap::new();
    for (folder, _) in CRATES {
        add_module(&checkout(folder).join("lib.rs"), Vec::new(), &mut modules);
    }
    modules
}

/// The whole path of everything that `code`, in module `own`, names from `crate` or `super`.
fn imports(own: &[String], code: &str) -> Vec<ModulePath> {
    let tokens = Regex::new(r"\w+|::|\S").unwrap();
    let mut found = Vec::new();
    for start in Regex::new(r"(?:^|[^:\w])((?:crate|super)::)").unwrap().captures_iter(code) {
        let (mut outer, mut path) = (Vec::<ModulePath>::new(), own.to_vec());
        for token in tokens.find_iter(&code[start.get(1).unwrap().start()..]).map(|t| t.as_str()) {
            match token {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "::" | "self" => {}
                "{" => outer.push(path.clone()),
                "," | "}" if !outer.is_empty() => {
                    found.push(std::mem::replace(&mut path, outer.last().unwrap().clone()));
                    if token == "}" && outer.pop().is_some() && outer.is_empty() {
                        break;
                    }
                }
                word if word.starts_with(char::is_alphabetic) => path.push(word.into()),
                _ if outer.is_empty() => {
                    found.push(path);
                    break;
                }
                _ => {}
            }
        }
    }
    found
}

#[test]
fn imports_are_found_with_their_whole_paths() {
    let code = "use crate::{a::{b, c}, d};\nfn f() { super::e::g(h, i) }";
    let found = imports(&["x".into(), "y".into()], code);
    let found: BTreeSet<_> = found.iter().map(|path| path.join("::")).collect();
    assert_eq!(found, ["a", "a::b", "a::c", "d", "x::e::g"].map(String::from).into());
}

#[test]
fn no_import_points_back() {
    let layers: Vec<_> = CRATES.iter().flat_map(|(_, modules)| modules.split(' ')).collect();
    let layer = |name: &str| layers.iter().position(|&layer| layer == name);
    let mut faults = Vec::new();
    for (path, code) in modules() {
        let own = layer(&path[0]).unwrap_or_else(|| panic!("{} has no layer", path[0]));
        let imported = imports(&path, &code).into_iter().filter_map(|to| to.first().cloned());
        // What is no layer is an item of lib.rs, which is above them all.
        let above = imported.filter(|module| layer(module).is_none_or(|at| at > own));
        let names = |name| Regex::new(&format!(r"(^|[^:\w]){name}::")).unwrap().is_match(&code);
        let strayed = CONFINED.iter().filter(|&&(name, home)| home != path[0] && names(name));
        let wrong = above.chain(strayed.map(|&(name, _)| name.into()));
        faults.extend(wrong.map(|name| format!("{} uses {name}", path.join("::"))));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// A folder's `mod.rs` holds what its files share, so they may import from it.
#[test]
fn no_modules_of_one_folder_import_each_other_in_a_circle() {
    let modules = modules();
    let mut edges = BTreeSet::new();
    for (from, code) in &modules {
        for to in imports(from, code) {
            let differs_at = from.iter().zip(&to).position(|(one, other)| one != other);
            let siblings = differs_at.map(|at| (from[..=at].to_vec(), to[..=at].to_vec()));
            edges.extend(siblings.filter(|(_, to)| modules.contains_key(to)));
        }
    }
    assert!(edges.len() > 100);
    // Only circles survive the removal of the edges that no other edge leads to, or follows.
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if edges.len() == before {
            break;
        }
    }
    let circles: Vec<_> =
        edges.iter().map(|(a, b)| format!("{} -> {}", a.join("::"), b.join("::"))).collect();
    assert!(circles.is_empty(), "{circles:#?}");
}
