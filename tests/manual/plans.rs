//! The worked examples in `plans/`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use crate::{HINT, Shell, blessing, checkout, read};

/// The same in every bundle, too long to read in a repository, and a list of checksums.
const LEFT_OUT: [&str; 3] = ["apply.sh", "report.html", ".rackplan-files.json"];

pub fn all() -> Vec<PathBuf> {
    let entries = fs::read_dir(checkout("plans")).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).sorted().collect()
}

fn files(bundle: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut left) = (BTreeMap::new(), vec![bundle.to_owned()]);
    while let Some(path) = left.pop() {
        if path.is_dir() {
            left.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if !LEFT_OUT.iter().any(|name| path.ends_with(name)) {
            files.insert(path.strip_prefix(bundle).unwrap().to_owned(), read(path));
        }
    }
    files
}

#[test]
fn each_command_gives_its_bundle() {
    let shell = Shell::new();
    assert!(all().contains(&checkout("plans/two-racks")));
    for example in all() {
        let folder = example.strip_prefix(checkout("")).unwrap();
        shell.succeed(&format!("cd {}; . ./command", folder.display()));
        let (made, kept) = (files(&shell.path(folder).join("bundle")), example.join("bundle"));
        if blessing() {
            if kept.exists() {
                fs::remove_dir_all(&kept).unwrap();
            }
            for (name, content) in &made {
                fs::create_dir_all(kept.join(name).parent().unwrap()).unwrap();
                fs::write(kept.join(name), content).unwrap();
            }
        }
        let kept = files(&kept);
        let differs = |name: &&PathBuf| made.get(*name) != kept.get(*name);
        let differing = made.keys().chain(kept.keys()).unique().filter(differs).collect_vec();
        assert!(differing.is_empty(), "{differing:?} differ in {folder:?}. {HINT}");
    }
}
