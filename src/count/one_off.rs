//! Counts files and streams once, into a scratch store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::feeder::Feeder;
use super::reducer::Reducer;
use super::{Findings, Replay, Reread, Result, Scratch, limits};
use crate::budget::Budget;
use crate::key::KeySpec;
use crate::source::{self, Opened, is_stdin, name_of};
use crate::store::Window;

/// What a record's offset points at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Places {
    /// The key's line in the input where all of that can be read again, and otherwise `Text`.
    Input,
    /// The key's text in the scratch store.
    Text,
    /// The key's first line, numbered as [`Replay`] numbers them.
    Lines,
    /// Nothing, since no key will be fetched.
    Nowhere,
}

pub struct OneOff<'a> {
    /// `-` is standard input.
    pub paths: &'a [PathBuf],
    pub spec: Arc<KeySpec>,
    /// Lines from other times are filtered.
    pub window: Option<Window>,
    pub budget: Budget,
    pub tmp_dir: &'a Path,
    pub zone: TimeZone,
    pub now: i64,
}

pub struct Counted {
    pub scratch: Scratch,
    pub findings: Findings,
    /// Present where offsets point into the input.
    pub reread: Option<Reread>,
    /// Empty unless [`Places::Lines`] was asked for.
    pub replay: Replay,
}

impl OneOff<'_> {
    /// `progress` is told how many bytes of the input, as it lies on disk, have been read.
    pub fn count(&self, places: Places, progress: &dyn Fn(u64)) -> Result<Counted> {
        let places = if self.all_are_plain()? || places != Places::Input {
            places
        } else {
            Places::Text
        };
        let mut scratch = Scratch::new(self.tmp_dir, self.spec.has_sum(), places == Places::Text)?;
        let mut feeder = Feeder::new(self, places);
        let jobs = std::iter::from_fn(|| feeder.next_job(progress).transpose());
        let reducer = Reducer {
            zone: self.zone.clone(),
            max_line: self.budget.max_line,
            keeps_rejects: false,
        };
        let parts = scratch.fill(&self.budget, jobs, |counter, jobs| {
            reducer.reduce(counter, jobs)
        })?;
        let mut findings: Findings = parts.into_iter().collect();
        for (id, path) in self.paths.iter().enumerate() {
            findings.sources.entry(id as u64).or_default().name = name_of(path);
        }
        let reread = Reread::new(feeder.stretches, self);
        for first in findings
            .first_rejects
            .values_mut()
            .filter(|first| first.line.is_none())
        {
            first.line = reread.line_number(first.source, first.offset);
        }
        Ok(Counted {
            scratch,
            findings,
            reread: (places == Places::Input).then_some(reread),
            replay: feeder.replay,
        })
    }

    /// Also finds a missing file before any time is spent. Pipes can be opened only once.
    fn all_are_plain(&self) -> Result<bool> {
        let mut all = true;
        for path in self.paths {
            let is_pipe =
                is_stdin(path) || path.metadata().is_ok_and(|metadata| !metadata.is_file());
            all &=
                !is_pipe && matches!(source::open(path, limits(&self.budget))?, Opened::Plain(_));
        }
        Ok(all)
    }
}
