//! Gives each file that has something new a turn of one chunk.

use std::io::{self, Read};
use std::time::Instant;

use super::cursors::{Delivery, Pass};
use super::handle::Stamp;
use super::ledger::Key;
use super::mark::Tracker;
use super::notice::{Severity, Subject};
use super::record::{Generation, Presence};
use super::text::Text;
use super::{Follower, GenerationId, Piece};
use crate::source::content::OPENING_BYTES;
use crate::source::error::Cause;
use crate::source::splitter::{Limits, Position, Splitter};

enum Turn {
    Delivered(Delivery),
    Progressed,
    /// There is nothing more for now, except perhaps a line without its newline.
    Finished {
        holds_line: bool,
    },
    /// The file no longer holds what was read from it.
    Rewritten,
}

/// The one archive being read. Decoders are too large to keep several.
pub(super) struct Unpacking {
    pub generation: GenerationId,
    pub text: Text,
    tracker: Tracker,
    pass: Pass,
    ended: bool,
}

impl Follower {
    pub(super) fn enqueue(&mut self, id: GenerationId) {
        if !std::mem::replace(&mut self.ledger.generation_mut(id).run.queued, true) {
            self.queue.push_back(id);
        }
    }

    /// Closes a generation's file.
    pub(super) fn release(&mut self, id: GenerationId) {
        self.descriptors.close(id);
        self.unpacking
            .take_if(|unpacking| unpacking.generation == id);
    }

    pub(super) fn has_turns(&self) -> bool {
        !self.queue.is_empty() || !self.waiting_archives.is_empty()
    }

    pub(super) fn take_turn(&mut self) -> Option<Piece> {
        if self.unpacking.is_none()
            && let Some(archive) = self.waiting_archives.pop_front()
        {
            self.queue.push_front(archive);
        }
        let id = self.queue.pop_front()?;
        let generation = self.ledger.generations.get_mut(&id)?;
        if generation.compressed
            && self
                .unpacking
                .as_ref()
                .is_some_and(|other| other.generation != id)
        {
            self.waiting_archives.push_back(id);
            return None;
        }
        generation.run.queued = false;
        if !generation.is_readable() {
            return None;
        }
        let path = generation.path.clone();
        let turn = if generation.cursors.hindmost().is_none() {
            Ok(Turn::Finished { holds_line: false })
        } else if generation.compressed {
            self.read_archive(id)
        } else {
            self.read_plain(id)
        };
        match turn {
            Ok(Turn::Delivered((readers, chunk))) => {
                self.enqueue(id);
                if chunk.first_line == 0 && !chunk.overlong {
                    self.ledger.edit(id).text_start = chunk.offset;
                }
                let name = path.to_string().into();
                return Some(Piece {
                    generation: id,
                    name,
                    readers,
                    chunk,
                });
            }
            Ok(Turn::Progressed) => self.enqueue(id),
            Ok(Turn::Finished { holds_line }) => {
                self.ledger.resolve(Subject::File(path));
                self.rest(id, holds_line);
            }
            Ok(Turn::Rewritten) => self.detach(id),
            Err(cause) => self.fail(id, cause),
        }
        None
    }

    fn read_plain(&mut self, id: GenerationId) -> Result<Turn, Cause> {
        let generation = self.ledger.generation_mut(id);
        let file = self.descriptors.get(id, generation)?;
        let stamp = Stamp::of(&file.metadata()?);
        let is_bounded = self.options.once && generation.presence == Presence::Present;
        let end = if is_bounded {
            generation.stamp.size
        } else {
            stamp.size
        };
        let Some(mut pass) = next_pass(generation, self.options.limits, end) else {
            return Ok(Turn::Finished { holds_line: false });
        };
        if pass.splitter.read_offset() == 0 && end > 0 && Text::open(&file)?.compressed {
            return Ok(Turn::Rewritten);
        }
        loop {
            let generation = self.ledger.generation(id);
            let (offset, wanted) = (
                pass.splitter.read_offset(),
                pass.wanted(&generation.cursors, end),
            );
            let bytes = pass.splitter.fill_at(&file, offset, wanted)?;
            // Checked after the read, so that what raced a truncation is dropped.
            let Some(mut tracker) = generation.mark.resume(&file)? else {
                return Ok(Turn::Rewritten);
            };
            tracker.feed_at(offset, bytes);
            let at_end = bytes.len() < wanted || offset + wanted as u64 >= end;
            if tracker.length() > generation.mark.length {
                self.ledger.edit(id).mark = tracker.mark();
                self.descriptors.note_advance(id);
            }
            if !is_bounded && stamp != self.ledger.generation(id).stamp {
                let generation = self.ledger.edit(id);
                generation.restamp(stamp);
                generation.run.disturbed = Some(Instant::now());
                generation.run.trusted = false;
            }

            let is_final = at_end && end == stamp.size && self.has_ended(id);
            let served = pass.serves;
            let generation = self.ledger.generation_mut(id);
            let delivery = pass.cut(&mut generation.cursors, is_final);
            let has_moved = pass.serves != served;
            if !has_moved && !at_end && !pass.splitter.is_skipping() {
                continue;
            }
            let is_hindmost = generation
                .cursors
                .hindmost()
                .is_some_and(|at| at.offset == served);
            let holds_line = pass.splitter.read_offset() > served;
            generation.run.pass = pass.splitter.is_skipping().then(|| Box::new(pass));
            if has_moved {
                self.descriptors.note_advance(id);
                self.ledger.touch(Key::Generation(id));
            }
            return Ok(match delivery {
                Some(delivery) => Turn::Delivered(delivery),
                None if at_end && is_hindmost && !has_moved => Turn::Finished { holds_line },
                None => Turn::Progressed,
            });
        }
    }

    fn read_archive(&mut self, id: GenerationId) -> Result<Turn, Cause> {
        let generation = self.ledger.generation(id);
        let from = generation.cursors.hindmost().unwrap_or_default();
        if generation
            .length()
            .is_some_and(|length| from.offset >= length)
        {
            return Ok(Turn::Finished { holds_line: false });
        }
        let file = self.descriptors.get(id, generation);
        let mut unpacking = match self.unpacking.take() {
            Some(unpacking) => unpacking,
            None => Unpacking {
                generation: id,
                text: Text::open(&file?)?,
                tracker: Tracker::default(),
                pass: Pass::new(self.options.limits, from),
                ended: false,
            },
        };
        let Unpacking {
            text,
            tracker,
            pass,
            ended,
            ..
        } = &mut unpacking;
        let behind = pass.splitter.read_offset() - tracker.length();
        if behind > 0 {
            let wanted = behind.min(OPENING_BYTES as u64);
            let block = text.next_block(wanted)?;
            tracker.feed(&block);
            *ended = (block.len() as u64) < wanted;
        } else if !*ended {
            let wanted = pass.wanted(&generation.cursors, u64::MAX);
            let bytes = pass.splitter.fill(text, wanted)?;
            tracker.feed(bytes);
            *ended = bytes.len() < wanted;
        }

        let generation = self.ledger.edit(id);
        if *ended || tracker.length() > generation.mark.length {
            generation.mark = tracker.mark();
            generation.complete = *ended;
        }
        let served = pass.serves;
        let delivery = pass.cut(&mut generation.cursors, *ended);
        if !*ended || pass.serves != served {
            self.unpacking = Some(unpacking);
        }
        Ok(delivery.map_or(Turn::Progressed, Turn::Delivered))
    }

    fn is_idle(&self, generation: &Generation) -> bool {
        let is_last_chance = self.options.once && generation.presence == Presence::Draining;
        is_last_chance
            || generation
                .run
                .disturbed
                .is_none_or(|at| at.elapsed() >= self.timing.idle)
    }

    /// Whether a last line will never get its newline.
    fn has_ended(&self, id: GenerationId) -> bool {
        let generation = self.ledger.generation(id);
        let is_live = generation.live && generation.presence == Presence::Present;
        self.options.finish || !is_live && self.is_idle(generation)
    }

    /// Decides what happens to a file that has been read as far as it can be.
    fn rest(&mut self, id: GenerationId, holds_line: bool) {
        let generation = self.ledger.generation(id);
        let is_draining = generation.presence == Presence::Draining;
        let is_unread = generation.cursors.hindmost().is_none();
        let is_live = generation.live && !is_draining && !is_unread;
        let is_idle = generation.compressed || is_unread || self.is_idle(generation);
        if holds_line && (self.options.once || is_live && is_idle) {
            self.warn_of_partial_line(id);
        }
        if is_live {
            if holds_line && !is_idle {
                self.lingering.insert(id);
            }
        } else if !is_idle || holds_line && !self.options.once {
            self.lingering.insert(id);
        } else if is_draining {
            let generation = self.ledger.edit(id);
            generation.complete |= !generation.compressed && !is_unread;
            self.orphan(id);
        } else {
            self.release(id);
        }
    }

    fn warn_of_partial_line(&mut self, id: GenerationId) {
        let generation = self.ledger.generation_mut(id);
        if !std::mem::replace(&mut generation.run.warned_of_partial_line, true) {
            let path = generation.path.clone();
            let advice = if self.options.once {
                "; use --final to count it now"
            } else {
                ""
            };
            let text = format!("the last line has no newline yet and is held back{advice}");
            self.ledger.notify(Severity::Warning, &path, text);
        }
    }

    fn fail(&mut self, id: GenerationId, cause: Cause) {
        self.release(id);
        let generation = self.ledger.generation_mut(id);
        // Bad content stays bad until the file changes. Anything else is tried at the next scan.
        let is_transient = matches!(&cause, Cause::Io(error) if error.raw_os_error().is_some());
        generation.run.trusted &= !is_transient && !matches!(cause, Cause::Replaced);
        if generation.presence == Presence::Draining {
            self.orphan(id);
        } else if matches!(cause, Cause::Replaced) {
            self.changed_families.insert(generation.family.clone());
        } else {
            let (subject, blocks) = (Subject::File(generation.path.clone()), generation.live);
            self.ledger.report(Severity::Error, subject, cause, blocks);
        }
    }

    pub(super) fn read_opening(&mut self, id: GenerationId) -> Result<Vec<u8>, Cause> {
        let generation = self.ledger.generation(id);
        let file = self.descriptors.get(id, generation)?;
        let from = Position {
            offset: generation.text_start,
            lines: 0,
        };
        if generation.compressed {
            let mut text = Text::open(&file)?;
            io::copy(&mut text.by_ref().take(from.offset), &mut io::sink())?;
            return Ok(first_lines(
                self.options.limits,
                from,
                |splitter, wanted| Ok(splitter.fill(&mut text, wanted)?.len()),
            )?);
        }
        let lines = first_lines(self.options.limits, from, |splitter, wanted| {
            Ok(splitter
                .fill_at(&file, splitter.read_offset(), wanted)?
                .len())
        })?;
        generation
            .mark
            .resume(&file)?
            .map(|_| lines)
            .ok_or(Cause::Replaced)
    }
}

/// Continues skipping an overlong line if there is more of it, or else starts a fresh read.
fn next_pass(generation: &mut Generation, limits: Limits, end: u64) -> Option<Pass> {
    let skipping = generation.run.pass.take().map(|pass| *pass);
    let from = generation.cursors.next_turn()?;
    let is_useful = |pass: &Pass| pass.serves == from.offset || pass.splitter.read_offset() < end;
    Some(
        skipping
            .filter(is_useful)
            .unwrap_or_else(|| Pass::new(limits, from)),
    )
}

/// The whole lines in about the first 64 KiB that `fill` provides.
pub(super) fn first_lines(
    limits: Limits,
    from: Position,
    mut fill: impl FnMut(&mut Splitter, usize) -> io::Result<usize>,
) -> io::Result<Vec<u8>> {
    let mut splitter = Splitter::resume(limits, from);
    loop {
        let ended = fill(&mut splitter, OPENING_BYTES)? < OPENING_BYTES;
        match splitter.cut(ended) {
            Some(chunk) if !chunk.overlong => return Ok(chunk.bytes),
            None if !ended && !splitter.is_skipping() => {}
            _ => return Ok(Vec::new()),
        }
    }
}
