//! Which readers want which files, and what is special about the first time they ask.
//!
//! A first start decides what to skip: archives that no pattern names, and with `--from end`
//! everything. Nothing is delivered or stored until that is decided, so a crash cannot halve it.

use std::collections::HashSet;

use super::cursors::SKIP_ALL;
use super::ledger::Key;
use super::path::SharedPath;
use super::pattern::{Interest, Pattern};
use super::scan::Sighting;
use super::{Follower, GenerationId, ReaderId};
use crate::source::splitter::Position;

impl Follower {
    /// The patterns of this run that lead to a family.
    pub(super) fn interests(
        &self,
        key: &SharedPath,
    ) -> impl Iterator<Item = (&Interest, &Pattern)> {
        let interests = self.ledger.family(key).interests.iter();
        interests.filter_map(|interest| Some((interest, self.patterns.get(&interest.pattern)?)))
    }

    /// Those of them that can lead to this file.
    fn interests_in(
        &self,
        key: &SharedPath,
        file: &Sighting,
    ) -> impl Iterator<Item = (&Interest, &Pattern)> {
        self.interests(key)
            .filter(|(interest, _)| !interest.elsewhere || file.path.directory() != key.directory())
    }

    /// Whether some reader is meeting this family through a pattern that is new to it.
    pub(super) fn is_introducing(&self, key: &SharedPath) -> bool {
        self.is_starting
            && self
                .interests(key)
                .any(|(_, pattern)| !pattern.newcomers.is_empty())
    }

    /// Whether the family's archives were there before anyone asked for them.
    pub(super) fn skips_archives(&self, key: &SharedPath) -> bool {
        let family = self.ledger.family(key);
        let mut following = self
            .interests(key)
            .filter(|(interest, _)| interest.follows)
            .peekable();
        if !self.is_starting || family.followed {
            false
        } else if following.peek().is_some() {
            following.all(|(_, pattern)| pattern.is_new)
        } else {
            !family.run.known && self.interests(key).all(|(_, pattern)| pattern.is_new)
        }
    }

    pub(super) fn is_named(&self, key: &SharedPath, file: &Sighting) -> bool {
        self.interests_in(key, file)
            .any(|(interest, pattern)| interest.names(pattern, file.path.name()))
    }

    /// Whether any reader has counted the file, or is going to.
    pub(super) fn is_counted(&self, key: &SharedPath, file: &Sighting) -> bool {
        let generation = file.generation.map(|id| self.ledger.generation(id));
        let skipped = generation.is_some_and(|generation| generation.skipped)
            || !file.at_live_name && self.skips_archives(key);
        generation.is_some_and(|generation| !generation.cursors.all().is_empty())
            || self.is_named(key, file)
            || !skipped
                && self
                    .interests_in(key, file)
                    .any(|(interest, pattern)| interest.covers(pattern, &file.lineage))
    }

    pub(super) fn assign_readers(&mut self, key: &SharedPath, sightings: &[Sighting]) {
        let skips_archives = self.skips_archives(key);
        for sighting in sightings {
            let Some(id) = sighting.generation else {
                continue;
            };
            if skips_archives && !sighting.at_live_name {
                self.ledger.edit(id).skipped = true;
            }
            for (reader, from_end) in self.readers_of(key, id, sighting) {
                self.add_reader(id, reader, from_end);
            }
        }
        if !self.ledger.family(key).followed
            && self.interests(key).any(|(interest, _)| interest.follows)
        {
            self.ledger.edit_family(key).followed = true;
        }
    }

    /// Those who want a generation, each with whether it would start at the end.
    fn readers_of(
        &self,
        key: &SharedPath,
        id: GenerationId,
        file: &Sighting,
    ) -> Vec<(ReaderId, bool)> {
        let generation = self.ledger.generation(id);
        let mut readers = Vec::new();
        for (interest, pattern) in self.interests_in(key, file) {
            if !interest.covers(pattern, &file.lineage) {
                continue;
            }
            let is_wanted = !generation.skipped || interest.names(pattern, file.path.name());
            let wanting = pattern
                .readers
                .iter()
                .filter(|&&reader| is_wanted || generation.cursors.has(reader));
            readers.extend(wanting.map(|&reader| {
                (
                    reader,
                    self.options.from_end && pattern.newcomers.contains(&reader),
                )
            }));
        }
        // A pattern that the reader already had outweighs a new one.
        readers.sort_unstable();
        readers.dedup_by_key(|(reader, _)| *reader);
        readers
    }

    fn add_reader(&mut self, id: GenerationId, reader: ReaderId, from_end: bool) {
        if !self.ledger.generation(id).cursors.has(reader) {
            let generation = self.ledger.edit(id);
            let skip_to = match (from_end, generation.compressed) {
                (false, _) => 0,
                (true, false) => generation.stamp.size,
                (true, true) => SKIP_ALL,
            };
            generation.cursors.add(reader, Position::default(), skip_to);
        }
        if self.ledger.generation_mut(id).cursors.activate(reader) {
            self.enqueue(id);
        }
    }

    /// Lets reading begin, once every family that a new pattern leads to has been sorted out.
    pub(super) fn finish_starting(&mut self) {
        if !self.is_starting || self.unsettled.iter().any(|key| self.is_introducing(key)) {
            return;
        }
        self.is_starting = false;
        for (text, pattern) in &mut self.patterns {
            if !pattern.newcomers.is_empty() {
                let met = self.ledger.patterns.entry(text.clone()).or_default();
                met.extend(std::mem::take(&mut pattern.newcomers));
                self.ledger.touch(Key::Pattern(text.clone()));
            }
        }
        self.forget_stale_patterns();
    }

    /// `ingest access.log*` names a new dated file every day; those that are gone need no record.
    fn forget_stale_patterns(&mut self) {
        let is_stale = |text: &SharedPath| {
            !self.patterns.contains_key(text)
                && text.is_absolute()
                && self.names.lineage(text.name()).age.is_some()
                && Pattern::new(text).is_literal()
                && !text.exists()
        };
        let stale: HashSet<_> = self
            .ledger
            .patterns
            .keys()
            .filter(|text| is_stale(text))
            .cloned()
            .collect();
        let families = self.ledger.families.iter();
        let affected = families.filter(|(_, family)| {
            family
                .interests
                .iter()
                .any(|interest| stale.contains(&interest.pattern))
        });
        for key in affected.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.ledger
                .edit_family(&key)
                .interests
                .retain(|interest| !stale.contains(&interest.pattern));
        }
        for text in stale {
            self.ledger.patterns.remove(&text);
            self.ledger.touch(Key::Pattern(text));
        }
    }
}
