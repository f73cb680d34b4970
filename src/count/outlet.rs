//! Turns batches into runs, and writes those into the transaction.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;

use super::batch::{Batch, Gathered, Outlet};
use super::subtotal::{Subtotals, Summing};
use crate::hash::{Hash, Hasher};
use crate::store::{
    Amount, Grain, KeyAt, Layout, Page, RejectSet, Result, Run, RunBuilder, RunIds, Step, TableId,
    ViewId, Window,
};
use crate::value::Value;

/// Finding where a part begins takes a search in every segment of its batch.
const MOST_PARTS: usize = 32;

/// What reducers put into the transaction.
pub enum Output {
    Pages(Vec<Page>),
    /// A run with its last pages.
    Run(Box<Run>, Vec<Page>),
    Rejects(RejectSet),
}

/// The view, partition and grain of a run that is being gathered.
pub type Shelf = (ViewId, Window, Option<Grain>);

/// A run that is being gathered.
#[derive(Clone, Copy)]
pub struct OpenRun {
    pub shelf: Shelf,
    pub table: TableId,
    /// An index into its counter's views.
    pub view: usize,
}

/// What all counters of a round share.
pub struct Destination<'a> {
    pub write: &'a (dyn Fn(Output) -> Result<()> + Sync),
    pub hasher: Hasher,
    pub run_ids: RunIds,
    /// Of each view's tables.
    pub layouts: HashMap<ViewId, Vec<Layout>>,
    pub subtotals: &'a Subtotals,
}

impl Destination<'_> {
    /// Writes `some` neighbouring runs of `batch`, whose numbers are indexes into `runs`.
    pub fn write_runs(
        &self,
        batch: &Batch,
        some: &[Gathered],
        runs: &[OpenRun],
        reducer: usize,
    ) -> Result<()> {
        let mut outlet = RunOutlet {
            runs,
            destination: self,
            reducer,
            open: None,
            summing: None,
            clock: (0, 0),
        };
        batch.drain(some, &mut outlet)?;
        outlet.close()
    }
}

/// A reducer's batch at the end of a round. It is written in parts, so that reducers which are done can help.
pub struct LastBatch {
    batch: Batch,
    runs: Vec<OpenRun>,
    /// The largest first, so that those left for others are small.
    parts: Vec<Vec<Gathered>>,
    next_part: AtomicUsize,
}

impl LastBatch {
    pub fn new(batch: Batch, runs: Vec<OpenRun>) -> LastBatch {
        let part_len = batch.runs().len().div_ceil(MOST_PARTS).max(1);
        let mut parts = Vec::from_iter(batch.runs().chunks(part_len).map(<[_]>::to_vec));
        parts.sort_by_key(|part| Reverse(part.iter().map(Gathered::bytes).sum::<usize>()));
        LastBatch {
            batch,
            runs,
            parts,
            next_part: AtomicUsize::new(0),
        }
    }

    /// Writes the parts that no other reducer has taken.
    pub fn write(&self, destination: &Destination, reducer: usize) -> Result<()> {
        let take = || (self.parts).get(self.next_part.fetch_add(1, Ordering::Relaxed));
        std::iter::from_fn(take)
            .try_for_each(|part| destination.write_runs(&self.batch, part, &self.runs, reducer))
    }
}

/// Builds the runs of a batch, and writes them.
struct RunOutlet<'a> {
    runs: &'a [OpenRun],
    destination: &'a Destination<'a>,
    reducer: usize,
    open: Option<RunBuilder>,
    /// Where the open run has keys of a view with a subtotal.
    summing: Option<Summing<'a>>,
    /// The time of the open run's step 0, and the length of a step.
    clock: (i64, i64),
}

impl RunOutlet<'_> {
    /// Has `push` add to the open run, with `steps` turned from numbers into times.
    #[inline(always)]
    fn add(
        &mut self,
        steps: &mut [Step],
        push: impl FnOnce(&mut RunBuilder, &[Step]) -> Result<()>,
    ) -> Result<()> {
        let builder = self.open.as_mut().expect("a batch starts a run first");
        let (origin, unit) = self.clock;
        (steps.iter_mut()).for_each(|step| step.time = origin + step.time * unit);
        push(builder, steps)?;
        if let Some(pages) = builder.take_pages() {
            (self.destination.write)(Output::Pages(pages))?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.summing.take().map_or(Ok(()), Summing::end)?;
        let finished = self.open.take().map(RunBuilder::finish).transpose()?;
        (finished.filter(|(run, _)| run.records > 0)).map_or(Ok(()), |(run, pages)| {
            (self.destination.write)(Output::Run(Box::new(run), pages))
        })
    }
}

impl Outlet for RunOutlet<'_> {
    fn start(&mut self, gathered: Gathered) -> Result<()> {
        self.close()?;
        let OpenRun { shelf, table, .. } = self.runs[gathered.run as usize];
        let (view, partition, grain) = shelf;
        let unit = grain.map_or(partition.seconds(), Grain::seconds);
        let extent = Window {
            since: partition.since + unit * i64::from(gathered.steps.0),
            until: partition.since + unit * i64::from(gathered.steps.1 + 1),
        };
        let run = Run::new(
            (self.destination.run_ids).take_for(self.reducer, gathered.records),
            view,
            table,
            extent,
            grain,
        );
        self.open = Some(RunBuilder::new(
            &run,
            self.destination.layouts[&view][table.index()],
        ));
        self.summing = self.destination.subtotals.start(view, table);
        self.clock = (partition.since, unit);
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, hash: Hash, amount: Amount, steps: &mut [Step], key: KeyAt) -> Result<()> {
        if let Some(summing) = &mut self.summing {
            summing.add(key, amount)?;
        }
        self.add(steps, |builder, steps| {
            builder.push(hash, amount, steps, key)
        })
    }

    #[inline(always)]
    fn push_value(&mut self, value: Value, lines: u64, steps: &mut [Step]) -> Result<()> {
        self.add(
            steps,
            #[inline(always)]
            |builder, steps| builder.push_value(value, lines, steps),
        )
    }

    #[inline(always)]
    fn end_values(&mut self, hash: Hash) -> Result<()> {
        self.add(&mut [], |builder, _| builder.end_values(hash))
    }
}
