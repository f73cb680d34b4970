//! Reads what the screen shows. Each reading opens the store and closes it again.

use std::time::Instant;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;

use super::TICK;
use crate::cli::time::{Seconds, rest};
use crate::hash::Hash;
use crate::query::{Answer, Engine, Freshness, Period, Question, StepLength, StoreState, Summary};
use crate::render::HeldRow;
use crate::store::{View, Window};

const MOST_STEPS: usize = 20;
/// Of a longer key, only the start and the hash are kept.
const MOST_KEY_BYTES: usize = 16 << 10;

/// What the screen is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Watched {
    /// The view, the narrowing and the measures.
    pub base: Question,
    /// `None` for all that is kept. A view without windows ignores it.
    pub window: Option<Seconds>,
    /// The step of time that was opened, which stands in for the window.
    pub step: Option<Window>,
    /// A further `--grep`, or empty.
    pub filter: String,
}

impl Watched {
    /// Also gives the view that it is about.
    pub fn question<'a>(&self, state: &StoreState<'a>, now: i64) -> Result<(Question, &'a View)> {
        let mut question = self.base.clone();
        let view = state.view(&self.base)?;
        let window = self.window.filter(|_| view.has_windows());
        question.now = now;
        question.period = match (self.step, window) {
            (Some(step), _) => Period::from(step),
            (None, Some(length)) => Period::last(length.0, now),
            (None, None) => Period::default(),
        };
        (question.filters.grep).extend((!self.filter.is_empty()).then(|| self.filter.clone()));
        Ok((question, view))
    }
}

/// What the screen asks of the thread that queries.
#[derive(Clone, PartialEq)]
pub struct Request {
    pub subject: Watched,
    pub rows: usize,
    pub repeats: bool,
}

/// The reply to a [`Request`].
pub struct Polled {
    pub subject: Watched,
    /// Even where the view has gone, so that another can be chosen.
    pub views: Vec<String>,
    pub reading: Result<Shown>,
}

/// An answer, with what the screen shows beside it.
pub struct Shown {
    pub question: Question,
    pub view: View,
    pub summary: Summary,
    pub freshness: Freshness,
    /// How much of the window has passed.
    pub seconds: Option<i64>,
    pub step: Option<StepLength>,
    pub entries: Vec<ScreenRow>,
}

#[derive(Default)]
pub struct ScreenRow {
    pub held: HeldRow,
    pub hash: Hash,
    pub history: Vec<i128>,
}

/// Answers the latest request, again and again if it repeats, until the screen has gone.
pub fn serve(engine: &Engine, requests: &Receiver<Request>, answers: &Sender<Polled>) {
    let mut next = requests.recv().ok();
    while let Some(request) = requests.try_iter().last().or(next) {
        let started = Instant::now();
        let mut views = Vec::new();
        let reading = read(engine, &request, &mut views);
        let subject = request.subject.clone();
        let polled = Polled {
            subject,
            views,
            reading,
        };
        if answers.send(polled).is_err() {
            return;
        }
        next = match request.repeats {
            true => Some(
                requests
                    .recv_timeout(rest(started, TICK))
                    .unwrap_or(request),
            ),
            false => requests.recv().ok(),
        };
    }
}

fn read(engine: &Engine, request: &Request, views: &mut Vec<String>) -> Result<Shown> {
    let now = Timestamp::now().as_second();
    StoreState::read(engine, now, |state| {
        views.extend(state.catalog.visible_views().map(|view| view.name.clone()));
        let (mut question, view) = request.subject.question(state, now)?;
        question.limit = request.rows;
        question.wants_shares = true;
        let Answer { summary, mut rows } = state.answer(&question)?;

        let hasher = state.catalog.hasher();
        let mut entries = Vec::new();
        while let Some(row) = rows.next_row()? {
            entries.push(ScreenRow {
                held: HeldRow::new(row, &summary.columns, MOST_KEY_BYTES),
                hash: hasher.hash(&row.key),
                history: Vec::new(),
            });
        }
        let mut step = None;
        // Only a stored key has a history.
        if view.has_windows() && question.filters.by.is_empty() {
            let hashes: Vec<Hash> = entries.iter().map(|entry| entry.hash).collect();
            let history = state.query(&question)?.history(&hashes, MOST_STEPS)?;
            for (entry, amounts) in entries.iter_mut().zip(&history.layers) {
                (entry.history).extend(amounts.iter().map(|&amount| summary.figure(amount).0));
            }
            step = Some(history.length);
        }
        // A row of one minute has no rate over the whole window.
        let is_by_time =
            !question.filters.by.is_empty() && summary.columns.iter().any(|name| name == "time");
        let window = summary.coverage.window.filter(|_| !is_by_time);
        let passed = window.map(|span| span.until.min(now + 1) - span.since);
        Ok(Shown {
            question,
            view: view.clone(),
            summary,
            freshness: state.freshness,
            seconds: passed.filter(|&seconds| seconds > 0),
            step,
            entries,
        })
    })
}
