//! Merges runs and frees dead ones, a bounded amount of work in each transaction.
//!
//! A merge moves up the hashes a *stride* at a time. After each, its output answers for the hashes
//! below that point and its inputs for those above. So queries stay exact, a crash loses one stride
//! at most, and the pages that were read are free for the next stride to write. A long stride is
//! split among the threads by hash, and short ones run side by side.

use std::ops::RangeInclusive;
use std::thread;

use super::plan::{MergeJob, MergePlan};
use super::rewrite::rewrite_part;
use crate::budget::{Budget, release_small_blocks};
use crate::hash::Hash;
use crate::store::Result;
use crate::store::database::{Snapshot, Transaction};
use crate::store::error::StoreError;
use crate::store::runs::{Digest, HEAD_LEN, Kind, Page, Run, RunSet, Scanner, hash_ranges};
use crate::store::span::Window;
use crate::store::view::Content;
use crate::threads::spawn;

/// What handling a run costs beside its bytes, so that a transaction has a bounded number of them.
const RUN_COST: u64 = 2 << 10;
/// Freeing is this many times cheaper than merging.
const FREEING_DISCOUNT: u64 = 4;
/// A shorter part would leave too many of its pages half empty.
const SHORTEST_PART: u64 = 2 << 20;
/// What a thread needs beside its scan: pages on their way, a head, and the compressor.
const THREAD_BYTES: usize = 3 << 20;

/// Does about `quota` bytes of `plan`, and returns how many.
pub fn carry_out(
    plan: MergePlan,
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    quota: u64,
    budget: &Budget,
) -> Result<u64> {
    let mut done = 0;
    for run in &plan.dead {
        if done >= quota {
            return Ok(done);
        }
        let most = (quota - done).saturating_mul(FREEING_DISCOUNT);
        done += (transaction.free_run(run, most)? + RUN_COST) / FREEING_DISCOUNT;
    }
    let mut strides = Vec::new();
    for job in plan.jobs {
        // A sliver of a job would only leave part-filled pages behind.
        if done > 0 && done + job.remaining_bytes().min(quota / 2) > quota {
            break;
        }
        let share = quota.saturating_sub(done).max(1);
        let bytes = job.remaining_bytes().min(share);
        done += bytes + RUN_COST * job.inputs.len() as u64;
        let parts = ((bytes / SHORTEST_PART) as usize).clamp(1, budget.threads);
        strides.push(Stride::new(job, share, parts, snapshot, transaction)?);
    }
    if done >= SHORTEST_PART {
        release_small_blocks();
    }
    take_strides(&strides, transaction, budget).map(|()| done)
}

enum Merged {
    Pages(Vec<Page>),
    /// The end of a part of the stride with this index.
    Part(usize, Box<Digest>, Vec<Page>),
}

/// Threads merge the parts, and the caller's writes what they make.
fn take_strides(strides: &[Stride], transaction: &mut Transaction, budget: &Budget) -> Result<()> {
    let (queue, parts) = crossbeam_channel::unbounded();
    for (index, stride) in strides.iter().enumerate() {
        let ranges = hash_ranges(stride.hashes.clone(), stride.parts);
        ranges.for_each(|hashes| drop(queue.send((index, hashes))));
    }
    let memory_needed =
        |stride: &Stride| Scanner::memory_needed(std::slice::from_ref(&stride.inputs));
    let per_thread = strides.iter().map(memory_needed).max().unwrap_or(0) + THREAD_BYTES;
    // The rest is for what counting keeps between its commits.
    let working = budget.working / 4 * 3;
    let threads = (working / per_thread).clamp(1, budget.threads);
    let memory = (working / threads).saturating_sub(THREAD_BYTES);
    let (outbox, inbox) = crossbeam_channel::bounded(2 * threads);
    thread::scope(|scope| {
        for outbox in std::iter::repeat_n(outbox, threads.min(parts.len())) {
            let parts = &parts;
            spawn(scope, "merge", move || {
                let send = |merged| outbox.send(Ok(merged)).map_err(|_| StoreError::aftermath());
                let merged = parts.try_iter().try_for_each(|(index, hashes)| {
                    let Stride { inputs, output, .. } = &strides[index];
                    let emit = |pages| send(Merged::Pages(pages));
                    let builder = rewrite_part(inputs, output, hashes, memory, |_| Ok(true), emit)?;
                    let (digest, pages) = builder.finish_part()?;
                    send(Merged::Part(index, Box::new(digest), pages))
                });
                // If nobody listens, the writer has an error of its own to report.
                merged.map_err(|error| outbox.send(Err(error))).ok();
            })?;
        }
        let mut open = std::collections::BTreeMap::new();
        inbox.into_iter().try_for_each(|merged| match merged? {
            Merged::Pages(pages) => transaction.put_pages(&pages),
            Merged::Part(index, mut digest, pages) => {
                transaction.put_pages(&pages)?;
                let mut parts_done = 1;
                if let Some((earlier, parts)) = open.remove(&index) {
                    digest.absorb(earlier)?;
                    parts_done += parts;
                }
                if parts_done == strides[index].parts {
                    return strides[index].finish(*digest, transaction);
                }
                open.insert(index, (*digest, parts_done));
                Ok(())
            }
        })
    })
}

/// What one transaction does of a merge.
struct Stride<'a> {
    inputs: RunSet<'a>,
    /// As the stride before left it, if there was one.
    output: Run,
    hashes: RangeInclusive<Hash>,
    parts: usize,
}

impl<'a> Stride<'a> {
    fn new(
        job: MergeJob,
        quota: u64,
        parts: usize,
        snapshot: &'a Snapshot,
        transaction: &Transaction,
    ) -> Result<Stride<'a>> {
        let from = job.output.ceiling.map_or(0, |ceiling| ceiling + 1);
        let width = Hash::MAX / Hash::from(job.input_bytes().max(1));
        let through = match job.remaining_bytes() <= quota.saturating_add(quota / 4) {
            true => Hash::MAX,
            false => from.saturating_add(width.saturating_mul(quota.into())),
        };
        let MergeJob {
            mut output, inputs, ..
        } = job;
        if from == 0 {
            output.id = transaction.run_ids.take();
            output.inputs = inputs.iter().map(Run::key).collect();
        }
        let view = transaction.catalog.view(output.view);
        let view = view.ok_or(StoreError::Internal("a merge has no view".into()))?;
        Ok(Stride {
            inputs: RunSet::of(snapshot, view, inputs),
            output,
            hashes: from..=through,
            parts,
        })
    }

    fn finish(&self, mut digest: Digest, transaction: &mut Transaction) -> Result<()> {
        if self.output.ceiling.is_some() {
            digest.absorb(self.digest_so_far()?)?;
        }
        let next = self.hashes.end().checked_add(1);
        if next.is_some() {
            digest.run.ceiling = Some(*self.hashes.end());
            digest.run.inputs.clone_from(&self.output.inputs);
        }
        let (output, pages) = digest.close();
        transaction.put_pages(&pages)?;
        transaction.put_run(&output)?;
        if next.is_none() && output.records == 0 {
            transaction.remove_run(&output)?;
        }
        self.inputs.runs.iter().try_for_each(|input| match next {
            Some(floor) => self.raise_floor(input, floor, transaction),
            None => transaction.remove_run(input),
        })
    }

    fn digest_so_far(&self) -> Result<Digest> {
        let all = self.unwindowed();
        let output = &self.output;
        let mut digest = Digest::new(output, all.layout);
        digest.add_steps(&all.timeline_of(output)?)?;
        digest.run = output.clone();
        if all.layout.indexed {
            let head = |by_sum| all.head(output, by_sum, HEAD_LEN, 0..=Hash::MAX);
            digest.head = head(all.layout.sums)?;
            digest.lines_head = all.layout.lines_head.then(|| head(false)).transpose()?;
        }
        Ok(digest)
    }

    /// Frees the pages of `input` that hold only hashes below `floor`.
    fn raise_floor(&self, input: &Run, floor: Hash, transaction: &mut Transaction) -> Result<()> {
        let held = input.page_bytes_left();
        let mut input = Run {
            floor: floor.max(input.floor),
            ..input.clone()
        };
        // Text lies in hash order, so all before that of the next record is dead.
        let mut live_text = None;
        let mut cursor = self.unwindowed().cursor(&input);
        let mut through = floor;
        let step = Hash::MAX / Hash::from(input.records.max(1));
        while self.inputs.layout.text && live_text.is_none() && through < Hash::MAX {
            through = through.saturating_add(step);
            cursor.each_through(through, |record, _| {
                live_text.get_or_insert(record.offset.into());
                Ok(())
            })?;
        }
        let freed = transaction.free_pages(input.id, Kind::Records, floor)?
            + transaction.free_pages(input.id, Kind::Filter, floor)?
            + transaction.free_pages(input.id, Kind::Text, live_text.unwrap_or(u128::MAX))?;
        // One key may have most of the values, so the hashes that are left say little of the bytes.
        if self.inputs.content == Content::Values {
            input.set_page_bytes_left(held.saturating_sub(freed));
        }
        transaction.put_run(&input)
    }

    /// Reads runs with what is past its time, too.
    fn unwindowed(&self) -> RunSet<'a> {
        self.inputs.emptied(Window::ALL).unfiltered()
    }
}
