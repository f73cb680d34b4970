//! `topnd get`

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::Result;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::narrow::MeasureArgs;
use crate::cli::output::{
    Stdout, grouped, on_one_line, printable, sparkline, terminal_width, write_tsv_row,
};
use crate::cli::time::{Seconds, WindowArgs};
use crate::count::limits;
use crate::engine::{Engine, Question, StoreState, Summary};
use crate::engine::{describe_window, instant};
use crate::hash::KeyBatch;
use crate::key::{Decimal, split_columns};
use crate::source::{lines, stream_of};
use crate::store::Amount;

/// What a key of a batch costs beside its text: its hash twice over, and its amount.
const BYTES_PER_KEY: usize = 160;
/// The most steps in a history that is not drawn, and so has no width to go by.
const MOST_STEPS: usize = 3000;

/// Print the exact counts of given keys
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd get --view clients 203.0.113.9
  topnd get --since 1h --history /login
  topnd get - < keys.txt")]
pub struct Args {
    /// Keys as `query` prints them to a pipe; - reads them from standard input, one a line
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<OsString>,

    /// The view to ask [default: defaultView, else the first]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    /// Show each key's count over time
    #[arg(long, conflicts_with = "measures")]
    history: bool,

    #[command(flatten)]
    measures: MeasureArgs,

    #[command(flatten)]
    window: WindowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::ForStore)?;
        let (period, now) = self.window.period_now()?;
        let question = Question {
            view: self.view.clone(),
            period,
            now,
            measures: self.measures.measures.clone(),
            limit: usize::MAX,
            ..Question::default()
        };
        context.announce_store();
        let summary = StoreState::read(&context.engine, now, |state| state.summary(&question))?;
        let columns = &summary.columns;
        let is_misshapen = |key: &OsString| {
            key != "-" && split_columns(key.as_encoded_bytes()).count() != columns.len()
        };
        if !columns.is_empty() && self.keys.iter().any(is_misshapen) {
            let columns = columns.join(", ");
            log::warn!("a key of this view is these columns, with a tab between them: {columns}");
        }
        (summary.warnings.iter()).for_each(|warning| log::warn!("{warning}"));

        let per_key = if self.history {
            MOST_STEPS * size_of::<Amount>()
        } else if summary.is_measured {
            // Its row is held in several forms, and the scan needs most of the memory.
            20 * BYTES_PER_KEY
        } else {
            BYTES_PER_KEY
        };
        Stdout::write(|out| {
            let mut keys = KeyBatch::default();
            let mut flush = |keys: &mut KeyBatch| {
                let print = if self.history {
                    print_history
                } else {
                    print_figures
                };
                print(&context.engine, (&question, &summary), keys, out).map(|()| keys.clear())
            };
            self.each_key(&context, |key| {
                keys.push(key);
                let is_full = keys.bytes() + keys.len() * per_key
                    > (context.engine.space.budget.working / 2).min(1 << 30);
                if is_full { flush(&mut keys) } else { Ok(()) }
            })?;
            flush(&mut keys)
        })
    }

    fn each_key(
        &self,
        context: &Context,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        for key in &self.keys {
            if key != "-" {
                visit(key.as_encoded_bytes())?;
                continue;
            }
            let mut stream = stream_of(Path::new("-"), limits(&context.engine.space.budget))?;
            while let Some(chunk) = stream.next_chunk()? {
                anyhow::ensure!(
                    !chunk.overlong,
                    "standard input:{}: the key is longer than --max-line",
                    chunk.first_line + 1
                );
                lines(&chunk.bytes).try_for_each(|(_, key)| visit(key))?;
            }
        }
        Ok(())
    }
}

fn print_figures(
    engine: &Engine,
    (question, summary): (&Question, &Summary),
    keys: &KeyBatch,
    out: &mut Stdout,
) -> Result<()> {
    let rows = StoreState::read(engine, question.now, |state| {
        state.figures_of(question, keys)
    })?;
    (rows.enumerate())
        .try_for_each(|(index, row)| write_tsv_row(summary, &row, keys.get(index), out))
}

fn print_history(
    engine: &Engine,
    (question, summary): (&Question, &Summary),
    keys: &KeyBatch,
    out: &mut Stdout,
) -> Result<()> {
    let width = (io::stdout().is_terminal()).then(|| terminal_width().unwrap_or(80));
    let history = StoreState::read(engine, question.now, |state| {
        let mut hashes = Vec::new();
        state.catalog.hasher().hash_all(keys, &mut hashes);
        state.history(question, width.unwrap_or(MOST_STEPS), &hashes)
    })?;
    for (index, amounts) in history.amounts.iter().enumerate() {
        if width.is_none() {
            for (step, amount) in history.steps.iter().zip(amounts) {
                write!(out, "{}\t{}\t", instant(step.since), instant(step.until))?;
                if summary.has_sum {
                    write!(out, "{}\t", Decimal(amount.sum))?;
                }
                write!(out, "{}\t", amount.count)?;
                out.write_all(&on_one_line(keys.get(index)))?;
                writeln!(out)?;
            }
            continue;
        }
        let values: Vec<i128> = amounts
            .iter()
            .map(|&amount| summary.figure(amount).0)
            .collect();
        let total = (values.iter()).fold(0, |total: i128, &value| total.saturating_add(value));
        let peak = values.iter().copied().max().unwrap_or(0);
        let [total, peak] = [total, peak].map(|value| grouped(Decimal(value)));
        let (key, line) = (printable(keys.get(index)), sparkline(&values));
        writeln!(out, "{key}: {total} in all, {peak} at the peak\n{line}")?;
    }
    if let Some(window) = history.window().filter(|_| width.is_some()) {
        let step = Seconds(history.step_seconds);
        writeln!(out, "{}, in steps of {step}", describe_window(window))?;
    }
    Ok(())
}
