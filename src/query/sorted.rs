//! Entries in order, merged from what each thread sorted.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::sorter::{BUFFER_BYTES, SortedEntry, SortedPart, Sorter, SpilledPart, spill_error};
use super::workspace::{Workspace, in_parallel};

pub struct SortedEntries {
    parts: Vec<Box<dyn BufRead + Send>>,
    /// The next entry of each part that has one, with the part's index.
    heads: BinaryHeap<Reverse<Box<(SortedEntry, usize)>>>,
    /// The top of `heads` was handed out, and is to be replaced by its successor.
    started: bool,
    entries_left: usize,
    tmp_dir: PathBuf,
}

impl SortedEntries {
    pub fn of(sorters: Vec<Sorter>, space: &Workspace) -> Result<SortedEntries> {
        let limit = sorters.iter().map(|sorter| sorter.limit).min().unwrap_or(0);
        let longest_key = sorters.iter().map(|sorter| sorter.longest_key).max();
        let bytes_per_part = BUFFER_BYTES + 2 * longest_key.unwrap_or(0);
        let fan_in = (space.budget.working / 2 / bytes_per_part).max(2);
        let failed = spill_error(&space.tmp_dir);
        let merging = |parts| SortedEntries::merging(parts, limit, &space.tmp_dir);
        let mut parts = Vec::from_iter(in_parallel(sorters, Sorter::finish)?.into_iter().flatten());
        while parts.len() > fan_in {
            let some = Vec::from_iter(parts.drain(..fan_in.min(parts.len() - fan_in + 1)));
            let merged = merging(some).and_then(SortedEntries::spill);
            parts.push(SortedPart::Spilled(merged.map_err(&failed)?));
        }
        merging(parts).map_err(failed)
    }

    fn merging(parts: Vec<SortedPart>, limit: usize, tmp_dir: &Path) -> io::Result<SortedEntries> {
        let reader = |part| -> Box<dyn BufRead + Send> {
            match part {
                SortedPart::InMemory(rows) => Box::new(io::Cursor::new(rows)),
                SortedPart::Spilled(part) => Box::new(BufReader::with_capacity(BUFFER_BYTES, part)),
            }
        };
        let mut parts = Vec::from_iter(parts.into_iter().map(reader));
        let mut heads = BinaryHeap::new();
        for (index, part) in parts.iter_mut().enumerate() {
            let mut entry = SortedEntry::default();
            if entry.read(part)? {
                heads.push(Reverse(Box::new((entry, index))));
            }
        }
        Ok(SortedEntries {
            parts,
            heads,
            started: false,
            entries_left: limit,
            tmp_dir: tmp_dir.to_owned(),
        })
    }

    pub fn next_entry(&mut self) -> Result<Option<&SortedEntry>> {
        let has_next = self.advance().map_err(spill_error(&self.tmp_dir))?;
        Ok(self.current().filter(|_| has_next))
    }

    fn current(&self) -> Option<&SortedEntry> {
        self.heads.peek().map(|Reverse(head)| &head.0)
    }

    /// False once the limit is reached.
    #[inline]
    fn advance(&mut self) -> io::Result<bool> {
        let Some(entries_left) = self.entries_left.checked_sub(1) else {
            return Ok(false);
        };
        self.entries_left = entries_left;
        if std::mem::replace(&mut self.started, true)
            && let Some(mut top) = self.heads.peek_mut()
        {
            let (entry, part) = &mut *top.0;
            if !entry.read(&mut self.parts[*part])? {
                PeekMut::pop(top);
            }
        }
        Ok(true)
    }

    fn spill(mut self) -> io::Result<SpilledPart> {
        let mut bytes = Vec::new();
        SpilledPart::append(&Arc::new(tempfile::tempfile_in(&self.tmp_dir)?), |out| {
            while self.advance()?
                && let Some(entry) = self.current()
            {
                bytes.clear();
                entry.write(&mut bytes);
                out.write_all(&bytes)?;
            }
            Ok(())
        })
    }
}
