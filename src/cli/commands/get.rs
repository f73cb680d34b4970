//! `topnd get`

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::Result;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::output::{
    Stdout, coverage_warnings, grouped, printable, show_measure, sparkline, terminal_width,
};
use crate::cli::time::{Seconds, WindowArgs, describe_window, instant};
use crate::count::limits;
use crate::hash::KeyBatch;
use crate::key::{Decimal, split_columns};
use crate::query::{History, Question};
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
    #[arg(long)]
    history: bool,

    #[command(flatten)]
    window: WindowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::ForStore)?;
        let (question, now) = self.window.question_now()?;
        context.announce_store();
        let mut warnings: Vec<String> = context.freshness(now)?.warning().into_iter().collect();
        context.read_store(|snapshot, catalog| {
            let view = context.view(catalog, self.view.as_deref())?;
            let is_misshapen = |key: &OsString| {
                key != "-" && split_columns(key.as_encoded_bytes()).count() != view.columns.len()
            };
            if !view.columns.is_empty() && self.keys.iter().any(is_misshapen) {
                warnings.push(format!(
                    "a key of this view is these columns, with a tab between them: {}",
                    view.columns.join(", ")
                ));
            }
            let (_, coverage) = question.counts(snapshot, catalog, view, now)?;
            warnings.extend(coverage_warnings(&coverage));
            Ok(())
        })?;
        warnings.iter().for_each(|warning| log::warn!("{warning}"));

        let per_key = if self.history {
            MOST_STEPS * size_of::<Amount>()
        } else {
            BYTES_PER_KEY
        };
        Stdout::write(|out| {
            let mut keys = KeyBatch::default();
            let mut flush = |keys: &mut KeyBatch| {
                let answer = if self.history {
                    Args::print_history
                } else {
                    Args::print_amounts
                };
                answer(&self, &context, (&question, now), keys, out).map(|()| keys.clear())
            };
            self.each_key(&context, |key| {
                keys.push(key);
                let is_full = keys.bytes() + keys.len() * per_key
                    > (context.space.budget.working / 2).min(1 << 30);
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
            let mut stream = stream_of(Path::new("-"), limits(&context.space.budget))?;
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

    fn print_amounts(
        &self,
        context: &Context,
        (question, now): (&Question, i64),
        keys: &KeyBatch,
        out: &mut Stdout,
    ) -> Result<()> {
        let (amounts, has_sum) = context.read_store(|snapshot, catalog| {
            let view = context.view(catalog, self.view.as_deref())?;
            let (counts, _) = question.counts(snapshot, catalog, view, now)?;
            Ok((
                counts.amounts(keys, context.space.budget.threads)?,
                view.layout.sums,
            ))
        })?;
        amounts
            .into_iter()
            .enumerate()
            .try_for_each(|(index, amount)| write_row(amount, has_sum, keys.get(index), out))
    }

    fn print_history(
        &self,
        context: &Context,
        (question, now): (&Question, i64),
        keys: &KeyBatch,
        out: &mut Stdout,
    ) -> Result<()> {
        let width = io::stdout()
            .is_terminal()
            .then(|| terminal_width().unwrap_or(80));
        let (history, has_sum) = context.read_store(|snapshot, catalog| {
            let view = context.view(catalog, self.view.as_deref())?;
            let mut hashes = Vec::new();
            catalog.hasher().hash_all(keys, &mut hashes);
            Ok((
                History::of(
                    snapshot,
                    view,
                    question.window(now),
                    width.unwrap_or(MOST_STEPS),
                    &hashes,
                )?,
                view.layout.sums,
            ))
        })?;
        for (index, amounts) in history.amounts.iter().enumerate() {
            if width.is_none() {
                for (step, &amount) in history.steps.iter().zip(amounts) {
                    write!(out, "{}\t{}\t", instant(step.since), instant(step.until))?;
                    write_row(amount, has_sum, keys.get(index), out)?;
                }
                continue;
            }
            let values: Vec<i128> = amounts
                .iter()
                .map(|amount| amount.measure(has_sum))
                .collect();
            let total = values
                .iter()
                .fold(0, |total: i128, &value| total.saturating_add(value));
            let [total, peak] = [total, values.iter().copied().max().unwrap_or(0)]
                .map(|value| grouped(show_measure(value, has_sum)));
            writeln!(
                out,
                "{}: {total} in all, {peak} at the peak\n{}",
                printable(keys.get(index)),
                sparkline(&values)
            )?;
        }
        if let Some(window) = history.window().filter(|_| width.is_some()) {
            let step = Seconds(history.step_seconds);
            writeln!(out, "{}, in steps of {step}", describe_window(window))?;
        }
        Ok(())
    }
}

fn write_row(amount: Amount, has_sum: bool, key: &[u8], out: &mut Stdout) -> Result<()> {
    if has_sum {
        write!(out, "{}\t", Decimal(amount.sum))?;
    }
    let mut digits = itoa::Buffer::new();
    Ok([digits.format(amount.count).as_bytes(), b"\t", key, b"\n"]
        .into_iter()
        .try_for_each(|part| out.write_all(part))?)
}
