//! Chooses which runs to merge next.
//!
//! Only runs of one *class* merge: the same view, span and roll-up state. Merging runs of like
//! size rewrites a record O(log n) times and leaves O(log n) runs.

use std::collections::{BTreeMap, BTreeSet};

use super::run::{Merge, RunId};
use super::{Catalog, Result, Run, Scanner, Slice, Snapshot, Span, View};
use crate::hash::Hash;

/// Runs within this factor of each other are of like size, and this many of them are worth merging.
const TIER: usize = 8;
/// A closed hour or day is worth a run of its own once it has this many spans with counts.
const ROLL_UP_SPANS: usize = 6;
/// How long after its end a span is left open for lines that are a little late.
const GRACE_SECONDS: i64 = 60;
/// Below this many records, repeated keys waste too little space to look for them.
const SAMPLE_FROM: u64 = 1 << 16;
const SAMPLE_RECORDS: u64 = 2048;

/// How much merging to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// Only what keeps the number of runs bounded.
    Urgent,
    /// Also each useful merge that has at most this many bytes left to read.
    UpTo(u64),
    /// Down to one run a view and span.
    Everything,
}

pub struct Job {
    /// Not yet in the catalog, and without a valid id, while its merge has not begun.
    pub output: Run,
    /// What its inputs held when it began.
    pub input_bytes: u64,
    pub remaining_bytes: u64,
    urgent: bool,
}

pub struct Planner<'a> {
    pub snapshot: &'a Snapshot,
    pub catalog: &'a Catalog,
    pub scope: Scope,
    /// The most inputs of one merge. A tier that has reached it is urgent.
    pub fan_in: usize,
    pub now: i64,
}

impl Planner<'_> {
    /// Jobs that share no run, the smallest first, so that a long merge never holds up short ones.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        let unfinished = self.catalog.runs.values().filter(|run| run.merge.is_some());
        let mut jobs: Vec<Job> = unfinished.map(|output| self.job(output.clone())).collect();
        for view in &self.catalog.views {
            let mut classes: BTreeMap<_, Vec<&Run>> = BTreeMap::new();
            for run in self.idle_runs(view, &jobs) {
                classes
                    .entry((run.span, run.rolled_up))
                    .or_default()
                    .push(run);
            }
            for ((span, rolled_up), mut runs) in classes {
                runs.sort_by_key(|run| run.records);
                if let Some(inputs) = self.worth_merging(view, span, &runs)? {
                    jobs.push(self.new_job(
                        Run {
                            rolled_up,
                            ..Run::new(0, view.id, span)
                        },
                        inputs,
                        false,
                    ));
                }
            }
            let roll_ups = self.roll_ups(view, &jobs);
            jobs.extend(roll_ups);
        }
        jobs.retain(|job| match self.scope {
            Scope::Urgent => job.urgent,
            Scope::UpTo(bytes) => job.urgent || job.remaining_bytes <= bytes,
            Scope::Everything => true,
        });
        jobs.sort_by_key(|job| job.remaining_bytes);
        Ok(jobs)
    }

    fn idle_runs(&self, view: &View, jobs: &[Job]) -> Vec<&Run> {
        let merges = jobs.iter().filter_map(|job| job.output.merge.as_ref());
        let busy: BTreeSet<RunId> = merges
            .flat_map(|merge| merge.inputs.iter().copied())
            .collect();
        self.catalog
            .runs_of(view.id)
            .filter(|run| run.merge.is_none() && !busy.contains(&run.id))
            .collect()
    }

    /// `runs` is one class, smallest first.
    fn worth_merging<'r>(
        &self,
        view: &View,
        span: Option<Span>,
        runs: &'r [&'r Run],
    ) -> Result<Option<&'r [&'r Run]>> {
        let tiers = || runs.chunk_by(|a, b| tier(a) == tier(b));
        if runs.len() < 2 {
            return Ok(None);
        }
        if self.scope == Scope::Everything {
            return Ok(Some(runs));
        }
        if let Some(full) = tiers().find(|tier| tier.len() >= self.fan_in) {
            return Ok(Some(full));
        }
        if self.scope == Scope::Urgent {
            return Ok(None);
        }
        if span.is_some_and(|span| self.is_closed(span))
            && let Some(inputs) = comparable(runs)
        {
            return Ok(Some(inputs));
        }
        if let Some(tier) = tiers().find(|tier| tier.len() >= TIER) {
            return Ok(Some(tier));
        }
        let largest = &runs[runs.len().saturating_sub(self.fan_in)..];
        Ok(self.mostly_repeats(view, largest)?.then_some(largest))
    }

    /// Whether merging would at least halve `runs`. Any stretch of hashes is a fair sample.
    fn mostly_repeats(&self, view: &View, runs: &[&Run]) -> Result<bool> {
        let records: u64 = runs.iter().map(|run| run.records).sum();
        if records < SAMPLE_FROM || runs.iter().any(|run| run.records * 2 > records) {
            return Ok(false);
        }
        let sample = 0..=Hash::MAX / Hash::from(records) * Hash::from(SAMPLE_RECORDS);
        let mut scanner = Scanner::new(self.snapshot, view.layout, [runs, &[]], sample, 1 << 20);
        let (mut slice, mut keys) = (Slice::default(), 0);
        while scanner.next(&mut slice)? {
            keys += slice.totals.len() as u64;
        }
        Ok(keys * 2 <= SAMPLE_RECORDS)
    }

    /// Copies of closed hours and days, so that a long window reads few runs.
    fn roll_ups(&self, view: &View, jobs: &[Job]) -> Vec<Job> {
        let Some(horizons) = view.horizons else {
            return Vec::new();
        };
        let mut children: BTreeMap<Span, Vec<&Run>> = BTreeMap::new();
        for run in self
            .idle_runs(view, jobs)
            .into_iter()
            .filter(|run| !run.rolled_up)
        {
            if let Some(parent) = run.span.and_then(Span::parent) {
                children.entry(parent).or_default().push(run);
            }
        }
        // Waiting for the merges within a span to end saves copying their inputs twice.
        let unsettled: BTreeSet<Span> = jobs
            .iter()
            .filter(|job| job.output.view == view.id)
            .filter_map(|job| job.output.span?.parent())
            .collect();
        children.retain(|parent, runs| {
            let spans: BTreeSet<_> = runs.iter().map(|run| run.span).collect();
            let is_whole = parent.start >= horizons.kept_from;
            spans.len() >= ROLL_UP_SPANS
                && is_whole
                && self.is_closed(*parent)
                && !unsettled.contains(parent)
        });
        let job = |(parent, runs): (Span, Vec<&Run>)| {
            self.new_job(Run::new(0, view.id, Some(parent)), &runs, true)
        };
        children.into_iter().map(job).collect()
    }

    fn is_closed(&self, span: Span) -> bool {
        span.end() + GRACE_SECONDS <= self.now
    }

    fn new_job(&self, output: Run, inputs: &[&Run], is_roll_up: bool) -> Job {
        let inputs = inputs.iter().take(self.fan_in).map(|run| run.id).collect();
        self.job(Run {
            merge: Some(Merge {
                inputs,
                next: 0,
                is_roll_up,
            }),
            ..output
        })
    }

    fn job(&self, output: Run) -> Job {
        let merge = output.merge.as_ref().expect("a job's output has a merge");
        let input_bytes = merge
            .inputs
            .iter()
            .filter_map(|id| self.catalog.runs.get(id))
            .map(|run| run.disk_bytes)
            .sum();
        let remaining_bytes =
            (input_bytes as f64 * (1.0 - merge.next as f64 / Hash::MAX as f64)) as u64;
        let urgent = !merge.is_roll_up && merge.inputs.len() >= self.fan_in;
        Job {
            output,
            input_bytes,
            remaining_bytes,
            urgent,
        }
    }
}

fn tier(run: &Run) -> u32 {
    run.records.max(1).ilog(TIER as u64)
}

/// The most runs, from the smallest up, whose largest is at most twice the rest together.
/// A late line therefore never makes a large run be rewritten.
fn comparable<'r>(runs: &'r [&'r Run]) -> Option<&'r [&'r Run]> {
    let (mut smaller, mut len) = (0, 0);
    for (index, run) in runs.iter().enumerate() {
        if index > 0 && run.records <= 2 * smaller {
            len = index + 1;
        }
        smaller += run.records;
    }
    (len > 0).then(|| &runs[..len])
}
