//! The terminal's layout: wrapped to its width, and in colour if it takes that.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use textwrap::{Options, WordSeparator, WordSplitter, core::display_width};

use super::{
    columns,
    document::{Block, Document, Point, Section, Tone},
    summary,
};
use crate::text::one_line;

/// Where a text report is shown, and how much of it.
#[derive(Clone, Debug)]
pub struct Screen {
    pub columns: usize,
    pub colour: bool,
    /// The whole report, in place of its summary.
    pub details: bool,
    pub next: Option<Next>,
}

/// What the operator would run after reading the report.
#[derive(Clone, Debug)]
pub struct Next {
    pub lead: String,
    /// Quoted for a shell. A long command is broken between two of these.
    pub words: Vec<String>,
}

impl Screen {
    /// Longer lines of prose are hard to read, so a wider terminal widens only the tables.
    pub const PROSE: usize = 100;
}

impl Default for Screen {
    fn default() -> Self {
        Self { columns: Self::PROSE, colour: false, details: true, next: None }
    }
}

const BOLD: &str = "1";
const FAINT: &str = "2";
const RED: &str = "1;31";
const GREEN: &str = "32";
const YELLOW: &str = "33";

pub fn lay_out(mut document: Document, screen: &Screen) -> String {
    if !screen.details {
        summary::shorten(&mut document, |document| screen.lines(document).len());
    }
    screen.lines(&document).join("\n") + "\n"
}

impl Screen {
    fn lines(&self, document: &Document) -> Vec<String> {
        let mut lines = self.styled(BOLD, &document.headline, "");
        lines.extend(self.styled(FAINT, &document.subject, ""));
        if let Some(widest) = document.points.iter().map(|point| point.label.len()).max() {
            let items = document.points.iter().flat_map(|point| &point.items);
            let names = items.map(|item| display_width(&one_line(&item.name))).max().unwrap_or(0);
            lines.push(String::new());
            lines.extend(document.points.iter().flat_map(|p| self.point(p, widest + 2, names)));
        }
        lines.extend(document.sections.iter().flat_map(|section| self.section(section)));
        if self.next.is_some() || !self.details {
            lines.push(String::new());
        }
        if !self.details {
            lines.extend(self.styled(FAINT, "--details gives the whole report.", ""));
        }
        if let Some(Next { lead, words }) = &self.next {
            lines.extend(self.styled(BOLD, lead, ""));
            lines.extend(self.command(words));
        }
        lines
    }

    /// The label, and beside it each item on a line of its own, then the text.
    fn point(&self, point: &Point, indent: usize, names: usize) -> Vec<String> {
        let margin = " ".repeat(indent);
        let mut lines = Vec::new();
        for item in &point.items {
            let (name, figure) = (one_line(&item.name), one_line(&item.figure));
            let gap = " ".repeat(names - display_width(&name) + 2);
            match format!("{margin}{name}{gap}{figure}") {
                aligned if display_width(&aligned) <= self.columns => lines.push(aligned),
                _ => lines.extend(self.wrapped(&format!("{name} {figure}"), &margin)),
            }
        }
        if !point.text.is_empty() || lines.is_empty() {
            lines.extend(self.wrapped(&point.text, &margin));
        }
        let style = match point.tone {
            Tone::Alert => RED,
            Tone::Caution => YELLOW,
            Tone::Good => GREEN,
            Tone::Plain => BOLD,
        };
        let label = self.paint(style, &point.shown_label());
        lines[0] = label + lines[0].get(point.label.len()..).unwrap_or_default();
        lines
    }

    fn section(&self, section: &Section) -> Vec<String> {
        let mut lines = vec![String::new()];
        lines.extend(self.styled(BOLD, &section.heading, ""));
        let mut follows_table = false;
        for block in &section.blocks {
            match block {
                Block::Text(text) => lines.extend(self.wrapped(text, "  ")),
                Block::Note(text) => lines.extend(self.styled(FAINT, text, "  ")),
                Block::List(items) => {
                    lines.extend(items.iter().flat_map(|item| self.wrapped(item, "  - ")));
                }
                Block::Table(table) => {
                    for part in columns::fitted(table, self.columns - 2) {
                        lines.extend(follows_table.then(String::new));
                        lines.push(format!("  {}", self.paint(FAINT, &part[0])));
                        lines.extend(part[1..].iter().map(|row| format!("  {row}")));
                        follows_table = true;
                    }
                    lines.extend(table.rest.iter().flat_map(|rest| self.wrapped(rest, "  ")));
                }
                Block::Commands(commands) => {
                    for line in commands {
                        lines.extend(match line.strip_prefix("# ") {
                            Some(comment) => self.comment(comment),
                            None => self.command(&line.split(' ').collect_vec()),
                        });
                    }
                }
                Block::Chart(_) => continue,
            }
            follows_table = matches!(block, Block::Table(_));
        }
        lines
    }

    fn comment(&self, text: &str) -> Vec<String> {
        let lines = self.wrapped(text, "    ").into_iter();
        lines.map(|line| self.paint(FAINT, &format!("  # {}", line.trim_start()))).collect()
    }

    /// Continued with backslashes, so that it can still be pasted.
    fn command(&self, words: &[impl AsRef<str>]) -> Vec<String> {
        let (mut lines, mut line) = (Vec::new(), " ".to_owned());
        for word in words.iter().map(|word| one_line(word.as_ref())) {
            let is_full = display_width(&line) + display_width(&word) + 3 > self.columns;
            if is_full && !line.trim().is_empty() {
                lines.push(std::mem::replace(&mut line, "   ".into()) + " \\");
            }
            line = format!("{line} {word}");
        }
        lines.push(line);
        lines
    }

    fn styled(&self, style: &str, text: &str, lead: &str) -> Vec<String> {
        self.wrapped(text, lead).iter().map(|line| self.paint(style, line)).collect()
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }

    /// Wraps at spaces only, so that flags and partition names stay whole, and not before a unit.
    fn wrapped(&self, text: &str, lead: &str) -> Vec<String> {
        static UNIT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"([0-9][kM]?) ((?:[kMGTP]?B|msg|min|[dhs])(?-u:\b))").expect("it is valid")
        });
        let text = UNIT.replace_all(&one_line(text), "$1\u{a0}$2").into_owned();
        let hanging = " ".repeat(lead.len());
        let options = Options::new(self.columns.min(Self::PROSE))
            .initial_indent(lead)
            .subsequent_indent(&hanging)
            .break_words(false)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(&text, options).iter().map(|line| line.replace('\u{a0}', " ")).collect()
    }
}
