//! Follows files and spools, so that each reader gets each line exactly once.
//!
//! `survey` finds families and `scan` compares each with its records. Files that a scan cannot
//! explain go through `link`, `examine` and `claim`. `read` then delivers chunks. All of it is done
//! in small steps on the caller's thread, and `ledger` turns the changes into a checkpoint.

mod claim;
mod copies;
mod cursors;
mod descriptors;
mod examine;
mod flush;
mod handle;
mod ledger;
mod link;
mod listing;
mod mark;
mod names;
mod notice;
mod owners;
mod pairing;
mod path;
mod pattern;
mod read;
mod readers;
mod record;
mod scan;
mod schedule;
mod spools;
mod status;
mod survey;
#[cfg(test)]
mod tests;
mod text;
mod watch;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use notice::{Notice, Severity};
pub use status::{SourcesStatus, describe};

use super::error::{Cause, InFile, SourceError};
use super::splitter::{Chunk, Limits};
use super::spool;
use descriptors::Descriptors;
use examine::Examination;
use ledger::Ledger;
use names::RotatedNames;
use path::SharedPath;
use pattern::Pattern;
use read::Unpacking;
use spools::SpoolReader;
use survey::{Round, Scope};
use watch::Watcher;

/// A view, known here only by its number.
pub type ReaderId = u32;
/// One run of content under whatever names it takes. Numbers are never reused.
pub type GenerationId = u64;

#[derive(Clone, Debug)]
pub struct Subscription {
    pub reader: ReaderId,
    /// Absolute paths, globs, or `spool:NAME`.
    pub patterns: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct FollowOptions {
    pub limits: Limits,
    /// Skip what exists when a reader first meets a pattern.
    pub from_end: bool,
    /// Deliver a last line that has no newline.
    pub finish: bool,
    /// Read what is there now, and end.
    pub once: bool,
    pub spool_dir: PathBuf,
    /// More rotated names, such as `{name}.old` or `{stem}.#.{ext}`, and more directories in which
    /// to look for them, such as `archive/`.
    pub rotated: Vec<String>,
}

#[derive(Debug)]
pub struct Piece {
    pub generation: GenerationId,
    pub name: Arc<str>,
    /// Those who have not had these lines yet.
    pub readers: Arc<[ReaderId]>,
    pub chunk: Chunk,
}

#[derive(Debug)]
pub enum Step {
    Piece(Piece),
    /// There is more to do; call again.
    Busy,
    /// With `once`, everything has been read.
    CaughtUp,
}

/// What to store, in one transaction with the counts of every piece returned so far.
#[derive(Debug, Default)]
pub struct Checkpoint {
    /// A value of `None` deletes its key.
    pub changes: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Generations that will never be heard of again.
    pub forgotten: Vec<GenerationId>,
}

#[derive(Clone, Copy)]
struct Timing {
    /// How long a family must be unchanged before its unknown files are examined.
    settle: Duration,
    /// How long a family may take to settle before they are examined anyway.
    patience: Duration,
    /// How long a rotated or deleted file must go unwritten to be finished.
    idle: Duration,
    /// The shortest time between full polls.
    poll: Duration,
    /// How often spools, and whatever is waiting for one of these times, are looked at.
    tick: Duration,
}

const TIMING: Timing = Timing {
    settle: Duration::from_millis(500),
    patience: Duration::from_secs(10),
    idle: Duration::from_secs(5),
    poll: Duration::from_millis(400),
    tick: Duration::from_millis(200),
};

pub struct Follower {
    options: FollowOptions,
    timing: Timing,
    names: RotatedNames,
    patterns: HashMap<SharedPath, Pattern>,
    spools: Vec<SpoolReader>,
    ledger: Ledger,
    descriptors: Descriptors,
    watcher: Watcher,
    warned_of_watches: bool,
    /// It is not yet decided what new patterns skip.
    is_starting: bool,

    round: Option<Round>,
    rounds: u64,
    requested: Scope,
    changed_families: HashSet<SharedPath>,
    /// Families with files or orphans still to be linked.
    unsettled: HashSet<SharedPath>,
    examinations: VecDeque<Examination>,

    queue: VecDeque<GenerationId>,
    /// Generations to be read again at the next tick, until they are idle.
    lingering: HashSet<GenerationId>,
    unpacking: Option<Unpacking>,
    waiting_archives: VecDeque<GenerationId>,
    turns: usize,
    /// The start of the last piece, if it was its generation's first.
    first_piece: Option<(GenerationId, Vec<u8>)>,

    next_events: Instant,
    next_round: Instant,
    next_tick: Instant,
    next_poll: Instant,
}

impl Follower {
    /// `saved` is every pair that earlier checkpoints stored and did not delete.
    pub fn resume(
        options: FollowOptions,
        subscriptions: Vec<Subscription>,
        saved: Vec<(Vec<u8>, Vec<u8>)>,
    ) -> Result<Self, SourceError> {
        Self::with_timing(options, subscriptions, saved, TIMING)
    }

    fn with_timing(
        options: FollowOptions,
        subscriptions: Vec<Subscription>,
        saved: Vec<(Vec<u8>, Vec<u8>)>,
        timing: Timing,
    ) -> Result<Self, SourceError> {
        let now = Instant::now();
        let mut follower = Self {
            names: RotatedNames::new(&options.rotated)?,
            options,
            timing,
            patterns: HashMap::new(),
            spools: Vec::new(),
            ledger: Ledger::load(saved)?,
            descriptors: Descriptors::new(),
            watcher: Watcher::default(),
            warned_of_watches: false,
            is_starting: true,
            round: None,
            rounds: 0,
            requested: Scope::Everything,
            changed_families: HashSet::new(),
            unsettled: HashSet::new(),
            examinations: VecDeque::new(),
            queue: VecDeque::new(),
            lingering: HashSet::new(),
            unpacking: None,
            waiting_archives: VecDeque::new(),
            turns: 0,
            first_piece: None,
            next_events: now,
            next_round: now,
            next_tick: now + timing.tick,
            next_poll: now + timing.poll,
        };
        // Those that persist are found, and reported, again.
        follower.ledger.resolve_where(|_| true);
        for subscription in &subscriptions {
            for pattern in &subscription.patterns {
                follower.subscribe(subscription.reader, pattern)?;
            }
        }
        for spool in &mut follower.spools {
            spool.start(&mut follower.ledger, follower.options.from_end);
        }
        spools::detach_readers(
            &mut follower.ledger,
            &follower.spools,
            follower.options.once,
        );
        follower.start();
        Ok(follower)
    }

    fn subscribe(&mut self, reader: ReaderId, path: &Path) -> Result<(), SourceError> {
        if let Some(name) = path.to_string_lossy().strip_prefix(spool::PREFIX) {
            if !self.spools.iter().any(|spool| spool.is_named(name)) {
                self.spools.push(SpoolReader::new(&self.options, name)?);
            }
            let spools = self.spools.iter_mut().filter(|spool| spool.is_named(name));
            spools.for_each(|spool| spool.readers.push(reader));
            return Ok(());
        }
        let text = SharedPath::new(std::path::absolute(path).in_file(path)?);
        let met = self.ledger.patterns.get(&text);
        let pattern = self
            .patterns
            .entry(text)
            .or_insert_with_key(|text| Pattern::new(text));
        pattern.is_new = met.is_none();
        if !pattern.readers.contains(&reader) {
            pattern.readers.push(reader);
            pattern.newcomers.extend(
                met.is_none_or(|met| !met.contains(&reader))
                    .then_some(reader),
            );
        }
        Ok(())
    }

    /// The first whole lines of the generation of the piece just returned.
    pub fn opening(&mut self, generation: GenerationId) -> Result<Vec<u8>, SourceError> {
        let lines = match self
            .ledger
            .generations
            .get(&generation)
            .map(|record| record.path.clone())
        {
            Some(path) => self.read_opening(generation).in_file(&path),
            None => {
                let mut openings = self
                    .spools
                    .iter()
                    .filter_map(|spool| spool.opening(&self.ledger, generation));
                openings.next().unwrap_or_else(|| {
                    Err(SourceError::new(&self.options.spool_dir, Cause::Replaced))
                })
            }
        };
        // The file may have been truncated since the piece was read.
        match &self.first_piece {
            Some((id, piece))
                if *id == generation
                    && !lines.as_ref().is_ok_and(|lines| lines.len() >= piece.len()) =>
            {
                Ok(piece.clone())
            }
            _ => lines,
        }
    }

    /// The changes that cover exactly the pieces returned so far. Empty if there are none.
    pub fn checkpoint(&mut self) -> Checkpoint {
        if self.is_starting {
            return Checkpoint::default();
        }
        if let Err(error) = self.descriptors.flush() {
            let text = format!("{error}; after a power cut, some lines may be counted twice");
            let subject = SharedPath::new("flushing the logs to disk");
            self.ledger.notify(Severity::Warning, &subject, text);
        }
        for spool in &mut self.spools {
            spool.checkpoint(&mut self.ledger);
        }
        self.ledger.checkpoint()
    }

    /// The last checkpoint is durable, so spool segments that it has passed can go.
    pub fn committed(&mut self) {
        for spool in &mut self.spools {
            spool.committed(&mut self.ledger);
        }
    }

    /// Forgets the cursors of every other reader.
    pub fn retain_readers(&mut self, known: &[ReaderId]) {
        self.ledger.retain_readers(known);
        for pattern in self.patterns.values_mut() {
            pattern.readers.retain(|reader| known.contains(reader));
            pattern.newcomers.retain(|reader| known.contains(reader));
        }
        for spool in &mut self.spools {
            spool.readers.retain(|reader| known.contains(reader));
        }
    }

    /// What has happened since the last call.
    pub fn notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.ledger.notices)
    }

    /// How many files it has a record of, rotated ones included.
    pub fn files(&self) -> usize {
        self.ledger.generations.len()
    }

    /// Whether a live file exists that cannot be read.
    pub fn is_blocked(&self) -> bool {
        self.ledger.problems.values().any(|problem| problem.blocks)
    }

    /// An estimate, in which an archive counts with its compressed size.
    pub fn unread_bytes(&self) -> u64 {
        let unread = |id: &GenerationId| {
            let generation = self.ledger.generations.get(id)?;
            let offset = generation.cursors.hindmost()?.offset;
            let unpacking = self
                .unpacking
                .as_ref()
                .filter(|unpacking| unpacking.generation == *id);
            let done = match generation.length() {
                Some(length) if offset >= length => return None,
                _ if generation.compressed => {
                    unpacking.map_or(0, |unpacking| unpacking.text.consumed())
                }
                _ => offset,
            };
            Some(generation.stamp.size.saturating_sub(done))
        };
        let files = self
            .queue
            .iter()
            .chain(&self.waiting_archives)
            .filter_map(unread);
        files
            .chain(
                self.spools
                    .iter()
                    .map(|spool| spool.unread_bytes(&self.ledger)),
            )
            .sum()
    }

    pub fn gaps(&self) -> u64 {
        self.ledger.totals.gaps
    }

    pub fn rotations(&self) -> u64 {
        self.ledger.totals.rotations
    }
}
