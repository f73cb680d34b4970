//! The records of a batch, and putting some thousands of them in order.
//!
//! Hashes are uniform, so one counting sort on their leading bits leaves every record a step or
//! two from its place.

use std::ops::Range;

use super::group::{Group, run_of};
use super::memory::prefetch;
use crate::hash::Hash;
use crate::store::Result;

/// A segment is in order of run, and then of this many leading bits of the hash.
pub const SEGMENT_BITS: u32 = 9;
const BUCKET_RECORDS: usize = 4096;
/// No more of a segment than this is asked for before its use.
const PREFETCHED_RECORDS: usize = 24;

#[derive(Clone, Copy, Default)]
pub struct Pending {
    pub hash: Hash,
    /// A position in the input, or the start and length of the key's text as two 32-bit halves.
    /// Where `count` is 0 they are those of a list: of steps, or in a table of values of words.
    pub place: u64,
    pub count: u32,
    pub group: Group,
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
    /// `class` and `item` are of each number in `numbers`.
    #[inline(always)]
    pub fn sort(
        &mut self,
        numbers: Range<usize>,
        classes: usize,
        class: impl Fn(usize) -> usize,
        item: impl Fn(usize) -> T,
    ) {
        self.next.clear();
        self.next.resize(classes, 0);
        self.sorted.resize(numbers.len(), T::default());
        let next = &mut self.next[..];
        let sorted = &mut self.sorted[..];
        for number in numbers.clone() {
            next[class(number)] += 1;
        }
        let mut start = 0;
        for size in next.iter_mut() {
            start += std::mem::replace(size, start);
        }
        for number in numbers {
            let next = &mut next[class(number)];
            sorted[*next as usize] = item(number);
            *next += 1;
        }
    }

    /// The items of one class, after a sort.
    #[inline(always)]
    pub fn class(&self, class: usize) -> &[T] {
        let start = class.checked_sub(1).map_or(0, |before| self.next[before]);
        &self.sorted[start as usize..self.next[class] as usize]
    }
}

impl Distributor<Pending> {
    /// Sorts by hash. All of `bucket` have the same first `shared_bits` bits.
    fn sort_by_hash(&mut self, bucket: &[Pending], shared_bits: u32) -> &[Pending] {
        let bits = bucket.len().max(1).ilog2() + 2;
        let class = |index: usize| leading_bits(bucket[index].hash, shared_bits, bits);
        self.sort(0..bucket.len(), 1 << bits, class, |index| bucket[index]);
        let sorted = &mut self.sorted[..];
        // Many copies of two keys in one class would make insertion quadratic, so its moves are capped.
        let mut moves_left = 8 * sorted.len();
        for next in 1..sorted.len() {
            if sorted[next - 1].hash <= sorted[next].hash {
                continue;
            }
            let record = sorted[next];
            let mut at = next;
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

/// Reads the segments of a batch together, a bucket at a time.
pub struct Buckets<'b> {
    /// What is left of each segment.
    segments: Vec<&'b [Pending]>,
    bucket: Vec<Pending>,
    distributor: Distributor<Pending>,
}

impl<'b> Buckets<'b> {
    /// Leaves out the runs before `run`.
    pub fn from_run(run: u32, records: &'b [Pending], segments: &[Range<u32>]) -> Buckets<'b> {
        let segment = |range: &Range<u32>| {
            let segment = &records[range.start as usize..range.end as usize];
            &segment[segment.partition_point(|record| run_of(record.group) < run)..]
        };
        Buckets {
            segments: segments.iter().map(segment).collect(),
            bucket: Vec::new(),
            distributor: Distributor::default(),
        }
    }

    /// Gives the records of the next run, which are about `records`, in order of hash. Those of one
    /// key are in one bucket.
    #[inline(always)]
    pub fn each(
        &mut self,
        run: u32,
        records: usize,
        mut visit: impl FnMut(&[Pending]) -> Result<()>,
    ) -> Result<()> {
        let leads = |segment: &&mut &[Pending]| {
            segment
                .first()
                .is_some_and(|first| run_of(first.group) == run)
        };
        let mut segments = Vec::from_iter(self.segments.iter_mut().filter(leads));
        let bits = (records / BUCKET_RECORDS).max(1).ilog2().min(SEGMENT_BITS);
        let piece = (records >> bits) / segments.len().max(1);
        for number in 0..1 << bits {
            let belongs = |record: &&Pending| {
                (run_of(record.group), leading_bits(record.hash, 0, bits)) == (run, number)
            };
            self.bucket.clear();
            for index in 0..segments.len() {
                // The processor follows only a few dozen streams by itself.
                if let Some(later) = segments.get(index + 3) {
                    let likely = later.iter().take(4 + piece.min(PREFETCHED_RECORDS) * 5 / 4);
                    likely.step_by(2).for_each(|record| prefetch(record));
                }
                let segment = &mut *segments[index];
                let (taken, rest) = segment.split_at(segment.iter().take_while(belongs).count());
                self.bucket.extend_from_slice(taken);
                *segment = rest;
            }
            visit(self.distributor.sort_by_hash(&self.bucket, bits))?;
        }
        Ok(())
    }
}
