//! Takes the quick looks at a family's files that reconciling needs: whether each still holds what
//! the records with its inode have seen, and how a new live file begins.

use super::evidence::{Evidence, Match, Scan, ScannedFile};
use super::handle::{Likeness, Stat};
use super::interface::GenerationId;
use super::ledger::{Ledger, Presence};
use super::mark::Mark;
use super::read::Descriptors;
use super::resemblance::{Resemblance, resemblance};
use crate::source::limits::Limits;
use crate::source::text::{Text, is_compressed};

pub fn inspect(
    scan: &Scan,
    ledger: &Ledger,
    descriptors: &mut Descriptors,
    limits: Limits,
) -> Evidence {
    let mut evidence = Evidence::default();
    for (id, generation) in ledger.members(&scan.family) {
        if let Some(file) = descriptors.if_open(id) {
            let text = (generation.mark.length == 0).then(|| Text::open(file, limits).ok());
            let mark = text.flatten().map(|text| Mark::of_head(text.head()));
            evidence.open.insert(id, mark);
        }
    }
    for file in &scan.files {
        let mut ids: Vec<_> = ledger.with_inode(file.stat.handle.inode).collect();
        let is_same = |id| ledger.generation(id).likeness(&file.stat) == Likeness::Same;
        let is_own = |id| ledger.generation(id).family == scan.family;
        ids.retain(|&id| is_same(id) || is_own(id));
        ids.sort_by_key(|&id| (!is_same(id), !is_own(id)));
        let matches: Vec<_> = (ids.iter())
            .map(|&id| compare(file, id, is_own(id), ledger, descriptors))
            .collect();
        let is_known = |found: &Match| {
            let is_intact = is_own(found.id) && is_same(found.id) && found.is_intact == Some(true);
            let record = ledger.generation(found.id);
            let has_first_lines = record.mark.length == 0 && file.stat.stamp.size > 0;
            is_intact && !has_first_lines && !record.is_copy_moved_to(&file.path)
        };
        let orphans = || ledger.members_that_are(&scan.family, Presence::Orphan);
        if file.is_live()
            && (!matches.first().is_some_and(is_known) || !orphans().is_empty())
            && let Ok(opened) = file.open()
        {
            evidence.live_is_compressed = is_compressed(&opened);
            let text = (!evidence.live_is_compressed).then(|| Text::open(&opened, limits).ok());
            evidence.live_head = text.flatten().map(|text| text.head().to_vec());
            let head = evidence.live_head();
            let marks = ledger.erasure_marks();
            let fitting = marks.filter(|(_, mark)| mark.starts_like(head) && mark.fits(&opened));
            evidence.live_erasures = fitting.map(|(id, _)| id).collect();
            evidence.repeated = orphans();
            evidence.repeated.retain(|&id| {
                let orphan = ledger.generation(id);
                orphan.path == file.path && orphan.mark.fits(&opened)
            });
        }
        evidence.matches.push(matches);
    }
    if let Some(head) = &evidence.live_head {
        evidence.resemblance =
            to_last_live(head, scan, ledger, descriptors, limits).unwrap_or_default();
    }
    evidence
}

/// `None` unless the file that was live last is another, and can be read.
fn to_last_live(
    head: &[u8],
    scan: &Scan,
    ledger: &Ledger,
    descriptors: &Descriptors,
    limits: Limits,
) -> Option<Resemblance> {
    let id = ledger.last_written(&scan.family)?;
    let record = ledger.generations.get(&id)?;
    if record.compressed {
        return head.contains(&b'\n').then_some(Resemblance::Unknown);
    }
    let handle = record.handle?;
    let old = match scan.files.iter().find(|file| handle.is(&file.stat.handle)) {
        Some(file) if file.is_live() => return None,
        Some(file) => file.open().ok()?,
        None => descriptors.if_open(id)?.clone(),
    };
    resemblance(head, &old, limits.max_line).ok()
}

fn compare(
    file: &ScannedFile,
    id: GenerationId,
    is_own: bool,
    ledger: &Ledger,
    descriptors: &mut Descriptors,
) -> Match {
    let record = ledger.generation(id);
    let stat = &file.stat;
    let original = (!is_own).then(|| Stat::at(&record.path).ok()?).flatten();
    let original = original.filter(|original| original.handle.is(&stat.handle));
    let is_unwritten = record.stamp == stat.stamp;
    let is_same = record.likeness(stat) == Likeness::Same;
    let is_intact = if record.compressed || is_unwritten && is_same && record.watch.trusted {
        Some(is_unwritten)
    } else {
        let opened = match is_same && is_own {
            true => descriptors.get(id, stat.handle, &file.path),
            false => file.open(),
        };
        let resumed = opened
            .ok()
            .and_then(|opened| record.mark.resume(&opened).ok());
        resumed.map(|builder| builder.is_some())
    };
    Match {
        id,
        also_on: original.map(|original| original.device),
        is_intact,
    }
}
