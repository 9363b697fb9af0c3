//! Reads saved output. A file may hold several tools' output, among prompts and log lines.

use std::marker::PhantomData;

use anyhow::bail;
use serde::de::IgnoredAny;

use super::{
    facts::Facts,
    input::{Input, Origin},
    json::JsonReader,
    scan::{Piece, Scanner},
    transcript::Heading,
};

pub fn read<'a>(inputs: &'a [Input<'a>]) -> anyhow::Result<Facts<'a>> {
    let mut facts = Facts::new(inputs);
    for (input, number) in inputs.iter().zip(0..) {
        read_one(input, &mut facts, Origin { input: number, offset: 0 })?;
    }
    if !facts.has_assignment {
        bail!(
            "no partitions are in {}. Add the output of kafka-topics --describe",
            crate::words::list(inputs.iter().map(|input| input.name))
        );
    }
    Ok(facts)
}

fn read_one<'a>(input: &'a Input<'a>, facts: &mut Facts, file: Origin) -> anyhow::Result<()> {
    let mut scanner = Scanner::new(input);
    let mut json = JsonReader::default();
    let mut heading = None;
    let mut recognised = false;
    while let Some((offset, piece)) = scanner.next()? {
        let origin = file.at(offset);
        match piece {
            Piece::Line(line) => heading = Heading::of(&line).or(heading),
            Piece::Json if heading.take() == Some(Heading::Proposed) => {
                scanner.json(PhantomData::<IgnoredAny>)?;
            }
            Piece::Json => recognised |= json.read(&mut scanner, facts, origin)?,
        }
    }
    if !recognised {
        bail!("{}: expected a snapshot or reassignment JSON", input.name);
    }
    Ok(())
}
