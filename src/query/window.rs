//! From the stretch of time that was asked about to the spans that can answer.

use super::{Counts, QueryError, Result};
use crate::store::{Catalog, Grain, Snapshot, View, Window};

/// The time that a question is about, in Unix seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// Compare with the same window this many seconds before.
    pub versus: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Coverage {
    /// The span that the answer covers; `None` for a view without windows, or an empty one.
    pub window: Option<Window>,
    pub baseline: Option<Window>,
    /// An edge had to move by more than rounding to the minute.
    pub widened: bool,
    /// The start of what is kept, where the question reaches back beyond it.
    pub dropped_before: Option<i64>,
}

impl Period {
    /// False where it asks for all that is kept.
    pub fn is_windowed(&self) -> bool {
        *self != Period::default()
    }

    /// Without `until`, a window ends with the current second.
    pub fn window(&self, now: i64) -> Window {
        let open_end = if self.since.is_some() {
            now + 1
        } else {
            Window::ALL.until
        };
        Window {
            since: self.since.unwrap_or(Window::ALL.since),
            until: self.until.unwrap_or(open_end),
        }
    }

    pub fn counts<'a>(
        &self,
        snapshot: &'a Snapshot,
        catalog: &Catalog,
        view: &View,
        now: i64,
    ) -> Result<(Counts<'a>, Coverage)> {
        let counts = |window| Counts::new(snapshot, catalog, view, window);
        let held = |counts: &Counts| match &view.horizons {
            Some(horizons) => counts.runs().held(horizons),
            None => Ok(None),
        };
        if !self.is_windowed() {
            let counts = counts(Window::ALL)?;
            let coverage = Coverage {
                window: held(&counts)?,
                ..Coverage::default()
            };
            return Ok((counts, coverage));
        }
        if !view.has_windows() {
            return Err(QueryError::NoWindows(view.name.clone()));
        }
        let whole_from = (view.horizons.as_ref()).map(|horizons| horizons.whole_from(now));
        let asked = self.window(now);
        let mut window = view.widen(asked);
        if let Some(back) = self.versus {
            // The older window is the coarser, and both must be as long for a fair comparison.
            let needed = view.widen(window.shifted(-back)).shifted(back);
            if needed.since <= window.since {
                window = view.widen(Window {
                    since: needed.since,
                    until: window.until.max(needed.until),
                });
            }
        }
        let baseline = self.versus.map(|back| view.widen(window.shifted(-back)));

        let is_later =
            self.until.is_some() && window.until > Grain::Minute.at(asked.until - 1).end();
        let is_earlier = self.since.is_some() && window.since < Grain::Minute.at(asked.since).start;
        let earliest = self.since.map(|since| since - self.versus.unwrap_or(0));
        let mut found = counts(window)?;
        let since = match self.since {
            Some(_) => window.since,
            None => held(&found)?.map_or(window.until, |held| held.since),
        };
        if let Some(baseline) = baseline {
            found = found.against(counts(baseline)?);
        }
        let coverage = Coverage {
            window: Some(Window { since, ..window }),
            baseline,
            widened: window.since < window.until && (is_earlier || is_later),
            dropped_before: whole_from.filter(|&from| earliest.is_some_and(|time| time < from)),
        };
        Ok((found, coverage))
    }
}
