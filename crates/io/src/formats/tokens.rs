//! The file of tokens for `serve`: lines of `NAME TOKEN`. No message quotes a line.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use openssl::{memcmp, sha::sha256};

use super::toml_file::read_text;

/// Enough that nobody can guess a random one.
const MIN_LENGTH: usize = 20;
const MAX_NAME: usize = 64;

/// Only each token's hash is kept.
#[derive(Default)]
pub struct Tokens(Vec<(String, [u8; 32])>);

impl Tokens {
    pub fn read(path: &Path) -> Result<Self> {
        let tokens = read_text(path).and_then(|text| Self::parse(&text));
        tokens.with_context(|| path.display().to_string())
    }

    fn parse(text: &str) -> Result<Self> {
        let mut tokens = Self::default();
        for (number, line) in (1..).zip(text.lines()) {
            let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            match words.collect_vec()[..] {
                [] => Ok(()),
                [name, token] => tokens.add(name, token),
                _ => bail!("line {number}: expected a name with no spaces, and then a token"),
            }
            .with_context(|| format!("line {number}"))?;
        }
        ensure!(!tokens.0.is_empty(), "it has no token. Write lines of NAME TOKEN");
        Ok(tokens)
    }

    fn add(&mut self, name: &str, token: &str) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~+/=".contains(c);
        ensure!(
            token.len() >= MIN_LENGTH && token.chars().all(is_plain),
            "the second word must be a token of at least {MIN_LENGTH} letters, digits or -._~+/=, \
             with no quotes. `openssl rand -hex 24` makes one"
        );
        ensure!(name.len() <= MAX_NAME, "the name is longer than {MAX_NAME} characters");
        ensure!(self.position(token).is_none(), "an earlier line has the same token");
        self.0.push((name.into(), sha256(token.as_bytes())));
        Ok(())
    }

    /// The place in [`Tokens::names`] of whoever holds `token`.
    pub fn position(&self, token: &str) -> Option<usize> {
        let hash = sha256(token.as_bytes());
        self.0.iter().position(|(_, known)| memcmp::eq(known, &hash))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef01234567";

    #[test]
    fn comments_tabs_and_windows_line_ends_change_nothing() {
        let text = format!("# on call\r\n\r\n  ana\t{TOKEN}  # her laptop\r\nbo x{TOKEN}");
        let tokens = Tokens::parse(&text).unwrap();
        assert_eq!(tokens.names().collect_vec(), ["ana", "bo"]);
        let found = [TOKEN, &format!("x{TOKEN}"), &TOKEN[1..], ""].map(|own| tokens.position(own));
        assert_eq!(found, [Some(0), Some(1), None, None]);
    }

    #[test]
    fn a_mistake_is_named_and_no_token_is_quoted() {
        for (text, cause) in [
            (TOKEN.to_owned(), "line 1: expected a name"),
            (format!("{TOKEN} ana"), "line 1: the second word"),
            (format!("ana '{TOKEN}'"), "no quotes"),
            (format!("ana {TOKEN}\nbo {TOKEN}"), "line 2: an earlier line"),
            ("# nobody".into(), "it has no token"),
        ] {
            let error = format!("{:#}", Tokens::parse(&text).err().unwrap());
            assert!(error.contains(cause) && !error.contains(TOKEN), "{error}");
        }
    }
}
