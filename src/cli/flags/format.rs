//! `--format`, for the commands that print nothing but a report.

use crate::report::render::Format;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Print {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

impl From<Print> for Format {
    fn from(print: Print) -> Self {
        match print {
            Print::Text => Self::Text,
            Print::Json => Self::Json,
            Print::Markdown => Self::Markdown,
            Print::Html => Self::Html,
        }
    }
}
