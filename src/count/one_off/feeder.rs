//! Cuts the inputs of a one-off count into jobs for the reducers.
//!
//! A plain file is handed out in ranges, on the guess that each of its lines is a record. Anything
//! else is read here, in order, and framed.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::replay::Replay;
use super::reread::{Stretch, detect_in_file};
use super::settings::{OneOff, Places};
use super::stream::RecordStream;
use crate::count::job::{Body, InputByte, Job, Numbering, Source, Target, Timing};
use crate::count::{CHUNK_BYTES, CountError, Result, Scratch, limits};
use crate::key::{Format, FrameState, Framer};
use crate::source::{self, Opened, PlainFile, is_stdin, name_of};

const RANGE_BYTES: u64 = 8 * CHUNK_BYTES as u64;
/// This many files stay open until their keys are fetched, so that a rotation cannot intervene.
const HELD_FILES: usize = 64;

enum OpenInput {
    /// With the offset of the next range.
    Ranges(Arc<Source>, Arc<PlainFile>, u64),
    Stream(Box<RecordStream>),
}

pub struct Feeder<'a> {
    one_off: &'a OneOff<'a>,
    places: Places,
    /// Files whose format can join lines are framed, without the guess.
    frames_files: bool,
    /// Set by a reducer that has found the guess to be wrong.
    pub has_guessed_wrong: Arc<AtomicBool>,
    opened: usize,
    current: Option<OpenInput>,
    /// Where the current input starts.
    start: InputByte,
    pub stretches: Vec<Stretch>,
    pub replay: Replay,
}

impl<'a> Feeder<'a> {
    pub fn new(one_off: &'a OneOff<'a>, places: Places, frames_files: bool) -> Feeder<'a> {
        Feeder {
            one_off,
            places,
            frames_files,
            has_guessed_wrong: Arc::default(),
            opened: 0,
            current: None,
            start: InputByte(0),
            stretches: Vec::new(),
            replay: Replay::default(),
        }
    }

    pub fn next_job(&mut self, progress: &dyn Fn(u64)) -> Result<Option<Job>> {
        while !self.has_guessed_wrong.load(Ordering::Relaxed) {
            let (source, body, numbering) = match self.current.take() {
                None if self.opened == self.one_off.paths.len() => break,
                None => {
                    self.opened += 1;
                    self.current = Some(self.open(&self.one_off.paths[self.opened - 1])?);
                    continue;
                }
                Some(OpenInput::Ranges(_, file, next)) if next == file.len() => {
                    self.start.0 += next;
                    continue;
                }
                Some(OpenInput::Ranges(source, file, next)) => {
                    let end = file.len().min(next + RANGE_BYTES);
                    progress(self.start.0 + end);
                    self.current = Some(OpenInput::Ranges(
                        Arc::clone(&source),
                        Arc::clone(&file),
                        end,
                    ));
                    let body = Body::Range(file, next..end, Arc::clone(&self.has_guessed_wrong));
                    (source, body, Numbering::Bytes(self.start))
                }
                Some(OpenInput::Stream(mut stream)) => {
                    let Some(body) = stream.next_body()? else {
                        self.start.0 += stream.lines.consumed();
                        continue;
                    };
                    progress(self.start.0 + stream.lines.consumed());
                    let source = self.source(stream.format().cloned());
                    self.current = Some(OpenInput::Stream(stream));
                    let numbering = match self.places {
                        Places::Records => Numbering::Records(self.replay.record(
                            &source,
                            &body,
                            self.one_off.tmp_dir,
                        )?),
                        _ => Numbering::None,
                    };
                    (source, body, numbering)
                }
            };
            let now = self.one_off.now;
            return Ok(Some(Job {
                source,
                body,
                numbering,
                now,
            }));
        }
        Ok(None)
    }

    fn open(&mut self, path: &Path) -> Result<OpenInput> {
        let (spec, limits) = (&self.one_off.spec, limits(&self.one_off.budget));
        let lines = match source::open(path, limits)? {
            Opened::Plain(file) if self.places == Places::Records => file.into_stream()?,
            Opened::Plain(file) => {
                let format = detect_in_file(&file, file.len(), path, spec)?;
                if self.frames_files
                    && Framer::new(spec, &format, FrameState::default(), limits.max_line).has_work()
                {
                    file.into_stream()?
                } else {
                    let file = Arc::new(file);
                    self.stretches.push(Stretch {
                        input: self.opened - 1,
                        start: self.start,
                        len: file.len(),
                        held: (self.stretches.len() < HELD_FILES).then(|| Arc::clone(&file)),
                    });
                    return Ok(OpenInput::Ranges(self.source(Some(format)), file, 0));
                }
            }
            Opened::Stream(_) if self.places == Places::Input => {
                return Err(CountError::Changed(name_of(path).to_string()));
            }
            Opened::Stream(lines) => lines,
        };
        if self.places == Places::Records {
            self.replay
                .begin(Some(path).filter(|&path| path.is_file() && !is_stdin(path)));
        }
        Ok(OpenInput::Stream(Box::new(RecordStream::new(
            lines, path, spec, limits,
        ))))
    }

    fn source(&self, format: Option<Arc<Format>>) -> Arc<Source> {
        let target = Target {
            view: Scratch::MAIN,
            spec: Arc::clone(&self.one_off.spec),
            format: Ok(format.unwrap_or_else(|| Arc::new(Format::plain()))),
            timing: self.one_off.window.map_or(Timing::Ignored, Timing::Within),
        };
        let id = self.opened - 1;
        Source::named(id as u64, name_of(&self.one_off.paths[id]), vec![target])
    }
}
