//! `topnd run`

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context as _, Result};

use crate::cli::config::Address;
use crate::cli::context::{Context, Globals};
use crate::cli::follow::FollowArgs;
use crate::cli::time::Seconds;
use crate::count::Mode;
use crate::daemon::metrics::ScrapeSettings;
use crate::daemon::{self, Settings};
use crate::engine::Engine;
use crate::query::Workspace;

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
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = self.follow.context(globals.clone())?;
        let (settings, address) = (self.settings(&context)?, self.address(&context));
        let bind = |address| {
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
        };
        let listener = address.map(bind).transpose()?;
        let reload = || {
            let context = self.follow.context(globals.clone())?;
            anyhow::ensure!(
                self.address(&context) == address,
                "changing `listen` takes a restart"
            );
            self.settings(&context)
        };
        context.engine.in_store(|_| {
            Ok(daemon::run(settings, listener, || {
                reload().map_err(|error| format!("{error:#}"))
            })?)
        })
    }

    fn address(&self, context: &Context) -> Option<SocketAddr> {
        self.listen
            .or(context.config.listen)
            .map(|address| address.0)
    }

    fn settings(&self, context: &Context) -> Result<Settings> {
        let mut ingest = self.follow.settings(context, Mode::Follow)?;
        // A scrape runs beside the counting, on one thread and a quarter of the memory.
        let mut budget = ingest.budget.scaled(1, 4);
        budget.threads = 1;
        if self.address(context).is_some() {
            ingest.budget = ingest.budget.scaled(3, 4);
        }
        let scrape = ScrapeSettings {
            engine: Engine {
                space: Workspace {
                    budget,
                    tmp_dir: context.engine.space.tmp_dir.clone(),
                },
                ..context.engine.clone()
            },
            keys_per_view: context.number(None),
        };
        Ok(Settings {
            ingest,
            scrape,
            commit_every: context.config.commit_interval(self.commit_every)?,
        })
    }
}
