//! Follows spools. One spool is one generation, whose offsets run on across its segments.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use super::cursors::{Cursors, Delivery, Pass};
use super::handle::is_absent;
use super::ledger::{Key, Ledger};
use super::notice::{Severity, Subject};
use super::path::SharedPath;
use super::read::first_lines;
use super::record::SpoolRecord;
use super::{FollowOptions, GenerationId, Piece, ReaderId};
use crate::source::error::SourceError;
use crate::source::splitter::{Limits, Position};
use crate::source::spool::{Spool, source_name, whole_length};

pub(super) struct SpoolReader {
    name: String,
    source: SharedPath,
    spool: Spool,
    limits: Limits,
    pub readers: Vec<ReaderId>,
    /// Each segment's first offset, and the end of the last whole line, when last looked at.
    segments: Vec<u64>,
    end: u64,
    /// What every reader had passed at the last checkpoint.
    passed: u64,
    failed: bool,
}

impl SpoolReader {
    pub fn new(options: &FollowOptions, name: &str) -> Result<Self, SourceError> {
        Ok(Self {
            name: name.to_owned(),
            source: SharedPath::new(source_name(name)),
            spool: Spool::new(&options.spool_dir, name)?,
            limits: options.limits,
            readers: Vec::new(),
            segments: Vec::new(),
            end: 0,
            passed: 0,
            failed: false,
        })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == name
    }

    /// Looks for the first time. `from_end` applies to the readers that have never followed it.
    pub fn start(&mut self, ledger: &mut Ledger, from_end: bool) {
        self.look(ledger);
        let cursors = &self.record(ledger).cursors;
        let has_newcomer = self.readers.iter().any(|&reader| !cursors.has(reader));
        if let Some(&deleted @ 1..) = self.segments.first()
            && has_newcomer
            && !from_end
        {
            let text = format!(
                "its first {deleted} bytes were counted and deleted earlier, so a view that is new to it starts after them"
            );
            ledger.notify(Severity::Warning, &self.source, text);
        }
        self.add_readers(ledger, if from_end { self.end } else { 0 });
    }

    fn record<'a>(&self, ledger: &'a mut Ledger) -> &'a mut SpoolRecord {
        if !ledger.spools.contains_key(&self.name) {
            let record = SpoolRecord {
                generation: ledger.new_id(),
                ..SpoolRecord::default()
            };
            ledger.spools.insert(self.name.clone(), record);
        }
        ledger
            .spools
            .get_mut(&self.name)
            .expect("it was just inserted")
    }

    fn edit<'a>(&self, ledger: &'a mut Ledger) -> &'a mut SpoolRecord {
        ledger.touch(Key::Spool(self.name.clone()));
        self.record(ledger)
    }

    fn add_readers(&self, ledger: &mut Ledger, skip_to: u64) {
        let offset = self.segments.first().copied().unwrap_or(0);
        for &reader in &self.readers {
            if !self.record(ledger).cursors.has(reader) {
                let record = self.edit(ledger);
                let lines = record.lines_before.get(&offset).copied().unwrap_or(0);
                record
                    .cursors
                    .add(reader, Position { offset, lines }, skip_to);
            }
            self.record(ledger).cursors.activate(reader);
        }
    }

    pub fn look(&mut self, ledger: &mut Ledger) {
        match self.try_look(ledger) {
            Ok(()) if self.failed && self.unread_bytes(ledger) > 0 => {}
            Ok(()) => ledger.resolve(Subject::Spool(self.source.clone())),
            Err(error) => return self.fail(ledger, &error),
        }
        self.failed = false;
    }

    fn fail(&mut self, ledger: &mut Ledger, error: &io::Error) {
        self.failed = true;
        ledger.report(
            Severity::Error,
            Subject::Spool(self.source.clone()),
            error,
            true,
        );
    }

    fn try_look(&mut self, ledger: &mut Ledger) -> io::Result<()> {
        let token = self.spool.token()?;
        let segments = self.spool.segments()?;
        let Some(&last) = segments.last() else {
            (self.segments, self.end) = (segments, 0);
            return Ok(());
        };
        let segment = File::open(self.spool.segment_path(last))?;
        let end = last + whole_length(&segment)?;
        if token != self.spool.token()? {
            return self.try_look(ledger);
        }
        // An offset must not be committed ahead of its lines, or power loss would hide later ones.
        if end != self.end {
            segment.sync_data()?;
        }
        (self.segments, self.end) = (segments, end);

        let record = self.record(ledger);
        let furthest = record
            .cursors
            .all()
            .iter()
            .map(|cursor| cursor.offset.max(cursor.skip_to))
            .max()
            .unwrap_or(0);
        if record.token != token || furthest > end {
            if furthest > 0 {
                self.start_again(ledger, furthest);
            }
            self.edit(ledger).token = token;
        }
        Ok(())
    }

    fn start_again(&mut self, ledger: &mut Ledger, offset: u64) {
        let text = format!(
            "the spool was removed or replaced, so any lines after byte {offset} of the old one were not counted"
        );
        ledger.add_gap(&self.source, text);
        let generation = ledger.new_id();
        let record = self.edit(ledger);
        let old = std::mem::replace(&mut record.generation, generation);
        let waiting: Vec<_> = record
            .cursors
            .all()
            .iter()
            .map(|cursor| cursor.reader)
            .collect();
        record.cursors = Cursors::default();
        record.lines_before.clear();
        for reader in waiting {
            record.cursors.add(reader, Position::default(), 0);
        }
        ledger.forget(old);
        self.passed = 0;
        self.add_readers(ledger, 0);
    }

    pub fn unread_bytes(&self, ledger: &Ledger) -> u64 {
        let hindmost = ledger
            .spools
            .get(&self.name)
            .and_then(|record| record.cursors.hindmost());
        hindmost.map_or(0, |at| self.end.saturating_sub(at.offset))
    }

    pub fn has_turn(&self, ledger: &Ledger) -> bool {
        !self.failed && self.unread_bytes(ledger) > 0
    }

    pub fn take_turn(&mut self, ledger: &mut Ledger) -> Option<Piece> {
        let delivery = self
            .read(ledger)
            .inspect_err(|error| self.fail(ledger, error));
        let (readers, chunk) = delivery.ok()??;
        Some(Piece {
            generation: self.record(ledger).generation,
            name: Arc::from(self.source.to_string()),
            readers,
            chunk,
        })
    }

    fn read(&self, ledger: &mut Ledger) -> io::Result<Option<Delivery>> {
        let Some(from) = self
            .record(ledger)
            .cursors
            .next_turn()
            .filter(|at| at.offset < self.end)
        else {
            return Ok(None);
        };
        let following = self.segments.partition_point(|&start| start <= from.offset);
        let segment_end = self.segments.get(following).copied().unwrap_or(self.end);
        if let Some(&start) = self.segments[..following].last() {
            let segment = File::open(self.spool.segment_path(start))?;
            let mut pass = Pass::new(self.limits, from);
            loop {
                let offset = pass.splitter.read_offset();
                let wanted = pass.wanted(&self.record(ledger).cursors, segment_end);
                if pass
                    .splitter
                    .fill_at(&segment, offset - start, wanted)?
                    .is_empty()
                {
                    break;
                }
                let record = self.edit(ledger);
                let delivery = pass.cut(&mut record.cursors, false);
                if pass.serves == segment_end && segment_end < self.end {
                    record
                        .lines_before
                        .insert(segment_end, pass.splitter.position().lines);
                } else if from.offset == start {
                    record.lines_before.insert(start, from.lines);
                }
                if pass.serves != from.offset {
                    return Ok(delivery);
                }
            }
        }
        let to = Position {
            offset: segment_end,
            ..from
        };
        if !self
            .edit(ledger)
            .cursors
            .advance(from.offset, to)
            .is_empty()
        {
            let text = format!(
                "bytes {} to {segment_end} of the spool are missing and were not counted",
                from.offset
            );
            ledger.add_gap(&self.source, text);
        }
        Ok(None)
    }

    pub fn opening(
        &self,
        ledger: &Ledger,
        generation: GenerationId,
    ) -> Option<Result<Vec<u8>, SourceError>> {
        ledger
            .spools
            .get(&self.name)
            .filter(|record| record.generation == generation)?;
        let start = *self.segments.first()?;
        let length = self.segments.get(1).unwrap_or(&self.end) - start;
        let lines = File::open(self.spool.segment_path(start)).and_then(|segment| {
            first_lines(self.limits, Position::default(), |splitter, wanted| {
                let offset = splitter.read_offset();
                Ok(splitter
                    .fill_at(
                        &segment,
                        offset,
                        (length - offset).min(wanted as u64) as usize,
                    )?
                    .len())
            })
        });
        Some(lines.map_err(|error| SourceError::new(&self.source, error)))
    }

    /// Notes how far the checkpoint being taken lets segments be deleted.
    pub fn checkpoint(&mut self, ledger: &mut Ledger) {
        self.passed = self.record(ledger).passed();
    }

    pub fn committed(&mut self, ledger: &mut Ledger) {
        // Segments of a spool that has been made anew since the last look have not been read.
        if self.segments.get(1).is_none_or(|&next| next > self.passed)
            || self.spool.token().ok().as_ref() != Some(&self.record(ledger).token)
        {
            return;
        }
        while self
            .segments
            .get(1)
            .is_some_and(|&next| next <= self.passed)
        {
            let path = self.spool.segment_path(self.segments[0]);
            if let Err(error) = fs::remove_file(&path)
                && !is_absent(&error)
            {
                let text = format!("cannot delete this finished segment: {error}");
                return ledger.report(
                    Severity::Error,
                    Subject::File(SharedPath::new(path)),
                    text,
                    false,
                );
            }
            let start = self.segments.remove(0);
            self.record(ledger).lines_before.remove(&start);
        }
    }
}

/// Stops keeping segments for the readers that no longer list a spool, or are gone altogether.
pub(super) fn detach_readers(ledger: &mut Ledger, spools: &[SpoolReader], once: bool) {
    for spool in spools {
        let record = spool.record(ledger);
        let mut detached = record.detached.clone();
        // What `ingest` names says nothing about what a view follows otherwise.
        if !once {
            detached.extend(record.cursors.all().iter().map(|cursor| cursor.reader));
        }
        detached.retain(|reader| !spool.readers.contains(reader));
        detached.sort_unstable();
        detached.dedup();
        if detached != record.detached {
            spool.edit(ledger).detached = detached;
        }
    }
}
