//! A row of a result, its order, and its encoding while it is being sorted.

use std::cmp::Ordering;
use std::io::{self, BufRead};

use crate::store::Amount;

/// What rows are ranked by: the count or the sum, less that of the baseline.
#[derive(Clone, Copy, Debug)]
pub struct Measure {
    pub has_sum: bool,
}

impl Measure {
    #[inline]
    pub fn score(self, amount: Amount, baseline: Amount) -> i128 {
        amount
            .measure(self.has_sum)
            .saturating_sub(baseline.measure(self.has_sum))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub score: i128,
    pub key: Vec<u8>,
    pub amount: Amount,
    /// Zero unless two windows are compared.
    pub baseline: Amount,
}

/// Earlier rows are less: score descending, then key bytes ascending.
#[inline]
pub fn order(a: (i128, &[u8]), b: (i128, &[u8])) -> Ordering {
    b.0.cmp(&a.0).then_with(|| a.1.cmp(b.1))
}

/// Most rows are a key and a count, so a flag in the length says whether more follows.
const HAS_MORE: u32 = 1 << 31;

/// Appends a row, whose key comes last.
#[inline]
pub fn encode(key: &[u8], amount: Amount, baseline: Amount, out: &mut Vec<u8>) {
    let has_more = amount.sum != 0 || baseline != Amount::default();
    out.extend((key.len() as u32 | if has_more { HAS_MORE } else { 0 }).to_le_bytes());
    out.extend(amount.count.to_le_bytes());
    if has_more {
        out.extend(amount.sum.to_le_bytes());
        out.extend(baseline.count.to_le_bytes());
        out.extend(baseline.sum.to_le_bytes());
    }
    out.extend_from_slice(key);
}

impl Row {
    /// Replaces this row with the next in `input`; false at its end.
    pub(super) fn read(&mut self, input: &mut impl BufRead, measure: Measure) -> io::Result<bool> {
        fn take<const N: usize>(input: &mut impl BufRead) -> io::Result<[u8; N]> {
            let mut bytes = [0; N];
            input.read_exact(&mut bytes).map(|()| bytes)
        }
        if input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let header = u32::from_le_bytes(take(input)?);
        self.amount = Amount {
            count: u64::from_le_bytes(take(input)?),
            sum: 0,
        };
        self.baseline = Amount::default();
        if header & HAS_MORE != 0 {
            self.amount.sum = i128::from_le_bytes(take(input)?);
            self.baseline = Amount {
                count: u64::from_le_bytes(take(input)?),
                sum: i128::from_le_bytes(take(input)?),
            };
        }
        self.score = measure.score(self.amount, self.baseline);
        self.key.resize((header & !HAS_MORE) as usize, 0);
        input.read_exact(&mut self.key).map(|()| true)
    }
}
