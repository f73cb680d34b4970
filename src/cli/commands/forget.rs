//! `topnd forget`

use std::io::Write;

use anyhow::Result;

use crate::cli::context::{Context, Globals};
use crate::forget::{Request, forget};
use crate::query::Filters;
use crate::render::{Stdout, counted};

/// Erase keys from every span, and the rejected lines that may hold them
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("keys").required(true).multiple(true), after_help = "\
The daemon must be stopped first, and the disk needs room for a copy of the store.
It reads all the logs, so that no view counts those lines again.
With the same options, `topnd query --all` lists the keys that would go.

Examples:
  topnd forget --grep '\\b203\\.0\\.113\\.9\\b' --dry-run
  topnd forget --view clients --where ip=203.0.113.9")]
pub struct Args {
    /// The keys that match (repeatable: all must)
    #[arg(
        short,
        long,
        value_name = "RE",
        group = "keys",
        allow_hyphen_values = true
    )]
    grep: Vec<String>,

    /// The keys whose columns meet this (repeatable: all must)
    #[arg(long = "where", value_name = "CONDITION", group = "keys")]
    conditions: Vec<String>,

    /// Only in this view [default: all]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    /// Say what would be removed, and change nothing; works beside the daemon
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::for_store(globals)?;
        let filters = Filters {
            grep: self.grep,
            conditions: self.conditions,
            ..Filters::default()
        };
        let request = Request {
            only: self.view.as_deref(),
            filters: &filters,
            rotated: &context.config.rotated,
            is_dry_run: self.dry_run,
        };
        let losses = forget(&context.engine, &request)?;
        let verb = if self.dry_run {
            "would remove"
        } else {
            "removed"
        };
        Stdout::write(|out| {
            for loss in &losses.views {
                let keys = counted(loss.keys, "key");
                let lines = counted(loss.lines, "line");
                write!(out, "{}: {verb} {keys} of {lines}, ", loss.view)?;
                if loss.values > 0 {
                    write!(out, "{}, ", counted(loss.values, "measured value"))?;
                }
                if loss.waiting > 0 {
                    write!(out, "{}, ", counted(loss.waiting, "waiting line"))?;
                }
                write!(out, "and {}", counted(loss.rejects, "rejected line"))?;
                if loss.takes_all_rejects && loss.rejects > 0 {
                    write!(
                        out,
                        " (all, since a line cannot tell what its key would be)"
                    )?;
                }
                writeln!(out)?;
            }
            if losses.log_lines > 0 {
                let verb = if self.dry_run { "would" } else { "will" };
                let lines = counted(losses.log_lines, "line");
                writeln!(out, "a new view {verb} leave out {lines} of the logs")?;
            }
            Ok(())
        })
    }
}
