//! Hands over a JSON list's rows one at a time, so that a million of them are never held twice.

use std::{fmt, marker::PhantomData};

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, SeqAccess, Visitor};

use super::input::Cause;

/// Reads a list, or null. A cause from `take` gets the row's line.
pub struct Rows<T, F> {
    take: F,
    row: PhantomData<T>,
}

pub fn rows<T, F: FnMut(T) -> Result<(), Cause>>(take: F) -> Rows<T, F> {
    Rows { take, row: PhantomData }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), Cause>> DeserializeSeed<'de>
    for Rows<T, F>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), Cause>> Visitor<'de> for Rows<T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Row(&mut self))?.is_some() {}
        Ok(())
    }
}

/// Takes a row while the parser is still inside it, which is what places an error there.
struct Row<'a, T, F>(&'a mut Rows<T, F>);

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), Cause>> DeserializeSeed<'de>
    for Row<'_, T, F>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), Cause>> Visitor<'de> for Row<'_, T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object in braces")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(self, fields: A) -> Result<(), A::Error> {
        let row = T::deserialize(serde::de::value::MapAccessDeserializer::new(fields))?;
        (self.0.take)(row).map_err(Error::custom)
    }
}
