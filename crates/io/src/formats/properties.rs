//! Java's properties files, in which Kafka's clients keep their settings.
//!
//! Any value may be a secret, and so may a key in a mangled file. No message here repeats either.

use std::collections::HashMap;

use anyhow::{anyhow, ensure};
use encoding_rs::{Encoding, UTF_8};
use java_properties::PropertiesIter;

#[derive(Default)]
pub struct Properties(HashMap<String, String>);

impl Properties {
    /// Reads ISO 8859-1, as Java does, unless a byte order mark names another encoding.
    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        // The parser's own decoding is Windows-1252, and panics on a file cut inside a character.
        let text = match Encoding::for_bom(bytes) {
            Some((encoding, _)) => encoding.decode(bytes).0,
            None => encoding_rs::mem::decode_latin1(bytes),
        };
        let mut parser = PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8);
        let mut values = HashMap::new();
        parser.read_into(|key, value| drop(values.insert(key, value))).map_err(|error| {
            let line = error.line_number().map(|n| format!("line {n}: ")).unwrap_or_default();
            anyhow!("{line}expected Java properties, in which a backslash is written twice")
        })?;
        for value in values.values_mut() {
            ensure!(!value.contains('\0'), "expected Java properties, and found a NUL character");
            // Java's `trim`. Rust's would also cut U+0085 and U+00A0 off a password.
            *value = value.trim_matches(|c| c <= ' ').into();
        }
        Ok(Self(values))
    }

    /// An empty value counts as none.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The first of `keys` that has a value.
    pub fn first(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// Whether the key is there, even with an empty value.
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Whether the value is `word`, in any case.
    pub fn is(&self, key: &str, word: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl From<HashMap<String, String>> for Properties {
    fn from(values: HashMap<String, String>) -> Self {
        Self(values)
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Properties {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_is_the_character_of_that_number_as_in_java() {
        let properties = Properties::parse(b"a=\xa0\xe9\x80\x85\x9f\xa0 \nb=\\u20ac").unwrap();
        assert_eq!(properties.get("a"), Some("\u{a0}é\u{80}\u{85}\u{9f}\u{a0}"));
        assert_eq!(properties.get("b"), Some("€"));
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        assert_eq!(Properties::parse("\u{feff}a=€".as_bytes()).unwrap().get("a"), Some("€"));
    }
}
