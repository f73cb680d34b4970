//! The inputs of a one-off count that can only be read in order: archives, pipes, and files whose
//! records span lines.
//!
//! A reducer takes a stream that is free, reads one chunk, puts the stream back and counts the chunk
//! while it is still in its cache. It prefers the stream that it had last, whose decoder is there too, and
//! then one that is not open yet.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{ThreadId, current};

use super::settings::OneOff;
use super::stream::RecordStream;
use crate::count::job::{Body, Job, Numbering, Source, Target};
use crate::count::{Result, limits};
use crate::source::{Limits, name_of};

pub struct PoolInput {
    pub id: u64,
    pub path: PathBuf,
    /// Its writer may be waiting for an earlier input to be read.
    pub is_pipe: bool,
}

#[derive(Default)]
struct PoolState {
    unopened: VecDeque<PoolInput>,
    /// Each with the thread that read it last.
    free: Vec<(PoolInput, RecordStream, ThreadId)>,
    being_read: usize,
    consumed: u64,
}

pub struct StreamPool {
    state: Mutex<PoolState>,
    changed: Condvar,
    most_open: usize,
    /// With the format of plain lines.
    target: Target,
    limits: Limits,
    now: i64,
}

impl StreamPool {
    pub fn new(inputs: Vec<PoolInput>, most_open: usize, one_off: &OneOff) -> StreamPool {
        StreamPool {
            state: Mutex::new(PoolState {
                unopened: inputs.into(),
                ..PoolState::default()
            }),
            changed: Condvar::new(),
            most_open,
            target: one_off.target(),
            limits: limits(&one_off.budget),
            now: one_off.now,
        }
    }

    /// The bytes read so far, as they lie on disk. `None` once all have been.
    pub fn progress(&self) -> Option<u64> {
        let state = self.state();
        let inputs = state.unopened.len() + state.free.len() + state.being_read;
        (inputs > 0).then_some(state.consumed)
    }

    pub fn next_job(&self) -> Result<Option<Job>> {
        while let Some((input, stream)) = self.take() {
            let _turn = Turn(self);
            let before = stream.as_ref().map_or(0, |stream| stream.lines.consumed());
            let spec = &self.target.spec;
            let mut stream = match stream {
                Some(stream) => stream,
                None => RecordStream::open(&input.path, spec, self.limits)?,
            };
            let job = (stream.next_body()?).map(|body| self.job(&input, &stream, body));
            let mut state = self.state();
            state.consumed += stream.lines.consumed() - before;
            if job.is_some() {
                state.free.push((input, stream, current().id()));
                return Ok(job);
            }
        }
        Ok(None)
    }

    fn state(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self) -> Option<(PoolInput, Option<RecordStream>)> {
        let mut state = self.state();
        loop {
            let (open, me) = (state.being_read + state.free.len(), current().id());
            let may_open =
                |input: &mut PoolInput| open < if input.is_pipe { 1 } else { self.most_open };
            if let Some(mine) = state.free.iter().position(|(.., reader)| *reader == me) {
                let last = state.free.len() - 1;
                state.free.swap(mine, last);
            } else if let Some(input) = state.unopened.pop_front_if(may_open) {
                state.being_read += 1;
                return Some((input, None));
            }
            let taken = (state.free.pop()).map(|(input, stream, _)| (input, Some(stream)));
            if taken.is_some() || open == 0 {
                state.being_read += usize::from(taken.is_some());
                return taken;
            }
            state = (self.changed.wait(state)).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn job(&self, input: &PoolInput, stream: &RecordStream, body: Body) -> Job {
        let target = self.target.in_format(stream.format());
        Job {
            source: Source::named(input.id, name_of(&input.path), vec![target]),
            body,
            numbering: Numbering::None,
            now: self.now,
        }
    }
}

/// Ends a turn however it went, so that no reducer waits for a stream that will not come back.
struct Turn<'a>(&'a StreamPool);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.state().being_read -= 1;
        self.0.changed.notify_all();
    }
}
