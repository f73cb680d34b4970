//! Reads one input from start to end, as chunks of lines or batches of records.

use std::path::Path;
use std::sync::Arc;

use super::framing::{ChunkPart, opening, passes};
use crate::count::{Body, CountError, Result, Scratch, chunk_records};
use crate::expr::ViewSpec;
use crate::format::{Flush, Format, FormatError, FrameState, Framer, Record};
use crate::source::{Chunk, Limits, LineStream, name_of, stream_of};
use crate::store::ViewId;
use crate::value::{LineOrder, Ticket};

/// How one input is counted.
#[derive(Clone)]
pub struct SourcePlan {
    pub format: Arc<Format>,
    /// Needs as much of each record as any of the views does.
    pub framing: Arc<ViewSpec>,
    /// Each with the key that fills it from this input.
    pub views: Vec<(ViewId, Arc<ViewSpec>)>,
}

/// What an input's first lines lead to: `None` while all is blank.
pub type Planned = std::result::Result<Option<SourcePlan>, FormatError>;

impl SourcePlan {
    pub fn for_key(spec: &Arc<ViewSpec>, opening: &[u8]) -> Planned {
        Ok((spec.detect(opening)?).map(|format| SourcePlan::in_format(spec, format)))
    }

    /// Also finds the timestamps that a view with windows would.
    pub fn with_time(spec: &Arc<ViewSpec>, opening: &[u8]) -> Planned {
        Ok((spec.detect_with_time(opening)?).map(|format| SourcePlan::in_format(spec, format)))
    }

    pub fn framer(&self, max_line: usize) -> Framer {
        let framing = self.framing.framing();
        Framer::new(framing, &self.format, FrameState::default(), max_line)
    }

    /// One for each view.
    pub fn orders(&self) -> Vec<LineOrder> {
        self.views.iter().map(|_| LineOrder::default()).collect()
    }

    fn in_format(spec: &Arc<ViewSpec>, format: Format) -> SourcePlan {
        SourcePlan {
            format: Arc::new(format),
            framing: Arc::clone(spec),
            views: vec![(Scratch::MAIN, Arc::clone(spec))],
        }
    }
}

pub struct RecordStream {
    pub lines: LineStream,
    name: Arc<str>,
    /// With the format of what was last returned. `None` while all has been blank.
    pub plan: Option<SourcePlan>,
    /// Beside its views.
    orders: Vec<LineOrder>,
    max_line: usize,
    /// `None` while all is blank.
    framer: Option<Framer>,
    current: Option<(Chunk, ChunkPart)>,
}

impl RecordStream {
    pub fn open(path: &Path, limits: Limits) -> Result<RecordStream> {
        Ok(RecordStream {
            lines: stream_of(path, limits)?,
            name: name_of(path),
            plan: None,
            orders: Vec::new(),
            max_line: limits.max_line,
            framer: None,
            current: None,
        })
    }

    /// For what was last returned, beside its views.
    pub fn tickets(&self) -> Vec<Ticket> {
        self.orders.iter().map(|order| order.ticket(None)).collect()
    }

    /// `plan` is shown the first lines, until it has an answer.
    pub fn next_body(&mut self, plan: impl Fn(&[u8]) -> Planned) -> Result<Option<Body>> {
        loop {
            if let (Some((chunk, part)), Some(framer)) = (&mut self.current, &mut self.framer)
                && let Some(records) = part.next(chunk, framer)
            {
                if let Some(plan) = &mut self.plan {
                    plan.format = Arc::clone(framer.format());
                }
                return Ok(Some(Body::Records(records)));
            }
            self.current = None;
            let Some(chunk) = self.lines.next_chunk()? else {
                let last = (self.framer.as_mut()).map(|framer| framer.flush(Flush::Ended));
                let last = last.filter(|records| !records.is_empty());
                return Ok(last.map(Body::Records));
            };
            if self.framer.is_none() {
                self.plan = plan(opening(&self.lines.first_lines, chunk.whole_lines()))
                    .map_err(|error| CountError::in_format(&self.name, error))?;
                if let Some(plan) = &self.plan {
                    self.framer = Some(plan.framer(self.max_line));
                    self.orders = plan.orders();
                }
                self.lines.first_lines = Default::default();
            }
            if self
                .framer
                .as_mut()
                .is_none_or(|framer| passes(&chunk, framer))
            {
                return Ok(Some(Body::Lines(chunk)));
            }
            let part = ChunkPart::start(&chunk);
            self.current = Some((chunk, part));
        }
    }
}

/// Each record of what a [`RecordStream`] returns, with whether it is too long.
pub fn records_of(body: &Body, max_line: usize) -> Box<dyn Iterator<Item = Record<'_>> + '_> {
    match body {
        Body::Records(records) => Box::new(records.iter()),
        Body::Lines(chunk) => Box::new(chunk_records(chunk, max_line)),
        Body::Range(..) | Body::Rejects(_) => Box::new(std::iter::empty()),
    }
}
