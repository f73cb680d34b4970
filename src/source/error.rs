//! Why a source cannot be read.

use std::io;
use std::path::Path;

/// A failure, with the file that it concerns.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct SourceError {
    name: String,
    cause: Cause,
}

impl SourceError {
    pub(super) fn new(path: &Path, cause: impl Into<Cause>) -> Self {
        Self {
            name: display_name(path),
            cause: cause.into(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("is a directory; name the files in it")]
    Directory,
    #[error(
        "is {0}, which topnd does not read; unpack it into a pipe, or use gzip, zstd, xz or bzip2"
    )]
    UnreadableFormat(&'static str),
    #[error("is UTF-32; convert it with `iconv -f UTF-32 -t UTF-8`")]
    Utf32,
    #[error("its lines end with CR alone; convert them with `tr '\\r' '\\n'`")]
    CarriageReturns,
    #[error("the file shrank while it was being read")]
    Shrank,
    #[error(
        "is UTF-16, which only `top` and `uniq` read; convert it with `iconv -f UTF-16 -t UTF-8`"
    )]
    Utf16,
    #[error("is not a regular file, so it cannot be resumed; pipe it to `topnd append`")]
    NotRegular,
    #[error("the file was moved or rewritten while it was being read")]
    Replaced,
    #[error(
        "is neither a rotated name, such as `{{name}}.old` or `{{stem}}.#.{{ext}}` (# stands for digits), nor a directory, such as `archive/`"
    )]
    RotatedPattern,
    #[error("is damaged, or was written by a newer topnd ({0})")]
    SavedState(String),
    #[error(
        "a spool's name is up to 100 letters, digits, `-`, `_` and `.`, and starts with a letter or digit"
    )]
    SpoolName,
    #[error(
        "the spool is at its cap of {cap} and nothing after line {lines} was appended; run topnd to empty it, or raise the cap"
    )]
    SpoolFull { cap: bytesize::ByteSize, lines: u64 },
    #[error("stopped before the input ended, and nothing after line {0} was appended")]
    Stopped(u64),
    #[error("the input is compressed; unpack it into the pipe")]
    CompressedInput,
}

/// Attaches the file's name to a failure.
pub(super) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T, SourceError>;
}

impl<T, E: Into<Cause>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T, SourceError> {
        self.map_err(|cause| SourceError::new(path, cause))
    }
}

/// A path as text that is safe to print: whoever creates a log also chooses its name.
pub(super) fn display_name(path: &Path) -> String {
    let mut name = String::new();
    for character in path.to_string_lossy().chars() {
        if character.is_control() {
            name.extend(character.escape_default());
        } else {
            name.push(character);
        }
    }
    name
}
