//! `topnd verify`

use std::io::Write;

use anyhow::Result;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::output::{Stdout, grouped};
use crate::count::spool_dir;
use crate::source;
use crate::store::{self, Reader};

/// Check every page, record and total of the store
#[derive(clap::Args)]
#[command(after_help = "\
It works beside the daemon, and exits with 1 if it finds damage.

Examples:
  topnd verify
  topnd verify --store /backup/topnd")]
pub struct Args {}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::ForStore)?;
        context.announce_store();
        let (runs, records) = context.engine.in_store(|dir| {
            let snapshot = Reader::open_checked(dir)?.snapshot()?;
            let catalog = snapshot.catalog()?;
            source::describe(snapshot.sources()?, &spool_dir(dir))?;
            Ok(store::verify(&snapshot, &catalog)?)
        })?;
        Stdout::write(|out| {
            Ok(writeln!(
                out,
                "ok: {} records in {} runs",
                grouped(records),
                grouped(runs)
            )?)
        })
    }
}
