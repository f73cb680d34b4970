//! Checksums of what has been seen of a generation, to recognise it later.
//!
//! A mark covers a prefix of the content. Its first and last 4 KiB are enough to check a plain file
//! after every read, and the checksum of all of it to tell an archive that is unpacked anyway.

use std::fs::File;
use std::io;

use crc32fast::hash;
use serde::{Deserialize, Serialize};

use crate::source::lines::length_without_trailing_nuls;
use crate::source::pread::read_range;

pub const WINDOW: usize = 4096;
/// With less than this, equal content is too weak a reason to take two files for one.
pub const CONVINCING_BYTES: u64 = 256;
/// With less than this, a file that starts with the same bytes is taken for another log.
pub const LEAST_EVIDENCE: u64 = 64;

/// Describes the first `length` bytes of some content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub length: u64,
    /// Of all those bytes, unless the middle was never read.
    all: Option<u32>,
    /// Of the first and the last window.
    head: u32,
    tail: u32,
    /// Of the first 1, 2, 4 … lines in the first window, to compare with content shorter than it.
    leading_lines: Vec<u32>,
}

impl Mark {
    /// Marks the first window, which is enough to notice a truncation before anything is counted.
    /// NULs at its end are left out, since they may yet be filled in.
    pub fn of_head(head: &[u8]) -> Self {
        let window = &head[..head.len().min(WINDOW)];
        let mut builder = MarkBuilder::default();
        builder.feed(&window[..length_without_trailing_nuls(window)]);
        builder.mark()
    }

    /// Marks a whole file by its windows alone.
    pub fn of_windows(file: &File, length: u64) -> io::Result<Option<Self>> {
        Ok(MarkBuilder::at(file, length, None)?.map(|builder| builder.mark()))
    }

    /// Continues from this mark, if the file is long enough and both its windows match.
    pub fn resume(&self, file: &File) -> io::Result<Option<MarkBuilder>> {
        let is_same =
            |found: &MarkBuilder| hash(&found.head) == self.head && hash(&found.tail) == self.tail;
        Ok(MarkBuilder::at(file, self.length, self.all)?.filter(is_same))
    }

    /// The same, without the checksum of any single line.
    pub fn without_lines(mut self) -> Self {
        self.leading_lines.clear();
        self
    }

    /// Whether the file can be read, and still has the content that was marked.
    pub fn fits(&self, file: &File) -> bool {
        matches!(self.resume(file), Ok(Some(_)))
    }

    /// Whether content that starts with `opening` may continue as marked.
    pub fn starts_like(&self, opening: &[u8]) -> bool {
        let head = opening.get(..window_of(self.length));
        head.is_some_and(|head| hash(head) == self.head)
    }

    /// Whether content that ends with `bytes` may be as marked.
    pub fn ends_like(&self, bytes: &[u8]) -> bool {
        let start = bytes.len().checked_sub(window_of(self.length));
        start.is_some_and(|start| hash(&bytes[start..]) == self.tail)
    }

    /// Whether the heads allow that one content starts with the other.
    pub fn may_agree_with(&self, other: &Self) -> bool {
        match self.length.min(other.length) >= WINDOW as u64 {
            true => self.head == other.head,
            false => (self.leading_lines.iter().zip(&other.leading_lines))
                .all(|(ours, theirs)| ours == theirs),
        }
    }

    pub fn matches(&self, other: &Self) -> bool {
        (self.length, self.head, self.tail) == (other.length, other.head, other.tail)
            && self
                .all
                .zip(other.all)
                .is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// Whether `shorter` has less content, and the same head as far as can be told.
    pub fn goes_beyond(&self, shorter: &Self) -> bool {
        shorter.length < self.length
            && if shorter.length >= WINDOW as u64 {
                shorter.head == self.head
            } else {
                !shorter.leading_lines.is_empty()
                    && self.leading_lines.starts_with(&shorter.leading_lines)
            }
    }
}

/// Follows content as it is read, and can mark it at any point.
pub struct MarkBuilder {
    length: u64,
    all: Option<u32>,
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Default for MarkBuilder {
    fn default() -> Self {
        Self {
            length: 0,
            all: Some(hash(&[])),
            head: Vec::new(),
            tail: Vec::new(),
        }
    }
}

impl MarkBuilder {
    fn at(file: &File, length: u64, all: Option<u32>) -> io::Result<Option<Self>> {
        let window = window_of(length);
        let head = read_range(file, 0..window as u64)?;
        let tail = read_range(file, length - window as u64..length)?;
        let is_whole = head.len() == window && tail.len() == window;
        Ok(is_whole.then_some(Self {
            length,
            all,
            head,
            tail,
        }))
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.all = self.all.map(|all| {
            let mut hasher = crc32fast::Hasher::new_with_initial(all);
            hasher.update(bytes);
            hasher.finalize()
        });
        let missing = WINDOW - self.head.len();
        self.head
            .extend_from_slice(&bytes[..missing.min(bytes.len())]);
        self.tail
            .extend_from_slice(&bytes[bytes.len().saturating_sub(WINDOW)..]);
        self.tail.drain(..self.tail.len().saturating_sub(WINDOW));
    }

    /// Feeds the part of `bytes`, read at `offset`, that continues what has been seen.
    pub fn feed_at(&mut self, offset: u64, bytes: &[u8]) {
        if (offset..offset + bytes.len() as u64).contains(&self.length) {
            self.feed(&bytes[(self.length - offset) as usize..]);
        }
    }

    pub fn mark(&self) -> Mark {
        debug_assert_eq!(self.head.len(), window_of(self.length));
        debug_assert_eq!(self.tail.len(), window_of(self.length));
        let line_ends = memchr::memchr_iter(b'\n', &self.head).zip(1u32..=32);
        Mark {
            length: self.length,
            all: self.all,
            head: hash(&self.head),
            tail: hash(&self.tail),
            leading_lines: line_ends
                .filter(|(_, number)| number.is_power_of_two())
                .map(|(end, _)| hash(&self.head[..end]))
                .collect(),
        }
    }
}

fn window_of(length: u64) -> usize {
    length.min(WINDOW as u64) as usize
}
