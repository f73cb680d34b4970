//! One round of counting: the caller feeds work to reduce threads, which write their runs.
//!
//! When a round returns, everything that was fed is in the transaction and no thread is left. So
//! the caller can add read offsets that cover exactly that, and commit.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::counter::Counter;
use super::outlet::{Destination, LastBatch, Output};
use super::subtotal::Subtotals;
use crate::budget::Budget;
use crate::store::{RejectLimits, StoreError, Transaction};
use crate::threads::{join, spawn};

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
    subtotals: &Subtotals,
    reduce: impl Fn(&mut Counter, Receiver<W>) -> Result<S, E> + Sync,
    feed: impl FnOnce(&Feed<W>) -> Result<(), E>,
) -> Result<Vec<S>, E> {
    budget.make_room();
    let failed = AtomicBool::new(false);
    let runs_written = AtomicUsize::new(0);
    let hasher = transaction.catalog.hasher();
    let run_ids = transaction.run_ids.clone();
    let layouts = (transaction.catalog.views.iter())
        .map(|view| (view.id, view.layouts().collect()))
        .collect();
    let tables = transaction.tables();
    let transaction = Mutex::new(transaction);
    let alone = || transaction.lock().unwrap_or_else(PoisonError::into_inner);
    let write = |output| match output {
        Output::Pages(pages) => tables.put_pages(&pages),
        Output::Run(run, pages) => {
            tables.put_pages(&pages)?;
            runs_written.fetch_add(1, Ordering::Relaxed);
            let mut transaction = alone();
            let run = transaction.catalog.admit(*run);
            transaction.put_run(&run)
        }
        Output::Rejects(set) => {
            let mut transaction = alone();
            transaction.add_rejects(&set)?;
            if transaction.catalog.reject_bytes > reject_limits.most_held() {
                transaction.trim_rejects(reject_limits, set.time)?;
            }
            Ok(())
        }
    };
    let write_failure = Mutex::new(None::<StoreError>);
    let write = |output| {
        write(output).map_err(|error| {
            let mut first = write_failure.lock().unwrap_or_else(PoisonError::into_inner);
            first.take_if(|first| first.is_aftermath());
            first.get_or_insert(error);
            StoreError::aftermath()
        })
    };
    let destination = Destination {
        write: &write,
        hasher,
        run_ids,
        layouts,
        subtotals,
    };
    // A reducer frees its own batch, and then helps with any that are still being written. It waits for none.
    let last_batches = Mutex::new(Vec::<Weak<LastBatch>>::new());
    let last_batches = || last_batches.lock().unwrap_or_else(PoisonError::into_inner);
    let finish = |counter: Counter, number| {
        let own = Arc::new(counter.finish()?);
        last_batches().push(Arc::downgrade(&own));
        own.write(&destination, number)?;
        drop(own);
        let all = last_batches().clone();
        (all.iter().filter_map(Weak::upgrade)).try_for_each(|it| it.write(&destination, number))
    };
    let reducer = |number, queue| {
        let mut counter = Counter::new(&destination, number, budget);
        let outcome = reduce(&mut counter, queue)
            .and_then(|state| Ok(finish(counter, number).map(|()| state)?));
        outcome.inspect_err(|_| failed.store(true, Ordering::Relaxed))
    };
    let reducer = &reducer;
    let (work, work_queue) = bounded(budget.threads);
    thread::scope(|scope| {
        let feeding = Feed {
            work,
            failed: &failed,
            runs_written: &runs_written,
        };
        let queues = std::iter::repeat_n(work_queue, budget.threads).enumerate();
        let reducers = queues
            .map(|(number, queue)| spawn(scope, "reduce", move || reducer(number, queue)))
            .collect::<Result<Vec<_>, _>>()
            .map_err(StoreError::from)?;
        let fed = feed(&feeding);
        drop(feeding);
        let states: Vec<_> = reducers.into_iter().map(join).collect();
        // After a write has failed, redb tells the other threads only that one did.
        if let Some(error) = write_failure.lock().ok().and_then(|mut first| first.take()) {
            return Err(error.into());
        }
        fed?;
        states.into_iter().collect()
    })
}
