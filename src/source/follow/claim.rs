//! Matches orphans to archives, one to one, and accounts for what is left of either.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::examine::{Examined, Findings};
use super::handle::{age, now};
use super::mark::Mark;
use super::names::{Age, without_compression};
use super::notice::{Severity, Subject};
use super::pairing::pair_up;
use super::path::SharedPath;
use super::record::{Generation, Presence};
use super::scan::Sighting;
use super::text::is_compressed;
use super::{Follower, GenerationId};
use crate::source::error::Cause;

/// How long, and how many, records outlive their files: a disk may only have been unmounted.
const LOST_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_LOST: usize = 16_384;
/// With less than this, equal content is too weak a reason to revive a lost record.
const CONVINCING_BYTES: u64 = 256;
/// For this long, any amount is enough: the archive may just be late.
const RECENTLY: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
enum Rule {
    /// The file starts with all that the orphan had seen.
    Continues,
    /// The orphan had also seen lines that were written after the copy was made.
    Shorter,
}

impl Follower {
    /// The records that may claim a file, in the order in which they choose.
    pub(super) fn claimants(&self, key: &SharedPath) -> Vec<GenerationId> {
        let mut claimants: Vec<_> = self
            .ledger
            .members(key)
            .filter(|(_, generation)| match generation.presence {
                Presence::Present => false,
                Presence::Lost {
                    expected: false,
                    since,
                } if age(since) > RECENTLY => generation.mark.length >= CONVINCING_BYTES,
                _ => generation.mark.length > 0,
            })
            .map(|(id, generation)| {
                (
                    has_given_up(generation),
                    Reverse(generation.mark.length),
                    generation.live,
                    id,
                )
            })
            .collect();
        claimants.sort_unstable();
        claimants.into_iter().map(|(.., id)| id).collect()
    }

    /// Settles the examined files, which come oldest first. Returns whether any was unreadable.
    pub(super) fn claim(
        &mut self,
        key: &SharedPath,
        examined: Vec<Examined>,
        sightings: &mut [Sighting],
    ) -> bool {
        let mut files = Vec::new();
        let mut failures = Vec::new();
        for (file, findings) in examined {
            match findings {
                Ok(findings) => files.push((file, findings)),
                Err(cause) => failures.push((file, cause)),
            }
        }
        let mut recorded = Vec::new();
        let mut claimants = self.claimants(key);
        for rule in [Rule::Continues, Rule::Shorter] {
            let choices: Vec<_> = claimants
                .iter()
                .map(|&id| self.choices(id, rule, &files))
                .collect();
            let owners = pair_up(&choices, files.len());
            let mut served = HashSet::new();
            for ((file, findings), owner) in std::mem::take(&mut files).into_iter().zip(owners) {
                let Some(id) = owner.map(|owner| claimants[owner]) else {
                    files.push((file, findings));
                    continue;
                };
                served.insert(id);
                // One that is still being drained only reserves its archive.
                if self.ledger.generation(id).presence != Presence::Draining {
                    recorded.push((self.take_over(id, &file, findings), file));
                }
            }
            claimants.retain(|id| !served.contains(id));
        }

        let any_unclaimed = !files.is_empty();
        for (file, findings) in files {
            let is_new = |id| recorded.iter().any(|(new, _)| *new == id);
            if self.repeats_namesake(key, (&file, &findings), sightings, is_new) {
                continue;
            }
            let is_skipped = self.skips_archives(key) && !self.is_named(key, &file);
            if findings.is_copy && !is_skipped {
                self.explain_copy(key, &file, &findings);
            } else {
                recorded.push((self.adopt(key, &file, findings, is_skipped), file));
            }
        }
        let mut has_failures = false;
        for (file, cause) in failures {
            // It needs a record to be skipped, and reading it will raise the error again.
            if self.skips_archives(key) && (claimants.is_empty() || !self.is_named(key, &file)) {
                recorded.push((self.adopt_unreadable(key, &file), file));
                continue;
            }
            has_failures = true;
            if self.is_counted(key, &file) && !matches!(cause, Cause::Replaced) {
                self.ledger
                    .report(Severity::Error, Subject::File(file.path), cause, false);
            }
        }
        self.give_up_orphans(key, sightings, any_unclaimed, has_failures);
        let recorded: HashMap<_, _> = recorded
            .into_iter()
            .map(|(id, file)| (file.path, id))
            .collect();
        for sighting in sightings {
            if let Some(&id) = recorded.get(&sighting.path) {
                sighting.generation = self.confirm(id, sighting);
                self.ledger.resolve(Subject::File(sighting.path.clone()));
            }
        }
        has_failures
    }

    /// The files that fit: any that kept the orphan's time, as compressors do, then the oldest.
    fn choices(&self, id: GenerationId, rule: Rule, files: &[(Sighting, Findings)]) -> Vec<usize> {
        let orphan = self.ledger.generation(id);
        let fits = |findings: &Findings| match rule {
            Rule::Continues => findings.continues.contains(&id),
            Rule::Shorter => {
                orphan.was_live
                    && !orphan.compressed
                    && !has_given_up(orphan)
                    && findings.complete
                    && orphan.mark.goes_beyond(&findings.mark)
            }
        };
        let fitting = files.iter().enumerate().filter(|(_, (file, findings))| {
            fits(findings) && self.may_become(orphan, file, findings)
        });
        let mut choices: Vec<_> = fitting.map(|(index, _)| index).collect();
        choices.sort_by_key(|&index| files[index].0.stat.stamp.modified != orphan.stamp.modified);
        choices
    }

    /// Keeps an archive that has merely expired from claiming a missed generation that looks alike.
    fn may_become(&self, orphan: &Generation, file: &Sighting, findings: &Findings) -> bool {
        let stem = without_compression(orphan.path.name());
        let is_renamed_copy = orphan.stamp.modified == file.stat.stamp.modified;
        if orphan.live
            || orphan.handle.is_none()
            || is_renamed_copy
            || orphan.has_copy(file)
            || file.lineage.names.iter().any(|name| name == stem)
        {
            return true;
        }
        match (self.names.lineage(stem).age, &file.lineage.age) {
            _ if orphan.compressed => false,
            (None | Some(Age::Temporary), _) => true,
            (Some(Age::Dated(_)), Some(Age::Dated(_))) => false,
            (Some(before), Some(after)) => findings.compressed && !before.is_older_than(after),
            (Some(_), None) => false,
        }
    }

    fn take_over(&mut self, id: GenerationId, file: &Sighting, findings: Findings) -> GenerationId {
        self.ledger.set_handle(id, Some(file.stat.handle));
        let generation = self.ledger.edit(id);
        let text = format!("continues what was read of {}", generation.path);
        generation.presence = Presence::Present;
        generation.stamp = file.stat.stamp;
        generation.compressed = findings.compressed;
        generation.complete = findings.compressed && findings.complete;
        generation.mark = findings.mark;
        generation.run.trusted = false;
        generation.run.seen = false;
        self.ledger.notify(Severity::Info, &file.path, text);
        id
    }

    fn adopt(
        &mut self,
        key: &SharedPath,
        file: &Sighting,
        findings: Findings,
        is_skipped: bool,
    ) -> GenerationId {
        let mut generation = Generation::new(key, &file.path, &file.stat, findings.mark);
        generation.compressed = findings.compressed;
        generation.complete = findings.compressed && findings.complete;
        // Nobody will read it, but it has to be recognised once it is compressed.
        if is_skipped
            && !findings.compressed
            && !findings.complete
            && let Ok(opened) = file.stat.handle.open(&file.path)
            && let Ok(Some(mark)) = Mark::of_windows(&opened, file.stat.stamp.size)
        {
            generation.mark = mark;
        }
        if self.ledger.family(key).followed {
            self.ledger.count_rotation(key);
            self.ledger.notify(
                Severity::Info,
                &file.path,
                "is a generation that was missed; counting it from its start",
            );
        }
        self.ledger.insert(generation)
    }

    fn adopt_unreadable(&mut self, key: &SharedPath, file: &Sighting) -> GenerationId {
        let mut generation = Generation::new(key, &file.path, &file.stat, Mark::of(&[]));
        generation.compressed = match file.stat.handle.open(&file.path) {
            Ok(opened) => is_compressed(&opened),
            Err(_) => without_compression(file.path.name()) != file.path.name(),
        };
        self.ledger.insert(generation)
    }

    fn explain_copy(&mut self, key: &SharedPath, file: &Sighting, findings: &Findings) {
        if self.options.once && findings.mark.length > 0 && self.is_named(key, file) {
            let text = format!(
                "left out for now: it is a copy of the start of {key}, which may be about to be truncated"
            );
            self.ledger.notify(Severity::Warning, &file.path, text);
        }
    }

    fn give_up_orphans(
        &mut self,
        key: &SharedPath,
        sightings: &[Sighting],
        any_unclaimed: bool,
        has_failures: bool,
    ) {
        let orphans = self
            .ledger
            .members(key)
            .filter(|(_, generation)| generation.presence == Presence::Orphan);
        for id in orphans.map(|(id, _)| id).collect::<Vec<_>>() {
            let generation = self.ledger.generation(id);
            let path = generation.path.clone();
            let is_blank = generation.mark.length == 0;
            // One of which nothing was seen cannot be recognised, and is counted as missed instead.
            if let Some(loss) = generation.loss().filter(|_| !(is_blank && any_unclaimed)) {
                self.ledger.add_gap(&path, loss);
            }
            if self.is_repeated_by_live_file(id, sightings) {
                let text = "was replaced by a file with the same start, which is counted from its first line again";
                self.ledger.notify(Severity::Warning, &path, text);
            }
            let generation = self.ledger.edit(id);
            generation.presence = Presence::Lost {
                since: now(),
                expected: has_failures && !generation.compressed,
            };
            if is_blank {
                self.ledger.remove(id);
            }
        }
    }

    fn is_repeated_by_live_file(&self, id: GenerationId, sightings: &[Sighting]) -> bool {
        let orphan = self.ledger.generation(id);
        let successor = sightings
            .iter()
            .find(|file| file.path == orphan.path && file.at_live_name);
        orphan.mark.length > 0
            && successor
                .and_then(|file| file.stat.handle.open(&file.path).ok())
                .is_some_and(|file| matches!(orphan.mark.resume(&file), Ok(Some(_))))
    }

    pub(super) fn expire_lost(&mut self) {
        let generations = self.ledger.generations.iter();
        let mut lost: Vec<_> = generations
            .filter_map(|(&id, generation)| match generation.presence {
                Presence::Lost { since, .. } => Some((Reverse(since), id)),
                _ => None,
            })
            .collect();
        lost.sort_unstable();
        for (rank, (Reverse(since), id)) in lost.into_iter().enumerate() {
            if rank >= MOST_LOST || age(since) > LOST_FOR {
                self.ledger.remove(id);
            }
        }
    }
}

fn has_given_up(generation: &Generation) -> bool {
    matches!(
        generation.presence,
        Presence::Lost {
            expected: false,
            ..
        }
    )
}
