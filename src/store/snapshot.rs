//! One committed state of a store. While it lives, no process can reuse the pages that it sees.

use std::ops::ControlFlow;

use redb::{
    ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, ReadableTableMetadata,
};

use super::error::guarded;
use super::page::{Kind, StoredPage, missing_page, page_key};
use super::run::RunId;
use super::tables::{Table, from_json, unseal};
use super::{Catalog, FORMAT_VERSION, Reading, Result, Run, StoreError, ViewId};

pub(super) const VERSION_KEY: &[u8] = b"format";
pub(super) const CATALOG_KEY: &[u8] = b"catalog";

type Rows = ReadOnlyTable<&'static [u8], &'static [u8]>;

pub struct Snapshot {
    transaction: ReadTransaction,
    pages: Rows,
}

impl Snapshot {
    pub(super) fn of(database: &impl ReadableDatabase) -> Result<Snapshot> {
        let transaction = guarded(|| Ok(database.begin_read()?))?;
        // The version comes first: a newer format may have none of the other tables.
        let meta = guarded(|| match transaction.open_table(Table::Meta.definition()) {
            Err(redb::TableError::Storage(error)) => Err(error.into()),
            other => Ok(other.ok()),
        })?;
        let version = get(&meta.ok_or(StoreError::Foreign)?, Table::Meta, VERSION_KEY)?;
        let version = from_json(&version.ok_or(StoreError::Foreign)?)?;
        if version > FORMAT_VERSION {
            return Err(StoreError::Newer(version));
        }
        let pages = guarded(|| Ok(transaction.open_table(Table::Pages.definition())?))?;
        Ok(Snapshot { transaction, pages })
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let row = get(&self.open(Table::Meta)?, Table::Meta, CATALOG_KEY)?;
        let mut catalog: Catalog =
            from_json(&row.ok_or(StoreError::damaged("the catalog is missing"))?)?;
        self.each_row(Table::Runs, |_, payload| {
            let run: Run = from_json(payload)?;
            catalog.runs.insert(run.id, run);
            Ok::<_, StoreError>(())
        })?;
        Ok(catalog)
    }

    /// Everything that the follower has checkpointed.
    pub fn sources(&self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut rows = Vec::new();
        self.each_row(Table::Sources, |key, payload| {
            rows.push((key.to_vec(), payload.to_vec()));
            Ok::<_, StoreError>(())
        })?;
        Ok(rows)
    }

    pub fn reading(&self, generation: u64, view: ViewId) -> Result<Reading> {
        let row = get(
            &self.open(Table::Readings)?,
            Table::Readings,
            &reading_key(generation, view),
        )?;
        row.map_or(Ok(Reading::default()), |payload| from_json(&payload))
    }

    /// The page of `run` that covers `position`.
    pub(super) fn page(&self, run: RunId, kind: Kind, position: u128) -> Result<StoredPage> {
        let (from, to) = (
            page_key(run, kind, position),
            page_key(run, kind, u128::MAX),
        );
        let found = guarded(|| {
            let row = self
                .pages
                .range_owned(&from[..]..=&to[..])?
                .next()
                .transpose()?;
            // Slicing the page can panic too, so it is tried here once.
            Ok(row.map(|(key, value)| (key.value().to_vec(), value.value().len(), value)))
        })?;
        let (key, _, value) = found.ok_or_else(missing_page)?;
        unseal(Table::Pages, &key, value.value())?;
        match key.split_last_chunk() {
            Some((prefix, last)) if *prefix == from[..9] && key[..] >= from[..] => Ok(StoredPage {
                last: u128::from_be_bytes(*last),
                value,
            }),
            _ => Err(missing_page()),
        }
    }

    /// Visits a whole table, and fails if rows have gone missing from it.
    pub(super) fn each_row<E: From<StoreError>>(
        &self,
        table: Table,
        mut visit: impl FnMut(&[u8], &[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut unseen = guarded(|| Ok(self.transaction.open_table(table.definition())?.len()?))?;
        self.rows(table, |key, payload| {
            unseen = unseen.wrapping_sub(1);
            visit(key, payload).map(ControlFlow::Continue)
        })?;
        if unseen != 0 {
            return Err(StoreError::damaged(format!(
                "rows of the table `{}` are missing",
                table.name()
            ))
            .into());
        }
        Ok(())
    }

    pub(super) fn rows<E: From<StoreError>>(
        &self,
        table: Table,
        mut visit: impl FnMut(&[u8], &[u8]) -> std::result::Result<ControlFlow<()>, E>,
    ) -> std::result::Result<(), E> {
        let rows = self.open(table)?;
        let mut range = guarded(|| Ok(rows.iter()?))?;
        let mut previous = None;
        let mut next = || {
            Ok(range
                .next()
                .transpose()?
                .map(|(key, value)| (key.value().to_vec(), value.value().to_vec())))
        };
        while let Some((key, value)) = guarded(&mut next)? {
            // A damaged branch can lead back to rows already seen, for ever.
            if previous.is_some_and(|previous| previous >= key) {
                return Err(StoreError::damaged(format!(
                    "the table `{}` is out of order",
                    table.name()
                ))
                .into());
            }
            if visit(&key, unseal(table, &key, &value)?)?.is_break() {
                break;
            }
            previous = Some(key);
        }
        Ok(())
    }

    fn open(&self, table: Table) -> Result<Rows> {
        guarded(|| Ok(self.transaction.open_table(table.definition())?))
    }
}

pub(super) fn get(
    rows: &impl ReadableTable<&'static [u8], &'static [u8]>,
    table: Table,
    key: &[u8],
) -> Result<Option<Vec<u8>>> {
    let value = guarded(|| Ok(rows.get(key)?.map(|value| value.value().to_vec())))?;
    value
        .map(|value| Ok(unseal(table, key, &value)?.to_vec()))
        .transpose()
}

pub(super) fn reading_key(generation: u64, view: ViewId) -> Vec<u8> {
    [&generation.to_be_bytes()[..], &view.to_be_bytes()].concat()
}
