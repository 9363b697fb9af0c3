//! Reads the broker listings: `kafka-broker-api-versions` and `kafka-cluster list-endpoints`.

use std::sync::LazyLock;

use regex::Regex;

use super::{WRAPPED, number};
use crate::{
    formats::{
        cluster::facts::{Cause, Facts},
        input::Origin,
    },
    model::{
        cluster::{BrokerId, BrokerState},
        warning::Warning,
    },
};

/// `host:port (id: 1 rack: a isFenced: false) -> (`. A rack may hold spaces and brackets.
static NODE: LazyLock<Regex> = LazyLock::new(|| {
    let node = r"\(id:\s*(?<id>\d+)\s+rack:\s*(?<rack>.*?)(?:\s+isFenced:\s*(?<fenced>\w+))?\)";
    let answer = r"\s*->\s*(?<answer>[({]|ERROR.*|)";
    Regex::new(&format!(r"^(?<prefix>.*?\s)??(?:\S+:\d+\s+)?{node}(?:{answer})?$")).unwrap()
});
static NODE_START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\S+:\d+\s+\(id").unwrap());
static ENDPOINT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(\d+)\s+\S+\s+\d+\s+(.*?)\s*(fenced|unfenced)\s+broker$").unwrap()
});
static ENDPOINTS_HEADER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ID\s+HOST\s+PORT\s+RACK\s+STATE").unwrap());
static ENDPOINT_START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\d+(?:\s|$)").unwrap());

#[derive(Default)]
pub struct Reader {
    /// The last broker whose list of API versions has not been closed.
    open: Option<Origin>,
    opened: usize,
    closed: usize,
    saw_api_versions: bool,
    in_endpoints: bool,
}

impl Reader {
    pub fn read(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
        if self.open.is_some() {
            if matches!(line, ")" | "}") {
                (self.open, self.closed) = (None, self.closed + 1);
                return Ok(true);
            }
            if line.contains("[usable: ") || line.contains("): UNSUPPORTED") {
                self.saw_api_versions = true;
                return Ok(true);
            }
        }
        Ok(self.node(line, facts, origin)? || self.endpoint(line, facts, origin)?)
    }

    fn node(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
        let Some(node) = NODE.captures(line) else {
            return match NODE_START.is_match(line) {
                true => Err(format!("expected HOST:PORT (id: N rack: NAME) -> (. {WRAPPED}")),
                false => Ok(false),
            };
        };
        let answer = node.name("answer").map(|answer| answer.as_str());
        // Log lines name brokers in the same words, but have no arrow.
        if node.name("prefix").is_some() && answer.is_none() {
            return Ok(false);
        }
        let fenced = node.name("fenced").is_some_and(|fenced| fenced.as_str() == "true");
        let id = record(&node["id"], &node["rack"], fenced, facts, origin)?;
        if answer.is_some_and(|answer| answer.starts_with("ERROR")) {
            facts.warn(Warning::SilentBroker(id.to_string()));
        }
        self.open = matches!(answer, Some("(" | "{")).then_some(origin);
        self.opened += 1;
        Ok(true)
    }

    fn endpoint(&mut self, line: &str, facts: &mut Facts, origin: Origin) -> Result<bool, Cause> {
        if let Some(row) = ENDPOINT.captures(line) {
            record(&row[1], &row[2], &row[3] == "fenced", facts, origin)?;
            return Ok(true);
        }
        if self.in_endpoints && ENDPOINT_START.is_match(line) {
            return Err(format!("expected ID HOST PORT RACK STATE ENDPOINT_TYPE. {WRAPPED}"));
        }
        self.in_endpoints = ENDPOINTS_HEADER.is_match(line);
        Ok(false)
    }

    /// `grep` leaves every bracket open. A cut leaves only the last, and hides brokers.
    pub fn unfinished(&self) -> Option<(Origin, Cause)> {
        let is_cut = self.closed > 0 || (self.opened == 1 && self.saw_api_versions);
        let cause = "the listing stops inside this broker's entry, so other brokers may be \
                     missing. Save the whole output";
        self.open.filter(|_| is_cut).map(|origin| (origin, cause.into()))
    }
}

fn record(
    id: &str,
    rack: &str,
    fenced: bool,
    facts: &mut Facts,
    origin: Origin,
) -> Result<BrokerId, Cause> {
    // A rack is free text, so it would swallow whatever else was joined onto its line.
    if [") ->", "(id:", "isFenced:", "fenced "].iter().any(|other| rack.contains(other)) {
        return Err(
            "cannot tell where the rack ends on this line. Were its line breaks lost?".into()
        );
    }
    let id = BrokerId(number(id, "a broker id")?);
    facts.set_rack(id, Some(rack).filter(|&rack| rack != "null"), origin)?;
    facts.set_state(id, if fenced { BrokerState::Fenced } else { BrokerState::Live }, origin)?;
    // Fenced brokers alone are what a filter left of a listing.
    facts.has_listing |= !fenced;
    facts.has_racks |= !fenced;
    Ok(id)
}
