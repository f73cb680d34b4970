//! Opens an input for one pass, as a plain file or as a stream, by what its first bytes show.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use super::chunker::FirstLines;
use super::content::{self, Content, OPENING_BYTES};
use super::error::{Cause, InFile, SourceError};
use super::limits::Limits;
use super::plain::PlainFile;
use super::stream::LineStream;
use super::text::{Text, Utf16};

/// The most that Linux grants an unprivileged process by default.
const PIPE_BYTES: usize = 1 << 20;
const STDIN_NAME: &str = "standard input";

pub enum Opened {
    Plain(PlainFile),
    Stream(LineStream),
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages and reports call the input at `path`.
pub fn name_of(path: &Path) -> Arc<str> {
    if is_stdin(path) {
        STDIN_NAME.into()
    } else {
        path.to_string_lossy().into()
    }
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path, limits: Limits) -> Result<Opened, SourceError> {
    if is_stdin(path) {
        let name = Path::new(STDIN_NAME);
        let file = File::from(io::stdin().as_fd().try_clone_to_owned().in_file(name)?);
        open_file(name, file, limits, Access::InOrder).in_file(name)
    } else {
        let file = File::open(path).in_file(path)?;
        open_file(path, file, limits, Access::Anywhere).in_file(path)
    }
}

/// What unpacking the regular file at `path` takes in memory; `None` if it is no archive.
pub fn decoder_bytes(path: &Path, limits: Limits) -> Result<Option<usize>, SourceError> {
    let mut magic = Vec::new();
    let file = File::open(path).in_file(path)?;
    file.take(16).read_to_end(&mut magic).in_file(path)?;
    let compression = content::recognise(&magic).in_file(path)?.compression();
    Ok(compression.map(|kind| kind.memory_needed(limits.window_bytes)))
}

/// Any input, read from start to end by one thread.
pub fn stream_of(path: &Path, limits: Limits) -> Result<LineStream, SourceError> {
    Ok(match open(path, limits)? {
        Opened::Plain(file) => file.into_stream()?,
        Opened::Stream(stream) => stream,
    })
}

#[derive(PartialEq)]
enum Access {
    /// Standard input may be a file that another process has partly read.
    InOrder,
    Anywhere,
}

fn open_file(path: &Path, mut file: File, limits: Limits, access: Access) -> Result<Opened, Cause> {
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(Cause::Directory);
    }
    // Only saves context switches, and fails on anything but a pipe.
    let _ = rustix::pipe::fcntl_setpipe_size(&file, PIPE_BYTES);

    let head = content::read_head(&mut file)?;
    let kind = content::recognise(&head)?;
    // Files in /proc and /sys report a size that has nothing to do with their content.
    // A log may have grown since it was measured, and is then read as far as it was.
    let sizes = [metadata.len(), file.metadata()?.len()].map(|size| size.min(OPENING_BYTES as u64));
    let has_true_size = (sizes[0]..=sizes[1]).contains(&(head.len() as u64));
    if kind == Content::Text && access == Access::Anywhere && metadata.is_file() && has_true_size {
        content::check_line_endings(&head)?;
        let plain = PlainFile::new(path, file, metadata.len(), &head, limits);
        return Ok(Opened::Plain(plain));
    }

    // A terminal reports its end only once.
    let has_ended = head.len() < OPENING_BYTES;
    let rest = file.take(if has_ended { 0 } else { u64::MAX });
    let text = Text::raw(head, rest).decode(limits, Utf16::Decode)?;
    let first_lines = FirstLines::of(text.head());
    let stream = LineStream::new(path, text, first_lines, limits);
    Ok(Opened::Stream(stream))
}
