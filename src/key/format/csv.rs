//! Rows of a table. A row is a line, or several if a quoted cell holds newlines.
//!
//! The csv crate copies every cell, and takes a quote after `, ` for text. This leaves cells in
//! place, allows the space, and notices a quote that is never closed.

use std::ops::Range;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::slots::{Dialect, LineKind, Slots};
use crate::key::{
    decimal::{Number, NumberMarks},
    outcome::LineFault,
    scan::{find, skip},
};

const TOTALS_LABELS: [&[u8]; 7] = [
    b"Total",
    b"TOTAL",
    b"Totals",
    b"Total:",
    b"Subtotal",
    b"Grand Total",
    b"Grand total",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CsvTable {
    pub separator: char,
    /// The number of the header's first line, from 1; 0 where there is no header.
    pub preamble: u64,
    pub columns: Vec<CsvColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CsvColumn {
    pub name: String,
    #[serde(flatten)]
    pub dialect: Dialect,
}

impl CsvTable {
    /// The column with this name, the same name in another style, or this number.
    pub fn position(&self, name: &str) -> Option<usize> {
        let find = |counts: fn(&char) -> bool| {
            folded(name, counts).next()?;
            let is_it = |column: &CsvColumn| folded(&column.name, counts).eq(folded(name, counts));
            self.columns.iter().position(is_it)
        };
        (self
            .columns
            .iter()
            .position(|column| !name.is_empty() && column.name == name))
        .or_else(|| find(|_| true))
        // This makes `Client IP`, `client_ip` and `clientIp` equal.
        .or_else(|| find(|c| c.is_alphanumeric()))
        .or_else(|| {
            name.parse::<usize>()
                .ok()?
                .checked_sub(1)
                .filter(|&index| index < self.columns.len())
        })
    }
}

/// The characters of a name that count, in lower case.
fn folded(name: &str, counts: fn(&char) -> bool) -> impl Iterator<Item = char> {
    name.chars().filter(counts).flat_map(char::to_lowercase)
}

pub struct Cell {
    /// Without quotes, or the spaces around it.
    range: Range<usize>,
    has_doubled_quotes: bool,
}

impl Cell {
    pub fn write(&self, line: &[u8], out: &mut Vec<u8>) {
        let text = &line[self.range.clone()];
        if self.has_doubled_quotes {
            text.replace_into(b"\"\"", b"\"", out);
        } else {
            out.extend_from_slice(text);
        }
    }
}

/// The cells of a line. Ends early, with `is_open` set, at a quote that is never closed.
pub struct Cells<'a> {
    line: &'a [u8],
    separator: u8,
    at: usize,
    is_open: bool,
}

impl<'a> Cells<'a> {
    pub fn new(line: &'a [u8], separator: char) -> Cells<'a> {
        Cells {
            line,
            separator: separator as u8,
            at: 0,
            is_open: false,
        }
    }

    /// The quoted cell that opens at `start`. `None` if it is open, or more text follows the quotes.
    fn quoted(&mut self, start: usize) -> Option<Cell> {
        let Some((quote, has_doubled_quotes)) = closing_quote(self.line, start + 1) else {
            // In TSV it is text.
            self.is_open = self.separator != b'\t';
            return None;
        };
        self.at = cell_end(self.line, quote, self.separator)? + 1;
        Some(Cell {
            range: start + 1..quote,
            has_doubled_quotes,
        })
    }
}

/// The first quote that is not doubled, and whether any before it is.
#[inline(always)]
fn closing_quote(line: &[u8], start: usize) -> Option<(usize, bool)> {
    let mut from = start;
    loop {
        let quote = find(line, from, [b'"'])?;
        if line.get(quote + 1) != Some(&b'"') {
            return Some((quote, from > start));
        }
        from = quote + 2;
    }
}

/// Where the cell ends that a quote closes, unless more text follows.
#[inline(always)]
fn cell_end(line: &[u8], quote: usize, separator: u8) -> Option<usize> {
    let end = skip(line, quote + 1, |&byte| byte == b' ');
    line.get(end)
        .is_none_or(|&byte| byte == separator)
        .then_some(end)
}

/// Where the quoted cell starts in which a line ends, if it does. `is_open` says that the line starts
/// in one. This agrees with [`Cells`], and looks only at the quotes.
pub fn open_quote(line: &[u8], separator: char, is_open: bool) -> Option<usize> {
    let mut at = 0;
    if is_open {
        let Some((quote, _)) = closing_quote(line, 0) else {
            return Some(0);
        };
        at = quote + 1;
    }
    loop {
        let start = find(line, at, [b'"'])?;
        at = start + 1;
        let before = line[..start].iter().rfind(|&&byte| byte != b' ');
        if before.is_none_or(|&byte| byte == separator as u8) {
            let Some((quote, _)) = closing_quote(line, at) else {
                return Some(start);
            };
            at = cell_end(line, quote, separator as u8).unwrap_or(at);
        }
    }
}

impl Iterator for Cells<'_> {
    type Item = Cell;

    #[inline(always)]
    fn next(&mut self) -> Option<Cell> {
        let line = self.line;
        if self.at > line.len() {
            return None;
        }
        let start = skip(line, self.at, |&byte| byte == b' ');
        if line.get(start) == Some(&b'"') {
            let cell = self.quoted(start);
            if cell.is_some() || self.is_open {
                return cell;
            }
        }
        let end = find(line, start, [self.separator]).unwrap_or(line.len());
        self.at = end + 1;
        Some(Cell {
            range: start..start + line[start..end].trim_ascii_end().len(),
            has_doubled_quotes: false,
        })
    }
}

pub struct CsvParser {
    table: CsvTable,
    /// For each column, its slot if it is wanted.
    slots: Vec<Option<usize>>,
}

impl CsvParser {
    pub fn new(table: &CsvTable) -> CsvParser {
        CsvParser {
            slots: vec![None; table.columns.len()],
            table: table.clone(),
        }
    }

    pub fn bind(&mut self, name: &str, next_slot: usize) -> Option<usize> {
        Some(*self.slots[self.table.position(name)?].get_or_insert(next_slot))
    }

    pub fn dialect(&self, slot: usize) -> Dialect {
        let column = self.slots.iter().position(|&bound| bound == Some(slot));
        column
            .map(|column| self.table.columns[column].dialect)
            .unwrap_or_default()
    }

    /// Reads every cell, since a stray separator or quote anywhere puts the others in doubt.
    pub fn parse(&self, line: &[u8], record: &mut Slots) -> LineKind {
        let mut cells = Cells::new(line, self.table.separator);
        let (mut count, mut used) = (0, 0);
        let mut first: &[u8] = &[];
        for cell in &mut cells {
            if count == 0 {
                first = &line[cell.range.clone()];
            }
            if !cell.range.is_empty() {
                used = count + 1;
            }
            match self.slots.get(count) {
                Some(&Some(slot)) if cell.has_doubled_quotes => {
                    record.set_with(slot, |out| cell.write(line, out))
                }
                Some(&Some(slot)) => record.set(slot, cell.range),
                _ => {}
            }
            count += 1;
        }
        let width = self.slots.len();
        if cells.is_open {
            LineKind::Broken(LineFault::QuotedNewline)
        } else if used == 0 {
            LineKind::Blank
        } else if used > width || (count == 1 && width > 1) {
            LineKind::Broken(LineFault::Width {
                found: used as u32,
                expected: width as u32,
            })
        } else if used == width && self.table.preamble > 0 && self.is_header(line, first) {
            LineKind::Header
        } else if used > 1 && TOTALS_LABELS.contains(&first) && self.is_only_numbers(line) {
            LineKind::Broken(LineFault::TotalsRow)
        } else {
            LineKind::Data
        }
    }

    /// Files that were joined repeat the header, each perhaps with its byte-order mark.
    fn is_header(&self, line: &[u8], first_cell: &[u8]) -> bool {
        let unmarked = line.strip_prefix("\u{feff}".as_bytes());
        let first_name = self.table.columns[0].name.as_bytes();
        if unmarked.is_none()
            && first_name.is_ascii()
            && !first_cell.eq_ignore_ascii_case(first_name)
        {
            return false;
        }
        let line = unmarked.unwrap_or(line);
        Cells::new(line, self.table.separator)
            .zip(&self.table.columns)
            .all(|(cell, column)| {
                let cell = line[cell.range].trim_ascii().chars();
                cell.flat_map(char::to_lowercase)
                    .eq(column.name.chars().flat_map(char::to_lowercase))
            })
    }

    /// Whether the cells after the first are all numbers or empty.
    fn is_only_numbers(&self, line: &[u8]) -> bool {
        let mut cells = Cells::new(line, self.table.separator).skip(1);
        cells.all(|cell| {
            cell.range.is_empty() || Number::read(&line[cell.range], NumberMarks::Point).is_ok()
        })
    }
}
