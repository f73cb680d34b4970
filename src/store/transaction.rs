//! One atomic change: runs, tallies and read offsets land together or not at all.

use std::fs::File;
use std::ops::RangeBounds;
use std::os::fd::AsRawFd;

use redb::{Database, WriteTransaction};

use super::error::{Guarded, guarded};
use super::snapshot::{CATALOG_KEY, VERSION_KEY, get, reading_key};
use super::tables::{Table, from_json, seal, to_json};
use super::{Catalog, FORMAT_VERSION, Page, Reading, Result, RunIds, ViewId};

/// Fewer bytes than redb's cache holds.
const SCRATCH_DRAIN_BYTES: usize = 768 << 10;
const LASTING_DRAIN_BYTES: usize = 16 << 20;

/// How a long transaction passes pages on as they come. Left for the commit, that work would be
/// done while every reduce thread waits.
pub(super) enum Drain<'a> {
    /// Commits them while they are still cached, since redb reads each page again to checksum it.
    /// Nobody sees a scratch store before its last commit.
    Scratch(&'a Database),
    /// Starts writing them to the disk, which leaves little for the commit's sync to wait for.
    Lasting(&'a File),
}

pub struct Transaction<'a> {
    inner: Guarded<WriteTransaction>,
    drain: Drain<'a>,
    undrained_bytes: usize,
    /// Change it freely: the commit stores what differs from `committed`.
    pub catalog: Catalog,
    committed: &'a mut Catalog,
    pub run_ids: RunIds,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(
        inner: WriteTransaction,
        drain: Drain<'a>,
        committed: &'a mut Catalog,
    ) -> Transaction<'a> {
        let run_ids = RunIds::starting_at(committed.next_run);
        Transaction {
            inner: Guarded::new(inner),
            drain,
            undrained_bytes: 0,
            catalog: committed.clone(),
            committed,
            run_ids,
        }
    }

    pub fn put_pages(&mut self, pages: &[Page]) -> Result<()> {
        self.edit(Table::Pages, |rows| {
            pages
                .iter()
                .try_for_each(|page| rows.insert(&page.key[..], &page.value[..]).map(drop))
        })?;
        self.undrained_bytes += pages.iter().map(|page| page.value.len()).sum::<usize>();
        match self.drain {
            Drain::Scratch(database) if self.undrained_bytes >= SCRATCH_DRAIN_BYTES => {
                self.inner.renew(|inner| {
                    inner.commit()?;
                    Ok(database.begin_write()?)
                })?;
            }
            Drain::Lasting(file) if self.undrained_bytes >= LASTING_DRAIN_BYTES => {
                // SAFETY: the descriptor is open, and no memory is passed. It is only a hint, and
                // the commit's sync reports any failure.
                unsafe {
                    libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
                };
            }
            _ => return Ok(()),
        }
        self.undrained_bytes = 0;
        Ok(())
    }

    /// Applies a follower's checkpoint.
    pub fn put_sources(&mut self, changes: Vec<(Vec<u8>, Option<Vec<u8>>)>) -> Result<()> {
        self.edit(Table::Sources, |rows| {
            changes
                .into_iter()
                .try_for_each(|(key, payload)| match payload {
                    Some(payload) => rows.insert(&key[..], &seal(&key, payload)[..]).map(drop),
                    None => rows.remove(&key[..]).map(drop),
                })
        })
    }

    pub fn edit_reading(
        &mut self,
        generation: u64,
        view: ViewId,
        change: impl FnOnce(&mut Reading),
    ) -> Result<()> {
        let key = reading_key(generation, view);
        let mut reading = self
            .get(Table::Readings, &key)?
            .map_or(Ok(Reading::default()), |row| from_json(&row))?;
        change(&mut reading);
        self.put(Table::Readings, &key, to_json(&reading))
    }

    pub fn forget_generation(&mut self, generation: u64) -> Result<()> {
        let (first, last) = (
            reading_key(generation, 0),
            reading_key(generation, ViewId::MAX),
        );
        self.remove_range(Table::Readings, &first[..]..=&last[..])
    }

    /// Removes a view with its tallies and rejected lines. Later tidying frees its pages.
    pub fn drop_view(&mut self, view: ViewId) -> Result<()> {
        self.catalog.views.retain(|held| held.id != view);
        self.catalog.drop_runs(|run| run.view == view);
        self.edit(Table::Readings, |rows| {
            rows.retain(|key, _| !key.ends_with(&view.to_be_bytes()))
        })?;
        self.drop_rejects_of(view)
    }

    /// After an error the change may or may not have landed: reopen the store, never retry.
    pub fn commit(mut self) -> Result<()> {
        self.catalog.next_run = self.run_ids.take();
        let (old, new) = (&self.committed.runs, &self.catalog.runs);
        self.edit(Table::Runs, |rows| {
            for id in old.keys().filter(|id| !new.contains_key(id)) {
                rows.remove(&id.to_be_bytes()[..])?;
            }
            for (id, run) in new.iter().filter(|(id, run)| old.get(id) != Some(run)) {
                let key = id.to_be_bytes();
                rows.insert(&key[..], &seal(&key, to_json(run))[..])?;
            }
            Ok(())
        })?;
        self.put(Table::Meta, CATALOG_KEY, to_json(&self.catalog))?;
        guarded(|| Ok(self.inner.into_inner().commit()?))?;
        *self.committed = self.catalog;
        Ok(())
    }

    pub(super) fn initialise(&mut self) -> Result<()> {
        for table in Table::ALL {
            self.edit(table, |_| Ok(()))?;
        }
        self.put(Table::Meta, VERSION_KEY, to_json(&FORMAT_VERSION))
    }

    pub(super) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        get(
            &guarded(|| Ok(self.inner.open_table(table.definition())?))?,
            table,
            key,
        )
    }

    pub(super) fn put(&mut self, table: Table, key: &[u8], payload: Vec<u8>) -> Result<()> {
        self.edit(table, |rows| {
            rows.insert(key, &seal(key, payload)[..]).map(drop)
        })
    }

    pub(super) fn remove_range<'k>(
        &mut self,
        table: Table,
        keys: impl RangeBounds<&'k [u8]>,
    ) -> Result<()> {
        let bounds = (keys.start_bound().cloned(), keys.end_bound().cloned());
        self.edit(table, |rows| rows.retain_in(bounds, |_, _| false))
    }

    pub(super) fn edit<T>(
        &self,
        table: Table,
        change: impl FnOnce(&mut redb::Table<&'static [u8], &'static [u8]>) -> redb::Result<T>,
    ) -> Result<T> {
        guarded(|| Ok(change(&mut self.inner.open_table(table.definition())?)?))
    }
}
