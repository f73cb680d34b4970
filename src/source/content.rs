//! Recognises what a file holds from its first bytes, and decompresses it.

use std::io::{self, BufReader, ErrorKind, Read};

use super::error::Cause;

pub(super) const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";
/// How much of a file's start is examined, here and for detecting the input format.
pub(super) const OPENING_BYTES: usize = 64 << 10;
/// 8 MiB: enough for every zstd level up to 19, and a fraction of the least memory budget.
const ZSTD_WINDOW_LOG: u32 = 23;

pub(super) type Input = Box<dyn Read + Send>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Text,
    Utf16,
    Compressed(Compression),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

/// Each format's name, and where it keeps which magic bytes.
const UNREADABLE_FORMATS: &[(&str, usize, &[u8])] = &[
    ("compressed with xz", 0, b"\xFD7zXZ\0"),
    ("compressed with bzip2", 4, b"1AY&SY"),
    ("compressed with bzip2", 4, b"\x17\x72\x45\x38\x50\x90"),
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

impl Compression {
    pub(super) fn decode(self, input: impl Read + Send + 'static) -> io::Result<Input> {
        let input = BufReader::with_capacity(64 << 10, input);
        let decoder: Input = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        };
        Ok(Box::new(Archive {
            compression: self,
            decoder,
        }))
    }
}

/// Puts a decoder's errors in an operator's words.
struct Archive {
    compression: Compression,
    decoder: Input,
}

impl Read for Archive {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() {
                return error;
            }
            let format = match self.compression {
                Compression::Gzip => "gzip",
                Compression::Zstd => "zstd",
            };
            let message = if error.kind() == ErrorKind::UnexpectedEof {
                format!("the {format} archive is truncated")
            } else if error.to_string().contains("too much memory") {
                format!(
                    "the zstd archive needs a window of more than {} MiB (it was made with \
                     --long or --ultra); unpack it with `zstd -dc --long=31`",
                    1 << (ZSTD_WINDOW_LOG - 20)
                )
            } else {
                format!("the {format} archive is damaged ({error})")
            };
            io::Error::new(ErrorKind::InvalidData, message)
        })
    }
}
