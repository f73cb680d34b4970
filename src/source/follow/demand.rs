//! Which readers want which files, and what is special about the first time they ask.
//!
//! A first start decides what to skip: archives that no pattern names, and with `--from end`
//! everything. Nothing is delivered or stored until that is decided, so a crash cannot halve it.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::evidence::ScannedFile;
use super::interface::ReaderId;
use super::ledger::{Generation, Interest, Ledger};
use super::names::{RotatedNames, logs_extended_by};
use super::path::SharedPath;
use super::pattern::SourcePattern;

/// The patterns of this process, each with its readers.
#[derive(Default)]
pub struct Demand {
    pub patterns: HashMap<SharedPath, SourcePattern>,
    /// It is not yet decided what new patterns skip.
    pub is_starting: bool,
    pub from_end: bool,
    /// Only what is there now is read.
    pub once: bool,
    pub names: RotatedNames,
    /// A reader that gets every generation, skipped archives and copies too.
    pub surveyor: Option<ReaderId>,
}

impl Demand {
    /// The reader is not new to any pattern, so it decides nothing for the others.
    pub fn want_all_for(&mut self, reader: ReaderId) {
        self.surveyor = Some(reader);
        (self.patterns.values_mut()).for_each(|pattern| pattern.newcomers.clear());
    }

    pub fn subscribe(&mut self, reader: ReaderId, text: SharedPath, ledger: &Ledger) {
        let met = ledger.patterns.get(&text);
        let pattern =
            (self.patterns.entry(text)).or_insert_with_key(|text| SourcePattern::new(text));
        pattern.is_new = met.is_none();
        if !pattern.readers.contains(&reader) {
            pattern.readers.push(reader);
            if met.is_none_or(|met| !met.contains(&reader)) {
                pattern.newcomers.push(reader);
            }
        }
    }

    pub fn retain_readers(&mut self, known: &[ReaderId]) {
        for pattern in self.patterns.values_mut() {
            pattern.readers.retain(|reader| known.contains(reader));
            pattern.newcomers.retain(|reader| known.contains(reader));
        }
    }

    pub fn finish_starting(&mut self, ledger: &mut Ledger) {
        self.is_starting = false;
        for (text, pattern) in &mut self.patterns {
            if !pattern.newcomers.is_empty() {
                let met = ledger.patterns.edit_or_default(text);
                met.extend(mem::take(&mut pattern.newcomers));
            }
        }
        self.forget_stale_patterns(ledger);
    }

    /// `ingest access.log*` names a new dated file every day; those that are gone need no record.
    fn forget_stale_patterns(&self, ledger: &mut Ledger) {
        let is_stale = |text: &&SharedPath| {
            let is_log = |log| ledger.families.contains_key(&*text.with_file_name(log));
            !self.patterns.contains_key(*text)
                && (self.names.lineage(text.name()).age.is_some()
                    || logs_extended_by(text.name()).into_iter().any(is_log))
                && SourcePattern::new(text).is_literal()
                && !text.exists()
        };
        let stale: HashSet<_> = ledger.patterns.keys().filter(is_stale).cloned().collect();
        if !stale.is_empty() {
            ledger.patterns.remove_where(|text, _| stale.contains(text));
            (ledger.families).edit_all(|family| {
                family
                    .interests
                    .retain(|interest| !stale.contains(&interest.pattern))
            });
            (ledger.families)
                .remove_where(|_, family| family.interests.is_empty() && family.members.is_empty());
        }
    }

    /// Whether there is such a family, and a pattern of this process has led to it.
    pub fn wants(&self, key: &SharedPath, ledger: &Ledger) -> bool {
        let is_current = |interest: &Interest| self.patterns.contains_key(&interest.pattern);
        (ledger.families.get(key)).is_some_and(|family| family.interests.iter().any(is_current))
    }

    pub fn options(&self, key: &SharedPath, ledger: &Ledger) -> FamilyOptions<'_> {
        let family = &ledger.families[key];
        let interests: Vec<_> = (family.interests.iter())
            .filter_map(|interest| Some((interest.clone(), self.patterns.get(&interest.pattern)?)))
            .collect();
        let follows = interests.iter().any(|(interest, _)| interest.follows);
        let mut deciding = (interests.iter()).filter(|(interest, _)| interest.follows == follows);
        FamilyOptions {
            family: key.clone(),
            follows,
            from_end: self.from_end,
            is_introducing: self.is_starting
                && (interests.iter()).any(|(_, pattern)| !pattern.newcomers.is_empty()),
            skips_archives: self.is_starting
                && !family.followed
                && (follows || !family.was_stored)
                && deciding.all(|(_, pattern)| pattern.is_new),
            interests,
        }
    }
}

/// What is wanted of one family.
pub struct FamilyOptions<'a> {
    pub family: SharedPath,
    /// A pattern names the live file.
    pub follows: bool,
    /// Some reader is meeting the family through a pattern that is new to it.
    pub is_introducing: bool,
    /// The family's archives were there before anyone asked for them.
    pub skips_archives: bool,
    from_end: bool,
    interests: Vec<(Interest, &'a SourcePattern)>,
}

impl FamilyOptions<'_> {
    /// The patterns that would have matched the file before it was rotated or compressed, each with
    /// whether it matches now.
    fn covering(&self, file: &ScannedFile) -> impl Iterator<Item = (&SourcePattern, bool)> {
        let is_beside = file.path.directory() == self.family.directory();
        self.interests
            .iter()
            .filter_map(move |(interest, pattern)| {
                let names = |name| match &interest.target {
                    Some(target) => target.as_os_str() == name,
                    None => pattern.parts.last().is_some_and(|part| part.matches(name)),
                };
                let covers = interest.follows || file.lineage.names.iter().any(|name| names(name));
                (covers && !(interest.elsewhere && is_beside))
                    .then(|| (*pattern, names(file.path.name())))
            })
    }

    pub fn has_reader(&self, reader: ReaderId) -> bool {
        (self.interests.iter()).any(|(_, pattern)| pattern.readers.contains(&reader))
    }

    /// Whether a pattern matches the name that the file has now.
    pub fn is_named(&self, file: &ScannedFile) -> bool {
        self.covering(file).any(|(_, is_named)| is_named)
    }

    /// Whether any reader has counted the file, or is going to.
    pub fn is_counted(&self, file: &ScannedFile, ledger: &Ledger) -> bool {
        let generation = file.generation.map(|id| ledger.generation(id));
        let skipped = generation.is_some_and(|generation| generation.skipped)
            || !file.is_live() && self.skips_archives;
        generation.is_some_and(|generation| generation.cursors.of_readers().next().is_some())
            || self
                .covering(file)
                .any(|(_, is_named)| is_named || !skipped)
    }

    /// Those who want a generation, each with whether it would start at the end.
    pub fn readers(&self, file: &ScannedFile, generation: &Generation) -> Vec<(ReaderId, bool)> {
        let mut readers = Vec::new();
        for (pattern, is_named) in self.covering(file) {
            for &reader in &pattern.readers {
                if is_named || !generation.skipped || generation.cursors.has(reader) {
                    readers.push((reader, self.from_end && pattern.newcomers.contains(&reader)));
                }
            }
        }
        // A pattern that the reader already had outweighs a new one.
        readers.sort_unstable();
        readers.dedup_by_key(|(reader, _)| *reader);
        readers
    }
}
