//! Rewrites runs: merges them as they age, and copies or corrects them on request.

mod copy;
pub mod merge;
mod plan;
mod retract;
mod rewrite;

pub use copy::{Eraser, back_up, erase, shrink, why_irreplaceable};
pub use plan::{Effort, Planner};
pub use retract::{CountedLine, retract};
