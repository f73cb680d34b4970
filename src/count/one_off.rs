//! Counts files and streams once, into a scratch store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::reducer::{Body, Job, Origin, Reducer, Source, Target, Timing};
use super::reread::{Reread, Stretch};
use super::{CHUNK_BYTES, CountError, Findings, Replay, Result, Scratch, limits};
use crate::budget::Budget;
use crate::key::{Format, KeySpec};
use crate::source::{self, Limits, LineStream, Opened, PlainFile};
use crate::store::Window;

const RANGE_BYTES: u64 = 8 * CHUNK_BYTES as u64;
/// This many files stay open until their keys are fetched, so that a rotation cannot intervene.
const HELD_FILES: usize = 64;

/// What a record's offset points at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Places {
    /// The key's line in the input where all of that can be read again, and otherwise `Text`.
    Input,
    /// The key's text in the scratch store.
    Text,
    /// The key's first line, numbered as [`Replay`] numbers them.
    Lines,
    /// Nothing, since no key will be fetched.
    Nowhere,
}

pub struct OneOff<'a> {
    /// `-` is standard input.
    pub paths: &'a [PathBuf],
    pub spec: Arc<KeySpec>,
    /// Lines from other times are filtered.
    pub window: Option<Window>,
    pub budget: Budget,
    pub tmp_dir: &'a Path,
    pub zone: TimeZone,
    pub now: i64,
}

pub struct Counted {
    pub scratch: Scratch,
    pub findings: Findings,
    /// Present where offsets point into the input.
    pub reread: Option<Reread>,
    /// Empty unless [`Places::Lines`] was asked for.
    pub replay: Replay,
}

impl OneOff<'_> {
    /// `progress` is told how many bytes of the input, as it lies on disk, have been read.
    pub fn count(&self, places: Places, progress: &dyn Fn(u64)) -> Result<Counted> {
        let places = if self.all_are_plain()? || places != Places::Input {
            places
        } else {
            Places::Text
        };
        let mut scratch = Scratch::new(self.tmp_dir, self.spec.has_sum(), places == Places::Text)?;
        let mut feeder = Feeder {
            one_off: self,
            places,
            opened: 0,
            current: None,
            done: 0,
            stretches: Vec::new(),
            replay: Replay::default(),
        };
        let jobs = std::iter::from_fn(|| feeder.next_job(progress).transpose());
        let reducer = Reducer {
            zone: self.zone.clone(),
            max_line: self.budget.max_line,
            keeps_rejects: false,
        };
        let parts = scratch.fill(&self.budget, jobs, |counter, jobs| {
            reducer.reduce(counter, jobs)
        })?;
        let mut findings: Findings = parts.into_iter().collect();
        for (id, path) in self.paths.iter().enumerate() {
            findings.sources.entry(id as u64).or_default().name = name_of(path);
        }
        let reread = Reread::new(feeder.stretches, self);
        for first in findings
            .first_rejects
            .values_mut()
            .filter(|first| first.line.is_none())
        {
            first.line = reread.line_number(first.source, first.offset);
        }
        Ok(Counted {
            scratch,
            findings,
            reread: (places == Places::Input).then_some(reread),
            replay: feeder.replay,
        })
    }

    /// Also finds a missing file before any time is spent. Pipes can be opened only once.
    fn all_are_plain(&self) -> Result<bool> {
        let mut all = true;
        for path in self.paths {
            let is_pipe =
                path == Path::new("-") || path.metadata().is_ok_and(|metadata| !metadata.is_file());
            all &=
                !is_pipe && matches!(source::open(path, limits(&self.budget))?, Opened::Plain(_));
        }
        Ok(all)
    }
}

/// Any input, read from start to end by one thread.
pub fn stream_of(path: &Path, limits: Limits) -> Result<LineStream> {
    Ok(match source::open(path, limits)? {
        Opened::Plain(file) => file.into_stream(),
        Opened::Stream(stream) => stream,
    })
}

pub fn name_of(path: &Path) -> Arc<str> {
    if path == Path::new("-") {
        "standard input".into()
    } else {
        path.to_string_lossy().into()
    }
}

/// The format that `spec` reads in a source that begins with `opening`; `None` while it is blank.
pub fn format_of(spec: &KeySpec, name: &str, opening: &[u8]) -> Result<Option<Format>> {
    let detected = spec.detect(opening).and_then(|format| {
        format
            .map(|format| spec.check(&format).map(|()| format))
            .transpose()
    });
    detected.map_err(|error| CountError::Format {
        name: name.to_owned(),
        error,
    })
}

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

struct Feeder<'a> {
    one_off: &'a OneOff<'a>,
    places: Places,
    opened: usize,
    current: Option<Current>,
    /// The bytes of the inputs before the current one.
    done: u64,
    stretches: Vec<Stretch>,
    replay: Replay,
}

impl Feeder<'_> {
    fn next_job(&mut self, progress: &dyn Fn(u64)) -> Result<Option<Job>> {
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
                    .filter(|&path| path != Path::new("-")),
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
