//! `topnd query`

use anyhow::Result;

use crate::cli::context::{Context, Globals};
use crate::cli::output::{self, QuestionArgs};
use crate::query::StoreState;

/// Print the most frequent keys in the store
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd query -n 100
  topnd query --view errors --since 15m
  topnd query --since 03:10 --until 03:25 -o json
  topnd query --since 5m --vs 1d              what rose since this time yesterday
  topnd query --view errors --where status=502 --by path
  topnd query --view routes --since 15m --vs 1d -m 'p95(duration)'
  topnd query --view requests --by ip -m 'distinct(path)'
  topnd query --since 1d --by 'time|hour' --sort key")]
pub struct Args {
    #[command(flatten)]
    pub asked: QuestionArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::for_store(globals)?;
        let question = self.asked.question(&context)?;
        let answer = StoreState::read(&context.engine, question.now, |state| {
            state.answer(&question)
        })?;
        let length = self.asked.window.length();
        output::print(self.asked.rank.format(), answer, length)
    }
}
