//! The regular expressions that operators give for topics and racks.

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::{
    ParserBuilder,
    hir::{Hir, HirKind, Repetition},
};
use schemars::JsonSchema;
use serde::Serialize;

/// A policy has up to 1,000 patterns. This is room for `[\w.-]{1,249}`, any topic's name.
const TOPIC_PATTERN_BYTES: usize = 64 << 10;
/// Rack labels are Unicode, in which each `\w` takes 50 kB. A request has one such pattern.
const RACK_PATTERN_BYTES: usize = 4 << 20;
/// More room for each byte of text, so that a long list of names fits.
const BYTES_PER_CHARACTER: usize = 64;

/// A regular expression, kept with the text that the operator typed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Pattern {
    text: String,
    #[serde(skip)]
    regex: Regex,
}

impl Pattern {
    /// A pattern that must match a topic's whole name, which is ASCII.
    pub fn whole(text: &str) -> Result<Self, String> {
        // Parsed alone first, so that `a)(b` cannot close the group around it.
        let parsed = ParserBuilder::new().unicode(false).utf8(false).build().parse(text);
        let parsed = parsed.map_err(|error| not_a_pattern(&error.to_string()))?;
        // Such a pattern matches nothing, so a topic that was to be left alone would move.
        if let Some(stray) = impossible_character(&parsed) {
            return Err(format!(
                "no topic's name can hold {stray:?}. Give a regular expression, as in 'orders|logs-.*'"
            ));
        }
        if let Some(before) = shell_wildcard(&parsed) {
            return Err(format!(
                "in a regular expression `{before}*` only repeats {before:?}. For any text, write .* \
                 as in 'logs-.*'. To repeat it, write ({before})*"
            ));
        }
        let mut builder = RegexBuilder::new(&format!("^(?:{text})$"));
        Self::compile(text, builder.unicode(false), TOPIC_PATTERN_BYTES)
    }

    /// A pattern whose first group picks a part out of a rack's label.
    pub fn capturing(text: &str) -> Result<Self, String> {
        let pattern = Self::compile(text, &mut RegexBuilder::new(text), RACK_PATTERN_BYTES)?;
        if pattern.regex.captures_len() < 2 {
            return Err("expected a group around the zone, as in '^(az[0-9]+)-'".into());
        }
        Ok(pattern)
    }

    fn compile(text: &str, builder: &mut RegexBuilder, room: usize) -> Result<Self, String> {
        let limit = room + BYTES_PER_CHARACTER * text.len();
        match builder.size_limit(limit).dfa_size_limit(limit).build() {
            Ok(regex) => Ok(Self { text: text.into(), regex }),
            Err(regex::Error::CompiledTooBig(_)) => Err(format!(
                "the pattern compiles to more than the limit of {} KiB. Write + or * in place of \
                 large counts such as {{1,1000}}",
                limit >> 10
            )),
            Err(error) => Err(not_a_pattern(&error.to_string())),
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name.as_bytes())
    }

    /// If a pattern for topics matches none of `names`, the first whose leading words it matches.
    /// Its author probably meant that one, and took the pattern for a prefix.
    pub fn near_miss<'a>(
        &self,
        mut names: impl Iterator<Item = &'a str> + Clone,
    ) -> Option<&'a str> {
        if names.clone().any(|name| self.matches(name)) {
            return None;
        }
        let prefix =
            RegexBuilder::new(&format!("^(?:{})", self.text)).unicode(false).build().ok()?;
        names.find(|name| {
            let name = name.as_bytes();
            let end = prefix.find(name).map_or(0, |found| found.end());
            // `tenant1` is not a slip for `tenant10`.
            end > 0 && !name[end - 1..].iter().take(2).all(u8::is_ascii_alphanumeric)
        })
    }

    pub fn capture<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.get(self.regex.captures(name.as_bytes())?.get(1)?.range())
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// The crate's message draws the pattern over several lines, and ends with the cause.
fn not_a_pattern(message: &str) -> String {
    let cause = message.rsplit("error: ").next().unwrap_or_default();
    format!("this is not a regular expression, as 'logs-.*' is: {cause}")
}

/// A character that the pattern asks for and that Kafka allows in no topic's name.
fn impossible_character(pattern: &Hir) -> Option<char> {
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0)
            .chars()
            .find(|&c| !c.is_ascii_alphanumeric() && !"._-".contains(c)),
        other => other.subs().iter().find_map(impossible_character),
    }
}

/// The character before a `*` that was probably meant as in a shell, like that of `logs-*`.
fn shell_wildcard(pattern: &Hir) -> Option<char> {
    if let HirKind::Repetition(Repetition { min: 0, max: None, sub, .. }) = pattern.kind()
        && let HirKind::Literal(literal) = sub.kind()
        && let [character] = *literal.0
    {
        return Some(character.into());
    }
    pattern.kind().subs().iter().find_map(shell_wildcard)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_operators_write_fits_the_limit() {
        let name = "t".repeat(249);
        for text in [r"[\w.-]{1,249}", ".{1,249}", r"(?i)T+", r"\w{1,100}\w{1,149}", "[^,]+"] {
            assert!(Pattern::whole(text).unwrap().matches(&name), "{text}");
        }
        let names: Vec<_> = (0..5000).map(|n| format!("{n}-orders.settled.v{n}")).collect();
        assert!(Pattern::whole(&names.join("|")).unwrap().matches(&names[4321]));
        let zone = Pattern::capturing(r"^(\w{1,20})-").unwrap();
        assert_eq!(zone.capture("zürich-1"), Some("zürich"));
    }

    #[test]
    fn a_pattern_that_compiles_to_megabytes_is_refused() {
        assert!(Pattern::whole(r"(\w{1,100}){1,100}").unwrap_err().contains("limit of 65 KiB"));
        assert!(Pattern::capturing(r"(\w{1,150})").unwrap_err().contains("limit of 4096 KiB"));
    }

    #[test]
    fn a_shell_s_wildcard_is_refused() {
        for text in ["logs-*", r"orders|payments\.*", "(tmp*)"] {
            assert!(Pattern::whole(text).unwrap_err().contains("write .*"), "{text}");
        }
        for text in ["t0.*", "t(0)*", r"t\d*", "t[01]*", "(?:t0)*"] {
            assert!(Pattern::whole(text).unwrap().matches("t0"), "{text}");
        }
    }

    #[test]
    fn a_pattern_that_asks_for_an_impossible_name_is_refused() {
        for (text, stray) in [("a,b", "','"), ("ab| cd", "' '"), ("a\u{a0}", r"'\u{a0}'")] {
            assert!(Pattern::whole(text).unwrap_err().contains(stray), "{text}");
        }
    }
}
