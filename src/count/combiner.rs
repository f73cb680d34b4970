//! Combines equal keys by their bytes, so that a frequent key is rarely hashed with MD5.
//!
//! A key has one *slot* for each step of time in which it occurs. The table starts small, and grows
//! for as long as that pays. A look-up reads two places in memory, and keys are looked up some
//! hundreds at a time, so that their waits overlap.

use std::hash::{BuildHasher, Hasher as _};
use std::hint::select_unpredictable;

use foldhash::SharedSeed;
use foldhash::fast::{FoldHasher, RandomState};

use super::group::{Group, run_of};
use super::measures::Measures;
use super::memory::{Footprint, in_huge_pages, prefetch};
use super::pending::Distributor;
use crate::hash::{Hash, Hasher, KeyBatch};
use crate::store::{Amount, Result, StoreError};
use crate::value::scan::are_equal;

/// As many short keys as stay in a near cache between two looks at them.
pub const KEYS_AT_ONCE: usize = 256;
/// The first table stays in the processor's own cache.
const FIRST_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 32 << 20;
const GROWTH: usize = 8;
/// A smaller table finds too few more keys to be worth leaving that cache.
const LEAST_GROWN_BYTES: usize = 4 << 20;
/// A key takes more than this, so that places stay empty.
const BYTES_PER_PLACE: usize = 48;
/// A place is 0, or some bits of a key's quick hash above the offset of its label plus one.
const OFFSET_MASK: u32 = MOST_BYTES as u32 - 1;
/// So much text is in cache without being asked for.
const CACHED_BYTES: usize = 16 << 10;

/// Some keys of one view, as columns of equal length.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub texts: &'a [&'a [u8]],
    pub groups: &'a [Group],
    /// These matter only where runs keep no text, and rise.
    pub positions: &'a [u64],
}

#[derive(Clone, Copy)]
pub struct Slot {
    /// 0 where only measures have been added.
    pub count: u64,
    pub group: Group,
}

/// What lies before the text of a key that can be looked up.
#[derive(Clone, Copy)]
struct Label {
    len: u32,
    key: u32,
    /// The key's newest slot, and the group of that.
    slot: u32,
    group: Group,
}

type LabelBytes = [u8; size_of::<Label>()];

impl Label {
    #[inline(always)]
    fn read(bytes: &LabelBytes) -> Label {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        Label {
            len: word(0),
            key: word(1),
            slot: word(2),
            group: word(3),
        }
    }

    #[inline(always)]
    fn bytes(self) -> LabelBytes {
        let mut bytes = LabelBytes::default();
        let words = [self.len, self.key, self.slot, self.group].map(u32::to_le_bytes);
        bytes.copy_from_slice(words.as_flattened());
        bytes
    }
}

pub struct Combiner {
    pub keys: KeyBatch,
    /// These three are beside `keys`. A position is where the key first occurred in the input.
    pub first_slots: Vec<u32>,
    pub positions: Vec<u64>,
    pub hashes: Vec<Hash>,
    pub slots: Vec<Slot>,
    /// Beside `slots`, as far as the last one whose sum is not 0.
    sums: Vec<i128>,
    /// Each slot that is not the first of its key, after that key.
    later: Vec<(u32, u32)>,
    later_by_key: Distributor<u32>,
    pub measures: Measures,
    /// Empty until a key is looked up.
    places: Vec<u32>,
    footprint: Footprint<8>,
    most_bytes: usize,
    seed: u64,
    shared_seed: &'static SharedSeed,
}

impl Combiner {
    /// For views with up to so many measure tables.
    pub fn new(tables: usize, most_bytes: usize) -> Combiner {
        let most_bytes = most_bytes.min(MOST_BYTES);
        Combiner::of_size(tables, most_bytes.min(FIRST_BYTES), most_bytes)
    }

    fn of_size(tables: usize, bytes: usize, most_bytes: usize) -> Combiner {
        // Moving a large buffer would interrupt every thread, and room that is not used costs nothing.
        let keys = if bytes > FIRST_BYTES {
            bytes / BYTES_PER_PLACE
        } else {
            0
        };
        Combiner {
            keys: KeyBatch::in_buffer(in_huge_pages(bytes), keys),
            first_slots: Vec::with_capacity(keys),
            positions: Vec::with_capacity(keys),
            hashes: Vec::new(),
            slots: Vec::with_capacity(keys),
            sums: Vec::with_capacity(keys),
            later: Vec::new(),
            later_by_key: Distributor::default(),
            measures: Measures::new(tables),
            places: Vec::new(),
            footprint: Footprint::new(bytes),
            most_bytes,
            seed: RandomState::default().hash_one(0),
            shared_seed: SharedSeed::global_random(),
        }
    }

    /// Fills `slots` with those of `keys`, which are added without lines if they are new. The table
    /// must not be full.
    #[inline(always)]
    pub fn look_up(&mut self, keys: Keys, slots: &mut [usize]) {
        let Keys {
            texts: keys,
            groups,
            positions,
        } = keys;
        if self.places.is_empty() {
            let places = (self.footprint.limit / BYTES_PER_PLACE).max(8 * KEYS_AT_ONCE);
            // Pages that are zero already would be read first, and then be replaced at a high cost.
            self.places
                .resize(places.next_power_of_two(), std::hint::black_box(0));
        }
        let places = &self.places[..];
        let mask = places.len() - 1;
        // With all hashes known, the processor never waits for one to learn that it guessed wrong.
        for ((hash, key), &group) in slots.iter_mut().zip(keys).zip(groups) {
            *hash = self.quick_hash(run_of(group), key);
            prefetch(places.as_ptr().wrapping_add(*hash & mask));
        }
        if self.keys.text_bytes() > CACHED_BYTES {
            let text = self.keys.text_from(0).as_ptr();
            for (&hash, key) in slots.iter().zip(keys) {
                // Where neither place has the key, this asks for the start of the text.
                let or = |other, place: usize| {
                    let held = places[place & mask];
                    select_unpredictable(held ^ tag_of(hash) <= OFFSET_MASK, held, other)
                };
                let label = text.wrapping_add((or(or(0, hash + 1), hash) & OFFSET_MASK) as usize);
                prefetch(label.wrapping_sub(1));
                prefetch(label.wrapping_add(size_of::<Label>() + key.len() / 2));
                prefetch(label.wrapping_add(size_of::<Label>() + key.len()));
            }
        }
        // Taken out, so that the loop need not load it again after each write.
        let mut places = std::mem::take(&mut self.places);
        for (((slot, key), &group), &position) in
            slots.iter_mut().zip(keys).zip(groups).zip(positions)
        {
            *slot = self.slot(&mut places[..=mask], *slot, group, key, position);
        }
        self.places = places;
    }

    #[inline(always)]
    fn quick_hash(&self, run: u32, key: &[u8]) -> usize {
        let seed = self.seed.wrapping_add(u64::from(run) << 32);
        let mut hasher = FoldHasher::with_seed(seed, self.shared_seed);
        hasher.write(key);
        hasher.finish() as usize >> 1
    }

    #[inline(always)]
    fn slot(
        &mut self,
        places: &mut [u32],
        hash: usize,
        group: Group,
        key: &[u8],
        position: u64,
    ) -> usize {
        let mask = places.len() - 1;
        let mut place = hash & mask;
        while let held @ 1.. = places[place] {
            if let offset @ ..=OFFSET_MASK = held ^ tag_of(hash)
                && let text = self.keys.text_from(offset as usize - 1)
                && let Some((bytes, text)) = text.split_first_chunk_mut()
                && let label = Label::read(bytes)
                && label.len as usize == key.len()
                && are_equal(&text[..key.len()], key)
            {
                if label.group == group {
                    self.prefetch_slot(label.slot as usize);
                    return label.slot as usize;
                }
                if run_of(label.group) == run_of(group) {
                    let slot = self.slots.len() as u32;
                    *bytes = Label {
                        slot,
                        group,
                        ..label
                    }
                    .bytes();
                    self.later.push((label.key, slot));
                    return self.add_slot(group);
                }
            }
            place = (place + 1) & mask;
        }
        let new = Label {
            len: key.len() as u32,
            key: self.keys.len() as u32,
            slot: self.slots.len() as u32,
            group,
        };
        // A key that lies beyond a huge one has no place, and the table is then full.
        if let offset @ ..OFFSET_MASK = self.keys.text_bytes() as u32 {
            places[place] = tag_of(hash) | (offset + 1);
        }
        self.keys.push_labelled(&new.bytes(), key);
        self.first_slots.push(new.slot);
        self.positions.push(position);
        self.add_slot(group)
    }

    /// Like [`look_up`](Self::look_up), but takes each key for a new one.
    #[inline(always)]
    pub fn append(&mut self, keys: Keys, slots: &mut [usize]) {
        let Keys {
            texts: keys,
            groups,
            positions,
        } = keys;
        let new = self.slots.len()..self.slots.len() + keys.len();
        self.keys.extend(keys);
        self.first_slots.extend(new.start as u32..new.end as u32);
        self.positions.extend_from_slice(positions);
        (self.slots).extend(groups.iter().map(|&group| Slot { count: 0, group }));
        (slots.iter_mut().zip(new)).for_each(|(slot, new)| *slot = new);
    }

    #[inline(always)]
    fn add_slot(&mut self, group: Group) -> usize {
        self.slots.push(Slot { count: 0, group });
        self.slots.len() - 1
    }

    /// No log has lines enough to overflow.
    #[inline(always)]
    pub fn add_line_to_each(&mut self, slots: &[usize]) {
        let held = &mut self.slots[..];
        slots.iter().for_each(|&slot| held[slot].count += 1);
    }

    #[inline(always)]
    pub fn add_lines(&mut self, slot: usize, lines: u64) -> Result<()> {
        let count = &mut self.slots[slot].count;
        let Some(more) = count.checked_add(lines) else {
            return Err(StoreError::Overflow);
        };
        *count = more;
        Ok(())
    }

    /// `sums` are beside `slots`, or empty.
    #[inline(always)]
    pub fn add_sums(&mut self, slots: &[usize], sums: &[i128]) -> Result<()> {
        if sums.iter().all(|&sum| sum == 0) {
            return Ok(());
        }
        self.sums.resize(self.slots.len(), 0);
        let held = &mut self.sums[..];
        for (&slot, &sum) in slots.iter().zip(sums) {
            let Some(more) = held[slot].checked_add(sum) else {
                return Err(StoreError::Overflow);
            };
            held[slot] = more;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn amount(&self, slot: usize) -> Amount {
        Amount {
            count: self.slots[slot].count,
            sum: self.sums.get(slot).copied().unwrap_or(0),
        }
    }

    /// Asks for what a batch takes of a key.
    #[inline(always)]
    pub fn prefetch(&self, key: usize, keeps_text: bool) {
        prefetch(&raw const self.hashes[key]);
        if keeps_text {
            self.keys.copied_for(key).into_iter().for_each(prefetch);
        } else {
            prefetch(&raw const self.positions[key]);
        }
        self.prefetch_slot(self.first_slots[key] as usize);
        for &slot in self.later_slots(key) {
            self.prefetch_slot(slot as usize);
        }
    }

    #[inline(always)]
    fn prefetch_slot(&self, slot: usize) {
        prefetch(self.slots.as_ptr().wrapping_add(slot));
        if !self.sums.is_empty() {
            prefetch(self.sums.as_ptr().wrapping_add(slot));
        }
    }

    /// The most slots that are not just the lines of a key in one step.
    pub fn listed_slots(&self) -> usize {
        self.slots.len().min(2 * self.later.len() + self.sums.len())
    }

    /// Those after the first, once the keys are hashed.
    #[inline(always)]
    pub fn later_slots(&self, key: usize) -> &[u32] {
        match self.later.is_empty() {
            true => &[],
            false => self.later_by_key.class(key),
        }
    }

    #[inline(always)]
    pub fn slots_of(&self, key: usize) -> impl Iterator<Item = usize> + Clone {
        let slots = std::iter::once(&self.first_slots[key]).chain(self.later_slots(key));
        slots.map(|&slot| slot as usize)
    }

    #[inline(always)]
    fn usage(&self) -> [usize; 8] {
        const BESIDE_KEY: usize = 2 * size_of::<u32>() + size_of::<u64>();
        let [totals, values, long_values] = self.measures.usage();
        [
            self.keys.text_bytes(),
            self.keys.bytes() - self.keys.text_bytes() + self.keys.len() * BESIDE_KEY,
            size_of_val(&self.slots[..]) + size_of_val(&self.places[..]),
            size_of_val(&self.sums[..]),
            3 * size_of::<u32>() * self.later.len(),
            totals,
            values + self.slots.len() * self.measures.bytes_per_slot(),
            long_values,
        ]
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        !self.footprint.allows(self.usage())
    }

    /// Hashes the keys, and puts the slots and the values of each together. Nothing can be added
    /// until it is emptied.
    pub fn finish(&mut self, hasher: &Hasher) {
        hasher.hash_all(&self.keys, &mut self.hashes);
        if self.places.is_empty() {
            self.join_repeats();
        }
        if !self.later.is_empty() {
            let key = |index: usize| self.later[index].0 as usize;
            let slot = |index: usize| self.later[index].1;
            (self.later_by_key).sort(0..self.later.len(), self.keys.len(), key, slot);
        }
        self.measures.group_values(self.slots.len());
    }

    /// Gives one key the lines of most that were appended after it and are equal, so that a batch
    /// never has many records of one key.
    fn join_repeats(&mut self) {
        const RECENT_PLACES: usize = 4096;
        // Two keys that take each other's place do so only this once.
        self.seed = self.seed.wrapping_add(1);
        let shift = self.seed % 32;
        let mut recent = [0_u32; RECENT_PLACES];
        for key in 0..self.hashes.len() {
            let hash = self.hashes[key];
            let place = &mut recent[(hash as u64 >> shift) as usize % RECENT_PLACES];
            let tag = tag_of((hash >> 64) as usize);
            let earlier = (*place ^ tag) as usize;
            // Each appended key has the slot of its own number.
            let run = |key: usize| run_of(self.slots[key].group);
            if earlier < key && (self.hashes[earlier], run(earlier)) == (hash, run(key)) {
                self.later.push((earlier as u32, key as u32));
                self.first_slots[key] = self.add_slot(self.slots[key].group) as u32;
            } else {
                *place = tag | key as u32;
            }
        }
    }

    /// The memory that it may take now.
    pub fn bytes(&self) -> usize {
        self.footprint.limit
    }

    pub fn is_in_cache(&self) -> bool {
        self.bytes() <= FIRST_BYTES
    }

    pub fn clear(&mut self, grows: bool) {
        let bytes = match GROWTH * self.footprint.limit {
            _ if !grows || self.most_bytes < LEAST_GROWN_BYTES => self.footprint.limit,
            // Each size takes fresh pages, which a small last step would not repay.
            bytes if 2 * bytes > self.most_bytes => self.most_bytes,
            bytes => bytes,
        };
        if self.footprint.needs_freeing(self.usage()) || bytes > self.footprint.limit {
            *self = Combiner::of_size(self.measures.tables().count(), bytes, self.most_bytes);
        }
        self.keys.clear();
        self.first_slots.clear();
        self.positions.clear();
        self.slots.clear();
        self.sums.clear();
        self.later.clear();
        self.measures.clear();
        self.places.fill(0);
    }
}

#[inline(always)]
fn tag_of(hash: usize) -> u32 {
    hash as u32 & !OFFSET_MASK
}
