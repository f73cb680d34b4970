//! `topnd merge`

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::narrow::NarrowArgs;
use crate::cli::output::{self, RankArgs, Summary, coverage_warnings};
use crate::cli::time::ComparisonArgs;
use crate::count::Scratch;
use crate::fleet::Selection;

/// Print the most frequent keys over the exports of many hosts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd merge -n 100 /mnt/counts
  topnd merge --view errors --since 1d --vs 7d /mnt/counts
  topnd merge --where status=502 --by path web-01/ web-02/")]
pub struct Args {
    /// Directories that `topnd export` wrote, or any files or directories in them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    rank: RankArgs,

    /// The view to ask [default: the only one]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    #[command(flatten)]
    comparison: ComparisonArgs,

    #[command(flatten)]
    narrow: NarrowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::Never)?;
        let (question, now) = self.comparison.question_now()?;
        let space = &context.space;
        let view = self.view.as_deref();
        let mut selection = Selection::new(&self.paths, view, &question, now, space.budget)?;
        let narrowing = self
            .narrow
            .narrowing(&selection.definition.columns, &context)?;
        let (scratch, [total, baseline_total]) = context.in_scratch(|| {
            let mut scratch = Scratch::new(&space.tmp_dir, selection.definition.has_sum, true)?;
            let totals = selection.count(&mut scratch, &narrowing);
            Ok((scratch, totals?))
        })?;
        let (compares, limit) = (question.versus.is_some(), self.rank.limit(&context));
        let (summary, ranking) = context.read_scratch(&scratch, compares, |counts| {
            let summary = Summary {
                view: Some(selection.view),
                total,
                baseline_total: compares.then_some(baseline_total),
                coverage: selection.coverage,
                warnings: [coverage_warnings(&selection.coverage), selection.warnings].concat(),
                ..Summary::of(counts, narrowing.columns())?
            };
            Ok((summary, counts.top(limit, None, space)?))
        })?;
        output::print(self.rank.format(), &summary, ranking)
    }
}
