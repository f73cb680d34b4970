//! Rankings as tab-separated and comma-separated rows.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use bstr::ByteSlice;

use super::{Stdout, Summary};
use crate::key::{Decimal, split_columns};
use crate::query::{Ranking, Row};

/// The numbers that lead a row, apart from the plain case of a count alone.
fn numbers(summary: &Summary, row: &Row) -> Vec<String> {
    if summary.compares() {
        return vec![
            summary.show(row.score),
            summary.show_amount(row.amount),
            summary.show_amount(row.baseline),
        ];
    }
    let sum = summary
        .measure
        .has_sum
        .then(|| Decimal(row.amount.sum).to_string());
    sum.into_iter()
        .chain([row.amount.count.to_string()])
        .collect()
}

/// A record of several lines must not make several rows. A key of columns has no newlines.
pub fn on_one_line(text: &[u8]) -> Cow<'_, [u8]> {
    match memchr::memchr(b'\n', text) {
        Some(_) => text.replace("\n", "\\n").into(),
        None => text.into(),
    }
}

pub fn write_tsv(summary: &Summary, ranking: &mut Ranking, out: &mut Stdout) -> Result<()> {
    let is_plain = !summary.compares() && !summary.measure.has_sum;
    while let Some(row) = ranking.next_row()? {
        if is_plain {
            out.write_all(itoa::Buffer::new().format(row.amount.count).as_bytes())?;
        } else {
            let mut numbers = numbers(summary, row);
            if summary.compares() && row.baseline.count == 0 {
                numbers[2] = "new".to_owned();
            }
            out.write_all(numbers.join("\t").as_bytes())?;
        }
        [b"\t", &on_one_line(&row.key)[..], b"\n"]
            .into_iter()
            .try_for_each(|part| out.write_all(part))?;
    }
    Ok(())
}

pub fn write_csv(summary: &Summary, ranking: &mut Ranking, out: &mut Stdout) -> Result<()> {
    let mut csv = csv::WriterBuilder::new().flexible(true).from_writer(out);
    let measure = if summary.measure.has_sum {
        "sum"
    } else {
        "count"
    };
    let mut header = match (summary.compares(), summary.measure.has_sum) {
        (true, _) => vec!["change", measure, "before", "new"],
        (false, true) => vec!["sum", "count"],
        (false, false) => vec!["count"],
    };
    header.extend(
        summary
            .columns
            .iter()
            .map(String::as_str)
            .chain(summary.columns.is_empty().then_some("key")),
    );
    csv.write_record(header.iter().map(|name| inert(name.as_bytes().into())))
        .map_err(into_io)?;
    while let Some(row) = ranking.next_row()? {
        let mut cells: Vec<Cow<[u8]>> = numbers(summary, row)
            .into_iter()
            .chain(
                summary
                    .compares()
                    .then(|| (row.baseline.count == 0).to_string()),
            )
            .map(|number| number.into_bytes().into())
            .collect();
        match summary.columns.is_empty() {
            true => cells.push(inert(row.key[..].into())),
            false => cells.extend(split_columns(&row.key).map(inert)),
        }
        csv.write_record(cells).map_err(into_io)?;
    }
    Ok(csv.flush()?)
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn inert(cell: Cow<[u8]>) -> Cow<[u8]> {
    let starts_formula = matches!(
        cell.trim_ascii_start().first(),
        Some(b'=' | b'+' | b'-' | b'@')
    );
    if starts_formula || matches!(cell.first(), Some(b'\t' | b'\r')) {
        [b"'", &cell[..]].concat().into()
    } else {
        cell
    }
}

/// Keeps the kind of the error, by which a closed pipe is told.
fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
