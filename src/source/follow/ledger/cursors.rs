//! How far each reader has come in one generation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::source::chunker::Position;
use crate::source::follow::evidence::Move;
use crate::source::follow::interface::ReaderId;

/// As `skip_to`: the reader wants nothing of an archive, whose length is not known.
pub const SKIP_ALL: u64 = u64::MAX;
/// No reader's. In a generation with erasures it stands where any reader has come furthest, so that
/// an edited file is recognised even if no view has read it.
const BOOKMARK: ReaderId = ReaderId(u32::MAX - 1);
/// While a newcomer catches up, those in front get one turn in this many.
const TURNS_PER_LEADING_READ: u32 = 4;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReaderCursor {
    pub reader: ReaderId,
    #[serde(flatten)]
    pub at: Position,
    /// Lines that end by this offset are passed over, for `--from end`.
    pub skip_to: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cursors {
    all: Vec<ReaderCursor>,
    /// The readers that want this generation in this process. The others' cursors stand still.
    #[serde(skip)]
    active: Arc<[ReaderId]>,
    #[serde(skip)]
    turns: u32,
    /// The readers that have given a piece back, and so stay inactive in this process.
    #[serde(skip)]
    declined: Vec<ReaderId>,
}

impl Cursors {
    pub fn all(&self) -> &[ReaderCursor] {
        &self.all
    }

    /// Without the bookmark.
    pub fn of_readers(&self) -> impl Iterator<Item = &ReaderCursor> {
        self.all.iter().filter(|cursor| cursor.reader != BOOKMARK)
    }

    pub fn put_bookmark(&mut self) {
        if let Some(&at) = self.positions().last() {
            self.all.retain(|cursor| cursor.reader != BOOKMARK);
            self.all.push(ReaderCursor {
                reader: BOOKMARK,
                at,
                skip_to: 0,
            });
        }
    }

    pub fn has(&self, reader: ReaderId) -> bool {
        self.all.iter().any(|cursor| cursor.reader == reader)
    }

    pub fn any_at(&self, offset: u64) -> bool {
        self.all.iter().any(|cursor| cursor.at.offset == offset)
    }

    pub fn is_active(&self, reader: ReaderId) -> bool {
        self.active.contains(&reader)
    }

    /// Lets a reader's cursor move. If it has none yet, it gets one at `at`.
    pub fn activate(&mut self, reader: ReaderId, at: Position, skip_to: u64) {
        if !self.has(reader) {
            self.all.reserve_exact(1);
            self.all.push(ReaderCursor {
                reader,
                at,
                skip_to,
            });
        }
        if !self.is_active(reader) && !self.declined.contains(&reader) {
            self.active = self.active.iter().copied().chain([reader]).collect();
        }
    }

    /// Takes from `other` the cursors of the readers that have none here.
    pub fn add_missing(&mut self, other: &Self) {
        for cursor in &other.all {
            if !self.has(cursor.reader) {
                self.all.push(*cursor);
            }
        }
    }

    pub fn move_back(&mut self, readers: &[ReaderId], to: Position) {
        for cursor in &mut self.all {
            if readers.contains(&cursor.reader) {
                debug_assert!(to.offset <= cursor.at.offset);
                cursor.at = to;
            }
        }
    }

    /// Every place at which a cursor stands, in order.
    pub fn positions(&self) -> Vec<Position> {
        let mut positions: Vec<_> = self.all.iter().map(|cursor| cursor.at).collect();
        positions.sort_unstable_by_key(|position| position.offset);
        positions.dedup_by_key(|position| position.offset);
        positions
    }

    /// Puts each cursor at its place in an edited file.
    pub fn relocate(&mut self, moves: &[Move]) {
        for cursor in &mut self.all {
            let Some(Move { to, .. }) = moves.iter().find(|step| step.from == cursor.at.offset)
            else {
                continue;
            };
            if cursor.skip_to != SKIP_ALL {
                let unwanted = cursor.skip_to.saturating_sub(cursor.at.offset);
                cursor.skip_to = if unwanted > 0 {
                    to.offset + unwanted
                } else {
                    0
                };
            }
            cursor.at = *to;
        }
    }

    /// No reader wants the lines that end by `offset`.
    pub fn skip_to(&mut self, offset: u64) {
        for cursor in &mut self.all {
            cursor.skip_to = cursor.skip_to.max(offset);
        }
    }

    /// Every reader wants the lines after `offset`, even one that wanted nothing of an archive.
    pub fn skip_at_most(&mut self, offset: u64) {
        for cursor in &mut self.all {
            cursor.skip_to = cursor.skip_to.min(offset);
        }
    }

    pub fn decline(&mut self, readers: &[ReaderId]) {
        self.declined.extend(readers);
        let others = self.active.iter().filter(|other| !readers.contains(other));
        self.active = others.copied().collect();
    }

    /// Whether a reader is active and has come this far.
    pub fn has_reached(&self, reader: ReaderId, offset: u64) -> bool {
        self.moving()
            .any(|cursor| cursor.reader == reader && cursor.at.offset >= offset)
    }

    pub fn retain(&mut self, known: &[ReaderId]) {
        (self.all).retain(|cursor| cursor.reader == BOOKMARK || known.contains(&cursor.reader));
        let active = self.active.iter().filter(|reader| known.contains(reader));
        self.active = active.copied().collect();
    }

    /// Forgets the readers that have had nothing yet.
    pub fn retain_begun(&mut self) {
        let begun = self.all.iter().filter(|cursor| cursor.at.offset > 0);
        self.retain(&begun.map(|cursor| cursor.reader).collect::<Vec<_>>());
    }

    pub fn rewind(&mut self) {
        for cursor in &mut self.all {
            cursor.at = Position::default();
            cursor.skip_to = 0;
        }
    }

    /// The offset up to which each reader, active or not, has what it wants.
    pub fn settled_offsets(&self) -> impl Iterator<Item = u64> {
        (self.of_readers()).map(|cursor| cursor.at.offset.max(cursor.skip_to))
    }

    /// The offsets at which some reader starts to want lines.
    pub fn stops(&self) -> impl Iterator<Item = u64> {
        self.moving()
            .flat_map(|cursor| [cursor.at.offset, cursor.skip_to])
    }

    fn moving(&self) -> impl Iterator<Item = &ReaderCursor> {
        self.all
            .iter()
            .filter(|cursor| cursor.skip_to != SKIP_ALL && self.active.contains(&cursor.reader))
    }

    pub fn slowest(&self) -> Option<Position> {
        (self.moving().map(|cursor| cursor.at)).min_by_key(|at| at.offset)
    }

    /// Where to read next: mostly for those behind, so that they join the others soon.
    pub fn next_turn(&mut self) -> Option<Position> {
        self.turns = self.turns.wrapping_add(1);
        if self.turns.is_multiple_of(TURNS_PER_LEADING_READ) {
            (self.moving().map(|cursor| cursor.at)).max_by_key(|at| at.offset)
        } else {
            self.slowest()
        }
    }

    /// Moves the active cursors at `from`, and returns the readers that want what lay between.
    pub fn advance(&mut self, from: u64, to: Position) -> Arc<[ReaderId]> {
        debug_assert!(from <= to.offset);
        let mut readers = Vec::new();
        for cursor in &mut self.all {
            if cursor.at.offset == from && self.active.contains(&cursor.reader) {
                cursor.at = to;
                readers.extend((cursor.skip_to < to.offset).then_some(cursor.reader));
            } else if cursor.reader == BOOKMARK && cursor.at.offset < to.offset {
                cursor.at = to;
            }
        }
        if readers.len() == self.active.len() {
            Arc::clone(&self.active)
        } else {
            readers.into()
        }
    }
}
