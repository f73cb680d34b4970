//! What is counted: an amount, a step of a series, and the varints that they are stored as.

use serde::{Deserialize, Serialize};

use crate::store::Result;
use crate::store::error::StoreError;
use crate::store::retention::MOST_STEPS;

/// How often a key occurs, and the sum over those lines in billionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub count: u64,
    pub sum: i128,
}

impl Amount {
    /// So many lines, without a sum.
    #[inline(always)]
    pub fn of_lines(count: u64) -> Amount {
        Amount { count, sum: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, other: Amount) -> Result<()> {
        let (Some(count), Some(sum)) = (
            self.count.checked_add(other.count),
            self.sum.checked_add(other.sum),
        ) else {
            return Err(StoreError::Overflow);
        };
        *self = Amount { count, sum };
        Ok(())
    }

    /// What a view ranks by.
    #[inline]
    pub fn measure(self, has_sum: bool) -> i128 {
        if has_sum { self.sum } else { self.count.into() }
    }
}

/// The amount in the span that starts at `time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub time: i64,
    pub amount: Amount,
}

impl Step {
    /// Adds it to the steps of one run, which are [added up](add_up_steps) whenever they are many.
    #[inline(always)]
    pub fn add_to(self, steps: &mut Vec<Step>) -> Result<()> {
        steps.push(self);
        match steps.len() > 2 * MOST_STEPS as usize {
            true => add_up_steps(steps),
            false => Ok(()),
        }
    }
}

/// Puts `steps` in order of time, with one for each time.
#[inline]
pub fn add_up_steps(steps: &mut Vec<Step>) -> Result<()> {
    if steps.len() < 2 {
        return Ok(());
    }
    steps.sort_unstable_by_key(|step| step.time);
    let mut outcome = Ok(());
    steps.dedup_by(|next, kept| {
        let is_same = next.time == kept.time;
        if is_same && let Err(overflow) = kept.amount.add(next.amount) {
            outcome = Err(overflow);
        }
        is_same
    });
    outcome
}

#[inline(always)]
pub fn push_varint(value: impl Into<u128>, out: &mut Vec<u8>) {
    let mut value = value.into();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u128> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    // Shifting 128 bits is slow, and nine bytes hold 63.
    let mut value = u64::from(first & 0x7f);
    for shift in (7..63).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value.into());
        }
    }
    take_high_bits(bytes).map(|high| high << 63 | u128::from(value))
}

/// The up to ten bytes that end a long varint.
#[cold]
fn take_high_bits(bytes: &mut &[u8]) -> Option<u128> {
    let last = bytes.iter().take(10).position(|&byte| byte < 0x80)?;
    let high_first = bytes.split_off(..=last)?.iter().rev();
    Some(high_first.fold(0, |value, &byte| value << 7 | u128::from(byte & 0x7f)))
}

#[inline(always)]
pub fn unzigzag(value: u128) -> i128 {
    (value >> 1) as i128 ^ -((value & 1) as i128)
}

/// Most sums are whole numbers or milliseconds, so their trailing zeros are left out.
#[inline(always)]
pub fn push_sum(sum: i128, out: &mut Vec<u8>) {
    // Dividing 128 bits is slow, so a larger sum keeps its zeros.
    let Ok(small) = i64::try_from(sum) else {
        let zigzag = ((sum << 1) ^ (sum >> 127)) as u128;
        return push_digits(zigzag as u8, zigzag >> 5, 0, out);
    };
    let (digits, thousands) = match small {
        _ if small % 1_000_000_000 == 0 => (small / 1_000_000_000, 3),
        _ if small % 1_000_000 == 0 => (small / 1_000_000, 2),
        _ if small % 1000 == 0 => (small / 1000, 1),
        _ => (small, 0),
    };
    let zigzag = ((digits << 1) ^ (digits >> 63)) as u64;
    push_digits(zigzag as u8, (zigzag >> 5).into(), thousands, out);
}

/// The first byte has the five `low` bits, and says whether the `high` ones follow.
#[inline(always)]
fn push_digits(low: u8, high: u128, thousands: u8, out: &mut Vec<u8>) {
    out.push(thousands | (low & 31) << 2 | u8::from(high > 0) << 7);
    if high > 0 {
        push_varint(high, out);
    }
}

#[inline(always)]
pub fn take_sum(bytes: &mut &[u8]) -> Option<i128> {
    static SCALES: [u32; 4] = [1, 1000, 1_000_000, 1_000_000_000];
    let first = *bytes.split_off_first()?;
    let high = if first < 0x80 { 0 } else { take_varint(bytes)? };
    let digits = unzigzag(high << 5 | u128::from(first >> 2 & 31));
    Some(digits.wrapping_mul(SCALES[usize::from(first & 3)].into()))
}
