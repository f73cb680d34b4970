//! What `top`, `uniq` and the topN mode share: counting files once and ranking the result.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jiff::ZonedDateTime;

use super::context::Context;
use super::progress::Progress;
use super::report::check_rejects;
use crate::count::{Counted, OneOff, Places, Reread, Scratch};
use crate::key::KeySpec;
use crate::query::{self, Counts, MOST_LOCATED_ROWS, QueryError, Ranking};
use crate::source::is_stdin;
use crate::store::Window;

/// No file means standard input. As in `ingest`, a name that does not exist may be a glob.
pub fn inputs(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let mut inputs = Vec::new();
    for path in paths {
        let pattern = path.to_str().filter(|_| path.symlink_metadata().is_err());
        let matches = pattern.and_then(|pattern| glob::glob_with(pattern, options).ok());
        let mut matches = matches
            .into_iter()
            .flatten()
            .collect::<Result<Vec<_>, _>>()?;
        matches.retain(|found| !found.is_dir());
        inputs.extend(if matches.is_empty() {
            vec![path]
        } else {
            matches
        });
    }
    if inputs.is_empty() {
        inputs.push("-".into());
    }
    Ok(inputs)
}

/// Offsets into the input keep the scratch store small, where few keys are to be fetched.
pub fn places_for(limit: usize) -> Places {
    if limit <= MOST_LOCATED_ROWS {
        Places::Input
    } else {
        Places::Text
    }
}

pub fn count(
    context: &Context,
    paths: &[PathBuf],
    spec: &Arc<KeySpec>,
    window: Option<Window>,
    places: Places,
) -> Result<Counted> {
    let now = ZonedDateTime::now();
    let keys = KeySpec::memory_of([&**spec].into_iter());
    let one_off = OneOff {
        paths,
        spec: Arc::clone(spec),
        window,
        budget: context
            .space
            .budget
            .beside_patterns(keys.shared, keys.per_thread),
        tmp_dir: &context.space.tmp_dir,
        zone: now.time_zone().clone(),
        now: now.timestamp().as_second(),
    };
    let size = |path: &PathBuf| {
        path.metadata()
            .ok()
            .filter(|file| file.is_file() && !is_stdin(path))
            .map(|file| file.len())
    };
    let (progress, total) = (Progress::new(), paths.iter().map(size).sum());
    context.in_scratch(|| {
        Ok(Counted::count(&one_off, places, &|bytes| {
            progress.set(bytes, total)
        })?)
    })
}

/// Reports rejected lines, and fails where they leave no answer to trust.
pub fn check(counted: &Counted) -> Result<()> {
    if let Some(first) = counted
        .findings
        .first_rejects
        .values()
        .find(|first| first.spoils_later_lines)
    {
        anyhow::bail!("{first}");
    }
    check_rejects(&counted.findings, Scratch::MAIN, "")
}

pub fn rank(
    context: &Context,
    counted: &Counted,
    counts: &Counts,
    limit: usize,
) -> Result<Ranking> {
    Ok(match &counted.reread {
        Some(input) => counts.top_of_input(limit, input, &context.space)?,
        None => counts.top(limit, None, &context.space)?,
    })
}

impl query::Input for Reread {
    fn keys_at(
        &self,
        offsets: impl Iterator<Item = u64>,
        visit: impl FnMut(u64, Option<&[u8]>) -> query::Result<()>,
    ) -> query::Result<()> {
        Reread::keys_at(self, offsets, visit).map_err(|error| QueryError::Input(error.into()))?
    }

    fn name_at(&self, offset: u64) -> String {
        Reread::name_at(self, offset)
    }
}
