//! The text of a run's keys, or their lists of values, end to end in hash order and cut into pages.
//!
//! A fresh run keeps its text as it is, since counting must be quick. A run that is to stay has
//! it compressed, a page at a time.

use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

use super::page::{Kind, LEAF_OVERHEAD, MAX_PAYLOAD, PAGE_SIZE, Page, SMALLEST_LEAF, missing_page};
use super::run::{Encoding, Run};
use crate::store::Result;
use crate::store::database::Snapshot;
use crate::store::error::StoreError;
use crate::store::ids::RunId;

const LEVEL: i32 = 3;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

fn compress(text: &[u8]) -> Result<Vec<u8>> {
    Ok(COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(LEVEL)?;
        compressor.compress(text)
    })?)
}

pub struct TextWriter {
    run: RunId,
    is_packed: bool,
    /// At most a page of text that is in no page yet, and the offset after it.
    pending: Vec<u8>,
    pub end: u64,
    /// What the last page shrank to, as a share of its text.
    shrinkage: Option<f64>,
}

impl TextWriter {
    pub fn new(run: &Run, offset: u64) -> TextWriter {
        TextWriter {
            run: run.id,
            is_packed: run.encoding == Encoding::Packed,
            pending: Vec::new(),
            end: offset,
            shrinkage: None,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, mut text: &[u8], pages: &mut Vec<Page>) -> Result<()> {
        while let Some((fitting, rest)) = text.split_at_checked(MAX_PAYLOAD - self.pending.len()) {
            self.append(fitting);
            pages.push(self.cut_page()?);
            text = rest;
        }
        self.append(text);
        Ok(())
    }

    /// Adds what `write` appends to the vector, without a copy.
    #[inline(always)]
    pub fn push_with(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>),
        pages: &mut Vec<Page>,
    ) -> Result<()> {
        let before = self.pending.len();
        write(&mut self.pending);
        if self.pending.len() >= MAX_PAYLOAD {
            let text = self.pending.split_off(before);
            self.pending.shrink_to(PAGE_SIZE);
            return self.push(&text, pages);
        }
        self.end += (self.pending.len() - before) as u64;
        Ok(())
    }

    pub fn finish(self) -> Result<Option<Page>> {
        let payload = match self.is_packed {
            _ if self.pending.is_empty() => return Ok(None),
            true => compress(&self.pending)?,
            false => self.pending,
        };
        let last = (self.end - 1).into();
        Ok(Some(Page::new(self.run, Kind::Text, last, payload)))
    }

    #[inline(always)]
    fn append(&mut self, text: &[u8]) {
        self.pending.extend_from_slice(text);
        self.end += text.len() as u64;
    }

    #[inline(never)]
    fn cut_page(&mut self) -> Result<Page> {
        let payload = match self.is_packed {
            true => self.pack()?,
            false => std::mem::replace(&mut self.pending, Vec::with_capacity(PAGE_SIZE)),
        };
        let last = self.end - self.pending.len() as u64 - 1;
        Ok(Page::new(self.run, Kind::Text, last.into(), payload))
    }

    /// Compresses as much pending text as just fills a leaf, since redb would round anything else
    /// up to a power of two. Keys come in random order, so one page shrinks much as the last did.
    fn pack(&mut self) -> Result<Vec<u8>> {
        let whole = self.pending.len() as f64;
        let mut shrinkage = match self.shrinkage {
            Some(shrinkage) => shrinkage,
            None => compress(&self.pending)?.len() as f64 / whole,
        };
        let leaf = 1 << ((whole * shrinkage * 1.1) as usize).max(1).ilog2();
        let room = leaf.clamp(SMALLEST_LEAF, PAGE_SIZE) - LEAF_OVERHEAD;
        loop {
            let len = (room as f64 * 0.985 / shrinkage).min(whole) as usize;
            let frame = compress(&self.pending[..len])?;
            shrinkage = frame.len() as f64 / len as f64;
            if frame.len() <= room {
                self.pending.drain(..len);
                self.shrinkage = Some(shrinkage);
                return Ok(frame);
            }
        }
    }
}

/// Reads the keys of one run. Quick while it moves forwards.
pub struct TextReader<'a> {
    snapshot: &'a Snapshot,
    run: RunId,
    is_packed: bool,
    /// The most text to hold between calls.
    share: usize,
    /// Some of the current page, and the offset of its first byte.
    held: Vec<u8>,
    start: u64,
}

impl<'a> TextReader<'a> {
    pub fn new(snapshot: &'a Snapshot, run: &Run, share: usize) -> TextReader<'a> {
        TextReader {
            snapshot,
            run: run.id,
            is_packed: run.encoding == Encoding::Packed,
            share,
            held: Vec::new(),
            start: 0,
        }
    }

    /// `buffer` is used only for text that is not held in one piece.
    #[inline]
    pub fn read<'b>(
        &'b mut self,
        offset: u64,
        len: u64,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        let len = len as usize;
        if len == 0 {
            return Ok(&[]);
        }
        if self.held_from(offset)?.len() >= len {
            return Ok(&self.held_from(offset)?[..len]);
        }
        buffer.clear();
        while buffer.len() < len {
            let text = self.held_from(offset + buffer.len() as u64)?;
            buffer.extend_from_slice(&text[..text.len().min(len - buffer.len())]);
        }
        Ok(buffer)
    }

    /// A few bytes, which it holds in one piece so that reading on from any of them loads no page twice.
    #[inline(always)]
    pub fn peek(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        let mut at = offset.wrapping_sub(self.start) as usize;
        if at > self.held.len() || self.held.len() - at < len {
            self.hold_from(offset, len)?;
            at = 0;
        }
        Ok(&self.held[at..at + len])
    }

    /// Never empty.
    #[inline]
    fn held_from(&mut self, offset: u64) -> Result<&[u8]> {
        if offset.wrapping_sub(self.start) >= self.held.len() as u64 {
            self.hold_from(offset, 1)?;
        }
        Ok(&self.held[(offset - self.start) as usize..])
    }

    /// Lets go of all before `offset`, and holds at least `len` bytes from there.
    #[inline(never)]
    fn hold_from(&mut self, offset: u64, len: usize) -> Result<()> {
        let passed = offset.wrapping_sub(self.start).min(self.held.len() as u64);
        self.held.drain(..passed as usize);
        self.start = offset;
        while self.held.len() < len {
            self.hold_more()?;
        }
        Ok(())
    }

    fn hold_more(&mut self) -> Result<()> {
        let offset = self.start + self.held.len() as u64;
        let page = self.snapshot.page(self.run, Kind::Text, offset.into())?;
        let unpack = |frame| DECOMPRESSOR.with_borrow_mut(|from| from.decompress(frame, PAGE_SIZE));
        let unpacked = self.is_packed.then(|| unpack(page.payload()));
        let unpacked = unpacked.transpose().map_err(StoreError::damaged)?;
        let text = unpacked.as_deref().unwrap_or(page.payload());
        let wanted = usize::try_from(page.last - u128::from(offset) + 1).ok();
        let skipped = wanted.and_then(|wanted| text.len().checked_sub(wanted));
        let text = &text[skipped.ok_or_else(missing_page)?..];
        let text = &text[..text.len().min(self.share)];
        self.held.reserve_exact(text.len());
        self.held.extend_from_slice(text);
        Ok(())
    }
}
