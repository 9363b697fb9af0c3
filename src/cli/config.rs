//! `--config`: the file's `[cluster]` and `[request]` tables become the defaults of a command's flags.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::{
    Arg, ArgMatches, Args, Command, builder::Resettable, error::ErrorKind, parser::ValueSource,
};
use itertools::Itertools;

use super::flags::{request::CHANGES, source::SourceFlags};
use crate::{
    app::propose::Planning,
    formats::config::{ConfigFile, Keys, beside},
};

const VARIABLE: &str = "RACKPLAN_CONFIG";

/// These work on a bundle, which has its own limits, so they leave `[request]` unread.
const WITHOUT_REQUEST: [&str; 2] = ["apply", "status"];

/// Flags of `place` that are about the new topic, unlike their namesakes in `[request]`.
const ABOUT_A_NEW_TOPIC: [&str; 2] = ["replication-factor", "write-rate"];

/// Flags that the others under their heading require. To clap, a default does not meet that need.
const REQUIRED_BY_OTHERS: [&str; 3] = ["bootstrap-server", "prometheus", "cross-rack-price"];

/// A flag's long name, and its values.
type FlagDefault = (String, Vec<OsString>);

/// `cli` with the defaults that the config gives the command in `args`, and the config's path.
pub fn apply(cli: Command, args: &[OsString]) -> Result<(Command, Option<PathBuf>)> {
    // A mistake in the arguments is reported by the parse that follows this one.
    let typed = cli.clone().ignore_errors(true).try_get_matches_from(args).ok();
    let Some((name, typed)) = typed.as_ref().and_then(ArgMatches::subcommand) else {
        return Ok((cli, None));
    };
    let inherited = || std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(Into::into);
    let path: Option<PathBuf> = typed.get_one("config").cloned().or_else(inherited);
    let command = cli.find_subcommand(name).filter(|own| flag(own, "bootstrap-server").is_some());
    let (Some(path), Some(command)) = (path, command) else { return Ok((cli, None)) };

    let mut defaults = ConfigFile::read(&path, |file| read(&file, &path, command))?;
    let own_change = typed_flags(command, typed).any(states_the_change);
    defaults.retain(|(key, _)| {
        flag(command, key).is_some_and(|arg| {
            let is_replaced = own_change && arg.get_help_heading() == Some(CHANGES);
            !is_replaced && !typed_flags(command, typed).any(|other| clash(command, arg, other))
        })
    });
    Ok((cli.mut_subcommand(name, |command| with_defaults(command, &defaults)), Some(path)))
}

fn read(file: &ConfigFile, path: &Path, command: &Command) -> Result<Vec<FlagDefault>> {
    check_cluster(&file.cluster).context("[cluster]")?;
    let mut tables = vec![&file.cluster];
    if !WITHOUT_REQUEST.contains(&command.get_name()) {
        Planning::read(Keys::new(&file.request)).context("[request]")?;
        tables.push(&file.request);
    }
    let mut defaults = Vec::new();
    for (table, key) in tables.into_iter().flat_map(|all| all.keys().map(move |key| (all, key))) {
        let is_own = command.get_name() == "place" && ABOUT_A_NEW_TOPIC.contains(&key.as_str());
        let Some(arg) = flag(command, key).filter(|_| !is_own) else { continue };
        let is_path = arg.get_value_names().is_some_and(|names| names == ["FILE"]);
        let value = |text: String| if is_path { beside(path, text).into() } else { text.into() };
        defaults
            .push((key.clone(), Keys::new(table).as_typed(key)?.into_iter().map(value).collect()));
    }
    Ok(defaults)
}

/// Tries the table as flags, so that a mistake shows whichever command reads it.
fn check_cluster(table: &toml::Table) -> Result<()> {
    let source = SourceFlags::augment_args(Command::new("").no_binary_name(true));
    let (mut keys, mut words) = (Keys::new(table), Vec::new());
    for (arg, key) in source.get_arguments().filter_map(|arg| Some((arg, arg.get_long()?))) {
        match (keys.get(key).map(toml::Value::is_bool), arg.get_action().takes_values()) {
            (Some(true), true) => bail!("`{key}` takes text or a number, not true or false"),
            (Some(false), false) => bail!("`{key}` takes true or false"),
            (_, false) => {}
            (_, true) => words
                .extend(keys.as_typed(key)?.into_iter().map(|value| format!("--{key}={value}"))),
        }
    }
    keys.finish()?;
    match source.try_get_matches_from(words) {
        // What a key requires may be typed.
        Err(error) if error.kind() != ErrorKind::MissingRequiredArgument => {
            let text = error.to_string();
            bail!("{}", text.lines().next().unwrap_or_default().trim_start_matches("error: "))
        }
        _ => Ok(()),
    }
}

fn flag<'a>(command: &'a Command, long: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|arg| arg.get_long() == Some(long))
}

fn typed_flags<'a>(command: &'a Command, typed: &'a ArgMatches) -> impl Iterator<Item = &'a Arg> {
    let source = |arg: &Arg| typed.value_source(arg.get_id().as_str());
    command.get_arguments().filter(move |arg| source(arg) == Some(ValueSource::CommandLine))
}

/// Whoever types what is to change does not also get the change that the config asks for.
fn states_the_change(arg: &Arg) -> bool {
    arg.get_help_heading() == Some(CHANGES)
        || matches!(arg.get_long(), Some("leaders-only" | "from"))
}

fn clash(command: &Command, one: &Arg, other: &Arg) -> bool {
    let excludes = |a, b| command.get_arg_conflicts_with(a).contains(&b);
    excludes(one, other) || excludes(other, one)
}

fn with_defaults(command: Command, defaults: &[FlagDefault]) -> Command {
    let required = defaults.iter().filter(|(key, _)| REQUIRED_BY_OTHERS.contains(&key.as_str()));
    let headings = required.filter_map(|(key, _)| flag(&command, key)?.get_help_heading());
    let headings = headings.map(String::from).collect_vec();
    command.mut_args(|mut arg| {
        // `--window` needs a live cluster or Prometheus, which are under different headings.
        let is_met = |heading: &String| {
            arg.get_help_heading() == Some(heading) || arg.get_long() == Some("window")
        };
        if headings.iter().any(is_met) {
            arg = arg.requires(Resettable::Reset);
        }
        match defaults.iter().find(|(key, _)| arg.get_long() == Some(key)) {
            Some((_, values)) if !values.is_empty() => arg.required(false).default_values(values),
            _ => arg,
        }
    })
}
