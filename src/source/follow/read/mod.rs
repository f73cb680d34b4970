//! Reads what is new in files and spools, a chunk at a time, and moves the readers' cursors past it.

mod descriptors;
mod files;
mod pass;
mod spools;

pub use descriptors::Descriptors;
pub use files::FileReader;
pub use spools::SpoolReader;
