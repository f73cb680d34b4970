//! Reads unknown archives, a block at a time, only as far as it takes to tell what they are.

use std::fs::File;
use std::sync::Arc;

use super::GenerationId;
use super::mark::{Mark, Tracker};
use super::path::SharedPath;
use super::scan::Sighting;
use super::text::Text;
use crate::source::content::OPENING_BYTES;
use crate::source::error::Cause;
use crate::source::plain::append_at;

const BLOCK: u64 = 256 << 10;

/// An unknown file, and the files that it could be a fresh copy of.
pub(super) struct Candidate {
    pub file: Sighting,
    pub originals: Vec<Sighting>,
}

pub(super) struct Findings {
    pub compressed: bool,
    /// The orphans, and archives of the same name, whose every byte read is at the start of this file.
    pub continues: Vec<GenerationId>,
    /// Of as much as was read.
    pub mark: Mark,
    /// The mark covers the whole file.
    pub complete: bool,
    /// The whole file is a prefix of one of its originals.
    pub is_copy: bool,
}

pub(super) type Examined = (Sighting, Result<Findings, Cause>);

/// The examination of all the unknown files of one family.
pub(super) struct Examination {
    pub family: SharedPath,
    orphans: Vec<(GenerationId, Mark)>,
    /// Taken from the back.
    waiting: Vec<Candidate>,
    current: Option<Comparison>,
    pub examined: Vec<Examined>,
}

impl Examination {
    pub fn new(
        family: SharedPath,
        orphans: Vec<(GenerationId, Mark)>,
        mut candidates: Vec<Candidate>,
    ) -> Self {
        candidates.reverse();
        Self {
            family,
            orphans,
            waiting: candidates,
            current: None,
            examined: Vec::new(),
        }
    }

    /// Returns whether every file has been examined.
    pub fn step(&mut self) -> bool {
        let Some(candidate) = self.waiting.last() else {
            return true;
        };
        let comparison = match self.current.take() {
            Some(comparison) => Ok(comparison),
            None => Comparison::start(candidate, &self.orphans),
        };
        let findings = match comparison.and_then(Comparison::step) {
            Ok(comparison) if !comparison.is_decided() => {
                self.current = Some(comparison);
                return false;
            }
            outcome => outcome.map(Comparison::findings),
        };
        self.examined.extend(
            self.waiting
                .pop()
                .map(|candidate| (candidate.file, findings)),
        );
        self.waiting.is_empty()
    }
}

struct Comparison {
    text: Text,
    tracker: Tracker,
    /// The orphans that still fit, longest first.
    orphans: Vec<(GenerationId, Mark)>,
    /// The originals that have been equal so far.
    originals: Vec<File>,
    continues: Vec<GenerationId>,
    /// The last block ended on an orphan's mark. One more shows whether the file ends there too.
    at_mark: bool,
    ended: bool,
}

impl Comparison {
    fn start(candidate: &Candidate, orphans: &[(GenerationId, Mark)]) -> Result<Self, Cause> {
        let open = |file: &Sighting| file.stat.handle.open(&file.path);
        let text = Text::open(&Arc::new(open(&candidate.file)?))?;
        let mut orphans: Vec<_> = orphans
            .iter()
            .filter(|(_, mark)| mark.starts_like(text.head()))
            .cloned()
            .collect();
        orphans.sort_by_key(|(_, mark)| std::cmp::Reverse(mark.length));
        Ok(Self {
            text,
            tracker: Tracker::default(),
            orphans,
            originals: candidate
                .originals
                .iter()
                .filter_map(|file| open(file).ok())
                .collect(),
            continues: Vec::new(),
            at_mark: false,
            ended: false,
        })
    }

    fn step(mut self) -> Result<Self, Cause> {
        let offset = self.tracker.length();
        let wanted = match self.orphans.last() {
            Some((_, mark)) => BLOCK.min(mark.length - offset),
            None => OPENING_BYTES as u64,
        };
        let block = self.text.next_block(wanted)?;
        self.tracker.feed(&block);
        self.ended = (block.len() as u64) < wanted;
        self.originals.retain(|original| {
            let mut theirs = Vec::new();
            append_at(original, offset, block.len(), &mut theirs).is_ok() && theirs == block
        });
        self.at_mark = false;
        while let Some((id, mark)) = self
            .orphans
            .pop_if(|(_, mark)| mark.length == self.tracker.length())
        {
            self.continues
                .extend(mark.matches(&self.tracker.mark()).then_some(id));
            self.at_mark = true;
        }
        Ok(self)
    }

    fn is_decided(&self) -> bool {
        self.ended || self.orphans.is_empty() && self.originals.is_empty() && !self.at_mark
    }

    fn findings(self) -> Findings {
        Findings {
            compressed: self.text.compressed,
            continues: self.continues,
            mark: self.tracker.mark(),
            complete: self.ended,
            is_copy: !self.originals.is_empty(),
        }
    }
}
