//! Counting into a store that lasts only as long as the process.

use std::path::Path;

use crossbeam_channel::Receiver;

use super::counter::Counter;
use super::round::round;
use super::subtotal::Subtotals;
use crate::budget::{Budget, release_small_blocks};
use crate::store::{Effort, Layout, RejectLimits, Store, StoreError, StoredTable, View, ViewId};

/// Large, since nobody waits for a scratch store's commits.
const MERGE_QUOTA: u64 = 256 << 20;
/// Scanning this many runs takes a thread about 2 MB, before it has read a page.
const MANY_RUNS: usize = 4096;

pub struct Scratch {
    pub store: Store,
    pub subtotals: Subtotals,
}

impl Scratch {
    /// The view that is ranked.
    pub const MAIN: ViewId = ViewId(0);
    /// The view that it is compared with, if any.
    const BASELINE: ViewId = ViewId(1);
    /// The two, in the order of a comparison's sides.
    pub const SIDES: [ViewId; 2] = [Scratch::MAIN, Scratch::BASELINE];

    /// `tables` says of each further table whether it has sums.
    pub fn new(
        tmp_dir: &Path,
        has_sum: bool,
        keeps_text: bool,
        tables: Vec<bool>,
    ) -> Result<Scratch, StoreError> {
        let layout = Layout {
            sums: has_sum,
            text: keeps_text,
            indexed: false,
            lines_head: false,
        };
        let table = |sums| StoredTable {
            name: String::new(),
            sums,
        };
        let view = View {
            tables: tables.into_iter().map(table).collect(),
            ..View::new(layout)
        };
        let mut store = Store::scratch(tmp_dir)?;
        let mut transaction = store.begin()?;
        for _ in Scratch::SIDES {
            transaction.catalog.add_view(view.clone());
        }
        transaction.commit()?;
        Ok(Scratch {
            store,
            subtotals: Subtotals::default(),
        })
    }

    /// The [two views](Self::SIDES) of one of several groupings of the keys.
    pub fn sides(grouping: usize) -> [ViewId; 2] {
        Scratch::SIDES.map(|side| ViewId(side.0 + 2 * grouping as u32))
    }

    /// Hands all of `work` to threads that run `reduce`, and collects what they return.
    pub fn fill<W: Send, S: Send, E: Send + From<StoreError>>(
        &mut self,
        budget: &Budget,
        mut work: impl Iterator<Item = Result<W, E>>,
        reduce: impl Fn(&mut Counter, Receiver<W>) -> Result<S, E> + Sync,
    ) -> Result<Vec<S>, E> {
        let fan_in = Store::fan_in(budget);
        let mut states = Vec::new();
        let mut finished = false;
        while !finished {
            let mut transaction = self.store.begin()?;
            states.extend(round(
                &mut transaction,
                budget,
                &RejectLimits::default(),
                &self.subtotals,
                &reduce,
                |feed| {
                    while !finished && feed.runs_written() < fan_in {
                        finished = !work.next().transpose()?.is_some_and(|work| feed.send(work));
                    }
                    Ok(())
                },
            )?);
            transaction.commit()?;
            release_small_blocks();
            while self
                .store
                .compact_step(Effort::Urgent, MERGE_QUOTA, budget, 0)?
                > 0
            {}
        }
        release_small_blocks();
        Ok(states)
    }

    /// Each batch leaves a run for every day that it touches, and a scan holds all runs of a view.
    /// So years of lines from many files need more than the urgent merges.
    pub fn thin_out(&mut self, budget: &Budget, now: i64) -> Result<(), StoreError> {
        let mut runs = 0;
        self.store.snapshot()?.each_run(None, |_| {
            runs += 1;
            Ok(())
        })?;
        if runs > MANY_RUNS {
            while self
                .store
                .compact_step(Effort::USEFUL, MERGE_QUOTA, budget, now)?
                > 0
            {}
            release_small_blocks();
        }
        Ok(())
    }
}
