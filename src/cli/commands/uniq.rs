//! `topnd uniq`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::cli::context::{Context, Flags, Globals, SystemConfig, ViewArgs};
use crate::cli::inputs::inputs;
use crate::cli::progress::with_progress;
use crate::count::{Scratch, limits};
use crate::ingest::{Counted, Places};
use crate::query::{Counts, Marks, Workspace, mistake};
use crate::render::{Stdout, print_line};
use crate::store::Amount;

/// Print each distinct line once, in the order first seen
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd uniq urls.txt                like awk '!seen[$0]++', for any size
  topnd uniq -k user access.log      each user's first line
  topnd uniq -k ip --count access.log")]
pub struct Args {
    /// Plain or compressed files; none or - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Only keys that occur more than once
    #[arg(short = 'd', long, conflicts_with = "unique")]
    repeated: bool,

    /// Only keys that occur once
    #[arg(short, long)]
    unique: bool,

    /// Print only how many distinct keys there are
    #[arg(long)]
    count: bool,

    #[command(flatten)]
    view: ViewArgs,
}

impl Args {
    pub fn run(mut self, globals: Globals) -> Result<()> {
        // To awk, a blank line is a line like any other.
        self.view.keys.keep_blank |= self.view.view.is_none() && !self.view.keys.defines_key();
        let asks_for_measures = !self.view.keys.measures.is_empty();
        let has_config = globals.config.is_some();
        let flags = Flags::new(globals, self.view);
        let context =
            Context::of(flags, SystemConfig::Never).map_err(|error| match has_config {
                true => error.context(
                    "-c names a configuration (for the counts of `uniq -c`, use `topnd top --all`)",
                ),
                false => error,
            })?;
        let spec = Arc::new(context.spec()?);
        let places = if self.count {
            Places::Nowhere
        } else {
            Places::Records
        };
        if asks_for_measures || !spec.tables().is_empty() {
            return Err(mistake(
                "uniq prints lines, which have no measures; use `topnd top --all`",
            ));
        }
        let engine = &context.engine;
        let files = inputs(self.files)?;
        let one_off = engine.one_off(&files, [&*spec].into_iter());
        let counted = with_progress(|progress| {
            engine.in_scratch(|| Ok(one_off.count(&spec, places, progress)?))
        })?;
        counted.check()?;
        let selects = |amount: Amount| match amount.count {
            1 => !self.repeated,
            _ => !self.unique,
        };
        let space = &engine.space;
        engine.read_scratch(&counted.scratch, &[Scratch::MAIN], |counts| {
            match self.count {
                true => print_line(counts.distinct(space, selects)?),
                false => {
                    Stdout::write(|out| print_first_lines(space, &counted, &counts, selects, out))
                }
            }
        })
    }
}

/// Streams the input past the marks of the first lines.
fn print_first_lines(
    space: &Workspace,
    counted: &Counted,
    counts: &Counts,
    selects: impl Fn(Amount) -> bool + Sync + Copy,
    out: &mut Stdout,
) -> Result<()> {
    let budget = &space.budget;
    let mut marked = Marks::default().into_positions().peekable();
    let mut marks_end = Some(0);
    counted.replay.each_record(limits(budget), |number, line| {
        if marks_end == Some(number) {
            let marks = Marks::of(counts, number, space, selects)?;
            marks_end = marks.end;
            marked = marks.into_positions().peekable();
        }
        if marked.next_if_eq(&number).is_some() || number < counted.replay.preamble {
            out.write_all(line)?;
            out.write_all(b"\n")?;
        }
        Ok(())
    })
}
