//! How far some lines exceed what their baseline predicts, and whether chance could do that.

use crate::query::row::Totals;

/// A value stands out only if its odds are this many times those in the baseline.
const LEAST_RATIO: f64 = 1.5;
/// Where lines fall independently, chance gives a row in at most one answer in so many.
const ANSWERS_PER_FALSE_ROW: f64 = 100.0;

/// What the lines are set beside.
#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    /// Those of the same window. The second side counts the explained lines too.
    OtherLines,
    /// Those of an earlier window of the same length.
    Earlier,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lines {
    pub explained: u64,
    pub baseline: u64,
}

impl Lines {
    pub fn add(&mut self, other: Lines) {
        self.explained += other.explained;
        self.baseline += other.baseline;
    }

    pub fn remove(&mut self, part: Lines) {
        self.explained -= part.explained;
        self.baseline -= part.baseline;
    }

    pub fn are_on_both_sides(self) -> bool {
        self.explained > 0 && self.baseline > 0
    }
}

impl Baseline {
    pub fn lines(self, Totals { window, baseline }: Totals) -> Lines {
        Lines {
            explained: window.count,
            baseline: match self {
                Baseline::OtherLines => baseline.count.saturating_sub(window.count),
                Baseline::Earlier => baseline.count,
            },
        }
    }

    /// For parts of `all`, which are on both sides.
    pub fn contrast(self, all: Lines) -> Contrast {
        let scale = all.explained as f64 / all.baseline as f64;
        Contrast {
            all,
            scale: match self {
                Baseline::OtherLines => scale,
                // When much has gone, what has merely stayed has a larger share, and is no news.
                Baseline::Earlier => scale.max(1.0),
            },
        }
    }
}

#[derive(Clone, Copy)]
pub struct Contrast {
    all: Lines,
    /// How many lines one in the baseline predicts.
    scale: f64,
}

impl Contrast {
    pub fn expected(self, lines: Lines) -> f64 {
        lines.baseline as f64 * self.scale
    }

    pub fn excess(self, lines: Lines) -> f64 {
        lines.explained as f64 - self.expected(lines)
    }

    /// Chance puts so many of the lines on the explained side with a probability of at most e to the minus
    /// this, by Chernoff's bound.
    pub fn evidence(self, lines: Lines) -> f64 {
        let both = (lines.explained + lines.baseline) as f64;
        let side = |count: u64, weight: f64| match count as f64 {
            0.0 => 0.0,
            count => count * (count * (1.0 + self.scale) / (both * weight)).ln(),
        };
        match self.excess(lines) > 0.0 {
            true => side(lines.explained, self.scale) + side(lines.baseline, 1.0),
            false => 0.0,
        }
    }

    /// Whether so many `lines` would hardly all have a value by chance, which has these lines in all.
    pub fn is_telling(self, lines: u64, value: Lines, bar: Bar) -> bool {
        let share = (value.baseline + 1) as f64 / (self.all.baseline + 1) as f64;
        share < 0.5 && lines as f64 * -share.ln() > bar.evidence
    }

    /// Whether the lines are beyond chance and beyond `bar`, and their odds are well above the baseline's.
    pub fn stands_out(self, lines: Lines, bar: Bar) -> bool {
        let others = self.all.explained.saturating_sub(lines.explained) as f64;
        let expected = self.expected(lines);
        let others_expected = self.all.explained as f64 - expected;
        let odds_hold = lines.explained as f64 * others_expected >= LEAST_RATIO * expected * others;
        odds_hold && self.evidence(lines) > bar.evidence && self.excess(lines) > bar.excess
    }
}

/// What a value must exceed to stand out.
#[derive(Clone, Copy, Default)]
pub struct Bar {
    pub evidence: f64,
    pub excess: f64,
}

impl Bar {
    /// For the best of so many tries, in a field whose values come and go with about `turnover` lines.
    pub fn new(tries: u64, turnover: u64) -> Bar {
        Bar {
            evidence: (tries.max(1) as f64 * ANSWERS_PER_FALSE_ROW).ln(),
            excess: 3.0 * turnover as f64,
        }
    }

    /// For a pair of two values.
    pub fn with(self, other: Bar) -> Bar {
        Bar {
            evidence: self.evidence + other.evidence - ANSWERS_PER_FALSE_ROW.ln(),
            excess: self.excess.max(other.excess),
        }
    }
}
