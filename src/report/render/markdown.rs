//! GitHub-flavoured Markdown, fit for a pull request.

use itertools::Itertools;

use super::{
    columns,
    document::{Block, Document, Table, TableStyle},
};
use crate::text::one_line;

pub fn lay_out(document: &Document) -> String {
    let points = document.points.iter().map(|point| {
        let lead = format!("- **{}:** {}", point.shown_label(), escaped(&point.text));
        let items = point.items.iter().map(|item| format!("{} {}", item.name, item.figure));
        let items = items.map(|item| format!("\n  - {}", escaped(&item)));
        format!("{}{}", lead.trim_end(), items.format(""))
    });
    let mut parts = vec![
        format!("# {}", document.title),
        format!("**{}**", escaped(&document.headline)),
        escaped(&document.subject),
        points.format("\n").to_string(),
    ];
    for section in &document.sections {
        parts.push(format!("## {}", escaped(&section.heading)));
        for block in &section.blocks {
            match block {
                Block::Text(text) | Block::Note(text) => parts.push(escaped(text)),
                Block::List(items) => {
                    parts.push(items.iter().map(|item| format!("- {}", escaped(item))).join("\n"));
                }
                Block::Table(table) => {
                    parts.push(match table.style {
                        TableStyle::Diff => fenced("text", &columns::aligned(table).join("\n")),
                        _ => grid(table),
                    });
                    parts.extend(table.rest.as_deref().map(escaped));
                }
                Block::Commands(lines) => {
                    parts.push(fenced("sh", &lines.iter().map(|line| one_line(line)).join("\n")));
                }
                Block::Chart(_) => {}
            }
        }
    }
    parts.iter().filter(|part| !part.is_empty()).join("\n\n") + "\n"
}

fn grid(table: &Table) -> String {
    let line =
        |cells: &Vec<String>| format!("| {} |", cells.iter().map(|c| escaped(c)).join(" | "));
    let rule = table.figures.iter().map(|&figures| if figures { "--:" } else { "---" }).join("|");
    [line(&table.header), format!("|{rule}|")]
        .into_iter()
        .chain(table.rows.iter().map(line))
        .join("\n")
}

/// The fence is longer than any run of backticks inside it.
fn fenced(language: &str, content: &str) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{content}\n{fence}")
}

/// Leaves no markup, link or mention.
fn escaped(text: &str) -> String {
    let text = one_line(text.trim_matches(' '));
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let opens_item = after.is_empty() || after.starts_with(' ');
        let is_markup = match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '#' | '~' | '$' => true,
            '-' | '+' => at == 0 && (opens_item || text.trim_matches(['-', ' ']).is_empty()),
            ':' => after.starts_with("//"),
            '.' if before.to_ascii_lowercase().ends_with("www") => true,
            '.' | ')' => opens_item && before.bytes().all(|b| b.is_ascii_digit()),
            _ => false,
        };
        if is_markup {
            safe.push('\\');
        }
        safe.push(c);
        if c == '@' {
            // A backslash does not stop a mention; a zero-width space does.
            safe.push_str("&#8203;");
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_become_markup() {
        assert_eq!(escaped("a|b <i>*c*"), r"a\|b \<i\>\*c\*");
        assert_eq!(escaped("[x](http://www.y)"), r"\[x\](http\://www\.y)");
        assert_eq!(escaped("1. a\n# b"), r"1\. a\\n\# b");
        assert_eq!(escaped("@all"), "@&#8203;all");
        assert_eq!(escaped("--racks gives 1.5 GB."), "--racks gives 1.5 GB.");
    }

    #[test]
    fn backticks_cannot_close_a_fence() {
        assert_eq!(fenced("text", "a```b"), "````text\na```b\n````");
    }
}
