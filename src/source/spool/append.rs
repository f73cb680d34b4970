//! Writes whole lines to a spool, beside any number of other appenders.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::files::{create_shared_file, no_follow, prepare};
use super::{LAST_LINE_FILE, PREFIX, Spool, last_line_of, source_name, whole_length};
use crate::source::chunker::{Chunk, Chunker};
use crate::source::content::{self, Content};
use crate::source::error::{Cause, InFile, SourceError, display_name};
use crate::source::limits::Limits;
use crate::source::lines::{count_newlines, first_line_length, whole_lines_length};

const READ_BYTES: usize = 256 << 10;
const LARGEST_SEGMENT: u64 = 16 << 20;
/// Space is freed a segment at a time, so the cap must hold several.
const SEGMENTS_IN_CAP: u64 = 8;
/// The longest that a written line goes without being synced.
const SYNC_DELAY: Duration = Duration::from_millis(200);
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// A service and its logger are stopped together, and the pipe still holds the last lines.
const STOP_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct AppendOptions {
    pub cap_bytes: u64,
    pub when_full: WhenFull,
    pub max_line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum WhenFull {
    /// Stop reading until there is room, which blocks the program that writes the log
    Wait,
    /// Exit with an error that gives the last line appended
    Fail,
}

/// Appends the lines of `input` to the spool `name`, until the input ends or soon after `stop`.
pub fn append(
    spool_dir: &Path,
    name: &str,
    mut input: impl Read + AsFd,
    options: AppendOptions,
    stop: &AtomicBool,
) -> Result<(), SourceError> {
    let name = name.strip_prefix(PREFIX).unwrap_or(name);
    let spool = Spool::new(spool_dir, name)?;
    let lock = prepare(spool_dir, &spool).in_file(&spool.directory)?;
    let mut appender = Appender {
        name: source_name(name),
        spool,
        lock,
        options,
        unsynced: None,
        has_waited: false,
        stop,
        stopped_at: None,
    };
    let copied = appender.copy(&mut input);
    let synced = appender.sync().map_err(Cause::from);
    copied.and(synced).in_file(&appender.name)
}

struct Appender<'a> {
    name: PathBuf,
    spool: Spool,
    lock: File,
    options: AppendOptions,
    /// The segment last written, and since when it has needed a sync.
    unsynced: Option<(File, Instant)>,
    has_waited: bool,
    stop: &'a AtomicBool,
    stopped_at: Option<Instant>,
}

impl Appender<'_> {
    fn copy(&mut self, input: &mut (impl Read + AsFd)) -> Result<(), Cause> {
        let mut chunker = Chunker::new(Limits {
            chunk_bytes: READ_BYTES,
            max_line: self.options.max_line,
            ..Limits::default()
        });
        let mut buffer = vec![0; READ_BYTES];
        loop {
            if self.must_stop() {
                return Err(Cause::Stopped(chunker.position().lines));
            }
            if !self.wait_for(input)? {
                continue;
            }
            let read = match input.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read?,
            };
            if chunker.read_offset() == 0 {
                match content::recognise(&buffer[..read])? {
                    Content::Text => {}
                    Content::Utf16 => return Err(Cause::Utf16),
                    Content::Compressed(_) => return Err(Cause::CompressedInput),
                }
            }
            chunker.push(&buffer[..read]);
            while let Some(chunk) = chunker.cut(read == 0) {
                self.append_chunk(chunk)?;
            }
            if read == 0 {
                return Ok(());
            }
        }
    }

    fn must_stop(&mut self) -> bool {
        self.stop.load(Ordering::Relaxed)
            && self.stopped_at.get_or_insert_with(Instant::now).elapsed() >= STOP_GRACE
    }

    /// Waits no longer than a sync may, and returns whether there is something to read.
    fn wait_for(&mut self, input: &impl AsFd) -> io::Result<bool> {
        let unsynced_for = self.unsynced.as_ref().map(|(_, since)| since.elapsed());
        let left = SYNC_DELAY.saturating_sub(unsynced_for.unwrap_or_default());
        let timeout = Timespec::try_from(left).unwrap_or_default();
        let mut readable = [PollFd::new(input, PollFlags::IN)];
        let is_ready = match rustix::event::poll(&mut readable, Some(&timeout)) {
            Err(rustix::io::Errno::INTR) => false,
            ready => ready? == 1,
        };
        if left.is_zero() || !is_ready {
            self.sync()?;
        }
        Ok(is_ready)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.unsynced
            .take()
            .map_or(Ok(()), |(segment, _)| segment.sync_data())
    }

    fn append_chunk(&mut self, mut chunk: Chunk) -> Result<(), Cause> {
        if chunk.overlong {
            self.warn_of_overlong(chunk.first_line + 1);
            return Ok(());
        }
        if !chunk.bytes.ends_with(b"\n") {
            chunk.bytes.push(b'\n');
        }
        let mut unwritten = 0;
        let mut first_line = chunk.first_line;
        for (number, (start, line)) in
            (chunk.first_line + 1..).zip(crate::source::lines(&chunk.bytes))
        {
            if line.len() > self.options.max_line {
                self.append_lines(&chunk.bytes[unwritten..start], first_line)?;
                self.warn_of_overlong(number);
                unwritten = start + first_line_length(&chunk.bytes[start..]);
                first_line = number;
            }
        }
        self.append_lines(&chunk.bytes[unwritten..], first_line)
    }

    fn warn_of_overlong(&self, number: u64) {
        log::warn!(
            "{}: line {number} is longer than {} and was left out",
            display_name(&self.name),
            ByteSize(self.options.max_line as u64)
        );
    }

    fn append_lines(&mut self, lines: &[u8], first_line: u64) -> Result<(), Cause> {
        debug_assert_eq!(whole_lines_length(lines), lines.len());
        let mut rest = lines;
        while !rest.is_empty() {
            self.lock.lock()?;
            let outcome = self.write_some(&mut rest);
            self.lock.unlock()?;
            let full = match outcome {
                Ok(true) => continue,
                Ok(false) => Cause::SpoolFull {
                    cap: ByteSize(self.options.cap_bytes),
                    lines: first_line + count_newlines(&lines[..lines.len() - rest.len()]),
                },
                Err(error) if is_disk_full(&error) => error.into(),
                Err(error) => return Err(error.into()),
            };
            if self.options.when_full == WhenFull::Fail || self.must_stop() {
                return Err(full);
            }
            if !std::mem::replace(&mut self.has_waited, true) {
                let what = if matches!(full, Cause::Io(_)) {
                    "disk"
                } else {
                    "spool"
                };
                log::warn!(
                    "{}: the {what} is full; waiting for room",
                    display_name(&self.name)
                );
            }
            self.sync()?;
            thread::sleep(RETRY_DELAY);
        }
        Ok(())
    }

    /// Under the lock, moves lines from `rest` to the spool. Returns false if none fits.
    fn write_some(&mut self, rest: &mut &[u8]) -> io::Result<bool> {
        let starts = self.spool.segments()?;
        let Some((&first, &last)) = starts.first().zip(starts.last()) else {
            return self.start_afresh().map(|()| true);
        };
        let mut segment = no_follow()
            .read(true)
            .append(true)
            .open(self.spool.segment_path(last))?;
        let length = whole_length(&segment)?;
        if length < segment.metadata()?.len() {
            segment.set_len(length)?;
        }

        let used = last + length - first;
        let room = self.options.cap_bytes.saturating_sub(used);
        let segment_bytes = (self.options.cap_bytes / SEGMENTS_IN_CAP).clamp(1, LARGEST_SEGMENT);
        let line = first_line_length(rest);
        // An empty spool takes a line larger than its cap, which could otherwise never pass.
        let fits = line as u64 <= room || used == 0;
        // Starting a segment when full lets the reader delete the one before.
        if length >= segment_bytes || (!fits && length > 0) {
            segment.sync_data()?;
            self.keep_last_line(&segment)?;
            self.create_segment(last + length)?;
            return Ok(fits);
        }
        if !fits {
            return Ok(false);
        }

        let most = room.min(segment_bytes - length).min(rest.len() as u64) as usize;
        let batch = whole_lines_length(&rest[..most]).max(line);
        let outcome = segment.write_all(&rest[..batch]);
        // Lines that landed before a failure may be read already, so they must not be repeated.
        let landed = match outcome {
            Ok(()) => batch,
            Err(_) => whole_length(&segment)?.saturating_sub(length) as usize,
        };
        *rest = &rest[landed..];
        let since = self
            .unsynced
            .take()
            .map_or_else(Instant::now, |(_, since)| since);
        self.unsynced = Some((segment, since));
        outcome.map(|()| true)
    }

    /// Offsets begin at zero, so readers must see a new token first.
    fn start_afresh(&mut self) -> io::Result<()> {
        let token = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        self.lock.set_len(0)?;
        writeln!(self.lock, "{token:016x}")?;
        self.lock.sync_data()?;
        self.create_segment(0)
    }

    /// It is read only if the segment is gone, so a crash in the middle of this does no harm.
    fn keep_last_line(&self, segment: &File) -> io::Result<()> {
        let path = self.spool.directory.join(LAST_LINE_FILE);
        // If the file is there and stays, creating it says so.
        let _ = std::fs::remove_file(&path);
        let mut file = create_shared_file(&path)?;
        file.write_all(&last_line_of(segment)?)?;
        file.sync_data()
    }

    fn create_segment(&self, start: u64) -> io::Result<()> {
        create_shared_file(&self.spool.segment_path(start))?;
        File::open(&self.spool.directory)?.sync_all()
    }
}

fn is_disk_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}
