//! Printing results.

mod cells;
mod delimited;
mod json;
mod plugin;
mod prom;
mod screen;
mod summary;
mod table;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;

use anyhow::Result;

pub use cells::{
    fit, grouped, key_cells, key_names, show_lines, show_measure, sparkline, terminal_width,
    widest_that_fits,
};
pub use delimited::on_one_line;
pub use json::key_fields;
pub use plugin::{State, Verdict};
pub use screen::{Stdout, printable};
pub use summary::{Summary, coverage_warnings};

use super::context::Context;
use crate::query::Ranking;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum OutputFormat {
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
    output: Option<OutputFormat>,
}

impl RankArgs {
    pub fn limit(&self, context: &Context) -> usize {
        if self.all {
            usize::MAX
        } else {
            context.number(self.number)
        }
    }

    pub fn format(&self) -> OutputFormat {
        self.output.unwrap_or(if io::stdout().is_terminal() {
            OutputFormat::Table
        } else {
            OutputFormat::Tsv
        })
    }
}

pub fn print(format: OutputFormat, summary: &Summary, mut ranking: Ranking) -> Result<()> {
    summary
        .warnings
        .iter()
        .for_each(|warning| log::warn!("{warning}"));
    let write = match format {
        OutputFormat::Table => return table::print(summary, &mut ranking),
        OutputFormat::Tsv => delimited::write_tsv,
        OutputFormat::Csv => delimited::write_csv,
        OutputFormat::Json => json::write,
        OutputFormat::Prom => prom::write,
    };
    Stdout::write(|out| write(summary, &mut ranking, out))
}
