//! Lines of names with values, in three styles: logfmt, LTSV, and `name=value` among the other words
//! of a message. One walk from left to right serves all three, and the first of a name counts.

use std::ops::Range;

use bstr::ByteSlice;

use crate::format::reason::LineFault;
use crate::format::slots::{Slots, unescape_go};
use crate::value::intern;
use crate::value::scan::{closing_quote, find, skip};

#[derive(Clone, Copy, PartialEq)]
pub enum PairStyle {
    /// `name=value` and `name="quoted value"` between blanks.
    Logfmt,
    /// `name:value` between tabs.
    Ltsv,
    /// As logfmt, with punctuation around the pairs, as in `DROP:IN=eth0` or `to=<a@b>, delay=1;`.
    Prose,
}

fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-./@".contains(byte)
}

impl PairStyle {
    fn words(self, line: &[u8]) -> Words<'_> {
        Words {
            style: self,
            line,
            at: 0,
            unclosed: Vec::new(),
        }
    }

    /// Whether the line starts with a pair and is mostly pairs. LTSV has nothing else, and several.
    pub fn recognises(self, line: &[u8]) -> bool {
        let is_pair = |word: Word| word.value.is_some() && word.name.iter().all(is_name_byte);
        let mut words = self.words(line).map(|word| word.is_ok_and(is_pair));
        if words.next() != Some(true) {
            return false;
        }
        if self == PairStyle::Ltsv {
            let has_several = line[0].is_ascii_alphabetic() && words.next() == Some(true);
            return has_several && words.all(|is_pair| is_pair);
        }
        let lead: i64 = words.map(|is_pair| if is_pair { 1 } else { -1 }).sum();
        lead >= 0
    }

    pub fn collect_names(self, line: &[u8], names: &mut Vec<String>) {
        let words = self.words(line).flatten();
        let pairs = words.filter(|word| word.value.is_some()).take(1_000);
        names.extend(pairs.map(|word| word.name.to_str_lossy().into_owned()));
    }
}

/// Slot `i` holds the value of name `i`.
pub struct PairParser {
    style: PairStyle,
    names: Vec<Vec<u8>>,
}

impl PairParser {
    pub fn new(style: PairStyle) -> PairParser {
        PairParser {
            style,
            names: Vec::new(),
        }
    }

    pub fn bind(&mut self, name: &str) -> usize {
        intern(&mut self.names, name.into())
    }

    /// Stops as soon as all slots are filled.
    pub fn parse(&self, line: &[u8], slots: &mut Slots) -> Result<(), LineFault> {
        let mut missing = slots.width();
        for word in self.style.words(line) {
            let Word { name, value } = word?;
            if let Some((range, escaped)) = value
                && let Some(slot) = self.names.iter().position(|known| known == name)
                && !slots.has(slot)
            {
                match escaped {
                    true => slots.set_with(slot, |out| unescape_go(&line[range], out)),
                    false => slots.set(slot, range),
                }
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
    /// With whether it has escapes. `None` for a word that is no pair.
    value: Option<(Range<usize>, bool)>,
}

struct Words<'a> {
    style: PairStyle,
    line: &'a [u8],
    at: usize,
    /// The marks that open something and are not closed any more, so that none is searched for twice.
    unclosed: Vec<u8>,
}

impl<'a> Words<'a> {
    fn ltsv(&mut self, start: usize) -> Word<'a> {
        self.at = find(self.line, start, [b'\t']).unwrap_or(self.line.len());
        let colon = find(&self.line[..self.at], start, [b':']);
        Word {
            name: &self.line[start..colon.unwrap_or(self.at)],
            value: colon.map(|colon| (colon + 1..self.at, false)),
        }
    }

    #[inline(always)]
    fn logfmt(&mut self, start: usize) -> Result<Word<'a>, LineFault> {
        let line = self.line;
        let name_end = find(line, start, *b"= \t\n").unwrap_or(line.len());
        let value = match line[name_end..] {
            [b'=', b'"', ..] => {
                self.at = line.len();
                let (end, escaped) = closing_quote(line, name_end + 2).ok_or(LineFault::CutOff)?;
                self.at = end + 1;
                Some((name_end + 2..end, escaped))
            }
            [b'=', ..] => {
                self.at = find(line, name_end, *b" \t\n").unwrap_or(line.len());
                Some((name_end + 1..self.at, false))
            }
            _ => {
                self.at = name_end;
                None
            }
        };
        Ok(Word {
            name: &line[start..name_end],
            value,
        })
    }

    fn prose(&mut self, start: usize) -> Result<Word<'a>, LineFault> {
        let line = self.line;
        // What a visitor sent stands in quotes, and is no pair whatever it says.
        if line[start] == b'"'
            && let Some(end) = self.closed(start)
        {
            self.at = end + 1;
            return Ok(Word {
                name: b"",
                value: None,
            });
        }
        let Word { name, value } = self.logfmt(start)?;
        let name = &name[name.rfind_byteset(b":([]").map_or(0, |mark| mark + 1)..];
        let is_name =
            name.first().is_some_and(|first| *first != b'/') && name.iter().all(is_name_byte);
        let value = value.filter(|_| is_name).map(|(range, escaped)| {
            if line[range.start - 1] == b'"' {
                (range, escaped)
            } else if line.get(range.start) == Some(&b'<')
                && let Some(end) = self.closed(range.start)
            {
                self.at = end + 1;
                (range.start + 1..end, false)
            } else {
                let length = line[range.clone()]
                    .rfind_not_byteset(b",;")
                    .map_or(0, |last| last + 1);
                (range.start..range.start + length, false)
            }
        });
        Ok(Word { name, value })
    }

    /// Where the quote or angle bracket at `at` is closed.
    fn closed(&mut self, at: usize) -> Option<usize> {
        let end = match self.line[at] {
            mark if self.unclosed.contains(&mark) => return None,
            b'"' => closing_quote(self.line, at + 1).map(|(end, _)| end),
            _ => find(self.line, at, [b'>']),
        };
        self.unclosed.extend(end.is_none().then_some(self.line[at]));
        end
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = Result<Word<'a>, LineFault>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let is_gap = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\n');
        let start = skip(self.line, self.at, is_gap);
        self.line.get(start)?;
        Some(match self.style {
            PairStyle::Logfmt => self.logfmt(start),
            PairStyle::Ltsv => Ok(self.ltsv(start)),
            PairStyle::Prose => self.prose(start),
        })
    }
}
