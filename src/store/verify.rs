//! Checks everything that a store holds against everything else that it says.

use super::cursor::Cursor;
use super::tables::Table;
use super::{
    Amount, Catalog, Lookup, Result, Run, Snapshot, StoreError, Tallies, TextReader, View, Window,
};
use crate::hash::{Hash, Hasher, KeyBatch};

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(StoreError::Damaged(otherwise()))
    }
}

impl Snapshot {
    /// Returns the number of records checked.
    pub fn verify(&self, catalog: &Catalog) -> Result<u64> {
        for table in Table::ALL {
            self.each_row(table, |_, _| Ok::<_, StoreError>(()))?;
        }
        for view in &catalog.views {
            verify_tallies(catalog, view)?;
        }
        let hasher = catalog.hasher();
        let mut records = 0;
        for run in catalog.runs.values() {
            let view = catalog.view(run.view);
            let view = view
                .ok_or_else(|| StoreError::damaged(format!("run {} belongs to no view", run.id)))?;
            records += self.verify_run(run, view, &hasher)?;
        }
        Ok(records)
    }

    fn verify_run(&self, run: &Run, view: &View, hasher: &Hasher) -> Result<u64> {
        let fault = |what: &str| format!("run {} of the view `{}`: {what}", run.id, view.name);
        let head = self.head(run, view.layout)?;
        let mut head = head.iter();
        let mut lookup = Lookup::new(self, run, view.layout);
        let (mut texts, mut buffer) = (TextReader::new(self), Vec::new());
        let (mut keys, mut stored, mut computed) = (KeyBatch::default(), Vec::new(), Vec::new());
        let mut rehash = |keys: &mut KeyBatch, stored: &mut Vec<Hash>| {
            hasher.hash_all(keys, &mut computed);
            let agree = computed == *stored;
            keys.clear();
            stored.clear();
            ensure(agree, || fault("a key does not have its hash"))
        };
        let (mut records, mut total, mut previous) = (0, Amount::default(), None);
        Cursor::new(self, run, view.layout).each_through(Hash::MAX, |record| {
            ensure(previous.replace(record.hash) < Some(record.hash), || {
                fault("records are out of order")
            })?;
            ensure(lookup.passes_filter(record.hash)?, || {
                fault("the Bloom filter lacks a key")
            })?;
            if run
                .cut
                .is_none_or(|cut| record.amount.measure(view.layout.sums) > cut)
            {
                ensure(head.next() == Some(&record), || {
                    fault("the head lacks a key")
                })?;
            }
            records += 1;
            total.add(record.amount)?;
            keys.push(texts.read(run.id, record.offset, record.len, &mut buffer)?);
            stored.push(record.hash);
            if keys.bytes() > 1 << 20 {
                rehash(&mut keys, &mut stored)
            } else {
                Ok(())
            }
        })?;
        rehash(&mut keys, &mut stored)?;
        ensure(head.next().is_none(), || {
            fault("the head has a key that the run lacks")
        })?;
        let is_whole = run.floor == 0;
        ensure(
            !is_whole || (records, total) == (run.records, run.total),
            || fault("the records miss their total"),
        )?;
        Ok(records)
    }
}

fn verify_tallies(catalog: &Catalog, view: &View) -> Result<()> {
    let Tallies {
        read,
        counted,
        filtered,
        blank,
        rejected,
        ..
    } = view.tallies;
    let fault = |what: &str| format!("the view `{}`: {what}", view.name);
    ensure(read == counted + filtered + blank + rejected, || {
        fault("the tallies do not add up")
    })?;
    let held = catalog.lines_held(view.id)?;
    let has_dropped = view.widen(Window::ALL) != Window::ALL;
    ensure(held == counted || has_dropped && held < counted, || {
        fault("the runs do not hold the lines counted")
    })
}
