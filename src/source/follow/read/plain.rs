//! Reads a plain file at its cursors, and checks it against its mark after every read.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use super::descriptors::Descriptors;
use super::idle::IdleRules;
use super::pass::{Pass, Turn};
use super::writers::writer_of;
use crate::source::content::UTF8_BOM;
use crate::source::error::Cause;
use crate::source::follow::clock::Now;
use crate::source::follow::handle::Stamp;
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::{Generation, Presence, Writer};
use crate::source::follow::opening::Opening;
use crate::source::follow::trail::{Trail, read_back};
use crate::source::limits::Limits;
use crate::source::pread::end_of_data;
use crate::source::text::Text;

pub struct PlainReader {
    limits: Limits,
    rules: IdleRules,
    /// Passes that are in the middle of an overlong line.
    skipping: HashMap<GenerationId, Pass>,
}

/// How much of a file is to be read in this turn.
struct Extent {
    end: u64,
    /// A last line without a newline will never get one.
    is_final: bool,
    /// The file is no longer live, and has NULs after `end`.
    withholds_nuls: bool,
    /// Its stamp, if it has been written since the last turn.
    written: Option<Stamp>,
}

impl PlainReader {
    pub fn new(limits: Limits, rules: IdleRules) -> Self {
        Self {
            limits,
            rules,
            skipping: HashMap::new(),
        }
    }

    /// Has the next turn start afresh from the cursors.
    pub fn forget(&mut self, id: GenerationId) {
        self.skipping.remove(&id);
    }

    pub fn take_turn(
        &mut self,
        id: GenerationId,
        record: &mut Generation,
        descriptors: &mut Descriptors,
        now: Now,
    ) -> Result<Turn, Cause> {
        let file = descriptors.of(id, record)?;
        let extent = self.extent(&file, record, now)?;
        let end = extent.end;
        let Some(from) = record.cursors.next_turn() else {
            return Ok(Turn::Finished { holds_line: false });
        };
        let is_useful =
            |pass: &Pass| pass.serves == from.offset || pass.chunker.read_offset() < end;
        let skipping = self.skipping.remove(&id).filter(is_useful);
        let mut pass = skipping.unwrap_or_else(|| Pass::new(self.limits, from));
        if pass.chunker.read_offset() == 0 && end > 0 && Text::open(&file, self.limits)?.compressed
        {
            return Ok(Turn::Rewritten);
        }
        let served = pass.serves;
        self.add_missing_trails(&file, record)?;
        let (delivery, at_end) = loop {
            let offset = pass.chunker.read_offset();
            let wanted = pass.wanted(&record.cursors, end);
            let bytes = pass.chunker.fill_at(&file, offset, wanted)?;
            // Checked after the read, so that what raced a truncation is dropped.
            let Some(mut builder) = record.mark.resume(&file)? else {
                return Ok(Turn::Rewritten);
            };
            builder.feed_at(offset, bytes);
            let at_end = bytes.len() < wanted || offset + wanted as u64 >= end;
            if builder.length() > record.mark.length {
                record.mark = builder.mark();
                descriptors.note_advance(id);
            }
            let delivery = pass.cut_file(record, at_end && extent.is_final);
            if pass.serves != served || at_end || pass.chunker.is_skipping() {
                break (delivery, at_end);
            }
        };
        if let Some(stamp) = extent.written {
            record.restamp(stamp);
            record.watch.last_change = Some(now.instant);
            record.watch.trusted = false;
        }
        let has_moved = pass.serves != served;
        let is_slowest = (record.cursors.slowest()).is_some_and(|at| at.offset == served);
        let holds_line = pass.chunker.read_offset() > served || extent.withholds_nuls;
        if pass.chunker.is_skipping() {
            self.skipping.insert(id, pass);
        }
        if has_moved {
            descriptors.note_advance(id);
        }
        Ok(match delivery {
            Some(delivery) => {
                if delivery.chunk.first_line == 0 && !delivery.chunk.overlong {
                    record.text_start = delivery.chunk.offset;
                }
                // A byte-order mark is part of the opening, and a hole is not.
                let start = Some(record.text_start).filter(|&start| start > UTF8_BOM.len() as u64);
                let text = start.unwrap_or(0)..end;
                let opening = Opening::InFile(file, text, Some(record.mark.clone()));
                Turn::Delivered(delivery, opening)
            }
            None if at_end && is_slowest && !has_moved => Turn::Finished { holds_line },
            None => Turn::Progressed,
        })
    }

    fn extent(&self, file: &File, record: &mut Generation, now: Now) -> io::Result<Extent> {
        let IdleRules { once, finish } = self.rules;
        let is_live = record.live && record.presence == Presence::Present;
        let is_retired = !is_live && self.rules.is_idle(record, now);
        // Asked before the size is, so that the last lines of a writer that has gone are read.
        if is_retired && record.was_live && !once {
            record.watch.writer = writer_of(file);
        }
        let stamp = Stamp::of(&file.metadata()?);
        let is_bounded = record.sealed || once && record.presence == Presence::Present;
        let size = if is_bounded {
            record.stamp.size
        } else {
            stamp.size
        };
        let is_written = !is_bounded && stamp != record.stamp;
        let has_writer =
            record.presence == Presence::Draining && record.watch.writer == Writer::Present;
        let is_final = size == stamp.size && !has_writer && (finish || is_retired && !is_written);
        // On NFS a file can grow before its data arrives, so NULs at the end are not read yet.
        let end = match is_final {
            true => size,
            false => end_of_data(file, record.mark.length.min(size)..size)?,
        };
        record.watch.trusted &= end == size;
        Ok(Extent {
            end,
            is_final,
            withholds_nuls: end < size && !is_live,
            written: is_written.then_some(stamp),
        })
    }

    /// Store formats 1 and 2 had no trails.
    fn add_missing_trails(&self, file: &File, record: &mut Generation) -> Result<(), Cause> {
        for end in record.cursors.positions() {
            if end.offset == 0
                || end.offset > record.mark.length
                || record.trail_at(end.offset).is_some()
            {
                continue;
            }
            let lines = read_back(file, end, self.limits.max_line)?;
            let landmarks: Vec<_> = lines.into_iter().map(|(landmark, _)| landmark).collect();
            if record.mark.resume(file)?.is_some() {
                let last = landmarks.last().map_or(end.lines, |line| line.number);
                record.put_trail(Trail::new(end.offset, last, &landmarks));
            }
        }
        Ok(())
    }
}
