//! A key that has a bit for each of some tests, and nothing else. Many tests are of one field, so each value
//! is read as an address or a number only once.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::columns::Columns;
use super::predicate::Predicate;
use super::terms::{Binder, TermId};
use crate::value::{Number, NumberMarks, web};

pub const MOST_VERDICTS: usize = u64::BITS as usize;

pub struct VerdictKey {
    terms: Vec<(TermId, Tests)>,
    width: usize,
}

/// Those of one term.
#[derive(Default)]
struct Tests {
    /// The bits of those that one text meets, by that text.
    by_text: HashMap<Box<[u8]>, u64>,
    /// Each with its bit.
    others: Vec<(u64, Predicate)>,
}

impl Tests {
    fn add(&mut self, bit: u64, test: &Predicate) {
        match test.equal_text() {
            Some(text) => *self.by_text.entry(text.as_bytes().into()).or_default() |= bit,
            None => self.others.push((bit, test.clone())),
        }
    }

    /// One that cannot be made does not hold.
    #[inline]
    fn bits(&self, value: &[u8], marks: NumberMarks) -> u64 {
        let address = LazyCell::new(|| web::address(value));
        let number = LazyCell::new(|| Number::read(value, marks));
        let mut bits = self.by_text.get(value).copied().unwrap_or(0);
        for (bit, test) in &self.others {
            let holds = test.holds_as(value, marks, || *address, || *number);
            bits |= bit * u64::from(holds == Ok(true));
        }
        bits
    }
}

/// The keys of a block, by row.
pub struct VerdictBits {
    masks: Vec<[u8; 8]>,
    width: usize,
}

impl VerdictKey {
    pub fn new(tests: &[Predicate], binder: &mut Binder) -> VerdictKey {
        debug_assert!(tests.len() <= MOST_VERDICTS);
        let mut terms = Vec::<(TermId, Tests)>::new();
        for (place, test) in tests.iter().enumerate() {
            let term = binder.bind(&test.term);
            let known = terms.iter().position(|(known, _)| *known == term);
            let index = known.unwrap_or(terms.len());
            terms.extend(known.is_none().then(|| (term, Tests::default())));
            terms[index].1.add(1 << place, test);
        }
        VerdictKey {
            terms,
            width: tests.len().div_ceil(8),
        }
    }

    pub fn read(
        &self,
        columns: &mut Columns,
        rows: &[usize],
        times: &[Option<i64>],
    ) -> VerdictBits {
        let mut masks = vec![0_u64; columns.fields.lines.len()];
        let mut bits = masks.clone();
        for (term, tests) in &self.terms {
            columns.prepare(*term, rows, times);
            let values = columns.values(*term);
            let marks = columns.terms.operand(*term).marks;
            let bits_of = |row| values.get(row).map_or(0, |value| tests.bits(value, marks));
            let Some(repeats) = columns.repeats(*term) else {
                rows.iter().for_each(|&row| masks[row] |= bits_of(row));
                continue;
            };
            (repeats.firsts_of(rows).iter()).for_each(|&row| bits[row] = bits_of(row));
            (rows.iter()).for_each(|&row| masks[row] |= bits[usize::from(repeats.firsts()[row])]);
        }
        VerdictBits {
            masks: masks.into_iter().map(u64::to_le_bytes).collect(),
            width: self.width,
        }
    }
}

impl VerdictBits {
    pub fn key(&self, row: usize) -> &[u8] {
        &self.masks[row][..self.width]
    }
}
