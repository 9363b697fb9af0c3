//! A report in words, before any format. Every string is plain text.

use serde::Serialize;

use crate::text::count;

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
            Self::Terminal => 8,
            Self::PullRequest => 40,
            Self::Page => 2000,
        }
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
    pub label: &'static str,
    pub text: String,
    /// Whether the reader must not miss it.
    pub alert: bool,
}

impl Point {
    pub fn new(label: &'static str, text: impl Into<String>) -> Self {
        Self { label, text: text.into(), alert: false }
    }

    pub fn alert(label: &'static str, text: impl Into<String>) -> Self {
        Self { alert: true, ..Self::new(label, text) }
    }
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub heading: String,
    pub blocks: Vec<Block>,
}

impl Section {
    /// `None` if there are no blocks.
    pub fn of(heading: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Option<Self> {
        let blocks: Vec<Block> = blocks.into_iter().collect();
        (!blocks.is_empty()).then(|| Self { heading: heading.into(), blocks })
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

#[derive(Debug, Serialize)]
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
    pub brokers: usize,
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
    pub broker: u32,
    pub value: String,
    /// In percent of the full height.
    pub height: f64,
    pub fair_height: f64,
}
