//! Printing results.

mod delimited;
mod json;
mod plugin;
mod prom;
mod screen;
mod table;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;

use anyhow::Result;

pub use json::key_fields;
pub use plugin::{State, Verdict};
pub use screen::{Stdout, printable};
pub use table::{
    fit, grouped, key_cells, key_names, share, sparkline, terminal_width, widest_that_fits,
};

use super::time::local;
use crate::key::Decimal;
use crate::query::{Counts, Coverage, Measure, Ranking};
use crate::store::{Amount, Tallies, Window};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For people: rank, count, share and a bar
    Table,
    /// COUNT, a tab and the key's raw bytes
    Tsv,
    /// One object
    Json,
    /// With a header; safe to open in a spreadsheet
    Csv,
    /// Prometheus metrics, for the textfile collector
    Prom,
}

/// For commands whose answer is not a ranking.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum TextOrJson {
    #[default]
    #[value(alias = "table", alias = "tsv")]
    Text,
    Json,
}

#[derive(clap::Args, Clone, Debug)]
pub struct RankArgs {
    /// How many rows to print [default: 10]
    #[arg(short, long, value_name = "N", value_parser = super::mistakes::positive)]
    number: Option<NonZeroUsize>,

    /// Print every key
    #[arg(long, conflicts_with = "number")]
    all: bool,

    /// [default: table on a terminal, else tsv]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl RankArgs {
    pub fn limit(&self, context: &super::context::Context) -> usize {
        if self.all {
            usize::MAX
        } else {
            context.number(self.number)
        }
    }

    pub fn format(&self) -> Format {
        self.output.unwrap_or(if io::stdout().is_terminal() {
            Format::Table
        } else {
            Format::Tsv
        })
    }
}

/// All of an answer but its rows.
#[derive(Clone, Debug)]
pub struct Summary {
    pub view: Option<String>,
    /// The length of a window that ends now, such as `5m`.
    pub window_name: Option<String>,
    /// Empty where keys are raw bytes.
    pub columns: Vec<String>,
    pub measure: Measure,
    /// Over all keys, printed or not.
    pub total: Amount,
    /// Present where two windows are compared.
    pub baseline_total: Option<Amount>,
    pub coverage: Coverage,
    pub tallies: Option<Tallies>,
    pub warnings: Vec<String>,
}

/// A count, or a sum, whichever ranks the rows.
pub fn show_measure(measure: i128, has_sum: bool) -> String {
    if has_sum {
        Decimal(measure).to_string()
    } else {
        measure.to_string()
    }
}

impl Summary {
    pub fn of(counts: &Counts, columns: &[String]) -> Result<Summary> {
        Ok(Summary {
            view: None,
            window_name: None,
            columns: columns.to_vec(),
            measure: counts.measure(),
            total: counts.total()?,
            baseline_total: counts.baseline_total()?,
            coverage: Coverage::default(),
            tallies: None,
            warnings: Vec::new(),
        })
    }

    fn show(&self, measure: i128) -> String {
        show_measure(measure, self.measure.has_sum)
    }

    fn show_amount(&self, amount: Amount) -> String {
        self.show(amount.measure(self.measure.has_sum))
    }

    fn show_change(&self, score: i128) -> String {
        format!("{}{}", if score > 0 { "+" } else { "" }, self.show(score))
    }

    fn compares(&self) -> bool {
        self.baseline_total.is_some()
    }
}

pub fn describe_window(window: Window) -> String {
    let [since, until] = window.edges().map(|edge| edge.map(local));
    format!(
        "{} to {}",
        since.as_deref().unwrap_or("the start"),
        until.as_deref().unwrap_or("the end")
    )
}

/// What a reader must be told where an answer covers other times than were asked for.
pub fn coverage_warnings(coverage: &Coverage) -> Vec<String> {
    let widened = coverage.window.filter(|_| coverage.widened);
    let widened = widened.map(|window| {
        format!(
            "the window was widened to the spans that are kept: {}",
            describe_window(window)
        )
    });
    let dropped = coverage
        .dropped_before
        .map(|time| format!("counts from before {} are no longer kept", local(time)));
    let uneven = coverage
        .window
        .zip(coverage.baseline)
        .filter(|&(window, baseline)| window.seconds() != baseline.seconds());
    let uneven = uneven.map(|(_, baseline)| {
        format!(
            "the earlier window is of another length: {}",
            describe_window(baseline)
        )
    });
    widened.into_iter().chain(uneven).chain(dropped).collect()
}

pub fn print(format: Format, summary: &Summary, mut ranking: Ranking) -> Result<()> {
    summary
        .warnings
        .iter()
        .for_each(|warning| log::warn!("{warning}"));
    let write = match format {
        Format::Table => return table::print(summary, &mut ranking),
        Format::Tsv => delimited::write_tsv,
        Format::Csv => delimited::write_csv,
        Format::Json => json::write,
        Format::Prom => prom::write,
    };
    Stdout::write(|out| write(summary, &mut ranking, out))
}
