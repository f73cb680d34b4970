//! One read on behalf of all the cursors that stand at the same offset.

use std::sync::Arc;

use crate::source::chunker::{Chunk, Chunker, Limits, Position};
use crate::source::follow::ledger::Cursors;
use crate::source::follow::terms::ReaderId;

/// A chunk and those who have yet to see it.
pub type Delivery = (Arc<[ReaderId]>, Chunk);

pub struct Pass {
    pub serves: u64,
    pub chunker: Chunker,
}

impl Pass {
    pub fn new(limits: Limits, from: Position) -> Self {
        Self {
            serves: from.offset,
            chunker: Chunker::resume(limits, from),
        }
    }

    /// How much to read: a chunk must end where another reader starts, so that they can share.
    pub fn wanted(&self, cursors: &Cursors, end: u64) -> usize {
        let ahead = cursors
            .stops()
            .filter(|&stop| stop > self.chunker.read_offset());
        self.chunker.wanted(ahead.fold(end, u64::min))
    }

    /// Cuts a chunk from what has been read, and moves the cursors past it.
    pub fn cut(&mut self, cursors: &mut Cursors, is_final: bool) -> Option<Delivery> {
        let chunk = self.chunker.cut(is_final);
        let position = self.chunker.position();
        let readers = cursors.advance(self.serves, position);
        self.serves = position.offset;
        chunk
            .filter(|_| !readers.is_empty())
            .map(|chunk| (readers, chunk))
    }
}
