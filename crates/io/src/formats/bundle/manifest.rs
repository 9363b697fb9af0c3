//! The list of files that rackplan wrote in a folder, so that `--force` can tell them from others.

use std::{collections::BTreeMap, fs, hash::Hasher, path::Path};

use serde::{Deserialize, Serialize};

pub const NAME: &str = ".rackplan-files.json";

/// Each file's checksum, by its path in the bundle. It notices edits, not forgeries.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest(BTreeMap<String, String>);

impl Manifest {
    /// The folder's manifest, if it has one that can be read.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(NAME)).ok()?).ok()
    }

    pub fn add(&mut self, name: &str, content: &[u8]) {
        self.0.insert(name.to_owned(), checksum(content));
    }

    /// Whether it lists the top-level file or folder `name`.
    pub fn names(&self, name: &str) -> bool {
        name == NAME || self.0.keys().any(|path| path.split('/').next() == Some(name))
    }

    /// Whether `name` and everything under it is as rackplan wrote it. A link never is.
    pub fn is_unchanged(&self, folder: &Path, name: &str) -> bool {
        let path = folder.join(name);
        let Ok(kind) = fs::symlink_metadata(&path) else { return false };
        if kind.is_dir() {
            let inside = |entry: fs::DirEntry| {
                self.is_unchanged(folder, &format!("{name}/{}", entry.file_name().display()))
            };
            return fs::read_dir(path).is_ok_and(|mut all| all.all(|e| e.is_ok_and(inside)));
        }
        let unchanged = |sum: &String| fs::read(&path).is_ok_and(|bytes| checksum(&bytes) == *sum);
        kind.is_file() && (name == NAME || self.0.get(name).is_some_and(unchanged))
    }
}

/// Should the hash ever change, `--force` merely refuses to delete an old bundle.
fn checksum(content: &[u8]) -> String {
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(content);
    format!("{}:{:016x}", content.len(), hasher.finish())
}
