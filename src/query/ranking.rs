//! The rows of a result in order, merged from what each thread sorted. It needs no store, so the
//! read transaction can end before the first row is printed.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::row::{self, Measure, Row};
use super::sorter::{Segment, Sorted, Sorter, spill_error};
use super::{Result, Workspace};

const READ_BUFFER: usize = 1 << 16;

/// The next row of one sorted part. The greatest is the one to print first.
struct Head {
    row: Row,
    rest: Box<dyn BufRead + Send>,
}

impl Ord for Head {
    fn cmp(&self, other: &Head) -> Ordering {
        row::order(
            (other.row.score, &other.row.key),
            (self.row.score, &self.row.key),
        )
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Head) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Head) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

pub struct Ranking {
    heads: BinaryHeap<Box<Head>>,
    /// The top of `heads` was handed out, and is to be replaced by its successor.
    started: bool,
    rows_left: usize,
    measure: Measure,
    tmp_dir: PathBuf,
}

impl Ranking {
    pub(super) fn of(
        sorters: Vec<Sorter>,
        measure: Measure,
        limit: usize,
        space: &Workspace,
    ) -> Result<Ranking> {
        let longest_key = sorters
            .iter()
            .map(|sorter| sorter.longest_key)
            .max()
            .unwrap_or(0);
        let finished = super::in_parallel(sorters.into_iter(), Sorter::finish)?;
        let mut parts: Vec<Sorted> = finished.into_iter().flatten().collect();
        let fan_in = (space.budget.working / 2 / (READ_BUFFER + 2 * longest_key)).max(2);
        while parts.len() > fan_in {
            let some = parts
                .drain(..fan_in.min(parts.len() - fan_in + 1))
                .collect();
            parts.push(Sorted::Spilled(
                Ranking::merging(some, measure, limit, space)?.into_segment()?,
            ));
        }
        Ranking::merging(parts, measure, limit, space)
    }

    fn merging(
        parts: Vec<Sorted>,
        measure: Measure,
        limit: usize,
        space: &Workspace,
    ) -> Result<Ranking> {
        let mut heads = BinaryHeap::new();
        for part in parts {
            let rest: Box<dyn BufRead + Send> = match part {
                Sorted::InMemory(rows) => Box::new(io::Cursor::new(rows)),
                Sorted::Spilled(segment) => {
                    Box::new(BufReader::with_capacity(READ_BUFFER, segment))
                }
            };
            let mut head = Box::new(Head {
                row: Row::default(),
                rest,
            });
            if head
                .row
                .read(&mut head.rest, measure)
                .map_err(spill_error(&space.tmp_dir))?
            {
                heads.push(head);
            }
        }
        Ok(Ranking {
            heads,
            started: false,
            rows_left: limit,
            measure,
            tmp_dir: space.tmp_dir.clone(),
        })
    }

    pub fn next_row(&mut self) -> Result<Option<&Row>> {
        let Some(rows_left) = self.rows_left.checked_sub(1) else {
            return Ok(None);
        };
        self.rows_left = rows_left;
        if std::mem::replace(&mut self.started, true)
            && let Some(mut top) = self.heads.peek_mut()
        {
            let Head { row, rest } = &mut **top;
            if !row
                .read(rest, self.measure)
                .map_err(spill_error(&self.tmp_dir))?
            {
                PeekMut::pop(top);
            }
        }
        Ok(self.heads.peek().map(|head| &head.row))
    }

    /// All rows, each key cut to `key_bytes`: for results that are small by their nature.
    pub fn into_rows(mut self, key_bytes: usize) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        while let Some(row) = self.next_row()? {
            rows.push(Row {
                key: row.key[..row.key.len().min(key_bytes)].to_vec(),
                ..*row
            });
        }
        Ok(rows)
    }

    fn into_segment(mut self) -> Result<Segment> {
        let tmp_dir = self.tmp_dir.clone();
        let failed = spill_error(&tmp_dir);
        let file = Arc::new(tempfile::tempfile_in(&tmp_dir).map_err(&failed)?);
        let (mut out, mut bytes) = (BufWriter::with_capacity(READ_BUFFER, &*file), Vec::new());
        while let Some(row) = self.next_row()? {
            bytes.clear();
            row::encode(&row.key, row.amount, row.baseline, &mut bytes);
            out.write_all(&bytes).map_err(&failed)?;
        }
        Ok(Segment {
            range: 0..out.stream_position().map_err(&failed)?,
            file: Arc::clone(&file),
        })
    }
}
