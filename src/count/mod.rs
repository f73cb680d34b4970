//! Records to runs. A [`round`] gives jobs to reduce threads, each of which turns a block of records
//! into columns, combines equal keys, hashes and sorts them, and writes them into the transaction.

mod batch;
mod combiner;
mod counter;
mod different;
mod findings;
mod group;
mod job;
mod listed;
mod lookups;
mod measures;
mod memory;
mod outlet;
mod passes;
mod pending;
mod reducer;
mod round;
mod scratch;
mod sink;
mod subtotal;
mod values;

pub use counter::Counter;
pub use findings::Findings;
pub use group::Group;
pub use job::{
    Body, InputByte, Job, Numbering, RecordNumber, Source, Target, Timing, chunk_records,
    line_records, opening_records,
};
pub use reducer::Reducer;
pub use round::{Feed, round};
pub use scratch::Scratch;
pub use sink::{sane_times, tally};
pub use subtotal::Subtotals;

use crate::budget::Budget;
use crate::format::FormatError;
use crate::source::{Limits, SourceError};
use crate::store::StoreError;

/// Small enough to stay in the processor's cache between the read and the last look at it.
pub const CHUNK_BYTES: usize = 256 << 10;

pub fn limits(budget: &Budget) -> Limits {
    Limits {
        chunk_bytes: CHUNK_BYTES,
        max_line: budget.max_line,
        // Within the tenth that the budget leaves over. 8 MiB does for zstd -19 and xz -6.
        window_bytes: (budget.working / 12).max(8 << 20),
        max_line_beside_window: if budget.is_tight() {
            CHUNK_BYTES
        } else {
            budget.max_line
        },
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CountError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{name}: {error}")]
    Format { name: String, error: FormatError },
    #[error("{files} files are more than the memory limit allows for: raise --memory to {}, or pipe them in with `cat`", needed.display().si())]
    TooManyFiles {
        files: usize,
        needed: bytesize::ByteSize,
    },
    #[error("{0}: the file changed while it was being counted")]
    Changed(String),
    #[error(
        "{0}: cannot be recounted, since its first lines were deleted once they were counted. \
         The counts are unchanged; use `--mode merge` to add what is new"
    )]
    SpoolNotWhole(String),
    #[error(
        "the view `{name}` holds counts of {held}, which cannot mix with counts of {wanted}. \
         Repeat its options, add `--view NEW_NAME` to count beside it, recount with `topnd ingest --view {name} --mode replace`, \
         or discard the old counts with `topnd drop --view {name}`"
    )]
    Redefined {
        name: String,
        held: String,
        wanted: String,
    },
}

impl CountError {
    pub fn in_format(name: &str, error: FormatError) -> CountError {
        let name = name.to_owned();
        CountError::Format { name, error }
    }

    /// The message without the source's name.
    pub fn cause(&self) -> String {
        match self {
            // A store keeps this with each rejected line, so it must not quote other lines.
            CountError::Format { error, .. } => match error {
                FormatError::Unrecognised(_) => {
                    "cannot tell the format; name it with --input or --log-format".to_owned()
                }
                FormatError::NoHeader(_) => "found no CSV header".to_owned(),
                FormatError::NoFieldList(_) => "found no #Fields line".to_owned(),
                FormatError::NoSuchField { name, format, .. } => {
                    format!("{format} input has no field '{name}'")
                }
                other => other.to_string(),
            },
            other => other.to_string(),
        }
    }
}

pub type Result<T> = std::result::Result<T, CountError>;
