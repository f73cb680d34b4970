//! `topnd drop`

use anyhow::Result;
use jiff::Timestamp;

use crate::cli::context::{Context, Globals};
use crate::store::Effort;

const QUOTA: u64 = 64 << 20;

/// Delete a view with its counts and rejected lines
#[derive(clap::Args)]
#[command(
    override_usage = "topnd drop [OPTIONS] --view <NAME>",
    after_help = "\
The daemon must be stopped first. A view that is still configured comes back at the next
start, and counts again what is still on disk.

Example:
  topnd drop --view errors"
)]
pub struct Args {
    /// The view to delete
    #[arg(long, value_name = "NAME", required_unless_present = "bare_view")]
    view: Option<String>,

    #[arg(hide = true, value_name = "NAME", conflicts_with = "view")]
    bare_view: Option<String>,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::for_store(globals)?;
        context.engine.write_store(|store| {
            let name = self.view.or(self.bare_view).unwrap_or_default();
            let view = context.engine.view(store.catalog(), Some(&name))?.id;
            let mut transaction = store.begin()?;
            transaction.drop_view(view)?;
            transaction.commit()?;
            let (budget, now) = (&context.engine.space.budget, Timestamp::now().as_second());
            while store.tidy(Effort::Urgent, QUOTA, budget, now)? > 0 {}
            Ok(())
        })
    }
}
