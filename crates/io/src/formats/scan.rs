//! Cuts a file into lines of text and JSON documents, which tool output mixes freely.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde::de::DeserializeSeed;
use serde_json::error::Category;

use super::{input::Input, limits::MAX_LINE_BYTES};

pub enum Piece<'a> {
    /// Not empty, trimmed, and free of what terminals and web pages add.
    Line(Cow<'a, str>),
    /// A document starts here. The caller must take it with [`Scanner::json`].
    Json,
}

pub struct Scanner<'a> {
    input: &'a Input<'a>,
    offset: usize,
    /// Remembered, so that many documents on one line do not each search for its end.
    line_end: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(input: &'a Input<'a>) -> Self {
        Self { input, offset: 0, line_end: 0 }
    }

    /// The text that has not been taken yet.
    pub fn rest(&self) -> &'a str {
        &self.input.text[self.offset..]
    }

    /// The next piece and its byte offset.
    pub fn next(&mut self) -> anyhow::Result<Option<(usize, Piece<'a>)>> {
        let text: &'a str = &self.input.text;
        loop {
            self.offset = text.len() - self.rest().trim_start_matches(is_margin).len();
            let (start, rest) = (self.offset, self.rest());
            if rest.is_empty() {
                return Ok(None);
            }
            if opens_document(rest) {
                return Ok(Some((start, Piece::Json)));
            }
            if self.line_end <= start {
                let length = memchr::memchr2(b'\n', b'\r', rest.as_bytes());
                self.line_end = start + length.unwrap_or(rest.len());
            }
            let mut line = &text[start..self.line_end];
            if let Some(prefix) = before_document(line) {
                line = prefix;
            }
            if line.len() > MAX_LINE_BYTES {
                let cause = format!("the line is over the limit of {} MiB", MAX_LINE_BYTES >> 20);
                return Err(self.input.error(start, cause));
            }
            self.offset += line.len();
            let line = cleaned(line);
            if !line.is_empty() {
                return Ok(Some((start, Piece::Line(line))));
            }
        }
    }

    /// Parses the document that starts here, and moves past it.
    pub fn json<S: DeserializeSeed<'a>>(&mut self, seed: S) -> anyhow::Result<S::Value> {
        let mut parser = serde_json::Deserializer::from_str(self.rest());
        let value = seed.deserialize(&mut parser).map_err(|error| self.json_error(&error))?;
        self.offset += parser.into_iter::<serde::de::IgnoredAny>().byte_offset();
        Ok(value)
    }

    fn json_error(&self, error: &serde_json::Error) -> anyhow::Error {
        static INTEGER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"expected [ui]\d+$").unwrap());
        let lines_before = self.rest().split_inclusive('\n').take(error.line().saturating_sub(1));
        let column = error.column();
        let past = self.offset + lines_before.map(str::len).sum::<usize>() + column;
        let offset = past.saturating_sub(1).clamp(self.offset, self.input.text.len());
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
        // serde quotes a misplaced string whole.
        let cause: String = cause.chars().take(1000).collect();
        let cause = match error.classify() {
            Category::Eof => "the JSON stops short. Save the whole output again".into(),
            Category::Data => INTEGER
                .replace(&cause, "expected a whole number, in range and without quotes")
                .into_owned(),
            _ if cause.starts_with("control character") => {
                "the line breaks inside a JSON string, as when a terminal wraps it. \
                 Redirect the output to a file instead of copying it"
                    .into()
            }
            _ => format!("this is not valid JSON: {cause}"),
        };
        let place = self.input.place(offset);
        match column {
            0 => anyhow::anyhow!("{place}: {cause}"),
            _ => anyhow::anyhow!("{place}, column {column}: {cause}"),
        }
    }
}

/// White space, Markdown's code fence, and the byte order mark of a file joined to another.
fn is_margin(c: char) -> bool {
    c.is_whitespace() || matches!(c, '`' | '\u{feff}' | '\u{200b}')
}

/// Any key counts, however it is quoted, so that broken JSON is reported and not passed over.
fn opens_document(text: &str) -> bool {
    static BARE_KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:version|partitions|brokers)\s*:").unwrap());
    text.strip_prefix('{').map(str::trim_start).is_some_and(|inside| {
        inside.starts_with(['"', '\'', '“', '/', '#']) || BARE_KEY.is_match(inside)
    })
}

/// The heading or log prefix that shares its line with one of Kafka's documents.
fn before_document(line: &str) -> Option<&str> {
    let (prefix, document) = line.split_at(memchr::memchr(b'{', line.as_bytes())?);
    let is_kafkas = [r#"{"version":1,"partitions""#, r#"{"version":1,"brokers""#, r#"{"brokers""#];
    // After `=` it is a setting's value, and after a quote an argument in a command.
    let stands_alone = prefix.ends_with(char::is_whitespace) || prefix.ends_with("```json");
    (stands_alone && is_kafkas.iter().any(|start| document.starts_with(start))).then_some(prefix)
}

fn cleaned(line: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").unwrap());
    if line.is_ascii() && memchr::memchr(0x1b, line.as_bytes()).is_none() {
        return Cow::Borrowed(line.trim_end_matches(is_margin));
    }
    let plain = COLOUR.replace_all(line, "");
    Cow::Owned(plain.trim_matches(is_margin).replace(char::is_whitespace, " "))
}
