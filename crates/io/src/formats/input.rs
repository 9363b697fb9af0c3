//! Files as text, and places in them.

use std::{
    borrow::Cow,
    fmt::Display,
    fs::File,
    io::{self, ErrorKind, Read},
    path::Path,
};

use anyhow::{Context, anyhow, ensure};

use super::limits::MAX_INPUT_BYTES;

/// Why some input cannot be taken, worded to follow a file and line.
pub type Cause = String;

/// Reads to the end, or fails with [`ErrorKind::FileTooLarge`] once past `limit` bytes.
/// `length` is the size to expect, or 0 if that is unknown.
pub fn read_at_most(reader: impl Read, length: u64, limit: u64) -> io::Result<Vec<u8>> {
    if length <= limit {
        let mut bytes = Vec::with_capacity(length as usize);
        if reader.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
            return Ok(bytes);
        }
    }
    let message = format!("it is over the limit of {} MiB", limit >> 20);
    Err(io::Error::new(ErrorKind::FileTooLarge, message))
}

/// [`read_at_most`] for a file.
pub fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    read_at_most(&file, file.metadata()?.len(), limit)
}

/// A file's bytes, under the name that messages use.
pub struct RawInput {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl RawInput {
    /// Reads a file, or standard input for `-`, if it has at most `room` bytes.
    pub fn read(path: &Path, room: u64) -> anyhow::Result<Self> {
        let (name, bytes) = match path == Path::new("-") {
            true => ("standard input".into(), read_at_most(io::stdin(), 0, room)),
            false => (path.display().to_string(), read_file(path, room)),
        };
        match bytes {
            Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(too_large(&name)),
            bytes => {
                Ok(Self { bytes: bytes.with_context(|| format!("cannot read {name}"))?, name })
            }
        }
    }
}

pub fn check_length(name: &str, bytes: &[u8]) -> anyhow::Result<()> {
    ensure!(bytes.len() as u64 <= MAX_INPUT_BYTES, too_large(name));
    Ok(())
}

fn too_large(name: &str) -> anyhow::Error {
    anyhow!("{name}: the input is over the limit of {} GiB", MAX_INPUT_BYTES >> 30)
}

pub struct Input<'a> {
    pub name: &'a str,
    pub text: Cow<'a, str>,
}

impl<'a> Input<'a> {
    /// UTF-8, unless a byte order mark says UTF-16.
    pub fn decode(name: &'a str, bytes: &'a [u8]) -> Self {
        Self { name, text: encoding_rs::UTF_8.decode(bytes).0 }
    }

    /// The file and line of a byte offset. Lines are counted only when a message needs them.
    pub fn place(&self, offset: usize) -> String {
        let before = &self.text.as_bytes()[..offset];
        let ends_line = |&at: &usize| before[at] == b'\n' || before.get(at + 1) != Some(&b'\n');
        let line = 1 + memchr::memchr2_iter(b'\n', b'\r', before).filter(ends_line).count();
        format!("{}, line {line}", self.name)
    }

    pub fn error(&self, offset: usize, cause: impl Display) -> anyhow::Error {
        anyhow!("{}: {cause}", self.place(offset))
    }
}

/// Where a fact was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub input: u32,
    pub offset: u32,
}

impl Origin {
    /// Another place in the same input. [`MAX_INPUT_BYTES`] keeps offsets within 32 bits.
    pub fn at(self, offset: usize) -> Self {
        Self { offset: offset as u32, ..self }
    }
}

/// The start of a user's text, in quotes, for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
