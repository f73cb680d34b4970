//! A ranking for people, fitted to the terminal.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Summary, describe_window, printable};
use crate::key::split_columns;
use crate::query::{Ranking, Row};

const HEADER: Style = Style::new().bold();
const BAR: Style = AnsiColor::Cyan.on_default();
const FOOTER: Style = Style::new().dimmed();
/// Columns are sized for this many rows at a time, so that `--all` needs no more memory.
const PAGE_ROWS: usize = 1000;
/// More of a value than any terminal shows.
const SHOWN_BYTES: usize = 1024;
const GAP: &str = "  ";

struct Line {
    numbers: Vec<String>,
    /// From 0 to 1.
    bar: f64,
    keys: Vec<String>,
}

pub fn terminal_width() -> Option<usize> {
    let terminal = rustix::termios::tcgetwinsize(io::stdout())
        .ok()
        .map(|size| usize::from(size.ws_col));
    terminal
        .filter(|&width| width > 0)
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())
}

pub fn print(summary: &Summary, ranking: &mut Ranking) -> Result<()> {
    let width = terminal_width();
    let mut out = BufWriter::new(anstream::stdout().lock());
    let mut header = Some(header(summary));
    let (mut rank, mut widths, mut largest) = (0, Vec::new(), None);
    loop {
        let mut page: Vec<Line> = header
            .iter()
            .map(|(numbers, keys)| Line {
                numbers: numbers.clone(),
                bar: 0.0,
                keys: keys.clone(),
            })
            .collect();
        while page.len() < PAGE_ROWS
            && let Some(row) = ranking.next_row()?
        {
            rank += 1;
            page.push(line(summary, rank, row, *largest.get_or_insert(row.score)));
        }
        for line in &page {
            widths.resize(widths.len().max(line.numbers.len() + line.keys.len()), 0);
            for (width, cell) in widths.iter_mut().zip(line.numbers.iter().chain(&line.keys)) {
                *width = cell.width().max(*width);
            }
        }
        for line in &page {
            let style = header.take().map_or(Style::new(), |_| HEADER);
            writeln!(out, "{style}{}{style:#}", render(line, &widths, width))?;
        }
        if page.len() < PAGE_ROWS {
            break;
        }
    }
    writeln!(out, "{FOOTER}{}{FOOTER:#}", footer(summary))?;
    Ok(out.flush()?)
}

fn header(summary: &Summary) -> (Vec<String>, Vec<String>) {
    let numbers: &[&str] = match (summary.compares(), summary.measure.has_sum) {
        (true, false) => &["#", "change", "count", "before"],
        (true, true) => &["#", "change", "sum", "before"],
        (false, false) => &["#", "count", "share"],
        (false, true) => &["#", "sum", "count", "share"],
    };
    (
        numbers.iter().map(|&name| name.to_owned()).collect(),
        key_names(&summary.columns),
    )
}

/// The headers of a key's columns.
pub fn key_names(columns: &[String]) -> Vec<String> {
    let names = columns
        .iter()
        .map(|name| printable(name.as_bytes()).into_owned());
    names
        .chain(columns.is_empty().then(|| "key".to_owned()))
        .collect()
}

/// The start of each column of `key`, as harmless text.
pub fn key_cells(columns: &[String], key: &[u8]) -> Vec<String> {
    let show = |value: &[u8]| match value.split_at_checked(SHOWN_BYTES) {
        Some((start, [_, ..])) => format!("{}…", printable(start)),
        _ => printable(value).into_owned(),
    };
    match columns.is_empty() {
        true => vec![show(key)],
        false => split_columns(key).map(|value| show(&value)).collect(),
    }
}

/// `measure` as a percentage of the total, where sums of both signs leave that a meaning.
pub fn share(summary: &Summary, measure: i128) -> String {
    let share = measure as f64 / summary.total.measure(summary.measure.has_sum) as f64;
    if (0.0..=1.0).contains(&share) {
        format!("{:.1}%", share * 100.0)
    } else {
        "-".to_owned()
    }
}

fn line(summary: &Summary, rank: u64, row: &Row, largest: i128) -> Line {
    let mut numbers = vec![rank.to_string()];
    if summary.compares() {
        let before = if row.baseline.count == 0 {
            "new".to_owned()
        } else {
            grouped(summary.show_amount(row.baseline))
        };
        numbers.extend([
            grouped(summary.show_change(row.score)),
            grouped(summary.show_amount(row.amount)),
            before,
        ]);
    } else {
        numbers.push(grouped(summary.show(row.score)));
        numbers.extend(summary.measure.has_sum.then(|| grouped(row.amount.count)));
        numbers.push(share(summary, row.score));
    }
    Line {
        numbers,
        bar: if largest > 0 {
            row.score.max(0) as f64 / largest as f64
        } else {
            0.0
        },
        keys: key_cells(&summary.columns, &row.key),
    }
}

fn render(line: &Line, widths: &[usize], terminal: Option<usize>) -> String {
    let (number_widths, key_widths) = widths.split_at(line.numbers.len());
    let mut text: String = line
        .numbers
        .iter()
        .zip(number_widths)
        .map(|(number, &width)| format!("{number:>width$}{GAP}"))
        .collect();
    let mut room = terminal.unwrap_or(usize::MAX).saturating_sub(text.len());
    // Keys matter more than the bar, which takes what they leave, or a little.
    let wanted: usize = key_widths.iter().map(|width| width + GAP.len()).sum();
    if room >= 30 {
        let width = room.saturating_sub(wanted).clamp(8, 20);
        text += &format!("{BAR}{:width$}{BAR:#}{GAP}", bar(line.bar, width));
        room -= width + GAP.len();
    }
    let cap = widest_that_fits(
        key_widths,
        room.saturating_sub(GAP.len() * (key_widths.len() - 1)),
    );
    for (index, (key, &width)) in line.keys.iter().zip(key_widths).enumerate() {
        let key = fit(key, width.min(cap));
        text += &key;
        if index + 1 < line.keys.len() {
            text += &" ".repeat(width.min(cap).saturating_sub(key.width()) + GAP.len());
        }
    }
    text
}

/// The largest cap on the width of a column under which all of them fit in `room`.
pub fn widest_that_fits(widths: &[usize], mut room: usize) -> usize {
    let mut ascending = widths.to_vec();
    ascending.sort_unstable();
    for (index, &width) in ascending.iter().enumerate() {
        let fair = room / (widths.len() - index);
        if width > fair {
            return fair.max(1);
        }
        room -= width;
    }
    usize::MAX
}

/// `text`, cut with an ellipsis if it takes more than `width` cells.
pub fn fit(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        // A variation selector can widen the character before it.
        used += if *c == '\u{fe0f}' {
            1
        } else {
            c.width().unwrap_or(0)
        };
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn bar(fraction: f64, width: usize) -> String {
    let eighths = (fraction * (width * 8) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// One character a value, scaled to the largest; a blank for zero or less.
pub fn sparkline(values: &[i128]) -> String {
    let largest = values.iter().copied().max().unwrap_or(0).max(1) as f64;
    let level = |value: i128| (value.max(0) as f64 / largest * 8.0).ceil() as usize;
    values
        .iter()
        .map(|&value| [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][level(value)])
        .collect()
}

/// A number with commas between its thousands.
pub fn grouped(number: impl ToString) -> String {
    let mut text = number.to_string();
    let first_digit = text.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    let mut at = text.find('.').unwrap_or(text.len());
    while at > first_digit + 3 {
        at -= 3;
        text.insert(at, ',');
    }
    text
}

fn footer(summary: &Summary) -> String {
    let mut parts = vec![format!(
        "{} line{}",
        grouped(summary.total.count),
        if summary.total.count == 1 { "" } else { "s" }
    )];
    parts.extend(
        summary
            .measure
            .has_sum
            .then(|| format!("sum {}", grouped(summary.show(summary.total.sum)))),
    );
    parts.extend(summary.view.iter().map(|name| format!("view {name}")));
    // A store's tallies are for all time, and would mislead beside a window.
    if let Some(tallies) = summary.tallies.filter(|_| summary.view.is_none()) {
        let others = [
            (tallies.filtered, "filtered"),
            (tallies.blank, "blank"),
            (tallies.rejected, "rejected"),
        ];
        parts.extend(
            others
                .iter()
                .filter(|(lines, _)| *lines > 0)
                .map(|(lines, fate)| format!("{} {fate}", grouped(lines))),
        );
    }
    parts.extend(summary.coverage.window.map(describe_window));
    let before = summary.coverage.baseline.map_or(String::new(), |window| {
        format!("\nagainst {}", describe_window(window))
    });
    parts.join(", ") + &before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_never_outgrows_the_terminal() {
        let keys = vec![
            "日本語".repeat(30),
            "500".to_owned(),
            "❤\u{fe0f}".repeat(50),
        ];
        let line = Line {
            numbers: vec!["1".into(), "1,000".into()],
            bar: 1.0,
            keys,
        };
        for width in 20..200 {
            let text = render(&line, &[1, 5, 180, 3, 100], Some(width));
            assert!(
                anstream::adapter::strip_str(&text).to_string().width() <= width,
                "{width}: {text}"
            );
        }
    }

    #[test]
    fn thousands_are_grouped_before_the_point_only() {
        assert_eq!(
            ["999", "1000", "-123456.7891", "+100"].map(grouped),
            ["999", "1,000", "-123,456.7891", "+100"]
        );
    }
}
