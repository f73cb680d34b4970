//! A value of a measured field, as a store keeps and orders it.
//!
//! Numbers come first, in order of size, so that one pass finds any percentile. Text follows in
//! order of a short checksum, which is quicker to compare than the text. Two values are equal only
//! if they were written alike: `1.5` and `1.50` are neighbours.

use super::columns::push_column;
use super::decimal::{Decimal, Number, NumberMarks};

/// How a value is spelt. The forms from 0 to 9 are a number as [`Decimal`] prints it, with so many
/// zeros after its last decimal.
pub type Form = u8;
/// A number in any other spelling, such as `1e3` or `007`.
const ODD_NUMBER: Form = 10;
pub const TEXT: Form = 11;
const FORM_BITS: u32 = 4;
/// Above any number that [`Number::nearest`] gives.
const FIRST_TEXT: i128 = 1 << 100;

/// Multiplying by it spreads any difference over the leading bits.
pub const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// What orders values, as far as that can be told without their text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(pub i128);

impl Rank {
    /// `number` is in billionths.
    #[inline(always)]
    pub fn of_number(number: i128, form: Form) -> Rank {
        Rank(number << FORM_BITS | i128::from(form))
    }

    #[inline(always)]
    pub fn of_text(checksum: u32) -> Rank {
        Rank::of_number(FIRST_TEXT + i128::from(checksum), TEXT)
    }

    #[inline(always)]
    pub fn form(self) -> Form {
        self.0 as Form % (1 << FORM_BITS)
    }

    /// In billionths.
    #[inline(always)]
    pub fn number(self) -> Option<i128> {
        (self.form() != TEXT).then_some(self.0 >> FORM_BITS)
    }

    #[inline(always)]
    pub fn checksum(self) -> u32 {
        (self.0 >> FORM_BITS) as u32
    }

    /// Whether values of this rank can differ, and so need their text.
    #[inline(always)]
    pub fn needs_text(self) -> bool {
        self.form() >= ODD_NUMBER
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value<'a> {
    pub rank: Rank,
    /// Empty unless the rank [needs it](Rank::needs_text).
    pub text: &'a [u8],
}

/// A [`Value`] that owns its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueBuf {
    rank: Rank,
    text: Vec<u8>,
}

impl ValueBuf {
    pub fn new(value: Value) -> ValueBuf {
        ValueBuf {
            rank: value.rank,
            text: value.text.to_vec(),
        }
    }

    pub fn as_value(&self) -> Value<'_> {
        Value {
            rank: self.rank,
            text: &self.text,
        }
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub fn of_text(text: &'a [u8]) -> Value<'a> {
        // Most text can be told from a number by its first byte.
        let may_be_number = matches!(text.first(), Some(b'0'..=b'9' | b'-' | b'+' | b'.' | b' '))
            || text.first().is_some_and(u8::is_ascii_control);
        if may_be_number
            && let Ok(number) = Number::read(text, NumberMarks::Plain).and_then(Number::nearest)
        {
            return Value::of_number(number, Some(text));
        }
        Value::of_other_text(text)
    }

    #[inline(always)]
    fn of_other_text(text: &'a [u8]) -> Value<'a> {
        let rank = Rank::of_text(checksum(text));
        Value { rank, text }
    }

    /// `text` reads as `number`. Without it the number is spelt as [`Decimal`] prints it.
    #[inline(always)]
    pub fn of_number(number: i128, text: Option<&'a [u8]>) -> Value<'a> {
        debug_assert!(number.unsigned_abs() < FIRST_TEXT as u128);
        let plain = |zeros| Value {
            rank: Rank::of_number(number, zeros),
            text: &[],
        };
        let Some(text) = text else {
            return plain(0);
        };
        match trailing_zeros(text, number) {
            Some(zeros) => plain(zeros),
            // An export escapes these, and then nothing reads it as a number.
            None if text.iter().any(|byte| b"\t\n\r".contains(byte)) => Value::of_other_text(text),
            None => Value {
                rank: Rank::of_number(number, ODD_NUMBER),
                text,
            },
        }
    }

    /// Appends it as it was written, escaped as a column of a key.
    pub fn push_column(&self, out: &mut Vec<u8>) {
        let Some(number) = self.rank.number().filter(|_| !self.rank.needs_text()) else {
            return push_column(out, self.text);
        };
        let shortest = Decimal(number).to_string();
        let zeros = usize::from(self.rank.form());
        out.extend(shortest.bytes());
        out.extend((zeros > 0 && !shortest.contains('.')).then_some(b'.'));
        out.extend(std::iter::repeat_n(b'0', zeros));
    }
}

/// The zeros that `text` has after the shortest spelling of `number`, if it differs in no other way.
#[inline(always)]
fn trailing_zeros(text: &[u8], number: i128) -> Option<Form> {
    let digits = match text {
        [b'-', digits @ ..] if number < 0 => digits,
        _ => text,
    };
    let whole = digits
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    if whole == 0 || whole > 1 && digits[0] == b'0' {
        return None;
    }
    match &digits[whole..] {
        [] => Some(0),
        [b'.', decimals @ ..] if (1..=9).contains(&decimals.len()) => {
            let mut zeros = 0;
            let mut are_digits = true;
            for &byte in decimals {
                zeros = (zeros + 1) * Form::from(byte == b'0');
                are_digits &= byte.is_ascii_digit();
            }
            are_digits.then_some(zeros)
        }
        _ => None,
    }
}

/// Part of the store's format. Texts that share one are told apart by their bytes.
#[inline]
fn checksum(text: &[u8]) -> u32 {
    let mix = |state: u64, word: [u8; 8]| {
        (state.rotate_left(29) ^ u64::from_le_bytes(word)).wrapping_mul(GOLDEN_RATIO)
    };
    let (words, _) = text.as_chunks();
    let state = (words.iter().copied()).fold(text.len() as u64, mix);
    let last = text.last_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..text.len()].copy_from_slice(text);
        padded
    });
    (mix(state, last) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::split_columns;

    #[test]
    fn any_text_is_written_back_as_it_was_and_numbers_rank_by_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..50_000 {
            let alphabet = b"0000112599..-+e \tx";
            let pick = |_| alphabet[rng.usize(..alphabet.len())];
            let text: Vec<u8> = (0..round % 13).map(pick).collect();
            let value = Value::of_text(&text);
            let mut column = Vec::new();
            value.push_column(&mut column);
            assert_eq!(split_columns(&column).next().unwrap(), text);
            let number = Number::read(&column, NumberMarks::Plain).and_then(Number::nearest);
            assert_eq!(value.rank.number(), number.ok(), "{text:?}");
        }
        let ordered = [
            "-2", "-0.5", "0", "0.0", "-0", "1.5", "1.50", "1e1", "11", "a",
        ];
        assert!(ordered.is_sorted_by_key(|text| Value::of_text(text.as_bytes())));
    }

    #[test]
    fn the_checksum_is_the_one_that_stores_hold() {
        assert_eq!(
            [&b"a"[..], b"/api/users/17"].map(checksum),
            [586_051_275, 2_378_182_848]
        );
    }
}
