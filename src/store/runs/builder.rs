//! Turns records, given in hash order, into the pages of a run or of one range of its hashes.

use std::mem;
use std::ops::RangeInclusive;

use super::amount::{Amount, Step};
use super::digest::{Digest, HEAD_LEN};
use super::filter;
use super::filter::KEYS_PER_PAGE;
use super::page::{Kind, MAX_PAYLOAD, PAGE_SIZE, Page};
use super::record::{Codec, PageState, Record};
use super::run::Run;
use super::text::TextWriter;
use super::values::ListWriter;
use crate::hash::Hash;
use crate::store::Result;
use crate::store::view::Layout;
use crate::value::Value;

/// Where a key's text is to be found.
#[derive(Clone, Copy)]
pub enum KeyAt<'a> {
    Text(&'a [u8]),
    Input(u64),
}

pub struct RunBuilder {
    digest: Digest,
    codec: Codec,
    hashes: RangeInclusive<Hash>,
    /// The open record page, its first hash, and how many records came before it.
    records: Vec<u8>,
    state: PageState,
    page_from: (Hash, u64),
    text: TextWriter,
    list: ListWriter,
    list_steps: Vec<Step>,
    filter_from: Hash,
    filter_hashes: Vec<Hash>,
    pages: Vec<Page>,
}

impl RunBuilder {
    pub fn new(run: &Run, layout: Layout) -> RunBuilder {
        RunBuilder::part(run, layout, 0..=Hash::MAX)
    }

    pub fn part(run: &Run, layout: Layout, hashes: RangeInclusive<Hash>) -> RunBuilder {
        let from = *hashes.start();
        // Offsets need only rise with the hashes, so no part waits to learn where another ends.
        let text = TextWriter::new(run, (from >> 64) as u64);
        let state = PageState::new(from, text.end, Hash::MAX);
        let mut records = Vec::new();
        state.push_header(&mut records);
        RunBuilder {
            digest: Digest::new(run, layout),
            codec: Codec::of(run, layout),
            hashes,
            records,
            state,
            page_from: (from, 0),
            text,
            list: ListWriter::default(),
            list_steps: Vec::new(),
            filter_from: from,
            filter_hashes: Vec::new(),
            pages: Vec::new(),
        }
    }

    /// `steps` are in order and add up to `amount`. A run of one span needs none.
    #[inline(always)]
    pub fn push(&mut self, hash: Hash, amount: Amount, steps: &[Step], key: KeyAt) -> Result<()> {
        let (offset, len) = match key {
            KeyAt::Input(offset) => (offset, 0),
            KeyAt::Text(text) => {
                let offset = self.text.end;
                self.text.push(text, &mut self.pages)?;
                (offset, text.len() as u64)
            }
        };
        let record = Record {
            hash,
            amount,
            offset,
            len,
        };
        self.push_record(record, steps)
    }

    /// Adds to the values of the key that is to come next. They must come in order.
    #[inline(always)]
    pub fn push_value(&mut self, value: Value, lines: u64, steps: &[Step]) -> Result<()> {
        self.digest.run.steps += steps.len().max(1) as u64;
        self.list.add(&self.codec, lines, steps)?;
        self.text.push_with(
            #[inline(always)]
            |out| self.list.encode(&self.codec, value, lines, steps, out),
            &mut self.pages,
        )
    }

    /// Adds the key whose values were pushed last, unless there were none.
    #[inline(always)]
    pub fn end_values(&mut self, hash: Hash) -> Result<()> {
        let mut steps = mem::take(&mut self.list_steps);
        let (len, amount) = self.list.end(&self.codec, &mut steps);
        let record = Record {
            hash,
            amount,
            offset: self.text.end - len,
            len,
        };
        if len > 0 {
            self.push_record(record, &steps)?;
        }
        self.list_steps = steps;
        Ok(())
    }

    #[inline(always)]
    fn push_record(&mut self, record: Record, steps: &[Step]) -> Result<()> {
        let hash = record.hash;
        let before = self.records.len();
        (self.codec).push(&mut self.state, &record, steps, &mut self.records);
        if self.records.len() > MAX_PAYLOAD && self.digest.run.records > self.page_from.1 {
            self.records.truncate(before);
            self.start_page(&record, steps);
        }
        if self.codec.layout.indexed {
            if self.filter_hashes.len() == KEYS_PER_PAGE {
                self.close_filter(hash - 1);
                self.filter_from = hash;
            }
            self.filter_hashes.push(hash);
        }
        self.digest.add(record, steps)
    }

    /// Hands over the finished pages once they are worth a turn at their table.
    #[inline]
    pub fn take_pages(&mut self) -> Option<Vec<Page>> {
        (self.pages.len() >= 8).then(|| self.take_all_pages())
    }

    pub fn finish(self) -> Result<(Run, Vec<Page>)> {
        let (digest, mut pages) = self.finish_part()?;
        let (run, more) = digest.close();
        pages.extend(more);
        Ok((run, pages))
    }

    pub fn finish_part(mut self) -> Result<(Digest, Vec<Page>)> {
        let last = *self.hashes.end();
        let is_one_page = self.hashes == (0..=Hash::MAX) && self.page_from.1 == 0;
        let is_small = is_one_page && self.digest.run.records <= HEAD_LEN as u64;
        self.close_records(last);
        if self.codec.layout.indexed && !is_small {
            self.digest.run.is_indexed = true;
            self.close_filter(last);
        }
        let text = mem::replace(&mut self.text, TextWriter::new(&self.digest.run, 0));
        self.pages.extend(text.finish()?);
        let pages = self.take_all_pages();
        Ok((self.digest, pages))
    }

    fn take_all_pages(&mut self) -> Vec<Page> {
        self.digest.run.disk_bytes += self.pages.iter().map(Page::disk_bytes).sum::<u64>();
        mem::take(&mut self.pages)
    }

    /// A full page ends just below the next hash, which leaves no gap and never overflows.
    #[inline(never)]
    fn start_page(&mut self, record: &Record, steps: &[Step]) {
        self.close_records(record.hash - 1);
        let now = (record.hash, self.digest.run.records);
        let (hash, records) = mem::replace(&mut self.page_from, now);
        let gap = (now.0 - hash) / Hash::from(now.1 - records);
        self.state = PageState::new(record.hash, record.offset, gap);
        self.records.reserve_exact(PAGE_SIZE);
        self.state.push_header(&mut self.records);
        (self.codec).push(&mut self.state, record, steps, &mut self.records);
    }

    fn close_records(&mut self, last: Hash) {
        let payload = mem::take(&mut self.records);
        self.emit(Kind::Records, last, payload);
    }

    #[inline(never)]
    fn close_filter(&mut self, last: Hash) {
        let mut payload = self.filter_from.to_le_bytes().to_vec();
        filter::encode(&self.filter_hashes, &mut payload);
        self.filter_hashes.clear();
        self.emit(Kind::Filter, last, payload);
    }

    fn emit(&mut self, kind: Kind, last: Hash, payload: Vec<u8>) {
        let page = Page::new(self.digest.run.id, kind, last, payload);
        self.pages.push(page);
    }
}
