//! Spans of time, in UTC seconds, and which of them a view still holds.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Grain {
    Minute,
    Hour,
    Day,
}

impl Grain {
    pub fn seconds(self) -> i64 {
        match self {
            Grain::Minute => 60,
            Grain::Hour => 3600,
            Grain::Day => 86_400,
        }
    }

    /// The span of this grain that holds `time`.
    pub fn at(self, time: i64) -> Span {
        Span {
            grain: self,
            start: time - time.rem_euclid(self.seconds()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub start: i64,
    pub grain: Grain,
}

impl Span {
    pub fn end(self) -> i64 {
        self.start + self.grain.seconds()
    }

    pub fn window(self) -> Window {
        Window {
            since: self.start,
            until: self.end(),
        }
    }

    /// The hour of a minute, or the day of an hour.
    pub fn parent(self) -> Option<Span> {
        match self.grain {
            Grain::Minute => Some(Grain::Hour.at(self.start)),
            Grain::Hour => Some(Grain::Day.at(self.start)),
            Grain::Day => None,
        }
    }
}

/// From `since` up to, and not including, `until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub since: i64,
    pub until: i64,
}

impl Window {
    /// Whole days, some 35 million years each way: wide enough, and safe to shift and round.
    pub const ALL: Window = Window {
        since: -86_400 << 33,
        until: 86_400 << 33,
    };

    pub fn seconds(self) -> i64 {
        self.until - self.since
    }

    /// `since` and `until`, each `None` where it is that of [`Window::ALL`].
    pub fn edges(self) -> [Option<i64>; 2] {
        [
            (self.since != Window::ALL.since).then_some(self.since),
            (self.until != Window::ALL.until).then_some(self.until),
        ]
    }

    pub fn overlaps(self, other: Window) -> bool {
        self.since < other.until && other.since < self.until
    }

    pub fn encloses(self, inner: Window) -> bool {
        self.since <= inner.since && inner.until <= self.until
    }

    pub fn contains(self, span: Span) -> bool {
        self.encloses(span.window())
    }

    pub fn shifted(self, seconds: i64) -> Window {
        Window {
            since: self.since + seconds,
            until: self.until + seconds,
        }
    }
}

/// How finely a view holds each stretch of the past. These only ever move forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Horizons {
    /// Nothing older is held.
    pub kept_from: i64,
    /// A day boundary; from here on every count is held by the hour or finer.
    pub hours_from: i64,
    /// An hour boundary, not before `hours_from`; from here on every count is held by the minute.
    pub minutes_from: i64,
}

impl Default for Horizons {
    fn default() -> Horizons {
        let start = Window::ALL.since;
        Horizons {
            kept_from: start,
            hours_from: start,
            minutes_from: start,
        }
    }
}

impl Horizons {
    /// The finest span that is held around `time`, which must not be before `kept_from`.
    pub fn span_at(&self, time: i64) -> Span {
        let mut span = Grain::Minute.at(time);
        while let Some(parent) = self.successor(span) {
            span = parent;
        }
        span
    }

    /// The parent that has taken over from `span`, if its time has passed. A parent that is
    /// partly dropped never takes over: its remaining children stay until they are dropped too.
    pub(super) fn successor(&self, span: Span) -> Option<Span> {
        let horizon = if span.grain == Grain::Minute {
            self.minutes_from
        } else {
            self.hours_from
        };
        span.parent()
            .filter(|parent| span.start < horizon && parent.start >= self.kept_from)
    }

    /// The smallest window of whole held spans that covers what is kept of `asked`.
    pub fn widen(&self, asked: Window) -> Window {
        let since = self.span_at(asked.since.max(self.kept_from)).start;
        if asked.until <= asked.since.max(self.kept_from) {
            return Window {
                since,
                until: since,
            };
        }
        Window {
            since,
            until: self.span_at(asked.until - 1).end(),
        }
    }
}
