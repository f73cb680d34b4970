//! What a store holds: its views and their runs. Small enough to keep in memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Result, Run, RunId, Span, View, ViewId, Window};
use crate::hash::Hasher;

/// Raised whenever an older topnd could misread what a newer one stores.
pub const FORMAT_VERSION: u32 = 1;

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
