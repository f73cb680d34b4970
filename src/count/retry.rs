//! Counts the rejected lines that corrected settings can now read.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::tz::TimeZone;

use crossbeam_channel::Receiver;

use super::framing::detect;
use super::job::{Body, Job, Numbering, Source};
use super::readings::Active;
use super::reducer::Reducer;
use super::round::round;
use super::{CountError, Counter, Findings, Result};
use crate::budget::Budget;
use crate::key::{Format, KeySpec};
use crate::source::FirstLines;
use crate::store::{Reading, RejectLimits, RejectSet, Store, Tallies, ViewId};

/// One transaction moves every line from the rejects into the counts or back into the rejects,
/// so none is ever counted twice. Each of `views` must differ from the stored one in its input only.
pub fn retry_rejects(
    store: &mut Store,
    views: &[(ViewId, Arc<KeySpec>)],
    budget: &Budget,
    zone: TimeZone,
    now: i64,
) -> Result<Findings> {
    store.convert()?;
    let snapshot = store.snapshot()?;
    let mut transaction = store.begin()?;
    let mut active = Vec::new();
    for (id, spec) in views {
        transaction.drop_rejects_of(*id)?;
        active.extend(transaction.catalog.view(*id).map(|view| Active {
            id: *id,
            spec,
            horizons: view.horizons.clone(),
        }));
    }
    let mut last = None;
    let reducer = Reducer {
        zone,
        max_line: budget.max_line,
        keeps_rejects: true,
    };
    let reduce =
        |counter: &mut Counter, jobs: Receiver<_>| reducer.reduce(counter, jobs.iter().map(Ok));
    // The lines that go back were within the limits before.
    let unlimited = RejectLimits {
        bytes: u64::MAX,
        ..RejectLimits::default()
    };
    let parts = round(&mut transaction, budget, &unlimited, reduce, |feed| {
        snapshot.each_reject_set(|set| {
            let Some(view) = active.iter().find(|view| view.id == set.view) else {
                return Ok(ControlFlow::Continue(()));
            };
            let (id, name) = (set.generation, Arc::from(set.source.as_str()));
            let format = match last.take() {
                Some((key, Ok(format))) if key == (id, view.id) => Ok(format),
                _ => format_of(&set, snapshot.reading(id, view.id)?, view.spec),
            };
            last = Some(((id, view.id), format.clone()));
            let job = Job {
                source: Source::named(id, name, vec![view.target(format)]),
                numbering: Numbering::None,
                now: set.time,
                body: Body::Rejects(set),
            };
            Ok::<_, CountError>(if feed.send(job) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })
    })?;
    let findings: Findings = parts.into_iter().collect();
    findings.add_to(&mut transaction.catalog, |held, new| {
        *held += Tallies { read: 0, ..new };
        held.rejected = held.rejected.saturating_sub(new.read);
    });
    // What has been counted now must not be counted again when a provisional format changes.
    for (&generation, source) in &findings.sources {
        for view in active
            .iter()
            .filter(|view| source.tallies(view.id).understood() > 0)
        {
            if snapshot.reading(generation, view.id)?.provisional.is_some() {
                transaction
                    .edit_reading(generation, view.id, |reading| reading.provisional = None)?;
            }
        }
    }
    drop(snapshot);
    transaction.catalog.last_commit = Some(now);
    transaction.commit()?;
    Ok(findings)
}

/// The stored format if the view's input is as it was. Otherwise the rejected lines have to tell.
fn format_of(
    set: &RejectSet,
    reading: Reading,
    spec: &KeySpec,
) -> std::result::Result<Arc<Format>, String> {
    let stored = reading
        .format
        .filter(|_| reading.input == spec.input_choice());
    if let Some(format) = stored.and_then(|json| serde_json::from_value(json).ok()) {
        return Ok(Arc::new(format));
    }
    let whole = set.rejects.iter().filter(|reject| !reject.truncated);
    let lines: Vec<u8> = whole
        .flat_map(|reject| reject.text.iter().chain(b"\n"))
        .copied()
        .collect();
    let format =
        detect(spec, &set.source, &FirstLines::default(), &lines).map_err(|error| error.cause())?;
    Ok(format.unwrap_or_else(|| Arc::new(Format::plain())))
}
