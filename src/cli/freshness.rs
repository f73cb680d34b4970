//! How far a store is behind its logs.

use std::path::Path;

use anyhow::{Context, Result};

use crate::count::spool_dir;
use crate::source;
use crate::store::{self, Health, Heartbeat, Snapshot, View};

/// A daemon that keeps up is never further behind than this, in seconds.
const USUAL_LAG: i64 = 5;

/// So many rejected lines with none understood among them mean that the log's format has changed.
const BLIND_AFTER: u64 = 20;

/// Why a view's silence says nothing about its log, if that is so.
pub fn blindness(store_dir: &Path, snapshot: &Snapshot, view: &View) -> Result<Option<String>> {
    let rejected = view.rejected_lately;
    if rejected >= BLIND_AFTER || rejected > 0 && view.tallies.understood() == 0 {
        return Ok(Some(format!(
            "the view `{}` rejected its last {rejected} lines: see `topnd rejects`",
            view.name
        )));
    }
    if view.tallies.read > 0 {
        return Ok(None);
    }
    let sources = source::describe(snapshot.sources()?, &spool_dir(store_dir))?.sources;
    let problem = sources
        .into_iter()
        .find_map(|source| Some((source.problem?, source.name)));
    Ok(problem.map(|(problem, name)| {
        format!(
            "the view `{}` has read no line; {name}: {problem}",
            view.name
        )
    }))
}

pub struct Freshness {
    /// `None` without a daemon.
    pub heartbeat: Option<Heartbeat>,
    now: i64,
}

impl Freshness {
    pub fn of(store_dir: &Path, now: i64) -> Result<Freshness> {
        Ok(Freshness {
            heartbeat: store::heartbeat(store_dir)?,
            now,
        })
    }

    /// The seconds since the daemon last had nothing left to read. A quiet log has no lag.
    pub fn lag(&self) -> Option<i64> {
        Some((self.now - self.heartbeat?.caught_up_at?).max(0))
    }

    /// Whether the lag is within `most`, not counting what `commitEvery` adds to it.
    fn is_within(&self, most: i64) -> bool {
        let allowed = self
            .heartbeat
            .map_or(0, |beat| most + beat.commit_every - 1);
        self.lag().is_some_and(|lag| lag <= allowed)
    }

    /// The lag, or why the counts cannot be taken for current.
    pub fn lag_within(&self, most: i64) -> Result<i64> {
        anyhow::ensure!(
            self.heartbeat.is_some(),
            "stale data: no daemon is running on the store"
        );
        self.lag()
            .filter(|_| self.is_within(most))
            .with_context(|| format!("stale data: {}", self.delay()))
    }

    /// Says so if a daemon is running and is behind.
    pub fn warning(&self) -> Option<String> {
        let is_well = self.heartbeat?.health == Health::Running;
        (!is_well || !self.is_within(USUAL_LAG)).then(|| self.delay())
    }

    fn delay(&self) -> String {
        let unwell = self
            .heartbeat
            .map(|heartbeat| heartbeat.health)
            .filter(|&health| health != Health::Running);
        let state = unwell.map_or(String::new(), |health| format!(" ({health})"));
        match self.lag() {
            None => format!("the daemon is behind: it has not caught up since it started{state}"),
            Some(lag) => format!("the daemon is {lag} s behind{state}"),
        }
    }
}
