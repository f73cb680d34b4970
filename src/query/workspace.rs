//! The memory, threads and directory that a query may use.

use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::thread;

use anyhow::Result;

use super::sorter::Sorter;
use crate::budget::Budget;
use crate::hash::Hash;
use crate::store::{StoreError, hash_ranges};
use crate::threads::{join, spawn};

#[derive(Clone, Debug)]
pub struct Workspace {
    pub budget: Budget,
    pub tmp_dir: PathBuf,
    /// Fewer records than this are not worth another thread.
    pub records_per_thread: u64,
}

impl Workspace {
    pub fn new(budget: Budget, tmp_dir: PathBuf) -> Workspace {
        Workspace {
            budget,
            tmp_dir,
            records_per_thread: 10_000,
        }
    }

    pub fn with_budget(&self, budget: Budget) -> Workspace {
        Workspace {
            budget,
            ..self.clone()
        }
    }

    /// What is left while a scratch store is open too.
    pub fn beside_second_store(&self) -> Workspace {
        self.with_budget(self.budget.beside_second_store())
    }

    /// It has the half of a thread's memory that a scan leaves.
    pub(super) fn sorter(&self, limit: usize) -> Sorter<'_> {
        Sorter::new(limit, self.budget.per_thread() / 2, &self.tmp_dir)
    }

    /// Runs `work` on an equal part of `hashes` in each thread, and tells it its memory. A thread reads
    /// no page twice if that is what is `needed`. Between them they take half of the memory.
    pub(super) fn scan<S: Send>(
        &self,
        hashes: RangeInclusive<Hash>,
        records: u64,
        needed: usize,
        work: impl Fn(RangeInclusive<Hash>, usize) -> Result<S> + Sync,
    ) -> Result<Vec<S>> {
        let memory = self.budget.working / 2;
        let threads = self.threads_for(records).min(most_scans(memory, needed));
        let parts = split(hashes, threads);
        let share = memory / parts.len();
        in_parallel(parts, |part| work(part, share))
    }

    pub(super) fn threads_for(&self, records: u64) -> usize {
        let useful = (records / self.records_per_thread) as usize + 1;
        self.budget.threads.min(useful)
    }
}

/// How many scans `memory` serves, where each has `needed` to hold a page of every run.
pub(super) fn most_scans(memory: usize, needed: usize) -> usize {
    (memory / needed).max(2)
}

/// A single hash stays whole.
pub(super) fn split(hashes: RangeInclusive<Hash>, parts: usize) -> Vec<RangeInclusive<Hash>> {
    match hashes.start() == hashes.end() {
        true => vec![hashes],
        false => hash_ranges(hashes, parts).collect(),
    }
}

/// Runs `work` on each part in a thread. A single part is not worth one.
pub(super) fn in_parallel<P: Send, S: Send>(
    parts: impl IntoIterator<Item = P>,
    work: impl Fn(P) -> Result<S> + Sync,
) -> Result<Vec<S>> {
    let parts = Vec::from_iter(parts);
    if parts.len() < 2 {
        return parts.into_iter().map(work).collect();
    }
    thread::scope(|scope| {
        let threads = (parts.into_iter()).map(|part| spawn(scope, "scan", || work(part)));
        let threads = threads.collect::<io::Result<Vec<_>>>();
        let threads = threads.map_err(StoreError::from)?;
        let results: Vec<_> = threads.into_iter().map(join).collect();
        results.into_iter().collect()
    })
}
