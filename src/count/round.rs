//! One round of counting: the caller feeds work to reduce threads, which feed the writer.
//!
//! When a round returns, everything that was fed is in the transaction and no thread is left. So
//! the caller can add read offsets that cover exactly that, and commit.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::counter::{Counter, Output, RoundContext};
use crate::budget::Budget;
use crate::store::{RejectLimits, StoreError, Transaction};

pub struct Feed<'a, W> {
    work: Sender<W>,
    failed: &'a AtomicBool,
    runs_written: &'a AtomicUsize,
}

impl<W> Feed<'_, W> {
    /// False once a thread has failed. Stop feeding then: the round returns its error.
    #[must_use]
    pub fn send(&self, work: W) -> bool {
        !self.failed.load(Ordering::Relaxed) && self.work.send(work).is_ok()
    }

    pub fn runs_written(&self) -> usize {
        self.runs_written.load(Ordering::Relaxed)
    }
}

/// Runs `reduce` on each thread until `feed` returns, and gives back what each of them returned.
pub fn round<W: Send, S: Send, E: Send + From<StoreError>>(
    transaction: &mut Transaction,
    budget: &Budget,
    reject_limits: &RejectLimits,
    reduce: impl Fn(&mut Counter, Receiver<W>) -> Result<S, E> + Sync,
    feed: impl FnOnce(&Feed<W>) -> Result<(), E>,
) -> Result<Vec<S>, E> {
    let destination = RoundContext {
        hasher: transaction.catalog.hasher(),
        run_ids: transaction.run_ids.clone(),
        layouts: transaction
            .catalog
            .views
            .iter()
            .map(|view| (view.id, view.layouts().collect()))
            .collect(),
    };
    let (failed, runs_written) = (AtomicBool::new(false), AtomicUsize::new(0));
    let (work, work_queue) = bounded(budget.threads);
    let (outputs, output_queue) = bounded(2 * budget.threads);
    let reducer = |(queue, outputs)| {
        let mut counter = Counter::new(&destination, outputs, budget.batch());
        let outcome =
            reduce(&mut counter, queue).and_then(|state| Ok(counter.finish().map(|()| state)?));
        outcome.inspect_err(|_| failed.store(true, Ordering::Relaxed))
    };
    thread::scope(|scope| {
        let writer = scope.spawn(|| write(transaction, output_queue, reject_limits, &runs_written));
        let channels = std::iter::repeat_n((work_queue, outputs), budget.threads);
        let reducers: Vec<_> = channels
            .map(|channels| scope.spawn(|| reducer(channels)))
            .collect();
        let fed = feed(&Feed {
            work,
            failed: &failed,
            runs_written: &runs_written,
        });
        let states: Vec<_> = reducers.into_iter().map(join).collect();
        join(writer)?;
        fed?;
        states.into_iter().collect()
    })
}

fn join<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

fn write(
    transaction: &mut Transaction,
    outputs: Receiver<Output>,
    reject_limits: &RejectLimits,
    runs_written: &AtomicUsize,
) -> Result<(), StoreError> {
    for output in outputs {
        match output {
            Output::Pages(pages) => transaction.put_pages(&pages)?,
            Output::Run(run, pages) => {
                transaction.put_pages(&pages)?;
                transaction.put_run(&run)?;
                runs_written.fetch_add(1, Ordering::Relaxed);
            }
            Output::Rejects(set) => {
                transaction.add_rejects(&set)?;
                if transaction.catalog.reject_bytes > reject_limits.bytes {
                    transaction.trim_rejects(reject_limits, set.time)?;
                }
            }
        }
    }
    Ok(())
}
