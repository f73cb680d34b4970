//! Which unknown file holds each generation whose own file is gone or rewritten.

use std::cmp::Reverse;

use super::copies::has_fresh_copy;
use super::family::{FamilyView, RECENTLY, earliest_copy};
use super::pairing::pair_up;
use super::succession::is_rotated;
use crate::source::follow::evidence::{Examined, ScannedFile, SearchTarget, UnknownFile};
use crate::source::follow::handle::Nanos;
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::{Generation, Presence};
use crate::source::follow::mark::CONVINCING_BYTES;
use crate::source::follow::names::{Age, extends, without_compression};

/// The ways in which a file can hold a generation, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    /// The new live file has lines of its predecessor that no other log would.
    Replacement,
    /// It starts with all that was read.
    Continuation,
    /// It has the last lines that were read, at other offsets.
    Edit,
    /// It is shorter, since lines were read that were written after the copy was made.
    Shorter,
    /// It goes on from the generation in any other way.
    Likeness,
    /// It takes the place of an archive that could not be read to its end.
    Repair,
    /// It is the archive of an old file that was kept when a new one continued it.
    Backup,
}

/// The records that may claim a file, in the order in which they choose.
pub fn claimants(family: &FamilyView) -> Vec<GenerationId> {
    let mut claimants: Vec<_> = family
        .members()
        .filter(|&(id, record)| match record.presence {
            _ if family.predecessor == Some(id) => true,
            Presence::Present => false,
            Presence::Lost {
                expected: false,
                since,
            } if family.now.age(since) > RECENTLY => record.mark.length >= CONVINCING_BYTES,
            _ => record.mark.length > 0,
        })
        .collect();
    claimants.sort_by_key(|&(id, record)| {
        (
            record.copy_of.is_some(),
            record.has_given_up(),
            Reverse(record.mark.length),
            record.live,
            id,
        )
    });
    claimants.into_iter().map(|(id, _)| id).collect()
}

/// Each file's claimant.
pub fn claims(family: &FamilyView, files: &[Examined]) -> Vec<Option<GenerationId>> {
    use Claim::{Backup, Continuation, Edit, Likeness, Repair, Replacement, Shorter};
    let mut claims = vec![None; files.len()];
    let mut claimants = claimants(family);
    for claim in [
        Replacement,
        Continuation,
        Edit,
        Shorter,
        Likeness,
        Repair,
        Backup,
    ] {
        let choices = claimants.iter().map(|&id| {
            let orphan = family.ledger.generation(id);
            let mut choices: Vec<_> = (0..files.len())
                .filter(|&index| claims[index].is_none() && files[index].failure.is_none())
                .filter(|&index| fits(family, claim, id, &files[index]))
                .collect();
            // Rotated names first; then any that kept the orphan's time, as compressors do.
            choices.sort_by_key(|&index| {
                let file = &files[index].file;
                (
                    file.is_relative(),
                    files[index].is_outgrown(),
                    file.stat.stamp.modified != orphan.stamp.modified,
                )
            });
            choices
        });
        let owners = pair_up(&choices.collect::<Vec<_>>(), files.len());
        for (claim, owner) in claims.iter_mut().zip(owners) {
            *claim = claim.or(owner.map(|owner| claimants[owner]));
        }
        claimants.retain(|&id| !claims.contains(&Some(id)));
    }
    claims
}

fn fits(family: &FamilyView, claim: Claim, id: GenerationId, found: &Examined) -> bool {
    let orphan = family.ledger.generation(id);
    let resume = found.resume_point(id);
    let may_be_replaced = !orphan.compressed || family.predecessor == Some(id);
    if found.file.is_live() && !found.compressed && may_be_replaced {
        // After a truncation, a doubtful likeness gives way to any copy that was made for it.
        let is_truncated = orphan.handle.is_none();
        return resume.is_some_and(|resume| match claim {
            Claim::Replacement => {
                resume.is_distinctive
                    && !resume.may_be_a_cycle
                    && (resume.is_certain || !is_truncated)
            }
            // Lines that say little are no reason to think that a rotated file was replaced.
            Claim::Likeness if orphan.presence == Presence::Present => resume.is_distinctive,
            Claim::Likeness => !(is_truncated && has_fresh_copy(family.ledger, id)),
            _ => false,
        });
    }
    let continues = found.continues.contains(&id);
    let is_equal = continues && found.complete && found.mark.length == orphan.mark.length;
    let is_stale_copy = found.is_outgrown() && orphan.live;
    let fits = match claim {
        _ if orphan.presence == Presence::Present => false,
        Claim::Backup => {
            orphan.successor.is_some() && (is_equal || continues && found.originals.is_empty())
        }
        _ if orphan.successor.is_some() => false,
        Claim::Continuation if orphan.copy_of.is_some() => is_equal,
        _ if orphan.copy_of.is_some() => false,
        Claim::Replacement => false,
        Claim::Continuation => continues && !is_stale_copy,
        Claim::Edit => {
            resume.is_some_and(|resume| resume.is_distinctive && !resume.is_cut_short)
                && !is_stale_copy
        }
        Claim::Shorter => {
            orphan.was_live
                    && !orphan.compressed
                    && !orphan.has_given_up()
                    && !found.is_outgrown()
                    && found.complete
                    && orphan.mark.goes_beyond(&found.mark)
                    // A file that is edited under its own name is no copy.
                    && (resume.is_none() || found.file.path != orphan.path)
        }
        Claim::Likeness => {
            let has_its_place = found.file.path == orphan.path && !may_have_expired(family, orphan);
            !is_stale_copy && resume.is_some_and(|resume| resume.is_distinctive || has_its_place)
        }
        Claim::Repair => {
            orphan.compressed
                && !orphan.complete
                && orphan.counted_to() == Some(0)
                && without_compression(orphan.path.name())
                    == without_compression(found.file.path.name())
        }
    };
    fits && may_become(family, orphan, found)
}

/// Whether another generation may have taken the name of one that was read to its end.
pub fn may_have_expired(family: &FamilyView, orphan: &Generation) -> bool {
    let age = family.demand.names.lineage(orphan.path.name()).age;
    !matches!(age, Some(Age::Dated(_))) && (orphan.complete || !orphan.compressed)
}

/// The generations whose last lines are to be looked for, and in which of the files.
pub fn search_targets(family: &FamilyView, files: &[UnknownFile]) -> Vec<SearchTarget> {
    let targets = claimants(family).into_iter().filter_map(|id| {
        let record = family.ledger.generation(id);
        let is_predecessor = family.predecessor == Some(id);
        let is_expected = record.presence != Presence::Present
            && record.successor.is_none()
            && !record.has_given_up()
            && record
                .cursors
                .all()
                .iter()
                .any(|cursor| cursor.at.offset > 0);
        let stem = without_compression(record.path.name());
        let is_candidate = |file: &ScannedFile| match record.compressed {
            _ if file.is_live() && is_predecessor => true,
            true => is_expected && without_compression(file.path.name()) == stem,
            false => is_expected && !file.is_live(),
        };
        search_target(family, id, files, is_candidate)
    });
    targets.collect()
}

/// The generation that is or was last live, and the files that may be edited copies of it.
pub fn live_target(family: &FamilyView, files: &[UnknownFile]) -> Option<SearchTarget> {
    let id = family.ledger.last_written(&family.options.family)?;
    let is_live = family.file_of(id)?.is_live() || family.predecessor == Some(id);
    let record = family.ledger.generation(id);
    let is_sought =
        is_live && !record.compressed && (record.is_known() || family.options.is_introducing);
    // A second log that gets the same requests is begun together with the first, and a copy later.
    let margin = family.now.delays.settle.as_nanos() as Nanos;
    let is_twin = |file: &ScannedFile| {
        let times = file.stat.handle.born.zip(record.watch.first_written);
        file.is_relative()
            && times.is_some_and(|(born, written)| born < written.saturating_add(margin))
    };
    search_target(family, id, files, |file| {
        is_sought && !file.is_live() && !is_twin(file)
    })
}

fn search_target(
    family: &FamilyView,
    id: GenerationId,
    files: &[UnknownFile],
    is_candidate: impl Fn(&ScannedFile) -> bool,
) -> Option<SearchTarget> {
    let record = family.ledger.generation(id);
    let candidates: Vec<_> = (0..files.len())
        .filter(|&index| is_candidate(&files[index].file))
        .collect();
    (!candidates.is_empty()).then(|| SearchTarget {
        id,
        path: record.path.clone(),
        mark: record.mark.clone(),
        positions: record.cursors.positions(),
        trails: record.trails.clone(),
        erasures: family.ledger.erasures_of(id).cloned().collect(),
        is_rotated: (family.files.iter()).any(|file| file.is_live() && is_rotated(record, file)),
        file: None,
        candidates,
    })
}

/// Keeps an archive that has merely expired from claiming a missed generation that looks alike,
/// and any generation from claiming another log that was written beside it.
fn may_become(family: &FamilyView, orphan: &Generation, found: &Examined) -> bool {
    let file = &found.file;
    let stem = without_compression(orphan.path.name());
    let is_twin = file.is_relative()
        && !found.compressed
        && (orphan.sealed && orphan.handle.is_none() || !is_younger(file, orphan));
    let has_its_name = file.lineage.names.iter().any(|name| name == stem)
        || file.is_relative() && extends(file.path.name(), stem);
    match (family.demand.names.lineage(stem).age, &file.lineage.age) {
        _ if orphan.has_copy(&file.stat) => true,
        _ if is_twin => false,
        _ if orphan.live || orphan.handle.is_none() || has_its_name => true,
        _ if orphan.stamp.modified == file.stat.stamp.modified => true,
        _ if orphan.compressed => false,
        (None | Some(Age::Temporary), _) => true,
        (Some(Age::Dated(_)), Some(Age::Dated(_))) | (Some(_), None) => false,
        (Some(before), Some(after)) => found.compressed && !before.is_older_than(after),
    }
}

/// Whether a file was made late enough to be a copy of all that a record has seen.
pub fn is_younger(file: &ScannedFile, record: &Generation) -> bool {
    file.stat
        .handle
        .born
        .is_none_or(|born| born >= earliest_copy(record))
        || file.stat.stamp.modified == record.stamp.modified
}
