//! Takes the outcomes of one job: keys go to their span, and all lines go into tallies.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::combiner::Keys;
use super::counter::{Counter, Rows};
use super::findings::{Findings, FirstReject};
use super::group::Group;
use super::job::{Job, Target, Timing};
use crate::expr::{MOST_ROWS, Outcome, Outcomes};
use crate::format::{FieldReader, LinePlace, Reason, Record};
use crate::source::UNNUMBERED;
use crate::store::{Horizons, Reject, RejectSet, Result, Spans, StoreError, Tallies};

/// Timestamps before 1990, or further ahead than any mistake of time zone, are wild. Such lines
/// would be in no window that anyone asks for, so they are placed at the time they were read.
const EARLIEST_TIME: i64 = 631_152_000;
const FURTHEST_AHEAD: i64 = 26 * 3600;
/// How much is kept of a line that was too long to count.
const TRUNCATED_BYTES: usize = 256;
/// Rejected lines are stored in sets of about this size.
const REJECT_SET_BYTES: usize = 24 << 10;

pub fn sane_times(now: i64) -> Range<i64> {
    EARLIEST_TIME..now + FURTHEST_AHEAD
}

/// One view's share of a job.
#[derive(Default)]
struct Lane {
    tallies: Tallies,
    /// The group of the last line, and the line times that belong in it.
    group: Group,
    times: Range<i64>,
    rejects: Vec<Reject>,
    reject_bytes: usize,
    has_noted_untimed: bool,
}

pub struct Sink<'a, 'c> {
    counter: &'a mut Counter<'c>,
    job: &'a Job,
    findings: &'a mut Findings,
    keeps_rejects: bool,
    lanes: Vec<Lane>,
    /// Held until the job ends, which keeps error handling out of the loop over lines.
    failure: Option<StoreError>,
}

impl<'a, 'c> Sink<'a, 'c> {
    pub fn new(
        counter: &'a mut Counter<'c>,
        job: &'a Job,
        findings: &'a mut Findings,
        keeps_rejects: bool,
    ) -> Self {
        let lanes = job.source.targets.iter().map(|_| Lane::default()).collect();
        Sink {
            counter,
            job,
            findings,
            keeps_rejects,
            lanes,
            failure: None,
        }
    }

    pub fn tallies(&self, target: usize) -> Tallies {
        self.lanes[target].tallies
    }

    pub fn take(&mut self, target: usize, outcomes: &Outcomes) {
        for (outcome, lines) in outcomes.dropped() {
            if !matches!(outcome, Outcome::Rejected(_)) {
                tally(&mut self.lanes[target].tallies, outcome, *lines as u64);
            }
        }
        for (row, reason) in outcomes.rejected() {
            let why: &dyn Display = match (reason, &self.job.source.targets[target].format) {
                (Reason::NoFormat, Err(why)) => why,
                _ => reason,
            };
            self.reject(
                target,
                outcomes.block.record(row),
                why,
                reason.spoils_later_lines(),
            );
        }
        let times = match self.job.source.targets[target].timing {
            Timing::Ignored => &[],
            _ => outcomes.times,
        };
        let untimed = match times {
            [] => outcomes.rows.first(),
            times => (times.iter().position(Option::is_none)).map(|index| &outcomes.rows[index]),
        };
        if let Some(&row) = untimed {
            self.note_untimed(target, outcomes.block.texts[row]);
        }
        // Lines whose time is not wanted divide the others into parts.
        let mut groups = [0; MOST_ROWS];
        let undated = self.undated(target);
        let mut first = 0;
        let mut index = 0;
        while index < outcomes.rows.len() {
            let time = times.get(index).copied().flatten().unwrap_or(undated);
            if !self.lanes[target].times.contains(&time) && !self.choose_group(target, time) {
                self.count(target, outcomes, first, &groups[first..index]);
                index += 1;
                first = index;
                continue;
            }
            let lane = &self.lanes[target];
            let is_alike = |time: &&Option<i64>| lane.times.contains(&time.unwrap_or(undated));
            let alike = match times.get(index + 1..) {
                Some(later) => 1 + later.iter().take_while(is_alike).count(),
                None => outcomes.rows.len() - index,
            };
            groups[index..][..alike].fill(lane.group);
            index += alike;
        }
        self.count(target, outcomes, first, &groups[first..index]);
    }

    /// Counts a key for each of `groups`, from the key at `first`.
    fn count(&mut self, target: usize, outcomes: &Outcomes, first: usize, groups: &[Group]) {
        if groups.is_empty() {
            return;
        }
        let some = first..first + groups.len();
        let block = outcomes.block;
        let position = |&row: &usize| {
            (self.job.numbering).place(block.first_index + row, block.places[row].offset)
        };
        let positions = match self.counter.keeps_text() {
            true => Cow::Borrowed(&[0; MOST_ROWS][..groups.len()]),
            false => outcomes.rows[some.clone()].iter().map(position).collect(),
        };
        let rows = Rows {
            keys: Keys {
                texts: &outcomes.keys[some.clone()],
                groups,
                positions: &positions,
            },
            firsts: outcomes.firsts.get(some.clone()).unwrap_or_default(),
            sums: outcomes.sums.get(some.clone()).unwrap_or_default(),
            samples: &Vec::from_iter(outcomes.samples.iter().map(|column| &column[some.clone()])),
        };
        self.lanes[target].tallies.counted += groups.len() as u64;
        if let Err(error) = self.counter.add_rows(&rows) {
            self.fail(error);
        }
    }

    /// Notes a line that counts at the time it was read. Where the key needs no format, that is
    /// worth a word only if the line or its source seems to have times of its own.
    fn note_untimed(&mut self, target: usize, line: &[u8]) {
        if std::mem::replace(&mut self.lanes[target].has_noted_untimed, true) {
            return;
        }
        let source = &self.job.source;
        let target = &source.targets[target];
        let is_expected = || {
            !target.spec.input_choice().is_empty()
                || seems_timed(line)
                || target.format.as_deref().is_ok_and(FieldReader::finds_time)
        };
        if matches!(target.timing, Timing::Spans(..)) && is_expected() {
            (self.findings.untimed.entry(target.view)).or_insert_with(|| Arc::clone(&source.name));
        }
    }

    /// Points the lane at the group for `time`. False where the line is not to be counted.
    #[inline(never)]
    fn choose_group(&mut self, target: usize, time: i64) -> bool {
        let undated = self.undated(target);
        let lane = &mut self.lanes[target];
        let Target { view, timing, .. } = &self.job.source.targets[target];
        let now = self.job.now;
        let horizons = match timing {
            Timing::Ignored => {
                (lane.group, lane.times) = (self.counter.group(*view), i64::MIN..i64::MAX);
                return true;
            }
            Timing::Spans(horizons) => horizons,
            Timing::Minutes => &Horizons::default(),
        };
        let sane = sane_times(now);
        let is_wild = !sane.contains(&time);
        // A rejected line that is retried may have been read before what is kept.
        let time = match is_wild || time == undated {
            true => undated.max(horizons.kept_from),
            false => time,
        };
        if time < horizons.kept_from {
            lane.tallies.filtered += 1;
            lane.tallies.expired += 1;
            return false;
        }
        lane.tallies.misdated += u64::from(is_wild);
        let span = horizons.finest_at(time);
        lane.group = (self.counter).group_at(*view, horizons.partition_at(span, now), span);
        lane.times = span.start..span.end().min(sane.end);
        true
    }

    /// Where a line without a usable time stands.
    fn undated(&self, target: usize) -> i64 {
        match self.job.source.targets[target].timing {
            Timing::Minutes => 0,
            _ => self.job.now,
        }
    }

    pub fn reject(
        &mut self,
        target: usize,
        record: Record,
        reason: &dyn Display,
        spoils_later_lines: bool,
    ) {
        let (text, place, is_overlong) = record;
        self.note_reject(
            target,
            place,
            if is_overlong { b"" } else { text },
            reason,
            spoils_later_lines,
        );
        if self.keeps_rejects {
            let kept = if is_overlong {
                TRUNCATED_BYTES
            } else {
                usize::MAX
            };
            let reject = Reject {
                offset: place.offset,
                line: place.line,
                reason: reason.to_string(),
                truncated: is_overlong,
                text: text[..text.len().min(kept)].to_vec(),
            };
            self.keep_reject(target, reject);
        }
    }

    pub fn finish(mut self, bytes: u64, time: Duration) -> Result<()> {
        (0..self.lanes.len()).for_each(|target| self.send_rejects(target));
        let source = self.findings.sources.entry(self.job.source.id).or_default();
        source.name = Arc::clone(&self.job.source.name);
        source.bytes += bytes;
        source.time += time;
        for (Lane { mut tallies, .. }, target) in
            self.lanes.into_iter().zip(&self.job.source.targets)
        {
            tallies.read = tallies.counted + tallies.filtered + tallies.blank + tallies.rejected;
            source.add(target.view, tallies);
        }
        self.failure.map_or(Ok(()), Err)
    }

    fn note_reject(
        &mut self,
        target: usize,
        place: LinePlace,
        line: &[u8],
        reason: &dyn Display,
        spoils_later_lines: bool,
    ) {
        self.lanes[target].tallies.rejected += 1;
        let source = &self.job.source;
        let target = &source.targets[target];
        let rank = (!spoils_later_lines, source.id, place.offset);
        if self
            .findings
            .first_rejects
            .get(&target.view)
            .is_none_or(|first| rank < first.rank())
        {
            let first = FirstReject {
                source: source.id,
                name: Arc::clone(&source.name),
                offset: place.offset,
                line: Some(place.line).filter(|line| (1..UNNUMBERED).contains(line)),
                reason: reason.to_string(),
                names: target
                    .format
                    .as_ref()
                    .map_or(Vec::new(), |format| target.spec.names_in(format, line)),
                spoils_later_lines,
            };
            self.findings.first_rejects.insert(target.view, first);
        }
    }

    fn keep_reject(&mut self, target: usize, reject: Reject) {
        let lane = &mut self.lanes[target];
        lane.reject_bytes += size_of::<Reject>() + reject.text.len() + reject.reason.len();
        lane.rejects.push(reject);
        if lane.reject_bytes >= REJECT_SET_BYTES {
            self.send_rejects(target);
        }
    }

    fn send_rejects(&mut self, target: usize) {
        let lane = &mut self.lanes[target];
        let source = &self.job.source;
        if std::mem::take(&mut lane.reject_bytes) == 0 {
            return;
        }
        let set = RejectSet {
            view: source.targets[target].view,
            generation: source.id,
            source: source.name.to_string(),
            time: self.job.now,
            rejects: std::mem::take(&mut lane.rejects),
        };
        if let Err(error) = self.counter.keep_rejects(set) {
            self.fail(error);
        }
    }

    #[cold]
    fn fail(&mut self, error: StoreError) {
        self.failure.get_or_insert(error);
    }
}

pub fn tally(tallies: &mut Tallies, outcome: &Outcome, lines: u64) {
    match outcome {
        Outcome::Key { .. } => tallies.counted += lines,
        Outcome::Blank => tallies.blank += lines,
        Outcome::Filtered(filter) if filter.is_header() => tallies.add_headers(lines),
        Outcome::Filtered(_) => tallies.filtered += lines,
        Outcome::Rejected(_) => tallies.rejected += lines,
    }
}

/// Whether a line has something like `12:00:00` or `2026-01-31` in its first hundred bytes.
fn seems_timed(line: &[u8]) -> bool {
    let shape = |byte: &u8| if byte.is_ascii_digit() { b'0' } else { *byte };
    let shape: Vec<u8> = line.iter().take(100).map(shape).collect();
    [b"00:00:00", b"00-00-00"]
        .iter()
        .any(|time| memchr::memmem::find(&shape, *time).is_some())
}
