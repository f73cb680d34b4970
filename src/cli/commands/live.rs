//! `topnd live`

use std::io::{self, IsTerminal};

use anyhow::Result;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::live::{self, Watched};
use crate::cli::narrow::MeasureArgs;
use crate::cli::time::Seconds;
use crate::cli::usage;
use crate::query::QueryError;

const DEFAULT_WINDOW: Seconds = Seconds(15 * 60);

/// Watch the top keys on a full screen that refreshes each second
#[derive(clap::Args)]
#[command(after_help = "\
Keys: v and V switch the view, w and W the window, / filters, space pauses, q quits.

Examples:
  topnd live
  topnd live --view paths --since 1h --grep '^/api/'")]
pub struct Args {
    /// The view to start with [default: defaultView, else the first]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    /// The window to start with [default: 15m]
    #[arg(long, value_name = "LENGTH")]
    since: Option<Seconds>,

    /// The filter to start with
    #[arg(short, long, value_name = "RE", allow_hyphen_values = true)]
    grep: Option<String>,

    #[command(flatten)]
    measures: MeasureArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Err(usage(
                "live needs a terminal; in a script, use `topnd query --since 15m`",
            ));
        }
        let context = Context::new(globals, SystemConfig::ForStore)?;
        let view = context.engine.read_store(|_, catalog| {
            let view = context.engine.view(catalog, self.view.as_deref())?;
            anyhow::ensure!(
                self.since.is_none() || view.has_windows(),
                QueryError::NoWindows(view.name.clone())
            );
            Ok(view.name.clone())
        })?;
        let subject = Watched {
            view,
            window: self.since.or(Some(DEFAULT_WINDOW)),
            measures: self.measures.measures,
            filter: self.grep.unwrap_or_default(),
        };
        live::narrowing(&subject.filter).map_err(usage)?;
        live::show(context, subject)
    }
}
