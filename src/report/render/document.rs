//! A report in words, before any format. Every string is plain text.

use serde::Serialize;

use crate::{report::Changes, text::count};

/// Where a document will be read, which sets how much it lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Terminal,
    PullRequest,
    Page,
}

impl Medium {
    /// The most rows of a table.
    pub fn rows(self) -> usize {
        match self {
            Self::Terminal | Self::PullRequest => 40,
            Self::Page => 2000,
        }
    }

    /// The most rows of a diff. A page's can be searched, so it has more.
    pub fn changes(self) -> usize {
        if self == Self::Page { Changes::MAX_LARGEST } else { self.rows() }
    }
}

#[derive(Debug, Serialize)]
pub struct Document {
    pub title: &'static str,
    /// Which cluster it is about.
    pub subject: String,
    /// The verdict in a sentence or two.
    pub headline: String,
    /// The rest of the verdict.
    pub points: Vec<Point>,
    pub sections: Vec<Section>,
}

#[derive(Debug, Serialize)]
pub struct Point {
    /// A word or two, in ASCII.
    pub label: &'static str,
    /// Figures, each on its own line where the format allows.
    pub items: Vec<Item>,
    pub text: String,
    pub tone: Tone,
    #[serde(skip)]
    pub rank: Rank,
}

#[derive(Debug, Serialize)]
pub struct Item {
    pub name: String,
    pub figure: String,
    /// What stands for both when there is no room.
    #[serde(skip)]
    pub brief: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Good,
    Caution,
    /// The reader must not miss it.
    Alert,
}

/// Whether a terminal's summary has a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Essential,
    /// If there is room.
    Background,
    /// Only with `--details`.
    Detail,
}

impl Point {
    pub fn new(label: &'static str, text: impl Into<String>) -> Self {
        Self {
            label,
            items: Vec::new(),
            text: text.into(),
            tone: Tone::Plain,
            rank: Rank::Essential,
        }
    }

    pub fn good(label: &'static str, text: impl Into<String>) -> Self {
        Self { tone: Tone::Good, ..Self::new(label, text) }
    }

    pub fn caution(label: &'static str, text: impl Into<String>) -> Self {
        Self { tone: Tone::Caution, ..Self::new(label, text) }
    }

    pub fn alert(label: &'static str, text: impl Into<String>) -> Self {
        Self { tone: Tone::Alert, ..Self::new(label, text) }
    }

    pub fn ranked(self, rank: Rank) -> Self {
        Self { rank, ..self }
    }

    /// An alert's is in capitals, so that it stands out without colour.
    pub fn shown_label(&self) -> String {
        if self.tone == Tone::Alert { self.label.to_uppercase() } else { self.label.into() }
    }
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub heading: String,
    pub blocks: Vec<Block>,
    /// What a terminal's summary shows in its place. Most sections have none.
    #[serde(skip)]
    pub short: Option<Box<Section>>,
}

impl Section {
    /// `None` if there are no blocks.
    pub fn of(heading: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Option<Self> {
        let blocks: Vec<Block> = blocks.into_iter().collect();
        (!blocks.is_empty()).then(|| Self { heading: heading.into(), blocks, short: None })
    }

    pub fn with_short(self, short: Option<Self>) -> Self {
        Self { short: short.map(Box::new), ..self }
    }
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", content = "content", rename_all = "snake_case")]
pub enum Block {
    Text(String),
    /// Small print.
    Note(String),
    List(Vec<String>),
    Table(Table),
    /// Lines of shell, comments included.
    Commands(Vec<String>),
    /// Drawn on a page only; a table gives the same figures.
    Chart(Chart),
}

#[derive(Clone, Debug)]
pub struct Table {
    pub style: TableStyle,
    pub header: Vec<String>,
    /// By column: whether it holds figures, which are aligned right.
    pub figures: Vec<bool>,
    pub rows: Vec<Vec<String>>,
    /// Says what was left out, if anything was.
    pub rest: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TableStyle {
    Plain,
    /// Set in a fixed width, and given a filter on a page.
    Diff,
    /// Its diagonal stands apart.
    Matrix,
    /// Closed on a page until it is asked for.
    Folded,
    /// Its last column is prose, which a page wraps.
    Log,
}

impl Table {
    /// A table whose first `labels` columns hold words and whose others hold figures.
    pub fn new(labels: usize, header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let header: Vec<String> = header.into_iter().map(Into::into).collect();
        let figures = (0..header.len()).map(|column| column >= labels).collect();
        Self { style: TableStyle::Plain, header, figures, rows: Vec::new(), rest: None }
    }

    /// Takes up to `most` rows, and says how many more of `noun` there are out of `all`.
    pub fn fill(
        &mut self,
        rows: impl Iterator<Item = Vec<String>>,
        max: usize,
        (all, noun): (u64, &str),
    ) {
        let before = self.rows.len();
        self.rows.extend(rows.take(max));
        let left_out = all - (self.rows.len() - before) as u64;
        if left_out > 0 {
            self.rest = Some(format!("… and {}.", count(left_out, &format!("more {noun}"))));
        }
    }

    /// Adds the columns of a table with the same rows, less its first `shared`.
    pub fn joined(mut self, other: Self, shared: usize) -> Self {
        self.header.extend(other.header.into_iter().skip(shared));
        self.figures.extend(&other.figures[shared..]);
        for (row, more) in self.rows.iter_mut().zip(other.rows) {
            row.extend(more.into_iter().skip(shared));
        }
        self
    }

    /// Drops each column that has nothing in it.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (0..self.header.len()).rev() {
            if self.rows.iter().all(|row| row[column].is_empty()) {
                self.header.remove(column);
                self.figures.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self
    }
}

/// One kind of load: a strip of bars for each assignment, all on one scale.
#[derive(Debug, Serialize)]
pub struct Chart {
    pub title: String,
    /// What the full height stands for.
    pub top: String,
    /// In each strip.
    pub bars: usize,
    pub strips: Vec<Strip>,
}

#[derive(Debug, Serialize)]
pub struct Strip {
    pub name: String,
    pub range: String,
    pub groups: Vec<BarGroup>,
}

#[derive(Debug, Serialize)]
pub struct BarGroup {
    pub rack: String,
    pub bars: Vec<Bar>,
}

#[derive(Debug, Serialize)]
pub struct Bar {
    pub name: String,
    /// Under the bar, where there is room.
    pub label: String,
    pub value: String,
    /// In percent of the full height.
    pub height: f64,
    pub fair_height: f64,
}
