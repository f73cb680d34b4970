//! Gives each generation a cursor for every reader that wants it.

use super::records::Records;
use crate::source::chunker::Position;
use crate::source::follow::evidence::{Action, ScannedFile};
use crate::source::follow::interface::{GenerationId, ReaderId};
use crate::source::follow::ledger::{Presence, SKIP_ALL};

pub fn assign_readers(records: &mut Records, files: &[ScannedFile]) {
    let mut known: Vec<_> = (files.iter())
        .filter_map(|file| Some((file, file.generation?)))
        .collect();
    known.sort_by_key(|&(_, id)| records.ledger.generation(id).copy_of.is_some());
    for (file, id) in known {
        if records.options.skips_archives && !file.is_live() && records.is_own(id) {
            records.ledger.edit(id).skipped = true;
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
            let skip_to = match (from_end, record.compressed) {
                (false, _) => record.replaced_to.unwrap_or(0),
                (true, false) => record.stamp.size,
                (true, true) => SKIP_ALL,
            };
            if !has_original {
                activate(records, id, reader, skip_to);
            }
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

fn activate(records: &mut Records, id: GenerationId, reader: ReaderId, skip_to: u64) {
    if !records.ledger.generation(id).cursors.is_active(reader) {
        let cursors = &mut records.ledger.edit(id).cursors;
        cursors.activate(reader, Position::default(), skip_to);
        records.actions.push(Action::Read(id));
    }
}
