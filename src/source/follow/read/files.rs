//! Gives each file that has something new a turn of one chunk, and decides what becomes of a file
//! that has ended or failed.

use std::fs::File;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::archives::ArchiveReader;
use super::descriptors::{Descriptors, OpenLogs};
use super::idle::{IdleRules, longest_silence};
use super::pass::Turn;
use super::plain::PlainReader;
use super::queue::TurnQueue;
use super::writers::outlives_closing;
use crate::source::error::Cause;
use crate::source::follow::clock::Now;
use crate::source::follow::handle::Handle;
use crate::source::follow::interface::{FollowOptions, GenerationId, IdleState, Piece, ReaderId};
use crate::source::follow::ledger::{Generation, Ledger, Presence, ProblemSubject, Writer};
use crate::source::follow::path::SharedPath;
use crate::source::follow::trail::Trail;

pub struct FileReader {
    rules: IdleRules,
    pub descriptors: Descriptors,
    pub queue: TurnQueue,
    plain: PlainReader,
    pub archives: ArchiveReader,
    /// The trail at which the last piece began, in case it is taken back.
    last_trail: Option<Trail>,
    /// The families that a turn has found to need a scan.
    pub changed_families: Vec<SharedPath>,
}

impl FileReader {
    pub fn new(options: &FollowOptions) -> Self {
        let rules = IdleRules {
            once: options.once,
            finish: options.finish,
        };
        Self {
            rules,
            descriptors: Descriptors::new(),
            queue: TurnQueue::default(),
            plain: PlainReader::new(options.limits, rules),
            archives: ArchiveReader::new(options.limits),
            last_trail: None,
            changed_families: Vec::new(),
        }
    }

    /// Gives each descriptor to the record of its file.
    pub fn inherit(&mut self, open_logs: &OpenLogs, ledger: &mut Ledger) {
        for file in &open_logs.0 {
            let Ok(metadata) = file.metadata() else {
                continue;
            };
            let handle = Handle::of(file, &metadata);
            let has_it = |&id: &GenerationId| {
                let record = ledger.generation(id);
                record.handle.is_some_and(|theirs| theirs.is(&handle))
                    && matches!(record.presence, Presence::Present | Presence::Orphan)
            };
            let Some(id) = ledger.with_inode(handle.inode).find(has_it) else {
                continue;
            };
            self.descriptors.insert(id, Arc::clone(file));
            if ledger.generation(id).presence == Presence::Orphan {
                ledger.edit(id).presence = Presence::Draining;
                ledger.edit(id).watch.last_change = Some(Instant::now());
                self.descriptors.hold(id);
            }
            self.queue.push(id);
        }
    }

    pub fn close(&mut self, id: GenerationId) {
        self.descriptors.close(id);
        self.forget_pass(id);
    }

    pub fn pass_on(&mut self, from: GenerationId, to: GenerationId) {
        self.descriptors.pass_on(from, to);
        self.forget_pass(from);
    }

    /// The file in which a generation was read, if it is plain and can still be opened.
    pub fn old_file(&mut self, id: GenerationId, ledger: &Ledger) -> Option<Arc<File>> {
        let record = ledger.generations.get(&id)?;
        let is_at_hand = record.is_readable() && !record.compressed;
        is_at_hand.then(|| self.descriptors.of(id, record).ok())?
    }

    /// Prepares for some cursors to return to where the last piece began.
    pub fn take_back(&mut self, id: GenerationId, ledger: &mut Ledger) {
        self.forget_pass(id);
        if let Some(trail) = self.last_trail.take()
            && ledger.generations.contains_key(&id)
        {
            ledger.edit(id).put_trail(trail);
        }
    }

    fn forget_pass(&mut self, id: GenerationId) {
        self.plain.forget(id);
        self.archives.forget(id);
    }

    /// Lets up to `most` archives be unpacked at once in `bytes`, if several are due. Returns the
    /// memory that this may take.
    pub fn unpack_ahead(&mut self, ledger: &Ledger, bytes: usize, most: usize) -> usize {
        let due = (self.queue.queued().iter()).filter_map(|id| ledger.generations.get(id));
        if due.filter(|record| record.compressed).nth(1).is_none() {
            self.archives.set_room(0, 1);
            return 0;
        }
        self.archives.set_room(bytes, most);
        bytes
    }

    pub fn unread_bytes(&self, ledger: &Ledger) -> u64 {
        let unread = |id: &GenerationId| {
            let record = ledger.generations.get(id)?;
            let offset = record.cursors.slowest()?.offset;
            let done = match (record.length(), self.archives.consumed(*id)) {
                (Some(length), _) if offset >= length => return None,
                (_, Some(consumed)) if record.is_checked() => consumed,
                _ if record.compressed => 0,
                _ => offset,
            };
            Some(record.stamp.size.saturating_sub(done))
        };
        self.queue.queued().iter().filter_map(unread).sum()
    }

    pub fn take_turn(&mut self, ledger: &mut Ledger, now: Now, may_unpack: bool) -> Option<Piece> {
        let may_unpack = may_unpack && !self.archives.is_full();
        let id = self.queue.pop(may_unpack)?;
        let record = ledger.generations.get(&id)?;
        if !record.is_readable() || record.watch.replaced.is_some() {
            // The examination that it waits for needs the memory of its decoder.
            self.archives.forget(id);
            return None;
        }
        let needs_decoder = record.compressed && !self.archives.is_open(id);
        if needs_decoder && !(may_unpack && self.archives.admits(id, record, &mut self.descriptors))
        {
            self.queue.push_waiting_archive(id);
            return None;
        }
        let record = ledger.edit(id);
        let turn = if record.cursors.slowest().is_none() {
            Ok(Turn::Finished { holds_line: false })
        } else if record.compressed {
            self.archives.take_turn(id, record, &mut self.descriptors)
        } else {
            self.plain.take_turn(id, record, &mut self.descriptors, now)
        };
        match turn {
            Ok(Turn::Delivered(delivery, opening)) => {
                self.queue.push(id);
                self.last_trail = delivery.trail_before;
                return Some(Piece {
                    generation: id,
                    name: record.path.to_string().into(),
                    log: record.family.to_string().into(),
                    readers: delivery.readers,
                    chunk: delivery.chunk,
                    opening,
                });
            }
            Ok(Turn::Progressed) => self.queue.push(id),
            Ok(Turn::Finished { holds_line }) => {
                let subject = ProblemSubject::File(record.path.clone());
                ledger.problems.remove(&subject);
                self.at_end(id, holds_line, ledger, now);
            }
            Ok(Turn::Rewritten) => {
                ledger.set_handle(id, None);
                self.orphan(id, ledger.edit(id));
            }
            Err(cause) => self.fail(id, cause, ledger),
        }
        None
    }

    /// `None` while the reader has not had all that there is.
    pub fn idle_state(
        &self,
        id: GenerationId,
        record: &Generation,
        reader: ReaderId,
        now: Now,
    ) -> Option<IdleState> {
        if matches!(record.presence, Presence::Lost { .. }) {
            return Some(IdleState::ForGood);
        }
        let is_read = record.is_readable()
            && !self.queue.queued().contains(&id)
            && record.cursors.has_reached(reader, record.mark.length);
        self.rules.state(record, now).filter(|_| is_read)
    }

    /// Decides what happens to a file that has been read as far as it can be.
    fn at_end(&mut self, id: GenerationId, holds_line: bool, ledger: &mut Ledger, now: Now) {
        let record = ledger.edit(id);
        let is_draining = record.presence == Presence::Draining;
        let is_unread = record.cursors.slowest().is_none();
        let is_live = record.live && !is_draining && !is_unread;
        let is_idle = record.compressed || is_unread || self.rules.is_idle(record, now);
        let patience = match is_draining && !is_unread {
            true => longest_silence(record, now),
            false => Duration::ZERO,
        };
        let may_be_written = record.watch.has_changed_within(patience, now);
        let may_go_on = if is_live {
            holds_line && !is_idle
        } else {
            !is_idle || may_be_written || holds_line && !self.rules.once
        };
        if may_go_on {
            self.queue.push_later(id);
        } else if is_draining {
            record.complete |= !record.compressed && !is_unread;
            let file = self.descriptors.if_open(id).cloned();
            self.orphan(id, record);
            if let Some(file) = file.filter(|_| !patience.is_zero())
                && outlives_closing(file).unwrap_or(true)
            {
                let path = record.path.clone();
                let text = "it was deleted, but some program still has it open; what that writes from now on is not counted";
                return ledger.add_gap(&path, text);
            }
        } else if !is_live && record.watch.writer != Writer::Present {
            self.close(id);
        }
        if holds_line
            && (self.rules.once || is_live && is_idle)
            && !mem::replace(&mut record.watch.has_warned, true)
        {
            let advice = match self.rules.once {
                true => "; use --final to count it now",
                false => "",
            };
            let text = format!("the last line has no newline yet and is held back{advice}");
            let path = record.path.clone();
            ledger.warn(path, text);
        }
    }

    fn orphan(&mut self, id: GenerationId, record: &mut Generation) {
        self.close(id);
        record.presence = Presence::Orphan;
        self.changed_families.push(record.family.clone());
    }

    fn fail(&mut self, id: GenerationId, cause: Cause, ledger: &mut Ledger) {
        self.close(id);
        let record = ledger.edit(id);
        // Bad content stays bad until the file changes. Anything else is tried at the next scan.
        let is_transient = matches!(&cause, Cause::Io(error) if error.raw_os_error().is_some());
        record.watch.trusted &= !is_transient && !matches!(cause, Cause::Replaced);
        if record.presence == Presence::Draining {
            self.orphan(id, record);
        } else if matches!(cause, Cause::Replaced) {
            self.changed_families.push(record.family.clone());
        } else {
            let path = record.path.clone();
            let blocks = record.live;
            let problem = match record.counted_to().unwrap_or(0) {
                _ if !record.compressed || is_transient => cause.to_string(),
                0 => format!(
                    "{cause}; none of its lines is counted until a good copy takes its place"
                ),
                bytes => format!(
                    "{cause}; its first {bytes} bytes of text are counted, and the rest will be when \
                     a good copy takes its place"
                ),
            };
            ledger.report_file(&path, problem, blocks);
        }
    }
}
