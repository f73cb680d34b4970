//! `topnd get`

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::iter;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::Result;

use crate::budget::Budget;
use crate::cli::context::{Context, Globals};
use crate::cli::logging::warn;
use crate::cli::narrow::MeasureArgs;
use crate::cli::output::{OutputFormat, print};
use crate::cli::time::WindowArgs;
use crate::count::limits;
use crate::hash::KeyBatch;
use crate::query::{Answer, Engine, Question, Rows, StoreState, Summary, mistake};
use crate::render::{KeySeries, Stdout, terminal_width};
use crate::source::{Limits, lines, stream_of};
use crate::store::Amount;
use crate::value::split_columns;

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
  topnd get -o json - < keys.txt")]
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

    /// How to print the rows [default: tsv, but table for a history on a terminal]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<OutputFormat>,

    #[command(flatten)]
    measures: MeasureArgs,

    #[command(flatten)]
    window: WindowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let engine = Context::for_store(globals)?.engine;
        let mut question = Question {
            view: self.view,
            measures: self.measures.measures,
            ..self.window.question()?
        };
        let mut summary = summarise(&engine, &question)?;
        let columns = &summary.columns;
        let is_misshapen = |key: &OsString| {
            key != "-" && split_columns(key.as_encoded_bytes()).count() != columns.len()
        };
        if !columns.is_empty() && self.keys.iter().any(is_misshapen) {
            let columns = columns.join(", ");
            log::warn!("a key of this view is these columns, with a tab between them: {columns}");
        }
        let format = match self.output {
            Some(format) => format,
            None if self.history && io::stdout().is_terminal() => OutputFormat::Table,
            None => OutputFormat::Tsv,
        };
        let per_key = match (self.history, summary.is_measured) {
            (true, _) => MOST_STEPS * size_of::<Amount>(),
            // Its row is held in several forms, and the scan needs most of the memory.
            (_, true) => 20 * BYTES_PER_KEY,
            _ => BYTES_PER_KEY,
        };
        // Prometheus refuses a page that has a series twice.
        let skips_repeats = format == OutputFormat::Prom;
        let batches = batches(self.keys, skips_repeats, per_key, engine.space.budget);
        if !self.history {
            let answer = answer_for(engine, question, summary, batches)?;
            return print(format, answer, self.window.length());
        }
        // A history has counts and sums, whatever the view measures.
        if summary.is_measured {
            question.measures = vec!["count".to_owned()];
            summary = summarise(&engine, &question)?;
        }
        print_history(engine, question, summary, batches, format)
    }
}

fn summarise(engine: &Engine, question: &Question) -> Result<Summary> {
    StoreState::read(engine, question.now, |state| {
        Ok(state.query(question)?.summary)
    })
}

/// Each batch is answered from a commit of its own, as its rows are printed. The first gives the summary.
fn answer_for(
    engine: Engine,
    question: Question,
    without_keys: Summary,
    batches: impl Iterator<Item = Result<KeyBatch>> + 'static,
) -> Result<Answer> {
    let mut answers = batches.map(move |keys| {
        StoreState::read(&engine, question.now, |state| {
            state.query(&question)?.answer_for(keys?)
        })
    });
    let Some(Answer { summary, rows }) = answers.next().transpose()? else {
        return Ok(Answer {
            summary: without_keys,
            rows: Rows::listed(iter::empty()),
        });
    };
    let mut said: HashSet<String> = summary.warnings.iter().cloned().collect();
    let later = answers.map(move |answer| {
        let Answer { summary, rows } = answer?;
        let warnings = summary.warnings.into_iter();
        warn(warnings.filter(|warning| said.insert(warning.clone())));
        Ok(rows.into_owned())
    });
    Ok(Answer {
        summary,
        rows: Rows::listed(rows.into_owned().chain(flatten(later))),
    })
}

fn print_history(
    engine: Engine,
    question: Question,
    mut summary: Summary,
    batches: impl Iterator<Item = Result<KeyBatch>> + 'static,
    format: OutputFormat,
) -> Result<()> {
    let steps = match format {
        OutputFormat::Table => terminal_width().unwrap_or(80),
        _ => MOST_STEPS,
    };
    let mut histories = batches.map(move |keys| {
        let keys = keys?;
        StoreState::read(&engine, question.now, |state| {
            let mut hashes = Vec::new();
            state.catalog.hasher().hash_all(&keys, &mut hashes);
            let query = state.query(&question)?;
            Ok(KeySeries {
                series: query.history(&hashes, steps)?,
                summary: query.summary,
                keys,
            })
        })
    });
    match format {
        OutputFormat::Prom => Err(mistake("-o prom has no form for --history")),
        OutputFormat::Table | OutputFormat::Tsv => Stdout::write(|out| {
            warn(&summary.warnings);
            histories.try_for_each(|history| match format {
                OutputFormat::Table => history?.draw(out),
                _ => history?.write_tsv(out),
            })
        }),
        OutputFormat::Csv | OutputFormat::Json => {
            summary.columns = KeySeries::columns(&summary.columns);
            let rows = Rows::listed(flatten(histories.map(|history| Ok(history?.into_rows()))));
            print(format, Answer { summary, rows }, None)
        }
    }
}

/// The keys that `arguments` name, as many at a time as `budget` holds if each takes `per_key` more.
fn batches(
    arguments: Vec<OsString>,
    skips_repeats: bool,
    per_key: usize,
    budget: Budget,
) -> impl Iterator<Item = Result<KeyBatch>> {
    let mut seen = HashSet::new();
    let keys = flatten((arguments.into_iter()).map(move |key| keys_in(key, limits(&budget))));
    let mut keys =
        keys.filter(move |key| !skips_repeats || key.iter().all(|key| seen.insert(key.clone())));
    iter::from_fn(move || {
        let mut batch = KeyBatch::default();
        while batch.bytes() + batch.len() * per_key <= (budget.working / 2).min(1 << 30) {
            match keys.next() {
                Some(Ok(key)) => batch.push(&key),
                Some(Err(error)) => return Some(Err(error)),
                None => break,
            }
        }
        (batch.len() > 0).then_some(Ok(batch))
    })
}

/// The items of each part in turn, or the error in its place.
fn flatten<T>(
    parts: impl Iterator<Item = Result<impl Iterator<Item = Result<T>>>>,
) -> impl Iterator<Item = Result<T>> {
    parts.flat_map(|part| {
        let (items, error) = part.map_or_else(
            |error| (None, Some(Err(error))),
            |items| (Some(items), None),
        );
        items.into_iter().flatten().chain(error)
    })
}

fn keys_in(
    argument: OsString,
    limits: Limits,
) -> Result<Box<dyn Iterator<Item = Result<Vec<u8>>>>> {
    if argument != "-" {
        return Ok(Box::new(iter::once(Ok(argument.into_vec()))));
    }
    let mut stream = stream_of(Path::new("-"), limits)?;
    let chunks = iter::from_fn(move || stream.next_chunk().transpose());
    Ok(Box::new(flatten(chunks.map(|chunk| {
        let chunk = chunk?;
        let line = chunk.first_line + 1;
        anyhow::ensure!(
            !chunk.overlong,
            "standard input:{line}: the key is longer than --max-line"
        );
        let mut keys = KeyBatch::default();
        lines(&chunk.bytes).for_each(|(_, key)| keys.push(key));
        Ok((0..keys.len()).map(move |index| Ok(keys.get(index).to_vec())))
    }))))
}
