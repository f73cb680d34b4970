//! Checksums of single lines before a cursor, by which its place is found again in an edited file.
//!
//! A trail has each of the last 64 lines, and then four for each doubling of the distance. Which
//! lines those are follows from their count, so only the checksums are stored: some 500 bytes for
//! ten million lines. One more byte stands for each line's timestamp, which an edit seldom changes.

use std::fs::File;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::source::chunker::{Chunk, OVERLONG_SAMPLE, Position};
use crate::source::content::UTF8_BOM;
use crate::source::lines::{count_newlines, leading_nuls};
use crate::source::pread::read_range;

/// How many of the last lines a trail has without a gap.
pub const DENSE_LINES: u64 = 64;
const LINES_PER_DOUBLING: u64 = 4;
/// So many last lines, or edits among lines that all repeat, may pass for a small change.
pub const FEW: usize = 3;
/// The most that is taken from a file that is still at hand.
const READ_BACK_BYTES: u64 = 2 << 20;
const READ_BACK_LINES: usize = 8192;

/// A line that was read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landmark {
    /// From 1.
    pub number: u64,
    pub checksum: u32,
    /// A hash of its timestamp, or 0 if it has none.
    pub time: u8,
}

impl Landmark {
    /// `line` has no newline. Of an overlong one only the start is ever at hand.
    pub fn new(number: u64, line: &[u8], is_overlong: bool, max_line: usize) -> Self {
        let line = line.strip_prefix(UTF8_BOM).unwrap_or(line);
        let line = &line[leading_nuls(line)..];
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let line = match is_overlong || line.len() > max_line {
            true => &line[..line.len().min(max_line).min(OVERLONG_SAMPLE)],
            false => line,
        };
        Self {
            number,
            checksum: crc32fast::hash(line),
            time: timestamp_in(line).map_or(0, |text| (crc32fast::hash(text) % 255) as u8 + 1),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trail {
    /// Where its last line ends.
    pub offset: u64,
    /// The number of that line.
    lines: u64,
    /// Newest first. The oldest may be missing.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    checksums: Box<[u32]>,
    /// Of the same lines. Empty if none has a timestamp.
    #[serde(default, skip_serializing_if = "<[u8]>::is_empty")]
    #[serde(
        serialize_with = "bytes_to_base64",
        deserialize_with = "bytes_from_base64"
    )]
    times: Box<[u8]>,
}

impl Trail {
    /// The trail that ends with the line `lines`, from `known` lines in order.
    pub fn new(offset: u64, lines: u64, known: &[Landmark]) -> Self {
        debug_assert!(known.is_sorted_by_key(|line| line.number));
        let landmark = |number| {
            let index = known.binary_search_by_key(&number, |line| line.number);
            Some(known[index.ok()?])
        };
        let kept: Vec<_> = kept_numbers(lines).map_while(landmark).collect();
        let has_times = kept.iter().any(|line| line.time != 0);
        let times = kept.iter().filter(|_| has_times).map(|line| line.time);
        Self {
            offset,
            lines,
            checksums: kept.iter().map(|line| line.checksum).collect(),
            times: times.collect(),
        }
    }

    /// Oldest first.
    pub fn landmarks(&self) -> Vec<Landmark> {
        let times = self.times.iter().copied().chain(std::iter::repeat(0));
        let mut landmarks: Vec<_> = (kept_numbers(self.lines).zip(&self.checksums).zip(times))
            .map(|((number, &checksum), time)| Landmark {
                number,
                checksum,
                time,
            })
            .collect();
        landmarks.reverse();
        landmarks
    }

    /// Whether no one line makes up most of the last.
    pub fn is_varied(&self) -> bool {
        let last = &self.checksums[..self.checksums.len().min(DENSE_LINES as usize)];
        let count = |line| last.iter().filter(|&other| other == line).count();
        last.iter().all(|line| count(line) * 4 <= last.len() * 3)
    }

    /// The trail after `chunk`, which ends at `offset`.
    pub fn extended(&self, chunk: &Chunk, offset: u64, max_line: usize) -> Self {
        let last = chunk.line_numbers().end - 1;
        let mut wanted: Vec<_> = kept_numbers(last)
            .take_while(|&number| number > chunk.first_line)
            .collect();
        let mut known = self.landmarks();
        known.retain(|line| line.number <= chunk.first_line);
        let mut rest = &chunk.bytes[..];
        let mut at = chunk.first_line + 1;
        while let Some(number) = wanted.pop() {
            rest = skip_lines(rest, number - at);
            at = number;
            let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
            known.push(Landmark::new(number, line, chunk.overlong, max_line));
        }
        Self::new(offset, last, &known)
    }
}

/// The numbers of the lines in a trail that ends with `last`, newest first. A line that has once
/// been left out is never wanted again.
pub fn kept_numbers(last: u64) -> impl Iterator<Item = u64> {
    let before = move |&number: &u64| {
        let mut candidate = number.checked_sub(1)?;
        loop {
            let spacing = match last - candidate {
                ..DENSE_LINES => 1,
                distance => (1 << distance.ilog2()) / LINES_PER_DOUBLING,
            };
            match candidate % spacing {
                0 => return Some(candidate),
                excess => candidate -= excess,
            }
        }
    };
    std::iter::successors(Some(last), before).take_while(|&number| number > 0)
}

/// A line's first `hh:mm:ss` and the date before it, in any format. Without a date, another day's log
/// could have the same times.
pub fn timestamp_in(line: &[u8]) -> Option<&[u8]> {
    const DATE_BYTES: usize = "31/Jan/2026:".len();
    let time = memchr::memchr_iter(b':', line).find_map(|colon| {
        let start = colon.checked_sub(2)?;
        let text: [u8; 8] = *line[start..].first_chunk()?;
        let shape = text.map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        (shape == *b"00:00:00" && line.get(start + 8) != Some(&b':')).then_some(start)
    })?;
    let date = time.saturating_sub(DATE_BYTES);
    (line[date..time].iter().any(u8::is_ascii_digit)).then_some(&line[date..time + 8])
}

/// The last few thousand lines before `end`, oldest first, each with the offset at which it ends.
pub fn read_back(file: &File, end: Position, max_line: usize) -> io::Result<Vec<(Landmark, u64)>> {
    let start = end.offset.saturating_sub(READ_BACK_BYTES);
    let bytes = read_range(file, start..end.offset)?;
    let last = end.lines + u64::from(!bytes.ends_with(b"\n"));
    let mut offset = start + bytes.len() as u64;
    let mut found = Vec::new();
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').rev();
    for (line, number) in lines.zip((1..=last).rev()).take(READ_BACK_LINES) {
        let line_start = offset - line.len() as u64;
        if line_start > start || start == 0 {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            found.push((Landmark::new(number, line, false, max_line), offset));
        }
        offset = line_start;
    }
    found.reverse();
    Ok(found)
}

/// What follows the first `count` lines. Whole blocks are counted, which is faster than finding each.
fn skip_lines(mut bytes: &[u8], mut count: u64) -> &[u8] {
    const FEWEST_COUNTED: u64 = 8;
    while count > FEWEST_COUNTED
        && let Some((block, rest)) = bytes.split_at_checked(1024)
        && let Some(left @ 1..) = count.checked_sub(count_newlines(block))
    {
        bytes = rest;
        count = left;
    }
    let last = memchr::memchr_iter(b'\n', bytes)
        .take(count as usize)
        .last();
    &bytes[last.map_or(0, |newline| newline + 1)..]
}

fn to_base64<S: Serializer>(checksums: &[u32], serializer: S) -> Result<S::Ok, S::Error> {
    let bytes: Vec<_> = checksums.iter().flat_map(|sum| sum.to_le_bytes()).collect();
    bytes_to_base64(&bytes, serializer)
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<[u32]>, D::Error> {
    let bytes = bytes_from_base64(deserializer)?;
    let words = bytes.as_chunks().0.iter();
    Ok(words.map(|&word| u32::from_le_bytes(word)).collect())
}

pub fn bytes_to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

pub fn bytes_from_base64<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Box<[u8]>, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
    Ok(bytes.map_err(serde::de::Error::custom)?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_needs_a_date_and_leaves_out_the_address() {
        for (line, expected) in [
            (
                "::1 - - [17/May/2015:10:05:03 +0000]",
                "17/May/2015:10:05:03",
            ),
            ("2026-01-31T10:05:03.120Z 192.0.2.1", "2026-01-31T10:05:03"),
            ("Jan  1 10:05:03 host", "Jan  1 10:05:03"),
            ("10:05:03 started", ""),
        ] {
            let found = timestamp_in(line.as_bytes()).unwrap_or_default();
            assert_eq!(found, expected.as_bytes());
        }
    }

    #[test]
    fn a_trail_does_not_depend_on_how_the_lines_were_cut_into_chunks() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut trail = Trail::default();
        let mut all = Vec::new();
        for _ in 0..60 {
            let first_line = all.len() as u64;
            let lines = 1 << rng.u32(..12);
            let mut bytes = Vec::new();
            for number in first_line + 1..=first_line + lines {
                let line = number.to_string();
                let checksum = crc32fast::hash(line.as_bytes());
                all.push(Landmark {
                    number,
                    checksum,
                    time: 0,
                });
                bytes.extend(format!("{line}\n").bytes());
            }
            let chunk = Chunk {
                offset: 0,
                first_line,
                lines,
                bytes,
                overlong: false,
            };
            trail = trail.extended(&chunk, 0, 100);
            assert_eq!(trail, Trail::new(0, all.len() as u64, &all));
            assert_eq!(trail.checksums.len(), kept_numbers(trail.lines).count());
        }
        assert!(kept_numbers(1 << 40).count() <= 200);
    }
}
