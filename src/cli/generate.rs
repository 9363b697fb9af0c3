//! `rackplan generate`: files that follow from the program's own definitions.

use std::io::{self, Write};

use anyhow::Result;
use clap::Arg;
use clap_mangen::Man;
use itertools::Itertools;
use regex::Regex;
use schemars::{JsonSchema, Schema, generate::SchemaSettings};

use super::{Exit, help, output};
use crate::{
    formats::{cluster::snapshot, policy},
    report::{
        CanStopReport, CapacityReport, CheckReport, CompareReport, PlaceReport, PlanReport,
        RestartOrderReport, top::TopReport,
    },
    web,
};

const EXAMPLES: &str = "\
Examples:
  rackplan generate completions bash > ~/.local/share/bash-completion/completions/rackplan
  rackplan generate man | man -l -
  rackplan generate schema plan";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(Debug, clap::Subcommand)]
enum What {
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Print every flag as Markdown
    Flags,
    /// Print the OpenAPI description of the API of `serve`
    Openapi,
    /// Print the JSON Schema of the snapshot, the policy or a report
    Schema { name: Document },
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Document {
    Snapshot,
    Policy,
    Check,
    Plan,
    Compare,
    Capacity,
    CanStop,
    RestartOrder,
    Place,
    Top,
}

pub fn run(args: Args) -> Result<Exit> {
    // clap_complete panics if a write fails, so everything is made in memory first.
    let mut content = Vec::new();
    match args.what {
        What::Completions { shell } => {
            clap_complete::generate(shell, &mut help::long(), "rackplan", &mut content);
        }
        What::Man => man_page(&mut content)?,
        What::Flags => flag_reference(&mut content)?,
        What::Openapi => writeln!(content, "{:#}", web::openapi())?,
        What::Schema { name } => {
            let schema = match name {
                Document::Snapshot => snapshot::schema(),
                Document::Policy => policy::schema(),
                Document::Check => as_written::<CheckReport>(),
                Document::Plan => as_written::<PlanReport>(),
                Document::Compare => as_written::<CompareReport>(),
                Document::Capacity => as_written::<CapacityReport>(),
                Document::CanStop => as_written::<CanStopReport>(),
                Document::RestartOrder => as_written::<RestartOrderReport>(),
                Document::Top => as_written::<TopReport>(),
                Document::Place => as_written::<PlaceReport>(),
            };
            writeln!(content, "{}", serde_json::to_string_pretty(&schema)?)?;
        }
    }
    output::print(|out| out.write_all(&content))?;
    Ok(Exit::Done)
}

/// The schema of what rackplan writes, in which a null field is still present.
fn as_written<T: JsonSchema>() -> Schema {
    SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>()
}

/// One page, with a section for each command.
fn man_page(out: &mut Vec<u8>) -> io::Result<()> {
    let mut root = help::long().disable_help_subcommand(true);
    root.build();
    let page = Man::new(root.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    // man would run the lines of a list, such as the goals, into one paragraph.
    let listed = Regex::new("(?m)^[a-z]+  ").expect("the pattern is valid");
    for command in root.get_subcommands() {
        let (page, mut parts) = (Man::new(command.clone()), Vec::new());
        page.render_description_section(&mut parts)?;
        page.render_synopsis_section(&mut parts)?;
        page.render_options_section(&mut parts)?;
        for inner in command.get_subcommands() {
            Man::new(inner.clone()).render_synopsis_section(&mut parts)?;
        }
        writeln!(out, ".SH \"RACKPLAN {}\"", command.get_name().to_uppercase())?;
        let parts = String::from_utf8_lossy(&parts).replace("\n.SH ", "\n.SS ");
        out.write_all(listed.replace_all(&parts, ".br\n$0").as_bytes())?;
    }
    writeln!(out, "{EXIT_STATUS}")
}

/// `docs/flags.md`. A flag that a command shares with `plan` is described only there.
fn flag_reference(out: &mut Vec<u8>) -> io::Result<()> {
    let mut root = help::long().disable_help_subcommand(true);
    root.build();
    let flags = |command: &clap::Command| {
        let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
        shown.filter(|arg| arg.get_id() != "help").cloned().collect_vec()
    };
    writeln!(out, "# Flags\n\n`rackplan generate flags` writes this page from the help texts.\n")?;
    writeln!(out, "{}", flags(&root).iter().map(flag_entry).format("\n"))?;

    let mut described = Vec::new();
    let commands = root.get_subcommands().filter(|command| !command.has_subcommands());
    // `plan` has most of the flags, so it goes first.
    for command in commands.sorted_by_key(|command| command.get_name() != "plan") {
        let about = command.get_about().unwrap_or_default();
        writeln!(out, "\n## {}\n\n{about}.", command.get_name())?;
        let own = flags(command).into_iter().filter(|arg| !arg.is_global_set());
        let (shared, new): (Vec<_>, Vec<_>) =
            own.partition(|arg| described.contains(&flag_entry(arg)));
        if !shared.is_empty() {
            let names = shared.iter().map(|arg| match arg.get_long() {
                Some(long) => format!("`--{long}`"),
                None => format!("`{arg}`"),
            });
            writeln!(out, "\nAs for `plan`: {}.", names.format(", "))?;
        }
        for heading in new.iter().map(Arg::get_help_heading).unique() {
            if let Some(heading) = heading {
                writeln!(out, "\n### {heading}")?;
            }
            let under = new.iter().filter(|arg| arg.get_help_heading() == heading);
            writeln!(out, "\n{}", under.map(flag_entry).format("\n"))?;
        }
        if command.get_name() == "plan" {
            described = new.iter().map(flag_entry).collect();
        }
    }
    Ok(())
}

fn flag_entry(arg: &Arg) -> String {
    let mut entry = format!("- `{arg}`: {}", arg.get_help().unwrap_or_default());
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        if !values.is_empty() {
            entry += &format!(" [{}]", values.iter().map(|value| value.get_name()).format(", "));
        }
        if let Some(default) = arg.get_default_values().first() {
            entry += &format!(" [default: {}]", default.display());
        }
    }
    entry
}

const EXIT_STATUS: &str = r#".SH "EXIT STATUS"
0 done; 1 error; 2 usage; 3 with \-\-exit\-code, changes or findings, or a no from can\-stop;
4 a plan was made, but some of the request cannot be met."#;
