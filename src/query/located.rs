//! Finds the keys that may be the top N of runs whose offsets point into the input.
//!
//! The scan sees only hashes, and ties are ordered by text. A few tied keys are simply fetched. A
//! mass of them is marked and read in the order of the input, which is one more pass at worst.

use anyhow::Result;

use super::counts::Counts;
use super::marks::Marks;
use super::sorted::SortedEntries;
use super::sorter::Sorter;
use super::workspace::{Workspace, in_parallel};
use crate::ingest::Reread;
use crate::store::{Amount, Total};

/// Longer results are counted with their text, since each row costs a read at a random place.
pub const MOST_LOCATED_ROWS: usize = 10_000;
/// The most keys beyond the limit that are kept because they tie with the last row.
const MOST_TIES: usize = 2048;

/// Counts whose offsets point into `input`.
pub struct Locator<'a> {
    pub counts: &'a Counts<'a>,
    pub input: &'a Reread,
    pub space: &'a Workspace,
}

impl Locator<'_> {
    /// Visits each key that may be among the best `limit`, with its amount.
    pub fn each_winner(
        &self,
        limit: usize,
        mut visit: impl FnMut(&[u8], Amount) -> Result<()>,
    ) -> Result<()> {
        debug_assert!(limit <= MOST_LOCATED_ROWS);
        let score = |key: &Total| key.amount.measure(self.counts.has_sum());
        let mut winners = self.highest(limit + MOST_TIES)?;
        if let Some(cut) = winners.get(limit.saturating_sub(1)).map(score) {
            winners.retain(|key| score(key) >= cut);
            // The ties went on to the last key kept, and perhaps beyond.
            if winners.len() == limit + MOST_TIES {
                winners.retain(|key| score(key) > cut);
                winners.extend(self.first_ties(cut, limit - winners.len())?);
            }
        }
        winners.sort_unstable_by_key(|key| key.offset);
        let offsets = winners.iter().map(|key| key.offset);
        let mut next = winners.iter();
        self.input
            .keys_at(offsets, |offset, key| match next.next() {
                Some(winner) if self.counts.hasher.hash(key) == winner.hash => {
                    visit(key, winner.amount)
                }
                _ => Err(self.input.changed_at(offset)),
            })
    }

    /// The `wanted` keys with the highest scores, in order. Of keys that tie, any may be left out.
    fn highest(&self, wanted: usize) -> Result<Vec<Total>> {
        let has_sum = self.counts.has_sum();
        let sorters = self.counts.scan(None, self.space, |scanner| {
            let mut sorter = self.space.sorter(wanted);
            scanner.each_total(|key| sorter.push(key.amount.measure(has_sum), &[], key))?;
            Ok(sorter)
        })?;
        let mut entries = SortedEntries::of(sorters, self.space)?;
        let mut highest = Vec::new();
        while let Some(entry) = entries.next_entry()? {
            highest.push(entry.payload());
        }
        Ok(highest)
    }

    /// The `wanted` keys that sort first among those whose score is `cut`.
    fn first_ties(&self, cut: i128, wanted: usize) -> Result<Vec<Total>> {
        let Locator {
            counts,
            input,
            space,
        } = *self;
        let ties = |amount: Amount| amount.measure(counts.has_sum()) == cut;
        let threads = space.budget.threads;
        let new = || Sorter::new(wanted, space.budget.per_thread() / 4, &space.tmp_dir);
        let mut sorters: Vec<Sorter> = (0..threads).map(|_| new()).collect();
        let mut from = Some(0);
        while let Some(start) = from {
            let marks = Marks::of(counts, start, space, ties)?;
            in_parallel(sorters.iter_mut().enumerate(), |(part, sorter)| {
                input.keys_at(marks.part(part, threads), |offset, key| {
                    sorter.push(0, key, &offset)
                })
            })?;
            from = marks.end;
        }

        let mut entries = SortedEntries::of(sorters, space)?;
        let mut first: Vec<Total> = Vec::new();
        while let Some(entry) = entries.next_entry()? {
            first.push(Total {
                hash: counts.hasher.hash(&entry.key),
                offset: entry.payload(),
                ..Total::default()
            });
        }
        let hashes = Vec::from_iter(first.iter().map(|key| key.hash));
        let mut previous = None;
        for (key, amount) in first
            .iter_mut()
            .zip(counts.amounts_of_hashes(&hashes, threads)?)
        {
            let is_repeat = previous.replace(key.hash) == Some(key.hash);
            if is_repeat || amount.count == 0 || !ties(amount) {
                return Err(input.changed_at(key.offset));
            }
            key.amount = amount;
        }
        Ok(first)
    }
}
