//! The amounts of given keys, step by step through time.

use super::{QueryError, Result};
use crate::hash::Hash;
use crate::store::{Amount, RunSet, Snapshot, View, Window};

/// Round lengths of a step, in minutes. Beyond a day, any number of days will do.
const STEP_MINUTES: [i64; 11] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720];

pub struct History {
    pub steps: Vec<Window>,
    pub step_seconds: i64,
    /// For the key of each hash, its amount in each step.
    pub amounts: Vec<Vec<Amount>>,
}

impl History {
    /// Divides `asked` into at most `most_steps` equal steps, none finer than its oldest span.
    /// An open end of `asked` stops at what the view holds.
    pub fn of(
        snapshot: &Snapshot,
        view: &View,
        asked: Window,
        most_steps: usize,
        hashes: &[Hash],
    ) -> Result<History> {
        let horizons = view
            .horizons
            .as_ref()
            .ok_or_else(|| QueryError::NoWindows(view.name.clone()))?;
        let set = RunSet::new(snapshot, view, asked)?;
        let [since, until] = asked.edges();
        let held = match since.and(until) {
            Some(_) => None,
            None => set.held(horizons)?,
        };
        let held = held.unwrap_or(Window {
            since: Window::ALL.until,
            until: Window::ALL.since,
        });
        let window = view.widen(Window {
            since: since.unwrap_or(held.since),
            until: until.unwrap_or(held.until),
        });

        let finest = horizons.span_at(window.since).grain.seconds();
        let shortest = finest.max(window.seconds() / (most_steps.max(2) as i64 - 1));
        let round = STEP_MINUTES
            .iter()
            .map(|minutes| minutes * 60)
            .find(|&seconds| seconds >= shortest);
        let step_seconds = round.unwrap_or((shortest + 86_399) / 86_400 * 86_400);
        let starts = (window.since - window.since.rem_euclid(step_seconds)..window.until)
            .step_by(step_seconds as usize);
        let step = |start: i64| Window {
            since: start.max(window.since),
            until: (start + step_seconds).min(window.until),
        };
        // Only the first span kept can be finer than later ones; steps inside those fall together.
        let mut steps: Vec<Window> = starts
            .map(|start| view.widen(step(start)))
            .filter(|step| step.since < step.until)
            .collect();
        steps.dedup_by(|next, kept| {
            let overlaps = next.since < kept.until;
            kept.until = if overlaps { next.until } else { kept.until };
            overlaps
        });

        let mut amounts = vec![vec![Amount::default(); steps.len()]; hashes.len()];
        let mut order: Vec<usize> = (0..hashes.len()).collect();
        order.sort_unstable_by_key(|&key| hashes[key]);
        let repeats = || order.chunk_by(|&a, &b| hashes[a] == hashes[b]);
        for run in &set.runs {
            let mut lookup = set.lookup(run);
            for key in repeats().map(|same| same[0]) {
                lookup.find(hashes[key], |_, series| {
                    series.each(|step| {
                        let index = steps.partition_point(|window| window.until <= step.time);
                        (amounts[key].get_mut(index)).map_or(Ok(()), |all| all.add(step.amount))
                    })
                })?;
            }
        }
        for same in repeats() {
            (same[1..].iter()).for_each(|&key| amounts[key] = amounts[same[0]].clone());
        }
        Ok(History {
            steps,
            step_seconds,
            amounts,
        })
    }

    pub fn window(&self) -> Option<Window> {
        Some(Window {
            since: self.steps.first()?.since,
            until: self.steps.last()?.until,
        })
    }
}
