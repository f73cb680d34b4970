//! How far each reader has come in one generation, and the read that serves several at once.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ReaderId;
use crate::source::splitter::{Chunk, Limits, Position, Splitter};

/// As `skip_to`: the reader wants nothing of an archive, whose length is not known.
pub(super) const SKIP_ALL: u64 = u64::MAX;
/// While a newcomer catches up, those in front get one turn in this many.
const TURNS_PER_LEADING_READ: u32 = 4;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cursor {
    pub reader: ReaderId,
    pub offset: u64,
    pub lines: u64,
    /// Lines that end by this offset are passed over, for `--from end`.
    pub skip_to: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Cursors {
    all: Vec<Cursor>,
    /// The readers that want this generation in this run. The others' cursors stand still.
    #[serde(skip)]
    active: Arc<[ReaderId]>,
    #[serde(skip)]
    turns: u32,
}

impl Cursors {
    pub fn all(&self) -> &[Cursor] {
        &self.all
    }

    pub fn has(&self, reader: ReaderId) -> bool {
        self.all.iter().any(|cursor| cursor.reader == reader)
    }

    pub fn add(&mut self, reader: ReaderId, at: Position, skip_to: u64) {
        self.all.reserve_exact(1);
        self.all.push(Cursor {
            reader,
            offset: at.offset,
            lines: at.lines,
            skip_to,
        });
    }

    /// Returns whether the reader was inactive.
    pub fn activate(&mut self, reader: ReaderId) -> bool {
        let is_new = !self.active.contains(&reader);
        if is_new {
            self.active = self.active.iter().copied().chain([reader]).collect();
        }
        is_new
    }

    /// Returns whether any cursor was removed.
    pub fn retain(&mut self, known: &[ReaderId]) -> bool {
        let before = self.all.len();
        self.all.retain(|cursor| known.contains(&cursor.reader));
        if self.all.len() < before {
            self.active = self
                .active
                .iter()
                .copied()
                .filter(|reader| known.contains(reader))
                .collect();
        }
        self.all.len() < before
    }

    /// The offset up to which every reader, active or not, has what it wants.
    pub fn settled_offset(&self) -> Option<u64> {
        self.all
            .iter()
            .map(|cursor| cursor.offset.max(cursor.skip_to))
            .min()
    }

    fn moving(&self) -> impl Iterator<Item = &Cursor> {
        self.all
            .iter()
            .filter(|cursor| cursor.skip_to != SKIP_ALL && self.active.contains(&cursor.reader))
    }

    pub fn hindmost(&self) -> Option<Position> {
        self.moving()
            .min_by_key(|cursor| cursor.offset)
            .map(Cursor::position)
    }

    /// Where to read next: mostly for those behind, so that they join the others soon.
    pub fn next_turn(&mut self) -> Option<Position> {
        self.turns = self.turns.wrapping_add(1);
        if self.turns.is_multiple_of(TURNS_PER_LEADING_READ) {
            self.moving()
                .max_by_key(|cursor| cursor.offset)
                .map(Cursor::position)
        } else {
            self.hindmost()
        }
    }

    /// Moves the active cursors at `from`, and returns the readers that want what lay between.
    pub fn advance(&mut self, from: u64, to: Position) -> Arc<[ReaderId]> {
        let mut readers = Vec::new();
        for cursor in &mut self.all {
            if cursor.offset == from && self.active.contains(&cursor.reader) {
                (cursor.offset, cursor.lines) = (to.offset, to.lines);
                readers.extend((cursor.skip_to < to.offset).then_some(cursor.reader));
            }
        }
        if readers.len() == self.active.len() {
            Arc::clone(&self.active)
        } else {
            readers.into()
        }
    }
}

impl Cursor {
    fn position(&self) -> Position {
        Position {
            offset: self.offset,
            lines: self.lines,
        }
    }
}

/// A chunk and those who have yet to see it.
pub(super) type Delivery = (Arc<[ReaderId]>, Chunk);

/// A read on behalf of the cursors at one offset.
pub(super) struct Pass {
    pub serves: u64,
    pub splitter: Splitter,
}

impl Pass {
    pub fn new(limits: Limits, from: Position) -> Self {
        Self {
            serves: from.offset,
            splitter: Splitter::resume(limits, from),
        }
    }

    /// How much to read: a chunk must end where another reader starts, so that they can share.
    pub fn wanted(&self, cursors: &Cursors, end: u64) -> usize {
        let stops = cursors
            .moving()
            .flat_map(|cursor| [cursor.offset, cursor.skip_to]);
        let ahead = stops.filter(|&stop| stop > self.splitter.read_offset());
        self.splitter.wanted(ahead.fold(end, u64::min))
    }

    /// Cuts a chunk from what has been read, and moves the cursors past it.
    pub fn cut(&mut self, cursors: &mut Cursors, is_final: bool) -> Option<Delivery> {
        let chunk = self.splitter.cut(is_final);
        let position = self.splitter.position();
        let readers = cursors.advance(self.serves, position);
        self.serves = position.offset;
        chunk
            .filter(|_| !readers.is_empty())
            .map(|chunk| (readers, chunk))
    }
}
