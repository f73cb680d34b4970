//! What is known of a run without reading its pages.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::{Amount, Result, Span, ViewId, Window};
use crate::hash::Hash;

pub type RunId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub id: RunId,
    pub view: ViewId,
    /// `None` in a view without windows.
    pub span: Option<Span>,
    pub records: u64,
    pub text_bytes: u64,
    pub disk_bytes: u64,
    pub total: Amount,
    pub has_negative: bool,
    /// The highest measure among the records left out of the head; `None` if there are none.
    pub cut: Option<i128>,
    /// Records below this hash have moved into a merge's output.
    pub floor: Hash,
    /// Its counts are also in a run of the parent span.
    pub rolled_up: bool,
    /// Present while this run is the unfinished output of a merge.
    pub merge: Option<Merge>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Merge {
    pub inputs: Vec<RunId>,
    /// The output holds every hash below this one.
    pub next: Hash,
    /// A roll-up keeps its inputs and is invisible until done. Any other merge consumes them as
    /// it goes, and answers for the hashes that it has taken.
    pub is_roll_up: bool,
}

impl Run {
    pub fn new(id: RunId, view: ViewId, span: Option<Span>) -> Run {
        Run {
            id,
            view,
            span,
            records: 0,
            text_bytes: 0,
            disk_bytes: 0,
            total: Amount::default(),
            has_negative: false,
            cut: None,
            floor: 0,
            rolled_up: false,
            merge: None,
        }
    }

    /// The highest hash that this run answers for.
    pub fn ceiling(&self) -> Hash {
        self.merge
            .as_ref()
            .map_or(Hash::MAX, |merge| merge.next.saturating_sub(1))
    }

    /// About the space that its pages still take.
    pub fn held_bytes(&self) -> u64 {
        (self.disk_bytes as f64 * (1.0 - self.floor as f64 / Hash::MAX as f64)) as u64
    }

    /// Whether a query over `window`, which must be widened already, reads this run.
    pub(super) fn answers_for(&self, window: Window) -> bool {
        let superseded = |span: Span| {
            self.rolled_up && span.parent().is_some_and(|parent| window.contains(parent))
        };
        !self.merge.as_ref().is_some_and(|merge| merge.is_roll_up)
            && self
                .span
                .is_none_or(|span| window.contains(span) && !superseded(span))
    }

    /// The total over `runs`. An unfinished merge is left out: its inputs keep their totals.
    pub fn total_of(runs: &[&Run]) -> Result<Amount> {
        let mut total = Amount::default();
        for run in runs.iter().filter(|run| run.merge.is_none()) {
            total.add(run.total)?;
        }
        Ok(total)
    }
}

/// Hands out run ids to any thread.
#[derive(Clone)]
pub struct RunIds(Arc<AtomicU64>);

impl RunIds {
    pub(super) fn starting_at(id: RunId) -> RunIds {
        RunIds(Arc::new(AtomicU64::new(id)))
    }

    pub fn take(&self) -> RunId {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}
