//! Counts the rejected lines that corrected settings can now read.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::framing::parsed;
use super::rounds::count_jobs;
use super::views::ActiveView;
use crate::budget::Budget;
use crate::count::{Body, CountError, Findings, Job, Numbering, Result, Source};
use crate::expr::ViewSpec;
use crate::format::Format;
use crate::store::{Reading, Reject, RejectLimits, RejectSet, Store, Tallies, ViewId};
use crate::value::LineOrder;

/// Sets wait for their turn in this part of the memory.
const WAITING_SHARE: usize = 8;

/// One transaction moves every line from the rejects into the counts or back into the rejects,
/// so none is ever counted twice. Each of `views` must differ from the stored one in its input only.
pub fn retry_rejects(
    store: &mut Store,
    views: &[(ViewId, Arc<ViewSpec>)],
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
        active.push(ActiveView::new(&mut transaction.catalog, *id, spec, &zone)?);
    }
    let mut last = None;
    // The lines that go back were within the limits before.
    let unlimited = RejectLimits {
        bytes: u64::MAX,
        ..RejectLimits::default()
    };
    let waiting_bytes = budget.working / WAITING_SHARE;
    let budget = budget.scaled(WAITING_SHARE - 1, WAITING_SHARE);
    let findings = count_jobs(&mut transaction, &budget, &unlimited, &zone, |feed| {
        let mut orders = BTreeMap::<_, LineOrder>::new();
        let mut send = |set: RejectSet| {
            let Some(view) = active.iter().find(|view| view.id == set.view) else {
                return Ok(true);
            };
            let id = set.generation;
            let name = Arc::from(set.source.as_str());
            let format = match last.take() {
                Some((key, Ok(format))) if key == (id, view.id) => Ok(format),
                _ => format_of(&set, snapshot.reading(id, view.id)?, view),
            };
            last = Some(((id, view.id), format.clone()));
            let ticket = orders.entry((id, view.id)).or_default().ticket(None);
            let job = Job {
                source: Source::in_order(id, name, vec![view.target(format)], vec![ticket]),
                numbering: Numbering::None,
                now: set.time,
                body: Body::Rejects(set),
            };
            Ok::<_, CountError>(feed.send(job))
        };
        let mut waiting = WaitingSets::default();
        snapshot.each_reject_set(|set| {
            if active.iter().any(|view| view.id == set.view) {
                waiting.push(set);
            }
            while let Some(set) = waiting.pop_beyond(waiting_bytes) {
                if !send(set)? {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok::<_, CountError>(ControlFlow::Continue(()))
        })?;
        while let Some(set) = waiting.pop_beyond(0)
            && send(set)?
        {}
        Ok(())
    })?;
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
            let mut reading = snapshot.reading(generation, view.id)?;
            if reading.provisional.take().is_some() {
                transaction.put_reading(generation, view.id, reading)?;
            }
        }
    }
    drop(snapshot);
    transaction.catalog.last_commit = Some(now);
    transaction.commit()?;
    Ok(findings)
}

/// Puts a source's rejected lines back in their order, which settles a repeated hour. Threads store
/// the sets of neighbouring chunks side by side, so each is near its place already.
#[derive(Default)]
struct WaitingSets {
    /// The generation and view of each, as they came.
    arrivals: VecDeque<(u64, ViewId)>,
    /// By those, the offset, and a number that keeps equal ones apart.
    sets: BTreeMap<((u64, ViewId), u64, usize), RejectSet>,
    pushed: usize,
    bytes: usize,
}

impl WaitingSets {
    fn push(&mut self, set: RejectSet) {
        let reading = (set.generation, set.view);
        let offset = set.rejects.first().map_or(0, |reject| reject.offset);
        self.arrivals.push_back(reading);
        self.bytes += bytes_of(&set);
        self.pushed += 1;
        self.sets.insert((reading, offset, self.pushed), set);
    }

    /// The next, unless all fit in `most_bytes`.
    fn pop_beyond(&mut self, most_bytes: usize) -> Option<RejectSet> {
        let reading = self.arrivals.pop_front_if(|_| self.bytes > most_bytes)?;
        let (&first, _) = self.sets.range((reading, 0, 0)..).next()?;
        let set = self.sets.remove(&first)?;
        self.bytes -= bytes_of(&set);
        Some(set)
    }
}

fn bytes_of(set: &RejectSet) -> usize {
    let each = |reject: &Reject| size_of::<Reject>() + reject.text.len() + reject.reason.len();
    size_of::<RejectSet>() + set.source.len() + set.rejects.iter().map(each).sum::<usize>()
}

/// The stored format if the view's input is as it was. Otherwise the rejected lines have to tell.
fn format_of(
    set: &RejectSet,
    reading: Reading,
    view: &ActiveView,
) -> std::result::Result<Arc<Format>, String> {
    if let Some(format) = parsed(reading.format_for(view.spec.input_choice()).as_ref()) {
        return Ok(Arc::new(format));
    }
    let whole = set.rejects.iter().filter(|reject| !reject.truncated);
    let lines: Vec<u8> = whole
        .flat_map(|reject| reject.text.iter().chain(b"\n"))
        .copied()
        .collect();
    let format = (view.detect_in(&set.source, &lines)).map_err(|error| error.cause())?;
    Ok(format.unwrap_or_else(|| Arc::new(Format::plain())))
}
