//! Goes through the input a second time, line by line. Files are read again, and what came
//! through a pipe is kept in a nameless file.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reducer::Source;
use super::{CountError, Result};
use crate::source::{Chunk, Limits, lines, stream_of};
use crate::store::StoreError;

#[derive(Default)]
struct Part {
    /// `None` for a pipe.
    path: Option<PathBuf>,
    name: Arc<str>,
    /// The length and checksum of each chunk, to tell whether the file is still the same.
    chunks: Vec<(u32, u32)>,
}

/// Numbers lines from 0 across all inputs. Those skipped for their length have no number.
#[derive(Default)]
pub struct Replay {
    parts: Vec<Part>,
    piped: Option<File>,
    lines: u64,
    /// The title and header lines of the first input, which are no data and yet belong in a copy.
    pub preamble: u64,
}

impl Replay {
    pub(super) fn begin(&mut self, path: Option<&PathBuf>) {
        self.parts.push(Part {
            path: path.cloned(),
            ..Part::default()
        });
    }

    /// Returns the number of the chunk's first line.
    pub(super) fn record(&mut self, source: &Source, chunk: &Chunk, tmp_dir: &Path) -> Result<u64> {
        let first = self.lines;
        let Some(part) = self.parts.last_mut().filter(|_| !chunk.overlong) else {
            return Ok(first);
        };
        if first == 0 {
            self.preamble = source.targets[0]
                .format
                .as_ref()
                .map_or(0, |format| format.preamble_lines());
        }
        part.name = Arc::clone(&source.name);
        part.chunks
            .push((chunk.bytes.len() as u32, crc32fast::hash(&chunk.bytes)));
        self.lines += lines(&chunk.bytes).count() as u64;
        if part.path.is_none() {
            let file = match &mut self.piped {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(tmp_dir).map_err(StoreError::from)?),
            };
            file.write_all(&chunk.bytes).map_err(StoreError::from)?;
        }
        Ok(first)
    }

    pub fn each_line<E: From<CountError>>(
        &self,
        limits: Limits,
        mut visit: impl FnMut(u64, &[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (mut number, mut piped_offset) = (0, 0);
        for part in &self.parts {
            let stream = part.path.as_ref().map(|path| stream_of(path, limits));
            let mut stream = stream.transpose().map_err(CountError::from)?;
            // Lines appended since can move the ends of chunks, so those are cut as they were.
            let mut bytes = Vec::new();
            for &(len, checksum) in &part.chunks {
                let len = len as usize;
                if let Some(stream) = &mut stream {
                    while bytes.len() < len
                        && let Some(chunk) = stream.next_chunk().map_err(CountError::from)?
                    {
                        bytes.extend_from_slice(if chunk.overlong { &[] } else { &chunk.bytes });
                    }
                } else if let Some(file) = &self.piped {
                    bytes.resize(len, 0);
                    file.read_exact_at(&mut bytes, piped_offset)
                        .map_err(|error| CountError::Store(error.into()))?;
                    piped_offset += len as u64;
                }
                let chunk = bytes
                    .get(..len)
                    .filter(|chunk| crc32fast::hash(chunk) == checksum);
                for (_, line) in
                    lines(chunk.ok_or_else(|| CountError::Changed(part.name.to_string()))?)
                {
                    visit(number, line)?;
                    number += 1;
                }
                bytes.drain(..len);
            }
        }
        Ok(())
    }
}
