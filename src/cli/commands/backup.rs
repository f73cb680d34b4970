//! `topnd backup`

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use crate::cli::context::{Context, Globals};
use crate::store::{self, StoreError};

/// Copy one commit of the store, also while the daemon runs
#[derive(clap::Args)]
#[command(after_help = "\
The copy is a store like any other. Lines still waiting in the spool are not part of it.

Examples:
  topnd backup --to /backup/topnd-2026-03-01
  topnd query --store /backup/topnd-2026-03-01")]
pub struct Args {
    /// A directory that holds no store yet
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let engine = Context::for_store(globals)?.engine;
        let to = self.to;
        engine.read_store(|snapshot, _| {
            store::back_up(snapshot, &to).map_err(|error| match error {
                StoreError::Damaged(_) => error.into(),
                _ => anyhow!("cannot back up to {}: {error}", to.display()),
            })
        })
    }
}
