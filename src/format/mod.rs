//! Input formats. A line passes through up to three layers: a container's envelope, a syslog header,
//! and the payload's own syntax.
//!
//! `known` is the table of formats, most of them a template and a few aliases. `detection` picks from
//! it by a source's first lines, and gives a [`Format`], which stores keep. A [`Framer`] joins lines into
//! records. A [`FieldReader`] binds names to the format, and turns each [`Block`] of records into
//! [`Fields`]: a column for each name. `common` derives the names that all formats share, such as `ip`.

mod block;
mod common;
mod detection;
mod error;
mod fields;
mod framing;
mod known;
mod layer;
mod parsers;
mod reader;
mod reason;
mod slots;
mod syntax;

pub use block::{Block, BlockSize, Record};
pub use common::NAMES as COMMON_NAMES;
pub use detection::{Needs, check_named_format, detect, detect_with_time, names_seen};
pub use error::FormatError;
pub use fields::{Field, Fields, joined};
#[cfg(test)]
pub use framing::Entries;
pub use framing::{Flush, FrameState, Framer, FramingOptions, Joins, LinePlace, Records};
pub use known::{KNOWN_FORMATS, KnownFormat, Reads};
pub use parsers::Template;
pub use reader::FieldReader;
pub use reason::{Label, MAX_NAME_BYTES, Reason, label};
pub use slots::{Column, Dialect, LineKind};
pub use syntax::Format;
