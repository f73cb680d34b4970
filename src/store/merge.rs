//! Merges runs and frees dropped ones, a bounded slice of work per transaction.
//!
//! A merge moves up the hash space. After each slice its output answers for the hashes below that
//! point and its inputs for those above, so queries stay exact, a crash loses one slice at most,
//! and the pages that were read are free for the next slice to write.

use super::cursor::Cursor;
use super::page::{Kind, PAGE_SIZE, page_key};
use super::plan::{Job, Planner};
use super::run::RunId;
use super::tables::Table;
use super::{
    Layout, Place, Result, Run, RunBuilder, Scanner, Scope, Slice, Snapshot, Store, StoreError,
    Transaction,
};
use crate::budget::Budget;
use crate::hash::Hash;

/// More runs of one size than this would slow the queries of a lasting store.
const LASTING_FAN_IN: usize = 64;
/// The least that a job is charged, so that a transaction holds a bounded number of them.
const JOB_BYTES: u64 = 64 << 10;

impl Store {
    /// The most runs that one merge reads: it holds a record page and a text page of each.
    pub fn fan_in(&self, budget: &Budget) -> usize {
        let most = (budget.working / (4 * PAGE_SIZE)).clamp(4, 512);
        if self.is_scratch() {
            most
        } else {
            most.min(LASTING_FAN_IN)
        }
    }

    /// Commits about `quota` bytes of merging and freeing. Returns how many; 0 when none is due.
    pub fn tidy(&mut self, scope: Scope, quota: u64, budget: &Budget, now: i64) -> Result<u64> {
        let snapshot = self.snapshot()?;
        let fan_in = self.fan_in(budget);
        let jobs = Planner {
            snapshot: &snapshot,
            catalog: self.catalog(),
            scope,
            fan_in,
            now,
        }
        .jobs()?;
        if jobs.is_empty() && self.catalog().garbage.is_empty() {
            return Ok(0);
        }
        let mut transaction = self.begin()?;
        let mut done = transaction.free_garbage(quota)?;
        for job in jobs {
            // A sliver of a job would only leave part-filled pages behind.
            if done > 0 && done + job.remaining_bytes.min(quota / 2) > quota {
                break;
            }
            let share = quota.saturating_sub(done).max(1);
            done += job.remaining_bytes.min(share).max(JOB_BYTES);
            transaction.merge_slice(&snapshot, job, share, budget.working)?;
        }
        drop(snapshot);
        transaction.commit()?;
        Ok(done)
    }
}

impl Transaction<'_> {
    fn merge_slice(
        &mut self,
        snapshot: &Snapshot,
        job: Job,
        quota: u64,
        memory: usize,
    ) -> Result<()> {
        let unknown = || StoreError::damaged("a merge names a run or view that is gone");
        let mut output = job.output;
        let mut merge = output.merge.clone().ok_or_else(unknown)?;
        let layout = self.catalog.view(output.view).ok_or_else(unknown)?.layout;
        let inputs: Option<Vec<Run>> = merge
            .inputs
            .iter()
            .map(|id| self.catalog.runs.get(id).cloned())
            .collect();
        let inputs = inputs.ok_or_else(unknown)?;

        let from = merge.next;
        let head = if from > 0 && layout.indexed {
            snapshot.head(&output, layout)?
        } else {
            Vec::new()
        };
        if from == 0 {
            output.id = self.run_ids.take();
        }
        let through = match job.remaining_bytes <= quota + quota / 4 {
            true => Hash::MAX,
            false => {
                from.saturating_add(Hash::MAX / Hash::from(job.input_bytes) * Hash::from(quota))
            }
        };
        merge.next = through.saturating_add(1);
        output.merge = (through < Hash::MAX).then(|| merge.clone());

        let mut builder = RunBuilder::resume(output, layout, from, head);
        let runs: Vec<&Run> = inputs.iter().collect();
        let mut scanner = Scanner::new(snapshot, layout, [&runs, &[]], from..=through, memory);
        let mut slice = Slice::default();
        while scanner.next(&mut slice)? {
            slice.totals.sort_unstable_by_key(|total| total.hash);
            for total in &slice.totals {
                let place = if layout.text {
                    Place::Text(scanner.text(total)?)
                } else {
                    Place::Input(total.offset)
                };
                builder.push(total.hash, total.amount, place)?;
                if let Some(pages) = builder.take_pages() {
                    self.put_pages(&pages)?;
                }
            }
        }
        let (output, pages) = builder.finish();
        self.put_pages(&pages)?;

        for mut input in inputs {
            match (merge.is_roll_up, output.merge.is_none()) {
                (true, finished) => input.rolled_up = finished,
                (false, false) => self.raise_floor(snapshot, &mut input, layout, merge.next)?,
                (false, true) => {
                    self.catalog.runs.remove(&input.id);
                    self.free_pages(input.id, u64::MAX)?;
                    continue;
                }
            }
            self.catalog.runs.insert(input.id, input);
        }
        self.catalog.runs.insert(output.id, output);
        Ok(())
    }

    /// Frees the pages of `run` that hold only hashes below `floor`.
    fn raise_floor(
        &mut self,
        snapshot: &Snapshot,
        run: &mut Run,
        layout: Layout,
        floor: Hash,
    ) -> Result<()> {
        run.floor = floor;
        // Text lies in hash order, so all before that of the next record is dead.
        let mut live_text = None;
        let mut cursor = Cursor::new(snapshot, run, layout);
        let (mut through, step) = (floor, Hash::MAX / Hash::from(run.records.max(1)));
        while layout.text && live_text.is_none() && through < Hash::MAX {
            through = through.saturating_add(step);
            cursor.each_through(through, |record| {
                live_text.get_or_insert(record.offset);
                Ok(())
            })?;
        }
        let live_text = live_text.unwrap_or(run.text_bytes).into();
        for (kind, live) in [
            (Kind::Records, floor),
            (Kind::Filter, floor),
            (Kind::Text, live_text),
        ] {
            self.remove_range(
                Table::Pages,
                &page_key(run.id, kind, 0)[..]..&page_key(run.id, kind, live)[..],
            )?;
        }
        Ok(())
    }

    fn free_garbage(&mut self, quota: u64) -> Result<u64> {
        // Freeing is several times cheaper than merging.
        const DISCOUNT: u64 = 4;
        let mut done = 0;
        while let Some(&run) = self.catalog.garbage.last().filter(|_| done < quota) {
            let most = (quota - done).saturating_mul(DISCOUNT);
            let freed = self.free_pages(run, most)?;
            if freed < most {
                self.catalog.garbage.pop();
            }
            done += freed / DISCOUNT + 1024;
        }
        Ok(done)
    }

    /// Deletes pages of `run` until at least `most` bytes or all are gone, and returns the bytes.
    fn free_pages(&mut self, run: RunId, most: u64) -> Result<u64> {
        let (first, last) = (
            page_key(run, Kind::Records, 0),
            page_key(run, Kind::Head, u128::MAX),
        );
        self.edit(Table::Pages, |rows| {
            let mut pages = rows.extract_if(&first[..]..=&last[..], |_, _| true)?;
            let mut freed = 0;
            while freed < most
                && let Some(page) = pages.next()
            {
                freed += page?.1.value().len() as u64;
            }
            pages.close()?;
            Ok(freed)
        })
    }
}
