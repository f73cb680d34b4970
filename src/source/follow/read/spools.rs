//! Follows a spool. It is one generation, whose offsets run on across its segments. A segment is
//! deleted once a checkpoint has committed every reader's cursor past it.

use std::fs::{self, File};
use std::sync::Arc;
use std::{io, mem};

use super::pass::{Delivery, Pass};
use crate::source::chunker::Position;
use crate::source::error::SourceError;
use crate::source::follow::clock::{Now, QUIET};
use crate::source::follow::handle::{Nanos, Stamp, is_absent};
use crate::source::follow::interface::{FollowOptions, GenerationId, IdleState, Piece, ReaderId};
use crate::source::follow::ledger::{Ledger, ProblemSubject, SpoolRecord};
use crate::source::follow::opening::Opening;
use crate::source::follow::path::SharedPath;
use crate::source::limits::Limits;
use crate::source::spool::{Spool, source_name, whole_length};

pub struct SpoolReader {
    name: String,
    pub source: SharedPath,
    spool: Spool,
    limits: Limits,
    pub readers: Vec<ReaderId>,
    /// Each segment's first offset, and the end of the last whole line, when last looked at.
    segments: Vec<u64>,
    end: u64,
    modified: Nanos,
    finish: bool,
    /// What every reader had passed at the last checkpoint.
    passed: u64,
    failed: bool,
}

impl SpoolReader {
    pub fn start(
        name: String,
        readers: Vec<ReaderId>,
        options: &FollowOptions,
        ledger: &mut Ledger,
    ) -> Result<Self, SourceError> {
        let mut this = Self {
            source: SharedPath::new(source_name(&name)),
            spool: Spool::new(&options.spool_dir, &name)?,
            name,
            limits: options.limits,
            readers,
            segments: Vec::new(),
            end: 0,
            modified: 0,
            finish: options.finish,
            passed: 0,
            failed: false,
        };
        if !ledger.spools.contains_key(&this.name) {
            ledger.spools.edit_or_default(&this.name).generation = ledger.new_id();
        }
        this.look(ledger);
        let record = ledger.spools.edit(&this.name);
        let has_newcomer = this
            .readers
            .iter()
            .any(|&reader| !record.cursors.has(reader));
        this.add_readers(record, if options.from_end { this.end } else { 0 });
        // Readers that no longer list the spool keep no segments. What `ingest` names says nothing
        // about what a view follows otherwise.
        if !options.once {
            let cursors = record.cursors.all().iter();
            record.detached = cursors.map(|cursor| cursor.reader).collect();
        }
        (record.detached).retain(|reader| !this.readers.contains(reader));
        if let Some(&deleted @ 1..) = this.segments.first()
            && has_newcomer
            && !options.from_end
        {
            let text = format!(
                "its first {deleted} bytes were counted and deleted earlier, so a view that is new to it starts after them"
            );
            ledger.warn(&this.source, text);
        }
        Ok(this)
    }

    fn add_readers(&self, record: &mut SpoolRecord, skip_to: u64) {
        let offset = self.segments.first().copied().unwrap_or(0);
        // A segment that no reader has begun has no entry yet.
        let mut positions = record.cursors.positions().into_iter();
        let waiting = positions.find(|at| at.offset == offset).map(|at| at.lines);
        let lines = (record.lines_before.get(&offset).copied().or(waiting)).unwrap_or(0);
        for &reader in &self.readers {
            (record.cursors).activate(reader, Position { offset, lines }, skip_to);
        }
    }

    pub fn look(&mut self, ledger: &mut Ledger) {
        match self.try_look(ledger) {
            Ok(()) if self.failed && self.unread_bytes(ledger) > 0 => {}
            Ok(()) => ledger
                .problems
                .remove(&ProblemSubject::Spool(self.source.clone())),
            Err(error) => return self.fail(ledger, &error),
        }
        self.failed = false;
    }

    fn fail(&mut self, ledger: &mut Ledger, error: &io::Error) {
        self.failed = true;
        let subject = ProblemSubject::Spool(self.source.clone());
        ledger.report(log::Level::Error, subject, error, true);
    }

    fn try_look(&mut self, ledger: &mut Ledger) -> io::Result<()> {
        let token = self.spool.token()?;
        let segments = self.spool.segments()?;
        let Some(&last) = segments.last() else {
            self.segments.clear();
            self.end = 0;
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
        self.segments = segments;
        self.end = end;
        self.modified = Stamp::of(&segment.metadata()?).modified;

        let record = ledger.spools.edit(&self.name);
        let furthest = record.cursors.settled_offsets().max().unwrap_or(0);
        let is_replaced = mem::replace(&mut record.token, token) != record.token || furthest > end;
        if is_replaced && (furthest > 0 || !record.erasures.is_empty()) {
            let old = record.generation;
            let text = format!(
                "the spool was removed or replaced, so any lines after byte {furthest} of the old one were not counted"
            );
            ledger.add_gap(&self.source, text);
            ledger.set_erasures(old, Vec::new());
            let generation = ledger.new_id();
            let record = ledger.spools.edit(&self.name);
            ledger
                .forgotten
                .push(mem::replace(&mut record.generation, generation));
            record.cursors.rewind();
            record.lines_before.clear();
            self.passed = 0;
            self.add_readers(record, 0);
        }
        Ok(())
    }

    pub fn unread_bytes(&self, ledger: &Ledger) -> u64 {
        let slowest = ledger.spools[&self.name].cursors.slowest();
        slowest.map_or(0, |at| self.end.saturating_sub(at.offset))
    }

    pub fn has_turn(&self, ledger: &Ledger) -> bool {
        !self.failed && self.unread_bytes(ledger) > 0
    }

    pub fn idle_state(
        &self,
        id: GenerationId,
        reader: ReaderId,
        ledger: &Ledger,
        now: Now,
    ) -> Option<(&SharedPath, IdleState)> {
        let record = &ledger.spools[&self.name];
        let state = match now.age(self.modified) {
            _ if self.finish => IdleState::ForGood,
            age if age < QUIET => IdleState::Briefly,
            _ => IdleState::ForSeconds,
        };
        (record.generation == id && record.cursors.has_reached(reader, self.end))
            .then_some((&self.source, state))
    }

    pub fn take_turn(&mut self, ledger: &mut Ledger) -> Option<Piece> {
        let first = *self.segments.first().filter(|_| self.has_turn(ledger))?;
        let length = self.segments.get(1).unwrap_or(&self.end) - first;
        let opened = File::open(self.spool.segment_path(first));
        let read = opened.and_then(|segment| Ok((Arc::new(segment), self.read(ledger)?)));
        let (segment, delivery) = read.inspect_err(|error| self.fail(ledger, error)).ok()?;
        let Delivery { readers, chunk, .. } = delivery?;
        Some(Piece {
            generation: ledger.spools[&self.name].generation,
            name: Arc::from(self.source.to_string()),
            log: Arc::from(self.source.to_string()),
            readers,
            chunk,
            opening: Opening::InFile(segment, 0..length, None),
        })
    }

    fn read(&self, ledger: &mut Ledger) -> io::Result<Option<Delivery>> {
        let record = ledger.spools.edit(&self.name);
        let Some(from) = record.cursors.next_turn().filter(|at| at.offset < self.end) else {
            return Ok(None);
        };
        let following = self.segments.partition_point(|&start| start <= from.offset);
        let segment_end = self.segments.get(following).copied().unwrap_or(self.end);
        if let Some(&start) = self.segments[..following].last() {
            let segment = File::open(self.spool.segment_path(start))?;
            let mut pass = Pass::new(self.limits, from);
            loop {
                let offset = pass.chunker.read_offset() - start;
                let wanted = pass.wanted(&record.cursors, segment_end);
                if pass.chunker.fill_at(&segment, offset, wanted)?.is_empty() {
                    break;
                }
                let delivery = pass.cut(&mut record.cursors, false);
                if pass.serves == segment_end && segment_end < self.end {
                    (record.lines_before).insert(segment_end, pass.chunker.position().lines);
                } else if from.offset == start {
                    record.lines_before.insert(start, from.lines);
                }
                if pass.serves != from.offset {
                    return Ok(delivery);
                }
            }
        }
        let start = from.offset;
        let next = Position {
            offset: segment_end,
            ..from
        };
        if !record.cursors.advance(start, next).is_empty() {
            let text = format!(
                "bytes {start} to {segment_end} of the spool are missing and were not counted"
            );
            ledger.add_gap(&self.source, text);
        }
        Ok(None)
    }

    /// Notes how far the checkpoint being taken lets segments be deleted.
    pub fn checkpoint(&mut self, ledger: &Ledger) {
        self.passed = ledger.spools[&self.name].passed();
    }

    pub fn committed(&mut self, ledger: &mut Ledger) {
        // Segments of a spool that has been made anew since the last look have not been read.
        while self
            .segments
            .get(1)
            .is_some_and(|&next| next <= self.passed)
            && self.spool.token().ok().as_ref() == Some(&ledger.spools[&self.name].token)
        {
            let path = self.spool.segment_path(self.segments[0]);
            if let Err(error) = fs::remove_file(&path)
                && !is_absent(&error)
            {
                let text = format!("cannot delete this finished segment: {error}");
                return ledger.report_file(&SharedPath::new(path), text, false);
            }
            let start = self.segments.remove(0);
            ledger.spools.edit(&self.name).lines_before.remove(&start);
        }
    }
}
