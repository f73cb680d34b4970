//! Reads archives from their start, as many at a time as the memory for decoders allows.
//!
//! An archive's checksum is at its end and counts cannot be taken back, so a first pass only checks it.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::descriptors::Descriptors;
use super::pass::{Pass, Turn};
use crate::source::chunker::{FirstLines, Position};
use crate::source::content::{OPENING_BYTES, is_truncation};
use crate::source::error::Cause;
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::Generation;
use crate::source::follow::mark::MarkBuilder;
use crate::source::follow::opening::Opening;
use crate::source::limits::Limits;
use crate::source::pread::end_of_data;
use crate::source::text::{Text, unpacking_bytes};

/// Zeros that a crash leaves at an archive's end unpack to garbage, and then look like a truncation.
const ZEROED_END: u64 = 32;

pub struct ArchiveReader {
    limits: Limits,
    open: HashMap<GenerationId, OpenArchive>,
    /// The memory for all decoders but the largest, which is charged apart.
    spare_bytes: usize,
    most_open: usize,
}

impl ArchiveReader {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            open: HashMap::new(),
            spare_bytes: 0,
            most_open: 1,
        }
    }

    pub fn set_room(&mut self, spare_bytes: usize, most_open: usize) {
        self.spare_bytes = spare_bytes;
        self.most_open = most_open;
    }

    pub fn is_unpacking(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn is_open(&self, id: GenerationId) -> bool {
        self.open.contains_key(&id)
    }

    pub fn is_full(&self) -> bool {
        self.open.len() >= self.most_open
    }

    pub fn largest_decoder(&self) -> usize {
        self.open.values().map(|it| it.memory).max().unwrap_or(0)
    }

    /// How much of an open archive's file has been taken.
    pub fn consumed(&self, id: GenerationId) -> Option<u64> {
        Some(self.open.get(&id)?.text.consumed())
    }

    /// Whether an archive fits beside those that are open. If not, no more than those are opened
    /// until the room is set again.
    pub fn admits(
        &mut self,
        id: GenerationId,
        record: &Generation,
        descriptors: &mut Descriptors,
    ) -> bool {
        if self.open.is_empty() {
            return true;
        }
        let file = descriptors.of(id, record);
        let needed = file.map_or(0, |file| unpacking_bytes(&file, self.limits));
        let total = needed + self.open.values().map(|it| it.memory).sum::<usize>();
        let fits = total - self.largest_decoder().max(needed) <= self.spare_bytes;
        if !fits {
            self.most_open = self.open.len();
        }
        fits
    }

    /// Has the next turn start afresh from the cursors.
    pub fn forget(&mut self, id: GenerationId) {
        self.open.remove(&id);
    }

    pub fn take_turn(
        &mut self,
        id: GenerationId,
        record: &mut Generation,
        descriptors: &mut Descriptors,
    ) -> Result<Turn, Cause> {
        let from = record.cursors.slowest().unwrap_or_default();
        let mut archive = match self.open.remove(&id) {
            _ if record.length().is_some_and(|length| from.offset >= length) => {
                return Ok(Turn::Finished { holds_line: false });
            }
            Some(archive) => archive,
            None => OpenArchive::new(descriptors.of(id, record)?, from, self.limits)?,
        };
        let turn = match record.is_checked() {
            true => archive.read(record)?,
            false => archive.check(record)?,
        };
        if !archive.is_spent {
            self.open.insert(id, archive);
        }
        Ok(turn)
    }
}

/// One pass through an archive, to check it or to count it.
struct OpenArchive {
    file: Arc<File>,
    memory: usize,
    text: Text,
    opening: Opening,
    builder: MarkBuilder,
    pass: Pass,
    /// All has been unpacked.
    has_ended: bool,
    /// And all has been checked or delivered.
    is_spent: bool,
}

impl OpenArchive {
    fn new(file: Arc<File>, from: Position, limits: Limits) -> Result<Self, Cause> {
        let text = Text::open(&file, limits)?.ahead()?;
        Ok(Self {
            memory: unpacking_bytes(&file, limits),
            file,
            opening: Opening::Unpacked(Arc::new(FirstLines::of(text.head()))),
            text,
            builder: MarkBuilder::default(),
            pass: Pass::new(limits, from),
            has_ended: false,
            is_spent: false,
        })
    }

    /// Unpacks up to `wanted` bytes only for their checksums.
    fn skip(&mut self, wanted: u64) -> io::Result<()> {
        let block = self.text.next_block(wanted)?;
        self.builder.feed(&block);
        self.has_ended = (block.len() as u64) < wanted;
        Ok(())
    }

    fn check(&mut self, record: &mut Generation) -> io::Result<Turn> {
        match self.skip(OPENING_BYTES as u64) {
            Err(error) if is_truncation(&error) && !self.ends_in_zeros(record.stamp.size)? => {
                record.watch.is_truncated = true;
            }
            outcome => outcome?,
        }
        if self.has_ended {
            record.mark = self.builder.mark();
            record.complete = true;
        }
        self.is_spent = record.is_checked();
        Ok(Turn::Progressed)
    }

    fn ends_in_zeros(&self, size: u64) -> io::Result<bool> {
        let start = size.saturating_sub(ZEROED_END);
        Ok(end_of_data(&self.file, start..size)? == start)
    }

    fn read(&mut self, record: &mut Generation) -> io::Result<Turn> {
        let behind = self.pass.chunker.read_offset() - self.builder.length();
        if behind > 0 {
            self.skip(behind.min(OPENING_BYTES as u64))?;
        } else if !self.has_ended {
            let wanted = self.pass.wanted(&record.cursors, u64::MAX);
            let bytes = self.pass.chunker.fill(&mut self.text, wanted)?;
            self.builder.feed(bytes);
            self.has_ended = bytes.len() < wanted;
        }
        if self.has_ended || self.builder.length() > record.mark.length {
            record.mark = self.builder.mark();
            record.complete = self.has_ended;
        }
        let served = self.pass.serves;
        let delivery = self.pass.cut_file(record, self.has_ended);
        self.is_spent = self.has_ended && self.pass.serves == served;
        let opening = self.opening.clone();
        Ok(delivery.map_or(Turn::Progressed, |it| Turn::Delivered(it, opening)))
    }
}
