//! Changes one family's records to fit a scan, and collects the actions that follow.

use std::collections::HashSet;
use std::fmt::Display;
use std::mem;

use super::archives::may_be_unpacked;
use super::family::FamilyView;
use super::identity::{CLOCK_STEP, Identity, Relation, identify};
use super::succession::{is_rotated, may_be_unfinished, may_continue, predecessor};
use crate::source::follow::clock::Now;
use crate::source::follow::demand::{Demand, FamilyOptions};
use crate::source::follow::evidence::{Action, Evidence, Match, ScannedFile};
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::{Generation, Ledger, Presence};
use crate::source::follow::mark::Mark;
use crate::source::follow::names::extends;
use crate::source::follow::path::SharedPath;

pub struct Records<'a> {
    pub key: &'a SharedPath,
    pub ledger: &'a mut Ledger,
    pub demand: &'a Demand,
    pub options: FamilyOptions<'a>,
    pub evidence: &'a Evidence,
    /// The scan has all the family's files, so they can be examined.
    pub is_whole: bool,
    pub now: Now,
    pub actions: Vec<Action>,
    /// The generation that an unknown live file may continue.
    pub predecessor: Option<GenerationId>,
    /// The known files that are to be compared with the others before a new reader gets them.
    pub under_review: Vec<ScannedFile>,
}

impl Records<'_> {
    pub fn view<'b>(&'b self, files: &'b [ScannedFile]) -> FamilyView<'b> {
        FamilyView {
            ledger: self.ledger,
            options: &self.options,
            demand: self.demand,
            files,
            predecessor: self.predecessor,
            now: self.now,
        }
    }

    pub fn is_followed(&self, family: &SharedPath) -> bool {
        self.demand.wants(family, self.ledger)
    }

    pub fn members_that_are(&self, presence: Presence) -> Vec<GenerationId> {
        self.ledger.members_that_are(self.key, presence)
    }

    pub fn is_own(&self, id: GenerationId) -> bool {
        self.ledger.generation(id).family == *self.key
    }

    /// The generation in a file, if a record with its inode fits it.
    pub fn recognise(&mut self, file: &ScannedFile, matches: &[Match]) -> Option<GenerationId> {
        for &found in matches {
            let id = found.id;
            let record = self.ledger.generation(id);
            let family = record.family.clone();
            let is_parent = family.directory() == file.path.directory()
                && family.name().len() < self.key.name().len()
                && extends(file.path.name(), family.name());
            let relation = match self.is_followed(&family) {
                _ if self.is_own(id) => Relation::Own {
                    is_open: self.evidence.open.contains_key(&id),
                },
                true if is_parent => Relation::Parent,
                true => Relation::Followed,
                false => Relation::Unfollowed,
            };
            let identity = identify(file, record, found, relation, self.now);
            if matches!(identity, Identity::Holds | Identity::Rewritten) && !self.is_own(id) {
                self.ledger.set_family(id, self.key);
                if identity == Identity::Holds
                    && file.is_live()
                    && self.evidence.resemblance.is_telling(file.stat.stamp.size)
                {
                    let cause = format!(
                        "it was replaced by {family}, which has its lines and was counted as a log of its own"
                    );
                    self.ledger.add_recount(&file.path, cause);
                }
            }
            match identity {
                Identity::Holds => self.refresh(id, file, found.is_intact.is_some()),
                Identity::Foreign if relation == Relation::Parent && found.also_on.is_none() => {
                    self.actions.push(Action::Scan(family));
                }
                Identity::Foreign => {}
                Identity::Rewritten => {
                    self.detach(id);
                    continue;
                }
                Identity::Unrelated => continue,
            }
            return Some(id);
        }
        None
    }

    /// Makes a live file unknown again if it was empty so far, and its first lines may continue the
    /// rotated file.
    pub fn doubt_first_lines(&mut self, files: &mut [ScannedFile]) {
        if let Some(live) = files.iter_mut().find(|file| file.is_live())
            && let Some(id) = live.generation.filter(|&id| self.is_own(id))
            && self.ledger.generation(id).mark.length == 0
            && Mark::of_head(self.evidence.live_head()).length > 0
            && let Some(old) = self.ledger.last_written(self.key)
            && may_continue(&self.view(&[]), old, live, self.evidence)
        {
            live.generation = None;
            self.ledger.remove(id);
            self.actions.push(Action::Close(id));
            // The rotation has been counted.
            self.ledger.families.edit(self.key).last_live = None;
        }
    }

    /// Starts a generation for an unknown file at the live name, unless it may be an archive or
    /// the same log as before.
    pub fn start_live(&mut self, files: &mut [ScannedFile]) {
        let last = predecessor(self.ledger, self.key, files);
        let live = files.iter_mut().find(|file| file.is_new_live());
        let head = self.evidence.live_head.as_deref();
        let is_unpacked = (live.as_deref().zip(head))
            .is_some_and(|(file, head)| may_be_unpacked(&self.view(&[]), file, head));
        self.predecessor = last.zip(live.as_deref()).and_then(|(id, live)| {
            let old = self.ledger.generation(id);
            let may_go_on = self.is_whole
                && !is_unpacked
                && may_continue(&self.view(&[]), id, live, self.evidence);
            (may_go_on || !is_rotated(old, live)).then_some(id)
        });
        // An empty file may stay so, while the old one is still written to.
        let has_lines = live.as_ref().is_some_and(|file| file.stat.stamp.size > 0);
        self.suspend(self.predecessor.filter(|_| has_lines));
        if let Some(file) = live
            && self.predecessor.is_none()
            && !self.evidence.live_is_compressed
            && !is_unpacked
        {
            let mark = Mark::of_head(head.unwrap_or_default());
            file.generation = Some(self.begin(file, mark));
        }
    }

    /// Stops the reading of one generation, and lets that of any other go on.
    fn suspend(&mut self, wanted: Option<GenerationId>) {
        let changes: Vec<_> = (self.ledger.members(self.key))
            .filter(|&(id, member)| member.watch.replaced.is_some() != (wanted == Some(id)))
            .map(|(id, _)| id)
            .collect();
        for id in changes {
            self.ledger.edit(id).watch.replaced = (wanted == Some(id)).then_some(self.now.instant);
            self.actions.push(Action::Read(id));
        }
    }

    /// Whether the live file may be its predecessor, not yet written again in full.
    pub fn is_rewriting(&self, files: &[ScannedFile]) -> bool {
        let live = self.view(files).live_file();
        let head = Mark::of_head(self.evidence.live_head());
        (self.predecessor.zip(live)).is_some_and(|(id, live)| {
            let old = self.ledger.generation(id);
            may_be_unfinished(old, live, &head, self.evidence.resemblance)
        })
    }

    pub fn begin(&mut self, file: &ScannedFile, mark: Mark) -> GenerationId {
        let mut record = Generation::new(self.key, &file.path, &file.stat, mark);
        record.watch.first_written = (!self.demand.is_starting).then_some(file.stat.stamp.modified);
        record.erasures.clone_from(&self.evidence.live_erasures);
        let id = self.ledger.insert(record);
        self.refresh(id, file, false);
        id
    }

    /// Brings a record up to date with the file that holds it.
    pub fn refresh(&mut self, id: GenerationId, file: &ScannedFile, was_checked: bool) {
        let record = self.ledger.generation(id);
        let stat = &file.stat;
        if !record.handle.is_some_and(|handle| handle.is(&stat.handle)) {
            self.ledger.set_handle(id, Some(stat.handle));
            self.ledger.edit(id).watch.trusted = false;
            self.actions.push(Action::Close(id));
        }
        let record = self.ledger.generation(id);
        let live = file.is_live() && !self.ledger.families[self.key].retired && !record.compressed;
        let has_moved =
            record.path != file.path || record.presence != Presence::Present || record.live != live;
        let was_written = record.stamp != stat.stamp;
        if !has_moved && !was_written && record.watch.trusted {
            return;
        }
        let record = self.ledger.edit(id);
        if has_moved {
            record.path = file.path.clone();
            record.presence = Presence::Present;
            record.live = live;
            record.was_live |= live;
            record.complete &= record.compressed;
        }
        record.restamp(stat.stamp);
        let watch = &mut record.watch;
        watch.is_relative = file.is_relative();
        watch.trusted =
            record.compressed || was_checked && self.now.age(stat.stamp.modified) > CLOCK_STEP;
        if !mem::replace(&mut watch.seen, true) {
            // Renaming changes only the change time, but `ingest` must not wait on a file that is old.
            let last_event = if self.demand.once {
                stat.stamp.modified
            } else {
                stat.changed
            };
            watch.last_change = self.now.instant.checked_sub(self.now.age(last_event));
        } else if has_moved || was_written {
            watch.last_change = Some(self.now.instant);
        }
        self.actions.push(Action::Read(id));
    }

    /// Notes the generations that a whole scan has shown no file for.
    pub fn note_absences(&mut self, files: &[ScannedFile]) {
        let seen: HashSet<_> = files.iter().filter_map(|file| file.generation).collect();
        for id in self.members_that_are(Presence::Present) {
            if !seen.contains(&id) {
                self.vanish(id);
            }
        }
    }

    fn vanish(&mut self, id: GenerationId) {
        let Some(first_mark) = self.evidence.open.get(&id) else {
            return self.orphan(id);
        };
        let record = self.ledger.edit(id);
        record.presence = Presence::Draining;
        record.watch.last_change = Some(self.now.instant);
        // With nothing to know it by, its archive would pass for a missed generation.
        if let Some(mark) = first_mark {
            record.mark = mark.clone();
        }
        self.actions.extend([Action::Hold(id), Action::Read(id)]);
    }

    /// The generation's file now holds something else.
    pub fn detach(&mut self, id: GenerationId) {
        self.ledger.set_handle(id, None);
        self.orphan(id);
    }

    fn orphan(&mut self, id: GenerationId) {
        self.ledger.edit(id).presence = Presence::Orphan;
        (self.actions).extend([Action::Close(id), Action::Scan(self.key.clone())]);
    }

    pub fn note_rotation(&mut self, files: &[ScannedFile]) {
        let family = &self.ledger.families[self.key];
        let live = self
            .view(files)
            .live_file()
            .and_then(|file| file.generation);
        // Between the rename and the creation of a new file, the rotation is not over. A wildcard
        // does not lead to the family then, and it is retired for that moment.
        let Some(live) = live.filter(|&id| self.is_own(id)) else {
            return;
        };
        let live = Some(live).filter(|_| !family.retired);
        if live == family.last_live {
            return;
        }
        if mem::replace(&mut self.ledger.families.edit(self.key).last_live, live).is_some() {
            self.ledger.count_rotation(self.key);
            self.ledger.inform(self.key, "rotated");
        }
    }

    /// Tells `ingest` why it does not count a file that it was given.
    pub fn explain(&mut self, file: &ScannedFile, why: impl Display) {
        let has_own_pattern = file.is_relative() && self.is_followed(&file.home());
        if self.demand.once && (has_own_pattern || self.options.is_named(file)) {
            self.ledger.warn(&file.path, why);
        }
    }

    pub fn explain_duplicate(&mut self, file: &ScannedFile, original: &SharedPath) {
        self.explain(file, format!("left out as a copy while {original} exists"));
    }
}
