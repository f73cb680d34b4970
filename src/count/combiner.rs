//! Combines equal keys by their bytes, so that a frequent key is rarely hashed with MD5.
//!
//! The table is small enough to stay in cache, and is emptied whenever it fills. One that held
//! every key would hash less, but a miss in memory costs more than MD5 in vector lanes does.

use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;

use super::memory::prefetch;
use crate::hash::KeyBatch;
use crate::store::{Amount, MOST_STEPS, Result, StoreError};

const MOST_KEYS: usize = 8 * 1024;
const MOST_BYTES: usize = 1 << 20;
const SLOTS: usize = 4 * MOST_KEYS;

/// Where a key is counted: the number of a run that is being gathered, above that of a step in it.
pub type Group = u32;
pub const STEP_BITS: u32 = MOST_STEPS.ilog2();

#[derive(Clone, Copy)]
pub struct Entry {
    pub count: u64,
    /// Where the key first occurred in the input.
    pub position: u64,
    pub group: Group,
}

pub struct Combiner {
    pub keys: KeyBatch,
    /// Beside `keys`.
    pub entries: Vec<Entry>,
    /// Beside `keys`, as far as the last one whose sum is not 0.
    sums: Vec<i128>,
    /// 0, or 16 bits of a key's quick hash above its index plus one.
    slots: Box<[u32; SLOTS]>,
    seed: u64,
    shared_seed: &'static SharedSeed,
}

impl Combiner {
    pub fn new() -> Combiner {
        Combiner {
            keys: KeyBatch::default(),
            entries: Vec::new(),
            sums: Vec::new(),
            slots: vec![0; SLOTS]
                .try_into()
                .expect("the vector has SLOTS items"),
            seed: std::hash::BuildHasher::hash_one(&foldhash::fast::RandomState::default(), 0),
            shared_seed: SharedSeed::global_random(),
        }
    }

    #[inline(always)]
    pub fn quick_hash(&self, group: Group, key: &[u8]) -> u64 {
        let mut hasher = FoldHasher::with_seed(
            self.seed.wrapping_add(u64::from(group) << 32),
            self.shared_seed,
        );
        hasher.write(key);
        hasher.finish()
    }

    /// Brings the slots of these quick hashes into the nearest cache.
    #[inline(always)]
    pub fn prefetch(&self, hashes: &[u64]) {
        (hashes.iter()).for_each(|&hash| prefetch(&self.slots[hash as usize % SLOTS]));
    }

    /// Returns whether the table is now full, and must be emptied before the next key.
    #[inline(always)]
    pub fn add(
        &mut self,
        hash: u64,
        group: Group,
        key: &[u8],
        amount: Amount,
        position: u64,
    ) -> Result<bool> {
        let tag = (hash >> 32) as u32 & !0xffff;
        let mut slot = hash as usize % SLOTS;
        while self.slots[slot] != 0 {
            let index = (self.slots[slot] ^ tag) as usize;
            if index <= MOST_KEYS
                && self.entries[index - 1].group == group
                && self.keys.get(index - 1) == key
            {
                let entry = &mut self.entries[index - 1];
                let Some(count) = entry.count.checked_add(amount.count) else {
                    return Err(StoreError::Overflow);
                };
                entry.count = count;
                return self.add_sum(index - 1, amount.sum).map(|()| false);
            }
            slot = (slot + 1) % SLOTS;
        }
        self.add_sum(self.entries.len(), amount.sum)?;
        self.keys.push(key);
        self.entries.push(Entry {
            count: amount.count,
            position,
            group,
        });
        self.slots[slot] = tag | self.entries.len() as u32;
        Ok(self.entries.len() == MOST_KEYS || self.keys.bytes() >= MOST_BYTES)
    }

    #[inline(always)]
    fn add_sum(&mut self, index: usize, sum: i128) -> Result<()> {
        if sum != 0 {
            self.sums.resize(self.sums.len().max(index + 1), 0);
            self.sums[index] = self.sums[index]
                .checked_add(sum)
                .ok_or(StoreError::Overflow)?;
        }
        Ok(())
    }

    pub fn has_sums(&self) -> bool {
        !self.sums.is_empty()
    }

    #[inline]
    pub fn amount(&self, index: usize) -> Amount {
        Amount {
            count: self.entries[index].count,
            sum: self.sums.get(index).copied().unwrap_or(0),
        }
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.entries.clear();
        self.sums.clear();
        self.slots.fill(0);
    }
}
