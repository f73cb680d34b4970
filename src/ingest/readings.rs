//! How each view reads each followed source: in which format, and with which records still open.
//!
//! Both are kept in the store and change in the same transaction as the read offsets. A format is
//! provisional until the source's first lines are all there, and is detected again as they grow.
//! When it changes, the lines so far are counted again; see `recount`.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::framing::{ChunkPart, parsed, passes};
use super::recount::{EarlierLines, Recount};
use super::settings::IngestSettings;
use super::views::{ActiveView, Mode};
use crate::count::{Body, CountError, Result, Source, chunk_records};
use crate::expr::ViewSpec;
use crate::format::{Flush, Format, FrameState, Framer, Records};
use crate::source::{Erased, FirstLines, GenerationId, Piece, ReaderId};
use crate::store::{Provisional, Reading, Snapshot, Transaction, ViewId};
use crate::value::LineOrder;

/// What a reading costs in memory beside its open records, for each byte of its format as JSON.
const BYTES_PER_READING: usize = 1500;
const FORMAT_COPIES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadingKey {
    pub generation: GenerationId,
    pub view: ViewId,
}

impl ReadingKey {
    pub fn new(generation: GenerationId, view: ViewId) -> ReadingKey {
        ReadingKey { generation, view }
    }
}

struct OpenReading {
    stored: Reading,
    /// Without a format, the reason why the lines are rejected; `None` while all is blank.
    framer: std::result::Result<Framer, Option<String>>,
    order: LineOrder,
    is_changed: bool,
}

/// A reading between two pieces. Its framer's state is kept apart, since views that have read the
/// same lines mostly hold the same open records, and then share them.
struct ParkedReading {
    reading: OpenReading,
    state: Arc<FrameState>,
}

/// A reading as a round has stored it, with its frame apart.
#[derive(Clone)]
pub struct SavedReading {
    stored: Reading,
    state: Arc<FrameState>,
}

/// The readings of one round: those that it has taken from the store, as they are now.
pub struct Readings<'a> {
    snapshot: &'a Snapshot,
    /// Newer than the snapshot, or as new.
    last_saved: &'a BTreeMap<ReadingKey, SavedReading>,
    settings: &'a IngestSettings,
    now: i64,
    open: BTreeMap<ReadingKey, ParkedReading>,
    /// The memory that they take, at most.
    pub bytes: usize,
    /// Why a view cannot read a source.
    pub failures: Vec<(ReadingKey, CountError)>,
    pub recounts: BTreeMap<ViewId, Vec<Recount>>,
    /// The generations of which lines were left out that only may hold what `forget` erased.
    pub withheld: BTreeSet<GenerationId>,
}

impl<'a> Readings<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        last_saved: &'a BTreeMap<ReadingKey, SavedReading>,
        settings: &'a IngestSettings,
        now: i64,
    ) -> Readings<'a> {
        Readings {
            snapshot,
            last_saved,
            settings,
            now,
            open: BTreeMap::new(),
            bytes: 0,
            failures: Vec::new(),
            recounts: BTreeMap::new(),
            withheld: BTreeSet::new(),
        }
    }

    /// The present, if that says anything about the times of the lines.
    fn clock(&self) -> Option<i64> {
        (self.settings.mode == Mode::Follow).then_some(self.now)
    }

    fn load(&mut self, key: ReadingKey, spec: &Arc<ViewSpec>) -> Result<OpenReading> {
        if let Some(ParkedReading { mut reading, state }) = self.open.remove(&key) {
            if !self.is_parked(key.generation, &state) {
                self.bytes -= state.bytes();
            }
            if let Ok(framer) = &mut reading.framer {
                framer.state = Arc::unwrap_or_clone(state);
            }
            return Ok(reading);
        }
        let (mut stored, state) = match self.last_saved.get(&key) {
            Some(saved) => (saved.stored.clone(), FrameState::clone(&saved.state)),
            None => {
                let mut stored = self.snapshot.reading(key.generation.0, key.view)?;
                let state = parsed(stored.frame.take().as_ref());
                (stored, state.unwrap_or_default())
            }
        };
        if stored.input != spec.input_choice() {
            stored = Reading {
                input: spec.input_choice().to_owned(),
                ..Reading::default()
            };
        }
        let format = match &stored.format {
            Some(json) => parsed(Some(json)),
            None => stored.input.is_empty().then(Format::plain),
        };
        let is_known = format.is_some();
        let format = Arc::new(format.unwrap_or_else(Format::plain));
        self.bytes += BYTES_PER_READING + stored.format.as_ref().map_or(0, cost_of);
        stored.format.take_if(|_| !is_known);
        // Records that were open when the view's input was changed are finished in the new format.
        let max_line = self.settings.budget.max_line;
        let framer = (is_known || state != FrameState::default())
            .then(|| Framer::new(spec.framing(), &format, state, max_line));
        let hour = parsed(stored.repeated_hour.as_ref());
        Ok(OpenReading {
            stored,
            order: LineOrder::after(hour),
            framer: framer.ok_or(None),
            is_changed: false,
        })
    }

    /// The states of a generation's parked readings.
    fn parked(&self, generation: GenerationId) -> impl Iterator<Item = &Arc<FrameState>> {
        let key = |view| ReadingKey { generation, view };
        let readings = self.open.range(key(ViewId::MIN)..=key(ViewId::MAX));
        readings.map(|(_, parked)| &parked.state)
    }

    fn is_parked(&self, generation: GenerationId, state: &Arc<FrameState>) -> bool {
        (self.parked(generation)).any(|other| Arc::ptr_eq(other, state))
    }

    fn park(&mut self, key: ReadingKey, mut reading: OpenReading) {
        let state = match &mut reading.framer {
            Ok(framer) => std::mem::take(&mut framer.state),
            Err(_) => FrameState::default(),
        };
        let same = self
            .parked(key.generation)
            .find(|other| ***other == state)
            .cloned();
        let state = same.unwrap_or_else(|| {
            self.bytes += state.bytes();
            Arc::new(state)
        });
        self.open.insert(key, ParkedReading { reading, state });
    }

    /// Sends a piece's lines to those of `views` that want them. Returns the views that have no
    /// format for it, unless it is followed: then they reject its lines. `None` means that the piece
    /// has to wait for the next round: it may change the format of lines that are not yet committed.
    pub fn feed(
        &mut self,
        piece: Piece,
        erased: &Erased,
        views: &[ActiveView],
        mut send: impl FnMut(Arc<Source>, Body),
    ) -> Result<Option<Vec<ReaderId>>> {
        let source = |targets, tickets| {
            Arc::new(Source {
                id: piece.generation.0,
                name: Arc::clone(&piece.name),
                log: Arc::clone(&piece.log),
                targets,
                tickets,
            })
        };
        let clock = self.clock();
        // A file that has just gone is judged by the lines in hand.
        let first = LazyCell::new(|| piece.opening.first_lines().unwrap_or_default());
        let provisional = |&ReaderId(view)| {
            let key = ReadingKey::new(piece.generation, ViewId(view));
            self.open.get(&key)?.reading.stored.provisional
        };
        if (piece.readers.iter().filter_map(provisional))
            .any(|seen| seen.bytes != first.bytes.len())
        {
            return Ok(None);
        }
        let mut sharing = Vec::new();
        let mut refusing = Vec::new();
        let mut tickets = Vec::new();
        for view in views
            .iter()
            .filter(|view| piece.readers.contains(&view.reader()))
        {
            let key = ReadingKey::new(piece.generation, view.id);
            let mut reading = self.load(key, &view.spec)?;
            let stored = &reading.stored;
            let is_open =
                view.detects() && (stored.format.is_none() || stored.provisional.is_some());
            if is_open && !self.detect(&mut reading, &first, &piece, erased, view) {
                refusing.push(view.reader());
                self.park(key, reading);
                continue;
            }
            let fingerprint = || view.fingerprint(reading.stored.format.as_ref());
            let left_out = erased.left_out_by(fingerprint, &piece.chunk);
            self.withheld
                .extend(erased.has_doubt(&left_out).then_some(piece.generation));
            let mut send_records = |format, records| {
                let tickets = vec![reading.order.ticket(clock)];
                let source = source(vec![view.target(format)], tickets);
                send(source, Body::Records(records));
            };
            let shared_format = match &mut reading.framer {
                Err(reason) => {
                    // An opening that is blank so far may yet start with an overlong line.
                    let format =
                        (reason.clone()).map_or_else(|| Ok(Arc::new(Format::plain())), Err);
                    if left_out.is_empty() {
                        Some(format)
                    } else {
                        let mut records = Records::default();
                        chunk_records(&piece.chunk, self.settings.budget.max_line)
                            .filter(|(_, at, _)| !left_out.contains(at.line))
                            .for_each(|(text, at, is_overlong)| {
                                records.push(text, at, is_overlong)
                            });
                        send_records(format, records);
                        None
                    }
                }
                Ok(framer) => {
                    framer.erased = left_out;
                    let is_shared = passes(&piece.chunk, framer);
                    if !is_shared {
                        frame(&piece, framer, send_records);
                        reading.is_changed = true;
                    }
                    framer.erased.clear();
                    is_shared.then(|| Ok(Arc::clone(framer.format())))
                }
            };
            if let Some(format) = shared_format {
                sharing.push(view.target(format));
                tickets.push(reading.order.ticket(clock));
            }
            self.park(key, reading);
        }
        if !sharing.is_empty() {
            send(source(sharing, tickets), Body::Lines(piece.chunk));
        }
        Ok(Some(refusing))
    }

    /// Detects a format that is unknown or provisional. Returns false if the piece is refused.
    fn detect(
        &mut self,
        reading: &mut OpenReading,
        first: &FirstLines,
        piece: &Piece,
        erased: &Erased,
        view: &ActiveView,
    ) -> bool {
        let first_line = piece.chunk.first_line;
        let earlier = reading.stored.provisional;
        // A spool's first lines go with its first segment, and then its format stays as it is.
        let is_continued = |seen: &Provisional| {
            (first.bytes.get(..seen.bytes))
                .is_some_and(|lines| crc32fast::hash(lines) == seen.checksum)
        };
        let earlier = earlier.filter(is_continued);
        let has_format = reading.stored.format.is_some();
        if has_format && earlier.is_none_or(|seen| seen.bytes == first.bytes.len()) {
            let is_settled = earlier.is_none() || first.is_whole;
            reading.is_changed |= reading.stored.provisional.take_if(|_| is_settled).is_some();
            return true;
        }
        let format = match view.detect(piece, first) {
            Ok(None) => return true,
            Ok(Some(format)) => Ok(format),
            // Lines that fit no format, such as a long stack trace, do not undo one that was found.
            Err(_) if has_format => Err(None),
            Err(failure) => {
                let reason = failure.cause();
                let key = ReadingKey::new(piece.generation, view.id);
                self.failures.push((key, failure));
                if self.settings.mode != Mode::Follow {
                    return false;
                }
                Err(Some(reason))
            }
        };
        let (from_line, since) =
            earlier.map_or((first_line, self.now), |seen| (seen.from_line, seen.since));
        reading.is_changed = true;
        reading.stored.provisional = (!first.is_whole).then(|| Provisional {
            bytes: first.bytes.len(),
            checksum: crc32fast::hash(&first.bytes),
            from_line,
            since,
        });
        let format = match format {
            Ok(format) => format,
            Err(None) => return true,
            Err(reason) => {
                reading.framer = Err(reason);
                return true;
            }
        };
        let json = serde_json::to_value(&*format).ok();
        if json == reading.stored.format {
            return true;
        }
        self.bytes += json.as_ref().map_or(0, cost_of);
        let old = std::mem::replace(&mut reading.stored.format, json);
        let old = parsed(old.as_ref()).map(Arc::new);
        let state = reading
            .framer
            .as_ref()
            .map_or(FrameState::default(), |framer| framer.state.clone());
        let max_line = self.settings.budget.max_line;
        let new = |format, state| Framer::new(view.spec.framing(), format, state, max_line);
        reading.framer = Ok(if from_line < first_line {
            let old = old.as_ref().map(|old| new(old, FrameState::default()));
            let mut framer = new(&format, FrameState::default());
            let earlier = EarlierLines {
                text: &first.bytes,
                lines: from_line..first_line,
                sealed: &erased.all_in(from_line + 1..first_line + 1),
                read: since..self.now,
                piece,
                view,
            };
            let recount = earlier.recount(old, &state, &mut framer);
            self.bytes += 4 * first.bytes.len();
            self.recounts.entry(view.id).or_default().push(recount);
            framer
        } else {
            new(&format, state)
        });
        true
    }

    /// Those that this round has had lines for, each with whether it has open records.
    pub fn touched(&self) -> impl Iterator<Item = (ReadingKey, bool)> {
        (self.open.iter()).map(|(&key, parked)| (key, parked.state.holds()))
    }

    /// Sends the open records that need wait no longer. Returns whether any are left.
    pub fn flush(
        &mut self,
        key: ReadingKey,
        name: &str,
        view: &ActiveView,
        flush: Flush,
        send: impl FnOnce(Arc<Source>, Body),
    ) -> Result<bool> {
        let mut reading = self.load(key, &view.spec)?;
        if let Ok(framer) = &mut reading.framer {
            let records = framer.flush(flush);
            if !records.is_empty() {
                reading.is_changed = true;
                let targets = vec![view.target(Ok(Arc::clone(framer.format())))];
                let tickets = vec![reading.order.ticket(self.clock())];
                let source = Source::in_order(key.generation.0, name.into(), targets, tickets);
                send(source, Body::Records(records));
            }
        }
        self.park(key, reading);
        Ok(self.open[&key].state.holds())
    }

    /// Stores those that have changed, and returns them.
    pub fn save(self, transaction: &mut Transaction) -> Result<BTreeMap<ReadingKey, SavedReading>> {
        let mut saved = BTreeMap::new();
        for (key, ParkedReading { reading, state }) in self.open {
            let hour = reading.order.hour().map(|hour| serde_json::json!(hour));
            if !reading.is_changed && hour == reading.stored.repeated_hour {
                continue;
            }
            let stored = Reading {
                repeated_hour: hour,
                holds: state.holds(),
                ..reading.stored
            };
            let row = Reading {
                frame: (*state != FrameState::default()).then(|| serde_json::json!(state)),
                ..stored.clone()
            };
            transaction.put_reading(key.generation.0, key.view, row)?;
            saved.insert(key, SavedReading { stored, state });
        }
        Ok(saved)
    }
}

/// Sends the records that a piece completes.
fn frame(
    piece: &Piece,
    framer: &mut Framer,
    mut send: impl FnMut(std::result::Result<Arc<Format>, String>, Records),
) {
    let mut part = ChunkPart::start(&piece.chunk);
    let runaway = framer.state.runaway_line();
    while let Some(records) = part.next(&piece.chunk, framer) {
        send(Ok(Arc::clone(framer.format())), records);
    }
    if let Some(line) = (framer.state.runaway_line()).filter(|&line| Some(line) != runaway) {
        log::warn!(
            "{}:{line}: this record has outgrown --max-line, and all is passed over until it ends; is a quote not closed?",
            piece.name
        );
    }
}

fn cost_of(format: &serde_json::Value) -> usize {
    FORMAT_COPIES * format.to_string().len()
}
