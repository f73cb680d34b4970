//! Decides when a family's unknown files and orphans can be matched up.
//!
//! Rotators write copies and archives under their final names, so the family must settle first.
//! Examining takes many calls, and its findings are used only if a later scan finds the same files
//! and the same orphans: a truncation in between would make a copy look like a missed generation.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use super::Follower;
use super::examine::{Candidate, Examination, Examined};
use super::handle::{Nanos, age};
use super::names::Age;
use super::path::SharedPath;
use super::record::Presence;
use super::scan::Sighting;

/// How soon an archive that could not be read is tried again although nothing has changed.
const RETRY: Duration = Duration::from_secs(60);

pub(super) enum Linking {
    Settling {
        state: State,
        since: Instant,
        began: Instant,
    },
    Examining {
        state: State,
    },
    Examined {
        state: State,
        after_round: u64,
        files: Vec<Examined>,
    },
    /// Some files were left unknown, and are looked at again when anything changes.
    Postponed {
        state: State,
        retry: Option<Instant>,
    },
}

/// A digest of everything that linking depends on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct State {
    /// Which files and orphans there are.
    shape: u64,
    /// The sizes and times of the unknown files.
    stamps: u64,
}

impl Follower {
    /// Gives records to the unknown files in `sightings`. Returns false while that has to wait.
    pub(super) fn link(
        &mut self,
        round: u64,
        key: &SharedPath,
        sightings: &mut [Sighting],
        renamed: Nanos,
    ) -> bool {
        let previous = self
            .ledger
            .family_mut(key)
            .run
            .linking
            .take()
            .map(|linking| *linking);
        let has_orphans = self.has_member(key, Presence::Orphan);
        let is_examining = matches!(previous, Some(Linking::Examining { .. }));
        if !is_examining && !has_orphans && sightings.iter().all(|file| file.generation.is_some()) {
            self.unsettled.remove(key);
            return true;
        }
        let now = Instant::now();
        let current = self.state(key, sightings);
        let next = match previous {
            Some(linking @ Linking::Examining { .. }) => linking,
            Some(linking @ Linking::Examined { after_round, .. }) if round <= after_round => {
                linking
            }
            Some(Linking::Examined { state, files, .. }) if state.shape == current.shape => {
                self.apply(key, files, sightings, state == current)
            }
            Some(linking @ Linking::Postponed { state, retry })
                if state == current && retry.is_none_or(|retry| now < retry) =>
            {
                linking
            }
            previous => {
                let (since, began) = match previous {
                    Some(Linking::Settling {
                        state,
                        since,
                        began,
                    }) => (if state == current { since } else { now }, began),
                    _ => (now, now),
                };
                if self.has_settled(key, sightings, has_orphans.then_some(renamed), since, began) {
                    self.examine(key, sightings);
                    Linking::Examining { state: current }
                } else {
                    Linking::Settling {
                        state: current,
                        since,
                        began,
                    }
                }
            }
        };
        let is_done = matches!(next, Linking::Postponed { .. });
        if is_done {
            self.unsettled.remove(key);
        } else {
            self.unsettled.insert(key.clone());
        }
        self.ledger.family_mut(key).run.linking = Some(Box::new(next));
        is_done
    }

    fn apply(
        &mut self,
        key: &SharedPath,
        files: Vec<Examined>,
        sightings: &mut [Sighting],
        is_unchanged: bool,
    ) -> Linking {
        let has_failures = self.claim(key, files, sightings);
        let now = Instant::now();
        let state = self.state(key, sightings);
        // What was found about a file that has grown since may no longer be the reason to leave it.
        let retry = if is_unchanged {
            has_failures.then_some(now + RETRY)
        } else {
            Some(now)
        };
        Linking::Postponed { state, retry }
    }

    pub(super) fn is_ready_to_link(&self, key: &SharedPath) -> bool {
        let linking = self.ledger.family(key).run.linking.as_deref();
        matches!(linking, Some(Linking::Examined { .. }))
    }

    fn has_member(&self, key: &SharedPath, presence: Presence) -> bool {
        self.ledger
            .members(key)
            .any(|(_, generation)| generation.presence == presence)
    }

    fn state(&self, key: &SharedPath, sightings: &[Sighting]) -> State {
        let (mut shape, mut stamps) = (DefaultHasher::new(), DefaultHasher::new());
        let mut files: Vec<_> = sightings.iter().collect();
        files.sort_by_key(|file| file.path.as_os_str());
        for file in files {
            (&file.path, file.stat.handle, file.generation).hash(&mut shape);
            file.generation
                .is_none()
                .then_some(file.stat)
                .hash(&mut stamps);
        }
        for (id, generation) in self.ledger.members(key) {
            (id, generation.presence).hash(&mut shape);
        }
        State {
            shape: shape.finish(),
            stamps: stamps.finish(),
        }
    }

    fn has_settled(
        &self,
        key: &SharedPath,
        sightings: &[Sighting],
        renamed: Option<Nanos>,
        since: Instant,
        began: Instant,
    ) -> bool {
        // A writer that never lets go of a rotated file must not hold up the others for ever.
        if self.is_introducing(key) || began.elapsed() >= self.timing.patience {
            return true;
        }
        let unknown = sightings.iter().filter(|file| file.generation.is_none());
        let last_change = unknown
            .map(|file| file.stat.stamp.modified)
            .chain(renamed)
            .max();
        !self.has_member(key, Presence::Draining)
            && (since.elapsed() >= self.timing.settle
                || last_change.is_none_or(|time| age(time) >= self.timing.settle))
    }

    fn examine(&mut self, key: &SharedPath, sightings: &[Sighting]) {
        let by_path: HashMap<_, _> = sightings.iter().map(|file| (&*file.path, file)).collect();
        let mut candidates = Vec::new();
        for file in sightings.iter().filter(|file| file.generation.is_none()) {
            let made_from = file
                .lineage
                .made_from
                .as_ref()
                .and_then(|name| by_path.get(&*file.path.with_file_name(name)));
            if !self.is_left_out(key, file, made_from.copied(), sightings) {
                let originals = self.originals(key, file, sightings);
                let file = file.clone();
                candidates.push(Candidate { file, originals });
            }
        }
        let order = |file: &Sighting| (file.lineage.age.clone(), file.stat.stamp.modified);
        candidates.sort_by_cached_key(|candidate| order(&candidate.file));
        let orphans = self.claimants(key).into_iter();
        let orphans = orphans
            .chain(self.kept_namesakes(key, &candidates))
            .map(|id| (id, self.ledger.generation(id).mark.clone()))
            .collect();
        self.examinations
            .push_back(Examination::new(key.clone(), orphans, candidates));
    }

    /// The files that a rotator may be copying to `file` just now.
    fn originals(
        &self,
        key: &SharedPath,
        file: &Sighting,
        sightings: &[Sighting],
    ) -> Vec<Sighting> {
        let Some(age) = &file.lineage.age else {
            return Vec::new();
        };
        // The name alone does not tell: a stray `X.0` sorts after every copy.
        let is_newer = |other: &Sighting| {
            let their_age = other.lineage.age.as_ref();
            their_age.is_some_and(|theirs| age.is_older_than(theirs))
                && other.stat.stamp.modified >= file.stat.stamp.modified
        };
        if sightings.iter().any(is_newer) {
            return Vec::new();
        }
        // A copy cannot be older than what it was copied from.
        let made = file
            .stat
            .handle
            .born
            .unwrap_or(Nanos::MAX)
            .min(file.stat.stamp.modified);
        let is_original = |other: &&Sighting| match other.lineage.age {
            _ if other.at_live_name => other.stat.handle.born.is_none_or(|born| born <= made),
            Some(Age::Temporary) => *age != Age::Temporary,
            _ => false,
        };
        let others = sightings.iter().filter(|other| other.path != file.path);
        others
            .filter(is_original)
            .filter(|other| self.is_counted(key, other))
            .cloned()
            .collect()
    }

    /// Examines a little more. Returns false if there is nothing to examine.
    pub(super) fn continue_examining(&mut self) -> bool {
        let Some(examination) = self.examinations.front_mut() else {
            return false;
        };
        if examination.step()
            && let Some(Examination {
                family, examined, ..
            }) = self.examinations.pop_front()
        {
            if let Some(linking) = &mut self.ledger.family_mut(&family).run.linking
                && let Linking::Examining { state } = **linking
            {
                **linking = Linking::Examined {
                    state,
                    after_round: self.rounds,
                    files: examined,
                };
            }
            self.changed_families.insert(family);
        }
        true
    }
}
