//! Gives each generation a cursor for every reader that wants it.

use super::records::Records;
use crate::source::chunker::Position;
use crate::source::follow::evidence::{Action, ScannedFile};
use crate::source::follow::interface::{GenerationId, ReaderId};
use crate::source::follow::ledger::{Presence, SKIP_ALL, Successor};

pub fn assign_readers(records: &mut Records, files: &[ScannedFile]) {
    let mut known: Vec<_> = (files.iter())
        .filter_map(|file| Some((file, file.generation?)))
        .collect();
    known.sort_by_key(|&(_, id)| !records.ledger.generation(id).is_original());
    for (file, id) in known {
        if records.options.skips_archives && !file.is_live() && records.is_own(id) {
            records.ledger.edit(id).skipped = true;
        }
        // The old file has been put back, and its successor is gone.
        if let Some(successor) = records.ledger.generation(id).successor
            && file.is_live()
            && (records.ledger.generations.get(&successor.generation))
                .is_none_or(|it| it.has_given_up())
        {
            records.ledger.edit(id).successor = None;
        }
        if let Some(surveyor) = records.demand.surveyor {
            activate(records, id, surveyor, 0);
        }
        for (reader, from_end) in records.options.readers(file, records.ledger.generation(id)) {
            let record = records.ledger.generation(id);
            // A copy is only for a reader that names it and not its original. An original that is
            // gone may yet turn up in a file that the reader does name.
            let has_original = record.copy_of.is_some_and(|copy| {
                let original = records.ledger.generations.get(&copy.generation);
                original.is_none_or(|original| {
                    original.cursors.has(reader) || original.presence != Presence::Present
                }) || !records.options.is_named(file)
            });
            if has_original {
                continue;
            }
            let skip_to = match (from_end, record.compressed) {
                _ if record.cursors.has(reader) => 0,
                (false, _) => repeated_to(records, id, reader, file),
                (true, false) => record.stamp.size,
                (true, true) => SKIP_ALL,
            };
            activate(records, id, reader, skip_to);
        }
    }
    // A deleted file that an earlier follower had open is in no scan.
    for id in records.members_that_are(Presence::Draining) {
        for cursor in records.ledger.generation(id).cursors.all().to_vec() {
            if records.options.has_reader(cursor.reader) {
                activate(records, id, cursor.reader, 0);
            }
        }
    }
    if records.options.follows && !records.ledger.families[records.key].followed {
        records.ledger.families.edit(records.key).followed = true;
    }
}

/// The offset up to which a new reader passes over a file, since it gets those lines from the file's
/// successor. Where that has only some of them, the reader errs by the lesser part.
fn repeated_to(
    records: &mut Records,
    id: GenerationId,
    reader: ReaderId,
    file: &ScannedFile,
) -> u64 {
    let is_read = |successor: &Successor| {
        let record = records.ledger.generations.get(&successor.generation);
        record.is_some_and(|record| {
            record.cursors.has(reader)
                || matches!(record.presence, Presence::Draining | Presence::Orphan)
        })
    };
    let Some(successor) = records.ledger.generation(id).successor.filter(is_read) else {
        return 0;
    };
    // An editor's backup has nothing that is wanted.
    let lacking = if file.is_relative() {
        0
    } else {
        successor.lacking_lines
    };
    if lacking > successor.kept_lines {
        let cause = format!(
            "{} of its lines are also in the file that followed it",
            successor.kept_lines
        );
        records.ledger.add_gap(
            &file.path,
            format!("{cause}, and count twice in a new view"),
        );
        return 0;
    }
    if lacking > 0 {
        let cause = format!("the file that followed it has all but {lacking} of its lines");
        records.ledger.add_gap(
            &file.path,
            format!("{cause}, and a new view counts only that"),
        );
    }
    successor.repeats_to
}

fn activate(records: &mut Records, id: GenerationId, reader: ReaderId, skip_to: u64) {
    if !records.ledger.generation(id).cursors.is_active(reader) {
        let cursors = &mut records.ledger.edit(id).cursors;
        cursors.activate(reader, Position::default(), skip_to);
        records.actions.push(Action::Read(id));
    }
}
