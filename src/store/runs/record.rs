//! The `hash → (offset, occurs)` record, its series, and their encoding in a page.
//!
//! Records are in hash order, so each stores only the gap from the hash before. Their keys' text
//! is in the same order, so each offset follows from the lengths before it.

use super::amount::{Amount, Step, push_sum, push_varint, take_sum, take_varint};
use super::run::Run;
use crate::hash::Hash;
use crate::store::Result;
use crate::store::error::StoreError;
use crate::store::span::{Grain, Window};
use crate::store::view::Layout;

/// Places in the input take 48 bits: up to 256 TiB.
const PLACE_LEN: usize = 6;
/// A decoder loads a whole hash at a time, so this many bytes must follow what it is to read.
pub const SLACK: usize = size_of::<Hash>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub hash: Hash,
    pub amount: Amount,
    pub offset: u64,
    /// The length of the key's text, or of its list of values; 0 where the run keeps neither.
    pub len: u64,
}

pub fn torn_record() -> StoreError {
    StoreError::damaged("a page ends inside a record")
}

/// When the lines of one record fell, still encoded.
#[derive(Clone, Copy)]
pub enum Series<'a> {
    /// All in the step with this number.
    Single(u32),
    Several(&'a [u8]),
}

/// What comes first in a [`Series`].
pub enum SeriesHeader {
    Single(u32),
    /// So many bytes of steps follow.
    Several(usize),
}

/// What all records of a run have in common.
#[derive(Clone, Copy)]
pub struct Codec {
    pub layout: Layout,
    /// The time of step 0.
    origin: i64,
    /// `None` where records have no series.
    grain: Option<Grain>,
}

/// What a record's encoding depends on in its page.
#[derive(Clone, Copy, Default)]
pub struct PageState {
    /// The hash before, or the first one that the page covers.
    pub hash: Hash,
    text_offset: u64,
    /// The bytes of a gap, and the largest gap that they hold, which says that a whole one follows.
    width: usize,
    escape: Hash,
}

impl PageState {
    /// For records whose hashes lie about `gap` apart.
    pub fn new(hash: Hash, text_offset: u64, gap: Hash) -> PageState {
        // One gap in 400 is over six times the mean.
        let width = gap.saturating_mul(6).max(1).ilog2() as usize / 8 + 1;
        PageState::with_width(hash, text_offset, width)
    }

    fn with_width(hash: Hash, text_offset: u64, width: usize) -> PageState {
        PageState {
            hash,
            text_offset,
            width,
            escape: Hash::MAX >> (128 - 8 * width),
        }
    }

    pub fn push_header(&self, out: &mut Vec<u8>) {
        out.extend(self.hash.to_le_bytes());
        out.push(self.width as u8);
        push_varint(self.text_offset, out);
    }

    pub fn take_header(bytes: &mut &[u8]) -> Option<PageState> {
        let hash = take_hash(bytes)?;
        let width = usize::from(*bytes.split_off_first()?);
        let text_offset = take_varint(bytes)? as u64;
        (1..=16)
            .contains(&width)
            .then(|| PageState::with_width(hash, text_offset, width))
    }
}

#[inline(always)]
pub fn take_hash(bytes: &mut &[u8]) -> Option<Hash> {
    let (hash, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(Hash::from_le_bytes(*hash))
}

impl Codec {
    pub fn of(run: &Run, layout: Layout) -> Codec {
        Codec {
            layout,
            origin: run.extent.since,
            grain: run.series_grain(),
        }
    }

    /// `steps` are in order and add up to the record's amount. A run of one span ignores them.
    #[inline(always)]
    pub fn push(&self, state: &mut PageState, record: &Record, steps: &[Step], out: &mut Vec<u8>) {
        let gap = record.hash - std::mem::replace(&mut state.hash, record.hash);
        let end = out.len() + state.width;
        out.extend_from_slice(&gap.min(state.escape).to_le_bytes());
        out.truncate(end);
        if gap >= state.escape {
            out.extend_from_slice(&gap.to_le_bytes());
        }
        if self.layout.text {
            push_varint(record.len, out);
        } else {
            out.extend_from_slice(&record.offset.to_le_bytes()[..PLACE_LEN]);
        }
        self.push_amount(record.amount, out);
        self.push_series(steps, out);
    }

    #[inline(always)]
    pub fn push_series(&self, steps: &[Step], out: &mut Vec<u8>) {
        match (self.grain, steps) {
            (None, _) => {}
            (Some(_), [only]) => push_varint(self.step_number(only.time) << 1, out),
            (Some(_), _) => {
                let start = out.len();
                self.push_steps(steps, out);
                let len = out.len() - start;
                push_varint((len as u64) << 1 | 1, out);
                out[start..].rotate_left(len);
            }
        }
    }

    /// Takes one record off the front of `bytes`, which end in [`SLACK`].
    #[inline(always)]
    pub fn take<'b>(
        &self,
        state: &mut PageState,
        bytes: &mut &'b [u8],
    ) -> Option<(Record, Series<'b>)> {
        let mut gap = Hash::from_le_bytes(*bytes.first_chunk()?) & state.escape;
        *bytes = bytes.get(state.width..)?;
        if gap == state.escape {
            gap = take_hash(bytes)?;
        }
        let (offset, len) = if self.layout.text {
            (state.text_offset, take_varint(bytes)? as u64)
        } else {
            let word = u64::from_le_bytes(*bytes.first_chunk()?);
            *bytes = &bytes[PLACE_LEN..];
            (word << 16 >> 16, 0)
        };
        let amount = self.take_amount(bytes)?;
        let series = match self.take_series_header(bytes)? {
            SeriesHeader::Single(number) => Series::Single(number),
            SeriesHeader::Several(len) => Series::Several(bytes.split_off(..len)?),
        };
        state.hash = state.hash.wrapping_add(gap);
        state.text_offset = state.text_offset.wrapping_add(len);
        let record = Record {
            hash: state.hash,
            amount,
            offset,
            len,
        };
        Some((record, series))
    }

    #[inline(always)]
    pub fn take_series_header(&self, bytes: &mut &[u8]) -> Option<SeriesHeader> {
        let lead = match self.grain {
            Some(_) => take_varint(bytes)? as u32,
            None => 0,
        };
        Some(match lead & 1 {
            0 => SeriesHeader::Single(lead >> 1),
            _ => SeriesHeader::Several(lead as usize >> 1),
        })
    }

    /// A record by itself and without its series, as a head holds it.
    pub fn push_alone(&self, record: &Record, out: &mut Vec<u8>) {
        out.extend(record.hash.to_le_bytes());
        push_varint(record.offset, out);
        push_varint(record.len, out);
        self.push_amount(record.amount, out);
    }

    pub fn take_alone(&self, bytes: &mut &[u8]) -> Option<Record> {
        Some(Record {
            hash: take_hash(bytes)?,
            offset: take_varint(bytes)? as u64,
            len: take_varint(bytes)? as u64,
            amount: self.take_amount(bytes)?,
        })
    }

    pub fn push_steps(&self, steps: &[Step], out: &mut Vec<u8>) {
        let mut previous = 0;
        for Step { time, amount } in steps {
            let number = self.step_number(*time);
            push_varint((number - previous) << 1 | u64::from(amount.count > 1), out);
            if amount.count > 1 {
                push_varint(amount.count, out);
            }
            if self.layout.sums {
                push_sum(amount.sum, out);
            }
            previous = number;
        }
    }

    /// Visits the steps of a record with `amount` that lie in `window`.
    #[inline(always)]
    pub fn each_step(
        &self,
        amount: Amount,
        series: Series,
        window: Window,
        mut visit: impl FnMut(Step) -> Result<()>,
    ) -> Result<()> {
        let unit = self.grain.map_or(0, Grain::seconds);
        let mut bytes = match series {
            Series::Several(bytes) => bytes,
            Series::Single(number) => {
                let time = self.origin + i64::from(number) * unit;
                return match window.holds(time) {
                    true => visit(Step { time, amount }),
                    false => Ok(()),
                };
            }
        };
        let mut time = self.origin;
        while !bytes.is_empty() {
            let (spans, amount) = self.take_step(&mut bytes).ok_or_else(torn_record)?;
            time += i64::from(spans) * unit;
            if time >= window.until {
                break;
            }
            if time >= window.since {
                visit(Step { time, amount })?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn take_step(&self, bytes: &mut &[u8]) -> Option<(u32, Amount)> {
        let lead = take_varint(bytes)? as u32;
        let count = match lead & 1 {
            0 => 1,
            _ => take_varint(bytes)? as u64,
        };
        let sum = self.take_sum(bytes)?;
        Some((lead >> 1, Amount { count, sum }))
    }

    /// Counted from the run's start; always 0 where records have no series.
    #[inline(always)]
    pub fn step_number(&self, time: i64) -> u64 {
        (self.grain).map_or(0, |grain| grain.spans_in(time - self.origin) as u64)
    }

    #[inline(always)]
    fn push_amount(&self, amount: Amount, out: &mut Vec<u8>) {
        push_varint(amount.count, out);
        if self.layout.sums {
            push_sum(amount.sum, out);
        }
    }

    #[inline(always)]
    fn take_amount(&self, bytes: &mut &[u8]) -> Option<Amount> {
        Some(Amount {
            count: take_varint(bytes)? as u64,
            sum: self.take_sum(bytes)?,
        })
    }

    #[inline(always)]
    fn take_sum(&self, bytes: &mut &[u8]) -> Option<i128> {
        if self.layout.sums {
            take_sum(bytes)
        } else {
            Some(0)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::ids::{RunId, TableId, ViewId};

    #[test]
    fn records_read_back_at_the_limits_of_every_field() {
        let layout = Layout {
            sums: true,
            text: true,
            indexed: true,
            lines_head: false,
        };
        let day = Grain::Day.at(1_800_000_000).window();
        let codec = Codec::of(
            &Run::new(RunId(0), ViewId(0), TableId::KEYS, day, Some(Grain::Minute)),
            layout,
        );
        let amounts = [
            (1, 0),
            (128, -1),
            (2, -7_000_000_000),
            (3, 1_000_000_000_000_000),
            (u64::MAX, i128::MIN),
            (5 << 32, i128::MAX),
        ];
        let steps = amounts.map(|(count, sum)| Amount { count, sum });
        let steps: Vec<Step> = [0, 1, 64, 65, 700, 1439]
            .into_iter()
            .zip(steps)
            .map(|(minute, amount)| Step {
                time: day.since + 60 * minute,
                amount,
            })
            .collect();
        for (gap, hash) in [
            (1, 0),
            (1, 255),
            (1 << 100, 1 << 90),
            (Hash::MAX, Hash::MAX),
        ] {
            for series in steps.chunks(1).chain([&steps[..]]) {
                let record = Record {
                    hash,
                    amount: series[0].amount,
                    offset: u64::MAX - 5,
                    len: u64::MAX,
                };
                let mut state = PageState::new(0, record.offset, gap);
                let mut page = Vec::new();
                state.push_header(&mut page);
                codec.push(&mut state, &record, series, &mut page);
                page.extend([0; SLACK]);

                let mut bytes = &page[..];
                let mut state = PageState::take_header(&mut bytes).unwrap();
                let (found, when) = codec.take(&mut state, &mut bytes).unwrap();
                let mut found_steps = Vec::new();
                let collect = |step| {
                    found_steps.push(step);
                    Ok(())
                };
                codec.each_step(found.amount, when, day, collect).unwrap();
                assert_eq!(
                    (found, &found_steps[..], bytes.len()),
                    (record, series, SLACK)
                );
            }
        }
    }
}
