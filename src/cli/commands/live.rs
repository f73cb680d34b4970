//! `topnd live`

use std::io::{self, IsTerminal};

use anyhow::Result;
use jiff::Timestamp;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::live::{self, Watched};
use crate::cli::narrow::NarrowArgs;
use crate::cli::time::Seconds;
use crate::query::{NoWindows, Question, StoreState, mistake};

const DEFAULT_WINDOW: Seconds = Seconds(15 * 60);

/// Watch the top keys on a full screen that refreshes each second
#[derive(clap::Args)]
#[command(after_help = "\
Keys: Up and Down choose a row, Enter opens it and Esc goes back. b switches the column to group
by, v the view and w the window. / filters, space pauses, q quits.

Examples:
  topnd live
  topnd live --view paths --since 1h --grep '^/api/'
  topnd live --view requests --where 'status>=500' --by ip -m 'count,distinct(path)'")]
pub struct Args {
    /// The view to start with [default: defaultView, else the first]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    /// The window to start with [default: 15m]
    #[arg(long, value_name = "LENGTH")]
    since: Option<Seconds>,

    #[command(flatten)]
    narrow: NarrowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Err(mistake(
                "live needs a terminal; in a script, use `topnd query --since 15m`",
            ));
        }
        let engine = Context::new(globals, SystemConfig::ForStore)?.engine;
        let mut base = self.narrow.narrow(Question {
            view: self.view,
            ..Question::default()
        });
        let mut subject = Watched {
            filter: base.filters.grep.pop().unwrap_or_default(),
            window: self.since.or(Some(DEFAULT_WINDOW)),
            step: None,
            base,
        };
        // A mistake is told before the screen is taken over.
        let now = Timestamp::now().as_second();
        subject.base.view = StoreState::read(&engine, now, |state| {
            let (question, view) = subject.question(state, now)?;
            anyhow::ensure!(
                self.since.is_none() || view.has_windows(),
                NoWindows(view.name.clone())
            );
            Ok(state.query(&question)?.summary.view)
        })?;
        live::show(engine, subject)
    }
}
