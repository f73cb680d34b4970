//! Where a key is counted, as one number.

use crate::store::{MOST_STEPS, TableId};

/// The number of a run that is being gathered, above that of a step in it.
pub type Group = u32;
pub const STEP_BITS: u32 = MOST_STEPS.ilog2();

/// The group of the same view and span in another table.
#[inline(always)]
pub fn in_table(group: Group, table: TableId) -> Group {
    group + (Group::from(table.0) << STEP_BITS)
}

#[inline(always)]
pub fn run_of(group: Group) -> u32 {
    group >> STEP_BITS
}

#[inline(always)]
pub fn step_of(group: Group) -> u32 {
    group % (1 << STEP_BITS)
}
