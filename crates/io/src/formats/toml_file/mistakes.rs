//! Names the usual mistakes in TOML, which the parser describes by its own state or by Rust's types.
//!
//! Each function takes the parser's message, and falls back on it.

use std::sync::LazyLock;

use regex::Regex;

/// Patterns for a line without its strings and comment, each with its cause. The first wins.
const SYNTAX: [(&str, &str); 7] = [
    (r"^\s*(```|~~~)", "this is a Markdown code fence. Delete the line"),
    (r"^\s*;|(^|\s)//", "a comment starts with #"),
    (r"^\s*(\{|-\s|---|[\w.'-]+\s*:)", "this looks like YAML or JSON. TOML has `key = value`"),
    (r"=\s*(True|TRUE|False|FALSE|yes|no|on|off)\s*$", "write true or false, in lower case"),
    (r"=\s*\d{1,3}([, ]\d{3})+\s*$", "a number is written without commas or spaces"),
    (r"=\s*$", "the value is missing"),
    (
        r#"[=\[,]\s*(\d[\d.]*\s*[^\d\s.,\]}_'"]|[A-Za-z./*^(][^=\]]*(\]|$))"#,
        "text, a range or a figure with a unit needs quotes, as in 'logs-.*', '1-3' or '5TB'",
    ),
];

/// For a document that is not TOML.
pub fn in_syntax(line: &str, message: &str) -> String {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|'[^']*'|#.*"#).unwrap());
    if line.contains('\r') {
        return "lines end in a carriage return alone. Save the file with LF or CRLF".into();
    }
    let blank = |found: &regex::Captures| if found[0].starts_with('#') { "" } else { "''" };
    let bare = QUOTED.replace_all(line, blank);
    if let Some((found, name)) = bare.chars().find_map(|c| Some((c, lookalike(c)?))) {
        return format!(
            "there is {name} (U+{:04X}) here, as in text copied from a web page or a document. \
             Type the line again",
            found as u32
        );
    }
    if message.contains("escape") {
        return format!("{message}. Put text that has backslashes in single quotes");
    }
    // These are about the line's place in the document, or about a string that was never closed.
    if message.contains("duplicate") || message.contains("string, expected") {
        return message.into();
    }
    let fits = |pattern| Regex::new(pattern).expect("the pattern is valid").is_match(&bare);
    SYNTAX.iter().find(|(pattern, _)| fits(pattern)).map_or(message, |(_, cause)| cause).into()
}

/// What a character is that passes for ASCII, or for nothing.
fn lookalike(c: char) -> Option<&'static str> {
    Some(match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => "an invisible character",
        '\u{2018}'..='\u{201f}' | '«' | '»' => "a curly quote",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "a typographic dash",
        '\u{ff01}'..='\u{ff5e}' => "a full-width character",
        _ if c.is_whitespace() && !c.is_ascii() => "an unusual space",
        _ => return None,
    })
}

/// For a value of the wrong type. `before` is its line up to the value.
pub fn in_value(before: &str, message: &str) -> String {
    static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([\w-]+)\s*=[^=]*$").unwrap());
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    let (takes, is_bare) = match expected {
        "i64" => ("a whole number", true),
        "u32" => ("a whole number of 0 or more", true),
        "a nonzero usize" => ("a whole number above 0", true),
        "a boolean" => ("true or false", true),
        "a string" | "path string" => ("text in quotes", false),
        "a sequence" if found.ends_with("map") => {
            return "this takes a list. For a list of tables, write the heading with double \
                    brackets, as in [[topics]]"
                .into();
        }
        "a sequence" => ("a list in square brackets", false),
        "a map" => ("a table, under a heading in single brackets", false),
        _ => return message.into(),
    };
    let key = KEY.captures(before).map_or("this".into(), |key| format!("`{}`", &key[1]));
    let is_quoted = is_bare && found.contains("string");
    format!("{key} takes {takes}{}", if is_quoted { ", without quotes" } else { "" })
}
