//! The files that describe a cluster: the output of Kafka's tools, and snapshots.
//!
//! Every reader adds to one set of [`Facts`]. A file may hold several tools' output, among prompts
//! and log lines.

pub mod dir_paths;
pub mod facts;
mod json;
mod placement;
pub mod snapshot;
mod text;
pub mod validity;
pub mod warnings;

use std::marker::PhantomData;

use anyhow::{bail, ensure};
use serde::de::IgnoredAny;

use self::{
    facts::Facts,
    json::{JsonReader, Outcome},
    text::TextReader,
};
use super::{
    input::{Input, Origin},
    limits::MAX_FOREIGN_LINES,
    scan::{Piece, Scanner},
    transcript::Heading,
};
use crate::{model::warning::Warning, text::list};

const EXPECTED: &str = "a snapshot, reassignment JSON, or the output of kafka-topics --describe, \
    kafka-broker-api-versions, kafka-cluster list-endpoints, kafka-log-dirs, kafka-configs, \
    kafka-reassign-partitions, kafka-metadata-quorum describe --status or kcat -L";
const PROPOSAL: &str =
    "this is a proposal, not the cluster as it is. To judge it, give it to compare --plan";
const TOPICS_TO_MOVE: &str = "this lists topics to move, which is the input of --generate and \
    holds no replicas. Give the output of kafka-topics --describe";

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
    if facts.from_kcat && !facts.lists_moves {
        facts.warn(Warning::KcatHidesMoves);
    }
    Ok(facts)
}

fn read_one<'a>(input: &'a Input<'a>, facts: &mut Facts, file: Origin) -> anyhow::Result<()> {
    let mut reader = FileReader::default();
    let mut scanner = Scanner::new(input);
    let (mut origin, mut foreign_lines) = (file, 0);
    while let Some((offset, piece)) = scanner.next()? {
        origin = file.at(offset);
        let is_kafkas = match piece {
            Piece::Line(line) => reader.line(&line, facts, origin)?,
            Piece::Json => reader.document(&mut scanner, facts, origin)?,
        };
        reader.recognised |= is_kafkas;
        foreign_lines = if is_kafkas { 0 } else { foreign_lines + 1 };
        if foreign_lines > MAX_FOREIGN_LINES {
            let cause = format!(
                "over the limit of {MAX_FOREIGN_LINES} lines in a row are not Kafka's. Expected \
                 {EXPECTED}"
            );
            return Err(facts.error(origin, cause));
        }
    }
    reader.text.finish(facts, origin)?;
    if let Some((Heading::Current | Heading::LogDirs, origin)) = reader.heading {
        return Err(facts.error(origin, "no JSON follows this line. Save the whole output"));
    }
    match reader.passed_over {
        _ if reader.recognised => Ok(()),
        Some((cause, origin)) => Err(facts.error(origin, cause)),
        None => unrecognised(input),
    }
}

#[derive(Default)]
struct FileReader {
    text: TextReader,
    json: JsonReader,
    /// The heading that still awaits its document.
    heading: Option<(Heading, Origin)>,
    /// What to say of a document that is no cluster, if the file has nothing better.
    passed_over: Option<(&'static str, Origin)>,
    recognised: bool,
}

impl FileReader {
    /// Says whether the line told anything about the cluster.
    fn line(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> anyhow::Result<bool> {
        if self.text.read(line, facts, origin).map_err(|cause| facts.error(origin, cause))? {
            return Ok(true);
        }
        match Heading::of(line) {
            Some(Heading::Executed) => note_executed(facts),
            Some(heading) => self.heading = Some((heading, origin)),
            None => facts.partial |= self.recognised && shows_omission(line),
        }
        Ok(false)
    }

    /// Says whether the document told anything about the cluster.
    fn document(
        &mut self,
        scanner: &mut Scanner,
        facts: &mut Facts,
        origin: Origin,
    ) -> anyhow::Result<bool> {
        if self.heading.take_if(|(heading, _)| *heading == Heading::Proposed).is_some() {
            scanner.json(PhantomData::<IgnoredAny>)?;
            self.passed_over = Some((PROPOSAL, origin));
            return Ok(false);
        }
        match self.json.read(scanner, facts, origin)? {
            Outcome::Read => {
                self.heading = None;
                return Ok(true);
            }
            Outcome::TopicsToMove => self.passed_over = Some((TOPICS_TO_MOVE, origin)),
            Outcome::Foreign => {}
        }
        Ok(false)
    }
}

fn note_executed(facts: &mut Facts) {
    facts.partial = true;
    facts.warn(Warning::StaleAssignment);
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
