//! Fills a [`TimeSeries`] from counts.
//!
//! The runs' own timelines give the series of all keys at once, and look-ups give that of a few. Any
//! other takes a scan.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::counts::Counts;
use super::series::{TimeSeries, Track};
use crate::expr::KeyFilter;
use crate::hash::Hash;
use crate::store::{Scanner, Slice};

/// Which layer of a series a key belongs to.
pub type Layering = fn(&[u8]) -> usize;

/// Adds all keys to the first layer.
pub fn trace_all(counts: &Counts, series: &mut TimeSeries) -> Result<()> {
    series.totals = vec![counts.totals()?];
    if series.steps.is_empty() {
        return Ok(());
    }
    series.grow_to(1);
    for (set, track) in (counts.sides.iter()).zip([Track::Layer(0), Track::Baseline]) {
        for timeline in set.timelines() {
            for step in timeline? {
                series.add(track, step)?;
            }
        }
    }
    Ok(())
}

/// Gives the key of each hash a layer.
pub fn trace_keys(counts: &Counts, hashes: &[Hash], series: &mut TimeSeries) -> Result<()> {
    series.layers.clear();
    series.grow_to(hashes.len());
    Ok(counts.runs().find_each(hashes, |layer, _, steps| {
        steps.each(|step| series.add(Track::Layer(layer), step).map(drop))
    })?)
}

/// A scan for the series of the keys that pass a filter.
pub struct SeriesScan<'a> {
    pub counts: &'a Counts<'a>,
    pub filter: &'a KeyFilter,
    /// The steps, with nothing in them.
    pub blank: &'a TimeSeries,
    /// Without one, all keys are in the first layer.
    pub layering: Option<Layering>,
}

impl SeriesScan<'_> {
    /// The series of the keys among `hashes`.
    pub fn read(&self, hashes: RangeInclusive<Hash>, memory: usize) -> Result<TimeSeries> {
        let mut series = self.blank.clone();
        let mut filter = self.filter.clone();
        let needs_text = self.layering.is_some() || filter.tests_keys();
        let mut regrouped = Vec::new();
        let mut slice = Slice::default();
        // For each step, how many keys had been read when it last counted one.
        let mut counted_at = vec![0; series.steps.len()];
        let shifts = [0, self.blank.shift.unwrap_or(0)];
        for (side, (set, shift)) in self.counts.sides.iter().zip(shifts).enumerate() {
            let round = move |time| self.blank.start_of(time + shift) - shift;
            let round = (!self.blank.steps.is_empty()).then_some(round);
            let mut scanner = Scanner::with_steps(set, hashes.clone(), memory, round);
            while scanner.next(&mut slice)? {
                for (index, total) in slice.totals.iter().enumerate() {
                    let mut layer = 0;
                    if needs_text {
                        let Some(key) = filter.apply(scanner.text(total)?, &mut regrouped) else {
                            continue;
                        };
                        layer = self.layering.map_or(0, |layering| layering(key));
                    }
                    let track = [Track::Layer(layer), Track::Baseline][side];
                    series.grow_to(layer + 1);
                    series.totals[layer].side(side).add(total.amount)?;
                    series.keys_in_all[side] += u64::from(total.amount.count > 0);
                    let keys = series.keys_in_all[0];
                    for step in slice.steps(index) {
                        if let Some(place) = series.add(track, step)?.filter(|_| side == 0) {
                            let last = std::mem::replace(&mut counted_at[place], keys);
                            series.keys[place] += u64::from(last != keys);
                        }
                    }
                }
            }
        }
        Ok(series)
    }
}
