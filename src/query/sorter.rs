//! The bounded heap: keeps the best rows seen, and spills only if they outgrow its memory.
//!
//! Rather than sift on every row it gathers twice its limit, sorts, and drops the worse half. The
//! last row kept is then the bar that later rows must beat, which nearly all fail by score alone.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::row::{self, Measure};
use super::{QueryError, Result};
use crate::store::Amount;

/// Sorted rows in a nameless file.
pub struct Segment {
    pub file: Arc<File>,
    pub range: Range<u64>,
}

impl Read for Segment {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer
            .len()
            .min((self.range.end - self.range.start) as usize);
        self.file
            .read_exact_at(&mut buffer[..len], self.range.start)?;
        self.range.start += len as u64;
        Ok(len)
    }
}

pub enum Sorted {
    InMemory(Vec<u8>),
    Spilled(Segment),
}

struct Entry {
    score: i128,
    start: u32,
    key_start: u32,
    end: u32,
}

pub struct Sorter<'a> {
    measure: Measure,
    limit: usize,
    /// Half of the memory: trimming copies what it keeps.
    capacity: usize,
    tmp_dir: &'a Path,
    rows: Vec<u8>,
    entries: Vec<Entry>,
    /// The score and key of a row that `limit` rows are known to beat or equal.
    bar: Option<(i128, Vec<u8>)>,
    spilled: Vec<Segment>,
    pub longest_key: usize,
}

pub fn spill_error(dir: &Path) -> impl Fn(io::Error) -> QueryError {
    move |error| QueryError::Spill {
        dir: dir.to_owned(),
        error,
    }
}

impl<'a> Sorter<'a> {
    pub fn new(measure: Measure, limit: usize, memory: usize, tmp_dir: &'a Path) -> Sorter<'a> {
        Sorter {
            measure,
            limit,
            capacity: (memory / 2).min(1 << 30),
            tmp_dir,
            rows: Vec::new(),
            entries: Vec::new(),
            bar: None,
            spilled: Vec::new(),
            longest_key: 0,
        }
    }

    /// Whether a row of this score could be kept, and so is worth fetching the key of.
    #[inline]
    pub fn wants(&self, score: i128) -> bool {
        self.bar.as_ref().is_none_or(|(bar, _)| score >= *bar)
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], amount: Amount, baseline: Amount) -> Result<()> {
        let score = self.measure.score(amount, baseline);
        if self
            .bar
            .as_ref()
            .is_some_and(|bar| row::order((score, key), (bar.0, &bar.1)).is_ge())
        {
            return Ok(());
        }
        let start = self.rows.len() as u32;
        row::encode(key, amount, baseline, &mut self.rows);
        let end = self.rows.len() as u32;
        self.entries.push(Entry {
            score,
            start,
            key_start: end - key.len() as u32,
            end,
        });
        self.longest_key = self.longest_key.max(key.len());
        if self.used() > self.capacity {
            self.spill().map_err(spill_error(self.tmp_dir))?;
        } else if self.entries.len() > self.limit.saturating_mul(2) {
            self.trim();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Sorted>> {
        if self.spilled.is_empty() {
            self.trim();
            return Ok(vec![Sorted::InMemory(self.rows)]);
        }
        self.spill().map_err(spill_error(self.tmp_dir))?;
        Ok(self.spilled.into_iter().map(Sorted::Spilled).collect())
    }

    fn used(&self) -> usize {
        self.rows.len() + self.entries.len() * size_of::<Entry>()
    }

    /// Leaves the best `limit` entries, in order.
    fn sort(&mut self) {
        let key = |entry: &Entry| &self.rows[entry.key_start as usize..entry.end as usize];
        self.entries
            .sort_unstable_by(|a, b| row::order((a.score, key(a)), (b.score, key(b))));
        self.entries.truncate(self.limit);
        if let Some(last) = self
            .entries
            .last()
            .filter(|_| self.entries.len() == self.limit)
        {
            self.bar = Some((last.score, key(last).to_vec()));
        }
    }

    fn trim(&mut self) {
        self.sort();
        let mut kept = Vec::with_capacity(self.rows.len());
        for entry in &mut self.entries {
            let start = kept.len() as u32;
            kept.extend_from_slice(&self.rows[entry.start as usize..entry.end as usize]);
            (entry.start, entry.key_start, entry.end) = (
                start,
                start + entry.key_start - entry.start,
                kept.len() as u32,
            );
        }
        self.rows = kept;
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let file = match self.spilled.last() {
            Some(segment) => Arc::clone(&segment.file),
            None => Arc::new(tempfile::tempfile_in(self.tmp_dir)?),
        };
        let mut out = BufWriter::with_capacity(1 << 16, &*file);
        let start = out.stream_position()?;
        for entry in self.entries.drain(..) {
            out.write_all(&self.rows[entry.start as usize..entry.end as usize])?;
        }
        let range = start..out.stream_position()?;
        drop(out);
        self.rows.clear();
        self.spilled.push(Segment { file, range });
        Ok(())
    }
}
