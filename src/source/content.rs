//! Recognises what a file holds from its first bytes, and decompresses it.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;

use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use super::error::Cause;
use super::limits::Limits;
use super::lines::whole_lines_length;

pub(super) const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";
/// How much of a file's start is examined, here and for detecting the input format.
pub(super) const OPENING_BYTES: usize = 256 << 10;
/// What an xz decoder takes beside its window.
const XZ_TABLES: u64 = 256 << 10;

pub(super) type ByteStream = Box<dyn Read + Send>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Text,
    Utf16,
    Compressed(Compression),
}

impl Content {
    pub(super) fn compression(self) -> Option<Compression> {
        match self {
            Self::Compressed(compression) => Some(compression),
            Self::Text | Self::Utf16 => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

/// Each format's name, and where it keeps which magic bytes.
const UNREADABLE_FORMATS: &[(&str, usize, &[u8])] = &[
    ("compressed with lz4", 0, b"\x04\x22\x4D\x18"),
    ("compressed with lz4", 0, b"\x02\x21\x4C\x18"),
    ("compressed with lzip", 0, b"LZIP\x01"),
    ("compressed with lzma", 0, b"\x5D\0\0"),
    ("compressed with lzop", 0, b"\x89LZO\0"),
    ("compressed with Snappy", 0, b"\xFF\x06\0\0sNaPpY"),
    ("compressed with compress(1)", 0, b"\x1F\x9D"),
    ("a zip archive", 0, b"PK\x03\x04"),
    ("a 7z archive", 0, b"7z\xBC\xAF\x27\x1C"),
    ("a RAR archive", 0, b"Rar!\x1A\x07"),
    ("a tar archive", 257, b"ustar\0"),
    ("a tar archive", 257, b"ustar  \0"),
];

pub(super) fn recognise(head: &[u8]) -> Result<Content, Cause> {
    match head {
        [0x1F, 0x8B, ..] => Ok(Content::Compressed(Compression::Gzip)),
        // The second form is a skippable frame, with which pzstd begins.
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
            Ok(Content::Compressed(Compression::Zstd))
        }
        [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Ok(Content::Compressed(Compression::Xz)),
        // Text can start with these letters, but not with the magic of a block or of the end as well.
        [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
            if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17\x72\x45\x38\x50\x90") =>
        {
            Ok(Content::Compressed(Compression::Bzip2))
        }
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err(Cause::Utf32),
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => Ok(Content::Utf16),
        _ => UNREADABLE_FORMATS
            .iter()
            .find(|(_, at, magic)| head.get(*at..).is_some_and(|rest| rest.starts_with(magic)))
            .map_or(Ok(Content::Text), |(format, ..)| {
                Err(Cause::UnreadableFormat(format))
            }),
    }
}

/// Refuses text whose lines end with CR alone, which would otherwise count as one line.
pub(super) fn check_line_endings(head: &[u8]) -> Result<(), Cause> {
    let inner = &head[..head.len().saturating_sub(1)];
    if memchr::memchr(b'\n', head).is_none() && memchr::memchr(b'\r', inner).is_some() {
        return Err(Cause::CarriageReturns);
    }
    Ok(())
}

pub(super) fn read_head(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(OPENING_BYTES);
    input.take(OPENING_BYTES as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// Appends `wanted` bytes, or fewer if the input ends or fails.
///
/// A decoder is offered all the room at once. `read_to_end` starts with 8 KiB, and after each call
/// gzip copies what it made into its window.
pub(super) fn append_from(
    input: &mut impl Read,
    wanted: usize,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    let mut filled = buffer.len();
    buffer.reserve_exact(wanted);
    buffer.resize(filled + wanted, 0);
    let mut outcome = Ok(());
    while filled < buffer.len() && outcome.is_ok() {
        match input.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => outcome = Err(error),
        }
    }
    buffer.truncate(filled);
    outcome
}

impl Compression {
    /// The most memory that a decoder takes, with its buffers.
    pub(super) fn memory_needed(self, window_bytes: usize) -> usize {
        let window = match self {
            Self::Gzip => 0,
            Self::Zstd => (1 << window_bytes.ilog2()) + (512 << 10),
            Self::Xz => window_bytes + XZ_TABLES as usize,
            Self::Bzip2 => 3_700_000,
        };
        window + 3 * OPENING_BYTES
    }

    pub(super) fn decode(
        self,
        input: impl Read + Send + 'static,
        limits: Limits,
    ) -> io::Result<ByteStream> {
        let window_bytes = limits.window_bytes;
        let input = BufReader::with_capacity(64 << 10, input);
        let decoder: ByteStream = match self {
            Self::Gzip => Box::new(GzipMembers(Some(GzDecoder::new(input)))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(window_bytes.ilog2().min(31))?;
                Box::new(decoder)
            }
            Self::Xz => {
                let limit = window_bytes as u64 + XZ_TABLES;
                let stream = Stream::new_stream_decoder(limit, CONCATENATED)?;
                Box::new(XzDecoder::new_stream(input, stream))
            }
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        };
        let decoder = Decoder {
            compression: self,
            decoder,
            window_bytes,
        };
        let too_long = limits.max_line_beside_window..limits.max_line;
        Ok(match self {
            Self::Zstd | Self::Xz if !too_long.is_empty() => Box::new(ShortLines {
                decoder,
                too_long,
                length: 0,
            }),
            _ => Box::new(decoder),
        })
    }
}

/// Fails at a line that would be counted, but has no room beside the decoder's window.
struct ShortLines {
    decoder: Decoder,
    /// The lengths of such lines, less one.
    too_long: Range<usize>,
    /// Of the line so far.
    length: usize,
}

impl Read for ShortLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // So a line that starts and ends in one read is short enough.
        let wanted = buffer.len().min(self.too_long.start);
        let read = self.decoder.read(&mut buffer[..wanted])?;
        let text = &buffer[..read];
        let newline = memchr::memchr(b'\n', text);
        self.length += newline.unwrap_or(read);
        if newline.is_some() || read < wanted.min(1) {
            if self.too_long.contains(&self.length.saturating_sub(1)) {
                let message = format!(
                    "a line of {} bytes has no room beside the archive's window; raise --memory \
                     or unpack the archive",
                    self.length
                );
                return Err(io::Error::new(ErrorKind::InvalidData, message));
            }
            self.length = read - whole_lines_length(text);
        }
        Ok(read)
    }
}

/// Reads one member after another. Like gzip, it passes over the zeros that pad a file to a block.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            if let read @ 1.. = member.read(buffer)? {
                return Ok(read);
            }
            let rest = member.get_mut().fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                _ if rest.is_empty() => self.0 = None,
                0 => {
                    self.0 = self
                        .0
                        .take()
                        .map(|member| GzDecoder::new(member.into_inner()))
                }
                zeros => member.get_mut().consume(zeros),
            }
        }
        Ok(0)
    }
}

/// The error for an archive that ends too early, with nothing wrong before that.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Truncated(String);

pub(super) fn is_truncation(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<Truncated>())
}

/// Puts a decoder's errors in an operator's words.
struct Decoder {
    compression: Compression,
    decoder: ByteStream,
    window_bytes: usize,
}

impl Read for Decoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() {
                return error;
            }
            let (format, made_with, unpack) = match self.compression {
                Compression::Gzip => ("gzip", "", ""),
                Compression::Zstd => ("zstd", "--long or --ultra", "zstd -dc --long=31"),
                Compression::Xz => ("xz", "-7 or more", "xz -dc"),
                Compression::Bzip2 => ("bzip2", "", ""),
            };
            if error.kind() == ErrorKind::UnexpectedEof {
                let message = format!("the {format} archive is truncated");
                return io::Error::new(ErrorKind::InvalidData, Truncated(message));
            }
            let says = |words| error.to_string().contains(words);
            let message = if says("too much memory") || says("memory limit") {
                format!(
                    "the {format} archive needs a window of more than {} MiB (it was made with \
                     {made_with}); raise --memory to 15 times its window, or unpack it with `{unpack}`",
                    1 << (self.window_bytes.ilog2() - 20)
                )
            } else {
                format!("the {format} archive is damaged ({error})")
            };
            io::Error::new(ErrorKind::InvalidData, message)
        })
    }
}
