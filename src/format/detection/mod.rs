//! Decides on the format of a source from its first lines.

mod choice;
mod header;
mod names;
mod records;
mod trial;
mod verdict;

pub use names::names_seen;
pub use trial::Needs;
pub use verdict::{check_named_format, detect, detect_with_time};
