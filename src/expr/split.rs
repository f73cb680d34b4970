//! Numbered fields. A line is split on blanks, with or without quotes, or on a pattern, and only as
//! far as the last field that a view uses.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use regex_automata::meta::Regex;

use super::error::SpecError;
use super::pattern::PatternCompiler;
use crate::format::Column;
use crate::value::scan::{block_matches, closing_quote, find, is_blank, skip};

const BLANKS: [u8; 2] = [b' ', b'\t'];

#[derive(Clone, Debug)]
pub enum Separator {
    Blanks,
    BlanksOutsideQuotes,
    Byte(u8),
    Pattern(Regex),
}

impl Separator {
    pub fn pattern(text: &str, patterns: &mut PatternCompiler) -> Result<Separator, SpecError> {
        const OPTION: &str = "--field-separator";
        let regex = patterns.compile(OPTION, text)?;
        if regex.is_match("") {
            let problem = r"the pattern matches empty text; a literal bar is written '\|'";
            return Err(SpecError::invalid(OPTION, text, problem));
        }
        Ok(match *text.as_bytes() {
            [b'\\', b't'] => Separator::Byte(b'\t'),
            [byte] if !br".^$*+?()[]{}|\".contains(&byte) => Separator::Byte(byte),
            [b'\\', byte @ (b'|' | b'.')] => Separator::Byte(byte),
            _ => Separator::Pattern(regex),
        })
    }

    /// Whether a timestamp with spaces in it would be spread over several fields.
    pub fn is_blanks(&self) -> bool {
        matches!(self, Separator::Blanks | Separator::BlanksOutsideQuotes)
    }

    /// A column for each of `numbers`, which rise from 1, with the fields of `rows`. A line is
    /// split no further than the last.
    pub fn split<'a>(
        &self,
        texts: &[&'a [u8]],
        rows: &[usize],
        numbers: &[usize],
    ) -> Vec<Column<'a>> {
        let mut columns = vec![vec![None; texts.len()]; numbers.len()];
        let wanted = 2 * numbers.last().unwrap_or(&0);
        let mut edges = Vec::new();
        let mut each_line = |split: &dyn Fn(&[u8], &mut Vec<usize>)| {
            for &row in rows {
                let line = texts[row];
                edges.clear();
                split(line, &mut edges);
                pick(edges.iter().copied(), numbers, line, row, &mut columns);
            }
        };
        match self {
            Separator::Blanks => dispatch!(Level::new(), simd => for &row in rows {
                pick(BlankEdges::new(simd, texts[row]), numbers, texts[row], row, &mut columns);
            }),
            Separator::BlanksOutsideQuotes => {
                each_line(&|line, edges| split_quoted(line, edges, wanted));
            }
            Separator::Byte(byte) => each_line(&|line, edges| {
                let next = |from| find(line, from, [*byte]).map(|at| at..at + 1);
                split_between(line, edges, wanted, next);
            }),
            Separator::Pattern(regex) => each_line(&|line, edges| {
                let mut separators = regex.find_iter(line);
                split_between(line, edges, wanted, |_| Some(separators.next()?.range()));
            }),
        }
        columns
    }
}

/// Puts the fields with these `numbers` into a row, from the start and the end of each field in turn.
#[inline(always)]
fn pick<'a>(
    mut edges: impl Iterator<Item = usize>,
    numbers: &[usize],
    line: &'a [u8],
    row: usize,
    columns: &mut [Column<'a>],
) -> Option<()> {
    let mut passed = 0;
    for (column, &number) in columns.iter_mut().zip(numbers) {
        let start = edges.nth(2 * (number - passed - 1))?;
        column[row] = Some(&line[start..edges.next()?]);
        passed = number;
    }
    Some(())
}

/// Where fields start and end: where blanks turn to other bytes and back, found 64 bytes at a time.
struct BlankEdges<'a, S> {
    simd: S,
    line: &'a [u8],
    scanned: usize,
    /// Those of the last 64 bytes that have not been given.
    changes: u64,
    after_blank: u64,
}

impl<S> BlankEdges<'_, S> {
    #[inline(always)]
    fn new(simd: S, line: &[u8]) -> BlankEdges<'_, S> {
        BlankEdges {
            simd,
            line,
            scanned: 0,
            changes: 0,
            after_blank: 1,
        }
    }
}

impl<S: Simd> Iterator for BlankEdges<'_, S> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        self.nth(0)
    }

    #[inline(always)]
    fn nth(&mut self, mut skipped: usize) -> Option<usize> {
        while let Some(later) = skipped.checked_sub(self.changes.count_ones() as usize) {
            skipped = later;
            let left = self.line.len().checked_sub(self.scanned)?;
            let [blanks] = block_matches(self.simd, self.line, self.scanned, [BLANKS]);
            let blanks = blanks | if left < 64 { u64::MAX << left } else { 0 };
            self.changes = blanks ^ (blanks << 1 | self.after_blank);
            self.scanned += 64;
            self.after_blank = blanks >> 63;
        }
        for _ in 0..skipped {
            self.changes &= self.changes - 1;
        }
        let edge = self.scanned - 64 + self.changes.trailing_zeros() as usize;
        self.changes &= self.changes - 1;
        Some(edge)
    }
}

fn split_quoted(line: &[u8], edges: &mut Vec<usize>, wanted: usize) {
    let mut at = 0;
    // Cleared once escapes swallow every quote, as in "C:\", so that no byte is searched thrice.
    let mut has_escapes = true;
    while edges.len() < wanted {
        at = skip(line, at, is_blank);
        match line.get(at) {
            None => return,
            Some(b'"') => {
                let unescaped = has_escapes.then(|| closing_quote(line, at + 1)).flatten();
                has_escapes = unescaped.is_some();
                let Some(end) = unescaped
                    .map(|(end, _)| end)
                    .or_else(|| find(line, at + 1, [b'"']))
                else {
                    return;
                };
                edges.extend([at + 1, end]);
                at = end + 1;
            }
            Some(_) => {
                let end = find(line, at, BLANKS).unwrap_or(line.len());
                edges.extend([at, end]);
                at = end;
            }
        }
    }
}

fn split_between(
    line: &[u8],
    edges: &mut Vec<usize>,
    wanted: usize,
    mut next_separator: impl FnMut(usize) -> Option<Range<usize>>,
) {
    let mut from = 0;
    while edges.len() < wanted {
        let Some(separator) = next_separator(from) else {
            return edges.extend([from, line.len()]);
        };
        edges.extend([from, separator.start]);
        from = separator.end;
    }
}
