//! From the stretch of time that was asked about to one that every host can answer for.

use std::collections::BTreeSet;

use crate::query::{Coverage, Period};
use crate::store::{Grain, Span, Window};

/// The start and end of each hour and day that some export holds only as a whole.
#[derive(Default)]
pub struct CoarseSpans(pub BTreeSet<(i64, i64)>);

impl CoarseSpans {
    /// `extent` is all that the exports hold.
    pub fn coverage(&self, period: &Period, now: i64, extent: Option<Window>) -> Coverage {
        if !period.is_windowed() {
            return Coverage {
                window: extent,
                ..Coverage::default()
            };
        }
        let asked = period.window(now);
        let mut window = self.widen(asked);
        if let Some(back) = period.versus {
            // The older window is the coarser, and both must be as long for a fair comparison.
            window = self.widen(self.widen(window.shifted(-back)).shifted(back));
        }
        let baseline = period.versus.map(|back| window.shifted(-back));
        let widened = window != CoarseSpans::default().widen(asked);
        if let (None, Some(extent)) = (period.since, extent) {
            window.since = extent.since.min(window.until);
        }
        Coverage {
            window: Some(window),
            baseline: baseline.map(|baseline| self.widen(baseline)),
            widened,
            dropped_before: None,
        }
    }

    /// Spans nest, so the longest around each edge is cut by no other.
    fn widen(&self, window: Window) -> Window {
        Window {
            since: self.longest_at(window.since).start,
            until: self.longest_at(window.until - 1).end(),
        }
    }

    fn longest_at(&self, time: i64) -> Span {
        let spans = [Grain::Day, Grain::Hour].map(|grain| grain.at(time));
        let is_held = |span: &Span| self.0.contains(&(span.start, span.end()));
        (spans.into_iter().find(is_held)).unwrap_or(Grain::Minute.at(time))
    }
}

/// A bound on all that an answer can cover: each of its widenings moves an edge by under a day.
pub fn reach(period: &Period, now: i64) -> Window {
    let (asked, margin) = (period.window(now), 4 * Grain::Day.seconds());
    Window {
        since: asked.since - period.versus.unwrap_or(0) - margin,
        until: asked.until + margin,
    }
}
