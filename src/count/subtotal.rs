//! Adds up the keys of a view that pass a filter, as its runs are written. Their text is at hand then, and
//! a frequent key is tested once a batch. Afterwards it would take a scan of all keys.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use crate::expr::KeyFilter;
use crate::store::{Amount, Result, ViewId};

/// Of views whose runs keep text.
#[derive(Default)]
pub struct Subtotals(HashMap<ViewId, (KeyFilter, Mutex<Amount>)>);

impl Subtotals {
    pub fn keep(&mut self, view: ViewId, filter: KeyFilter) {
        self.0.insert(view, (filter, Mutex::default()));
    }

    /// `None` unless one is kept.
    pub fn of(&self, view: ViewId) -> Option<Amount> {
        let (_, total) = self.0.get(&view)?;
        Some(*total.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn start(&self, view: ViewId) -> Option<Summing<'_>> {
        self.0.get(&view).map(|(filter, total)| Summing {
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
    pub fn add(&mut self, key: &[u8], amount: Amount) -> Result<()> {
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
