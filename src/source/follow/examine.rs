//! Reads unknown files, a block at a time, only as far as it takes to tell what they are.
//!
//! Each is compared at once with the marks of the generations that it may continue, and with the
//! files that it may be a fresh copy of. Reading ends when none of them is left to compare with.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;

use super::evidence::{Examination, Examined, Sighting};
use super::mark::{Mark, Tracker};
use super::names::without_compression;
use super::terms::GenerationId;
use super::text::{Text, is_compressed};
use crate::source::chunker::Limits;
use crate::source::content::OPENING_BYTES;
use crate::source::error::Cause;
use crate::source::pread::append_at;

const BLOCK: u64 = 256 << 10;

#[derive(Default)]
pub struct Examiner {
    pub waiting: VecDeque<Examination>,
    /// Of the first that is waiting.
    examined: Vec<Examined>,
    current: Option<(Examined, Collation)>,
}

impl Examiner {
    /// Reads a little, and returns an examination when all its files are done.
    pub fn step(&mut self, limits: Limits) -> Option<(Examination, Vec<Examined>)> {
        let examination = self.waiting.front()?;
        let Some((file, originals)) = examination.files.get(self.examined.len()) else {
            return Some((
                self.waiting.pop_front()?,
                std::mem::take(&mut self.examined),
            ));
        };
        let (mut found, collation) = match self.current.take() {
            Some((found, collation)) => (found, Ok(collation)),
            None => {
                let name = file.path.name();
                let mut found = Examined::blank(file.clone(), without_compression(name) != name);
                let collation = Collation::start(&mut found, originals, &examination.marks, limits);
                (found, collation)
            }
        };
        match collation.and_then(|mut collation| Ok((collation.step(&mut found)?, collation))) {
            Ok((false, collation)) => self.current = Some((found, collation)),
            outcome => {
                found.failure = outcome.err();
                self.examined.push(found);
            }
        }
        None
    }
}

struct Collation {
    text: Text,
    tracker: Tracker,
    /// Those that still fit, longest first.
    marks: Vec<(GenerationId, Mark)>,
    /// Those that have been equal so far.
    originals: Vec<File>,
}

impl Collation {
    fn start(
        found: &mut Examined,
        originals: &[Sighting],
        marks: &[(GenerationId, Mark)],
        limits: Limits,
    ) -> Result<Self, Cause> {
        let open = |file: &Sighting| file.stat.handle.open(&file.path);
        let file = Arc::new(open(&found.file)?);
        found.compressed = is_compressed(&file);
        let text = Text::open(&file, limits)?;
        if !found.compressed {
            found.windows = Mark::of_windows(&file, found.file.stat.stamp.size)?;
        }
        let fitting = marks
            .iter()
            .filter(|(_, mark)| mark.starts_like(text.head()));
        let mut marks: Vec<_> = fitting.cloned().collect();
        marks.sort_by_key(|(_, mark)| Reverse(mark.length));
        Ok(Self {
            text,
            tracker: Tracker::default(),
            marks,
            originals: originals
                .iter()
                .filter_map(|file| open(file).ok())
                .collect(),
        })
    }

    /// Returns whether there is no more to find.
    fn step(&mut self, found: &mut Examined) -> Result<bool, Cause> {
        let offset = self.tracker.length();
        let wanted = match self.marks.last() {
            Some((_, mark)) => BLOCK.min(mark.length - offset),
            None => OPENING_BYTES as u64,
        };
        // A damaged archive is still known by its head.
        if offset == 0 {
            found.mark = Mark::of_head(self.text.head());
        }
        let block = self.text.next_block(wanted)?;
        self.tracker.feed(&block);
        self.originals.retain(|original| {
            let mut theirs = Vec::new();
            append_at(original, offset, block.len(), &mut theirs).is_ok() && theirs == block
        });
        found.mark = self.tracker.mark();
        found.complete = (block.len() as u64) < wanted;
        found.is_prefix = found.complete && !self.originals.is_empty();
        // After a block that ends on a mark, one more shows whether the file ends there too.
        let is_last = self.marks.is_empty() && self.originals.is_empty();
        while let Some((id, mark)) = self
            .marks
            .pop_if(|(_, mark)| mark.length == found.mark.length)
        {
            found
                .continues
                .extend(mark.matches(&found.mark).then_some(id));
        }
        Ok(found.complete || is_last)
    }
}
