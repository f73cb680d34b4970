//! Whether a file is being made from another, as by `grep -v X old >new` or `tail old >new`.
//!
//! It proves nothing. It says which files are worth a search for the lines last read, which may not
//! have got that far yet, and which must not count from their start without a report.

use std::fs::File;
use std::io;

use bstr::ByteSlice;
use foldhash::HashMap;

use super::mark::{LEAST_EVIDENCE, WINDOW};
use super::trail::{FEW, Landmark, timestamp_in};
use crate::source::lines::whole_lines_length;
use crate::source::pread::read_range;

/// How much a quick look compares of each end of the old file.
pub const END_BYTES: u64 = 1 << 20;
const HEAD_BYTES: usize = 64 << 10;
const FIRST_LINES: usize = 7;
const LAST_LINES: usize = 16;

/// Later variants say more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resemblance {
    #[default]
    None,
    /// It may start in a part of the old file that was not compared.
    Unknown,
    /// It starts with lines of the old file, as any repetitive log may.
    Start,
    /// It has the last lines of the old file, or starts with some from its middle, but too few or too
    /// alike to prove anything.
    End,
    /// Its head ends with lines that the old file has once and in that order, or has all the same timestamps.
    SoFar,
    /// Those lines are in a row, and further into the old file than a banner would be.
    Inside,
}

impl Resemblance {
    /// Whether a new log of this size would hardly look so.
    pub fn is_telling(self, size: u64) -> bool {
        matches!(self, Self::End | Self::Inside) || self == Self::SoFar && size >= WINDOW as u64
    }
}

/// The first and last lines of a new file's head, and where the old file has them.
pub struct Sample {
    first: Vec<u32>,
    last: Vec<u32>,
    lines: u64,
    bytes: u64,
    /// For each, how often the old file has it and the number of the last.
    found: HashMap<u32, (u64, u64)>,
    old_lines: u64,
}

impl Sample {
    pub fn of(head: &[u8], max_line: usize) -> Self {
        let head = whole_lines(head);
        // Overlong lines are known only by their starts, which may well be equal.
        let checksums: Vec<_> = (head.lines().filter(|line| line.len() <= max_line))
            .map(|line| Landmark::new(0, line, false, max_line).checksum)
            .collect();
        let first = checksums[..checksums.len().min(FIRST_LINES)].to_vec();
        let last = checksums[checksums.len().saturating_sub(LAST_LINES)..].to_vec();
        Self {
            found: (first.iter().chain(&last).map(|&line| (line, (0, 0)))).collect(),
            first,
            last,
            lines: head.lines().count() as u64,
            bytes: head.len() as u64,
            old_lines: 0,
        }
    }

    /// Takes the next line of the old file.
    pub fn add(&mut self, checksum: u32) {
        self.old_lines += 1;
        if let Some((count, place)) = self.found.get_mut(&checksum) {
            *count += 1;
            *place = self.old_lines;
        }
    }

    fn only_place(&self, line: &u32) -> Option<u64> {
        let (count, place) = self.found[line];
        (count == 1).then_some(place)
    }

    pub fn resemblance(&self) -> Resemblance {
        let places: Vec<_> = (self.last.iter().filter_map(|line| self.only_place(line))).collect();
        let steps = || {
            places
                .windows(2)
                .map(|pair| pair[1].saturating_sub(pair[0]))
        };
        let is_most = |lines: usize| lines * 2 > self.last.len();
        let is_in_order = is_most(places.len() - steps().filter(|&step| step == 0).count());
        let is_in_a_row = places.len() > FEW && is_most(steps().filter(|&step| step == 1).count());
        let start = self.first.first().and_then(|line| self.only_place(line));
        let kept = start.map_or(0, |start| (self.old_lines + 1 - start) as usize);
        let places_of_kept = (self.first.iter().take(kept)).map(|line| self.only_place(line));
        let keeps_end = start.is_some_and(|start| {
            let is_past_banner = start > if kept > FEW { FIRST_LINES as u64 } else { 1 };
            let places = (start..=self.old_lines).take(FIRST_LINES);
            is_past_banner && places_of_kept.eq(places.map(Some))
        });
        let shared = self.first.iter().filter(|line| self.found[line].0 > 0);
        if is_in_a_row && places.last() > Some(&self.lines) {
            Resemblance::Inside
        } else if keeps_end {
            Resemblance::End
        } else if is_in_order && self.bytes > LEAST_EVIDENCE {
            Resemblance::SoFar
        } else if shared.count() * 2 > self.first.len() {
            Resemblance::Start
        } else {
            Resemblance::None
        }
    }
}

/// How a file that starts with `head` resembles the two ends of `old`.
pub fn resemblance(head: &[u8], old: &File, max_line: usize) -> io::Result<Resemblance> {
    let head = whole_lines(head);
    if head.is_empty() {
        return Ok(Resemblance::None);
    }
    let length = old.metadata()?.len();
    let split = length.min(END_BYTES);
    let resumed = length.saturating_sub(END_BYTES).max(split);
    let mut ends = read_range(old, 0..split)?;
    let seam = ends.len();
    ends.extend(read_range(old, resumed..length)?);
    let mut sample = Sample::of(head, max_line);
    (ends.lines()).for_each(|line| sample.add(Landmark::new(0, line, false, max_line).checksum));

    let times = || head.lines().map(timestamp_in);
    let old_times = ends.lines().map(timestamp_in);
    let first_time = times().flatten().next();
    let has_same_times =
        first_time.is_some() && times().zip(old_times).all(|(new, old)| new == old);
    let has_time_passed = times().flatten().any(|time| Some(time) != first_time);
    let may_be_between = resumed > split
        && sample.lines > FEW as u64
        && !first_time.is_some_and(|time| is_after_middle(time, &ends[..seam], &ends[seam..]));
    let by_time = match has_same_times {
        true if has_time_passed && sample.bytes > LEAST_EVIDENCE => Resemblance::SoFar,
        true => Resemblance::Start,
        false if may_be_between => Resemblance::Unknown,
        false => Resemblance::None,
    };
    Ok(sample.resemblance().max(by_time))
}

/// Whether no line between the `start` and `end` of a log can have this timestamp. That spares most
/// rotations a search through all of the old file.
fn is_after_middle(time: &[u8], start: &[u8], end: &[u8]) -> bool {
    fn date(time: &[u8]) -> &[u8] {
        &time[..time.len() - "hh:mm:ss".len()]
    }
    let earliest = start.lines().find_map(timestamp_in);
    let latest = end.lines().skip(1).find_map(timestamp_in);
    earliest
        .zip(latest)
        .is_some_and(|(earliest, latest)| match date(time) == date(latest) {
            true => time > latest,
            false => date(earliest) == date(latest),
        })
}

fn whole_lines(head: &[u8]) -> &[u8] {
    let head = &head[..head.len().min(HEAD_BYTES)];
    &head[..whole_lines_length(head)]
}
