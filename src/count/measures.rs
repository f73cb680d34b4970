//! The measures of the slots in the combiner: a total for each, or its values as they came.

use super::pending::Distributor;
use super::values::{LongValues, Word};
use crate::store::{Amount, Result, StoreError, TableId};
use crate::value::{Sample, Value};

/// A slot in the combiner, times the number of measure tables, plus the index of one.
type Cell = u32;

pub struct Measures {
    /// The most measure tables that any view has.
    tables: usize,
    /// By cell, as far as the last that has one.
    totals: Vec<Amount>,
    values: Vec<Word>,
    /// Beside `values`.
    cells: Vec<Cell>,
    pub long_values: LongValues,
    by_cell: Distributor<Word>,
}

impl Measures {
    pub fn new(tables: usize) -> Measures {
        Measures {
            tables,
            totals: Vec::new(),
            values: Vec::new(),
            cells: Vec::new(),
            long_values: LongValues::default(),
            by_cell: Distributor::default(),
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = TableId> + use<> {
        (0..self.tables).map(TableId::of_measure)
    }

    #[inline(always)]
    fn cell(&self, slot: usize, table: TableId) -> usize {
        debug_assert!((1..=self.tables).contains(&table.index()));
        slot * self.tables + table.index() - 1
    }

    /// Adds what each of so many `lines` in one step gives.
    #[inline(always)]
    pub fn add_sample(
        &mut self,
        slot: usize,
        table: TableId,
        sample: Sample,
        lines: u64,
        step: u32,
    ) -> Result<()> {
        if let Sample::Total(each) = sample {
            let Some(sum) = each.checked_mul(lines.into()) else {
                return Err(StoreError::Overflow);
            };
            self.add_total(slot, table, Amount { count: lines, sum })?;
        } else if let Some(value) = sample.value() {
            self.add_value(slot, table, value, lines, step);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn add_total(&mut self, slot: usize, table: TableId, amount: Amount) -> Result<()> {
        let cell = self.cell(slot, table);
        if cell >= self.totals.len() {
            self.totals.resize(cell + 1, Amount::default());
        }
        self.totals[cell].add(amount)
    }

    #[inline(always)]
    pub fn add_value(&mut self, slot: usize, table: TableId, value: Value, lines: u64, step: u32) {
        self.cells.push(self.cell(slot, table) as Cell);
        (self.values).push(Word::new(value, lines, step, &mut self.long_values));
    }

    pub fn total_count(&self) -> usize {
        self.totals.len()
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The bytes in use for totals, for values and their grouping, and for long values.
    #[inline(always)]
    pub fn usage(&self) -> [usize; 3] {
        [
            size_of_val(&self.totals[..]),
            2 * size_of_val(&self.values[..]) + size_of_val(&self.cells[..]),
            self.long_values.bytes().len(),
        ]
    }

    /// What grouping the values takes for each slot.
    #[inline(always)]
    pub fn bytes_per_slot(&self) -> usize {
        self.tables * size_of::<u32>()
    }

    /// Puts the values of each of the first `slots` together, for [`values`](Self::values).
    pub fn group_values(&mut self, slots: usize) {
        let cell = |index: usize| self.cells[index] as usize;
        let word = |index: usize| self.values[index];
        (self.by_cell).sort(0..self.cells.len(), slots * self.tables, cell, word);
    }

    #[inline(always)]
    pub fn total(&self, slot: usize, table: TableId) -> Amount {
        let total = self.totals.get(self.cell(slot, table));
        total.copied().unwrap_or_default()
    }

    /// In no order.
    #[inline(always)]
    pub fn values(&self, slot: usize, table: TableId) -> &[Word] {
        self.by_cell.class(self.cell(slot, table))
    }

    pub fn clear(&mut self) {
        self.totals.clear();
        self.values.clear();
        self.cells.clear();
        self.long_values.clear();
    }
}
