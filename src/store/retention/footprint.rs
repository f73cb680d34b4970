//! Estimates which spans a view's space goes to, and which of them a burst of new keys has bloated.
//!
//! A key is *passing* if it occurs in a few spans or for a small part of the view's time, so that
//! dropping those spans frees it. Under steady traffic such keys take about the same bytes a second
//! at any age and grain. A *burst* is a row of spans in which they take several times that.

use std::collections::BTreeMap;

use super::gaps::Gaps;
use super::horizons::Horizons;
use crate::hash::Hash;
use crate::store::Result;
use crate::store::runs::{OrderedScan, RunSet, Scanner, Step};
use crate::store::span::Window;
use crate::store::view::Content;

/// What a key takes beside its text: its hash, its amount and its part of a filter.
const RECORD_BYTES: u64 = 32;
/// The same for a measured value.
const VALUE_BYTES: u64 = 8;
/// A key is passing if it has at most this many spans, or lasts for this part of the view's time.
const PASSING_SPANS: usize = 3;
const PASSING_PART: i64 = 8;
/// The usual rate is passed in this percentage of the time. Office hours are more than that.
const BUSY_PERCENT: i64 = 15;
/// A burst has this many times the usual rate.
const BURST_FACTOR: f64 = 4.0;
/// Less than this, or than this part of the view, is chance however quiet the other spans are.
const LEAST_SPAN_BYTES: u64 = 4096;
const LEAST_SPAN_PART: u64 = 2048;
/// A burst that is over matters only if it takes this part of the view.
const LEAST_BURST_PART: u64 = 32;
/// High rates that come back after longer than this may be the rhythm of the day.
const LONGEST_PULSING: i64 = 12 * 3600;

#[derive(Clone, Copy, Debug)]
pub struct SpanCost {
    pub window: Window,
    /// Its part of the runs that hold it, by its lines.
    pub bytes: u64,
    /// What its passing keys take before compression.
    pub passing_bytes: u64,
}

impl SpanCost {
    fn rate(&self) -> f64 {
        self.passing_bytes as f64 / self.window.seconds() as f64
    }
}

pub struct Footprint {
    /// Those with counts, in order.
    pub spans: Vec<SpanCost>,
}

impl Footprint {
    /// `tables` are all of one view. Their keys are sampled so that about `most_steps` are read.
    pub fn measure(
        tables: &[RunSet],
        horizons: &Horizons,
        most_steps: u64,
        memory: usize,
    ) -> Result<Footprint> {
        let span_at = |time| horizons.span_at(time).window();
        let mut costs = BTreeMap::new();
        for set in tables {
            for run in set.counting_runs() {
                let steps = set.timeline_of(run)?;
                let lines: u128 = steps.iter().map(|step| u128::from(step.amount.count)).sum();
                for Step { time, amount } in steps {
                    let window = span_at(time);
                    let cost = costs.entry(window.since).or_insert(SpanCost {
                        window,
                        bytes: 0,
                        passing_bytes: 0,
                    });
                    let whole = run.row_and_page_bytes();
                    cost.bytes += (u128::from(whole) * u128::from(amount.count) / lines) as u64;
                }
            }
        }
        let windows = costs.values().map(|cost| cost.window);
        let longest_life = windows.reduce(Window::hull).map_or(0, Window::seconds) / PASSING_PART;

        // Any range of hashes is a fair sample.
        let runs = tables.iter().flat_map(|set| &set.runs);
        let all_steps: u64 = runs.map(|run| run.steps.max(run.records)).sum();
        let one_in = all_steps.div_ceil(most_steps).max(1);
        let mut note = |steps: &[Step], bytes: u64| {
            let ends = steps.first().zip(steps.last());
            let life = ends.map_or(0, |(first, last)| last.time - first.time);
            if steps.len() > PASSING_SPANS && life > longest_life {
                return;
            }
            for step in steps {
                if let Some(cost) = costs.get_mut(&step.time) {
                    cost.passing_bytes += bytes.div_ceil(steps.len() as u64);
                }
            }
        };
        let mut steps = Vec::new();
        for set in tables {
            let scan = |sample| {
                let round = |time| span_at(time).since;
                OrderedScan::new(Scanner::with_steps(set, sample, memory, Some(round)))
            };
            if set.content == Content::Values {
                sample_values(scan(0..=Hash::MAX), one_in, &mut note)?;
                continue;
            }
            let mut scan = scan(0..=Hash::MAX / Hash::from(one_in));
            while let Some(total) = scan.advance()? {
                scan.steps(&mut steps)?;
                note(&steps, (u64::from(total.len) + RECORD_BYTES) * one_in);
            }
        }
        Ok(Footprint {
            spans: costs.into_values().collect(),
        })
    }

    /// The bursts that are worth dropping, in order. `gaps` are those of the view.
    pub fn bursts(&self, gaps: &Gaps) -> Vec<&[SpanCost]> {
        let Some(usual) = self.usual_rate(gaps) else {
            return Vec::new();
        };
        let view_bytes: u64 = self.spans.iter().map(|span| span.bytes).sum();
        let least = LEAST_SPAN_BYTES.max(view_bytes / LEAST_SPAN_PART);
        let is_bloated =
            |span: &SpanCost| span.passing_bytes >= least && span.rate() > BURST_FACTOR * usual;
        let rows = self.spans.chunk_by(|a, b| is_bloated(a) == is_bloated(b));
        let mut bursts = Vec::from_iter(rows.filter(|row| is_bloated(&row[0])));

        // A flood may come in pulses, so it is their total that matters.
        let bloated = bursts.iter().copied().flatten();
        if bloated.map(|span| span.passing_bytes).sum::<u64>() < view_bytes / LEAST_BURST_PART {
            // The newest span may have only just begun.
            let newest = &self.spans[self.spans.len().saturating_sub(2)];
            let goes_on = |span: &SpanCost| {
                span.window.since >= newest.window.since || touches_gap(span, gaps)
            };
            bursts.retain(|burst| burst.iter().any(goes_on));
        }
        bursts
    }

    /// A flood can last longer than the history before it. So the time around the highest rate
    /// is left out, as long as that leaves anything.
    fn usual_rate(&self, gaps: &Gaps) -> Option<f64> {
        let whole = Vec::from_iter(self.spans.iter().filter(|span| !touches_gap(span, gaps)));
        let lowest = whole.iter().map(|span| span.rate()).reduce(f64::min)?;
        let highest = whole.iter().map(|span| span.rate()).reduce(f64::max)?;
        // The quietest span says little by itself, since it may be one that has just begun.
        let bar = (lowest * highest)
            .sqrt()
            .max(highest / BURST_FACTOR.powi(4));
        let is_high = |span: &SpanCost| span.rate() >= bar;
        let rows = whole.chunk_by(|a, b| is_high(a) == is_high(b));
        let mut high = rows.filter(|row| is_high(row[0]));
        let window_of = |row: &[&SpanCost]| row[0].window.hull(row[row.len() - 1].window);
        let mut peak = high.clone().map(window_of).reduce(Window::hull)?;
        if peak.seconds() > LONGEST_PULSING {
            peak = window_of(high.find(|row| row.iter().any(|span| span.rate() == highest))?);
        }
        // Its neighbours may hold its beginning and its end.
        let is_apart =
            |span: &&SpanCost| span.window.until < peak.since || span.window.since > peak.until;
        let others = Vec::from_iter(whole.iter().copied().filter(is_apart));
        busy_rate(if others.is_empty() { whole } else { others })
    }
}

/// Gives `note` the steps of some values, and the bytes that each stands for. One key can hold a
/// whole flood of values, so a key's chance to be read grows with its lines.
fn sample_values(
    mut scan: OrderedScan,
    one_in: u64,
    note: &mut impl FnMut(&[Step], u64),
) -> Result<()> {
    while let Some(total) = scan.advance()? {
        let one_in = one_in.div_ceil(total.amount.count);
        if (total.hash as u64).is_multiple_of(one_in) {
            scan.each_value(|value, _, steps| -> Result<()> {
                note(steps, (value.text.len() as u64 + VALUE_BYTES) * one_in);
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// What is left in and beside a gap tells nothing of the usual traffic. A gap at the start is no
/// sign of a burst.
fn touches_gap(span: &SpanCost, gaps: &Gaps) -> bool {
    let around = Window {
        since: span.window.since - 1,
        until: span.window.until + 1,
    };
    (gaps.overlapping(around)).any(|gap| gap.since != Window::ALL.since)
}

/// The rate that `spans` pass in [`BUSY_PERCENT`] of their time.
fn busy_rate(mut spans: Vec<&SpanCost>) -> Option<f64> {
    spans.sort_by(|a, b| b.rate().total_cmp(&a.rate()));
    let seconds: i64 = spans.iter().map(|span| span.window.seconds()).sum();
    let mut left = seconds * BUSY_PERCENT / 100;
    let busy = spans.into_iter().find(|span| {
        left -= span.window.seconds();
        left < 0
    });
    busy.map(SpanCost::rate)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first and last span of each burst, among spans of `seconds` with these kilobytes.
    fn bursts(seconds: i64, kilobytes: impl IntoIterator<Item = u64>) -> Vec<(i64, i64)> {
        let span = |(index, kilobytes): (i64, u64)| SpanCost {
            window: Window {
                since: index * seconds,
                until: (index + 1) * seconds,
            },
            bytes: 1000 * kilobytes + 200,
            passing_bytes: 1000 * kilobytes,
        };
        let footprint = Footprint {
            spans: (0..).zip(kilobytes).map(span).collect(),
        };
        let index = |span: &SpanCost| span.window.since / seconds;
        let ends = |burst: &[SpanCost]| (index(&burst[0]), index(&burst[burst.len() - 1]));
        footprint.bursts(Gaps::NONE).into_iter().map(ends).collect()
    }

    #[test]
    fn steady_traffic_has_no_bursts() {
        let office = |hour: u64| match hour / 24 % 7 < 5 && (9..17).contains(&(hour % 24)) {
            true => 900,
            false => 10,
        };
        assert_eq!(bursts(3600, (0..400).map(office)), []);
        let begun = |minute| if minute % 30 == 0 { 1 } else { 500 };
        assert_eq!(bursts(60, (0..=30).map(begun)), []);
        assert_eq!(bursts(60, (0..300).map(|minute| 100 + minute)), []);
        assert_eq!(bursts(60, (0..300).map(|minute| minute % 97 / 94)), []);
    }

    #[test]
    fn a_flood_is_found_whether_it_is_short_long_or_in_pulses() {
        let flooded = |floods: fn(u64) -> bool| {
            bursts(
                60,
                (0..50).map(|minute| if floods(minute) { 900 } else { 9 }),
            )
        };
        assert_eq!(flooded(|minute| minute == 49), [(49, 49)]);
        assert_eq!(flooded(|minute| minute == 0), [(0, 0)]);
        assert_eq!(flooded(|minute| minute >= 3), [(3, 49)]);
        let pulses = flooded(|minute| minute > 40 && minute % 4 == 0);
        assert_eq!(pulses, [(44, 44), (48, 48)]);
        assert_eq!(flooded(|minute| minute > 9 && minute % 2 == 0).len(), 20);
    }
}
