//! Proves the top N from the heads of the runs, without a scan, where that is possible.
//!
//! A key that is in no head has at most the sum of the runs' cuts. If N keys are known to have
//! more, the top N are among the keys in the heads, and looking those up in the runs whose heads
//! lack them makes their totals exact. This is the threshold algorithm (Cao and Wang, PODC 2004).
//! A run that the window cuts has no stored head, so one is made from its series.

use anyhow::Result;

use super::workspace::{Workspace, in_parallel};
use crate::hash::Hash;
use crate::store::{HEAD_LEN, Record, Run, RunHead, RunSet, hash_ranges};

/// A record in a head, and its key's entry among the candidates.
const BYTES_PER_HEAD_RECORD: usize = 300;
/// A look-up reads a page, which takes about as long as scanning this many records.
const RECORDS_PER_LOOKUP: u64 = 1000;
const FREE_LOOKUPS: u64 = 256;
/// Skewed counts are mostly proved by this many times N keys of each head.
const FIRST_DEPTH: usize = 3;

pub(super) struct Candidate {
    /// The amount known so far, and where the key's text is in the run with the index `run`.
    pub record: Record,
    pub run: usize,
    /// The most that the runs whose heads lack it can add.
    unknown: i128,
}

/// Every key that could be among the best `limit`, with its exact amount; `None` if unproven.
pub(super) fn proven_winners(
    set: &RunSet,
    by_sum: bool,
    limit: usize,
    space: &Workspace,
) -> Result<Option<Vec<Candidate>>> {
    let fits = |depth: usize| {
        let records = set.runs.iter().map(|run| depth.min(run.records as usize));
        records.sum::<usize>() * BYTES_PER_HEAD_RECORD <= space.budget.working / 2
    };
    let shallow = limit.saturating_mul(FIRST_DEPTH).clamp(64, HEAD_LEN);
    let deep = if fits(HEAD_LEN) { HEAD_LEN } else { shallow };
    let has_heads = set.layout.indexed && (by_sum == set.layout.sums || set.layout.lines_head);
    if !has_heads || by_sum && set.runs.iter().any(|run| run.has_negative) || !fits(deep) {
        return Ok(None);
    }
    let made = made_heads(set, by_sum, deep, space)?;
    for depth in (shallow < deep)
        .then_some(shallow)
        .into_iter()
        .chain([deep])
    {
        let head = |(run, made): (&Run, &Option<RunHead>)| {
            let mut head = match made {
                Some(head) => head.clone(),
                None => set.head(run, by_sum, depth, 0..=Hash::MAX)?,
            };
            head.records.sort_unstable_by_key(|record| record.hash);
            Ok(head)
        };
        let heads: Result<Vec<RunHead>> = set.runs.iter().zip(&made).map(head).collect();
        if let Some(winners) = prove(set, by_sum, &heads?, limit)? {
            return Ok(Some(winners));
        }
    }
    Ok(None)
}

/// The heads of the runs that have no stored one, beside the runs.
fn made_heads(
    set: &RunSet,
    by_sum: bool,
    depth: usize,
    space: &Workspace,
) -> Result<Vec<Option<RunHead>>> {
    let head = |run: &Run| {
        let threads = space.threads_for(run.records);
        let parts = in_parallel(hash_ranges(0..=Hash::MAX, threads), |hashes| {
            Ok(set.head(run, by_sum, depth, hashes)?)
        })?;
        let mut head = RunHead::new(depth, by_sum);
        parts.into_iter().for_each(|part| head.absorb(part));
        head.trim();
        Ok(head)
    };
    let made = |run| (!set.has_stored_head(run)).then(|| head(run)).transpose();
    set.runs.iter().map(made).collect()
}

fn prove(
    set: &RunSet,
    by_sum: bool,
    heads: &[RunHead],
    limit: usize,
) -> Result<Option<Vec<Candidate>>> {
    let cuts = heads.iter().filter_map(|head| head.cut);
    let Some(unseen_most) = cuts.clone().try_fold(0, i128::checked_add) else {
        return Ok(None);
    };
    let sees_every_key = cuts.count() == 0;
    let mut candidates = candidates_in(heads, unseen_most)?;
    let least = |candidate: &Candidate| candidate.record.amount.measure(by_sum);
    let most = |candidate: &Candidate| least(candidate).saturating_add(candidate.unknown);
    // Strictly more, since an unseen key that tied could sort first.
    let beats_unseen =
        |nth: Option<i128>| sees_every_key || nth.is_some_and(|nth| nth > unseen_most);

    let bar = nth_largest(&candidates, limit, least);
    candidates.retain(|candidate| bar.is_none_or(|bar| most(candidate) >= bar));
    if !beats_unseen(nth_largest(&candidates, limit, most))
        || !complete(set, &mut candidates, heads)?
    {
        return Ok(None);
    }
    let nth = nth_largest(&candidates, limit, least);
    candidates.retain(|candidate| nth.is_none_or(|nth| least(candidate) >= nth));
    Ok(beats_unseen(nth).then_some(candidates))
}

/// The keys of `heads`, in order of hash as each head is.
fn candidates_in(heads: &[RunHead], unseen_most: i128) -> Result<Vec<Candidate>> {
    let mut records = Vec::with_capacity(heads.iter().map(|head| head.records.len()).sum());
    for (run, head) in heads.iter().enumerate() {
        records.extend(head.records.iter().map(|record| (record, run)));
    }
    // This sort merges the parts that are in order already.
    records.sort_by_key(|(record, _)| record.hash);
    let mut candidates = Vec::with_capacity(records.len());
    for same in records.chunk_by(|a, b| a.0.hash == b.0.hash) {
        let (&first, run) = same[0];
        let mut record = first;
        for (later, _) in &same[1..] {
            record.amount.add(later.amount)?;
        }
        let cuts = same.iter().filter_map(|&(_, run)| heads[run].cut);
        candidates.push(Candidate {
            record,
            run,
            unknown: unseen_most - cuts.sum::<i128>(),
        });
    }
    Ok(candidates)
}

/// Tells whether `head` lacks each hash that it is given, in rising order.
fn lacking_in(head: &RunHead) -> impl FnMut(Hash) -> bool {
    let mut held = head.records.iter().map(|record| record.hash).peekable();
    move |hash| {
        while held.next_if(|&held| held < hash).is_some() {}
        held.peek() != Some(&hash)
    }
}

/// Adds what the heads left out. False, with nothing done, where a scan would be quicker.
fn complete(set: &RunSet, candidates: &mut [Candidate], heads: &[RunHead]) -> Result<bool> {
    debug_assert!(candidates.is_sorted_by_key(|candidate| candidate.record.hash));
    let cut_runs = || (set.runs.iter().zip(heads)).filter(|(_, head)| head.cut.is_some());
    // Look-ups go in order of hash, so they never cost more than a pass over the run.
    let lookups = cut_runs().map(|(run, head)| {
        let mut lacks = lacking_in(head);
        let lacking = candidates.iter().filter(|one| lacks(one.record.hash));
        (lacking.count() as u64).min(run.records.div_ceil(RECORDS_PER_LOOKUP))
    });
    if lookups.sum::<u64>() > FREE_LOOKUPS + set.records() / RECORDS_PER_LOOKUP / 2 {
        return Ok(false);
    }
    for (run, head) in cut_runs() {
        let mut lookup = set.lookup(run);
        let mut lacks = lacking_in(head);
        for candidate in candidates.iter_mut().filter(|one| lacks(one.record.hash)) {
            let Record { hash, amount, .. } = &mut candidate.record;
            lookup.find(*hash, |record, _| amount.add(record.amount))?;
        }
    }
    Ok(true)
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
