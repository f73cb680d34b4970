//! Gathers hashed keys until memory is full, then yields them sorted and added up.
//!
//! Hashes are uniform, so two distribution passes sort them: one into buckets that fit the cache,
//! and one within each bucket that leaves every record a step or two from its place.

use std::ops::Range;

use super::combiner::{Combiner, Group};
use crate::hash::Hash;
use crate::store::{Amount, Place, Result};

const BUCKET_RECORDS: usize = 2048;
const SHELF_BITS: u32 = 7;
const SHELF_BYTES: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Pending {
    hash: Hash,
    /// A position in the input, or the start and length of the text as two 32-bit halves.
    /// Where `count` is 0, an index into the wide records instead.
    place: u64,
    count: u32,
    group: Group,
}

/// What does not fit a [`Pending`].
struct Wide {
    amount: Amount,
    place: u64,
}

/// Bytes in use for records (twice, for sorting), text and wide records.
type Usage = [usize; 3];

pub struct Batch {
    limit: usize,
    keeps_text: bool,
    records: Vec<Pending>,
    bucketed: Vec<Pending>,
    text: Vec<u8>,
    /// The free part of the open shelf in `text`, for each value of the leading hash bits.
    shelves: Vec<Range<usize>>,
    wide: Vec<Wide>,
    /// The most that each buffer has held, which is what stays resident.
    peak: Usage,
}

impl Batch {
    /// `limit` is at most 1 GiB.
    pub fn new(limit: usize, keeps_text: bool) -> Batch {
        let (records, bucketed) = (in_huge_pages(limit / 2), in_huge_pages(limit / 2));
        Batch {
            limit,
            keeps_text,
            records,
            bucketed,
            text: in_huge_pages(if keeps_text { limit } else { 0 }),
            shelves: vec![0..0; 1 << SHELF_BITS],
            wide: Vec::new(),
            peak: [0; 3],
        }
    }

    fn peak_with(&self, combiner: &Combiner) -> Usage {
        let keys = combiner.entries.len();
        let text = if self.keeps_text {
            combiner.keys.bytes()
        } else {
            0
        };
        let wide = if combiner.has_sums() { keys } else { 0 };
        let usage = [
            (self.records.len() + keys) * 2 * size_of::<Pending>(),
            self.text.len() + text,
            (self.wide.len() + wide) * size_of::<Wide>(),
        ];
        std::array::from_fn(|buffer| usage[buffer].max(self.peak[buffer]))
    }

    pub fn has_room_for(&self, combiner: &Combiner) -> bool {
        self.peak_with(combiner).iter().sum::<usize>() <= self.limit
    }

    pub fn absorb(&mut self, combiner: &Combiner, hashes: &[Hash]) {
        self.peak = self.peak_with(combiner);
        for (index, (entry, &hash)) in combiner.entries.iter().zip(hashes).enumerate() {
            let mut place = entry.position;
            if self.keeps_text {
                let key = combiner.keys.get(index);
                place = (self.shelve(key, hash) as u64) << 32 | key.len() as u64;
            }
            let amount = combiner.amount(index);
            let count = u32::try_from(amount.count)
                .ok()
                .filter(|_| amount.sum == 0)
                .unwrap_or(0);
            if count == 0 {
                self.wide.push(Wide { amount, place });
                place = self.wide.len() as u64 - 1;
            }
            self.records.push(Pending {
                hash,
                place,
                count,
                group: entry.group,
            });
        }
    }

    /// Empties the batch into `emit`, by group and then by hash, each key once.
    pub fn drain(
        &mut self,
        groups: usize,
        mut emit: impl FnMut(Group, Hash, Amount, Place) -> Result<()>,
    ) -> Result<()> {
        let ends = self.bucket(groups);
        let (mut sorted, mut starts) = (Vec::new(), Vec::new());
        let mut start = 0;
        for (end, used_bits) in ends {
            sort_bucket(
                &self.bucketed[start..end],
                used_bits,
                &mut sorted,
                &mut starts,
            );
            start = end;
            for same in sorted.chunk_by(|a, b| a.hash == b.hash) {
                let (mut amount, mut place) = self.unpack(&same[0]);
                for record in &same[1..] {
                    let (more, later) = self.unpack(record);
                    amount.add(more)?;
                    place = place.min(later);
                }
                let place = match self.keeps_text {
                    true => {
                        Place::Text(&self.text[(place >> 32) as usize..][..place as u32 as usize])
                    }
                    false => Place::Input(place),
                };
                emit(same[0].group, same[0].hash, amount, place)?;
            }
        }
        self.clear();
        Ok(())
    }

    /// Text is read back in hash order. Keys that share their leading hash bits are therefore kept
    /// on the same few shelves, so that a bucket's text is fetched by the page and not by the key.
    #[inline]
    fn shelve(&mut self, key: &[u8], hash: Hash) -> usize {
        if key.len() > SHELF_BYTES / 8 {
            self.text.extend_from_slice(key);
            return self.text.len() - key.len();
        }
        let free = &mut self.shelves[leading_bits(hash, 0, SHELF_BITS)];
        if free.len() < key.len() {
            *free = self.text.len()..self.text.len() + SHELF_BYTES;
            self.text.resize(free.end, 0);
        }
        let start = free.start;
        free.start += key.len();
        self.text[start..free.start].copy_from_slice(key);
        start
    }

    fn clear(&mut self) {
        let used = self.records.len() * 2 * size_of::<Pending>()
            + self.text.len()
            + self.wide.len() * size_of::<Wide>();
        if used < self.limit / 2 {
            // The keys have changed in length, and the memory is held by the wrong buffer.
            *self = Batch::new(self.limit, self.keeps_text);
        }
        self.records.clear();
        self.text.clear();
        self.shelves.fill(0..0);
        self.wide.clear();
    }

    #[inline]
    fn unpack(&self, record: &Pending) -> (Amount, u64) {
        if record.count > 0 {
            return (
                Amount {
                    count: record.count.into(),
                    sum: 0,
                },
                record.place,
            );
        }
        let wide = &self.wide[record.place as usize];
        (wide.amount, wide.place)
    }

    /// Distributes the records by group and leading hash bits. Returns the end of each bucket,
    /// and how many bits its hashes share.
    fn bucket(&mut self, groups: usize) -> Vec<(usize, u32)> {
        let mut sizes = vec![0usize; groups];
        match groups {
            1 => sizes[0] = self.records.len(),
            _ => self
                .records
                .iter()
                .for_each(|record| sizes[record.group as usize] += 1),
        }
        let mut buckets = Vec::new();
        let firsts: Vec<(usize, u32)> = sizes
            .iter()
            .map(|size| {
                let bits = (size / BUCKET_RECORDS).max(1).ilog2();
                buckets.resize(buckets.len() + (1 << bits), (0, bits));
                (buckets.len() - (1 << bits), bits)
            })
            .collect();
        let mut ends = Vec::new();
        distribute(
            &self.records,
            &mut self.bucketed,
            &mut ends,
            buckets.len(),
            |record| {
                let (first, bits) = firsts[record.group as usize];
                first + leading_bits(record.hash, 0, bits)
            },
        );
        buckets
            .iter()
            .zip(ends)
            .map(|(&(_, bits), end)| (end as usize, bits))
            .collect()
    }
}

/// An empty vector of `bytes` capacity. A batch is filled once and then read all over, so with
/// small pages its time goes to page faults and address translation.
fn in_huge_pages<T>(bytes: usize) -> Vec<T> {
    const HUGE_PAGE: usize = 2 << 20;
    // A small batch could not spare the unused part of a huge page.
    if bytes < 8 * HUGE_PAGE {
        return Vec::new();
    }
    let mut vector = Vec::<T>::with_capacity(bytes / size_of::<T>());
    let start = vector.as_mut_ptr().cast::<libc::c_void>();
    let aligned = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    // SAFETY: the range lies within the allocation, and this advice leaves its content as it is.
    unsafe {
        libc::madvise(
            aligned,
            (bytes / HUGE_PAGE - 2) * HUGE_PAGE,
            libc::MADV_HUGEPAGE,
        )
    };
    vector
}

/// `bits` bits of the hash, after its first `skip`. Both are at most 32.
#[inline(always)]
fn leading_bits(hash: Hash, skip: u32, bits: u32) -> usize {
    (((hash >> 64) as u64) << skip >> 32 >> (32 - bits)) as usize
}

/// A counting sort of `from` into `to`, which leaves the end of each class in `ends`.
#[inline(always)]
fn distribute(
    from: &[Pending],
    to: &mut Vec<Pending>,
    ends: &mut Vec<u32>,
    classes: usize,
    class: impl Fn(&Pending) -> usize,
) {
    ends.clear();
    ends.resize(classes, 0);
    for record in from {
        ends[class(record)] += 1;
    }
    let mut start = 0;
    for end in ends.iter_mut() {
        start += std::mem::replace(end, start);
    }
    to.resize(from.len(), Pending::default());
    for record in from {
        let next = &mut ends[class(record)];
        to[*next as usize] = *record;
        *next += 1;
    }
}

fn sort_bucket(bucket: &[Pending], used_bits: u32, sorted: &mut Vec<Pending>, ends: &mut Vec<u32>) {
    let bits = bucket.len().max(1).ilog2() + 2;
    distribute(bucket, sorted, ends, 1 << bits, |record| {
        leading_bits(record.hash, used_bits, bits)
    });
    // Many copies of two keys in one class would make insertion quadratic, so its moves are capped.
    let mut moves_left = 8 * sorted.len();
    for next in 1..sorted.len() {
        let record = sorted[next];
        let mut at = next;
        while at > 0 && sorted[at - 1].hash > record.hash {
            sorted[at] = sorted[at - 1];
            at -= 1;
        }
        if at < next {
            sorted[at] = record;
            let Some(left) = moves_left.checked_sub(next - at) else {
                return sorted.sort_unstable_by_key(|record| record.hash);
            };
            moves_left = left;
        }
    }
}
