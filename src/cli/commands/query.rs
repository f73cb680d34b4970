//! `topnd query`

use anyhow::Result;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::freshness::blindness;
use crate::cli::narrow::{self, NarrowArgs};
use crate::cli::output::{self, RankArgs, Summary, coverage_warnings};
use crate::cli::time::ComparisonArgs;

/// Print the most frequent keys in the store
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd query -n 100
  topnd query --view errors --since 15m
  topnd query --since 03:10 --until 03:25 -o json
  topnd query --since 5m --vs 1d              what rose since this time yesterday
  topnd query --view errors --where status=502 --by path")]
pub struct Args {
    #[command(flatten)]
    rank: RankArgs,

    /// The view to ask [default: defaultView, else the first]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    #[command(flatten)]
    comparison: ComparisonArgs,

    #[command(flatten)]
    narrow: NarrowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::ForStore)?;
        let (question, now) = self.comparison.question_now()?;
        context.announce_store();
        let behind = context.freshness(now)?.warning();
        let (summary, ranking) = context.read_store(|snapshot, catalog| {
            let view = context.view(catalog, self.view.as_deref())?;
            let narrowing = self.narrow.narrowing(&view.columns, &context)?;
            let (counts, coverage) = question.counts(snapshot, catalog, view, now)?;
            let summary = Summary {
                view: Some(view.name.clone()),
                window_name: self
                    .comparison
                    .window
                    .length()
                    .map(|length| length.to_string()),
                tallies: Some(view.tallies),
                warnings: coverage_warnings(&coverage)
                    .into_iter()
                    .chain(behind)
                    .chain(blindness(context.store_dir()?, snapshot, view)?)
                    .collect(),
                coverage,
                ..Summary::of(&counts, narrowing.columns())?
            };
            Ok((
                summary,
                narrow::rank(&context, &counts, &narrowing, self.rank.limit(&context))?,
            ))
        })?;
        output::print(self.rank.format(), &summary, ranking)
    }
}
