//! One thread's way from records to outcomes, a block at a time. Views that read a source in the same
//! format share one reader and one set of columns, so a line is parsed once for each format, as far as
//! any of them needs.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::columns::{Columns, TRANSFORMED_BYTES};
use super::key_builder::KeyBuffers;
use super::outcome::Outcome;
use super::outcomes::Outcomes;
use super::provenance::Provenance;
use super::repeats::MOST_ROWS;
use super::spec::ViewSpec;
use super::terms::{Binder, Terms};
use super::timing::OwnTime;
use super::transform::Rewriter;
use super::view::{BlockContext, BoundView};
use crate::format::{Block, BlockSize, FieldReader, Format, Record};
use crate::value::{NewestLine, SourceZones, Ticket, intern};

/// The largest block, whose lines and columns stay in the processor's cache from step to step.
const LARGEST_BLOCK: BlockSize = BlockSize {
    rows: MOST_ROWS,
    bytes: 256 << 10,
};
/// A block has fewer rows where its columns would have more values than this in all.
const MOST_VALUES: usize = 16 << 10;

/// How one view reads a source.
#[derive(Clone, Copy)]
pub struct ViewInput<'a> {
    pub spec: &'a ViewSpec,
    /// `None` where it is unknown, which rejects every line.
    pub format: Option<&'a Format>,
    pub wants_time: bool,
}

pub struct Pipeline {
    groups: Vec<FormatGroup>,
    block_size: BlockSize,
    rewriter: Rewriter,
    key_buffers: KeyBuffers,
    local_zone: TimeZone,
    source_zones: Arc<SourceZones>,
    /// For each view.
    key_zones: Vec<TimeZone>,
    log: Option<String>,
    provenance: Provenance,
}

/// The views that read lines in the same format.
struct FormatGroup {
    reader: FieldReader,
    terms: Terms,
    own_time: Option<OwnTime>,
    views: Vec<BoundView>,
}

impl FormatGroup {
    fn new(format: Option<&Format>, inputs: &[ViewInput], zone: &TimeZone) -> FormatGroup {
        let members = (inputs.iter().enumerate()).filter(|(_, input)| input.format == format);
        let plain = Format::plain();
        let has_format = format.is_some();
        let format = format.unwrap_or(&plain);
        let mut reader = FieldReader::new(format);
        let mut terms = Terms::default();
        let mut views = Vec::new();
        for (view, input) in members {
            let mut binder = Binder {
                view,
                spec: input.spec,
                format,
                reader: &mut reader,
                terms: &mut terms,
            };
            views.push(BoundView::new(
                &mut binder,
                has_format,
                input.wants_time,
                zone,
            ));
        }
        let wants_own_time = views.iter().any(BoundView::wants_own_time);
        FormatGroup {
            own_time: wants_own_time
                .then(|| OwnTime::bind(format, &mut reader, zone))
                .flatten(),
            reader,
            terms,
            views,
        }
    }
}

impl Pipeline {
    /// `zone` is the local one, for sources and time keys that have none of their own. A name that its
    /// format lacks rejects every line.
    pub fn new(inputs: &[ViewInput], zone: TimeZone) -> Pipeline {
        let mut formats = Vec::new();
        for input in inputs {
            intern(&mut formats, input.format);
        }
        let groups: Vec<_> = (formats.into_iter())
            .map(|format| FormatGroup::new(format, inputs, &zone))
            .collect();
        let operands = || groups.iter().flat_map(|group| &group.terms.operands);
        // What earlier views have transformed is freed if it is much.
        let transformed = inputs
            .iter()
            .map(|input| input.spec.transformed_terms())
            .max();
        let key_zone = |input: &ViewInput| input.spec.key_zone.as_ref().unwrap_or(&zone).clone();
        let key_zones: Vec<_> = inputs.iter().map(key_zone).collect();
        // All views draw on the same resources.
        let first = inputs.first().map(|input| input.spec);
        let geo = first.map(|spec| Arc::clone(&spec.geo));
        let mut rewriter = Rewriter::new(zone.clone(), 0, geo.unwrap_or_default());
        rewriter.set_zones(&key_zones, None);
        Pipeline {
            block_size: BlockSize {
                rows: (MOST_VALUES / operands().count().max(1)).clamp(1, LARGEST_BLOCK.rows),
                bytes: (TRANSFORMED_BYTES / transformed.unwrap_or(0).max(1))
                    .min(LARGEST_BLOCK.bytes),
            },
            groups,
            rewriter,
            key_buffers: KeyBuffers::default(),
            source_zones: (first.map(|spec| Arc::clone(&spec.source_zones))).unwrap_or_default(),
            local_zone: zone,
            key_zones,
            log: None,
            provenance: Provenance::default(),
        }
    }

    /// For one view of the log with this live name.
    pub fn of_one(input: ViewInput, log: &str, zone: TimeZone) -> Pipeline {
        let mut pipeline = Pipeline::new(&[input], zone);
        pipeline.set_source(log);
        pipeline
    }

    /// Says which log the next lines are from, by its live name.
    pub fn set_source(&mut self, log: &str) {
        if self.log.as_deref() == Some(log) {
            return;
        }
        self.log = Some(log.to_owned());
        self.provenance = Provenance::of(log);
        let source_zone = self.source_zones.of(log);
        let zone = source_zone.unwrap_or(&self.local_zone);
        self.rewriter.set_zones(&self.key_zones, source_zone);
        for group in &mut self.groups {
            if let Some(own_time) = &mut group.own_time {
                own_time.set_zone(zone);
            }
            group.views.iter_mut().for_each(|view| view.set_zone(zone));
        }
    }

    /// Says where the next lines stand in their source, for each view. Without a ticket they are all
    /// that there is.
    pub fn set_tickets(&mut self, tickets: &[Ticket]) {
        for view in self.groups.iter_mut().flat_map(|group| &mut group.views) {
            let ticket = tickets.get(view.index);
            view.turn = ticket.map(Ticket::turn).unwrap_or_default();
        }
    }

    /// The latest line since then against `now`, with the view's index.
    pub fn newest_lines(&self, now: i64) -> impl Iterator<Item = (usize, NewestLine)> {
        let views = self.groups.iter().flat_map(|group| &group.views);
        views.filter_map(move |view| Some((view.index, view.turn.newest_line(now)?)))
    }

    /// Tells `emit` what becomes of `records` in each view, with the view's index. Each view's come in
    /// order. `now`, in Unix seconds, supplies the year that syslog leaves out.
    pub fn run<'r>(
        &mut self,
        mut records: impl Iterator<Item = Record<'r>>,
        now: i64,
        mut emit: impl FnMut(usize, &Outcomes),
    ) {
        let mut block = Block::default();
        while block.refill(&mut records, self.block_size) {
            self.run_block(&block, now, &mut emit);
        }
    }

    /// Like [`run`](Self::run), a record at a time.
    pub fn each_outcome<'r>(
        &mut self,
        records: impl Iterator<Item = Record<'r>>,
        now: i64,
        mut visit: impl FnMut(Record, Outcome),
    ) {
        self.run(records, now, |_, outcomes| {
            outcomes
                .iter()
                .for_each(|(record, outcome)| visit(record, outcome));
        });
    }

    fn run_block(&mut self, block: &Block, now: i64, emit: &mut dyn FnMut(usize, &Outcomes)) {
        self.rewriter.now = now;
        for group in &mut self.groups {
            let fields = group.reader.read(&block.texts);
            let own_time = group.own_time.as_mut().map(|time| time.read(&fields, now));
            let context = BlockContext {
                block,
                own_time: own_time.as_ref(),
                now,
            };
            let mut columns =
                Columns::new(&fields, &group.terms, &self.provenance, &mut self.rewriter);
            for view in &mut group.views {
                let index = view.index;
                let emit = &mut |outcomes: &Outcomes| emit(index, outcomes);
                view.run(&context, &mut columns, &mut self.key_buffers, emit);
                columns.trim();
            }
        }
    }
}
