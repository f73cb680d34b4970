//! Proves the top N from the heads of the runs, without a scan, where that is possible.
//!
//! A key that is in no head has at most the sum of the runs' cuts. If N keys are known to have
//! more, the top N are among the keys in the heads, and looking those up in the runs whose heads
//! lack them makes their totals exact. This is the threshold algorithm (Cao and Wang, PODC 2004).

use foldhash::HashMap;

use super::{Counts, Result};
use crate::hash::Hash;
use crate::store::{HEAD_LEN, Lookup, Record, RunId};

/// A record in a head, and its key's entry in the table of candidates.
const BYTES_PER_HEAD_RECORD: usize = 400;
/// A look-up reads a page, which takes about as long as scanning this many records.
const RECORDS_PER_LOOKUP: u64 = 1000;
const FREE_LOOKUPS: u64 = 256;

pub(super) struct Candidate {
    /// The amount known so far, and where the key's text is in `run`.
    pub record: Record,
    pub run: RunId,
    /// The most that the runs whose heads lack it can add.
    unknown: i128,
}

impl Counts<'_> {
    /// Every key that could be among the best `limit`, with its exact amount; `None` if unproven.
    pub(super) fn proven_winners(
        &self,
        limit: usize,
        memory: usize,
    ) -> Result<Option<Vec<Candidate>>> {
        let head_records: usize = self
            .runs
            .iter()
            .map(|run| HEAD_LEN.min(run.records as usize))
            .sum();
        let applies = self.layout.indexed
            && self.baseline.is_none()
            && !self.runs.iter().any(|run| run.has_negative);
        let cuts = self.runs.iter().filter_map(|run| run.cut);
        let unseen_most = cuts.clone().try_fold(0, i128::checked_add);
        let Some(unseen_most) =
            unseen_most.filter(|_| applies && head_records * BYTES_PER_HEAD_RECORD <= memory)
        else {
            return Ok(None);
        };
        let sees_every_key = cuts.count() == 0;

        let heads = self
            .runs
            .iter()
            .map(|run| self.snapshot.head(run, self.layout))
            .collect::<crate::store::Result<Vec<_>>>()?;
        let mut table: HashMap<Hash, Candidate> = HashMap::default();
        for (run, head) in self.runs.iter().zip(&heads) {
            for record in head {
                let new = || Candidate {
                    record: Record {
                        amount: Default::default(),
                        ..*record
                    },
                    run: run.id,
                    unknown: unseen_most,
                };
                let candidate = table.entry(record.hash).or_insert_with(new);
                candidate.record.amount.add(record.amount)?;
                candidate.unknown -= run.cut.unwrap_or(0);
            }
        }
        let mut candidates: Vec<Candidate> = table.into_values().collect();
        let least = |candidate: &Candidate| candidate.record.amount.measure(self.layout.sums);
        let most = |candidate: &Candidate| least(candidate).saturating_add(candidate.unknown);
        // Strictly more, since an unseen key that tied could sort first.
        let beats_unseen =
            |nth: Option<i128>| sees_every_key || nth.is_some_and(|nth| nth > unseen_most);

        let bar = nth_largest(&candidates, limit, least);
        candidates.retain(|candidate| bar.is_none_or(|bar| most(candidate) >= bar));
        if !beats_unseen(nth_largest(&candidates, limit, most))
            || !self.complete(&mut candidates, &heads)?
        {
            return Ok(None);
        }
        let nth = nth_largest(&candidates, limit, least);
        candidates.retain(|candidate| nth.is_none_or(|nth| least(candidate) >= nth));
        Ok(beats_unseen(nth).then_some(candidates))
    }

    /// Adds what the heads left out. False, with nothing done, where a scan would be quicker.
    fn complete(&self, candidates: &mut [Candidate], heads: &[Vec<Record>]) -> Result<bool> {
        let lacks = |head: &[Record], hash| {
            head.binary_search_by_key(&hash, |record| record.hash)
                .is_err()
        };
        let cut_runs = || {
            self.runs
                .iter()
                .zip(heads)
                .filter(|(run, _)| run.cut.is_some())
        };
        let lookups: usize = cut_runs()
            .map(|(_, head)| {
                candidates
                    .iter()
                    .filter(|candidate| lacks(head, candidate.record.hash))
                    .count()
            })
            .sum();
        if lookups as u64 > FREE_LOOKUPS + self.records() / RECORDS_PER_LOOKUP {
            return Ok(false);
        }
        candidates.sort_unstable_by_key(|candidate| candidate.record.hash);
        for (run, head) in cut_runs() {
            let mut lookup = Lookup::new(self.snapshot, run, self.layout);
            for candidate in candidates
                .iter_mut()
                .filter(|candidate| lacks(head, candidate.record.hash))
            {
                if let Some(record) = lookup.find(candidate.record.hash)? {
                    candidate.record.amount.add(record.amount)?;
                }
            }
        }
        Ok(true)
    }
}

fn nth_largest(
    candidates: &[Candidate],
    n: usize,
    value: impl Fn(&Candidate) -> i128,
) -> Option<i128> {
    let mut values: Vec<i128> = candidates.iter().map(value).collect();
    let index = values.len().checked_sub(n.max(1))?;
    Some(*values.select_nth_unstable(index).1)
}
