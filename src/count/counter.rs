//! One reduce thread's way from keys to a batch: combine, hash and sort.

use foldhash::HashMap;

use super::batch::Batch;
use super::combiner::{Combiner, KEYS_AT_ONCE, Keys};
use super::different::DifferentKeys;
use super::group::{Group, STEP_BITS, run_of, step_of};
use super::lookups::Lookups;
use super::outlet::{Destination, LastBatch, OpenRun, Output, Shelf};
use crate::budget::Budget;
use crate::store::{Amount, Entry, RejectSet, Result, Span, TableId, ViewId, Window};
use crate::value::Sample;

/// The combiners that look keys up may grow to this part of a thread's memory.
const COMBINER_SHARE: usize = 3;
/// Each run costs some time whatever its size, so an ample batch is larger by this for each.
const AMPLE_RUN_BYTES: usize = 64 << 10;

/// The counted lines of one view in one block, as columns of equal length.
pub struct Rows<'a> {
    pub keys: Keys<'a>,
    /// Keys with the same number here are equal. Empty where that is not known.
    pub firsts: &'a [u16],
    /// Empty in a view without a sum.
    pub sums: &'a [i128],
    /// A column for each measured field.
    pub samples: &'a [&'a [Sample<'a>]],
}

/// Which of a counter's combiners takes a key.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// It stays small, since nothing is looked up in it.
    Appended,
    Plain,
    /// Apart from the others, since each slot has room for measures.
    Measured,
}

struct OpenView {
    id: ViewId,
    route: Route,
    lookups: Lookups,
}

pub struct Counter<'a> {
    /// By [`Route`].
    combiners: [Combiner; 3],
    batch: Batch,
    /// For the batch. It yields what the combiners grow by.
    bytes: usize,
    /// With few runs, the batch is written at this size.
    ample: usize,
    views: Vec<OpenView>,
    /// By their numbers.
    runs: Vec<OpenRun>,
    /// The number of the run of the keys. Those of the other tables follow it.
    numbers: HashMap<Shelf, u32>,
    destination: &'a Destination<'a>,
    /// Which of the round's reducers this is.
    number: usize,
}

impl<'a> Counter<'a> {
    pub(super) fn new(
        destination: &'a Destination<'a>,
        number: usize,
        budget: &Budget,
    ) -> Counter<'a> {
        let layouts = destination.layouts.values();
        let keeps_text = layouts.clone().flatten().any(|layout| layout.text);
        let tables = layouts.map(|tables| tables.len() - 1);
        let most_tables = tables.clone().max().unwrap_or(0);
        let in_use = 1 + usize::from(most_tables > 0 && tables.min() == Some(0));
        let bytes = budget.batch();
        let ample = budget.ample_batch.unwrap_or(bytes).min(bytes);
        let each = ample / COMBINER_SHARE / in_use;
        let combiners = [0, 0, most_tables].map(|tables| Combiner::new(tables, each));
        let bytes = bytes - in_use * combiners[0].bytes();
        Counter {
            combiners,
            batch: Batch::new(bytes, keeps_text),
            bytes,
            ample,
            views: Vec::new(),
            runs: Vec::new(),
            numbers: HashMap::default(),
            destination,
            number,
        }
    }

    pub fn keeps_text(&self) -> bool {
        self.batch.keeps_text
    }

    /// The group of a view without windows. Groups are valid for as long as this counter.
    pub fn group(&mut self, view: ViewId) -> Group {
        self.first_group((view, Window::ALL, None))
    }

    /// The group of one span, in the run of `partition`.
    #[inline]
    pub fn group_at(&mut self, view: ViewId, partition: Window, span: Span) -> Group {
        let step = span.grain.spans_in(span.start - partition.since);
        self.first_group((view, partition, Some(span.grain))) + step as Group
    }

    #[inline]
    fn first_group(&mut self, shelf: Shelf) -> Group {
        let number = self.numbers.get(&shelf).copied();
        number.unwrap_or_else(|| self.open_runs(shelf)) << STEP_BITS
    }

    /// Opens a run for each table, and returns the number of the first.
    fn open_runs(&mut self, shelf: Shelf) -> u32 {
        let (id, ..) = shelf;
        let tables = self.destination.layouts[&id].len();
        let known = self.views.iter().position(|view| view.id == id);
        let view = known.unwrap_or(self.views.len());
        if known.is_none() {
            self.views.push(OpenView {
                id,
                route: if tables > 1 {
                    Route::Measured
                } else {
                    Route::Plain
                },
                lookups: Lookups::default(),
            });
        }
        let first = self.runs.len() as u32;
        let tables = (0..tables as u8).map(TableId);
        (self.runs).extend(tables.map(|table| OpenRun { shelf, table, view }));
        self.numbers.insert(shelf, first);
        first
    }

    /// Counts a block of lines: first a slot for each key, and then each measure in a loop of its own.
    pub fn add_rows(&mut self, rows: &Rows) -> Result<()> {
        let mut slots = [0; KEYS_AT_ONCE];
        let lines = rows.keys.texts.len();
        for first in (0..lines).step_by(KEYS_AT_ONCE) {
            let some = first..lines.min(first + KEYS_AT_ONCE);
            let slots = &mut slots[..some.len()];
            let groups = &rows.keys.groups[some.clone()];
            let keys = Keys {
                texts: &rows.keys.texts[some.clone()],
                groups,
                positions: &rows.keys.positions[some.clone()],
            };
            let route = match rows.firsts.get(some.clone()) {
                None => self.find_slots(keys, slots),
                Some(firsts) => self.find_repeated_slots(keys, firsts, slots),
            };
            let combiner = &mut self.combiners[route as usize];
            combiner.add_line_to_each(slots);
            combiner.add_sums(slots, rows.sums.get(some.clone()).unwrap_or_default())?;
            for (index, samples) in rows.samples.iter().enumerate() {
                let table = TableId::of_measure(index);
                for ((&slot, &group), &sample) in slots.iter().zip(groups).zip(&samples[first..]) {
                    (combiner.measures).add_sample(slot, table, sample, 1, step_of(group))?;
                }
            }
            self.make_room(route)?;
        }
        Ok(())
    }

    /// Gives each of some keys of one view a slot, and says in which combiner.
    #[inline(always)]
    fn find_slots(&mut self, keys: Keys, slots: &mut [usize]) -> Route {
        let view = &mut self.views[self.runs[run_of(keys.groups[0]) as usize].view];
        let route = match view.lookups.are_paused() {
            true => Route::Appended,
            false => view.route,
        };
        let combiner = &mut self.combiners[route as usize];
        let before = combiner.keys.len();
        if route == Route::Appended {
            combiner.append(keys, slots);
        } else {
            combiner.look_up(keys, slots);
        }
        (view.lookups).note(slots.len(), combiner.keys.len() - before);
        route
    }

    /// The same, where keys with equal `firsts` are equal.
    #[inline(never)]
    fn find_repeated_slots(&mut self, keys: Keys, firsts: &[u16], slots: &mut [usize]) -> Route {
        let mut room = DifferentKeys::new();
        let different = room.among(keys, firsts, slots);
        let mut found = [0; KEYS_AT_ONCE];
        let route = self.find_slots(different, &mut found[..different.texts.len()]);
        (slots.iter_mut()).for_each(|slot| *slot = found[*slot % KEYS_AT_ONCE]);
        route
    }

    /// Has `add` add to the slot of one key.
    #[inline(always)]
    fn add_to(
        &mut self,
        group: Group,
        key: &[u8],
        add: impl FnOnce(&mut Combiner, usize) -> Result<()>,
    ) -> Result<()> {
        let mut slots = [0];
        let keys = Keys {
            texts: &[key],
            groups: &[group],
            positions: &[0],
        };
        let route = self.find_slots(keys, &mut slots);
        add(&mut self.combiners[route as usize], slots[0])?;
        self.make_room(route)
    }

    /// Counts a key that was counted before.
    #[inline]
    fn add_key(&mut self, group: Group, key: &[u8], amount: Amount) -> Result<()> {
        self.add_to(group, key, |combiner, slot| {
            combiner.add_lines(slot, amount.count)?;
            combiner.add_sums(&[slot], &[amount.sum])
        })
    }

    /// The same for what any table holds of a key.
    #[inline]
    pub fn add_entry(&mut self, group: Group, entry: Entry) -> Result<()> {
        let Entry { table, amount, .. } = entry;
        if table == TableId::KEYS {
            return self.add_key(group, entry.key, amount);
        }
        self.add_to(group, entry.key, |combiner, slot| {
            let measures = &mut combiner.measures;
            let Some(value) = entry.value else {
                return measures.add_total(slot, table, amount);
            };
            measures.add_value(slot, table, value, amount.count, step_of(group));
            Ok(())
        })
    }

    /// Adds to a measure of `key` what each of so many `lines` gives it.
    #[inline]
    pub fn add_sample(
        &mut self,
        group: Group,
        key: &[u8],
        table: TableId,
        sample: Sample,
        lines: u64,
    ) -> Result<()> {
        self.add_to(group, key, |combiner, slot| {
            (combiner.measures).add_sample(slot, table, sample, lines, step_of(group))
        })
    }

    /// Slots are not valid afterwards.
    #[inline(always)]
    fn make_room(&mut self, route: Route) -> Result<()> {
        match self.combiners[route as usize].is_full() {
            true => self.empty_combiner(route),
            false => Ok(()),
        }
    }

    pub(super) fn keep_rejects(&self, set: RejectSet) -> Result<()> {
        (self.destination.write)(Output::Rejects(set))
    }

    /// What is still to be written.
    pub(super) fn finish(mut self) -> Result<LastBatch> {
        for route in [Route::Appended, Route::Plain, Route::Measured] {
            self.absorb(route)?;
        }
        Ok(LastBatch::new(self.batch, self.runs))
    }

    /// Adds the keys of a combiner to the batch, even after a failure.
    fn absorb(&mut self, route: Route) -> Result<()> {
        self.combiners[route as usize].finish(&self.destination.hasher);
        let is_ample = self.batch.bytes() >= self.ample + AMPLE_RUN_BYTES * self.runs.len();
        let written = match !is_ample && self.batch.has_room_for(&self.combiners[route as usize]) {
            true => Ok(()),
            false => self.write_runs(),
        };
        self.batch.absorb(&self.combiners[route as usize]);
        written
    }

    #[inline(never)]
    fn empty_combiner(&mut self, route: Route) -> Result<()> {
        // Emptied even after a failure, since the rest of the chunk may still be added.
        let written = self.absorb(route);
        let combiner = &mut self.combiners[route as usize];
        let bytes = combiner.bytes();
        let mut grows = false;
        for view in self.views.iter_mut().filter(|view| view.route == route) {
            // Only views without measures have a way past their combiner.
            grows |= (view.lookups).judge(combiner.is_in_cache(), route == Route::Plain);
        }
        combiner.clear(grows);
        self.bytes -= combiner.bytes() - bytes;
        match self.batch.shrink_to(self.bytes) {
            true => written,
            false => written.and(self.write_runs()),
        }
    }

    fn write_runs(&mut self) -> Result<()> {
        let all = self.batch.runs();
        let written = (self.destination).write_runs(&self.batch, all, &self.runs, self.number);
        self.batch.clear();
        written
    }
}
