//! The last step of every plan: measures and ranks keys that are grouped as it wants.
//!
//! The highest counts or sums are a [`Top`]. For any other rows, each thread scans a range of the keys,
//! and the measure tables follow it in order of hash.

use std::ops::RangeInclusive;
use std::slice;

use anyhow::Result;
use foldhash::HashSet;

use super::answer::{Answer, Rows, Summary};
use super::choice::{Chooser, Figures};
use super::counts::Counts;
use super::measure::Measurer;
use super::plan::{Plan, not_numbers};
use super::row::{Ranking, Totals};
use super::top::Top;
use super::wording::show_lacking;
use super::workspace::Workspace;
use crate::expr::KeyFilter;
use crate::hash::Hash;
use crate::store::{Amount, Content, OrderedScan, RunSet, Scanner, Slice, TableId};

/// The only keys that are wanted, where they are given.
pub type GivenKeys<'a> = Option<&'a HashSet<&'a [u8]>>;

pub struct Ranker<'a> {
    pub plan: &'a Plan,
    pub counts: &'a Counts<'a>,
    /// Where `counts` has each slot of the plan.
    pub slots: &'a [TableId],
    /// `None` where all keys pass, or have passed already.
    pub filter: Option<&'a KeyFilter>,
    pub only: GivenKeys<'a>,
    pub space: &'a Workspace,
}

/// The runs of one measure table in one of the windows.
struct Source<'a> {
    slot: usize,
    side: usize,
    set: RunSet<'a>,
}

/// What one thread has found.
struct Part<'a> {
    chooser: Chooser<'a>,
    /// The lines whose value a measure needed as a number, and which had other text.
    not_numbers: u64,
    /// Beside the slots: whether any key has a value there.
    has_values: Vec<bool>,
    passed: Totals,
}

impl<'a> Ranker<'a> {
    pub fn answer(&self, mut summary: Summary) -> Result<Answer> {
        debug_assert!(!self.plan.is_plain || self.only.is_none());
        let top = Top::new(
            self.counts,
            summary.has_sum,
            self.plan.choice.limit,
            self.space,
        );
        let rows = match (self.filter, summary.passed) {
            _ if !self.plan.is_plain => self.by_measures(&mut summary)?,
            (None, _) => top.rank()?,
            (Some(filter), Some(passed)) => top.rank_part(filter, passed)?,
            (filter, None) => {
                let passed =
                    (self.plan.wants_shares).then(|| summary.passed.insert(Totals::default()));
                top.by_scan(filter, passed)?
            }
        }
        .into();
        if !summary.is_total || !self.plan.choice.takes_any_key() {
            return Ok(Answer { summary, rows });
        }
        // A total of no lines is a figure too.
        let total = Rows::into_vec(rows)?
            .pop()
            .unwrap_or_else(|| summary.unseen_row());
        let rows = Rows::listed([Ok(total)].into_iter());
        Ok(Answer { summary, rows })
    }

    fn by_measures(&self, summary: &mut Summary) -> Result<Ranking> {
        let sides = &self.counts.sides;
        let mut sources = Vec::new();
        for (slot, &table) in self.slots.iter().enumerate().skip(1) {
            let measured = if self.plan.choice.only_new { 1 } else { 2 };
            for (side, keys) in sides.iter().enumerate().take(measured) {
                let set = keys.table(table)?;
                sources.push(Source { slot, side, set });
            }
        }
        let sets = || sides.iter().chain(sources.iter().map(|source| &source.set));
        let entries = sets().map(RunSet::entries).sum();
        let needed = sets().map(memory_needed).sum();
        let hashes = self.counts.hashes_for(self.filter);
        let parts = self.space.scan(hashes, entries, needed, |hashes, memory| {
            self.scan(&sources, hashes, memory as f64 / needed as f64)
        })?;

        let unreadable = parts.iter().map(|part| part.not_numbers).sum();
        summary.warnings.extend(not_numbers(unreadable));
        if self.only.is_none() {
            let passed = summary.passed.insert(Totals::default());
            parts.iter().try_for_each(|part| passed.add(part.passed))?;
            let has_values = |slot: usize| parts.iter().any(|part| part.has_values[slot]);
            for (name, formula) in self.plan.names.iter().zip(&self.plan.choice.formulas) {
                let warning = show_lacking(name);
                if has_values(0)
                    && !has_values(formula.slot)
                    && !summary.warnings.contains(&warning)
                {
                    summary.lacks_values = true;
                    summary.warnings.push(warning);
                }
            }
        }
        let sorters = parts.into_iter().map(|part| part.chooser.sorter).collect();
        Ranking::of(sorters, None, self.plan.choice.limit, self.space)
    }

    /// Each table's scan gets `share` times the memory that it needs.
    fn scan(
        &self,
        sources: &[Source],
        hashes: RangeInclusive<Hash>,
        share: f64,
    ) -> Result<Part<'a>> {
        let formulas = &self.plan.choice.formulas;
        let mut keys = scanner(&self.counts.sides, hashes.clone(), share);
        let mut tables = Vec::from_iter(sources.iter().map(|source| {
            let scan = scanner(slice::from_ref(&source.set), hashes.clone(), share);
            (
                source,
                OrderedScan::new(scan),
                Measurer::new(formulas, source.slot),
            )
        }));
        let of_keys = Measurer::new(formulas, 0);
        let blank = |_| Figures {
            count: 0,
            values: vec![None; formulas.len()],
        };
        let mut sides = Vec::from_iter(self.counts.sides.iter().map(blank));
        let mut filter = self.filter.cloned();
        let mut part = Part {
            chooser: Chooser::new(&self.plan.choice, self.space),
            not_numbers: 0,
            has_values: vec![false; self.slots.len()],
            passed: Totals::default(),
        };
        let mut slice = Slice::default();
        let mut order = Vec::new();
        while keys.next(&mut slice)? {
            order.clear();
            order.extend(slice.totals.iter().map(|total| total.hash).zip(0..));
            // Only tables that follow need an order. Each run has one, which the stable sort uses.
            if !tables.is_empty() {
                order.sort_by_key(|&(hash, _)| hash);
            }
            for &(hash, index) in &order {
                let key = keys.text(&slice.totals[index])?;
                if self.only.is_some_and(|only| !only.contains(key))
                    || filter.as_mut().is_some_and(|filter| !filter.passes(key))
                {
                    continue;
                }
                let window = slice.totals[index].amount;
                let baseline = slice.baseline(index);
                part.has_values[0] = true;
                part.passed.add(Totals { window, baseline })?;
                for (figures, amount) in sides.iter_mut().zip([window, baseline]) {
                    figures.count = amount.count;
                    figures.values.fill(None);
                    of_keys.measure_total(amount, figures);
                }
                for (source, scan, measurer) in &mut tables {
                    let figures = &mut sides[source.side];
                    let Some(held) = scan.seek(hash)? else {
                        measurer.measure_total(Amount::default(), figures);
                        continue;
                    };
                    part.has_values[source.slot] = true;
                    if source.set.content == Content::Values {
                        part.not_numbers +=
                            measurer.measure_values(scan, held.amount.count, figures)?;
                    } else {
                        measurer.measure_total(held.amount, figures);
                    }
                }
                part.chooser.offer(key, &sides)?;
            }
        }
        Ok(part)
    }
}

fn memory_needed(set: &RunSet) -> usize {
    Scanner::memory_needed(slice::from_ref(set))
}

fn scanner<'a>(sides: &[RunSet<'a>], hashes: RangeInclusive<Hash>, share: f64) -> Scanner<'a> {
    let memory = sides.iter().map(memory_needed).sum::<usize>() as f64 * share;
    Scanner::new(sides, hashes, memory as usize)
}
