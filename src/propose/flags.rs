//! The config's `[request]` table, read as the flags of `rackplan plan`.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use clap::{CommandFactory, Parser};
use itertools::Itertools;
use toml::{Table, Value};

use crate::{
    model::{request::Request, units::Fraction},
    report, rollout,
};

/// So that one new topic does not cause a proposal.
const TOLERANCE: Fraction = Fraction(0.05);

#[derive(Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct Flags {
    #[command(flatten)]
    pub request: Request,
    #[command(flatten)]
    pub rollout: rollout::Settings,
    #[command(flatten)]
    pub report: report::Settings,
    #[arg(long, value_parser = humantime::parse_duration)]
    pub time_limit: Option<Duration>,
    /// The flags in order of name. A proposal keeps them, to show when the request has changed.
    #[arg(skip)]
    pub spelled: Vec<String>,
}

impl Flags {
    pub fn from_table(table: &Table) -> Result<Self> {
        let command = Self::command();
        let mut spelled = Vec::new();
        for (key, value) in table.iter().sorted_by_key(|(key, _)| *key) {
            let Some(flag) = command.get_arguments().find(|flag| flag.get_long() == Some(key))
            else {
                let known = command.get_arguments().filter_map(clap::Arg::get_long);
                bail!("unknown key `{key}`, expected one of {}", known.sorted().join(", "));
            };
            match value {
                Value::Boolean(true) if !flag.get_action().takes_values() => {
                    spelled.push(format!("--{key}"));
                }
                Value::Boolean(false) if !flag.get_action().takes_values() => {}
                _ if !flag.get_action().takes_values() => bail!("`{key}` takes true or false"),
                _ => spelled.extend(values(key, value)?.iter().map(|v| format!("--{key}={v}"))),
            }
        }
        let mut flags = Self::try_parse_from(&spelled).map_err(|usage| {
            let message = usage.to_string();
            let cause = message.split("\n\n").next().unwrap_or_default();
            anyhow!("{}", cause.trim_start_matches("error: "))
        })?;
        ensure!(
            flags.request.add_broker.is_empty(),
            "`add-broker` supposes a broker, and a proposal must be able to run. Once the broker \
             has joined, name it in `fill-brokers`"
        );
        ensure!(
            !table.contains_key("only-to") || !flags.request.only_to.is_empty(),
            "`only-to` is empty. Leave it out to allow every broker, or set `leaders-only`"
        );
        flags.request.tolerance.get_or_insert(TOLERANCE);
        Ok(Self { spelled, ..flags })
    }
}

/// A list repeats the flag, and a table gives `KEY=VALUE` pairs.
fn values(key: &str, value: &Value) -> Result<Vec<String>> {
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

    fn read(table: &str) -> Result<Flags> {
        Flags::from_table(&table.parse().unwrap())
    }

    #[test]
    fn each_kind_of_value_is_spelled_as_on_the_command_line() {
        let flags = read(
            "topics = '--x.*'\nrebalance = true\nignore-racks = false\nmax-moves = 1_000\n\
             exclude-broker = [4, 5]\nbroker-weight = { 7 = 1.5 }",
        );
        let expected = "--broker-weight=7=1.5 --exclude-broker=4 --exclude-broker=5 \
                        --max-moves=1000 --rebalance --topics=--x.*";
        assert_eq!(flags.unwrap().spelled.join(" "), expected);
    }

    #[test]
    fn the_default_tolerance_yields_to_the_config() {
        assert_eq!(read("").unwrap().request.tolerance, Some(Fraction(0.05)));
        assert_eq!(read("tolerance = 0").unwrap().request.tolerance, Some(Fraction(0.0)));
    }

    #[test]
    fn a_misspelled_switch_is_an_error_even_when_off() {
        assert!(read("leaders_only = false").unwrap_err().to_string().contains("leaders-only"));
    }
}
