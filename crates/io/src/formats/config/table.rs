//! Reads a table whose keys are named after flags, and whose values are typed as theirs are.

use std::{cell::RefCell, fmt::Display};

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use serde::{
    Deserializer,
    de::{
        DeserializeOwned, Error as _, IntoDeserializer, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use toml::{Table, Value};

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

    /// Deserialises a struct from the keys that are its fields, and leaves the other keys. For a
    /// value that does not parse, the error's root cause is the parser's own message.
    pub fn deserialize<T: DeserializeOwned>(&mut self) -> Result<T> {
        let parsing = RefCell::new(None);
        T::deserialize(Fields { keys: self, parsing: &parsing }).map_err(|cause| {
            match parsing.take() {
                Some((key, text)) => anyhow!(cause).context(invalid(key, &text)),
                None => cause.into(),
            }
        })
    }

    pub fn one<T, E: Display>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        at_most_one(key, self.many(key, parse)?)
    }

    pub fn switch(&mut self, key: &str) -> Result<bool> {
        let value = self.get(key).map_or(Some(false), Value::as_bool);
        value.ok_or_else(|| anyhow!("`{key}` takes true or false"))
    }

    /// One value, an array of them, or a table of `KEY=VALUE` pairs.
    pub fn many<T, E: Display>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>> {
        let texts = self.get(key).map_or(Ok(Vec::new()), |value| texts(key, value))?;
        let parse =
            |text: &String| parse(text).map_err(|cause| anyhow!("{}: {cause}", invalid(key, text)));
        texts.iter().map(parse).collect()
    }

    /// The key's values as they would be typed after its flag. A switch has `true` or `false`.
    pub fn as_typed(&self, key: &str) -> Result<Vec<String>> {
        match self.table.get(key) {
            Some(Value::Boolean(on)) => Ok(vec![on.to_string()]),
            value => value.map_or(Ok(Vec::new()), |value| texts(key, value)),
        }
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

/// The key and the text that are being parsed, which serde's errors do not name.
type Parsing = RefCell<Option<(&'static str, String)>>;

struct Fields<'a, 'b> {
    keys: &'b mut Keys<'a>,
    parsing: &'b Parsing,
}

impl<'de> Deserializer<'de> for Fields<'_, '_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Self { keys, parsing } = self;
        let entry = |&key| Some((key, Entry { key, value: keys.get(key)?, parsing }));
        visitor.visit_map(MapDeserializer::new(fields.iter().filter_map(entry)))
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("a table can be read only into a struct"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// One key's value: a switch, one text or a list of texts, as the field's type asks.
struct Entry<'a> {
    key: &'static str,
    value: &'a Value,
    parsing: &'a Parsing,
}

impl IntoDeserializer<'_> for Entry<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self.parsing.take();
        self
    }
}

impl<'de> Deserializer<'de> for Entry<'_> {
    type Error = Error;

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let refusal = || Error::custom(format!("`{}` takes true or false", self.key));
        visitor.visit_bool(self.value.as_bool().ok_or_else(refusal)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = texts(self.key, self.value).and_then(|texts| at_most_one(self.key, texts));
        let Some(text) = text.map_err(Error::custom)? else { return visitor.visit_none() };
        self.parsing.replace(Some((self.key, text.clone())));
        visitor.visit_some(text.into_deserializer())
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let texts = texts(self.key, self.value).map_err(Error::custom)?.into_iter();
        let note = |text: &String| drop(self.parsing.replace(Some((self.key, text.clone()))));
        visitor.visit_seq(SeqDeserializer::new(texts.inspect(note)))
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

fn invalid(key: &str, text: &str) -> String {
    format!("invalid value '{text}' for `{key}`")
}

fn at_most_one<T>(key: &str, values: Vec<T>) -> Result<Option<T>> {
    values.into_iter().at_most_one().map_err(|_| anyhow!("`{key}` takes one value"))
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
}
