//! One self-contained page. The template engine escapes every value.

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior, Value, context, escape_formatter, value::Serde};
use sha2::{Digest, Sha256};

use super::document::Document;
use crate::text::one_line;

const TEMPLATE: &str = include_str!("page/report.html");
const STYLE: &str = include_str!("page/report.css");
const SCRIPT: &str = include_str!("page/filter.js");

pub fn lay_out(document: &Document) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_formatter(|out, state, value| match value.as_str().map(one_line) {
        // HTML escaping alone lets through characters that reorder a line.
        Some(std::borrow::Cow::Owned(plain)) if !value.is_safe() => {
            escape_formatter(out, state, &Value::from(plain))
        }
        _ => escape_formatter(out, state, value),
    });
    // The name's extension is what turns escaping on.
    templates.add_template("report.html", TEMPLATE)?;
    let page = templates.get_template("report.html")?.render(context! {
        document => Value::from(Serde(document)),
        style => Value::from_safe_string(STYLE.into()),
        script => Value::from_safe_string(SCRIPT.into()),
        script_hash => openssl::base64::encode_block(&Sha256::digest(SCRIPT)),
    })?;
    Ok(page + "\n")
}
