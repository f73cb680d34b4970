//! Records, runs, checkpoints and the format version. The only place that names redb.
//!
//! A batch enters the B-tree as a *run*: `hash → (offset, occurs)` records sorted by hash and
//! packed into pages. docs/design.md explains the layout and docs/store-format.md specifies it.

mod backend;
mod backup;
mod builder;
mod catalog;
mod cursor;
mod error;
#[cfg(test)]
mod faults;
mod files;
mod filter;
mod lock;
mod merge;
mod open;
mod page;
mod plan;
mod record;
mod rejects;
mod retention;
mod run;
mod scan;
mod snapshot;
mod span;
mod tables;
mod transaction;
mod verify;
mod view;

pub use builder::{HEAD_LEN, Place, RunBuilder};
pub use catalog::{Catalog, FORMAT_VERSION};
pub use cursor::{Lookup, TextReader};
pub use error::{StoreError, hush_caught_panics};
pub use files::{create_dir, disk_usage, exists, free_space};
pub use lock::{Health, Heartbeat, Role, heartbeat};
pub use open::{Reader, Store};
pub use page::Page;
pub use plan::Scope;
pub use record::{Amount, Layout, Record};
pub use rejects::{Reject, RejectLimits, RejectSet};
pub use retention::Retention;
pub use run::{Run, RunId, RunIds};
pub use scan::{Scanner, Slice, Total, hash_ranges};
pub use snapshot::Snapshot;
pub use span::{Grain, Horizons, Span, Window};
pub use transaction::Transaction;
pub use view::{Reading, Tallies, View, ViewId};

#[cfg(test)]
pub use faults::Faults;

pub type Result<T> = std::result::Result<T, StoreError>;
