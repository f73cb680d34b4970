//! What is remembered about each file and family. Field names here are the stored format.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::cursors::{Cursors, Pass, SKIP_ALL};
use super::handle::{Handle, Nanos, Stamp, Stat};
use super::link::Linking;
use super::mark::Mark;
use super::path::SharedPath;
use super::pattern::Interest;
use super::scan::Sighting;
use super::{GenerationId, ReaderId};

/// One run of content, from its first line, under whatever names and compressions it takes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Generation {
    pub family: SharedPath,
    /// Where it was last seen.
    pub path: SharedPath,
    /// `None` once the file has been given other content.
    pub handle: Option<Handle>,
    pub stamp: Stamp,
    pub presence: Presence,
    pub live: bool,
    /// It had a writer: it was at the live name, or was seen to grow.
    pub was_live: bool,
    /// It was an archive already when its family was first followed, so it counts only if named.
    pub skipped: bool,
    pub compressed: bool,
    /// The mark covers all that there is: an archive read to its end, or a drained file.
    pub complete: bool,
    pub mark: Mark,
    /// Where the first line starts, after any BOM or NULs.
    pub text_start: u64,
    pub cursors: Cursors,
    /// Files that hold this archive unpacked or recompressed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<(Handle, Stamp)>,
    #[serde(skip)]
    pub run: GenerationRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Presence {
    Present,
    /// Gone from its family, but still readable through an open descriptor.
    Draining,
    /// Gone, and perhaps about to turn up as an archive.
    Orphan,
    /// No archive claimed it. The record stays a while in case the file comes back.
    Lost {
        since: Nanos,
        /// An archive that could not be read may be this generation.
        expected: bool,
    },
}

/// What matters only while this process runs.
#[derive(Default)]
pub(super) struct GenerationRun {
    pub queued: bool,
    /// The windows were checked so long after the last write that an equal stamp means no change.
    pub trusted: bool,
    /// When the file was last seen to be written, rotated or deleted. `None` is long ago.
    pub disturbed: Option<Instant>,
    pub seen: bool,
    pub warned_of_partial_line: bool,
    /// Kept between turns only while an overlong line is being skipped.
    pub pass: Option<Box<Pass>>,
}

impl Generation {
    pub fn new(family: &SharedPath, path: &SharedPath, stat: &Stat, mark: Mark) -> Self {
        Self {
            family: family.clone(),
            path: path.clone(),
            handle: Some(stat.handle),
            stamp: stat.stamp,
            presence: Presence::Present,
            live: false,
            was_live: false,
            skipped: false,
            compressed: false,
            complete: false,
            mark,
            text_start: 0,
            cursors: Cursors::default(),
            copies: Vec::new(),
            run: GenerationRun::default(),
        }
    }

    pub fn restamp(&mut self, stamp: Stamp) {
        self.was_live |= !self.compressed && stamp.size > self.stamp.size;
        self.stamp = stamp;
    }

    pub fn has_copy(&self, file: &Sighting) -> bool {
        self.copies
            .iter()
            .any(|(handle, stamp)| handle.is(&file.stat.handle) && *stamp == file.stat.stamp)
    }

    pub fn is_readable(&self) -> bool {
        matches!(self.presence, Presence::Present | Presence::Draining)
    }

    /// The length of the content, as far as it is known.
    pub fn length(&self) -> Option<u64> {
        if self.compressed {
            self.complete.then_some(self.mark.length)
        } else {
            Some(self.stamp.size.max(self.mark.length))
        }
    }

    /// What readers lose if this generation's file is never seen again.
    pub fn loss(&self) -> Option<String> {
        let offset = self
            .cursors
            .settled_offset()
            .filter(|&offset| offset != SKIP_ALL)?;
        let event = if self.handle.is_some() {
            "disappeared"
        } else {
            "was truncated or rewritten"
        };
        let loss = match self.length() {
            Some(length) if length > offset => format!(
                "at least {} bytes after byte {offset} were not counted",
                length - offset
            ),
            Some(_) if !self.live || self.handle.is_some() && self.complete => return None,
            Some(_) => format!("any lines after byte {offset} were not counted"),
            None => format!("the lines after byte {offset} were not counted"),
        };
        Some(format!("it {event} and no archive continues it, so {loss}"))
    }
}

/// A live path and its rotated names. The key is the live path, with symlinks resolved.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Family {
    /// Kept so that a family is still finished when no file or link leads to it any more.
    pub interests: Vec<Interest>,
    /// Some reader has followed the live path, so an unknown archive is a missed generation.
    pub followed: bool,
    /// A file has been seen at the live path, so no dated name is ever live.
    pub undated: bool,
    pub last_live: Option<GenerationId>,
    pub rotations: u64,
    #[serde(skip)]
    pub run: FamilyRun,
}

#[derive(Default)]
pub(super) struct FamilyRun {
    pub generations: Vec<GenerationId>,
    /// The last search in which a pattern led here.
    pub found_in: u64,
    /// No pattern leads here any more, as when a symlink has moved on.
    pub retired: bool,
    /// The family is in the store from an earlier run.
    pub known: bool,
    pub linking: Option<Box<Linking>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SpoolRecord {
    pub generation: GenerationId,
    pub token: String,
    pub cursors: Cursors,
    /// How many lines precede each segment that has been reached, for readers added later.
    pub lines_before: BTreeMap<u64, u64>,
    /// Readers whose views no longer list this spool, and so do not keep its segments.
    pub detached: Vec<ReaderId>,
}

impl SpoolRecord {
    /// The offset that every reader which keeps segments has reached.
    pub fn passed(&self) -> u64 {
        let holding = self
            .cursors
            .all()
            .iter()
            .filter(|cursor| !self.detached.contains(&cursor.reader));
        holding.map(|cursor| cursor.offset).min().unwrap_or(0)
    }
}
