//! Copies one committed state into a new store.

use std::path::Path;

use super::lock::WriterLock;
use super::tables::Table;
use super::{Result, Role, Snapshot, Store, StoreError, create_dir, exists};

impl Snapshot {
    /// Makes `dir` a store with what this snapshot sees. It appears whole or not at all.
    pub fn back_up(&self, dir: &Path) -> Result<()> {
        create_dir(dir)?;
        let _lock = WriterLock::take(dir, Role::Command)?;
        if exists(dir) {
            return Err(StoreError::Exists);
        }
        Store::create(dir, |copy| {
            let mut transaction = copy.begin()?;
            transaction.catalog = self.catalog()?;
            transaction.run_ids = super::RunIds::starting_at(transaction.catalog.next_run);
            for table in Table::ALL {
                self.each_row(table, |key, payload| {
                    transaction.put(table, key, payload.to_vec())
                })?;
            }
            transaction.commit()
        })
    }
}
