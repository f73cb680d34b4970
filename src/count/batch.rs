//! Gathers hashed keys until memory is full, then yields them sorted and added up.
//!
//! The batch is larger than any cache, so it is only ever written and read in order. Some thousands
//! of keys at a time are appended as a *segment*, roughly sorted while they are in cache. A *bucket*
//! is then the next piece of every segment: few enough records to sort in cache.

use std::ops::Range;

use super::combiner::Combiner;
use super::group::{Group, in_table, run_of, step_of};
use super::listed::{push_step, take_step};
use super::memory::{Footprint, in_huge_pages, prefetch};
use super::pending::{Buckets, Distributor, Pending, SEGMENT_BITS, leading_bits};
use super::values::{self, ValueSorter, Word};
use crate::hash::Hash;
use crate::store::{Amount, KeyAt, Result, Step, TableId, add_up_steps, push_varint, take_varint};
use crate::value::Value;

/// How many records before its use memory is asked for.
const AHEAD: usize = 24;
/// So many keys are asked for together.
const KEYS_AHEAD: usize = 64;
const SEGMENT_KEYS: usize = 16 << 10;
/// The most that one step takes in a list, with what comes before the first.
const LISTED_BYTES: usize = 40;

/// What a batch holds for one run.
#[derive(Clone, Copy)]
pub struct Gathered {
    pub run: u32,
    /// The numbers of its first and last step.
    pub steps: (u32, u32),
    /// Before equal keys are added up.
    pub records: usize,
    /// Where there are any, its records have lists of them in place of text.
    values: usize,
}

impl Gathered {
    fn nothing(run: u32) -> Gathered {
        Gathered {
            run,
            steps: (u32::MAX, 0),
            records: 0,
            values: 0,
        }
    }

    /// Without its text.
    pub fn bytes(&self) -> usize {
        self.records * size_of::<Pending>() + self.values * size_of::<Word>()
    }
}

/// Takes what a batch yields: each run in turn, and its keys in order of hash.
pub trait Outlet {
    fn start(&mut self, gathered: Gathered) -> Result<()>;
    /// The times of `steps` are their numbers. A run of one step has none.
    fn push(&mut self, hash: Hash, amount: Amount, steps: &mut [Step], key: KeyAt) -> Result<()>;
    /// In a table of values, the values of a key come in order, and then its hash.
    fn push_value(&mut self, value: Value, lines: u64, steps: &mut [Step]) -> Result<()>;
    fn end_values(&mut self, hash: Hash) -> Result<()>;
}

pub struct Batch {
    footprint: Footprint<5>,
    pub keeps_text: bool,
    records: Vec<Pending>,
    /// Keys, lists of steps and long values. A list starts with its key's length and text, or else
    /// its position. Its steps follow.
    text: Vec<u8>,
    words: Vec<Word>,
    segments: Vec<Range<u32>>,
    /// By the number of the run.
    runs: Vec<Gathered>,
    /// No key has more values than this in one run.
    most_values: usize,
    by_hash: Distributor<u32>,
    by_run: Distributor<u32>,
}

impl Batch {
    /// `limit` is at most 1 GiB.
    pub fn new(limit: usize, keeps_text: bool) -> Batch {
        Batch {
            footprint: Footprint::new(limit),
            keeps_text,
            records: in_huge_pages(limit),
            text: in_huge_pages(limit),
            words: in_huge_pages(limit),
            segments: Vec::new(),
            runs: Vec::new(),
            by_hash: Distributor::default(),
            by_run: Distributor::default(),
            most_values: 0,
        }
    }

    /// The bytes in use for records, text, words, segments, and for sorting the values of one key.
    fn usage(&self) -> [usize; 5] {
        [
            size_of_val(&self.records[..]),
            self.text.len(),
            size_of_val(&self.words[..]),
            size_of_val(&self.segments[..]),
            self.most_values * size_of::<Word>(),
        ]
    }

    pub fn bytes(&self) -> usize {
        self.usage().iter().sum()
    }

    /// Lowers the limit. False if the batch must be drained to keep it.
    pub fn shrink_to(&mut self, limit: usize) -> bool {
        let is_lower = limit < std::mem::replace(&mut self.footprint.limit, limit);
        !(is_lower && self.footprint.is_exceeded(self.usage()))
    }

    pub fn has_room_for(&self, combiner: &Combiner) -> bool {
        let measures = &combiner.measures;
        let keys = combiner.keys.len();
        let tables = measures.tables().count();
        let lists = (measures.total_count() + measures.value_count()).min(keys * tables);
        let steps = combiner.listed_slots() + measures.total_count();
        let key_bytes = usize::from(self.keeps_text) * combiner.keys.text_bytes();
        let added = [
            (keys + lists) * size_of::<Pending>(),
            key_bytes + steps * LISTED_BYTES + measures.long_values.bytes().len(),
            measures.value_count() * size_of::<Word>(),
            (1 + tables) * keys.div_ceil(SEGMENT_KEYS) * size_of::<Range<u32>>(),
            measures.value_count() * size_of::<Word>(),
        ];
        let usage = self.usage();
        (self.footprint).allows(std::array::from_fn(|buffer| usage[buffer] + added[buffer]))
    }

    /// Takes the keys that `combiner` has hashed.
    pub fn absorb(&mut self, combiner: &Combiner) {
        let long_values = self.text.len();
        (self.text).extend_from_slice(combiner.measures.long_values.bytes());
        let runs = self.note_slots(combiner);
        for first in (0..combiner.keys.len()).step_by(SEGMENT_KEYS) {
            let keys = first..combiner.keys.len().min(first + SEGMENT_KEYS);
            let keys = self.order_keys(combiner, keys, runs.clone());
            self.absorb_keys(combiner, &keys);
            for table in combiner.measures.tables() {
                self.absorb_measures(combiner, &keys, table, long_values);
            }
            self.by_hash.sorted = keys;
        }
    }

    /// Makes room for the runs of all slots, and notes the steps that have lines. Returns the numbers
    /// of the runs of keys.
    fn note_slots(&mut self, combiner: &Combiner) -> Range<u32> {
        let tables = combiner.measures.tables().count() as u32;
        let mut lowest = u32::MAX;
        let mut end = 0;
        for same in combiner.slots.chunk_by(|a, b| a.group == b.group) {
            let run = run_of(same[0].group);
            lowest = lowest.min(run);
            end = end.max(run + 1);
            (self.runs).extend((self.runs.len() as u32..end + tables).map(Gathered::nothing));
            if same.iter().any(|slot| slot.count > 0) {
                self.note_step(same[0].group);
            }
        }
        lowest..end
    }

    /// The numbers of `keys`, in the order of a segment.
    fn order_keys(
        &mut self,
        combiner: &Combiner,
        keys: Range<usize>,
        runs: Range<u32>,
    ) -> Vec<u32> {
        let bits = |key: usize| leading_bits(combiner.hashes[key], 0, SEGMENT_BITS);
        (self.by_hash).sort(keys, 1 << SEGMENT_BITS, bits, |key| key as u32);
        if runs.len() > 1 {
            let keys = &self.by_hash.sorted[..];
            let slot = |index: usize| combiner.first_slots[keys[index] as usize] as usize;
            let run = |index| (run_of(combiner.slots[slot(index)].group) - runs.start) as usize;
            (self.by_run).sort(0..keys.len(), runs.len(), run, |index| keys[index]);
            std::mem::swap(&mut self.by_hash, &mut self.by_run);
        }
        std::mem::take(&mut self.by_hash.sorted)
    }

    fn absorb_keys(&mut self, combiner: &Combiner, keys: &[u32]) {
        let first_record = self.records.len();
        for keys in keys.chunks(KEYS_AHEAD) {
            if !combiner.is_in_cache() {
                (keys.iter()).for_each(|&key| combiner.prefetch(key as usize, self.keeps_text));
            }
            (keys.iter()).for_each(|&key| self.absorb_key(combiner, key as usize));
        }
        self.end_segment(first_record);
    }

    #[inline(always)]
    fn absorb_key(&mut self, combiner: &Combiner, key: usize) {
        let hash = combiner.hashes[key];
        let slot = combiner.first_slots[key] as usize;
        let group = combiner.slots[slot].group;
        let amount = combiner.amount(slot);
        let count = amount.count as u32;
        let start = self.text.len();
        let later_slots = combiner.later_slots(key);
        if !later_slots.is_empty() || amount != Amount::of_lines(count.into()) {
            if self.keeps_text {
                push_varint(combiner.keys.get(key).len() as u64, &mut self.text);
                combiner.keys.append_to(key, &mut self.text);
            } else {
                push_varint(combiner.positions[key], &mut self.text);
            }
            let steps_start = self.text.len();
            self.push_step(group, amount);
            for &slot in later_slots {
                self.push_step(
                    combiner.slots[slot as usize].group,
                    combiner.amount(slot as usize),
                );
            }
            self.end_list(hash, group, start, steps_start);
        } else if count > 0 {
            let place = if self.keeps_text {
                combiner.keys.append_to(key, &mut self.text);
                place_of(start..self.text.len())
            } else {
                combiner.positions[key]
            };
            self.push(hash, group, count, place);
        }
    }

    /// The long values of `combiner` are in the text from `long_values` on.
    fn absorb_measures(
        &mut self,
        combiner: &Combiner,
        keys: &[u32],
        table: TableId,
        long_values: usize,
    ) {
        debug_assert!(self.keeps_text);
        let measures = &combiner.measures;
        let group = |slot: usize| in_table(combiner.slots[slot].group, table);
        let first_record = self.records.len();
        let mut most_values = 0;
        for &key in keys {
            let hash = combiner.hashes[key as usize];
            let first_group = group(combiner.first_slots[key as usize] as usize);
            let first_word = self.words.len();
            let start = self.text.len();
            push_varint(0_u8, &mut self.text);
            let steps_start = self.text.len();
            for slot in combiner.slots_of(key as usize) {
                if let words @ [_, ..] = measures.values(slot, table) {
                    (self.words).extend(words.iter().map(|word| word.moved(long_values)));
                    self.note_step(group(slot)).values += words.len();
                } else if let total @ Amount { count: 1.., .. } = measures.total(slot, table) {
                    self.push_step(group(slot), total);
                    self.note_step(group(slot));
                }
            }
            self.end_list(hash, first_group, start, steps_start);
            if first_word < self.words.len() {
                most_values = most_values.max(self.words.len() - first_word);
                self.push(hash, first_group, 0, place_of(first_word..self.words.len()));
            }
        }
        self.most_values += most_values;
        self.end_segment(first_record);
    }

    /// Adds to the open list, unless there are no lines.
    #[inline(always)]
    fn push_step(&mut self, group: Group, amount: Amount) {
        if amount.count > 0 {
            push_step(step_of(group), amount, &mut self.text);
        }
    }

    /// Ends the list that begins at `start` in the text, or takes it back if it has no steps.
    #[inline(always)]
    fn end_list(&mut self, hash: Hash, group: Group, start: usize, steps_start: usize) {
        match self.text.len() > steps_start {
            true => self.push(hash, group, 0, place_of(start..self.text.len())),
            false => self.text.truncate(start),
        }
    }

    #[inline(always)]
    fn push(&mut self, hash: Hash, group: Group, count: u32, place: u64) {
        self.runs[run_of(group) as usize].records += 1;
        self.records.push(Pending {
            hash,
            place,
            count,
            group,
        });
    }

    fn end_segment(&mut self, start: usize) {
        if start < self.records.len() {
            self.segments.push(start as u32..self.records.len() as u32);
        }
    }

    #[inline(always)]
    fn note_step(&mut self, group: Group) -> &mut Gathered {
        let step = step_of(group);
        let gathered = &mut self.runs[run_of(group) as usize];
        gathered.steps = (gathered.steps.0.min(step), gathered.steps.1.max(step));
        gathered
    }

    /// By their numbers.
    pub fn runs(&self) -> &[Gathered] {
        &self.runs
    }

    /// Gives `outlet` each key of some neighbouring `runs` once.
    pub fn drain(&self, runs: &[Gathered], outlet: &mut impl Outlet) -> Result<()> {
        let mut buckets = None;
        for &run in runs.iter().filter(|run| run.records > 0) {
            let start = || Buckets::from_run(run.run, &self.records, &self.segments);
            let buckets = buckets.get_or_insert_with(start);
            outlet.start(run)?;
            match run.values {
                0 => self.drain_keys(run, buckets, outlet)?,
                _ => self.drain_values(run, buckets, outlet)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn drain_keys(
        &self,
        run: Gathered,
        buckets: &mut Buckets,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        let has_series = run.steps.0 < run.steps.1;
        let mut steps = Vec::new();
        buckets.each(run.run, run.records, |sorted| {
            let mut ahead = sorted.iter().skip(AHEAD);
            for same in sorted.chunk_by(|a, b| a.hash == b.hash) {
                let mut total = Amount::default();
                let mut first_place = u64::MAX;
                steps.clear();
                for record in same {
                    ahead.next().inspect(|later| self.prefetch_text(later));
                    let place = self.each_step(record, |step| {
                        if has_series {
                            step.add_to(&mut steps)?;
                        }
                        total.add(step.amount)
                    })?;
                    first_place = first_place.min(place);
                }
                add_up_steps(&mut steps)?;
                let key = match self.keeps_text {
                    true => KeyAt::Text(&self.text[range_of(first_place)]),
                    false => KeyAt::Input(first_place),
                };
                outlet.push(same[0].hash, total, &mut steps, key)?;
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn drain_values(
        &self,
        run: Gathered,
        buckets: &mut Buckets,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        let has_series = run.steps.0 < run.steps.1;
        let words = |record: &Pending| &self.words[range_of(record.place)];
        let mut sorter = ValueSorter::default();
        buckets.each(run.run, run.records, |sorted| {
            let mut far = sorted.iter().skip(AHEAD).map(words);
            let mut near = sorted.iter().skip(AHEAD / 3).map(words);
            for same in sorted.chunk_by(|a, b| a.hash == b.hash) {
                for record in same {
                    far.next().inspect(|words| prefetch(words.as_ptr()));
                    let soon = near.next().unwrap_or_default().iter().take(values::AHEAD);
                    soon.for_each(|word| word.prefetch(&self.text));
                    sorter.words.extend_from_slice(words(record));
                }
                sorter.drain(
                    &self.text,
                    has_series,
                    #[inline(always)]
                    |value, lines, steps| outlet.push_value(value, lines, steps),
                )?;
                outlet.end_values(same[0].hash)?;
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn prefetch_text(&self, record: &Pending) {
        if self.keeps_text || record.count == 0 {
            let text = self.text[range_of(record.place)].as_ptr_range();
            prefetch(text.start);
            prefetch(text.end);
        }
    }

    /// Visits the steps of a record, and returns the place of its key.
    #[inline(always)]
    fn each_step(
        &self,
        record: &Pending,
        mut visit: impl FnMut(Step) -> Result<()>,
    ) -> Result<u64> {
        if record.count > 0 {
            visit(Step {
                time: step_of(record.group).into(),
                amount: Amount::of_lines(record.count.into()),
            })?;
            return Ok(record.place);
        }
        let whole = range_of(record.place);
        let mut list = &self.text[whole.clone()];
        let mut place = take_varint(&mut list).expect("a list is read as it was written") as u64;
        if self.keeps_text {
            let start = whole.end - list.len();
            list = &list[place as usize..];
            place = place_of(start..whole.end - list.len());
        }
        while let Some(step) = take_step(&mut list) {
            visit(step)?;
        }
        Ok(place)
    }

    pub fn clear(&mut self) {
        if self.footprint.needs_freeing(self.usage()) {
            *self = Batch::new(self.footprint.limit, self.keeps_text);
        }
        self.runs.clear();
        self.records.clear();
        self.text.clear();
        self.words.clear();
        self.segments.clear();
        self.most_values = 0;
    }
}

#[inline(always)]
fn place_of(range: Range<usize>) -> u64 {
    (range.start as u64) << 32 | range.len() as u64
}

#[inline(always)]
fn range_of(place: u64) -> Range<usize> {
    let start = (place >> 32) as usize;
    start..start + place as u32 as usize
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::count::combiner::Keys;
    use crate::count::group::STEP_BITS;
    use crate::hash::Hasher;

    #[test]
    fn segments_of_mixed_groups_drain_in_order_with_each_key_added_up() {
        let (hasher, mut rng) = (Hasher::new(&[3; 64]), fastrand::Rng::with_seed(4));
        for (keeps_text, looks_up) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut batch = Batch::new(64 << 20, keeps_text);
            let mut expected = BTreeMap::new();
            let mut combiner = Combiner::new(0, 4 << 20);
            const LINES: u64 = 80_000;
            for position in 0..LINES {
                // One run of several buckets, small ones with series, and segments of one run alone.
                let group = if position > 30_000 && rng.u8(..4) == 0 {
                    (rng.u32(..9) << (STEP_BITS + 1)) + rng.u32(..3) * 1000
                } else {
                    5 << STEP_BITS
                };
                let number = rng.usize(..20_000);
                let key = number.to_string().repeat(number % 31).into_bytes();
                let amount = match rng.u8(..50) {
                    0 => Amount {
                        count: 1 << 33,
                        sum: 0,
                    },
                    1 => Amount { count: 1, sum: -7 },
                    _ => Amount { count: 1, sum: 0 },
                };
                let first = (
                    BTreeMap::<i64, Amount>::new(),
                    if keeps_text {
                        key.clone()
                    } else {
                        position.to_le_bytes().into()
                    },
                );
                expected
                    .entry((group >> STEP_BITS, hasher.hash(&key)))
                    .or_insert(first)
                    .0
                    .entry((group % (1 << STEP_BITS)).into())
                    .or_default()
                    .add(amount)
                    .unwrap();
                let mut slots = [0];
                let keys = Keys {
                    texts: &[&key],
                    groups: &[group],
                    positions: &[position],
                };
                match looks_up {
                    true => combiner.look_up(keys, &mut slots),
                    false => combiner.append(keys, &mut slots),
                }
                combiner.add_lines(slots[0], amount.count).unwrap();
                combiner.add_sums(&slots, &[amount.sum]).unwrap();
                if combiner.is_full() || position + 1 == LINES {
                    combiner.finish(&hasher);
                    batch.absorb(&combiner);
                    combiner.clear(looks_up);
                }
            }
            let mut found = Found::default();
            for some in batch.runs().chunks(rng.usize(1..9)) {
                batch.drain(some, &mut found).unwrap();
            }
            assert!(found.keys.into_iter().eq(expected));
        }
    }

    /// A key's series, and its text or place.
    type Counted = (BTreeMap<i64, Amount>, Vec<u8>);

    #[derive(Default)]
    struct Found {
        run: u32,
        keys: Vec<((u32, Hash), Counted)>,
    }

    impl Outlet for Found {
        fn start(&mut self, gathered: Gathered) -> Result<()> {
            self.run = gathered.run;
            Ok(())
        }

        fn push(
            &mut self,
            hash: Hash,
            amount: Amount,
            steps: &mut [Step],
            key: KeyAt,
        ) -> Result<()> {
            let key = match key {
                KeyAt::Text(text) => text.to_vec(),
                KeyAt::Input(position) => position.to_le_bytes().into(),
            };
            let series = match steps {
                [] => [(0, amount)].into(),
                _ => steps.iter().map(|step| (step.time, step.amount)).collect(),
            };
            self.keys.push(((self.run, hash), (series, key)));
            Ok(())
        }

        fn push_value(&mut self, _: Value, _: u64, _: &mut [Step]) -> Result<()> {
            unreachable!()
        }

        fn end_values(&mut self, _: Hash) -> Result<()> {
            unreachable!()
        }
    }
}
