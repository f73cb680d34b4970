//! logfmt: `name=value` and `name="quoted value"` pairs between blanks.

use std::ops::Range;

use bstr::ByteSlice;

use super::slots::{LineFault, Slots};
use crate::key::scan::{closing_quote, find, is_blank, skip};

/// Whether the line starts with a pair and is mostly pairs.
pub fn recognises(line: &[u8]) -> bool {
    let is_name = |name: &[u8]| {
        name.iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-./@".contains(byte))
    };
    let mut words = Words { line, at: 0 }
        .map(|word| word.is_ok_and(|word| word.value.is_some() && is_name(word.name)));
    words.next() == Some(true)
        && words
            .map(|is_pair| if is_pair { 1 } else { -1 })
            .sum::<i64>()
            >= 0
}

pub fn collect_names(line: &[u8], names: &mut Vec<String>) {
    let pairs = Words { line, at: 0 }
        .flatten()
        .filter(|word| word.value.is_some());
    names.extend(
        pairs
            .take(1_000)
            .map(|word| word.name.to_str_lossy().into_owned()),
    );
}

/// Slot `i` holds the value of name `i`.
#[derive(Default)]
pub struct LogfmtParser {
    names: Vec<Vec<u8>>,
}

impl LogfmtParser {
    pub fn bind(&mut self, name: &str) -> usize {
        self.names
            .iter()
            .position(|known| known == name.as_bytes())
            .unwrap_or_else(|| {
                self.names.push(name.into());
                self.names.len() - 1
            })
    }

    /// Stops as soon as the first `wanted` slots are filled.
    pub fn parse(&self, line: &[u8], record: &mut Slots, wanted: usize) -> Result<(), LineFault> {
        let mut missing = wanted;
        for word in (Words { line, at: 0 }) {
            let Word { name, value } = word?;
            if let Some((range, escaped)) = value
                && let Some(slot) = self.names[..wanted].iter().position(|known| known == name)
                && !record.has(slot)
            {
                record.set_escaped(slot, line, range, escaped);
                missing -= 1;
                if missing == 0 {
                    break;
                }
            }
        }
        Ok(())
    }
}

struct Word<'a> {
    name: &'a [u8],
    /// With whether it has escapes. `None` for a word without `=`.
    value: Option<(Range<usize>, bool)>,
}

struct Words<'a> {
    line: &'a [u8],
    at: usize,
}

impl<'a> Iterator for Words<'a> {
    type Item = Result<Word<'a>, LineFault>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let line = self.line;
        let start = Some(skip(line, self.at, is_blank)).filter(|&start| start < line.len())?;
        let name_end = find(line, start, [b'=', b' ', b'\t']).unwrap_or(line.len());
        let value = match line[name_end..] {
            [b'=', b'"', ..] => {
                let Some((end, escaped)) = closing_quote(line, name_end + 2) else {
                    self.at = line.len();
                    return Some(Err(LineFault::CutOff));
                };
                self.at = end + 1;
                Some((name_end + 2..end, escaped))
            }
            [b'=', ..] => {
                self.at = find(line, name_end, [b' ', b'\t']).unwrap_or(line.len());
                Some((name_end + 1..self.at, false))
            }
            _ => {
                self.at = name_end;
                None
            }
        };
        Some(Ok(Word {
            name: &line[start..name_end],
            value,
        }))
    }
}
