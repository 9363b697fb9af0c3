//! The JSON files in which a folder of proposals keeps its state, version 1.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::model::warning::Warning;

pub const VERSION: u64 = 1;

/// `None` if the file is absent. A damaged one is renamed, with a warning, so that it cannot stop
/// every later round. One from a later rackplan is an error.
pub fn read_versioned<T: DeserializeOwned>(
    path: &Path,
    warnings: &mut Vec<Warning>,
) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let mut read = || {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        if let Ok(Versioned { version }) = serde_json::from_slice(&bytes) {
            ensure!(version == VERSION, "it has version {version}; this rackplan reads {VERSION}");
        }
        serde_json::from_slice(&bytes).map(Some).or_else(|cause| {
            let aside = path.with_added_extension("damaged");
            fs::rename(path, &aside)?;
            warnings.push(Warning::DamagedFile {
                cause: cause.to_string(),
                path: aside.display().to_string(),
            });
            Ok(None)
        })
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(value)? + "\n").into_bytes())
}
