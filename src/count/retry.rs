//! Counts the rejected lines that corrected settings can now read.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::formats::{Active, Formats};
use super::reducer::{Body, Job, Origin, Reducer};
use super::round::round;
use super::{CountError, Counter, Findings, Result};
use crate::budget::Budget;
use crate::key::KeySpec;
use crate::store::{RejectLimits, Store, Tallies, ViewId};

/// One transaction moves every line from the rejects into the counts or back into the rejects,
/// so none is ever counted twice. Each of `views` must differ from the stored one in its input only.
pub fn retry_rejects(
    store: &mut Store,
    views: &[(ViewId, Arc<KeySpec>)],
    budget: &Budget,
    zone: TimeZone,
    now: i64,
) -> Result<Findings> {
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
    let mut formats = Formats::new(&snapshot);
    let reducer = Reducer {
        zone,
        max_line: budget.max_line,
        keeps_rejects: true,
    };
    let reduce = |counter: &mut Counter, jobs| reducer.reduce(counter, jobs);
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
            let whole = set.rejects.iter().filter(|reject| !reject.truncated);
            let lines: Vec<u8> = whole
                .flat_map(|reject| reject.text.iter().chain(b"\n"))
                .copied()
                .collect();
            let name = set.source.as_str().into();
            let source = formats.source(
                (set.generation, &name),
                [view].into_iter(),
                || Ok(Vec::new()),
                &lines,
            )?;
            let job = Job {
                source,
                origin: Origin::Byte(0),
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
    drop(snapshot);
    transaction.catalog.last_commit = Some(now);
    transaction.commit()?;
    Ok(findings)
}
