//! Records to their keys, sums, times and measured values, or a reason to drop each. The only files that
//! this module reads are those of `--geo` and of time zones.
//!
//! [`KeyOptions`] are parsed once, into a [`ViewSpec`], which detects each source's format. A [`Pipeline`]
//! binds the terms of several views to the fields of their formats, and then turns each block of records into
//! [`Outcomes`] for each view. A view's outcomes never depend on the views beside it, or on where blocks end.

mod advice;
mod bound_sum;
mod bound_table;
mod columns;
mod condition;
mod conventions;
mod definition;
mod error;
mod grammar;
mod greedy;
mod input;
mod key_builder;
mod list;
mod measure;
mod narrowing;
mod options;
mod outcome;
mod outcomes;
mod pattern;
mod pipeline;
mod predicate;
mod provenance;
mod repeats;
mod resources;
mod selection;
mod spec;
mod split;
mod term;
mod terms;
mod tester;
#[cfg(test)]
mod tests;
mod timing;
mod transform;
mod verdict_key;
mod view;

pub use condition::labels_of;
pub use conventions::Conventions;
pub use definition::quote;
pub use error::SpecError;
pub use input::{check_own_format, input_names};
pub use measure::{Measure, MeasureTable, Statistic, TableKind, measures_of};
pub use narrowing::{ColumnSampler, KeyFilter, StoredKey, column_names};
pub use options::KeyOptions;
pub use outcome::Outcome;
pub use outcomes::Outcomes;
pub use pipeline::{Pipeline, ViewInput};
pub use predicate::{EXACTLY, differs, equals};
pub use provenance::names_of_log;
pub use repeats::MOST_ROWS;
pub use resources::Resources;
pub use spec::ViewSpec;
pub use term::Term;
pub use transform::GeoFiles;
pub use verdict_key::MOST_VERDICTS;
