//! The records of a batch, and putting some thousands of them in order.
//!
//! Hashes are uniform, so one counting sort on their leading bits leaves every record a step or
//! two from its place.

use super::combiner::{Group, STEP_BITS};
use crate::hash::Hash;

#[derive(Clone, Copy, Default)]
pub struct Pending {
    pub hash: Hash,
    /// A position in the input, or the start and length of the text as two 32-bit halves.
    /// Where `count` is 0, an index into the batch's wide records instead.
    pub place: u64,
    pub count: u32,
    pub group: Group,
}

impl Pending {
    #[inline(always)]
    pub fn run(&self) -> u32 {
        self.group >> STEP_BITS
    }

    #[inline(always)]
    pub fn step(&self) -> u32 {
        self.group % (1 << STEP_BITS)
    }
}

/// `bits` bits of the hash, after its first `skip`. Both are at most 32.
#[inline(always)]
pub fn leading_bits(hash: Hash, skip: u32, bits: u32) -> usize {
    (((hash >> 64) as u64) << skip >> 32 >> (32 - bits)) as usize
}

/// A stable counting sort, with the buffers that it needs.
#[derive(Default)]
pub struct Distributor<T> {
    pub sorted: Vec<T>,
    next: Vec<u32>,
}

impl<T: Copy + Default> Distributor<T> {
    #[inline(always)]
    pub fn sort(
        &mut self,
        items: impl ExactSizeIterator<Item = T> + Clone,
        classes: usize,
        class: impl Fn(T) -> usize,
    ) {
        self.next.clear();
        self.next.resize(classes, 0);
        self.sorted.resize(items.len(), T::default());
        let (next, sorted) = (&mut self.next[..], &mut self.sorted[..]);
        for item in items.clone() {
            next[class(item)] += 1;
        }
        let mut start = 0;
        for size in next.iter_mut() {
            start += std::mem::replace(size, start);
        }
        for item in items {
            let next = &mut next[class(item)];
            sorted[*next as usize] = item;
            *next += 1;
        }
    }
}

impl Distributor<Pending> {
    /// Sorts by hash. All of `bucket` have the same first `shared_bits` bits.
    pub fn sort_by_hash(&mut self, bucket: &[Pending], shared_bits: u32) -> &[Pending] {
        let bits = bucket.len().max(1).ilog2() + 2;
        self.sort(bucket.iter().copied(), 1 << bits, |record| {
            leading_bits(record.hash, shared_bits, bits)
        });
        let sorted = &mut self.sorted[..];
        // Many copies of two keys in one class would make insertion quadratic, so its moves are capped.
        let mut moves_left = 8 * sorted.len();
        for next in 1..sorted.len() {
            if sorted[next - 1].hash <= sorted[next].hash {
                continue;
            }
            let (record, mut at) = (sorted[next], next);
            while at > 0 && sorted[at - 1].hash > record.hash {
                sorted[at] = sorted[at - 1];
                at -= 1;
            }
            sorted[at] = record;
            let Some(left) = moves_left.checked_sub(next - at) else {
                sorted.sort_unstable_by_key(|record| record.hash);
                break;
            };
            moves_left = left;
        }
        sorted
    }
}
