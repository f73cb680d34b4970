//! One atomic change: runs, tallies and read offsets land together or not at all.

use std::ops::RangeBounds;
use std::sync::Arc;

use super::catalog::{Catalog, FORMAT_VERSION};
use super::snapshot::{Snapshot, get};
use super::tables::{CATALOG_KEY, Table, VERSION_KEY, seal, to_json, unseal};
use super::writer::TableWriter;
use crate::store::Result;
use crate::store::ids::{RunId, RunIds, ViewId};
use crate::store::runs::{Kind, Page, Run, page, page_key};
use crate::store::span::Window;

/// What a writer knows of its last commit.
pub struct Committed {
    pub catalog: Catalog,
    /// No merge is due among the runs that end by this time, so planning can pass them over.
    pub settled_until: i64,
}

impl Committed {
    pub fn new(catalog: Catalog) -> Committed {
        Committed {
            catalog,
            settled_until: Window::ALL.since,
        }
    }
}

pub struct Transaction<'a> {
    pub(in crate::store) tables: Arc<TableWriter<'a>>,
    /// Change it freely: the commit stores it.
    pub catalog: Catalog,
    pub(in crate::store) committed: &'a mut Committed,
    pub run_ids: RunIds,
    /// How much of the rejected lines it has trimmed away.
    pub(in crate::store) freed_reject_bytes: u64,
}

impl<'a> Transaction<'a> {
    pub fn new(tables: TableWriter<'a>, committed: &'a mut Committed) -> Transaction<'a> {
        Transaction {
            tables: Arc::new(tables),
            catalog: committed.catalog.clone(),
            run_ids: RunIds::starting_at(committed.catalog.next_run),
            freed_reject_bytes: 0,
            committed,
        }
    }

    /// For threads that write pages side by side.
    pub fn tables(&self) -> Arc<TableWriter<'a>> {
        Arc::clone(&self.tables)
    }

    /// The store as it was before this transaction.
    pub fn base(&self) -> Result<Snapshot> {
        self.tables.base()
    }

    /// The pages are those of one run.
    pub fn put_pages(&mut self, pages: &[Page]) -> Result<()> {
        self.tables.put_pages(pages)
    }

    /// Adds the row of a run, or replaces it.
    pub fn put_run(&mut self, run: &Run) -> Result<()> {
        let settled = &mut self.committed.settled_until;
        *settled = run.extent.since.min(*settled);
        self.catalog.run_bytes += run.held_bytes();
        self.swap_run(run, Some(run.encode()))
    }

    /// Deletes the row and all pages of a run.
    pub fn remove_run(&mut self, run: &Run) -> Result<()> {
        self.free_run(run, u64::MAX).map(drop)
    }

    /// Deletes pages of `run` until at least `most` bytes are gone, and its row with the last of
    /// them. Returns the bytes.
    pub fn free_run(&mut self, run: &Run, most: u64) -> Result<u64> {
        let [first, last] = page::keys_of(run.id);
        let freed = self.tables.edit(Table::of_run(run.id), |rows| {
            let mut pages = rows.extract_if(&first[..]..=&last[..], |_, _| true)?;
            let mut freed = 0;
            while freed < most
                && let Some(page) = pages.next()
            {
                freed += page?.1.value().len() as u64;
            }
            pages.close()?;
            Ok(freed)
        })?;
        if freed < most {
            self.swap_run(run, None)?;
        }
        Ok(freed)
    }

    /// Deletes the pages of one kind that end before `position`, and returns the space that they took.
    pub fn free_pages(&mut self, run: RunId, kind: Kind, position: u128) -> Result<u64> {
        let [first, end] = [0, position].map(|position| page_key(run, kind, position));
        let mut freed = 0;
        self.tables.edit(Table::of_run(run), |rows| {
            rows.retain_in(&first[..]..&end[..], |_, value| {
                freed += page::disk_bytes(value);
                false
            })
        })?;
        Ok(freed)
    }

    fn swap_run(&mut self, run: &Run, payload: Option<Vec<u8>>) -> Result<()> {
        let key = &run.key().to_bytes()[..];
        let old = self.tables.edit(Table::Runs, |rows| {
            let old = match payload {
                Some(payload) => rows.insert(key, &seal(key, payload)[..])?,
                None => rows.remove(key)?,
            };
            Ok(old.map(|old| old.value().to_vec()))
        })?;
        if let Some(old) = old {
            let held = Run::decode(unseal(Table::Runs, key, &old)?)?.held_bytes();
            self.catalog.run_bytes = self.catalog.run_bytes.saturating_sub(held);
        }
        Ok(())
    }

    /// Applies a follower's checkpoint.
    pub fn put_sources(&mut self, changes: Vec<(Vec<u8>, Option<Vec<u8>>)>) -> Result<()> {
        self.tables.edit(Table::Sources, |rows| {
            changes
                .into_iter()
                .try_for_each(|(key, payload)| match payload {
                    Some(payload) => rows.insert(&key[..], &seal(&key, payload)[..]).map(drop),
                    None => rows.remove(&key[..]).map(drop),
                })
        })
    }

    /// Removes a view with its tallies and rejected lines. Later tidying frees its runs.
    pub fn drop_view(&mut self, view: ViewId) -> Result<()> {
        self.catalog.views.retain(|held| held.id != view);
        self.drop_readings_of(view)?;
        self.drop_rejects_of(view)
    }

    /// After an error the change may or may not have landed: reopen the store, never retry.
    pub fn commit(self) -> Result<()> {
        let pending_commit = self.tables.pending_commit;
        self.start_commit()?;
        pending_commit.wait()
    }

    /// Commits while the caller goes on. A failure is told by the store's next call that waits.
    pub fn start_commit(mut self) -> Result<()> {
        self.catalog.next_run = self.run_ids.take();
        self.put(Table::Meta, CATALOG_KEY, to_json(&self.catalog))?;
        self.tables.end()?;
        let [old, new] = [&self.committed.catalog, &self.catalog].map(|catalog| {
            (catalog.views.iter()).map(|view| (view.id, view.is_trimming, &view.horizons))
        });
        if old.ne(new) {
            self.committed.settled_until = Window::ALL.since;
        }
        self.committed.catalog = self.catalog;
        Ok(())
    }

    /// Leaves the tables of the current format, and no others.
    pub fn initialise(&mut self) -> Result<()> {
        for table in Table::ALL {
            self.tables.edit(table, |_| Ok(()))?;
        }
        (self.tables).with(|inner| Ok(inner.delete_table(Table::Format1Runs.definition())?))?;
        self.put(Table::Meta, VERSION_KEY, to_json(&FORMAT_VERSION))
    }

    pub fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.tables.edit(table, |rows| Ok(get(rows, table, key)))?
    }

    pub fn put(&mut self, table: Table, key: &[u8], payload: Vec<u8>) -> Result<()> {
        let value = seal(key, payload);
        self.tables
            .edit(table, |rows| rows.insert(key, &value[..]).map(drop))?;
        self.tables.drain(value.len())
    }

    pub fn remove_range<'k>(
        &mut self,
        table: Table,
        keys: impl RangeBounds<&'k [u8]>,
    ) -> Result<()> {
        let bounds = (keys.start_bound().cloned(), keys.end_bound().cloned());
        self.tables
            .edit(table, |rows| rows.retain_in(bounds, |_, _| false))
    }
}
