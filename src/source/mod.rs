//! Bytes to chunks of whole lines, and where to resume.

mod content;
mod error;
mod follow;
mod lines;
mod plain;
mod splitter;
mod spool;
mod stream;
#[cfg(test)]
mod tests;

pub use error::SourceError;
pub use follow::{
    Checkpoint, FollowOptions, Follower, Piece, Severity, SourcesStatus, Step, Subscription,
    describe,
};
pub use lines::{count_newlines, lines};
pub use plain::PlainFile;
pub use splitter::{Chunk, Limits};
pub use spool::{AppendOptions, WhenFull, append, is_spool, spool_is_whole, spools_in};
pub use stream::{LineStream, Opened, is_stdin, name_of, open, stream_of};
