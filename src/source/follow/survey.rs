//! One reading of all that a store's sources hold, for `forget`.
//!
//! It is a follower with a reader of its own, which wants every generation and then goes. So it finds
//! logs that were rotated or edited since the last commit, and numbers their lines as any reader will.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::erasure::Erasure;
use super::examine::anchor_now;
use super::follower::Follower;
use super::interface::{
    FollowOptions, FollowStep, GenerationId, Piece, ReaderId, Rows, Subscription,
};
use super::ledger::{Gap, Ledger, Presence, ProblemSubject};
use crate::source::error::SourceError;
use crate::source::limits::Limits;
use crate::source::spool::source_name;

/// No view has this number.
const SURVEYOR: ReaderId = ReaderId(u32::MAX);

pub struct LogSurvey {
    follower: Follower,
    saved: Rows,
    limits: Limits,
    gaps_before: u64,
}

/// Lines that the store knows of and that could not be read.
pub struct Unseen {
    pub generation: GenerationId,
    pub lines: Range<u64>,
    /// The file's name and what is wrong, unless it is gone.
    pub problem: Option<String>,
}

impl LogSurvey {
    pub fn start(
        saved: Rows,
        limits: Limits,
        spool_dir: PathBuf,
        rotated: &[String],
    ) -> Result<Self, SourceError> {
        let ledger = Ledger::load(saved.clone())?;
        let files = ledger.patterns.keys().map(|text| text.to_path_buf());
        let spools = ledger.spools.keys().map(|name| source_name(name));
        let subscription = Subscription {
            reader: SURVEYOR,
            patterns: files.chain(spools).collect(),
        };
        let options = FollowOptions {
            limits,
            from_end: false,
            finish: true,
            once: true,
            spool_dir,
            rotated: [rotated, &ledger.totals().rotated].concat(),
        };
        let mut follower = Follower::resume(&options, &[subscription], saved.clone())?;
        follower.demand.want_all_for(SURVEYOR);
        Ok(Self {
            follower,
            saved,
            limits,
            gaps_before: ledger.totals().gaps,
        })
    }

    pub fn next_piece(&mut self) -> Option<Piece> {
        loop {
            match self.follower.next() {
                FollowStep::Piece(piece) => return Some(piece),
                FollowStep::Busy => {}
                FollowStep::CaughtUp => return None,
            }
        }
    }

    /// The views that follow a generation's log, each with the first line that it is yet to read.
    pub fn readers(&self, id: GenerationId) -> BTreeMap<ReaderId, Option<u64>> {
        let ledger = &self.follower.ledger;
        let mut readers = BTreeMap::new();
        if let Some(record) = ledger.generations.get(&id) {
            let is_wanted = record.is_original() && !record.skipped;
            let interests = ledger.families[&record.family].interests.iter();
            let met = interests.filter_map(|interest| ledger.patterns.get(&interest.pattern));
            let met = met.flat_map(|readers| readers.iter());
            readers.extend(met.map(|&reader| (reader, is_wanted.then_some(1))));
        }
        let cursors = ledger.cursors(id).iter();
        readers.extend(cursors.map(|cursor| (cursor.reader, Some(cursor.at.lines + 1))));
        readers
    }

    /// The live name of a generation's log.
    pub fn log_of(&self, id: GenerationId) -> String {
        let ledger = &self.follower.ledger;
        match ledger.generations.get(&id) {
            Some(record) => record.family.to_string(),
            None => ledger.path_of(id).to_string(),
        }
    }

    /// Once all has been read.
    pub fn unseen(&self) -> impl Iterator<Item = Unseen> {
        let ledger = &self.follower.ledger;
        // A backup has no spool.
        let in_spools = ledger.spools.values().filter_map(|spool| {
            let cursors = spool.cursors.all();
            let own = cursors.iter().find(|cursor| cursor.reader == SURVEYOR);
            let last = cursors.iter().map(|cursor| cursor.at.lines).max()?;
            Some(Unseen {
                generation: spool.generation,
                lines: own.map_or(0, |own| own.at.lines) + 1..last + 1,
                problem: None,
            })
        });
        let in_files = (ledger.generations.iter()).filter_map(move |(&generation, record)| {
            let cursors = record.cursors.all();
            let own = cursors.iter().find(|cursor| cursor.reader == SURVEYOR);
            let length = record.length().filter(|_| record.is_readable());
            if own
                .zip(length)
                .is_some_and(|(own, end)| own.at.offset >= end)
            {
                return None;
            }
            let last = match record.skipped || record.copy_of.is_some() {
                true => u64::MAX - 1,
                false => cursors.iter().map(|cursor| cursor.at.lines).max()?,
            };
            let problem = (ledger.problems).get(&ProblemSubject::File(record.path.clone()));
            let cause = problem.map_or("it cannot be read", |problem| &problem.description);
            Some(Unseen {
                generation,
                lines: own.map_or(0, |own| own.at.lines) + 1..last + 1,
                problem: (record.presence == Presence::Present)
                    .then(|| format!("{}: {cause}", record.path)),
            })
        });
        (in_files.chain(in_spools)).filter(|unseen| !unseen.lines.is_empty())
    }

    /// The gaps that the survey has come upon.
    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        let gaps = self.follower.ledger.gaps.range(self.gaps_before..);
        gaps.map(|(_, gap)| &**gap)
    }

    /// Returns the rows that take the place of those saved, and the generations that are no more.
    pub fn finish(
        mut self,
        erasures: impl IntoIterator<Item = (GenerationId, Erasure)>,
        views: &[ReaderId],
    ) -> Result<(Rows, Vec<GenerationId>), SourceError> {
        let ledger = &mut self.follower.ledger;
        // What waits in a spool would be counted unseen.
        for (subject, problem) in ledger.problems.iter() {
            if let ProblemSubject::Spool(name) = subject {
                let error = std::io::Error::other(problem.description.clone());
                return Err(SourceError::new(name, error));
            }
        }
        // The stored ones are those of the views.
        ledger.problems = Default::default();
        ledger.generations.edit_all(|record| {
            if record.watch.is_unjudged && matches!(record.presence, Presence::Lost { .. }) {
                record.presence = Presence::Orphan;
            }
        });
        for (id, mut erasure) in erasures {
            if let Some(record) = ledger.generations.get(&id) {
                let file = record.handle.map(|handle| handle.open(&record.path));
                let is_intact = |file: &Arc<File>| record.compressed || record.mark.fits(file);
                if let Some(file) = file.and_then(Result::ok).filter(is_intact) {
                    anchor_now(&mut erasure, file, self.limits);
                }
                ledger.edit(id).cursors.put_bookmark();
            }
            ledger.erase(id, erasure);
        }
        self.follower.retain_readers(views);
        let checkpoint = self.follower.checkpoint();
        let mut rows = BTreeMap::from_iter(self.saved);
        for (key, row) in checkpoint.changes {
            match row {
                Some(row) => rows.insert(key, row),
                None => rows.remove(&key),
            };
        }
        Ok((rows.into_iter().collect(), checkpoint.forgotten))
    }
}
