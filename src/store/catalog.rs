//! What a store holds: its views and their runs. Small enough to keep in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::{Amount, Horizons, Layout, Result, Span, Window};
use crate::hash::{Hash, Hasher};

/// Raised whenever an older topnd could misread what a newer one stores.
pub const FORMAT_VERSION: u32 = 1;

pub type ViewId = u32;
pub type RunId = u64;

/// What became of the lines that a view read. `read` is always the sum of the next four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tallies {
    pub read: u64,
    pub counted: u64,
    pub filtered: u64,
    pub blank: u64,
    pub rejected: u64,
    /// Counted lines whose timestamp was wild, and which were placed at the time they were read.
    pub misdated: u64,
    /// Filtered lines that were older than the view keeps.
    pub expired: u64,
}

impl Tallies {
    /// The lines that were read as their format, whether or not they were wanted.
    pub fn understood(&self) -> u64 {
        self.counted + self.filtered
    }
}

impl std::ops::AddAssign for Tallies {
    fn add_assign(&mut self, other: Tallies) {
        self.read += other.read;
        self.counted += other.counted;
        self.filtered += other.filtered;
        self.blank += other.blank;
        self.rejected += other.rejected;
        self.misdated += other.misdated;
        self.expired += other.expired;
    }
}

/// How one view has read one file generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub tallies: Tallies,
    /// The input choice under which `format` was decided.
    pub input: String,
    pub format: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub id: ViewId,
    pub name: String,
    /// The key, filters and sum. Counts under different definitions never mix.
    pub definition: String,
    /// The key options last used, as in the configuration. Those for the input may be corrected.
    pub options: serde_json::Value,
    /// The names of the key's columns; empty where the key is raw bytes.
    pub columns: Vec<String>,
    pub layout: Layout,
    /// `None` where the view keeps only totals.
    pub horizons: Option<Horizons>,
    /// Being filled to replace the view of the same name, and invisible until then.
    pub staged: bool,
    pub tallies: Tallies,
    /// The lines rejected since the last commit in which a line was understood.
    pub rejected_lately: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub id: RunId,
    pub view: ViewId,
    /// `None` in a view without windows.
    pub span: Option<Span>,
    pub records: u64,
    pub text_bytes: u64,
    pub disk_bytes: u64,
    pub total: Amount,
    pub has_negative: bool,
    /// The highest measure among the records left out of the head; `None` if there are none.
    pub cut: Option<i128>,
    /// Records below this hash have moved into a merge's output.
    pub floor: Hash,
    /// Its counts are also in a run of the parent span.
    pub rolled_up: bool,
    /// Present while this run is the unfinished output of a merge.
    pub merge: Option<Merge>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Merge {
    pub inputs: Vec<RunId>,
    /// The output holds every hash below this one.
    pub next: Hash,
    /// A roll-up keeps its inputs and is invisible until done. Any other merge consumes them as
    /// it goes, and answers for the hashes that it has taken.
    pub is_roll_up: bool,
}

impl Run {
    pub fn new(id: RunId, view: ViewId, span: Option<Span>) -> Run {
        Run {
            id,
            view,
            span,
            records: 0,
            text_bytes: 0,
            disk_bytes: 0,
            total: Amount::default(),
            has_negative: false,
            cut: None,
            floor: 0,
            rolled_up: false,
            merge: None,
        }
    }

    /// The highest hash that this run answers for.
    pub fn ceiling(&self) -> Hash {
        self.merge
            .as_ref()
            .map_or(Hash::MAX, |merge| merge.next.saturating_sub(1))
    }

    /// About the space that its pages still take.
    pub fn held_bytes(&self) -> u64 {
        (self.disk_bytes as f64 * (1.0 - self.floor as f64 / Hash::MAX as f64)) as u64
    }

    /// Whether a query over `window`, which must be widened already, reads this run.
    fn answers_for(&self, window: Window) -> bool {
        let superseded = |span: Span| {
            self.rolled_up && span.parent().is_some_and(|parent| window.contains(parent))
        };
        !self.merge.as_ref().is_some_and(|merge| merge.is_roll_up)
            && self
                .span
                .is_none_or(|span| window.contains(span) && !superseded(span))
    }

    /// The total over `runs`. An unfinished merge is left out: its inputs keep their totals.
    pub fn total_of(runs: &[&Run]) -> Result<Amount> {
        let mut total = Amount::default();
        for run in runs.iter().filter(|run| run.merge.is_none()) {
            total.add(run.total)?;
        }
        Ok(total)
    }
}

/// Hands out run ids to any thread.
#[derive(Clone)]
pub struct RunIds(Arc<AtomicU64>);

impl RunIds {
    pub(super) fn starting_at(id: RunId) -> RunIds {
        RunIds(Arc::new(AtomicU64::new(id)))
    }

    pub fn take(&self) -> RunId {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    salt: [[u8; 32]; 2],
    /// When lines or offsets were last committed, in Unix seconds.
    pub last_commit: Option<i64>,
    /// In the order in which they answer a query that names none.
    pub views: Vec<View>,
    next_view: ViewId,
    pub(super) next_run: RunId,
    /// Dropped runs whose pages are still to be deleted.
    pub(super) garbage: Vec<RunId>,
    pub(super) next_reject: u64,
    pub reject_bytes: u64,
    /// Stored a row each, so that a commit writes only those that changed.
    #[serde(skip)]
    pub runs: BTreeMap<RunId, Run>,
}

impl Catalog {
    pub(super) fn new() -> Result<Catalog> {
        let mut salt = [[0; 32]; 2];
        getrandom::fill(salt.as_flattened_mut()).map_err(std::io::Error::other)?;
        Ok(Catalog {
            salt,
            last_commit: None,
            views: Vec::new(),
            next_view: 0,
            next_run: 0,
            garbage: Vec::new(),
            next_reject: 0,
            reject_bytes: 0,
            runs: BTreeMap::new(),
        })
    }

    pub fn hasher(&self) -> Hasher {
        Hasher::new(&std::array::from_fn(|index| {
            self.salt.as_flattened()[index]
        }))
    }

    pub fn visible_views(&self) -> impl Iterator<Item = &View> {
        self.views.iter().filter(|view| !view.staged)
    }

    pub fn view_named(&self, name: &str) -> Option<&View> {
        self.visible_views().find(|view| view.name == name)
    }

    pub fn view(&self, id: ViewId) -> Option<&View> {
        self.views.iter().find(|view| view.id == id)
    }

    pub fn view_mut(&mut self, id: ViewId) -> Option<&mut View> {
        self.views.iter_mut().find(|view| view.id == id)
    }

    /// Adds `view` under an id that was never used before, and returns that id.
    pub fn add_view(&mut self, view: View) -> ViewId {
        let id = self.next_view;
        self.next_view += 1;
        self.views.push(View { id, ..view });
        id
    }

    pub fn runs_of(&self, view: ViewId) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(move |run| run.view == view)
    }

    /// The runs that together hold each count of `window` once, after [`View::widen`].
    pub fn runs_in(&self, view: &View, window: Window) -> Vec<&Run> {
        let window = view.widen(window);
        self.runs_of(view.id)
            .filter(|run| run.answers_for(window))
            .collect()
    }

    pub fn lines_held(&self, view: ViewId) -> Result<u64> {
        let runs = self
            .view(view)
            .map_or(Vec::new(), |view| self.runs_in(view, Window::ALL));
        Ok(Run::total_of(&runs)?.count)
    }

    /// From the first to the last moment that a view holds counts for, as finely as it is known.
    pub fn held(&self, view: &View) -> Option<Window> {
        let horizons = view.horizons?;
        let finest = |span: &Span| {
            *span == horizons.span_at(span.start) || horizons.successor(*span).is_some()
        };
        let spans = || {
            self.runs_of(view.id)
                .filter_map(|run| run.span)
                .filter(finest)
        };
        let since = spans().map(|span| span.start).min()?;
        Some(horizons.widen(Window {
            since,
            until: spans().map(Span::end).max()?,
        }))
    }

    /// About the space in use, which the file may exceed by pages that wait to be reused.
    pub fn held_bytes(&self) -> u64 {
        self.runs.values().map(Run::held_bytes).sum::<u64>() + self.reject_bytes
    }

    pub(super) fn drop_runs(&mut self, mut doomed: impl FnMut(&Run) -> bool) {
        self.garbage.extend(
            self.runs
                .extract_if(.., |_, run| doomed(run))
                .map(|(id, _)| id),
        );
    }
}

impl View {
    /// An empty view without a name or windows.
    pub fn new(layout: Layout) -> View {
        View {
            id: 0,
            name: String::new(),
            definition: String::new(),
            options: serde_json::Value::Null,
            columns: Vec::new(),
            layout,
            horizons: None,
            staged: false,
            tallies: Tallies::default(),
            rejected_lately: 0,
        }
    }

    pub fn has_windows(&self) -> bool {
        self.horizons.is_some()
    }

    /// The window that answers for `asked`: whole spans, and only what is kept.
    pub fn widen(&self, asked: Window) -> Window {
        self.horizons
            .map_or(Window::ALL, |horizons| horizons.widen(asked))
    }
}
