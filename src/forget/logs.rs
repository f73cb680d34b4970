//! Finds the lines of the logs and spools that would bring back what is erased.
//!
//! Each view that follows a log reads it as it would to count, and loses the records that give it
//! such a key, value or rejected line. Any later view loses all of those, and the lines that match.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::{Timestamp, tz::TimeZone};

use super::matcher::ViewMatcher;
use crate::count::chunk_records;
use crate::expr::{KeyFilter, KeyOptions, Outcome, ViewSpec};
use crate::format::{Flush, Format, FrameState, Framer, Joins, Record, Records};
use crate::ingest::{ActiveView, ChunkPart, parsed};
use crate::query::Engine;
use crate::source::{Erasure, GenerationId, LogSurvey, Piece};
use crate::store::{Catalog, Reading, Snapshot, View, ViewId};

/// A view, as far as reading its logs goes.
pub struct LogView {
    active: ActiveView,
    /// A later view may count the lines that this one filters.
    unfiltered: ActiveView,
}

impl LogView {
    /// Fails if the view needs files or formats that this call was not given.
    pub fn new(engine: &Engine, catalog: &Catalog, view: &View) -> Result<LogView> {
        let ready = |options: &KeyOptions| {
            let spec = Arc::new(ViewSpec::within(options, &engine.resources())?);
            let active = ActiveView::new(&mut catalog.clone(), view.id, &spec, &TimeZone::system());
            anyhow::Ok(active?)
        };
        let mut options: KeyOptions = serde_json::from_value(view.options.clone())?;
        let active = ready(&options)?;
        options.grep.clear();
        options.vgrep.clear();
        options.conditions.clear();
        Ok(LogView {
            active,
            unfiltered: ready(&options)?,
        })
    }

    fn framer(
        &self,
        format: Option<&serde_json::Value>,
        state: FrameState,
        max_line: usize,
    ) -> Framer {
        let format = Arc::new(parsed(format).unwrap_or_else(Format::plain));
        Framer::new(self.active.spec.framing(), &format, state, max_line)
    }
}

/// Takes the text out of a reading's unfinished records, if they give or even mention what is erased.
/// Returns how many those are.
pub fn erase_open_records(
    reading: &mut Reading,
    view: Option<&LogView>,
    matcher: &mut ViewMatcher,
    log: &str,
) -> u64 {
    let mut state: FrameState = parsed(reading.frame.as_ref()).unwrap_or_default();
    let mut records = Records::default();
    (state.open_records()).for_each(|open| open.clone().release(&mut records));
    let mut places = Vec::new();
    let now = Timestamp::now().as_second();
    match view {
        Some(view) => {
            let framer = view.framer(reading.format.as_ref(), state.clone(), usize::MAX);
            let note = |(text, at, _): Record, outcome: Outcome| {
                let is_erased = matcher.erases_outcome(text, &outcome) || matcher.is_in(text);
                places.extend(is_erased.then_some(at));
            };
            let mut pipeline = view.active.pipeline(framer.format(), log);
            pipeline.each_outcome(records.iter(), now, note);
        }
        None => {
            let erased = records.iter().filter(|(text, ..)| matcher.may_be_in(text));
            places.extend(erased.map(|(_, at, _)| at));
        }
    }
    for open in (state.open_records_mut()).filter(|open| places.contains(&open.at)) {
        open.erase();
    }
    if !places.is_empty() {
        reading.frame = Some(serde_json::json!(state));
    }
    places.len() as u64
}

/// One search through all logs.
pub struct LogSearch<'a> {
    pub snapshot: &'a Snapshot,
    pub views: &'a BTreeMap<ViewId, Result<LogView>>,
    /// Of the views that lose anything.
    pub matchers: &'a mut BTreeMap<ViewId, ViewMatcher>,
    /// The patterns, if they mean the same in a line as in a key.
    pub patterns: Option<KeyFilter>,
    /// No view is spared, so neither is a log that none follows.
    pub is_for_all: bool,
    pub max_line: usize,
    /// For each view, the records that it was still to count.
    pub waiting: BTreeMap<ViewId, u64>,
}

/// The search through one generation.
#[derive(Default)]
struct Searched {
    log: String,
    erasure: Erasure,
    takes_matches: bool,
    passes: Vec<ViewPass>,
    /// Every view has had lines from which to tell its format.
    has_formats: bool,
}

/// One view's reading of a generation, in one format.
struct ViewPass {
    view: ViewId,
    fingerprint: u32,
    framer: Framer,
    /// The log has no format that suits the view.
    rejects_all: bool,
    /// The lines so far are blank or overlong, so the next may show another format.
    awaits_format: bool,
    /// The first line that the view is yet to read in this format.
    unread_from: Option<u64>,
}

impl LogSearch<'_> {
    pub fn run(&mut self, survey: &mut LogSurvey) -> Result<BTreeMap<GenerationId, Erasure>> {
        let mut all = BTreeMap::<_, Searched>::new();
        let mut buffer = Vec::new();
        while let Some(piece) = survey.next_piece() {
            let searched = all.entry(piece.generation).or_default();
            if !searched.has_formats {
                self.end_passes(searched, |pass| pass.awaits_format);
                self.begin(&piece, survey, searched)?;
            }
            if let Some(patterns) = self.patterns.as_mut().filter(|_| searched.takes_matches) {
                let matching = chunk_records(&piece.chunk, self.max_line)
                    .filter(|(text, ..)| patterns.apply(text, &mut buffer).is_some());
                (searched.erasure.lines).extend(matching.map(|(_, at, _)| at.line));
            }
            for pass in &mut searched.passes {
                let mut part = ChunkPart::start(&piece.chunk);
                while let Some(records) = part.next(&piece.chunk, &mut pass.framer) {
                    self.judge(&records, pass, &searched.log, &mut searched.erasure);
                }
            }
        }
        let mut erasures = BTreeMap::new();
        for (generation, mut searched) in all {
            self.end_passes(&mut searched, |_| true);
            erasures.insert(generation, searched.erasure);
        }
        for unseen in survey.unseen() {
            let readers = survey.readers(unseen.generation);
            let loses = |view| self.matchers.contains_key(&ViewId(view));
            if self.is_for_all || readers.keys().any(|reader| loses(reader.0)) {
                if let Some(problem) = unseen.problem {
                    log::warn!("{problem}; after this `forget`, no view can count it afresh");
                }
                erasures.entry(unseen.generation).or_default().unseen = unseen.lines;
            }
        }
        erasures.retain(|_, erasure| !erasure.is_empty());
        Ok(erasures)
    }

    fn end_passes(&mut self, searched: &mut Searched, ends: fn(&mut ViewPass) -> bool) {
        for mut pass in searched.passes.extract_if(.., ends) {
            let records = pass.framer.flush(Flush::Ended);
            self.judge(&records, &mut pass, &searched.log, &mut searched.erasure);
        }
    }

    /// Adds the passes that start with `piece`.
    fn begin(&self, piece: &Piece, survey: &LogSurvey, searched: &mut Searched) -> Result<()> {
        searched.log = piece.log.to_string();
        searched.takes_matches |= self.is_for_all;
        searched.has_formats = true;
        for (reader, mut unread_from) in survey.readers(piece.generation) {
            let id = ViewId(reader.0);
            let view = match (self.views.get(&id), self.matchers.get(&id)) {
                (Some(Ok(view)), _) => view,
                (Some(Err(error)), Some(matcher)) if !matcher.lines_can_tell() => {
                    let name = &piece.name;
                    return Err(anyhow!(
                        "a view of {name} needs the configuration that it counts with: {error:#}"
                    ));
                }
                (_, matcher) => {
                    searched.takes_matches |= matcher.is_some();
                    continue;
                }
            };
            for format in self.formats(piece, &view.active)? {
                let json = format.as_ref().ok().and_then(Option::as_ref);
                let fingerprint = view.active.fingerprint(json);
                searched.erasure.by_view.entry(fingerprint).or_default();
                let awaits_format = view.active.detects() && matches!(format, Ok(None));
                searched.has_formats &= !awaits_format;
                let unread_from = unread_from.take();
                let is_same = |pass: &ViewPass| pass.view == id && pass.fingerprint == fingerprint;
                if self.matchers.contains_key(&id) && !searched.passes.iter().any(is_same) {
                    let mut framer = view.framer(json, FrameState::default(), self.max_line);
                    framer.joins = Joins::noted();
                    searched.passes.push(ViewPass {
                        view: id,
                        fingerprint,
                        framer,
                        rejects_all: format.is_err(),
                        awaits_format,
                        unread_from,
                    });
                }
            }
        }
        Ok(())
    }

    /// The format in which a view has read a generation, and the one in which it would start now.
    fn formats(&self, piece: &Piece, view: &ActiveView) -> Result<Vec<Detected>> {
        let reading = self.snapshot.reading(piece.generation.0, view.id)?;
        let stored = reading.format_for(view.spec.input_choice());
        let detected = match view.detects() {
            true => view.detect(piece, &piece.opening.first_lines().unwrap_or_default()),
            false => Ok(None),
        };
        let detected = detected.map(|format| format.map(|format| serde_json::json!(*format)));
        Ok(match (stored, detected) {
            (None, detected) => vec![detected],
            (stored, Ok(detected)) if detected != stored => vec![Ok(stored), Ok(detected)],
            (stored, _) => vec![Ok(stored)],
        })
    }

    /// Adds to `erasure` the lines of those records that would put what is erased into the store.
    fn judge(&mut self, records: &Records, pass: &mut ViewPass, log: &str, erasure: &mut Erasure) {
        let (Some(Ok(view)), Some(matcher)) = (
            self.views.get(&pass.view),
            self.matchers.get_mut(&pass.view),
        ) else {
            return;
        };
        let mut losses = Vec::new();
        let mut filtered = Records::default();
        if pass.rejects_all {
            for record in records.iter() {
                losses.extend(loss_of_reject(matcher, record));
            }
        } else {
            let format = pass.framer.format();
            let now = Timestamp::now().as_second();
            let note = |record: Record, outcome: Outcome| match outcome {
                Outcome::Rejected(_) => losses.extend(loss_of_reject(matcher, record)),
                Outcome::Filtered(_) => filtered.push(record.0, record.1, record.2),
                _ if matcher.erases_outcome(record.0, &outcome) => {
                    losses.push((record.1.line, Loss::Certain));
                }
                _ => {}
            };
            (view.active.pipeline(format, log)).each_outcome(records.iter(), now, note);
            let note = |(text, at, _): Record, outcome: Outcome| {
                if matches!(outcome, Outcome::Key { .. }) && matcher.erases_outcome(text, &outcome)
                {
                    losses.push((at.line, Loss::OfLaterViews));
                }
            };
            (view.unfiltered.pipeline(format, log)).each_outcome(filtered.iter(), now, note);
        }
        for (first, loss) in losses {
            let joined = pass.framer.joins.take(first);
            let lines = || joined.iter().flatten().chain([first]);
            erasure.lines.extend(lines());
            if loss == Loss::Possible {
                erasure.doubtful.extend(lines());
            }
            if loss != Loss::OfLaterViews {
                (erasure.by_view.entry(pass.fingerprint).or_default()).extend(lines());
                let is_waiting = pass.unread_from.is_some_and(|line| line <= first);
                *self.waiting.entry(pass.view).or_default() += u64::from(is_waiting);
            }
        }
        records
            .iter()
            .for_each(|(_, at, _)| _ = pass.framer.joins.take(at.line));
    }
}

/// A format as it is stored, or why there is none.
type Detected = crate::count::Result<Option<serde_json::Value>>;

#[derive(PartialEq)]
enum Loss {
    Certain,
    /// The record is rejected, and cannot tell what its key would be.
    Possible,
    /// The view filters the record.
    OfLaterViews,
}

fn loss_of_reject(
    matcher: &mut ViewMatcher,
    (text, at, is_overlong): Record,
) -> Option<(u64, Loss)> {
    match matcher.is_in(text) {
        true => Some((at.line, Loss::Certain)),
        false => (is_overlong || matcher.may_be_in(text)).then_some((at.line, Loss::Possible)),
    }
}
