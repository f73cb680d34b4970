//! Ranks keys by their lines or their sum as it stands, so that a key's text is read only if it may win.
//!
//! Candidates come from a scan, from the [heads](super::heads) of the runs, or from
//! [the input](super::located).

use anyhow::Result;

use super::counts::Counts;
use super::heads::proven_winners;
use super::located::Locator;
use super::row::{ByAmount, Ranking, Totals};
use super::sorter::Sorter;
use super::workspace::Workspace;
use crate::expr::KeyFilter;
use crate::ingest::Reread;
use crate::store::{HEAD_LEN, Slice};

/// The highest counts, or the highest sums with their counts.
pub struct Top<'a> {
    counts: &'a Counts<'a>,
    by: ByAmount,
    limit: usize,
    space: &'a Workspace,
}

impl<'a> Top<'a> {
    pub fn new(counts: &'a Counts, has_sum: bool, limit: usize, space: &'a Workspace) -> Top<'a> {
        let compares = counts.compares();
        Top {
            counts,
            by: ByAmount { has_sum, compares },
            limit,
            space,
        }
    }

    /// Of all keys, in the quickest way.
    pub fn rank(&self) -> Result<Ranking> {
        if let Some(input) = self.counts.input {
            return self.by_input(input);
        }
        match self.by_heads(None, self.limit)? {
            Some(ranking) => Ok(ranking),
            None => self.by_scan(None, None),
        }
    }

    /// Of the keys that pass `filter`, which are known to have `passed` in all.
    pub fn rank_part(&self, filter: &KeyFilter, passed: Totals) -> Result<Ranking> {
        if passed == Totals::default() {
            return self.finish(vec![self.space.sorter(self.limit)]);
        }
        // About the same share of the highest keys is likely to pass as of the lines.
        let lines_for_each = self.counts.totals()?.window.count / passed.window.count.max(1);
        let among = self
            .limit
            .saturating_mul(lines_for_each as usize)
            .saturating_mul(2);
        let set = self.counts.runs();
        let is_worth_trying = among < HEAD_LEN && !set.runs.iter().any(|run| set.cuts(run));
        let proven = is_worth_trying.then(|| self.by_heads(Some(filter), among));
        match proven.transpose()?.flatten() {
            Some(ranking) => Ok(ranking),
            None => self.by_scan(Some(filter), None),
        }
    }

    /// Of the keys that pass `filter`, if enough do `among` so many of the highest. `None` where the heads do not
    /// prove the rows.
    pub fn by_heads(&self, filter: Option<&KeyFilter>, among: usize) -> Result<Option<Ranking>> {
        if self.by.compares {
            return Ok(None);
        }
        let set = self.counts.runs();
        let Some(mut winners) = proven_winners(set, self.by.has_sum, among, self.space)? else {
            return Ok(None);
        };
        winners.sort_unstable_by_key(|winner| (winner.run, winner.record.offset));
        let mut sorter = self.space.sorter(self.limit);
        let mut filter = filter.cloned();
        let mut buffer = Vec::new();
        let mut rows = 0;
        for winners in winners.chunk_by(|a, b| a.run == b.run) {
            let mut text = set.text(&set.runs[winners[0].run]);
            for record in winners.iter().map(|winner| winner.record) {
                let key = text.read(record.offset, record.len, &mut buffer)?;
                if filter.as_mut().is_none_or(|filter| filter.passes(key)) {
                    self.by.push(&mut sorter, key, record.amount.into())?;
                    rows += 1;
                }
            }
        }
        let are_all_keys = winners.len() < among;
        (rows >= self.limit || are_all_keys)
            .then(|| self.finish(vec![sorter]))
            .transpose()
    }

    /// Of the keys that pass `filter`. Adding those up in `passed` takes a test of every key, and not
    /// only of those that may win.
    pub fn by_scan(
        &self,
        filter: Option<&KeyFilter>,
        passed: Option<&mut Totals>,
    ) -> Result<Ranking> {
        let adds_up = passed.is_some();
        let parts = self.counts.scan(filter, self.space, |scanner| {
            let mut sorter = self.space.sorter(self.limit);
            let mut filter = filter.cloned();
            let mut passed = Totals::default();
            let mut slice = Slice::default();
            while scanner.next(&mut slice)? {
                for (index, total) in slice.totals.iter().enumerate() {
                    let totals = Totals {
                        window: total.amount,
                        baseline: slice.baseline(index),
                    };
                    let may_win = sorter.wants(self.by.score(totals));
                    if !(may_win || adds_up) {
                        continue;
                    }
                    let key = scanner.text(total)?;
                    if filter.as_mut().is_some_and(|filter| !filter.passes(key)) {
                        continue;
                    }
                    if adds_up {
                        passed.add(totals)?;
                    }
                    if may_win {
                        self.by.push(&mut sorter, key, totals)?;
                    }
                }
            }
            Ok((sorter, passed))
        })?;
        if let Some(passed) = passed {
            parts.iter().try_for_each(|part| passed.add(part.1))?;
        }
        self.finish(parts.into_iter().map(|(sorter, _)| sorter).collect())
    }

    /// Of runs whose offsets point into `input`.
    pub fn by_input(&self, input: &Reread) -> Result<Ranking> {
        let locator = Locator {
            counts: self.counts,
            input,
            space: self.space,
        };
        let mut sorter = self.space.sorter(self.limit);
        locator.each_winner(self.limit, |key, amount| {
            self.by.push(&mut sorter, key, amount.into())
        })?;
        self.finish(vec![sorter])
    }

    fn finish(&self, sorters: Vec<Sorter>) -> Result<Ranking> {
        Ranking::of(sorters, Some(self.by), self.limit, self.space)
    }
}
