//! Runs: sorted records in pages, and how they are written, looked up and scanned.

mod amount;
mod builder;
mod cursor;
mod digest;
mod entries;
mod filter;
mod ordered;
pub mod page;
mod record;
mod run;
mod scan;
mod selection;
mod text;
mod values;

pub use amount::{Amount, Step, add_up_steps, push_varint, take_varint, unzigzag};
pub use builder::{KeyAt, RunBuilder};
pub use digest::{Digest, HEAD_LEN, RunHead};
pub use entries::{Detail, Entries, Entry};
pub use ordered::OrderedScan;
pub use page::{Kind, MAX_PAYLOAD, PAGE_SIZE, Page, StoredPage, missing_page, page_key};
pub use record::{Record, take_hash};
pub use run::{Encoding, Run, RunKey};
pub use scan::{Scanner, Slice, Total, hash_ranges};
pub use selection::RunSet;
pub use values::{push_value, take_rank};
