//! `topnd run`

use anyhow::{Result, ensure};

use crate::cli::context::{
    Address, Context, Flags, FollowArgs, Globals, SystemConfig, ViewArgs, require_sources,
};
use crate::cli::time::Seconds;
use crate::daemon;

/// Follow files as they grow and rotate, counting each line once
#[derive(clap::Args)]
#[command(after_help = "\
SIGTERM and SIGINT commit and stop. SIGHUP reloads the configuration.

Examples:
  topnd run app.log
  topnd run -k ip '/var/log/nginx/*access.log'
  topnd run --listen 127.0.0.1:9817 app.log
  topnd run -c /etc/topnd/conf.json")]
pub struct Args {
    /// Serve Prometheus metrics at http://ADDRESS/metrics [default: off]
    #[arg(long, env = "TOPND_LISTEN", value_name = "ADDRESS")]
    listen: Option<Address>,

    /// The time between commits, up to 1h; longer spares flash storage [default: 1s]
    #[arg(long, env = "TOPND_COMMIT_EVERY", value_name = "LENGTH")]
    commit_every: Option<Seconds>,

    #[command(flatten)]
    follow: FollowArgs,

    #[command(flatten)]
    view: ViewArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let flags = Flags {
            follow: self.follow,
            listen: self.listen,
            commit_every: self.commit_every,
            ..Flags::new(globals, self.view)
        };
        let load = || {
            let context = Context::of(flags.clone(), SystemConfig::ForSources)?;
            let settings = context.daemon_settings()?;
            require_sources(&settings.ingest).map(|()| (context, settings))
        };
        let (context, settings) = load()?;
        let listener = context.config.listen.map(Address::bind).transpose()?;
        let reload = || {
            let (new, settings) = load()?;
            ensure!(
                new.config.listen == context.config.listen,
                "changing `listen` takes a restart"
            );
            ensure!(
                new.config.store == context.config.store,
                "moving the store takes a restart"
            );
            Ok(settings)
        };
        (context.engine).in_store(|_| Ok(daemon::run(settings, listener, reload)?))
    }
}
