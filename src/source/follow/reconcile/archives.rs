//! What a file is that no record knows by its inode: the second table of rules.
//!
//! They say which files need examining and against what, and give a [`Verdict`] to each file that no
//! orphan claims.

use std::collections::{BTreeSet, HashMap};

use super::claims::{claimants, is_younger, live_target, search_targets};
use super::copies::{LogCopy, as_edited_copy, as_prefix_copy, awaits_original, may_be_made_from};
use super::family::{FamilyView, RECENTLY};
use crate::source::follow::evidence::{
    Examination, Examined, FamilyDigest, FileRole, ScannedFile, UnknownFile,
};
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::{Generation, Presence};
use crate::source::follow::mark::Mark;
use crate::source::follow::names::{Age, extends, shape_of, without_compression};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// It repeats this archive, or its start, and gets no record while that exists.
    Duplicate {
        of: GenerationId,
        is_whole: bool,
    },
    /// It repeats the start of a generation that went on, or is an edited form of it, and gets a record without readers.
    LogCopy(LogCopy),
    /// It may be a copy that is unfinished, or whose original is about to be truncated.
    Waits,
    /// A relative that has nothing to do with this log.
    OtherLog,
    /// It was there before anyone asked for it.
    Skipped,
    Unreadable,
    /// A generation that no reader has seen.
    Missed,
}

/// What an examined file is that no orphan claims. `is_new` tells which archives got their
/// records too late to be part of the examination.
pub fn verdict(
    family: &FamilyView,
    found: &Examined,
    is_new: impl Fn(GenerationId) -> bool,
) -> Verdict {
    let file = &found.file;
    let has_failed = found.failure.is_some();
    let is_outsider = file.is_relative() && !is_named_like_a_member(family, file);
    let is_unasked = family.options.skips_archives && !family.options.is_named(file);
    let is_being_written = family.now.age(file.stat.stamp.modified) < family.now.delays.copying
        && (file.stat.handle.born).is_none_or(|born| family.now.age(born) < RECENTLY);
    let is_in_the_making = is_being_written && !family.options.is_introducing;
    let is_live_unjudged =
        family.predecessor.is_some() && family.files.iter().any(ScannedFile::is_new_live);
    let has_read_lines =
        (found.shared_lines).is_some_and(|shared| family.ledger.generation(shared.with).is_known());
    let says_nothing = has_failed || found.is_prefix || found.mark.length == 0;
    // Only the rest of a deleted file can show which of the archives that start like it is its own.
    let is_draining = |&id| family.ledger.generation(id).presence == Presence::Draining;
    match original_of(family, found, is_new) {
        Some((of, is_whole)) => Verdict::Duplicate { of, is_whole },
        None if is_outsider && says_nothing && is_in_the_making => Verdict::Waits,
        None if let Some(copy) = as_prefix_copy(family, found) => Verdict::LogCopy(copy),
        None if awaits_original(family, found) => Verdict::Waits,
        None if has_read_lines && (is_being_written || is_live_unjudged) => Verdict::Waits,
        None if let Some(copy) = as_edited_copy(family, found, is_outsider) => {
            Verdict::LogCopy(copy)
        }
        None if is_outsider => Verdict::OtherLog,
        None if is_unasked => Verdict::Skipped,
        // It needs a record, and reading it will raise the error again.
        None if has_failed && family.options.skips_archives && claimants(family).is_empty() => {
            Verdict::Missed
        }
        None if has_failed => Verdict::Unreadable,
        None if found.is_prefix || found.continues.iter().any(is_draining) => Verdict::Waits,
        None => Verdict::Missed,
    }
}

/// Whether a numbered file that seems a missed generation is more likely an archive that was edited.
///
/// A missed generation is younger than all that are known. So those have moved behind it or are gone,
/// and the youngest of them is the one that was live, or else still there.
pub fn is_out_of_turn(family: &FamilyView, file: &ScannedFile, placed: &[GenerationId]) -> bool {
    let Some(age @ Age::Numbered(_)) = &file.lineage.age else {
        return false;
    };
    let age_of = |id| family.file_of(id)?.lineage.age.as_ref();
    let is_newest = !(family.members())
        .any(|(id, _)| age_of(id).is_some_and(|theirs| age.is_older_than(theirs)));
    // A live file of which nothing was seen can be truncated unnoticed.
    let may_be_truncated = |record: &Generation| {
        let blank_since = (record.mark.length == 0).then_some(record.stamp.modified);
        record.live && record.watch.first_written.or(blank_since) >= Some(file.stat.stamp.modified)
    };
    let passed = family.members().filter(|&(id, record)| {
        let is_behind = age_of(id).is_some_and(|theirs| theirs.is_older_than(age));
        let is_known = record.was_live || record.skipped || record.counted_to().is_some();
        is_known && record.is_original() && (is_behind || record.presence != Presence::Present)
    });
    let youngest = passed.max_by_key(|(_, record)| {
        (
            record.live,
            record.stamp.modified,
            record.presence == Presence::Present,
        )
    });
    youngest.is_some_and(|(id, old)| {
        old.presence == Presence::Orphan
            && !old.live
            && !placed.contains(&id)
            && (old.counted_to() > Some(0) || !old.erasures.is_empty())
    }) && !(is_newest && family.members().any(|(_, record)| may_be_truncated(record)))
}

/// Whether an unknown relative may be a generation of this log, even if no pattern matches it.
pub fn may_be_a_member(family: &FamilyView, file: &ScannedFile) -> bool {
    let is_gone = |record: &Generation| {
        record.presence == Presence::Orphan
            || record.presence == Presence::Draining && record.is_original()
    };
    let is_heir = |record: &Generation| is_younger(file, record) || record.has_copy(&file.stat);
    family
        .members()
        .any(|(_, record)| is_gone(record) && is_heir(record))
        || is_named_like_a_member(family, file)
}

/// Once a relative has proved to be a generation, later ones that are named like it are too.
fn is_named_like_a_member(family: &FamilyView, file: &ScannedFile) -> bool {
    let shape = shape_of(file.path.name());
    let digits = |shape: &[u8]| shape.iter().filter(|&&byte| byte == b'0').count();
    digits(&shape) > digits(&shape_of(family.options.family.name()))
        && family.members().any(|(_, member)| {
            member.is_original()
                && member.stamp.modified < file.stat.stamp.modified
                && shape_of(member.path.name()).starts_with(&shape)
        })
}

/// The archives that the file's name says it may repeat.
fn namesakes<'a>(
    family: &FamilyView<'a>,
    file: &ScannedFile,
) -> impl Iterator<Item = (GenerationId, &'a Generation)> {
    let name = file.path.name();
    // logrotate's `X.1.gz-DATE.backup` keeps its name when `X.1.gz` is renumbered.
    let may_repeat_any = matches!(file.role, FileRole::Relative { extends_archive } if extends_archive)
        && !is_named_like_a_member(family, file);
    family.members().filter(move |(_, archive)| {
        let theirs = archive.path.name();
        let is_namesake = || match file.is_relative() {
            true => !archive.live && (may_repeat_any || extends(name, theirs)),
            false => {
                archive.compressed
                    && (without_compression(theirs) == without_compression(name)
                        || extends(name, theirs))
            }
        };
        archive.mark.length > 0
            && (archive.successor.is_none() || archive.compressed)
            && is_namesake()
            && archive.path != file.path
    })
}

/// Whether a new file at the live name has to be examined like one at a rotated name.
pub fn may_be_unpacked(family: &FamilyView, file: &ScannedFile, head: &[u8]) -> bool {
    namesakes(family, file).any(|(_, archive)| {
        archive.mark.starts_like(head)
            || archive.is_readable()
                && (head.is_empty() || archive.mark.goes_beyond(&Mark::of_head(head)))
    })
}

/// The archive that a file repeats and is left out for, with whether it repeats all of it.
fn original_of(
    family: &FamilyView,
    found: &Examined,
    is_new: impl Fn(GenerationId) -> bool,
) -> Option<(GenerationId, bool)> {
    let file = &found.file;
    let seen = &found.mark;
    let is_cut_short = found.failure.is_some();
    if is_cut_short && !(file.is_relative() && seen.length > 0) {
        return None;
    }
    let length = if found.compressed {
        seen.length
    } else {
        file.stat.stamp.size
    };
    let (id, is_whole) = namesakes(family, file).find_map(|(id, archive)| {
        let mark = &archive.mark;
        let is_whole = found.continues.contains(&id)
            || is_new(id) && (mark.matches(seen) || seen.goes_beyond(mark));
        let is_part =
            length == 0 || (found.complete || is_cut_short || is_new(id)) && mark.goes_beyond(seen);
        let has_more = archive.length().is_some_and(|theirs| length > theirs);
        (archive.presence == Presence::Present && (is_whole || is_part) && !has_more)
            .then_some((id, is_whole))
    })?;
    let is_left_out = |original| is_left_out_for(family, file, original);
    (length == 0 || family.file_of(id).is_none_or(is_left_out)).then_some((id, is_whole))
}

/// A copy is left out, unless it is asked for instead of its original.
fn is_left_out_for(family: &FamilyView, copy: &ScannedFile, original: &ScannedFile) -> bool {
    !(copy.is_relative() || family.options.is_named(copy)) || family.is_counted(original)
}

/// The unknown files to examine, and those that need none, each with its original: known
/// copies, and `X.gz` while `X` exists.
pub fn examination(
    family: &FamilyView,
    under_review: Vec<ScannedFile>,
    digest: FamilyDigest,
) -> (Examination, Vec<(ScannedFile, ScannedFile)>) {
    let by_path: HashMap<_, _> = family
        .files
        .iter()
        .map(|file| (&*file.path, file))
        .collect();
    let known_original = |file: &ScannedFile| {
        let (id, _) = family.members().find(|(_, archive)| {
            archive.presence == Presence::Present && archive.has_copy(&file.stat)
        })?;
        family.file_of(id)
    };
    let mut files = Vec::new();
    let mut left_out = Vec::new();
    for file in family.files.iter().filter(|file| file.generation.is_none()) {
        let made_from = (file.lineage.made_from.as_ref())
            .and_then(|name| by_path.get(&*file.path.with_file_name(name)));
        // A copy that stays behind must not hide the next archive to take that name.
        let made_from =
            made_from.filter(|original| !file.is_relative() && known_original(original).is_none());
        match known_original(file).or(made_from.copied()) {
            Some(original) if is_left_out_for(family, file, original) => {
                left_out.push((file.clone(), original.clone()))
            }
            _ => files.push(UnknownFile {
                file: file.clone(),
                copy_sources: copy_sources(family, file),
            }),
        }
    }
    files.sort_by_cached_key(|UnknownFile { file, .. }| {
        (
            file.is_relative(),
            file.lineage.age.clone(),
            file.stat.stamp.modified,
            file.path.name().len(),
        )
    });
    let namesakes = files
        .iter()
        .flat_map(|unknown| namesakes(family, &unknown.file));
    let present = namesakes.filter(|(_, archive)| archive.presence == Presence::Present);
    let live = live_target(family, &files).map(Box::new);
    let ids: BTreeSet<_> = (present.map(|(id, _)| id).chain(claimants(family)))
        .chain(live.as_ref().map(|live| live.id))
        .collect();
    let has_original = |record: &Generation| {
        let copy = record.copy_of.filter(|copy| !copy.is_outdated);
        let original = copy.and_then(|copy| family.ledger.generations.get(&copy.generation));
        original.is_some_and(|original| original.presence == Presence::Present)
    };
    let examination = Examination {
        family: family.options.family.clone(),
        digest,
        marks: (ids.into_iter())
            .map(|id| (id, family.ledger.generation(id).mark.clone()))
            .collect(),
        erasure_marks: (family.ledger.erasure_marks())
            .map(|(id, mark)| (id, mark.clone()))
            .collect(),
        members: (family.files.iter())
            .filter_map(|file| Some((file, family.ledger.generation(file.generation?))))
            .filter(|(_, record)| record.successor.is_none() && !has_original(record))
            .map(|(file, record)| (file.clone(), record.mark.clone()))
            .collect(),
        predecessor: family.predecessor,
        targets: search_targets(family, &files),
        live,
        under_review,
        files,
    };
    (examination, left_out)
}

/// The files that a rotator may be copying to `file` just now.
fn copy_sources(family: &FamilyView, file: &ScannedFile) -> Vec<ScannedFile> {
    let modified = file.stat.stamp.modified;
    // The name alone does not tell: a stray `X.0` sorts after every copy.
    let is_newest = |age: &&Age| {
        !family.files.iter().any(|other| {
            (other.lineage.age.as_ref()).is_some_and(|theirs| age.is_older_than(theirs))
                && other.stat.stamp.modified >= modified
        })
    };
    let Some(age) = file.lineage.age.as_ref().filter(is_newest) else {
        return Vec::new();
    };
    let is_source = |other: &&ScannedFile| match other.lineage.age {
        _ if other.is_live() => may_be_made_from(file, other),
        Some(Age::Temporary) => *age != Age::Temporary,
        _ => false,
    };
    (family.files.iter().filter(is_source))
        .filter(|other| other.path != file.path && family.is_counted(other))
        .cloned()
        .collect()
}
