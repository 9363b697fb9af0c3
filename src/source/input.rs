//! Files as text, and places in them.

use std::{
    borrow::Cow,
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, ensure};

use super::limits::MAX_INPUT_BYTES;

/// A file's bytes, under the name that messages use.
pub struct RawInput {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl RawInput {
    /// Reads a file, or standard input for `-`, if it has at most `room` bytes.
    pub fn read(path: &Path, room: u64) -> anyhow::Result<Self> {
        let from_stdin = path == Path::new("-");
        let name = if from_stdin { "standard input".into() } else { path.display().to_string() };
        let unreadable = || format!("cannot read {name}");
        let mut bytes = Vec::new();
        let reader: Box<dyn Read> = if from_stdin {
            Box::new(io::stdin())
        } else {
            let file = File::open(path).with_context(unreadable)?;
            let length = file.metadata().with_context(unreadable)?.len();
            check_length(&name, length, room)?;
            bytes.reserve_exact(length as usize);
            Box::new(file)
        };
        // A pipe does not know its length.
        reader.take(room + 1).read_to_end(&mut bytes).with_context(unreadable)?;
        check_length(&name, bytes.len() as u64, room)?;
        Ok(Self { name, bytes })
    }
}

pub fn check_length(name: &str, length: u64, room: u64) -> anyhow::Result<()> {
    let gib = MAX_INPUT_BYTES >> 30;
    ensure!(length <= room, "{name}: the input is over the limit of {gib} GiB");
    Ok(())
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
        anyhow::anyhow!("{}: {cause}", self.place(offset))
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
