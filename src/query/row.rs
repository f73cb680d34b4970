//! A row of an answer, and the rows of one in order.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::sorted::SortedEntries;
use super::sorter::Sorter;
use super::workspace::Workspace;
use crate::store::{self, Amount};
use crate::value::Decimal;

/// A count as a figure.
pub fn whole(count: u64) -> Decimal {
    Decimal(i128::from(count) * 1_000_000_000)
}

/// What ranks `amount` in a view without measures.
pub(super) fn figure(amount: Amount, has_sum: bool) -> Decimal {
    match has_sum {
        true => Decimal(amount.sum),
        false => whole(amount.count),
    }
}

/// One key and its figures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    #[serde(skip)]
    pub key: Vec<u8>,
    /// The lines with this key.
    pub count: u64,
    /// Beside the answer's measures; `None` where no line has a value.
    pub figures: Vec<Option<Decimal>>,
    /// Present where two windows are compared.
    pub change: Option<Comparison>,
    /// The first record with this key, where that is among the measures.
    #[serde(skip)]
    pub example: Option<Vec<u8>>,
}

impl Row {
    /// The row of a view without measures.
    pub fn of_amount(key: Vec<u8>, amount: Amount, has_sum: bool) -> Row {
        let by = ByAmount {
            has_sum,
            compares: false,
        };
        let mut row = Row {
            key,
            ..Row::default()
        };
        by.fill(&mut row, amount.into());
        row
    }

    /// The row of all keys together, in such a view.
    pub(super) fn of_totals(totals: Totals, by: ByAmount) -> Row {
        let mut row = Row::default();
        by.fill(&mut row, totals);
        row
    }

    /// What it is ranked by, in billionths: its first figure, or the increase of that.
    pub fn score(&self) -> i128 {
        let figure = self
            .change
            .map_or(self.figures[0], |change| change.increase);
        figure.unwrap_or_default().0
    }
}

/// The amounts of some keys in the window, and in any that it is compared with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub window: Amount,
    pub baseline: Amount,
}

impl From<Amount> for Totals {
    fn from(window: Amount) -> Totals {
        let baseline = Amount::default();
        Totals { window, baseline }
    }
}

impl Totals {
    #[inline]
    pub fn add(&mut self, other: Totals) -> store::Result<()> {
        self.window.add(other.window)?;
        self.baseline.add(other.baseline)
    }

    /// What is left beside `part` of it.
    pub fn without(self, part: Totals) -> Totals {
        let less = |all: Amount, part: Amount| Amount {
            count: all.count - part.count,
            sum: all.sum.wrapping_sub(part.sum),
        };
        Totals {
            window: less(self.window, part.window),
            baseline: less(self.baseline, part.baseline),
        }
    }

    /// Side 0 is the window.
    pub fn side(&mut self, side: usize) -> &mut Amount {
        match side {
            0 => &mut self.window,
            _ => &mut self.baseline,
        }
    }
}

/// How the first measure differs from that in the earlier window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    pub before: Option<Decimal>,
    pub increase: Option<Decimal>,
    /// The earlier window has no line with the key.
    pub is_new: bool,
}

/// Ranks by the count or the sum, less that of the baseline.
#[derive(Clone, Copy, Debug)]
pub(super) struct ByAmount {
    pub has_sum: bool,
    pub compares: bool,
}

impl ByAmount {
    #[inline]
    pub fn score(self, Totals { window, baseline }: Totals) -> i128 {
        (window.measure(self.has_sum)).saturating_sub(baseline.measure(self.has_sum))
    }

    /// Most rows are a count alone, which their score holds.
    #[inline]
    pub fn push(self, sorter: &mut Sorter, key: &[u8], totals: Totals) -> Result<()> {
        match self.has_sum || self.compares {
            true => sorter.push(self.score(totals), key, &totals),
            false => sorter.push(self.score(totals), key, &()),
        }
    }

    fn fill(self, row: &mut Row, Totals { window, baseline }: Totals) {
        let now = figure(window, self.has_sum);
        let before = figure(baseline, self.has_sum);
        row.count = window.count;
        row.figures.clear();
        row.figures.extend(self.has_sum.then_some(Some(now)));
        row.figures.push(Some(whole(window.count)));
        row.change = self.compares.then(|| Comparison {
            before: Some(before),
            increase: Some(Decimal(now.0.saturating_sub(before.0))),
            is_new: baseline.count == 0,
        });
    }
}

/// A row as it is sorted under a choice of rows. The sort key starts with `group` bytes that say
/// what `--per` groups it by, and the row's own key starts at `key_from`.
#[derive(Serialize, Deserialize)]
pub(super) struct Chosen {
    pub row: Row,
    pub group: usize,
    pub key_from: usize,
}

/// It needs no store, so the read transaction can end before the first row is printed.
pub struct Ranking {
    entries: SortedEntries,
    /// `None` where the entries are [`Chosen`].
    by_amount: Option<ByAmount>,
    /// The most rows of each group.
    limit: usize,
    /// The current group, and how many of its rows have passed.
    group: Vec<u8>,
    group_rows: usize,
    row: Row,
}

impl Ranking {
    pub(super) fn of(
        sorters: Vec<Sorter>,
        by_amount: Option<ByAmount>,
        limit: usize,
        space: &Workspace,
    ) -> Result<Ranking> {
        Ok(Ranking {
            entries: SortedEntries::of(sorters, space)?,
            by_amount,
            limit,
            group: Vec::new(),
            group_rows: 0,
            row: Row::default(),
        })
    }

    pub fn next_row(&mut self) -> Result<Option<&Row>> {
        while let Some(entry) = self.entries.next_entry()? {
            let mut key = &entry.key[..];
            let mut group = &[][..];
            match self.by_amount {
                Some(by) if entry.has_payload() => by.fill(&mut self.row, entry.payload()),
                Some(by) => {
                    let count = entry.score.0 as u64;
                    by.fill(&mut self.row, Amount { count, sum: 0 }.into());
                }
                None => {
                    let chosen: Chosen = entry.payload();
                    group = &key[..chosen.group];
                    key = &key[chosen.key_from..];
                    self.row = chosen.row;
                }
            }
            if self.group != group {
                self.group = group.to_vec();
                self.group_rows = 0;
            }
            self.group_rows += 1;
            if self.group_rows <= self.limit {
                key.clone_into(&mut self.row.key);
                return Ok(Some(&self.row));
            }
        }
        Ok(None)
    }
}
