//! The input positions of chosen keys, in ascending order, a memory-sized range at a time.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use roaring::RoaringBitmap;

use super::counts::Counts;
use super::workspace::Workspace;
use crate::budget::Budget;
use crate::store::Amount;

/// A section takes 2 MiB at the very most, so memory can be given back in small steps.
const SECTION_BITS: u32 = 24;

/// A set of positions in the input.
#[derive(Default)]
pub struct Marks {
    sections: BTreeMap<u64, RoaringBitmap>,
    /// Positions from here on did not fit, and are left for the next call.
    pub end: Option<u64>,
}

impl Marks {
    /// The first positions, from `from` on, of the keys whose amount `selects` accepts.
    pub fn of(
        counts: &Counts,
        from: u64,
        space: &Workspace,
        selects: impl Fn(Amount) -> bool + Sync,
    ) -> Result<Marks> {
        let budget = &space.budget;
        let marks = Mutex::new(Marks::default());
        let scanning = Budget {
            working: budget.working / 2,
            ..*budget
        };
        let gathered = scanning.per_thread() / 4 / size_of::<u64>();
        let flush = |positions: &mut Vec<u64>| {
            let sections = into_sections(positions);
            let mut marks = marks.lock().unwrap_or_else(PoisonError::into_inner);
            marks.absorb(sections, budget.working / 2);
            marks.end.unwrap_or(u64::MAX)
        };
        counts.scan(None, &space.with_budget(scanning), |scanner| {
            let mut positions = Vec::new();
            let mut end = u64::MAX;
            scanner.each_total(|total| -> Result<()> {
                if selects(total.amount) && (from..end).contains(&total.offset) {
                    positions.push(total.offset);
                    if positions.len() >= gathered {
                        end = flush(&mut positions);
                    }
                }
                Ok(())
            })?;
            flush(&mut positions);
            Ok(())
        })?;
        Ok(marks.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn into_positions(self) -> impl Iterator<Item = u64> {
        self.sections
            .into_iter()
            .flat_map(|(section, bits)| bits.into_iter().map(move |low| position(section, low)))
    }

    /// The positions in every `parts`th section, for one of that many threads.
    pub(super) fn part(&self, part: usize, parts: usize) -> impl Iterator<Item = u64> {
        let sections = self.sections.iter().skip(part).step_by(parts);
        sections.flat_map(|(&section, bits)| bits.iter().map(move |low| position(section, low)))
    }

    fn absorb(&mut self, sections: Vec<(u64, RoaringBitmap)>, memory: usize) {
        for (section, bits) in sections {
            if self.end.is_none_or(|end| position(section, 0) < end) {
                *self.sections.entry(section).or_default() |= bits;
            }
        }
        let mut bytes: usize = self.sections.values().map(footprint).sum();
        while bytes > memory
            && self.sections.len() > 1
            && let Some((section, bits)) = self.sections.pop_last()
        {
            bytes -= footprint(&bits);
            self.end = Some(position(section, 0));
        }
    }
}

fn position(section: u64, low: u32) -> u64 {
    section << SECTION_BITS | u64::from(low)
}

/// With the spare capacity and bookkeeping of each container.
fn footprint(bits: &RoaringBitmap) -> usize {
    bits.serialized_size() * 3 / 2 + bits.statistics().n_containers as usize * 64
}

fn into_sections(positions: &mut Vec<u64>) -> Vec<(u64, RoaringBitmap)> {
    positions.sort_unstable();
    let sections = positions
        .chunk_by(|a, b| a >> SECTION_BITS == b >> SECTION_BITS)
        .map(|section| {
            let lows = section
                .iter()
                .map(|position| (position % (1 << SECTION_BITS)) as u32);
            (
                section[0] >> SECTION_BITS,
                RoaringBitmap::from_sorted_iter(lows).expect("each key has its own position"),
            )
        });
    let sections = sections.collect();
    positions.clear();
    sections
}
