//! The bundle folder, which gets all of its files or none.
//!
//! Files are written to a hidden stage first. A new folder is then one rename. An existing folder
//! may be a mount point, the working directory or the home of other files, so it stays, and its
//! few top-level entries are swapped: all the old ones leave before a new one arrives, `apply.sh`
//! leaves first and arrives last, and an error undoes the swap.

mod manifest;

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, bail, ensure};

use self::manifest::Manifest;
use super::{
    disk::{self, Lock, StagedFolder},
    rollout::SCRIPT,
};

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
    Ok(())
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
        self.manifest().add(name, content);
        file.write_all(content)
    }

    /// Waits until the files staged so far are on the disk. [`Stage::commit`] does so too.
    pub fn flush(&self) -> io::Result<()> {
        self.files.flush()
    }

    /// Moves the files into place. Returns where files that were in the way went, if any were.
    pub fn commit(self) -> Result<Option<PathBuf>> {
        fs::write(self.files.path().join(manifest::NAME), serde_json::to_vec(&self.manifest)?)?;
        if self.lock.is_some() {
            return self.swap();
        }
        // This fails if another run has filled the folder meanwhile.
        self.files.commit(&self.folder)?;
        Ok(None)
    }

    fn manifest(&self) -> MutexGuard<'_, Manifest> {
        self.manifest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn swap(&self) -> Result<Option<PathBuf>> {
        self.files.flush()?;
        let old = Manifest::read(&self.folder);
        let mut leaving = entries(&self.folder)?;
        leaving.retain(|name| {
            self.manifest().names(name)
                || OPTIONAL.contains(&name.as_str())
                || old.as_ref().is_some_and(|old| old.names(name))
        });
        leaving.sort_by_key(|name| name != SCRIPT);
        let mut arriving = entries(self.files.path())?;
        arriving.sort_by_key(|name| (name == SCRIPT, name != manifest::NAME));

        let bin = StagedFolder::new_in(&self.folder)?;
        let mut kept: Option<PathBuf> = None;
        let mut renames = Vec::new();
        for name in &leaving {
            let ours = old.as_ref().is_some_and(|old| old.is_unchanged(&self.folder, name));
            if !ours && kept.is_none() {
                kept = Some(self.new_keeping_folder()?);
            }
            let to = kept.as_deref().filter(|_| !ours).unwrap_or(bin.path());
            renames.push((self.folder.join(name), to.join(name)));
        }
        renames.extend(arriving.iter().map(|n| (self.files.path().join(n), self.folder.join(n))));

        if let Err((error, undone)) = rename_all(&renames) {
            if !undone {
                let bin = bin.keep();
                bail!("{error}; the earlier bundle is in {} until the next run", bin.display());
            }
            kept.map(fs::remove_dir);
            return Err(error.into());
        }
        disk::flush(&self.folder)?;
        Ok(kept)
    }

    fn new_keeping_folder(&self) -> io::Result<PathBuf> {
        let mut number = 1;
        loop {
            let path = self.folder.join(format!("replaced-{number}"));
            match fs::create_dir(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                made => return made.map(|()| path),
            }
        }
    }
}

/// Does every rename or none. A failure says whether those already done could be undone.
fn rename_all(renames: &[(PathBuf, PathBuf)]) -> Result<(), (io::Error, bool)> {
    for (done, (from, to)) in renames.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            let mut earlier = renames[..done].iter().rev();
            return Err((error, earlier.all(|(from, to)| fs::rename(to, from).is_ok())));
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().display().to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_rename_undoes_the_earlier_ones() {
        let home = tempfile::tempdir().unwrap();
        let at = |name| home.path().join(name);
        fs::write(at("a"), "kept").unwrap();
        let outcome = rename_all(&[(at("a"), at("b")), (at("absent"), at("c"))]);
        assert!(matches!(outcome, Err((_, true))));
        assert_eq!(entries(home.path()).unwrap(), ["a"]);
    }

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
