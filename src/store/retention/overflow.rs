//! Keeps apart what a view without windows adds while it is over its fair share of `maxDisk`.
//!
//! Such a view has no spans to drop, and a merge would mix a flood with all that came before it. So
//! these runs get the second in which they were read as their extent, and for an hour they merge only
//! with those of the same minute. Until then they can be dropped whole.

use crate::store::Result;
use crate::store::database::Transaction;
use crate::store::runs::Run;
use crate::store::span::{Grain, Window};

const APART_SECONDS: i64 = 3600;
/// The tables of a view are merged one at a time, so runs stop being dropped well before that.
const DROPPABLE_SECONDS: i64 = 3000;

/// The minute with whose runs alone `run` may merge, if it is such a run.
pub fn minute_of(run: &Run, now: i64) -> Option<Window> {
    (run.grain.is_none() && run.extent.since > now - APART_SECONDS)
        .then(|| Grain::Minute.at(run.extent.since).window())
}

/// The runs, of all tables, that hold exactly the lines which were read in a window.
pub struct Overflow {
    pub read: Window,
    pub runs: Vec<Run>,
}

impl Overflow {
    /// Those among the runs of a view that can still be dropped, in order.
    pub fn among(mut runs: Vec<Run>, now: i64) -> Vec<Overflow> {
        runs.retain(|run| run.extent != Window::ALL);
        runs.sort_by_key(|run| run.extent);
        let mut groups: Vec<Overflow> = Vec::new();
        for run in runs {
            match groups.last_mut() {
                Some(group) if group.read.overlaps(run.extent) => {
                    group.read = group.read.hull(run.extent);
                    group.runs.push(run);
                }
                _ => groups.push(Overflow {
                    read: run.extent,
                    runs: vec![run],
                }),
            }
        }
        groups.retain(|group| group.read.since > now - DROPPABLE_SECONDS && group.is_whole());
        groups
    }

    /// Readers need no tombstone for them, since they go in one commit.
    pub fn free(runs: &[Run], transaction: &mut Transaction) -> Result<()> {
        (runs.iter()).try_for_each(|run| transaction.remove_run(run))
    }

    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(Run::held_bytes).sum()
    }

    /// False where `compact` has begun to merge one of its runs with the rest of the view.
    fn is_whole(&self) -> bool {
        let inputs = self.runs.iter().map(|run| run.inputs.len()).sum::<usize>();
        self.runs.iter().filter(|run| run.is_merge_input()).count() == inputs
    }
}
