//! A file's lines as checksums, in bounded memory.

use std::fs::File;
use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

use super::{BLOCK, pause};
use crate::source::chunker::Position;
use crate::source::error::Cause;
use crate::source::follow::mark::{Mark, MarkBuilder};
use crate::source::follow::trail::Landmark;
use crate::source::limits::Limits;
use crate::source::lines::leading_nuls;
use crate::source::text::Text;

#[derive(Clone, Copy)]
pub struct Line {
    pub landmark: Landmark,
    /// 0 for an overlong line, whose checksum covers too little to count as evidence.
    pub length: usize,
    pub end: Position,
}

impl Deref for Line {
    type Target = Landmark;

    fn deref(&self) -> &Landmark {
        &self.landmark
    }
}

impl Line {
    pub fn has_newline(&self) -> bool {
        self.end.lines == self.number
    }
}

/// A file that is searched for lines.
pub struct Scanner {
    pub file: Arc<File>,
    pub limits: Limits,
}

impl Scanner {
    /// Visits the lines up to number `last`, and at least one. Returns the mark of the file that far.
    pub async fn scan(&self, last: u64, mut visit: impl FnMut(Line)) -> Result<Mark, Cause> {
        let limits = self.limits;
        let mut text = Text::open(&self.file, limits)?;
        let mut builder = MarkBuilder::default();
        let mut end = Position::default();
        // The line so far, cut off once it is sure to be overlong.
        let mut held = Vec::new();
        let most_held = limits.max_line.saturating_add(8);
        let line_of = |held: &[u8], number, end| Line {
            landmark: Landmark::new(number, held, false, limits.max_line),
            length: if held.len() > limits.max_line {
                0
            } else {
                held.len()
            },
            end,
        };
        loop {
            let block = text.next_block(BLOCK)?;
            let mut start = 0;
            while start < block.len() {
                let newline = memchr::memchr(b'\n', &block[start..]).map(|at| start + at);
                let mut part = &block[start..newline.unwrap_or(block.len())];
                if held.is_empty() {
                    part = &part[leading_nuls(part)..];
                }
                held.extend_from_slice(&part[..part.len().min(most_held - held.len())]);
                start = newline.map_or(block.len(), |newline| newline + 1);
                end.offset = builder.length() + start as u64;
                if newline.is_some() {
                    end.lines += 1;
                    visit(line_of(&held, end.lines, end));
                    if end.lines >= last {
                        builder.feed(&block[..start]);
                        return Ok(builder.mark());
                    }
                    held.clear();
                }
            }
            builder.feed(&block);
            if (block.len() as u64) < BLOCK {
                if !held.is_empty() {
                    visit(line_of(&held, end.lines + 1, end));
                }
                return Ok(builder.mark());
            }
            pause().await;
        }
    }

    /// Those of these lines that the file has in full.
    pub async fn lines(&self, numbers: RangeInclusive<u64>) -> Result<Vec<Line>, Cause> {
        let mut lines = Vec::new();
        let is_wanted = |line: &Line| numbers.contains(&line.number) && line.has_newline();
        let keep = |line| lines.extend(Some(line).filter(is_wanted));
        self.scan(*numbers.end(), keep).await?;
        Ok(lines)
    }
}
