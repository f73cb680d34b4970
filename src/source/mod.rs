//! Bytes to chunks of whole lines, and where to resume.

mod content;
mod error;
mod lines;
mod plain;
mod splitter;
mod stream;

pub use error::SourceError;
pub use lines::lines;
pub use plain::{Lines, PlainFile};
pub use splitter::{Chunk, Limits};
pub use stream::{LineStream, Opened, open};
