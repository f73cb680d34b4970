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
mod scan;
mod snapshot;
mod span;
mod tables;
mod transaction;
mod verify;

pub use builder::{HEAD_LEN, Place, RunBuilder};
pub use catalog::{Catalog, FORMAT_VERSION, Reading, Run, RunId, RunIds, Tallies, View, ViewId};
pub use cursor::{Lookup, TextReader};
pub use error::{StoreError, hush_caught_panics};
pub use files::create_dir;
pub use lock::{Health, Heartbeat, Role, heartbeat};
pub use open::{Reader, Store, disk_usage, exists, free_space};
pub use page::Page;
pub use plan::Scope;
pub use record::{Amount, Layout, Record};
pub use rejects::{Reject, RejectLimits, RejectSet};
pub use retention::Retention;
pub use scan::{Scanner, Slice, Total, hash_ranges};
pub use snapshot::Snapshot;
pub use span::{Grain, Horizons, Span, Window};
pub use transaction::Transaction;

#[cfg(test)]
pub use backend::faulty::Faults;

pub type Result<T> = std::result::Result<T, StoreError>;
