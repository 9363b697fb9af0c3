//! Reads a TOML table key by key, with the parsers that the flags of the same names use.

use std::fmt::Display;

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use toml::{Table, Value};

use crate::model::request::Ranged;

pub struct Keys<'a> {
    table: &'a Table,
    asked_for: Vec<String>,
}

impl<'a> Keys<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self { table, asked_for: Vec::new() }
    }

    pub fn get(&mut self, key: &str) -> Option<&'a Value> {
        self.asked_for.push(key.into());
        self.table.get(key)
    }

    /// False if it is absent.
    pub fn switch(&mut self, key: &str) -> Result<bool> {
        let value = self.get(key).map_or(Some(false), Value::as_bool);
        value.ok_or_else(|| anyhow!("`{key}` takes true or false"))
    }

    pub fn one<T, E: Display>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let values = self.many(key, parse)?.into_iter();
        values.at_most_one().map_err(|_| anyhow!("`{key}` takes one value"))
    }

    /// One value, an array of them, or a table of `KEY=VALUE` pairs.
    pub fn many<T, E: Display>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>> {
        let texts = self.get(key).map_or(Ok(Vec::new()), |value| texts(key, value))?;
        let parse = |text: &String| {
            parse(text).map_err(|cause| anyhow!("invalid value '{text}' for `{key}`: {cause}"))
        };
        texts.iter().map(parse).collect()
    }

    /// As [`Keys::many`], for values that commas may separate too.
    pub fn list<T: std::str::FromStr<Err: Display>>(&mut self, key: &str) -> Result<Vec<T>> {
        let lists =
            self.many(key, |text| text.split(',').map(str::parse).try_collect::<T, Vec<T>, _>())?;
        Ok(lists.into_iter().flatten().collect())
    }

    /// As [`Keys::list`], for values that start with a broker id or a range of them.
    pub fn brokers<T: std::str::FromStr<Err = String>>(&mut self, key: &str) -> Result<Vec<T>> {
        self.list(key).map(Ranged::flatten)
    }

    /// Refuses any key that was not asked for.
    pub fn finish(self) -> Result<()> {
        match self.table.keys().find(|key| !self.asked_for.contains(key)) {
            None => Ok(()),
            Some(key) => bail!(
                "unknown key `{key}`, expected one of {}",
                self.asked_for.iter().sorted().dedup().join(", ")
            ),
        }
    }

    /// The table as a proposal records it, to show later whether it has changed.
    pub fn as_recorded(&self) -> Result<Vec<String>> {
        let mut entries = Vec::new();
        for (key, value) in self.table.iter().sorted_by_key(|(key, _)| *key) {
            match value {
                Value::Boolean(on) => entries.extend(on.then(|| format!("--{key}"))),
                _ => entries.extend(texts(key, value)?.iter().map(|v| format!("--{key}={v}"))),
            }
        }
        Ok(entries)
    }
}

fn texts(key: &str, value: &Value) -> Result<Vec<String>> {
    let one = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        other => bail!("`{key}` takes text or a number, not this {}", other.type_str()),
    };
    match value {
        Value::Array(items) => items.iter().map(one).collect(),
        Value::Table(pairs) => pairs.iter().map(|(k, v)| Ok(format!("{k}={}", one(v)?))).collect(),
        value => Ok(vec![one(value)?]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_value_is_recorded_as_released_proposals_have_it() {
        let table = "topics = '--x.*'\nrebalance = true\nignore-racks = false\nmax-moves = 1_000\n\
                     exclude-broker = [4, 5]\nbroker-weight = { 7 = 1.5 }";
        let expected = "--broker-weight=7=1.5 --exclude-broker=4 --exclude-broker=5 \
                        --max-moves=1000 --rebalance --topics=--x.*";
        assert_eq!(Keys::new(&table.parse().unwrap()).as_recorded().unwrap().join(" "), expected);
    }

    #[test]
    fn a_list_may_be_an_array_or_have_commas() {
        let table = "a = [1, '2,3']".parse().unwrap();
        assert_eq!(Keys::new(&table).list::<u32>("a").unwrap(), [1, 2, 3]);
    }
}
