//! When a new file at the live name may be the same log, as after rsync, an editor or `sed -i`.
//!
//! Its *predecessor* is the generation that was live last. The new file is not read until it has been
//! examined, and nor is the old one, so that the cursors stay where they were sought. An ordinary rotation
//! is spared that: a rotated generation is a predecessor only if the new file resembles it.

use super::copies::has_fresh_copy;
use super::family::{FamilyView, RECENTLY};
use crate::source::follow::evidence::{Evidence, Examined, ResumePoint, ScannedFile};
use crate::source::follow::handle::Stamp;
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::{Generation, Ledger, Presence};
use crate::source::follow::mark::{LEAST_EVIDENCE, Mark};
use crate::source::follow::path::SharedPath;
use crate::source::follow::resemblance::{END_BYTES, Resemblance};

pub fn predecessor(
    ledger: &Ledger,
    key: &SharedPath,
    files: &[ScannedFile],
) -> Option<GenerationId> {
    let live = files.iter().find(|file| file.is_new_live())?;
    let id = ledger.last_written(key)?;
    let record = ledger.generations.get(&id)?;
    let is_in_scan = files.iter().any(|file| file.generation == Some(id));
    ((is_in_scan || record.presence != Presence::Present)
        && record.family == *key
        && (!record.compressed || is_in_scan && record.complete && is_rotated(record, live))
        && record.mark.length >= LEAST_EVIDENCE)
        .then_some(id)
}

/// Whether the old file has a rotated name. `sed -i.bak` and editors keep it under one of their own.
pub fn is_rotated(old: &Generation, live: &ScannedFile) -> bool {
    old.path != live.path && !old.watch.is_relative
}

/// Whether the live file may continue a generation although that was rotated.
pub fn may_continue(
    family: &FamilyView,
    id: GenerationId,
    live: &ScannedFile,
    evidence: &Evidence,
) -> bool {
    let FamilyView { demand, now, .. } = *family;
    let old = family.ledger.generation(id);
    let Stamp { size, modified } = live.stat.stamp;
    match evidence.live_head.as_deref() {
        None => false,
        Some([]) => !demand.once && now.age(modified) < now.delays.copying,
        Some(head) => {
            evidence.resemblance != Resemblance::None
                // Its first lines may all have been changed.
                || size >= END_BYTES
                || head.contains(&b'\n') && Mark::of_head(head).may_agree_with(&old.mark)
        }
    }
}

/// Whether a live file with this head may be the old content on its way to being written again.
pub fn may_be_unfinished(
    old: &Generation,
    live: &ScannedFile,
    head: &Mark,
    resemblance: Resemblance,
) -> bool {
    live.stat.stamp.size < old.mark.length
        && (resemblance >= Resemblance::SoFar
            || !is_rotated(old, live) && head.may_agree_with(&old.mark))
}

/// Whether a reader has moved since its place in the new file was sought.
pub fn is_outdated(old: &Generation, resume: Option<&ResumePoint>) -> bool {
    let Some(edit) = resume.and_then(|resume| resume.edit.as_ref()) else {
        return false;
    };
    let was_sought = |offset| offset == 0 || edit.moves.iter().any(|step| step.from == offset);
    !old.cursors
        .all()
        .iter()
        .all(|cursor| was_sought(cursor.at.offset))
}

/// Whether it is too early to say that a file that is being written again lacks lines that it had.
pub fn is_being_rewritten(
    family: &FamilyView,
    id: GenerationId,
    found: &Examined,
    live: &ScannedFile,
) -> bool {
    let FamilyView { ledger, now, .. } = *family;
    let old = ledger.generation(id);
    let is_short = match found.resume_point(id) {
        Some(resume) => resume.is_cut_short,
        None => may_be_unfinished(old, &found.file, &found.head, found.resemblance),
    };
    // Unless a whole new file has taken the old one's place, it is written under the live name.
    let is_written_here = old.handle.is_none() || old.path != found.file.path;
    let pause = match is_written_here && !family.demand.once {
        true => now.delays.copying,
        false => now.delays.settle,
    };
    is_short
        && (found.resume_point(id).is_some() || !has_fresh_copy(ledger, id))
        && now.age(live.stat.stamp.modified) < pause
        && (old.watch.replaced).is_none_or(|at| now.instant - at < RECENTLY)
}
