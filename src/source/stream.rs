//! Reads an input that can only be read in order, such as a pipe or an archive, a chunk at a time.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::chunker::{Chunk, Chunker, FirstLines, Limits};
use super::content::ByteStream;
use super::error::{InFile, SourceError};

pub struct LineStream {
    pub first_lines: FirstLines,
    path: PathBuf,
    input: ByteStream,
    consumed: Arc<AtomicU64>,
    chunker: Chunker,
    ended: bool,
}

impl LineStream {
    pub(super) fn new(
        path: &Path,
        input: ByteStream,
        first_lines: FirstLines,
        consumed: Arc<AtomicU64>,
        limits: Limits,
    ) -> Self {
        Self {
            first_lines,
            path: path.to_owned(),
            input,
            consumed,
            chunker: Chunker::new(limits),
            ended: false,
        }
    }

    pub(super) fn of_text(
        path: &Path,
        text: impl Read + Send + 'static,
        first_lines: FirstLines,
        limits: Limits,
    ) -> Self {
        let consumed = Arc::default();
        Self::new(
            path,
            Box::new(Metered::new(text, &consumed)),
            first_lines,
            consumed,
            limits,
        )
    }

    pub fn next_chunk(&mut self) -> Result<Option<Chunk>, SourceError> {
        loop {
            let chunk = self.chunker.cut(self.ended);
            if chunk.is_some() || self.ended {
                return Ok(chunk);
            }
            let wanted = self.chunker.wanted(u64::MAX);
            let read = self.chunker.fill(&mut self.input, wanted);
            self.ended = read.in_file(&self.path)?.len() < wanted;
        }
    }

    /// Bytes read so far, before decompression.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Ordering::Relaxed)
    }
}

/// Counts the bytes that a decoder takes.
pub(super) struct Metered<R> {
    input: R,
    total: Arc<AtomicU64>,
}

impl<R> Metered<R> {
    pub(super) fn new(input: R, total: &Arc<AtomicU64>) -> Self {
        let total = Arc::clone(total);
        Self { input, total }
    }
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        self.total.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}
