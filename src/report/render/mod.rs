//! Turns a report into text, Markdown, HTML or JSON.
//!
//! [`wording`] says each fact once, as a [`document::Document`] of plain strings. A layout then
//! escapes every string for its own format, so no name from the input can become markup.
//! A terminal gets a [`summary`] by default, which a new point joins and a new section does not.

mod columns;
mod diff;
mod document;
mod html;
mod markdown;
mod summary;
mod text;
mod wording;

use anyhow::Result;
use serde::Serialize;

pub use diff::write_diff;
pub use html::{Fragments, STYLE};
pub use text::{Next, Screen};

use self::document::{Document, Medium};
use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

pub trait Report: Serialize {
    /// The report in words, as long as suits the medium.
    fn document(&self, medium: Medium) -> Document;
}

pub fn render(report: &impl Report, format: Format) -> Result<String> {
    Ok(match format {
        Format::Text => text(report, &Screen::default()),
        Format::Markdown => markdown::lay_out(&report.document(Medium::PullRequest)),
        Format::Html => html::lay_out(&report.document(Medium::Page))?,
        Format::Json => json(report)?,
    })
}

pub fn fragments(report: &impl Report) -> Result<Fragments> {
    html::fragments(&report.document(Medium::Page))
}

pub fn text(report: &impl Report, screen: &Screen) -> String {
    text::lay_out(report.document(Medium::Terminal), screen)
}

pub fn json(report: &impl Serialize) -> Result<String> {
    Ok(printable_json(serde_json::to_string_pretty(report)? + "\n"))
}

/// JSON escapes only the C0 controls; the other characters that steer a terminal get `\u` too.
pub fn printable_json(json: String) -> String {
    if printable(&json) == json {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            safe.push(c);
        } else {
            safe += &format!("\\u{:04x}", u32::from(c));
        }
    }
    safe
}
