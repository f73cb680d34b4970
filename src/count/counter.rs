//! One reduce thread's way from keys to runs: combine, hash, sort, and send to the writer.

use std::io;

use crossbeam_channel::Sender;
use foldhash::HashMap;

use super::batch::Batch;
use super::combiner::{Combiner, Group};
use crate::hash::{Hash, Hasher};
use crate::store::{
    Amount, Layout, Page, RejectSet, Result, Run, RunBuilder, RunIds, Span, ViewId,
};

/// As many short keys as stay in the nearest cache between two looks at them.
pub const KEYS_AT_ONCE: usize = 64;

/// What reducers send to the writer.
pub enum Output {
    Pages(Vec<Page>),
    /// A run with its last pages.
    Run(Box<Run>, Vec<Page>),
    Rejects(RejectSet),
}

/// What all counters of a round share.
pub struct Destination {
    pub hasher: Hasher,
    pub run_ids: RunIds,
    pub layouts: HashMap<ViewId, Layout>,
}

pub struct Counter<'a> {
    combiner: Combiner,
    hashes: Vec<Hash>,
    batch: Batch,
    groups: Vec<(ViewId, Option<Span>)>,
    group_ids: HashMap<(ViewId, Option<Span>), Group>,
    destination: &'a Destination,
    writer: Sender<Output>,
}

impl<'a> Counter<'a> {
    pub(super) fn new(
        destination: &'a Destination,
        writer: Sender<Output>,
        batch_bytes: usize,
    ) -> Counter<'a> {
        Counter {
            combiner: Combiner::new(),
            hashes: Vec::new(),
            batch: Batch::new(
                batch_bytes,
                destination.layouts.values().any(|layout| layout.text),
            ),
            groups: Vec::new(),
            group_ids: HashMap::default(),
            destination,
            writer,
        }
    }

    /// Valid for as long as this counter.
    pub fn group(&mut self, view: ViewId, span: Option<Span>) -> Group {
        *self.group_ids.entry((view, span)).or_insert_with(|| {
            self.groups.push((view, span));
            self.groups.len() as Group - 1
        })
    }

    /// `position` matters only where runs keep no text, and must rise for each key.
    #[inline(always)]
    pub fn add(&mut self, group: Group, key: &[u8], amount: Amount, position: u64) -> Result<()> {
        let hash = self.combiner.quick_hash(group, key);
        self.add_hashed(hash, group, key, amount, position)
    }

    /// Counts each key once, at its position. Hashing them all first is quicker than one at a
    /// time, since the processor then never waits for a hash to learn that it guessed a branch wrong.
    pub fn add_each(&mut self, group: Group, keys: &[(&[u8], u64)]) -> Result<()> {
        let mut hashes = [0; KEYS_AT_ONCE];
        for keys in keys.chunks(KEYS_AT_ONCE) {
            for (hash, (key, _)) in hashes.iter_mut().zip(keys) {
                *hash = self.combiner.quick_hash(group, key);
            }
            self.combiner.prefetch(&hashes);
            for (&hash, &(key, position)) in hashes.iter().zip(keys) {
                self.add_hashed(hash, group, key, Amount { count: 1, sum: 0 }, position)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_hashed(
        &mut self,
        hash: u64,
        group: Group,
        key: &[u8],
        amount: Amount,
        position: u64,
    ) -> Result<()> {
        if self.combiner.add(hash, group, key, amount, position)? {
            self.hash_combined()
        } else {
            Ok(())
        }
    }

    pub(super) fn keep_rejects(&self, set: RejectSet) -> Result<()> {
        send(&self.writer, Output::Rejects(set))
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.hash_combined()?;
        self.write_runs()
    }

    #[inline(never)]
    fn hash_combined(&mut self) -> Result<()> {
        self.destination
            .hasher
            .hash_all(&self.combiner.keys, &mut self.hashes);
        let written = if self.batch.has_room_for(&self.combiner) {
            Ok(())
        } else {
            self.write_runs()
        };
        if written.is_ok() {
            self.batch.absorb(&self.combiner, &self.hashes);
        }
        // Emptied even after a failure, since the rest of the chunk may still be added.
        self.combiner.clear();
        written
    }

    fn write_runs(&mut self) -> Result<()> {
        let Counter {
            batch,
            groups,
            destination,
            writer,
            ..
        } = self;
        let close = |open: Option<(Group, RunBuilder)>| {
            let finished = open.map(|(_, builder)| builder.finish());
            finished.map_or(Ok(()), |(run, pages)| {
                send(writer, Output::Run(Box::new(run), pages))
            })
        };
        let mut open: Option<(Group, RunBuilder)> = None;
        batch.drain(|group, hash, amount, place| {
            let builder = match &mut open {
                Some((current, builder)) if *current == group => builder,
                other => {
                    close(other.take())?;
                    let (view, span) = groups[group as usize];
                    let run = Run::new(destination.run_ids.take(), view, span);
                    &mut other
                        .insert((group, RunBuilder::new(run, destination.layouts[&view])))
                        .1
                }
            };
            builder.push(hash, amount, place)?;
            builder
                .take_pages()
                .map_or(Ok(()), |pages| send(writer, Output::Pages(pages)))
        })?;
        close(open)
    }
}

/// Fails only after the writer has, and the writer's error is the one reported.
fn send(writer: &Sender<Output>, output: Output) -> Result<()> {
    Ok(writer
        .send(output)
        .map_err(|_| io::Error::other("the writer has stopped"))?)
}
