//! What has become of some rows of a block in one view.

use std::borrow::Cow;
use std::ops::Range;

use super::outcome::Outcome;
use super::selection::Selection;
use crate::format::{Block, Reason, Record};
use crate::value::Sample;

pub struct Outcomes<'a> {
    pub block: &'a Block<'a>,
    /// The rows that this tells of.
    pub(super) covered: Range<usize>,
    pub(super) selection: &'a Selection,
    /// Those that gave a key. The other columns are beside these.
    pub rows: &'a [usize],
    pub keys: &'a [&'a [u8]],
    /// Keys with the same number here are equal. Empty where that is not known.
    pub firsts: &'a [u16],
    /// In Unix seconds. Empty where the view wants none, or the format has none.
    pub times: &'a [Option<i64>],
    /// In billionths. Empty in a view without a sum.
    pub sums: &'a [i128],
    /// For each measured field.
    pub samples: &'a [Cow<'a, [Sample<'a>]>],
}

impl<'a> Outcomes<'a> {
    /// For a block of which nothing is selected.
    pub(super) fn without_keys(block: &'a Block<'a>, selection: &'a Selection) -> Outcomes<'a> {
        Outcomes {
            block,
            covered: 0..block.texts.len(),
            selection,
            rows: &[],
            keys: &[],
            firsts: &[],
            times: &[],
            sums: &[],
            samples: &[],
        }
    }

    /// Why rows of the block gave no key, and how many for each cause. Only its last part tells.
    pub fn dropped(&self) -> &'a [(Outcome<'static>, usize)] {
        match self.covered.end == self.block.texts.len() {
            true => self.selection.causes(),
            false => &[],
        }
    }

    /// In order.
    #[inline]
    pub fn rejected(&self) -> impl Iterator<Item = (usize, &'a Reason)> {
        let selection = self.selection;
        let is_rejection = |(cause, _): &(Outcome, _)| matches!(cause, Outcome::Rejected(_));
        let rows = match selection.causes().iter().any(is_rejection) {
            true => self.covered.clone(),
            false => 0..0,
        };
        rows.filter_map(move |row| match selection.cause(row)? {
            Outcome::Rejected(reason) => Some((row, reason)),
            _ => None,
        })
    }

    /// Each record in turn, for callers that look at few.
    pub fn iter(&self) -> impl Iterator<Item = (Record<'a>, Outcome<'a>)> {
        let mut counted = 0;
        self.covered.clone().map(move |row| {
            let outcome = self.selection.cause(row).cloned().unwrap_or_else(|| {
                counted += 1;
                self.key_outcome(counted - 1)
            });
            (self.block.record(row), outcome)
        })
    }

    fn key_outcome(&self, index: usize) -> Outcome<'a> {
        Outcome::Key {
            key: self.keys[index],
            sum: self.sums.get(index).copied().unwrap_or(0),
            time: self.times.get(index).copied().flatten(),
            samples: self.samples.iter().map(|column| column[index]).collect(),
        }
    }
}
