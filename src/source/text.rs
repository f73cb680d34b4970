//! An input's content from its start, unpacked if need be.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytes;

use super::ahead::{AHEAD_BYTES, ReadAhead};
use super::content::{self, ByteStream, Compression, Content, OPENING_BYTES};
use super::error::Cause;
use super::limits::Limits;
use super::pread::FileRange;

/// What to do with UTF-16. A followed file cannot be decoded, since its offsets must be the file's.
#[derive(PartialEq)]
pub(super) enum Utf16 {
    Decode,
    Refuse,
}

pub(super) struct Text {
    pub compressed: bool,
    head: Cursor<Vec<u8>>,
    rest: ByteStream,
    consumed: Arc<AtomicU64>,
}

impl Text {
    /// The bytes of an input as they are. `head` has been read from it already.
    pub fn raw(head: Vec<u8>, rest: impl Read + Send + 'static) -> Self {
        let consumed = Arc::new(AtomicU64::new(head.len() as u64));
        Self {
            compressed: false,
            head: Cursor::new(head),
            rest: Box::new(Metered {
                input: rest,
                total: Arc::clone(&consumed),
            }),
            consumed,
        }
    }

    /// The text of a file that is followed.
    pub fn open(file: &Arc<File>, limits: Limits) -> Result<Self, Cause> {
        let mut input = FileRange::new(Arc::clone(file), None);
        Self::raw(content::read_head(&mut input)?, input).decode(limits, Utf16::Refuse)
    }

    /// Fails for content that is no lines of text.
    pub fn decode(mut self, limits: Limits, utf16: Utf16) -> Result<Self, Cause> {
        if let Content::Compressed(compression) = content::recognise(self.head())? {
            self.compressed = true;
            self = self.through(|packed| compression.decode(packed, limits))?;
        }
        match content::recognise(self.head())? {
            Content::Text => {}
            Content::Compressed(_) => return Err(Cause::UnreadableFormat("compressed twice")),
            Content::Utf16 if utf16 == Utf16::Refuse => return Err(Cause::Utf16),
            Content::Utf16 => {
                self = self.through(|wide| Ok(Box::new(DecodeReaderBytes::new(wide))))?;
            }
        }
        content::check_line_endings(self.head())?;
        Ok(self)
    }

    fn through(self, decoder: impl FnOnce(Self) -> io::Result<ByteStream>) -> io::Result<Self> {
        let compressed = self.compressed;
        let consumed = Arc::clone(&self.consumed);
        let mut rest = decoder(self)?;
        Ok(Self {
            compressed,
            head: Cursor::new(content::read_head(&mut rest)?),
            rest,
            consumed,
        })
    }

    /// Has a thread of its own unpack the rest, if there is any.
    pub fn ahead(mut self) -> io::Result<Self> {
        if self.head().len() == OPENING_BYTES {
            self.rest = Box::new(ReadAhead::start(self.rest)?);
        }
        Ok(self)
    }

    /// The first [`OPENING_BYTES`], or all if there are fewer.
    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// Bytes taken from the input, before decompression.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Ordering::Relaxed)
    }

    /// The next `wanted` bytes, or fewer at the end.
    pub fn next_block(&mut self, wanted: u64) -> io::Result<Vec<u8>> {
        let mut block = Vec::new();
        content::append_from(self, wanted as usize, &mut block)?;
        Ok(block)
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.head.read(buffer)? {
            0 => self.rest.read(buffer),
            read => Ok(read),
        }
    }
}

/// Counts the bytes that a decoder takes.
struct Metered<R> {
    input: R,
    total: Arc<AtomicU64>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        self.total.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}

/// Whether the file starts like an archive, even one that is unfinished.
pub(super) fn is_compressed(file: &File) -> bool {
    compression_of(file).is_some()
}

/// The memory that it takes to unpack the file [ahead](Text::ahead) of its reader.
pub(super) fn unpacking_bytes(file: &File, limits: Limits) -> usize {
    let decoder = compression_of(file).map_or(0, |kind| kind.memory_needed(limits.window_bytes));
    decoder + AHEAD_BYTES + limits.max_line
}

fn compression_of(file: &File) -> Option<Compression> {
    let mut magic = [0; 10];
    let read = file.read_at(&mut magic, 0).unwrap_or(0);
    content::recognise(&magic[..read]).ok()?.compression()
}
