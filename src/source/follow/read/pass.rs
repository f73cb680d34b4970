//! One read on behalf of all the cursors that stand at the same offset.

use std::sync::Arc;

use crate::source::chunker::{Chunk, Chunker, Position};
use crate::source::follow::interface::ReaderId;
use crate::source::follow::ledger::{Cursors, Generation};
use crate::source::follow::opening::Opening;
use crate::source::follow::trail::Trail;
use crate::source::limits::Limits;

/// A chunk and the readers that have yet to see it.
pub struct Delivery {
    pub readers: Arc<[ReaderId]>,
    pub chunk: Chunk,
    /// The trail at the chunk's start, in case it is taken back.
    pub trail_before: Option<Trail>,
}

/// What came of a file's turn.
pub enum Turn {
    Delivered(Delivery, Opening),
    Progressed,
    /// There is nothing more for now, except perhaps a line without its newline.
    Finished {
        holds_line: bool,
    },
    /// The file no longer holds what was read from it.
    Rewritten,
}

pub struct Pass {
    /// The offset at which its cursors stand.
    pub serves: u64,
    pub chunker: Chunker,
    max_line: usize,
}

impl Pass {
    pub fn new(limits: Limits, from: Position) -> Self {
        Self {
            serves: from.offset,
            chunker: Chunker::resume(limits, from),
            max_line: limits.max_line,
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
        self.deliver(chunk, cursors, None)
    }

    /// Like `cut`, in a file, whose record also gets the trail that leads to the new place.
    pub fn cut_file(&mut self, record: &mut Generation, is_final: bool) -> Option<Delivery> {
        let chunk = self.chunker.cut(is_final);
        let offset = self.chunker.position().offset;
        let before = record.trail_at(self.serves).cloned();
        let trail = (offset != self.serves).then(|| {
            let mut trail = before.clone().unwrap_or_default();
            trail.offset = offset;
            match &chunk {
                Some(chunk) => trail.extended(chunk, offset, self.max_line),
                None => trail,
            }
        });
        let delivery = self.deliver(chunk, &mut record.cursors, before);
        if let Some(trail) = trail {
            record.put_trail(trail);
        }
        delivery
    }

    fn deliver(
        &mut self,
        chunk: Option<Chunk>,
        cursors: &mut Cursors,
        trail_before: Option<Trail>,
    ) -> Option<Delivery> {
        let position = self.chunker.position();
        let readers = cursors.advance(self.serves, position);
        self.serves = position.offset;
        let chunk = chunk.filter(|_| !readers.is_empty())?;
        Some(Delivery {
            readers,
            chunk,
            trail_before,
        })
    }
}
