//! What a lasting store is to count, from where, and within which limits.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use super::retention::DiskLimits;
use super::views::{Mode, ViewSettings};
use crate::budget::Budget;
use crate::count::{Result, limits};
use crate::source::{FollowOptions, Follower, Limits, ReaderId, Rows, Subscription};
use crate::store::{RejectLimits, ViewId};

#[derive(Clone, Debug)]
pub struct IngestSettings {
    pub store_dir: PathBuf,
    pub views: Vec<ViewSettings>,
    /// The view that is to answer a query that names none.
    pub default_view: Option<String>,
    pub mode: Mode,
    pub from_end: bool,
    /// Count a last line that has no newline.
    pub finish: bool,
    pub rotated: Vec<String>,
    pub disk: DiskLimits,
    pub rejects: RejectLimits,
    pub budget: Budget,
    pub zone: TimeZone,
}

impl IngestSettings {
    /// Fails on a rotated pattern or a spool name that is not valid. Reads nothing.
    pub fn check_sources(&self) -> Result<()> {
        self.follower((0..).map(ViewId), Vec::new()).map(drop)
    }

    pub fn follower(&self, ids: impl Iterator<Item = ViewId>, saved: Rows) -> Result<Follower> {
        let limits = limits(&self.budget);
        let tables = (self.views.iter()).map(|view| 1 + view.spec.tables().len());
        let options = FollowOptions {
            limits: Limits {
                chunk_bytes: (self.disk.largest_chunk(tables.sum())).min(limits.chunk_bytes),
                ..limits
            },
            // A recount from the end would replace the counts with nothing.
            from_end: self.from_end && self.mode != Mode::Replace,
            finish: self.finish,
            once: self.mode != Mode::Follow,
            spool_dir: spool_dir(&self.store_dir),
            rotated: self.rotated.clone(),
        };
        let subscribe = |(reader, view): (ViewId, &ViewSettings)| Subscription {
            reader: ReaderId(reader.0),
            patterns: view.sources.clone(),
        };
        let subscriptions: Vec<_> = ids.zip(&self.views).map(subscribe).collect();
        Ok(Follower::resume(&options, &subscriptions, saved)?)
    }
}

/// Where the spool of the store in `store_dir` is.
pub fn spool_dir(store_dir: &Path) -> PathBuf {
    store_dir.join("spool")
}
