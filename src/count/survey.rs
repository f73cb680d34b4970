//! Counts several views of files and streams in one pass, into a scratch store.
//!
//! The views that suit an input depend on what it holds, so the caller is shown each one's first lines
//! and answers with a [`SourcePlan`]. All views of an input then share one format and one framer.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::framing::{ChunkPart, passes};
use super::job::{Body, Job, Numbering, Source, Target, Timing};
use super::reducer::Reducer;
use super::{CountError, Findings, Result, Scratch, ViewSettings, limits};
use crate::budget::Budget;
use crate::key::{Format, FormatError, FrameState, Framer, KeySpec, Lull};
use crate::source::{LineStream, name_of, stream_of};
use crate::store::{Horizons, Store, ViewId, Window};

/// What is kept of each input, in its findings and its plan.
const BYTES_PER_INPUT: usize = 2000;

/// How one input is counted.
#[derive(Clone)]
pub struct SourcePlan {
    pub format: Arc<Format>,
    /// Needs as much of each record as any of the views does.
    pub framing: Arc<KeySpec>,
    /// Each by its place among the survey's views, with the key that fills it from this input.
    pub views: Vec<(ViewId, Arc<KeySpec>)>,
}

/// Is given the place of an input and its first lines, which are not all blank.
type Planner<'a> = &'a mut dyn FnMut(usize, &[u8]) -> std::result::Result<SourcePlan, FormatError>;

pub struct Survey<'a> {
    /// `-` is standard input.
    pub paths: &'a [PathBuf],
    /// Those with a retention keep every minute, however old.
    pub views: &'a [ViewSettings],
    /// The other views filter lines from other times.
    pub window: Option<Window>,
    pub budget: Budget,
    pub tmp_dir: &'a Path,
    pub zone: TimeZone,
    pub now: i64,
}

impl Survey<'_> {
    /// `progress` is told how many bytes of the input, as it lies on disk, have been read.
    pub fn count(&self, plan: Planner, progress: &dyn Fn(u64)) -> Result<(Scratch, Findings)> {
        let files = self.paths.len();
        let budget = (self.budget.beside_inputs(files * BYTES_PER_INPUT))
            .map_err(|needed| CountError::TooManyFiles { files, needed })?;
        let mut store = Store::scratch(self.tmp_dir)?;
        let mut transaction = store.begin()?;
        for settings in self.views {
            let mut view = settings.to_view();
            view.layout.indexed = view.has_windows();
            transaction.catalog.add_view(view);
        }
        transaction.commit()?;

        let mut feeder = SurveyFeeder {
            survey: self,
            plan,
            opened: 0,
            current: None,
            consumed: 0,
            ready: VecDeque::new(),
        };
        let jobs = std::iter::from_fn(|| feeder.next_job(progress).transpose());
        let reducer = Reducer {
            zone: self.zone.clone(),
            max_line: budget.max_line,
            keeps_rejects: false,
        };
        let mut scratch = Scratch { store };
        let parts = scratch.fill(&budget, jobs, |counter, jobs| reducer.reduce(counter, jobs))?;
        let mut findings: Findings = parts.into_iter().collect();
        for (id, path) in self.paths.iter().enumerate() {
            findings.sources.entry(id as u64).or_default().name = name_of(path);
        }
        Ok((scratch, findings))
    }

    fn job(&self, input: usize, plan: &SourcePlan, format: &Arc<Format>, body: Body) -> Job {
        let target = |(view, spec): &(ViewId, Arc<KeySpec>)| Target {
            view: *view,
            spec: Arc::clone(spec),
            format: Ok(Arc::clone(format)),
            timing: match self.views[*view as usize].retention {
                Some(_) => Timing::Spans(Horizons::default()),
                None => self.window.map_or(Timing::Ignored, Timing::Within),
            },
        };
        let targets = plan.views.iter().map(target).collect();
        Job {
            source: Source::named(input as u64, name_of(&self.paths[input]), targets),
            body,
            numbering: Numbering::None,
            now: self.now,
        }
    }
}

struct SurveyFeeder<'a, 'p> {
    survey: &'a Survey<'a>,
    plan: Planner<'p>,
    opened: usize,
    /// It has no plan while all is blank.
    current: Option<(LineStream, Option<(SourcePlan, Framer)>)>,
    /// Of the inputs that have ended.
    consumed: u64,
    ready: VecDeque<Job>,
}

impl SurveyFeeder<'_, '_> {
    fn next_job(&mut self, progress: &dyn Fn(u64)) -> Result<Option<Job>> {
        while self.ready.is_empty() {
            if self.current.is_none() {
                let Some(path) = self.survey.paths.get(self.opened) else {
                    break;
                };
                self.opened += 1;
                self.current = Some((stream_of(path, limits(&self.survey.budget))?, None));
            }
            self.read_chunk(progress)?;
        }
        Ok(self.ready.pop_front())
    }

    fn read_chunk(&mut self, progress: &dyn Fn(u64)) -> Result<()> {
        let (survey, input) = (self.survey, self.opened - 1);
        let Some((mut lines, mut planned)) = self.current.take() else {
            return Ok(());
        };
        let chunk = lines.next_chunk()?;
        progress(self.consumed + lines.consumed());
        let Some(chunk) = chunk else {
            self.consumed += lines.consumed();
            if let Some((plan, mut framer)) = planned {
                let last = Body::Records(framer.flush(Lull::Ended));
                (self.ready).push_back(survey.job(input, &plan, framer.format(), last));
            }
            return Ok(());
        };
        let has_text = |bytes: &&Vec<u8>| !bytes.trim_ascii().is_empty();
        let opening = [&lines.first_lines.bytes, &chunk.bytes];
        if let (None, Some(opening)) = (&planned, opening.into_iter().find(has_text)) {
            let name = name_of(&survey.paths[input]).to_string();
            let plan =
                (self.plan)(input, opening).map_err(|error| CountError::Format { name, error })?;
            let (state, max_line) = (FrameState::default(), survey.budget.max_line);
            let framer = Framer::new(&plan.framing, &plan.format, state, max_line);
            planned = Some((plan, framer));
        }
        if let Some((plan, framer)) = &mut planned {
            if passes(&chunk, framer) {
                let body = Body::Lines(chunk);
                (self.ready).push_back(survey.job(input, plan, framer.format(), body));
            } else {
                let mut part = ChunkPart::start(&chunk);
                while let Some(body) = part.next(&chunk, framer).map(Body::Records) {
                    (self.ready).push_back(survey.job(input, plan, framer.format(), body));
                }
            }
        }
        self.current = Some((lines, planned));
        Ok(())
    }
}
