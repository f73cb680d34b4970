//! `topnd export`

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::time::WindowArgs;
use crate::cli::usage;
use crate::fleet::{Destination, Export, Host};

/// Write the store's counts as Parquet, one file a view and UTC day
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd export --to /mnt/counts
  topnd export --to /mnt/counts --since 2d    every day that this touches, whole
  topnd export --to out --view errors --host web-07")]
pub struct Args {
    /// The directory, which hosts may share
    #[arg(long, value_name = "DIR")]
    to: PathBuf,

    /// Only this view [default: every view]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    /// This host's name in the fleet [default: the host name]
    #[arg(long, value_name = "NAME")]
    host: Option<Host>,

    /// Rewrite this host's files even if they hold counts that the store lacks
    #[arg(long)]
    replace: bool,

    #[command(flatten)]
    window: WindowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::ForStore)?;
        let (question, now) = self.window.question_now()?;
        let host = self.host.map_or_else(own_host, Ok)?;
        context.announce_store();
        // A missing store or view is reported before any directory is made.
        context.read_store(|_, catalog| context.view(catalog, self.view.as_deref()).map(drop))?;
        let destination = Destination::lock(&self.to, host)?;
        if let Some(behind) = context.freshness(now)?.warning() {
            log::warn!("{behind}");
        }
        context.read_store(|snapshot, catalog| {
            let views = match &self.view {
                Some(name) => vec![context.view(catalog, Some(name))?],
                None => catalog.visible_views().collect(),
            };
            let export = Export {
                destination: &destination,
                snapshot,
                catalog,
                window: question.is_windowed().then(|| question.window(now)),
                replaces: self.replace,
                space: &context.space,
            };
            Ok(export.run(&views)?)
        })
    }
}

fn own_host() -> Result<Host> {
    let system = rustix::system::uname();
    let name = system.nodename().to_string_lossy();
    name.parse()
        .map_err(|error| usage(format!("{error}: give --host")))
}
