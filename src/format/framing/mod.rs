//! Joins lines into records.

mod entries;
mod framer;
mod quotes;
mod records;

#[cfg(test)]
pub use entries::Entries;
pub use framer::{Flush, Framer, FramingOptions};
pub use records::{FrameState, Joins, LinePlace, Records};
