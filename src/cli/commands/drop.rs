//! `topnd drop`

use anyhow::Result;
use jiff::Timestamp;

use crate::cli::context::{Context, Globals};
use crate::store::Effort;

const QUOTA: u64 = 64 << 20;

/// Delete a view with its counts and rejected lines
#[derive(clap::Args)]
#[command(after_help = "\
The daemon must be stopped first. A view that is still configured comes back at the next
start, and counts again what is still on disk.

Example:
  topnd drop --view errors")]
pub struct Args {
    /// The view to delete
    #[arg(long, value_name = "NAME")]
    view: String,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let engine = Context::for_store(globals)?.engine;
        engine.write_store(|store| {
            let view = engine.view(store.catalog(), Some(&self.view))?.id;
            let mut transaction = store.begin()?;
            transaction.drop_view(view)?;
            transaction.commit()?;
            let budget = &engine.space.budget;
            let now = Timestamp::now().as_second();
            while store.compact_step(Effort::Urgent, QUOTA, budget, now)? > 0 {}
            Ok(())
        })
    }
}
