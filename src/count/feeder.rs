//! Cuts the inputs of a one-off count into jobs for the reducers.

use std::path::Path;
use std::sync::Arc;

use super::reducer::{Body, Job, Origin, Source, Target, Timing};
use super::reread::Stretch;
use super::{CHUNK_BYTES, CountError, OneOff, Places, Replay, Result, Scratch, format_of, limits};
use crate::key::Format;
use crate::source::{self, LineStream, Opened, PlainFile, is_stdin, name_of, stream_of};

const RANGE_BYTES: u64 = 8 * CHUNK_BYTES as u64;
/// This many files stay open until their keys are fetched, so that a rotation cannot intervene.
const HELD_FILES: usize = 64;

enum Current {
    Ranges {
        source: Arc<Source>,
        file: Arc<PlainFile>,
        next: u64,
    },
    /// The source is settled by the first chunk that is not blank.
    Stream {
        source: Option<Arc<Source>>,
        stream: LineStream,
    },
}

pub struct Feeder<'a> {
    one_off: &'a OneOff<'a>,
    places: Places,
    opened: usize,
    current: Option<Current>,
    /// The bytes of the inputs before the current one.
    done: u64,
    pub stretches: Vec<Stretch>,
    pub replay: Replay,
}

impl<'a> Feeder<'a> {
    pub fn new(one_off: &'a OneOff<'a>, places: Places) -> Feeder<'a> {
        Feeder {
            one_off,
            places,
            opened: 0,
            current: None,
            done: 0,
            stretches: Vec::new(),
            replay: Replay::default(),
        }
    }

    pub fn next_job(&mut self, progress: &dyn Fn(u64)) -> Result<Option<Job>> {
        let job = |source, body, origin| {
            Ok(Some(Job {
                source,
                body,
                origin,
                now: self.one_off.now,
            }))
        };
        loop {
            match self.current.take() {
                None if self.opened == self.one_off.paths.len() => return Ok(None),
                None => self.open_next()?,
                Some(Current::Ranges { file, next, .. }) if next == file.len() => self.done += next,
                Some(Current::Ranges { source, file, next }) => {
                    let end = file.len().min(next + RANGE_BYTES);
                    progress(self.done + end);
                    self.current = Some(Current::Ranges {
                        source: Arc::clone(&source),
                        file: Arc::clone(&file),
                        next: end,
                    });
                    return job(
                        source,
                        Body::Range(file, next..end),
                        Origin::Byte(self.done),
                    );
                }
                Some(Current::Stream {
                    mut source,
                    mut stream,
                }) => {
                    let Some(chunk) = stream.next_chunk()? else {
                        self.done += stream.consumed();
                        continue;
                    };
                    progress(self.done + stream.consumed());
                    if source.is_none() && !chunk.overlong {
                        source = self.detect(&chunk.bytes)?.map(|format| self.source(format));
                    }
                    let current = source
                        .clone()
                        .unwrap_or_else(|| self.source(Format::plain()));
                    self.current = Some(Current::Stream { source, stream });
                    let mut position = 0;
                    if self.places == Places::Lines {
                        position = self.replay.record(&current, &chunk, self.one_off.tmp_dir)?;
                    }
                    return job(current, Body::Chunk(chunk), Origin::Line(position));
                }
            }
        }
    }

    fn open_next(&mut self) -> Result<()> {
        let path = &self.one_off.paths[self.opened];
        self.opened += 1;
        let opened = source::open(path, limits(&self.one_off.budget))?;
        if self.places == Places::Lines {
            self.replay.begin(
                path.is_file()
                    .then_some(path)
                    .filter(|&path| !is_stdin(path)),
            );
        }
        self.current = Some(match opened {
            Opened::Plain(file) if self.places != Places::Lines => {
                let (file, format) = (Arc::new(file), self.detect_in_file(path)?);
                self.stretches.push(Stretch {
                    id: self.opened as u64 - 1,
                    path: path.clone(),
                    start: self.done,
                    held: (self.stretches.len() < HELD_FILES).then(|| Arc::clone(&file)),
                    format: format.clone(),
                });
                Current::Ranges {
                    source: self.source(format),
                    file,
                    next: 0,
                }
            }
            Opened::Plain(file) => Current::Stream {
                source: None,
                stream: file.into_stream(),
            },
            Opened::Stream(_) if self.places == Places::Input => {
                return Err(CountError::Changed(name_of(path).to_string()));
            }
            Opened::Stream(stream) => Current::Stream {
                source: None,
                stream,
            },
        });
        Ok(())
    }

    /// Looks at the same chunks as it would of a stream, so that the two always agree.
    fn detect_in_file(&self, path: &Path) -> Result<Format> {
        if !self.one_off.spec.input_choice().is_empty() {
            let mut stream = stream_of(path, limits(&self.one_off.budget))?;
            while let Some(chunk) = stream.next_chunk()? {
                if !chunk.overlong
                    && let Some(format) = self.detect(&chunk.bytes)?
                {
                    return Ok(format);
                }
            }
        }
        Ok(Format::plain())
    }

    fn detect(&self, opening: &[u8]) -> Result<Option<Format>> {
        format_of(
            &self.one_off.spec,
            &name_of(&self.one_off.paths[self.opened - 1]),
            opening,
        )
    }

    fn source(&self, format: Format) -> Arc<Source> {
        let target = Target {
            view: Scratch::MAIN,
            spec: Arc::clone(&self.one_off.spec),
            format: Ok(format),
            timing: self.one_off.window.map_or(Timing::Ignored, Timing::Within),
        };
        let id = self.opened - 1;
        Arc::new(Source {
            id: id as u64,
            name: name_of(&self.one_off.paths[id]),
            targets: vec![target],
        })
    }
}
