//! The runs of one view that hold counts of one window, and what their digests say of it.
//!
//! A run inside the window answers from its row and its head. Only one that an edge of the window
//! cuts needs its timeline, or the series of its records.

use std::ops::RangeInclusive;

use super::amount::{Amount, Step, add_up_steps, take_varint};
use super::cursor::{Cursor, Lookup, Steps};
use super::digest::{LINES_HEAD, RunHead};
use super::page::{Kind, PAGE_SIZE};
use super::record::{Codec, Record, Series, torn_record};
use super::run::{Encoding, Run};
use super::text::TextReader;
use crate::hash::Hash;
use crate::store::Result;
use crate::store::database::{Snapshot, format1};
use crate::store::ids::{TableId, ViewId};
use crate::store::retention::{Horizons, Tombstones};
use crate::store::span::Window;
use crate::store::view::{Content, Layout, View};

#[derive(Clone)]
pub struct RunSet<'a> {
    pub snapshot: &'a Snapshot,
    view: ViewId,
    /// The layout and content of each table, and those of these runs.
    tables: Vec<(Layout, Content)>,
    pub layout: Layout,
    pub content: Content,
    /// Whole spans, and nothing that is past its time.
    pub window: Window,
    tombstones: Tombstones,
    pub runs: Vec<Run>,
}

impl<'a> RunSet<'a> {
    /// The keys that `view` holds of `asked`, [widened](View::widen).
    pub fn new(snapshot: &'a Snapshot, view: &View, asked: Window) -> Result<RunSet<'a>> {
        let mut set = RunSet::of(snapshot, view, Vec::new());
        set.window = view.widen(asked);
        set.table(TableId::KEYS)
    }

    /// What is kept of `runs`, which are of one table of `view`.
    pub fn of(snapshot: &'a Snapshot, view: &View, runs: Vec<Run>) -> RunSet<'a> {
        let contents = view.table_ids().map(|table| view.content(table));
        let tables = Vec::from_iter(view.layouts().zip(contents));
        let (layout, content) = tables[runs.first().map_or(0, |run| run.table.index())];
        let tombstones = view.horizons.as_ref().map(|held| held.tombstones.clone());
        RunSet {
            snapshot,
            view: view.id,
            tables,
            layout,
            content: match content {
                Content::Values if snapshot.has_pairs() => Content::Keys,
                content => content,
            },
            window: view.widen(Window::ALL),
            tombstones: tombstones.unwrap_or_default(),
            runs,
        }
    }

    /// All that `run` is to hold: if it is the output of an unfinished merge, with its inputs.
    pub fn with_inputs(snapshot: &'a Snapshot, view: &View, run: Run) -> Result<Self> {
        let mut runs = snapshot.inputs_of(&run, view.kept_from())?;
        runs.push(run);
        Ok(RunSet::of(snapshot, view, runs))
    }

    /// The runs that a table of the same view has in the same window.
    pub fn table(&self, table: TableId) -> Result<RunSet<'a>> {
        let mut set = self.emptied(self.window);
        (set.layout, set.content) = self.tables[table.index()];
        if set.content == Content::Values {
            set.snapshot = self.snapshot.with_values()?;
        }
        set.runs = set.snapshot.runs_of(self.view, table, self.window)?;
        Ok(set)
    }

    /// A set of no runs, which reads those that it is given through another window.
    pub fn emptied(&self, window: Window) -> RunSet<'a> {
        RunSet {
            window,
            runs: Vec::new(),
            tables: self.tables.clone(),
            tombstones: self.tombstones.clone(),
            ..*self
        }
    }

    /// The same runs, with what is past its time or dropped too.
    pub fn unfiltered(self) -> RunSet<'a> {
        RunSet {
            window: Window::ALL,
            tombstones: Tombstones::default(),
            ..self
        }
    }

    /// The part of this set that lies in `window`, whose edges cut no span.
    pub fn within(&self, window: Window) -> RunSet<'a> {
        let window = Window {
            since: window.since.max(self.window.since),
            until: window.until.min(self.window.until),
        };
        let runs = self.runs.iter().filter(|run| run.extent.overlaps(window));
        RunSet {
            runs: runs.cloned().collect(),
            ..self.emptied(window)
        }
    }

    pub fn records(&self) -> u64 {
        self.runs.iter().map(|run| run.records).sum()
    }

    /// About how many keys or values a scan of it reads.
    pub fn entries(&self) -> u64 {
        self.runs.iter().map(|run| run.entries(self.content)).sum()
    }

    pub fn cuts(&self, run: &Run) -> bool {
        !self.window.encloses(run.extent) || self.tombstones.apply_to(run)
    }

    pub fn total(&self) -> Result<Amount> {
        let mut total = Amount::default();
        for run in self.counting_runs() {
            if self.cuts(run) {
                let steps = self.timeline_of(run)?;
                steps.iter().try_for_each(|step| total.add(step.amount))?;
            } else {
                total.add(run.total)?;
            }
        }
        Ok(total)
    }

    /// For each run, the total in each step that has one. Runs may share a step, or differ in grain.
    pub fn timelines(&self) -> impl Iterator<Item = Result<Vec<Step>>> {
        self.counting_runs().map(|run| self.timeline_of(run))
    }

    /// From the first to the last span with counts.
    pub fn held(&self, horizons: &Horizons) -> Result<Option<Window>> {
        let mut held: Option<Window> = None;
        // Only runs that could move an edge are read, so those that reach furthest come first.
        let mut runs: Vec<&Run> = self.counting_runs().collect();
        runs.sort_by_key(|run| run.extent.since);
        let latest = runs.iter().copied().max_by_key(|run| run.extent.until);
        for run in latest.into_iter().chain(runs) {
            if held.is_some_and(|held| held.encloses(run.extent)) {
                continue;
            }
            let steps = self.timeline_of(run)?;
            for step in steps.first().into_iter().chain(steps.last()) {
                let span = horizons.span_at(step.time).window();
                held = Some(held.map_or(span, |held| held.hull(span)));
            }
        }
        Ok(held)
    }

    pub fn lookup(&self, run: &Run) -> Lookup<'a> {
        Lookup::new(self.cursor(run), run)
    }

    /// Visits what each run has of each of `hashes`, with the index of that. It goes through a run
    /// once, in order of hash, so that no page is read twice.
    pub fn find_each(
        &self,
        hashes: &[Hash],
        mut visit: impl FnMut(usize, Record, Steps) -> Result<()>,
    ) -> Result<()> {
        let mut order = Vec::from_iter(0..hashes.len());
        order.sort_unstable_by_key(|&index| hashes[index]);
        for run in &self.runs {
            let mut lookup = self.lookup(run);
            for same in order.chunk_by(|&a, &b| hashes[a] == hashes[b]) {
                lookup.find(hashes[same[0]], |record, steps| {
                    (same.iter()).try_for_each(|&index| visit(index, record, steps))
                })?;
            }
        }
        Ok(())
    }

    pub fn text(&self, run: &Run) -> TextReader<'a> {
        TextReader::new(self.snapshot, run, PAGE_SIZE)
    }

    /// Whether the head of `run` can be read without going through its records.
    pub fn has_stored_head(&self, run: &Run) -> bool {
        run.is_indexed && !self.cuts(run)
    }

    /// Up to `depth` of the heaviest records that `run` has in the window and among `hashes`. Unless the layout
    /// has a head by lines, they are `by_sum` if it has sums.
    pub fn head(
        &self,
        run: &Run,
        by_sum: bool,
        depth: usize,
        hashes: RangeInclusive<Hash>,
    ) -> Result<RunHead> {
        debug_assert!(by_sum == self.layout.sums || self.layout.lines_head);
        let mut head = RunHead::new(depth, by_sum);
        if self.has_stored_head(run) {
            let position = if by_sum == self.layout.sums {
                0
            } else {
                LINES_HEAD
            };
            let page = self.snapshot.page(run.id, Kind::Head, position)?;
            let codec = Codec::of(run, self.layout);
            let mut bytes = page.payload();
            head.cut = match position {
                LINES_HEAD => Some(take_varint(&mut bytes).ok_or_else(torn_record)? as i128)
                    .filter(|&cut| cut > 0),
                _ => run.cut,
            };
            let is_heaviest_first = run.encoding != Encoding::Format1;
            while !(bytes.is_empty() || is_heaviest_first && head.records.len() > depth) {
                let record = match is_heaviest_first {
                    true => codec.take_alone(&mut bytes),
                    false => format1::take_record(self.layout, &mut bytes),
                };
                let record = record.ok_or_else(torn_record)?;
                if record.hash >= run.floor && hashes.contains(&record.hash) {
                    head.records.push(record);
                }
            }
        } else {
            let mut cursor = self.cursor(run);
            cursor.skip_to(*hashes.start());
            cursor.each_through(*hashes.end(), |record, _| {
                head.push(record);
                Ok(())
            })?;
        }
        head.trim();
        Ok(head)
    }

    pub fn cursor(&self, run: &Run) -> Cursor<'a> {
        let dropped = self.tombstones.dropped_from(run);
        Cursor::new(self.snapshot, run, self.layout, self.window, dropped)
    }

    /// The steps of `run` that lie in the window.
    pub fn timeline_of(&self, run: &Run) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        let dropped = self.tombstones.dropped_from(run);
        let mut collect = |step: Step| {
            steps.extend((step.amount.count > 0 && !dropped.holds(step.time)).then_some(step));
            Ok(())
        };
        let codec = Codec::of(run, self.layout);
        if run.series_grain().is_none() {
            codec.each_step(run.total, Series::Single(0), self.window, collect)?;
        } else if run.is_indexed {
            let page = self.snapshot.page(run.id, Kind::Timeline, 0)?;
            let series = Series::Several(page.payload());
            codec.each_step(run.total, series, self.window, collect)?;
        } else {
            // Its one page stays until a merge has taken all of it.
            let whole = Run {
                floor: 0,
                ..run.clone()
            };
            (self.cursor(&whole)).each_through(Hash::MAX, |_, series| series.each(&mut collect))?;
        }
        add_up_steps(&mut steps).map(|()| steps)
    }

    /// The output of an unfinished merge is left out: its inputs keep their totals until the end.
    pub fn counting_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.inputs.is_empty())
    }
}
