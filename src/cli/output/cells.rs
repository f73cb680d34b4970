//! Numbers and keys as people read them, and fitted to a terminal.

use std::io;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::printable;
use crate::key::{Decimal, split_columns};

/// More of a value than any terminal shows.
const SHOWN_BYTES: usize = 1024;

/// A figure, or a dash for none.
pub fn show(figure: Option<Decimal>) -> String {
    figure.map_or("-".to_owned(), |figure| figure.to_string())
}

/// `figure` as a percentage of `whole`, where sums of both signs leave that a meaning.
pub fn show_share(figure: Option<Decimal>, whole: Decimal) -> String {
    let share = figure.map_or(f64::NAN, |figure| figure.0 as f64 / whole.0 as f64);
    if (0.0..=1.0).contains(&share) {
        format!("{:.1}%", share * 100.0)
    } else {
        "-".to_owned()
    }
}

/// A figure for people: a share is a percentage, and a quotient has four significant digits.
pub fn readable(measure: &str, figure: Option<Decimal>) -> String {
    let Some(Decimal(billionths)) = figure else {
        return show(None);
    };
    if measure.starts_with("share(") {
        return format!("{:.1}%", billionths as f64 / 1e7);
    }
    let spare = billionths
        .unsigned_abs()
        .max(1)
        .ilog10()
        .saturating_sub(3)
        .min(9);
    let unit = if measure.starts_with("avg(") {
        10_i128.pow(spare)
    } else {
        1
    };
    grouped(Decimal(
        (billionths + unit / 2 * billionths.signum()) / unit * unit,
    ))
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

/// Such as `1 line` and `1,000 lines`.
pub fn show_lines(lines: u64) -> String {
    format!(
        "{} line{}",
        grouped(lines),
        if lines == 1 { "" } else { "s" }
    )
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

pub fn terminal_width() -> Option<usize> {
    let terminal = rustix::termios::tcgetwinsize(io::stdout())
        .ok()
        .map(|size| usize::from(size.ws_col));
    terminal
        .filter(|&width| width > 0)
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_grouped_before_the_point_only() {
        assert_eq!(
            ["999", "1000", "-123456.7891", "+100"].map(grouped),
            ["999", "1,000", "-123,456.7891", "+100"]
        );
    }
}
