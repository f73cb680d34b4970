//! Matches the views that were asked for with those that a store holds, and readies them to count.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::framing::opening;
use crate::count::{CountError, Result, Target, Timing};
use crate::expr::{MeasureTable, Pipeline, ViewInput, ViewSpec};
use crate::format::{Format, FormatError};
use crate::source::{FirstLines, Piece, ReaderId, is_spool};
use crate::store::{Catalog, Horizons, Layout, Retention, StoredTable, Transaction, View, ViewId};
use crate::value::{name_of_zone, zone_named};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Keep going as the files grow.
    Follow,
    /// Add what is there now.
    Merge,
    /// Count what is there now afresh, unseen until [`Ingester::finish`](super::ingester::Ingester::finish).
    Replace,
}

#[derive(Clone, Debug)]
pub struct ViewSettings {
    pub name: String,
    pub spec: Arc<ViewSpec>,
    /// Absolute paths, globs, or `spool:NAME`.
    pub sources: Vec<PathBuf>,
    /// `None` keeps only totals.
    pub retention: Option<Retention>,
}

impl ViewSettings {
    pub fn to_view(&self) -> View {
        let table = |table: &MeasureTable| StoredTable {
            name: table.to_string(),
            sums: !table.kind.has_values(),
        };
        View {
            name: self.name.clone(),
            definition: self.spec.definition().to_owned(),
            options: serde_json::json!(self.spec.options()),
            conventions: serde_json::json!(self.spec.conventions()),
            columns: self.spec.columns().to_vec(),
            tables: self.spec.tables().iter().map(table).collect(),
            measures: self.spec.options().measures.clone(),
            horizons: self.retention.map(|_| Horizons::default()),
            ..View::new(Layout {
                sums: self.spec.has_sum(),
                text: true,
                indexed: true,
                lines_head: false,
            })
        }
    }

    /// The view in `catalog` that these settings go on counting in. `None` where there is none,
    /// or one that is defined otherwise and has nothing to lose.
    pub fn held_in<'c>(&self, catalog: &'c Catalog) -> Result<Option<&'c View>> {
        let Some(held) = catalog.view_named(&self.name) else {
            return Ok(None);
        };
        let wanted = self.to_view();
        if describe(held) == describe(&wanted) {
            Ok(Some(held))
        } else if self.can_start_over(held) {
            Ok(None)
        } else {
            Err(CountError::Redefined {
                name: self.name.clone(),
                held: describe(held),
                wanted: describe(&wanted),
            })
        }
    }

    /// A view that understood no line may read its files again. The spool it cannot.
    fn can_start_over(&self, held: &View) -> bool {
        let reads_spool = self.sources.iter().any(|source| is_spool(source));
        held.tallies.read == 0 || held.tallies.understood() == 0 && !reads_spool
    }
}

/// A view as a round counts into it.
pub struct ActiveView {
    pub id: ViewId,
    name: String,
    pub spec: Arc<ViewSpec>,
    horizons: Option<Horizons>,
    /// The local one.
    zone: TimeZone,
}

impl ActiveView {
    /// `zone` is the local one. A view with time keys takes it for good, unless it has another.
    pub fn new(
        catalog: &mut Catalog,
        id: ViewId,
        spec: &Arc<ViewSpec>,
        zone: &TimeZone,
    ) -> Result<ActiveView> {
        let mut active = ActiveView {
            id,
            name: String::new(),
            spec: Arc::clone(spec),
            horizons: None,
            zone: zone.clone(),
        };
        if let Some(view) = catalog.view_mut(id) {
            active.name.clone_from(&view.name);
            active.horizons = view.horizons.clone();
            if spec.has_time_keys()
                && let Some(own) = settle_zone(view, zone)?
            {
                active.spec = Arc::new(spec.with_key_zone(own));
            }
        }
        Ok(active)
    }

    pub fn wants_time(&self) -> bool {
        self.horizons.is_some() || self.spec.has_ordered_keys()
    }

    /// Whether a source's first lines decide how it reads the source.
    pub fn detects(&self) -> bool {
        !self.spec.input_choice().is_empty() || self.wants_time()
    }

    /// The format of a piece's generation; `None` while all is blank.
    pub fn detect(&self, piece: &Piece, first: &FirstLines) -> Result<Option<Arc<Format>>> {
        self.detect_in(&piece.name, opening(first, piece.chunk.whole_lines()))
    }

    /// Where it wants the time, the format includes any timestamps that the key does not need.
    pub fn detect_in(&self, name: &str, opening: &[u8]) -> Result<Option<Arc<Format>>> {
        let format = match self.wants_time() {
            true => self.spec.detect_with_time(opening),
            false => self.spec.detect(opening),
        };
        let format = format.map_err(|error| CountError::in_format(name, error))?;
        Ok(format.map(Arc::new))
    }

    /// Gives the records of `log` the outcomes that a reducer would.
    pub fn pipeline(&self, format: &Format, log: &str) -> Pipeline {
        let input = ViewInput {
            spec: &self.spec,
            format: Some(format),
            wants_time: self.wants_time(),
        };
        Pipeline::of_one(input, log, self.zone.clone())
    }

    pub fn reader(&self) -> ReaderId {
        ReaderId(self.id.0)
    }

    /// Stands for the outcomes that it gives lines in a stored format. A recount of the view has the
    /// same, though not the same id.
    pub fn fingerprint(&self, format: Option<&serde_json::Value>) -> u32 {
        let all = serde_json::json!([self.name, self.spec.definition(), self.wants_time(), format]);
        crc32fast::hash(all.to_string().as_bytes())
    }

    pub fn target(&self, format: std::result::Result<Arc<Format>, String>) -> Target {
        Target {
            view: self.id,
            spec: Arc::clone(&self.spec),
            format,
            timing: match &self.horizons {
                Some(horizons) => Timing::Spans(horizons.clone()),
                None => Timing::Ignored,
            },
        }
    }
}

fn describe(view: &View) -> String {
    match view.has_windows() {
        true => format!("`{}`", view.definition),
        false => format!("`{}` without windows", view.definition),
    }
}

/// Creates what is missing, and returns the id for each of `wanted`.
pub fn reconcile(
    transaction: &mut Transaction,
    wanted: &[ViewSettings],
    mode: Mode,
) -> Result<Vec<ViewId>> {
    while let Some(abandoned) = transaction.catalog.views.iter().find(|view| view.staged) {
        transaction.drop_view(abandoned.id)?;
    }
    let mut ids = Vec::new();
    for settings in wanted {
        let mut view = settings.to_view();
        view.state.is_catching_up = true;
        view.staged = true;
        if mode == Mode::Replace {
            ids.push(transaction.catalog.add_view(view));
            continue;
        }
        // An `ingest` that failed on every line is simply run again with the format corrected.
        let is_corrected = |held: &&View| {
            mode == Mode::Merge && held.options != view.options && settings.can_start_over(held)
        };
        let held = settings.held_in(&transaction.catalog)?;
        match held.filter(|held| !is_corrected(held)).map(|held| held.id) {
            Some(id) => {
                if let Some(held) = transaction.catalog.view_mut(id) {
                    held.options = view.options;
                    held.conventions = view.conventions;
                    held.measures = view.measures;
                }
                ids.push(id);
            }
            None => {
                let id = transaction.catalog.add_view(view);
                publish(transaction, id)?;
                ids.push(id);
            }
        }
    }
    ids.iter()
        .try_for_each(|&id| keep_seconds(transaction, id))?;
    for view in &mut transaction.catalog.views {
        let is_wanted = ids.contains(&view.id);
        view.state.is_catching_up |= is_wanted && view.state.is_stopped;
        // The zones may have been set right. If not, the next lines show it again, which would take
        // `ingest` several calls.
        if is_wanted && mode == Mode::Follow {
            view.state.off_clock.clear();
        }
        view.state.is_stopped = !is_wanted && (view.state.is_stopped || mode == Mode::Follow);
    }
    Ok(ids)
}

/// The zone of a view's time keys, if that is not the `local` one. A view that has none yet, or has
/// understood no line, takes the local one.
fn settle_zone(view: &mut View, local: &TimeZone) -> Result<Option<TimeZone>> {
    let local_name = name_of_zone(local);
    if view.zone.is_none() || view.tallies.understood() == 0 {
        view.zone.clone_from(&local_name);
    }
    let Some(name) = (view.zone.as_ref()).filter(|_| view.zone != local_name) else {
        return Ok(None);
    };
    zone_named(name).map(Some).ok_or_else(|| {
        let error = FormatError::UnknownZone(name.clone());
        CountError::in_format(&format!("view {}", view.name), error)
    })
}

/// Has a view that is new, or from an older format, count by the second.
fn keep_seconds(transaction: &mut Transaction, id: ViewId) -> Result<()> {
    let snapshot = transaction.base()?;
    let counted_at = transaction.catalog.last_commit.unwrap_or_default();
    let horizons = (transaction.catalog.view_mut(id)).and_then(|view| view.horizons.as_mut());
    if let Some(horizons) = horizons.filter(|horizons| !horizons.keeps_seconds()) {
        horizons.keep_seconds(snapshot.extents(id)?.into_iter(), counted_at);
    }
    Ok(())
}

/// Puts a staged view in the place of the one with its name.
pub fn publish(transaction: &mut Transaction, id: ViewId) -> Result<()> {
    let views = &mut transaction.catalog.views;
    let Some(new) = views.iter().position(|view| view.id == id && view.staged) else {
        return Ok(());
    };
    let old = views
        .iter()
        .position(|view| !view.staged && view.name == views[new].name);
    views[new].staged = false;
    if let Some(old) = old {
        views.swap(old, new);
        let replaced = views[new].id;
        transaction.drop_view(replaced)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_from_an_older_store_takes_the_zone_in_force_and_keeps_it() {
        let mut view = View::new(Layout {
            sums: false,
            text: true,
            indexed: true,
            lines_head: false,
        });
        view.tallies.counted = 1;
        let tokyo = TimeZone::posix("JST-9").unwrap();
        assert!(settle_zone(&mut view, &tokyo).unwrap().is_none());
        let kept = settle_zone(&mut view, &TimeZone::UTC).unwrap().unwrap();
        assert_eq!(
            kept.to_offset(jiff::Timestamp::UNIX_EPOCH).seconds(),
            9 * 3600
        );

        view.zone = Some("Mars/Olympus".to_owned());
        let error = settle_zone(&mut view, &tokyo).unwrap_err().to_string();
        assert!(
            error.contains("Mars/Olympus") && error.contains("tzdata"),
            "{error}"
        );
    }
}
