//! Measured values on their way into a run. Each is one *word* of 64 bits, so that they are quick
//! to move and to sort.
//!
//! The usual number, of one line, is the word itself. Any other value is *long*: its word has only
//! the leading bits of its order, and says where the rest is written.

use super::group::STEP_BITS;
use super::memory::prefetch;
use crate::store::{
    Amount, Result, Step, StoreError, add_up_steps, push_value, push_varint, take_rank, take_varint,
};
use crate::value::{GOLDEN_RATIO, Rank, Value};

/// How many values before its use memory is asked for.
pub const AHEAD: usize = 8;
/// A long value that came lately is mostly found again in so many places, and then shared.
const RECENT_BITS: u32 = 12;

/// The two leading bits of a word say what kind of rank follows them. Ranks below 0 have none set.
const SMALL: u64 = 1 << 62;
const LARGE: u64 = 2 << 62;
const TEXT: u64 = 3 << 62;
/// The last bit says that the value is long. Before it come the step, or else the offset.
const IS_LONG: u64 = 1;
const RANK_SHIFT: u32 = STEP_BITS + 1;
const SMALL_RANKS: u128 = (SMALL >> RANK_SHIFT) as u128;
const LEADING: u64 = u64::MAX << 32;

/// Words that differ in their leading half are in the order of their values, and so are any two
/// that are not long.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word(u64);

impl Word {
    #[inline(always)]
    pub fn new(value: Value, lines: u64, step: u32, long: &mut LongValues) -> Word {
        let rank = value.rank;
        let is_small = (rank.0 as u128) < SMALL_RANKS;
        let small = SMALL | (rank.0 as u64) << RANK_SHIFT;
        if is_small && lines == 1 && !rank.needs_text() {
            return Word(small | u64::from(step) << 1);
        }
        // The bits of a positive float rise with it.
        let order = match rank.number() {
            _ if is_small => small,
            None => TEXT | u64::from(rank.checksum()) << 30,
            Some(..0) => 0,
            Some(_) => LARGE | u64::from((rank.0 as f32).to_bits()) << 31,
        };
        Word(order & LEADING | (long.add(value, lines, step) as u64) << 1 | IS_LONG)
    }

    /// The word of the same value, once the long values have moved by `offset`.
    #[inline(always)]
    pub fn moved(self, offset: usize) -> Word {
        Word(self.0 + (self.0 & IS_LONG) * 2 * offset as u64)
    }

    #[inline(always)]
    fn is_long(self) -> bool {
        self.0 & IS_LONG != 0
    }

    #[inline(always)]
    fn offset(self) -> usize {
        (self.0 as u32 >> 1) as usize
    }

    #[inline(always)]
    pub fn prefetch(self, long: &[u8]) {
        if self.is_long() {
            prefetch(long.as_ptr().wrapping_add(self.offset()));
        }
    }

    /// The value, its lines and their step.
    #[inline(always)]
    fn read(self, long: &[u8]) -> (Value<'_>, u64, u32) {
        if self.is_long() {
            return LongValues::read(&long[self.offset()..]).expect("a word points at its value");
        }
        let rank = Rank(((self.0 - SMALL) >> RANK_SHIFT).into());
        let step = self.offset() as u32 % (1 << STEP_BITS);
        (Value { rank, text: &[] }, 1, step)
    }
}

/// The values that no word holds, end to end.
#[derive(Default)]
pub struct LongValues {
    bytes: Vec<u8>,
    /// Some bits of a value's hash, and its offset, which may be stale.
    recent: Vec<(u32, u32)>,
}

impl LongValues {
    /// Returns its offset.
    #[inline(never)]
    fn add(&mut self, value: Value, lines: u64, step: u32) -> usize {
        let start = self.bytes.len();
        push_varint(lines, &mut self.bytes);
        push_varint(step, &mut self.bytes);
        push_value(value, &mut 0, &mut self.bytes);

        self.recent.resize(1 << RECENT_BITS, (0, 0));
        let mixed = (value.rank.0 as u64 ^ lines << 40).wrapping_mul(GOLDEN_RATIO);
        let tag = (mixed >> 16) as u32 ^ step;
        let (held_tag, offset) = &mut self.recent[(mixed >> (u64::BITS - RECENT_BITS)) as usize];
        let (earlier, added) = self.bytes.split_at(start);
        let is_there = |rest: &[u8]| rest.starts_with(added);
        if *held_tag == tag && earlier.get(*offset as usize..).is_some_and(is_there) {
            self.bytes.truncate(start);
        } else {
            *held_tag = tag;
            *offset = start as u32;
        }
        *offset as usize
    }

    #[inline(always)]
    fn read(mut bytes: &[u8]) -> Option<(Value<'_>, u64, u32)> {
        let lines = take_varint(&mut bytes)? as u64;
        let step = take_varint(&mut bytes)? as u32;
        let (rank, len) = take_rank(&mut 0, &mut bytes)?;
        let text = bytes.get(..len)?;
        Some((Value { rank, text }, lines, step))
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }
}

/// Gathers the words that one key has in a batch.
#[derive(Default)]
pub struct ValueSorter {
    pub words: Vec<Word>,
    steps: Vec<Step>,
}

impl ValueSorter {
    /// Gives each value once, in order, with its lines. If it is asked for steps, their times are
    /// their numbers.
    #[inline(always)]
    pub fn drain(
        &mut self,
        long: &[u8],
        has_steps: bool,
        mut visit: impl FnMut(Value, u64, &mut [Step]) -> Result<()>,
    ) -> Result<()> {
        self.words.sort_unstable();
        let mut passed = 0;
        while let Some(&first) = self.words.get(passed) {
            let rest = &mut self.words[passed..];
            let is_alike = |word: &&Word| (word.0 ^ first.0) & LEADING == 0;
            let alike = rest.iter().take_while(is_alike).count();
            passed += alike;
            let (alike, later) = rest.split_at_mut(alike);
            later.get(AHEAD).inspect(|word| word.prefetch(long));
            if first != alike[alike.len() - 1] && alike.iter().any(|word| word.is_long()) {
                alike.sort_unstable_by_key(|word| word.read(long).0);
            }

            let mut sum = Amount::default();
            let mut copies = alike.chunk_by(Word::eq);
            let mut read = || copies.next().map(|same| (same[0].read(long), same.len()));
            let mut next = read();
            while let Some(((value, lines, step), copies)) = next {
                let Some(amount) = lines.checked_mul(copies as u64).map(Amount::of_lines) else {
                    return Err(StoreError::Overflow);
                };
                sum.add(amount)?;
                if has_steps {
                    let time = step.into();
                    Step { time, amount }.add_to(&mut self.steps)?;
                }
                next = read();
                if next.is_none_or(|((other, ..), _)| other != value) {
                    add_up_steps(&mut self.steps)?;
                    visit(value, std::mem::take(&mut sum).count, &mut self.steps)?;
                    self.steps.clear();
                }
            }
        }
        self.words.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn values_of_every_kind_drain_in_order_with_their_lines_by_step() {
        let mut rng = fastrand::Rng::with_seed(7);
        let text = |_| match rng.u8(..6) {
            0 => format!("-{}", rng.u8(..)),
            1 => format!("0.{:09}", rng.u32(..100)),
            2 => format!("{}.{}", rng.u32(35_180..35_190), rng.u8(..)),
            3 => format!("{}{}", rng.u64(..) >> rng.u8(..64), rng.u8(..3)),
            4 => format!("{}e-9", rng.u8(..100)),
            _ => format!("word{}", rng.u8(..)),
        };
        let texts = Vec::from_iter((0..20_000).map(text));
        let mut expected = BTreeMap::<Value, BTreeMap<i64, u64>>::new();
        let mut long = LongValues::default();
        let mut sorter = ValueSorter::default();
        for text in &texts {
            let value = Value::of_text(text.as_bytes());
            let lines = [1, 1, 2, 1 << 40][rng.usize(..4)];
            let step = [0, 1, 4095][rng.usize(..3)];
            *(expected.entry(value).or_default().entry(step.into())).or_default() += lines;
            (sorter.words).push(Word::new(value, lines, step, &mut long).moved(3));
        }
        let mut expected = expected.into_iter();
        let check = |value: Value, lines, steps: &mut [Step]| {
            let (next, by_step) = expected.next().unwrap();
            assert_eq!((value, lines), (next, by_step.values().sum()));
            assert!(
                steps
                    .iter()
                    .map(|it| (it.time, it.amount.count))
                    .eq(by_step)
            );
            Ok(())
        };
        sorter
            .drain(&[b"...", long.bytes()].concat(), true, check)
            .unwrap();
        assert!(expected.next().is_none());
    }
}
