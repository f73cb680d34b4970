//! `topnd run`

use anyhow::Result;

use crate::cli::context::Globals;
use crate::cli::counting::FollowArgs;
use crate::count::Mode;
use crate::daemon;

/// Follow files as they grow and rotate, counting each line once
#[derive(clap::Args)]
#[command(after_help = "\
SIGTERM and SIGINT commit and stop. SIGHUP reloads the configuration.

Examples:
  topnd run app.log
  topnd run -k ip '/var/log/nginx/*access.log'
  topnd run -c /etc/topnd/conf.json")]
pub struct Args {
    #[command(flatten)]
    follow: FollowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let load = || {
            self.follow
                .settings(&self.follow.context(globals.clone())?, Mode::Follow)
        };
        let context = self.follow.context(globals.clone())?;
        let settings = self.follow.settings(&context, Mode::Follow)?;
        context.in_store(|_| {
            Ok(daemon::run(settings, || {
                load().map_err(|error| format!("{error:#}"))
            })?)
        })
    }
}
