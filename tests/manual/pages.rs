//! The `console` blocks of the how-to pages, run in order in one shell for each page.
//!
//! After each `$ ` command comes its standard output, or its error message if it has no other.
//! A last line `...` cuts the output short, after the number of unindented lines that the page shows.
//! `(exit status N)` follows unless that is 0; blessing never changes it, so that a broken example
//! cannot be blessed.

use std::{fs, path::PathBuf};

use itertools::Itertools;
use regex::{Captures, Regex};

use crate::{HINT, Shell, blessing, checkout, read};

const PAGES: &[&str] = &[
    "install",
    "add-brokers",
    "drain-a-broker",
    "replace-a-dead-broker",
    "see-the-load",
    "relieve-a-full-disk",
    "relieve-a-hot-broker",
    "lose-a-zone",
    "repair-racks",
    "change-replication-factor",
    "give-a-tenant-brokers",
    "keep-leaders-in-a-zone",
    "balance-or-replace-a-disk",
    "size-a-cluster",
    "shrink-a-cluster",
    "restart-a-cluster",
    "create-a-topic",
    "review-a-plan",
    "schedule-proposals",
];

/// The command and what it prints today. `step` is the text after a `$ `.
fn replay(shell: &Shell, step: &str) -> String {
    let parts = r"(?s)^((?:[^\n]*\\\n)*[^\n]*\n)(.*?)(\.\.\.\n)?(\(exit status (\d+)\)\n)?$";
    let parts = Regex::new(parts).unwrap().captures(step).unwrap();
    let part = |index| parts.get(index).map_or("", |found| found.as_str());
    let (command, shown, ellipsis, status) = (part(1), part(2), part(3), part(4));

    let output = shell.run(command);
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert_eq!(output.status.code(), part(5).parse().ok().or(Some(0)), "{command}{stderr}");
    let mut printed = if stdout.is_empty() { stderr } else { stdout };
    if !ellipsis.is_empty() {
        let unindented = Regex::new(r"(?m)^\S").unwrap();
        let cut = unindented.find_iter(&printed).nth(unindented.find_iter(shown).count());
        let kept = &printed[..cut.map_or(printed.len(), |line| line.start())];
        printed = kept.trim_end().to_owned() + "\n";
    }
    format!("$ {command}{printed}{ellipsis}{status}")
}

#[test]
fn each_page_shows_what_its_commands_print() {
    let blocks = Regex::new(r"(?ms)^```console\n(.*?)^```$").unwrap();
    let prompts = Regex::new(r"(?m)^\$ ").unwrap();
    for page in PAGES.iter().map(|page| format!("docs/{page}.md")).chain(["README.md".into()]) {
        let path = checkout(&page);
        let (text, shell) = (read(&path), Shell::new());
        assert!(blocks.is_match(&text), "{page} has no example");
        let today = blocks.replace_all(&text, |block: &Captures| {
            let steps = prompts.split(&block[1]).skip(1).map(|step| replay(&shell, step));
            format!("```console\n{}```", steps.format(""))
        });
        if blessing() && today != text {
            // In one step, since other tests read the pages.
            fs::write(path.with_extension("new"), today.as_bytes()).unwrap();
            fs::rename(path.with_extension("new"), path).unwrap();
        } else {
            assert!(today == text, "{page} should now read:\n{today}\n{HINT}");
        }
    }
}

/// The Markdown files of a folder of the checkout.
fn pages_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(checkout(folder)).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "md"))
}

#[test]
fn links_lead_to_files_and_headings() {
    let links = Regex::new(r"\]\(([^)#]*)#?([^)]*)\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let mut broken = Vec::new();
    for page in ["", "docs", "docs/internals", "plans"].into_iter().flat_map(pages_in) {
        for (link, [file, wanted]) in links.captures_iter(&read(&page)).map(|c| c.extract()) {
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || read(&target).lines().any(|l| l.starts_with('#') && anchor(l) == wanted);
            if !(file.contains("://") || target.exists() && (wanted.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read(checkout("README.md"));
    for page in pages_in("docs").chain(pages_in("docs/internals")) {
        let link = format!("]({})", page.strip_prefix(checkout("")).unwrap().display());
        assert!(readme.contains(&link), "{link}");
    }
}
