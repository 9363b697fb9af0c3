//! Writes that a crash or a full disk cannot leave half done.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};

/// Gives the file this content in one step. A file that has it already is left alone.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    // A link stays a link.
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    replace_via(path.parent().unwrap_or(&path), &path, content)
}

/// The same, with the unfinished copy in `scratch`, which must be on the same file system.
pub fn replace_via(scratch: &Path, path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        match fs::metadata(path) {
            // A rename would put a file in place of the device or pipe.
            Ok(there) if !there.is_file() => return Err(io::Error::other("it is not a file")),
            Ok(_) if fs::read(path).is_ok_and(|old| old == content) => return Ok(()),
            _ => {}
        }
        // Other users read these files, node_exporter's for one.
        let usual = fs::Permissions::from_mode(0o666);
        let mut builder = tempfile::Builder::new();
        let mut file = builder.prefix(".rackplan-").permissions(usual).tempfile_in(scratch)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Waits until everything under `path` is on the disk.
pub fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}
