//! Walks many runs together, adding up each key's records as it goes.
//!
//! Hashes are uniform, so a stretch of the hash space holds a predictable share of every run.
//! The scan takes one such *slice* at a time, small enough for the processor's cache, and adds it
//! up in a table: constant work a record, however many runs there are. Where the runs are too
//! many to hold a page of each, slices are as large as memory allows and pages are read again.

use std::ops::RangeInclusive;

use super::cursor::Cursor;
use super::page::PAGE_SIZE;
use super::run::RunId;
use super::{Amount, Layout, Record, Result, Run, Snapshot, TextReader};
use crate::hash::Hash;

const CACHED_RECORDS: usize = 4096;
/// A total, a baseline and up to four slots, with room for an unlucky slice.
const BYTES_PER_TOTAL: usize = 160;

/// Splits the hash space into `parts` equal ranges.
pub fn hash_ranges(parts: usize) -> impl Iterator<Item = RangeInclusive<Hash>> {
    let width = Hash::MAX / parts as Hash;
    (0..parts as Hash).map(move |part| {
        let last = if part + 1 == parts as Hash {
            Hash::MAX
        } else {
            (part + 1) * width - 1
        };
        part * width..=last
    })
}

/// One key's records, added up.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    pub hash: Hash,
    pub amount: Amount,
    /// Where its text is in the run `source`; in runs without text, its first place in the input.
    pub offset: u64,
    pub len: u32,
    /// An index into the scanned runs, followed by the baseline runs.
    pub source: u32,
}

/// The keys of one stretch of hashes, in the order of their text.
#[derive(Default)]
pub struct Slice {
    pub totals: Vec<Total>,
    /// Beside `totals`, as far as the last one that the baseline runs hold.
    baselines: Vec<Amount>,
    /// An open-addressed index: 0, or a position in `totals` plus one. At most half full.
    slots: Vec<u32>,
}

impl Slice {
    /// What the baseline runs hold of the key at `index` in `totals`.
    #[inline]
    pub fn baseline(&self, index: usize) -> Amount {
        self.baselines.get(index).copied().unwrap_or_default()
    }

    fn reset(&mut self, expected: usize) {
        self.totals.clear();
        self.baselines.clear();
        self.slots.clear();
        self.slots.resize((expected * 3).next_power_of_two(), 0);
    }

    /// The position of the record's key, which is added with no amount if it is new.
    #[inline(always)]
    fn position(&mut self, record: &Record, source: u32) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = record.hash as usize & mask;
        while let Some(position) = (self.slots[slot] as usize).checked_sub(1) {
            if self.totals[position].hash == record.hash {
                return position;
            }
            slot = (slot + 1) & mask;
        }
        let Record {
            hash, offset, len, ..
        } = *record;
        self.totals.push(Total {
            hash,
            amount: Amount::default(),
            offset,
            len,
            source,
        });
        self.slots[slot] = self.totals.len() as u32;
        if self.totals.len() * 2 > self.slots.len() {
            self.grow();
        }
        self.totals.len() - 1
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![0; self.slots.len() * 2];
        let mask = self.slots.len() - 1;
        for (position, total) in self.totals.iter().enumerate() {
            let mut slot = total.hash as usize & mask;
            while self.slots[slot] != 0 {
                slot = (slot + 1) & mask;
            }
            self.slots[slot] = position as u32 + 1;
        }
    }
}

pub struct Scanner<'a> {
    layout: Layout,
    ids: Vec<RunId>,
    cursors: Vec<Cursor<'a>>,
    first_baseline: usize,
    /// One a run where pages are held, and otherwise one for all.
    texts: Vec<TextReader<'a>>,
    text_buffer: Vec<u8>,
    holds_pages: bool,
    expected: usize,
    width: Hash,
    next: Option<Hash>,
    last: Hash,
}

impl<'a> Scanner<'a> {
    /// Scans `range` of `runs`, and of `baseline` beside them, in about `memory` bytes.
    pub fn new(
        snapshot: &'a Snapshot,
        layout: Layout,
        [runs, baseline]: [&[&Run]; 2],
        range: RangeInclusive<Hash>,
        memory: usize,
    ) -> Scanner<'a> {
        let all = || runs.iter().chain(baseline);
        let pages = if layout.text { 2 } else { 1 };
        let held: usize = all()
            .map(|run| pages * (run.disk_bytes as usize).clamp(4096, PAGE_SIZE))
            .sum();
        let holds_pages = held <= memory / 2;
        let records = all().map(|run| run.records as usize).sum::<usize>();
        let wanted = if holds_pages {
            CACHED_RECORDS.max(16 * all().count())
        } else {
            usize::MAX
        };
        let expected = wanted.min(memory / BYTES_PER_TOTAL).min(records).max(1);
        let mut cursors: Vec<Cursor> = all()
            .map(|run| Cursor::new(snapshot, run, layout))
            .collect();
        cursors
            .iter_mut()
            .for_each(|cursor| cursor.skip_to(*range.start()));
        let readers = if holds_pages { cursors.len() } else { 1 };
        Scanner {
            layout,
            ids: all().map(|run| run.id).collect(),
            cursors,
            first_baseline: runs.len(),
            texts: (0..readers).map(|_| TextReader::new(snapshot)).collect(),
            text_buffer: Vec::new(),
            holds_pages,
            expected,
            width: Hash::MAX / records.div_ceil(expected).max(1) as Hash,
            next: Some(*range.start()),
            last: *range.end(),
        }
    }

    /// Fills `slice` with the next stretch; false at the end of the range.
    pub fn next(&mut self, slice: &mut Slice) -> Result<bool> {
        let Some(from) = self.next.filter(|&next| next <= self.last) else {
            return Ok(false);
        };
        let through = from.saturating_add(self.width).min(self.last);
        self.next = through.checked_add(1);
        slice.reset(self.expected);
        let keeps_first_place = !self.layout.text;
        for (source, cursor) in self.cursors.iter_mut().enumerate() {
            if source < self.first_baseline {
                cursor.each_through(through, |record| {
                    let position = slice.position(&record, source as u32);
                    let total = &mut slice.totals[position];
                    if keeps_first_place {
                        total.offset = total.offset.min(record.offset);
                    }
                    total.amount.add(record.amount)
                })?;
            } else {
                cursor.each_through(through, |record| {
                    let position = slice.position(&record, source as u32);
                    slice
                        .baselines
                        .resize(slice.totals.len(), Amount::default());
                    slice.baselines[position].add(record.amount)
                })?;
            }
            if !self.holds_pages {
                cursor.release();
            }
        }
        Ok(true)
    }

    /// The key of a total, where the runs keep text.
    #[inline]
    pub fn text(&mut self, total: &Total) -> Result<&[u8]> {
        let source = total.source as usize;
        let reader = &mut self.texts[if self.holds_pages { source } else { 0 }];
        reader.read(
            self.ids[source],
            total.offset,
            total.len,
            &mut self.text_buffer,
        )
    }
}
