//! Converts the measured values of format 2.
//!
//! It kept each *pair* of a value and a key as a key of its own: the value, escaped as a column, a
//! tab and the key. Each run of pairs becomes runs of values with the same extent. A writer puts
//! those in its place, and a reader into a scratch store.

use std::ops::Range;

use super::catalog::Catalog;
use super::snapshot::Snapshot;
use super::transaction::Transaction;
use crate::hash::{Hash, Hasher};
use crate::store::Result;
use crate::store::runs::{Amount, Run, RunBuilder, RunSet, Step};
use crate::store::view::{Content, Layout};
use crate::value::{Rank, Value, split_columns};

/// So much is sorted at a time, which the smallest memory limit has room for.
const SORTED_BYTES: usize = 6 << 20;

/// Whether `run`, which `snapshot` has, is one of pairs.
pub fn has_pairs(snapshot: &Snapshot, catalog: &Catalog, run: &Run) -> bool {
    let view = catalog.view(run.view);
    snapshot.has_pairs() && view.is_some_and(|view| view.content(run.table) == Content::Values)
}

/// Writes what is kept of all pairs in `from` as new runs.
pub fn convert_pairs(from: &Snapshot, to: &mut Transaction) -> Result<()> {
    let catalog = from.catalog()?;
    let hasher = catalog.hasher();
    let mut pairs = Pairs::default();
    let mut buffer = Vec::new();
    from.each_run(None, |run| {
        let view = catalog.owner(&run);
        let Some(view) = view.filter(|_| has_pairs(from, &catalog, &run)) else {
            return Ok(());
        };
        // The runs of an unfinished merge each give only the hashes that they answer for.
        let set = RunSet::of(from, view, vec![run.clone()]);
        let mut text = set.text(&run);
        set.cursor(&run).each_through(Hash::MAX, |record, steps| {
            pairs.push(text.read(record.offset, record.len, &mut buffer)?, &hasher);
            steps.each(|step| {
                pairs.push_step(step);
                Ok(())
            })?;
            match pairs.bytes() > SORTED_BYTES {
                true => pairs.write(&run, set.layout, to),
                false => Ok(()),
            }
        })?;
        pairs.write(&run, set.layout, to)
    })
}

struct Pair {
    hash: Hash,
    rank: Rank,
    text: Range<u32>,
    steps: Range<u32>,
}

/// Some pairs of one run, which are all different.
#[derive(Default)]
struct Pairs {
    pairs: Vec<Pair>,
    text: Vec<u8>,
    /// Times, and the lines at each.
    steps: Vec<(i64, u64)>,
}

impl Pairs {
    fn push(&mut self, pair: &[u8], hasher: &Hasher) {
        let key = memchr::memchr(b'\t', pair).map_or(&[][..], |tab| &pair[tab + 1..]);
        let column = split_columns(pair).next().unwrap_or_default();
        let value = Value::of_text(&column);
        let start = self.text.len() as u32;
        self.text.extend_from_slice(value.text);
        self.pairs.push(Pair {
            hash: hasher.hash(key),
            rank: value.rank,
            text: start..self.text.len() as u32,
            steps: self.steps.len() as u32..self.steps.len() as u32,
        });
    }

    /// Adds a step to the last pair.
    fn push_step(&mut self, step: Step) {
        self.steps.push((step.time, step.amount.count));
        if let Some(pair) = self.pairs.last_mut() {
            pair.steps.end += 1;
        }
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.pairs[..]) + self.text.len() + size_of_val(&self.steps[..])
    }

    /// Empties it into a run for the same time as `old`.
    fn write(&mut self, old: &Run, layout: Layout, to: &mut Transaction) -> Result<()> {
        let Pairs {
            mut pairs,
            text,
            steps: all_steps,
        } = std::mem::take(self);
        if pairs.is_empty() {
            return Ok(());
        }
        let value = |pair: &Pair| Value {
            rank: pair.rank,
            text: &text[pair.text.start as usize..pair.text.end as usize],
        };
        pairs.sort_unstable_by_key(|pair| (pair.hash, value(pair)));
        let mut builder = RunBuilder::new(&old.successor(to.run_ids.take()), layout);
        let mut steps = Vec::new();
        for of_key in pairs.chunk_by(|a, b| a.hash == b.hash) {
            for pair in of_key {
                let held = &all_steps[pair.steps.start as usize..pair.steps.end as usize];
                steps.clear();
                steps.extend(held.iter().map(|&(time, lines)| Step {
                    time,
                    amount: Amount::of_lines(lines),
                }));
                let lines = held.iter().map(|&(_, lines)| lines).sum();
                builder.push_value(value(pair), lines, &steps)?;
                to.put_pages(&builder.take_pages().unwrap_or_default())?;
            }
            builder.end_values(of_key[0].hash)?;
        }
        let (run, pages) = builder.finish()?;
        to.put_pages(&pages)?;
        to.put_run(&run)
    }
}
