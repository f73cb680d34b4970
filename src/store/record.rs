//! The `hash → (offset, occurs)` record and its encoding.

use serde::{Deserialize, Serialize};

use super::{Result, StoreError};
use crate::hash::Hash;

const HASH_LEN: usize = 16;
/// Offsets take 48 bits: up to 256 TiB of input, or of text in one run.
const OFFSET_LEN: usize = 6;
const FIXED_LEN: usize = HASH_LEN + OFFSET_LEN;
/// With the longest count, length and sum.
pub const MAX_RECORD_LEN: usize = FIXED_LEN + 10 + 5 + 19;

/// How often a key occurs, and the sum over those lines in billionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub count: u64,
    pub sum: i128,
}

impl Amount {
    #[inline]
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

/// What the runs of a view hold beside hashes, offsets and counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub sums: bool,
    /// Offsets point into the run's own text, and not into the input.
    pub text: bool,
    /// Runs carry a head and a Bloom filter.
    pub indexed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub hash: Hash,
    pub amount: Amount,
    pub offset: u64,
    /// The length of the key's text; 0 where the run keeps none.
    pub len: u32,
}

impl Layout {
    #[inline(always)]
    pub(super) fn encode(self, record: &Record, out: &mut Vec<u8>) {
        out.extend_from_slice(&record.hash.to_le_bytes());
        // Nearly always each varint is one byte, and the rest of the record one word.
        let (count, len) = (record.amount.count, u64::from(record.len));
        if (count | len) < 0x80 && !self.sums {
            out.extend_from_slice(&(record.offset | count << 48 | len << 56).to_le_bytes());
            return out.truncate(out.len() - usize::from(!self.text));
        }
        out.extend_from_slice(&record.offset.to_le_bytes()[..OFFSET_LEN]);
        push_varint(record.amount.count.into(), out);
        if self.text {
            push_varint(record.len.into(), out);
        }
        if self.sums {
            let sum = record.amount.sum;
            push_varint(((sum << 1) ^ (sum >> 127)) as u128, out);
        }
    }

    /// Takes one record off the front of `bytes`; `None` if there is no whole one.
    #[inline(always)]
    pub(super) fn decode(self, bytes: &mut &[u8]) -> Option<Record> {
        let (fixed, mut rest) = bytes.split_first_chunk::<FIXED_LEN>()?;
        let hash = Hash::from_le_bytes(*fixed.first_chunk()?);
        let offset = u64::from_le_bytes(*fixed.last_chunk()?) >> 16;
        let count = take_varint(&mut rest)? as u64;
        let len = if self.text {
            take_varint(&mut rest)? as u32
        } else {
            0
        };
        let zigzag = if self.sums {
            take_varint(&mut rest)?
        } else {
            0
        };
        let sum = (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128);
        *bytes = rest;
        Some(Record {
            hash,
            amount: Amount { count, sum },
            offset,
            len,
        })
    }
}

#[inline(always)]
fn push_varint(mut value: u128, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
fn take_varint(bytes: &mut &[u8]) -> Option<u128> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut value = u128::from(first & 0x7f);
    for shift in (7..128).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_read_back_at_the_limits_of_every_field() {
        let layout = Layout {
            sums: true,
            text: true,
            indexed: true,
        };
        for (count, sum, offset, len) in [
            (1, 0, 0, 0),
            (128, -1, 1 << 40, 128),
            (u64::MAX, i128::MIN, (1 << 48) - 1, u32::MAX),
            (5 << 32, i128::MAX, 9, 9),
        ] {
            let record = Record {
                hash: Hash::MAX - 1,
                amount: Amount { count, sum },
                offset,
                len,
            };
            let mut bytes = Vec::new();
            layout.encode(&record, &mut bytes);
            assert!(bytes.len() <= MAX_RECORD_LEN);
            assert_eq!(layout.decode(&mut &bytes[..]), Some(record));
            assert_eq!(layout.decode(&mut &bytes[..bytes.len() - 1]), None);
        }
    }

    #[test]
    fn records_read_back_on_both_sides_of_one_byte() {
        for (text, count, len) in [
            (true, 127, 127),
            (true, 128, 1),
            (true, 1, 128),
            (false, 127, 0),
            (false, 128, 0),
        ] {
            let layout = Layout {
                sums: false,
                text,
                indexed: false,
            };
            let record = Record {
                hash: 7,
                amount: Amount { count, sum: 0 },
                offset: (1 << 48) - 1,
                len,
            };
            let mut bytes = Vec::new();
            layout.encode(&record, &mut bytes);
            let mut rest = &bytes[..];
            assert_eq!((layout.decode(&mut rest), rest.len()), (Some(record), 0));
        }
    }

    #[test]
    fn an_amount_that_would_wrap_is_an_error() {
        let mut amount = Amount {
            count: 1,
            sum: i128::MAX,
        };
        assert!(matches!(
            amount.add(Amount { count: 1, sum: 1 }),
            Err(StoreError::Overflow)
        ));
    }
}
