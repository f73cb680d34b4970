//! Takes pieces from the follower into one transaction: through the readings, which frame them, to
//! the reducers. Between transactions it remembers which readings hold an unfinished record, so that
//! it can count that record once its source has fallen quiet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::readings::{ReadingKey, Readings, SavedReading};
use super::recount::undo;
use super::rounds::count_jobs;
use super::settings::IngestSettings;
use super::views::{ActiveView, Mode};
use crate::budget::Budget;
use crate::count::{Body, CountError, Feed, Findings, Job, Numbering, Result, Source};
use crate::format::Flush;
use crate::source::{FollowStep, Follower, GenerationId, IdleState, ReaderId};
use crate::store::{Snapshot, Transaction, ViewId};

/// A round ends after this many runs, so that merging keeps up with lines that are in no order.
const RUNS_PER_ROUND: usize = 8192;
/// What a line may cost in the store beyond its text, in each view, with room for page rounding.
const STORED_BYTES_PER_LINE: u64 = 64;
/// A round also ends when its formats and unfinished records take this part of the memory.
const READINGS_SHARE: usize = 16;

/// The limits of one round.
pub struct Allowance {
    pub budget: Budget,
    /// The disk space that it may take.
    pub room: u64,
    pub now: i64,
}

pub struct Intake<'a> {
    settings: &'a IngestSettings,
    /// Beside `settings.views`.
    view_ids: Vec<ViewId>,
    /// Each with the longest flush that has not been enough for it.
    holding: BTreeMap<ReadingKey, Option<Flush>>,
    /// What the last round changed, whose commit a snapshot may not show yet.
    last_saved: BTreeMap<ReadingKey, SavedReading>,
    reported_formats: BTreeSet<ReadingKey>,
    reported_untimed: BTreeSet<ViewId>,
    reported_withheld: BTreeSet<GenerationId>,
    /// How often a view could not take a source, for want of a format; each was logged.
    pub refusals: u64,
}

impl<'a> Intake<'a> {
    pub fn new(
        settings: &'a IngestSettings,
        view_ids: &[ViewId],
        snapshot: &Snapshot,
    ) -> Result<Intake<'a>> {
        let holding = snapshot.holding_readings()?.into_iter();
        Ok(Intake {
            settings,
            view_ids: view_ids.to_vec(),
            holding: (holding.filter(|(_, view)| view_ids.contains(view)))
                .map(|(generation, view)| (ReadingKey::new(GenerationId(generation), view), None))
                .collect(),
            last_saved: BTreeMap::new(),
            reported_formats: BTreeSet::new(),
            reported_untimed: BTreeSet::new(),
            reported_withheld: BTreeSet::new(),
            refusals: 0,
        })
    }

    /// The readings whose sources have been quiet for longer than when they were last flushed.
    pub fn due(&self, follower: &Follower) -> impl Iterator<Item = (ReadingKey, String, Flush)> {
        self.holding.iter().filter_map(move |(&key, &tried)| {
            let (name, idle) = follower.idle_state(key.generation, ReaderId(key.view.0))?;
            let flush = match idle {
                IdleState::Briefly if self.settings.mode == Mode::Follow => return None,
                IdleState::Briefly => Flush::Reached,
                IdleState::ForSeconds => Flush::Idle,
                IdleState::ForGood => Flush::Ended,
            };
            (Some(flush) > tried).then_some((key, name, flush))
        })
    }

    /// Says what a single reading leaves for the next.
    pub fn warn_of_held_records(&self, follower: &Follower) {
        let held = self
            .holding
            .keys()
            .filter_map(|key| follower.idle_state(key.generation, ReaderId(key.view.0)));
        for name in held.map(|(name, _)| name).collect::<BTreeSet<_>>() {
            log::warn!(
                "{name}: the last record may go on and is held back; use --final to count it now"
            );
        }
    }

    /// Counts from `first` on, until there is no more or `enough` says so. Returns what became of the
    /// lines, and whether the follower has caught up.
    pub fn count(
        &mut self,
        snapshot: &Snapshot,
        transaction: &mut Transaction,
        follower: &mut Follower,
        first: FollowStep,
        Allowance { budget, room, now }: Allowance,
        mut enough: impl FnMut(&Follower) -> bool,
    ) -> Result<(Findings, bool)> {
        let settings = self.settings;
        let views = (self.view_ids.iter().zip(&settings.views))
            .map(|(&id, view)| {
                ActiveView::new(&mut transaction.catalog, id, &view.spec, &settings.zone)
            })
            .collect::<Result<Vec<_>>>()?;
        let last_saved = std::mem::take(&mut self.last_saved);
        let mut readings = Readings::new(snapshot, &last_saved, settings, now);
        let most_bytes = budget.working / READINGS_SHARE;
        let budget = budget.scaled(READINGS_SHARE - 1, READINGS_SHARE);
        let IngestSettings { rejects, zone, .. } = settings;
        // If a job is not taken, a thread has failed, and the round returns its error.
        let send = |feed: &Feed<Job>, source, body| {
            feed.send(Job {
                source,
                body,
                numbering: Numbering::None,
                now,
            })
        };

        let mut step = Some(first);
        let mut stored_bytes = 0;
        let mut caught_up = false;
        let mut findings = count_jobs(transaction, &budget, rejects, zone, |feed| {
            let mut is_sound = true;
            // A piece that was taken is always fed or taken back, since the checkpoint will cover it.
            while let Some(taken) = step.take() {
                caught_up = matches!(taken, FollowStep::CaughtUp);
                if let FollowStep::Piece(piece) = taken {
                    let generation = piece.generation;
                    let chunk = &piece.chunk;
                    let start = chunk.start();
                    let bytes = chunk.bytes.len() as u64 + chunk.lines * STORED_BYTES_PER_LINE;
                    stored_bytes += bytes * piece.readers.len() as u64;
                    let readers = Arc::clone(&piece.readers);
                    let erased = follower.erased(generation);
                    let Some(refusing) =
                        readings.feed(piece, &erased, &views, |source, body| {
                            is_sound &= send(feed, source, body)
                        })?
                    else {
                        follower.take_back(generation, &readers, start, false);
                        break;
                    };
                    if !refusing.is_empty() {
                        follower.take_back(generation, &refusing, start, true);
                    }
                }
                let has_room = stored_bytes < room
                    && feed.runs_written() < RUNS_PER_ROUND
                    && readings.bytes < most_bytes;
                step = (is_sound && !caught_up && has_room && !enough(follower))
                    .then(|| follower.next());
            }
            for (key, holds) in readings.touched() {
                match holds {
                    true => self.holding.insert(key, None),
                    false => self.holding.remove(&key),
                };
            }
            for (key, name, flush) in self.due(follower).collect::<Vec<_>>() {
                let Some(view) = views.iter().find(|view| view.id == key.view) else {
                    continue;
                };
                let send = |source, body| _ = send(feed, source, body);
                if readings.flush(key, &name, view, flush, send)? {
                    if settings.mode == Mode::Follow {
                        log::warn!("{name}: the last record is unfinished and is held back");
                    }
                    self.holding.insert(key, Some(flush));
                } else {
                    self.holding.remove(&key);
                }
                if readings.bytes >= most_bytes {
                    caught_up = false;
                    break;
                }
            }
            Ok(())
        })?;
        findings.add_to(&mut transaction.catalog, |held, new| *held += new);

        for view in &views {
            let Some(mut recounts) = readings.recounts.remove(&view.id) else {
                continue;
            };
            let base = transaction.base()?;
            let memory = budget.working / 2;
            if let astray @ 1.. = undo(&base, transaction, view.id, &mut recounts, memory)? {
                log::warn!(
                    "{astray} lines of a new log were counted before its format was certain, and could not be taken back; \
                     `topnd ingest --mode replace` counts them afresh"
                );
            }
            let again = count_jobs(transaction, &budget, rejects, zone, |feed| {
                for recount in recounts {
                    for (format, records) in recount.again {
                        let name = Arc::clone(&recount.name);
                        let targets = vec![view.target(Ok(format))];
                        let source = Source::named(recount.generation, name, targets);
                        send(feed, source, Body::Records(records));
                    }
                }
                Ok(())
            })?;
            again.add_to(&mut transaction.catalog, |held, new| *held += new);
            findings.absorb(again);
        }
        for generation in std::mem::take(&mut readings.withheld) {
            if self.reported_withheld.insert(generation) {
                follower.note_withheld(generation);
            }
        }
        self.report(std::mem::take(&mut readings.failures), &findings);
        self.last_saved = readings.save(transaction)?;
        Ok((findings, caught_up))
    }

    fn report(&mut self, failures: Vec<(ReadingKey, CountError)>, findings: &Findings) {
        for (_, failure) in (failures.iter()).filter(|(key, _)| self.reported_formats.insert(*key))
        {
            if self.settings.mode == Mode::Follow {
                log::error!("{failure}; its lines are kept as rejected");
            } else {
                log::error!("{failure}");
                self.refusals += 1;
            }
        }
        for (id, view) in self.view_ids.iter().zip(&self.settings.views) {
            if let Some(name) = findings
                .untimed
                .get(id)
                .filter(|_| self.reported_untimed.insert(*id))
            {
                log::warn!(
                    "{name}: the view `{}` found no timestamp, so lines count at the time they were read; name its field with --time",
                    view.name
                );
            }
        }
    }

    /// The generations will never be heard of again.
    pub fn forget(&mut self, generations: &[GenerationId]) {
        let stays = |key: &ReadingKey| !generations.contains(&key.generation);
        self.holding.retain(|key, _| stays(key));
        self.last_saved.retain(|key, _| stays(key));
        self.reported_formats.retain(stays);
    }
}
