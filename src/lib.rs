//! The exact most frequent lines, or fields of lines, in files far larger than memory.
//!
//! The interface is the `topnd` command. This library exists to be that command, and
//! [`main`] is all that it promises.

mod budget;
mod cli;
mod count;
mod daemon;
mod fleet;
mod hash;
mod key;
#[cfg(test)]
mod properties;
mod query;
mod source;
mod store;

pub use cli::main;
