//! One self-contained page, or parts of the service's. The template engine escapes every value.

use std::fmt;

use anyhow::Result;
use minijinja::{
    Environment, HtmlEscape, UndefinedBehavior, Value, context, escape_formatter, value::Serde,
};
use serde::{Serialize, Serializer, ser::SerializeStruct};
use sha2::{Digest, Sha256};

use super::document::{Document, Table, TableStyle};
use crate::text::one_line;

/// The names' extension is what turns escaping on.
const TEMPLATES: [(&str, &str); 3] = [
    ("blocks.html", include_str!("page/blocks.html")),
    ("report.html", include_str!("page/report.html")),
    ("fragment.html", include_str!("page/fragment.html")),
];
pub const STYLE: &str = include_str!("page/report.css");
const SCRIPT: &str = include_str!("page/filter.js");

/// A document as markup for the service's page, which puts its buttons between the two parts.
#[derive(Serialize)]
pub struct Fragments {
    verdict: String,
    sections: String,
}

pub fn lay_out(document: &Document) -> Result<String> {
    let page = templates()?.get_template("report.html")?.render(context! {
        document => Value::from(Serde(document)),
        style => Value::from_safe_string(STYLE.into()),
        script => Value::from_safe_string(SCRIPT.into()),
        script_hash => openssl::base64::encode_block(&Sha256::digest(SCRIPT)),
    })?;
    Ok(page + "\n")
}

pub fn fragments(document: &Document) -> Result<Fragments> {
    let (templates, document) = (templates()?, Value::from(Serde(document)));
    let template = templates.get_template("fragment.html")?;
    let part = |part: &str| template.render(context! { document => document.clone(), part });
    Ok(Fragments { verdict: part("verdict")?, sections: part("sections")? })
}

fn templates() -> Result<Environment<'static>> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => Ok(write!(out, "{}", Text(text))?),
        _ => escape_formatter(out, state, value),
    });
    TEMPLATES.into_iter().try_for_each(|(name, source)| templates.add_template(name, source))?;
    Ok(templates)
}

/// Text as it goes into the page.
struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // HTML escaping alone lets through characters that reorder a line.
        HtmlEscape(&one_line(self.0)).fmt(f)
    }
}

/// The template gets a table's rows as finished markup. A diff has up to 60,000 cells, which would
/// take it longer than the rest of the bundle.
impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut table = serializer.serialize_struct("Table", 5)?;
        table.serialize_field("style", &self.style)?;
        table.serialize_field("header", &self.header)?;
        table.serialize_field("figures", &self.figures)?;
        table.serialize_field("rows", &Value::from_safe_string(Rows(self).to_string()))?;
        table.serialize_field("rest", &self.rest)?;
        table.end()
    }
}

struct Rows<'a>(&'a Table);

impl fmt::Display for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Table { style, figures, rows, .. } = self.0;
        for (nth, row) in rows.iter().enumerate() {
            f.write_str("\n<tr>")?;
            for (column, cell) in row.iter().enumerate() {
                let is_diagonal = *style == TableStyle::Matrix && column == nth + 1;
                f.write_str(match (figures[column], is_diagonal) {
                    (false, _) => "<td>",
                    (true, false) => r#"<td class="n">"#,
                    (true, true) => r#"<td class="n own">"#,
                })?;
                Text(cell).fmt(f)?;
                f.write_str("</td>")?;
            }
            f.write_str("</tr>")?;
        }
        Ok(())
    }
}
