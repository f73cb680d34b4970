//! What the follower is given and what it gives back.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::opening::Opening;
use crate::source::chunker::Chunk;
use crate::source::limits::Limits;

/// A view, known here only by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ReaderId(pub u32);

/// A log's content from one rotation to the next, or a spool. Numbers are never reused.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct GenerationId(pub u64);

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
    /// The live name of the log that the lines were written to.
    pub log: Arc<str>,
    /// Those who have not had these lines yet.
    pub readers: Arc<[ReaderId]>,
    pub chunk: Chunk,
    pub opening: Opening,
}

#[derive(Debug)]
pub enum FollowStep {
    Piece(Piece),
    /// There is more to do; call again.
    Busy,
    /// With `once`, everything has been read.
    CaughtUp,
}

/// How long a source has gone unwritten, once a reader has read it to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IdleState {
    /// It was written a moment ago.
    Briefly,
    ForSeconds,
    /// Nothing more will come.
    ForGood,
}

/// The keys and values that checkpoints have stored and not deleted.
pub type Rows = Vec<(Vec<u8>, Vec<u8>)>;

/// What to store, in one transaction with the counts of every piece returned so far.
#[derive(Debug, Default)]
pub struct Checkpoint {
    /// A value of `None` deletes its key.
    pub changes: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Generations that will never be heard of again.
    pub forgotten: Vec<GenerationId>,
}
