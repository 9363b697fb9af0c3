//! The bundle folder, which gets all of its files or none.
//!
//! Files are written to a hidden stage first. A new folder is then one rename. An existing folder
//! may be a mount point, the working directory or the home of other files, so it stays: the old
//! bundle is deleted from it, and the new one is moved in. A bundle runs only with its record, which
//! is deleted first and arrives last, so a crash in between leaves nothing that runs.

mod manifest;

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use self::manifest::Manifest;
use super::{
    disk::{self, Lock, StagedFolder},
    rollout::{RECORD, SCRIPT},
};
use crate::text::list;

/// What a bundle holds only sometimes. Left beside a newer bundle, it would pass for part of it.
const OPTIONAL: [&str; 6] =
    ["reassignment.json", "rollback.json", "election.json", "elections", "batches", SCRIPT];

/// Refuses a folder with anything in it, unless `force` is set.
pub fn ensure_free(folder: &Path, force: bool) -> Result<()> {
    let names = match entries(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        names => names.with_context(|| format!("cannot use {} as a folder", folder.display()))?,
    };
    ensure!(
        force || names.iter().all(|name| disk::is_stage(name)),
        "{} is not empty. Choose another folder, or pass --force to replace the bundle in it and \
         keep any other files",
        folder.display()
    );
    replaceable(folder, &Manifest::default()).map(drop)
}

/// The entries that must go to make room for `new`. Only what rackplan wrote is ever deleted: an
/// edited `rollback.json` may be the only way back.
fn replaceable(folder: &Path, new: &Manifest) -> Result<Vec<String>> {
    let old = Manifest::read(folder).unwrap_or_default();
    let mut names = entries(folder)?;
    names.retain(|name| new.names(name) || old.names(name) || OPTIONAL.contains(&name.as_str()));
    names.sort();
    let foreign = list(names.iter().filter(|name| !old.is_unchanged(folder, name)));
    ensure!(
        foreign.is_empty(),
        "--force deletes only what rackplan wrote, and these in {} were edited or written by \
         something else: {foreign}. Move them away, or choose another folder",
        folder.display()
    );
    Ok(names)
}

/// Whether the folder holds an unedited bundle and nothing else but the entries named in `besides`.
pub fn is_as_written(folder: &Path, besides: &[&str]) -> bool {
    let Some(manifest) = Manifest::read(folder) else { return false };
    let known = |name: &String| {
        besides.contains(&name.as_str())
            || disk::is_stage(name)
            || manifest.is_unchanged(folder, name)
    };
    entries(folder).is_ok_and(|names| names.iter().all(known))
}

pub struct Stage {
    folder: PathBuf,
    files: StagedFolder,
    manifest: Mutex<Manifest>,
    /// Held while writing into a folder that exists.
    lock: Option<Lock>,
}

impl Stage {
    pub fn new(folder: &Path, force: bool) -> Result<Self> {
        // Without a trailing `/.`, which a rename does not accept.
        let folder: PathBuf = std::path::absolute(folder)?.components().collect();
        let lock = folder.is_dir().then(|| Lock::take(&folder)).transpose()?;
        ensure_free(&folder, force)?;
        let home = if lock.is_some() { &folder } else { folder.parent().unwrap_or(&folder) };
        fs::create_dir_all(home)?;
        let files = StagedFolder::new_in(home)?;
        Ok(Self { folder, files, manifest: Mutex::default(), lock })
    }

    /// Stages a file. `name` is its path in the bundle; a script is made executable.
    pub fn add(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let path = self.files.path().join(name);
        let mode = if name.ends_with(".sh") { 0o777 } else { 0o666 };
        let create = || File::options().write(true).create_new(true).mode(mode).open(&path);
        let mut file = create().or_else(|error| match path.parent() {
            Some(parent) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| create())
            }
            _ => Err(error),
        })?;
        self.manifest.lock().add(name, content);
        file.write_all(content)
    }

    /// Moves the files into place.
    pub fn commit(self) -> Result<()> {
        fs::write(
            self.files.path().join(manifest::NAME),
            serde_json::to_vec(&*self.manifest.lock())?,
        )?;
        if self.lock.is_some() {
            return self.replace();
        }
        // This fails if another run has filled the folder meanwhile.
        self.files.commit(&self.folder)?;
        Ok(())
    }

    fn replace(&self) -> Result<()> {
        self.files.flush()?;
        // The manifest always covers the files that are there, so the next run can delete them.
        let order = |name: &String| (name == RECORD, name != manifest::NAME);
        let mut leaving = replaceable(&self.folder, &self.manifest.lock())?;
        leaving.sort_by_key(order);
        leaving.iter().rev().try_for_each(|name| disk::remove(&self.folder.join(name)))?;
        let mut arriving = entries(self.files.path())?;
        arriving.sort_by_key(order);
        for name in arriving {
            fs::rename(self.files.path().join(&name), self.folder.join(&name))?;
        }
        Ok(disk::flush(&self.folder)?)
    }
}

fn entries(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().display().to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_stage_leaves_nothing() {
        let home = tempfile::tempdir().unwrap();
        let stage = Stage::new(&home.path().join("out"), false).unwrap();
        stage.add("batches/0001.json", b"{}").unwrap();
        drop(stage);
        assert!(entries(home.path()).unwrap().is_empty());
    }

    #[test]
    fn a_bundle_with_an_addition_or_an_edit_is_not_as_written() {
        let home = tempfile::tempdir().unwrap();
        let out = &home.path().join("out");
        let stage = Stage::new(out, false).unwrap();
        stage.add("batches/0001.json", b"[1]").unwrap();
        stage.commit().unwrap();
        fs::write(out.join("mark"), "").unwrap();
        assert!(is_as_written(out, &["mark"]) && !is_as_written(out, &[]));
        fs::write(out.join("batches/0001.json"), "[2]").unwrap();
        assert!(!is_as_written(out, &["mark"]));
    }

    #[test]
    fn a_second_writer_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let _first = Stage::new(home.path(), true).unwrap();
        let second = Stage::new(home.path(), true).err().unwrap();
        assert!(second.to_string().contains("another run"));
    }
}
