//! `topnd export`

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::context::{Context, Globals};
use crate::cli::logging::warn;
use crate::cli::time::WindowArgs;
use crate::fleet::{Destination, Export, Host};
use crate::query::{StoreState, gap_warning, mistake};
use crate::store::{Grain, Window};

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
        let engine = Context::for_store(globals)?.engine;
        let question = self.window.question()?;
        let only = self.view.as_deref();
        let host = self.host.map_or_else(own_host, Ok)?;
        // A missing store or view is reported before any directory is made.
        engine.read_store(|_, catalog| engine.view(catalog, only).map(drop))?;
        let destination = Destination::lock(&self.to, host)?;
        StoreState::read(&engine, question.now, |store| {
            let export = Export {
                destination: &destination,
                store,
                window: question.window(),
                replaces: self.replace,
            };
            let days = Grain::Day.around(export.window.unwrap_or(Window::ALL));
            let views = store.views(only)?;
            warn(store.freshness.daemon_warning());
            for view in &views {
                let gaps = Vec::from_iter(store.catalog.gaps(view.id).overlapping(days));
                warn(store.freshness.view_warnings(view));
                warn(gap_warning(view, &gaps));
            }
            export.run(&views)
        })
    }
}

fn own_host() -> Result<Host> {
    let system = rustix::system::uname();
    let name = system.nodename().to_string_lossy();
    name.parse()
        .map_err(|error| mistake(format!("{error}: give --host")))
}
