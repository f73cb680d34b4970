//! What `topnd status` shows, from the stored records and the disk.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::handle::{Likeness, Stat};
use super::interface::{GenerationId, Rows};
use super::ledger::{Gap, Generation, Ledger, Presence, ProblemSubject};
use super::path::SharedPath;
use crate::source::error::SourceError;
use crate::source::spool::{Spool, source_name};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourcesStatus {
    pub sources: Vec<SourceStatus>,
    /// The newest hundred, oldest first.
    pub gaps: Vec<Gap>,
    pub gap_count: u64,
    pub rotations: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    /// `None` for a source that could not be read at all.
    pub generation: Option<GenerationId>,
    pub name: String,
    pub state: SourceState,
    /// Of the reader that is furthest behind, in decompressed bytes.
    pub offset: u64,
    pub lag_bytes: Option<u64>,
    /// Of the family that the file belongs to.
    pub rotations: u64,
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SourceState {
    Live,
    Rotated,
    Skipped,
    /// Deleted or truncated, and not yet found in an archive.
    Gone,
    Spool,
    Unavailable,
}

impl fmt::Display for SourceState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

pub fn describe(saved: Rows, spool_dir: &Path) -> Result<SourcesStatus, SourceError> {
    let ledger = Ledger::load(saved)?;
    let mut problems = ledger.problems.clone();
    let mut sources = Vec::new();
    for (&id, generation) in ledger.generations.iter() {
        let offset = generation.counted_to();
        let state = match generation.presence {
            Presence::Lost { .. } => continue,
            Presence::Draining | Presence::Orphan if !generation.is_original() => continue,
            Presence::Draining | Presence::Orphan => SourceState::Gone,
            Presence::Present if offset.is_none() => SourceState::Skipped,
            Presence::Present if generation.live => SourceState::Live,
            Presence::Present => SourceState::Rotated,
        };
        let problem = (state != SourceState::Gone)
            .then(|| problems.remove(&ProblemSubject::File(generation.path.clone())));
        sources.push(SourceStatus {
            generation: Some(id),
            name: generation.path.to_string(),
            state,
            offset: offset.unwrap_or(0),
            lag_bytes: offset.and_then(|offset| lag(generation, offset)),
            rotations: ledger.families[&generation.family].rotations,
            problem: problem.flatten().map(|problem| problem.description),
        });
    }
    for (name, record) in ledger.spools.iter() {
        let source = SharedPath::new(source_name(name));
        let offset = record.passed();
        let end = Spool::new(spool_dir, name)?.end().ok();
        sources.push(SourceStatus {
            generation: Some(record.generation),
            name: source.to_string(),
            state: SourceState::Spool,
            offset,
            lag_bytes: end.and_then(|end| end.checked_sub(offset)),
            rotations: 0,
            problem: problems
                .remove(&ProblemSubject::Spool(source))
                .map(|problem| problem.description),
        });
    }
    sources.extend(problems.into_iter().map(|(subject, problem)| SourceStatus {
        generation: None,
        name: subject.path().to_string(),
        state: SourceState::Unavailable,
        offset: 0,
        lag_bytes: None,
        rotations: 0,
        problem: Some(problem.description),
    }));
    sources
        .sort_by(|left, right| (&left.name, left.generation).cmp(&(&right.name, right.generation)));
    Ok(SourcesStatus {
        sources,
        gaps: ledger.gaps.values().map(|gap| Gap::clone(gap)).collect(),
        gap_count: ledger.totals().gaps,
        rotations: ledger.totals().rotations,
    })
}

/// Unknown if the file has moved or shrunk since the last commit, or is a partly read archive.
fn lag(generation: &Generation, offset: u64) -> Option<u64> {
    if generation.compressed {
        return Some(generation.length()?.saturating_sub(offset));
    }
    let stat = Stat::at(&generation.path).ok()??;
    let is_same = generation.likeness(&stat) != Likeness::Different
        && stat.stamp.size >= generation.mark.length;
    is_same.then(|| stat.stamp.size.saturating_sub(offset))
}
