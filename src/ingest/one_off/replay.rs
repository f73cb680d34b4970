//! Goes through the input a second time, record by record, for `uniq`.
//!
//! Where each line of a file was a record, the file is read again. What came through a pipe, and
//! records that were framed, are kept in a nameless file.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::count::{Body, CountError, RecordNumber, Result, Source};
use crate::source::{Chunk, Limits, LineStream, lines, stream_of};
use crate::store::StoreError;

#[derive(Default)]
struct ReplayedInput {
    /// `None` for a pipe.
    path: Option<PathBuf>,
    name: Arc<str>,
    /// Each with its length.
    batches: Vec<(Batch, u32)>,
}

/// Where and how some records are to be found again.
#[derive(Clone, Copy, PartialEq)]
enum Batch {
    /// Lines. The checksum tells whether the file is still the same.
    InFile {
        offset: u64,
        checksum: u32,
    },
    KeptLines,
    /// Each after its length in four bytes.
    KeptRecords,
}

#[derive(Default)]
pub struct Replay {
    inputs: Vec<ReplayedInput>,
    kept: Option<File>,
    next: RecordNumber,
    /// The title and header of the first input, which are no data and yet belong in a copy.
    pub preamble: u64,
}

impl Replay {
    pub(super) fn begin(&mut self, path: Option<&Path>) {
        let path = path.map(Path::to_owned);
        self.inputs.push(ReplayedInput {
            path,
            ..ReplayedInput::default()
        });
    }

    /// Returns the number of the body's first record. A chunk that is one overlong line has none.
    pub(super) fn record(
        &mut self,
        source: &Source,
        body: &Body,
        tmp_dir: &Path,
    ) -> Result<RecordNumber> {
        let first = self.next;
        let is_first_input = self.inputs.len() == 1;
        let Some(input) = self.inputs.last_mut() else {
            return Ok(first);
        };
        input.name = Arc::clone(&source.name);
        let preamble = match &source.targets[0].format {
            Ok(format) if is_first_input => format.preamble_lines(),
            _ => 0,
        };
        let mut framed = Vec::new();
        let (batch, bytes) = match body {
            Body::Lines(chunk) if !chunk.overlong => {
                let count = lines(&chunk.bytes).count() as u64;
                self.next.0 += count;
                self.preamble += count.min(preamble.saturating_sub(chunk.first_line));
                let in_file = |_| Batch::InFile {
                    offset: chunk.offset,
                    checksum: crc32fast::hash(&chunk.bytes),
                };
                (
                    input.path.as_ref().map_or(Batch::KeptLines, in_file),
                    &chunk.bytes[..],
                )
            }
            Body::Records(records) => {
                for (text, at, _) in records.iter() {
                    self.next.0 += 1;
                    self.preamble += u64::from(at.line <= preamble);
                    framed.extend((text.len() as u32).to_le_bytes());
                    framed.extend_from_slice(text);
                }
                (Batch::KeptRecords, &framed[..])
            }
            _ => return Ok(first),
        };
        input.batches.push((batch, bytes.len() as u32));
        if !matches!(batch, Batch::InFile { .. }) {
            let file = match &mut self.kept {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(tmp_dir).map_err(StoreError::from)?),
            };
            file.write_all(bytes).map_err(StoreError::from)?;
        }
        Ok(first)
    }

    /// Visits each record with its number.
    pub fn each_record(
        &self,
        limits: Limits,
        mut visit: impl FnMut(u64, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut numbers = 0..;
        let mut kept_offset = 0;
        let mut bytes = Vec::new();
        let mut visit = |record: &[u8]| visit(numbers.next().unwrap_or(u64::MAX), record);
        for input in &self.inputs {
            let stream = input.path.as_ref().map(|path| stream_of(path, limits));
            let mut stream = stream.transpose()?;
            let mut chunk = None;
            for &(batch, len) in &input.batches {
                if let (Batch::InFile { offset, checksum }, Some(stream)) = (batch, &mut stream) {
                    let range = offset..offset + u64::from(len);
                    read_again(stream, &mut chunk, range, &mut bytes)?;
                    let is_same =
                        bytes.len() == len as usize && crc32fast::hash(&bytes) == checksum;
                    anyhow::ensure!(is_same, CountError::Changed(input.name.to_string()));
                } else if let Some(kept) = &self.kept {
                    bytes.resize(len as usize, 0);
                    (kept.read_exact_at(&mut bytes, kept_offset)).map_err(StoreError::from)?;
                    kept_offset += u64::from(len);
                }
                if batch != Batch::KeptRecords {
                    lines(&bytes).try_for_each(|(_, line)| visit(line))?;
                    continue;
                }
                let mut rest = &bytes[..];
                while let Some((len, after)) = rest.split_first_chunk() {
                    let record;
                    (record, rest) = after.split_at(u32::from_le_bytes(*len) as usize);
                    visit(record)?;
                }
            }
        }
        Ok(())
    }
}

/// Gathers a range of a stream. Lines appended since the count can move the ends of its chunks.
fn read_again(
    stream: &mut LineStream,
    current: &mut Option<Chunk>,
    range: std::ops::Range<u64>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    bytes.clear();
    loop {
        if let Some(chunk) = current.as_ref().filter(|chunk| !chunk.overlong) {
            let within =
                |offset: u64| (offset.saturating_sub(chunk.offset) as usize).min(chunk.bytes.len());
            bytes.extend_from_slice(&chunk.bytes[within(range.start)..within(range.end)]);
            if chunk.offset + chunk.bytes.len() as u64 >= range.end {
                return Ok(());
            }
        }
        *current = stream.next_chunk()?;
        if current.is_none() {
            return Ok(());
        }
    }
}
