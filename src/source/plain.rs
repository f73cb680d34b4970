//! An uncompressed file, read in ranges by many threads at once.
//!
//! A line belongs to the range in which it starts. A reader therefore looks one byte back to see
//! whether its range begins a line, and reads past the end to finish its last one.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::chunker::FirstLines;
use super::content::{OPENING_BYTES, UTF8_BOM};
use super::error::{Cause, InFile, SourceError};
use super::limits::Limits;
use super::lines::{count_newlines, first_line_length, whole_lines_length};
use super::pread::{FileRange, append_at};
use super::stream::LineStream;
use super::text::Text;

/// The first read past a range's end. Each further one is twice as long.
const FIRST_OVERRUN: u64 = 4096;

pub struct PlainFile {
    path: PathBuf,
    file: File,
    /// The size at opening. What is appended later is not read.
    len: u64,
    /// Where the first line starts: after the BOM, if there is one.
    text_start: u64,
    limits: Limits,
}

/// Where the lines of a range are: in the buffer from `skip` to its end.
#[derive(Debug)]
pub struct RangeLines {
    /// Where `buffer[skip]` is in the file.
    pub offset: u64,
    pub skip: usize,
    /// The start of the range's last line, if it was too long to read.
    pub overlong: Option<u64>,
}

impl PlainFile {
    pub(super) fn new(path: &Path, file: File, len: u64, head: &[u8], limits: Limits) -> Self {
        let has_bom = head.starts_with(UTF8_BOM);
        Self {
            path: path.to_owned(),
            file,
            len,
            text_start: if has_bom { UTF8_BOM.len() as u64 } else { 0 },
            limits,
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Replaces the buffer's content with the lines that start in `range`.
    pub fn read_lines(
        &self,
        range: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Result<RangeLines, SourceError> {
        let [start, end] = [range.start, range.end].map(|at| at.clamp(self.text_start, self.len));
        let looks_back = start > self.text_start;
        let base = start - u64::from(looks_back);
        buffer.clear();
        self.append(base..end, buffer)?;

        let skip = if looks_back {
            first_line_length(buffer)
        } else {
            0
        };
        let last = skip + whole_lines_length(&buffer[skip..]);
        let mut overlong = None;
        if last < buffer.len() && !self.finish_line(base, last, buffer)? {
            buffer.truncate(last);
            overlong = Some(base + last as u64);
        }
        Ok(RangeLines {
            offset: base + skip as u64,
            skip,
            overlong,
        })
    }

    /// Reads the rest of the line at `buffer[start]`. Returns false if it is too long.
    fn finish_line(
        &self,
        base: u64,
        start: usize,
        buffer: &mut Vec<u8>,
    ) -> Result<bool, SourceError> {
        let limit = (base + start as u64 + 2).saturating_add(self.limits.max_line as u64);
        let mut step = FIRST_OVERRUN;
        loop {
            let searched = buffer.len();
            let from = base + searched as u64;
            if from >= limit.min(self.len) {
                return Ok(from == self.len);
            }
            self.append(from..(from + step).min(limit).min(self.len), buffer)?;
            if let Some(newline) = memchr::memchr(b'\n', &buffer[searched..]) {
                buffer.truncate(searched + newline + 1);
                return Ok(true);
            }
            step *= 2;
        }
    }

    /// The number, from 1, of the line at `offset`. Reads everything before it.
    pub fn line_number_at(&self, offset: u64) -> Result<u64, SourceError> {
        let mut buffer = Vec::new();
        let mut number = 1;
        for start in (0..offset).step_by(OPENING_BYTES) {
            buffer.clear();
            self.append(start..offset.min(start + OPENING_BYTES as u64), &mut buffer)?;
            number += count_newlines(&buffer);
        }
        Ok(number)
    }

    /// The first lines that it had when it was `len` bytes long.
    pub fn first_lines(&self, len: u64) -> Result<FirstLines, SourceError> {
        let mut head = Vec::new();
        self.append(0..len.min(OPENING_BYTES as u64), &mut head)?;
        Ok(FirstLines::of(&head))
    }

    pub fn into_stream(self) -> Result<LineStream, SourceError> {
        let first_lines = self.first_lines(self.len)?;
        let input = FileRange::new(Arc::new(self.file), Some(self.len));
        let text = Text::raw(Vec::new(), input);
        Ok(LineStream::new(&self.path, text, first_lines, self.limits))
    }

    fn append(&self, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<(), SourceError> {
        let wanted = range.end.saturating_sub(range.start) as usize;
        if append_at(&self.file, range.start, wanted, buffer).in_file(&self.path)? < wanted {
            return Err(SourceError::new(&self.path, Cause::Shrank));
        }
        Ok(())
    }
}
