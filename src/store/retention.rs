//! Lets the past grow coarser and drops what is no longer kept. Only the clock moves the
//! horizons, never a line's timestamp, and no page is rewritten here.

use std::collections::BTreeSet;

use super::{Catalog, Grain, ViewId};

/// How long a view keeps things, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub minutes: i64,
    pub hours: i64,
    /// `None` keeps days for ever.
    pub keep: Option<i64>,
}

impl Default for Retention {
    fn default() -> Retention {
        Retention {
            minutes: 48 * 3600,
            hours: 35 * 86_400,
            keep: None,
        }
    }
}

impl Catalog {
    /// Returns whether any run changed. If none did, the new horizons need not be committed yet.
    pub fn age(&mut self, view: ViewId, retention: &Retention, now: i64) -> bool {
        let Some(horizons) = self.view_mut(view).and_then(|view| view.horizons.as_mut()) else {
            return false;
        };
        // The cut is made first, in spans that are certain to be there.
        if let Some(oldest) = retention
            .keep
            .map(|keep| now - keep)
            .filter(|&oldest| oldest > horizons.kept_from)
        {
            horizons.kept_from = horizons.span_at(oldest).start;
        }
        horizons.minutes_from = horizons
            .minutes_from
            .max(Grain::Hour.at(now - retention.minutes).start);
        let hours_from = Grain::Day
            .at(horizons.minutes_from.min(now - retention.hours))
            .start;
        horizons.hours_from = horizons.hours_from.max(hours_from);
        self.apply_horizons(view)
    }

    /// Drops the oldest spans of any view until at most `bytes` are held, or only spans that have
    /// not ended are left. Returns the time before which counts were dropped, if any were.
    pub fn shed(&mut self, bytes: u64, now: i64) -> Option<i64> {
        let mut dropped_before = None;
        while self.held_bytes() > bytes {
            let oldest = self
                .runs
                .values()
                .filter_map(|run| Some((run.span?.start, run.view)))
                .min();
            let Some((start, view)) = oldest else { break };
            let Some(horizons) = self.view_mut(view).and_then(|view| view.horizons.as_mut()) else {
                break;
            };
            let end = horizons.span_at(start.max(horizons.kept_from)).end();
            if end > now {
                break;
            }
            horizons.kept_from = end;
            dropped_before = dropped_before.max(Some(end));
            self.apply_horizons(view);
        }
        dropped_before
    }

    fn apply_horizons(&mut self, view: ViewId) -> bool {
        let Some(horizons) = self.view(view).and_then(|view| view.horizons) else {
            return false;
        };
        let before = self.runs.len();
        self.drop_runs(|run| {
            let is_copied = |span| run.rolled_up && horizons.successor(span).is_some();
            run.view == view
                && run
                    .span
                    .is_some_and(|span| span.start < horizons.kept_from || is_copied(span))
        });
        let mut changed = self.runs.len() < before;

        // What was never rolled up simply becomes a run of the parent span. The inputs of an
        // unfinished roll-up wait: they are about to be marked as copied into that parent.
        let roll_ups = self
            .runs
            .values()
            .filter_map(|run| run.merge.as_ref())
            .filter(|merge| merge.is_roll_up);
        let waiting: BTreeSet<_> = roll_ups.flat_map(|merge| merge.inputs.clone()).collect();
        for run in self
            .runs
            .values_mut()
            .filter(|run| run.view == view && !waiting.contains(&run.id))
        {
            while let Some(parent) = run.span.and_then(|span| horizons.successor(span)) {
                run.span = Some(parent);
                changed = true;
            }
        }
        changed
    }
}
