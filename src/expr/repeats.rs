//! Which rows of a column have the same value. A block has few different statuses, methods or agents, so
//! each is transformed, tested and looked up once, in the first row that has it.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use crate::value::GOLDEN_RATIO;
use crate::value::scan::{are_equal, short_word};

/// Of a block.
pub const MOST_ROWS: usize = 1024;
const PLACES: usize = 2 * MOST_ROWS;
const VACANT: u16 = u16::MAX;
/// The search ends once the different values exceed half of the rows so far by this many.
const SPARE_VALUES: usize = 16;

#[derive(Clone)]
pub struct Repeats {
    /// By row, the first that has its value. A row without a value stands for itself.
    firsts: Vec<u16>,
    /// The rows that are first.
    different: Vec<usize>,
}

impl Repeats {
    /// `None` where too few values repeat for this to pay.
    pub fn in_column(column: &[Option<&[u8]>]) -> Option<Repeats> {
        debug_assert!(column.len() <= MOST_ROWS);
        // Many columns have one value throughout, which needs no hashing.
        let mut firsts = vec![0; column.len()];
        if is_constant(column) {
            let different = vec![0];
            return Some(Repeats { firsts, different });
        }
        let state = RandomState::default();
        let mut places = [VACANT; PLACES];
        let mut hashes = [0; MOST_ROWS];
        let mut different = Vec::with_capacity(column.len());
        let mut values = 0;
        for (row, (first, value)) in firsts.iter_mut().zip(column).enumerate() {
            *first = row as u16;
            if let Some(value) = *value {
                let hash = hash_of(value, &state);
                let mut place = (hash >> (u64::BITS - PLACES.ilog2())) as usize;
                let differs = |held: usize| {
                    hashes.get(held).is_some_and(|&other| {
                        other != hash || !is_exact(hash) && column[held] != Some(value)
                    })
                };
                while differs(places[place].into()) {
                    place = (place + 1) % PLACES;
                }
                if places[place] != VACANT {
                    *first = places[place];
                    continue;
                }
                places[place] = *first;
                hashes[row] = hash;
                values += 1;
                if values > SPARE_VALUES + row / 2 {
                    return None;
                }
            }
            different.push(row);
        }
        Some(Repeats { firsts, different })
    }

    /// By row.
    #[inline(always)]
    pub fn firsts(&self) -> &[u16] {
        &self.firsts
    }

    /// Few rows, among which is the first of each of `rows`.
    pub fn firsts_of(&self, rows: &[usize]) -> Cow<'_, [usize]> {
        match rows.len() < self.different.len() {
            true => rows.iter().map(|&row| self.firsts[row].into()).collect(),
            false => Cow::Borrowed(&self.different),
        }
    }
}

fn is_constant(column: &[Option<&[u8]>]) -> bool {
    let mut values = column.iter().copied();
    // Apart, so that neither loop asks for the length. A dash is the usual case.
    match column[0] {
        None => false,
        Some(&[first]) => values.all(|value| matches!(value, Some(&[only]) if only == first)),
        Some(first) => values.all(|value| value.is_some_and(|value| are_equal(first, value))),
    }
}

/// No two values of up to seven bytes have the same, and theirs are odd.
#[inline(always)]
fn hash_of(value: &[u8], state: &RandomState) -> u64 {
    if value.len() < 8 {
        return (short_word(value) << 8 | (value.len() as u64) << 1 | 1).wrapping_mul(GOLDEN_RATIO);
    }
    let mut hasher = state.build_hasher();
    hasher.write(value);
    hasher.finish() << 1
}

#[inline(always)]
fn is_exact(hash: u64) -> bool {
    hash % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_given_the_first_with_its_value() {
        let mut rng = fastrand::Rng::with_seed(5);
        let mut found = 0;
        for _ in 0..300 {
            let kinds = 1 << rng.u8(..9);
            let value = |number: usize| format!("{number:0width$}", width = number % 37);
            let texts =
                Vec::from_iter((0..rng.usize(1..=MOST_ROWS)).map(|_| value(rng.usize(..kinds))));
            let lacking = rng.u8(..2) * 20;
            let column = Vec::from_iter(
                texts
                    .iter()
                    .map(|it| (rng.u8(..) >= lacking).then_some(it.as_bytes())),
            );
            let Some(repeats) = Repeats::in_column(&column) else {
                assert!(kinds > SPARE_VALUES);
                continue;
            };
            found += 1;
            let all = Vec::from_iter(0..column.len());
            for (row, value) in column.iter().enumerate() {
                let first = value
                    .and(column.iter().position(|it| it == value))
                    .unwrap_or(row);
                assert_eq!(usize::from(repeats.firsts()[row]), first);
                assert!(
                    repeats.firsts_of(&[row]).contains(&first)
                        && repeats.firsts_of(&all).contains(&first)
                );
            }
        }
        assert!((150..300).contains(&found), "{found}");
    }
}
