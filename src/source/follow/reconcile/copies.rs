//! Which files only repeat the start of another, as logrotate's `copy` leaves them, or are an
//! edited form of the live file.
//!
//! Such a file gets a record without readers, so that it is still known once it is compressed. If its
//! original is then truncated or deleted, the generation moves into the longest copy.

use super::family::{FamilyView, earliest_copy};
use crate::source::follow::evidence::{Examined, Original, Overlap, ScannedFile};
use crate::source::follow::handle::Nanos;
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::{CopyOf, Generation, Ledger, Presence};
use crate::source::follow::mark::WINDOW;
use crate::source::follow::names::Age;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogCopy {
    pub of: CopyOf,
    /// Why it may be wrong to leave it out.
    pub doubt: Option<&'static str>,
}

/// The generation that a file is a copy of. Longer files must have got their records first.
pub fn as_prefix_copy(family: &FamilyView, found: &Examined) -> Option<LogCopy> {
    let whole = found.whole.as_ref()?;
    found.originals.iter().find_map(|original| {
        let (file, of) = generation_in(family, original)?;
        let record = family.ledger.generation(of);
        let is_made_from = file.is_live() && may_be_made_from(&found.file, file);
        let is_older = matches!(
            (&found.file.lineage.age, &file.lineage.age),
            (Some(ours), Some(theirs)) if ours.is_older_than(theirs)
        );
        let is_copy = match original.overlap {
            // The newest of these waits for a truncation, which would leave no doubt.
            _ if !whole.is_distinctive => {
                is_made_from
                    && !found.is_prefix
                    && !found.file.is_relative()
                    && whole.mark.length >= WINDOW as u64
            }
            Overlap::Longer => true,
            Overlap::EditOf(id) => id == of,
            Overlap::Equal if found.file.is_relative() => {
                is_made_from && record.counted_to() > Some(0)
            }
            Overlap::Equal => is_made_from || record.was_live && is_older,
        };
        // A copy counts if it is asked for instead of its original.
        let is_left_out =
            family.is_counted(file) || !found.file.is_relative() && !family.is_counted(&found.file);
        let is_outdated = matches!(original.overlap, Overlap::EditOf(_))
            || record.copy_of.is_some_and(|copy| copy.is_outdated);
        (is_copy && is_left_out).then_some(LogCopy {
            of: CopyOf {
                generation: record.copy_of.map_or(of, |copy| copy.generation),
                is_outdated,
            },
            doubt: (!whole.is_distinctive)
                .then_some("its lines repeat so much that it may be another generation"),
        })
    })
}

/// The live generation, if a file is an edited copy of it. Most take the log's name a moment later.
pub fn as_edited_copy(family: &FamilyView, found: &Examined, is_outsider: bool) -> Option<LogCopy> {
    let shared = found.shared_lines.filter(|shared| shared.is_edited_copy)?;
    let file = &found.file;
    let original = family.file_of(shared.with).filter(|file| file.is_live())?;
    // A relative that grows again after it was left out is a log that gets some of the same lines.
    let has_grown = file.is_relative()
        && (family.members()).any(|(id, record)| {
            record.copy_of.is_some() && record.path == file.path && found.continues.contains(&id)
        });
    let doubt = if !is_outsider && file.lineage.age != Some(Age::Temporary) {
        Some("it differs from that, and may be another generation")
    } else if shared.has_more && file.stat.stamp.size > original.stat.stamp.size {
        Some("it has more lines, which count only if it takes that name")
    } else {
        None
    };
    let of = CopyOf {
        generation: shared.with,
        is_outdated: true,
    };
    (!has_grown).then_some(LogCopy { of, doubt })
}

/// Whether a known file is to be compared with the others before a new reader gets it. topnd 0.1.0
/// recorded copies as generations, or as logs of their own.
pub fn needs_review(family: &FamilyView, file: &ScannedFile) -> bool {
    let key = &family.options.family;
    let log = &family.ledger.families[key];
    let is_due = family.options.is_introducing && log.was_stored && !log.is_reviewed;
    is_due
        && !file.is_live()
        && file.generation.is_some_and(|id| {
            let record = family.ledger.generation(id);
            record.is_original() && (record.family != *key || !record.was_live)
        })
}

/// Whether a file is the start of one that is itself still to be judged.
pub fn awaits_original(family: &FamilyView, found: &Examined) -> bool {
    let is_open = |original: &Original| {
        original.overlap != Overlap::Equal && generation_in(family, original).is_none()
    };
    found.is_distinctive() && found.originals.iter().any(is_open)
}

/// Whether a file that is to count has just the lines of a generation that was seen being written.
pub fn repeats_a_log(family: &FamilyView, found: &Examined) -> bool {
    found.is_distinctive()
        && found.originals.iter().any(|original| {
            generation_in(family, original).is_some_and(|(file, id)| {
                family.ledger.generation(id).was_live && family.is_counted(file)
            })
        })
}

fn generation_in<'a>(
    family: &FamilyView<'a>,
    original: &Original,
) -> Option<(&'a ScannedFile, GenerationId)> {
    let file = family
        .files
        .iter()
        .find(|file| file.path == original.path)?;
    Some((file, file.generation?))
}

/// A copy cannot be older than what it was copied from.
pub fn may_be_made_from(copy: &ScannedFile, original: &ScannedFile) -> bool {
    let made = (copy.stat.handle.born.unwrap_or(Nanos::MAX)).min(copy.stat.stamp.modified);
    original.stat.handle.born.is_none_or(|born| born <= made)
}

/// The copy into which a generation can move.
pub fn longest_copy(ledger: &Ledger, id: GenerationId) -> Option<GenerationId> {
    let of_it = Some(CopyOf {
        generation: id,
        is_outdated: false,
    });
    let members = ledger.members(&ledger.generation(id).family);
    let copies =
        members.filter(|(_, copy)| copy.presence == Presence::Present && copy.copy_of == of_it);
    let (longest, _) = copies.max_by_key(|&(id, copy)| (copy.mark.length, id))?;
    Some(longest)
}

pub fn has_fresh_copy(ledger: &Ledger, id: GenerationId) -> bool {
    longest_copy(ledger, id)
        .is_some_and(|copy| is_fresh(ledger.generation(copy), ledger.generation(id)))
}

/// Whether a copy was made for the truncation or deletion that followed, as rotators do it.
pub fn is_fresh(copy: &Generation, original: &Generation) -> bool {
    let is_read = original.counted_to() >= original.length();
    original
        .length()
        .is_some_and(|length| length <= copy.mark.length)
        && (original.handle.is_none() || !original.live)
        || original.handle.is_none() && is_read && copy.stamp.modified >= earliest_copy(original)
}
