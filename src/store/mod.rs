//! The store: counts, read offsets and rejected lines in one redb file. Nothing else names redb.
//!
//! A batch enters the B-tree as a *run*: `hash → (offset, occurs)` records, sorted by hash and
//! packed into pages. A run covers a partition of time, and each record has a series that says when
//! its lines fell. Runs merge as they age, so a view has some dozens of them however old it is.
//! A [`Snapshot`] reads, a [`Transaction`] writes, and [`Store::compact_step`] merges and frees.
//! docs/design.md explains the layout and docs/store-format.md specifies it.

mod compaction;
mod database;
mod error;
mod ids;
mod readings;
mod rejects;
mod retention;
mod runs;
mod span;
mod time_index;
mod verify;
mod view;

pub use compaction::{
    CountedLine, Effort, Eraser, back_up, erase, retract, shrink, why_irreplaceable,
};
#[cfg(test)]
pub use database::Faults;
pub use database::{
    Catalog, FORMAT_VERSION, Health, Heartbeat, Reader, Role, Snapshot, Store, Transaction,
    create_dir, disk_usage, exists, free_space, heartbeat,
};
pub use error::{StoreError, hush_caught_panics};
pub use ids::{RunIds, TableId, ViewId};
pub use rejects::{Reject, RejectLimits, RejectSet};
pub use retention::{
    Footprint, Gaps, Horizons, MOST_STEPS, Overflow, Retention, SpanCost, StoreClock, join_windows,
};
pub use runs::{
    Amount, Detail, Entries, Entry, HEAD_LEN, KeyAt, OrderedScan, Page, Record, Run, RunBuilder,
    RunHead, RunSet, Scanner, Slice, Step, Total, add_up_steps, hash_ranges, push_value,
    push_varint, take_rank, take_varint,
};
pub use span::{DAY, Grain, Span, Spans, Window};
pub use time_index::{BLOCK_BYTES, TimeIndex, TimeReading};
pub use verify::verify;
pub use view::{Content, Layout, Provisional, Reading, StoredTable, Tallies, View};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;
