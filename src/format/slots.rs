//! Where a parser leaves the fields of a block of lines: a table with a row for each line. A slot is a
//! range of its line where it can be, and a decoded copy where the value has escapes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::reason::{Label, LineFault};
use crate::value::scan::find;
use crate::value::{DateOrder, NumberMarks};

/// How a field spells numbers and dates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialect {
    pub marks: NumberMarks,
    pub dates: DateOrder,
}

/// What a line is that holds no data, whichever fields are asked of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Blank,
    Header,
    /// A `#` line of a W3C or Zeek log, or the banner with which a server starts its log.
    Directive,
    Broken(LineFault),
}

/// A value for each row of a block, or `None` where the row has none.
pub type Column<'a> = Vec<Option<&'a [u8]>>;

/// Decoded values of more than this many bytes are freed once their block is done.
const KEPT_BYTES: usize = 256 << 10;

/// Ranges are of 32 bits, which `--max-line` cannot exceed.
#[derive(Clone, Copy)]
enum Slot {
    Missing,
    /// Known not to be in the line, whatever is wrong further on.
    Absent,
    /// In the line, but not what its name says.
    Invalid,
    InText(u32, u32),
    Decoded(u32, u32),
}

/// Numbered slots for each row. Parsers see only the current row, which is the one row there is
/// until a block is started.
#[derive(Default)]
pub struct Slots {
    slots: Vec<Slot>,
    width: usize,
    decoded: Vec<u8>,
    /// Where the current row starts in `slots`, and where `decoded` ended when it became current.
    first_slot: usize,
    first_decoded: usize,
}

impl Slots {
    /// One empty row.
    pub fn with_width(width: usize) -> Slots {
        Slots {
            slots: vec![Slot::Missing; width],
            width,
            ..Slots::default()
        }
    }

    /// Makes room for `slot`, and empties the table.
    pub fn reserve(&mut self, slot: usize) {
        self.width = self.width.max(slot + 1);
        self.start_block(1);
    }

    /// The number of slots in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn rows(&self) -> usize {
        self.slots.len() / self.width
    }

    /// Replaces the table with empty rows.
    pub fn start_block(&mut self, rows: usize) {
        self.slots.clear();
        self.slots.resize(rows * self.width, Slot::Missing);
        self.decoded.clear();
        self.decoded.shrink_to(KEPT_BYTES);
        self.go_to(0);
    }

    #[inline]
    pub fn go_to(&mut self, row: usize) {
        self.first_slot = row * self.width;
        self.first_decoded = self.decoded.len();
    }

    /// Empties the current row.
    #[inline]
    pub fn clear(&mut self) {
        self.slots[self.first_slot..][..self.width].fill(Slot::Missing);
        self.decoded.truncate(self.first_decoded);
    }

    /// Whether the parser has dealt with `slot`.
    #[inline]
    pub fn has(&self, slot: usize) -> bool {
        !matches!(self.slots[self.first_slot + slot], Slot::Missing)
    }

    #[inline]
    pub fn get<'a>(&'a self, text: &'a [u8], slot: usize) -> Option<&'a [u8]> {
        self.value(self.slots[self.first_slot + slot], text)
    }

    /// The values of `slot` in all rows, which were parsed from `texts`.
    pub fn column<'a>(&'a self, texts: &[Option<&'a [u8]>], slot: usize) -> Column<'a> {
        let rows = self.slots.chunks_exact(self.width).zip(texts);
        // Checked once, and not in each row.
        assert!(slot < self.width);
        let value = |(row, text): (&[Slot], &Option<&'a [u8]>)| match row[slot] {
            Slot::InText(start, end) => (*text)?.get(start as usize..end as usize),
            other => self.value(other, (*text)?),
        };
        rows.map(value).collect()
    }

    pub fn has_copies(&self) -> bool {
        !self.decoded.is_empty()
    }

    /// In a table of one slot a row, puts the values that stand in no line into `column`.
    pub fn fill_copies<'a>(&'a self, column: &mut Column<'a>) {
        for (value, slot) in column.iter_mut().zip(&self.slots) {
            if let Slot::Decoded(start, end) = *slot {
                *value = Some(&self.decoded[start as usize..end as usize]);
            }
        }
    }

    #[inline(always)]
    fn value<'a>(&'a self, slot: Slot, text: &'a [u8]) -> Option<&'a [u8]> {
        match slot {
            Slot::Missing | Slot::Absent | Slot::Invalid => None,
            Slot::InText(start, end) => Some(&text[start as usize..end as usize]),
            Slot::Decoded(start, end) => Some(&self.decoded[start as usize..end as usize]),
        }
    }

    /// What kept `row` from having a value in `slot`, if `stopped` is what its parser stopped at.
    pub fn fault(
        &self,
        row: usize,
        slot: usize,
        name: Label,
        stopped: Option<LineFault>,
    ) -> Option<LineFault> {
        match self.slots[row * self.width + slot] {
            Slot::Invalid => Some(LineFault::Invalid(name)),
            Slot::Missing => stopped,
            _ => None,
        }
    }

    #[inline(always)]
    fn put(&mut self, slot: usize, value: Slot) {
        debug_assert!(slot < self.width);
        self.slots[self.first_slot + slot] = value;
    }

    #[inline(always)]
    pub fn set(&mut self, slot: usize, range: Range<usize>) {
        self.put(slot, Slot::InText(range.start as u32, range.end as u32));
    }

    pub fn set_absent(&mut self, slot: usize) {
        self.put(slot, Slot::Absent);
    }

    pub fn set_invalid(&mut self, slot: usize) {
        self.put(slot, Slot::Invalid);
    }

    pub fn is_invalid(&self, slot: usize) -> bool {
        matches!(self.slots[self.first_slot + slot], Slot::Invalid)
    }

    pub fn unset(&mut self, slot: usize) {
        self.put(slot, Slot::Missing);
    }

    /// Keeps the first `len` bytes of a value.
    pub fn truncate(&mut self, slot: usize, len: usize) {
        if let Slot::InText(start, end) | Slot::Decoded(start, end) =
            &mut self.slots[self.first_slot + slot]
        {
            *end = (*end).min(*start + len as u32);
        }
    }

    /// Sets a slot to whatever `write` appends.
    #[inline]
    pub fn set_with(&mut self, slot: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.decoded.len();
        write(&mut self.decoded);
        self.put(slot, Slot::Decoded(start as u32, self.decoded.len() as u32));
    }

    /// Sets a slot to a value that is not in the line as it stands.
    #[inline]
    pub fn set_copy(&mut self, slot: usize, value: impl AsRef<[u8]>) {
        self.set_with(slot, |out| out.extend_from_slice(value.as_ref()));
    }

    /// Sets a slot to the dash with which logs mark a value that is absent.
    pub fn set_dash(&mut self, slot: usize) {
        self.set_with(slot, |out| out.push(b'-'));
    }

    /// Sets a slot to a part of `text` that has backslash escapes if `escaped`.
    #[inline(always)]
    pub fn set_escaped(&mut self, slot: usize, text: &[u8], range: Range<usize>, escaped: bool) {
        if escaped {
            self.set_with(slot, |out| unescape(&text[range], out));
        } else {
            self.set(slot, range);
        }
    }
}

/// Decodes the backslash escapes of JSON, nginx and Apache. Others are kept as written.
pub fn unescape(text: &[u8], out: &mut Vec<u8>) {
    unescape_by(decode, text, out);
}

/// Go's quoted strings have two more.
pub fn unescape_go(text: &[u8], out: &mut Vec<u8>) {
    let decode_go = |escape: &[u8], out: &mut Vec<u8>| {
        let (c, length) = match escape.first()? {
            b'a' => ('\x07', 1),
            b'U' => (char::from_u32(hex(escape.get(1..9)?)?)?, 9),
            _ => return decode(escape, out),
        };
        out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        Some(length)
    };
    unescape_by(decode_go, text, out);
}

/// CEF has a backslash before an equals sign, and leaves others as they are in a Windows path.
pub fn unescape_cef(text: &[u8], out: &mut Vec<u8>) {
    let decode_cef = |escape: &[u8], out: &mut Vec<u8>| match escape.first()? {
        b'=' => {
            out.push(b'=');
            Some(1)
        }
        b'\\' | b'n' | b'r' => decode(escape, out),
        _ => None,
    };
    unescape_by(decode_cef, text, out);
}

fn unescape_by(decode: fn(&[u8], &mut Vec<u8>) -> Option<usize>, text: &[u8], out: &mut Vec<u8>) {
    let mut from = 0;
    while let Some(at) = find(text, from, [b'\\']) {
        out.extend_from_slice(&text[from..at]);
        let length = decode(&text[at + 1..], out).unwrap_or_else(|| {
            out.push(b'\\');
            0
        });
        from = at + 1 + length;
    }
    out.extend_from_slice(&text[from..]);
}

/// Decodes what follows a backslash, and returns its length.
fn decode(escape: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let (byte, length) = match *escape.first()? {
        byte @ (b'"' | b'\\' | b'/') => (byte, 1),
        b'n' => (b'\n', 1),
        b'r' => (b'\r', 1),
        b't' => (b'\t', 1),
        b'b' => (0x08, 1),
        b'v' => (0x0b, 1),
        b'f' => (0x0c, 1),
        b'x' => (hex(escape.get(1..3)?)? as u8, 3),
        b'u' => {
            let first = hex(escape.get(1..5)?)?;
            let second = escape
                .get(5..11)
                .and_then(|next| hex(next.strip_prefix(br"\u")?));
            let units = [first].into_iter().chain(second).map(|unit| unit as u16);
            let c = char::decode_utf16(units).next()?.ok()?;
            out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(6 * c.len_utf16() - 1);
        }
        _ => return None,
    };
    out.push(byte);
    Some(length)
}

fn hex(digits: &[u8]) -> Option<u32> {
    let grow = |n: u32, &digit: &u8| Some(n << 4 | char::from(digit).to_digit(16)?);
    digits.iter().try_fold(0, grow)
}
