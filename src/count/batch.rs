//! Gathers hashed keys until memory is full, then yields them sorted and added up.
//!
//! A miss in memory costs more than MD5 does, so the batch is only ever written and read in order.
//! Each table of the combiner is appended as a *segment*, roughly sorted while it is in cache.
//! A *bucket* is then the next stretch of every segment: few enough records to sort in cache.

use std::ops::Range;

use super::combiner::{Combiner, Group};
use super::memory::{in_huge_pages, prefetch};
use super::pending::{Distributor, Pending, leading_bits};
use crate::hash::Hash;
use crate::store::{Amount, Place, Result};

/// A segment is in order of group, and then of this many leading bits of the hash.
const SEGMENT_BITS: u32 = 9;
const BUCKET_RECORDS: usize = 4096;

/// What does not fit a [`Pending`].
struct Wide {
    amount: Amount,
    place: u64,
}

/// Bytes in use for records, text, wide records and segments.
type Usage = [usize; 4];

pub struct Batch {
    limit: usize,
    keeps_text: bool,
    records: Vec<Pending>,
    /// In the order of `records`.
    text: Vec<u8>,
    wide: Vec<Wide>,
    /// The records of each that are still to be drained.
    segments: Vec<Range<u32>>,
    /// How many records each group has.
    sizes: Vec<usize>,
    by_hash: Distributor<u32>,
    by_group: Distributor<u32>,
    /// The most that each buffer has held, which is what stays resident.
    peak: Usage,
}

impl Batch {
    /// `limit` is at most 1 GiB.
    pub fn new(limit: usize, keeps_text: bool) -> Batch {
        Batch {
            limit,
            keeps_text,
            records: in_huge_pages(limit),
            text: in_huge_pages(if keeps_text { limit } else { 0 }),
            wide: Vec::new(),
            segments: Vec::new(),
            sizes: Vec::new(),
            by_hash: Distributor::default(),
            by_group: Distributor::default(),
            peak: [0; 4],
        }
    }

    fn usage(&self) -> Usage {
        [
            size_of_val(&self.records[..]),
            self.text.len(),
            size_of_val(&self.wide[..]),
            size_of_val(&self.segments[..]),
        ]
    }

    pub fn has_room_for(&self, combiner: &Combiner) -> bool {
        let keys = combiner.entries.len();
        let added = [
            keys * size_of::<Pending>(),
            if self.keeps_text {
                combiner.keys.bytes()
            } else {
                0
            },
            if combiner.has_sums() {
                keys * size_of::<Wide>()
            } else {
                0
            },
            size_of::<Range<u32>>(),
        ];
        let buffers = self.usage().into_iter().zip(added).zip(self.peak);
        buffers
            .map(|((used, added), peak)| peak.max(used + added))
            .sum::<usize>()
            <= self.limit
    }

    pub fn absorb(&mut self, combiner: &Combiner, hashes: &[Hash]) {
        let entries = &combiner.entries[..];
        let (lowest, highest) = entries
            .iter()
            .fold((Group::MAX, 0), |(lowest, highest), entry| {
                (lowest.min(entry.group), highest.max(entry.group))
            });
        self.sizes
            .resize(self.sizes.len().max(highest as usize + 1), 0);
        self.by_hash
            .sort(0..hashes.len() as u32, 1 << SEGMENT_BITS, |key| {
                leading_bits(hashes[key as usize], 0, SEGMENT_BITS)
            });
        let mut order = &self.by_hash.sorted;
        if lowest < highest {
            self.by_group.sort(
                order.iter().copied(),
                (highest - lowest) as usize + 1,
                |key| (entries[key as usize].group - lowest) as usize,
            );
            order = &self.by_group.sorted;
            entries
                .iter()
                .for_each(|entry| self.sizes[entry.group as usize] += 1);
        } else {
            self.sizes[highest as usize] += entries.len();
        }

        let start = self.records.len() as u32;
        self.records.extend(order.iter().map(|&key| {
            let key = key as usize;
            let mut place = entries[key].position;
            if self.keeps_text {
                let start = self.text.len();
                combiner.keys.append_to(key, &mut self.text);
                place = (start as u64) << 32 | (self.text.len() - start) as u64;
            }
            let amount = combiner.amount(key);
            let count = u32::try_from(amount.count)
                .ok()
                .filter(|_| amount.sum == 0)
                .unwrap_or(0);
            if count == 0 {
                self.wide.push(Wide { amount, place });
                place = self.wide.len() as u64 - 1;
            }
            Pending {
                hash: hashes[key],
                place,
                count,
                group: entries[key].group,
            }
        }));
        self.segments.push(start..self.records.len() as u32);
    }

    /// Empties the batch into `emit`, by group and then by hash, each key once.
    pub fn drain(
        &mut self,
        mut emit: impl FnMut(Group, Hash, Amount, Place) -> Result<()>,
    ) -> Result<()> {
        let (mut bucket, mut distributor) = (Vec::new(), Distributor::default());
        let sizes = (0..).zip(std::mem::take(&mut self.sizes));
        let emitted = sizes
            .filter(|&(_, size)| size > 0)
            .try_for_each(|(group, size)| {
                let bits = (size / BUCKET_RECORDS).max(1).ilog2().min(SEGMENT_BITS);
                (0..1 << bits).try_for_each(|number| {
                    self.take_bucket(&mut bucket, |record| {
                        (record.group, leading_bits(record.hash, 0, bits)) == (group, number)
                    });
                    let sorted = distributor.sort_by_hash(&bucket, bits);
                    sorted
                        .chunk_by(|a, b| a.hash == b.hash)
                        .try_for_each(|same| {
                            let (amount, place) = self.add_up(same)?;
                            emit(group, same[0].hash, amount, place)
                        })
                })
            });
        self.clear();
        emitted
    }

    /// Replaces `bucket` with the records that lead each segment and belong, and caches their text.
    #[inline(always)]
    fn take_bucket(&mut self, bucket: &mut Vec<Pending>, belongs: impl Fn(&Pending) -> bool) {
        bucket.clear();
        for segment in &mut self.segments {
            let rest = &self.records[segment.start as usize..segment.end as usize];
            let taken = rest.iter().take_while(|record| belongs(record)).count();
            bucket.extend_from_slice(&rest[..taken]);
            segment.start += taken as u32;
        }
        if self.keeps_text {
            prefetch(bucket.iter().filter_map(|record| {
                let text = self.text_at(self.unpack(record).1);
                Some(text.first()? | text.last()?)
            }));
        }
    }

    #[inline(always)]
    fn add_up(&self, same: &[Pending]) -> Result<(Amount, Place<'_>)> {
        let (mut amount, mut place) = self.unpack(&same[0]);
        for record in &same[1..] {
            let (more, later) = self.unpack(record);
            amount.add(more)?;
            place = place.min(later);
        }
        Ok(match self.keeps_text {
            true => (amount, Place::Text(self.text_at(place))),
            false => (amount, Place::Input(place)),
        })
    }

    #[inline(always)]
    fn text_at(&self, place: u64) -> &[u8] {
        &self.text[(place >> 32) as usize..][..place as u32 as usize]
    }

    #[inline(always)]
    fn unpack(&self, record: &Pending) -> (Amount, u64) {
        if record.count == 0 {
            let wide = &self.wide[record.place as usize];
            return (wide.amount, wide.place);
        }
        (
            Amount {
                count: record.count.into(),
                sum: 0,
            },
            record.place,
        )
    }

    fn clear(&mut self) {
        let usage = self.usage();
        self.peak = std::array::from_fn(|buffer| self.peak[buffer].max(usage[buffer]));
        if usage.iter().sum::<usize>() < self.limit / 2 {
            // The keys have changed in length, and the memory is held by the wrong buffer.
            *self = Batch::new(self.limit, self.keeps_text);
        }
        self.records.clear();
        self.text.clear();
        self.wide.clear();
        self.segments.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::hash::Hasher;

    #[test]
    fn segments_of_mixed_groups_drain_in_order_with_each_key_added_up() {
        let (hasher, mut rng) = (Hasher::new(&[3; 64]), fastrand::Rng::with_seed(4));
        for keeps_text in [false, true] {
            let (mut batch, mut expected) = (Batch::new(64 << 20, keeps_text), BTreeMap::new());
            let (mut combiner, mut hashes) = (Combiner::new(), Vec::new());
            const LINES: u64 = 80_000;
            for position in 0..LINES {
                // One group of several buckets, some small ones, and segments of one group alone.
                let group = if position > 30_000 && rng.u8(..4) == 0 {
                    rng.u32(..9) * 2
                } else {
                    5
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
                    Amount::default(),
                    if keeps_text {
                        key.clone()
                    } else {
                        position.to_le_bytes().into()
                    },
                );
                expected
                    .entry((group, hasher.hash(&key)))
                    .or_insert(first)
                    .0
                    .add(amount)
                    .unwrap();
                if combiner
                    .add(
                        combiner.quick_hash(group, &key),
                        group,
                        &key,
                        amount,
                        position,
                    )
                    .unwrap()
                    || position + 1 == LINES
                {
                    hasher.hash_all(&combiner.keys, &mut hashes);
                    batch.absorb(&combiner, &hashes);
                    combiner.clear();
                }
            }
            let mut found = Vec::new();
            let drained = batch.drain(|group, hash, amount, place| {
                let place = match place {
                    Place::Text(text) => text.to_vec(),
                    Place::Input(position) => position.to_le_bytes().into(),
                };
                found.push(((group, hash), (amount, place)));
                Ok(())
            });
            drained.unwrap();
            assert!(found.into_iter().eq(expected));
        }
    }
}
