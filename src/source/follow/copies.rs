//! Recognises an archive that has been unpacked or recompressed while the original is kept.
//!
//! Such a copy gets no record, so that it can still claim the original's when that is deleted.

use std::collections::HashSet;

use super::examine::{Candidate, Findings};
use super::names::without_compression;
use super::notice::Severity;
use super::path::SharedPath;
use super::record::{Generation, Presence};
use super::scan::Sighting;
use super::text::Text;
use super::{Follower, GenerationId};

impl Follower {
    /// The archives that have the file's name, but for the compression.
    fn namesakes(
        &self,
        key: &SharedPath,
        file: &Sighting,
    ) -> impl Iterator<Item = (GenerationId, &Generation)> {
        let stem = without_compression(file.path.name());
        self.ledger.members(key).filter(move |(_, archive)| {
            archive.compressed
                && archive.mark.length > 0
                && archive.path != file.path
                && without_compression(archive.path.name()) == stem
        })
    }

    /// The archives that these files have to be compared with, besides the orphans.
    pub(super) fn kept_namesakes(
        &self,
        key: &SharedPath,
        candidates: &[Candidate],
    ) -> HashSet<GenerationId> {
        candidates
            .iter()
            .flat_map(|candidate| self.namesakes(key, &candidate.file))
            .filter(|(_, archive)| archive.presence == Presence::Present)
            .map(|(id, _)| id)
            .collect()
    }

    /// Whether a file at a live name has to be examined like one at a rotated name.
    pub(super) fn may_be_unpacked(&self, key: &SharedPath, file: &Sighting, text: &Text) -> bool {
        self.namesakes(key, file).any(|(_, archive)| {
            archive.mark.starts_like(text.head())
                || archive.is_readable()
                    && (text.head().is_empty() || archive.mark.goes_beyond(&text.first_mark()))
        })
    }

    /// Whether a file needs no examination: it is a known copy, or `X.gz` while `X` exists.
    pub(super) fn is_left_out(
        &mut self,
        key: &SharedPath,
        file: &Sighting,
        made_from: Option<&Sighting>,
        sightings: &[Sighting],
    ) -> bool {
        if let Some(id) = self.known_original(key, file) {
            return self.yields_to(key, file, id, sightings);
        }
        // A copy that stays behind must not hide the next archive to take that name.
        made_from.is_some_and(|original| {
            self.known_original(key, original).is_none() && self.leaves_out(key, file, original)
        })
    }

    /// The generation that a file was found to be a copy of, whatever both are called by now.
    fn known_original(&self, key: &SharedPath, file: &Sighting) -> Option<GenerationId> {
        self.ledger
            .members(key)
            .find(|(_, archive)| archive.presence == Presence::Present && archive.has_copy(file))
            .map(|(id, _)| id)
    }

    /// Whether an examined file repeats an archive of its name, and is left out for that.
    /// `is_new` tells which archives got their records too late to be part of the examination.
    pub(super) fn repeats_namesake(
        &mut self,
        key: &SharedPath,
        (file, findings): (&Sighting, &Findings),
        sightings: &[Sighting],
        is_new: impl Fn(GenerationId) -> bool,
    ) -> bool {
        let found = &findings.mark;
        let length = if findings.compressed {
            found.length
        } else {
            file.stat.stamp.size
        };
        let original = self.namesakes(key, file).find_map(|(id, archive)| {
            let mark = &archive.mark;
            let is_whole = findings.continues.contains(&id)
                || is_new(id) && (mark.matches(found) || found.goes_beyond(mark));
            let is_part =
                length == 0 || (findings.complete || is_new(id)) && mark.goes_beyond(found);
            let has_more = archive.complete && length > mark.length;
            (archive.presence == Presence::Present && (is_whole || is_part) && !has_more)
                .then_some((id, is_whole))
        });
        let Some((id, is_whole)) = original else {
            return false;
        };
        if is_whole {
            let copies = &mut self.ledger.edit(id).copies;
            copies.retain(|(handle, _)| {
                !handle.is(&file.stat.handle)
                    && sightings.iter().any(|seen| seen.stat.handle.is(handle))
            });
            copies.push((file.stat.handle, file.stat.stamp));
        }
        length == 0 || self.yields_to(key, file, id, sightings)
    }

    /// Whether a copy is left out in favour of the generation `id`.
    fn yields_to(
        &mut self,
        key: &SharedPath,
        copy: &Sighting,
        id: GenerationId,
        sightings: &[Sighting],
    ) -> bool {
        let path = &self.ledger.generation(id).path;
        let original = sightings.iter().find(|other| other.path == *path);
        original.is_none_or(|original| self.leaves_out(key, copy, original))
    }

    /// A copy is left out, unless it is asked for instead of its original.
    fn leaves_out(&mut self, key: &SharedPath, copy: &Sighting, original: &Sighting) -> bool {
        let is_named = self.is_named(key, copy);
        if is_named && !self.is_counted(key, original) {
            return false;
        }
        if is_named && self.options.once {
            let text = format!("left out as a copy while {} exists", original.path);
            self.ledger.notify(Severity::Warning, &copy.path, text);
        }
        true
    }
}
