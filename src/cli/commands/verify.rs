//! `topnd verify`

use anyhow::Result;

use crate::cli::context::{Context, Globals};
use crate::ingest::spool_dir;
use crate::render::{grouped, print_line};
use crate::store::Reader;
use crate::{source, store};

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
        let engine = Context::for_store(globals)?.engine;
        let (runs, records) = engine.in_store(|dir| {
            let snapshot = Reader::open_checked(dir)?.snapshot(&engine.space.tmp_dir)?;
            let catalog = snapshot.catalog()?;
            source::describe(snapshot.sources()?, &spool_dir(dir))?;
            Ok(store::verify(&snapshot, &catalog)?)
        })?;
        let records = grouped(records);
        let runs = grouped(runs);
        print_line(format!("ok: {records} records in {runs} runs"))
    }
}
