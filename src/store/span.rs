//! Time, in UTC seconds: windows of any length, and the spans that counts are kept by.

use serde::{Deserialize, Serialize};

pub const DAY: i64 = 86_400;

/// Grains compare by their length, and are stored by their place in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Grain {
    Minute = 60,
    Hour = 3600,
    Day = 86_400,
    Second = 1,
}

impl Grain {
    pub const FINEST_FIRST: [Grain; 4] = [Grain::Second, Grain::Minute, Grain::Hour, Grain::Day];

    #[inline]
    pub fn seconds(self) -> i64 {
        self as i64
    }

    /// How many whole spans fit in `seconds`. Dividing by a constant is several times quicker.
    #[inline]
    pub fn spans_in(self, seconds: i64) -> i64 {
        match self {
            Grain::Second => seconds,
            Grain::Minute => seconds.div_euclid(60),
            Grain::Hour => seconds.div_euclid(3600),
            Grain::Day => seconds.div_euclid(DAY),
        }
    }

    /// The span of this grain that holds `time`.
    #[inline]
    pub fn at(self, time: i64) -> Span {
        Span {
            grain: self,
            start: self.spans_in(time) * self.seconds(),
        }
    }

    /// The whole spans that cover `window`, which is not empty.
    pub fn around(self, window: Window) -> Window {
        Window {
            since: self.at(window.since).start,
            until: self.at(window.until - 1).end(),
        }
    }
}

/// One second, minute, hour or day.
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

    /// The span of the next grain that holds it.
    pub fn parent(self) -> Option<Span> {
        match self.grain {
            Grain::Second => Some(Grain::Minute.at(self.start)),
            Grain::Minute => Some(Grain::Hour.at(self.start)),
            Grain::Hour => Some(Grain::Day.at(self.start)),
            Grain::Day => None,
        }
    }
}

/// How some counts divide time.
pub trait Spans {
    /// The shortest time around `time` that they can answer for.
    fn finest_at(&self, time: i64) -> Span;

    /// Nothing older is answered for.
    fn kept_from(&self) -> i64;

    /// The smallest window of whole spans that covers what is kept of `asked`.
    fn widen(&self, asked: Window) -> Window {
        let first = asked.since.max(self.kept_from());
        let since = self.finest_at(first).start;
        let until = match asked.until <= first {
            true => since,
            false => self.finest_at(asked.until - 1).end(),
        };
        Window { since, until }
    }
}

/// From `since` up to, and not including, `until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Window {
    pub since: i64,
    pub until: i64,
}

impl Window {
    /// Whole days, some 35 million years each way: wide enough, and safe to shift and round.
    pub const ALL: Window = Window {
        since: -DAY << 33,
        until: DAY << 33,
    };

    /// The windows from each of `edges` to the next.
    pub fn between(edges: &[i64]) -> Vec<Window> {
        let window = |&[since, until]: &[i64; 2]| Window { since, until };
        edges.array_windows().map(window).collect()
    }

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

    #[inline]
    pub fn holds(self, time: i64) -> bool {
        self.since <= time && time < self.until
    }

    pub fn overlaps(self, other: Window) -> bool {
        self.since.max(other.since) < self.until.min(other.until)
    }

    pub fn encloses(self, inner: Window) -> bool {
        self.since <= inner.since && inner.until <= self.until
    }

    /// The shortest window that encloses both.
    pub fn hull(self, other: Window) -> Window {
        Window {
            since: self.since.min(other.since),
            until: self.until.max(other.until),
        }
    }

    pub fn shifted(self, seconds: i64) -> Window {
        Window {
            since: self.since + seconds,
            until: self.until + seconds,
        }
    }
}
