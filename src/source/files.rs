//! Reads saved output. A file may hold several tools' output, among prompts and log lines.

use std::marker::PhantomData;

use anyhow::{bail, ensure};
use serde::de::IgnoredAny;

use super::{
    facts::Facts,
    input::{Input, Origin},
    json::JsonReader,
    scan::{Piece, Scanner},
    text::TextReader,
    transcript::Heading,
};
use crate::words::list;

const EXPECTED: &str = "a snapshot, reassignment JSON, or the output of kafka-topics --describe, \
    kafka-broker-api-versions, kafka-cluster list-endpoints, kafka-log-dirs, kafka-configs, \
    kafka-reassign-partitions or kcat -L";

pub fn read<'a>(inputs: &'a [Input<'a>]) -> anyhow::Result<Facts<'a>> {
    let mut facts = Facts::new(inputs);
    for (input, number) in inputs.iter().zip(0..) {
        read_one(input, &mut facts, Origin { input: number, offset: 0 })?;
    }
    ensure!(
        facts.has_assignment,
        "no replica assignment is in {}. Add the output of kafka-topics --describe",
        list(inputs.iter().map(|input| input.name))
    );
    if facts.hides_moves && !facts.lists_moves {
        facts.warn(
            "kcat shows a partition that is moving as one with more replicas. Add the output of \
             kafka-reassign-partitions --list to tell them apart.",
        );
    }
    Ok(facts)
}

fn read_one<'a>(input: &'a Input<'a>, facts: &mut Facts, file: Origin) -> anyhow::Result<()> {
    let mut scanner = Scanner::new(input);
    let (mut json, mut text) = (JsonReader::default(), TextReader::default());
    // The heading that still awaits its document.
    let mut heading = None;
    let (mut origin, mut proposal, mut recognised) = (file, None, false);
    while let Some((offset, piece)) = scanner.next()? {
        origin = file.at(offset);
        let Piece::Line(line) = piece else {
            if heading.take().is_some_and(|(heading, _)| heading == Heading::Proposed) {
                scanner.json(PhantomData::<IgnoredAny>)?;
                proposal = Some(offset);
            } else {
                recognised |= json.read(&mut scanner, facts, origin)?;
            }
            continue;
        };
        if text.read(&line, facts, origin).map_err(|cause| input.error(offset, cause))? {
            recognised = true;
            continue;
        }
        match Heading::of(&line) {
            Some(Heading::Executed) => note_executed(facts),
            Some(next) => heading = Some((next, offset)),
            None => facts.partial |= recognised && shows_omission(&line),
        }
    }
    text.finish(facts, origin)?;
    if let Some((Heading::Current | Heading::LogDirs, offset)) = heading {
        return Err(input.error(offset, "no JSON follows this line. Save the whole output"));
    }
    match proposal {
        _ if recognised => Ok(()),
        Some(offset) => Err(input.error(
            offset,
            "this is a proposal, not the cluster as it is. To judge it, give it to compare --plan",
        )),
        None => unrecognised(input),
    }
}

fn note_executed(facts: &mut Facts) {
    facts.partial = true;
    facts.warn(
        "The output of --execute shows its partitions as they were before that move started, so \
         it is stale. Save kafka-topics --describe for the cluster as it is.",
    );
}

/// Someone's ellipsis, or a tool that failed part of the way through.
fn shows_omission(line: &str) -> bool {
    matches!(line, "..." | "…" | "[...]" | "(...)") || line.starts_with("Error while executing")
}

fn unrecognised(input: &Input) -> anyhow::Result<()> {
    let text = input.text.trim_start();
    let Some(first_line) = text.lines().next() else {
        bail!("{} is empty. Did the command that was to fill it fail?", input.name);
    };
    // The text is not shown: the file could be the client properties, given by mistake.
    let cause = match first_line.contains('\0') {
        true => "this is not UTF-8 text, nor UTF-16 with a byte order mark".into(),
        false => format!("expected {EXPECTED}"),
    };
    Err(input.error(input.text.len() - text.len(), cause))
}
