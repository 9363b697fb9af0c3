//! `--format`.

use clap::{
    ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};

use crate::report::render::Format;

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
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

/// For a command that writes no document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

/// For a command that can also print something of its own.
#[derive(Clone, Debug)]
pub struct PrintOr {
    /// `None` for one of the command's own.
    pub report: Option<Format>,
    pub name: String,
}

impl PrintOr {
    pub fn parser(own: &[&'static str]) -> impl TypedValueParser<Value = Self> + use<> {
        let reports = Print::value_variants().iter().filter_map(Print::to_possible_value);
        PossibleValuesParser::new(reports.chain(own.iter().map(Into::into)))
            .map(|name| Self { report: Print::from_str(&name, false).ok().map(Format::from), name })
    }
}
