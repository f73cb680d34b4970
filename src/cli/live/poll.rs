//! Reads what the screen shows. Each reading opens the store and closes it again.

use std::time::Instant;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;

use super::TICK;
use crate::cli::context::Context;
use crate::cli::output::key_cells;
use crate::cli::time::Seconds;
use crate::engine::{Freshness, Question, StoreState, Summary};
use crate::key::{Decimal, Narrowing};

const MOST_STEPS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Watched {
    pub view: String,
    /// `None` for all that is kept. A view without windows ignores it.
    pub window: Option<Seconds>,
    /// Empty for the view's own.
    pub measures: Vec<String>,
    /// A regular expression, or empty.
    pub filter: String,
}

#[derive(Clone, PartialEq)]
pub struct Request {
    pub subject: Watched,
    pub rows: usize,
    pub repeats: bool,
}

pub struct Polled {
    pub subject: Watched,
    /// Even where the view has gone, so that another can be chosen.
    pub views: Vec<String>,
    pub reading: Result<Shown>,
}

pub struct Shown {
    pub summary: Summary,
    pub freshness: Freshness,
    pub has_windows: bool,
    /// How much of the window has passed.
    pub seconds: Option<i64>,
    pub step: Option<Seconds>,
    pub entries: Vec<ScreenRow>,
}

pub struct ScreenRow {
    /// The key's columns, cut short and harmless.
    pub cells: Vec<String>,
    pub count: u64,
    pub figures: Vec<Option<Decimal>>,
    pub history: Vec<i128>,
}

pub fn narrowing(filter: &str) -> Result<Narrowing> {
    let patterns = Vec::from_iter((!filter.is_empty()).then(|| filter.to_owned()));
    Ok(Narrowing::new(&[], &patterns, &[], &[], &[])?)
}

/// Answers the latest request, again and again if it repeats, until the screen has gone.
pub fn serve(context: &Context, requests: &Receiver<Request>, answers: &Sender<Polled>) {
    let mut next = requests.recv().ok();
    while let Some(request) = requests.try_iter().last().or(next) {
        let (started, mut views) = (Instant::now(), Vec::new());
        let reading = read(context, &request, &mut views);
        if answers
            .send(Polled {
                subject: request.subject.clone(),
                views,
                reading,
            })
            .is_err()
        {
            return;
        }
        // A slow query rests as long as it ran, which lets the daemon reuse pages.
        let rest = TICK
            .saturating_sub(started.elapsed())
            .max(started.elapsed());
        next = match request.repeats {
            true => Some(requests.recv_timeout(rest).unwrap_or(request)),
            false => requests.recv().ok(),
        };
    }
}

fn read(context: &Context, request: &Request, views: &mut Vec<String>) -> Result<Shown> {
    let (subject, now) = (&request.subject, Timestamp::now().as_second());
    StoreState::read(&context.engine, now, |state| {
        views.extend(state.catalog.visible_views().map(|view| view.name.clone()));
        let mut question = Question {
            view: Some(subject.view.clone()),
            now,
            measures: subject.measures.clone(),
            limit: request.rows,
            ..Question::default()
        };
        let has_windows = state.view(&question)?.has_windows();
        let window = subject.window.filter(|_| has_windows);
        question.period.since = window.map(|length| now - length.0);
        (question.filters.grep)
            .extend((!subject.filter.is_empty()).then(|| subject.filter.clone()));
        let mut answer = state.answer(&question)?;

        // A key can be a megabyte long, so only its start and its hash are kept.
        let (mut entries, mut hashes) = (Vec::new(), Vec::new());
        let (hasher, summary) = (state.catalog.hasher(), answer.summary);
        while let Some(row) = answer.ranking.next_row()? {
            hashes.push(hasher.hash(&row.key));
            entries.push(ScreenRow {
                cells: key_cells(&summary.columns, &row.key),
                count: row.count,
                figures: row.figures.clone(),
                history: Vec::new(),
            });
        }
        let mut step = None;
        if has_windows {
            let history = state.history(&question, MOST_STEPS, &hashes)?;
            for (entry, amounts) in entries.iter_mut().zip(&history.amounts) {
                (entry.history).extend(amounts.iter().map(|&amount| summary.figure(amount).0));
            }
            step = Some(Seconds(history.step_seconds));
        }
        let passed = summary
            .coverage
            .window
            .map(|span| span.until.min(now + 1) - span.since);
        Ok(Shown {
            summary,
            freshness: state.freshness,
            has_windows,
            seconds: passed.filter(|&seconds| seconds > 0),
            step,
            entries,
        })
    })
}
