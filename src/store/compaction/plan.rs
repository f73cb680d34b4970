//! Chooses which runs to merge next, and finds those that are dead.
//!
//! Only runs of one *class* merge: the same view, table, partition and grain. A class follows from the runs'
//! extents and the time, so as partitions ripen and horizons pass, classes fall together. Within a
//! class, runs of like size merge, which rewrites a record O(log n) times and leaves O(log n) runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::hash::Hash;
use crate::store::Result;
use crate::store::database::{Catalog, Snapshot, Table};
use crate::store::ids::RunId;
use crate::store::retention::{Horizons, PARTITIONS, distance, overflow, partition_of};
use crate::store::runs::{Encoding, HEAD_LEN, Run, RunKey, RunSet, Scanner};
use crate::store::span::{DAY, Grain, Window};
use crate::store::view::{Content, View};

/// Runs within this factor of each other are of like size, and this many of them are worth merging.
const TIER: usize = 8;
/// Runs of fewer steps than this are all of like size. A commit costs more than reading them
/// does, so they wait until they are this many.
const TINY: (u64, usize) = (512, 32);
/// In a lasting store this many runs of like size are urgent, if each has fewer bytes than this.
/// Larger ones may be as many as one merge can read, which spares `ingest` a pass over them all.
const CROWD: (usize, u64) = (64, 16 << 20);
/// A window's edge costs a scan of the run that it cuts. So with more records than this, a partition
/// stays in parts until it has been over for this many times its length.
const LARGE: (u64, i64) = (2_000_000, 4);
/// How long after its end a partition is left open for lines that are a little late.
const GRACE_SECONDS: i64 = 60;
/// Smaller runs share their leaves, and gain nothing by compression.
const PACK_FROM_BYTES: u64 = 8 << 10;
/// Below this many records, repeated keys waste too little space to look for them.
const SAMPLE_FROM: u64 = 1 << 16;
const SAMPLE_RECORDS: u64 = 2048;

/// How much merging to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// Only what keeps the number of runs bounded, and what frees space.
    Urgent,
    /// Also each useful merge that has at most this many bytes left to read.
    UpTo(u64),
    /// Down to one run a class, compressed.
    Everything,
}

impl Effort {
    pub const USEFUL: Effort = Effort::UpTo(u64::MAX);
}

pub struct MergeJob {
    /// While its merge has not begun it has no ceiling, no row and no valid id.
    pub output: Run,
    pub inputs: Vec<Run>,
    is_urgent: bool,
}

impl MergeJob {
    /// What its inputs held when it began.
    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|run| run.disk_bytes).sum()
    }

    pub fn remaining_bytes(&self) -> u64 {
        self.inputs.iter().map(Run::held_bytes).sum()
    }
}

#[derive(Default)]
pub struct MergePlan {
    pub dead: Vec<Run>,
    /// They share no run. The smallest comes first, so that a long merge holds up no short ones.
    pub jobs: Vec<MergeJob>,
}

impl MergePlan {
    pub fn is_empty(&self) -> bool {
        self.dead.is_empty() && self.jobs.is_empty()
    }
}

struct Class<'a> {
    view: &'a View,
    partition: Window,
    grain: Option<Grain>,
    runs: Vec<Run>,
}

pub struct Planner<'a> {
    pub snapshot: &'a Snapshot,
    pub catalog: &'a Catalog,
    pub effort: Effort,
    /// The most inputs of one merge.
    pub fan_in: usize,
    pub memory: usize,
    /// A merge that can wait is not begun if it would write more than this of one key.
    pub largest_key: u64,
    pub now: i64,
}

impl<'a> Planner<'a> {
    /// Work among the runs that end after `settled_until`, or that could merge with one of those.
    /// However many runs there are, it holds only as many at a time as its memory allows.
    pub fn plan(&self, settled_until: i64) -> Result<MergePlan> {
        let most = (self.memory / 8 / size_of::<Run>()).max(2 * self.fan_in);
        if self.effort == Effort::Everything {
            let plan = self.plan_among(self.crowded_tables(most)?)?;
            if !plan.is_empty() {
                return Ok(plan);
            }
        }
        let mut partitions = PARTITIONS
            .iter()
            .map(|&len| partition_of(len, settled_until));
        let ripe =
            partitions.find(|&partition| distance(partition, self.now) >= partition.seconds() / 2);
        let since = ripe
            .unwrap_or(Grain::Minute.at(settled_until).window())
            .since;
        let mut after = RunKey {
            until: since,
            id: RunId(u64::MAX),
        };
        loop {
            let runs = self.snapshot.runs_after(after, most)?;
            let more_after = runs.last().filter(|_| runs.len() == most).map(Run::key);
            let plan = self.plan_among(runs)?;
            match more_after {
                Some(key) if plan.is_empty() => after = key,
                _ => return Ok(plan),
            }
        }
    }

    /// All runs of the tables that have the most, if there are over `most` in the store. So many
    /// rows in order of time hold only a part of each class, which would be merged again and again.
    fn crowded_tables(&self, most: usize) -> Result<Vec<Run>> {
        let mut counts: BTreeMap<_, usize> = BTreeMap::new();
        self.snapshot.each_row(Table::Runs, |_, row| {
            *counts.entry(Run::table_in(row)?).or_default() += 1;
            Ok(())
        })?;
        let mut runs = Vec::new();
        if counts.values().sum::<usize>() <= most {
            return Ok(runs);
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        let mut total = 0;
        let fitting = counts.into_iter().map_while(|(table, count)| {
            total += count;
            (total <= most).then_some(table)
        });
        let chosen = BTreeSet::from_iter(fitting);
        self.snapshot.each_row(Table::Runs, |_, row| {
            if chosen.contains(&Run::table_in(row)?) {
                runs.push(Run::decode(row)?);
            }
            Ok(())
        })?;
        Ok(runs)
    }

    fn plan_among(&self, runs: Vec<Run>) -> Result<MergePlan> {
        let mut plan = MergePlan::default();
        let mut idle = BTreeMap::new();
        for run in runs {
            match self.catalog.owner(&run) {
                None => plan.dead.push(run),
                Some(view) if !run.inputs.is_empty() => plan.jobs.push(self.resume(view, run)?),
                Some(_) if run.is_merging() => {}
                Some(view) => {
                    let due = view
                        .horizons
                        .as_ref()
                        .map(|held| held.grain_for(run.extent));
                    let apart = overflow::minute_of(&run, self.now);
                    let partition = apart.filter(|_| self.effort != Effort::Everything);
                    let class = idle.entry((view.id, run.table, due.max(run.grain), partition));
                    class.or_insert_with(|| (view, Vec::new())).1.push(run);
                }
            }
        }
        let mut classes = Vec::new();
        for ((.., grain, partition), (view, runs)) in idle {
            let all = Class {
                view,
                partition: partition.unwrap_or(Window::ALL),
                grain,
                runs,
            };
            match view.horizons.as_ref().zip(grain) {
                Some((held, grain)) => self.divide(all, held, grain, &PARTITIONS, &mut classes),
                None => classes.push(all),
            }
        }
        for class in classes {
            let view = class.view;
            if let Some(job) = self.job_in(class)?
                && (job.is_urgent || self.has_room_for(view, &job)?)
            {
                plan.jobs.push(job);
            }
        }
        plan.jobs.retain(|job| match self.effort {
            Effort::Urgent => job.is_urgent,
            Effort::UpTo(bytes) => job.is_urgent || job.remaining_bytes() <= bytes,
            Effort::Everything => true,
        });
        plan.jobs.sort_by_cached_key(MergeJob::remaining_bytes);
        Ok(plan)
    }

    /// Divides `whole` among the partitions of the first of `lengths`, and those that are not ripe
    /// among the next. Runs that are too long for that stay together.
    fn divide(
        &self,
        mut whole: Class<'a>,
        horizons: &Horizons,
        grain: Grain,
        lengths: &[i64],
        classes: &mut Vec<Class<'a>>,
    ) {
        let mut parts: BTreeMap<Window, Vec<Run>> = BTreeMap::new();
        if let Some(&length) = lengths.first().filter(|&&len| len >= grain.seconds()) {
            let partition = |run: &Run| partition_of(length, run.extent.since);
            for run in (whole.runs).extract_if(.., |run| partition(run).encloses(run.extent)) {
                parts.entry(partition(&run)).or_default().push(run);
            }
        }
        let entries = |run: &Run| run.entries(whole.view.content(run.table));
        for (partition, runs) in parts {
            let is_large = runs.iter().map(entries).sum::<u64>() > LARGE.0
                && distance(partition, self.now) < LARGE.1 * partition.seconds();
            let part = Class {
                partition,
                runs,
                ..whole
            };
            // `compact` does not wait for a partition of up to a day, once that has ended.
            let is_hurried = self.effort == Effort::Everything && partition.seconds() <= DAY;
            let now = self.now + i64::from(is_hurried) * partition.seconds() / 2;
            if horizons.is_ripe(partition, grain, now) && !is_large {
                classes.push(part);
            } else {
                self.divide(part, horizons, grain, &lengths[1..], classes);
            }
        }
        classes.extend((!whole.runs.is_empty()).then_some(whole));
    }

    fn resume(&self, view: &View, mut output: Run) -> Result<MergeJob> {
        let mut inputs = self.snapshot.inputs_of(&output, view.kept_from())?;
        if output.encoding == Encoding::Format1 {
            // Its pages cannot be continued, so it is one more input. The others have its totals.
            let fresh = output.blank(RunId::default());
            inputs.push(Run {
                total: Default::default(),
                inputs: Vec::new(),
                ..std::mem::replace(&mut output, fresh)
            });
        }
        let is_urgent = inputs.len() >= self.fan_in.min(CROWD.0)
            || (inputs.iter().chain([&output])).any(|run| must_trim(view, run));
        Ok(MergeJob {
            output,
            inputs,
            is_urgent,
        })
    }

    fn job_in(&self, mut class: Class) -> Result<Option<MergeJob>> {
        class.runs.sort_by_key(weight);
        let urgent = self.urgent_in(&class);
        let inputs = match urgent {
            None if self.effort != Effort::Urgent => self.useful_in(&class)?,
            urgent => urgent,
        };
        let Some(inputs) = inputs.map(|runs| runs[..runs.len().min(self.fan_in)].to_vec()) else {
            return Ok(None);
        };
        let hull = (inputs.iter()).fold(inputs[0].extent, |hull, run| hull.hull(run.extent));
        let kept = Window {
            since: hull.since.max(class.view.kept_from()),
            ..hull
        };
        let extent = class.grain.map_or(kept, |grain| grain.around(kept));
        let mut output = Run::new(
            RunId::default(),
            class.view.id,
            inputs[0].table,
            extent,
            class.grain,
        );
        let bytes: u64 = inputs.iter().map(|run| run.disk_bytes).sum();
        if urgent.is_none() && self.is_cold(&class) && bytes > PACK_FROM_BYTES
            || inputs.iter().any(|run| run.encoding == Encoding::Packed)
        {
            output.encoding = Encoding::Packed;
        }
        Ok(Some(MergeJob {
            output,
            inputs,
            is_urgent: urgent.is_some(),
        }))
    }

    /// A stride takes all values of a key, and needs room for them beside those that it reads.
    fn has_room_for(&self, view: &View, job: &MergeJob) -> Result<bool> {
        let has_values = view.content(job.output.table) == Content::Values;
        if !has_values || job.input_bytes() <= self.largest_key {
            return Ok(true);
        }
        let set = RunSet::of(self.snapshot, view, job.inputs.clone());
        let mut bytes = 0;
        for run in &set.runs {
            let head = set.head(run, set.layout.sums, HEAD_LEN, 0..=Hash::MAX)?;
            let longest = head.records.iter().map(|record| record.len).max();
            bytes += longest.unwrap_or(0).min(run.disk_bytes);
        }
        Ok(bytes <= self.largest_key)
    }

    fn urgent_in<'c>(&self, class: &'c Class) -> Option<&'c [Run]> {
        let is_crowded = |tier: &&[Run]| {
            let is_small = class.view.layout.indexed && tier[0].disk_bytes < CROWD.1;
            tier.len() >= self.fan_in || is_small && tier.len() >= CROWD.0
        };
        let crowded = tiers(&class.runs).find(is_crowded);
        crowded.or_else(|| through_last(&class.runs, |run| must_trim(class.view, run)))
    }

    fn useful_in<'c>(&self, class: &'c Class) -> Result<Option<&'c [Run]>> {
        let runs = &class.runs[..];
        if self.effort == Effort::Everything && runs.len() > 1 {
            return Ok(Some(runs));
        }
        let is_closed = distance(class.partition, self.now) >= GRACE_SECONDS;
        let stale = through_last(runs, |run| self.is_stale(class, run));
        let alike = comparable(runs).filter(|_| is_closed);
        if let Some(inputs) = stale.into_iter().chain(alike).max_by_key(|runs| runs.len()) {
            return Ok(Some(inputs));
        }
        let is_full = |tier: &&[Run]| match weight(&tier[0]) < TINY.0 {
            true => tier.len() >= TINY.1,
            false => tier.len() >= TIER,
        };
        if let Some(tier) = tiers(runs).find(is_full) {
            return Ok(Some(tier));
        }
        let largest = &runs[runs.len().saturating_sub(self.fan_in)..];
        Ok(self.mostly_repeats(class.view, largest)?.then_some(largest))
    }

    /// Whether its runs are to stay as they are for long enough to repay compressing them.
    fn is_cold(&self, class: &Class) -> bool {
        let length = class.partition.seconds();
        self.effort == Effort::Everything
            || length >= Grain::Hour.seconds() && distance(class.partition, self.now) >= length / 2
    }

    /// Whether `run` is worth rewriting even by itself.
    fn is_stale(&self, class: &Class, run: &Run) -> bool {
        let patience = match self.effort {
            Effort::Everything => 0,
            _ => DAY.max(run.extent.seconds() / 8),
        };
        let is_loose = match run.encoding {
            Encoding::Format1 => true,
            Encoding::Plain => run.disk_bytes > PACK_FROM_BYTES,
            Encoding::Packed => false,
        };
        run.grain != class.grain
            || run.extent.since + patience < class.view.kept_from()
            || is_loose && self.is_cold(class)
    }

    /// Whether merging would at least halve `runs`. Any range of hashes is a fair sample.
    fn mostly_repeats(&self, view: &View, runs: &[Run]) -> Result<bool> {
        let records: u64 = runs.iter().map(|run| run.records).sum();
        if records < SAMPLE_FROM || runs.iter().any(|run| run.records * 2 > records) {
            return Ok(false);
        }
        let sample = 0..=Hash::MAX / Hash::from(records) * Hash::from(SAMPLE_RECORDS);
        let set = RunSet::of(self.snapshot, view, runs.to_vec());
        // The same keys may come with ever new values.
        if set.content == Content::Values {
            return Ok(false);
        }
        let keys = Scanner::new(&[set], sample, 1 << 20).count(|_| true)?;
        Ok(keys * 2 <= SAMPLE_RECORDS)
    }
}

fn must_trim(view: &View, run: &Run) -> bool {
    let has_dropped =
        |held: &Horizons| run.extent.since < held.kept_from || held.tombstones.apply_to(run);
    view.is_trimming && view.horizons.as_ref().is_some_and(has_dropped)
}

/// About the work of rewriting it.
fn weight(run: &Run) -> u64 {
    run.records.max(run.steps)
}

/// `runs`, which are in order of weight, in groups of like size.
fn tiers(runs: &[Run]) -> impl Iterator<Item = &[Run]> {
    let tier = |run: &Run| weight(run).max(TINY.0 - 1).ilog(TIER as u64);
    runs.chunk_by(move |a, b| tier(a) == tier(b))
}

/// The last run that `is_due`, with all before it, which cost less than it does.
fn through_last(runs: &[Run], is_due: impl Fn(&Run) -> bool) -> Option<&[Run]> {
    runs.iter().rposition(is_due).map(|last| &runs[..=last])
}

/// The most runs, from the smallest up, whose largest is at most twice the rest together.
/// A late line therefore never makes a large run be rewritten.
fn comparable(runs: &[Run]) -> Option<&[Run]> {
    let mut smaller = 0;
    let mut len = 0;
    for (index, run) in runs.iter().enumerate() {
        if index > 0 && weight(run) <= (2 * smaller).max(TINY.0) {
            len = index + 1;
        }
        smaller += weight(run);
    }
    (len > 0).then(|| &runs[..len])
}
