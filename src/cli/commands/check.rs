//! `topnd check`

use crate::cli::context::Globals;

#[derive(clap::Args)]
#[command(hide = true, after_help = "topnd check")]
pub struct Args {}

impl Args {
    pub fn run(self, _: Globals) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
