//! Transforms, which follow a field after a bar and make like values equal. Each is a pure function
//! of the value, so counts stay exact whatever the order of lines. Stores keep their output in keys,
//! so that output must never change: add a new transform instead.
//!
//! `chain` parses and names them, and a [`Rewriter`] applies them.

mod agents;
mod calendar;
mod chain;
mod geo;
mod ids;
mod memo;
mod messages;
mod numbers;
mod rewriter;
mod sql;
mod urls;

pub use chain::Chain;
pub use geo::GeoFiles;
pub use memo::MEMO_BYTES;
pub use rewriter::Rewriter;
