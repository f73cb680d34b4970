//! Finds the unknown files that another file of the family starts with, as after logrotate's `copy`,
//! and those that were made from the live file, as by `sed 5d app.log >app.log.new`.
//!
//! Only files that begin alike are read any further, so the archives of ordinary rotations cost nothing.

use super::resume::resume_point;
use super::scanner::Scanner;
use super::{BLOCK, DISTINCTIVE, information, pause, read_and_compare};
use crate::source::error::Cause;
use crate::source::follow::evidence::{
    Examination, Examined, Original, Overlap, ScannedFile, SearchTarget, SharedLines, WholeFile,
};
use crate::source::follow::mark::{LEAST_EVIDENCE, Mark, MarkBuilder};
use crate::source::follow::resemblance::{Resemblance, Sample, resemblance};
use crate::source::follow::trail::DENSE_LINES;
use crate::source::limits::Limits;
use crate::source::text::is_compressed;

pub async fn find(examination: &Examination, examined: &mut [Examined], limits: Limits) {
    find_prefixes(examination, examined, limits).await;
    find_copies_before_edits(examination, examined, limits).await;
    let Some(live) = &examination.live else {
        return;
    };
    for &index in &live.candidates {
        let found = &mut examined[index];
        let is_explained = !found.originals.is_empty()
            || found.is_prefix
            || (examination.targets.iter())
                .any(|other| other.id != live.id && found.continues.contains(&other.id));
        if found.failure.is_none() && !found.compressed && !is_explained {
            match shared_lines(live, found, limits).await {
                Ok(shared) => found.shared_lines = shared,
                Err(cause) => found.failure = Some(cause),
            }
        }
    }
}

/// Looks for the first lines of a new live file in the rotated one, unless it is known to continue that.
pub async fn compare_live(examination: &Examination, examined: &mut [Examined], limits: Limits) {
    let Some(id) = examination.predecessor else {
        return;
    };
    let known = examination.members.iter().map(|(file, _)| file);
    let archives = examined
        .iter()
        .filter(|found| found.continues.contains(&id));
    let mut old_files =
        (known.filter(|file| file.generation == Some(id))).chain(archives.map(|found| &found.file));
    let old = old_files.find(|file| !file.is_live()).cloned();
    let is_open = |found: &&mut Examined| {
        found.file.is_live()
            && !found
                .resume_point(id)
                .is_some_and(|resume| resume.is_proven)
    };
    if let Some((old, live)) = old.zip(examined.iter_mut().find(is_open)) {
        // If either cannot be read, its turn will say why.
        let found = resemblance_in_full(&live.file, &old, limits).await;
        live.resemblance = live.resemblance.max(found.unwrap_or_default());
    }
}

async fn resemblance_in_full(
    new: &ScannedFile,
    old: &ScannedFile,
    limits: Limits,
) -> Result<Resemblance, Cause> {
    let head = new.text(limits)?.head().to_vec();
    let old = old.open()?;
    if !is_compressed(&old) {
        let quick = resemblance(&head, &old, limits.max_line)?;
        if quick != Resemblance::Unknown {
            return Ok(quick);
        }
    }
    let mut sample = Sample::of(&head, limits.max_line);
    if head.contains(&b'\n') {
        let old = Scanner { file: old, limits };
        old.scan(u64::MAX, |line| sample.add(line.checksum)).await?;
    }
    Ok(sample.resemblance())
}

async fn shared_lines(
    live: &SearchTarget,
    found: &mut Examined,
    limits: Limits,
) -> Result<Option<SharedLines>, Cause> {
    let resume = match live.positions.last() {
        Some(leading) if leading.offset > 0 => resume_point(live, found, limits).await?,
        _ => None,
    };
    if let Some(resume) = resume.filter(|resume| resume.is_proven) {
        let moved = resume.edit.and_then(|mut edit| {
            found.moved_erasures = edit.erasures;
            edit.moves.pop()
        });
        let end =
            (moved.map(|step| step.to).or(live.positions.last().copied())).unwrap_or_default();
        let has_more = end.offset < found.file.stat.stamp.size;
        // A few lines in common and then others may be a banner.
        if (!has_more || end.lines >= DENSE_LINES) && whole_of(found, limits).await.is_some() {
            return Ok(Some(SharedLines {
                with: live.id,
                is_edited_copy: true,
                has_more,
            }));
        }
    }
    let Some(old) = &live.file else {
        return Ok(None);
    };
    let resemblance = resemblance(found.file.text(limits)?.head(), old, limits.max_line)?;
    Ok((resemblance >= Resemblance::SoFar).then_some(SharedLines {
        with: live.id,
        is_edited_copy: false,
        has_more: true,
    }))
}

async fn find_prefixes(examination: &Examination, examined: &mut [Examined], limits: Limits) {
    let unknown = (examined.iter())
        .filter(|found| found.failure.is_none() && !found.file.is_relative())
        .filter(|found| found.file.generation.is_none())
        .map(|found| (found.file.clone(), found.head.clone()));
    let originals: Vec<_> = examination.members.iter().cloned().chain(unknown).collect();
    for (file, head) in &originals {
        let mut marks = Vec::new();
        for (index, found) in examined.iter_mut().enumerate() {
            if found.file.path != file.path && found.head.may_agree_with(head) {
                marks.extend(whole_of(found, limits).await.map(|mark| (index, mark)));
            }
        }
        if marks.is_empty() {
            continue;
        }
        let (original, matched) = read_and_compare(file, &[], &marks, limits).await;
        for (index, mark) in marks.iter().filter(|(index, _)| matched.contains(index)) {
            let overlap = match original.mark.length > mark.length {
                true => Overlap::Longer,
                false => Overlap::Equal,
            };
            let path = file.path.clone();
            examined[*index].originals.push(Original { path, overlap });
        }
    }
}

/// Such a copy is not the start of the edited file.
async fn find_copies_before_edits(
    examination: &Examination,
    examined: &mut [Examined],
    limits: Limits,
) {
    for target in &examination.targets {
        let is_edited = |found: &&Examined| {
            found
                .resume_point(target.id)
                .is_some_and(|resume| resume.edit.is_some())
        };
        let edited: Vec<_> = examined
            .iter()
            .filter(is_edited)
            .map(|found| found.file.path.clone())
            .collect();
        for found in examined.iter_mut().filter(|_| !edited.is_empty()) {
            let is_earlier = found.continues.contains(&target.id)
                || found.complete && target.mark.goes_beyond(&found.mark);
            if is_earlier && whole_of(found, limits).await.is_some() {
                let others = edited.iter().filter(|&path| *path != found.file.path);
                let overlap = Overlap::EditOf(target.id);
                (found.originals).extend(others.cloned().map(|path| Original { path, overlap }));
            }
        }
    }
}

/// The mark of all of a file that could be a copy.
async fn whole_of(found: &mut Examined, limits: Limits) -> Option<Mark> {
    if found.file.is_live() || found.failure.is_some() || found.head.length < LEAST_EVIDENCE {
        return None;
    }
    if found.whole.is_none() {
        found.whole = read_whole(&found.file, limits).await.ok();
    }
    Some(found.whole.as_ref()?.mark.clone())
}

async fn read_whole(file: &ScannedFile, limits: Limits) -> Result<WholeFile, Cause> {
    let mut text = file.text(limits)?;
    let mut builder = MarkBuilder::default();
    loop {
        let block = text.next_block(BLOCK)?;
        builder.feed(&block);
        if (block.len() as u64) < BLOCK {
            return Ok(WholeFile {
                mark: builder.mark(),
                is_distinctive: information(text.head(), builder.length()) >= DISTINCTIVE,
            });
        }
        pause().await;
    }
}
