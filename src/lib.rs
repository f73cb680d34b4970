//! Exact top N of files far larger than memory.

mod key;
mod source;
