//! Compares one family's files with its records.
//!
//! The handle says which file it is, and the name says whether it is live. A file that neither
//! explains is left to `link`.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::handle::{Nanos, Stat, age};
use super::mark::Mark;
use super::names::{Age, Lineage};
use super::notice::{Severity, Subject};
use super::path::SharedPath;
use super::record::{Generation, Presence};
use super::survey::Round;
use super::text::{Text, is_compressed};
use super::{Follower, GenerationId};

/// The coarsest file system clock. Within it, a rewrite may leave the stamp as it was.
const CLOCK_STEP: Duration = Duration::from_secs(2);

/// A file of the family, as it is now.
#[derive(Clone)]
pub(super) struct Sighting {
    pub path: SharedPath,
    pub lineage: Arc<Lineage>,
    pub stat: Stat,
    pub at_live_name: bool,
    pub generation: Option<GenerationId>,
}

impl Follower {
    pub(super) fn scan(&mut self, round: &mut Round, key: &SharedPath) {
        if !self.ledger.families.contains_key(key) {
            return;
        }
        // Conclusions about orphans must not rest on a listing from earlier in the round.
        if self.is_ready_to_link(key) {
            round.listings.forget_if_changed(key.directory());
        }
        let (mut sightings, renamed) = match self.look(round, key) {
            Ok(found) => found,
            // Without a full picture, nothing may be concluded to be gone.
            Err((path, error)) => {
                let blocks = path == *key;
                self.ledger
                    .report(Severity::Error, Subject::File(path), error, blocks);
                self.unsettled.remove(key);
                return;
            }
        };
        round.files_seen += sightings.len().max(1) as u32;
        for sighting in &mut sightings {
            sighting.generation = self.recognise(key, sighting);
        }
        let seen: HashSet<_> = sightings
            .iter()
            .filter_map(|file| file.generation)
            .collect();
        let members = self.ledger.members(key);
        let gone = members.filter(|(id, generation)| {
            generation.presence == Presence::Present && !seen.contains(id)
        });
        for id in gone.map(|(id, _)| id).collect::<Vec<_>>() {
            self.vanish(id);
        }
        self.note_rotation(key, &sightings);

        let is_linked = self.link(round.number, key, &mut sightings, renamed);
        // Until then it is not known which files a first start must skip.
        if is_linked || !self.is_introducing(key) {
            self.assign_readers(key, &sightings);
        }
        self.drop_if_empty(key);
    }

    /// The family's files, live one first, and when any was last renamed at the latest.
    fn look(
        &mut self,
        round: &mut Round,
        key: &SharedPath,
    ) -> Result<(Vec<Sighting>, Nanos), (SharedPath, io::Error)> {
        let listing = self.listing(round, key.directory());
        let mut renamed = listing.modified;
        let mut paths = vec![key.clone()];
        let rotated = listing.rotated(key.name()).iter();
        paths.extend(rotated.map(|(_, name)| SharedPath::new(key.with_file_name(name))));
        let mut is_listed = listing.error.is_none();
        for directory in self.names.directories.clone() {
            let directory = round
                .listings
                .real_directory(&key.directory().join(directory));
            let other = self.listing(round, &directory);
            let rotated = other.rotated(key.name()).iter();
            paths.extend(rotated.map(|(_, name)| SharedPath::new(directory.join(name))));
            renamed = renamed.max(other.modified);
            is_listed &= other.error.is_none();
        }
        if !is_listed {
            let family = self.ledger.family(key);
            let named = family
                .interests
                .iter()
                .map(|interest| interest.target.as_ref().unwrap_or(&interest.pattern));
            paths.extend(named.map(|path| SharedPath::new(key.with_file_name(path.name()))));
            paths.extend(
                self.ledger
                    .members(key)
                    .map(|(_, generation)| generation.path.clone()),
            );
        }

        let mut sightings: Vec<Sighting> = Vec::new();
        let mut inodes = HashSet::new();
        for path in paths {
            let stat = Stat::at(&path).map_err(|error| (path.clone(), error))?;
            // A rotation between two of these calls shows one file under two names.
            let Some(stat) = stat.filter(|stat| inodes.insert((stat.device, stat.handle.inode)))
            else {
                continue;
            };
            if path == *key && !self.ledger.family(key).undated {
                self.ledger.edit_family(key).undated = true;
            }
            sightings.push(Sighting {
                lineage: Arc::new(self.names.lineage(path.name())),
                at_live_name: path == *key,
                path,
                stat,
                generation: None,
            });
        }
        if !self.ledger.family(key).undated
            && let Some(newest) = listing.newest_dated(key.name())
            && let Some(sighting) = sightings
                .iter_mut()
                .find(|sighting| sighting.path.name() == newest)
        {
            sighting.at_live_name = matches!(sighting.lineage.age, Some(Age::Dated(_)));
        }
        Ok((sightings, renamed))
    }

    /// The generation in a file, if its handle is known or its name is live.
    fn recognise(&mut self, key: &SharedPath, sighting: &Sighting) -> Option<GenerationId> {
        let mut known: Vec<_> = self.ledger.with_handle(sighting.stat.handle).collect();
        known.sort_by_key(|&id| self.ledger.generation(id).family != *key);
        for id in known {
            let generation = self.ledger.generation(id);
            if generation.family != *key {
                let original = Stat::at(&generation.path).ok().flatten();
                match original.filter(|original| original.handle.is(&sighting.stat.handle)) {
                    // A snapshot of a file system repeats its handles.
                    Some(original) if original.device != sighting.stat.device => continue,
                    // A hard link, which the other family's scans look after.
                    Some(_) if self.interests(&generation.family).next().is_some() => {
                        return Some(id);
                    }
                    _ => self.ledger.set_family(id, key),
                }
            }
            if self.refresh(id, sighting) {
                return Some(id);
            }
            self.detach(id);
        }
        sighting
            .at_live_name
            .then(|| self.start_live(key, sighting))
            .flatten()
    }

    /// Brings a record up to date. Returns false if its file has other content now.
    fn refresh(&mut self, id: GenerationId, sighting: &Sighting) -> bool {
        let stat = &sighting.stat;
        let generation = self.ledger.generation(id);
        let retired = self.ledger.family(&generation.family).run.retired;
        let live = sighting.at_live_name && !retired && !generation.compressed;
        let has_moved = generation.path != sighting.path
            || generation.presence != Presence::Present
            || generation.live != live;
        let was_written = generation.stamp != stat.stamp;
        if !has_moved && !was_written && generation.run.trusted {
            return true;
        }
        if has_moved {
            let generation = self.ledger.edit(id);
            generation.path = sighting.path.clone();
            generation.presence = Presence::Present;
            generation.live = live;
            generation.was_live |= live;
            generation.complete &= generation.compressed;
        }

        let generation = self.ledger.generation(id);
        let is_intact = if generation.compressed {
            Some(!was_written)
        } else {
            let file = self.descriptors.get(id, generation).ok();
            file.and_then(|file| generation.mark.resume(&file).ok())
                .map(|tracker| tracker.is_some())
        };
        // If the file cannot be read, its turn will say why.
        if is_intact == Some(false) {
            return false;
        }
        if was_written {
            self.ledger.edit(id).restamp(stat.stamp);
        }
        // Renaming changes only the change time, but `ingest` must not wait on a file that is old.
        let last_event = if self.options.once {
            stat.stamp.modified
        } else {
            stat.changed
        };
        let generation = self.ledger.generation_mut(id);
        let run = &mut generation.run;
        run.trusted =
            generation.compressed || is_intact.is_some() && age(stat.stamp.modified) > CLOCK_STEP;
        if !std::mem::replace(&mut run.seen, true) {
            run.disturbed = Instant::now().checked_sub(age(last_event));
        } else if has_moved || was_written {
            run.disturbed = Some(Instant::now());
        }
        self.enqueue(id);
        true
    }

    /// Starts a generation for an unknown file at a live name, unless it may be an archive.
    fn start_live(&mut self, key: &SharedPath, sighting: &Sighting) -> Option<GenerationId> {
        let file = sighting.stat.handle.open(&sighting.path).ok().map(Arc::new);
        if file.as_ref().is_some_and(|file| is_compressed(file)) {
            return None;
        }
        let text = file.and_then(|file| Text::open(&file).ok());
        if text
            .as_ref()
            .is_some_and(|text| self.may_be_unpacked(key, sighting, text))
        {
            return None;
        }
        let mark = text.map_or_else(|| Mark::of(&[]), |text| text.first_mark());
        let id = self
            .ledger
            .insert(Generation::new(key, &sighting.path, &sighting.stat, mark));
        self.confirm(id, sighting)
    }

    /// Finishes giving a file to a record, unless it has been rewritten meanwhile.
    pub(super) fn confirm(
        &mut self,
        id: GenerationId,
        sighting: &Sighting,
    ) -> Option<GenerationId> {
        if self.refresh(id, sighting) {
            return Some(id);
        }
        self.detach(id);
        None
    }

    /// The generation's file is no longer in its family.
    fn vanish(&mut self, id: GenerationId) {
        let generation = self.ledger.edit(id);
        if self.descriptors.hold(id) {
            generation.presence = Presence::Draining;
            generation.run.disturbed = Some(Instant::now());
            // With nothing to know it by, its archive would pass for a missed generation.
            if generation.mark.length == 0
                && let Ok(text) = self
                    .descriptors
                    .get(id, generation)
                    .and_then(|file| Text::open(&file))
            {
                generation.mark = text.first_mark();
            }
            self.enqueue(id);
        } else {
            self.orphan(id);
        }
    }

    /// The generation's file now holds something else.
    pub(super) fn detach(&mut self, id: GenerationId) {
        self.ledger.set_handle(id, None);
        self.orphan(id);
    }

    pub(super) fn orphan(&mut self, id: GenerationId) {
        self.release(id);
        let generation = self.ledger.edit(id);
        generation.presence = Presence::Orphan;
        generation.run.pass = None;
        self.changed_families.insert(generation.family.clone());
    }

    fn note_rotation(&mut self, key: &SharedPath, sightings: &[Sighting]) {
        let family = self.ledger.family(key);
        let live = sightings.iter().find(|sighting| sighting.at_live_name);
        let live = live
            .and_then(|sighting| sighting.generation)
            .filter(|_| !family.run.retired);
        // Between the rename and the creation of a new file, the rotation is not over.
        if live == family.last_live
            || live.is_none() && (!family.run.retired || sightings.is_empty())
        {
            return;
        }
        if std::mem::replace(&mut self.ledger.edit_family(key).last_live, live).is_some() {
            self.ledger.count_rotation(key);
            self.ledger.notify(Severity::Info, key, "rotated");
        }
    }

    fn drop_if_empty(&mut self, key: &SharedPath) {
        let family = self.ledger.family(key);
        if family.run.generations.is_empty() && family.run.linking.is_none() {
            self.ledger.edit_family(key);
            self.ledger.families.remove(key);
        }
    }
}
