//! Shares the caller's time between looking, comparing and reading, and sleeps when all is done.

use std::mem;
use std::time::{Duration, Instant};

use super::notice::Severity;
use super::path::SharedPath;
use super::record::{Generation, Presence};
use super::survey::Scope;
use super::watch::Event;
use super::{Follower, GenerationId, Piece, Step};
use crate::source::content::OPENING_BYTES;

/// How long `next` works before it returns without a piece.
const CALL: Duration = Duration::from_millis(50);
/// How long looking, and comparing, may each go on between two reads.
const SLICE: Duration = Duration::from_millis(2);
/// How long `resume` may look at the disk, so that `--from end` means the moment it was called.
const START: Duration = Duration::from_millis(500);
const EVENTS_EVERY: Duration = Duration::from_millis(10);

impl Follower {
    pub(super) fn start(&mut self) {
        if !self.options.once
            && let Err(error) = self.watcher.start()
        {
            let text = format!("{error}; falling back on polling");
            self.ledger
                .notify(Severity::Warning, &SharedPath::new("inotify"), text);
        }
        let deadline = Instant::now() + START;
        while self.is_starting
            && Instant::now() < deadline
            && (self.survey() | self.continue_examining())
        {}
    }

    /// The next piece. Each call is short, however much there is to compare or skip.
    pub fn next(&mut self) -> Step {
        let deadline = Instant::now() + CALL;
        loop {
            self.notice_time_and_events();
            let looked = self.for_a_slice(Self::survey);
            let compared = self.for_a_slice(Self::continue_examining);
            let can_read = !self.is_starting
                && (self.has_turns()
                    || self.spools.iter().any(|spool| spool.has_turn(&self.ledger)));
            if can_read && let Some(piece) = self.read_something() {
                self.remember_opening(&piece);
                return Step::Piece(piece);
            }
            if !(looked || compared || can_read) {
                return self.out_of_work();
            }
            if Instant::now() >= deadline {
                return Step::Busy;
            }
        }
    }

    /// After `CaughtUp`, sleeps until something may have changed.
    pub fn wait(&mut self, at_most: Duration) {
        let timers = [
            Some(self.next_poll),
            self.wants_tick().then_some(self.next_tick),
            self.wants_round().then_some(self.next_round),
        ];
        let until = timers.into_iter().flatten().min().unwrap_or(self.next_poll);
        self.watcher
            .sleep(at_most.min(until.saturating_duration_since(Instant::now())));
        self.next_events = Instant::now();
    }

    fn for_a_slice(&mut self, step: fn(&mut Self) -> bool) -> bool {
        let deadline = Instant::now() + SLICE;
        let worked = step(self);
        while worked && Instant::now() < deadline && step(self) {}
        worked
    }

    /// Files together get one turn for each that a spool gets.
    fn read_something(&mut self) -> Option<Piece> {
        self.turns = (self.turns + 1) % (self.spools.len() + 1);
        match self.spools.get_mut(self.turns) {
            Some(spool) => spool
                .has_turn(&self.ledger)
                .then(|| spool.take_turn(&mut self.ledger))?,
            None => self.take_turn(),
        }
    }

    fn remember_opening(&mut self, piece: &Piece) {
        let chunk = &piece.chunk;
        self.first_piece = (chunk.first_line == 0 && !chunk.overlong).then(|| {
            let head = &chunk.bytes[..chunk.bytes.len().min(OPENING_BYTES)];
            let end = memchr::memrchr(b'\n', head).map_or(chunk.bytes.len(), |newline| newline + 1);
            (piece.generation, chunk.bytes[..end].to_vec())
        });
    }

    fn out_of_work(&mut self) -> Step {
        let must_wait = self.is_starting
            || self.wants_round()
            || self.options.once && !self.unsettled.is_empty();
        if !must_wait {
            return Step::CaughtUp;
        }
        std::thread::sleep(self.timing.tick.min(Duration::from_millis(5)));
        Step::Busy
    }

    fn wants_tick(&self) -> bool {
        !self.spools.is_empty() || !self.unsettled.is_empty() || !self.lingering.is_empty()
    }

    fn notice_time_and_events(&mut self) {
        let now = Instant::now();
        if now >= self.next_tick {
            self.tick();
        }
        if self.options.once {
            return;
        }
        if now >= self.next_poll && self.round.is_none() {
            self.request(Scope::Everything);
        }
        if now >= self.next_events {
            for event in self.watcher.events() {
                self.handle(event);
            }
            self.next_events = Instant::now() + EVENTS_EVERY;
        }
    }

    pub(super) fn tick(&mut self) {
        if self.round.is_none() {
            self.changed_families.extend(self.unsettled.iter().cloned());
        }
        if !self.options.once {
            for id in mem::take(&mut self.lingering) {
                if self.ledger.generations.contains_key(&id) {
                    self.enqueue(id);
                }
            }
            for spool in &mut self.spools {
                spool.look(&mut self.ledger);
            }
        }
        self.next_tick = Instant::now() + self.timing.tick;
    }

    fn handle(&mut self, event: Event) {
        let (Event::Written(path) | Event::Changed(path)) = &event else {
            return self.request(Scope::Everything);
        };
        let key = SharedPath::new(path.with_file_name(self.names.lineage(path.name()).live_name()));
        let is_followed =
            self.ledger.families.contains_key(&key) && self.interests(&key).next().is_some();
        let is_written = matches!(event, Event::Written(_));
        if !is_followed {
            if !is_written {
                self.request(Scope::Search);
            }
            return;
        }
        if is_written && let Some(id) = self.plain_file_at(&key, path) {
            return self.enqueue(id);
        }
        // The name may now lead somewhere else, or be matched again.
        if !is_written && (self.ledger.family(&key).run.retired || path.is_symlink()) {
            self.request(Scope::Search);
        }
        self.changed_families.insert(key);
    }

    fn plain_file_at(&self, key: &SharedPath, path: &SharedPath) -> Option<GenerationId> {
        let is_there = |generation: &Generation| {
            generation.path == *path
                && generation.presence == Presence::Present
                && !generation.compressed
        };
        self.ledger
            .members(key)
            .find(|(_, generation)| is_there(generation))
            .map(|(id, _)| id)
    }
}
