//! A scan that gives its keys one at a time, in order of hash.
//!
//! All tables of a view have a key under the same hash. So one such scan leads through the keys,
//! and others follow it through the measure tables.

use super::amount::{Amount, Step};
use super::scan::{Scanner, Slice, Total};
use super::values::ListMerger;
use crate::hash::Hash;
use crate::store::Result;
use crate::store::error::StoreError;
use crate::value::{Rank, Value};

pub struct OrderedScan<'a> {
    scanner: Scanner<'a>,
    slice: Slice,
    /// The hash of each key in the slice with its index there, and how many have been passed.
    order: Vec<(Hash, u32)>,
    passed: usize,
    /// The index in the slice of the key that was given last.
    current: usize,
    merger: ListMerger,
}

impl<'a> OrderedScan<'a> {
    pub fn new(scanner: Scanner<'a>) -> OrderedScan<'a> {
        OrderedScan {
            scanner,
            slice: Slice::default(),
            order: Vec::new(),
            passed: 0,
            current: 0,
            merger: ListMerger::default(),
        }
    }

    /// Moves to the next key.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<Total>> {
        while self.passed == self.order.len() {
            if !self.load()? {
                return Ok(None);
            }
        }
        self.current = self.order[self.passed].1 as usize;
        self.passed += 1;
        Ok(Some(self.slice.totals[self.current]))
    }

    /// Moves to the key with `hash`, if there is one. No hash is lower than the one before.
    #[inline]
    pub fn seek(&mut self, hash: Hash) -> Result<Option<Total>> {
        if self.scanner.skip_to(hash) && !self.load()? {
            return Ok(None);
        }
        let rest = self.order[self.passed..].iter();
        self.passed += rest.take_while(|(other, _)| *other < hash).count();
        let found = self.order.get(self.passed).filter(|key| key.0 == hash);
        Ok(found.map(|&(_, index)| {
            self.current = index as usize;
            self.slice.totals[self.current]
        }))
    }

    fn load(&mut self) -> Result<bool> {
        self.order.clear();
        self.passed = 0;
        if !self.scanner.next(&mut self.slice)? {
            return Ok(false);
        }
        let hashes = self.slice.totals.iter().map(|total| total.hash);
        self.order.extend(hashes.zip(0..));
        // The keys of each run are in order already, of which the stable sort makes use.
        self.order.sort_by_key(|&(hash, _)| hash);
        Ok(true)
    }

    /// The text of the current key, in the keys' own table.
    #[inline]
    pub fn text(&mut self) -> Result<&[u8]> {
        self.scanner.text(&self.slice.totals[self.current])
    }

    /// Replaces `steps` with those of the current key. Not for a table of values.
    #[inline]
    pub fn steps(&self, steps: &mut Vec<Step>) -> Result<()> {
        self.scanner.steps(&self.slice, self.current, steps)
    }

    /// Visits the values of the current key in order, each with its lines. It has steps if the scan
    /// is [with steps](Scanner::with_steps).
    #[inline]
    pub fn each_value<E: From<StoreError>>(
        &mut self,
        visit: impl FnMut(Value, Amount, &mut Vec<Step>) -> Result<(), E>,
    ) -> Result<(), E> {
        let lists = self.slice.lists(self.current);
        (self.merger).each_value(lists, self.scanner.list_sources(), true, visit)
    }

    /// The same with only the rank and the lines of each value, which is quicker.
    #[inline]
    pub fn each_rank(&mut self, mut visit: impl FnMut(Rank, u64) -> Result<()>) -> Result<()> {
        let lists = self.slice.lists(self.current);
        let sources = self.scanner.list_sources();
        (self.merger).each_value(lists, sources, false, |value, lines, _| {
            visit(value.rank, lines.count)
        })
    }
}
