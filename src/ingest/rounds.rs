//! A round of counting into a lasting store.

use crossbeam_channel::Receiver;
use jiff::tz::TimeZone;

use crate::budget::Budget;
use crate::count::{Counter, Feed, Findings, Job, Reducer, Result, Subtotals, round};
use crate::store::{RejectLimits, Transaction};

/// Counts the jobs that `feed` sends, and returns what became of their lines.
pub fn count_jobs(
    transaction: &mut Transaction,
    budget: &Budget,
    rejects: &RejectLimits,
    zone: &TimeZone,
    feed: impl FnOnce(&Feed<Job>) -> Result<()>,
) -> Result<Findings> {
    let reducer = Reducer {
        zone: zone.clone(),
        max_line: budget.max_line,
        is_lasting: true,
    };
    let reduce =
        |counter: &mut Counter, jobs: Receiver<_>| reducer.reduce(counter, jobs.iter().map(Ok));
    let parts = round(
        transaction,
        budget,
        rejects,
        &Subtotals::default(),
        reduce,
        feed,
    )?;
    Ok(parts.into_iter().collect())
}
