//! The redb file: opening it, its tables, and transactions over them.

mod backend;
mod catalog;
#[cfg(test)]
mod faults;
mod files;
pub mod format1;
pub mod format2;
mod index;
mod lock;
mod open;
mod pending_commit;
mod snapshot;
mod tables;
mod transaction;
mod writer;

pub use backend::BareFile;
pub use catalog::{Catalog, FORMAT_VERSION};
#[cfg(test)]
pub use faults::Faults;
pub use files::{FILE_NAME, create_dir, disk_usage, exists, free_space};
pub use lock::{Health, Heartbeat, Role, WriterLock, heartbeat};
pub use open::{Reader, Store};
pub use snapshot::Snapshot;
pub use tables::{CHECKSUM_LEN, Table, from_json, seal, to_json, unseal};
pub use transaction::Transaction;
