//! Fills a [`TimeSeries`] from counts.
//!
//! The runs' own timelines give the series of all keys at once, and look-ups give that of a few. Any
//! other takes a scan, which is most of the cost of an answer. So that scan can also count the keys
//! that pass again, under several groupings.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::counts::Counts;
use super::series::{TimeSeries, Track};
use crate::expr::KeyFilter;
use crate::hash::Hash;
use crate::store::{self, Entry, Scanner, Slice, TableId};

/// Which layer of a series a key belongs to.
pub type Layering = fn(&[u8]) -> usize;

/// Adds all keys to the first layer.
pub fn trace_all(counts: &Counts, series: &mut TimeSeries) -> Result<()> {
    if series.steps.is_empty() {
        return Ok(());
    }
    for (set, track) in (counts.sides.iter()).zip([Track::Layer(0), Track::Baseline]) {
        for timeline in set.timelines() {
            series.add(track, &timeline?)?;
        }
    }
    Ok(())
}

/// Gives the key of each hash a layer.
pub fn trace_keys(counts: &Counts, hashes: &[Hash], series: &mut TimeSeries) -> Result<()> {
    series.layers.clear();
    series.grow_to(hashes.len());
    Ok(counts.runs().find_each(hashes, |layer, _, steps| {
        steps.each(|step| series.add(Track::Layer(layer), &[step]))
    })?)
}

/// A scan for the series of the keys that pass a filter.
pub struct SeriesScan<'a> {
    pub counts: &'a Counts<'a>,
    pub filter: &'a KeyFilter,
    /// The steps, with nothing in them.
    pub blank: &'a TimeSeries,
    pub layering: Layering,
}

impl SeriesScan<'_> {
    /// Adds the keys among `hashes` to `series`. Also has `visit` see each that passes, with its side.
    pub fn read(
        &self,
        hashes: RangeInclusive<Hash>,
        memory: usize,
        series: &mut TimeSeries,
        mut visit: impl FnMut(usize, Entry) -> store::Result<()>,
    ) -> Result<()> {
        let mut filter = self.filter.clone();
        let mut slice = Slice::default();
        let mut steps = Vec::new();
        let shifts = [0, self.blank.shift.unwrap_or(0)];
        for (side, (set, shift)) in self.counts.sides.iter().zip(shifts).enumerate() {
            let round = move |time| self.blank.start_of(time + shift) - shift;
            let round = (!self.blank.steps.is_empty()).then_some(round);
            let mut scanner = Scanner::with_steps(set, hashes.clone(), memory, round);
            while scanner.next(&mut slice)? {
                for (index, total) in slice.totals.iter().enumerate() {
                    let key = scanner.text(total)?;
                    if !filter.passes(key) {
                        continue;
                    }
                    let entry = Entry {
                        table: TableId::KEYS,
                        key,
                        value: None,
                        span: None,
                        amount: total.amount,
                    };
                    visit(side, entry)?;
                    let track = match side {
                        0 => Track::Layer((self.layering)(key)),
                        _ => Track::Baseline,
                    };
                    series.scanned.side(side).add(total.amount)?;
                    series.keys_in_all += u64::from(side == 0 && total.amount.count > 0);
                    scanner.steps(&slice, index, &mut steps)?;
                    series.add(track, &steps)?;
                }
            }
        }
        Ok(())
    }
}
