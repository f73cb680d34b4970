//! `topnd top`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jiff::ZonedDateTime;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::output::{self, RankArgs, Summary};
use crate::cli::time::WindowArgs;
use crate::cli::views::ViewArgs;
use crate::cli::{one_off, report, sample};
use crate::count::Scratch;
use crate::query::Coverage;

/// Count files, or standard input, once
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd top -n 100 urls.txt
  topnd top -k ip access.log access.log.*.gz
  topnd top -k 'path|route,status' --where 'status>=500' access.log
  topnd top -k ip --sum bytes --since 1h access.log
  journalctl -o json | topnd top -k 'MESSAGE|mask'")]
pub struct Args {
    /// Plain, gzip or zstd files; none or - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    rank: RankArgs,

    /// Show how the first lines become keys, or why they do not, and count nothing
    #[arg(long)]
    sample: bool,

    /// Write what was read to this file, as JSON
    #[arg(long, value_name = "FILE", value_parser = report::destination())]
    report: Option<PathBuf>,

    #[command(flatten)]
    view: ViewArgs,

    #[command(flatten)]
    window: WindowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::Never)?;
        let (start, limit) = (ZonedDateTime::now(), self.rank.limit(&context));
        let question = self.window.question(&start)?;
        let window = question
            .is_windowed()
            .then(|| question.window(start.timestamp().as_second()));
        let spec = self.view.spec(&context.config)?;
        let spec = Arc::new(if window.is_some() {
            spec.needing_time()
        } else {
            spec
        });
        let files = one_off::inputs(self.files)?;
        if self.sample {
            return sample::print(&files, &spec, limit, &context);
        }

        let counted = one_off::count(&context, &files, &spec, window, one_off::places_for(limit))?;
        if let Some(path) = &self.report {
            report::write(
                path,
                start.timestamp(),
                &counted.findings,
                &[(Scratch::MAIN, self.view.name())],
            )?;
        }
        one_off::check(&counted)?;
        let tallies = counted.findings.tallies(Scratch::MAIN);
        if tallies.counted == 0 && tallies.filtered > 0 {
            log::warn!(
                "all {} lines were filtered; --sample shows why",
                tallies.filtered
            );
        }
        let (summary, ranking) = context.read_scratch(&counted.scratch, false, |counts| {
            let summary = Summary {
                coverage: Coverage {
                    window,
                    ..Coverage::default()
                },
                tallies: Some(tallies),
                ..Summary::of(counts, spec.columns())?
            };
            Ok((summary, one_off::rank(&context, &counted, counts, limit)?))
        })?;
        output::print(self.rank.format(), &summary, ranking)
    }
}
