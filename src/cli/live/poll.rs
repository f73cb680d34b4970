//! Reads what the screen shows. Each reading opens the store and closes it again.

use std::time::Instant;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;

use super::TICK;
use crate::cli::context::Context;
use crate::cli::freshness::Freshness;
use crate::cli::output::{Summary, coverage_warnings, key_cells};
use crate::cli::time::Seconds;
use crate::key::Narrowing;
use crate::query::{History, Question};
use crate::store::Amount;

const MOST_STEPS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub view: String,
    /// `None` for all that is kept. A view without windows ignores it.
    pub window: Option<Seconds>,
    /// A regular expression, or empty.
    pub filter: String,
}

#[derive(Clone, PartialEq)]
pub struct Request {
    pub subject: Subject,
    pub rows: usize,
    pub repeats: bool,
}

pub struct Answer {
    pub subject: Subject,
    /// Even where the view has gone, so that another can be chosen.
    pub views: Vec<String>,
    pub reading: Result<Reading>,
}

pub struct Reading {
    pub summary: Summary,
    pub freshness: Freshness,
    pub has_windows: bool,
    /// How much of the window has passed.
    pub seconds: Option<i64>,
    pub step: Option<Seconds>,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    /// The key's columns, cut short and harmless.
    pub cells: Vec<String>,
    pub amount: Amount,
    pub history: Vec<i128>,
}

pub fn narrowing(filter: &str) -> Result<Narrowing> {
    let patterns = Vec::from_iter((!filter.is_empty()).then(|| filter.to_owned()));
    Ok(Narrowing::new(&[], &patterns, &[], &[], &[])?)
}

/// Answers the latest request, again and again if it repeats, until the screen has gone.
pub fn serve(context: &Context, requests: &Receiver<Request>, answers: &Sender<Answer>) {
    let mut next = requests.recv().ok();
    while let Some(request) = requests.try_iter().last().or(next) {
        let (started, mut views) = (Instant::now(), Vec::new());
        let reading = read(context, &request, &mut views);
        if answers
            .send(Answer {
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

fn read(context: &Context, request: &Request, views: &mut Vec<String>) -> Result<Reading> {
    let (subject, now) = (&request.subject, Timestamp::now().as_second());
    let freshness = context.freshness(now)?;
    context.read_store(|snapshot, catalog| {
        views.extend(catalog.visible_views().map(|view| view.name.clone()));
        let view = context.view(catalog, Some(&subject.view))?;
        let has_windows = view.has_windows();
        let question = Question {
            since: subject
                .window
                .filter(|_| has_windows)
                .map(|length| now - length.0),
            ..Question::default()
        };
        let (counts, coverage) = question.counts(snapshot, catalog, view, now)?;
        let mut ranking = counts.top(
            request.rows,
            Some(&narrowing(&subject.filter)?),
            &context.space,
        )?;

        // A key can be a megabyte long, so only its start and its hash are kept.
        let (mut entries, mut hashes) = (Vec::new(), Vec::new());
        let hasher = catalog.hasher();
        while let Some(row) = ranking.next_row()? {
            hashes.push(hasher.hash(&row.key));
            entries.push(Entry {
                cells: key_cells(&view.columns, &row.key),
                amount: row.amount,
                history: Vec::new(),
            });
        }
        let mut step = None;
        if has_windows {
            let history = History::of(snapshot, view, question.window(now), MOST_STEPS, &hashes)?;
            for (entry, amounts) in entries.iter_mut().zip(&history.amounts) {
                entry.history.extend(
                    amounts
                        .iter()
                        .map(|amount| amount.measure(view.layout.sums)),
                );
            }
            step = Some(Seconds(history.step_seconds));
        }
        Ok(Reading {
            summary: Summary {
                warnings: coverage_warnings(&coverage),
                coverage,
                ..Summary::of(&counts, &view.columns)?
            },
            freshness,
            has_windows,
            seconds: coverage
                .window
                .map(|span| span.until.min(now + 1) - span.since)
                .filter(|&seconds| seconds > 0),
            step,
            entries,
        })
    })
}
