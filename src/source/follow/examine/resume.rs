//! Finds the files that go on from a generation whose own file is gone or rewritten, and in each the
//! place after the last line that every reader has had.

use std::fs::File;

use super::align::{LandmarkIndex, Pair, edit_distances};
use super::anchors::carry;
use super::scanner::{Line, Scanner};
use super::{BLOCK, DISTINCTIVE, information, pause};
use crate::source::chunker::Position;
use crate::source::error::Cause;
use crate::source::follow::erasure::Cut;
use crate::source::follow::evidence::{Edit, Examined, Move, ResumePoint, SearchTarget};
use crate::source::follow::mark::{CONVINCING_BYTES, LEAST_EVIDENCE, WINDOW};
use crate::source::follow::read::is_abandoned;
use crate::source::follow::resemblance::Resemblance;
use crate::source::follow::trail::{DENSE_LINES, FEW, Landmark, Trail, kept_numbers, read_back};
use crate::source::limits::Limits;
use crate::source::lines::count_newlines;
use crate::source::pread::read_range;
use crate::source::text::Text;

/// The most lines after an anchor that are aligned one by one.
const MOST_ALIGNED: usize = 2 * DENSE_LINES as usize;

/// Where reading goes on in the new file.
#[derive(Clone, Copy, Default)]
struct Place {
    /// How many of its lines have been counted.
    line: u64,
    /// The number that the last of them had.
    old_line: u64,
    is_distinctive: bool,
    is_certain: bool,
    is_cut_short: bool,
    may_be_a_cycle: bool,
    is_beyond_chance: bool,
}

pub async fn find(targets: &[SearchTarget], examined: &mut [Examined], limits: Limits) {
    for target in targets {
        let is_archived = (examined.iter())
            .any(|found| !found.file.is_live() && found.continues.contains(&target.id));
        for &index in &target.candidates {
            let found = &mut examined[index];
            let is_anothers = (targets.iter()).any(|other| found.continues.contains(&other.id));
            let is_explained = !found.file.is_live() && (is_archived || is_anothers);
            // A relative that begins otherwise is more likely another log with some of the same lines.
            let is_other_log = found.file.is_relative()
                && found.file.path != target.path
                && !found.head.may_agree_with(&target.mark);
            if found.failure.is_some() || is_explained || is_other_log {
                continue;
            }
            match resume_point(target, found, limits).await {
                Ok(Some(resume)) if found.file.is_live() => {
                    if may_repeat(&resume, target, found) {
                        found.resemblance = Resemblance::End;
                    }
                    found.resume_points.extend(match target.is_rotated {
                        true => despite_rotation(resume, target),
                        false => Some(resume),
                    });
                }
                Ok(resume) => found.resume_points.extend(resume),
                Err(cause) => found.failure = Some(cause),
            }
        }
    }
}

/// Whether a live file has the last lines of a repetitive log in a way that a new log seldom would.
fn may_repeat(resume: &ResumePoint, target: &SearchTarget, found: &Examined) -> bool {
    let last = target.trails.iter().max_by_key(|trail| trail.offset);
    let is_telling =
        last.is_some_and(Trail::is_varied) && resume.is_certain == resume.is_distinctive;
    let has_same_head = found.head.length >= WINDOW as u64
        && target.mark.length >= WINDOW as u64
        && found.head.may_agree_with(&target.mark);
    !(resume.is_cut_short || resume.may_be_a_cycle)
        && (resume.edit.is_none() || has_same_head || is_telling)
}

/// After a rotation a new log is to be expected, so only a proof makes it the same.
fn despite_rotation(mut resume: ResumePoint, target: &SearchTarget) -> Option<ResumePoint> {
    let may_be_a_banner =
        resume.is_cut_short || resume.edit.is_none() && target.mark.length < WINDOW as u64;
    resume.is_certain &= !may_be_a_banner;
    resume.is_proven.then_some(resume)
}

pub async fn resume_point(
    target: &SearchTarget,
    found: &Examined,
    limits: Limits,
) -> Result<Option<ResumePoint>, Cause> {
    let scanner = Scanner {
        file: found.file.open()?,
        limits,
    };
    let locator = Locator {
        scanner,
        target,
        found,
    };
    let old_file = (target.file.as_deref()).filter(|file| target.mark.fits(file));
    let mut resume = if found.continues.contains(&target.id) {
        let text = found.file.text(limits)?;
        let information = information(text.head(), target.mark.length);
        if target.mark.length < CONVINCING_BYTES && (information as u64) < LEAST_EVIDENCE {
            return Ok(None);
        }
        let is_distinctive = information >= DISTINCTIVE;
        ResumePoint {
            id: target.id,
            is_distinctive,
            is_proven: is_distinctive,
            is_certain: is_distinctive,
            ..ResumePoint::default()
        }
    } else {
        match locator.edited(old_file).await? {
            Some(resume) => resume,
            None => return Ok(None),
        }
    };
    if let Some(old_file) = old_file {
        let is_final = is_abandoned(old_file)?;
        let size = old_file.metadata()?.len();
        let leading = target.positions.last().copied().unwrap_or_default();
        resume.repeats_to = Some(size);
        if size > target.mark.length || size > leading.offset && resume.edit.is_some() {
            match locator.common_end(old_file, leading, size).await? {
                Some(offset) => resume.repeats_to = Some(offset),
                None => resume.is_certain = false,
            }
        }
        resume
            .repeats_to
            .take_if(|offset| is_final && *offset == size);
    }
    Ok(Some(resume))
}

/// Looks for a generation's lines in one examined file.
struct Locator<'a> {
    scanner: Scanner,
    target: &'a SearchTarget,
    found: &'a Examined,
}

impl Locator<'_> {
    async fn edited(&self, old_file: Option<&File>) -> Result<Option<ResumePoint>, Cause> {
        let target = self.target;
        let Some((&leading, others)) = target.positions.split_last() else {
            return Ok(None);
        };
        let landmarks = self.landmarks(old_file, leading)?;
        let place = match landmarks.is_empty() {
            true => self.locate_by_mark(leading).await?,
            false => self.locate(&landmarks).await?,
        };
        // The same start, and then other lines, is what a program that prints a banner leaves.
        let is_same_log = |place: &Place| {
            (place.is_cut_short || place.old_line * 2 > leading.lines)
                && (place.is_distinctive || leading.lines >= DENSE_LINES)
        };
        let Some(place) = place.filter(is_same_log) else {
            return Ok(None);
        };
        let mut is_certain = place.is_certain;
        let mut new_lines = Vec::new();
        for &position in others {
            let theirs = self.locate(&self.landmarks(old_file, position)?).await?;
            let is_unmoved =
                |theirs: Place| !theirs.is_distinctive && theirs.line == position.lines;
            is_certain &= position.offset == 0
                || theirs.is_some_and(|theirs| theirs.is_certain || is_unmoved(theirs));
            let line = match theirs {
                Some(theirs) => theirs.line,
                None if position.offset == 0 => 0,
                None => (place.line + position.lines).saturating_sub(place.old_line),
            };
            new_lines.push((position.offset, line.min(place.line)));
        }
        new_lines.push((leading.offset, place.line));
        let mut edit = self.edit(&new_lines).await?;
        let cut = Cut {
            old: leading.lines,
            new: place.line,
        };
        for erasure in &target.erasures {
            let moved = carry(erasure, cut, &self.scanner).await?;
            edit.erasures.extend((!moved.is_empty()).then_some(moved));
        }
        Ok(Some(ResumePoint {
            id: target.id,
            edit: Some(edit),
            is_distinctive: place.is_distinctive,
            is_proven: place.is_beyond_chance
                && !place.may_be_a_cycle
                && place.old_line * 2 > leading.lines,
            is_certain,
            is_cut_short: place.is_cut_short,
            may_be_a_cycle: place.may_be_a_cycle,
            repeats_to: None,
        }))
    }

    /// The stored trail, and all the last lines if the old file is still at hand.
    fn landmarks(&self, old_file: Option<&File>, end: Position) -> Result<Vec<Landmark>, Cause> {
        let trail = (self.target.trails.iter()).find(|trail| trail.offset == end.offset);
        let mut landmarks = trail.map_or(Vec::new(), Trail::landmarks);
        if let Some(old_file) = old_file {
            let last = read_back(old_file, end, self.scanner.limits.max_line)?;
            landmarks.extend(last.into_iter().map(|(landmark, _)| landmark));
            landmarks.sort_by_key(|landmark| landmark.number);
            landmarks.dedup_by_key(|landmark| landmark.number);
        }
        Ok(landmarks)
    }

    async fn locate(&self, landmarks: &[Landmark]) -> Result<Option<Place>, Cause> {
        let Some(last) = landmarks.last() else {
            return Ok(None);
        };
        let landmark_index = LandmarkIndex::of(landmarks, &self.scanner).await?;
        let anchor = landmark_index.anchor();
        let same_line = Place {
            line: last.number,
            old_line: last.number,
            ..Place::default()
        };
        if landmark_index.is_all_in_place() {
            return Ok(Some(Place {
                is_distinctive: anchor.is_some(),
                is_certain: anchor.is_some(),
                is_beyond_chance: anchor.is_some_and(|anchor| anchor.is_beyond_chance),
                ..same_line
            }));
        }
        // `sed s/a/b/` changes many lines, and moves none.
        let pair = anchor.as_ref().map(|anchor| anchor.pair);
        let is_unmoved = pair.is_none_or(|pair| pair.line == landmarks[pair.index].number);
        if is_unmoved && landmark_index.absent() > FEW && landmark_index.has_same_times() {
            return Ok(Some(Place {
                is_distinctive: true,
                is_certain: !landmark_index.last_time_goes_on
                    || pair.is_some_and(|pair| pair.line == last.number),
                is_beyond_chance: true,
                ..same_line
            }));
        }
        match anchor {
            Some(anchor) => {
                let mut place = self.after_anchor(landmarks, anchor.pair).await?;
                place.is_certain &= anchor.is_certain;
                place.may_be_a_cycle = anchor.may_be_a_cycle;
                place.is_beyond_chance = anchor.is_beyond_chance;
                Ok(Some(place))
            }
            None if landmark_index.absent() <= FEW => self.near_old_place(landmarks).await,
            None => Ok(None),
        }
    }

    /// Decides what has become of the landmarks after the last that was found.
    async fn after_anchor(&self, landmarks: &[Landmark], anchor: Pair) -> Result<Place, Cause> {
        let old_line = landmarks[anchor.index].number;
        let rest = &landmarks[anchor.index + 1..];
        let place = |lines: usize, old_lines: usize, is_certain, is_cut_short| Place {
            line: anchor.line + lines as u64,
            old_line: old_line + old_lines as u64,
            is_distinctive: true,
            is_certain,
            is_cut_short,
            ..Place::default()
        };
        let Some(next) = rest.first() else {
            return Ok(place(0, 0, true, false));
        };
        // Nothing is known of the lines up to the next landmark, so they are taken as counted.
        if next.number > old_line + 1 {
            let mut last = anchor.line;
            let end = anchor.line + (next.number - old_line);
            let visit = |line: Line| last = last.max(line.end.lines);
            self.scanner.scan(end, visit).await?;
            let skipped = (last.min(end - 1) - anchor.line) as usize;
            return Ok(place(skipped, skipped, false, last < end));
        }
        let rest = &rest[..rest.len().min(MOST_ALIGNED)];
        let last = anchor.line + 2 * MOST_ALIGNED as u64;
        let new = self.scanner.lines(anchor.line + 1..=last).await?;
        let pairs = rest.iter().zip(&new);
        let same = pairs
            .take_while(|(old, new)| old.checksum == new.checksum)
            .count();
        let missing = rest.len() - same;
        let following = new.len() - same;
        if missing == 0 || following == 0 {
            return Ok(place(same, same, true, missing > 0));
        }
        let distances = edit_distances(&rest[same..], &new[same..]);
        let least = distances.iter().copied().min().unwrap_or(0);
        let mut best = (0..distances.len()).filter(|&lines| distances[lines] == least);
        Ok(match best.next() {
            Some(lines) if least * 2 <= missing => {
                place(same + lines, rest.len(), best.next().is_none(), false)
            }
            // The last lines were changed, or else deleted with just as many added.
            _ if missing <= FEW && following == missing => {
                place(rest.len(), rest.len(), false, false)
            }
            _ => place(same, same, false, false),
        })
    }

    /// In a log that repeats itself, the last lines can only be expected about where they were.
    async fn near_old_place(&self, landmarks: &[Landmark]) -> Result<Option<Place>, Cause> {
        let Some(old) = landmarks.last_chunk::<{ DENSE_LINES as usize }>() else {
            return Ok(None);
        };
        let first = old[0].number;
        let new = self
            .scanner
            .lines(first..=first + MOST_ALIGNED as u64)
            .await?;
        let distances = edit_distances(old, &new);
        let best =
            (0..distances.len()).min_by_key(|&lines| (distances[lines], lines.abs_diff(old.len())));
        Ok(best
            .filter(|&lines| distances[lines] <= FEW)
            .map(|lines| Place {
                line: first - 1 + lines as u64,
                old_line: first - 1 + DENSE_LINES,
                ..Place::default()
            }))
    }

    /// For a record without a trail, as formats 1 and 2 stored it. Its last window shows the place
    /// after an earlier edit. Failing that, a file with the same head goes on at the same line.
    async fn locate_by_mark(&self, end: Position) -> Result<Option<Place>, Cause> {
        let Self { target, found, .. } = self;
        let place = |line, is_certain| Place {
            line,
            old_line: end.lines,
            is_distinctive: is_certain,
            is_certain,
            ..Place::default()
        };
        if end.offset < WINDOW as u64 {
            return Ok(None);
        }
        // The mark may cover some of a line that was held back.
        let held = target.mark.length.saturating_sub(end.offset) as usize;
        let mut text = Text::open(&self.scanner.file, self.scanner.limits)?;
        let mut bytes = Vec::new();
        let mut searched = 0;
        let mut lines = 0;
        let mut matches = Vec::new();
        while held <= self.scanner.limits.max_line && matches.len() < 2 {
            let block = text.next_block(BLOCK)?;
            if block.is_empty() {
                break;
            }
            bytes.extend(block);
            let limit = bytes.len().saturating_sub(held).max(searched);
            for newline in memchr::memchr_iter(b'\n', &bytes[searched..limit]) {
                lines += 1;
                let is_there = target
                    .mark
                    .ends_like(&bytes[..searched + newline + 1 + held]);
                matches.extend(is_there.then_some(lines));
            }
            let done = limit.saturating_sub(WINDOW);
            bytes.drain(..done);
            searched = limit - done;
            pause().await;
        }
        if let [line] = matches[..] {
            return Ok(Some(place(line, true)));
        }
        if found.head.length < WINDOW as u64 || !found.head.may_agree_with(&target.mark) {
            return Ok(None);
        }
        let first = end.lines.saturating_sub(DENSE_LINES);
        let near_end = self.scanner.lines(first..=end.lines).await?;
        Ok(near_end.last().map(|line| place(line.number, false)))
    }

    /// The offset in the old file up to which the new one has its lines. A program that still has the
    /// old file open writes on there.
    async fn common_end(
        &self,
        old_file: &File,
        mut end: Position,
        size: u64,
    ) -> Result<Option<u64>, Cause> {
        let mut offset = end.offset;
        while offset < size {
            let block = read_range(old_file, offset..size.min(offset + BLOCK))?;
            if let Some(newline) = memchr::memrchr(b'\n', &block) {
                end.offset = offset + newline as u64 + 1;
                end.lines += count_newlines(&block);
            }
            offset += BLOCK;
            pause().await;
        }
        let (landmarks, ends): (Vec<_>, Vec<_>) =
            read_back(old_file, end, self.scanner.limits.max_line)?
                .into_iter()
                .unzip();
        let place = self.locate(&landmarks).await?;
        Ok(place.map(|place| {
            let next = landmarks.partition_point(|landmark| landmark.number <= place.old_line);
            // A line without its newline is in the new file too.
            match ends[..next].last() {
                Some(&end) if next < ends.len() => end,
                _ => size,
            }
        }))
    }

    /// Makes the new file's mark and trails, given each cursor's old offset and its new line.
    async fn edit(&self, new_lines: &[(u64, u64)]) -> Result<Edit, Cause> {
        debug_assert!(new_lines.is_sorted_by_key(|&(offset, _)| offset));
        let mut wanted: Vec<_> = new_lines
            .iter()
            .flat_map(|&(_, line)| kept_numbers(line))
            .collect();
        wanted.sort_unstable_by(|left, right| right.cmp(left));
        wanted.dedup();
        let mut lines = Vec::new();
        let last = wanted.first().copied().unwrap_or(0);
        let keep =
            |line: Line| lines.extend(wanted.pop_if(|number| *number == line.number).map(|_| line));
        let mark = self.scanner.scan(last, keep).await?;
        if !wanted.is_empty() {
            return Err(Cause::Replaced);
        }
        let landmarks: Vec<_> = lines.iter().map(|line| line.landmark).collect();
        let moves = new_lines.iter().map(|&(from, number)| {
            let line = lines.iter().find(|line| line.number == number);
            let to = line.map_or(Position::default(), |line| line.end);
            Move {
                from,
                to,
                trail: Trail::new(to.offset, number, &landmarks),
            }
        });
        Ok(Edit {
            moves: moves.collect(),
            mark,
            erasures: Vec::new(),
        })
    }
}
