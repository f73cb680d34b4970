//! Numbered fields. A line is split on blanks, with or without quotes, or on a pattern, and only as
//! far as the last field that a view uses.

use std::ops::Range;

use regex_automata::meta::Regex;

use super::{
    error::SpecError,
    pattern::PatternCompiler,
    scan::{closing_quote, find, is_blank, matches, skip},
};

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
}

/// Finds the first `wanted` fields of a line, and looks no further.
pub struct FieldSplitter {
    separator: Separator,
    wanted: usize,
    /// The start and the end of each field in turn.
    edges: Vec<usize>,
}

impl FieldSplitter {
    pub fn new(separator: Separator, wanted: usize) -> FieldSplitter {
        FieldSplitter {
            separator,
            wanted,
            edges: Vec::new(),
        }
    }

    #[inline]
    pub fn split(&mut self, line: &[u8]) {
        if self.wanted == 0 {
            return;
        }
        let (edges, wanted) = (&mut self.edges, 2 * self.wanted);
        edges.clear();
        match &self.separator {
            Separator::Blanks => split_blanks(line, edges, wanted),
            Separator::BlanksOutsideQuotes => split_quoted(line, edges, wanted),
            Separator::Byte(byte) => {
                split_between(line, edges, wanted, |from| {
                    find(line, from, [*byte]).map(|at| at..at + 1)
                });
            }
            Separator::Pattern(regex) => {
                let mut separators = regex.find_iter(line);
                split_between(line, edges, wanted, |_| Some(separators.next()?.range()));
            }
        }
    }

    /// A field of the last line, numbered from 1.
    #[inline]
    pub fn get(&self, number: usize) -> Option<Range<usize>> {
        Some(*self.edges.get(2 * number - 2)?..*self.edges.get(2 * number - 1)?)
    }

    /// Whether a timestamp with spaces in it would be spread over several fields.
    pub fn splits_on_blanks(&self) -> bool {
        matches!(
            self.separator,
            Separator::Blanks | Separator::BlanksOutsideQuotes
        )
    }
}

/// Fields start and end where blanks turn to other bytes and back, found 64 bytes at a time.
#[inline]
fn split_blanks(line: &[u8], edges: &mut Vec<usize>, wanted: usize) {
    let (mut base, mut after_blank) = (0, 1);
    while base <= line.len() {
        let blanks = blank_bits(line, base);
        let mut changes = blanks ^ (blanks << 1 | after_blank);
        while changes != 0 {
            edges.push(base + changes.trailing_zeros() as usize);
            if edges.len() == wanted {
                return;
            }
            changes &= changes - 1;
        }
        after_blank = blanks >> 63;
        base += 64;
    }
}

/// A bit for each of the 64 bytes from `base`, set for blanks and past the end of the line.
#[inline(always)]
fn blank_bits(line: &[u8], base: usize) -> u64 {
    let bits = |block: &[u8; 64]| {
        let quarters = block.as_chunks().0.iter().rev();
        quarters.fold(0, |bits, quarter| bits << 16 | matches(quarter, BLANKS))
    };
    let rest = &line[base..];
    rest.first_chunk().map(bits).unwrap_or_else(|| {
        let mut padded = [b' '; 64];
        padded[..rest.len()].copy_from_slice(rest);
        bits(&padded)
    })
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
