//! Reads someone's reassignment plan, faults and all, for the caller to judge.

use std::{marker::PhantomData, path::Path};

use anyhow::bail;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny},
};

use super::{
    input::{Input, RawInput},
    json_rows::rows,
    limits::{MAX_INPUT_BYTES, MAX_PARTITIONS},
    scan::{Piece, Scanner},
    transcript::Heading,
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PlanEntry {
    pub topic: String,
    pub partition: i64,
    pub replicas: Vec<i64>,
    #[serde(default, deserialize_with = "not_null")]
    pub log_dirs: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Document {
    #[serde(default, deserialize_with = "not_null")]
    version: Option<i64>,
    #[serde(default, deserialize_with = "bounded")]
    partitions: Option<Vec<PlanEntry>>,
}

/// Kafka lets these keys be left out, but rejects a null.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(d: D) -> Result<Option<T>, D::Error> {
    T::deserialize(d).map(Some)
}

fn bounded<'de, D: Deserializer<'de>>(d: D) -> Result<Option<Vec<PlanEntry>>, D::Error> {
    let mut entries = Vec::new();
    rows(|entry| {
        if entries.len() == MAX_PARTITIONS {
            return Err(format!("there are more partitions than the limit of {MAX_PARTITIONS}"));
        }
        entries.push(entry);
        Ok(())
    })
    .deserialize(d)?;
    Ok(Some(entries))
}

/// Reads a reassignment JSON file, or the proposal in the output of `--generate`.
pub fn read_plan(path: impl AsRef<Path>) -> anyhow::Result<Vec<PlanEntry>> {
    let RawInput { name, bytes } = RawInput::read(path.as_ref(), MAX_INPUT_BYTES)?;
    read_plan_bytes(&name, &bytes)
}

pub fn read_plan_bytes(name: &str, bytes: &[u8]) -> anyhow::Result<Vec<PlanEntry>> {
    let input = Input::decode(name, bytes);
    let mut scanner = Scanner::new(&input);
    let (mut heading, mut current, mut plan) = (None, None, None);
    while let Some((offset, piece)) = scanner.next()? {
        if let Piece::Line(line) = piece {
            heading = Heading::of(&line).or(heading);
            continue;
        }
        if heading.take() == Some(Heading::Current) {
            scanner.json(PhantomData::<IgnoredAny>)?;
            current = Some(offset);
            continue;
        }
        let Document { version, partitions } = scanner.json(PhantomData)?;
        let Some(entries) = partitions else { continue };
        let cause = match version {
            Some(other) if other != 1 => format!("Kafka takes only version 1, not {other}"),
            _ if plan.is_some() => "this is a second plan. Give each in a file of its own".into(),
            _ => {
                plan = Some(entries);
                continue;
            }
        };
        return Err(input.error(offset, cause));
    }
    match (plan, current) {
        (Some(entries), _) => Ok(entries),
        (None, Some(offset)) => {
            Err(input.error(offset, "this is the current assignment, and no proposal follows it"))
        }
        (None, None) => bail!(
            r#"{name}: expected reassignment JSON, {{"partitions": [...]}}, or the output of kafka-reassign-partitions --generate"#
        ),
    }
}
