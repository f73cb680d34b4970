//! Walks many runs together, adding up each key's records as it goes.
//!
//! Hashes are uniform, so a range of them holds a predictable share of every run. The scan takes
//! one such *slice* at a time, small enough for the processor's cache, and adds it up in a table:
//! constant work a record, however many runs there are. Where the runs are too many to hold a page
//! of each, it holds a part of each page.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::amount::{Amount, Step, add_up_steps};
use super::cursor::Cursor;
use super::page::PAGE_SIZE;
use super::record::Record;
use super::run::Run;
use super::selection::RunSet;
use super::text::TextReader;
use super::values::{ListAt, ListSources};
use crate::hash::Hash;
use crate::store::Result;
use crate::store::error::StoreError;
use crate::store::view::Content;

const CACHED_RECORDS: usize = 1024;
/// A total, a baseline and up to twelve slots, with room for an unlucky slice.
const BYTES_PER_TOTAL: usize = 160;
/// So many steps take the room of one total.
const STEPS_PER_TOTAL: u64 = 2;
const SMALLEST_SHARE: usize = 128;

/// Splits `hashes` into `parts` equal ranges.
pub fn hash_ranges(
    hashes: RangeInclusive<Hash>,
    parts: usize,
) -> impl Iterator<Item = RangeInclusive<Hash>> {
    let (first, last) = hashes.into_inner();
    let width = (last - first) / parts as Hash;
    (1..=parts).map(move |part| {
        let from = first + (part as Hash - 1) * width;
        from..=if part == parts {
            last
        } else {
            from + width - 1
        }
    })
}

/// One key's records, added up.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Total {
    pub hash: Hash,
    pub amount: Amount,
    /// Where its text is in the run `source`; in runs without text, its first place in the input.
    pub offset: u64,
    pub len: u32,
    /// An index into the scanned runs, followed by the baseline runs.
    pub source: u32,
}

/// The keys of one range of hashes, in the order of their text.
#[derive(Default)]
pub struct Slice {
    pub totals: Vec<Total>,
    /// Beside `totals`, as far as the last one that the baseline runs hold.
    baselines: Vec<Amount>,
    /// An open-addressed index: 0, or a position in `totals` plus one. At most half full.
    slots: Vec<u32>,
    /// The steps of all keys, each with the position plus one of its key's step before.
    steps: Vec<(Step, u32)>,
    /// Beside `totals`, where the scan is with steps: the position plus one of the key's last.
    last_steps: Vec<u32>,
    /// The same two for the keys' lists, in a table of values.
    lists: Vec<(ListAt, u32)>,
    last_lists: Vec<u32>,
}

impl Slice {
    /// What the baseline runs hold of the key at `index` in `totals`.
    #[inline]
    pub fn baseline(&self, index: usize) -> Amount {
        self.baselines.get(index).copied().unwrap_or_default()
    }

    /// The steps of the key at `index` in `totals`, in no order, and a time perhaps in several. There are none unless
    /// the scan is [with steps](Scanner::with_steps).
    #[inline]
    pub fn steps(&self, index: usize) -> impl Iterator<Item = Step> {
        linked(
            &self.steps,
            self.last_steps.get(index).copied().unwrap_or(0),
        )
    }

    /// The lists of values of the key at `index` in `totals`.
    pub(super) fn lists(&self, index: usize) -> impl Iterator<Item = ListAt> {
        linked(&self.lists, self.last_lists[index])
    }

    #[inline(always)]
    fn add_list(&mut self, record: &Record, source: u32) -> Result<()> {
        let position = self.position(record, source);
        self.last_lists.resize(self.totals.len(), 0);
        let list = ListAt {
            source,
            offset: record.offset,
            end: record.offset.wrapping_add(record.len),
        };
        self.lists.push((list, self.last_lists[position]));
        self.last_lists[position] = self.lists.len() as u32;
        self.totals[position].amount.add(record.amount)
    }

    fn reset(&mut self, expected: usize) {
        self.totals.clear();
        self.baselines.clear();
        self.steps.clear();
        self.last_steps.clear();
        self.lists.clear();
        self.last_lists.clear();
        self.slots.clear();
        self.slots.resize((expected * 6).next_power_of_two(), 0);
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
            len: len as u32,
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

/// The items from the one at position `last`, each of which has the position of the one before. Both count from 1.
#[inline(always)]
fn linked<T: Copy>(items: &[(T, u32)], last: u32) -> impl Iterator<Item = T> {
    let at = |link: u32| Some(items[link.checked_sub(1)? as usize]);
    std::iter::successors(at(last), move |&(_, before)| at(before)).map(|(item, _)| item)
}

pub struct Scanner<'a> {
    has_text: bool,
    content: Content,
    /// `None` unless the scan is with steps.
    round: Option<Box<dyn Fn(i64) -> i64 + 'a>>,
    cursors: Vec<Cursor<'a>>,
    first_baseline: usize,
    texts: Vec<TextReader<'a>>,
    text_buffer: Vec<u8>,
    /// The records in a slice, and the hashes.
    expected: usize,
    width: Hash,
    next: Option<Hash>,
    last: Hash,
}

/// What it takes to hold a page of records and one of text.
fn page_bytes(set: &RunSet, run: &Run) -> usize {
    let pages = 1 + usize::from(set.layout.text);
    // Compressed text may be many times as long as its page.
    let page = (run.disk_bytes as usize).saturating_mul(4).min(PAGE_SIZE);
    size_of::<(Cursor, TextReader)>() + pages * page
}

fn all_runs<'s, 'a>(sides: &'s [RunSet<'a>]) -> impl Iterator<Item = (&'s RunSet<'a>, &'s Run)> {
    (sides.iter()).flat_map(|set| set.runs.iter().map(move |run| (set, run)))
}

fn slice_records(runs: usize) -> usize {
    CACHED_RECORDS.max(16 * runs)
}

impl<'a> Scanner<'a> {
    /// The memory with which a scan of `sides` reads no page twice.
    pub fn memory_needed(sides: &[RunSet]) -> usize {
        let pages: usize = all_runs(sides).map(|(set, run)| page_bytes(set, run)).sum();
        pages + slice_records(all_runs(sides).count()) * BYTES_PER_TOTAL
    }

    /// Scans `hashes` of the first of `sides`, and of a second as its baseline, in about `memory`.
    pub fn new(sides: &[RunSet<'a>], hashes: RangeInclusive<Hash>, memory: usize) -> Scanner<'a> {
        let runs = all_runs(sides).count();
        let has_text = sides[0].layout.text;
        let records = sides.iter().map(RunSet::records).sum::<u64>() as usize;
        let expected = slice_records(runs)
            .min(memory / 3 / BYTES_PER_TOTAL)
            .min(records)
            .max(1);
        let for_pages = memory.saturating_sub(expected * BYTES_PER_TOTAL);

        // Small runs leave the rest of their share to the large ones.
        let mut sizes: Vec<usize> = all_runs(sides)
            .map(|(set, run)| page_bytes(set, run))
            .collect();
        sizes.sort_unstable();
        let mut left = for_pages;
        let mut share = PAGE_SIZE;
        for (index, size) in sizes.into_iter().enumerate() {
            let fair = left / (runs - index);
            if size > fair {
                let bytes = fair.saturating_sub(size_of::<(Cursor, TextReader)>());
                share = (bytes / (1 + usize::from(has_text))).max(SMALLEST_SHARE);
                break;
            }
            left -= size;
        }

        let cursor = |(set, run): (&RunSet<'a>, &Run)| {
            let mut cursor = set.cursor(run).within(share);
            cursor.skip_to(*hashes.start());
            cursor
        };
        let text = |(set, run): (&RunSet<'a>, &Run)| TextReader::new(set.snapshot, run, share);
        Scanner {
            has_text,
            content: sides[0].content,
            round: None,
            cursors: all_runs(sides).map(cursor).collect(),
            first_baseline: sides[0].runs.len(),
            texts: all_runs(sides).map(text).collect(),
            text_buffer: Vec::new(),
            expected,
            width: Hash::MAX / records.div_ceil(expected).max(1) as Hash,
            next: Some(*hashes.start()),
            last: *hashes.end(),
        }
    }

    /// Scans one set. Given `round`, which moves a time to the start of the step that it is wanted
    /// in, it also gathers [when](Self::steps) each key's lines fell.
    pub fn with_steps(
        set: &RunSet<'a>,
        hashes: RangeInclusive<Hash>,
        memory: usize,
        round: Option<impl Fn(i64) -> i64 + 'a>,
    ) -> Self {
        let mut scanner = Scanner::new(std::slice::from_ref(set), hashes, memory);
        // The steps of values stay in their lists.
        if round.is_some() && set.content != Content::Values {
            let steps: u64 = set.runs.iter().map(|run| run.steps).sum();
            let slices = (steps / STEPS_PER_TOTAL).div_ceil(scanner.expected as u64);
            scanner.width = scanner.width.min(Hash::MAX / Hash::from(slices.max(1)));
        }
        scanner.round = round.map(|round| Box::new(round) as _);
        scanner
    }

    /// Makes the next slice start at `hash`, unless an earlier one has covered that.
    #[inline]
    pub(super) fn skip_to(&mut self, hash: Hash) -> bool {
        let is_unread = self.next.is_some_and(|next| next <= hash);
        if is_unread {
            self.next = Some(hash);
            (self.cursors.iter_mut()).for_each(|cursor| cursor.skip_to(hash));
        }
        is_unread
    }

    pub(super) fn list_sources(&mut self) -> ListSources<'_, 'a> {
        ListSources {
            cursors: &self.cursors,
            texts: &mut self.texts,
            round: self.round.as_deref(),
        }
    }

    /// Fills `slice` with the next range of hashes; false at the end.
    pub fn next(&mut self, slice: &mut Slice) -> Result<bool> {
        let Some(from) = self.next.filter(|&next| next <= self.last) else {
            return Ok(false);
        };
        let through = from.saturating_add(self.width).min(self.last);
        self.next = through.checked_add(1);
        slice.reset(self.expected);
        let keeps_first_place = !self.has_text;
        for (source, cursor) in self.cursors.iter_mut().enumerate() {
            if source >= self.first_baseline {
                cursor.each_through(through, |record, _| {
                    let position = slice.position(&record, source as u32);
                    (slice.baselines).resize(slice.totals.len(), Amount::default());
                    slice.baselines[position].add(record.amount)
                })?;
            } else if self.content == Content::Values {
                cursor.each_through(through, |record, _| slice.add_list(&record, source as u32))?;
            } else if let Some(round) = &self.round {
                let usual = 2 * self.expected * STEPS_PER_TOTAL as usize;
                cursor.each_through(through, |record, steps| {
                    let position = slice.position(&record, source as u32);
                    slice.last_steps.resize(slice.totals.len(), 0);
                    let last = &mut slice.last_steps[position];
                    steps.each(|mut step| {
                        // One key can have years of minutes. Rounding every key's now would be slower.
                        if slice.steps.len() > usual {
                            step.time = round(step.time);
                            let latest = (*last as usize).checked_sub(1);
                            let latest = latest.map(|position| &mut slice.steps[position].0);
                            if let Some(same) = latest.filter(|latest| latest.time == step.time) {
                                return same.amount.add(step.amount);
                            }
                        }
                        slice.steps.push((step, *last));
                        *last = slice.steps.len() as u32;
                        Ok(())
                    })?;
                    slice.totals[position].amount.add(record.amount)
                })?;
            } else {
                cursor.each_through(through, |record, _| {
                    let position = slice.position(&record, source as u32);
                    let total = &mut slice.totals[position];
                    if keeps_first_place {
                        total.offset = total.offset.min(record.offset);
                    }
                    total.amount.add(record.amount)
                })?;
            }
        }
        Ok(true)
    }

    /// Visits the total of each remaining key, in no order.
    #[inline]
    pub fn each_total<E: From<StoreError>>(
        &mut self,
        mut visit: impl FnMut(&Total) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut slice = Slice::default();
        while self.next(&mut slice)? {
            slice.totals.iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }

    /// How many of the remaining keys have an amount that `selects` accepts.
    pub fn count(&mut self, selects: impl Fn(Amount) -> bool) -> Result<u64> {
        let mut keys = 0;
        self.each_total(|total| -> Result<()> {
            keys += u64::from(selects(total.amount));
            Ok(())
        })?;
        Ok(keys)
    }

    /// Replaces `steps` with those of the key at `index` in `slice`. There are none unless the scan
    /// is [with steps](Self::with_steps).
    #[inline]
    pub fn steps(&self, slice: &Slice, index: usize, steps: &mut Vec<Step>) -> Result<()> {
        steps.clear();
        let Some(round) = &self.round else {
            return Ok(());
        };
        steps.extend(slice.steps(index).map(|step| Step {
            time: round(step.time),
            ..step
        }));
        steps.reverse();
        add_up_steps(steps)
    }

    /// The key of a total, where the runs keep text.
    #[inline]
    pub fn text(&mut self, total: &Total) -> Result<&[u8]> {
        debug_assert_eq!(self.content, Content::Keys);
        self.texts[total.source as usize].read(
            total.offset,
            total.len.into(),
            &mut self.text_buffer,
        )
    }
}
