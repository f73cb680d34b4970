//! All that is stored, and which of it has changed since the last checkpoint.
//!
//! Keys and values are JSON, one pair a record, so that a checkpoint is as small as the change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::mem;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{from_slice, to_vec};

use super::handle::Handle;
use super::notice::{Gap, Notice, Problem, Severity, Subject};
use super::path::SharedPath;
use super::record::{Family, Generation, Presence, SpoolRecord};
use super::{Checkpoint, GenerationId, ReaderId};
use crate::source::error::{Cause, SourceError};

const VERSION: u32 = 1;
const GAPS_KEPT: usize = 100;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Key {
    Totals,
    Generation(GenerationId),
    Family(SharedPath),
    Spool(String),
    /// The readers that have met a pattern.
    Pattern(SharedPath),
    Gap(u64),
    Problem(Subject),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Totals {
    version: u32,
    next_generation: GenerationId,
    pub gaps: u64,
    pub rotations: u64,
}

/// Whoever changes a stored field through the maps must `touch` its key.
#[derive(Default)]
pub(super) struct Ledger {
    pub totals: Totals,
    pub generations: HashMap<GenerationId, Box<Generation>>,
    pub families: HashMap<SharedPath, Box<Family>>,
    pub spools: BTreeMap<String, SpoolRecord>,
    pub patterns: HashMap<SharedPath, Vec<ReaderId>>,
    pub gaps: BTreeMap<u64, Gap>,
    pub problems: BTreeMap<Subject, Problem>,
    pub notices: Vec<Notice>,
    by_inode: BTreeSet<(u64, GenerationId)>,
    changed: BTreeSet<Key>,
    forgotten: Vec<GenerationId>,
}

impl Ledger {
    pub fn load(saved: Vec<(Vec<u8>, Vec<u8>)>) -> Result<Self, SourceError> {
        let invalid = |why: String| {
            SourceError::new(
                Path::new("the store's record of read offsets"),
                Cause::SavedState(why),
            )
        };
        let mut ledger = Self::default();
        ledger.totals.version = VERSION;
        for (key, value) in saved {
            ledger
                .load_pair(&key, &value)
                .map_err(|error| invalid(error.to_string()))?;
        }
        if ledger.totals.version != VERSION {
            return Err(invalid(format!("version {}", ledger.totals.version)));
        }
        for (&id, generation) in &mut ledger.generations {
            let key = ledger
                .families
                .get_key_value(&generation.family)
                .map(|(key, _)| key.clone());
            let family = ledger.families.get_mut(&generation.family);
            let (Some(key), Some(family), true) = (key, family, id < ledger.totals.next_generation)
            else {
                return Err(invalid(format!("{} is recorded in part", generation.path)));
            };
            if generation.path == key {
                generation.path = key.clone();
            }
            generation.family = key;
            family.run.generations.push(id);
            family.run.known = true;
            ledger
                .by_inode
                .extend(generation.handle.map(|handle| (handle.inode, id)));
            if generation.presence == Presence::Draining {
                generation.presence = Presence::Orphan;
            }
        }
        for family in ledger.families.values_mut() {
            family.run.generations.sort_unstable();
        }
        Ok(ledger)
    }

    fn load_pair(&mut self, key: &[u8], value: &[u8]) -> serde_json::Result<()> {
        match from_slice(key)? {
            Key::Totals => self.totals = from_slice(value)?,
            Key::Generation(id) => _ = self.generations.insert(id, from_slice(value)?),
            Key::Family(path) => _ = self.families.insert(path, from_slice(value)?),
            Key::Spool(name) => _ = self.spools.insert(name, from_slice(value)?),
            Key::Pattern(path) => _ = self.patterns.insert(path, from_slice(value)?),
            Key::Gap(number) => _ = self.gaps.insert(number, from_slice(value)?),
            Key::Problem(subject) => _ = self.problems.insert(subject, from_slice(value)?),
        }
        Ok(())
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        let changed = mem::take(&mut self.changed);
        Checkpoint {
            changes: changed
                .iter()
                .map(|key| (encode(key), self.value(key)))
                .collect(),
            forgotten: mem::take(&mut self.forgotten),
        }
    }

    fn value(&self, key: &Key) -> Option<Vec<u8>> {
        match key {
            Key::Totals => Some(encode(&self.totals)),
            Key::Generation(id) => self.generations.get(id).map(encode),
            Key::Family(path) => self.families.get(path).map(encode),
            Key::Spool(name) => self.spools.get(name).map(encode),
            Key::Pattern(path) => self.patterns.get(path).map(encode),
            Key::Gap(number) => self.gaps.get(number).map(encode),
            Key::Problem(subject) => self.problems.get(subject).map(encode),
        }
    }

    pub fn touch(&mut self, key: Key) {
        self.changed.insert(key);
    }

    pub fn generation(&self, id: GenerationId) -> &Generation {
        &self.generations[&id]
    }

    /// For changing what is not stored.
    pub fn generation_mut(&mut self, id: GenerationId) -> &mut Generation {
        self.generations
            .get_mut(&id)
            .expect("ids are dropped with their records")
    }

    pub fn edit(&mut self, id: GenerationId) -> &mut Generation {
        self.touch(Key::Generation(id));
        self.generation_mut(id)
    }

    pub fn family(&self, key: &SharedPath) -> &Family {
        &self.families[key]
    }

    /// For changing what is not stored.
    pub fn family_mut(&mut self, key: &SharedPath) -> &mut Family {
        self.families.entry(key.clone()).or_default()
    }

    pub fn edit_family(&mut self, key: &SharedPath) -> &mut Family {
        self.touch(Key::Family(key.clone()));
        self.family_mut(key)
    }

    pub fn members(&self, key: &SharedPath) -> impl Iterator<Item = (GenerationId, &Generation)> {
        self.family(key)
            .run
            .generations
            .iter()
            .map(|&id| (id, self.generation(id)))
    }

    pub fn new_id(&mut self) -> GenerationId {
        self.touch(Key::Totals);
        self.totals.next_generation += 1;
        self.totals.next_generation - 1
    }

    pub fn insert(&mut self, generation: Generation) -> GenerationId {
        let id = self.new_id();
        let members = &mut self.edit_family(&generation.family).run.generations;
        members.reserve_exact(1);
        members.push(id);
        self.by_inode
            .extend(generation.handle.map(|handle| (handle.inode, id)));
        self.generations.insert(id, Box::new(generation));
        self.touch(Key::Generation(id));
        id
    }

    pub fn remove(&mut self, id: GenerationId) {
        self.set_handle(id, None);
        self.leave_family(id);
        self.generations.remove(&id);
        self.forget(id);
    }

    pub fn forget(&mut self, id: GenerationId) {
        self.forgotten.push(id);
    }

    pub fn set_handle(&mut self, id: GenerationId, handle: Option<Handle>) {
        if let Some(old) = mem::replace(&mut self.edit(id).handle, handle) {
            self.by_inode.remove(&(old.inode, id));
        }
        self.by_inode
            .extend(handle.map(|handle| (handle.inode, id)));
    }

    pub fn set_family(&mut self, id: GenerationId, key: &SharedPath) {
        self.leave_family(id);
        self.edit(id).family = key.clone();
        self.edit_family(key).run.generations.push(id);
    }

    fn leave_family(&mut self, id: GenerationId) {
        let key = self.generation(id).family.clone();
        self.family_mut(&key)
            .run
            .generations
            .retain(|&member| member != id);
    }

    pub fn with_handle(&self, handle: Handle) -> impl Iterator<Item = GenerationId> {
        let same_inode = self
            .by_inode
            .range((handle.inode, 0)..=(handle.inode, GenerationId::MAX));
        same_inode.map(|&(_, id)| id).filter(move |&id| {
            self.generation(id)
                .handle
                .is_some_and(|known| known.is(&handle))
        })
    }

    pub fn retain_readers(&mut self, known: &[ReaderId]) {
        for (&id, generation) in &mut self.generations {
            if generation.cursors.retain(known) {
                self.changed.insert(Key::Generation(id));
            }
        }
        for (name, spool) in &mut self.spools {
            spool.detached.retain(|reader| known.contains(reader));
            if spool.cursors.retain(known) {
                self.changed.insert(Key::Spool(name.clone()));
            }
        }
        // A pattern stays known without its readers: it is not new to the view that replaces them.
        for (path, readers) in &mut self.patterns {
            if readers
                .extract_if(.., |reader| !known.contains(reader))
                .count()
                > 0
            {
                self.changed.insert(Key::Pattern(path.clone()));
            }
        }
    }

    pub fn notify(&mut self, severity: Severity, path: &SharedPath, text: impl Display) {
        let text = format!("{path}: {text}");
        self.notices.push(Notice { severity, text });
    }

    pub fn count_rotation(&mut self, key: &SharedPath) {
        self.edit_family(key).rotations += 1;
        self.totals.rotations += 1;
        self.touch(Key::Totals);
    }

    pub fn add_gap(&mut self, path: &SharedPath, description: String) {
        self.notify(
            Severity::Warning,
            path,
            format_args!("possible gap: {description}"),
        );
        let gap = Gap {
            name: path.to_string(),
            time: jiff::Timestamp::now(),
            description,
        };
        self.gaps.insert(self.totals.gaps, gap);
        self.touch(Key::Gap(self.totals.gaps));
        self.totals.gaps += 1;
        self.touch(Key::Totals);
        if self.gaps.len() > GAPS_KEPT
            && let Some((oldest, _)) = self.gaps.pop_first()
        {
            self.touch(Key::Gap(oldest));
        }
    }

    /// Records a problem, and gives notice unless it is already known.
    pub fn report(
        &mut self,
        severity: Severity,
        subject: Subject,
        description: impl Display,
        blocks: bool,
    ) {
        let description = description.to_string();
        let problem = Problem {
            description,
            blocks,
        };
        if self.problems.get(&subject) != Some(&problem) {
            self.notify(severity, subject.path(), &problem.description);
            self.problems.insert(subject.clone(), problem);
            self.touch(Key::Problem(subject));
        }
    }

    pub fn resolve(&mut self, subject: Subject) {
        if self.problems.remove(&subject).is_some() {
            self.touch(Key::Problem(subject));
        }
    }

    pub fn resolve_where(&mut self, is_over: impl Fn(&Subject) -> bool) {
        let over = self.problems.extract_if(.., |subject, _| is_over(subject));
        self.changed
            .extend(over.map(|(subject, _)| Key::Problem(subject)));
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    to_vec(value).expect("records hold only what JSON can")
}
