//! Turns records, given in hash order, into the pages of a run.

use std::mem;

use super::filter::{self, KEYS_PER_PAGE};
use super::page::{Kind, MAX_PAYLOAD, PAGE_SIZE, Page};
use super::record::MAX_RECORD_LEN;
use super::{Amount, Layout, Record, Result, Run};
use crate::hash::Hash;

/// How many of its heaviest records a run keeps in its head.
pub const HEAD_LEN: usize = 1024;

/// Where a key's text is to be found.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Text(&'a [u8]),
    Input(u64),
}

pub struct RunBuilder {
    run: Run,
    layout: Layout,
    /// The open record page, from its first covered hash on.
    records: Vec<u8>,
    text: Vec<u8>,
    filter_from: Hash,
    filter_hashes: Vec<Hash>,
    /// Every record whose measure is above `run.cut` is among these.
    head: Vec<Record>,
    pages: Vec<Page>,
}

impl RunBuilder {
    pub fn new(run: Run, layout: Layout) -> RunBuilder {
        RunBuilder::resume(run, layout, 0, Vec::new())
    }

    /// Continues a run that holds every hash below `from`.
    pub(super) fn resume(run: Run, layout: Layout, from: Hash, head: Vec<Record>) -> RunBuilder {
        RunBuilder {
            run,
            layout,
            records: from.to_le_bytes().to_vec(),
            text: Vec::new(),
            filter_from: from,
            filter_hashes: Vec::new(),
            head,
            pages: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, hash: Hash, amount: Amount, place: Place) -> Result<()> {
        let (offset, len) = match place {
            Place::Input(offset) => (offset, 0),
            Place::Text(text) => (self.push_text(text), text.len() as u32),
        };
        // A full page ends just below the next hash, which leaves no gap and never overflows.
        if self.records.len() + MAX_RECORD_LEN > MAX_PAYLOAD {
            self.close_records(hash - 1);
            self.records.reserve_exact(PAGE_SIZE);
            self.records.extend(hash.to_le_bytes());
        }
        let record = Record {
            hash,
            amount,
            offset,
            len,
        };
        self.layout.encode(&record, &mut self.records);
        self.run.records += 1;
        self.run.total.add(amount)?;
        if self.layout.indexed {
            self.index(record);
        }
        Ok(())
    }

    /// Hands over the finished pages once they are worth a trip to the writer.
    #[inline]
    pub fn take_pages(&mut self) -> Option<Vec<Page>> {
        (self.pages.len() >= 8).then(|| mem::take(&mut self.pages))
    }

    /// Closes the pages at the run's [ceiling](Run::ceiling).
    pub fn finish(mut self) -> (Run, Vec<Page>) {
        let last = self.run.ceiling();
        self.close_records(last);
        if !self.text.is_empty() {
            self.close_text();
        }
        if self.layout.indexed {
            self.close_filter(last);
            self.close_head();
        }
        (self.run, self.pages)
    }

    #[inline]
    fn push_text(&mut self, mut text: &[u8]) -> u64 {
        let offset = self.run.text_bytes;
        while let Some((fitting, rest)) = text.split_at_checked(MAX_PAYLOAD - self.text.len()) {
            self.append_text(fitting);
            self.close_text();
            self.text.reserve_exact(PAGE_SIZE);
            text = rest;
        }
        self.append_text(text);
        offset
    }

    #[inline]
    fn append_text(&mut self, text: &[u8]) {
        self.text.extend_from_slice(text);
        self.run.text_bytes += text.len() as u64;
    }

    #[inline(always)]
    fn index(&mut self, record: Record) {
        if self.filter_hashes.len() == KEYS_PER_PAGE {
            self.close_filter(record.hash - 1);
            self.filter_from = record.hash;
        }
        self.filter_hashes.push(record.hash);
        let measure = record.amount.measure(self.layout.sums);
        self.run.has_negative |= measure < 0;
        if self.run.cut.is_none_or(|cut| measure > cut) {
            self.head.push(record);
            if self.head.len() == 2 * HEAD_LEN {
                self.trim_head();
            }
        }
    }

    #[inline(never)]
    fn trim_head(&mut self) {
        if self.head.len() > HEAD_LEN {
            let measure = |record: &Record| record.amount.measure(self.layout.sums);
            let (_, first_out, _) = self
                .head
                .select_nth_unstable_by(HEAD_LEN, |a, b| measure(b).cmp(&measure(a)));
            self.run.cut = self.run.cut.max(Some(measure(first_out)));
            self.head.truncate(HEAD_LEN);
        }
    }

    /// A run that cuts nothing is its own head.
    fn close_head(&mut self) {
        self.trim_head();
        let Some(cut) = self.run.cut else { return };
        self.head
            .retain(|record| record.amount.measure(self.layout.sums) > cut);
        self.head.sort_unstable_by_key(|record| record.hash);
        let mut payload = Vec::new();
        for record in &self.head {
            self.layout.encode(record, &mut payload);
        }
        // Each slice of a merge overwrites the head, so only the last one takes space.
        let page = Page::new(self.run.id, Kind::Head, 0, payload);
        self.run.disk_bytes += if self.run.merge.is_none() {
            page.disk_bytes()
        } else {
            0
        };
        self.pages.push(page);
    }

    fn close_records(&mut self, last: Hash) {
        let payload = mem::take(&mut self.records);
        self.emit(Kind::Records, last, payload);
    }

    fn close_text(&mut self) {
        let payload = mem::take(&mut self.text);
        self.emit(Kind::Text, (self.run.text_bytes - 1).into(), payload);
    }

    #[inline(never)]
    fn close_filter(&mut self, last: Hash) {
        let mut payload = self.filter_from.to_le_bytes().to_vec();
        filter::encode(&self.filter_hashes, &mut payload);
        self.filter_hashes.clear();
        self.emit(Kind::Filter, last, payload);
    }

    fn emit(&mut self, kind: Kind, last: u128, payload: Vec<u8>) {
        let page = Page::new(self.run.id, kind, last, payload);
        self.run.disk_bytes += page.disk_bytes();
        self.pages.push(page);
    }
}
