//! Fills a [`TimeSeries`] from counts.
//!
//! The runs' own timelines give the series of all keys at once, and look-ups give that of a few. Any
//! other takes a scan, which is most of the cost of an answer. So that scan can also count the keys
//! that pass again, under several groupings.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::counts::Counts;
use super::row::Totals;
use super::series::{TimeSeries, Track};
use crate::expr::KeyFilter;
use crate::hash::Hash;
use crate::store::{self, Entry, Scanner, Slice, TableId};

/// Which layer of a series a key belongs to.
pub type Layering = fn(&[u8]) -> usize;

/// Adds all keys to the first layer. The baseline lies `shift` earlier.
pub fn trace_all(counts: &Counts, shift: i64, series: &mut TimeSeries) -> Result<()> {
    if series.steps.is_empty() {
        return Ok(());
    }
    for (set, track) in (counts.sides.iter()).zip([Track::Layer(0), Track::Baseline(shift)]) {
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
    let mut order: Vec<usize> = (0..hashes.len()).collect();
    order.sort_unstable_by_key(|&layer| hashes[layer]);
    let repeats = || order.chunk_by(|&a, &b| hashes[a] == hashes[b]);
    let set = counts.runs();
    for run in &set.runs {
        let mut lookup = set.lookup(run);
        for layer in repeats().map(|same| same[0]) {
            lookup.find(hashes[layer], |_, steps| {
                steps.each(|step| series.add(Track::Layer(layer), &[step]))
            })?;
        }
    }
    for same in repeats() {
        for &layer in &same[1..] {
            series.layers[layer] = series.layers[same[0]].clone();
        }
    }
    Ok(())
}

/// A scan for the series of the keys that pass a filter.
pub struct SeriesScan<'a> {
    pub counts: &'a Counts<'a>,
    /// How far the baseline lies back.
    pub shift: i64,
    pub filter: &'a KeyFilter,
    /// The steps, with nothing in them.
    pub blank: &'a TimeSeries,
    pub layering: Layering,
}

/// What one thread has found of the keys that pass.
#[derive(Clone)]
pub struct Traced {
    pub series: TimeSeries,
    pub passed: Totals,
}

impl SeriesScan<'_> {
    pub fn nothing(&self) -> Traced {
        Traced {
            series: self.blank.clone(),
            passed: Totals::default(),
        }
    }

    /// Also has `visit` see each key that passes, with its side.
    pub fn read(
        &self,
        hashes: RangeInclusive<Hash>,
        memory: usize,
        traced: &mut Traced,
        mut visit: impl FnMut(usize, Entry) -> store::Result<()>,
    ) -> Result<()> {
        let mut filter = self.filter.clone();
        let mut slice = Slice::default();
        let mut steps = Vec::new();
        for (side, (set, shift)) in self.counts.sides.iter().zip([0, self.shift]).enumerate() {
            let round = move |time| self.blank.start_of(time + shift) - shift;
            let mut scanner = match self.blank.steps.is_empty() {
                true => Scanner::new(std::slice::from_ref(set), hashes.clone(), memory),
                false => Scanner::with_steps(set, hashes.clone(), memory, round),
            };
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
                        _ => Track::Baseline(shift),
                    };
                    traced.passed.side(side).add(total.amount)?;
                    traced.series.keys_in_all += u64::from(side == 0 && total.amount.count > 0);
                    scanner.steps(&slice, index, &mut steps)?;
                    traced.series.add(track, &steps)?;
                }
            }
        }
        Ok(())
    }
}
