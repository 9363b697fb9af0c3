//! Atomic writes, and the lock that keeps two runs out of one folder.
//!
//! A file or a folder is built under a hidden name beside its destination, flushed to the disk and
//! then renamed, so a crash or a power cut leaves the old content or the new. The writer locks that
//! hidden stage while it works. One that nobody has locked is a dead run's, and the next write to
//! the same folder removes it.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, Result, bail};
use tempfile::{Builder, TempDir};

const STAGE_PREFIX: &str = ".rackplan-stage-";
/// Flushes that wait together share one commit of the file system's journal. One thread took
/// 0.5 s longer, or 10% of the run, for the bundle of a million partitions.
const FLUSH_THREADS: usize = 16;

/// Gives the file this content in one step. Its folder must exist. A symbolic link stays one, and
/// a file that already has the content is left alone.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        // A link to a file that is not there yet cannot be resolved whole.
        let target = fs::read_link(path).map_or(path.into(), |to| path.with_file_name("").join(to));
        let path = path.canonicalize().or_else(|_| std::path::absolute(target))?;
        match fs::metadata(&path) {
            // A rename would put a file in place of the device or pipe.
            Ok(there) if !there.is_file() => return Err(io::Error::other("it is not a file")),
            Ok(_) if fs::read(&path).is_ok_and(|old| old == content) => return Ok(()),
            _ => {}
        }
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let (mut file, _lock) = stage(folder, 0o666, |builder| builder.tempfile_in(folder))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        flush(folder)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removed = fs::symlink_metadata(path).and_then(|there| match there.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    });
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Waits until a file's content, or the names in a folder, are on the disk.
pub fn flush(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        // Some network and FUSE file systems have nothing to flush in a folder, and say so.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput && path.is_dir() => Ok(()),
        outcome => outcome,
    }
}

/// A hidden folder to build in. Dropping it removes it.
pub struct StagedFolder {
    folder: TempDir,
    _lock: File,
}

impl StagedFolder {
    /// `home` must be on the same file system as the destination.
    pub fn new_in(home: &Path) -> io::Result<Self> {
        let (folder, _lock) = stage(home, 0o777, |builder| builder.tempdir_in(home))?;
        Ok(Self { folder, _lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Waits until everything in it is on the disk.
    pub fn flush(&self) -> io::Result<()> {
        let mut paths = Vec::new();
        list_tree(self.path().into(), &mut paths)?;
        thread::scope(|scope| {
            let shares = paths.chunks(paths.len().div_ceil(FLUSH_THREADS));
            let flushing: Vec<_> = shares
                .map(|share| scope.spawn(|| share.iter().try_for_each(|path| flush(path))))
                .collect();
            flushing.into_iter().try_for_each(|share| share.join().expect("flush does not panic"))
        })
    }

    /// Gives it its real name. This fails if a folder with anything in it has that name.
    pub fn commit(self, destination: &Path) -> io::Result<()> {
        self.flush()?;
        fs::rename(self.path(), destination)?;
        self.keep();
        flush(std::path::absolute(destination)?.parent().ok_or(io::ErrorKind::InvalidInput)?)
    }

    /// Leaves it where it is, until the next write beside it.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }
}

/// Whether an entry of a folder is a write in progress, or the remains of one.
pub fn is_stage(name: &str) -> bool {
    name.starts_with(STAGE_PREFIX)
}

/// Makes a stage and locks it. The umask narrows `mode`, as it does for any new file.
fn stage<T: AsRef<Path>>(
    home: &Path,
    mode: u32,
    create: impl Fn(&Builder) -> io::Result<T>,
) -> io::Result<(T, File)> {
    remove_stale_stages(home);
    let mut builder = Builder::new();
    builder.prefix(STAGE_PREFIX).permissions(fs::Permissions::from_mode(mode));
    loop {
        let stage = create(&builder)?;
        // Until it is locked another run may take it for stale and remove it. Then make another.
        match File::open(&stage) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => {
                let lock = opened?;
                let taken = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
                if !taken && stage.as_ref().exists() {
                    return Ok((stage, lock));
                }
            }
        }
    }
}

/// Failures are ignored: a stage that cannot be removed, such as another user's, does no harm.
pub fn remove_stale_stages(home: &Path) {
    for entry in fs::read_dir(home).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_stage)
            && entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file())
            && let Ok(stage) = File::open(entry.path())
            && stage.try_lock().is_ok()
        {
            let _ = remove(&entry.path());
        }
    }
}

fn list_tree(path: PathBuf, paths: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(&path)?.try_for_each(|entry| list_tree(entry?.path(), paths))?;
    }
    paths.push(path);
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("another run is using it")]
pub struct Busy;

/// Keeps other runs out until it is dropped or the process ends. It is the lock of `flock(1)`.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Locks a folder, or a file that it creates if need be. Fails with [`Busy`] rather than wait.
    pub fn take(path: &Path) -> Result<Self> {
        let file = match path.is_dir() {
            true => File::open(path)?,
            false => File::options().create(true).append(true).open(path)?,
        };
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(Busy),
            // Some network file systems cannot lock, which is no reason to refuse them.
            Err(TryLockError::Error(error)) => tracing::warn!(
                "{} cannot be locked ({error}). Make sure that no other run uses it.",
                path.display()
            ),
        }
        Ok(Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would leave it held while a child process is between fork and exec.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        entries.map(|entry| entry.unwrap().file_name().display().to_string()).sorted().collect()
    }

    #[test]
    fn a_write_removes_a_dead_runs_stages_and_spares_a_living_one() {
        let home = tempfile::tempdir().unwrap();
        let living = StagedFolder::new_in(home.path()).unwrap();
        fs::create_dir_all(home.path().join(".rackplan-stage-dead/batches")).unwrap();
        fs::write(home.path().join(".rackplan-stage-file"), "half").unwrap();
        write(&home.path().join("a"), b"whole").unwrap();
        living.commit(&home.path().join("b")).unwrap();
        assert_eq!(names(home.path()), ["a", "b"]);
    }

    #[test]
    fn writers_in_one_folder_do_not_remove_each_others_stages() {
        let home = tempfile::tempdir().unwrap();
        thread::scope(|scope| {
            for name in ["a", "b", "c", "d"] {
                let path = home.path().join(name);
                scope.spawn(move || (0..50).for_each(|n| write(&path, &[n]).unwrap()));
            }
        });
        assert_eq!(names(home.path()), ["a", "b", "c", "d"]);
    }

    #[test]
    fn a_link_stays_a_link() {
        let home = tempfile::tempdir().unwrap();
        let (file, link) = (home.path().join("file"), home.path().join("link"));
        std::os::unix::fs::symlink("file", &link).unwrap();
        for content in [b"first", b"later"] {
            write(&link, content).unwrap();
            assert!(link.is_symlink());
            assert_eq!(fs::read(&file).unwrap(), content);
        }
    }

    #[test]
    fn a_lock_has_one_holder_at_a_time() {
        let home = tempfile::tempdir().unwrap();
        for path in [home.path(), &home.path().join("lock")] {
            let first = Lock::take(path).unwrap();
            assert!(Lock::take(path).unwrap_err().is::<Busy>());
            drop(first);
            Lock::take(path).unwrap();
        }
    }
}
