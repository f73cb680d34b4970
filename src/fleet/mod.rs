//! Counts as Parquet files, for adding up across hosts. docs/fleet.md specifies the files.
//!
//! One file holds all of one view, UTC day and host, and is only ever replaced whole. So no
//! reader, whatever its engine, can meet a count twice in one directory.

mod export;
mod header;
mod layout;
mod listing;
mod merge;
mod reader;
mod schema;
mod writer;

use std::io;
use std::path::Path;

pub use export::{Destination, Export};
pub use layout::Host;
pub use merge::merge;

/// What is wrong with one file or directory.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("not a Parquet file, or a truncated or damaged one ({0})")]
    NotParquet(parquet::errors::ParquetError),
    #[error("this Parquet file was not written by `topnd export`")]
    Foreign,
    #[error("the export is damaged ({0}): write it again with `topnd export --replace`")]
    Damaged(String),
    #[error("the export has format {0}, which needs a newer topnd")]
    Newer(u32),
    #[error("there are no exports here")]
    NoExports,
    #[error("the export changed while it was being merged: merge again")]
    Changed,
    #[error("it has a key of {0} bytes: raise --max-line")]
    KeyTooLong(usize),
    #[error("a count or sum is too large for its Parquet column")]
    OutOfRange,
    #[error(
        "it holds {0}. To keep it, export under another --host or with a later --since; \
         to discard it, add --replace"
    )]
    WouldLose(String),
}

/// Names `path` in an error.
fn at<E: Into<Fault>>(path: &Path) -> impl Fn(E) -> anyhow::Error {
    move |fault| anyhow::anyhow!("{}: {}", path.display(), fault.into())
}
