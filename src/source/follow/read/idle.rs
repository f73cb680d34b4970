//! When a file that has been read to its end may be taken to get no more lines.

use std::time::Duration;

use crate::source::follow::clock::{Now, QUIET};
use crate::source::follow::interface::IdleState;
use crate::source::follow::ledger::{Generation, Presence, Writer};

/// NFS claims a writer for every file, so even that is not believed for ever.
const LONGEST_SILENCE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy)]
pub struct IdleRules {
    /// Only what is there now is read.
    pub once: bool,
    /// A last line needs no newline.
    pub finish: bool,
}

impl IdleRules {
    pub fn is_idle(self, record: &Generation, now: Now) -> bool {
        let is_last_chance = self.once && record.presence == Presence::Draining;
        is_last_chance || !record.watch.has_changed_within(now.delays.idle, now)
    }

    /// Of a file that a reader has had all of. `None` for an archive that may have more.
    pub fn state(self, record: &Generation, now: Now) -> Option<IdleState> {
        if record.compressed {
            record.complete.then_some(IdleState::ForGood)
        } else if self.finish || !record.live && self.is_idle(record, now) {
            Some(IdleState::ForGood)
        } else if record.watch.has_changed_within(QUIET, now) {
            Some(IdleState::Briefly)
        } else {
            Some(IdleState::ForSeconds)
        }
    }
}

/// How long a file that is gone from its family is kept open without a write.
pub fn longest_silence(record: &Generation, now: Now) -> Duration {
    let is_pulled = record.successor.is_some() && !record.live;
    match record.watch.writer {
        Writer::Absent => Duration::ZERO,
        Writer::Present => LONGEST_SILENCE,
        Writer::Unknown if is_pulled => Duration::ZERO,
        Writer::Unknown => now.delays.deleted,
    }
}
