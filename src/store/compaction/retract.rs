//! Takes single lines back out of the counts, for a source whose format has turned out to be another.
//!
//! Amounts only add up, so a run that holds such a line is written anew without it. That is rare,
//! and the lines are mostly recent, so their runs are small.

use std::collections::BTreeMap;

use super::rewrite::{Passing, rewrite};
use crate::hash::Hash;
use crate::store::Result;
use crate::store::database::{Snapshot, Transaction};
use crate::store::ids::{TableId, ViewId};
use crate::store::runs::{Amount, Run, RunSet};
use crate::store::span::Window;
use crate::value::ValueBuf;

/// A larger run is left as it is, since it would be rewritten in one transaction.
const LARGEST_RUN: u64 = 256 << 20;

/// What one line added to its key in one table.
pub struct CountedLine {
    /// Present in a table of values.
    pub value: Option<ValueBuf>,
    pub sum: i128,
    /// The line was placed at one of these times.
    pub times: Window,
}

impl CountedLine {
    /// Takes it from what is passing into `run`, if it can be part of that.
    fn leaves_run(&self, run: &Run, passing: &mut Passing) -> bool {
        if self.value.as_ref().map(ValueBuf::as_value) != passing.value {
            return false;
        }
        let is_in_a_step = run.series_grain().is_none_or(|grain| {
            (passing.steps.iter_mut().rev())
                .any(|step| self.leaves(&mut step.amount, grain.at(step.time).window()))
        });
        is_in_a_step && self.leaves(passing.amount, run.extent)
    }

    /// Takes it from an amount in `window`, if it can be part of that.
    fn leaves(&self, amount: &mut Amount, window: Window) -> bool {
        let is_part = window.overlaps(self.times)
            && (amount.count > 1 || amount.count == 1 && amount.sum == self.sum);
        if is_part {
            amount.count -= 1;
            amount.sum -= self.sum;
        }
        is_part
    }
}

/// Removes from `lines`, which are by the hash of their key, those that it has taken out of a table.
/// The transaction must not have changed any of the runs in the snapshot.
pub fn retract(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    view: ViewId,
    table: TableId,
    lines: &mut BTreeMap<Hash, Vec<CountedLine>>,
    memory: usize,
) -> Result<()> {
    let Some(view) = transaction.catalog.view(view).cloned() else {
        return Ok(());
    };
    let mut runs = Vec::new();
    snapshot.each_run(Some(view.id), |run| {
        let mut all = lines.values().flatten();
        let may_hold = run.table == table && all.any(|line| run.extent.overlaps(line.times));
        // The inputs of an unfinished merge are read with its output.
        if may_hold && !run.is_merge_input() && transaction.catalog.owner(&run).is_some() {
            runs.push(run);
        }
        Ok(())
    })?;
    runs.sort_by_key(Run::held_bytes);
    for run in runs {
        let output = run.blank(transaction.run_ids.take());
        let inputs = RunSet::with_inputs(snapshot, &view, run)?;
        let mut has_any = false;
        inputs.find_each(&Vec::from_iter(lines.keys().copied()), |_, _, _| {
            has_any = true;
            Ok(())
        })?;
        if !has_any || inputs.runs.iter().map(Run::held_bytes).sum::<u64>() > LARGEST_RUN {
            continue;
        }
        rewrite(&inputs, &output, memory, transaction, |mut passing| {
            if let Some(lines) = lines.get_mut(&passing.hash) {
                lines.retain(|line| !line.leaves_run(&output, &mut passing));
                passing.steps.retain(|step| step.amount.count > 0);
            }
            Ok(passing.amount.count > 0)
        })?;
        for input in &inputs.runs {
            transaction.remove_run(input)?;
        }
        lines.retain(|_, lines| !lines.is_empty());
    }
    Ok(())
}
