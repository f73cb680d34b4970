//! Adds up the keys of a view that pass a filter, as its runs are written. Their text is at hand then, and
//! a frequent key is tested once a batch. Afterwards it would take a scan of all keys.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use crate::expr::KeyFilter;
use crate::store::{Amount, KeyAt, Result, StoreError, TableId, ViewId};

/// Of views whose runs keep text.
#[derive(Default)]
pub struct Subtotals(HashMap<ViewId, (KeyFilter, Mutex<Amount>)>);

impl Subtotals {
    pub fn keep(&mut self, view: ViewId, filter: KeyFilter) {
        self.0.insert(view, (filter, Mutex::default()));
    }

    pub fn of(&self, view: ViewId) -> Result<Amount> {
        let unkept = || StoreError::Internal("a view has no subtotal".into());
        let (_, total) = self.0.get(&view).ok_or_else(unkept)?;
        Ok(*total.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// `None` for a run that adds to no subtotal.
    pub(super) fn start(&self, view: ViewId, table: TableId) -> Option<Summing<'_>> {
        let kept = self.0.get(&view).filter(|_| table == TableId::KEYS);
        kept.map(|(filter, total)| Summing {
            filter: filter.clone(),
            passed: Amount::default(),
            total,
        })
    }
}

/// What one run adds to a subtotal.
pub(super) struct Summing<'a> {
    filter: KeyFilter,
    passed: Amount,
    total: &'a Mutex<Amount>,
}

impl Summing<'_> {
    pub fn add(&mut self, key: KeyAt, amount: Amount) -> Result<()> {
        let KeyAt::Text(key) = key else {
            return Err(StoreError::Internal(
                "a subtotal needs the keys' text".into(),
            ));
        };
        match self.filter.passes(key) {
            true => self.passed.add(amount),
            false => Ok(()),
        }
    }

    pub fn end(self) -> Result<()> {
        let mut total = self.total.lock().unwrap_or_else(PoisonError::into_inner);
        total.add(self.passed)
    }
}
