//! Gathers hashed keys until memory is full, then yields them sorted and added up.
//!
//! A miss in memory costs more than MD5 does, so the batch is only ever written and read in order.
//! Each table of the combiner is appended as a *segment*, roughly sorted while it is in cache.
//! A *bucket* is then the next piece of every segment: few enough records to sort in cache.

use std::ops::Range;

use super::combiner::{Combiner, Group, STEP_BITS};
use super::memory::{in_huge_pages, prefetch};
use super::pending::{Distributor, Pending, leading_bits};
use crate::hash::Hash;
use crate::store::{Amount, KeyAt, Result, Step, add_up_steps};

/// A segment is in order of run, and then of this many leading bits of the hash.
const SEGMENT_BITS: u32 = 9;
const BUCKET_RECORDS: usize = 4096;
/// How many records before its use memory is asked for.
const AHEAD: usize = 24;

/// What does not fit a [`Pending`].
struct Wide {
    amount: Amount,
    place: u64,
}

/// What a batch holds for one run.
#[derive(Clone, Copy)]
pub struct Gathered {
    pub run: u32,
    /// The numbers of its first and last step.
    pub steps: (u32, u32),
    /// Before equal keys are added up.
    pub records: usize,
}

/// Takes what a batch yields: each run in turn, and its keys in order of hash.
pub trait Outlet {
    fn start(&mut self, gathered: Gathered) -> Result<()>;
    /// The times of `steps` are their numbers. A run of one step has none.
    fn push(&mut self, hash: Hash, amount: Amount, steps: &mut [Step], key: KeyAt) -> Result<()>;
}

type BucketSorter = (Vec<Pending>, Distributor<Pending>);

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
    /// By the number of the run.
    runs: Vec<Gathered>,
    by_hash: Distributor<u32>,
    by_run: Distributor<u32>,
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
            runs: Vec::new(),
            by_hash: Distributor::default(),
            by_run: Distributor::default(),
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
        if entries.is_empty() {
            return;
        }
        let (lowest, highest) = entries
            .iter()
            .fold((Group::MAX, 0), |(lowest, highest), entry| {
                (lowest.min(entry.group), highest.max(entry.group))
            });
        if lowest == highest {
            self.note(lowest, entries.len());
        } else {
            entries.iter().for_each(|entry| self.note(entry.group, 1));
        }
        self.by_hash
            .sort(0..hashes.len() as u32, 1 << SEGMENT_BITS, |key| {
                leading_bits(hashes[key as usize], 0, SEGMENT_BITS)
            });
        let mut order = &self.by_hash.sorted;
        let (first_run, last_run) = (lowest >> STEP_BITS, highest >> STEP_BITS);
        if first_run < last_run {
            self.by_run.sort(
                order.iter().copied(),
                (last_run - first_run) as usize + 1,
                |key| ((entries[key as usize].group >> STEP_BITS) - first_run) as usize,
            );
            order = &self.by_run.sorted;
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

    #[inline(always)]
    fn note(&mut self, group: Group, records: usize) {
        let (run, step) = (group >> STEP_BITS, group % (1 << STEP_BITS));
        let new = |run| Gathered {
            run,
            steps: (u32::MAX, 0),
            records: 0,
        };
        self.runs.extend((self.runs.len() as u32..=run).map(new));
        let gathered = &mut self.runs[run as usize];
        gathered.steps = (gathered.steps.0.min(step), gathered.steps.1.max(step));
        gathered.records += records;
    }

    /// Empties the batch into `outlet`, each key of a run once.
    pub fn drain(&mut self, outlet: &mut impl Outlet) -> Result<()> {
        let runs = std::mem::take(&mut self.runs).into_iter();
        let mut sorter = BucketSorter::default();
        let mut runs = runs.filter(|run| run.records > 0);
        let emitted = runs.try_for_each(|run| self.drain_run(run, &mut sorter, outlet));
        self.clear();
        emitted
    }

    fn drain_run(
        &mut self,
        gathered: Gathered,
        (bucket, distributor): &mut BucketSorter,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        outlet.start(gathered)?;
        let (has_series, mut steps) = (gathered.steps.0 < gathered.steps.1, Vec::new());
        let buckets = (gathered.records / BUCKET_RECORDS).max(1);
        let bits = buckets.ilog2().min(SEGMENT_BITS);
        let piece = (gathered.records >> bits) / self.segments.len();
        for number in 0..1 << bits {
            self.take_bucket(bucket, piece, |record| {
                (record.run(), leading_bits(record.hash, 0, bits)) == (gathered.run, number)
            });
            let sorted = distributor.sort_by_hash(bucket, bits);
            let mut ahead = AHEAD;
            for same in sorted.chunk_by(|a, b| a.hash == b.hash) {
                ahead += same.len();
                if let Some(later) = sorted.get(ahead) {
                    self.prefetch_rest(later);
                }
                let (amount, key) = self.add_up(same)?;
                if has_series {
                    self.list_steps(same, &mut steps)?;
                }
                outlet.push(same[0].hash, amount, &mut steps, key)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn list_steps(&self, same: &[Pending], steps: &mut Vec<Step>) -> Result<()> {
        steps.clear();
        // A frequent key has a record in every segment, mostly of the step before.
        for records in same.chunk_by(|a, b| a.group == b.group) {
            steps.push(Step {
                time: records[0].step().into(),
                amount: self.add_up(records)?.0,
            });
        }
        add_up_steps(steps)
    }

    /// Replaces `bucket` with the records that lead each segment and belong: about `piece` of each.
    #[inline(always)]
    fn take_bucket(
        &mut self,
        bucket: &mut Vec<Pending>,
        piece: usize,
        belongs: impl Fn(&Pending) -> bool,
    ) {
        bucket.clear();
        let rest =
            |segment: &Range<u32>| &self.records[segment.start as usize..segment.end as usize];
        for index in 0..self.segments.len() {
            // The processor follows only a few dozen streams by itself.
            if let Some(later) = self.segments.get(index + 3) {
                let likely = rest(later).iter().take(4 + piece.min(AHEAD) * 5 / 4);
                likely.step_by(2).for_each(prefetch);
            }
            let rest = rest(&self.segments[index]);
            let taken = rest.iter().take_while(|record| belongs(record)).count();
            bucket.extend_from_slice(&rest[..taken]);
            self.segments[index].start += taken as u32;
        }
    }

    /// Asks for what is kept of a record elsewhere.
    #[inline(always)]
    fn prefetch_rest(&self, record: &Pending) {
        if record.count == 0 {
            prefetch(&self.wide[record.place as usize]);
        } else if self.keeps_text
            && let [first, .., last] = self.text_at(record.place)
        {
            prefetch(first);
            prefetch(last);
        }
    }

    #[inline(always)]
    fn add_up(&self, same: &[Pending]) -> Result<(Amount, KeyAt<'_>)> {
        let (mut amount, mut place) = self.unpack(&same[0]);
        for record in &same[1..] {
            let (more, later) = self.unpack(record);
            amount.add(more)?;
            place = place.min(later);
        }
        Ok(match self.keeps_text {
            true => (amount, KeyAt::Text(self.text_at(place))),
            false => (amount, KeyAt::Input(place)),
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
            let mut found = Found::default();
            batch.drain(&mut found).unwrap();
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
    }
}
