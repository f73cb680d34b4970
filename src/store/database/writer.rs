//! The tables of an open transaction, to which several threads can write pages at once.
//!
//! redb lends a table to one thread at a time. So pages lie in several tables, the *shards*, and a
//! run's id says which one has its pages.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};

use redb::{Database, Durability, WriteTransaction};

use super::pending_commit::PendingCommit;
use super::snapshot::Snapshot;
use super::tables::Table;
use crate::store::Result;
use crate::store::error::{Guarded, StoreError, guarded};
use crate::store::ids::SHARDS;
use crate::store::runs::Page;

const FLUSH_BYTES: usize = 16 << 20;
/// Bounds what redb remembers of a transaction in a scratch store or a copy.
const UNSEEN_COMMIT_BYTES: usize = 128 << 20;
/// Half of what redb holds back before it writes.
const HELD_BYTES: usize = 500 << 10;

/// How a long transaction passes pages on as they come.
pub enum Drain<'a> {
    /// Commits along the way, in a copy that nobody sees before its last commit.
    Commit,
    /// Between those, a scratch store commits in memory. A commit makes redb's checksums, for which it reads back
    /// and writes again each page that it no longer holds.
    CommitInMemory,
    /// Starts writing them to the disk, which leaves little for the commit's sync to wait for.
    Flush(&'a File),
}

enum Stage {
    /// redb's transaction begins with the first edit, so that the commit before can land meanwhile.
    Unbegun,
    Open(Box<Guarded<WriteTransaction>>),
    Ended,
}

pub struct TableWriter<'a> {
    database: &'a Database,
    pub pending_commit: &'a PendingCommit,
    stage: RwLock<Stage>,
    shards: [Mutex<()>; SHARDS],
    drain: Drain<'a>,
    written_bytes: AtomicUsize,
}

impl<'a> TableWriter<'a> {
    pub fn new(
        database: &'a Database,
        pending_commit: &'a PendingCommit,
        drain: Drain<'a>,
    ) -> Self {
        TableWriter {
            database,
            pending_commit,
            stage: RwLock::new(Stage::Unbegun),
            shards: Default::default(),
            drain,
            written_bytes: AtomicUsize::new(0),
        }
    }

    /// The state that this transaction changes.
    pub fn base(&self) -> Result<Snapshot> {
        self.pending_commit.wait()?;
        Snapshot::of(self.database)
    }

    /// The pages are those of one run.
    pub fn put_pages(&self, pages: &[Page]) -> Result<()> {
        let Some(first) = pages.first() else {
            return Ok(());
        };
        self.edit(Table::of_run(first.run()), |rows| {
            pages
                .iter()
                .try_for_each(|page| rows.insert(&page.key[..], &page.value[..]).map(drop))
        })?;
        self.drain(pages.iter().map(|page| page.value.len()).sum())
    }

    /// Only tables of pages may be edited by two threads at once.
    pub fn edit<T>(
        &self,
        table: Table,
        change: impl FnOnce(&mut redb::Table<&'static [u8], &'static [u8]>) -> redb::Result<T>,
    ) -> Result<T> {
        let _turn = match table {
            Table::Pages(shard) => Some(self.shards[shard].lock()),
            _ => None,
        };
        self.with(|inner| Ok(change(&mut inner.open_table(table.definition())?)?))
    }

    pub fn with<T>(
        &self,
        call: impl FnOnce(&WriteTransaction) -> Result<T, redb::Error>,
    ) -> Result<T> {
        loop {
            match &*self.stage.read().unwrap_or_else(PoisonError::into_inner) {
                Stage::Open(inner) => return guarded(|| call(inner)),
                Stage::Ended => return Err(StoreError::aftermath()),
                Stage::Unbegun => {}
            }
            let mut stage = self.stage.write().unwrap_or_else(PoisonError::into_inner);
            if matches!(*stage, Stage::Unbegun) {
                *stage = Stage::Open(Box::new(self.take(&mut stage)?));
            }
        }
    }

    pub fn drain(&self, added: usize) -> Result<()> {
        let before = self.written_bytes.fetch_add(added, Relaxed);
        let is_due = |every: usize| before % every + added >= every;
        match self.drain {
            Drain::Commit | Drain::CommitInMemory if is_due(UNSEEN_COMMIT_BYTES) => {
                self.commit_so_far(Durability::Immediate)?;
            }
            Drain::CommitInMemory if is_due(HELD_BYTES) => self.commit_so_far(Durability::None)?,
            // SAFETY: the descriptor is open, and no memory is passed. It is only a hint, and the
            // commit's sync reports any failure.
            Drain::Flush(file) if is_due(FLUSH_BYTES) => unsafe {
                libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE);
            },
            _ => {}
        }
        Ok(())
    }

    fn commit_so_far(&self, durability: Durability) -> Result<()> {
        let mut stage = self.stage.write().unwrap_or_else(PoisonError::into_inner);
        let mut inner = self.take(&mut stage)?;
        guarded(|| Ok(inner.set_durability(durability)?))?;
        guarded(|| Ok(inner.into_inner().commit()?))?;
        *stage = Stage::Unbegun;
        Ok(())
    }

    /// Starts the commit. Nothing can be written afterwards.
    pub fn end(&self) -> Result<()> {
        let mut stage = self.stage.write().unwrap_or_else(PoisonError::into_inner);
        self.pending_commit.start(self.take(&mut stage)?)
    }

    fn take(&self, stage: &mut Stage) -> Result<Guarded<WriteTransaction>> {
        match std::mem::replace(stage, Stage::Ended) {
            Stage::Open(inner) => Ok(*inner),
            Stage::Ended => Err(StoreError::aftermath()),
            Stage::Unbegun => {
                self.pending_commit.wait()?;
                let mut inner = guarded(|| Ok(self.database.begin_write()?))?;
                // Without this, recovery after a crash would walk the whole file.
                inner.set_quick_repair(matches!(self.drain, Drain::Flush(_)));
                Ok(Guarded::new(inner))
            }
        }
    }
}
