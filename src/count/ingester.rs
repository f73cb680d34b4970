//! Adds what is new in the sources to a lasting store, one commit at a time.

use std::collections::BTreeSet;

use super::expiry::Expiry;
use super::formats::{Active, Formats};
use super::reducer::{Body, Job, Origin, Reducer};
use super::round::round;
use super::{CountError, Findings, IngestSettings, Mode, Pause, Result, spool_dir, views};
use crate::budget::Budget;
use crate::source::{Checkpoint, Follower, Piece, Severity, Step, count_newlines, spool_is_whole};
use crate::store::{Effort, Store, Transaction, ViewId};

/// The merging done in one commit: some tens of milliseconds.
const MERGING_PER_THREAD: u64 = 16 << 20;
/// A round ends after this many runs, so that merging keeps up with lines that are in no order.
const RUNS_PER_ROUND: usize = 8192;
/// What a line may cost in the store beyond its text, in each view, with room for page rounding.
const STORED_BYTES_PER_LINE: u64 = 64;

#[derive(Default)]
pub struct Progress {
    pub findings: Findings,
    /// Nothing was left to read.
    pub caught_up: bool,
    /// Nothing was read, for want of disk space.
    pub pause: Option<Pause>,
}

/// After any error, drop it, reopen the store and start another.
pub struct Ingester<'a> {
    pub store: &'a mut Store,
    pub follower: Follower,
    settings: &'a IngestSettings,
    /// Beside `settings.views`.
    pub view_ids: Vec<ViewId>,
    reported_formats: BTreeSet<(u64, ViewId)>,
    warned_of_files: bool,
    expiry: Expiry<'a>,
    /// How many sources could not be read; each was logged.
    pub source_errors: u64,
}

impl<'a> Ingester<'a> {
    pub fn start(store: &'a mut Store, settings: &'a IngestSettings) -> Result<Ingester<'a>> {
        let spools = spool_dir(&settings.store_dir);
        let mut sources = settings.views.iter().flat_map(|view| &view.sources);
        if settings.mode == Mode::Replace
            && let Some(spool) = sources.find(|source| !spool_is_whole(&spools, source))
        {
            return Err(CountError::SpoolNotWhole(spool.display().to_string()));
        }
        let before = store.catalog().views.clone();
        let saved = store.snapshot()?.sources()?;
        let mut transaction = store.begin()?;
        let view_ids = views::reconcile(&mut transaction, &settings.views, settings.mode)?;
        transaction
            .catalog
            .views
            .sort_by_key(|view| Some(&view.name) != settings.default_view.as_ref());
        let mut follower = settings.follower(view_ids.iter().copied(), saved)?;
        follower.retain_readers(
            &transaction
                .catalog
                .views
                .iter()
                .map(|view| view.id)
                .collect::<Vec<_>>(),
        );
        if transaction.catalog.views == before {
            drop(transaction)
        } else {
            transaction.commit()?
        }
        Ok(Ingester {
            expiry: Expiry::new(settings, &view_ids, store.catalog()),
            store,
            follower,
            settings,
            view_ids,
            reported_formats: BTreeSet::new(),
            warned_of_files: false,
            source_errors: 0,
        })
    }

    /// Reads until there is nothing more or `enough` says so, and commits it. With nothing new
    /// and nothing to expire, it writes nothing.
    pub fn step(
        &mut self,
        now: i64,
        mut enough: impl FnMut(&Follower) -> bool,
    ) -> Result<Progress> {
        let (settings, budget) = (self.settings, self.budget());
        // Without room to merge, what is due stays due.
        let is_tidy =
            |store: &mut Store, effort| Ok(tidy(store, settings, effort, &budget, now)? == Some(0));
        let must_wait = self.expiry.apply(self.store, is_tidy, now)?;
        let room = match self.room()? {
            Ok(_) | Err(Pause::StoreFull(_)) if must_wait => return Ok(Progress::default()),
            Ok(room) => room,
            Err(pause) => {
                return Ok(Progress {
                    pause: Some(pause),
                    ..Progress::default()
                });
            }
        };
        let mut first = self.follower.next();
        while matches!(first, Step::Busy) && !enough(&self.follower) {
            first = self.follower.next();
        }
        let progress = match first {
            Step::Piece(piece) => self.count(piece, now, room, enough)?,
            idle => {
                let checkpoint = self.follower.checkpoint();
                if !checkpoint.changes.is_empty() || !checkpoint.forgotten.is_empty() {
                    let mut transaction = self.store.begin()?;
                    self.expiry.age(&mut transaction.catalog);
                    commit(transaction, checkpoint, now)?;
                }
                Progress {
                    caught_up: matches!(idle, Step::CaughtUp),
                    ..Progress::default()
                }
            }
        };
        self.follower.committed();
        self.log_notices();
        Ok(progress)
    }

    /// Commits some merging, and returns its size; 0 when none is due or there is no room.
    pub fn tidy(&mut self, effort: Effort, now: i64) -> Result<u64> {
        let budget = self.budget();
        Ok(tidy(self.store, self.settings, effort, &budget, now)?.unwrap_or(0))
    }

    /// In [`Mode::Replace`], swaps the new counts for the old in one commit.
    pub fn finish(&mut self) -> Result<()> {
        if self.settings.mode == Mode::Replace {
            let mut transaction = self.store.begin()?;
            self.view_ids
                .iter()
                .try_for_each(|&id| views::publish(&mut transaction, id))?;
            transaction.commit()?;
        }
        Ok(())
    }

    /// What the followed files leave of the memory.
    fn budget(&mut self) -> Budget {
        let (whole, files) = (self.settings.budget, self.follower.files());
        if files > whole.most_files() && !std::mem::replace(&mut self.warned_of_files, true) {
            log::warn!(
                "following {files} files may take more than the memory limit, which suits {}; raise --memory",
                whole.most_files()
            );
        }
        whole.beside_files(files)
    }

    fn room(&self) -> Result<std::result::Result<u64, Pause>> {
        Ok(self
            .settings
            .disk
            .room(self.store, &self.settings.store_dir)?)
    }

    fn count(
        &mut self,
        first: Piece,
        now: i64,
        room: u64,
        mut enough: impl FnMut(&Follower) -> bool,
    ) -> Result<Progress> {
        let budget = self.budget();
        let Ingester {
            store,
            follower,
            settings,
            view_ids,
            reported_formats,
            expiry,
            ..
        } = self;
        let snapshot = store.snapshot()?;
        let mut transaction = store.begin()?;
        expiry.age(&mut transaction.catalog);
        let active = view_ids
            .iter()
            .zip(&settings.views)
            .map(|(&id, settings)| Active {
                id,
                spec: &settings.spec,
                horizons: transaction
                    .catalog
                    .view(id)
                    .and_then(|view| view.horizons.clone()),
            });
        let active: Vec<Active> = active.collect();
        let mut formats = Formats::new(&snapshot);
        let reducer = Reducer {
            zone: settings.zone.clone(),
            max_line: settings.budget.max_line,
            keeps_rejects: true,
        };
        let (mut step, mut stored_bytes, mut caught_up) = (Some(Step::Piece(first)), 0, false);
        let reduce = |counter: &mut super::Counter, jobs| reducer.reduce(counter, jobs);
        let parts = round(
            &mut transaction,
            &budget,
            &settings.rejects,
            reduce,
            |feed| {
                // A piece that was taken is always fed, since the checkpoint will cover it.
                while let Some(taken) = step.take() {
                    caught_up = matches!(taken, Step::CaughtUp);
                    if let Step::Piece(Piece {
                        generation,
                        name,
                        readers,
                        chunk,
                        opening,
                    }) = taken
                    {
                        let views = active.iter().filter(|view| readers.contains(&view.id));
                        let opening = || {
                            Ok(opening
                                .first_lines()
                                .map_or(Vec::new(), |lines| lines.bytes.clone()))
                        };
                        let source =
                            formats.source((generation, &name), views, opening, &chunk.bytes)?;
                        if settings.mode != Mode::Follow
                            && let Some((_, failure)) = formats.failures.pop_first()
                        {
                            return Err(failure);
                        }
                        let lines = count_newlines(&chunk.bytes);
                        stored_bytes += (chunk.bytes.len() as u64 + lines * STORED_BYTES_PER_LINE)
                            * readers.len() as u64;
                        if !feed.send(Job {
                            source,
                            body: Body::Chunk(chunk),
                            origin: Origin::Byte(0),
                            now,
                        }) {
                            break;
                        }
                    }
                    let has_room = stored_bytes < room && feed.runs_written() < RUNS_PER_ROUND;
                    step = (!caught_up && has_room && !enough(follower)).then(|| follower.next());
                }
                Ok(())
            },
        )?;
        let findings: Findings = parts.into_iter().collect();
        findings.add_to(&mut transaction.catalog, |held, new| *held += new);
        formats.save(&mut transaction)?;
        for (_, failure) in formats
            .failures
            .iter()
            .filter(|(key, _)| reported_formats.insert(**key))
        {
            log::error!("{failure}; its lines are kept as rejected");
        }
        drop(snapshot);
        commit(transaction, follower.checkpoint(), now)?;
        Ok(Progress {
            findings,
            caught_up,
            pause: None,
        })
    }

    fn log_notices(&mut self) {
        for notice in self.follower.notices() {
            let level = match notice.severity {
                Severity::Info => log::Level::Info,
                Severity::Warning => log::Level::Warn,
                Severity::Error => log::Level::Error,
            };
            self.source_errors += u64::from(level == log::Level::Error);
            log::log!(level, "{notice}");
        }
    }
}

/// `None` where the disk has no room for it.
fn tidy(
    store: &mut Store,
    settings: &IngestSettings,
    effort: Effort,
    budget: &Budget,
    now: i64,
) -> Result<Option<u64>> {
    let room = match settings.disk.room(store, &settings.store_dir)? {
        Ok(room) => room,
        // Merging and freeing are the only way back under the limit.
        Err(Pause::StoreFull(max_disk)) => max_disk / 8,
        Err(Pause::DiskLow(_)) => return Ok(None),
    };
    let quota = room.clamp(1 << 18, MERGING_PER_THREAD * budget.threads as u64);
    Ok(Some(store.tidy(effort, quota, budget, now)?))
}

fn commit(mut transaction: Transaction, checkpoint: Checkpoint, now: i64) -> Result<()> {
    transaction.put_sources(checkpoint.changes)?;
    checkpoint
        .forgotten
        .into_iter()
        .try_for_each(|generation| transaction.forget_generation(generation))?;
    transaction.catalog.last_commit = Some(now);
    Ok(transaction.commit()?)
}
